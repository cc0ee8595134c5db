//! Dense matrix products, eigenvectors and linear systems, by way of faer.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::solvers::Solve;
use faer::traits::ComplexField;
use faer::traits::math_utils::{abs, one};
use faer::{Accum, MatMut, MatRef, Par, Side};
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

/// Why a matrix has no eigenvectors or no solution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Asymmetric { row: usize, column: usize, values: [f64; 2] },
    NotFinite(f64),
    NoConvergence,
    Singular,
}

/// Writes the eigenvalues of a row-major `n` by `n` matrix to `out`, largest first. If there is room,
/// a matrix follows whose columns are the eigenvectors, each with its largest entry positive.
pub fn eigen(matrix: &[f64], n: usize, epsilon: f64, out: &mut [f64]) -> Result<(), Refusal> {
    if let Some(&value) = matrix.iter().find(|value| !value.is_finite()) {
        return Err(Refusal::NotFinite(value));
    }
    let tolerance =
        epsilon.sqrt() * matrix.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    let matrix = MatRef::from_row_major_slice(matrix, n, n);
    for (row, column) in (0..n).flat_map(|row| (row + 1..n).map(move |column| (row, column))) {
        let values = [matrix[(row, column)], matrix[(column, row)]];
        if (values[0] - values[1]).abs() > tolerance {
            return Err(Refusal::Asymmetric { row, column, values });
        }
    }
    let (values, vectors) = out.split_at_mut(n);
    if vectors.is_empty() {
        let rising =
            matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| Refusal::NoConvergence)?;
        values.iter_mut().zip(rising.iter().rev()).for_each(|(slot, value)| *slot = *value);
        return Ok(());
    }
    let found = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Refusal::NoConvergence)?;
    for (k, value) in values.iter_mut().enumerate() {
        *value = found.S()[n - 1 - k];
        let vector = found.U().col(n - 1 - k);
        // The first of entries that differ by rounding alone counts as the largest.
        let largest = vector
            .iter()
            .fold(0.0, |most: f64, &x| if x.abs() > most.abs() * (1.0 + 1e-12) { x } else { most });
        for (row, entry) in vector.iter().enumerate() {
            vectors[row * n + k] = entry * largest.signum() + 0.0;
        }
    }
    Ok(())
}

/// Replaces the row-major right-hand sides, `n` rows of them, by the solutions.
pub fn solve<T: ComplexField<Real = f64>>(
    matrix: &[T],
    n: usize,
    sides: &mut [T],
) -> Result<(), Refusal> {
    let factors = MatRef::from_row_major_slice(matrix, n, n).partial_piv_lu();
    let (lower, upper) = (factors.L(), factors.U());
    for k in 0..n {
        // A pivot no larger than the rounding error of the terms that cancelled in it may be zero.
        let cancelled: f64 = (0..k).map(|j| abs(&lower[(k, j)]) * abs(&upper[(j, k)])).sum();
        if abs(&upper[(k, k)]) <= (k + 1) as f64 * f64::EPSILON * cancelled {
            return Err(Refusal::Singular);
        }
    }
    let count = sides.len() / n;
    let solutions = factors.solve(MatRef::from_row_major_slice(sides, n, count));
    MatMut::from_row_major_slice_mut(sides, n, count).copy_from(solutions);
    Ok(())
}
