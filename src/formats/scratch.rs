//! Temporary files for what does not fit in memory. They have no name, so they go when the process does.

use std::fs::File;
use std::sync::Arc;

use super::input_file::{InputFile, read_exact_at};
use super::npy::{self, Header, write_all_at};
use crate::array::{Array, Dims, Layout, Order, Sink, Source};
use crate::diagnostic::{Error, Result};
use crate::kernels::{ElementType, Threads};

fn blame(error: impl Into<Error>) -> Error {
    let error =
        error.into().within(format!("a temporary file in {}", std::env::temp_dir().display()));
    error.help("raise `--memory`, or set `TMPDIR` to a folder with more room")
}

/// Bytes that any thread can read and write at any offset.
pub struct ScratchFile(Arc<File>);

impl ScratchFile {
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(tempfile::tempfile().map_err(blame)?)))
    }

    pub fn read(&self, out: &mut [u8], offset: usize) -> Result<()> {
        read_exact_at(&self.0, out, offset as u64).map_err(blame)
    }

    pub fn write(&self, bytes: &[u8], offset: usize) -> Result<()> {
        write_all_at(&self.0, bytes, offset as u64).map_err(blame)
    }
}

/// A row-major array that is written a box at a time, and then read.
pub struct ScratchArray {
    writer: npy::Writer,
    element: ElementType,
}

impl ScratchArray {
    pub fn new(element: ElementType, shape: &[usize]) -> Result<Self> {
        let file = ScratchFile::new()?;
        let bytes = Layout::checked(shape, Order::RowMajor)?.len() as f64 * element.size() as f64;
        npy::require_space(&file.0, bytes).map_err(blame)?;
        file.0.set_len(bytes as u64).map_err(blame)?;
        Ok(Self::of(file, element, shape))
    }

    /// The array whose elements are, or will be, the bytes of `file`.
    pub fn of(file: ScratchFile, element: ElementType, shape: &[usize]) -> Self {
        Self { writer: npy::Writer { file: file.0, shape: shape.into(), start: 0 }, element }
    }

    /// The shapes of the pieces in which such an array is best read, and written.
    pub fn grains(element: ElementType, shape: &[usize]) -> [Dims<usize>; 2] {
        npy::grains(element, shape)
    }

    pub fn write(&mut self, origin: &[usize], block: &Array, threads: Threads) -> Result<()> {
        self.writer.write(origin, block, threads).map_err(blame)
    }

    pub fn finish(self) -> Result<Arc<dyn Source>> {
        let layout = Layout::checked(&self.writer.shape, Order::RowMajor)?;
        let file = self.writer.file.try_clone().and_then(InputFile::new).map_err(blame)?;
        let header = Header { element: self.element, layout, is_swapped: false, length: 0 };
        npy::source(file, header, self.writer.shape, "a temporary file".into())
    }
}
