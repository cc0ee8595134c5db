//! From whole-array operations to fused, tiled stages.
//!
//! A [`Graph`] is rewritten as it is built. [`schedule`] then decides which of its nodes are stored,
//! fuses the others into the stages that use them, and cuts each stage into tiles.

mod affine;
mod elementwise;
mod fuse;
mod graph;
mod guards;
mod print;
mod product;
mod program;
mod reduce;
mod stage;
mod tile;
mod views;

pub use affine::{Affine, Index};
pub use fuse::schedule;
pub use graph::{External, Graph, NodeId, Op, Routine};
pub use program::{Instruction, Parameter, Program};
pub use reduce::SHORT_DOT;
pub use stage::{Role, StepKind};
pub use tile::{CACHED, Tiled};

use smallvec::SmallVec;

use crate::array::Dims;
use crate::diagnostic::Site;
use crate::kernels::ElementType;

/// A position in [`Plan::slots`].
pub type SlotId = usize;

/// Jobs to run in order. It can be run again with other sources of the same shapes.
#[derive(Default)]
pub struct Plan {
    pub slots: Vec<Slot>,
    pub jobs: Vec<Job>,
    pub results: Vec<Place>,
}

/// A row-major array in memory: one of the graph's sources, or the result of a job.
pub struct Slot {
    pub node: NodeId,
    pub element: ElementType,
    pub shape: Dims<usize>,
    pub is_source: bool,
    /// The last job that uses it, unless it outlives the plan.
    pub last_use: Option<usize>,
    /// Whether the job that fills it may be skipped.
    pub is_guarded: bool,
}

impl Slot {
    pub fn bytes(&self) -> f64 {
        self.shape.iter().map(|&length| length as f64).product::<f64>() * self.element.size() as f64
    }
}

/// A strided part of a slot.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub slot: SlotId,
    pub offset: isize,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
}

pub struct Job {
    pub work: Work,
    pub reads: SmallVec<[SlotId; 4]>,
    pub writes: SmallVec<[SlotId; 1]>,
    /// A slot of `bool`. The job is skipped unless one of them is true.
    pub only_if: Option<SlotId>,
    pub site: Site,
}

pub enum Work {
    Stage(Tiled),
    Routine(Routine, SmallVec<[Place; 2]>),
}

impl Plan {
    /// The most bytes that jobs' results hold at once, and the first job at which they pass `limit`.
    pub fn peak(&self, limit: f64) -> (f64, Option<&Job>) {
        let (mut held, mut peak, mut culprit) = (0.0, 0.0f64, None);
        let mut is_made = vec![false; self.slots.len()];
        for (number, job) in self.jobs.iter().enumerate() {
            for &slot in &job.writes {
                if !std::mem::replace(&mut is_made[slot], true) {
                    held += self.slots[slot].bytes();
                }
            }
            peak = peak.max(held);
            culprit = culprit.or((held > limit).then_some(job));
            let freed = job
                .reads
                .iter()
                .map(|&slot| &self.slots[slot])
                .filter(|slot| slot.last_use == Some(number));
            held -= freed.map(Slot::bytes).sum::<f64>();
        }
        (peak, culprit)
    }
}
