//! The memory that reading an input may take.

use crate::diagnostic::{Code, Error, Result, byte_size};
use crate::schedule::Target;

/// An input of up to this many bytes is read under any budget.
const ALWAYS_READ: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget(pub Target);

impl Budget {
    /// Refuses an input that takes `bytes` or more to read whole, if that is too much.
    pub fn afford(self, bytes: f64) -> Result<()> {
        let budget = self.0.budget(bytes);
        if bytes <= budget.max(ALWAYS_READ) {
            return Ok(());
        }
        let (bytes, budget) = (byte_size(bytes), byte_size(budget));
        let message =
            format!("reading it needs at least {bytes} of memory, and the budget is {budget}");
        Err(Error::new(Code::Memory, message)
            .help("raise `--memory`, or save it as a plain `.npy` or as `.zarr`, which are read in blocks"))
    }

    /// The bytes that a cache of chunks may hold.
    #[cfg(feature = "zarr")]
    pub fn for_cache(self) -> usize {
        self.0.memory.map_or(usize::MAX, |bytes| bytes as usize / 8).min(16 << 20)
    }
}
