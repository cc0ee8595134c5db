//! Runs a checked program.
//!
//! `lift` turns its values into a graph of whole-array operations. `evaluate` has parts of that graph
//! planned whenever a result, a length or a loop needs them, and `execute` runs the plans.

mod blocks;
mod budget;
mod evaluate;
mod execute;
mod lift;
mod matrices;
mod mean;
mod product;
mod replay;
mod rounds;
mod sort;
mod sparse;
mod tiles;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

pub use lift::{Sinks, describe, run};
pub use replay::Replay;

use crate::diagnostic::{Code, Error, Result, Site, byte_size};
use crate::kernels::{Isa, Threads};

/// What a run may use.
#[derive(Clone)]
pub struct Settings {
    pub threads: Threads,
    pub isa: Isa,
    /// The budget in bytes, if it is not the default.
    pub memory: Option<u64>,
    pub interrupt: Option<Arc<AtomicBool>>,
    /// Is told how much of a long pass or loop is done, and how much there is.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Off only in tests, which compare the results of both settings.
    pub optimises: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: Threads::new(None),
            isa: Isa::best(),
            memory: None,
            interrupt: None,
            progress: None,
            optimises: true,
        }
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("threads", &self.threads.count())
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}

impl Settings {
    pub fn report(&self, done: usize, total: usize) {
        self.progress.iter().for_each(|progress| progress(done as u64, total as u64));
    }

    /// The budget. The system is asked only when `wanted` bytes could pass its answer.
    pub fn budget(&self, wanted: f64) -> f64 {
        const SURELY_THERE: f64 = (32 << 20) as f64;
        static DEFAULT: LazyLock<f64> = LazyLock::new(budget::default_budget);
        match self.memory {
            Some(bytes) => bytes as f64,
            None if wanted <= SURELY_THERE => SURELY_THERE,
            None => *DEFAULT,
        }
    }

    /// Refuses work that needs more than the budget.
    pub fn afford(&self, bytes: f64, site: &Site) -> Result<()> {
        let budget = self.budget(bytes);
        if bytes <= budget {
            return Ok(());
        }
        let needs = format!(
            "needs {} of memory, and the budget is {}",
            byte_size(bytes),
            byte_size(budget)
        );
        Err(match site.word() {
            "" => Error::new(Code::Memory, format!("the result {needs}")),
            _ => site.error(Code::Memory, needs, "here"),
        })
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

/// An address that tasks on several threads use, each for its own part of the memory there.
#[derive(Clone, Copy)]
struct Address(*mut u8);

// SAFETY: an address is only a number. Each use of it says why no other thread is in the way.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// The address `elements` of `size` bytes further on.
    fn plus(self, elements: isize, size: usize) -> *mut u8 {
        self.0.wrapping_offset(elements.wrapping_mul(size as isize))
    }
}
