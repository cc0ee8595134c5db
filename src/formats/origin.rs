//! Where a reader's bytes come from.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::input_file::InputFile;
use super::{Budget, is_compressed};
use crate::array::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads};

pub enum Origin {
    File(InputFile),
    /// A pipe, which may stay open after the data that is wanted.
    Stream(Box<dyn Read + Send>),
    /// The contents of a `.gz` file. Its checksum is compared only when they are read to their end.
    Gzip(Box<dyn Read + Send>),
    Folder(#[cfg_attr(not(feature = "zarr"), expect(dead_code))] PathBuf),
}

pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

impl Origin {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self::Folder(path.into()));
        }
        let file = File::open(path)?;
        let origin = match file.metadata()?.is_file() {
            true => Self::File(InputFile::new(file)?),
            false => Self::Stream(Box::new(file)),
        };
        // pandas' `x.parquet.gz` is plain Parquet, whose pages are compressed.
        if !is_compressed(path) || matches!(&origin, Self::File(file) if file.starts_with(b"PAR1")?)
        {
            return Ok(origin);
        }
        Ok(Self::Gzip(Box::new(MultiGzDecoder::new(origin.stream()?))))
    }

    /// All the bytes, as a vector of `u8`.
    pub fn bytes(self, budget: Budget, threads: Threads) -> Result<Array> {
        let Self::File(file) = self else {
            return Ok(Array::vector(read_all(self.stream()?, budget)?));
        };
        budget.afford(file.length() as f64)?;
        let length = usize::try_from(file.length()).unwrap_or(usize::MAX);
        let mut bytes = Array::blank(ElementType::U8, &[length])?;
        file.fill([(bytes.storage_mut(), 0)], threads)?;
        Ok(bytes)
    }

    pub fn stream(self) -> Result<Box<dyn Read + Send>> {
        match self {
            Self::File(file) => Ok(Box::new(file.cursor(0))),
            Self::Stream(stream) | Self::Gzip(stream) => Ok(stream),
            Self::Folder(_) => Err(Error::new(Code::Io, "it is a folder, not a file")),
        }
    }

    pub fn seekable(self, budget: Budget) -> Result<Box<dyn Seekable>> {
        let Self::File(file) = self else {
            return Ok(Box::new(Cursor::new(read_all(self.stream()?, budget)?)));
        };
        Ok(Box::new(BufReader::new(file.cursor(0))))
    }
}

fn read_all(mut stream: impl Read, budget: Budget) -> Result<Vec<u8>> {
    const PIECE: u64 = 1 << 20;
    let mut bytes = Vec::new();
    while stream.by_ref().take(PIECE).read_to_end(&mut bytes)? as u64 == PIECE {
        budget.afford(bytes.len() as f64)?;
    }
    Ok(bytes)
}

/// Bytes as text: UTF-8, or what a byte-order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A whole text file, such as a program.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let bytes = std::fs::read(path).map_err(|error| Error::from(error).within(path.display()))?;
    Ok(decode(&bytes).into_owned())
}

/// The line and column of a byte, counted from 1.
pub fn locate(text: &[u8], position: usize) -> (usize, usize) {
    let before = &text[..position.min(text.len())];
    let start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |newline| newline + 1);
    let [feeds, returns] = [b'\n', b'\r'].map(|end| memchr::memchr_iter(end, before).count());
    (
        if feeds > 0 { feeds } else { returns } + 1,
        String::from_utf8_lossy(&before[start..]).chars().count() + 1,
    )
}
