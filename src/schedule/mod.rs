//! A [`Schedule`]: the steps that run a program, as a value that can be printed, kept and run again.
//!
//! Steps work on numbered registers. Where planning needs a value, such as how many slices a filter keeps, the
//! schedule *observes* it, and the steps after that hold only for the answer that they were compiled for.
//!
//! Dense work is a [`Plan`]: `fuse` decides which nodes of a graph are stored and fuses the others into stages,
//! `tile` cuts each stage up, and `verify` checks the result.

mod budget;
mod calls;
mod cost;
mod fuse;
mod guards;
mod loops;
mod order;
mod pass;
mod pattern;
mod plan;
mod print;
mod print_plan;
mod stage;
mod tile;
mod verify;

use std::sync::{Arc, Mutex};

pub use budget::Target;
pub use calls::{Call, Parameter, TileCalls};
pub use cost::LAST_LEVEL_CACHE;
pub use fuse::plan;
pub use loops::{Collected, Loop};
pub use pass::{Cut, CutAxis, Destination, Pass, PassOutput};
pub use pattern::{Lines, PatternOp, PatternStep};
pub use plan::{Job, Place, Plan, SlotId, Work};
pub use stage::{Role, StatementKind};
pub use tile::Tiled;

use crate::array::{Array, Dims, Region, Stride};
use crate::diagnostic::{Result, Site};
use crate::kernels::{ElementType, Scalar};
use crate::ops::{PatternSize, Register};

#[derive(Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// Where each result ends up, unless it is written to a sink.
    pub results: Vec<Option<Held>>,
    /// In a loop's body: the registers that a round leaves filled, and that the next has no use for.
    pub leftovers: Vec<Register>,
    /// The most bytes that its registers and plans hold at once.
    pub peak: f64,
}

/// A dense array, or the values of a sparse matrix and its pattern.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub array: Register,
    pub pattern: Option<Register>,
}

pub struct Step {
    pub action: Action,
    /// The word that is blamed if it fails.
    pub site: Site,
    /// The bytes in use when it starts, for a step that learns its own needs only as it runs.
    pub held: f64,
    /// Whether it is in a loop and does the same in every round, so that it need only run in the first.
    pub is_invariant: bool,
}

pub enum Action {
    Literal {
        array: Array,
        into: Register,
    },
    /// Runs fused stages and routines, and puts each of the plan's results in a register.
    Compute {
        plan: Plan,
        into: Dims<Register>,
    },
    Pattern(PatternStep),
    /// Reads a region of a file.
    Read {
        file: Register,
        region: Dims<Stride>,
        into: Register,
    },
    /// Writes out a region of a sparse matrix with its zeros.
    Densify {
        matrix: Held,
        region: Dims<Stride>,
        into: Register,
    },
    /// Reads all of a stream. After the `last` reading, it need not be kept.
    Load {
        stream: Register,
        is_last: bool,
        into: Held,
    },
    /// Makes a file of the slices of another at `positions`, which are a vector in memory or in a file.
    Pick {
        file: Register,
        axis: usize,
        positions: Register,
        method: PickMethod,
        into: Register,
    },
    /// Writes a whole result to its sink.
    Write {
        array: Register,
        sink: usize,
    },
    Pass(Pass),
    Loop(Loop),
    /// The schedule ends here if there was no answer.
    Observe {
        question: Question,
        answer: Option<Answer>,
    },
    Free(Vec<Register>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PickMethod {
    /// Slices are read from the old file whenever they are wanted.
    Direct,
    /// They are sorted into a temporary file first, this many at a time. The new file has the picks on top.
    Shuffle { slices: usize },
}

/// What planning needs to know of a value.
#[derive(Clone, Debug)]
pub enum Question {
    /// An array's only element.
    Scalar(Register),
    /// How many elements an array has.
    Length(Register),
    /// How many bits hold the magnitude of each integer of an array.
    Bits(Register),
    /// Whether a vector of positions only rises or only falls.
    IsMonotonic(Register),
    /// The size of the pattern in a register, if there is one.
    Pattern(Register),
    /// The lengths of a pattern's lines.
    Lines(Register),
    /// Whether the last pass found a stream in the order of its rows.
    WasSorted(Register),
    /// Starts a sink, and asks for the shape of the pieces that it writes best.
    Grain { sink: usize, element: ElementType, shape: Dims<usize> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Scalar(Scalar),
    Count(usize),
    Flag(bool),
    Pattern(Option<PatternSize>),
    Lines(Lines),
    Grain(Dims<usize>),
}

/// Answers a compiler's questions.
pub trait Observer {
    /// The answer once `steps`, which are all so far, have run. `None` means that it cannot be had.
    fn observe(&mut self, steps: &[Step], question: &Question) -> Result<Option<Answer>>;
}

/// An observer that has no values to look at.
pub struct Blind;

impl Observer for Blind {
    fn observe(&mut self, _: &[Step], _: &Question) -> Result<Option<Answer>> {
        Ok(None)
    }
}

/// Work that is compiled when it is reached: a program, the body of a loop, or the blocks of a pass.
pub trait Compile: Send + Sync {
    /// The schedule, which depends only on `block` and on the answers. `block` is empty except in a pass.
    fn compile(&self, block: &Region, observer: &mut dyn Observer) -> Result<Schedule>;
}

/// Work that runs more than once, and the schedules that it has had.
pub struct Unit {
    pub source: Box<dyn Compile>,
    /// The latest first. Two of them have the same steps up to the first answer in which they differ.
    pub schedules: Mutex<Vec<Arc<Schedule>>>,
}

impl Unit {
    pub fn new(source: impl Compile + 'static) -> Self {
        Self { source: Box::new(source), schedules: Mutex::default() }
    }
}

impl Schedule {
    /// Its answers, in order.
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.steps.iter().filter_map(|step| {
            if let Action::Observe { answer, .. } = &step.action { answer.as_ref() } else { None }
        })
    }
}

impl Answer {
    pub fn into_scalar(self) -> Option<Scalar> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }

    pub fn into_count(self) -> Option<usize> {
        if let Self::Count(count) = self { Some(count) } else { None }
    }

    pub fn into_pattern(self) -> Option<PatternSize> {
        if let Self::Pattern(size) = self { size } else { None }
    }

    pub fn into_lines(self) -> Option<Lines> {
        if let Self::Lines(lines) = self { Some(lines) } else { None }
    }

    pub fn into_grain(self) -> Option<Dims<usize>> {
        if let Self::Grain(grain) = self { Some(grain) } else { None }
    }
}

impl Held {
    pub fn dense(array: Register) -> Self {
        Self { array, pattern: None }
    }

    pub fn registers(self) -> impl Iterator<Item = Register> {
        std::iter::once(self.array).chain(self.pattern)
    }
}

impl Action {
    /// The registers that it reads.
    pub fn reads(&self) -> Dims<Register> {
        match self {
            Self::Literal { .. } | Self::Free(_) => Dims::new(),
            Self::Compute { plan, .. } => {
                plan.slots.iter().filter_map(|slot| Some(slot.source?.0)).collect()
            }
            Self::Pattern(step) => step
                .patterns
                .iter()
                .map(|pattern| pattern.register)
                .chain(step.arrays.iter().copied())
                .collect(),
            Self::Read { file: register, .. }
            | Self::Load { stream: register, .. }
            | Self::Write { array: register, .. } => [*register].into_iter().collect(),
            Self::Densify { matrix, .. } => matrix.registers().collect(),
            Self::Pick { file, positions, .. } => [*file, *positions].into_iter().collect(),
            Self::Pass(pass) => pass.captures.iter().copied().collect(),
            Self::Loop(Loop { captures, starts, stepped, .. }) => captures
                .iter()
                .copied()
                .chain(starts.iter().chain(stepped).flat_map(|start| start.registers()))
                .collect(),
            Self::Observe { question, .. } => match question {
                Question::Scalar(register)
                | Question::Length(register)
                | Question::Bits(register)
                | Question::IsMonotonic(register)
                | Question::Pattern(register)
                | Question::Lines(register)
                | Question::WasSorted(register) => [*register].into_iter().collect(),
                Question::Grain { .. } => Dims::new(),
            },
        }
    }
}
