//! The command line's grammar.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use dimstack::{Backend, Format, Options};

const EXAMPLES: &str = "Examples:
  dimstack run 'MAP :softmax' scores.npy                 each row's softmax
  dimstack run ':sub(:mean) :div(:std)' t.csv -o z.npy   each column's z-score
  dimstack run ':matmul(w)' x.npy w=weights.npz#w0       a second, named input
  dimstack check 'SWAP MAP :mean' 'x=[cell][gene]u8'     the result's type
  dimstack explain 'MAP :sum RET :max' '[[1,2],[3,4]]'   both stacks after each word
  dimstack words sum                                     one word, with examples";

/// Like jq, for arrays: a language whose stack is an array's dimensions.
#[derive(Parser)]
#[command(name = "dimstack", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program
    #[command(after_help = EXAMPLES)]
    Run(Run),
    /// Print the result's type, reading only the files' headers
    Check(Job),
    /// Show both stacks after every word, the IR and the plan
    Explain(Job),
    /// Write a complete Futhark program
    Emit(Job),
    /// Write one Futhark expression, which needs no types
    Translate(Translate),
    /// Time a program with its inputs in memory
    Bench(Bench),
    /// Build a program a line at a time, with both stacks in the prompt
    Repl(Sources),
    /// List the vocabulary, or show one word with examples
    Words(Words),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// A program and its inputs.
#[derive(Args)]
pub struct Job {
    /// The program's text, or a path ending in .dims
    #[arg(value_parser = text())]
    pub program: String,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub struct Sources {
    /// [NAME=]SOURCE: a path, FILE#member, FILE#column,column, - for standard input, a literal or a type
    #[arg(value_name = "INPUT", value_parser = OsStringValueParser::new().map(unescape))]
    pub inputs: Vec<OsString>,
    /// The format of standard input and of files with an unknown extension, or if there are none, of every input
    #[arg(long, value_name = "FORMAT", value_parser = format())]
    pub from: Option<Format>,
    /// Whether a table's first row is a header, where its cells leave that open
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// A cell that stands for a missing value in a table of text, such as -99.9. May be repeated
    #[arg(long, value_name = "TEXT", value_parser = text(), allow_hyphen_values = true)]
    pub missing: Vec<String>,
    /// Lines to leave out of a table of text, such as 2 or 1-3,9. `blank` stands for the blank ones
    #[arg(long, value_name = "LINES", value_parser = lines, value_delimiter = ',')]
    pub drop_lines: Vec<Lines>,
    /// Whether " quotes a table's cells, where they leave that open
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    pub quotes: Option<bool>,
    /// What the ids in a table of triplets count from
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    pub index_base: Option<u8>,
    /// How many threads to use [default: every core]
    #[arg(long, value_name = "N", env = "DIMSTACK_THREADS")]
    threads: Option<NonZeroUsize>,
    /// The memory budget, such as 256M [default: most of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
    /// Run through the Futhark compiler, on this back end
    #[arg(long, value_name = "BACKEND", value_parser = backend())]
    pub futhark: Option<Backend>,
}

/// One part of `--drop-lines`.
#[derive(Clone)]
pub enum Lines {
    Numbered(RangeInclusive<usize>),
    Blank,
}

impl Sources {
    pub fn options(&self) -> Options {
        let options = self.threads.into_iter().fold(Options::default(), Options::threads);
        let options = self.futhark.into_iter().fold(options, Options::futhark);
        self.memory.into_iter().fold(options, Options::memory)
    }
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: Job,
    /// Write to FILE, in the format of its extension. NAME=FILE writes one named result
    #[arg(short, long, value_name = "FILE", value_parser = OsStringValueParser::new().map(unescape))]
    pub output: Vec<OsString>,
    /// The format of standard output and of files with an unknown extension, or if there are none, of every output
    #[arg(long, value_name = "FORMAT", value_parser = format())]
    pub to: Option<Format>,
}

#[derive(Args)]
pub struct Translate {
    /// The Futhark name or expression that the words act on
    #[arg(value_parser = text())]
    pub target: String,
    /// The words, in one argument or several, or a path ending in .dims
    #[arg(value_parser = text())]
    pub words: Vec<String>,
    /// Print the text, the cursor and the target after each word
    #[arg(long)]
    pub trace: bool,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub job: Job,
    /// How often to run it
    #[arg(long, value_name = "N", default_value = "10")]
    pub runs: NonZeroUsize,
    /// Print {"min_ms": …, "median_ms": …}
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Words {
    /// A word, with or without its colon
    pub name: Option<String>,
    /// Print the reference as Markdown
    #[arg(long, conflicts_with = "name")]
    pub markdown: bool,
}

/// Put before an argument that starts with `-` and is not an option. No real argument can hold it.
const ESCAPE: &str = "\0";

pub fn parse() -> Command {
    let escape = |argument: OsString| match argument.to_str() {
        Some(text) if is_dashed_text(text) => format!("{ESCAPE}{text}").into(),
        _ => argument,
    };
    Arguments::parse_from(std::env::args_os().map(escape)).command
}

/// Whether `argument` starts with a negative number or a comment.
fn is_dashed_text(argument: &str) -> bool {
    match argument.strip_prefix('-') {
        Some(comment) if comment.starts_with('-') => {
            comment.contains('\n')
                || comment.split('=').next().is_some_and(|name| name.contains(' '))
        }
        Some(number) => {
            number.starts_with(|first: char| first.is_ascii_digit() || first == '.')
                || ["inf", "nan", "f16.", "f32.", "f64."]
                    .iter()
                    .any(|word| number.starts_with(word))
        }
        None => false,
    }
}

fn unescape(argument: OsString) -> OsString {
    argument
        .to_str()
        .and_then(|text| text.strip_prefix(ESCAPE))
        .map_or(argument.clone(), OsString::from)
}

fn text() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new()
        .try_map(|argument| unescape(argument).into_string().map_err(|_| "it is not valid UTF-8"))
}

fn yes_or_no() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["yes", "no"]).map(|answer| answer == "yes")
}

fn lines(text: &str) -> Result<Lines, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        _ if text == "blank" => Ok(Lines::Blank),
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Lines::Numbered(first..=last)),
        _ => Err("lines count from 1, and read like 2, 1-3 or blank"),
    }
}

fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name()))
        .try_map(|name| name.parse::<Format>())
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    let named = |name: String| {
        Backend::ALL
            .into_iter()
            .find(|backend| backend.name() == name)
            .ok_or("it is not a back end")
    };
    PossibleValuesParser::new(Backend::ALL.map(Backend::name)).try_map(named)
}

/// The script that teaches a shell the commands and options.
pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut <Arguments as clap::CommandFactory>::command(),
        "dimstack",
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}

/// A number of bytes, with an optional binary unit: `256M`, `1.5GiB`.
fn size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|character: char| character.is_alphabetic()).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|bytes| *bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or("a size reads like 256M or 4G")
}

/// Splits `NAME=REST`.
pub fn split_name(argument: &OsStr) -> Option<(&str, &OsStr)> {
    let bytes = argument.as_encoded_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=')?;
    let name = str::from_utf8(&bytes[..equals])
        .ok()
        .filter(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))?;
    // SAFETY: the bytes come from an `OsStr`, and are cut just after an ASCII character.
    Some((name, unsafe { OsStr::from_encoded_bytes_unchecked(&bytes[equals + 1..]) }))
}
