//! A Forth-like language whose stack is an array's dimensions, and the engine that runs it.
//!
//! ```
//! use dimstack::{Array, Program};
//!
//! let program = Program::parse("MAP :sum RET")?;
//! let result = program.run([("x", Array::from_nested(&[[1, 2], [3, 4]])?)])?;
//! assert_eq!(result.into_array()?.to_vec::<i64>()?, [3, 7]);
//! # Ok::<(), dimstack::Error>(())
//! ```
//!
//! [`Program`] parses, checks, runs and emits. [`Array`] holds the data, and [`ReadOptions`] and
//! [`Outputs`] read and write files.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

// Each module uses only those above it.
mod diagnostic;

#[macro_use]
mod kernels;

mod array;

mod sparse;

mod syntax;

mod value;

mod formats;

mod ops;

mod words;

mod ir;

mod check;

mod futhark;

mod graph;

mod schedule;

mod lower;

mod runtime;

mod api;

#[cfg(test)]
mod differential;

pub use api::RunningProgram;
pub use api::{Explanation, Input, Loaded, Options, Program, ReadOptions, translate};
#[cfg(feature = "arrow")]
pub use api::{gram_stream, project_stream};
pub use array::{Array, BitMatrix, ChunkStore, Layout, Nested, Order, Padding, Proxy, ViewMut};
pub use array::{Contents, Location, SyncedArray, Transfer};
pub use check::TraceStep;
pub use diagnostic::{Code, Diagnostic, Error, Label, Result, Span};
pub use formats::{ArrayFile, ChunkDump, DumpFormat, Format, Staged, read_text};
pub use formats::{OutputPath, remove_temporary_files};
pub use futhark::Backend;
pub use futhark::{Translation, TranslationStep};
pub use half::{bf16, f16};
pub use ir::{Example, WordInfo, is_word, vocabulary};
pub use kernels::{Element, ElementType, Number, Scalar};
pub use num_complex::{Complex32, Complex64};
pub use sparse::{Coo, Csr, TripletStream};
pub use syntax::{Dimension, KEYWORDS, Type, is_name};
pub use value::{Outputs, Value};
pub use words::Group;
