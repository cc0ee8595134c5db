//! Output that takes its place only once it is whole.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use flate2::write::GzEncoder;

use super::temporary::{Temporary, uninterrupted};
use super::{OutputPath, is_compressed};
use crate::diagnostic::{Code, Error, Result};

/// A file that has been written under a temporary name. Dropping it removes it, and leaves whatever
/// is at the destination as it was.
#[derive(Debug)]
#[must_use = "nothing is at the destination until `commit` is called"]
pub struct Staged {
    /// None for a stream, which is written directly.
    temporary: Option<Temporary>,
    destination: OutputPath,
}

impl Staged {
    /// Has `write` fill the file that will become `path`, compressed if that ends in `.gz`.
    pub fn write(
        path: &Path,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<Self> {
        Self::write_plain(path, |out| {
            if !is_compressed(path) {
                return write(out);
            }
            let mut encoder = GzEncoder::new(out, flate2::Compression::fast());
            write(&mut encoder)?;
            Ok(encoder.try_finish()?)
        })
    }

    /// The same without compression.
    pub(super) fn write_plain(
        path: &Path,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<Self> {
        let draft = Draft::file(OutputPath::new(path)?)?;
        let mut out = BufWriter::with_capacity(1 << 16, draft.handle());
        write(&mut out)?;
        out.flush()?;
        drop(out);
        draft.finish()
    }

    /// Renames the file into place.
    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self])
    }

    /// Renames several files into place. [`remove_temporary_files`](crate::remove_temporary_files) never comes
    /// between two of them.
    pub fn commit_all(files: Vec<Self>) -> Result<()> {
        let rename = |Self { temporary, destination: OutputPath { path, .. } }: &Self| {
            let renamed = match temporary.as_ref().map(Temporary::path) {
                None => Ok(()),
                // The old folder takes the temporary name, and goes with it.
                Some(new) if new.is_dir() && path.exists() => exchange(new, path),
                Some(new) => fs::rename(new, path),
            };
            renamed.map_err(|error| Error::from(error).within(path.display()))
        };
        uninterrupted(|| files.iter().try_for_each(rename))
    }
}

/// Exchanges two folders, in one step where the system can.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    let aside = new.with_extension("old");
    fs::rename(old, &aside)?;
    fs::rename(new, old).or_else(|error| fs::rename(&aside, old).and(Err(error)))?;
    fs::rename(aside, new)
}

/// An output that is still being written.
#[derive(Debug)]
pub(super) struct Draft {
    staged: Staged,
    /// None for a folder.
    file: Option<Arc<File>>,
}

impl Draft {
    /// An empty file that will take the place of `destination`, or that itself if it is a stream.
    pub fn file(destination: OutputPath) -> Result<Self> {
        let (temporary, file) = match &destination.existing {
            _ if destination.is_stream() => (None, destination.open_stream()?),
            Some(old) if old.is_dir() => {
                return Err(Error::new(Code::Io, "it is a folder, not a file"));
            }
            existing => {
                if existing.is_some() {
                    // Renaming would replace even a file that may not be written.
                    File::options().write(true).open(&destination.path)?;
                }
                let (temporary, file) = Temporary::file(destination.folder(), existing.is_some())?;
                (Some(temporary), file)
            }
        };
        Ok(Self { staged: Staged { temporary, destination }, file: Some(file.into()) })
    }

    /// An empty folder that will take the place of `destination`, and its path until then.
    #[cfg(feature = "zarr")]
    pub fn folder(destination: OutputPath) -> Result<(Self, std::path::PathBuf)> {
        let temporary = Temporary::folder(destination.folder(), destination.existing.is_some())?;
        let path = temporary.path().into();
        Ok((Self { staged: Staged { temporary: Some(temporary), destination }, file: None }, path))
    }

    /// The file to write to. It must be dropped before [`Draft::finish`].
    pub fn handle(&self) -> Arc<File> {
        self.file.clone().expect("a folder is written by its path")
    }

    /// Closes the output. If it is to replace another, it gets that one's owner and permissions and is synced to
    /// the disk, so that a loss of power leaves one or the other whole.
    pub fn finish(self) -> Result<Staged> {
        let Self { staged, file } = self;
        let file = file.map(|file| Arc::into_inner(file).expect("every handle has been dropped"));
        if let (Some(new), Some(old)) = (&staged.temporary, &staged.destination.existing) {
            let replace =
                |new: &File| copy_access(&staged.destination.path, old, new).and(new.sync_all());
            match &file {
                Some(file) => replace(file)?,
                // Windows cannot open a folder as a file.
                None if cfg!(windows) => {}
                None => finish_contents(new.path(), old).and(replace(&File::open(new.path())?))?,
            }
        }
        file.map_or(Ok(()), close)?;
        Ok(staged)
    }
}

/// Gives all that is in a folder the owner of `old`, and syncs the folders in it. `zarrs` has synced the files.
fn finish_contents(folder: &Path, old: &Metadata) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let opened = File::open(entry.path())?;
        if entry.file_type()?.is_dir() {
            finish_contents(&entry.path(), old)?;
            opened.sync_all()?;
        }
        copy_owner(old, &opened);
    }
    Ok(())
}

/// Says whether `new` now has the group of `old`. Only the superuser may give a file to another user, or to a group
/// that it is not in.
#[cfg(unix)]
fn copy_owner(old: &Metadata, new: &File) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};
    [Some(old.uid()), None].into_iter().any(|user| fchown(new, user, Some(old.gid())).is_ok())
}

#[cfg(not(unix))]
fn copy_owner(_: &Metadata, _: &File) -> bool {
    true
}

/// Gives `new` the owner, the permissions and, on Linux, the access control list of the file that it replaces.
fn copy_access(old_path: &Path, old: &Metadata, new: &File) -> io::Result<()> {
    let has_group = copy_owner(old, new);
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{XattrFlags, fsetxattr, getxattr};
        const ACL: &str = "system.posix_acl_access";
        let mut list = vec![0; 1 << 16];
        if let Ok(length) = getxattr(old_path, ACL, &mut list[..]) {
            fsetxattr(new, ACL, &list[..length], XattrFlags::empty())?;
        }
    }
    #[cfg(unix)]
    if !has_group {
        // Another group gets no more than everybody does.
        use std::os::unix::fs::PermissionsExt;
        let mode = old.permissions().mode();
        return new.set_permissions(PermissionsExt::from_mode(mode & (!0o070 | mode << 3)));
    }
    let _ = (old_path, has_group);
    new.set_permissions(old.permissions())
}

/// Dropping a file ignores the error of `close`, where a network file system reports a full disk or quota.
#[cfg(unix)]
fn close(file: File) -> io::Result<()> {
    // SAFETY: the file gives up its descriptor, so that is open and nothing else closes it.
    match unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Windows reports every error when the bytes are written.
#[cfg(not(unix))]
fn close(_: File) -> io::Result<()> {
    Ok(())
}
