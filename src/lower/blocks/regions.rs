//! The regions that a block needs of each node, and the graph that computes it from them.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::goals::Goal;
use crate::array::region::counts;
use crate::array::{Dims, Region, Stride};
use crate::graph::{Graph, NodeId};
use crate::kernels::{Binary, Reducer};
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Affine, Index, Op, Read};

/// A node, and a region of it.
pub type Part = (NodeId, Dims<Stride>);

/// A flattened region is rounded out to whole rows where that adds at most this share of it at each end.
const ROUNDING: usize = 8;

/// What is computed block by block.
#[derive(Clone, Default)]
pub struct Blocked {
    /// The other nodes are whole, and a block takes views of them.
    pub nodes: FxHashSet<NodeId>,
    /// The scans that go on from the block before, and so need not have their lanes whole.
    pub scans: Vec<NodeId>,
}

/// Builds a node of a block in a way of its own, or else returns `None`. It gets the node, its region, and the
/// parts of its arguments.
pub type Override<'a> =
    dyn FnMut(&mut Builder<'_>, NodeId, &Region, &[NodeId]) -> Lowered<Option<NodeId>> + 'a;

pub fn whole(shape: &[usize]) -> Dims<Stride> {
    shape.iter().map(|&length| Stride::all(length)).collect()
}

/// The least region that holds every position that `position` takes over `region`.
fn image(position: &Affine, region: &Region) -> Stride {
    let (mut low, mut high, mut step) = (position.offset, position.offset, 0);
    for &(axis, coefficient) in &position.terms {
        let ends =
            [region[axis].start, region[axis].end() - 1].map(|end| end as isize * coefficient);
        (low, high) = (low + ends[0].min(ends[1]), high + ends[0].max(ends[1]));
        let mut other =
            if region[axis].count > 1 { region[axis].step * coefficient.unsigned_abs() } else { 0 };
        while other != 0 {
            (step, other) = (other, step % other);
        }
    }
    Stride { start: low as usize, step: step.max(1), count: high.abs_diff(low) / step.max(1) + 1 }
}

/// `position` over `region`, counted within `image`.
fn relative(position: &Affine, region: &Region, image: Stride) -> Affine {
    let start = position.terms.iter().fold(position.offset, |start, &(axis, coefficient)| {
        start + region[axis].start as isize * coefficient
    });
    let moving = position.terms.iter().filter(|term| region[term.0].count > 1);
    let first = Affine::constant((start - image.start as isize) / image.step as isize);
    moving.fold(first, |sum, &(axis, coefficient)| {
        sum.plus(axis, coefficient * region[axis].step as isize / image.step as isize)
    })
}

/// The boxes of a row-major array that make up a range of its elements, in order.
fn boxes(shape: &[usize], range: Range<usize>) -> Vec<Dims<Stride>> {
    let [_, rest @ ..] = shape else { return vec![Dims::new()] };
    let row: usize = rest.iter().product();
    let in_row = |range: Range<usize>| {
        let (number, first) = (range.start / row, range.start % row);
        let inner =
            if range.is_empty() { Vec::new() } else { boxes(rest, first..first + range.len()) };
        inner.into_iter().map(move |inner| {
            std::iter::once(Stride::range(number..number + 1)).chain(inner).collect()
        })
    };
    let rows = range.start.div_ceil(row)..range.end / row;
    if rows.start > rows.end {
        return in_row(range).collect();
    }
    let middle = (!rows.is_empty())
        .then(|| std::iter::once(Stride::range(rows.clone())).chain(whole(rest)).collect());
    in_row(range.start..rows.start * row)
        .chain(middle)
        .chain(in_row(rows.end * row..range.end))
        .collect()
}

/// The view of `wanted` in a node that holds the region `within`.
pub fn sliced(graph: &mut Graph, id: NodeId, wanted: &Region, within: &Region) -> NodeId {
    let index: Index =
        (0..wanted.len()).map(|axis| relative(&Affine::axis(axis), wanted, within[axis])).collect();
    graph.view(id, &counts(wanted), &index)
}

/// What `region` of `id` needs of its arguments. `reduced` is the part of the reduced dimensions, if not all.
fn needs(graph: &Graph, id: NodeId, region: &Region, reduced: Option<&Region>) -> Vec<Part> {
    let node = &graph[id];
    if node.op == Op::Flat {
        let boxes = boxes(&graph[node.args[0]].shape, region[0].start..region[0].end());
        return boxes.into_iter().map(|part| (node.args[0], part)).collect();
    }
    let of_argument = |(k, &arg): (usize, &NodeId)| {
        let along = |(read, &length): (Read, &usize)| match read {
            Read::At(position) => Some(image(&position, region)),
            Read::UpTo(axis) => Some(region[axis]),
            Read::Part { axis, start } => {
                let (first, end) =
                    (region[axis].before(start), region[axis].before(start + length));
                (first < end).then(|| Stride {
                    start: region[axis].at(first) - start,
                    count: end - first,
                    ..region[axis]
                })
            }
            Read::Reduced(number) => {
                Some(reduced.map_or(Stride::all(length), |reduced| reduced[number]))
            }
            Read::Lane(_) | Read::Picked | Read::Flattened => Some(Stride::all(length)),
        };
        Some((
            arg,
            graph
                .reads(id, k)
                .into_iter()
                .zip(&graph[arg].shape)
                .map(along)
                .collect::<Option<_>>()?,
        ))
    };
    node.args.iter().enumerate().filter_map(of_argument).collect()
}

impl Blocked {
    /// The region that computing `region` of `id` gives, which is larger if it works on whole lanes.
    fn widened(&self, graph: &Graph, id: NodeId, region: &Region) -> Dims<Stride> {
        let (node, mut region) = (&graph[id], Dims::from(region));
        if node.op == Op::Flat {
            let span = region[0].end() - region[0].start;
            let rows = graph[node.args[0]].shape.iter().rev().scan(1usize, |row, &length| {
                *row = row.saturating_mul(length);
                Some(*row)
            });
            let row = rows.take_while(|&row| row <= span / ROUNDING).last().unwrap_or(1);
            region[0] =
                Stride::range(region[0].start / row * row..region[0].end().next_multiple_of(row));
        }
        if !self.scans.contains(&id) {
            node.op
                .lanes(region.len())
                .for_each(|axis| region[axis] = Stride::all(node.shape[axis]));
        }
        region
    }

    /// Every region of a blocked node that one block of the goals needs.
    pub fn parts(&self, graph: &Graph, goals: &[Goal], block: &Region) -> Vec<Part> {
        let mut pending: Vec<(Part, Option<Dims<Stride>>)> =
            goals.iter().map(|goal| goal.part(graph, block)).collect();
        let (mut seen, mut parts) = (FxHashSet::default(), Vec::new());
        while let Some(((id, region), reduced)) = pending.pop() {
            let region = self.widened(graph, id, &region);
            if self.nodes.contains(&id) && seen.insert((id, region.clone())) {
                pending.extend(
                    needs(graph, id, &region, reduced.as_deref())
                        .into_iter()
                        .map(|part| (part, None)),
                );
                parts.push((id, region));
            }
        }
        parts
    }

    /// The nodes for one block of the goals. Partial totals are ready to be merged with other blocks'.
    pub fn restrict(
        &self,
        builder: &mut Builder<'_>,
        goals: &[Goal],
        block: &Region,
        special: &mut Override<'_>,
    ) -> Lowered<Dims<NodeId>> {
        let mut restriction = Restriction { blocked: self, special, built: FxHashMap::default() };
        let restrict = |goal: &Goal| {
            let (part, reduced) = goal.part(&builder.graph, block);
            let (id, graph) =
                (restriction.part(builder, part, reduced.as_deref())?, &mut builder.graph);
            let Some(reduced) = reduced else { return Ok(id) };
            Ok(if let Op::Reduce(Reducer::Position, _) = graph[goal.node].op {
                // Positions count from the block's start, and the highest stands for none.
                let start = reduced[0].start as i128;
                let found = graph.with_number(Binary::Minimum, id, i128::from(i64::MAX) - start);
                graph.with_number(Binary::Add, found, start)
            } else {
                let reducer =
                    graph[goal.node].op.merge().expect("what is reduced in parts can merge them");
                graph.cast(id, reducer.running_type(graph[id].element))
            })
        };
        goals.iter().map(restrict).collect()
    }
}

/// The graph for one block, as it is built.
struct Restriction<'a, 'b> {
    blocked: &'a Blocked,
    special: &'a mut Override<'b>,
    built: FxHashMap<Part, NodeId>,
}

impl Restriction<'_, '_> {
    fn part(
        &mut self,
        builder: &mut Builder<'_>,
        (id, wanted): Part,
        reduced: Option<&Region>,
    ) -> Lowered<NodeId> {
        if !self.blocked.nodes.contains(&id) {
            let all = whole(&builder.graph[id].shape);
            return Ok(sliced(&mut builder.graph, id, &wanted, &all));
        }
        let key = (id, self.blocked.widened(&builder.graph, id, &wanted));
        let node = match self.built.get(&key).filter(|_| reduced.is_none()) {
            Some(&node) => node,
            None => stacker::maybe_grow(128 << 10, 2 << 20, || {
                self.rebuilt(builder, id, &key.1, reduced)
            })?,
        };
        let part = sliced(&mut builder.graph, node, &wanted, &key.1);
        self.built.extend(reduced.is_none().then_some((key, node)));
        Ok(part)
    }

    fn rebuilt(
        &mut self,
        builder: &mut Builder<'_>,
        id: NodeId,
        region: &Region,
        reduced: Option<&Region>,
    ) -> Lowered<NodeId> {
        let parts = needs(&builder.graph, id, region, reduced);
        let args = parts
            .iter()
            .map(|part| self.part(builder, part.clone(), None))
            .collect::<Lowered<Dims<_>>>()?;
        builder.graph.site = builder.graph[id].site.clone();
        let (special, graph) = ((self.special)(builder, id, region, &args)?, &mut builder.graph);
        let node = if let Some(node) = special {
            node
        } else if args.is_empty() {
            sliced(graph, id, region, &whole(&graph[id].shape))
        } else if let Op::View(index) = &graph[id].op {
            let index: Index = index
                .iter()
                .zip(&parts[0].1)
                .map(|(position, &image)| relative(position, region, image))
                .collect();
            graph.view(args[0], &counts(region), &index)
        } else if graph[id].op == Op::Flat {
            let vectors: Dims<NodeId> =
                args.iter().map(|&part| graph.flatten(part, 0, parts[0].1.len())).collect();
            graph.concat(&vectors, 0)
        } else {
            graph.rebuild(id, &args, &counts(region))
        };
        // A part of a total need not lie within the bounds of the whole.
        Ok(graph.bounded(node, graph[id].bounds.filter(|_| reduced.is_none())))
    }
}
