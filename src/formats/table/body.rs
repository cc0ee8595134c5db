//! Parses a table's records on all threads, straight into the result.

use std::ops::Range;

use super::cells::Kind;
use super::outline::Outline;
use super::wrong_width;
use crate::array::Array;
use crate::diagnostic::{Error, Result, excerpt};
use crate::formats::decimal::read_plain;
use crate::formats::lines::{count_plain, lines, pieces, read_word};
use crate::formats::origin::locate;
use crate::formats::{Budget, Request, malformed};
use crate::kernels::{ElementType, Threads};

/// What becomes of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// It is this column of the result.
    Into(usize),
    /// It is left out, and must hold only text.
    Text,
    Ignored,
}

/// A cell that does not suit its column.
pub struct Misfit {
    pub record: usize,
    pub column: usize,
    pub cell: String,
    pub kind: Kind,
}

pub enum Stop {
    Misfit(Misfit),
    Fault(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub struct Body<'a> {
    pub text: &'a str,
    pub outline: Outline<'a>,
    /// Parts of the text, each with its number of records.
    pieces: Vec<(Range<usize>, usize)>,
    /// Whether a quoted cell may hold the end of a line.
    may_span_lines: bool,
    threads: Threads,
    budget: Budget,
}

impl<'a> Body<'a> {
    pub fn new(text: &'a str, outline: Outline<'a>, request: &Request) -> Result<Self> {
        let Request { threads, budget, .. } = *request;
        let (text, dialect) = (&text[..outline.body.end], outline.dialect);
        let (bytes, mut pieces) = (text.as_bytes(), pieces(text.as_bytes(), outline.body.start));
        let has_open_quote = |piece: &Range<usize>| {
            let is_open = |line| memchr::memchr_iter(b'"', &bytes[line]).count() % 2 == 1;
            memchr::memchr(b'"', &bytes[piece.clone()]).is_some()
                && lines(bytes, piece.clone()).any(is_open)
        };
        // Where a cell can span lines, a record's start is known only from the one before.
        let may_span_lines =
            dialect.quotes != Some(false) && threads.map(&pieces, has_open_quote).contains(&true);
        if may_span_lines {
            pieces = vec![outline.body.clone()];
        }
        let count = |piece: Range<usize>| match count_plain(&bytes[piece.clone()])
            .filter(|_| !may_span_lines)
        {
            Some(count) => Ok(count),
            None => dialect.records(text, piece, may_span_lines).try_fold(0, |count, record| {
                dialect.require_one_row(text, record, outline.width).map(|()| count + 1)
            }),
        };
        let pieces = threads.map(pieces, |piece| Ok((piece.clone(), count(piece)?)));
        let pieces = pieces.into_iter().collect::<Result<_>>()?;
        Ok(Self { text, outline, pieces, may_span_lines, threads, budget })
    }

    pub fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.1).sum()
    }

    pub fn records(&self) -> impl Iterator<Item = Range<usize>> {
        self.outline.dialect.records(self.text, self.outline.body.clone(), self.may_span_lines)
    }

    /// Each cell of a column, with the start of its record.
    pub fn column(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        self.records().filter_map(move |record| {
            Some((record.start, self.outline.dialect.cells(&self.text[record]).nth(column)?))
        })
    }

    pub fn line(&self, record: usize) -> usize {
        locate(self.text.as_bytes(), record).0
    }

    /// "column 2", with its name if it has one.
    pub fn title(&self, column: usize) -> String {
        let name =
            self.outline.names.as_ref().map(|names| names[column]).filter(|name| !name.is_empty());
        format!(
            "column {}{}",
            column + 1,
            name.map(|name| format!(" (`{}`)", excerpt(name))).unwrap_or_default()
        )
    }

    pub fn error(&self, Misfit { record, column, cell, .. }: &Misfit, complaint: &str) -> Error {
        let cell =
            if cell.is_empty() { "an empty cell".into() } else { format!("`{}`", excerpt(cell)) };
        malformed(format!(
            "line {}, {}: {cell} {complaint}",
            self.line(*record),
            self.title(*column)
        ))
    }

    /// Only in a type that `is_declared` may an integer be written as `3.0`.
    pub fn parse(
        &self,
        uses: &[Use],
        element: ElementType,
        is_declared: bool,
    ) -> Result<Array, Stop> {
        let width = uses.iter().filter(|used| matches!(used, Use::Into(_))).count();
        // Records of the wrong length must not make a small file ask for a huge result.
        if self.rows().saturating_mul(uses.len()) > self.text.len() + self.rows() {
            self.records().try_for_each(|record| {
                self.require_width(
                    record.clone(),
                    self.outline.dialect.cells(&self.text[record]).count(),
                )
            })?;
        }
        self.budget.afford(
            self.text.len() as f64 + self.rows() as f64 * (width * element.size()) as f64,
        )?;
        let (mut array, row) =
            (Array::blank(element, &[self.rows(), width])?, width * element.size());
        let markers = self.outline.dialect.missing.iter().flat_map(|marker| marker.values(element));
        let markers: Vec<_> = markers.collect();
        let has_marker = |slots: &[u8]| {
            markers
                .iter()
                .any(|marker| slots.chunks(element.size()).any(|slot| slot == marker.bytes()))
        };
        let mut rest = array.storage_mut::<u8>();
        let tasks = self
            .pieces
            .iter()
            .map(|(piece, count)| (piece, rest.split_off_mut(..count * row).unwrap_or_default()));
        self.threads.try_each(
            tasks,
            || (),
            |(), (piece, out)| {
                for (record, slots) in self
                    .outline
                    .dialect
                    .records(self.text, piece.clone(), self.may_span_lines)
                    .zip(out.chunks_mut(row.max(1)))
                {
                    let text = &self.text.as_bytes()[record.start..];
                    if !self.plain_record(text, uses, element, slots) || has_marker(slots) {
                        self.any_record(record, uses, (element, is_declared), slots)?;
                    }
                }
                Ok::<_, Stop>(())
            },
        )?;
        Ok(array)
    }

    /// Reads the record that starts `record` if it has nothing but plain numbers, and says whether it had.
    #[inline(never)]
    fn plain_record(
        &self,
        mut record: &[u8],
        uses: &[Use],
        element: ElementType,
        slots: &mut [u8],
    ) -> bool {
        let separator = self.outline.dialect.separator;
        for (column, used) in uses.iter().enumerate() {
            while let [b' ', rest @ ..] = record {
                record = rest;
            }
            let length = match *used {
                Use::Into(slot) => read_plain(record, element, &mut slots[slot * element.size()..]),
                _ if record.first() == Some(&b'"') => return false,
                Use::Text if !record.first().is_some_and(u8::is_ascii_alphabetic) => return false,
                _ => record
                    .iter()
                    .take_while(|&&byte| byte != separator && !b"\t\n\r".contains(&byte))
                    .count(),
            };
            match record.get(length) {
                _ if length == 0 => return false,
                None | Some(b'\n' | b'\r') => return column + 1 == uses.len(),
                Some(&next) if next == separator => record = &record[length + 1..],
                _ => return false,
            }
        }
        false
    }

    fn require_width(&self, record: Range<usize>, cells: usize) -> Result<()> {
        if cells == self.outline.width {
            return Ok(());
        }
        Err(wrong_width(self.text, record.start, cells, self.outline.width))
    }

    fn any_record(
        &self,
        record: Range<usize>,
        uses: &[Use],
        (element, is_declared): (ElementType, bool),
        slots: &mut [u8],
    ) -> Result<(), Stop> {
        let dialect = self.outline.dialect;
        let (mut cells, mut misfit) = (0, None);
        for (column, cell) in dialect.cells(&self.text[record.clone()]).enumerate() {
            cells += 1;
            let fits = match uses.get(column) {
                Some(&Use::Into(slot)) => {
                    let slot = &mut slots[slot * element.size()..][..element.size()];
                    let plain = dialect.plain(cell);
                    (!plain.is_empty()
                        && !dialect.is_marked_missing(cell)
                        && read_plain(plain.as_bytes(), element, slot) == plain.len())
                        || match dialect.kind(cell) {
                            Kind::Empty | Kind::Missing => {
                                !element.is_whole() && read_word(b"nan", element, slot)
                            }
                            Kind::Number(ElementType::F64)
                                if element.is_whole() && !is_declared =>
                            {
                                false
                            }
                            Kind::Number(_) | Kind::NotFinite => {
                                read_word(plain.as_bytes(), element, slot)
                            }
                            Kind::Truth => {
                                element == ElementType::Bool
                                    && read_word(cell.as_bytes(), element, slot)
                            }
                            Kind::Formatted | Kind::Failed | Kind::Text => false,
                        }
                }
                Some(Use::Text) => !matches!(dialect.kind(cell), Kind::Number(_)),
                _ => true,
            };
            if !fits && misfit.is_none() {
                misfit = Some(Misfit {
                    record: record.start,
                    column,
                    cell: cell.into(),
                    kind: dialect.kind(cell),
                });
            }
        }
        self.require_width(record, cells)?;
        misfit.map_or(Ok(()), |misfit| Err(Stop::Misfit(misfit)))
    }
}
