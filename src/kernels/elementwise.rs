//! The loops that apply a function of one, two or three values to a block.
//!
//! `out` has a column stride of 1. An argument has 1, or 0 for one value per row. The functions
//! return their result and whether it is at fault, and the compiler vectorises them.

use std::slice;

use fearless_simd::Simd;

use super::{Block, Kernel, Plane};

/// Row `row` of a plane whose column stride is 1.
///
/// # Safety
///
/// The plane must be valid for that row, as [`Kernel::run`] demands.
#[inline(always)]
pub(super) unsafe fn read<'a, T>(plane: &Plane, row: usize, columns: usize) -> &'a [T] {
    debug_assert!(plane.column == 1 || columns == 1);
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(plane.at(row, 0), columns) }
}

/// Like [`read`], for a plane that nothing else refers to.
///
/// # Safety
///
/// As for [`read`].
#[inline(always)]
pub(super) unsafe fn write<'a, T>(plane: &Plane, row: usize, columns: usize) -> &'a mut [T] {
    debug_assert!(plane.column == 1 || columns == 1);
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(plane.at(row, 0), columns) }
}

/// Sets `out[k]` to `value(k)`.
#[inline(always)]
fn tabulate<R>(out: &mut [R], value: impl Fn(usize) -> (R, bool)) -> bool {
    let mut fault = false;
    for (k, slot) in out.iter_mut().enumerate() {
        let (result, at_fault) = value(k);
        *slot = result;
        fault |= at_fault;
    }
    fault
}

/// Fills row `$row` of `$block.out` from pointers that are each marked `each` or `same`.
macro_rules! fill_row {
    ($block:ident, $row:ident, $f:ident($($how:ident $pointer:ident),*)) => {{
        $(let $pointer = fill_row!(@hoist $how $pointer);)*
        tabulate(
            write(&$block.out, $row, $block.columns),
            #[inline(always)]
            |_k| $f($(fill_row!(@get $how $pointer _k)),*),
        )
    }};
    (@hoist each $pointer:ident) => { $pointer };
    (@hoist same $pointer:ident) => { *$pointer };
    (@get each $pointer:ident $k:ident) => { *$pointer.add($k) };
    (@get same $pointer:ident $k:ident) => { $pointer };
}

/// The argument's column stride must be 1.
pub(super) fn one<S: Simd, A: Copy, R>(
    simd: S,
    f: impl Fn(A) -> (R, bool) + Sync + 'static,
) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        move |block| apply_one(block, &f),
    )
}

#[inline(always)]
fn apply_one<A: Copy, R>(block: &Block, f: &impl Fn(A) -> (R, bool)) -> bool {
    debug_assert!(block.args[0].column == 1 || block.columns == 1);
    let mut fault = false;
    for row in 0..block.rows {
        let a = block.args[0].at::<A>(row, 0);
        // SAFETY: the contract of `Kernel::run` covers this row of both planes.
        fault |= unsafe { fill_row!(block, row, f(each a)) };
    }
    fault
}

/// Like [`one`], but the values that `fast` flags are computed again by `exact`.
pub(super) fn one_with_fallback<S: Simd, A: Copy>(
    simd: S,
    fast: impl Fn(A) -> (A, bool) + Sync + 'static,
    exact: impl Fn(A) -> A + Sync + 'static,
) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        move |block| {
            if apply_one(block, &fast) {
                apply_one(block, &|a| match fast(a) {
                    (_, true) => (exact(a), false),
                    result => result,
                });
            }
            false
        },
    )
}

/// At least one argument must have a column stride of 1.
pub(super) fn two<S: Simd, A: Copy, B: Copy, R>(
    simd: S,
    f: impl Fn(A, B) -> (R, bool) + Sync + 'static,
) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        move |block| {
            let [left, right, _] = &block.args;
            let mut fault = false;
            for row in 0..block.rows {
                let (a, b) = (left.at::<A>(row, 0), right.at::<B>(row, 0));
                // SAFETY: the contract of `Kernel::run` covers this row of all three planes.
                fault |= unsafe {
                    match (left.column, right.column) {
                        (_, 0) => fill_row!(block, row, f(each a, same b)),
                        (0, _) => fill_row!(block, row, f(same a, each b)),
                        _ => fill_row!(block, row, f(each a, each b)),
                    }
                };
            }
            fault
        },
    )
}

/// `if condition { yes } else { no }`, where any argument may have a column stride of 0.
pub(super) fn choice<S: Simd, T: Copy>(simd: S) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        move |block| {
            let [condition, yes, no] = &block.args;
            let f = |c: u8, a: T, b: T| (std::hint::select_unpredictable(c != 0, a, b), false);
            let keep = |a: T| (a, false);
            for row in 0..block.rows {
                let (c, a, b) =
                    (condition.at::<u8>(row, 0), yes.at::<T>(row, 0), no.at::<T>(row, 0));
                // SAFETY: the contract of `Kernel::run` covers this row of all four planes.
                unsafe {
                    match (condition.column, yes.column, no.column) {
                        (0, ..) => match if *c != 0 { (a, yes.column) } else { (b, no.column) } {
                            (chosen, 0) => fill_row!(block, row, keep(same chosen)),
                            (chosen, _) => fill_row!(block, row, keep(each chosen)),
                        },
                        (_, 0, 0) => fill_row!(block, row, f(each c, same a, same b)),
                        (_, 0, _) => fill_row!(block, row, f(each c, same a, each b)),
                        (_, _, 0) => fill_row!(block, row, f(each c, each a, same b)),
                        _ => fill_row!(block, row, f(each c, each a, each b)),
                    };
                }
            }
            false
        },
    )
}

/// The kernel for a closure of one or two values. One marked `checked` also says if it is at fault.
macro_rules! map {
    ($simd:ident, checked |$a:ident: $A:ty| $body:expr) => {
        $crate::kernels::elementwise::one($simd, #[inline(always)] move |$a: $A| $body)
    };
    ($simd:ident, checked |$a:ident, $b:ident: $T:ty| $body:expr) => {
        $crate::kernels::elementwise::two($simd, #[inline(always)] move |$a: $T, $b: $T| $body)
    };
    ($simd:ident, |$($name:ident),*: $T:ty| $body:expr) => {
        map!($simd, checked |$($name),*: $T| ($body, false))
    };
}

pub(super) use map;
