//! Sparse matrices: their storage, and the operations that change where the entries are.
//!
//! Operations on the values alone are the dense engine's.

/// Evaluates `$body` with `$I` as the type of a pattern's indices.
macro_rules! for_index {
    ($element:expr, $I:ident => $body:expr) => {
        for_types!($element, $I => $body, U32 u32, I64 i64)
    };
}

mod build;
mod distribute;
mod matrix;
mod pattern;
pub mod product;
mod stitch;
mod stream;
mod union;

pub use build::Triplets;
pub use matrix::{Coo, Csr};
pub use pattern::{Pattern, index_type};
#[cfg(feature = "arrow")]
pub use stream::{Batches, TripletSource};
pub use stream::{RowReader, TripletStream};
pub use union::union;

/// The integers that patterns hold: `u32` where both dimensions fit, else `i64`.
pub trait Position: bytemuck::Pod + Ord + Send + Sync {
    fn new(position: usize) -> Self;
    fn get(self) -> usize;
}

macro_rules! positions {
    ($($I:ty),*) => {$(
        impl Position for $I {
            #[inline(always)]
            fn new(position: usize) -> Self {
                position as Self
            }

            #[inline(always)]
            fn get(self) -> usize {
                self as usize
            }
        }
    )*};
}

positions!(u32, i64);
