//! Works out from a table's first records its separator, its header and where its data starts.

use std::ops::Range;

use super::cells::{Dialect, Kind};
use crate::diagnostic::{Result, excerpt};
use crate::formats::lines::{error_at, lines};
use crate::kernels::ElementType;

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
    /// A first record of data that looks like the numbers of the columns.
    pub numbering: Option<usize>,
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

    /// Whether a quoted cell has been cut at a character that is no separator.
    fn cuts_quotes(&self) -> bool {
        self.cells.iter().filter(|cell| cell.matches('"').count() % 2 == 1).count() > 1
    }

    fn has_comma_in_words(&self) -> bool {
        self.cells
            .iter()
            .zip(&self.kinds)
            .any(|(cell, kind)| *kind == Kind::Text && cell.contains(','))
    }

    /// Whether its numbers are 0, 1, 2 and so on, as pandas names columns that have no names.
    fn counts_from_zero(&self) -> bool {
        let numbers =
            self.cells.iter().zip(&self.kinds).filter(|(_, kind)| matches!(kind, Kind::Number(_)));
        self.numbers() > 1 && numbers.enumerate().all(|(k, (cell, _))| cell.parse() == Ok(k))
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
            || self.kinds.iter().any(|kind| matches!(kind, Kind::Formatted | Kind::Failed))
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
    let by_commas = &samples[2].1;
    let has_even_commas =
        by_commas.iter().all(|record| record.cells.len() == by_commas[0].cells.len().max(2));
    let score = |(dialect, records): &(Dialect, Vec<Record<'_>>)| {
        let split =
            || records.iter().filter(|record| record.cells.len() > 1 && !record.cuts_quotes());
        // A tab or a semicolon in nearly every record is a separator, even between cells that are no numbers.
        let is_everywhere = b"\t;".contains(&dialect.separator)
            && split().count() * 10 >= records.len() * 9
            && split().any(Record::has_data)
            && !(has_even_commas && split().any(Record::has_comma_in_words));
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
    let scores = samples.each_ref().map(score);
    let (best, (_, numbers)) = samples
        .into_iter()
        .zip(scores)
        .rev()
        .max_by_key(|sample| sample.1)
        .expect("there are four");
    // With one column, only a comma can be ruled out as part of a name.
    let is_single = best
        .1
        .iter()
        .filter(|record| record.has_data())
        .filter(|record| record.cells.len() > 1)
        .count()
        * 2
        < best.1.iter().filter(|record| record.has_data()).count().max(1);
    if is_single && best.0.separator != b',' && numbers <= 1 {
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

/// Whether a line above the data is blank or a comment. A row that starts with `#N/A` or a colour is neither.
fn is_comment(line: &str) -> bool {
    let Some((label, rest)) =
        line.strip_prefix('#').map(|line| line.split_once([',', ';', '\t']).unwrap_or((line, "")))
    else {
        return line.is_empty();
    };
    let kind = |cell: &str| Dialect { separator: b',' }.kind(cell.trim());
    let is_number = |cell: &str| matches!(kind(cell), Kind::Number(_));
    let is_value = matches!(kind(&line[..=label.len()]), Kind::Missing | Kind::Failed);
    let is_label = !label.is_empty() && !label.contains(' ') && !is_number(label);
    !(label.starts_with("N/A ")
        || is_value
        || (is_label && rest.split([',', ';', '\t']).all(is_number)))
}

/// Whether one word stands directly above nothing but rows such as `1,5`, as a single column is saved where the
/// comma is the decimal mark.
fn may_be_decimal_commas(text: &str, records: &[Record<'_>]) -> bool {
    let [name, rows @ ..] = records else { return false };
    let is_decimal = |row: &Record<'_>| {
        let line = &text[row.place.clone()];
        row.cells.len() <= 2
            && matches!(Dialect { separator: b';' }.kind(line), Kind::Number(_) | Kind::Missing)
    };
    name.kinds == [Kind::Text]
        && (!name.cells[0].contains(' ') || text[name.place.clone()].starts_with('"'))
        && rows.iter().all(is_decimal)
        && rows.iter().any(|row| row.cells.len() == 2)
        && text[name.place.end..rows[0].place.start].matches('\n').count() < 2
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str, header: Option<bool>) -> Result<Self> {
        let above: Vec<Range<usize>> = lines(text.as_bytes(), 0..text.len())
            .take_while(|line| is_comment(text[line.clone()].trim_matches(' ')))
            .collect();
        let comments: Vec<&str> = above
            .iter()
            .map(|line| text[line.clone()].trim())
            .filter(|line| !line.is_empty())
            .collect();
        let start = above.last().map_or(0, |line| line.end);
        let (mut dialect, mut records) = dialect(text, start);
        if header != Some(false)
            && dialect.separator == b','
            && may_be_decimal_commas(text, &records)
        {
            if header.is_none() {
                let message = format_args!(
                    "`{}` may name one column with decimal commas, or be the title of two",
                    excerpt(records[0].cells[0])
                );
                return Err(error_at(text.as_bytes(), records[0].place.start, message)
                    .help("`--header yes` reads one column, and `--header no` two"));
            }
            dialect = Dialect { separator: b';' };
            records = sample(text, start, dialect);
        }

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
        let has_row_names = full.len() > 1
            && (!is_numeric[0]
                || (0..2).any(|base| {
                    full.iter()
                        .zip(base..)
                        .all(|(record, k)| record.cells[0].parse() == Ok::<u64, _>(k))
                }));
        let is_header = |record: &Record<'_>| {
            let names_the_rest = is_quoted
                || ends_in_separator
                || header == Some(true)
                || (has_row_names && width > 2);
            record.cells.len() == width || (record.cells.len() + 1 == width && names_the_rest)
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
        let is_unnamed = |k: usize| {
            records[k].cells.len() > 1
                && records[k].kinds[1..].iter().all(|kind| *kind == Kind::Empty)
        };
        match (header, heading) {
            (Some(false), Some(k)) if !is_unnamed(k) => (first, heading) = (k, None),
            (Some(false), _) => heading = None,
            // pandas writes a row for each level of the columns' names.
            (_, Some(k))
                if records[k].cells[0].is_empty()
                    && k + 1 < records.len()
                    && records[k + 1].cells.len() == width
                    && is_indexed(k + 1)
                    && !is_unnamed(k) =>
            {
                (first, heading) = (k + 2, Some(k + 1))
            }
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
                && !(has_index
                    && heading == Some(k)
                    && !records[k].kinds.contains(&Kind::Number(ElementType::F64)))
                && (records[k].numbers() > 0
                    || (k + 1 == first && (heading.is_none() || is_second_header(k))))
        };
        let is_numbering = |record: &&Record<'_>| {
            let is_whole =
                |other: &Record<'_>| other.kinds.contains(&Kind::Number(ElementType::I64));
            let rest = &records[first + 1..];
            header.is_none()
                && heading.is_none()
                && record.counts_from_zero()
                && !rest.is_empty()
                && !rest.iter().all(is_whole)
        };
        Ok(Self {
            numbering: records.get(first).filter(is_numbering).map(|record| record.place.start),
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
        })
    }
}
