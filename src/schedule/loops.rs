//! A loop: what it carries from round to round, what it steps through, and what it collects.

use super::{Held, Unit};
use crate::array::Dims;
use crate::kernels::ElementType;
use crate::ops::Register;

pub struct Loop {
    pub rounds: usize,
    /// The body's first registers. Each carried value has the next two, for its array and its pattern, and then
    /// each stepped array has one for its slice.
    pub captures: Vec<Register>,
    pub starts: Vec<Held>,
    /// The registers of starts that nothing needs afterwards. They are emptied, so that updates need not copy.
    pub spent: Vec<Register>,
    /// Arrays, sparse matrices or files, each with a slice for every round.
    pub stepped: Vec<Held>,
    /// How many rounds' slices are read, or written to a temporary file, at once.
    pub batch: usize,
    /// Gives the next round's values, then those to collect, and then the condition if the loop has one.
    pub body: Unit,
    pub finals: Vec<Held>,
    pub collected: Vec<Collected>,
    /// Gets the number of rounds that ran, if the loop collects and may stop early.
    pub count: Option<Register>,
}

/// A value of every round, with the rounds as the top dimension.
#[derive(Clone)]
pub struct Collected {
    pub element: ElementType,
    /// That of one round's value.
    pub shape: Dims<usize>,
    /// Whether it goes to a temporary file, which has room for all rounds. In memory it has just those that ran.
    pub is_spilled: bool,
    pub into: Register,
}

impl Collected {
    /// The shape of the values of this many rounds.
    pub fn shape_of(&self, rounds: usize) -> Dims<usize> {
        std::iter::once(rounds).chain(self.shape.iter().copied()).collect()
    }
}
