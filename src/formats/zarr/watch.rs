//! Notices that an array's folder has changed since it was opened.
//!
//! Each chunk is opened by its path when it is needed. Without this, a run could add up old chunks and new ones,
//! or take the chunks of a folder that has been moved for ones that were never written.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::diagnostic::Result;
use crate::formats::input_file::{change_time, changed};

/// How many files are looked at on opening, so that a small slice of a huge array stays cheap.
const MOST_LISTED: usize = 1000;

pub struct Watch {
    folder: PathBuf,
    /// The folder's own change time, by which another in its place shows too.
    folder_time: Option<SystemTime>,
    /// Nothing in the folder had changed later than this when it was opened.
    latest: Option<SystemTime>,
}

impl Watch {
    pub fn new(folder: &Path) -> Result<Self> {
        let folder = fs::canonicalize(folder)?;
        let folder_time = change_time(&fs::metadata(&folder)?);
        // The files' own times are better than the clock, which may differ from a file server's.
        let (mut latest, mut listed, mut folders) = (folder_time, 0, vec![folder.clone()]);
        while let Some(next) = folders.pop().filter(|_| listed < MOST_LISTED) {
            for entry in fs::read_dir(next)?.take(MOST_LISTED - listed) {
                let path = entry?.path();
                listed += 1;
                if let Ok(metadata) = fs::metadata(&path) {
                    latest = latest.max(change_time(&metadata));
                    folders.extend(metadata.is_dir().then_some(path));
                }
            }
        }
        if listed == MOST_LISTED {
            latest = latest.max(Some(SystemTime::now()));
        }
        Ok(Self { folder, folder_time, latest })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Call this after reading the file `key`, or finding that there is none. A file that has been deleted shows
    /// in the time of the folder that it was in.
    pub fn require_unchanged(&self, key: &str) -> Result<()> {
        for path in Path::new(key).ancestors() {
            let is_top = path.as_os_str().is_empty();
            let is_unchanged = match fs::metadata(self.folder.join(path)) {
                Ok(metadata) if is_top => change_time(&metadata) == self.folder_time,
                Ok(metadata) => change_time(&metadata) <= self.latest,
                Err(error) if error.kind() == ErrorKind::NotFound => !is_top,
                Err(error) => return Err(error.into()),
            };
            if !is_unchanged {
                return Err(changed());
            }
        }
        Ok(())
    }
}
