//! The tests that use only what is public. They are one binary, so that they are linked once.

mod accuracy;
mod arrays;
mod budgets;
mod changing_inputs;
mod cli;
mod common;
mod diagnostics;
#[cfg(unix)]
mod docs;
mod examples;
mod formats;
mod futhark;
mod language;
mod large_data;
mod limits;
#[cfg(unix)]
mod outputs;
mod plans;
#[cfg(unix)]
mod signals;
mod sparse;
mod synced;
mod tables;
mod zarr;
