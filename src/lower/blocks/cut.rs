//! Chooses the boxes that a pass is cut into.

use super::goals::{Course, Goal, courses, cut_lengths};
use super::grid::{Boxes, Detached};
use super::regions::Blocked;
use crate::array::{Dims, Region, Stride};
use crate::diagnostic::{Error, Result};
use crate::graph::{Graph, NodeId};
use crate::lower::builder::Builder;
use crate::ops::{Leaf, Op};
use crate::schedule::{Blind, Compile, CutAxis};

// Costs are in bytes that could be read in the same time.

/// Blocks of up to this many bytes stay in the last-level cache. Larger ones cost this much more.
const CACHED: f64 = (12 << 20) as f64;
const UNCACHED: f64 = 1.25;
/// Planning a block.
const BLOCK: f64 = (1 << 20) as f64;
/// Starting to read a run of adjacent bytes.
const RUN: f64 = 256.0;
/// Writing a byte that is not in the block, because it shares a piece with some that are.
const REWRITE: f64 = 2.0;
/// Computing an element that is not stored.
const ELEMENT: f64 = 0.5;
/// A block may take this share of the room. The rest is for the buffers of sources and sinks.
const SHARE: f64 = 0.6;
/// A cut is of no use unless it leaves at most this share of a block's memory.
const LEAST_GAIN: f64 = 0.98;

/// What one block takes.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub memory: f64,
    /// The bytes of files that it uses.
    pub read: f64,
    pub cost: f64,
}

impl Needs {
    /// The cost if it were cut into blocks that fit `room`, and cutting added nothing but their planning.
    pub fn least_cost(&self, room: f64) -> f64 {
        self.cost + BLOCK * (self.memory / (SHARE * room.max(1.0))).ceil()
    }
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

/// How many runs of adjacent elements `region` has in a row-major array.
fn runs(region: &Region, shape: &[usize]) -> f64 {
    let cut = region.iter().zip(shape).rposition(|(stride, &length)| stride.count < length);
    volume(&region[..cut.unwrap_or(0)])
}

/// Whether a block holds its part of this node in memory, whatever is fused.
fn is_held(graph: &Graph, goals: &[Goal], id: NodeId) -> bool {
    goals.iter().any(|goal| goal.node == id)
        || (graph.is_stored(id) && !matches!(graph[id].op, Op::Flat | Op::Sparsify | Op::Copy))
}

/// What a block takes, from the graph alone. `grains` are those of the goals' sinks.
pub fn estimate(
    graph: &Graph,
    goals: &[Goal],
    grains: &[Option<Dims<usize>>],
    blocked: &Blocked,
    block: &Region,
) -> Needs {
    let mut needs = Needs::default();
    for (id, region) in blocked.parts(graph, goals, block) {
        let (node, size) = (&graph[id], graph[id].element.size() as f64);
        let bytes = volume(&region) * size;
        needs.memory += if is_held(graph, goals, id) { bytes } else { 0.0 };
        if let Some(Leaf::File { grain, .. }) = node.leaf() {
            needs.read += bytes;
            needs.cost += touched(&region, grain) * size + RUN * runs(&region, &node.shape);
        } else if !matches!(node.op, Op::View(_)) {
            needs.cost += if is_held(graph, goals, id) { bytes } else { ELEMENT * volume(&region) };
        }
    }
    for (goal, grain) in
        goals.iter().zip(grains).filter_map(|(goal, grain)| Some((goal, grain.as_ref()?)))
    {
        let ((id, region), _) = goal.part(graph, block);
        needs.cost +=
            REWRITE * (touched(&region, grain) - volume(&region)) * graph[id].element.size() as f64;
    }
    needs
}

/// A way to cut some goals.
pub struct Grid {
    pub axes: Dims<CutAxis>,
    pub boxes: Boxes,
    /// The goals, with their axes numbered as in `axes`.
    pub goals: Vec<Goal>,
    pub cost: f64,
}

/// The search for the cheapest boxes that fit. It starts from one block, and halves whichever axis costs least.
pub struct Search<'a> {
    graph: &'a Graph,
    goals: Vec<Goal>,
    grains: &'a [Option<Dims<usize>>],
    blocked: Blocked,
    lengths: Dims<usize>,
    /// The axes from this one on stay whole.
    cuttable: usize,
    /// The lengths that extents should be multiples of.
    units: Vec<usize>,
}

/// Some extents, and what their blocks take. The cost is that of all of them together.
#[derive(Clone)]
struct Trial {
    extents: Dims<usize>,
    needs: Needs,
    blocks: f64,
}

impl Trial {
    fn total_cost(&self) -> f64 {
        self.needs.cost * if self.needs.memory > CACHED { UNCACHED } else { 1.0 }
            + BLOCK * self.blocks
    }
}

impl<'a> Search<'a> {
    pub fn new(
        graph: &'a Graph,
        goals: &[Goal],
        grains: &'a [Option<Dims<usize>>],
        blocked: Blocked,
    ) -> Self {
        let roots: Dims<NodeId> = goals.iter().map(|goal| goal.node).collect();
        let nodes = graph.reachable(&roots, |id| blocked.nodes.contains(&id));
        let of_files = nodes.iter().filter_map(|&id| {
            if let Leaf::File { grain, .. } = graph[id].leaf()? { Some(&**grain) } else { None }
        });
        let mut units: Vec<usize> =
            of_files.chain(grains.iter().flatten()).flatten().copied().chain([1]).collect();
        units.sort_unstable();
        units.dedup();
        let lengths = cut_lengths(graph, goals);
        let mut search = Self {
            graph,
            goals: goals.to_vec(),
            grains,
            blocked,
            cuttable: lengths.len(),
            lengths,
            units,
        };
        search.continue_scans(&nodes);
        search
    }

    /// Finds an axis along which scans can go on from block to block, and makes it the innermost that is cut.
    fn continue_scans(&mut self, nodes: &[NodeId]) {
        let graph = self.graph;
        let scans = || {
            nodes.iter().filter_map(|&id| {
                if let Op::Scan(_, axis) = graph[id].op { Some((id, axis)) } else { None }
            })
        };
        for axis in (0..self.lengths.len()).filter(|_| scans().next().is_some()) {
            let courses = courses(graph, &self.goals, axis, nodes, true);
            self.blocked.scans = scans()
                .filter(|(id, own)| courses.get(id) == Some(&Course::Along(*own)))
                .map(|scan| scan.0)
                .collect();
            // Each keeps one set of totals, so a block must need just one region of it.
            let has_single_regions = |halved: usize| {
                let mut extents = self.lengths.clone();
                extents[halved] = extents[halved].div_ceil(2);
                let parts = self.blocked.parts(graph, &self.goals, &self.sample(&extents));
                self.blocked
                    .scans
                    .iter()
                    .all(|&id| parts.iter().filter(|part| part.0 == id).count() == 1)
            };
            if self.blocked.scans.is_empty() || !(0..self.lengths.len()).all(has_single_regions) {
                self.blocked.scans.clear();
                continue;
            }
            // Reduced axes must stay innermost, so they are not cut if this one is kept.
            let rank = graph[self.goals[0].node].shape.len().min(self.lengths.len());
            let last = if axis < rank { rank - 1 } else { self.lengths.len() - 1 };
            self.lengths.swap(axis, last);
            let swapped = |own: usize| {
                if own == axis {
                    last
                } else if own == last {
                    axis
                } else {
                    own
                }
            };
            self.goals
                .iter_mut()
                .flat_map(|goal| goal.axes.iter_mut().flatten())
                .for_each(|own| *own = swapped(*own));
            self.cuttable = last + 1;
            return;
        }
    }

    /// The second block along each axis, which shows what a cut inside a piece costs.
    fn sample(&self, extents: &[usize]) -> Dims<Stride> {
        let along = |(&extent, &length): (&usize, &usize)| {
            if 2 * extent <= length {
                Stride::range(extent..2 * extent)
            } else {
                Stride::all(extent)
            }
        };
        extents.iter().zip(&self.lengths).map(along).collect()
    }

    fn trial(&self, extents: Dims<usize>) -> Trial {
        let needs =
            estimate(self.graph, &self.goals, self.grains, &self.blocked, &self.sample(&extents));
        let blocks: f64 = extents
            .iter()
            .zip(&self.lengths)
            .map(|(&extent, &length)| length as f64 / extent as f64)
            .product();
        Trial { extents, needs: Needs { cost: needs.cost * blocks, ..needs }, blocks }
    }

    /// The trial that saves memory most cheaply by about halving one axis of `from`.
    fn halved(&self, from: &Trial) -> Option<Trial> {
        let along = |axis: usize| {
            let half = from.extents[axis].div_ceil(2);
            let units = self.units.iter().filter(|&&unit| unit < from.extents[axis]);
            let mut extents: Dims<usize> = units.map(|&unit| (half / unit).max(1) * unit).collect();
            extents.dedup();
            let trials = extents.into_iter().map(|extent| {
                let mut extents = from.extents.clone();
                extents[axis] = extent;
                self.trial(extents)
            });
            trials
                .filter(|trial| trial.needs.memory <= LEAST_GAIN * from.needs.memory)
                .min_by(|a, b| a.needs.cost.total_cmp(&b.needs.cost))
        };
        // The number of blocks counts for a little, which settles ties.
        let price = |trial: &Trial| {
            let dearer = (trial.needs.cost / from.needs.cost).ln()
                + 0.01 * (trial.blocks / from.blocks).ln();
            dearer / (from.needs.memory / trial.needs.memory).ln()
        };
        (0..self.cuttable).filter_map(along).min_by(|a, b| price(a).total_cmp(&price(b)))
    }

    fn trials(&self) -> impl Iterator<Item = Trial> {
        std::iter::successors(Some(self.trial(self.lengths.clone())), |trial| self.halved(trial))
    }

    /// The cheapest grid that fits, while `kept` bytes of outputs are held.
    pub fn best(&self, builder: &Builder<'_>, kept: f64) -> Result<Option<Grid>> {
        let room = SHARE * (builder.room(f64::INFINITY) - kept);
        let boxes = Boxes(Detached::new(builder, &self.goals, &self.blocked, kept));
        let (mut trials, mut limit) = (self.trials(), room);
        loop {
            // Nothing is gained below the size of the cache.
            let mut fitting: Vec<Trial> = Vec::new();
            while fitting.last().is_none_or(|trial| trial.needs.memory > CACHED) {
                let Some(trial) = trials.find(|trial| trial.needs.memory <= limit) else { break };
                fitting.push(trial);
            }
            fitting.sort_by(|a, b| a.total_cost().total_cmp(&b.total_cost()));
            if fitting.is_empty() {
                return Ok(None);
            }
            // Only a block's own plan shows all that it stores.
            for trial in fitting {
                let peak = self.peak(&boxes, &trial.extents)?;
                if peak <= room {
                    let axes = self
                        .lengths
                        .iter()
                        .zip(&trial.extents)
                        .map(|(&length, &extent)| CutAxis { length, extent })
                        .collect();
                    return Ok(Some(Grid {
                        axes,
                        boxes,
                        goals: self.goals.clone(),
                        cost: trial.total_cost(),
                    }));
                }
                limit = limit.min(trial.needs.memory * (2.0 * room / peak).min(1.0));
            }
        }
    }

    /// The memory that the plans of the first, the second and the last whole block take.
    fn peak(&self, boxes: &Boxes, extents: &[usize]) -> Result<f64> {
        let last = |(&extent, &length): (&usize, &usize)| Stride {
            start: (length / extent - 1) * extent,
            step: 1,
            count: extent,
        };
        let mut blocks: Vec<Dims<Stride>> = vec![
            extents.iter().map(|&extent| Stride::all(extent)).collect(),
            self.sample(extents),
            extents.iter().zip(&self.lengths).map(last).collect(),
        ];
        blocks.dedup();
        blocks.iter().try_fold(0.0, |most: f64, block| {
            Ok(most.max(boxes.compile(block, &mut Blind)?.peak - boxes.0.held()))
        })
    }

    /// The error for goals that no cut fits. It names the word that needs most of the smallest block.
    pub fn refusal(&self, builder: &Builder<'_>, kept: f64) -> Error {
        let (graph, smallest) = (self.graph, self.trials().last().expect("there is a first trial"));
        let block = self.sample(&smallest.extents);
        let plan = Boxes(Detached::new(builder, &self.goals, &self.blocked, 0.0))
            .compile(&block, &mut Blind);
        let needed = plan.map_or(smallest.needs.memory, |schedule| schedule.peak - builder.held());
        // A result that fits by blocks still has to be held, unless it goes to a file.
        if kept > needed {
            let error =
                builder.target.refusal(builder.held() + kept, &graph[self.goals[0].node].site);
            return error.help(
                "raise `--memory`, or write the result to `.npy` or `.zarr`, where it need not fit",
            );
        }
        let is_word = |id: NodeId| {
            is_held(graph, &self.goals, id)
                && graph[id].leaf().is_none()
                && !graph[id].site.word().is_empty()
        };
        let words = self
            .blocked
            .parts(graph, &self.goals, &block)
            .into_iter()
            .filter(|part| is_word(part.0));
        let bytes = |(id, region): &(NodeId, Dims<Stride>)| {
            volume(region) * graph[*id].element.size() as f64
        };
        let culprit = words
            .max_by(|a, b| bytes(a).total_cmp(&bytes(b)))
            .map_or(self.goals[0].node, |part| part.0);
        builder
            .target
            .refusal(builder.held() + kept + needed, &graph[culprit].site)
            .help("raise `--memory`")
    }
}
