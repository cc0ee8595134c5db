//! What a run may use.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::running::Futhark;
use crate::futhark::Backend;
use crate::kernels::Threads;
use crate::runtime::Settings;

/// The options of a run. By default it uses every core, and most of the memory that the process may.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) settings: Settings,
    pub(crate) futhark: Option<Arc<Futhark>>,
}

impl Options {
    /// Works on this many threads. Results are the same to the bit with any number.
    #[must_use]
    pub fn threads(mut self, count: NonZeroUsize) -> Self {
        self.settings.threads = Threads::new(Some(count));
        self
    }

    /// Holds at most about this many bytes of arrays. A job that needs more is refused.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.settings.target.memory = Some(bytes);
        self
    }

    /// Runs through the Futhark compiler on the `PATH`. These options and their clones keep the last few
    /// programs running, so a [`SyncedArray`](crate::SyncedArray) is uploaded only when it has changed.
    #[must_use]
    pub fn futhark(mut self, backend: Backend) -> Self {
        self.futhark = Some(Arc::new(Futhark::new(backend)));
        self
    }

    /// Calls `report` with the work done and the work in all, during each streamed pass and each loop.
    #[must_use]
    pub fn progress(mut self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.settings.progress = Some(Arc::new(report));
        self
    }

    /// Stops the run with an error soon after `flag` is set.
    #[must_use]
    pub fn interrupt(mut self, flag: Arc<AtomicBool>) -> Self {
        self.settings.interrupt = Some(flag);
        self
    }
}
