//! A stable sort of entries by one of their coordinates: the work of a transpose.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::pattern::is_mostly_empty;
use super::{Pattern, Position};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads, prefetch};

/// The entries that one group aims for, so that sorting it stays in the second-level cache.
const GROUP: usize = 1 << 14;
const MOST_GROUPS: usize = 1024;

/// Groups entries into the rows of a matrix of this `shape`. Within a row they keep their order, so the
/// pattern's columns rise only if they came that way.
pub(super) fn distribute(
    shape: [usize; 2],
    rows: &Array,
    columns: &Array,
    values: &Array,
    threads: Threads,
) -> Result<(Pattern, Array)> {
    let count = [rows.len()];
    let (mut new_columns, mut new_values) =
        (Array::blank(columns.element(), &count)?, Array::blank(values.element(), &count)?);
    if rows.element() == ElementType::I64 || is_mostly_empty(shape[0], rows.len()) {
        return for_index!(rows.element(), I => {
            let mut order: Vec<(I, usize)> = rows.values::<I>().iter().copied().zip(0..).collect();
            order.sort_unstable();
            permute(&order, columns, &mut new_columns);
            permute(&order, values, &mut new_values);
            let lines = order.chunk_by(|a, b| a.0 == b.0).map(|line| (line[0].0.get(), line.len()));
            Ok((Pattern::from_lines(shape, lines, new_columns)?, new_values))
        });
    }
    let mut offsets = Array::blank(ElementType::I64, &[shape[0] + 1])?;
    for_size!(values.element(), T => {
        // An entry is two indices and a value, in whole words.
        const WORDS: usize = 2 + size_of::<T>().div_ceil(4);
        let mut grouped = Array::blank(ElementType::U32, &[rows.len(), WORDS])?;
        let from = (rows.values(), columns.values(), values.values::<T>());
        let to = (new_columns.storage_mut(), new_values.storage_mut(), offsets.storage_mut());
        let grouped = grouped.storage_mut::<u32>().as_chunks_mut::<WORDS>().0;
        two_passes(from, grouped, to, threads.for_work(4 * rows.len()));
    });
    Ok((Pattern { shape, offsets, columns: new_columns, rows: None }, new_values))
}

fn permute<I>(order: &[(I, usize)], from: &Array, to: &mut Array) {
    for_size!(from.element(), T => {
        let from = from.values::<T>();
        to.storage_mut::<T>().iter_mut().zip(order).for_each(|(slot, &(_, position))| *slot = from[position]);
    });
}

/// First into groups of adjacent rows, then each group into its rows. Writing to every row at once
/// would miss the cache on each entry.
fn two_passes<T: Pod + Send + Sync, const WORDS: usize>(
    (rows, columns, values): (&[u32], &[u32], &[T]),
    grouped: &mut [[u32; WORDS]],
    (mut new_columns, mut new_values, offsets): (&mut [u32], &mut [T], &mut [i64]),
    threads: Threads,
) {
    let height = offsets.len() - 1;
    let shift =
        height.div_ceil((rows.len() / GROUP).clamp(1, MOST_GROUPS)).next_power_of_two().ilog2();
    let (groups, per_part) =
        (height.div_ceil(1 << shift), rows.len().div_ceil(threads.count()).max(1));
    let counts = threads.map(rows.chunks(per_part), |rows| {
        let mut counts = vec![0; groups];
        for rows in rows.chunks(16) {
            prefetch(rows.as_ptr().wrapping_add(512));
            rows.iter().for_each(|&row| counts[row.get() >> shift] += 1);
        }
        counts
    });
    let mut places: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(groups)).collect();
    let mut rest = &mut *grouped;
    for group in 0..groups {
        for (places, counts) in places.iter_mut().zip(&counts) {
            places.push(rest.split_off_mut(..counts[group]).unwrap_or_default().iter_mut());
        }
    }
    let parts = rows.chunks(per_part).zip(columns.chunks(per_part)).zip(values.chunks(per_part));
    threads.each(parts.zip(places), |(((rows, columns), values), mut places)| {
        for ((row, column), value) in rows.iter().zip(columns).zip(values) {
            let Some(entry) = places[row.get() >> shift].next() else { continue };
            // There are too many streams for the processor to follow.
            prefetch(entry.as_ptr().wrapping_add(32));
            prefetch(std::ptr::from_ref(value).wrapping_add(256));
            (entry[0], entry[1]) = (*row, *column);
            cast_slice_mut(&mut entry[2..])[..size_of::<T>()].copy_from_slice(bytes_of(value));
        }
    });
    offsets[0] = 0;
    let mut start = 0;
    let tasks = offsets[1..].chunks_mut(1 << shift).enumerate().map(|(group, ends)| {
        let count = counts.iter().map(|counts| counts[group]).sum::<usize>();
        let out = (
            new_columns.split_off_mut(..count).unwrap_or_default(),
            new_values.split_off_mut(..count).unwrap_or_default(),
        );
        start += count;
        (&grouped[start - count..start], out, ends, start - count)
    });
    threads.each(tasks, |(entries, (columns, values), ends, start)| {
        let mask = (1 << shift) - 1;
        let line = move |entry: &[u32; WORDS]| entry[0].get() & mask;
        ends.fill(0);
        for (k, entry) in entries.iter().enumerate() {
            // The results are written in no order, so they are fetched in order first.
            prefetch(columns.as_ptr().wrapping_add(k));
            prefetch(values.as_ptr().wrapping_add(k));
            prefetch(entries.as_ptr().wrapping_add(k + 128));
            ends[line(entry)] += 1;
        }
        ends.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
        for &entry in entries {
            let end = &mut ends[line(&entry)];
            let next = std::mem::replace(end, *end + 1).get();
            columns[next] = entry[1];
            values[next] = pod_read_unaligned(&cast_slice(&entry[2..])[..size_of::<T>()]);
        }
        ends.iter_mut().for_each(|end| *end += start as i64);
    });
}

impl Pattern {
    /// The transposed pattern, and `values` in its order.
    pub fn transposed(&self, values: &Array, threads: Threads) -> Result<(Self, Array)> {
        distribute(
            [self.shape[1], self.shape[0]],
            &self.columns,
            &self.row_of_each(threads)?,
            values,
            threads,
        )
    }
}
