//! Runs a loop. A round is planned once and run again, unless its plan depended on values.

use super::lift::Lifter;
use crate::array::{Array, Dims};
use crate::check::{Op, ScopeId, ValueId};
use crate::diagnostic::Result;
use crate::plan::{NodeId, Plan};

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

    /// The nodes from outside the loop that its rounds use, and that are worth computing only once.
    fn invariants(&self, scope: ScopeId, outermost: ScopeId, found: &mut Vec<NodeId>) {
        for &id in &self.regions[scope] {
            if let Op::Loop(inner) = self.checked.values[id].op {
                self.invariants(inner, outermost, found);
            }
            if !matches!(self.checked.values[id].op, Op::Carried(..)) || scope != outermost {
                let outside = self.checked.values[id]
                    .args
                    .iter()
                    .filter(|&&arg| self.region(arg) < outermost);
                found.extend(
                    outside.filter_map(|&arg| self.engine.graph.worth_storing(self.nodes[arg])),
                );
            }
        }
    }

    fn run_rounds(
        &mut self,
        scope: ScopeId,
        frame: &[ScopeId],
        starts: &[NodeId],
        rounds: usize,
    ) -> Result<Vec<NodeId>> {
        let body = &self.checked.scopes[scope];
        let mut first = starts.to_vec();
        self.invariants(scope, scope, &mut first);
        let mut state = self.engine.force(&first)?.unwrap_or_default();
        state.truncate(starts.len());
        self.engine.log.iter_mut().for_each(|log| *log += &format!("each of {rounds} rounds:\n"));

        let (length, live) = (self.engine.graph.len(), self.engine.live.clone());
        let placeholders = |lifter: &mut Self, state: &mut Vec<Array>| -> Vec<NodeId> {
            let graph = &mut lifter.engine.graph;
            let nodes: Vec<NodeId> = starts
                .iter()
                .map(|&start| graph.placeholder(graph[start].element, &graph[start].shape.clone()))
                .collect();
            graph.arrays.extend(nodes.iter().copied().zip(state.drain(..)));
            nodes
        };
        let mut reusable: Option<(Plan, Vec<NodeId>)> = None;
        for _ in 0..rounds {
            self.engine.settings.check_interrupt()?;
            let (plan, carried, is_general) = match reusable.take() {
                Some((plan, carried)) => {
                    self.engine.graph.arrays.extend(carried.iter().copied().zip(state.drain(..)));
                    (plan, carried, true)
                }
                None => {
                    self.forget_round(length, &live);
                    let (carried, looks) =
                        (placeholders(self, &mut state), self.engine.graph.looks);
                    (
                        self.plan_round(scope, frame, &carried)?,
                        carried,
                        looks == self.engine.graph.looks,
                    )
                }
            };
            if let Some(log) = &mut self.engine.log {
                *log += &format!("{plan}after the rounds:\n");
                break;
            }
            let slots = self.engine.execute(&plan)?;
            state.extend(plan.results.iter().map(|place| slots.packed(place)));
            reusable = is_general.then_some((plan, carried));
            if body.until.is_some()
                && state.pop().and_then(|done| done.first()).is_some_and(|done| !done.is_zero())
            {
                break;
            }
        }
        self.forget_round(length, &live);
        Ok(placeholders(self, &mut state))
    }

    fn forget_round(&mut self, length: usize, live: &[(usize, NodeId)]) {
        self.engine.graph.truncate(length);
        self.engine.live = live.to_vec();
    }

    /// The plan that gives the next round's values, and then the condition.
    fn plan_round(
        &mut self,
        scope: ScopeId,
        frame: &[ScopeId],
        carried: &[NodeId],
    ) -> Result<Plan> {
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
        let plan = self.engine.plan(&results)?;
        if self.engine.log.is_none() {
            self.engine.afford(&plan)?;
        }
        Ok(plan)
    }
}
