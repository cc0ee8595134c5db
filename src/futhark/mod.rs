//! Futhark source: one untyped expression from the tree, or a whole program from the checked values.

mod emit;
mod expression;
mod helpers;
mod names;
mod translate;

pub use emit::emit;
pub use translate::{Translation, TranslationStep, translate};
