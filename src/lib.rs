mod diagnostic;
#[macro_use]
mod kernels;
mod array;
mod syntax;
mod words;
mod ir;
mod check;
mod futhark;
mod value;
mod plan;
mod engine;
