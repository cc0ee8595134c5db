//! The regions that a block needs of each node, and the graph that computes it from them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Leads;
use super::cut::Goal;
use crate::array::region::counts;
use crate::array::{Dims, Region, Stride};
use crate::diagnostic::Result;
use crate::engine::evaluate::Evaluator;
use crate::kernels::{Binary, ElementType};
use crate::plan::{Affine, External, Index, NodeId, Op, Routine};

/// A node, and a region of it.
pub type Part = (NodeId, Dims<Stride>);

/// The dimension of its arguments along which a reduction is only partly done, and that part.
type Partial = Option<(usize, Stride)>;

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

/// The graph for one block.
struct Restriction<'a> {
    leads: &'a Leads,
    /// A stream, and the node for its current rows.
    rows: Option<(NodeId, NodeId)>,
    built: FxHashMap<(Part, bool), NodeId>,
}

impl Evaluator<'_> {
    /// The region that computing `region` of `id` gives, which is larger if it works on whole lanes.
    fn widened(&self, id: NodeId, region: &Region) -> Dims<Stride> {
        let node = &self.graph[id];
        let lanes = match node.op {
            Op::RunningSum(axis)
            | Op::Scatter(_, axis)
            | Op::Routine(Routine::Sort(axis) | Routine::ArgSort(axis) | Routine::Ranks(axis)) => {
                axis..axis + 1
            }
            Op::Routine(Routine::Product) => 0..0,
            Op::Routine(_) => node.shape.len().saturating_sub(2)..node.shape.len(),
            Op::Flat => {
                let row = self.graph[node.args[0]].shape.iter().skip(1).product::<usize>();
                return smallvec::smallvec![Stride::range(
                    region[0].start / row * row..region[0].end().next_multiple_of(row)
                )];
            }
            _ => 0..0,
        };
        (0..region.len())
            .map(
                |axis| {
                    if lanes.contains(&axis) { Stride::all(node.shape[axis]) } else { region[axis] }
                },
            )
            .collect()
    }

    /// What a widened `region` of `id` needs of its arguments.
    fn needs(&self, id: NodeId, region: &Region, partial: Partial, leads: &Leads) -> Vec<Part> {
        let node = &self.graph[id];
        let all = |arg: NodeId| -> Dims<Stride> {
            self.graph[arg].shape.iter().map(|&length| Stride::all(length)).collect()
        };
        // The result's dimensions in order, but all or the given part of each that is reduced.
        let around = |arg: NodeId, reduced: &[usize], replaces: bool| {
            let (mut own, mut wanted) = (region.iter(), all(arg));
            for (axis, stride) in wanted.iter_mut().enumerate() {
                let kept = (replaces || !reduced.contains(&axis))
                    .then(|| own.next())
                    .flatten()
                    .filter(|_| !reduced.contains(&axis));
                *stride = kept
                    .copied()
                    .or(partial.filter(|partial| partial.0 == axis).map(|partial| partial.1))
                    .unwrap_or(*stride);
            }
            (arg, wanted)
        };
        let each = |reduced: &[usize], replaces: bool| {
            node.args.iter().map(|&arg| around(arg, reduced, replaces)).collect()
        };
        let (first, rank) = (node.args.first().copied().unwrap_or(id), region.len());
        match &node.op {
            Op::View(index) => {
                vec![(first, index.iter().map(|position| image(position, region)).collect())]
            }
            Op::Flat => {
                let (mut wanted, row) =
                    (all(first), self.graph[first].shape.iter().skip(1).product::<usize>());
                wanted.iter_mut().take(1).for_each(|rows| {
                    *rows = Stride::range(region[0].start / row..region[0].end() / row)
                });
                vec![(first, wanted)]
            }
            Op::Reduce(_, axes) => each(axes, false),
            Op::Total(_, axis) => each(&[*axis], false),
            Op::Scatter(_, axis) => each(&[*axis], true),
            Op::Routine(Routine::Ranks(axis)) => {
                vec![around(first, &[*axis], true), (node.args[1], all(node.args[1]))]
            }
            Op::Routine(Routine::Product) => {
                let inner = partial.map_or(all(first)[rank - 1], |partial| partial.1);
                let side = |k: usize| {
                    (
                        node.args[k],
                        (0..rank)
                            .map(|axis| if axis + k + 1 == rank { inner } else { region[axis] })
                            .collect(),
                    )
                };
                vec![side(0), side(1)]
            }
            Op::Routine(Routine::Segments(_) | Routine::SparseProduct) => {
                node.args.iter().map(|&arg| (arg, all(arg))).collect()
            }
            Op::Routine(Routine::Eigen { .. } | Routine::Solve | Routine::BooleanProduct) => {
                each(&[rank - 2, rank - 1], true)
            }
            Op::Gather => {
                let picked = leads
                    .contains_key(&first)
                    .then(|| self.picked_range(node.args[1], region, leads))
                    .flatten();
                vec![
                    (
                        first,
                        region
                            .iter()
                            .copied()
                            .chain([picked.unwrap_or(all(first)[rank])])
                            .collect(),
                    ),
                    (node.args[1], region.into()),
                ]
            }
            Op::Concat(axis) => {
                let mut end = 0;
                let parts = node.args.iter().filter_map(|&part| {
                    let (start, mut wanted) = (end, Dims::from(region));
                    end += self.graph[part].shape[*axis];
                    let (first, last) = (region[*axis].before(start), region[*axis].before(end));
                    wanted[*axis] = Stride {
                        start: region[*axis].at(first).checked_sub(start)?,
                        count: last - first,
                        ..region[*axis]
                    };
                    (first < last).then_some((part, wanted))
                });
                parts.collect()
            }
            _ => each(&[], true),
        }
    }

    /// The range of the positions in a region of a node that is in memory.
    fn picked_range(&self, positions: NodeId, region: &Region, leads: &Leads) -> Option<Stride> {
        let (base, wanted) = match self.graph.base(positions) == positions {
            true => (positions, region.into()),
            false => self.needs(positions, region, None, leads).pop()?,
        };
        let array = wanted.iter().enumerate().try_fold(
            self.graph.arrays.get(&base)?.clone(),
            |array, (axis, stride)| {
                array.subset(axis, stride.start..stride.end(), stride.step as isize).ok()
            },
        )?;
        let (low, high) = array
            .iter::<i64>()
            .ok()?
            .fold((i64::MAX, 0), |(low, high), position| (low.min(position), high.max(position)));
        Some(Stride::range(low as usize..high as usize + 1))
    }

    /// Every region of a node with a lead that the block `cut` of the goals needs.
    pub(super) fn regions(&self, goals: &[Goal], cut: Stride, leads: &Leads) -> Vec<Part> {
        let mut pending: Vec<(Part, Partial)> =
            goals.iter().map(|goal| goal.block(&self.graph, cut)).collect();
        let (mut seen, mut parts) = (FxHashSet::default(), Vec::new());
        while let Some(((id, region), partial)) = pending.pop() {
            let region = self.widened(id, &region);
            if leads.contains_key(&id) && seen.insert((id, region.clone())) {
                pending.extend(
                    self.needs(id, &region, partial, leads).into_iter().map(|part| (part, None)),
                );
                parts.push((id, region));
            }
        }
        parts
    }

    /// The nodes for the block `cut` of the goals. The regions of the sources are read.
    pub(super) fn restrict(
        &mut self,
        goals: &[Goal],
        cut: Stride,
        leads: &Leads,
        rows: Option<(NodeId, NodeId)>,
    ) -> Result<Dims<NodeId>> {
        let mut restriction = Restriction { leads, rows, built: FxHashMap::default() };
        let blocks = goals.iter().map(|goal| {
            let (part, partial) = goal.block(&self.graph, cut);
            self.restricted(part, partial, false, &mut restriction)
        });
        blocks.collect()
    }

    fn sliced(&mut self, id: NodeId, wanted: &Region, within: &Region) -> NodeId {
        let index: Index = (0..wanted.len())
            .map(|axis| relative(&Affine::axis(axis), wanted, within[axis]))
            .collect();
        self.graph.view(id, &counts(wanted), &index)
    }

    /// With `sparse`, a sparse matrix stays one. Otherwise its zeros are written out.
    fn restricted(
        &mut self,
        (id, wanted): Part,
        partial: Partial,
        sparse: bool,
        block: &mut Restriction<'_>,
    ) -> Result<NodeId> {
        let is_as_it_is =
            sparse && matches!(self.graph.externals.get(&id), Some(External::Sparse(_)));
        if !block.leads.contains_key(&id) || is_as_it_is {
            return Ok(self.sliced(
                id,
                &wanted,
                &self.graph[id]
                    .shape
                    .iter()
                    .map(|&length| Stride::all(length))
                    .collect::<Dims<_>>(),
            ));
        }
        let key = ((id, self.widened(id, &wanted)), sparse && self.graph[id].is_sparse);
        let region = key.0.1.clone();
        let node = match block.built.get(&key).filter(|_| partial.is_none()) {
            Some(&node) => node,
            None => stacker::maybe_grow(128 << 10, 2 << 20, || {
                self.rebuilt(id, &region, partial, key.1, block)
            })?,
        };
        block.built.extend(partial.is_none().then_some((key, node)));
        Ok(self.sliced(node, &wanted, &region))
    }

    fn rebuilt(
        &mut self,
        id: NodeId,
        region: &Region,
        partial: Partial,
        sparse: bool,
        block: &mut Restriction<'_>,
    ) -> Result<NodeId> {
        let (op, shape, element) =
            (self.graph[id].op.clone(), counts(region), self.graph[id].element);
        let parts = self.needs(id, region, partial, block.leads);
        let sparse = sparse || matches!(op, Op::Total(..));
        let mut args = parts
            .iter()
            .map(|part| self.restricted(part.clone(), None, sparse, block))
            .collect::<Result<Dims<_>>>()?;
        self.graph.site = self.graph[id].site.clone();
        let threads = self.settings.threads;
        Ok(match op {
            Op::External => match (self.graph.externals[&id].clone(), block.rows) {
                (External::Stream(_), Some((_, rows))) => {
                    let within = [region[0], Stride::all(self.graph[id].shape[1])];
                    self.sliced(rows, region, &within)
                }
                _ if self.log.is_some() => self.graph.placeholder(element, &shape),
                (External::Dense(source), _) => self.graph.source(&source.read(region, threads)?),
                _ => {
                    let dense = self.load_stream(id)?.block(region, threads)?;
                    self.graph.source(&dense)
                }
            },
            Op::View(index) => {
                let index: Index = index
                    .iter()
                    .zip(&parts[0].1)
                    .map(|(position, &image)| relative(position, region, image))
                    .collect();
                self.graph.view(args[0], &shape, &index)
            }
            _ if self.graph[id].args.is_empty() => {
                let all = self.graph[id]
                    .shape
                    .iter()
                    .map(|&length| Stride::all(length))
                    .collect::<Dims<_>>();
                self.sliced(id, region, &all)
            }
            Op::Flat => self.graph.flatten(args[0], 0, parts[0].1.len()),
            Op::Sparsify if sparse => self.graph.stored_as(op, args[0]),
            Op::Sparsify | Op::Copy => self.graph.stored_as(Op::Copy, args[0]),
            Op::Elementwise(operation) => self.graph.elementwise(operation, &args),
            Op::Concat(axis) => self.graph.concat(&args, axis),
            Op::Total(reduction, axis) => {
                let total = self.reduce(reduction, args[0], axis)?;
                self.graph.stored_as(Op::Copy, total)
            }
            _ => {
                if let Some(picked) =
                    parts[0].1.last().filter(|picked| op == Op::Gather && picked.start > 0)
                {
                    args[1] = self.graph.cast(args[1], ElementType::I64);
                    args[1] = self.graph.with_number(Binary::Sub, args[1], picked.start as i128);
                }
                self.graph.rebuild(id, &args, &shape)
            }
        })
    }
}
