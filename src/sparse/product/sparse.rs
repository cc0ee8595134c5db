//! A sparse matrix times another, row by row as Gustavson did it.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Rows, Term};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{Isa, Threads, prefetch};
use crate::sparse::stitch::{Piece, stitch};
use crate::sparse::{Pattern, Position, blocks};

/// Short runs are copied this many entries at a time, past their end, because a loop of the exact length would
/// end in a mispredicted branch.
const STRIDE: usize = 16;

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

/// The number of entries in `a b`, whose [`work`] is given, without storing them.
pub fn count_product(a: &Pattern, b: &Pattern, work: &[i64], threads: Threads) -> usize {
    let (inners, columns) = (a.columns.values::<u32>(), b.columns.values::<u32>());
    let (left, right, total) = (a.finder(), b.finder(), AtomicUsize::new(0));
    // For each column, one more than the last row that had it.
    threads.each_with(
        blocks(work),
        || vec![0u32; b.shape[1]],
        |seen, lines| {
            let mut count = 0;
            for row in lines {
                for inner in &inners[left(row)] {
                    for column in &columns[right(inner.get())] {
                        count += usize::from(
                            std::mem::replace(&mut seen[column.get()], row as u32 + 1)
                                != row as u32 + 1,
                        );
                    }
                }
            }
            total.fetch_add(count, Ordering::Relaxed);
        },
    );
    total.into_inner()
}

/// The product, in blocks of equal [`work`]. It has at most `most` entries, and may keep zeros that arise.
pub fn times_sparse(
    [a, b]: [(&Pattern, &Array); 2],
    work: &[i64],
    most: usize,
    isa: Isa,
    threads: Threads,
) -> Result<(Pattern, Array)> {
    let (shape, element) = ([a.0.shape[0], b.0.shape[1]], a.1.element());
    let stitched = for_term!(element, T => {
        let [a, b] = [a, b].map(|(pattern, values)| Rows::<T>::new(&pattern.offsets, &pattern.columns, values));
        let new_state = || Workspace::<T>::new(shape[1]);
        stitch(shape, element, (work, most), threads.for_work(4 * most), new_state, |space, lines, ends| {
            let room = (work[lines.end] - work[lines.start]).get() + 1;
            let mut count = 0;
            grow(&mut space.out.0, room);
            grow(&mut space.out.1, room);
            isa.vectorize(#[inline(always)] || {
                for (end, row) in ends.iter_mut().zip(lines) {
                    count += match (work[row + 1] - work[row]).get() {
                        products if 4 * products < shape[1] => space.sparse_row([a, b], row, products, count),
                        _ => space.dense_row([a, b], row, count),
                    };
                    *end = count as i64;
                }
            });
            Some(Piece::of(&space.out.0[..count], &space.out.1[..count]))
        })?
    });
    Ok(stitched.expect("no block fails"))
}

fn grow<T: bytemuck::Pod>(vector: &mut Vec<T>, length: usize) {
    if vector.len() < length {
        vector.resize(length, T::zeroed());
    }
}

/// One thread's working memory. `sums`, `used` and `summary` are all zero between rows.
struct Workspace<T> {
    width: usize,
    sums: Vec<T>,
    /// A row's products, with their columns.
    products: (Vec<u32>, Vec<T>),
    /// A bit for each column that the row has, and a bit for each word of those that is not zero.
    used: Vec<u64>,
    summary: Vec<u64>,
    /// The words of `used` that are not zero, and for each the number of bits in those before it.
    words: Vec<u32>,
    before: Vec<u32>,
    /// The entries of a block.
    out: (Vec<u32>, Vec<T>),
}

impl<T: Term> Workspace<T> {
    fn new(width: usize) -> Self {
        Self {
            width,
            sums: Vec::new(),
            products: Default::default(),
            used: vec![0; width.div_ceil(64)],
            summary: vec![0; width.div_ceil(4096)],
            words: Vec::new(),
            before: vec![0; width.div_ceil(64)],
            out: Default::default(),
        }
    }

    /// Writes a row with many products to `out` from `start` on, and returns its number of entries.
    #[inline(always)]
    fn dense_row(&mut self, [a, b]: [Rows<'_, T>; 2], row: usize, start: usize) -> usize {
        grow(&mut self.sums, self.width);
        for (inner, scale) in a.entries(a.span(row)) {
            for (column, value) in b.entries(b.span(inner)) {
                self.sums[column] = self.sums[column] + scale * value;
            }
        }
        let mut next = start;
        for (sum, column) in self.sums.iter_mut().zip(0..) {
            (self.out.0[next], self.out.1[next]) = (column, *sum);
            next += usize::from(std::mem::replace(sum, T::zeroed()) != T::zeroed());
        }
        next - start
    }

    /// The same for a row with few. Its columns are marked first, and the marks before one give its place.
    #[inline(always)]
    fn sparse_row(
        &mut self,
        sides: [Rows<'_, T>; 2],
        row: usize,
        products: usize,
        start: usize,
    ) -> usize {
        self.expand(sides, row, products);
        let words = self.mark(products);
        let (used, before, mut count) = (&mut self.used[..], &mut self.before[..], 0);
        for word in &self.words[..words] {
            before[word.get()] = count;
            count += used[word.get()].count_ones();
        }
        let (columns, sums) =
            (&mut self.out.0[start..][..count.get()], &mut self.out.1[start..][..count.get()]);
        bytemuck::fill_zeroes(sums);
        for (&column, &product) in self.products.0[..products].iter().zip(&self.products.1) {
            let (word, lower) = (column.get() / 64, (1 << (column % 64)) - 1);
            let place = (before[word] + (used[word] & lower).count_ones()).get();
            (columns[place], sums[place]) = (column, sums[place] + product);
        }
        self.words[..words].iter().for_each(|word| used[word.get()] = 0);
        count.get()
    }

    /// Lists the `count` products of a row.
    #[inline(always)]
    fn expand(&mut self, [a, b]: [Rows<'_, T>; 2], row: usize, count: usize) {
        grow(&mut self.products.0, count + STRIDE);
        grow(&mut self.products.1, count + STRIDE);
        let (columns, products, mut next) = (&mut self.products.0[..], &mut self.products.1[..], 0);
        for (entry, (inner, scale)) in a.span(row).zip(a.entries(a.span(row))) {
            if let Some([near, .., far]) = a.columns.get(entry + 8..entry + 17) {
                prefetch(&b.offsets[far.get()]);
                b.prefetch(b.offsets[near.get()].get());
                b.prefetch(b.offsets[near.get()].get() + STRIDE);
            }
            let span = b.span(inner);
            let (mut from, end) = (span.start, next + span.len());
            while next < end {
                let (own, values) = (&b.columns[from..], &b.values[from..]);
                if let (Some(&own), Some(&values)) =
                    (own.first_chunk::<STRIDE>(), values.first_chunk::<STRIDE>())
                {
                    columns[next..][..STRIDE].copy_from_slice(&own);
                    products[next..][..STRIDE].copy_from_slice(&values.map(|value| scale * value));
                    (from, next) = (from + STRIDE, next + STRIDE);
                } else {
                    (columns[next], products[next]) = (own[0], scale * values[0]);
                    (from, next) = (from + 1, next + 1);
                }
            }
            next = end;
        }
    }

    /// Sets the bit of each product's column, lists the words that have one in order, and returns their number.
    #[inline(always)]
    fn mark(&mut self, products: usize) -> usize {
        grow(&mut self.words, products + STRIDE);
        let (used, words, columns) =
            (&mut self.used[..], &mut self.words[..], &self.products.0[..products]);
        let mut count = 0;
        if 8 * products < self.summary.len() {
            for column in columns {
                let word = &mut used[column.get() / 64];
                words[count] = column / 64;
                count += usize::from(*word == 0);
                *word |= 1 << (column % 64);
            }
            words[..count].sort_unstable();
            return count;
        }
        let summary = &mut self.summary[..];
        for column in columns {
            used[column.get() / 64] |= 1 << (column % 64);
            summary[column.get() / 4096] |= 1 << (column / 64 % 64);
        }
        for (bits, first) in summary.iter_mut().map(std::mem::take).zip((0..).step_by(64)) {
            let (mut rest, mut next) = (bits, count);
            while rest != 0 {
                for slot in &mut words[next..][..STRIDE / 2] {
                    *slot = first + rest.trailing_zeros();
                    rest &= rest.wrapping_sub(1);
                }
                next += STRIDE / 2;
            }
            count += bits.count_ones() as usize;
        }
        count
    }
}
