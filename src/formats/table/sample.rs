//! A table's first records, and what they show of its separator and its columns.

use std::ops::Range;

use super::cells::{Comments, Dialect, Kind};
use crate::diagnostic::Result;
use crate::formats::lines::blank_line;

/// How many records are looked at, unless they are longer than this in all.
const SAMPLE: (usize, usize) = (200, 1 << 20);

pub struct Record<'a> {
    pub place: Range<usize>,
    pub cells: Vec<&'a str>,
    pub kinds: Vec<Kind>,
}

impl<'a> Record<'a> {
    pub fn new(text: &'a str, place: Range<usize>, dialect: Dialect<'_>) -> Self {
        let cells: Vec<&str> = dialect.cells(&text[place.clone()]).collect();
        Self { place, kinds: cells.iter().map(|cell| dialect.kind(cell)).collect(), cells }
    }

    pub fn has_numbers(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_number())
    }

    pub fn has_words(&self) -> bool {
        self.kinds.contains(&Kind::Text)
    }

    /// How many cells are not empty, from `column` on.
    pub fn filled_from(&self, column: usize) -> usize {
        self.kinds.iter().skip(column).filter(|kind| **kind != Kind::Empty).count()
    }

    /// Whether it holds anything that is data and nothing else.
    pub fn has_data(&self) -> bool {
        self.kinds.iter().any(|&kind| kind.is_value() || kind == Kind::NotFinite)
            || (!self.has_words() && self.filled_from(0) > 0)
    }

    /// Whether a quoted cell has been cut at a character that is no separator.
    fn cuts_quotes(&self) -> bool {
        self.cells.iter().filter(|cell| cell.matches('"').count() % 2 == 1).count() > 1
    }

    fn has_comma_in_words(&self) -> bool {
        let mut cells = self.cells.iter().zip(&self.kinds);
        cells.any(|(cell, kind)| *kind == Kind::Text && cell.contains(','))
    }
}

pub struct Sample<'a> {
    pub text: &'a str,
    pub dialect: Dialect<'a>,
    pub records: Vec<Record<'a>>,
    /// The number of cells that most rows have.
    pub width: usize,
    /// The columns that hold values, and not text.
    pub numeric: Vec<usize>,
}

impl<'a> Sample<'a> {
    /// The records from `start` on, with whichever separator suits them best.
    pub fn detect(text: &'a str, start: usize, dialect: Dialect<'a>) -> Self {
        let with = |comments| {
            let (separator, records) = best_separator(text, start, Dialect { comments, ..dialect });
            Self::of_records(text, records, Dialect { separator, comments, ..dialect })
        };
        // Which lines with a `#` are rows depends on the table, so it is first looked at without them.
        let mut first = with(Comments::Every);
        if !first.records.iter().any(Record::has_data) {
            first = with(Comments::Spaced);
        }
        // No row stands above a header or a title.
        let is_heading = |top: &&Record<'a>| {
            !top.has_data() && (!first.is_full(top) || first.has_text_among_numbers(top))
        };
        let start = first.records.first().filter(is_heading).map_or(start, |top| top.place.start);
        let is_labelled = !first.numeric.contains(&0);
        let comments = Comments::AmongRows { width: first.width, is_labelled };
        let dialect = Dialect { comments, ..first.dialect };
        let end = first.records.last().filter(|_| first.records.len() == SAMPLE.0);
        let has_hash = text[start..end.map_or(text.len(), |last| last.place.end)].contains('#');
        if has_hash { Self::new(text, start, dialect) } else { Self { dialect, ..first } }
    }

    pub fn new(text: &'a str, start: usize, dialect: Dialect<'a>) -> Self {
        Self::of_records(text, records(text, start, dialect), dialect)
    }

    fn of_records(text: &'a str, records: Vec<Record<'a>>, dialect: Dialect<'a>) -> Self {
        let with_data = || records.iter().filter(|record| record.has_data());
        let votes = |&width: &usize| {
            let voters = with_data().filter(|record| record.cells.len() == width);
            voters.map(|record| 1 + usize::from(!record.has_words())).sum::<usize>()
        };
        let width = with_data().map(|record| record.cells.len()).rev().max_by_key(votes);
        let width = width.or(records.last().map(|record| record.cells.len())).unwrap_or(0);
        Self { numeric: numeric_columns(&records, width), text, dialect, records, width }
    }

    /// Stray quotes may enclose so many rows that the rest shows the wrong separator or width. So the lines that lie
    /// wholly within quotes are also compared with the table as it would be without quotes.
    pub fn refuse_quoted_rows(&self, start: usize) -> Result<()> {
        let inner_lines = |record: &Record<'_>| {
            let (own, start) = (&self.text[record.place.clone()], record.place.start);
            Some(start + own.find(['\n', '\r'])?..start + own.rfind(['\n', '\r'])? + 1)
        };
        let inner: Vec<_> = self.records.iter().filter_map(inner_lines).collect();
        if inner.is_empty() || self.dialect.quotes.is_some() {
            return Ok(());
        }
        let literal =
            Self::detect(self.text, start, Dialect { quotes: Some(false), ..self.dialect });
        let dialect = Dialect { quotes: None, ..literal.dialect };
        inner
            .into_iter()
            .try_for_each(|lines| dialect.require_one_row(self.text, lines, literal.width))
    }

    pub fn is_full(&self, record: &Record<'_>) -> bool {
        record.cells.len() == self.width
    }

    /// The records after number `k` that have the table's width and hold data.
    pub fn rows_below(&self, k: usize) -> impl Iterator<Item = &Record<'a>> + Clone {
        self.records[k + 1..].iter().filter(|record| self.is_full(record) && record.has_data())
    }

    /// The cells of a full record that stand in numeric columns.
    pub fn numeric_cells(&self, record: &Record<'a>) -> impl Iterator<Item = (&'a str, Kind)> {
        self.numeric.iter().map(|&column| (record.cells[column], record.kinds[column]))
    }

    /// Whether a record has the table's width, and text in a numeric column.
    pub fn has_text_among_numbers(&self, record: &Record<'a>) -> bool {
        self.is_full(record) && self.numeric_cells(record).any(|cell| cell.1 == Kind::Text)
    }

    /// Whether a blank line or an empty row follows record number `k`.
    pub fn has_gap_after(&self, k: usize) -> bool {
        let [own, next, ..] = &self.records[k..] else { return false };
        next.filled_from(0) == 0 || blank_line(self.text, own.place.end..next.place.start).is_some()
    }

    /// Whether a record starts with a quote.
    pub fn is_quoted(&self, record: &Record<'_>) -> bool {
        self.text[record.place.clone()].starts_with('"')
    }
}

fn records<'a>(text: &'a str, start: usize, dialect: Dialect<'_>) -> Vec<Record<'a>> {
    let places = dialect.records(text, start..text.len(), true).take(SAMPLE.0).enumerate();
    let places = places.take_while(|(number, place)| *number < 4 || place.end - start <= SAMPLE.1);
    places.map(|(_, place)| Record::new(text, place, dialect)).collect()
}

/// The columns with at least as many numbers as texts. If there are none, those without text, which may hold
/// truth values or nothing but missing ones. The first row does not count, because it may be a header.
fn numeric_columns(records: &[Record<'_>], width: usize) -> Vec<usize> {
    let columns =
        |counts: fn(&Record<'_>) -> bool, is_numeric: fn(usize, usize) -> bool| -> Vec<usize> {
            let rows: Vec<_> =
                records.iter().filter(|row| row.cells.len() == width && counts(row)).collect();
            let rows = &rows[usize::from(rows.len() > 1)..];
            let count = |column: usize, test: fn(Kind) -> bool| {
                rows.iter().filter(|row| test(row.kinds[column])).count()
            };
            let is_numeric = |&column: &usize| {
                is_numeric(count(column, Kind::is_value), count(column, |kind| kind == Kind::Text))
            };
            (0..width).filter(is_numeric).collect()
        };
    let mut numeric =
        columns(|row| row.has_data(), |numbers, texts| numbers > 0 && numbers >= texts);
    if numeric.is_empty() {
        numeric =
            columns(|row| row.kinds.iter().any(|kind| *kind != Kind::Text), |_, texts| texts == 0);
    }
    numeric
}

/// The separator that gives the most numbers, and the records that it gives. The earlier of two that tie wins.
fn best_separator<'a>(text: &'a str, start: usize, dialect: Dialect<'_>) -> (u8, Vec<Record<'a>>) {
    const COMMA: usize = 2;
    let mut samples = b"\t;, "
        .map(|separator| (separator, records(text, start, Dialect { separator, ..dialect })));
    let by_commas = &samples[COMMA].1;
    let has_even_commas =
        by_commas.iter().all(|record| record.cells.len() == by_commas[0].cells.len().max(2));
    let score = |(separator, records): &(u8, Vec<Record<'_>>)| {
        let split =
            || records.iter().filter(|record| record.cells.len() > 1 && !record.cuts_quotes());
        // A tab or a semicolon in nearly every record is a separator, even between cells that are no numbers.
        let is_everywhere = b"\t;".contains(separator)
            && split().count() * 10 >= records.len() * 9
            && split().any(Record::has_data)
            && !(has_even_commas && split().any(Record::has_comma_in_words));
        let clean = split().filter(|record| {
            *separator != b' ' || !record.cells.iter().any(|cell| cell.contains([',', ';']))
        });
        let kinds = clean.flat_map(|record| &record.kinds);
        (
            is_everywhere,
            kinds
                .filter(|kind| !matches!(kind, Kind::Text | Kind::Formatted | Kind::Empty))
                .count(),
        )
    };
    let scores = samples.iter().map(score).enumerate().rev();
    let (mut best, (_, numbers)) = scores.max_by_key(|scored| scored.1).expect("there are four");
    let rows = || samples[best].1.iter().filter(|record| record.has_data());
    // With one column, only a comma can be ruled out as part of a name. A header alone has no numbers to go by.
    if numbers <= 1
        && rows().filter(|record| record.cells.len() > 1).count() * 2 < rows().count().max(1)
    {
        let cuts_header = |&k: &usize| matches!(&samples[k].1[..], [only] if only.cells.len() > 1);
        best = (0..COMMA).find(cuts_header).unwrap_or(COMMA);
    }
    std::mem::take(&mut samples[best])
}
