//! Products with a sparse matrix. Patterns here have every row, and `u32` columns. Values are `f32`,
//! `f64`, `c128`, or `i64` that wraps. Each element is summed in one order, whatever the threads.

use std::ops::{Add, Mul, Range};

use bytemuck::Pod;

use super::Position;
use crate::array::Array;
use crate::kernels::prefetch;

trait Term: Pod + PartialEq + Send + Sync + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + PartialEq + Send + Sync + Add<Output = T> + Mul<Output = T>> Term for T {}

macro_rules! for_term {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body, F32 f32, F64 f64, C128 num_complex::Complex64, I64 std::num::Wrapping<i64>)
    };
}

mod dense;
mod gram;
mod sparse;

pub use dense::times_dense;
pub use gram::gram;
pub use sparse::{count_product, times_sparse, work};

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

    /// Asks for the 16 entries from `entry` on.
    #[inline(always)]
    fn prefetch(&self, entry: usize) {
        prefetch(self.columns.as_ptr().wrapping_add(entry));
        for k in (0..16).step_by(64 / size_of::<T>()) {
            prefetch(self.values.as_ptr().wrapping_add(entry + k));
        }
    }
}
