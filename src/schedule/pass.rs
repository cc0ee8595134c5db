//! A pass over blocks: a cut, a schedule for each block, and what becomes of the blocks' results.

use super::Compile;
use crate::array::Dims;
use crate::kernels::{ElementType, Reducer};
use crate::ops::Register;

pub struct Pass {
    pub cut: Cut,
    /// A block's first registers.
    pub captures: Vec<Register>,
    /// Gives a block of each output, and then each running total that the next block goes on from.
    pub blocks: Box<dyn Compile>,
    pub outputs: Vec<PassOutput>,
    /// The words that it computes, for `explain`.
    pub words: String,
}

pub enum Cut {
    /// Boxes, in row-major order. The registers after the captures hold the running totals of the block before.
    Grid(Dims<CutAxis>),
    /// Runs of a stream's rows, with about `entries` entries each. The two registers after the captures hold a
    /// block's values and its pattern.
    Rows { stream: Register, rows: usize, entries: usize, is_last: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct CutAxis {
    pub length: usize,
    /// The length of every block but the last.
    pub extent: usize,
}

pub struct PassOutput {
    pub element: ElementType,
    pub shape: Dims<usize>,
    /// For each of its dimensions, the axis of the cut that runs along it.
    pub axes: Dims<Option<usize>>,
    /// What merges the blocks along the cut's other axes, which are its innermost.
    pub merge: Option<Reducer>,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    Memory(Register),
    /// A temporary file, which the register then holds.
    Scratch(Register),
    Sink(usize),
}

impl Cut {
    pub fn lengths(&self) -> Dims<usize> {
        match self {
            Self::Grid(axes) => axes.iter().map(|axis| axis.length).collect(),
            Self::Rows { rows, .. } => [*rows].into_iter().collect(),
        }
    }
}
