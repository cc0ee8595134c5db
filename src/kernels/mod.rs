//! SIMD loops over blocks of memory. Nothing here knows the language.
//!
//! A [`Kernel`] is one operation, compiled for one element type and one instruction set. It is
//! chosen once, outside every loop, and then called on two-dimensional [`Block`]s.

#[macro_use]
mod element;
#[macro_use]
mod isa;

#[cfg(test)]
mod accuracy;
mod binary;
mod block;
mod cast;
mod combine;
mod complex;
mod copy;
mod crew;
mod elementwise;
mod fold;
mod gather;
mod groups;
mod math;
mod nest;
mod operation;
mod power;
mod scalar;
mod scan;
mod threads;
mod unary;

pub mod bits;
pub mod factor;
pub mod linalg;
pub mod network;
pub mod sort;

pub use binary::Binary;
pub use block::{Block, Kernel, Plane};
pub use cast::{can_cast, next_cast};
pub use combine::Reducer;
pub use complex::two_to_the;
pub use copy::copy;
pub use crew::lock;
pub use element::{Element, ElementType};
pub use fold::rows_as_one;
pub use gather::{gather, iota};
pub use isa::{Isa, prefetch};
pub use nest::{Loop, Nest};
pub use operation::Operation;
pub use scalar::{Number, Scalar};
pub use threads::Threads;
pub use unary::Unary;
