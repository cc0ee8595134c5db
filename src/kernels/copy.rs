//! Copies between any two layouts, with transposes done in registers.

use std::slice;

use fearless_simd::{
    Simd, SimdBase, u8x16, u16x8, u16x16, u32x4, u32x8, u32x16, u64x2, u64x4, u64x8,
};

use super::elementwise::{read, write};
use super::{Block, ElementType, Isa, Kernel, Plane};

/// The kernel that copies its argument. Any strides will do.
pub fn copy(isa: Isa, element: ElementType) -> Kernel {
    with_isa!(isa, simd => for_size!(element, T => Kernel::new(simd, #[inline(always)] move |block| {
        // SAFETY: the contract of `Kernel::run`.
        unsafe { copy_block::<_, T>(simd, block) };
        false
    })))
}

/// # Safety
///
/// The block meets the contract of [`Kernel::run`], here and in the functions below.
#[inline(always)]
unsafe fn copy_block<S: Simd, T: Copy>(simd: S, block: &Block) {
    let Block { rows, columns, out, args: [from, ..], .. } = *block;
    // SAFETY: the caller's promise, and each arm has the strides that it assumes.
    unsafe {
        if out.column == 1 && from.row == 1 && rows > 1 && from.column.abs() > 1 {
            let packed_source = from.column == rows as isize;
            let packed_result = out.row == columns as isize;
            match (rows, columns) {
                (2, _) if packed_source => return unzip::<T, 2>(block),
                (3, _) if packed_source => return unzip::<T, 3>(block),
                (4, _) if packed_source => return unzip::<T, 4>(block),
                (_, 2) if packed_result => return zip::<T, 2>(block),
                (_, 3) if packed_result => return zip::<T, 3>(block),
                (_, 4) if packed_result => return zip::<T, 4>(block),
                _ if transpose::<S, T>(simd, block) => return,
                _ => {}
            }
        }
        for row in 0..rows {
            let first = from.at::<T>(row, 0);
            if out.column != 1 {
                for column in 0..columns {
                    *out.at::<T>(row, column) = *from.at(row, column);
                }
                continue;
            }
            let out = write::<T>(&out, row, columns);
            match from.column {
                0 => out.fill(*first),
                1 => out.copy_from_slice(read(&from, row, columns)),
                -1 => strided(out, first, -1),
                2 => strided(out, first, 2),
                stride => strided(out, first, stride),
            }
        }
    }
}

#[inline(always)]
unsafe fn strided<T: Copy>(out: &mut [T], first: *const T, stride: isize) {
    for (k, slot) in out.iter_mut().enumerate() {
        // SAFETY: the caller's promise covers one source element for each of `out`.
        *slot = unsafe { *first.offset(k as isize * stride) };
    }
}

/// Deals adjacent groups of `K` values out to `K` rows.
#[inline(always)]
unsafe fn unzip<T: Copy, const K: usize>(block: &Block) {
    let rows: [*mut T; K] = std::array::from_fn(|row| block.out.at(row, 0));
    // SAFETY: the caller's promise, and the source is `columns` packed groups.
    unsafe {
        let groups = read::<[T; K]>(&Plane::vector(block.args[0].start), 0, block.columns);
        for (column, group) in groups.iter().enumerate() {
            for (row, &value) in rows.iter().zip(group) {
                *row.add(column) = value;
            }
        }
    }
}

/// Gathers `K` runs into adjacent groups.
#[inline(always)]
unsafe fn zip<T: Copy, const K: usize>(block: &Block) {
    let runs: [*mut T; K] = std::array::from_fn(|column| block.args[0].at(0, column));
    // SAFETY: the caller's promise, and the result is `rows` packed groups.
    unsafe {
        let groups = write::<[T; K]>(&Plane::vector(block.out.start), 0, block.rows);
        for (row, group) in groups.iter_mut().enumerate() {
            for (slot, run) in group.iter_mut().zip(runs) {
                *slot = *run.add(row);
            }
        }
    }
}

/// Transposes with the largest square of registers that fits the block, if there is one.
#[inline(always)]
unsafe fn transpose<S: Simd, T>(simd: S, block: &Block) -> bool {
    macro_rules! first_of {
        ($($V:ident $n:literal),*) => { $(squares::<S, $V<S>, $n>(simd, block))||* };
    }
    // SAFETY: the caller's promise, and each vector's elements have the size and alignment of `T`.
    unsafe {
        match const { (size_of::<T>(), align_of::<T>()) } {
            (1, 1) => first_of!(u8x16 16),
            (2, 2) => first_of!(u16x16 16, u16x8 8),
            (4, 4) => first_of!(u32x16 16, u32x8 8, u32x4 4),
            (8, 8) => first_of!(u64x8 8, u64x4 4, u64x2 2),
            _ => false,
        }
    }
}

#[inline(always)]
unsafe fn squares<S: Simd, V: SimdBase<S>, const N: usize>(simd: S, block: &Block) -> bool {
    let Block { rows, columns, out, args: [from, ..], .. } = *block;
    if size_of::<V>() > size_of::<S::u8s>() || rows < N || columns < N {
        return false;
    }
    // The last square of each direction overlaps the one before, which leaves no remainder.
    for across in 0..columns.div_ceil(N) {
        for down in 0..rows.div_ceil(N) {
            let (row, column) = ((down * N).min(rows - N), (across * N).min(columns - N));
            let load = |k| {
                // SAFETY: the square lies in the block, and the source's row stride is 1.
                V::from_slice(simd, unsafe { slice::from_raw_parts(from.at(row, column + k), N) })
            };
            let mut square = [load(0); N];
            for (k, vector) in square.iter_mut().enumerate() {
                *vector = load(k);
            }
            for _ in 0..N.ilog2() {
                let before = square;
                for k in 0..N / 2 {
                    (square[2 * k], square[2 * k + 1]) = before[k].interleave(before[k + N / 2]);
                }
            }
            for (k, vector) in square.iter().enumerate() {
                // SAFETY: the square lies in the block, and the result's column stride is 1.
                vector
                    .store_slice(unsafe { slice::from_raw_parts_mut(out.at(row + k, column), N) });
            }
        }
    }
    true
}
