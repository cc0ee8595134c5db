//! Runs the steps that change where a sparse matrix has entries.

use std::ops::Range;

use super::product::mirror;
use super::{Frame, Settings};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::ops::PatternSize;
use crate::schedule::{PatternOp, PatternStep};
use crate::sparse::{Coo, Pattern, Runs, index_type, product, union};

/// Refuses this many more bytes, if they do not fit the budget.
type Afford<'a> = &'a dyn Fn(f64) -> Result<()>;

pub fn size_of_pattern(pattern: &Pattern) -> PatternSize {
    PatternSize {
        entries: pattern.len(),
        listed_rows: pattern.rows.as_ref().map(|rows| rows.len()),
    }
}

pub fn run(
    step: &PatternStep,
    frame: &mut Frame,
    afford: Afford<'_>,
    settings: &Settings,
) -> Result<()> {
    let (pattern, array) = (
        |k: usize| frame.pattern(step.patterns[k].register),
        |k: usize| frame.array(step.arrays[k]),
    );
    let (isa, threads) = (settings.target.isa, settings.threads);
    let both = |(pattern, values): (Pattern, Array)| (Some(pattern), Some(values));
    let of_matrix = |matrix: Coo| (Some(matrix.pattern), Some(matrix.values));
    let runs = RunCopier { afford, settings };
    let (new_pattern, new_array) = match step.op {
        PatternOp::Compress => of_matrix(Coo::compress(array(0), threads)?),
        PatternOp::Empty(shape) => (Some(Pattern::grid(shape, &[], &[])?), None),
        PatternOp::Identity(shape) => (Some(Pattern::identity(shape)?), None),
        PatternOp::FullLines { shape, axis } => {
            let (lines, all) = (array(0).values(), Vec::from_iter(0..shape[1 - axis] as i64));
            let [rows, columns] = if axis == 0 { [lines, &all[..]] } else { [&all[..], lines] };
            (Some(Pattern::grid(shape, rows, columns)?), None)
        }
        PatternOp::DropZeros => {
            of_matrix(Coo::without_zeros(pattern(0).clone(), array(0).clone(), threads)?)
        }
        PatternOp::Transpose => both(pattern(0).transposed(array(0), threads)?),
        PatternOp::Union(function) => {
            union([pattern(0), pattern(1)], function, [array(0), array(1)], isa, threads)?.unzip()
        }
        PatternOp::AllRows => (Some(pattern(0).with_all_rows()?), None),
        PatternOp::DropEmptyRows => (Some(pattern(0).without_empty_rows()?), None),
        PatternOp::RowRange { start, step, count } => {
            both(runs.row_range(pattern(0), array(0), (start, step, count))?)
        }
        PatternOp::RowList => {
            let (rows, find) = (array(1).values::<i64>(), pattern(0).finder());
            let lines = rows.iter().map(|&row| find(row as usize)).enumerate();
            both(runs.copy(
                [rows.len(), pattern(0).shape[1]],
                [&pattern(0).columns, array(0)],
                lines,
            )?)
        }
        PatternOp::KeepEntries { width } => {
            (Some(pattern(0).keeping(array(0).values(), width, array(1).clone())), None)
        }
        PatternOp::Join { shape, axis } => {
            let patterns: Vec<&Pattern> = (0..step.patterns.len()).map(pattern).collect();
            both(runs.join(&patterns, shape, axis, [array(1), array(0)])?)
        }
        PatternOp::Product => {
            both(multiply([(pattern(0), array(0)), (pattern(1), array(1))], afford, settings)?)
        }
        PatternOp::Gram => {
            let mut gram = product::gram(pattern(0), array(0), threads)?;
            mirror(&mut gram, pattern(0).shape[1], settings);
            (None, Some(gram))
        }
        PatternOp::RowOfEach => (None, Some(pattern(0).row_of_each(threads)?)),
        PatternOp::Diagonal => (None, Some(pattern(0).diagonal()?)),
        PatternOp::NonZero => (None, array(0).nonzero_positions(threads, false)?),
    };
    frame.put_pattern(step.into_pattern, new_pattern);
    frame.put(step.into_array, new_array.map(super::Datum::Array));
    Ok(())
}

/// The product. Its entries are counted first only if their plain upper bound does not fit.
fn multiply(
    sides: [(&Pattern, &Array); 2],
    afford: Afford<'_>,
    settings: &Settings,
) -> Result<(Pattern, Array)> {
    let [(a, values), (b, _)] = sides;
    let (work, entry) = (product::work(a, b, b.shape[1]), (4 + values.element().size()) as f64);
    let mut most = work[work.len() - 1] as usize;
    if afford(most as f64 * entry).is_err() {
        // Each row has at least the entries of any row that it takes from.
        let longest = a.spans().map(|(_, entries)| entries.len()).max().unwrap_or(0).max(1);
        afford(most as f64 * entry / longest as f64)?;
        most = product::count_product(a, b, &work, settings.threads);
        afford(most as f64 * entry)?;
    }
    product::times_sparse(sides, &work, most, settings.target.isa, settings.threads)
}

/// Makes matrices whose rows are runs of other entries.
struct RunCopier<'a> {
    afford: Afford<'a>,
    settings: &'a Settings,
}

impl RunCopier<'_> {
    /// `lines` gives each new row's number, which never falls, and its run of `columns` and `values`.
    fn copy(
        &self,
        shape: [usize; 2],
        [columns, values]: [&Array; 2],
        lines: impl Iterator<Item = (usize, Range<usize>)> + Clone,
    ) -> Result<(Pattern, Array)> {
        let (runs, threads) = (Runs::new(lines.clone().map(|line| line.1))?, self.settings.threads);
        (self.afford)(
            runs.entries() as f64 * (index_type(shape).size() + values.element().size()) as f64,
        )?;
        let columns = runs.of(columns, threads)?.converted(index_type(shape))?;
        let pattern =
            Pattern::from_lines(shape, lines.map(|(row, entries)| (row, entries.len())), columns)?;
        Ok((pattern, runs.of(values, threads)?))
    }

    fn row_range(
        &self,
        pattern: &Pattern,
        values: &Array,
        (start, step, count): (usize, isize, usize),
    ) -> Result<(Pattern, Array)> {
        let (shape, from, find) =
            ([count, pattern.shape[1]], [&pattern.columns, values], pattern.finder());
        if pattern.rows.is_none() {
            return self.copy(
                shape,
                from,
                (0..count).map(|k| (k, find(start.wrapping_add_signed(step * k as isize)))),
            );
        }
        // Only the rows that have entries are looked at.
        let taken = pattern.spans().filter_map(|(row, entries)| {
            let distance = row as isize - start as isize;
            let place = usize::try_from(distance / step)
                .ok()
                .filter(|&place| place < count && distance % step == 0);
            Some((place?, entries))
        });
        let mut lines: Vec<_> = taken.collect();
        lines.sort_by_key(|line| line.0);
        self.copy(shape, from, lines.into_iter())
    }

    fn join(
        &self,
        patterns: &[&Pattern],
        shape: [usize; 2],
        axis: usize,
        from: [&Array; 2],
    ) -> Result<(Pattern, Array)> {
        // Each part's lines, with rows and entries that count on from those before.
        let (mut parts, mut rows, mut first) = (Vec::new(), 0, 0);
        for pattern in patterns {
            parts.push(pattern.spans().map(move |(row, entries)| {
                (rows + row, first + entries.start..first + entries.end)
            }));
            (rows, first) =
                (rows + if axis == 0 { pattern.shape[0] } else { 0 }, first + pattern.len());
        }
        if axis == 0 {
            return self.copy(shape, from, parts.into_iter().flatten());
        }
        let mut parts: Vec<_> = parts.into_iter().map(Iterator::peekable).collect();
        let lines = std::iter::from_fn(move || {
            let rows =
                parts.iter_mut().enumerate().filter_map(|(k, part)| Some((part.peek()?.0, k)));
            let (_, earliest) = rows.min()?;
            parts[earliest].next()
        });
        self.copy(shape, from, lines)
    }
}
