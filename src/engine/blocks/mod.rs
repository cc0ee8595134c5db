//! Computes what is not in memory, or does not fit there, a block at a time.
//!
//! A block of a result is an ordinary graph over the regions of the sources that it needs, and is planned
//! like any other. Reductions along the dimension that a source is stored by come first, in passes of
//! their own, which add up the partial results of each block.

mod cut;
mod pass;
mod regions;

use rustc_hash::FxHashMap;

use self::cut::Goal;
use super::Sinks;
use super::evaluate::{Computed, Evaluator};
use crate::array::{Dims, Stride};
use crate::diagnostic::{Code, Error, Result};
use crate::plan::{External, NodeId, Op, Routine};
use crate::words::Reduction;

/// Sources of at least this many bytes are streamed even if they fit, where one pass will do.
const WORTH_STREAMING: f64 = (32 << 20) as f64;

/// The nodes that depend on something which must be read by blocks. Each has its *lead*, if it has one:
/// the dimension that follows the one by which that source is stored.
type Leads = FxHashMap<NodeId, Option<usize>>;

impl Evaluator<'_> {
    /// `nodes` are in order. Those of more than `large` bytes count as sources.
    fn leads(&self, nodes: &[NodeId], large: f64) -> Leads {
        let mut leads = Leads::default();
        for &id in nodes {
            let node = &self.graph[id];
            let is_large = node.bytes() > large && !matches!(node.op, Op::Source | Op::View(_));
            if !node.args.iter().any(|arg| leads.contains_key(arg)) {
                if self.is_special(id) || is_large {
                    leads.insert(id, node.shape.iter().position(|&length| length > 1));
                }
                continue;
            }
            let lead = self.leading_argument(id, &leads).and_then(|(k, lead)| match &node.op {
                Op::View(index) => {
                    index[lead].terms.iter().max_by_key(|term| term.1.abs()).map(|term| term.0)
                }
                Op::Flat => Some(0),
                _ if self.reduces(id, k, lead) => None,
                Op::Reduce(_, axes) => Some(lead - axes.partition_point(|&axis| axis < lead)),
                Op::Total(_, axis) => (*axis != lead).then(|| lead - usize::from(*axis < lead)),
                Op::Gather if lead == node.shape.len() => {
                    (0..lead).find(|&axis| self.graph.varies(node.args[1], axis))
                }
                _ => (lead < node.shape.len()).then_some(lead),
            });
            leads.insert(id, lead);
        }
        leads
    }

    /// The argument whose lead is longest, and that lead.
    fn leading_argument(&self, id: NodeId, leads: &Leads) -> Option<(usize, usize)> {
        let args = &self.graph[id].args;
        let led = args.iter().enumerate().filter_map(|(k, arg)| Some((k, (*leads.get(arg)?)?)));
        led.rev().max_by_key(|&(k, lead)| self.graph[args[k]].shape[lead])
    }

    /// Whether `id` reduces this axis of its argument `k`, in a way whose partial results combine.
    fn reduces(&self, id: NodeId, k: usize, axis: usize) -> bool {
        match &self.graph[id].op {
            Op::Reduce(_, axes) => axes.contains(&axis),
            Op::Total(reduction, own) => *own == axis && reduction.reducer().is_some(),
            Op::Scatter(_, own) => *own == axis,
            Op::Routine(Routine::Product) => axis + k + 1 == self.graph[id].shape.len(),
            _ => false,
        }
    }

    /// The reductions along a lead that wait for no other, and whose results fit.
    fn barriers(&self, nodes: &[NodeId], leads: &Leads) -> Vec<Goal> {
        let (mut goals, mut waiting) = (Vec::new(), rustc_hash::FxHashSet::default());
        for &id in nodes.iter().filter(|id| leads.contains_key(id)) {
            let node = &self.graph[id];
            if node.args.iter().any(|arg| waiting.contains(arg)) {
                waiting.insert(id);
            } else if let Some((k, lead)) = self.leading_argument(id, leads)
                && self.reduces(id, k, lead)
                && 3.0 * node.bytes() <= self.room(3.0 * node.bytes())
            {
                waiting.insert(id);
                goals.push(Goal {
                    node: id,
                    reduced: Some(lead + k * usize::from(node.op == Op::Routine(Routine::Product))),
                    length: self.graph[node.args[k]].shape[lead],
                    axis: 0,
                });
            }
        }
        let length = goals.iter().map(|goal| goal.length).max();
        goals.retain(|goal| Some(goal.length) == length);
        goals
    }

    fn streams(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        nodes
            .iter()
            .copied()
            .filter(|id| matches!(self.graph.externals.get(id), Some(External::Stream(_))))
            .collect()
    }

    /// A reduction of a stream's rows, put off until they arrive, unless its result should be sparse and
    /// cannot be summed densely first.
    pub(super) fn deferred(
        &mut self,
        reduction: Reduction,
        id: NodeId,
        axis: usize,
    ) -> Option<NodeId> {
        let nodes = self.externals(&[id]);
        self.streams(&nodes).first()?;
        let sides = (reduction == Reduction::Sum).then(|| self.product_sides(id, axis)).flatten();
        let total = self.graph.total(reduction, id, axis);
        if !sides.is_some_and(|sides| sides.iter().all(|&side| self.graph[side].is_sparse)) {
            return Some(total);
        }
        let needed = 3.0 * self.graph[total].bytes();
        let adds_up = self.leads(&nodes, f64::INFINITY).get(&id) == Some(&Some(axis))
            && needed <= self.room(needed);
        adds_up.then(|| self.graph.stored_as(Op::Sparsify, total))
    }

    /// Computes nodes that were built on something external. `None` means that they no longer are.
    pub(super) fn compute_external(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        last: bool,
    ) -> Result<Option<Computed>> {
        loop {
            let nodes = self.externals(ids);
            let leads = self.leads(&nodes, f64::INFINITY);
            if leads.is_empty() {
                return Ok(None);
            }
            let (streams, barriers) = (self.streams(&nodes), self.barriers(&nodes, &leads));
            let whole: Vec<Goal> = ids.iter().map(|&id| Goal::whole(id)).collect();
            let needs = self.estimate(&whole, Stride::all(1), &leads);
            let rest = self.reachable(ids, |id| {
                leads.contains_key(&id) && !barriers.iter().any(|goal| goal.node == id)
            });
            let is_one_pass = last
                && (barriers.is_empty()
                    || !rest.iter().any(|&id| self.graph[id].op == Op::External));
            let fits = streams.is_empty() && needs.memory <= self.room(needs.memory);
            let outcome = match fits && !(is_one_pass && needs.read >= WORTH_STREAMING) {
                true => Ok(None),
                false => self.next_pass(
                    ids,
                    sinks,
                    &barriers,
                    &leads,
                    (last && is_one_pass, fits.then_some(needs.cost)),
                ),
            };
            match outcome {
                Ok(Some(_)) if !barriers.is_empty() => {}
                Ok(Some(arrays)) => return Ok(Some(arrays)),
                Ok(None) if fits => {
                    if !self.load_whole(&whole, &leads)? {
                        return self.compute_whole(ids, sinks, &leads, last).map(Some);
                    }
                }
                Ok(None) | Err(_) if !streams.is_empty() => {
                    let may_sort = matches!(&self.graph.externals[&streams[0]], External::Stream(stream) if stream.may_sort);
                    match outcome {
                        Err(error) if !(may_sort && error.code() == Code::Unsorted) => {
                            return Err(error);
                        }
                        _ => drop(self.load_stream(streams[streams.len() - 1])?),
                    }
                }
                Ok(None) => self.hold_smallest(ids, &nodes, &leads).unwrap_or_else(|| {
                    Err(self.refusal(&whole, &leads, sinks.iter().all(Option::is_none)))
                })?,
                Err(error) => return Err(error),
            }
        }
    }

    /// Computes nodes in memory whose plan does not fit, unless blocks do not either.
    pub(super) fn compute_oversized(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        refusal: Error,
    ) -> Result<Computed> {
        let nodes = self.reachable(ids, |_| true);
        let leads = self.leads(&nodes, self.room(f64::INFINITY) / 8.0);
        let barriers = self.barriers(&nodes, &leads);
        match (self.passes == 0 && !leads.is_empty())
            .then(|| self.next_pass(ids, sinks, &barriers, &leads, (false, None)))
            .transpose()?
            .flatten()
        {
            Some(arrays) if barriers.is_empty() => Ok(arrays),
            Some(_) => self.compute(ids, sinks, false),
            None if self.passes == 0
                && self.hold_smallest(ids, &nodes, &leads).transpose()?.is_some() =>
            {
                self.compute(ids, sinks, false)
            }
            None => Err(refusal),
        }
    }

    /// Computes the barriers, or if there are none then `ids`. `None` means that no way of cutting them into
    /// blocks fits, or that none is nearly as cheap as the `cost` of reading everything at once.
    fn next_pass(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        barriers: &[Goal],
        leads: &Leads,
        (last, cost): (bool, Option<f64>),
    ) -> Result<Option<Computed>> {
        if !barriers.is_empty() {
            let arrays = self.pass(barriers.to_vec(), &mut [], leads, last, cost)?;
            for (goal, array) in barriers.iter().zip(arrays.iter().flatten()) {
                self.graph.settle(goal.node, array.clone());
            }
            return Ok(arrays);
        }
        // Results that follow the same lead share a pass.
        let goal = |&id: &NodeId| {
            leads.get(&id).copied().flatten().map(|axis| Goal {
                node: id,
                reduced: None,
                axis,
                length: self.graph[id].shape[axis],
            })
        };
        let goals: Option<Vec<Goal>> = ids.iter().map(goal).collect();
        if let Some(goals) = goals.filter(|goals| {
            goals.len() > 1 && goals.iter().all(|goal| goal.length == goals[0].length)
        }) && let Some(arrays) = self.pass(goals, sinks, leads, last, cost)?
        {
            return Ok(Some(arrays));
        }
        if let [only] = *ids {
            return self.pass(vec![Goal::whole(only)], sinks, leads, last, cost);
        }
        if cost.is_some() {
            return Ok(None);
        }
        let mut arrays = Computed::new();
        let reserved = self.reserved;
        for k in 0..ids.len() {
            let array = self
                .compute(&ids[k..=k], sinks.get_mut(k..=k).unwrap_or_default(), false)?
                .pop()
                .flatten();
            self.reserved += array.as_ref().map_or(0.0, |_| self.graph[ids[k]].bytes());
            arrays.push(array);
        }
        self.reserved = reserved;
        Ok(Some(arrays))
    }

    /// Computes on its own the first small node that stands between `ids` and something large, if there is one.
    fn hold_smallest(
        &mut self,
        ids: &[NodeId],
        nodes: &[NodeId],
        leads: &Leads,
    ) -> Option<Result<()>> {
        let room = self.room(f64::INFINITY);
        let is_small = |id: NodeId| {
            4.0 * self.graph[id].bytes() <= room
                && !matches!(self.graph[id].op, Op::View(_) | Op::Flat | Op::Sparsify)
                && !self.graph[id].is_sparse
        };
        let id = nodes
            .iter()
            .copied()
            .find(|id| leads.contains_key(id) && !ids.contains(id) && is_small(*id))?;
        Some(self.hold(&[id]).map(|mut arrays| self.graph.settle(id, arrays.pop().flatten())))
    }

    /// Reads each dense source that is wanted whole. Returns whether there was one.
    fn load_whole(&mut self, goals: &[Goal], leads: &Leads) -> Result<bool> {
        let mut has_loaded = false;
        for (id, region) in self.regions(goals, Stride::all(1), leads) {
            if let Some(External::Dense(source)) = self.graph.externals.get(&id).cloned()
                && crate::array::region::counts(&region)[..] == *source.shape()
            {
                let array = if self.log.is_some() {
                    None
                } else {
                    Some(source.read(&region, self.settings.threads)?)
                };
                self.graph.settle(id, array);
                has_loaded = true;
            }
        }
        Ok(has_loaded)
    }

    /// Computes `ids` as one block.
    fn compute_whole(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        leads: &Leads,
        last: bool,
    ) -> Result<Computed> {
        let length = self.graph.len();
        let goals: Vec<Goal> = ids.iter().map(|&id| Goal::whole(id)).collect();
        let blocks: Dims<NodeId> = self.restrict(&goals, Stride::all(1), leads, None)?;
        let arrays = self.compute(&blocks, sinks, last)?;
        self.truncate(length);
        for (&id, array) in ids.iter().zip(&arrays) {
            if array.is_some()
                && !self.graph[id].is_sparse
                && !matches!(self.graph[id].op, Op::View(_))
            {
                self.graph.settle(id, array.clone());
            }
        }
        Ok(arrays)
    }
}
