//! Cuts text into records and cells, and tells what a cell holds.

use std::borrow::Cow;
use std::ops::Range;

use crate::diagnostic::Result;
use crate::formats::lines::{error_at, lines};
use crate::formats::origin::locate;
use crate::kernels::{ElementType, Scalar};
use crate::syntax::number;

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Empty,
    /// `NA` and its kin, or what the user has named.
    Missing,
    /// `nan` or `inf`, which may also be somebody's name.
    NotFinite,
    /// With the narrowest of `i64`, `u64`, `f64` and `c128` that holds it.
    Number(ElementType),
    /// A number dressed up for people, such as `12%` or `1,234.50`.
    Formatted,
    /// What a spreadsheet writes for a formula that failed, such as `#DIV/0!`.
    Failed,
    Truth,
    Text,
}

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_))
    }

    /// Whether it is a number, or was meant as one.
    pub fn is_value(self) -> bool {
        matches!(self, Self::Number(_) | Self::Formatted | Self::Failed)
    }
}

/// A cell that the user has said stands for a missing value.
pub struct Marker {
    text: String,
    /// Its value if it is a number, so that `-99.9` also stands for `-99.90`.
    number: Option<f64>,
}

impl Marker {
    pub fn new(text: &str) -> Self {
        Self { text: text.trim().into(), number: fast_float2::parse(text.trim()).ok() }
    }

    /// What the cells that it stands for would read as, if it is a number. Zero has two signs.
    pub fn values(&self, element: ElementType) -> impl Iterator<Item = Scalar> {
        let spellings = if self.number == Some(0.0) { ["0.0", "-0.0"] } else { [&*self.text; 2] };
        spellings.into_iter().filter_map(move |text| number::parse(text.as_bytes(), element))
    }

    fn matches(&self, cell: &str, plain: &str) -> bool {
        // Two long integers may round to one float.
        let wholes = || number::whole(plain.as_bytes()).zip(number::whole(self.text.as_bytes()));
        cell == self.text
            || self.number.is_some_and(|number| {
                fast_float2::parse(plain) == Ok(number) && wholes().is_none_or(|(a, b)| a == b)
            })
    }
}

/// Which of the lines that start with `#` are comments.
#[derive(Clone, Copy)]
pub enum Comments {
    Every,
    /// Those with a space after the `#`.
    Spaced,
    /// Those that do not read as rows of a table of this width, whose first column holds text if it `is_labelled`.
    /// `#N/A,1` and `#ff0000,1` are rows, and `#2,1` is a row that has been commented out unless the table is labelled.
    AmongRows {
        width: usize,
        is_labelled: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
    /// Whether `"` quotes cells. If that is not known it does, unless it joins lines that each read as a row.
    pub quotes: Option<bool>,
    pub comments: Comments,
    pub missing: &'a [Marker],
}

impl Dialect<'_> {
    /// The records in `range` that are neither blank nor comments. If they `may_span_lines`, one goes on past a
    /// line's end while a quote is open.
    pub fn records(
        self,
        text: &str,
        range: Range<usize>,
        may_span_lines: bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let bytes = text.as_bytes();
        let mut lines = lines(bytes, range.clone());
        std::iter::from_fn(move || {
            let is_record = |line: &Range<usize>| {
                let is_space = |byte: u8| {
                    byte.is_ascii_whitespace() && (byte != self.separator || byte == b' ')
                };
                let first = bytes[line.clone()].iter().find(|&&byte| !is_space(byte));
                first.is_some_and(|&first| first != b'#' || !self.is_comment(&text[line.clone()]))
            };
            let mut record = lines.find(is_record)?;
            if may_span_lines && memchr::memchr(b'"', &bytes[record.clone()]).is_some() {
                let mut position = record.start;
                while position <= record.end {
                    let end = self.cell_end(&bytes[..range.end], position);
                    while end > record.end {
                        record.end = lines.next().map_or(range.end, |line| line.end);
                    }
                    position = end + 1;
                }
            }
            Some(record)
        })
    }

    pub fn is_comment(self, line: &str) -> bool {
        let Some(rest) = line.trim_start_matches(' ').strip_prefix('#') else { return false };
        let is_spaced = rest.starts_with(' ') || rest.is_empty();
        let (width, is_labelled) = match self.comments {
            Comments::Every => return true,
            Comments::Spaced => return is_spaced,
            Comments::AmongRows { width, is_labelled } => (width, is_labelled),
        };
        let cells: Vec<&str> = self.cells(line).collect();
        let (first, others) = (cells[0], || cells[1..].iter().map(|cell| self.kind(cell)));
        let label = &first[1..];
        // A spreadsheet's error in any language, such as `#NV` or `#WERT!`.
        let is_error = label.len() > 1
            && label
                .chars()
                .all(|character| character.is_uppercase() || "/0!?".contains(character));
        let is_row = match is_labelled {
            _ if matches!(self.kind(first), Kind::Missing | Kind::Failed) => true,
            _ if cells.len() != width => false,
            true => others().any(|kind| kind.is_value() || kind == Kind::Missing),
            false if is_spaced || self.kind(label).is_number() => false,
            false => {
                (is_error || others().any(Kind::is_value))
                    && others().all(|kind| kind != Kind::Text)
            }
        };
        !is_row
    }

    /// Refuses a record that may not be the one row that it is taken for.
    pub fn require_one_row(self, text: &str, record: Range<usize>, width: usize) -> Result<()> {
        let (bytes, own) = (text.as_bytes(), &text[record.clone()]);
        let line = || locate(bytes, record.start).0;
        if own.trim_start().starts_with("# ") && self.separator != b' ' {
            return Err(error_at(
                bytes,
                record.start,
                "it may be a comment, or a row whose label starts with `#`",
            )
            .help(format!(
                "`--drop-lines {}` leaves it out. To keep it, put the label in quotes",
                line()
            )));
        }
        let is_row = |line: &Range<usize>| {
            let cells = || self.cells(&text[line.clone()]);
            cells().count() == width && cells().any(|cell| self.kind(cell).is_number())
        };
        // The first or the last line of a real row may read as a row by itself, but not both, and none between.
        let weight = |line: Range<usize>| {
            1 + usize::from(line.start > record.start && line.end < record.end)
        };
        if self.quotes.is_none()
            && memchr::memchr2(b'\n', b'\r', own.as_bytes()).is_some()
            && lines(bytes, record.clone()).filter(is_row).map(weight).sum::<usize>() > 1
        {
            let last = locate(bytes, record.end).0;
            let message = format!(
                "a quote joins the lines from here to line {last}, which also read as rows"
            );
            return Err(error_at(bytes, record.start, message).help(
                "`--quotes no` reads `\"` as any other character, and `--quotes yes` reads one row",
            ));
        }
        Ok(())
    }

    /// Where the quoted text that starts at `start` ends, after its closing quote. Within it, a quote is doubled.
    fn quoted_end(self, text: &[u8], start: usize) -> Option<usize> {
        let mut end = start;
        while text.get(end) == Some(&b'"') && self.quotes != Some(false) {
            end += memchr::memchr(b'"', &text[end + 1..])? + 2;
        }
        // A quote in a later line closes nothing unless a cell ends there.
        let next = text[end..].iter().find(|&&byte| byte != b' ' || self.separator == b' ');
        let ends_cell = next.is_none_or(|&byte| self.ends_cell(byte));
        (ends_cell || memchr::memchr2(b'\n', b'\r', &text[start..end]).is_none()).then_some(end)
    }

    fn ends_cell(self, byte: u8) -> bool {
        byte == self.separator
            || byte == b'\n'
            || byte == b'\r'
            || (byte == b'\t' && self.separator == b' ')
    }

    /// Where the cell that starts at `start` ends: at a separator, a line's end or the text's. A quote that is
    /// never closed is only a character.
    fn cell_end(self, text: &[u8], start: usize) -> usize {
        let is_space = |&&byte: &&u8| byte == b' ' || (byte == b'\t' && self.separator == b' ');
        let mut position = start + text[start..].iter().take_while(is_space).count();
        if text.get(position) == Some(&b'"') {
            position = self.quoted_end(text, position).unwrap_or(position);
        }
        position + text[position..].iter().take_while(|&&byte| !self.ends_cell(byte)).count()
    }

    /// The cells of a record, without their quotes and the spaces around them.
    pub fn cells(self, record: &str) -> impl Iterator<Item = &str> {
        let record = if self.separator == b' ' { record.trim() } else { record };
        let mut start = 0;
        std::iter::from_fn(move || {
            let end = (start <= record.len()).then(|| self.cell_end(record.as_bytes(), start))?;
            let cell = record[std::mem::replace(&mut start, end + 1)..end].trim();
            Some(
                cell.strip_prefix('"')
                    .and_then(|cell| cell.strip_suffix('"'))
                    .filter(|_| self.quotes != Some(false))
                    .map_or(cell, str::trim),
            )
        })
    }

    /// The cell with a decimal point in place of a decimal comma, and a plain minus sign.
    pub fn plain<'c>(self, cell: &'c str) -> Cow<'c, str> {
        let cell = if self.separator == b';' && cell.contains(',') {
            cell.replace(',', ".").into()
        } else {
            Cow::from(cell)
        };
        if cell.contains('−') { cell.replace('−', "-").into() } else { cell }
    }

    pub fn is_marked_missing(self, cell: &str) -> bool {
        self.missing.iter().any(|marker| marker.matches(cell, &self.plain(cell)))
    }

    pub fn kind(self, cell: &str) -> Kind {
        let plain = self.plain(cell);
        let is_digit = |character: char| character.is_ascii_digit();
        let digits = plain.strip_prefix(['-', '+']).unwrap_or(&plain);
        match &*plain {
            "" => Kind::Empty,
            _ if self.is_marked_missing(cell) => Kind::Missing,
            "NA" | "#N/A" | "N/A" | "n/a" | "<NA>" | "null" | "NULL" => Kind::Missing,
            "#DIV/0!" | "#VALUE!" | "#REF!" | "#NUM!" | "#NAME?" | "#NULL!" => Kind::Failed,
            _ if !digits.is_empty() && digits.chars().all(is_digit) => {
                Kind::Number(match (plain.parse::<i64>(), plain.parse::<u64>()) {
                    (Ok(_), _) => ElementType::I64,
                    (_, Ok(_)) => ElementType::U64,
                    _ => ElementType::F64,
                })
            }
            _ if fast_float2::parse::<f64, _>(&*plain).is_ok() => {
                if plain.contains(is_digit) {
                    Kind::Number(ElementType::F64)
                } else {
                    Kind::NotFinite
                }
            }
            // Fortran's `1.0D+00`.
            _ if ["D+", "D-", "d+", "d-"].iter().any(|mark| plain.contains(mark))
                && number::parse(plain.as_bytes(), ElementType::F64).is_some() =>
            {
                Kind::Number(ElementType::F64)
            }
            _ if (plain.ends_with('j')
                || (plain.ends_with(['i', ')']) && digits.contains(['+', '-'])))
                && number::parse(plain.as_bytes(), ElementType::C128).is_some() =>
            {
                Kind::Number(ElementType::C128)
            }
            _ if number::truth(cell.as_bytes()).is_some() => Kind::Truth,
            _ if is_formatted(cell) => Kind::Formatted,
            _ => Kind::Text,
        }
    }
}

/// Whether a cell is a number with a currency, a percent sign, grouped digits or an accountant's brackets.
fn is_formatted(cell: &str) -> bool {
    let core = cell.trim_matches(|character: char| "$€£¥%()+-−' \u{a0}".contains(character));
    let groups: Vec<&str> = core.split([',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}']).collect();
    // Dates and versions have short groups in the middle.
    let is_grouped =
        groups.len() <= 2 || groups[1..groups.len() - 1].iter().all(|group| group.len() == 3);
    is_grouped
        && groups
            .iter()
            .all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()))
}
