//! A stage: operations that share a set of axes and run together, a tile at a time.

use smallvec::SmallVec;

use super::guards::guards;
use super::{Affine, SlotId};
use crate::array::Dims;
use crate::diagnostic::Site;
use crate::kernels::{ElementType, Operation, Reducer, Scalar};

/// A set of a stage's axes, as bits.
pub type Axes = u64;

pub fn members(axes: Axes) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(axes), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A dimension of the results.
    Kept,
    /// Reduced or scanned from one tile to the next.
    Folded,
    /// Reduced within each tile.
    Inner,
}

/// No axis has length 1, except one that has been merged into another and is no longer used.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub length: usize,
    pub role: Role,
    /// Whether every tile must span it.
    pub whole: bool,
}

/// Where in a slot a step reads or writes, as a function of the axes.
#[derive(Clone, Debug)]
pub struct Access {
    pub slot: SlotId,
    pub position: Affine,
}

#[derive(Clone, Debug)]
pub enum StepKind {
    Constant(Scalar),
    /// The access's position itself.
    Iota,
    Load,
    /// A load from this stride times the argument further on.
    Gather(isize),
    Apply(Operation),
    Reduce(Reducer, Axes),
    /// The access is to the sums so far.
    RunningSum,
    Store,
    /// Reduces the folded axes into the access.
    Accumulate(Reducer),
    /// The same, this stride times the second argument further on.
    Scatter(Reducer, isize),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    /// Earlier steps.
    pub args: SmallVec<[usize; 3]>,
    pub access: Option<Access>,
    pub element: ElementType,
    /// The axes along which its value changes. It is computed just once along the others.
    pub varies: Axes,
    /// An earlier step that gives one `bool` for the tile. This one is skipped unless that is true.
    pub only_if: Option<usize>,
    pub site: Site,
}

impl Step {
    pub fn stride(&self, axis: usize) -> isize {
        self.access.as_ref().map_or(0, |access| access.position.coefficient(axis))
    }

    /// Whether it adds to totals that must start from the reducer's identity.
    pub fn reducer_across_tiles(&self) -> Option<Reducer> {
        match self.kind {
            StepKind::Accumulate(reducer) | StepKind::Scatter(reducer, _) => Some(reducer),
            StepKind::RunningSum => Some(Reducer::Sum),
            _ => None,
        }
    }

    pub fn writes(&self) -> bool {
        self.reducer_across_tiles().is_some() || matches!(self.kind, StepKind::Store)
    }

    /// The memory that it uses, if any.
    pub fn memory(&self) -> Option<&Access> {
        self.access.as_ref().filter(|_| !matches!(self.kind, StepKind::Iota))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub axes: Dims<Axis>,
    pub steps: Vec<Step>,
}

impl Stage {
    pub fn those(&self, wanted: impl Fn(&Axis) -> bool) -> Axes {
        (0..self.axes.len())
            .filter(|&k| self.axes[k].length > 1 && wanted(&self.axes[k]))
            .fold(0, |axes, k| axes | 1 << k)
    }

    pub fn volume(&self, axes: Axes) -> f64 {
        members(axes).map(|axis| self.axes[axis].length as f64).product()
    }

    /// Works out along which axes each step varies.
    pub fn settle(&mut self) {
        let outer = self.those(|axis| axis.role != Role::Inner);
        for k in 0..self.steps.len() {
            let step = &self.steps[k];
            let own = step.access.as_ref().map_or(0, |access| access.position.axes());
            let varies = step.args.iter().fold(own, |varies, &arg| varies | self.steps[arg].varies);
            self.steps[k].varies = match step.kind {
                StepKind::Reduce(_, reduced) => varies & !reduced,
                _ if step.writes() => outer,
                _ => varies,
            };
        }
    }

    /// Lets a tile skip the careful side of each `Refine` whose condition is false all over it.
    pub fn add_guards(&mut self) {
        let is_refine = |step: &Step| matches!(step.kind, StepKind::Apply(Operation::Refine));
        if !self.steps.iter().any(is_refine) {
            return;
        }
        let old = std::mem::take(&mut self.steps);
        let results = (0..old.len()).filter(|&k| old[k].writes());
        let guards = guards(results, |k| (&old[k].args[..], is_refine(&old[k])));
        let mut positions = Vec::with_capacity(old.len());
        for (k, step) in old.iter().enumerate() {
            positions.push(self.steps.len());
            // The test of a condition directly follows it.
            let only_if = guards.get(&k).map(|&condition| positions[condition] + 1);
            let args = step.args.iter().map(|&arg| positions[arg]).collect();
            self.steps.push(Step { args, only_if, ..step.clone() });
            if guards.values().any(|&condition| condition == k) {
                let (kind, args) = (
                    StepKind::Reduce(Reducer::Max, step.varies),
                    smallvec::smallvec![positions[k]],
                );
                self.steps.push(Step { kind, args, access: None, varies: 0, ..step.clone() });
            }
        }
    }

    /// Joins each pair of axes that every step walks as if they were one.
    pub fn merge_axes(&mut self) {
        let count = self.axes.len();
        let pairs = || (0..count).flat_map(|outer| (0..count).map(move |inner| (outer, inner)));
        while let Some((outer, inner)) =
            pairs().find(|&(outer, inner)| self.can_merge(outer, inner))
        {
            self.axes[inner].length *= std::mem::replace(&mut self.axes[outer].length, 1);
            for step in &mut self.steps {
                step.varies &= !(1 << outer);
                step.access
                    .iter_mut()
                    .for_each(|access| access.position.terms.retain(|term| term.0 != outer));
                if let StepKind::Reduce(_, reduced) = &mut step.kind {
                    *reduced &= !(1 << outer);
                }
            }
        }
    }

    fn can_merge(&self, outer: usize, inner: usize) -> bool {
        let (a, b) = (self.axes[outer], self.axes[inner]);
        let together = |axes: Axes| (axes >> outer & 1) == (axes >> inner & 1);
        outer != inner
            && a.length > 1
            && b.length > 1
            && (a.role, a.whole) == (b.role, b.whole)
            && self.steps.iter().all(|step| {
                let reduced =
                    if let StepKind::Reduce(_, reduced) = step.kind { reduced } else { 0 };
                together(step.varies)
                    && together(reduced)
                    && Some(step.stride(outer)) == step.stride(inner).checked_mul(b.length as isize)
            })
    }
}
