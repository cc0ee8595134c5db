//! The schedule for one round of a loop.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::Store;
use super::builder::{Builder, Lowered, Role};
use super::lift::Lifter;
use super::liveness::Liveness;
use crate::array::{Dims, Region};
use crate::check::{Checked, ScopeId, ValueId};
use crate::diagnostic::Result;
use crate::graph::{Graph, NodeId};
use crate::kernels::{ElementType, Operation, Reducer};
use crate::ops::{Op, PatternRef};
use crate::schedule::{Answer, Compile, Held, Observer, Question, Schedule, Target};

/// The type of a value that a round is given.
#[derive(Clone)]
pub struct Given {
    pub element: ElementType,
    pub shape: Dims<usize>,
    /// Whether some round might leave it as a sparse matrix.
    pub may_be_sparse: bool,
}

impl Given {
    /// The node for the value in `held`, whose storage is observed if it is in doubt.
    pub fn node(&self, builder: &mut Builder<'_>, held: Held) -> Result<NodeId> {
        if let Some(register) = held.pattern.filter(|_| self.may_be_sparse)
            && let Some(size) =
                builder.try_observe(Question::Pattern(register))?.and_then(Answer::into_pattern)
        {
            let pattern = PatternRef { register, shape: [self.shape[0], self.shape[1]], size };
            return Ok(builder.matrix(pattern, held.array, self.element));
        }
        Ok(builder.array(held.array, self.element, &self.shape))
    }
}

/// The body of a loop.
///
/// Where slices stop apart, the loop goes on until all have. One that has stopped repeats its last round, which can
/// raise no new fault and gives the same values again. For that the loop also carries which slices have stopped, and
/// what each value and each stepped slice was at the start of the round before.
pub struct Body {
    pub checked: Arc<Checked>,
    pub liveness: Arc<Liveness>,
    pub scope: ScopeId,
    pub frame: Dims<ScopeId>,
    /// The nodes for what it takes from outside, and how many registers they use.
    pub graph: Graph,
    pub invariants: Vec<(ValueId, NodeId)>,
    pub captures: usize,
    pub lengths: FxHashMap<ValueId, i64>,
    pub carried: Vec<Given>,
    /// The slices that it uses. Each has only the dimensions of the frame that its array has.
    pub slices: Vec<(ValueId, Given)>,
    /// The values to collect, each with its shape.
    pub collected: Vec<(ValueId, Dims<usize>)>,
    pub target: Target,
    pub held: f64,
}

impl Compile for Body {
    fn compile(&self, _: &Region, observer: &mut dyn Observer) -> Result<Schedule> {
        let role = Role::Round { held: self.held };
        let builder = Builder::new(self.graph.clone(), self.target, role, self.captures, observer);
        let mut lifter = Lifter::new(&self.checked, self.liveness.clone(), builder);
        lifter.lengths.clone_from(&self.lengths);
        self.invariants.iter().for_each(|&(id, node)| lifter.bind(id, node));
        let results = self
            .round(&mut lifter)
            .and_then(|roots| lifter.store(&roots, &vec![Store::Memory; roots.len()], true));
        lifter.builder.finish(results)
    }
}

impl Body {
    /// The nodes for the carried values, and for the slices under the loop's frame.
    fn parameters(&self, lifter: &mut Lifter<'_>) -> Lowered<(Vec<NodeId>, Vec<NodeId>)> {
        let builder = &mut lifter.builder;
        let pairs = self
            .carried
            .iter()
            .map(|_| Held { array: builder.register(), pattern: Some(builder.register()) });
        let mut registers: Vec<Held> = pairs.collect();
        registers.extend(self.slices.iter().map(|_| Held::dense(builder.register())));
        let given = self.carried.iter().chain(self.slices.iter().map(|slice| &slice.1));
        let nodes = given.zip(registers).map(|(given, held)| given.node(builder, held));
        let mut carried = nodes.collect::<Result<Vec<_>>>()?;
        let mut slices = carried.split_off(self.carried.len());
        for (node, &(id, _)) in slices.iter_mut().zip(&self.slices) {
            let (shape, value) = (lifter.shape(&self.frame, id)?, &self.checked.values[id]);
            let own = lifter.frame(value.args[0]).into_iter();
            let own = own.map(|scope| self.frame.partition_point(|&other| other < scope));
            *node = lifter.builder.graph.arrange(
                *node,
                &shape,
                own.chain(self.frame.len()..shape.len()),
            );
        }
        Ok((carried, slices))
    }

    /// The nodes for what a round gives.
    fn round(&self, lifter: &mut Lifter<'_>) -> Lowered<Vec<NodeId>> {
        let scope = &self.checked.scopes[self.scope];
        let (mut inputs, slices) = self.parameters(lifter)?;
        let more = inputs.split_off(scope.carried.len());
        inputs.extend(slices);
        if let [has_stopped, last_inputs @ ..] = &more[..] {
            for (input, &last) in inputs.iter_mut().zip(last_inputs) {
                let graph = &mut lifter.builder.graph;
                let has_stopped =
                    graph.arrange(*has_stopped, &graph[last].shape.clone(), 0..self.frame.len());
                *input = graph.elementwise(Operation::Select, &[has_stopped, last, *input]);
                lifter.builder.live.push((usize::MAX, *input));
            }
        }
        let parameters =
            scope.carried.iter().copied().chain(self.slices.iter().map(|slice| slice.0));
        parameters.zip(&inputs).for_each(|(id, &node)| lifter.bind(id, node));
        lifter.lift_region(self.scope)?;

        let next = scope.next.iter().zip(&self.carried);
        let mut roots: Vec<NodeId> =
            next.map(|(&id, given)| lifter.fit(id, &self.frame, &given.shape)).collect();
        let mut condition = scope.until.map(|until| lifter.node(until));
        if let (Some(until), Some(&has_stopped)) = (scope.until, more.first()) {
            let stops =
                lifter.fit(until, &self.frame, &lifter.builder.graph[has_stopped].shape.clone());
            roots.extend(std::iter::once(stops).chain(inputs));
            let axes = Vec::from_iter(0..self.frame.len());
            condition = Some(lifter.builder.graph.reduce(Reducer::Min, stops, &axes));
        }
        for (id, shape) in &self.collected {
            let value = lifter.fit(*id, &self.frame, shape);
            roots.push(lifter.builder.graph.stored_as(Op::Copy, value));
        }
        roots.extend(condition);
        Ok(roots)
    }
}
