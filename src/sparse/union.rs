//! Combines two matrices on the entries that either has.

use std::hint::select_unpredictable as pick;

use bytemuck::{Pod, Zeroable};

use super::pattern::fill_lines;
use super::stitch::{Piece, stitch};
use super::{Pattern, Position};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{Binary, Block, Isa, Operation, Plane, Threads, prefetch};

/// A merge waits for each comparison before it can load the next keys, so this many run side by side.
const STRANDS: usize = 4;

/// The entries of both patterns with `function` of each side's values there, unless one is at fault. The values
/// have one type, and a side without the entry has zero.
pub fn union(
    [a, b]: [&Pattern; 2],
    function: Binary,
    values: [&Array; 2],
    isa: Isa,
    threads: Threads,
) -> Result<Option<(Pattern, Array)>> {
    let (rows, offsets) = if let (Some(left), Some(right)) = (&a.rows, &b.rows) {
        let mut rows = [&left[..], right].concat();
        rows.sort();
        rows.dedup();
        let offsets = [
            a.offsets_for(rows.len(), rows.iter().copied())?,
            b.offsets_for(rows.len(), rows.iter().copied())?,
        ];
        (Some(rows.into()), offsets)
    } else {
        (None, [a.with_all_rows()?.offsets, b.with_all_rows()?.offsets])
    };
    let offsets = offsets.each_ref().map(Array::values::<i64>);
    let bounds: Vec<i64> = offsets[0].iter().zip(offsets[1]).map(|(a, b)| a + b).collect();
    let (operation, element, most) =
        (Operation::Binary(function), values[0].element(), a.len() + b.len());
    let (kernel, result) = (operation.kernel(isa, element), operation.result(element));
    let united = for_index!(a.columns.element(), I => for_size!(element, T => {
        let sides = [(a.columns.values::<I>(), values[0].values::<T>()), (b.columns.values(), values[1].values())];
        stitch(a.shape, result, (&bounds, most), threads.for_work(most), Merger::<I, T>::default, |merger, lines, ends| {
            let block = |k: usize| {
                let (offsets, (columns, values)) = (&offsets[k][lines.start..=lines.end], sides[k]);
                let entries = offsets[0].get()..offsets[lines.len()].get();
                Side { offsets, columns: &columns[entries.clone()], values: &values[entries] }
            };
            let count = isa.vectorize(#[inline(always)] || merger.merge([block(0), block(1)], ends));
            let Merger { columns, pairs, out, .. } = merger;
            let (left, right) = pairs.split_at(pairs.len() / 2);
            let planes = [out.as_mut_ptr(), left.as_ptr(), right.as_ptr()].map(|start| Plane::vector(start.cast()));
            // SAFETY: the three vectors have room for `count` arguments, and a result is no larger than one.
            let is_at_fault = count > 0 && unsafe { kernel.run(&Block::new(1, count, planes[0], &planes[1..])) };
            let out: &[u8] = bytemuck::cast_slice(out);
            (!is_at_fault).then(|| Piece::of(&columns[..count], &out[..count * result.size()]))
        })?
    }));
    Ok(united.map(|(pattern, values)| (Pattern { rows, ..pattern }, values)))
}

/// One side's lines in a block. The offsets count from the start of its matrix.
struct Side<'a, I, T> {
    offsets: &'a [i64],
    columns: &'a [I],
    values: &'a [T],
}

/// One thread's working memory.
struct Merger<I: Position, T> {
    /// Each side's keys, and then the merged ones.
    keys: [Vec<I::Key>; 3],
    columns: Vec<I>,
    /// The first side's values on the merged entries, and in its other half the second's.
    pairs: Vec<T>,
    out: Vec<T>,
}

impl<I: Position, T> Default for Merger<I, T> {
    fn default() -> Self {
        Self { keys: Default::default(), columns: Vec::new(), pairs: Vec::new(), out: Vec::new() }
    }
}

impl<I: Position, T: Pod> Merger<I, T> {
    /// Fills `columns` and `pairs`, sets where each line ends, and returns the number of entries.
    #[inline(always)]
    fn merge(&mut self, sides: [Side<'_, I, T>; 2], ends: &mut [i64]) -> usize {
        let total = sides[0].columns.len() + sides[1].columns.len();
        self.columns.resize(total, I::zeroed());
        self.out.resize(total, T::zeroed());
        self.pairs.clear();
        self.pairs.resize(2 * total, T::zeroed());
        let [a, b, merged] = &mut self.keys;
        sides[0].keys(false, a, &mut self.columns);
        sides[1].keys(true, b, &mut self.columns);
        merged.resize(total.next_multiple_of(STRANDS), I::Key::zeroed());
        merge_keys(a, b, merged);
        ends.fill(0);
        let (columns, pairs) = (&mut self.columns[..], &mut self.pairs[..]);
        let count = deal::<I, T>(
            &merged[..total],
            [sides[0].values, sides[1].values],
            columns,
            pairs,
            ends,
        );
        ends.iter_mut().fold(0, |before, end| {
            *end = before.max(*end);
            *end
        });
        count
    }
}

impl<I: Position, T> Side<'_, I, T> {
    /// Each entry's line, column and side as one number, so that a merge need not stop at the end of a line.
    /// [`STRANDS`] keys follow that are larger than any entry's.
    #[inline(always)]
    fn keys(&self, is_second: bool, keys: &mut Vec<I::Key>, lines: &mut [I]) {
        let lines = &mut lines[..self.columns.len()];
        fill_lines(lines, self.offsets, I::new);
        keys.clear();
        keys.extend(
            lines.iter().zip(self.columns).map(|(&line, &column)| I::join(line, column, is_second)),
        );
        keys.extend([I::LAST_KEY; STRANDS]);
    }
}

/// Merges the keys of two sides. `merged` is a multiple of [`STRANDS`] long, and at most that much too long.
#[inline(never)]
fn merge_keys<K: Ord + Copy>(a: &[K], b: &[K], merged: &mut [K]) {
    let length = merged.len() / STRANDS;
    // Where each side stands once `done` keys are merged.
    let mut strands: [[usize; 2]; STRANDS] = std::array::from_fn(|strand| {
        let (done, last) = (strand * length, [a.len() - 1, b.len() - 1]);
        let mut range = done.saturating_sub(last[1])..done.min(last[0]);
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            range = if a[middle] < b[done - middle - 1] {
                middle + 1..range.end
            } else {
                range.start..middle
            };
        }
        [range.start, done - range.start]
    });
    for k in 0..length {
        for (strand, [i, j]) in strands.iter_mut().enumerate() {
            // SAFETY: a side passes its own entries only when both have, and then fewer than `STRANDS` steps are
            // left, for which it has keys. The strands share out `merged`.
            unsafe {
                let (key, other) = (*a.get_unchecked(*i), *b.get_unchecked(*j));
                // Which side comes next is a coin toss, so nothing branches on it.
                *merged.get_unchecked_mut(strand * length + k) = pick(key < other, key, other);
                (*i, *j) = (*i + usize::from(key < other), *j + usize::from(key >= other));
            }
        }
    }
}

/// Gives each distinct place among the merged `keys` its column and both sides' values, and returns their number.
#[inline(never)]
fn deal<I: Position, T: Pod>(
    keys: &[I::Key],
    values: [&[T]; 2],
    columns: &mut [I],
    pairs: &mut [T],
    ends: &mut [i64],
) -> usize {
    let [mut left, mut right] = values.map(<[T]>::as_ptr);
    let (mut count, mut before) = (0, I::LAST_KEY);
    for &key in keys {
        let (line, column, is_second) = I::split(key);
        count += usize::from(
            std::mem::replace(&mut before, key) != I::join(I::new(line), column, false),
        );
        let from = pick(is_second, right, left);
        (left, right) = (
            left.wrapping_add(usize::from(!is_second)),
            right.wrapping_add(usize::from(is_second)),
        );
        prefetch(from.wrapping_add(256));
        // SAFETY: each side has a value for each of its keys. `columns` and both halves of `pairs` are as long as
        // `keys`, the first key makes `count` 1, and each line of the block has an end.
        unsafe {
            *pairs.get_unchecked_mut(pick(is_second, keys.len(), 0) + count - 1) = *from;
            *columns.get_unchecked_mut(count - 1) = column;
            *ends.get_unchecked_mut(line) = count as i64;
        }
    }
    count
}
