//! Lowers a loop to a step whose body is a schedule of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::{Store, store};
use super::builder::{Builder, Lowered, Role};
use super::lift::{Lifter, Liveness, region};
use crate::array::{Dims, Region};
use crate::check::{Checked, Op, ScopeId, ValueId};
use crate::diagnostic::Result;
use crate::graph::{Extract, Graph, NodeId};
use crate::kernels::ElementType;
use crate::ops::PatternRef;
use crate::schedule::{
    Action, Answer, Compile, Held, Loop, Observer, Question, Schedule, Target, Unit,
};

/// The type of a value that a loop carries.
#[derive(Clone)]
struct Carried {
    element: ElementType,
    shape: Dims<usize>,
    /// Whether some round might leave it as a sparse matrix.
    may_be_sparse: bool,
}

impl Carried {
    /// The node for the value in `held`, whose storage is observed if it is in doubt.
    fn node(&self, builder: &mut Builder<'_>, held: Held) -> Result<NodeId> {
        if let Some(register) = held.pattern.filter(|_| self.may_be_sparse)
            && let Some(size) =
                builder.try_observe(Question::Pattern(register))?.and_then(Answer::into_pattern)
        {
            return Ok(builder.matrix(
                PatternRef { register, shape: [self.shape[0], self.shape[1]], size },
                held.array,
                self.element,
            ));
        }
        Ok(builder.array(held.array, self.element, &self.shape))
    }
}

/// One round of a loop.
struct Body {
    checked: Arc<Checked>,
    liveness: Arc<Liveness>,
    scope: ScopeId,
    frame: Dims<ScopeId>,
    /// The nodes for what it takes from outside, and how many registers they use.
    graph: Graph,
    invariants: Vec<(ValueId, NodeId)>,
    captures: usize,
    lengths: FxHashMap<ValueId, i64>,
    carried: Vec<Carried>,
    target: Target,
    held: f64,
}

impl Compile for Body {
    fn compile(&self, _: &Region, observer: &mut dyn Observer) -> Result<Schedule> {
        let builder = Builder::new(
            self.graph.clone(),
            self.target,
            Role::Round { held: self.held },
            self.captures,
            observer,
        );
        let (mut lifter, body) = (
            Lifter::new(&self.checked, self.liveness.clone(), builder),
            &self.checked.scopes[self.scope],
        );
        lifter.lengths.clone_from(&self.lengths);
        self.invariants.iter().for_each(|&(id, node)| lifter.bind(id, node));
        let registers: Vec<Held> = self
            .carried
            .iter()
            .map(|_| Held {
                array: lifter.builder.register(),
                pattern: Some(lifter.builder.register()),
            })
            .collect();
        let results = (|| {
            for ((&parameter, carried), held) in
                body.parameters.iter().zip(&self.carried).zip(registers)
            {
                let node = carried.node(&mut lifter.builder, held)?;
                lifter.bind(parameter, node);
            }
            lifter.lift_region(self.scope)?;
            let next = body
                .next
                .iter()
                .zip(&self.carried)
                .map(|(&next, carried)| lifter.fit(next, &self.frame, &carried.shape));
            let mut roots: Dims<NodeId> = next.collect();
            roots.extend(body.until.map(|until| lifter.node(until)));
            lifter.store(&roots, &vec![Store::Memory; roots.len()], true)
        })();
        lifter.builder.finish(results)
    }
}

impl Lifter<'_> {
    /// Lowers the loop `scope`, whose own value is `id`, and records what it leaves.
    pub(super) fn repeat(&mut self, scope: ScopeId, id: ValueId) -> Lowered<NodeId> {
        let (checked, frame) = (self.checked, self.frame(id));
        let rounds = self.length(checked.scopes[scope].length, id)?;
        let mut finals = Vec::new();
        for &carried in &checked.scopes[scope].parameters {
            let shape = self.shape(&frame, carried)?;
            finals.push(self.fit(checked.values[carried].args[0], &frame, &shape));
        }
        if rounds > 0 && !self.shape(&frame, id)?.contains(&0) {
            self.builder.live.extend(finals.iter().map(|&start| (id, start)));
            finals = self.push_loop(scope, id, &finals, rounds)?;
        }
        self.builder.live.extend(finals.iter().map(|&node| (id + finals.len(), node)));
        Ok(self.finals.entry(scope).or_insert(finals)[0])
    }

    /// The values that the rounds of `scope` compute, those of inner loops included.
    fn inner_values(&self, scope: ScopeId) -> Vec<ValueId> {
        let (mut values, mut next) = (self.liveness.regions[scope].clone(), 0);
        while let Some(&id) = values.get(next) {
            if let Op::Loop(inner) = self.checked.values[id].op {
                values.extend(&self.liveness.regions[inner]);
            }
            next += 1;
        }
        values
    }

    /// The values from outside the loop `id` that its rounds use. Lengths among them are settled now, and the
    /// others are computed once if every round would otherwise compute them again.
    fn invariants(
        &mut self,
        scope: ScopeId,
        id: ValueId,
        inner: &[ValueId],
    ) -> Lowered<Vec<(ValueId, NodeId)>> {
        let (checked, body) = (self.checked, &self.checked.scopes[scope]);
        let mut values: Vec<ValueId> = body.next.iter().copied().chain(body.until).collect();
        for &user in inner {
            checked.sizes(user).try_for_each(|size| self.integer(size, id).map(drop))?;
            if !body.parameters.contains(&user) {
                values.extend(&checked.values[user].args);
            }
        }
        values.retain(|&value| region(checked, value) < scope);
        values.sort_unstable();
        values.dedup();
        let mut invariants: Vec<(ValueId, NodeId)> =
            values.into_iter().map(|value| (value, self.node(value))).collect();
        let (builder, mut dense) = (&mut self.builder, Vec::new());
        for (_, node) in &mut invariants {
            if builder.graph[*node].is_sparse {
                *node = self.forms.stored(builder, *node)?;
            } else {
                dense.extend(
                    builder
                        .graph
                        .worth_storing(*node)
                        .filter(|&node| builder.fits(2.0 * builder.graph[node].bytes())),
                );
            }
        }
        if !dense.is_empty() {
            store(builder, &dense, &vec![Store::Memory; dense.len()], false)?;
        }
        Ok(invariants)
    }

    fn push_loop(
        &mut self,
        scope: ScopeId,
        id: ValueId,
        starts: &[NodeId],
        rounds: usize,
    ) -> Lowered<Vec<NodeId>> {
        let inner = self.inner_values(scope);
        let invariants = self.invariants(scope, id, &inner)?;
        let held = self
            .store(starts, &vec![Store::Memory; starts.len()], false)?
            .into_iter()
            .flatten()
            .collect();

        let (frame, outer) = (self.frame(id), &self.builder.graph);
        let Extract { graph, ids, captures } =
            outer.extract(&Vec::from_iter(invariants.iter().map(|invariant| invariant.1)));
        let has_sparse = starts.iter().any(|&start| outer[start].is_sparse)
            || (0..graph.len()).any(|node| graph[node].is_sparse)
            || inner.iter().any(|&value| self.checked.values[value].op == Op::Sparse);
        let like = |&start: &NodeId| Carried {
            element: outer[start].element,
            shape: outer[start].shape.clone(),
            may_be_sparse: has_sparse && outer[start].shape.len() == 2,
        };
        let carried: Vec<Carried> = starts.iter().map(like).collect();
        let body = Unit::new(Body {
            checked: self.checked.clone(),
            liveness: self.liveness.clone(),
            scope,
            frame,
            graph,
            invariants: invariants.into_iter().map(|(value, node)| (value, ids[&node])).collect(),
            captures: captures.len(),
            lengths: self.lengths.clone(),
            carried: carried.clone(),
            target: self.builder.target,
            held: self.builder.held(),
        });
        let builder = &mut self.builder;
        let finals: Vec<Held> = carried
            .iter()
            .map(|carried| Held {
                array: builder.register(),
                pattern: carried.may_be_sparse.then(|| builder.register()),
            })
            .collect();
        let writes: Vec<_> = finals.iter().flat_map(|held| held.registers()).collect();
        builder.push(
            Action::Loop(Loop { rounds, captures, starts: held, body, finals: finals.clone() }),
            &writes,
        );
        Ok(carried
            .iter()
            .zip(finals)
            .map(|(carried, held)| carried.node(builder, held))
            .collect::<Result<_>>()?)
    }
}
