mod diagnostic;
#[macro_use]
mod kernels;
mod array;
