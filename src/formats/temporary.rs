//! Temporary files and folders, which are listed so that a process that is told to stop can remove them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock};

use tempfile::Builder;

use crate::kernels::lock;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
/// Held for reading while a temporary file is made or renamed, and for writing once they have been removed.
static ACCESS: RwLock<()> = RwLock::new(());

/// Removes every temporary file and folder of this process, from any thread: outputs that have not taken their
/// place yet, and those of Futhark. Call it only just before the process ends, as on a signal, because a thread
/// that goes on to write an output waits for ever.
pub fn remove_temporary_files() {
    std::mem::forget(ACCESS.write());
    lock(&PATHS).iter().for_each(|path| remove(path));
}

/// Runs `change`, which makes or renames temporary files, either wholly before [`remove_temporary_files`] or never.
/// Calls must not nest.
pub fn uninterrupted<T>(change: impl FnOnce() -> T) -> T {
    let _access = ACCESS.read().unwrap_or_else(PoisonError::into_inner);
    change()
}

/// Nothing more can be done about a path that cannot be removed.
fn remove(path: &Path) {
    // A child process may add a file to a folder while it is being emptied.
    let _ = fs::remove_file(path)
        .or_else(|_| fs::remove_dir_all(path))
        .or_else(|_| fs::remove_dir_all(path));
}

/// A file or a folder with a random name. Whatever has that name is removed when this is dropped.
#[derive(Debug)]
pub struct Temporary(PathBuf);

impl Temporary {
    /// An empty file in `folder`. On Unix, only its owner may read it if it `is_private`.
    pub fn file(folder: &Path, is_private: bool) -> io::Result<(Self, File)> {
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if is_private { 0o600 } else { 0o666 },
        );
        #[cfg(not(unix))]
        let _ = is_private;
        Self::make(folder, |path| options.open(path))
    }

    /// An empty folder in `folder`.
    pub fn folder(folder: &Path, is_private: bool) -> io::Result<Self> {
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, if is_private { 0o700 } else { 0o777 });
        #[cfg(not(unix))]
        let _ = is_private;
        Ok(Self::make(folder, |path| builder.create(path))?.0)
    }

    fn make<T>(folder: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        uninterrupted(|| {
            let mut builder = Builder::new();
            builder.prefix(".dimstack-").suffix(".tmp").disable_cleanup(true);
            let (made, path) = builder.make_in(folder, make)?.into_parts();
            lock(&PATHS).push(path.to_path_buf());
            Ok((Self(path.to_path_buf()), made))
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        lock(&PATHS).retain(|path| *path != self.0);
    }
}
