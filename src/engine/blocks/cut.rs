//! Chooses the dimension along which a pass is cut, and the length of its blocks.

use super::Leads;
use super::regions::Part;
use crate::array::{Dims, Region, Stride};
use crate::diagnostic::Error;
use crate::engine::evaluate::Evaluator;
use crate::plan::{External, Graph, NodeId, Op};

/// Blocks of up to this many bytes stay in the last-level cache.
const CACHED: f64 = (12 << 20) as f64;
/// Planning a block takes as long as reading this many bytes.
const OVERHEAD: f64 = (1 << 20) as f64;

/// A node that a pass computes, and how it is cut.
#[derive(Clone, Debug)]
pub struct Goal {
    pub node: NodeId,
    /// The dimension of its first argument that is cut, if it reduces that one.
    pub reduced: Option<usize>,
    /// Otherwise, its own dimension that is cut.
    pub axis: usize,
    /// The length of that dimension, or 1 if nothing is cut.
    pub length: usize,
}

impl Goal {
    pub fn whole(node: NodeId) -> Self {
        Self { node, reduced: None, axis: usize::MAX, length: 1 }
    }

    pub fn block(&self, graph: &Graph, cut: Stride) -> (Part, Option<(usize, Stride)>) {
        let stride = |(axis, &length)| {
            if self.reduced.is_none() && axis == self.axis { cut } else { Stride::all(length) }
        };
        (
            (self.node, graph[self.node].shape.iter().enumerate().map(stride).collect()),
            self.reduced.map(|axis| (axis, cut)),
        )
    }
}

/// What one block takes, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub memory: f64,
    /// Of dense sources.
    pub read: f64,
    /// The same, counting every piece that is touched as whole, and with the writing.
    pub cost: f64,
}

fn volume(region: &Region) -> f64 {
    region.iter().map(|stride| stride.count as f64).product()
}

/// The elements in the pieces of shape `grain` that `region` touches.
fn touched(region: &Region, grain: &[usize]) -> f64 {
    let along = |(stride, &grain): (&Stride, &usize)| {
        (((stride.end() - 1) / grain - stride.start / grain + 1).min(stride.count) * grain) as f64
    };
    region.iter().zip(grain).map(along).product()
}

impl Evaluator<'_> {
    /// The parts of a block that are held in memory, each with its bytes.
    fn stored_parts(&self, goals: &[Goal], cut: Stride, leads: &Leads) -> Vec<(Part, f64)> {
        let is_stored = |id: NodeId| match self.graph.externals.get(&id) {
            Some(External::Stream(_)) => false,
            _ if goals.iter().any(|goal| goal.node == id) => true,
            Some(External::Sparse(_)) => !self.only_under_totals(id, goals, leads),
            _ => {
                self.graph.is_stored(id)
                    && !matches!(self.graph[id].op, Op::Flat | Op::Sparsify | Op::Copy)
            }
        };
        let parts = self.regions(goals, cut, leads).into_iter().filter(|part| is_stored(part.0));
        parts
            .map(|part| (volume(&part.1) * self.graph[part.0].element.size() as f64, part))
            .map(|(bytes, part)| (part, bytes))
            .collect()
    }

    /// Whether a sparse matrix is used only by reductions that keep it sparse.
    fn only_under_totals(&self, id: NodeId, goals: &[Goal], leads: &Leads) -> bool {
        let roots: Dims<NodeId> = goals.iter().map(|goal| goal.node).collect();
        !self
            .reachable(&roots, |other| {
                leads.contains_key(&other) && !matches!(self.graph[other].op, Op::Total(..))
            })
            .contains(&id)
    }

    pub(super) fn estimate(&self, goals: &[Goal], cut: Stride, leads: &Leads) -> Needs {
        let mut needs = Needs::default();
        for ((id, region), bytes) in self.stored_parts(goals, cut, leads) {
            needs.memory += bytes;
            needs.cost += match self.graph.externals.get(&id) {
                Some(External::Dense(source)) => {
                    touched(&region, &source.grain()) * source.element().size() as f64
                }
                _ => bytes,
            };
            needs.read += if self.graph[id].op == Op::External { bytes } else { 0.0 };
        }
        needs
    }

    /// The ways to cut the goals: their own, or if they have none, along each dimension.
    fn ways(&self, goals: &[Goal]) -> Vec<Vec<Goal>> {
        match goals {
            [Goal { node, axis: usize::MAX, .. }] => {
                let lengths =
                    self.graph[*node].shape.iter().enumerate().filter(|(_, length)| **length > 1);
                lengths
                    .map(|(axis, &length)| vec![Goal { node: *node, reduced: None, axis, length }])
                    .collect()
            }
            _ => vec![goals.to_vec()],
        }
    }

    /// The cheapest way whose blocks fit in `room`: the goals, the length of a block, and the whole cost.
    /// `grains` are those of the goals' sinks.
    pub(super) fn best_cut(
        &self,
        goals: &[Goal],
        grains: &[Option<Dims<usize>>],
        leads: &Leads,
        room: f64,
    ) -> Option<(Vec<Goal>, usize, f64)> {
        let sources = leads.keys().filter_map(|id| match self.graph.externals.get(id)? {
            External::Dense(source) => Some(source.grain()),
            _ => None,
        });
        let mut units: Vec<usize> =
            sources.chain(grains.iter().flatten().cloned()).flatten().chain([1]).collect();
        units.sort_unstable();
        units.dedup();
        let mut least_read = f64::INFINITY;
        let mut best: Option<(Vec<Goal>, usize, f64)> = None;
        for (goals, &unit) in self
            .ways(goals)
            .into_iter()
            .flat_map(|goals| units.iter().map(move |unit| (goals.clone(), unit)))
        {
            let length = goals[0].length;
            for count in std::iter::successors(Some(unit.min(length)), |&count| {
                (count < length).then(|| length.min(2 * count))
            }) {
                // The second block shows what a cut inside a chunk costs.
                let cut = if 2 * count <= length {
                    Stride::range(count..2 * count)
                } else {
                    Stride::all(count)
                };
                let needs = self.estimate(&goals, cut, leads);
                if needs.memory > room {
                    break;
                }
                let written = goals.iter().zip(grains).filter_map(|(goal, grain)| {
                    let region = goal.block(&self.graph, cut).0.1;
                    Some(
                        2.0 * (touched(&region, grain.as_ref()?) - volume(&region))
                            * self.graph[goal.node].element.size() as f64,
                    )
                });
                let copied = needs.memory;
                let uncached =
                    if copied > CACHED { 0.25 + 0.01 * (copied / CACHED).log2() } else { 0.0 };
                let cost = (needs.cost * (1.0 + uncached) + written.sum::<f64>() + OVERHEAD)
                    * length as f64
                    / count as f64;
                // Fewer blocks are no reason to read chunks twice.
                let reads = needs.cost / count as f64 * length as f64;
                if best.as_ref().is_none_or(|best| {
                    (cost < best.2 && reads <= 1.3 * least_read) || 1.3 * reads < least_read
                }) {
                    least_read = reads;
                    best = Some((goals.clone(), count, cost));
                }
            }
        }
        best
    }

    /// Whether each block of the goals needs just the same rows of `stream`.
    pub(super) fn follows_rows(
        &self,
        goals: &[Goal],
        stream: NodeId,
        leads: &Leads,
    ) -> Option<Vec<Goal>> {
        let roots: Dims<NodeId> = goals.iter().map(|goal| goal.node).collect();
        let reorders = |&id: &NodeId| {
            let node = &self.graph[id];
            let is_led = |arg: &NodeId, axis: usize| leads.get(arg) == Some(&Some(axis));
            match node.op {
                Op::Gather => is_led(&node.args[0], node.shape.len()),
                Op::Concat(axis) => node.args.iter().any(|arg| is_led(arg, axis)),
                _ => false,
            }
        };
        if self.reachable(&roots, |id| leads.contains_key(&id)).iter().any(reorders) {
            return None;
        }
        // What is left maps rows linearly, so a few cuts speak for all.
        let rows = self.graph[stream].shape[0];
        let cuts = [0..1, rows - 1..rows, rows / 2..rows].map(Stride::range);
        self.ways(goals).into_iter().find(|goals| {
            goals[0].length == rows
                && cuts.iter().all(|&cut| {
                    self.regions(goals, cut, leads)
                        .iter()
                        .all(|(id, region)| *id != stream || region[0] == cut)
                })
        })
    }

    /// Names the word whose smallest block is largest, and what that needs.
    pub(super) fn refusal(&self, goals: &[Goal], leads: &Leads, is_held: bool) -> Error {
        let needs = |goals: &Vec<Goal>| self.estimate(goals, Stride::all(1), leads).memory;
        let smallest = self
            .ways(goals)
            .into_iter()
            .chain([goals.to_vec()])
            .min_by(|a, b| needs(a).total_cmp(&needs(b)))
            .unwrap_or_default();
        // A result that fits by blocks still has to be held, unless it goes to a file.
        let is_result = is_held && self.graph[goals[0].node].bytes() > needs(&smallest);
        let goals = if is_result || needs(&smallest) <= self.room(f64::INFINITY) / 2.0 {
            goals.to_vec()
        } else {
            smallest
        };
        let parts = self.stored_parts(&goals, Stride::all(1), leads);
        let words = parts.iter().filter(|(part, _)| {
            !self.graph[part.0].site.word().is_empty() && self.graph[part.0].op != Op::External
        });
        let culprit =
            words.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(goals[0].node, |(part, _)| part.0);
        let bytes = (self.held() + needs(&goals)).max(self.settings.budget(f64::INFINITY) + 1.0);
        let error = self
            .settings
            .afford(bytes, &self.graph[culprit].site)
            .expect_err("it is over the budget");
        error.help(if is_result {
            "raise `--memory`, or write the result to `.npy` or `.zarr`, where it need not fit"
        } else {
            "raise `--memory`"
        })
    }
}
