//! The built-in words as a whole: finding one, describing them, and explaining a miss.

use std::sync::{Arc, LazyLock};

use super::lower::{lower_as, operand_count};
use super::{Callee, Definition};
use crate::diagnostic::{Code, Error, Site, closest};
use crate::syntax::{KEYWORDS, Name, Operand, Spanned, Word};
use crate::words::{Group, Native, PRELUDE, PRIMITIVES, Primitive};

/// A built-in word, as the manual describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WordInfo {
    /// The name, without its colon.
    pub name: String,
    /// How it is called, such as `:slice(lo, hi?, step?)`, where `?` marks what may be left out.
    pub usage: String,
    /// The part of the vocabulary that it belongs to.
    pub group: Group,
    /// What it does.
    pub summary: String,
    /// At least one example.
    pub examples: Vec<Example>,
}

/// A whole program that needs no input, and what it prints.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    /// The program.
    pub program: &'static str,
    /// Its result.
    pub result: &'static str,
}

impl Example {
    fn new(line: &'static str) -> Self {
        let (program, result) = line.split_once(" => ").expect("an example has a result");
        Self { program, result }
    }
}

fn primitives() -> impl Iterator<Item = (Group, &'static Primitive)> {
    PRIMITIVES.into_iter().flat_map(|(group, words)| words.iter().map(move |word| (group, word)))
}

fn prelude() -> &'static [Arc<Definition>] {
    static DEFINITIONS: LazyLock<Vec<Arc<Definition>>> = LazyLock::new(|| {
        let lowered = lower_as(PRELUDE, true).expect("the prelude is within the limits");
        assert!(
            lowered.errors.is_empty() && lowered.foreign.is_empty(),
            "the prelude is a valid program"
        );
        lowered.definitions
    });
    &DEFINITIONS
}

/// The built-in word with this name and number of operands.
pub(super) fn builtin(name: &str, operands: usize, from_prelude: bool) -> Option<Callee> {
    let is_named = |word: &Primitive| word.signature.starts_with(name) && word.name() == name;
    if let Some((_, word)) = primitives().find(|(_, word)| is_named(word) && word.takes(operands)) {
        return (from_prelude || !name.starts_with('_')).then_some(Callee::Primitive(word));
    }
    if let Some(native) = Native::named(name) {
        return (operands == 0).then_some(Callee::Native(native));
    }
    assert!(!from_prelude, "the prelude calls `:{name}` before defining it");
    let defined =
        prelude().iter().find(|word| &*word.name == name && word.parameters.len() == operands)?;
    Some(Callee::Prelude(defined.clone()))
}

/// Whether `name`, with or without its colon, is a built-in word.
pub fn is_word(name: &str) -> bool {
    let name = name.strip_prefix(':').unwrap_or(name);
    let takes =
        prelude().iter().filter(|word| &*word.name == name).map(|word| word.parameters.len());
    takes.chain(0..=2).any(|operands| builtin(name, operands, false).is_some())
}

pub(super) fn usage(definition: &Definition) -> String {
    match &definition.parameters[..] {
        [] => format!(":{}", definition.name),
        parameters => format!(":{}({})", definition.name, parameters.join(", ")),
    }
}

/// Every built-in word but Futhark's own names, group by group.
pub fn vocabulary() -> Vec<WordInfo> {
    let primitives =
        primitives().filter(|(_, word)| !word.name().starts_with('_')).map(|(group, word)| {
            WordInfo {
                name: word.name().into(),
                usage: format!(":{}", word.signature),
                group,
                summary: word.summary.into(),
                examples: word.examples.iter().map(|line| Example::new(line)).collect(),
            }
        });
    let defined = prelude().iter().map(|word| {
        let above = || PRELUDE[..word.span.start].lines().rev();
        let mut comments: Vec<&str> = above().map_while(|line| line.strip_prefix("-- ")).collect();
        comments.reverse();
        let heading = above().find_map(|line| line.strip_prefix("-- # "));
        WordInfo {
            name: word.name.to_string(),
            usage: usage(word),
            group: Group::ALL
                .into_iter()
                .find(|group| Some(&*group.to_string()) == heading)
                .expect("a known heading"),
            summary: comments[0].into(),
            examples: comments
                .iter()
                .filter_map(|line| line.strip_prefix("> "))
                .map(Example::new)
                .collect(),
        }
    });
    let mut words: Vec<WordInfo> = primitives.chain(defined).collect();
    words.sort_by_key(|word| word.group);
    words
}

/// What NumPy and its kin call some of the words.
const OTHER_NAMES: [(&str, &str); 30] = [
    ("T", "SWAP"),
    ("dot", ":matmul(b)"),
    ("prod", ":product"),
    ("average", ":mean"),
    ("avg", ":mean"),
    ("len", ":length"),
    ("count", ":length"),
    ("size", ":length"),
    ("where", ":select(a, b)"),
    ("reshape", ":flatten` or `:split(k)"),
    ("ravel", ":flatten"),
    ("take", ":at(i)` or `:slice(lo, hi)"),
    ("flip", ":reverse"),
    ("arange", ":iota"),
    ("range", ":iota"),
    ("concatenate", ":concat(b)"),
    ("append", ":concat(b)"),
    ("percentile", ":quantile(q)"),
    ("bincount", "1 :sum_by(labels, k)"),
    ("count_nonzero", ":nnz"),
    ("subtract", ":sub(b)"),
    ("multiply", ":mul(b)"),
    ("divide", ":div(b)"),
    ("power", ":pow(b)"),
    ("relu", ":maximum(0)"),
    ("ln", ":log"),
    ("real", ":re"),
    ("imag", ":im"),
    ("diag", ":diagonal"),
    ("eigh", ":eigenvalues` or `:eigenvectors"),
];

/// The error for a call that matches no word.
pub(super) fn misuse<'a>(
    name: &str,
    operands: &[Operand],
    site: &Site,
    defined: impl Iterator<Item = &'a Name>,
) -> Error {
    let words = vocabulary();
    let same_name: Vec<&WordInfo> = words.iter().filter(|word| word.name == name).collect();
    if !same_name.is_empty() || Native::named(name).is_some() {
        let usages: Vec<&str> = same_name.iter().map(|word| &*word.usage).collect();
        let usage = if usages.is_empty() { format!(":{name}") } else { usages.join("` or `") };
        let error = operand_count(site, operands.len(), &usage);
        let axis = match operands {
            [Spanned { value, .. }]
                if same_name.iter().all(|word| word.group == Group::AlongTheTop)
                    && !usage.contains('(') =>
            {
                &value[..]
            }
            _ => &[],
        };
        let other = if name == "min" || name == "max" {
            format!(". To compare two values, write `:{name}imum(b)`")
        } else {
            String::new()
        };
        let roll = |axis: &dyn std::fmt::Display| {
            format!("words work along the top dimension: write `ROLL({axis}) {usage}`{other}")
        };
        return match axis {
            [Spanned { value: Word::Literal(literal), .. }] => match literal.array.first().and_then(|axis| axis.whole()) {
                Some(..0) => error.help(format!("words work along the top dimension: for the last one of a matrix, write `MAP {usage} RET`")),
                Some(axis) => error.help(roll(&axis)),
                None => error.help(format!("write `{usage}`{other}")),
            },
            [Spanned { value: Word::Name(axis), .. }] => error.help(roll(axis)),
            _ => error,
        };
    }
    let mut known: Vec<String> = defined.map(|name| name.to_string()).collect();
    known.sort();
    known.extend(words.into_iter().map(|word| word.name).chain(Native::names()));
    let keyword = KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(name));
    let other_name = OTHER_NAMES.iter().find(|(other, _)| *other == name).map(|(_, ours)| *ours);
    let help = match (keyword.or(other_name), closest(name, known.iter().map(String::as_str))) {
        (Some(ours), _) => format!("here that is `{ours}`"),
        (None, Some(similar)) => format!("did you mean `:{similar}`?"),
        (None, None) => "`dimstack words` lists the vocabulary".into(),
    };
    site.error(Code::UnknownWord, "is not a known word", "here").help(help)
}
