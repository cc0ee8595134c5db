//! Arrays as `(array id, chunk id, bytes)` records, for loading into a database.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::staged::Draft;
use super::{OutputPath, Staged};
use crate::array::Array;
use crate::diagnostic::Result;

/// How a record is written. Its bytes are those of [`Array::to_le_bytes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    /// The array id, the chunk id and the number of bytes, each a little-endian `u64`, and then the bytes.
    Binary,
    /// A line with the two ids in decimal and the bytes in hexadecimal, separated by commas.
    HexCsv,
}

/// Writes the chunks of arrays, one array after another, to numbered files of a given size.
///
/// ```
/// use dimstack::{Array, ChunkDump, DumpFormat};
///
/// let folder = tempfile::tempdir()?;
/// let mut dump = ChunkDump::new(folder.path().join("part-"), DumpFormat::HexCsv, 1 << 20);
/// dump.add(7, &Array::from(vec![1u8, 2, 255]), &[2])?;
/// assert_eq!(std::fs::read_to_string(&dump.finish()?[0])?, "7,0,0102\n7,1,ff\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ChunkDump {
    prefix: PathBuf,
    format: DumpFormat,
    file_bytes: u64,
    paths: Vec<PathBuf>,
    full: Vec<Staged>,
    last: Option<OpenFile>,
}

#[derive(Debug)]
struct OpenFile {
    out: BufWriter<Arc<File>>,
    draft: Draft,
    length: u64,
}

impl ChunkDump {
    /// The files are named `prefix`, a number from `00000`, and `.bin` or `.csv`. None is longer than
    /// `file_bytes`, unless one record is.
    pub fn new(prefix: impl Into<PathBuf>, format: DumpFormat, file_bytes: u64) -> Self {
        Self {
            prefix: prefix.into(),
            format,
            file_bytes,
            paths: Vec::new(),
            full: Vec::new(),
            last: None,
        }
    }

    /// Writes a record for each of [`Array::chunks`].
    pub fn add(&mut self, array_id: u64, array: &Array, chunk_shape: &[usize]) -> Result<()> {
        for (chunk_id, chunk) in array.chunks(chunk_shape)? {
            let bytes = chunk.to_le_bytes()?;
            let record = match self.format {
                DumpFormat::Binary => [
                    [array_id, chunk_id, bytes.len() as u64].map(u64::to_le_bytes).as_flattened(),
                    &bytes,
                ]
                .concat(),
                DumpFormat::HexCsv => {
                    let digits = bytes
                        .iter()
                        .flat_map(|byte| [byte >> 4, byte & 15])
                        .map(|digit| b"0123456789abcdef"[usize::from(digit)]);
                    format!("{array_id},{chunk_id},").bytes().chain(digits).chain([b'\n']).collect()
                }
            };
            let length = record.len() as u64;
            if self.last.as_ref().is_some_and(|last| last.length + length > self.file_bytes) {
                self.close_last()?;
            }
            let last = self.last.take().map_or_else(|| self.open_next(), Ok)?;
            let last = self.last.insert(last);
            last.out.write_all(&record)?;
            last.length += length;
        }
        Ok(())
    }

    fn open_next(&mut self) -> Result<OpenFile> {
        let mut path = self.prefix.clone().into_os_string();
        let extension = if self.format == DumpFormat::Binary { "bin" } else { "csv" };
        path.push(format!("{:05}.{extension}", self.paths.len()));
        let draft = OutputPath::new(&path)
            .and_then(Draft::file)
            .map_err(|error| error.within(path.display()))?;
        self.paths.push(path.into());
        Ok(OpenFile { out: BufWriter::new(draft.handle()), draft, length: 0 })
    }

    fn close_last(&mut self) -> Result<()> {
        if let Some(OpenFile { mut out, draft, .. }) = self.last.take() {
            out.flush()?;
            drop(out);
            self.full.push(draft.finish()?);
        }
        Ok(())
    }

    /// Puts the files in place, and returns their paths.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.close_last()?;
        Staged::commit_all(self.full).map(|()| self.paths)
    }
}
