//! A file that a result is written to block by block.

use std::fmt;
use std::path::Path;

use super::staged::Draft;
use super::{Format, OutputPath, Staged, is_compressed, npy};
use crate::array::{Array, Dims, Sink};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads};

/// A `.npy` file or a Zarr array for [`Program::run_into`](crate::Program::run_into). A result that goes
/// there need not fit in memory.
pub struct ArrayFile {
    sink: Box<dyn Sink>,
    draft: Draft,
    name: String,
    /// The elements that have yet to be written, once that is known.
    missing: Option<usize>,
}

impl ArrayFile {
    /// Starts a file that will become `path`, unless that cannot be written in blocks: it has another
    /// format, is compressed, or is a device or a pipe.
    pub fn open(path: impl AsRef<Path>, format: Format) -> Result<Option<Self>> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        let opened = Self::sink(path, format).map_err(|error| error.within(&name))?;
        Ok(opened.map(|(draft, sink)| Self { sink, draft, name, missing: None }))
    }

    fn sink(path: &Path, format: Format) -> Result<Option<(Draft, Box<dyn Sink>)>> {
        let destination = OutputPath::new(path)?;
        if format == Format::Zarr {
            #[cfg(feature = "zarr")]
            return super::zarr::Writer::create(destination)
                .map(|(draft, writer)| Some((draft, Box::new(writer) as _)));
            #[cfg(not(feature = "zarr"))]
            return Err(super::left_out("zarr"));
        }
        if format != Format::Npy || is_compressed(path) || destination.is_stream() {
            return Ok(None);
        }
        let draft = Draft::file(destination)?;
        let writer = npy::Writer { file: draft.handle(), shape: Dims::new(), start: 0 };
        Ok(Some((draft, Box::new(Portable(writer)))))
    }

    /// The file, unless no run has filled it.
    pub fn finish(self) -> Result<Staged> {
        drop(self.sink);
        let finished = match self.missing {
            Some(0) => self.draft.finish(),
            _ => Err(Error::new(Code::Io, "no whole result has been written to it")),
        };
        finished.map_err(|error| error.within(self.name))
    }
}

impl Sink for ArrayFile {
    fn begin(&mut self, element: ElementType, shape: &[usize]) -> Result<Dims<usize>> {
        let grain = self.sink.begin(element, shape).map_err(|error| error.within(&self.name))?;
        self.missing = Some(shape.iter().fold(1, |volume, &length| length.saturating_mul(volume)));
        Ok(grain)
    }

    fn write(&mut self, origin: &[usize], block: &Array, threads: Threads) -> Result<()> {
        self.sink.write(origin, block, threads).map_err(|error| error.within(&self.name))?;
        self.missing = self.missing.and_then(|missing| missing.checked_sub(block.len()));
        Ok(())
    }
}

/// A sink for a format that has only the portable types.
struct Portable<S>(S);

impl<S: Sink> Sink for Portable<S> {
    fn begin(&mut self, element: ElementType, shape: &[usize]) -> Result<Dims<usize>> {
        self.0.begin(element.portable(), shape)
    }

    fn write(&mut self, origin: &[usize], block: &Array, threads: Threads) -> Result<()> {
        self.0.write(origin, &block.converted(block.element().portable())?, threads)
    }
}

impl fmt::Debug for ArrayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ArrayFile").field(&self.name).finish()
    }
}
