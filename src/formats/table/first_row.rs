//! Whether the first row of a table is its header or its data, as far as the cells show that.

use super::cells::Kind;
use super::sample::{Record, Sample};
use crate::kernels::ElementType;

pub enum Verdict<'a> {
    Header,
    Data,
    /// It may be either. If it is data, this is a cell in it that is no number.
    Unclear(Option<&'a str>),
}

/// Whether text can be the name of a column: a word, a unit or a date, but not a spoilt number such as `<0.5`.
pub fn is_name(cell: &str) -> bool {
    let is_date = |mark: char| {
        let parts: Vec<&str> = cell.split([' ', 'T']).next().unwrap_or(cell).split(mark).collect();
        let is_digits =
            |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        parts.iter().all(is_digits)
            && (parts.len() == 3 || parts.iter().map(|part| part.len()).eq([4, 2]))
    };
    cell.contains(char::is_alphabetic)
        || ["%", "#", "$", "€"].contains(&cell)
        || "-/.".chars().any(is_date)
}

/// The numbers of a row, as a header may hold them: wavelengths, years, or the columns' own positions.
struct Numbers(Vec<f64>);

impl Numbers {
    fn counts_from(&self, first: f64) -> bool {
        self.0.iter().enumerate().all(|(k, &number)| number == first + k as f64)
    }

    /// Whether there are at least this many, and they only rise or only fall.
    fn is_ordered(&self, least: usize) -> bool {
        self.0.len() >= least
            && (self.0.is_sorted_by(|a, b| a < b) || self.0.is_sorted_by(|a, b| a > b))
    }

    /// Whether they look like the ticks of an axis: evenly spaced, or too many to be in order by chance.
    fn is_axis(&self) -> bool {
        let step = |pair: &[f64]| pair[1] - pair[0];
        let is_even =
            || self.0.windows(2).all(|pair| (step(pair) / step(&self.0) - 1.0).abs() < 1e-6);
        self.is_ordered(5) || (self.is_ordered(3) && is_even())
    }

    fn are_years(&self) -> bool {
        let is_year = |number: &f64| number.fract() == 0.0 && (1700.0..2200.0).contains(number);
        !self.0.is_empty() && self.0.iter().all(is_year)
    }
}

impl<'a> Sample<'a> {
    /// Judges record number `k`, which has the table's width.
    pub fn judge(&self, k: usize) -> Verdict<'a> {
        match self.has_text_among_numbers(&self.records[k]) {
            true => self.judge_text(k),
            false => self.judge_numbers(k),
        }
    }

    /// Text above numbers is a header, unless the row could be one of data with some bad cells.
    fn judge_text(&self, k: usize) -> Verdict<'a> {
        let record = &self.records[k];
        let texts = self.numeric_cells(record).filter(|cell| cell.1 == Kind::Text);
        let texts: Vec<&str> = texts.map(|cell| cell.0).collect();
        let mut names: Vec<&str> = texts.iter().copied().filter(|text| is_name(text)).collect();
        names.sort_unstable();
        names.dedup();
        let values = self.numeric_cells(record).filter(|cell| cell.1.is_value()).count();
        let is_header = match values {
            // `n.d.,n.d.` names nothing.
            0 => names.len() >= texts.len().min(2) || self.has_index_under(k),
            _ => names.len() > values.max(2),
        };
        if is_header { Verdict::Header } else { Verdict::Unclear(Some(texts[0])) }
    }

    /// Numbers above numbers are data, unless something sets them apart from the rows below.
    fn judge_numbers(&self, k: usize) -> Verdict<'a> {
        let record = &self.records[k];
        let columns =
            self.numeric.iter().copied().filter(|&column| record.kinds[column].is_number());
        let columns: Vec<usize> = columns.collect();
        let numbers = |row: &Record<'_>| {
            let number = |&column: &usize| self.dialect.plain(row.cells[column]).parse().ok();
            Numbers(columns.iter().filter_map(number).collect())
        };
        let (own, rows) = (numbers(record), self.rows_below(k).collect::<Vec<_>>());
        let Some(next) = rows.first().filter(|_| !own.0.is_empty()) else {
            return Verdict::Data;
        };
        let below: Vec<Numbers> = rows.iter().copied().map(numbers).collect();
        let has_index = self.has_index_under(k);
        let has_labels = has_index || record.has_words();
        let is_fraction =
            |row: &Record<'_>, column: usize| row.kinds[column] == Kind::Number(ElementType::F64);
        let is_whole = !columns.iter().any(|&column| is_fraction(record, column));

        // `country,2019,2020`, above no other row of years.
        let lists_years = has_labels
            && own.is_ordered(2)
            && own.are_years()
            && !below.iter().any(Numbers::are_years);
        // `,0,1`, or any numbers above the index 0, 1, 2, as pandas writes them.
        let is_from_pandas = has_index
            && ((is_whole && own.counts_from(0.0) && !is_fraction(next, 0))
                || self.first_column_counts(k, 0));
        // `0,1` or `400,410,420` above fractions. dimstack never writes that: its floats have a point or an exponent.
        let has_fractions = |&column: &usize| rows.iter().any(|row| is_fraction(row, column));
        let has_only_fractions = |&column: &usize| {
            has_fractions(&column)
                && rows.iter().all(|row| is_fraction(row, column) || !row.kinds[column].is_number())
        };
        let is_whole_above_fractions = is_whole
            && ((own.counts_from(0.0) && columns.iter().any(has_only_fractions))
                || (own.is_ordered(if has_labels { 2 } else { 3 })
                    && columns.iter().all(has_fractions)));
        // `sample,400.5,401.0,401.5` above rows that are no axes, or `country,2019` above far smaller numbers.
        let is_lone_axis =
            own.is_axis() && 2 * below.iter().filter(|row| row.is_axis()).count() < below.len();
        let largest =
            below.iter().flat_map(|row| &row.0).fold(1.0, |most, number| number.abs().max(most));
        let is_far_larger =
            own.is_ordered(1) && own.0.iter().all(|number| number.abs() > 10.0 * largest);
        // `"1","2"`, as R writes names.
        let ends_in_quote =
            |row: &Record<'_>| self.text[row.place.clone()].trim_end().ends_with('"');
        let is_quoted_alone =
            columns.contains(&(self.width - 1)) && ends_in_quote(record) && !ends_in_quote(next);

        let is_set_apart = is_whole_above_fractions
            || is_quoted_alone
            || (has_labels && (is_lone_axis || is_far_larger));
        if lists_years || is_from_pandas || (has_index && is_set_apart && own.0.len() > 1) {
            Verdict::Header
        } else if has_index || is_set_apart {
            Verdict::Unclear(None)
        } else {
            Verdict::Data
        }
    }

    /// Whether the first column numbers two or more rows below record number `k`, from `first` on.
    pub fn first_column_counts(&self, k: usize, first: u64) -> bool {
        let mut rows = self.rows_below(k).zip(first..);
        self.rows_below(k).count() > 1
            && rows.all(|(row, number)| row.cells[0].parse() == Ok(number))
    }

    /// Whether record number `k` starts with an empty cell above a column that has none, as an index does. Rows
    /// of names may come between.
    pub fn has_index_under(&self, k: usize) -> bool {
        let mut rows = self.rows_below(k).skip_while(|row| row.cells[0].is_empty()).peekable();
        self.width > 1
            && self.records[k].cells[0].is_empty()
            && rows.peek().is_some()
            && rows.all(|row| !row.cells[0].is_empty())
    }
}
