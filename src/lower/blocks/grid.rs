//! The schedule for one box of a pass: it reads the regions that the box needs, and runs one plan on them.

use super::goals::Goal;
use super::regions::Blocked;
use crate::array::region::counts;
use crate::array::{Dims, Region};
use crate::diagnostic::Result;
use crate::graph::{Extract, Graph, NodeId};
use crate::lower::builder::{Builder, Lowered, Role};
use crate::ops::{Affine, Leaf, Op, Register};
use crate::schedule::{Action, Compile, Held, Observer, Schedule, Target};

/// Some goals, with a graph and registers of their own.
#[derive(Clone)]
pub struct Detached {
    pub graph: Graph,
    pub goals: Vec<Goal>,
    pub blocked: Blocked,
    /// The number in the outer schedule of each register that the graph uses.
    pub captures: Vec<Register>,
    target: Target,
    held: f64,
}

impl Detached {
    /// `kept` is the bytes of the outputs that stay in memory while the blocks run.
    pub fn new(builder: &Builder<'_>, goals: &[Goal], blocked: &Blocked, kept: f64) -> Self {
        let Extract { graph, ids, captures } =
            builder.graph.extract(&Vec::from_iter(goals.iter().map(|goal| goal.node)));
        let goals =
            goals.iter().map(|goal| Goal { node: ids[&goal.node], ..goal.clone() }).collect();
        let nodes = blocked.nodes.iter().filter_map(|id| ids.get(id).copied()).collect();
        let blocked = Blocked { nodes, scans: blocked.scans.iter().map(|id| ids[id]).collect() };
        Self {
            graph,
            goals,
            blocked,
            captures,
            target: builder.target,
            held: builder.held() + kept,
        }
    }

    /// A builder for one block, which is given `more` registers after the captured ones.
    pub fn builder<'a>(&self, more: usize, observer: &'a mut dyn Observer) -> Builder<'a> {
        Builder::new(
            self.graph.clone(),
            self.target,
            Role::Block { held: self.held },
            self.captures.len() + more,
            observer,
        )
    }

    pub fn held(&self) -> f64 {
        self.held
    }
}

/// Reads a region of a leaf, and takes away the marks of storage, since a block is dense.
pub fn fetch(
    builder: &mut Builder<'_>,
    id: NodeId,
    region: &Region,
    args: &[NodeId],
) -> Option<NodeId> {
    if let Op::Sparsify | Op::Copy = builder.graph[id].op {
        return Some(args[0]);
    }
    let (into, action) = match *builder.graph[id].leaf()? {
        Leaf::Array(..) => return None,
        Leaf::File { register: file, .. } => {
            let into = builder.register();
            (into, Action::Read { file, region: region.into(), into })
        }
        Leaf::Sparse { pattern, values } => {
            let (into, matrix) =
                (builder.register(), Held { array: values, pattern: Some(pattern.register) });
            (into, Action::Densify { matrix, region: region.into(), into })
        }
        Leaf::Stream { .. } => unreachable!("a stream is read by rows, or else loaded first"),
    };
    builder.push(action, &[into]);
    Some(builder.array(into, builder.graph[id].element, &counts(region)))
}

/// The blocks of a pass that is cut into a grid.
pub struct Boxes(pub Detached);

impl Compile for Boxes {
    fn compile(&self, block: &Region, observer: &mut dyn Observer) -> Result<Schedule> {
        let Detached { goals, blocked, captures, .. } = &self.0;
        let mut builder = self.0.builder(blocked.scans.len(), observer);
        let results = (|| {
            // A scan that this block does not need is not needed by the next along its axis either.
            let mut running = vec![builder.graph.constant(false); blocked.scans.len()];
            let mut roots = blocked.restrict(
                &mut builder,
                goals,
                block,
                &mut |builder, id, region, args| {
                    let Some(k) = blocked.scans.iter().position(|&scan| scan == id) else {
                        return Ok(fetch(builder, id, region, args));
                    };
                    let scan;
                    (scan, running[k]) =
                        continued(builder, id, region, args[0], captures.len() + k);
                    Ok(Some(scan))
                },
            )?;
            roots.extend(running);
            let plan = builder.plan(&roots)?;
            let leaves = builder.compute(plan);
            Lowered::Ok(
                leaves.iter().map(|&leaf| Some(Held::dense(builder.register_of(leaf)))).collect(),
            )
        })();
        builder.finish(results)
    }
}

/// A region of the scan `id`, which goes on from the totals in the register `before`, and the totals that it leaves.
fn continued(
    builder: &mut Builder<'_>,
    id: NodeId,
    region: &Region,
    values: NodeId,
    before: Register,
) -> (NodeId, NodeId) {
    let Op::Scan(reducer, axis) = builder.graph[id].op else {
        unreachable!("only a scan is continued")
    };
    let (element, count) = (builder.graph[id].element, region[axis].count);
    let running = reducer.running_type(element);
    let mut parts: Dims<NodeId> = [builder.graph.cast(values, running)].into_iter().collect();
    if region[axis].start > 0 {
        let mut shape = counts(region);
        shape[axis] = 1;
        parts.insert(0, builder.array(before, running, &shape));
    }
    let (graph, skipped) = (&mut builder.graph, parts.len() - 1);
    let joined = graph.concat(&parts, axis);
    let totals = graph.scan(reducer, joined, axis);
    let mut from = |start: usize, count: usize| {
        graph.replace(totals, axis, &[count], &[Affine::constant(start as isize).plus(0, 1)])
    };
    let (own, last) = (from(skipped, count), from(skipped + count - 1, 1));
    // A copy, so that the block's memory is not held on to.
    let last = graph.add(Op::Copy, &[last], running, graph[last].shape.clone());
    (graph.cast(own, element), last)
}
