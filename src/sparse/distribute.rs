//! A stable sort of entries by one of their coordinates: the work of a transpose.

use bytemuck::Pod;

use super::pattern::is_mostly_empty;
use super::{Pattern, Position};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};

/// The entries that one group aims for, so that sorting it stays in the second-level cache.
const GROUP: usize = 1 << 15;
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
    let mut grouped_rows = Array::blank(ElementType::U32, &count)?;
    for_size!(values.element(), T => {
        let from = (rows.values(), columns.values(), values.values::<T>());
        let to = (grouped_rows.storage_mut(), new_columns.storage_mut(), new_values.storage_mut());
        two_passes(from, to, offsets.storage_mut(), threads.for_work(4 * rows.len()));
    });
    Ok((Pattern { shape, offsets, columns: new_columns, rows: None }, new_values))
}

fn permute<I>(order: &[(I, usize)], from: &Array, to: &mut Array) {
    for_size!(from.element(), T => {
        let from = from.values::<T>();
        to.storage_mut::<T>().iter_mut().zip(order).for_each(|(slot, &(_, position))| *slot = from[position]);
    });
}

type Entries<'a, T> = (&'a mut [u32], &'a mut [u32], &'a mut [T]);

fn take<'a, T>(entries: &mut Entries<'a, T>, count: usize) -> Entries<'a, T> {
    let (rows, columns, values) = entries;
    (
        rows.split_off_mut(..count).unwrap_or_default(),
        columns.split_off_mut(..count).unwrap_or_default(),
        values.split_off_mut(..count).unwrap_or_default(),
    )
}

/// First into groups of adjacent rows, then each group into its rows. Writing to every row at once
/// would miss the cache on each entry.
fn two_passes<T: Pod + Send + Sync>(
    (rows, columns, values): (&[u32], &[u32], &[T]),
    to: Entries<'_, T>,
    offsets: &mut [i64],
    threads: Threads,
) {
    let height = offsets.len() - 1;
    let shift =
        height.div_ceil((rows.len() / GROUP).clamp(1, MOST_GROUPS)).next_power_of_two().ilog2();
    let (groups, per_part) =
        (height.div_ceil(1 << shift), rows.len().div_ceil(threads.count()).max(1));
    let counts = threads.map(rows.chunks(per_part), |rows| {
        let mut counts = vec![0; groups];
        rows.iter().for_each(|&row| counts[row.get() >> shift] += 1);
        counts
    });

    let mut places: Vec<Vec<Entries<'_, T>>> =
        counts.iter().map(|_| Vec::with_capacity(groups)).collect();
    let mut rest = (&mut *to.0, &mut *to.1, &mut *to.2);
    for group in 0..groups {
        places
            .iter_mut()
            .zip(&counts)
            .for_each(|(places, counts)| places.push(take(&mut rest, counts[group])));
    }
    threads.each(places.into_iter().enumerate(), |(part, mut places)| {
        let mut filled = vec![0; groups];
        let entries = part * per_part..rows.len().min((part + 1) * per_part);
        for ((&row, &column), &value) in
            rows[entries.clone()].iter().zip(&columns[entries.clone()]).zip(&values[entries])
        {
            let (place, next) = (&mut places[row.get() >> shift], &mut filled[row.get() >> shift]);
            (place.0[*next], place.1[*next], place.2[*next]) = (row, column, value);
            *next += 1;
        }
    });

    offsets[0] = 0;
    let (mut rest, mut start) = (to, 0);
    let tasks = offsets[1..].chunks_mut(1 << shift).enumerate().map(|(group, ends)| {
        let count = counts.iter().map(|counts| counts[group]).sum::<usize>();
        start += count;
        (take(&mut rest, count), ends, start - count)
    });
    threads.each_with(
        tasks,
        || (Vec::new(), Vec::new()),
        |(old_columns, old_values): &mut (Vec<u32>, Vec<T>),
         ((rows, columns, values), ends, start)| {
            let line = |row: u32| row.get() & ((1 << shift) - 1);
            ends.fill(0);
            rows.iter().for_each(|&row| ends[line(row)] += 1);
            ends.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
            columns.as_ref().clone_into(old_columns);
            values.as_ref().clone_into(old_values);
            for ((&row, &column), &value) in rows.iter().zip(&*old_columns).zip(&*old_values) {
                let next = &mut ends[line(row)];
                (columns[next.get()], values[next.get()]) = (column, value);
                *next += 1;
            }
            ends.iter_mut().for_each(|end| *end += start as i64);
        },
    );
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
