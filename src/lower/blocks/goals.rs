//! What a pass computes, and how the dimensions of its nodes follow those that are cut.

use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::Part;
use crate::array::{Dims, Region, Stride};
use crate::graph::{Graph, NodeId};
use crate::ops::{Affine, Op, Read};

/// A node that a pass computes.
///
/// Its *domain* is its own dimensions and then those that it reduces. Any of them may be cut into blocks.
#[derive(Clone, Debug)]
pub struct Goal {
    pub node: NodeId,
    /// For each dimension of the domain, the axis of the cut that runs along it.
    pub axes: Dims<Option<usize>>,
}

/// The lengths of a node's domain.
pub fn domain(graph: &Graph, id: NodeId) -> Dims<usize> {
    let (node, mut lengths) = (&graph[id], graph[id].shape.clone());
    if node.op.merge().is_some() {
        let reads = graph.reads(id, 0).into_iter().zip(&graph[node.args[0]].shape);
        lengths.extend(
            reads.filter_map(|(read, &length)| matches!(read, Read::Reduced(_)).then_some(length)),
        );
    }
    lengths
}

impl Goal {
    /// The goal that is cut along just this dimension of its domain, if any.
    pub fn along(graph: &Graph, node: NodeId, dimension: Option<usize>) -> Self {
        Self {
            node,
            axes: (0..domain(graph, node).len())
                .map(|own| (Some(own) == dimension).then_some(0))
                .collect(),
        }
    }

    /// The goal that may be cut along every dimension of its domain.
    pub fn anywhere(graph: &Graph, node: NodeId) -> Self {
        Self { node, axes: (0..domain(graph, node).len()).map(Some).collect() }
    }

    /// Its region in a block and, if it reduces an axis that is cut, the part of its reduced dimensions.
    pub fn part(&self, graph: &Graph, block: &Region) -> (Part, Option<Dims<Stride>>) {
        let along = |(axis, length): (&Option<usize>, usize)| {
            axis.map_or(Stride::all(length), |axis| block[axis])
        };
        let mut region: Dims<Stride> =
            self.axes.iter().zip(domain(graph, self.node)).map(along).collect();
        let reduced = region.drain(graph[self.node].shape.len()..).collect();
        ((self.node, region), self.is_merged(graph).then_some(reduced))
    }

    pub fn is_merged(&self, graph: &Graph) -> bool {
        self.axes[graph[self.node].shape.len()..].iter().any(Option::is_some)
    }
}

/// The length of each axis of the cut that `goals` share.
pub fn cut_lengths(graph: &Graph, goals: &[Goal]) -> Dims<usize> {
    let mut axes: Dims<(usize, usize)> = goals[0]
        .axes
        .iter()
        .zip(domain(graph, goals[0].node))
        .filter_map(|(axis, length)| Some(((*axis)?, length)))
        .collect();
    axes.sort_unstable();
    axes.into_iter().map(|(_, length)| length).collect()
}

/// How the region that a block needs of a node moves from block to block, along one axis of the cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    /// It is the block's own range, along this dimension.
    Along(usize),
    Fixed,
    Irregular,
}

/// The course of each of `nodes`, which are in order. With `through_scans`, a scan goes on from the block before.
pub fn courses(
    graph: &Graph,
    goals: &[Goal],
    axis: usize,
    nodes: &[NodeId],
    through_scans: bool,
) -> FxHashMap<NodeId, Course> {
    let mut courses = FxHashMap::default();
    let demand = |courses: &mut FxHashMap<NodeId, Course>, id: NodeId, course: Course| {
        courses
            .entry(id)
            .and_modify(|known| *known = if *known == course { course } else { Course::Irregular })
            .or_insert(course);
    };
    for goal in goals {
        let dimension = goal.axes.iter().position(|&own| own == Some(axis));
        demand(&mut courses, goal.node, dimension.map_or(Course::Fixed, Course::Along));
    }
    for &id in nodes.iter().rev() {
        let (node, Some(&own)) = (&graph[id], courses.get(&id)) else { continue };
        let rank = node.shape.len();
        let is_carried = through_scans && matches!(node.op, Op::Scan(..));
        for (k, &arg) in node.args.iter().enumerate() {
            let course = match own {
                Course::Along(dimension)
                    if node.op.lanes(rank).contains(&dimension) && !is_carried =>
                {
                    Course::Fixed
                }
                Course::Along(dimension) => {
                    let along = |(own, read): (usize, Read)| match read {
                        Read::At(position) if position.coefficient(dimension) == 0 => None,
                        Read::At(position)
                            if position == Affine::axis(dimension)
                                && graph[arg].shape[own] == node.shape[dimension] =>
                        {
                            Some(Course::Along(own))
                        }
                        Read::At(_) | Read::Flattened => Some(Course::Irregular),
                        Read::Part { axis, .. } => (axis == dimension).then_some(Course::Irregular),
                        Read::UpTo(axis) => (axis == dimension).then_some(Course::Along(own)),
                        Read::Reduced(number) => {
                            (rank + number == dimension).then_some(Course::Along(own))
                        }
                        Read::Lane(_) | Read::Picked => None,
                    };
                    graph
                        .reads(id, k)
                        .into_iter()
                        .enumerate()
                        .filter_map(along)
                        .reduce(|_, _| Course::Irregular)
                        .unwrap_or(Course::Fixed)
                }
                Course::Fixed | Course::Irregular => own,
            };
            demand(&mut courses, arg, course);
        }
    }
    courses
}

/// The nodes that must be computed by blocks. Each has its *lead*, if it has one: the dimension that follows the
/// outermost one of what it is read from.
pub struct Leads(FxHashMap<NodeId, Option<usize>>);

impl Leads {
    /// `nodes` are in order. Those of more than `large` bytes count as if they had to be read.
    pub fn of(graph: &Graph, nodes: &[NodeId], large: f64) -> Self {
        let mut leads = Self(FxHashMap::default());
        for &id in nodes {
            let node = &graph[id];
            if node.args.iter().any(|&arg| leads.contains(arg)) {
                let lead = leads.leading_read(graph, id).and_then(|read| match read {
                    Read::At(position) => {
                        position.terms.iter().max_by_key(|term| term.1.abs()).map(|term| term.0)
                    }
                    Read::Part { axis, .. } | Read::UpTo(axis) => Some(axis),
                    Read::Lane(axis) => axis,
                    Read::Flattened => Some(0),
                    Read::Picked => {
                        (0..node.shape.len()).find(|&axis| graph.varies(node.args[1], axis))
                    }
                    Read::Reduced(_) => None,
                });
                leads.0.insert(id, lead);
            } else if node.needs_fetching()
                || (node.bytes() > large && !node.is_array() && !matches!(node.op, Op::View(_)))
            {
                leads.0.insert(id, node.shape.iter().position(|&length| length > 1));
            }
        }
        leads
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.0.contains_key(&id)
    }

    pub fn nodes(&self) -> FxHashSet<NodeId> {
        self.0.keys().copied().collect()
    }

    pub fn get(&self, id: NodeId) -> Option<usize> {
        *self.0.get(&id)?
    }

    /// How `id` reads the longest of its arguments' leads.
    fn leading_read(&self, graph: &Graph, id: NodeId) -> Option<Read> {
        let args = &graph[id].args;
        let led = args.iter().enumerate().filter_map(|(k, &arg)| Some((k, self.get(arg)?)));
        let (k, lead) = led.rev().max_by_key(|&(k, lead)| graph[args[k]].shape[lead])?;
        Some(graph.reads(id, k).swap_remove(lead))
    }

    /// If `id` reduces the lead, that dimension of its domain.
    pub fn reduced_by(&self, graph: &Graph, id: NodeId) -> Option<usize> {
        let Read::Reduced(number) = self.leading_read(graph, id)? else { return None };
        Some(graph[id].shape.len() + number)
    }
}
