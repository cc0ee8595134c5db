//! Cuts text into records and cells, and tells what a cell holds.

use std::borrow::Cow;
use std::ops::Range;

use crate::formats::lines::lines;
use crate::kernels::ElementType;
use crate::syntax::number;

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Empty,
    /// `NA` and its kin.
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

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
}

impl Dialect {
    /// The records in `range` that are not blank. One goes on past a line's end while a quote is open.
    pub fn records(
        self,
        text: &[u8],
        range: Range<usize>,
        has_quotes: bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let mut lines = lines(text, range.clone());
        std::iter::from_fn(move || {
            let is_blank = |line: &Range<usize>| {
                text[line.clone()].iter().all(|&byte| {
                    byte.is_ascii_whitespace() && (byte != self.separator || byte == b' ')
                })
            };
            let mut record = lines.find(|line| !is_blank(line))?;
            if has_quotes && memchr::memchr(b'"', &text[record.clone()]).is_some() {
                let mut position = record.start;
                while position <= record.end {
                    let end = self.cell_end(&text[..range.end], position);
                    while end > record.end {
                        record.end = lines.next().map_or(range.end, |line| line.end);
                    }
                    position = end + 1;
                }
            }
            Some(record)
        })
    }

    /// Where the cell that starts at `start` ends: at a separator, a line's end or the text's.
    fn cell_end(self, text: &[u8], start: usize) -> usize {
        let mut position = start
            + text[start..]
                .iter()
                .take_while(|&&byte| byte == b' ' || (byte == b'\t' && self.separator == b' '))
                .count();
        // A doubled quote closes the cell and opens it again. One that is never closed is only a character.
        while text.get(position) == Some(&b'"')
            && let Some(length) = memchr::memchr(b'"', &text[position + 1..])
        {
            position += length + 2;
        }
        let is_end = |&byte: &u8| {
            byte == self.separator
                || byte == b'\n'
                || byte == b'\r'
                || (byte == b'\t' && self.separator == b' ')
        };
        position + text[position..].iter().position(is_end).unwrap_or(text.len() - position)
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
                    .map_or(cell, str::trim),
            )
        })
    }

    /// The cell with a decimal point in place of a decimal comma, and a plain minus sign.
    pub fn plain(self, cell: &str) -> Cow<'_, str> {
        let cell = if self.separator == b';' && cell.contains(',') {
            cell.replace(',', ".").into()
        } else {
            Cow::from(cell)
        };
        if cell.contains('−') { cell.replace('−', "-").into() } else { cell }
    }

    pub fn kind(self, cell: &str) -> Kind {
        let plain = self.plain(cell);
        let is_digit = |character: char| character.is_ascii_digit();
        let digits = plain.strip_prefix(['-', '+']).unwrap_or(&plain);
        match &*plain {
            "" => Kind::Empty,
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
