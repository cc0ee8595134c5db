//! Products with a sparse matrix. Patterns here have every row, and `u32` columns. Values are `f32`,
//! `f64`, `c128`, or `i64` that wraps. Each element is summed in one order, whatever the threads.

use std::num::Wrapping;
use std::ops::{Add, Mul, Range};

use bytemuck::{Pod, Zeroable, cast_slice};
use num_complex::Complex64;

pub use super::pattern::blocks;
use super::stitch::Stitcher;
use super::{Pattern, Position};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Isa, Threads, prefetch};

trait Term: Pod + Send + Sync + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + Send + Sync + Add<Output = T> + Mul<Output = T>> Term for T {}

macro_rules! for_term {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body, F32 f32, F64 f64, C128 Complex64, I64 Wrapping<i64>)
    };
}

/// Compressed rows.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    offsets: &'a [i64],
    columns: &'a [u32],
    values: &'a [T],
}

impl<'a, T: Term> Rows<'a, T> {
    fn new(offsets: &'a Array, columns: &'a Array, values: &'a Array) -> Self {
        Self { offsets: offsets.values(), columns: columns.values(), values: values.values() }
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row].get()..self.offsets[row + 1].get()
    }

    #[inline(always)]
    fn entries(&self, span: Range<usize>) -> impl Iterator<Item = (usize, T)> + use<'a, T> {
        self.columns[span.clone()]
            .iter()
            .zip(&self.values[span])
            .map(|(column, &value)| (column.get(), value))
    }

    fn prefetch(&self, entry: usize) {
        prefetch(self.columns.as_ptr().wrapping_add(entry));
        prefetch(self.values.as_ptr().wrapping_add(entry));
    }
}

/// Sets `out` to the compressed rows `[offsets, columns, values]` times the row-major matrix `dense`.
pub fn times_dense(
    [offsets, columns, values]: [&Array; 3],
    dense: &Array,
    out: &mut Array,
    isa: Isa,
    threads: Threads,
) {
    const AHEAD: usize = 48;
    let width = dense.shape()[1];
    for_term!(values.element(), T => {
        let (rows, dense) = (Rows::<T>::new(offsets, columns, values), dense.values::<T>());
        let mut rest = out.storage_mut::<T>();
        let tasks = blocks(rows.offsets).map(|lines| (rest.split_off_mut(..lines.len() * width).unwrap_or_default(), lines));
        threads.for_work(values.len() * width.div_ceil(8)).each(tasks, |(out, lines)| match width {
            1 => out.iter_mut().zip(lines).for_each(|(out, row)| {
                // A row ends in a mispredicted branch, so the vector is asked for well ahead of it.
                let span = rows.span(row);
                let ahead = rows.columns.get(span.start + AHEAD..span.end + AHEAD).unwrap_or(&rows.columns[span.clone()]);
                *out = rows.entries(span).zip(ahead).fold(T::zeroed(), |sum, ((column, value), next)| {
                    prefetch(dense.as_ptr().wrapping_add(next.get()));
                    sum + value * dense[column]
                });
            }),
            _ => isa.vectorize(#[inline(always)] || {
                for (out, row) in out.chunks_mut(width).zip(lines) {
                    let strips = (rows, rows.span(row), dense);
                    match width {
                        32.. => strips_of::<T, 32, 8>(strips, out),
                        8.. => strips_of::<T, 8, 8>(strips, out),
                        4.. => strips_of::<T, 4, 4>(strips, out),
                        _ => strips_of::<T, 2, 2>(strips, out),
                    }
                }
            }),
        });
    });
}

/// One row of a product, in strips whose sums stay in registers. The last strip overlaps the one before.
#[inline(always)]
fn strips_of<T: Term, const WIDE: usize, const NARROW: usize>(
    (rows, span, dense): (Rows<'_, T>, Range<usize>, &[T]),
    out: &mut [T],
) {
    #[inline(always)]
    fn strip<T: Term, const N: usize>(
        entries: impl Iterator<Item = (usize, T)>,
        dense: &[T],
        out: &mut [T],
        first: usize,
    ) {
        let (width, first) = (out.len(), first.min(out.len() - N));
        let mut sums = [T::zeroed(); N];
        for (column, value) in entries {
            sums.iter_mut()
                .zip(&dense[column * width + first..][..N])
                .for_each(|(sum, &other)| *sum = *sum + value * other);
        }
        out[first..][..N].copy_from_slice(&sums);
    }
    let mut first = 0;
    while first < out.len() {
        if out.len() - first > NARROW {
            strip::<T, WIDE>(rows.entries(span.clone()), dense, out, first);
            first += WIDE;
        } else {
            strip::<T, NARROW>(rows.entries(span.clone()), dense, out, first);
            first += NARROW;
        }
    }
}

/// The number of products in each row of `a b`, as running totals, with no row counted above `cap`.
pub fn work(a: &Pattern, b: &Pattern, cap: usize) -> Vec<i64> {
    let (columns, lengths) = (a.columns.values::<u32>(), b.offsets.values::<i64>());
    let mut total = 0;
    let totals = a.offsets.values::<i64>().windows(2).map(|row| {
        let products = columns[row[0].get()..row[1].get()]
            .iter()
            .map(|column| lengths[column.get() + 1] - lengths[column.get()]);
        total += products.sum::<i64>().min(cap as i64);
        total
    });
    std::iter::once(0).chain(totals).collect()
}

/// A row of sums, and which of them are in use. A second level of bits finds those in order.
struct Accumulator<T> {
    sums: Vec<T>,
    used: Vec<u64>,
    summary: Vec<u64>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Term> Accumulator<T> {
    fn new(width: usize) -> Self {
        Self {
            sums: bytemuck::zeroed_vec(width),
            used: vec![0; width.div_ceil(64)],
            summary: vec![0; width.div_ceil(4096)],
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Appends row `row` of `a b`, which has at most `most` entries, to `columns` and `values`.
    #[inline(always)]
    fn row(&mut self, a: Rows<'_, T>, b: Rows<'_, T>, row: usize, most: usize) {
        let (start, is_short) = (self.columns.len(), most * 8 < self.summary.len());
        for (entry, (inner, scale)) in a.span(row).zip(a.entries(a.span(row))) {
            a.columns
                .get(entry + 4)
                .iter()
                .for_each(|ahead| b.prefetch(b.offsets[ahead.get()].get()));
            for (column, value) in b.entries(b.span(inner)) {
                if is_short && self.used[column / 64] >> (column % 64) & 1 == 0 {
                    self.columns.push(column as u32);
                }
                self.sums[column] = self.sums[column] + scale * value;
                self.used[column / 64] |= 1 << (column % 64);
                self.summary[column / 4096] |= 1 << (column / 64 % 64);
            }
        }
        if is_short {
            self.columns[start..].sort_unstable();
            self.columns[start..].iter().for_each(|column| {
                (self.used[column.get() / 64], self.summary[column.get() / 4096]) = (0, 0)
            });
        } else {
            let ones = |word: u64| {
                std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                    .take_while(|&rest| rest != 0)
                    .map(|rest| rest.trailing_zeros() as usize)
            };
            for (high, summary) in self.summary.iter_mut().enumerate() {
                for word in ones(std::mem::take(summary)).map(|middle| high * 64 + middle) {
                    self.columns.extend(
                        ones(std::mem::take(&mut self.used[word]))
                            .map(|low| (word * 64 + low) as u32),
                    );
                }
            }
        }
        self.values.extend(
            self.columns[start..]
                .iter()
                .map(|column| std::mem::replace(&mut self.sums[column.get()], T::zeroed())),
        );
    }
}

/// The number of entries in `a b`, whose [`work`] is given, without storing them.
pub fn count_product(a: &Pattern, b: &Pattern, work: &[i64], threads: Threads) -> usize {
    // Any values will do, and the columns have the right length.
    let [a_rows, b_rows] =
        [a, b].map(|side| Rows::<Wrapping<u32>>::new(&side.offsets, &side.columns, &side.columns));
    let total = std::sync::atomic::AtomicUsize::new(0);
    threads.each_with(
        blocks(work),
        || Accumulator::new(b.shape[1]),
        |sums, lines| {
            lines.for_each(|row| sums.row(a_rows, b_rows, row, (work[row + 1] - work[row]).get()));
            total.fetch_add(sums.columns.drain(..).len(), std::sync::atomic::Ordering::Relaxed);
            sums.values.clear();
        },
    );
    total.into_inner()
}

/// Gustavson's product, in blocks of equal [`work`]. It has at most `most` entries, and keeps the zeros
/// that arise.
pub fn times_sparse(
    [a, b]: [(&Pattern, &Array); 2],
    work: &[i64],
    most: usize,
    isa: Isa,
    threads: Threads,
) -> Result<(Pattern, Array)> {
    let shape = [a.0.shape[0], b.0.shape[1]];
    let mut offsets = Array::blank(ElementType::I64, &[shape[0] + 1])?;
    let (mut columns, mut values) =
        (Array::blank(ElementType::U32, &[most])?, Array::blank(a.1.element(), &[most])?);
    let stitcher = Stitcher::new([columns.storage_mut(), values.storage_mut()]);
    let (first, mut rest) = offsets.storage_mut::<i64>().split_at_mut(1);
    first[0] = 0;
    let tasks = blocks(work)
        .map(|lines| (rest.split_off_mut(..lines.len()).unwrap_or_default(), lines))
        .enumerate();
    for_term!(a.1.element(), T => {
        let [a, b] = [a, b].map(|(pattern, values)| Rows::<T>::new(&pattern.offsets, &pattern.columns, values));
        threads.for_work(4 * most).each_with(tasks, || Accumulator::<T>::new(shape[1]), |sums, (number, (ends, lines))| {
            isa.vectorize(#[inline(always)] || {
                for (end, row) in ends.iter_mut().zip(lines) {
                    sums.row(a, b, row, (work[row + 1] - work[row]).get());
                    *end = sums.columns.len() as i64;
                }
            });
            stitcher.append(number, ends, [cast_slice(&sums.columns), cast_slice(&sums.values)]);
            sums.columns.clear();
            sums.values.clear();
        });
    });
    let count = [offsets.values::<i64>()[shape[0]].get()];
    Ok((
        Pattern { shape, offsets, columns: columns.part(0, &count), rows: None },
        values.part(0, &count),
    ))
}

/// The lower triangle of `AᵀA`, with zeros above it, at a cost of Σ nnz(row)² / 2.
pub fn gram(pattern: &Pattern, values: &Array, threads: Threads) -> Result<Array> {
    let width = pattern.shape[1];
    // For each column: the rows that have it, and where.
    let (by_column, places) =
        pattern.transposed(&Array::vector((0..pattern.len() as i64).collect()), threads)?;
    let mut gram = Array::blank(values.element(), &[width, width])?;
    let threads = threads.for_work(gram.len() + 8 * pattern.len());
    let (holders, places) = (by_column.columns.values::<u32>(), places.values::<i64>());
    for_term!(values.element(), T => {
        let rows = Rows::<T>::new(&pattern.offsets, &pattern.columns, values);
        threads.each(gram.storage_mut::<T>().chunks_mut(width).enumerate().rev(), |(column, out)| {
            bytemuck::fill_zeroes(out);
            for entry in by_column.entries_of(column) {
                holders.get(entry + 2).iter().for_each(|ahead| rows.prefetch(rows.offsets[ahead.get()].get()));
                let (place, start) = (places[entry].get(), rows.offsets[holders[entry].get()].get());
                let scale = rows.values[place];
                rows.entries(start..place + 1).for_each(|(other, value)| out[other] += scale * value);
            }
        });
    });
    Ok(gram)
}
