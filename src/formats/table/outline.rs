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

    /// Whether its numbers are two or more rising years.
    fn lists_years(&self) -> bool {
        let cells =
            self.cells.iter().zip(&self.kinds).filter(|(_, kind)| matches!(kind, Kind::Number(_)));
        let years: Option<Vec<u16>> = cells
            .map(|(cell, _)| cell.parse().ok().filter(|year| (1700..2200).contains(year)))
            .collect();
        years.is_some_and(|years| years.len() > 1 && years.is_sorted_by(|a, b| a < b))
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

/// The first record of the data, given which columns hold numbers.
fn first_with_data(records: &[Record<'_>], is_numeric: &[bool]) -> usize {
    let width = is_numeric.len();
    let is_full = |record: &Record<'_>| record.cells.len() == width;
    let among_numbers = |record: &Record<'_>, test: fn(&str, Kind) -> bool| {
        (0..width)
            .any(|column| is_numeric[column] && test(record.cells[column], record.kinds[column]))
    };
    let is_data = |record: &Record<'_>| match is_full(record) {
        true => record.has_data() && !among_numbers(record, |_, kind| kind == Kind::Text),
        false => record.has_data() && !record.has_words(),
    };
    let mut first = records.iter().position(is_data).unwrap_or(records.len());
    let count_above = |first: usize, test: &dyn Fn(&Record<'_>) -> bool| {
        records[..first].iter().rev().take_while(|record| is_full(record) && test(record)).count()
    };
    let is_under_header = |first: usize| {
        records[..first].last().is_some_and(|above| {
            is_full(above) && !above.kinds[1.min(width - 1)..].contains(&Kind::Empty)
        })
    };
    // Only one record with numbers in it can be a header. More are data with stray text.
    let strays = count_above(first, &|record| record.has_data());
    first -= if strays > 1 || is_under_header(first - strays) { strays } else { 0 };

    // A label beside missing values names no column of numbers. It is data, unless it can be a padded title.
    let unnamed = count_above(first, &|record| {
        is_numeric.contains(&true)
            && !among_numbers(record, |cell, kind| {
                kind != Kind::Missing && cell.contains(char::is_alphanumeric)
            })
    });
    let says_missing = |&k: &usize| among_numbers(&records[k], |_, kind| kind == Kind::Missing);
    first = match is_under_header(first - unnamed) {
        true => first - unnamed,
        false => (first - unnamed..first).find(says_missing).unwrap_or(first),
    };

    // As in `country,2019,2020`.
    let names_years = matches!(&records[first..], [own, next, ..] if own.has_words() && own.lists_years() && !next.lists_years());
    first + usize::from(names_years && !is_under_header(first))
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
        let mut first = first_with_data(&records, &is_numeric);

        let is_quoted =
            records.get(first).is_some_and(|record| text[record.place.clone()].starts_with('"'));
        let ends_in_separator =
            !full.is_empty() && full.iter().all(|record| record.cells[width - 1].is_empty());
        let is_header = |record: &Record<'_>| {
            record.cells.len() == width
                || (record.cells.len() + 1 == width && (is_quoted || ends_in_separator))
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
        let lacks_index = |k: usize| records[k].cells.len() < width && !ends_in_separator;
        let padded = |k: usize| {
            let mut names = records[k].cells.clone();
            names.resize(width, "");
            names.rotate_right(usize::from(lacks_index(k)));
            names
        };
        let commented = comments
            .last()
            .map(|line| dialect.cells(line.trim_start_matches('#')).collect::<Vec<_>>())
            .filter(|names| names.len() == width);
        let has_index = heading.is_some_and(|k| lacks_index(k) || is_indexed(k));
        let is_second_header = |k: usize| {
            records[..k].last().is_some_and(|above| {
                above.cells.len() == width && !above.kinds.contains(&Kind::Empty)
            })
        };
        let is_doubtful = |&k: &usize| {
            header.is_none()
                && !(has_index && heading == Some(k))
                && (records[k].numbers() > 0
                    || (k + 1 == first && (heading.is_none() || is_second_header(k))))
        };
        Self {
            names: heading.map(padded).or(commented),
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
