//! Errors as plain records. They are turned into text in one place, `render`.

mod code;
mod render;
mod site;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use code::Code;
pub(crate) use site::Site;

/// A result whose error is dimstack's own.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A range of bytes in a program's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub(crate) fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

/// A remark on one place in a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The place.
    pub span: Span,
    /// The remark.
    pub text: String,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The kind of fault.
    pub code: Code,
    /// What is wrong.
    pub message: String,
    /// The places involved, the main one first. A fault in a file has none.
    pub labels: Vec<Label>,
    /// How to put it right.
    pub help: Option<String>,
}

/// A program's text, and what to call it in a report.
#[derive(Debug)]
pub(crate) struct SourceText {
    pub name: String,
    pub text: String,
}

/// One or more faults, which display as reports that quote the program.
#[derive(Clone)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
    source: Option<Arc<SourceText>>,
}

impl Error {
    /// An error with one fault and no place.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let diagnostic =
            Diagnostic { code, message: message.into(), labels: Vec::new(), help: None };
        Self { diagnostics: vec![diagnostic], source: None }
    }

    /// Says how to put the fault right.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.diagnostics[0].help = Some(help.into());
        self
    }

    /// The first fault's code.
    pub fn code(&self) -> Code {
        self.diagnostics[0].code
    }

    /// Every fault, in the order of the program.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The reports, with or without colour for a terminal.
    pub fn render(&self, colour: bool) -> String {
        render::reports(&self.diagnostics, self.source.as_deref(), colour)
    }

    pub(crate) fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.diagnostics[0].labels.push(Label { span, text: text.into() });
        self
    }

    pub(crate) fn maybe_help(self, help: Option<String>) -> Self {
        match help {
            Some(help) => self.help(help),
            None => self,
        }
    }

    /// Puts the name of a file or an input before the message.
    #[must_use]
    pub fn within(mut self, name: impl fmt::Display) -> Self {
        self.diagnostics[0].message.insert_str(0, &format!("{name}: "));
        self
    }

    pub(crate) fn quoting(self, source: &Arc<SourceText>) -> Self {
        Self { source: Some(source.clone()), ..self }
    }

    /// All of `errors` as one, if there are any.
    pub(crate) fn any(errors: Vec<Self>) -> Result<()> {
        let mut diagnostics: Vec<_> =
            errors.into_iter().flat_map(|error| error.diagnostics).collect();
        diagnostics
            .sort_by_key(|diagnostic| diagnostic.labels.first().map(|label| label.span.start));
        // A faulty definition is reported once, however often it is called.
        diagnostics.dedup_by(|a, b| a.message == b.message && a.labels.first() == b.labels.first());
        if diagnostics.is_empty() { Ok(()) } else { Err(Self { diagnostics, source: None }) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

/// The same as `Display`, because that is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) => match error.kind() {
                std::io::ErrorKind::BrokenPipe => Self::new(Code::ClosedPipe, error.to_string()),
                std::io::ErrorKind::UnexpectedEof => {
                    Self::new(Code::Format, "the data ends too early")
                }
                _ => Self::new(Code::Io, error.to_string()),
            },
        }
    }
}

/// "1 row" or "3 rows".
pub(crate) fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    match noun.strip_suffix('y') {
        _ if number == "1" => format!("1 {noun}"),
        Some(stem) if !stem.ends_with('a') => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// A user's text, cut short and with control characters escaped, to stand in a message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut shown = String::new();
    for (position, character) in text.chars().take(61).enumerate() {
        match character {
            _ if position == 60 => shown.push('…'),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// The candidate that `typed` is most likely a slip for.
pub(crate) fn closest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = excerpt(typed).to_lowercase();
    let distances = candidates
        .into_iter()
        .map(|known| (strsim::damerau_levenshtein(&typed, &known.to_lowercase()), known));
    let (distance, best) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= typed.len().div_ceil(3) && distance < typed.len()).then_some(best)
}

/// A number of bytes as people read it.
pub(crate) fn byte_size(bytes: f64) -> String {
    let units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"];
    let power = ((bytes.max(1.0).log2() / 10.0) as usize).min(units.len() - 1);
    let digits = usize::from(power > 0);
    format!("{:.digits$} {}", bytes / 1024f64.powi(power as i32), units[power])
}
