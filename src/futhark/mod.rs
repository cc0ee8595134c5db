//! Futhark source: one untyped expression from the tree, or a whole program from the checked values,
//! and the means to compile and run one.

mod compiler;
mod emit;
mod expression;
mod helpers;
mod loops;
mod names;
mod server;
mod translate;
mod updates;

pub use compiler::{Backend, compile};
pub use emit::{Entry, emit};
pub use server::Server;
pub use translate::{Translation, TranslationStep, translate};
