//! Works out from a table's first records its separator, its header and where its data starts.

use std::ops::Range;

use super::cells::{Dialect, Kind};
use crate::formats::lines::lines;

/// How many records are looked at, unless they are longer than this in all.
const SAMPLE: (usize, usize) = (200, 1 << 20);

pub struct Outline<'a> {
    pub dialect: Dialect,
    pub comments: Vec<&'a str>,
    pub width: usize,
    /// The columns' names, if there is a header.
    pub names: Option<Vec<&'a str>>,
    /// Whether the first column only numbers or names the rows.
    pub has_index: bool,
    /// Where the data starts, and what its first records hold.
    pub body: usize,
    pub sample: Vec<Vec<Kind>>,
    /// Records above the data that hold numbers, or that may be a header although they are too short.
    pub doubtful: Option<usize>,
    /// How many records lie above the data.
    pub skipped: usize,
}

struct Record<'a> {
    place: Range<usize>,
    cells: Vec<&'a str>,
    kinds: Vec<Kind>,
}

impl Record<'_> {
    fn numbers(&self) -> usize {
        self.kinds.iter().filter(|kind| matches!(kind, Kind::Number(_) | Kind::NotFinite)).count()
    }

    fn has_words(&self) -> bool {
        self.kinds.contains(&Kind::Text)
    }

    /// Whether it holds anything that is data and nothing else.
    fn has_data(&self) -> bool {
        self.numbers() > 0
            || self.kinds.contains(&Kind::Formatted)
            || (!self.has_words() && self.kinds.iter().any(|kind| *kind != Kind::Empty))
    }
}

fn sample(text: &str, start: usize, dialect: Dialect) -> Vec<Record<'_>> {
    let records =
        dialect.records(text.as_bytes(), start..text.len(), true).take(SAMPLE.0).enumerate();
    let records = records
        .take_while(|(number, place)| *number < 4 || place.end - start <= SAMPLE.1)
        .map(|(_, place)| {
            let cells: Vec<&str> = dialect.cells(&text[place.clone()]).collect();
            Record { place, kinds: cells.iter().map(|cell| dialect.kind(cell)).collect(), cells }
        });
    records.collect()
}

/// The separator that gives the most numbers. The earlier of two that tie wins.
fn dialect(text: &str, start: usize) -> (Dialect, Vec<Record<'_>>) {
    let samples = b"\t;, "
        .map(|separator| (Dialect { separator }, sample(text, start, Dialect { separator })));
    let score = |(dialect, records): &(Dialect, Vec<Record<'_>>)| {
        let split = || records.iter().filter(|record| record.cells.len() > 1);
        // A tab or a semicolon in nearly every record is a separator, even between cells that are no numbers.
        let is_everywhere = b"\t;".contains(&dialect.separator)
            && split().count() * 10 >= records.len() * 9
            && split().any(Record::has_data);
        let spaced = dialect.separator == b' ';
        let clean = split()
            .filter(|record| !spaced || !record.cells.iter().any(|cell| cell.contains([',', ';'])));
        (
            is_everywhere,
            clean
                .map(|record| {
                    record
                        .kinds
                        .iter()
                        .filter(|kind| !matches!(kind, Kind::Text | Kind::Formatted | Kind::Empty))
                        .count()
                })
                .sum::<usize>(),
        )
    };
    let best = samples.into_iter().rev().max_by_key(score).expect("there are four");
    // With one column, only a comma can be ruled out as part of a name.
    let is_single = best
        .1
        .iter()
        .filter(|record| record.has_data())
        .filter(|record| record.cells.len() > 1)
        .count()
        * 2
        < best.1.iter().filter(|record| record.has_data()).count().max(1);
    if is_single && best.0.separator != b',' && score(&best).1 <= 1 {
        (Dialect { separator: b',' }, sample(text, start, Dialect { separator: b',' }))
    } else {
        best
    }
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str, header: Option<bool>) -> Self {
        let is_comment =
            |line: &str| line.is_empty() || (line.starts_with('#') && !line.starts_with("#N/A"));
        let above: Vec<Range<usize>> = lines(text.as_bytes(), 0..text.len())
            .take_while(|line| is_comment(text[line.clone()].trim_matches(' ')))
            .collect();
        let comments: Vec<&str> = above
            .iter()
            .map(|line| text[line.clone()].trim())
            .filter(|line| !line.is_empty())
            .collect();
        let (dialect, records) = dialect(text, above.last().map_or(0, |line| line.end));

        let with_data = || records.iter().filter(|record| record.has_data());
        let widths = with_data().map(|record| record.cells.len());
        let width = widths.rev().max_by_key(|&width| {
            with_data()
                .filter(|other| other.cells.len() == width)
                .map(|other| 1 + usize::from(!other.has_words()))
                .sum::<usize>()
        });
        let width = width.or(records.last().map(|record| record.cells.len())).unwrap_or(0);
        let full: Vec<&Record<'_>> =
            with_data().filter(|record| record.cells.len() == width).collect();
        // The first of them may be a header with numbers for names.
        let is_numeric: Vec<bool> = (0..width)
            .map(|column| {
                full.iter()
                    .skip(usize::from(full.len() > 1))
                    .any(|record| matches!(record.kinds[column], Kind::Number(_)))
            })
            .collect();
        let is_data = |record: &Record<'_>| match record.cells.len() == width {
            true => {
                record.has_data()
                    && !record
                        .kinds
                        .iter()
                        .zip(&is_numeric)
                        .any(|(kind, &is_numeric)| is_numeric && *kind == Kind::Text)
            }
            false => record.has_data() && !record.has_words(),
        };
        let mut first = records.iter().position(is_data).unwrap_or(records.len());
        // Only one record with numbers in it can be a header. More are data with stray text.
        let strays = records[..first]
            .iter()
            .rev()
            .take_while(|record| record.has_data() && record.cells.len() == width)
            .count();
        let is_under_header = records[..first - strays].last().is_some_and(|above| {
            above.cells.len() == width && !above.kinds[1.min(width - 1)..].contains(&Kind::Empty)
        });
        first -= if strays > 1 || is_under_header { strays } else { 0 };

        let is_quoted =
            records.get(first).is_some_and(|record| text[record.place.clone()].starts_with('"'));
        let is_header = |record: &Record<'_>| {
            record.cells.len() == width || (record.cells.len() + 1 == width && is_quoted)
        };
        let mut heading = (0..first)
            .rfind(|&k| records[k].kinds.iter().any(|kind| *kind != Kind::Empty))
            .filter(|&k| is_header(&records[k]));
        let is_indexed = |k: usize| {
            width > 1
                && records[k].cells[0].is_empty()
                && records.len() > k + 1
                && records[k + 1..]
                    .iter()
                    .filter(|record| record.has_data())
                    .all(|record| !record.cells[0].is_empty())
        };
        let is_unnamed =
            |k: usize| width > 1 && records[k].kinds[1..].iter().all(|kind| *kind == Kind::Empty);
        match (header, heading) {
            (Some(false), Some(k)) if !is_unnamed(k) => (first, heading) = (k, None),
            (Some(false), _) => heading = None,
            // A title that a spreadsheet has padded is no header.
            (_, Some(k)) if !is_unnamed(k) => first = k + 1,
            _ if first < records.len()
                && records[first].cells.len() == width
                && (header == Some(true) || is_indexed(first)) =>
            {
                (first, heading) = (first + 1, Some(first))
            }
            _ => heading = None,
        }
        // Without anything above them, empty records are rows of missing values.
        if heading.is_none()
            && records[..first].iter().all(|record| {
                record.cells.len() == width && record.kinds.iter().all(|kind| *kind == Kind::Empty)
            })
        {
            first = 0;
        }

        // R leaves out the name of its index.
        let padded = |cells: &[&'a str]| {
            std::iter::repeat_n("", width - cells.len())
                .chain(cells.iter().copied())
                .collect::<Vec<_>>()
        };
        let commented = comments
            .last()
            .map(|line| dialect.cells(line.trim_start_matches('#')).collect::<Vec<_>>())
            .filter(|names| names.len() == width);
        let has_index = heading.is_some_and(|k| records[k].cells.len() < width || is_indexed(k));
        let is_doubtful = |&k: &usize| {
            header.is_none()
                && !(has_index && heading == Some(k))
                && (records[k].numbers() > 0 || (heading.is_none() && k + 1 == first))
        };
        Self {
            names: heading.map(|k| padded(&records[k].cells)).or(commented),
            doubtful: (0..first).rfind(is_doubtful).map(|k| records[k].place.start),
            body: records
                .get(first)
                .map_or(records.last().map_or(text.len(), |last| last.place.end), |record| {
                    record.place.start
                }),
            sample: records
                .into_iter()
                .skip(first)
                .map(|record| record.kinds)
                .filter(|kinds| kinds.len() == width)
                .collect(),
            skipped: first,
            dialect,
            comments,
            width,
            has_index,
        }
    }
}
