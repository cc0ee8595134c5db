//! Runs a loop. A round is planned once and run again, unless its plan depended on what it carries.

use super::lift::Lifter;
use crate::array::Dims;
use crate::check::{Op, ScopeId, ValueId};
use crate::diagnostic::Result;
use crate::plan::{NodeId, Plan};
use crate::value::Value;

/// What a loop carries. A description has no values.
type State = Vec<Option<Value>>;

impl Lifter<'_> {
    /// Runs the loop `scope`, whose own value is `id`, and records what it leaves.
    pub(super) fn repeat(&mut self, scope: ScopeId, id: ValueId) -> Result<NodeId> {
        let (body, frame) = (&self.checked.scopes[scope], self.frame(id));
        let rounds = self.length(body.length, id)?;
        let mut starts = Vec::new();
        for &carried in &body.parameters {
            let shape = self.shape(&frame, carried)?;
            starts.push(self.fit(self.checked.values[carried].args[0], &frame, &shape));
        }
        let is_idle = rounds == 0 || self.shape(&frame, id)?.contains(&0);
        self.finals[scope] =
            if is_idle { starts } else { self.run_rounds(scope, &frame, &starts, rounds)? };
        self.engine
            .live
            .extend(self.finals[scope].iter().map(|&node| (id + body.parameters.len(), node)));
        Ok(self.finals[scope][0])
    }

    /// The values from outside the loop `outermost` that the rounds of `scope` use.
    fn invariants(&self, scope: ScopeId, outermost: ScopeId, found: &mut Vec<ValueId>) {
        for &id in &self.regions[scope] {
            match self.checked.values[id].op {
                Op::Carried(..) if scope == outermost => continue,
                Op::Loop(inner) => self.invariants(inner, outermost, found),
                _ => {}
            }
            found.extend(
                self.checked.values[id].args.iter().filter(|&&arg| self.region(arg) < outermost),
            );
        }
    }

    /// Computes once what every round would otherwise compute again.
    fn store_invariants(&mut self, scope: ScopeId) -> Result<()> {
        let (mut values, mut dense) = (Vec::new(), Vec::new());
        self.invariants(scope, scope, &mut values);
        for id in values {
            if self.engine.graph[self.nodes[id]].is_sparse {
                self.nodes[id] = self.engine.stored_sparse(self.nodes[id])?;
                self.engine.live.push((usize::MAX, self.nodes[id]));
            } else {
                let fits = |&node: &NodeId| {
                    2.0 * self.engine.graph[node].bytes()
                        <= self.engine.room(2.0 * self.engine.graph[node].bytes())
                };
                dense.extend(self.engine.graph.worth_storing(self.nodes[id]).filter(fits));
            }
        }
        if !dense.is_empty() {
            self.engine.hold(&dense)?;
        }
        Ok(())
    }

    fn run_rounds(
        &mut self,
        scope: ScopeId,
        frame: &[ScopeId],
        starts: &[NodeId],
        rounds: usize,
    ) -> Result<Vec<NodeId>> {
        self.engine.graph.looks += 1;
        self.engine.live.extend(
            starts.iter().map(|&start| (self.checked.scopes[scope].result.unwrap_or(0), start)),
        );
        self.store_invariants(scope)?;
        let mut state = self.engine.values(starts, &mut [], false)?;
        self.engine.note(|_| format!("each of {rounds} rounds:"));

        let (length, live) = (self.engine.graph.len(), self.engine.live.clone());
        let begin = |lifter: &mut Self, state: State| {
            lifter.engine.truncate(length);
            lifter.engine.live.clone_from(&live);
            starts
                .iter()
                .zip(state)
                .map(|(&start, value)| lifter.carried(start, value))
                .collect::<Vec<_>>()
        };
        let mut reusable: Option<(Plan, Vec<NodeId>)> = None;
        for round in 0..rounds {
            self.engine.settings.check_interrupt()?;
            self.engine.settings.report(round, rounds);
            if let Some((_, carried)) = &reusable {
                for (&node, value) in carried.iter().zip(state.drain(..).flatten()) {
                    self.engine.graph.arrays.insert(node, value.to_array()?);
                }
            } else {
                let looks = self.engine.graph.looks;
                let carried = begin(self, std::mem::take(&mut state));
                let results = self.lift_round(scope, frame, &carried)?;
                let is_plain = self.engine.log.is_none()
                    && !self
                        .engine
                        .externals(&results)
                        .iter()
                        .any(|&id| self.engine.is_special(id));
                if is_plain && looks == self.engine.graph.looks {
                    let plan = self.engine.plan(&results)?;
                    reusable = self.engine.afford_plan(&plan).is_ok().then_some((plan, carried));
                }
                if reusable.is_none() {
                    state = self.engine.values(&results, &mut [], self.engine.log.is_some())?;
                }
            }
            if let Some((plan, _)) = &reusable {
                let slots = self.engine.execute(plan)?;
                state.extend(
                    plan.results.iter().map(|place| Some(Value::Dense(slots.packed(place)))),
                );
            }
            let condition = state
                .split_off(starts.len())
                .pop()
                .flatten()
                .map(|done| done.to_array())
                .transpose()?;
            if self.engine.log.is_some()
                || condition.and_then(|done| done.first()).is_some_and(|done| !done.is_zero())
            {
                break;
            }
        }
        self.engine.settings.report(rounds, rounds);
        self.engine.note(|_| "after the rounds:".into());
        Ok(begin(self, state))
    }

    /// The node for a carried value, which has the type of `like`.
    fn carried(&mut self, like: NodeId, value: Option<Value>) -> NodeId {
        let graph = &mut self.engine.graph;
        if let Some(sparse @ Value::Sparse(_)) = &value {
            graph.looks += 1;
            return self.engine.input(sparse);
        }
        let node = graph.carried(graph[like].element, &graph[like].shape.clone());
        if let Some(Value::Dense(array)) = value {
            graph.arrays.insert(node, array);
        }
        node
    }

    /// The nodes for the next round's values, and then the condition.
    fn lift_round(
        &mut self,
        scope: ScopeId,
        frame: &[ScopeId],
        carried: &[NodeId],
    ) -> Result<Dims<NodeId>> {
        let body = &self.checked.scopes[scope];
        body.parameters
            .iter()
            .zip(carried)
            .for_each(|(&parameter, &node)| self.nodes[parameter] = node);
        self.lift_region(scope)?;
        let mut results = Dims::new();
        for (&next, &node) in body.next.iter().zip(carried) {
            results.push(self.fit(next, frame, &self.engine.graph[node].shape.clone()));
        }
        results.extend(body.until.map(|until| self.nodes[until]));
        Ok(results)
    }
}
