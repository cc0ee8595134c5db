//! Runs a [`Schedule`](crate::schedule::Schedule). It holds the arrays, the threads, the sources and the sinks, and decides nothing.

mod frame;
mod jobs;
mod loops;
mod matrices;
mod observe;
mod passes;
mod patterns;
mod picks;
mod product;
mod settings;
mod sort;
mod steps;
mod tiles;
mod units;
mod update;

pub use frame::{Datum, Frame};
pub use patterns::size_of_pattern;
pub use settings::Settings;
pub use units::preview;

use crate::array::Sink;
use crate::diagnostic::Result;
use crate::schedule::Unit;
use crate::value::Value;

/// For each result, where it is to be written if it is not wanted in memory.
pub type Sinks<'a> = [Option<&'a mut dyn Sink>];

/// One run of a program.
struct Run<'a, 'b> {
    settings: &'a Settings,
    sinks: &'a mut Sinks<'b>,
    /// How many passes are under way.
    passes: usize,
}

/// Runs a program whose inputs are in the first registers of `frame`. A result that has a sink is not returned.
pub fn run(
    program: &Unit,
    mut frame: Frame,
    sinks: &mut Sinks<'_>,
    settings: &Settings,
) -> Result<Vec<Option<Value>>> {
    let schedule = Run { settings, sinks, passes: 0 }.unit(program, &mut frame, None)?;
    Ok(schedule.results.iter().map(|held| Some(frame.value((*held)?))).collect())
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
