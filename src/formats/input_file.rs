//! A regular file that gives the bytes it had when it was opened, or an error.
//!
//! Every read names its own position, so any number of threads can share one file. It is never mapped into
//! memory, because another process could then crash this one by cutting the file short.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Threads;

/// The bytes that one task reads.
const PIECE: usize = 1 << 20;

/// When a file's contents or attributes last changed. On Unix this is `ctime`, which no program can set back.
pub fn change_time(metadata: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let (seconds, nanoseconds) = (metadata.ctime().try_into().ok()?, metadata.ctime_nsec());
        SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanoseconds as u32))
    }
    #[cfg(not(unix))]
    metadata.modified().ok()
}

/// Whether an open file may no longer hold what it held `before`.
fn has_changed(before: &Metadata, now: &Metadata) -> bool {
    // Deleting a file, or renaming another over it, moves its change time and leaves its contents.
    #[cfg(unix)]
    let is_relinked = {
        use std::os::unix::fs::MetadataExt;
        before.nlink() != now.nlink()
    };
    #[cfg(not(unix))]
    let is_relinked = false;
    before.len() != now.len()
        || before.modified().ok() != now.modified().ok()
        || (change_time(before) != change_time(now) && !is_relinked)
}

pub fn changed() -> Error {
    Error::new(Code::Io, "it has changed since it was opened")
        .help("run again once nothing is writing to it")
}

#[derive(Clone)]
pub struct InputFile(Arc<(File, Metadata)>);

impl InputFile {
    pub fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self(Arc::new((file, metadata))))
    }

    pub fn length(&self) -> u64 {
        self.0.1.len()
    }

    /// Fills each buffer with the bytes from its offset on.
    pub fn fill<'a>(
        &self,
        buffers: impl IntoIterator<Item = (&'a mut [u8], u64), IntoIter: Send>,
        threads: Threads,
    ) -> Result<()> {
        let (file, opened) = &*self.0;
        let pieces = buffers
            .into_iter()
            .flat_map(|(buffer, offset)| buffer.chunks_mut(PIECE).zip((offset..).step_by(PIECE)));
        let read = threads.try_each(
            pieces,
            || (),
            |(), (piece, offset)| read_exact_at(file, piece, offset),
        );
        // A write moves the file's times before its bytes arrive, so a look afterwards misses none that was read.
        if has_changed(opened, &file.metadata()?) {
            return Err(changed());
        }
        Ok(read?)
    }

    pub fn starts_with(&self, mark: &[u8]) -> Result<bool> {
        let mut start = Vec::new();
        self.cursor(0).take(mark.len() as u64).read_to_end(&mut start)?;
        Ok(start == mark)
    }

    /// A reader with a position of its own. It has no buffer.
    pub fn cursor(&self, position: u64) -> FileCursor {
        FileCursor { file: self.clone(), position }
    }
}

pub struct FileCursor {
    file: InputFile,
    position: u64,
}

impl Read for FileCursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.length().saturating_sub(self.position).min(out.len() as u64);
        let out = &mut out[..count as usize];
        if count > 0 {
            self.file.fill([(out, self.position)], Threads::ONE).map_err(io::Error::other)?;
        }
        self.position += count;
        Ok(count as usize)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.file.length().checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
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
