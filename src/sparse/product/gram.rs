//! `AᵀA` of a sparse matrix, as a dense one.

use super::{Rows, Term};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::Threads;
use crate::sparse::{Pattern, Position};

/// The entries whose rows are worked on together, so that they stay in the cache.
const BATCH: usize = 1 << 19;

/// The lower triangle of `AᵀA`, with zeros above it, at a cost of Σ nnz(row)² / 2.
pub fn gram(pattern: &Pattern, values: &Array, threads: Threads) -> Result<Array> {
    let (width, offsets) = (pattern.shape[1], pattern.offsets.values::<i64>());
    let mut gram = Array::blank(values.element(), &[width, width])?;
    let threads = threads.for_work(gram.len() + 8 * pattern.len());
    // Each batch walks the whole result, so a larger result takes larger batches.
    let (batch, mut first) = (BATCH.max(gram.len() / 8), 0);
    while first < pattern.lines() {
        let count = offsets[first + 1..]
            .partition_point(|end| (end - offsets[first]).get() <= batch)
            .max(1);
        let (part, entries) = pattern.some_rows(first..first + count);
        // For each column: the rows that have it, and where.
        let places = Array::vector((entries.start as i64..entries.end as i64).collect());
        let (by_column, places) = part.transposed(&places, threads)?;
        let find = by_column.finder();
        let (holders, places) = (by_column.columns.values::<u32>(), places.values::<i64>());
        for_term!(values.element(), T => {
                    let rows = Rows::<T>::new(&pattern.offsets, &pattern.columns, values);
                    let start = |entry: usize| offsets[first + holders[entry].get()].get();
                    threads.each(gram.storage_mut::<T>().chunks_mut(width).enumerate().rev(), |(column, out)| {
                        if first == 0 {
                            bytemuck::fill_zeroes(out);
                        }
                        for entry in find(column) {
                            if let Some(place) = places.get(entry + 2) {
                                for ahead in [start(entry + 2), start(entry + 2) + 16, place.get()] {
        rows.prefetch(ahead);
        }
                            }
                            let span = start(entry)..places[entry].get() + 1;
                            add_scaled(out, &rows.columns[span.clone()], &rows.values[span]);
                        }
                    });
                });
        first += count;
    }
    Ok(gram)
}

/// Adds to `out` some entries, each times the last of them.
#[inline(always)]
fn add_scaled<T: Term>(out: &mut [T], columns: &[u32], values: &[T]) {
    let scale = values[values.len() - 1];
    let mut add =
        |(column, &value): (&u32, &T)| out[column.get()] = out[column.get()] + scale * value;
    let ((fours, columns), (others, values)) = (columns.as_chunks::<4>(), values.as_chunks::<4>());
    fours.iter().zip(others).for_each(|(&four, others)| four.iter().zip(others).for_each(&mut add));
    columns.iter().zip(values).for_each(add);
}
