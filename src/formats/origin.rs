//! Where a reader's bytes come from.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::is_compressed;
use crate::array::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads};

/// The bytes that one task reads.
pub const PIECE: usize = 1 << 20;

pub enum Origin {
    /// A regular file, and its length.
    File(File, u64),
    Stream(Box<dyn Read + Send>),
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
        let metadata = file.metadata()?;
        Ok(match metadata.is_file() {
            _ if is_compressed(path) => Self::Stream(Box::new(MultiGzDecoder::new(file))),
            true => Self::File(file, metadata.len()),
            false => Self::Stream(Box::new(file)),
        })
    }

    /// All the bytes, as a vector of `u8`.
    pub fn bytes(self, threads: Threads) -> Result<Array> {
        match self {
            Self::File(file, length) => {
                let mut bytes = Array::blank(
                    ElementType::U8,
                    &[usize::try_from(length).unwrap_or(usize::MAX)],
                )?;
                read_at(&file, 0, bytes.storage_mut(), threads)?;
                Ok(bytes)
            }
            other => Ok(Array::vector(read_all(other.stream()?)?)),
        }
    }

    /// The same, for a caller that parses the bytes and then drops them.
    pub fn bytes_briefly(self, threads: Threads) -> Result<Array> {
        #[cfg(target_os = "linux")]
        if let Self::File(file, length) = &self
            && *length < 1 << 30
            && let Some(bytes) =
                super::leased::map(file, 0, ElementType::U8, &[*length as usize], threads)
        {
            return Ok(bytes);
        }
        self.bytes(threads)
    }

    pub fn stream(self) -> Result<Box<dyn Read + Send>> {
        match self {
            Self::File(file, _) => Ok(Box::new(file)),
            Self::Stream(stream) => Ok(stream),
            Self::Folder(_) => Err(Error::new(Code::Io, "it is a folder, not a file")),
        }
    }

    pub fn seekable(self) -> Result<Box<dyn Seekable>> {
        Ok(match self {
            Self::File(file, _) => Box::new(BufReader::new(file)),
            other => Box::new(Cursor::new(read_all(other.stream()?)?)),
        })
    }
}

fn read_all(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

/// Fills `out` from `offset` on.
pub fn read_at(file: &File, offset: u64, out: &mut [u8], threads: Threads) -> io::Result<()> {
    threads.try_each(
        out.chunks_mut(PIECE).enumerate(),
        || (),
        |(), (k, piece)| read_exact_at(file, piece, offset + (k * PIECE) as u64),
    )
}

#[cfg(unix)]
pub fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
pub fn read_exact_at(file: &File, mut out: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !out.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, out, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => (out, offset) = (&mut out[read..], offset + read as u64),
        }
    }
    Ok(())
}

#[cfg(unix)]
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
        (bytes, offset) = (&bytes[written..], offset + written as u64);
    }
    Ok(())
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
