//! A sparse matrix times a dense one.

use std::ops::Range;

use super::{Rows, Term};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{Isa, Threads, prefetch};
use crate::sparse::{Position, blocks};

/// The elements in a vector. A strip of a row of the result is any number of vectors that registers can hold.
const VECTOR: usize = 8;

/// Sets `out` to the compressed rows `[offsets, columns, values]` times the row-major matrix `dense`.
pub fn times_dense(
    [offsets, columns, values]: [&Array; 3],
    dense: &Array,
    out: &mut Array,
    isa: Isa,
    threads: Threads,
) -> Result<()> {
    let (height, width) = (dense.shape()[0], dense.shape()[1]);
    let dense = with_whole_strips(dense, values.len() >= 8 * height)?;
    for_term!(values.element(), T => {
        let (rows, pitch, dense) = (Rows::<T>::new(offsets, columns, values), dense.shape()[1], dense.values::<T>());
        let mut rest = out.storage_mut::<T>();
        let tasks = blocks(rows.offsets).map(|lines| (rest.split_off_mut(..lines.len() * width).unwrap_or_default(), lines));
        threads.for_work(values.len() * width.div_ceil(8)).each(tasks, |(out, lines)| match width {
            1 => out.iter_mut().zip(lines).for_each(|(out, row)| *out = dot(rows, rows.span(row), dense)),
            _ => isa.vectorize(#[inline(always)] || {
                for (out, row) in out.chunks_mut(width).zip(lines) {
                    Line { rows, span: rows.span(row), dense, pitch }.multiply(out);
                }
            }),
        });
    });
    Ok(())
}

/// The matrix with its rows padded to whole vectors, if that `is_worth` a copy. A vector that lies across two
/// cache lines takes twice as long to load.
fn with_whole_strips(dense: &Array, is_worth: bool) -> Result<Array> {
    let (height, width) = (dense.shape()[0], dense.shape()[1]);
    if !is_worth || width <= VECTOR || width.is_multiple_of(VECTOR) {
        return Ok(dense.clone());
    }
    let mut padded = Array::zeros(dense.element(), [height, width.next_multiple_of(VECTOR)])?;
    padded.write(&padded.layout().subset(1, ..width, 1)?, dense);
    Ok(padded)
}

/// One row times a vector.
#[inline(always)]
fn dot<T: Term>(rows: Rows<'_, T>, span: Range<usize>, vector: &[T]) -> T {
    // Among so many scattered loads the processor no longer sees the two streams, nor past the end of a row.
    const AHEAD: (usize, usize) = (256, 48);
    rows.prefetch(span.start + AHEAD.0);
    rows.prefetch(span.start + AHEAD.0 + 16);
    let ahead = rows.columns.get(span.start + AHEAD.1..span.end + AHEAD.1);
    let ahead = ahead.unwrap_or(&rows.columns[span.clone()]);
    rows.entries(span).zip(ahead).fold(T::zeroed(), |sum, ((column, value), next)| {
        prefetch(vector.as_ptr().wrapping_add(next.get()));
        sum + value * vector[column]
    })
}

/// A sparse row, and a dense matrix whose rows are `pitch` apart.
struct Line<'a, T> {
    rows: Rows<'a, T>,
    span: Range<usize>,
    dense: &'a [T],
    pitch: usize,
}

impl<T: Term> Line<'_, T> {
    /// Sets `out` to their product, in strips whose sums stay in registers.
    #[inline(always)]
    fn multiply(&self, out: &mut [T]) {
        let mut done = 0;
        while done < out.len() {
            done = match (out.len() - done).next_multiple_of(VECTOR).min(self.pitch) {
                64.. => self.strip::<64>(out, done),
                56.. => self.strip::<56>(out, done),
                48.. => self.strip::<48>(out, done),
                40.. => self.strip::<40>(out, done),
                32.. => self.strip::<32>(out, done),
                24.. => self.strip::<24>(out, done),
                16.. => self.strip::<16>(out, done),
                8.. => self.strip::<8>(out, done),
                4.. => self.strip::<4>(out, done),
                _ => self.strip::<2>(out, done),
            };
        }
    }

    /// Sets up to `N` elements from `first` on, and returns where they end. A last strip overlaps the one before.
    #[inline(always)]
    fn strip<const N: usize>(&self, out: &mut [T], first: usize) -> usize {
        let first = first.min(self.pitch - N);
        let mut sums = [T::zeroed(); N];
        for (column, value) in self.rows.entries(self.span.clone()) {
            let others = &self.dense[column * self.pitch + first..][..N];
            sums.iter_mut().zip(others).for_each(|(sum, &other)| *sum = *sum + value * other);
        }
        match out[first..].first_chunk_mut() {
            Some(whole) => *whole = sums,
            None => out[first..]
                .iter_mut()
                .zip(std::hint::black_box(sums))
                .for_each(|(slot, sum)| *slot = sum),
        }
        out.len().min(first + N)
    }
}
