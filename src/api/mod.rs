//! What the library offers: programs, and the methods of arrays that are programs underneath.

mod arithmetic;
mod files;
mod input;
mod last_run;
mod options;
mod program;
mod running;
mod sparse;
#[cfg(feature = "arrow")]
mod streams;

pub use files::{Loaded, ReadOptions};
pub use input::Input;
pub use options::Options;
pub use program::{Explanation, Program, translate};
pub use running::RunningProgram;
#[cfg(feature = "arrow")]
pub use streams::{gram_stream, project_stream};
