//! Computes nodes of the graph, and keeps what later work will need.

use rustc_hash::FxHashSet;

use super::execute::{Slots, execute};
use super::sparse::Forms;
use super::{Settings, Sinks};
use crate::array::{Array, Dims};
use crate::diagnostic::{Code, Error, Result, Site, Span};
use crate::kernels::Scalar;
use crate::plan::{Affine, External, Graph, Index, NodeId, Op, Plan, schedule};
use crate::value::Value;

/// A graph, and the means to compute its nodes.
pub struct Evaluator<'a> {
    pub graph: Graph,
    pub settings: &'a Settings,
    /// With a log, plans are written to it, and run only where planning needs their results.
    pub log: Option<String>,
    /// The nodes that later work may use, each with the last value that does.
    pub live: Vec<(usize, NodeId)>,
    /// How many times nodes have been computed.
    pub forces: usize,
    pub forms: Forms,
    /// How many passes over blocks are under way.
    pub passes: usize,
    /// Bytes that are held outside the graph.
    pub reserved: f64,
    /// The plan that gave the program's results.
    pub last_plan: Option<Plan>,
}

/// An array for each node, but for one that went to a sink or was only described.
pub type Computed = Vec<Option<Array>>;

impl<'a> Evaluator<'a> {
    pub fn new(settings: &'a Settings, log: Option<String>) -> Self {
        let graph = Graph::new(Site::new("", Span::default()), settings.isa, settings.optimises);
        Self {
            graph,
            settings,
            log,
            live: Vec::new(),
            forces: 0,
            forms: Forms::default(),
            passes: 0,
            reserved: 0.0,
            last_plan: None,
        }
    }

    pub fn note(&mut self, line: impl FnOnce(&Self) -> String) {
        if let Some(log) = self.log.take() {
            self.log = Some(format!("{log}{}\n", line(self)));
        }
    }

    pub fn input(&mut self, value: &Value) -> NodeId {
        let (element, shape) = (value.element(), value.shape());
        match value {
            Value::Dense(array) => self.graph.source(array),
            Value::Sparse(matrix) => {
                self.graph.external(External::Sparse(matrix.clone()), element, shape)
            }
            Value::Stream(stream) => {
                self.graph.external(External::Stream(stream.clone()), element, shape)
            }
            Value::Proxy(proxy) => {
                let whole = self.graph.external(
                    External::Dense(proxy.source.clone()),
                    element,
                    proxy.source.shape(),
                );
                let index: Index = proxy
                    .positions
                    .iter()
                    .map(|along| Affine::strided(along.offset() as isize, along.strides()))
                    .collect();
                self.graph.view(whole, shape, &index)
            }
        }
    }

    /// The bytes of the arrays that are held now.
    pub fn held(&self) -> f64 {
        let sparse = self.graph.externals.values().flat_map(|external| match external {
            External::Sparse(matrix) => vec![&matrix.values, &matrix.pattern.columns],
            _ => Vec::new(),
        });
        let mut arrays: Dims<(*mut u8, usize)> = self
            .graph
            .arrays
            .values()
            .chain(sparse)
            .map(|array| (array.start(), array.len() * array.element().size()))
            .collect();
        arrays.sort_unstable();
        arrays.dedup();
        self.reserved + arrays.iter().map(|array| array.1 as f64).sum::<f64>()
    }

    /// The bytes that may still be taken. The answer is exact only if it is less than `wanted`.
    pub fn room(&self, wanted: f64) -> f64 {
        let held = self.held();
        self.settings.budget(held + wanted) - held
    }

    /// Refuses `bytes` more, if they do not fit the budget.
    pub fn afford(&self, bytes: f64) -> Result<()> {
        self.settings.afford(self.held() + bytes, &self.graph.site)
    }

    pub fn plan(&mut self, ids: &[NodeId]) -> Result<Plan> {
        let packed: Dims<NodeId> = ids.iter().map(|&id| self.graph.packed(id)).collect();
        schedule(&self.graph, &packed)
    }

    pub fn afford_plan(&self, plan: &Plan) -> Result<()> {
        let needed = plan.peak(f64::INFINITY).0;
        match plan.peak(self.room(needed)) {
            (_, Some(job)) if needed > 0.0 => self.settings.afford(self.held() + needed, &job.site),
            _ => Ok(()),
        }
    }

    /// Runs a plan on the graph's sources as they are now.
    pub fn execute(&self, plan: &Plan) -> Result<Slots> {
        let mut slots = Slots(
            plan.slots
                .iter()
                .map(|slot| slot.is_source.then(|| self.graph.arrays[&slot.node].clone()))
                .collect(),
        );
        execute(plan, &mut slots, self.settings)?;
        Ok(slots)
    }

    /// Computes the program's results.
    pub fn finish(&mut self, ids: &[NodeId], sinks: &mut Sinks<'_>) -> Result<Vec<Option<Value>>> {
        self.live.clear();
        self.live.extend(ids.iter().map(|&id| (0, id)));
        self.values(ids, sinks, true)
    }

    /// Computes `ids`, each sparse or dense as it comes. After the `last` nothing more is computed.
    pub fn values(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        last: bool,
    ) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; ids.len()];
        let (mut dense, mut dense_sinks): (Dims<NodeId>, Dims<_>) = Default::default();
        let mut sinks = sinks.iter_mut();
        for (&id, value) in ids.iter().zip(&mut values) {
            match sinks.next().and_then(|sink| sink.as_mut()) {
                None if self.graph[id].is_sparse && self.graph[id].shape.len() == 2 => {
                    *value = Some(Value::Sparse(self.sparse_result(id)?))
                }
                sink => {
                    dense.push(id);
                    dense_sinks.push(sink.map(|sink| &mut **sink as &mut dyn crate::array::Sink));
                }
            }
        }
        if last {
            self.live.clear();
        }
        if !dense.is_empty() {
            let arrays = self.compute(&dense, &mut dense_sinks, last)?;
            values
                .iter_mut()
                .filter(|value| value.is_none())
                .zip(arrays)
                .for_each(|(value, array)| *value = array.map(Value::Dense));
        }
        Ok(values)
    }

    /// Computes `ids` as dense arrays.
    pub fn compute(
        &mut self,
        ids: &[NodeId],
        sinks: &mut Sinks<'_>,
        last: bool,
    ) -> Result<Computed> {
        self.forces += 1;
        self.graph.looks += usize::from(ids.iter().any(|&id| self.graph[id].is_carried));
        if ids.iter().any(|&id| self.graph[id].is_external)
            && let Some(arrays) = self.compute_external(ids, sinks, last)?
        {
            return Ok(arrays);
        }
        let mut plan = self.plan(ids)?;
        if let Err(refusal) = self.afford_plan(&plan) {
            return self.compute_oversized(ids, sinks, refusal);
        }
        // What is still wanted stops at the first nodes that this plan stores, which are kept.
        let made = plan
            .slots
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, slot)| !slot.is_source && !slot.is_guarded && !self.live.is_empty());
        let made: rustc_hash::FxHashMap<NodeId, usize> =
            made.map(|(number, slot)| (slot.node, number)).collect();
        let wanted = self.wanted(|id| made.contains_key(&id));
        let kept: Vec<(NodeId, usize)> =
            made.into_iter().filter(|(id, _)| wanted.contains(id)).collect();
        kept.iter().for_each(|&(_, slot)| plan.slots[slot].last_use = None);

        if let Some(log) = &mut self.log {
            *log += &if plan.jobs.is_empty() && !last { String::new() } else { plan.to_string() };
            if last
                || plan
                    .slots
                    .iter()
                    .any(|slot| slot.is_source && !self.graph.arrays.contains_key(&slot.node))
            {
                kept.iter().for_each(|&(id, _)| self.graph.settle(id, None));
                return Ok(vec![None; ids.len()]);
            }
        }
        let slots = self.execute(&plan)?;
        kept.iter().for_each(|&(id, slot)| self.graph.settle(id, Some(slots.array(slot).clone())));
        let mut arrays: Computed =
            plan.results.iter().map(|place| Some(slots.packed(place))).collect();
        for (sink, array) in sinks.iter_mut().zip(&mut arrays) {
            if let Some((sink, array)) = sink.as_mut().and_then(|sink| Some((sink, array.take()?)))
            {
                sink.write_whole(&array, self.settings.threads)?;
            }
        }
        self.last_plan = last.then_some(plan);
        Ok(arrays)
    }

    /// Computes `ids`, and keeps those that are not mere views as sources.
    pub fn hold(&mut self, ids: &[NodeId]) -> Result<Computed> {
        let live = self.live.len();
        self.live.extend(ids.iter().map(|&id| (0, id)));
        let arrays = self.compute(ids, &mut [], false);
        self.live.truncate(live);
        arrays
    }

    /// The nodes that live ones lead to, without going past those that `is_end` accepts.
    fn wanted(&self, is_end: impl Fn(NodeId) -> bool) -> FxHashSet<NodeId> {
        let (mut pending, mut wanted) =
            (Vec::from_iter(self.live.iter().map(|live| live.1)), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if wanted.insert(id) && !is_end(id) {
                pending.extend(self.graph[id].args.iter().copied().chain(self.forms.nodes(id)));
            }
        }
        wanted
    }

    /// Lets go of the arrays that nothing live leads to.
    pub fn release(&mut self) {
        let wanted = self.wanted(|_| false);
        self.graph.forget(|id| !wanted.contains(&id));
        self.forms.forget(|id| !wanted.contains(&id));
    }

    /// Forgets every node from `length` on.
    pub fn truncate(&mut self, length: usize) {
        self.graph.truncate(length);
        self.forms.forget(|id| id >= length);
    }

    /// What ends a description that cannot go on without values.
    pub fn stop(&self) -> Error {
        let site = &self.graph.site;
        let what = if site.word().is_empty() {
            "its inputs are read".into()
        } else {
            format!("the values for {site} are known")
        };
        Error::new(Code::Interrupted, format!("the rest is planned once {what}"))
    }

    /// The array of `id`, without which planning cannot go on.
    pub fn array(&mut self, id: NodeId) -> Result<Array> {
        self.hold(&[id])?.pop().flatten().ok_or_else(|| self.stop())
    }

    pub fn scalar(&mut self, id: NodeId) -> Result<Scalar> {
        match self.graph.constant_of(id) {
            Some(value) => Ok(value),
            None => Ok(self.array(id)?.first().expect("a scalar has an element")),
        }
    }

    /// The positions at which a vector is not zero.
    pub fn positions(&mut self, vector: NodeId) -> Result<Array> {
        let positions = self.array(vector)?.nonzero_positions(self.settings.threads, false)?;
        Ok(positions.expect("the positions were asked for"))
    }

    /// The nodes that `ids` lead to and that were built on something external, in order.
    pub fn externals(&self, ids: &[NodeId]) -> Vec<NodeId> {
        self.reachable(ids, |id| self.graph[id].is_external)
    }

    pub fn reachable(&self, ids: &[NodeId], is_wanted: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut pending, mut seen, mut found) = (ids.to_vec(), FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if is_wanted(id) && seen.insert(id) {
                pending.extend(&self.graph[id].args);
                found.push(id);
            }
        }
        found.sort_unstable();
        found
    }

    /// Whether no plan can have this node.
    pub fn is_special(&self, id: NodeId) -> bool {
        matches!(self.graph[id].op, Op::External | Op::Sparsify | Op::Total(..))
    }
}
