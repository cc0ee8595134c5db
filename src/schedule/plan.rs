//! Dense work in memory: fused stages and routines, and the arrays between them.

use smallvec::SmallVec;

use super::Tiled;
use crate::array::Dims;
use crate::diagnostic::Site;
use crate::graph::NodeId;
use crate::kernels::ElementType;
use crate::ops::{Part, Register, Routine};

/// A position in [`Plan::slots`].
pub type SlotId = usize;

/// Jobs to run in order.
#[derive(Default)]
pub struct Plan {
    pub slots: Vec<Slot>,
    pub jobs: Vec<Job>,
    pub results: Vec<Place>,
    /// The bytes of the budget that it leaves unused, in which more threads may have a routine's workspace.
    pub spare: f64,
}

/// A row-major array in memory: one from a register, or the result of a job.
pub struct Slot {
    pub node: NodeId,
    pub element: ElementType,
    pub shape: Dims<usize>,
    pub source: Option<(Register, Part)>,
    /// The last job that uses it, unless it outlives the plan. If it comes from a register, that is then emptied.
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
    /// The bytes that it needs on the side while it runs, on one thread.
    pub workspace: f64,
    pub site: Site,
}

impl Job {
    /// The slot that it would rather change in place than copy.
    pub fn updates(&self) -> Option<SlotId> {
        if let Work::Routine(Routine::Put(_), places) = &self.work {
            Some(places[0].slot)
        } else {
            None
        }
    }
}

pub enum Work {
    Stage(Tiled),
    Routine(Routine, SmallVec<[Place; 2]>),
}

impl Plan {
    /// The most bytes that its jobs hold at once, and the first job at which they pass `limit`.
    pub fn peak(&self, limit: f64) -> (f64, Option<&Job>) {
        let (mut held, mut peak, mut culprit) = (0.0, 0.0f64, None);
        let mut is_made = vec![false; self.slots.len()];
        for (number, job) in self.jobs.iter().enumerate() {
            for &slot in &job.writes {
                if !std::mem::replace(&mut is_made[slot], true) {
                    held += self.slots[slot].bytes();
                }
            }
            peak = peak.max(held + job.workspace);
            culprit = culprit.or((held + job.workspace > limit).then_some(job));
            let freed = job
                .reads
                .iter()
                .map(|&slot| &self.slots[slot])
                .filter(|slot| slot.source.is_none() && slot.last_use == Some(number));
            held -= freed.map(Slot::bytes).sum::<f64>();
        }
        (peak, culprit)
    }
}
