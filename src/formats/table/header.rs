//! Finds the titles and the header among a table's first records.

use std::ops::Range;

use super::cells::{Dialect, Kind};
use super::first_row::{Verdict, is_name};
use super::sample::{Record, Sample};
use super::{drop_advice, wrong_width};
use crate::diagnostic::{Error, Result, excerpt};
use crate::formats::lines::error_at;
use crate::formats::origin::locate;
use crate::kernels::ElementType;

pub struct Header {
    /// The records that it takes. Without a header this is empty, and starts at the first row of data.
    pub rows: Range<usize>,
    /// The one of them with the columns' names.
    pub names: Option<usize>,
    pub index_levels: usize,
}

impl Header {
    fn none(first_row: usize) -> Self {
        Self { rows: first_row..first_row, names: None, index_levels: 0 }
    }

    fn one_row(k: usize, index_levels: usize) -> Self {
        Self { rows: k..k + 1, names: Some(k), index_levels }
    }
}

impl<'a> Sample<'a> {
    fn error(&self, k: usize, message: impl std::fmt::Display) -> Error {
        error_at(self.text.as_bytes(), self.records[k].place.start, message)
    }

    fn drop_advice(&self, k: usize) -> String {
        drop_advice(self.text, self.records[k].place.start)
    }

    /// One word directly above nothing but rows such as `1,5` may be one column, saved where the comma is the decimal mark.
    pub fn with_decimal_commas(self, start: usize, has_header: Option<bool>) -> Result<Self> {
        let semicolons = Dialect { separator: b';', ..self.dialect };
        let is_decimal = |row: &Record<'_>| {
            let kind = semicolons.kind(&self.text[row.place.clone()]);
            row.cells.len() <= 2 && matches!(kind, Kind::Number(_) | Kind::Missing)
        };
        let may_be = self.dialect.separator == b','
            && matches!(&self.records[..], [name, rows @ ..] if name.kinds == [Kind::Text]
                && (!name.cells[0].contains(' ') || self.is_quoted(name))
                && rows.iter().all(is_decimal)
                && rows.iter().any(|row| row.cells.len() == 2)
                && !self.has_gap_after(0));
        match has_header {
            Some(true) if may_be => Ok(Self::new(self.text, start, semicolons)),
            None if may_be => {
                let name = excerpt(self.records[0].cells[0]);
                let message = format!(
                    "`{name}` may name one column with decimal commas, or be the title of two"
                );
                Err(self
                    .error(0, message)
                    .help("`--header yes` reads one column, and `--header no` two"))
            }
            _ => Ok(self),
        }
    }

    /// Whether only the first cell is filled, where the rows below fill more. So a spreadsheet saves a title.
    fn is_padded(&self, k: usize) -> bool {
        self.records[k].filled_from(1) == 0 && self.rows_below(k).any(|row| row.filled_from(1) > 0)
    }

    /// The first record that is part of the table, as its header or as data.
    fn first_row(&self) -> usize {
        let is_plain_data = |record: &Record<'a>| {
            self.is_full(record)
                && !self.has_text_among_numbers(record)
                && self.numeric_cells(record).any(|cell| cell.1 != Kind::Empty)
        };
        let data = self.records.iter().position(is_plain_data).unwrap_or(self.records.len());
        let may_be_header =
            |&k: &usize| self.has_text_among_numbers(&self.records[k]) && !self.is_padded(k);
        let Some(last) = (0..data).rfind(may_be_header) else { return data };
        // What a gap sets apart is a title, and so is a line above with fewer cells filled.
        let after_gap = (0..last).rfind(|&k| self.has_gap_after(k)).map_or(0, |k| k + 1);
        let candidates = (after_gap..=last).filter(may_be_header);
        candidates.rev().max_by_key(|&k| self.records[k].filled_from(1)).unwrap_or(last)
    }

    pub fn header(&self, has_header: Option<bool>, has_commented_names: bool) -> Result<Header> {
        if self.numeric.is_empty() {
            // A header alone is a table without rows.
            let last = self.records.len().checked_sub(1);
            return Ok(last.map_or(Header::none(0), |k| Header::one_row(k, 0)));
        }
        let k = self.first_row();
        if k == self.records.len() || has_header == Some(false) {
            return Ok(Header::none(k));
        }
        if k > 0
            && !self.has_text_among_numbers(&self.records[k])
            && self.is_short_header(k - 1, has_header)?
        {
            return Ok(Header::one_row(k - 1, usize::from(!self.has_empty_last_column(k - 1))));
        }
        let advice = "`--header yes` makes it the header, and `--header no` data";
        match (has_header, self.judge(k)) {
            (Some(_), _) | (None, Verdict::Header) => self.with_levels(k, has_header),
            (None, Verdict::Data) => Ok(Header::none(k)),
            (None, Verdict::Unclear(None)) if has_commented_names => Ok(Header::none(k)),
            (None, Verdict::Unclear(None)) => {
                Err(self.error(k, "it may be a header of numbers, or data").help(advice))
            }
            (None, Verdict::Unclear(Some(cell))) => {
                let message = format!(
                    "it may be a header, or data in which `{}` is not a number",
                    excerpt(cell)
                );
                Err(self
                    .error(k, message)
                    .help(format!("{advice}. If it is a title, {}", self.drop_advice(k))))
            }
        }
    }

    /// Whether every row ends in a separator.
    fn has_empty_last_column(&self, k: usize) -> bool {
        self.rows_below(k).all(|row| row.cells[self.width - 1].is_empty())
    }

    /// Whether record number `k`, just above the data, names all columns but one. R leaves out the name of its index.
    fn is_short_header(&self, k: usize, has_header: Option<bool>) -> Result<bool> {
        let (record, rows) = (&self.records[k], self.rows_below(k));
        let is_sentence =
            record.cells.len() == 1 && record.cells[0].contains(' ') && !self.is_quoted(record);
        if record.cells.len() + 1 != self.width || is_sentence || self.has_gap_after(k) {
            return Ok(false);
        }
        let has_row_names = (!self.numeric.contains(&0) && rows.clone().count() > 1)
            || (0..2).any(|first| self.first_column_counts(k, first));
        let has_fractions = rows.clone().any(|row| row.kinds[0] == Kind::Number(ElementType::F64));
        let is_evident = self.is_quoted(&self.records[k + 1])
            || self.has_empty_last_column(k)
            || (has_row_names && self.width > 2);
        match has_header {
            Some(answer) => Ok(answer),
            None if record.has_data() => Ok(false),
            None if is_evident => Ok(true),
            None if has_fractions => Ok(false),
            None => Err(self
                .error(k, "it may be a title, or a header that has no name for the first column")
                .help("`--header yes` makes it the header and that column an index, and `--header no` a title")),
        }
    }

    /// The header that starts at record number `top`. pandas writes a row for each level of the columns' names,
    /// and then one with just the names of the index:
    ///
    /// ```text
    /// ,price,price
    /// year,2019,2020
    /// fruit,,
    /// ```
    fn with_levels(&self, top: usize, has_header: Option<bool>) -> Result<Header> {
        let row = |k: usize| self.records.get(k).filter(|record| self.is_full(record));
        let unnamed = self.records[top].cells.iter().take_while(|cell| cell.is_empty()).count();
        let has_index = self.has_index_under(top);
        let names_index = |k: usize| {
            row(k).is_some_and(|row| {
                row.has_words() && !row.has_data() && row.filled_from(unnamed.max(1)) == 0
            })
        };
        let mut last = top;
        while let Some(next) = row(last + 1).filter(|next| next.filled_from(unnamed.max(1)) > 0) {
            // An upper level repeats its names.
            let repeats = self.records[last]
                .cells
                .windows(2)
                .any(|pair| pair[0] == pair[1] && !pair[0].is_empty());
            let is_words = self.has_text_among_numbers(next) && !next.has_numbers();
            let lacks_label = has_index && next.cells[0].is_empty();
            let is_in_place = lacks_label || ((has_index || repeats) && names_index(last + 2));
            if (repeats || is_words) && is_in_place {
                last += 1;
            } else if has_header.is_none() && (lacks_label || (has_index && repeats && last == top))
            {
                let advice =
                    format!("`--header yes` makes it data, and {}", self.drop_advice(last + 1));
                return Err(self
                    .error(last + 1, "it may be a second level of the header, or data")
                    .help(advice));
            } else {
                break;
            }
        }
        let has_index_names = last > top && names_index(last + 1);
        Ok(Header {
            rows: top..last + 1 + usize::from(has_index_names),
            names: Some(last),
            index_levels: if has_index {
                unnamed.min(self.width - 1)
            } else {
                usize::from(has_index_names)
            },
        })
    }

    /// The name of each column, from record number `k`.
    pub fn names(&self, k: usize) -> Vec<&'a str> {
        let mut names = self.records[k].cells.clone();
        let lacks_index = names.len() < self.width && !self.has_empty_last_column(k);
        names.resize(self.width, "");
        names.rotate_right(usize::from(lacks_index));
        names
    }

    /// The first row of data, if every record above the table is a title.
    pub fn after_titles(&self, header: &Header, has_header: Option<bool>) -> Result<usize> {
        let top = header.rows.start;
        // A header of words shows where the table starts. Without one, a title must not look like a row.
        let is_above_names =
            header.names.is_some() && self.has_text_among_numbers(&self.records[top]);
        let is_title = |k: usize| {
            let record = &self.records[k];
            let Some(first) = record.kinds.iter().position(|kind| *kind != Kind::Empty) else {
                return k > 0 || header.names.is_some();
            };
            let starts_with_word =
                record.kinds[first] == Kind::Text && is_name(record.cells[first]);
            let is_set_apart = (k..top).any(|k| self.has_gap_after(k));
            if is_above_names {
                starts_with_word || record.filled_from(0) == 1
            } else if record.has_data() {
                // Spaces cut a sentence such as `Results for 2026` into cells.
                starts_with_word && is_set_apart && self.dialect.separator == b' '
            } else {
                // `fig,,` may be a label and missing values, and with `--header yes` a header.
                let may_be_row = self.is_full(record)
                    && (has_header == Some(true) || !self.numeric.contains(&first));
                starts_with_word && (is_set_apart || !may_be_row)
            }
        };
        let Some(k) = (0..top).find(|&k| !is_title(k)) else { return Ok(header.rows.end) };
        let record = &self.records[k];
        let line = |k: usize| locate(self.text.as_bytes(), self.records[k].place.start).0;
        let lines = if k + 1 == top {
            line(k).to_string()
        } else {
            format!("{}-{}", line(k), line(top - 1))
        };
        let advice = format!(
            "if the table starts below, `--drop-lines {lines}` leaves out what is above it"
        );
        match (header.names, has_header) {
            _ if !self.is_full(record) => {
                Err(wrong_width(self.text, record.place.start, record.cells.len(), self.width)
                    .help(advice))
            }
            (None, Some(false)) => Ok(k),
            (None, _) => Err(self
                .error(k, "it may be a title, or a row of missing values")
                .help(format!("{advice}. `--header no` makes it data"))),
            (Some(_), _) => {
                Err(self.error(k, "it may be a title, or part of the table").help(advice))
            }
        }
    }
}
