//! Dense matrix products, by way of faer.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::math_utils::one;
use faer::{Accum, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};

use super::{Block, ElementType};

/// Sets `out` to the product of the first two arguments, whose inner dimension is `parameter` long,
/// or adds it to `out` unless the block is `fresh`. With `lower`, only the lower triangle is set.
///
/// # Safety
///
/// The planes must meet the contract of [`super::Kernel::run`] at their own sizes.
pub unsafe fn multiply(element: ElementType, block: &Block, lower: bool) {
    let Block { rows, columns, out, args: [a, b, _], parameter, fresh } = *block;
    let inner = parameter as usize;
    let accum = if fresh { Accum::Replace } else { Accum::Add };
    for_types!(element, T => {
        // SAFETY: the caller's promise.
        let (out, a, b) = unsafe {(
            MatMut::from_raw_parts_mut(out.start.cast::<T>(), rows, columns, out.row, out.column),
            MatRef::from_raw_parts(a.start.cast::<T>(), rows, inner, a.row, a.column),
            MatRef::from_raw_parts(b.start.cast::<T>(), inner, columns, b.row, b.column),
        )};
        if lower {
            let (half, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            triangular::matmul(out, half, accum, a, whole, b, whole, one::<T>(), Par::Seq);
        } else {
            faer::linalg::matmul::matmul(out, accum, a, b, one::<T>(), Par::Seq);
        }
    }, F32 f32, F64 f64, C64 Complex32, C128 Complex64);
}
