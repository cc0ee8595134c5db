//! Joins the results of blocks whose sizes are known only once they are done, without a second pass.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// Hands each block, in order, the next part of `N` outputs.
pub(super) struct Stitcher<'a, const N: usize> {
    turn: AtomicUsize,
    /// The entries so far, and what is left of each output.
    rest: Mutex<(usize, [&'a mut [u8]; N])>,
}

impl<'a, const N: usize> Stitcher<'a, N> {
    pub fn new(outputs: [&'a mut [u8]; N]) -> Self {
        Self { turn: AtomicUsize::new(0), rest: Mutex::new((0, outputs)) }
    }

    /// Appends the entries of block number `block`, and makes `ends`, the ends of its lines, count from
    /// the start of the outputs. Blocks must be started in order, so that none waits for long.
    pub fn append(&self, block: usize, ends: &mut [i64], parts: [&[u8]; N]) {
        while self.turn.load(Ordering::Acquire) != block {
            std::thread::yield_now();
        }
        let mut rest = self.rest.lock().unwrap_or_else(PoisonError::into_inner);
        let start = rest.0 as i64;
        rest.0 += ends.last().map_or(0, |&count| count as usize);
        let places: [&mut [u8]; N] =
            std::array::from_fn(|k| rest.1[k].split_off_mut(..parts[k].len()).unwrap_or_default());
        drop(rest);
        self.turn.store(block + 1, Ordering::Release);
        places.into_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
        ends.iter_mut().for_each(|end| *end += start);
    }
}
