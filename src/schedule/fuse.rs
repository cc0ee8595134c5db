//! Decides which nodes are stored, and fuses the others into the stages that use them.
//!
//! Nodes are visited from the last to the first. By the time one is reached, every stage that wants it
//! has said at which index. It is then computed inside each of them, or gets a stage of its own.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::cost::{
    DEEPEST_LOOK, LARGER_TO_SAVE_MEMORY, MOST_COPIES, ROW, STORING, WHOLE, WHOLE_TO_SAVE_MEMORY,
};
use super::guards::guards;
use super::order::in_order;
use super::plan::Slot;
use super::stage::{Access, Axes, Axis, Role, Stage, Statement, StatementKind, members};
use super::verify::verify;
use super::{Job, Place, Plan, SlotId, Tiled, Work};
use crate::array::Dims;
use crate::diagnostic::{Code, Result};
use crate::graph::{Graph, NodeId};
use crate::kernels::Operation;
use crate::ops::{Affine, Index, Leaf, Op, compose};

/// A workspace up to this many bytes counts as part of a thread's stack, and not against the budget.
const SMALL_WORKSPACE: f64 = 65536.0;

/// A stage wants a node's elements at `index`, as its statement `statement`.
struct Demand {
    draft: usize,
    index: Index,
    statement: usize,
}

#[derive(Default)]
struct Wants {
    demands: SmallVec<[Demand; 1]>,
    stored: bool,
}

/// A stage whose statements are numbered as they are wanted, and filled in from the last to the first.
struct Draft {
    stage: Stage,
    numbers: Vec<usize>,
    wanted: usize,
    root: NodeId,
    only_if: Option<SlotId>,
}

/// What reductions must agree in to share a pass.
#[derive(PartialEq, Eq, Hash)]
struct Sibling {
    origin: NodeId,
    depth: usize,
    shape: Dims<usize>,
    folded: Dims<usize>,
    guard: Option<NodeId>,
}

struct Fuser<'a> {
    graph: &'a Graph,
    wants: BTreeMap<NodeId, Wants>,
    /// For nodes with too many demands to search.
    crowded: FxHashMap<(NodeId, usize, Index), usize>,
    drafts: Vec<Draft>,
    /// Reductions across tiles that can share one pass over their source.
    siblings: FxHashMap<Sibling, usize>,
    /// The condition of each node that only the careful side of a `Refine` needs.
    guards: FxHashMap<NodeId, NodeId>,
    slots: FxHashMap<NodeId, SlotId>,
    plan: Plan,
    jobs: Vec<(NodeId, Job)>,
}

/// The plan that stores `results`, which are [`Graph::packed`].
pub fn plan(graph: &Graph, results: &[NodeId]) -> Result<Plan> {
    let arguments = |id: NodeId| {
        (&graph[id].args[..], graph.optimises && graph[id].op == Op::Elementwise(Operation::Refine))
    };
    let mut fuser = Fuser {
        graph,
        guards: guards(results.iter().copied(), arguments),
        wants: BTreeMap::new(),
        crowded: FxHashMap::default(),
        drafts: Vec::new(),
        siblings: FxHashMap::default(),
        slots: FxHashMap::default(),
        plan: Plan::default(),
        jobs: Vec::new(),
    };
    fuser.plan.results = results.iter().map(|&result| fuser.place(result)).collect();
    while let Some((id, wants)) = fuser.wants.pop_last() {
        fuser.visit(id, wants)?;
    }
    let plan = fuser.finish();
    // The kernels check nothing themselves, so a plan that fails here must never run.
    verify(&plan).unwrap_or_else(|flaw| panic!("the planner has made a mistake: {flaw}"));
    Ok(plan)
}

fn used(index: &[Affine]) -> Axes {
    index.iter().fold(0, |axes, position| axes | position.axes())
}

/// Gives a dimension an axis, unless its length is 1.
fn new_axis(stage: &mut Stage, length: usize, role: Role) -> Affine {
    if length == 1 {
        return Affine::default();
    }
    stage.axes.push(Axis { length, role, whole: role == Role::Inner });
    Affine::axis(stage.axes.len() - 1)
}

impl Fuser<'_> {
    /// The slot of a node, which will now be stored.
    fn slot(&mut self, id: NodeId) -> SlotId {
        let id = if self.graph[id].op == Op::Flat { self.graph[id].args[0] } else { id };
        let (node, is_guarded) = (&self.graph[id], self.guard(id).is_some());
        *self.slots.entry(id).or_insert_with(|| {
            self.wants.entry(id).or_default().stored = true;
            self.plan.slots.push(Slot {
                node: id,
                element: node.element,
                shape: node.shape.clone(),
                source: if let Op::Leaf(Leaf::Array(register, part)) = node.op {
                    Some((register, part))
                } else {
                    None
                },
                last_use: None,
                is_guarded,
            });
            self.plan.slots.len() - 1
        })
    }

    /// A skipped job leaves any bytes in its slot. Whole numbers could be used as positions, so theirs always run.
    fn guard(&self, id: NodeId) -> Option<NodeId> {
        self.guards.get(&id).copied().filter(|_| !self.graph[id].element.is_whole())
    }

    /// The slot of the condition without which `id` is not needed, if there is one.
    fn only_if(&mut self, id: NodeId) -> Option<SlotId> {
        let condition = self.graph.base(self.guard(id)?);
        (self.graph.constant_of(condition).is_none()).then(|| self.slot(condition))
    }

    fn place(&mut self, id: NodeId) -> Place {
        let (position, shape) = (self.graph.position(id), self.graph[id].shape.clone());
        let strides = (0..shape.len()).map(|axis| position.coefficient(axis)).collect();
        Place { slot: self.slot(self.graph.base(id)), offset: position.offset, shape, strides }
    }

    fn access(&mut self, id: NodeId, index: &[Affine]) -> Access {
        Access { slot: self.slot(self.graph.base(id)), position: self.graph.position(id).at(index) }
    }

    /// The statement of `draft` that will hold the elements of `id` at `index`.
    fn demand(&mut self, draft: usize, id: NodeId, index: &[Affine]) -> usize {
        let (id, index) = match &self.graph[id].op {
            Op::View(view) => (self.graph.base(id), compose(view, index)),
            _ => (id, index.into()),
        };
        let demands = &mut self.wants.entry(id).or_default().demands;
        if let Some(same) = demands
            .iter()
            .take(MOST_COPIES)
            .find(|demand| demand.draft == draft && demand.index == index)
        {
            return same.statement;
        }
        let statement = self.drafts[draft].wanted;
        if demands.len() >= MOST_COPIES {
            let earlier = *self.crowded.entry((id, draft, index.clone())).or_insert(statement);
            if earlier != statement {
                return earlier;
            }
        }
        self.drafts[draft].wanted += 1;
        demands.push(Demand { draft, index, statement });
        statement
    }

    fn number(&mut self, draft: usize) -> usize {
        self.drafts[draft].wanted += 1;
        self.drafts[draft].wanted - 1
    }

    fn fill(
        &mut self,
        (draft, number): (usize, usize),
        id: NodeId,
        kind: StatementKind,
        args: &[usize],
        access: Option<Access>,
    ) {
        let (node, draft) = (&self.graph[id], &mut self.drafts[draft]);
        draft.stage.statements.push(Statement {
            kind,
            args: args.into(),
            access,
            element: node.element,
            bounds: node.bounds,
            varies: 0,
            only_if: None,
            site: node.site.clone(),
        });
        draft.numbers.push(number);
    }

    fn visit(&mut self, id: NodeId, wants: Wants) -> Result<()> {
        let node = &self.graph[id];
        let is_leaf = matches!(node.op, Op::Constant(_) | Op::Iota);
        if is_leaf
            || (!wants.stored && !self.graph.is_stored(id) && self.should_fuse(id, &wants.demands))
        {
            wants.demands.iter().for_each(|demand| self.compute(id, demand));
            return Ok(());
        }
        for Demand { draft, index, statement } in &wants.demands {
            let access = self.access(id, index);
            self.fill((*draft, *statement), id, StatementKind::Load, &[], Some(access));
        }
        if matches!(node.op, Op::Leaf(_) | Op::Flat) {
            return Ok(());
        }
        self.wants.remove(&id);
        let work = node
            .args
            .first()
            .filter(|_| !matches!(node.op, Op::Gather))
            .map_or(0.0, |&arg| self.graph[arg].volume());
        if work.max(node.volume()) >= 2f64.powi(62) {
            let predicate =
                format!("works on {:.1e} elements, and the limit is 2^62", work.max(node.volume()));
            return Err(node.site.error(Code::Limit, predicate, "here"));
        }
        self.store(id);
        Ok(())
    }

    fn should_fuse(&self, id: NodeId, demands: &[Demand]) -> bool {
        let node = &self.graph[id];
        let is_usual = |demand: &&Demand| self.drafts[demand.draft].only_if.is_none();
        let computed: f64 = demands
            .iter()
            .filter(is_usual)
            .map(|demand| self.drafts[demand.draft].stage.volume(used(&demand.index)))
            .sum();
        let repeated_work = f64::from(node.cost) * (computed / node.volume() - 1.0);
        self.graph.optimises
            && demands.len() <= MOST_COPIES
            && repeated_work < STORING
            && demands
                .iter()
                .all(|demand| self.fits(id, &self.drafts[demand.draft].stage, &demand.index))
    }

    /// Whether tiles can span all that `id` needs: the axes that it is the same along, so that it is
    /// computed only once, and those that it reduces.
    fn fits(&self, id: NodeId, stage: &Stage, index: &[Affine]) -> bool {
        let mut trial = Stage { axes: stage.axes.clone(), statements: Vec::new() };
        let node = &self.graph[id];
        if stage.axes.len()
            + node.args.first().map_or(0, |&arg| self.graph[arg].shape.len() - node.shape.len())
            > 64
        {
            return false;
        }
        self.span(id, &mut trial, index);
        let whole = trial.those(|axis| axis.whole);
        let kept = trial.those(|axis| axis.role == Role::Kept);
        let spans_rows = members(kept).last().is_none_or(|last| trial.axes[last].whole);
        let row = if spans_rows || self.reduces_long_rows(id) {
            1.0
        } else {
            trial.volume(kept & !whole).min(ROW)
        };
        let saves_memory = node.volume() >= LARGER_TO_SAVE_MEMORY * trial.volume(kept)
            && node.volume() > WHOLE_TO_SAVE_MEMORY;
        whole == stage.those(|axis| axis.whole)
            || trial.volume(whole) * row <= WHOLE
            || (saves_memory && trial.volume(whole) <= WHOLE_TO_SAVE_MEMORY)
    }

    /// Whether `id` reduces long runs of adjacent memory, each of which fills cache lines and vectors alone.
    fn reduces_long_rows(&self, id: NodeId) -> bool {
        let (graph, Op::Reduce(_, axes)) = (self.graph, &self.graph[id].op) else { return false };
        let mut values = graph[id].args[0];
        let Some(&last) = axes.last().filter(|&&last| last + 1 == graph[values].shape.len()) else {
            return false;
        };
        let is_long = graph[values].shape[last] as f64 >= ROW;
        // The first arguments lead to the memory that is read.
        for _ in 0..DEEPEST_LOOK {
            let (base, position) = (graph.base(values), graph.position(values));
            if position.coefficient(graph[values].shape.len().saturating_sub(1)) != 1 {
                break;
            }
            let Op::Elementwise(_) = graph[base].op else {
                return is_long && graph.is_stored(base);
            };
            values = graph[base].args[0];
        }
        false
    }

    /// Makes tiles span what `id` needs, and returns the index of its arguments and what it reduces.
    fn span(&self, id: NodeId, stage: &mut Stage, index: &[Affine]) -> (Index, Axes) {
        let unused = stage.those(|_| true) & !used(index);
        members(unused).for_each(|axis| stage.axes[axis].whole = true);
        let Op::Reduce(_, dimensions) = &self.graph[id].op else { return (index.into(), 0) };
        let (mut outer, mut reduced) = (index.iter(), 0);
        let inner = self.graph[self.graph[id].args[0]].shape.iter().enumerate().map(
            |(dimension, &length)| {
                if !dimensions.contains(&dimension) {
                    return outer.next().cloned().unwrap_or_default();
                }
                // Reducing along an axis that is already there lets both sides share their work.
                let same =
                    members(unused & !reduced).find(|&axis| stage.axes[axis].length == length);
                let position =
                    same.map_or_else(|| new_axis(stage, length, Role::Inner), Affine::axis);
                reduced |= position.axes();
                position
            },
        );
        (inner.collect(), reduced)
    }

    /// Computes `id` inside the stage that demands it.
    fn compute(&mut self, id: NodeId, Demand { draft, index, statement }: &Demand) {
        let (node, here) = (&self.graph[id], (*draft, *statement));
        if let Op::Constant(value) = node.op {
            return self.fill(here, id, StatementKind::Constant(value), &[], None);
        }
        if node.op == Op::Iota {
            let access = Access { slot: 0, position: index[0].clone() };
            return self.fill(here, id, StatementKind::Iota, &[], Some(access));
        }
        let mut stage = std::mem::take(&mut self.drafts[*draft].stage);
        let (mut index, reduced) = self.span(id, &mut stage, index);
        self.drafts[*draft].stage = stage;
        let computed = if node.op == Op::Gather { &node.args[1..] } else { &node.args[..] };
        let args: Dims<usize> =
            computed.iter().map(|&arg| self.demand(*draft, arg, &index)).collect();
        match node.op {
            Op::Elementwise(operation) => {
                self.fill(here, id, StatementKind::Apply(operation), &args, None)
            }
            Op::Reduce(reducer, _) => {
                self.fill(here, id, StatementKind::Reduce(reducer, reduced), &args, None)
            }
            Op::Leaf(_)
            | Op::Constant(_)
            | Op::Iota
            | Op::View(_)
            | Op::Flat
            | Op::Copy
            | Op::Sparsify
            | Op::Scatter(..)
            | Op::Scan(..)
            | Op::Concat(_)
            | Op::Routine(_) => {
                unreachable!("{:?} is not computed inside a stage", node.op)
            }
            Op::Gather => {
                let stride = self.graph.position(node.args[0]).coefficient(index.len());
                index.push(Affine::default());
                let access = self.access(node.args[0], &index);
                self.fill(here, id, StatementKind::Gather(stride), &args, Some(access));
            }
        }
    }

    /// A new stage over `shape`, and the index of its elements.
    fn draft(&mut self, root: NodeId, shape: &[usize], folded: &[usize]) -> (usize, Index) {
        let (stage, index) = stage_over(shape, folded);
        let only_if = self.only_if(root);
        self.drafts.push(Draft { stage, numbers: Vec::new(), wanted: 0, root, only_if });
        (self.drafts.len() - 1, index)
    }

    /// Adds the jobs that store `id`.
    fn store(&mut self, id: NodeId) {
        let (node, slot) = (&self.graph[id], self.slot(id));
        self.wants.remove(&id);
        match &node.op {
            Op::Copy if node.shape.contains(&0) => {}
            Op::Copy => self.store_part(id, node.args[0], 0, 0),
            Op::Concat(axis) => {
                let mut start = 0;
                for &part in &node.args {
                    self.store_part(id, part, *axis, start);
                    start += self.graph[part].shape[*axis];
                }
            }
            Op::Routine(routine) => {
                let places: SmallVec<[Place; 2]> =
                    node.args.iter().map(|&arg| self.place(arg)).collect();
                let only_if = self.only_if(id);
                let workspace =
                    routine.workspace(self.graph[node.args[0]].element, &places[0].shape);
                let reads = places.iter().map(|place| place.slot).chain(only_if).collect();
                self.jobs.push((
                    id,
                    Job {
                        work: Work::Routine(*routine, places),
                        reads,
                        writes: smallvec![slot],
                        only_if,
                        workspace: if workspace > SMALL_WORKSPACE { workspace } else { 0.0 },
                        site: node.site.clone(),
                    },
                ));
            }
            Op::Scan(reducer, axis) => {
                let (draft, index) = self.draft(id, &node.shape, &[*axis]);
                let (sums, store, access) =
                    (self.number(draft), self.number(draft), self.access(id, &index));
                self.fill((draft, store), id, StatementKind::Store, &[sums], Some(access));
                let mut shape = node.shape.clone();
                shape[*axis] = 1;
                let access = Access {
                    slot: self.plan.slots.len(),
                    position: Affine::row_major(&shape).at(&index),
                };
                self.plan.slots.push(Slot {
                    node: id,
                    element: reducer.running_type(node.element),
                    shape,
                    source: None,
                    last_use: None,
                    is_guarded: false,
                });
                let values = self.demand(draft, node.args[0], &index);
                self.fill(
                    (draft, sums),
                    id,
                    StatementKind::Scan(*reducer),
                    &[values],
                    Some(access),
                );
            }
            Op::Scatter(_, axis) => self.store_totals(id, &[*axis]),
            Op::Reduce(_, axes) if !self.fits_alone(id) => self.store_totals(id, axes),
            Op::Leaf(_) | Op::Constant(_) | Op::Iota | Op::View(_) | Op::Flat | Op::Sparsify => {
                unreachable!("no job stores {:?}", node.op)
            }
            Op::Elementwise(_) | Op::Reduce(..) | Op::Gather => {
                let (draft, index) = self.draft(id, &node.shape, &[]);
                let (statement, store, access) =
                    (self.number(draft), self.number(draft), self.access(id, &index));
                self.fill((draft, store), id, StatementKind::Store, &[statement], Some(access));
                self.compute(id, &Demand { draft, index, statement });
            }
        }
    }

    fn fits_alone(&self, id: NodeId) -> bool {
        let (stage, index) = stage_over(&self.graph[id].shape, &[]);
        self.fits(id, &stage, &index)
    }

    /// Stores `part` in `id`, from `start` on along `axis`.
    fn store_part(&mut self, id: NodeId, part: NodeId, axis: usize, start: usize) {
        let (draft, mut index) = self.draft(id, &self.graph[part].shape, &[]);
        let (value, store) = (self.demand(draft, part, &index), self.number(draft));
        index.iter_mut().skip(axis).take(1).for_each(|position| position.offset = start as isize);
        let access = self.access(id, &index);
        self.fill((draft, store), id, StatementKind::Store, &[value], Some(access));
    }

    /// Stores a reduction that runs across tiles.
    fn store_totals(&mut self, id: NodeId, folded: &[usize]) {
        let node = &self.graph[id];
        let shape = &self.graph[node.args[0]].shape;
        let key = Sibling {
            origin: node.origin,
            depth: node.depth,
            shape: shape.clone(),
            folded: folded.into(),
            guard: self.guard(id),
        };
        let (draft, mut index) = match self.siblings.get(&key).filter(|_| self.graph.optimises) {
            Some(&draft) => (draft, stage_over(shape, folded).1),
            None => self.draft(id, shape, folded),
        };
        self.siblings.insert(key, draft);
        self.drafts[draft].root = id;
        let args: Dims<usize> =
            node.args.iter().map(|&arg| self.demand(draft, arg, &index)).collect();
        let kind = if let Op::Scatter(reducer, axis) = node.op {
            index[axis] = Affine::default();
            StatementKind::Scatter(reducer, Affine::row_major(&node.shape).coefficient(axis))
        } else {
            let Op::Reduce(reducer, _) = node.op else {
                unreachable!("only these two have totals")
            };
            folded.iter().rev().for_each(|&axis| drop(index.remove(axis)));
            StatementKind::Accumulate(reducer)
        };
        let (number, access) = (self.number(draft), self.access(id, &index));
        self.fill((draft, number), id, kind, &args, Some(access));
    }

    fn finish(mut self) -> Plan {
        for Draft { mut stage, numbers, root, only_if, .. } in self.drafts {
            let mut positions = vec![0; numbers.len()];
            numbers
                .iter()
                .rev()
                .enumerate()
                .for_each(|(position, &number)| positions[number] = position);
            stage.statements.reverse();
            stage
                .statements
                .iter_mut()
                .flat_map(|statement| &mut statement.args)
                .for_each(|arg| *arg = positions[*arg]);
            let slots = |writes: bool| {
                stage
                    .statements
                    .iter()
                    .filter(move |statement| statement.writes() == writes)
                    .filter_map(|statement| Some(statement.memory()?.slot))
            };
            let (reads, writes) = (slots(false).chain(only_if).collect(), slots(true).collect());
            let tiled = Tiled::new(stage, self.graph.isa, &self.plan.slots);
            let partials = tiled.partial_bytes(&self.plan.slots);
            let (work, workspace) =
                (Work::Stage(tiled), if partials > SMALL_WORKSPACE { partials } else { 0.0 });
            self.jobs.push((
                root,
                Job {
                    work,
                    reads,
                    writes,
                    only_if,
                    workspace,
                    site: self.graph[root].site.clone(),
                },
            ));
        }
        self.jobs.sort_by_key(|(root, _)| (self.graph[*root].depth, *root));
        let mut plan = self.plan;
        plan.jobs = in_order(self.jobs.into_iter().map(|(_, job)| job).collect(), plan.slots.len());
        for (number, job) in plan.jobs.iter_mut().enumerate() {
            job.reads.sort_unstable();
            job.reads.dedup();
            job.reads.iter().for_each(|&slot| {
                plan.slots[slot].last_use =
                    Some(number).filter(|_| plan.slots[slot].source.is_none())
            });
        }
        plan.results.iter().for_each(|result| plan.slots[result.slot].last_use = None);
        plan
    }
}

fn stage_over(shape: &[usize], folded: &[usize]) -> (Stage, Index) {
    let mut stage = Stage::default();
    let role = |dimension| if folded.contains(&dimension) { Role::Folded } else { Role::Kept };
    let index = shape
        .iter()
        .enumerate()
        .map(|(dimension, &length)| new_axis(&mut stage, length, role(dimension)))
        .collect();
    (stage, index)
}
