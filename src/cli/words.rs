//! `dimstack words`.

use dimstack::{Group, Program, WordInfo};

use crate::arguments::Words;
use crate::{Outcome, terminal};

const NATIVE: &str = "`:T.sum`, `:T.product`, `:T.minimum` and `:T.maximum` take a vector. `:T.abs`, `:T.neg`, `:T.sqrt`,
`:T.exp`, `:T.log` and the conversions `:T.U` take a scalar. `T` and `U` are Futhark's numeric types.
These words exist where Futhark has them and mean what they mean there: `:i32.sum` wraps,
`:f32.maximum` skips NaN, the maximum of nothing is the lowest value, and `:u32.i8` zero-extends.
Float sums do not drift, and a float that does not fit an integer type is an error. An input of
another type is first cast to the type that the word takes, unless that would turn floats into
integers.
";

pub fn run(arguments: &Words) -> Outcome {
    let words = dimstack::vocabulary();
    let Some(name) = &arguments.name else {
        return terminal::print(if arguments.markdown { markdown(&words) } else { list(&words) });
    };
    let name = name.trim_start_matches(':');
    if let Some(keyword) =
        dimstack::KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(name))
    {
        return terminal::print(keyword_entry(keyword));
    }
    if !dimstack::is_word(name) {
        // The parser knows the closest word.
        Program::parse_named("words", &format!(":{name}"))?;
        return Err(dimstack::Error::new(
            dimstack::Code::UnknownWord,
            format!("`{name}` is not one word"),
        )
        .into());
    }
    let entries: Vec<String> = words.iter().filter(|word| word.name == name).map(entry).collect();
    terminal::print(if entries.is_empty() {
        format!(":{name} is one of Futhark's own names.\n\n{NATIVE}")
    } else {
        entries.join("\n")
    })
}

/// The keyword's rows in the table of the language's manual.
fn keyword_entry(keyword: &str) -> String {
    let manual = include_str!("../../docs/language.md");
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.strip_suffix(" |")?.split_once("` | "));
    rows.filter(|(usage, _)| usage.starts_with(keyword))
        .map(|(usage, meaning)| format!("{usage}\n  {meaning}\n"))
        .collect()
}

fn entry(word: &WordInfo) -> String {
    let examples = word
        .examples
        .iter()
        .map(|example| format!("\n  $ dimstack run '{}'\n  {}\n", example.program, example.result));
    format!("{}\n  {}\n{}", word.usage, word.summary, examples.collect::<String>())
}

fn list(words: &[WordInfo]) -> String {
    let groups = Group::ALL.map(|group| {
        let rows: Vec<_> = words
            .iter()
            .filter(|word| word.group == group)
            .map(|word| [format!("  {}", word.usage), word.summary.clone()])
            .collect();
        format!("{group}\n{}\n", terminal::columns(&rows))
    });
    format!(
        "Keywords\n  {}\n\n{}Futhark's own names\n  :i32.sum, :f32.maximum, :f64.i32 and the like\n",
        dimstack::KEYWORDS.join(" "),
        groups.concat()
    )
}

fn markdown(words: &[WordInfo]) -> String {
    let mut text = "# Words

`…` stands for the rest of the stack, and `?` marks an operand that may be left out. Each example is a
whole program. [The language](language.md) gives the rules for shapes and types. This page is the
output of `dimstack words --markdown`.
"
    .to_owned();
    for group in Group::ALL {
        text += &format!("\n## {group}\n\n| Word | Meaning | Example |\n|---|---|---|\n");
        for word in words.iter().filter(|word| word.group == group) {
            let examples: Vec<String> = word
                .examples
                .iter()
                .map(|example| format!("`{}` gives `{}`", example.program, example.result))
                .collect();
            text +=
                &format!("| `{}` | {} | {} |\n", word.usage, word.summary, examples.join("<br>"));
        }
    }
    format!("{text}\n## Futhark's own names\n\n{NATIVE}")
}
