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
    temporary: Option<TempPath>,
    destination: PathBuf,
}

impl Staged {
    /// An empty file that will become `path`.
    pub(crate) fn create(path: &Path) -> Result<(Self, File)> {
        // A link stays a link, and the file that it points to is replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.into());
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
        let mut builder = Builder::new();
        #[cfg(unix)]
        builder.permissions(existing.as_ref().map_or(
            std::os::unix::fs::PermissionsExt::from_mode(0o666),
            fs::Metadata::permissions,
        ));
        let folder = destination
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        fs::metadata(folder)?;
        let (file, temporary) =
            builder.prefix(".dimstack-").suffix(".tmp").tempfile_in(folder)?.into_parts();
        existing.iter().try_for_each(|metadata| file.set_permissions(metadata.permissions()))?;
        Ok((Self { temporary: Some(temporary), destination }, file))
    }

    /// Has `write` fill the file that will become `path`, compressed if that ends in `.gz`.
    pub(crate) fn write(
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
        let renamed =
            self.temporary.map_or(Ok(()), |temporary| temporary.persist(&self.destination));
        renamed.map_err(|failure| Error::from(failure.error).within(self.destination.display()))
    }
}
