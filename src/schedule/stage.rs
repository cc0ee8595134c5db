//! A stage: operations that share a set of axes and run together, a tile at a time.

use smallvec::SmallVec;

use super::SlotId;
use super::guards::guards;
use crate::array::Dims;
use crate::diagnostic::Site;
use crate::graph::Bounds;
use crate::kernels::{ElementType, Operation, Reducer, Scalar};
use crate::ops::Affine;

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

/// Where in a slot a statement reads or writes, as a function of the axes.
#[derive(Clone, Debug)]
pub struct Access {
    pub slot: SlotId,
    pub position: Affine,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Constant(Scalar),
    /// The access's position itself.
    Iota,
    Load,
    /// Loads from `position + stride * index`, where the index is the argument.
    Gather(isize),
    Apply(Operation),
    Reduce(Reducer, Axes),
    /// Running totals along the folded axes. The access is to the totals so far.
    Scan(Reducer),
    Store,
    /// Reduces the folded axes into the access.
    Accumulate(Reducer),
    /// Reduces into the access at `position + stride * label`, where the label is the second argument.
    Scatter(Reducer, isize),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    /// Earlier statements.
    pub args: SmallVec<[usize; 3]>,
    pub access: Option<Access>,
    pub element: ElementType,
    /// For whole numbers, the least and the greatest that it can give.
    pub bounds: Option<Bounds>,
    /// The axes along which its value changes. It is computed just once along the others.
    pub varies: Axes,
    /// An earlier statement that gives one `bool` for the tile. This one is skipped unless that is true.
    pub only_if: Option<usize>,
    pub site: Site,
}

impl Statement {
    pub fn stride(&self, axis: usize) -> isize {
        self.access.as_ref().map_or(0, |access| access.position.coefficient(axis))
    }

    /// Whether it adds to totals that must start from the reducer's identity.
    pub fn reducer_across_tiles(&self) -> Option<Reducer> {
        match self.kind {
            StatementKind::Accumulate(reducer)
            | StatementKind::Scatter(reducer, _)
            | StatementKind::Scan(reducer) => Some(reducer),
            StatementKind::Constant(_)
            | StatementKind::Iota
            | StatementKind::Load
            | StatementKind::Gather(_)
            | StatementKind::Apply(_)
            | StatementKind::Reduce(..)
            | StatementKind::Store => None,
        }
    }

    pub fn writes(&self) -> bool {
        self.reducer_across_tiles().is_some() || matches!(self.kind, StatementKind::Store)
    }

    /// The memory that it uses, if any.
    pub fn memory(&self) -> Option<&Access> {
        self.access.as_ref().filter(|_| !matches!(self.kind, StatementKind::Iota))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub axes: Dims<Axis>,
    pub statements: Vec<Statement>,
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

    /// Works out along which axes each statement varies.
    pub fn settle(&mut self) {
        let outer = self.those(|axis| axis.role != Role::Inner);
        for k in 0..self.statements.len() {
            let statement = &self.statements[k];
            let own = statement.access.as_ref().map_or(0, |access| access.position.axes());
            let varies = statement
                .args
                .iter()
                .fold(own, |varies, &arg| varies | self.statements[arg].varies);
            self.statements[k].varies = match statement.kind {
                StatementKind::Reduce(_, reduced) => varies & !reduced,
                _ if statement.writes() => outer,
                _ => varies,
            };
        }
    }

    /// Whether statement `k` tests a condition over the tile, for others that may be skipped.
    pub fn is_test(&self, k: usize) -> bool {
        self.statements[k].varies == 0
            && self.statements.iter().any(|statement| statement.only_if == Some(k))
    }

    /// Lets a tile skip the careful side of each `Refine` whose condition is false all over it.
    pub fn add_guards(&mut self) {
        let is_refine = |statement: &Statement| {
            matches!(statement.kind, StatementKind::Apply(Operation::Refine))
        };
        if !self.statements.iter().any(is_refine) {
            return;
        }
        let old = std::mem::take(&mut self.statements);
        let results = (0..old.len()).filter(|&k| old[k].writes());
        let guards = guards(results, |k| (&old[k].args[..], is_refine(&old[k])));
        let mut positions = Vec::with_capacity(old.len());
        for (k, statement) in old.iter().enumerate() {
            positions.push(self.statements.len());
            // The test of a condition directly follows it.
            let only_if = guards.get(&k).map(|&condition| positions[condition] + 1);
            let args = statement.args.iter().map(|&arg| positions[arg]).collect();
            self.statements.push(Statement { args, only_if, ..statement.clone() });
            if guards.values().any(|&condition| condition == k) {
                let (kind, args) = (
                    StatementKind::Reduce(Reducer::Max, statement.varies),
                    smallvec::smallvec![positions[k]],
                );
                self.statements.push(Statement {
                    kind,
                    args,
                    access: None,
                    varies: 0,
                    ..statement.clone()
                });
            }
        }
    }

    /// Joins each pair of axes that every statement walks as if they were one.
    pub fn merge_axes(&mut self) {
        let count = self.axes.len();
        let pairs = || (0..count).flat_map(|outer| (0..count).map(move |inner| (outer, inner)));
        while let Some((outer, inner)) =
            pairs().find(|&(outer, inner)| self.can_merge(outer, inner))
        {
            self.axes[inner].length *= std::mem::replace(&mut self.axes[outer].length, 1);
            for statement in &mut self.statements {
                statement.varies &= !(1 << outer);
                statement
                    .access
                    .iter_mut()
                    .for_each(|access| access.position.terms.retain(|term| term.0 != outer));
                if let StatementKind::Reduce(_, reduced) = &mut statement.kind {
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
            && self.statements.iter().all(|statement| {
                let reduced = if let StatementKind::Reduce(_, reduced) = statement.kind {
                    reduced
                } else {
                    0
                };
                together(statement.varies)
                    && together(reduced)
                    && Some(statement.stride(outer))
                        == statement.stride(inner).checked_mul(b.length as isize)
            })
    }
}
