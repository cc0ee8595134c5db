//! Output that takes its place only once it is whole.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use tempfile::{Builder, TempPath};

use super::is_compressed;
use crate::diagnostic::{Code, Error, Result};

/// A file that has been written under a temporary name. Dropping it removes it, and leaves whatever
/// is at the destination as it was.
#[derive(Debug)]
#[must_use = "nothing is at the destination until `commit` is called"]
pub struct Staged {
    /// None for a device or a pipe, which is written directly.
    temporary: Option<Temporary>,
    destination: PathBuf,
}

#[derive(Debug)]
enum Temporary {
    File(TempPath),
    #[cfg(feature = "zarr")]
    Folder(tempfile::TempDir),
}

/// A link stays a link, and what it points to is replaced.
fn resolved(path: &Path) -> PathBuf {
    let dangling =
        || fs::read_link(path).map_or_else(|_| path.into(), |target| beside(path).join(target));
    fs::canonicalize(path).unwrap_or_else(|_| dangling())
}

fn beside(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Names a temporary file or folder beside `destination`. Its folder is looked at first, so that an
/// error does not mention the temporary name.
fn builder(destination: &Path) -> Result<Builder<'static, 'static>> {
    fs::metadata(beside(destination))?;
    let mut builder = Builder::new();
    builder.prefix(".dimstack-").suffix(".tmp");
    Ok(builder)
}

/// Exchanges two folders, in one step where the system can.
#[cfg(feature = "zarr")]
fn exchange(new: &Path, old: &Path) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::fs::renameat_with(
        rustix::fs::CWD,
        new,
        rustix::fs::CWD,
        old,
        rustix::fs::RenameFlags::EXCHANGE,
    )
    .is_ok()
    {
        return Ok(());
    }
    let aside = new.with_extension("old");
    fs::rename(old, &aside)?;
    fs::rename(new, old).or_else(|error| fs::rename(&aside, old).and(Err(error)))?;
    fs::rename(aside, new)
}

impl Staged {
    /// An empty folder that will become `path`.
    #[cfg(feature = "zarr")]
    pub(crate) fn create_folder(path: &Path) -> Result<(Self, PathBuf)> {
        let destination = resolved(path);
        let folder = builder(&destination)?.tempdir_in(beside(&destination))?;
        fs::metadata(&destination)
            .map_or(Ok(()), |old| fs::set_permissions(folder.path(), old.permissions()))?;
        let path = folder.path().into();
        Ok((Self { temporary: Some(Temporary::Folder(folder)), destination }, path))
    }

    /// An empty file that will become `path`.
    pub(crate) fn create(path: &Path) -> Result<(Self, File)> {
        let destination = resolved(path);
        let existing = fs::metadata(&destination).ok();
        match &existing {
            Some(metadata) if metadata.is_dir() => {
                return Err(Error::new(Code::Io, "it is a folder, not a file"));
            }
            Some(metadata) if !metadata.is_file() => {
                return Ok((
                    Self { temporary: None, destination },
                    File::options().write(true).open(path)?,
                ));
            }
            // Renaming would replace even a file that may not be written.
            Some(_) => drop(File::options().write(true).open(&destination)?),
            None => {}
        }
        let mut builder = builder(&destination)?;
        #[cfg(unix)]
        builder.permissions(existing.as_ref().map_or(
            std::os::unix::fs::PermissionsExt::from_mode(0o666),
            fs::Metadata::permissions,
        ));
        let (file, temporary) = builder.tempfile_in(beside(&destination))?.into_parts();
        existing.iter().try_for_each(|metadata| file.set_permissions(metadata.permissions()))?;
        Ok((Self { temporary: Some(Temporary::File(temporary)), destination }, file))
    }

    /// Has `write` fill the file that will become `path`, compressed if that ends in `.gz`.
    pub fn write(
        path: &Path,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<Self> {
        let (staged, file) = Self::create(path)?;
        let mut out = BufWriter::with_capacity(1 << 16, file);
        if is_compressed(path) {
            let mut encoder = GzEncoder::new(&mut out, flate2::Compression::fast());
            write(&mut encoder)?;
            encoder.finish()?;
        } else {
            write(&mut out)?;
        }
        out.flush()?;
        Ok(staged)
    }

    /// Renames the file into place.
    pub fn commit(self) -> Result<()> {
        let renamed = match self.temporary {
            None => Ok(()),
            Some(Temporary::File(file)) => {
                file.persist(&self.destination).map_err(|failure| failure.error)
            }
            // The old folder takes the temporary name, and goes with it.
            #[cfg(feature = "zarr")]
            Some(Temporary::Folder(folder)) if self.destination.exists() => {
                exchange(folder.path(), &self.destination)
            }
            #[cfg(feature = "zarr")]
            Some(Temporary::Folder(folder)) => fs::rename(folder.path(), &self.destination),
        };
        renamed.map_err(|error| Error::from(error).within(self.destination.display()))
    }
}
