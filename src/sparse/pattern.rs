//! Where a sparse matrix has entries.

use std::ops::Range;

use super::Position;
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};

/// The entries that one task takes, about.
pub(super) const BLOCK: usize = 1 << 13;

/// Entries in row-major order, grouped into *lines*. Copies share their storage.
///
/// 1. `offsets` is `i64`, starts at 0, never falls, and ends at the number of entries.
/// 2. `columns` has the [`index_type`] of the shape, is in range, and rises within each line.
/// 3. Line `k` is row `k`. But where there are far more rows than entries, `rows` gives each line's row,
///    and rises.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub shape: [usize; 2],
    pub offsets: Array,
    pub columns: Array,
    pub rows: Option<std::sync::Arc<[usize]>>,
}

pub fn index_type(shape: [usize; 2]) -> ElementType {
    if shape[0].max(shape[1]) <= u32::MAX as usize { ElementType::U32 } else { ElementType::I64 }
}

/// Whether a list of all `rows` would dwarf the entries.
pub(super) fn is_mostly_empty(rows: usize, entries: usize) -> bool {
    rows > 4 * entries + (1 << 16)
}

impl Pattern {
    /// The pattern whose lines are these rows, which never fall, with these numbers of entries.
    pub fn from_lines(
        shape: [usize; 2],
        lines: impl IntoIterator<Item = (usize, usize)>,
        columns: Array,
    ) -> Result<Self> {
        if !is_mostly_empty(shape[0], columns.len()) {
            let mut offsets = Array::zeros(ElementType::I64, [shape[0] + 1])?;
            let ends = &mut offsets.storage_mut::<i64>()[1..];
            lines.into_iter().for_each(|(row, length)| ends[row] += length as i64);
            ends.iter_mut().fold(0, |total, end| {
                *end += total;
                *end
            });
            return Ok(Self { shape, offsets, columns, rows: None });
        }
        let (mut rows, mut offsets) = (Vec::new(), vec![0i64]);
        for (row, length) in lines.into_iter().filter(|line| line.1 > 0) {
            let end = offsets[offsets.len() - 1] + length as i64;
            if rows.pop_if(|last| *last == row).is_some() {
                offsets.pop();
            }
            rows.push(row);
            offsets.push(end);
        }
        Ok(Self { shape, offsets: Array::vector(offsets), rows: Some(rows.into()), columns })
    }

    /// The pattern with an entry at each of `columns` in each of `rows`. Both rise.
    pub fn grid(shape: [usize; 2], rows: &[i64], columns: &[i64]) -> Result<Self> {
        let mut all = Array::blank(index_type(shape), &[rows.len().saturating_mul(columns.len())])?;
        for_index!(all.element(), I => {
            all.storage_mut::<I>().iter_mut().zip(columns.iter().cycle()).for_each(|(slot, column)| *slot = I::new(column.get()));
        });
        Self::from_lines(shape, rows.iter().map(|row| (row.get(), columns.len())), all)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn lines(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn row(&self, line: usize) -> usize {
        self.rows.as_ref().map_or(line, |rows| rows[line])
    }

    /// The first line whose row is not before `row`.
    #[inline]
    pub fn line_from(&self, row: usize) -> usize {
        self.rows
            .as_ref()
            .map_or(row.min(self.shape[0]), |rows| rows.partition_point(|&other| other < row))
    }

    /// The entries of some lines.
    pub fn entries(&self, lines: Range<usize>) -> Range<usize> {
        let offsets = self.offsets.values::<i64>();
        offsets[lines.start].get()..offsets[lines.end].get()
    }

    /// Each line's row and entries.
    pub fn spans(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> + ExactSizeIterator + Clone {
        let lines = self.offsets.values::<i64>().windows(2).enumerate();
        lines.map(|(line, ends)| (self.row(line), ends[0].get()..ends[1].get()))
    }

    /// A function from a row to its entries.
    pub fn finder(&self) -> impl Fn(usize) -> Range<usize> + Clone {
        let offsets = self.offsets.values::<i64>();
        move |row| offsets[self.line_from(row)].get()..offsets[self.line_from(row + 1)].get()
    }

    /// For each place on the diagonal, its entry's number from 1, or 0 if it has none.
    pub fn diagonal(&self) -> Result<Array> {
        let mut numbers = Array::zeros(ElementType::I64, [self.shape[0].min(self.shape[1])])?;
        let slots = numbers.storage_mut::<i64>();
        for_index!(self.columns.element(), I => {
            let columns = self.columns.values::<I>();
            for (row, entries) in self.spans().take_while(|line| line.0 < self.shape[1]) {
                let place = columns[entries.clone()].binary_search(&I::new(row));
                slots[row] = place.map_or(0, |place| (entries.start + place + 1) as i64);
            }
        });
        Ok(numbers)
    }

    /// The pattern with an entry at each place on the diagonal.
    pub fn identity(shape: [usize; 2]) -> Result<Self> {
        let length = shape[0].min(shape[1]);
        let mut columns = Array::blank(index_type(shape), &[length])?;
        for_index!(columns.element(), I => {
            columns.storage_mut::<I>().iter_mut().zip(0..).for_each(|(slot, row)| *slot = I::new(row));
        });
        Self::from_lines(shape, (0..length).map(|row| (row, 1)), columns)
    }

    /// The same entries, in a pattern whose rows are this one's lines. It has at least one.
    pub fn without_empty_rows(&self) -> Result<Self> {
        let shape = [self.lines().max(1), self.shape[1]];
        let lines = self.spans().map(|(_, entries)| entries.len()).enumerate();
        Self::from_lines(shape, lines, self.columns.converted(index_type(shape))?)?.with_all_rows()
    }

    pub fn column(&self, entry: usize) -> usize {
        for_index!(self.columns.element(), I => self.columns.values::<I>()[entry].get())
    }

    /// The same entries with one line for each of `rows`, which rise and include this pattern's own.
    pub(super) fn offsets_for(
        &self,
        count: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Array> {
        let (mut offsets, own) = (
            Array::blank(ElementType::I64, &[count.saturating_add(1)])?,
            self.offsets.values::<i64>(),
        );
        let mut line = 0;
        for (offset, row) in offsets.storage_mut::<i64>().iter_mut().zip(rows.chain([usize::MAX])) {
            while line < self.lines() && self.row(line) < row {
                line += 1;
            }
            *offset = own[line];
        }
        Ok(offsets)
    }

    /// The same entries with a line for every row.
    pub fn with_all_rows(&self) -> Result<Self> {
        let offsets = if self.rows.is_some() {
            self.offsets_for(self.shape[0], 0..self.shape[0])?
        } else {
            self.offsets.clone()
        };
        Ok(Self { offsets, rows: None, ..self.clone() })
    }

    /// Some rows of a pattern that has a line for each, and their entries.
    pub(super) fn some_rows(&self, rows: Range<usize>) -> (Self, Range<usize>) {
        let (entries, ends) =
            (self.entries(rows.clone()), &self.offsets.values::<i64>()[rows.start..=rows.end]);
        let offsets = Array::vector(ends.iter().map(|end| end - ends[0]).collect());
        let columns = self.columns.part(entries.start, &[entries.len()]);
        (Self { shape: [rows.len(), self.shape[1]], offsets, columns, rows: None }, entries)
    }

    /// The row of each entry, in the type of the columns.
    pub fn row_of_each(&self, threads: Threads) -> Result<Array> {
        let mut rows = Array::blank(self.columns.element(), &[self.len()])?;
        let offsets = self.offsets.values::<i64>();
        for_index!(rows.element(), I => {
            let mut rest = rows.storage_mut::<I>();
            let tasks = blocks(offsets).map(|lines| (rest.split_off_mut(..self.entries(lines.clone()).len()).unwrap_or_default(), lines));
            threads.for_work(self.len() / 2).each(tasks, |(out, lines)| {
                fill_lines(out, &offsets[lines.start..=lines.end], |line| I::new(self.row(lines.start + line)));
            });
        });
        Ok(rows)
    }

    /// The pattern that keeps only the entries at `positions`, which rise, and gives them `columns`.
    pub fn keeping(&self, positions: &[i64], width: usize, columns: Array) -> Self {
        let mut kept = 0;
        let offsets = self.offsets.values::<i64>().iter().map(|offset| {
            kept += positions[kept..].iter().take_while(|&position| position < offset).count();
            kept as i64
        });
        Self {
            shape: [self.shape[0], width],
            offsets: Array::vector(offsets.collect()),
            columns,
            rows: self.rows.clone(),
        }
    }
}

/// Sets each entry of `out` to the `label` of its line. The first line starts `out`, whatever its offset.
#[inline(always)]
pub(super) fn fill_lines<I: Copy>(out: &mut [I], offsets: &[i64], label: impl Fn(usize) -> I) {
    // A short line is filled past its end, which the next one mends, so that its length decides no branch.
    const SHORT: usize = 32;
    for (line, ends) in offsets.windows(2).enumerate() {
        let (rest, length) = (&mut out[(ends[0] - offsets[0]).get()..], (ends[1] - ends[0]).get());
        match rest.first_chunk_mut::<SHORT>() {
            Some(first) if length <= SHORT => first.fill(label(line)),
            _ => rest[..length].fill(label(line)),
        }
    }
}

/// Ranges of lines with about [`BLOCK`] of the work whose running total is `offsets`. A line counts as 1 more.
pub fn blocks(offsets: &[i64]) -> impl Iterator<Item = Range<usize>> + Send {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = offsets.get(start + 1..).filter(|rest| !rest.is_empty())?;
        let length = rest[..rest.len().min(BLOCK)]
            .partition_point(|&end| end - offsets[start] <= BLOCK as i64)
            .max(1);
        start += length;
        Some(start - length..start)
    })
}
