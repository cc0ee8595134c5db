//! Eigenvectors and linear systems, by way of faer's factorisations.
//!
//! Each matrix is first scaled by powers of two, which is exact, so that its entries are near 1.

use faer::linalg::solvers::{PartialPivLu, Solve};
use faer::traits::ComplexField;
use faer::traits::math_utils::{abs, from_f64, imag, is_finite, mul_real, real, zero};
use faer::{Mat, MatRef, Side};

use super::two_to_the;

/// A matrix whose condition number is estimated at this or more counts as singular. Rounding leaves an
/// exactly singular one with several times as much.
const SINGULAR: f64 = 0.5 / f64::EPSILON;
/// Right-hand sides are kept below this power of two, which leaves room for any solution that is not refused.
const LARGEST_SIDE: i32 = 900;

/// Why a matrix has no eigenvectors or no solution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Asymmetric { row: usize, column: usize, values: [f64; 2] },
    NotFinite(f64),
    NoConvergence,
    Singular,
}

/// `⌊log₂⌋` of a number's larger part, unless that is zero or not finite.
fn exponent<T: ComplexField<Real = f64>>(value: &T) -> Option<i32> {
    let size = real(value).abs().max(imag(value).abs());
    let stored = |size: f64| (size.to_bits() >> 52) as i32 - 1023;
    match size {
        _ if size.is_normal() => Some(stored(size)),
        _ if size.is_subnormal() => Some(stored(size * two_to_the(64)) - 64),
        _ => None,
    }
}

/// `value 2^k`, even where `2^k` itself is out of range.
fn shifted<T: ComplexField<Real = f64>>(value: &T, k: i32) -> T {
    let step = k.clamp(-1000, 1000);
    let partly = mul_real(value, &two_to_the(step));
    if step == k { partly } else { shifted(&partly, k - step) }
}

/// Writes the eigenvalues of a row-major `n` by `n` matrix to `out`, largest first. If there is room,
/// a matrix follows whose columns are the eigenvectors, each with its largest entry positive.
pub fn eigen(entries: &[f64], n: usize, epsilon: f64, out: &mut [f64]) -> Result<(), Refusal> {
    if let Some(&value) = entries.iter().find(|value| !value.is_finite()) {
        return Err(Refusal::NotFinite(value));
    }
    let largest = entries.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    for (row, column) in (0..n).flat_map(|row| (row + 1..n).map(move |column| (row, column))) {
        let values = [entries[row * n + column], entries[column * n + row]];
        if (values[0] - values[1]).abs() > epsilon.sqrt() * largest {
            return Err(Refusal::Asymmetric { row, column, values });
        }
    }
    let scale = exponent(&largest).unwrap_or(0);
    let matrix = Mat::from_fn(n, n, |row, column| shifted(&entries[row * n + column], -scale));
    let (values, vectors) = out.split_at_mut(n);
    if vectors.is_empty() {
        let rising =
            matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| Refusal::NoConvergence)?;
        values
            .iter_mut()
            .zip(rising.iter().rev())
            .for_each(|(slot, value)| *slot = shifted(value, scale));
        return Ok(());
    }
    let found = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Refusal::NoConvergence)?;
    for (k, value) in values.iter_mut().enumerate() {
        *value = shifted(&found.S()[n - 1 - k], scale);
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
///
/// As in LAPACK's expert driver, the rows and then the columns are equilibrated, and a matrix that is still
/// ill-conditioned is refused.
pub fn solve<T: ComplexField<Real = f64>>(
    entries: &[T],
    n: usize,
    sides: &mut [T],
) -> Result<(), Refusal> {
    let rows: Vec<i32> =
        entries.chunks(n).map(|row| row.iter().filter_map(exponent).max().unwrap_or(0)).collect();
    // The exponent of the largest value in a column of a row-major matrix, once its rows are scaled.
    let column_exponent = |values: &[T], column: usize| {
        let lines = values.chunks(values.len() / n).zip(&rows);
        lines.filter_map(|(line, row)| Some(exponent(&line[column])? - row)).max().unwrap_or(0)
    };
    let columns: Vec<i32> = (0..n).map(|column| column_exponent(entries, column)).collect();
    let matrix = Mat::from_fn(n, n, |i, j| shifted(&entries[i * n + j], -rows[i] - columns[j]));
    let factors = matrix.partial_piv_lu();
    if entries.iter().all(is_finite)
        && norm(matrix.as_ref()) * inverse_norm(&factors, n) >= SINGULAR
    {
        return Err(Refusal::Singular);
    }

    let count = sides.len() / n;
    // Sides are scaled down no further than need be, which would lose their small entries.
    let scales =
        (0..count).map(|k| column_exponent(sides, k)).map(|top| top - top.clamp(0, LARGEST_SIDE));
    let scales: Vec<i32> = scales.collect();
    let mut solutions =
        Mat::from_fn(n, count, |i, k| shifted(&sides[i * count + k], -rows[i] - scales[k]));
    factors.solve_in_place(&mut solutions);
    for (j, row) in sides.chunks_mut(count).enumerate() {
        for (k, slot) in row.iter_mut().enumerate() {
            *slot = shifted(&solutions[(j, k)], scales[k] - columns[j]);
        }
    }
    Ok(())
}

/// The 1-norm: the largest sum of magnitudes in a column. It is infinite if an entry is NaN.
fn norm<T: ComplexField<Real = f64>>(matrix: MatRef<'_, T>) -> f64 {
    let sums = matrix.col_iter().map(|column| column.iter().map(abs).sum::<f64>());
    sums.fold(0.0, |most, sum| if sum.is_nan() { f64::INFINITY } else { sum.max(most) })
}

/// An estimate of the inverse's 1-norm from a few solutions, by Hager's method. It is never too large, and
/// rarely too small by more than a factor of 3.
fn inverse_norm<T: ComplexField<Real = f64>>(factors: &PartialPivLu<T>, n: usize) -> f64 {
    /// Up to this size the inverse itself costs less.
    const SMALL: usize = 16;
    if (0..n).any(|k| factors.U()[(k, k)] == zero()) {
        return f64::INFINITY;
    }
    if n <= SMALL {
        return norm(factors.solve(Mat::<T>::identity(n, n)).as_ref());
    }
    // Not a vector of ones, which is orthogonal to the null vector of a matrix with two equal rows.
    let mut probe = Mat::from_fn(n, 1, |row, _| from_f64::<T>((row as f64 + 1.0).sin() / n as f64));
    let mut estimate = 0.0;
    for _ in 0..4 {
        factors.solve_in_place(&mut probe);
        match norm(probe.as_ref()) {
            found if found > estimate => estimate = found,
            _ => break,
        }
        // The signs of the solution lead to the column of the inverse that is likely the largest.
        for value in probe.col_as_slice_mut(0).iter_mut().filter(|value| abs(&**value) > 0.0) {
            *value = mul_real(value, &abs(value).recip());
        }
        factors.solve_adjoint_in_place(&mut probe);
        let size = |row: &usize| abs(&probe[(*row, 0)]);
        let steepest = (0..n).max_by(|a, b| size(a).total_cmp(&size(b)));
        probe = Mat::from_fn(n, 1, |row, _| from_f64(u8::from(Some(row) == steepest).into()));
    }
    estimate
}
