//! The loops of reductions: down the rows of a block, and along them.

use std::mem::MaybeUninit;

use fearless_simd::Simd;

use super::combine::{Combine, Driver};
use super::elementwise::{read, write};
use super::{Block, Element, Kernel, Plane, prefetch};

/// Rows that lie far apart are read this many at a time, which the prefetcher can follow.
const STREAMS: usize = 8;

/// Adjacent rows shorter than this are reduced down their columns many at a time, as one long row.
const NARROW_ROWS: usize = 32;

/// How many of these adjacent rows a reduction down the columns takes as one.
pub fn rows_as_one(rows: usize, columns: usize) -> usize {
    if columns < NARROW_ROWS && rows >= 8 * NARROW_ROWS { NARROW_ROWS } else { 1 }
}

/// A block of narrow rows as two: long rows whose totals go to `lanes`, and the last few as they are.
#[inline(always)]
fn folded<A>(block: &Block, lanes: *mut u8) -> Option<[Block; 2]> {
    let Block { rows, columns, out, args: [a, ..], fresh, .. } = *block;
    let group = rows_as_one(rows, columns);
    if group == 1 || (a.row, a.column, out.row, out.column) != (columns as isize, 1, 0, 1) {
        return None;
    }
    let (long, width) = ((rows - 1) / group, group * columns);
    let wide = Block::new(
        long,
        width,
        Plane { start: lanes, ..out },
        &[Plane { row: width as isize, ..a }],
    );
    let rest = Block::new(
        rows - long * group,
        columns,
        out,
        &[Plane { start: a.at::<A>(long * group, 0).cast(), ..a }],
    );
    Some([Block { fresh: true, ..wide }, Block { fresh, ..rest }])
}

pub(super) struct Fold;

impl Driver for Fold {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel {
        Kernel::new(
            simd,
            #[inline(always)]
            move |block| {
                let mut lanes = [MaybeUninit::<T>::uninit(); NARROW_ROWS * NARROW_ROWS];
                let folded =
                    (!PAIRS).then(|| folded::<A>(block, lanes.as_mut_ptr().cast())).flatten();
                for block in folded.as_ref().map_or(std::slice::from_ref(block), |both| both) {
                    let a = block.args[0];
                    let b = if PAIRS { block.args[1] } else { a };
                    // Every reduction of pairs is symmetric.
                    let (a, b) = if a.column == 0 && b.column == 1 { (b, a) } else { (a, b) };
                    // SAFETY: the contract of `Kernel::run`, which `folded` keeps, and each arm has the strides it assumes.
                    unsafe {
                        match (a.column, b.column, block.out.column) {
                            (1, 0, 0) if PAIRS && T::TYPE.is_whole() => {
                                Pass::<_, true> { combine, block, a, b }.search()
                            }
                            (1, 0, 0 | 1) if PAIRS => {
                                Pass::<_, true> { combine, block, a, b }.run()
                            }
                            (1, 1, 0 | 1) => Pass::<_, false> { combine, block, a, b }.run(),
                            _ => Pass::<_, false> { combine, block, a, b }.one_by_one(),
                        }
                    }
                }
                if let Some([wide, _]) = folded {
                    // SAFETY: the first pass has set these lanes, and the totals are one row of `out`.
                    let (lanes, totals) = unsafe {
                        (
                            read::<T>(&wide.out, 0, wide.columns),
                            write::<T>(&block.out, 0, block.columns),
                        )
                    };
                    for row in lanes.chunks_exact(block.columns) {
                        totals
                            .iter_mut()
                            .zip(row)
                            .for_each(|(total, &lane)| *total = combine.merge(*total, lane));
                    }
                }
                false
            },
        )
    }
}

/// One call. `a` has a column stride of 1. So has `b`, unless `REPEATS` says that it is 0.
///
/// Every method needs the block to meet the contract of [`Kernel::run`].
struct Pass<'a, C, const REPEATS: bool> {
    combine: C,
    block: &'a Block,
    a: Plane,
    b: Plane,
}

impl<C, const REPEATS: bool> Pass<'_, C, REPEATS> {
    #[inline(always)]
    unsafe fn run<A: Copy, T: Element>(&self)
    where
        C: Combine<A, T>,
    {
        // SAFETY: the caller's promise. The widths are four 64-byte vectors of totals, then one.
        unsafe {
            match (self.block.out.column, const { size_of::<T>() <= 4 }) {
                (0, true) => self.along::<A, T, 64, 16>(),
                (0, false) => self.along::<A, T, 32, 8>(),
                (_, true) => self.down::<A, T, 64, 16>(),
                (_, false) => self.down::<A, T, 32, 8>(),
            }
        }
    }

    /// Adds `N` adjacent values of a row to `N` totals. Positions rise by `rise` along them.
    #[inline(always)]
    unsafe fn step<A: Copy, T: Copy, const N: usize>(
        &self,
        totals: &mut [T; N],
        (row, column): (usize, usize),
        (position, rise): (usize, usize),
    ) where
        C: Combine<A, T>,
    {
        let (a, b) = (self.a.at::<A>(row, 0), self.b.at::<A>(row, 0));
        // The compiler keeps the totals in registers only if it unrolls their loop, so each is short.
        macro_rules! quarters {
            ($($lanes:expr),*) => {$(
                for lane in $lanes {
                    let k = column + lane;
                    // SAFETY: the callers keep `column + N` within the row.
                    let (a, b) = unsafe { (*a.add(k), *b.add(if REPEATS { 0 } else { k })) };
                    let position = self.block.parameter as i64 + (position + rise * lane) as i64;
                    totals[lane] = self.combine.step(totals[lane], a, b, position);
                }
            )*};
        }
        quarters!(0..N.min(16), 16..N.min(32), 32..N.min(48), 48..N);
    }

    /// Reduces each column.
    #[inline(always)]
    unsafe fn down<A: Copy, T: Copy, const WIDE: usize, const NARROW: usize>(&self)
    where
        C: Combine<A, T>,
    {
        let Block { rows, columns, out, .. } = *self.block;
        let pitch = self.a.row.unsigned_abs() * size_of::<A>();
        let scattered = pitch >= 2048 || (pitch >= 512 && pitch * rows >= 1 << 16);
        let height = match (out.row, scattered) {
            (0, true) => STREAMS,
            (0, false) => rows,
            _ => 1,
        };
        let mut first = 0;
        while first < rows {
            let band = (first, rows.min(first + height));
            // SAFETY: the caller's promise, and the band lies within the block.
            unsafe {
                let column = self.band::<A, T, WIDE>(band, 0);
                let column = self.band::<A, T, NARROW>(band, column);
                if column < columns {
                    let column = self.band::<A, T, 4>(band, column);
                    self.band::<A, T, 1>(band, column);
                }
            }
            first = band.1;
        }
    }

    /// Reduces some rows, `N` columns at a time, and returns the first column left over.
    #[inline(always)]
    unsafe fn band<A: Copy, T: Copy, const N: usize>(
        &self,
        (first, end): (usize, usize),
        mut column: usize,
    ) -> usize
    where
        C: Combine<A, T>,
    {
        let Block { columns, out, fresh, .. } = *self.block;
        let fresh = fresh && (first == 0 || out.row != 0);
        while column + N <= columns {
            let place = out.at::<T>(first, 0).wrapping_add(column).cast::<[T; N]>();
            // SAFETY: the caller's promise, and `column + N` is within the row.
            unsafe {
                let mut totals = if fresh { [self.combine.identity(); N] } else { *place };
                for row in first..end {
                    // Where rows follow each other, the next band is asked for in the order of its addresses.
                    let ahead = match self.a.row == columns as isize && end - first == STREAMS {
                        true => self.a.at::<A>(end, STREAMS * column + (row - first) * N),
                        false => self.a.at::<A>(row + STREAMS, column),
                    };
                    (0..N * size_of::<A>() / 64)
                        .for_each(|line| prefetch(ahead.wrapping_byte_add(64 * line)));
                    self.step(&mut totals, (row, column), (if out.row == 0 { row } else { 0 }, 0));
                }
                *place = totals;
            }
            column += N;
        }
        column
    }

    /// Reduces each row.
    #[inline(always)]
    unsafe fn along<A: Copy, T: Element, const WIDE: usize, const NARROW: usize>(&self)
    where
        C: Combine<A, T>,
    {
        let Block { rows, columns, out, fresh, .. } = *self.block;
        let combine = self.combine;
        for row in 0..rows {
            let mut narrow = [combine.identity(); NARROW];
            // Integers may be combined in any order, so the compiler vectorises their plain loop, and does it best.
            let (mut column, in_lanes) = (0, if T::TYPE.is_whole() { 0 } else { columns });
            // SAFETY: the caller's promise, and each step is kept within the row.
            unsafe {
                if in_lanes >= WIDE {
                    let mut wide = [combine.identity(); WIDE];
                    while column + WIDE <= columns {
                        for line in 0..WIDE * size_of::<A>() / 64 {
                            prefetch(
                                self.a.at::<A>(row, column).wrapping_byte_add(2048 + 64 * line),
                            );
                        }
                        self.step(&mut wide, (row, column), (column, 1));
                        column += WIDE;
                    }
                    let parts = wide.as_chunks::<NARROW>().0;
                    let pair =
                        |k: usize, lane: usize| combine.merge(parts[k][lane], parts[k + 1][lane]);
                    narrow = through_memory(std::array::from_fn(|lane| {
                        combine.merge(pair(0, lane), pair(2, lane))
                    }));
                }
                while column + NARROW <= in_lanes {
                    self.step(&mut narrow, (row, column), (column, 1));
                    column += NARROW;
                }
                let mut tail = [combine.identity()];
                for column in column..columns {
                    self.step(&mut tail, (row, column), (column, 1));
                }
                let (place, mut total) = (out.at::<T>(row, 0), tail[0]);
                if in_lanes >= NARROW {
                    let mut lanes = through_memory(narrow);
                    let mut width = NARROW / 2;
                    while width > 0 {
                        for lane in 0..width {
                            lanes[lane] = combine.merge(lanes[lane], lanes[lane + width]);
                        }
                        width /= 2;
                    }
                    total = combine.merge(lanes[0], total);
                }
                let is_first = fresh && (row == 0 || out.row != 0);
                *place = if is_first { total } else { combine.merge(*place, total) };
            }
        }
    }

    /// Reduces each row to the first position that changes the total, and reads no further.
    #[inline(always)]
    unsafe fn search<A: Copy, T: Element>(&self)
    where
        C: Combine<A, T>,
    {
        const STRETCH: usize = 64;
        let Block { rows, columns, out, fresh, parameter, .. } = *self.block;
        let (combine, none) = (self.combine, self.combine.identity());
        for row in 0..rows {
            // SAFETY: the caller's promise covers this row of each plane.
            let (values, wanted, place) = unsafe {
                (
                    read::<A>(&self.a, row, columns),
                    *self.b.at::<A>(row, 0),
                    &mut *out.at::<T>(row, 0),
                )
            };
            if fresh && (row == 0 || out.row != 0) {
                *place = none;
            }
            let is_hit = |value: A| combine.step(none, value, wanted, 0) != none;
            let mut first = 0;
            for stretch in values.as_chunks::<STRETCH>().0 {
                if stretch.iter().fold(false, |hit, &value| hit | is_hit(value)) {
                    break;
                }
                first += STRETCH;
            }
            if let Some(found) =
                values[first..].iter().position(|&value| is_hit(value)).map(|k| first + k)
            {
                *place =
                    combine.step(*place, values[found], wanted, parameter as i64 + found as i64);
            }
        }
    }

    /// Works with any strides, slowly.
    #[inline(always)]
    unsafe fn one_by_one<A: Copy, T: Copy>(&self)
    where
        C: Combine<A, T>,
    {
        let Block { rows, columns, out, fresh, parameter, .. } = *self.block;
        for row in 0..rows {
            for column in 0..columns {
                let is_first = (row == 0 || out.row != 0) && (column == 0 || out.column != 0);
                let along = if out.column == 0 { column } else { usize::from(out.row == 0) * row };
                let position = parameter as i64 + along as i64;
                let place = out.at::<T>(row, column);
                // SAFETY: the caller's promise covers this row and column of each plane.
                unsafe {
                    let total = if fresh && is_first { self.combine.identity() } else { *place };
                    let (a, b) = (*self.a.at(row, column), *self.b.at(row, column));
                    *place = self.combine.step(total, a, b, position);
                }
            }
        }
    }
}

/// Hides how lanes are merged from the vectoriser, which otherwise shapes the hot loop after it.
#[inline(always)]
pub(super) fn through_memory<T: Copy, const N: usize>(lanes: [T; N]) -> [T; N] {
    std::hint::black_box(lanes)
}
