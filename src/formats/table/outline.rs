//! Works out from a table's first records where its header and its data are.
//!
//! No line of data is dropped, and no header is read as data, on a guess. From the top down:
//!
//! 1. A line that starts with `#` is a comment, unless it reads as a row ([`Comments`]).
//! 2. A line of words above the table is a title. Any other line there is an error.
//! 3. The first row is the header or data as [`Sample::judge`] finds. Where that is unclear, `--header` must say.
//! 4. A header is one row, but for the two forms that R and pandas give it beside an index.
//! 5. Every later record is a row, but for empty ones at the end. A last row that is labelled as a total is an error.
//!
//! [`Comments`]: super::cells::Comments

use std::ops::Range;

use super::cells::{Dialect, Kind};
use super::sample::Sample;
use super::{TableOptions, drop_advice};
use crate::diagnostic::Result;
use crate::formats::lines::{error_at, lines};
use crate::formats::malformed;

pub struct Outline<'a> {
    pub dialect: Dialect<'a>,
    /// The comments above everything else.
    pub comments: Vec<&'a str>,
    pub width: usize,
    /// The columns' names, if there is a header.
    pub names: Option<Vec<&'a str>>,
    /// How many columns at the left only number or name the rows.
    pub index_levels: usize,
    /// Where the rows are. After a header, this starts at the end of its line.
    pub body: Range<usize>,
    /// What the first rows hold.
    pub sample: Vec<Vec<Kind>>,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str, dialect: Dialect<'a>, options: &TableOptions) -> Result<Self> {
        let text = without_empty_rows(text);
        // Excel reads a first line such as `sep=;`, and some programs write it for Excel.
        let start = lines(text.as_bytes(), 0..text.len())
            .next()
            .filter(|line| line.len() == 5 && text[line.clone()].starts_with("sep="))
            .map_or(0, |line| line.end);
        let sample =
            Sample::detect(text, start, dialect).with_decimal_commas(start, options.header)?;
        sample.refuse_quoted_rows(start)?;
        let Sample { records, dialect, width, .. } = &sample;

        let top = records.first().map_or(text.len(), |record| record.place.start);
        let comments: Vec<&str> = lines(text.as_bytes(), start..top)
            .map(|line| text[line].trim())
            .filter(|line| line.len() > 1)
            .collect();
        // `np.savetxt` writes its header as a comment.
        let commented_names = comments
            .last()
            .map(|line| dialect.cells(line.trim_start_matches('#')).collect::<Vec<_>>())
            .filter(|names| names.len() == *width && !dialect.kind(names[*width - 1]).is_number());

        let header = sample.header(options.header, commented_names.is_some())?;
        if header.rows.end == records.len() && records.len() > 1 {
            return Err(malformed("no column holds numbers"));
        }
        let first_row = sample.after_titles(&header, options.header)?;
        records[..first_row]
            .iter()
            .try_for_each(|record| dialect.require_one_row(text, record.place.clone(), *width))?;
        let names = header.names.map(|k| sample.names(k)).or(commented_names);
        let index_levels = header.index_levels;
        let body_start = match header.rows.is_empty() {
            true => records.get(first_row).map_or(text.len(), |record| record.place.start),
            false => records[first_row - 1].place.end,
        };
        let body = body_start..end_of_rows(text, *dialect).max(body_start);
        refuse_totals(text, body.clone(), *dialect)?;
        let rows = records[first_row..]
            .iter()
            .filter(|row| sample.is_full(row) && row.place.start < body.end);
        let kinds = rows.map(|row| row.kinds.clone()).collect();
        Ok(Self {
            dialect: *dialect,
            comments,
            width: *width,
            names,
            index_levels,
            body,
            sample: kinds,
        })
    }
}

/// The text without the lines at its end that hold only separators, as spreadsheets write cells that were once used.
fn without_empty_rows(text: &str) -> &str {
    let filled = text.trim_end_matches([',', ';', '\t', ' ', '\r', '\n']).len();
    &text[..text[filled..].find(['\r', '\n']).map_or(text.len(), |rest| filled + rest)]
}

/// Where the last row ends, before any comments and empty rows.
fn end_of_rows(mut text: &str, dialect: Dialect<'_>) -> usize {
    while let Some((before, last)) = text.rsplit_once(['\n', '\r'])
        && dialect.is_comment(last)
    {
        text = without_empty_rows(before);
    }
    text.len()
}

/// A spreadsheet's last row often adds up the others, and would count each of them twice.
fn refuse_totals(text: &str, body: Range<usize>, dialect: Dialect<'_>) -> Result<()> {
    let Some((_, last)) = text[body.clone()].trim_start().rsplit_once(['\n', '\r']) else {
        return Ok(());
    };
    let is_total = |cell: &&str| {
        let words = ["total", "totals", "grand total", "sum"];
        dialect.kind(cell) == Kind::Text
            && words.contains(&cell.to_lowercase().trim_end_matches(':'))
    };
    let Some(label) = dialect.cells(last).find(|cell| !cell.is_empty()).filter(is_total) else {
        return Ok(());
    };
    let start = body.end - last.len();
    Err(error_at(text.as_bytes(), start, format_args!("`{label}` may add up the rows above it"))
        .help(format!(
            "{}, and `--missing '{label}'` keeps it as a row without a label",
            drop_advice(text, start)
        )))
}
