//! Computes nodes of the graph, and keeps what later work will need.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Settings;
use super::execute::{Slots, execute};
use crate::array::{Array, Dims};
use crate::diagnostic::{Code, Error, Result, Site, Span};
use crate::kernels::Scalar;
use crate::plan::{Graph, NodeId, Op, Plan, schedule};

/// A graph, and the means to compute its nodes.
pub struct Evaluator<'a> {
    pub graph: Graph,
    pub settings: &'a Settings,
    /// With a log, plans are written to it and not run.
    pub log: Option<String>,
    /// The nodes that later work may use, each with the last value that does.
    pub live: Vec<(usize, NodeId)>,
}

impl<'a> Evaluator<'a> {
    pub fn new(settings: &'a Settings, log: Option<String>) -> Self {
        Self {
            graph: Graph::new(Site::new("", Span::default()), settings.isa, settings.optimises),
            settings,
            log,
            live: Vec::new(),
        }
    }

    pub fn plan(&mut self, ids: &[NodeId]) -> Result<Plan> {
        let packed: Dims<NodeId> = ids.iter().map(|&id| self.graph.packed(id)).collect();
        schedule(&self.graph, &packed)
    }

    /// Refuses a plan that does not fit the budget, beside the arrays that are already held.
    pub fn afford(&self, plan: &Plan) -> Result<()> {
        let held: f64 = self
            .graph
            .arrays
            .values()
            .map(|array| (array.len() * array.element().size()) as f64)
            .sum();
        let needed = held + plan.peak(f64::INFINITY).0;
        match plan.peak(self.settings.budget(needed) - held) {
            (_, Some(job)) => self.settings.afford(needed, &job.site),
            _ => Ok(()),
        }
    }

    /// Runs a plan on the graph's sources as they are now.
    pub fn execute(&self, plan: &Plan) -> Result<Slots> {
        let sources = plan
            .slots
            .iter()
            .map(|slot| slot.is_source.then(|| self.graph.arrays[&slot.node].clone()));
        let mut slots = Slots(sources.collect());
        execute(plan, &mut slots, self.settings)?;
        Ok(slots)
    }

    /// Computes `ids`, unless this is only a description.
    pub fn force(&mut self, ids: &[NodeId]) -> Result<Option<Vec<Array>>> {
        self.graph.looks += 1;
        let mut plan = self.plan(ids)?;
        let made: FxHashMap<NodeId, usize> = (0..plan.slots.len())
            .rev()
            .filter(|&slot| !plan.slots[slot].is_source)
            .map(|slot| (plan.slots[slot].node, slot))
            .collect();
        // What is still wanted stops at the first nodes that this plan stores, which are kept.
        let (mut pending, mut wanted) =
            (Vec::from_iter(self.live.iter().map(|live| live.1)), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if wanted.insert(id) && !made.contains_key(&id) {
                pending.extend(&self.graph[id].args);
            }
        }
        let kept: Vec<(NodeId, usize)> =
            made.into_iter().filter(|(id, _)| wanted.contains(id)).collect();
        kept.iter().for_each(|&(_, slot)| plan.slots[slot].last_use = None);

        if let Some(log) = &mut self.log {
            *log += &plan.to_string();
            kept.iter().for_each(|&(id, _)| self.graph.settle(id, None));
            return Ok(None);
        }
        self.afford(&plan)?;
        let slots = self.execute(&plan)?;
        for (id, slot) in kept {
            self.graph.settle(id, Some(slots.array(slot).clone()));
        }
        Ok(Some(plan.results.iter().map(|place| slots.packed(place)).collect()))
    }

    /// Lets go of the arrays that nothing live leads to.
    pub fn release(&mut self) {
        let (mut pending, mut wanted) =
            (Vec::from_iter(self.live.iter().map(|live| live.1)), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if wanted.insert(id) {
                pending.extend(&self.graph[id].args);
            }
        }
        self.graph.forget(|id| !wanted.contains(&id));
    }

    /// The array of `id`, without which planning cannot go on.
    pub fn array(&mut self, id: NodeId) -> Result<Array> {
        if let (Op::Source, Some(array)) = (&self.graph[id].op, self.graph.arrays.get(&id)) {
            let array = array.clone();
            self.graph.looks += 1;
            return Ok(array);
        }
        let array = self.force(&[id])?.and_then(|mut arrays| arrays.pop());
        array.ok_or_else(|| {
            Error::new(
                Code::Interrupted,
                format!("the rest is planned once the values for {} are known", self.graph.site),
            )
        })
    }

    pub fn scalar(&mut self, id: NodeId) -> Result<Scalar> {
        match self.graph.constant_of(id) {
            Some(value) => Ok(value),
            None => Ok(self.array(id)?.first().expect("a scalar has an element")),
        }
    }

    /// The positions at which a vector of `bool` is true.
    pub fn positions(&mut self, mask: NodeId) -> Result<Array> {
        const PIECE: usize = 1 << 16;
        let mask = self.array(mask)?;
        let threads = self.settings.threads.for_work(mask.len() / 2);
        let counts = threads.map(mask.bytes().chunks(PIECE), |piece| {
            piece.iter().map(|&byte| u32::from(byte)).sum::<u32>() as usize
        });
        let mut positions = Array::blank(crate::kernels::ElementType::I64, &[counts.iter().sum()])?;
        let mut rest = positions.storage_mut::<i64>();
        let outs = counts.iter().map(|&count| rest.split_off_mut(..count).unwrap_or_default());
        threads.each(mask.bytes().chunks(PIECE).zip(outs).enumerate(), |(number, (piece, out))| {
            let (mut words, mut out) = ([0; PIECE / 64], out.iter_mut());
            crate::kernels::bits::pack(piece, &mut words);
            for (k, mut word) in words.into_iter().enumerate().take(piece.len().div_ceil(64)) {
                for slot in out.by_ref().take(word.count_ones() as usize) {
                    *slot = (number * PIECE + k * 64) as i64 + i64::from(word.trailing_zeros());
                    word &= word - 1;
                }
            }
        });
        Ok(positions)
    }
}
