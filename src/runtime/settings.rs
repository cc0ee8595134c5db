//! What a run may use, and how it is watched and stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Threads;
use crate::schedule::Target;

/// What a run may use.
#[derive(Clone)]
pub struct Settings {
    pub threads: Threads,
    pub target: Target,
    pub interrupt: Option<Arc<AtomicBool>>,
    /// Is told how much of a long pass or loop is done, and how much there is.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: Threads::new(None),
            target: Target::default(),
            interrupt: None,
            progress: None,
        }
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("threads", &self.threads.count())
            .field("memory", &self.target.memory)
            .finish_non_exhaustive()
    }
}

impl Settings {
    pub fn report(&self, done: usize, total: usize) {
        self.progress.iter().for_each(|progress| progress(done as u64, total as u64));
    }

    pub fn check_interrupt(&self) -> Result<()> {
        match &self.interrupt {
            Some(flag) if flag.load(Ordering::Relaxed) => {
                Err(Error::new(Code::Interrupted, "the run was interrupted"))
            }
            _ => Ok(()),
        }
    }
}
