//! Adds steps to a schedule, and keeps count of its registers and of the memory that they hold.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::array::Dims;
use crate::diagnostic::{Error, Result};
use crate::graph::{Graph, NodeId};
use crate::kernels::ElementType;
use crate::ops::{Affine, Leaf, Part, PatternRef, Register};
use crate::schedule::{
    self, Action, Answer, Held, Observer, Place, Plan, Question, Schedule, Step, Target,
};

/// More threads than this are not given a routine's workspace each.
const MOST_WORKSPACES: f64 = 1024.0;

/// Why compiling stopped.
pub enum Halt {
    Failed(Error),
    /// An observation had no answer, so the schedule ends there.
    Unanswered,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Lowered<T> = Result<T, Halt>;

/// What a schedule is for. A nested one starts with the bytes that the schedule around it holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Program,
    Round { held: f64 },
    Block { held: f64 },
}

#[derive(Clone, Copy, Default)]
struct Holding {
    bytes: f64,
    /// In a loop's body: whether it holds the same in every round.
    is_invariant: bool,
}

/// A point that a builder can go back to, as long as it has observed and settled nothing since.
pub struct Mark {
    nodes: usize,
    steps: usize,
    registers: usize,
    held: f64,
}

pub struct Builder<'a> {
    pub graph: Graph,
    pub target: Target,
    /// The nodes that later work may use, each with the last value that does.
    pub live: Vec<(usize, NodeId)>,
    role: Role,
    observer: &'a mut dyn Observer,
    steps: Vec<Step>,
    registers: Vec<Holding>,
    /// The registers that have been filled, and may be freed.
    in_use: Vec<Register>,
    /// Nodes that must be kept for as long as another is, though they are not its arguments.
    attached: FxHashMap<NodeId, SmallVec<[NodeId; 3]>>,
    held: f64,
    peak: f64,
}

impl<'a> Builder<'a> {
    /// The first `given` registers are filled by whoever runs the schedule.
    pub fn new(
        graph: Graph,
        target: Target,
        role: Role,
        given: usize,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let (held, in_use) = match role {
            Role::Program => (0.0, (0..given).collect()),
            Role::Round { held } | Role::Block { held } => (held, Vec::new()),
        };
        let registers = vec![Holding { bytes: 0.0, is_invariant: true }; given];
        let (live, steps, attached) = Default::default();
        Self {
            graph,
            target,
            live,
            role,
            observer,
            steps,
            registers,
            in_use,
            attached,
            held,
            peak: held,
        }
    }

    /// The schedule, which ends early if a question had no answer.
    pub fn finish(self, results: Lowered<Vec<Option<Held>>>) -> Result<Schedule> {
        let results = match results {
            Ok(results) => results,
            Err(Halt::Unanswered) => Vec::new(),
            Err(Halt::Failed(error)) => return Err(error),
        };
        let leftovers =
            self.in_use.iter().copied().filter(|&register| !self.is_reused(register)).collect();
        Ok(Schedule { steps: self.steps, results, leftovers, peak: self.peak })
    }

    /// Whether a later round will look for a result in this register, where the first round left it.
    fn is_reused(&self, register: Register) -> bool {
        matches!(self.role, Role::Round { .. }) && self.registers[register].is_invariant
    }

    /// Those of `registers` that neither a later round nor any of the `wanted` nodes has a use for.
    fn unneeded(&self, registers: &[Register], wanted: &FxHashSet<NodeId>) -> Vec<Register> {
        let leaves = wanted.iter().filter_map(|&id| self.graph[id].leaf());
        let needed: FxHashSet<Register> = leaves.flat_map(Leaf::registers).collect();
        let is_unneeded =
            |register: &Register| !needed.contains(register) && !self.is_reused(*register);
        registers.iter().copied().filter(is_unneeded).collect()
    }

    /// Those of `registers` that nothing live leads to.
    pub fn spent(&self, registers: &[Register]) -> Vec<Register> {
        self.unneeded(registers, &self.wanted(|_| false))
    }

    /// Whether this is the whole program, which runs once. Nested schedules run again and again.
    pub fn is_outermost(&self) -> bool {
        self.role == Role::Program
    }

    pub fn is_block(&self) -> bool {
        matches!(self.role, Role::Block { .. })
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn register(&mut self) -> Register {
        self.registers.push(Holding::default());
        *self.in_use.push_mut(self.registers.len() - 1)
    }

    /// Adds a step that fills the registers `writes`.
    pub fn push(&mut self, action: Action, writes: &[Register]) {
        let is_invariant = matches!(self.role, Role::Round { .. })
            && !matches!(action, Action::Free(_))
            && action.reads().iter().all(|&register| self.registers[register].is_invariant);
        writes.iter().for_each(|&register| self.registers[register].is_invariant = is_invariant);
        self.steps.push(Step {
            action,
            site: self.graph.site.clone(),
            held: self.held,
            is_invariant,
        });
    }

    /// The answer, unless it cannot be had. Planning can then go on with a guess, for `explain`.
    pub fn try_observe(&mut self, question: Question) -> Result<Option<Answer>> {
        let answer = self.observer.observe(&self.steps, &question)?;
        if answer.is_some() {
            self.push(Action::Observe { question, answer: answer.clone() }, &[]);
        }
        Ok(answer)
    }

    /// The answer, without which planning cannot go on.
    pub fn observe(&mut self, question: Question) -> Lowered<Answer> {
        self.try_observe(question.clone())?.ok_or_else(|| {
            self.push(Action::Observe { question, answer: None }, &[]);
            Halt::Unanswered
        })
    }

    /// Records how many bytes a register holds.
    pub fn weigh(&mut self, register: Register, bytes: f64) {
        self.held += bytes - std::mem::replace(&mut self.registers[register].bytes, bytes);
        self.peak = self.peak.max(self.held);
    }

    /// The node for the array in a register.
    pub fn array(&mut self, register: Register, element: ElementType, shape: &[usize]) -> NodeId {
        let id = self.graph.array(register, element, shape);
        self.weigh(register, self.graph[id].bytes());
        id
    }

    /// The node for a sparse matrix whose values are in a register.
    pub fn matrix(
        &mut self,
        pattern: PatternRef,
        values: Register,
        element: ElementType,
    ) -> NodeId {
        self.weigh(pattern.register, pattern.bytes());
        self.weigh(values, pattern.len() as f64 * element.size() as f64);
        self.graph.leaf(Leaf::Sparse { pattern, values }, element, &pattern.shape)
    }

    /// The register of a node that has been stored in memory or in a file.
    pub fn register_of(&self, id: NodeId) -> Register {
        self.graph[id].leaf().expect("the node has been stored").registers()[0]
    }

    pub fn held(&self) -> f64 {
        self.held
    }

    /// The bytes that may still be taken. The answer is exact only if it is less than `wanted`.
    pub fn room(&self, wanted: f64) -> f64 {
        self.target.budget(self.held + wanted) - self.held
    }

    pub fn fits(&self, bytes: f64) -> bool {
        bytes <= self.room(bytes)
    }

    /// Refuses `bytes` more, if they do not fit the budget.
    pub fn afford(&self, bytes: f64) -> Result<()> {
        self.target.afford(self.held + bytes, &self.graph.site)
    }

    pub fn mark(&self) -> Mark {
        Mark {
            nodes: self.graph.len(),
            steps: self.steps.len(),
            registers: self.registers.len(),
            held: self.held,
        }
    }

    pub fn go_back(&mut self, mark: Mark) {
        self.graph.truncate(mark.nodes);
        self.steps.truncate(mark.steps);
        self.registers.truncate(mark.registers);
        self.in_use.retain(|&register| register < mark.registers);
        self.held = mark.held;
    }

    /// The plan for nodes that read only arrays in memory.
    pub fn plan(&mut self, ids: &[NodeId]) -> Result<Plan> {
        let packed: Dims<NodeId> = ids.iter().map(|&id| self.graph.packed(id)).collect();
        schedule::plan(&self.graph, &packed)
    }

    /// The error for a plan that does not fit, if this is one.
    pub fn refusal(&self, plan: &Plan) -> Option<Error> {
        let needed = plan.peak(f64::INFINITY).0;
        let culprit = plan.peak(self.room(needed)).1.filter(|_| needed > 0.0)?;
        Some(self.target.refusal(self.held + needed, &culprit.site))
    }

    /// Adds the step that runs `plan`, and returns an array's node for each of its results. Whatever else it
    /// stores that live nodes need is kept too.
    pub fn compute(&mut self, mut plan: Plan) -> Dims<NodeId> {
        let results = std::mem::take(&mut plan.results);
        let is_whole = |place: &Place| {
            place.shape == plan.slots[place.slot].shape
                && plan.slots[place.slot].source.is_none_or(|source| source.1 == Part::Whole)
        };
        // A scan's running totals have the scan's node too, and a later slot.
        let made = plan
            .slots
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, slot)| slot.source.is_none() && !slot.is_guarded);
        let made: FxHashMap<NodeId, usize> =
            made.map(|(number, slot)| (slot.node, number)).collect();
        let wanted = if made.is_empty() {
            FxHashSet::default()
        } else {
            self.wanted(|id| made.contains_key(&id))
        };
        let kept = wanted.iter().filter_map(|id| made.get(id).copied());
        let mut kept: Vec<usize> = kept
            .chain(
                results
                    .iter()
                    .map(|place| place.slot)
                    .filter(|&slot| plan.slots[slot].source.is_none()),
            )
            .collect();
        kept.sort_unstable();
        kept.dedup();

        let whole = |&slot: &usize| {
            let shape = plan.slots[slot].shape.clone();
            let position = Affine::row_major(&shape);
            Place {
                slot,
                offset: 0,
                strides: (0..shape.len()).map(|axis| position.coefficient(axis)).collect(),
                shape,
            }
        };
        let places: Vec<Place> = kept
            .iter()
            .map(whole)
            .chain(results.iter().filter(|place| !is_whole(place)).cloned())
            .collect();
        let into: Dims<Register> = places.iter().map(|_| self.register()).collect();
        let mut parts = into[kept.len()..].iter();
        let leaves = results.iter().map(|place| {
            let slot = &plan.slots[place.slot];
            if is_whole(place) {
                return slot.node;
            }
            // A part shares the memory of the whole.
            let part = self.graph.array(
                *parts.next().expect("each part has a register"),
                slot.element,
                &place.shape,
            );
            self.attach(part, &[slot.node]);
            self.graph.bounded(part, self.graph[slot.node].bounds)
        });
        let leaves = leaves.collect();

        kept.iter().for_each(|&slot| plan.slots[slot].last_use = None);
        self.hand_over(&mut plan, &results, &wanted);
        let peak = plan.peak(f64::INFINITY).0;
        let workspace = plan.jobs.iter().map(|job| job.workspace).fold(0.0, f64::max);
        (plan.results, plan.spare) =
            (places, (self.room(peak + MOST_WORKSPACES * workspace) - peak).max(0.0));
        self.peak = self.peak.max(self.held + peak);
        let settled: Dims<NodeId> = kept.iter().map(|&slot| plan.slots[slot].node).collect();
        if !into.is_empty() {
            self.push(Action::Compute { plan, into: into.clone() }, &into);
        }
        settled.into_iter().zip(into).for_each(|(id, register)| self.settle(id, register));
        leaves
    }

    /// Lets each update in `plan` take its array out of its register, unless that is a result or is `wanted` later.
    fn hand_over(&self, plan: &mut Plan, results: &[Place], wanted: &FxHashSet<NodeId>) {
        for slot in plan.jobs.iter().filter_map(schedule::Job::updates) {
            let Some((register, _)) = plan.slots[slot].source else { continue };
            let is_result = |place: &Place| {
                plan.slots[place.slot].source.is_some_and(|source| source.0 == register)
            };
            if !results.iter().any(is_result) && !self.unneeded(&[register], wanted).is_empty() {
                plan.slots[slot].last_use =
                    plan.jobs.iter().rposition(|job| job.reads.contains(&slot));
            }
        }
    }

    /// Makes `id` the array that a register holds.
    pub fn settle(&mut self, id: NodeId, register: Register) {
        self.weigh(register, self.graph[id].bytes());
        self.graph.settle(id, Leaf::Array(register, Part::Whole));
    }

    /// Keeps `others` for as long as `id`.
    pub fn attach(&mut self, id: NodeId, others: &[NodeId]) {
        self.attached.entry(id).or_default().extend_from_slice(others);
    }

    /// The nodes that live ones lead to, without going past those that `is_end` accepts.
    fn wanted(&self, is_end: impl Fn(NodeId) -> bool) -> FxHashSet<NodeId> {
        let (mut pending, mut wanted) =
            (Vec::from_iter(self.live.iter().map(|live| live.1)), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if wanted.insert(id) && !is_end(id) {
                pending.extend(
                    self.graph[id].args.iter().chain(self.attached.get(&id).into_iter().flatten()),
                );
            }
        }
        wanted
    }

    /// Frees the registers that nothing live leads to, and returns the nodes that may still be used.
    pub fn release(&mut self) -> FxHashSet<NodeId> {
        let wanted = self.wanted(|_| false);
        let freed = self.unneeded(&self.in_use, &wanted);
        self.in_use.retain(|register| freed.binary_search(register).is_err());
        freed.iter().for_each(|&register| self.weigh(register, 0.0));
        if !freed.is_empty() {
            self.push(Action::Free(freed), &[]);
        }
        self.graph.forget(|id| !wanted.contains(&id));
        self.attached.retain(|id, _| wanted.contains(id));
        wanted
    }
}
