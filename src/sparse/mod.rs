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
#[cfg(feature = "arrow")]
mod renumber;
mod runs;
mod stitch;
mod stream;
mod union;

pub use build::Triplets;
pub use matrix::{Coo, Csr};
pub use pattern::{Pattern, blocks, index_type};
#[cfg(feature = "arrow")]
pub use renumber::{Numbers, renumber};
pub use runs::Runs;
pub use stream::TripletStream;
#[cfg(any(feature = "arrow", test))]
pub use stream::{Batches, TripletSource};
pub use union::union;

/// The integers that patterns hold: `u32` where both dimensions fit, else `i64`.
pub trait Position: bytemuck::Pod + Ord + Send + Sync {
    /// Holds a line of a block, a column and a side, and orders as those three do.
    type Key: bytemuck::Pod + Ord;
    const LAST_KEY: Self::Key;

    fn new(position: usize) -> Self;
    fn get(self) -> usize;
    fn join(line: Self, column: Self, side: bool) -> Self::Key;
    fn split(key: Self::Key) -> (usize, Self, bool);
}

macro_rules! positions {
    ($($I:ty: $Key:ty),*) => {$(
        impl Position for $I {
            type Key = $Key;
            const LAST_KEY: $Key = <$Key>::MAX;

            #[inline(always)]
            fn new(position: usize) -> Self {
                position as Self
            }

            #[inline(always)]
            fn get(self) -> usize {
                self as usize
            }

            #[inline(always)]
            fn join(line: Self, column: Self, side: bool) -> $Key {
                ((line as $Key) << Self::BITS | column as $Key) << 1 | <$Key>::from(side)
            }

            #[inline(always)]
            fn split(key: $Key) -> (usize, Self, bool) {
                ((key >> (Self::BITS + 1)) as usize, (key >> 1) as Self, key & 1 == 1)
            }
        }
    )*};
}

positions!(u32: u64, i64: u128);
