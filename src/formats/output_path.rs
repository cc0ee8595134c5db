//! What the path of an output leads to.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::diagnostic::{Code, Error, Result};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Where an output goes, after following links: to a file or a folder that it replaces, or into a stream.
#[derive(Debug)]
pub struct OutputPath {
    /// Absolute, and no link, unless it names an open descriptor.
    pub(super) path: PathBuf,
    /// Of what is there now.
    pub(super) existing: Option<Metadata>,
    is_descriptor: bool,
}

/// Whether a folder lists a process's open descriptors, as `/dev/fd` and `/proc/1/fd` do.
fn lists_descriptors(folder: &Path) -> bool {
    folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"))
}

impl OutputPath {
    /// Looks at `path`, and opens nothing. Its folder must exist.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
                return Err(Error::new(Code::Io, "it is a folder, not a file"));
            };
            let folder = fs::canonicalize(folder)?;
            let is_descriptor = lists_descriptors(&folder);
            path = folder.join(name);
            if let Some(target) = fs::read_link(&path).ok().filter(|_| !is_descriptor) {
                path = folder.join(target);
                continue;
            }
            let existing = match fs::metadata(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound && !is_descriptor => None,
                found => Some(found?),
            };
            return Ok(Self { path, existing, is_descriptor });
        }
        Err(Error::new(Code::Io, "it is a loop of links"))
    }

    /// Whether it is written directly, and not replaced: a pipe, a device, or an open descriptor such as `/dev/stdout`.
    pub fn is_stream(&self) -> bool {
        self.is_descriptor
            || self.existing.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir())
    }

    /// Whether results that go to both would end up in one file, or one within the other. A device such as
    /// `/dev/null` can take any number.
    pub fn overlaps(&self, other: &Self) -> bool {
        #[cfg(unix)]
        if let (Some(own), Some(others)) = (&self.existing, &other.existing) {
            use std::os::unix::fs::{FileTypeExt, MetadataExt};
            if (own.dev(), own.ino()) == (others.dev(), others.ino()) {
                return !own.file_type().is_char_device();
            }
        }
        self.path.starts_with(&other.path) || other.path.starts_with(&self.path)
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().expect("it was joined to a folder")
    }

    /// Opens a stream. One of this process's descriptors is shared and not opened anew, so that the output lands
    /// after what others have written to it, and before what they write next.
    pub(super) fn open_stream(&self) -> io::Result<File> {
        #[cfg(unix)]
        if fs::canonicalize("/dev/fd").is_ok_and(|own| own == self.folder())
            && let Some(number) = self.path.file_name().and_then(|name| name.to_str()?.parse().ok())
        {
            // SAFETY: the descriptor was open when `new` looked at it, and the caller has named it as the place to
            // write to. It is borrowed only to be duplicated.
            let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
            return Ok(descriptor.try_clone_to_owned()?.into());
        }
        File::options().write(true).append(self.is_descriptor).open(&self.path)
    }
}
