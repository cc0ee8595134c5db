//! Gathers from what is too large to hold. The positions are passed down to the files, which read just those slices.

use rustc_hash::FxHashMap;

use super::blocks::{LARGE, Leads, Store, externals, file_bytes, may_spill, stored};
use super::builder::{Builder, Lowered};
use super::select;
use super::sparse::Forms;
use crate::array::Dims;
use crate::formats::scratch::ScratchArray;
use crate::graph::NodeId;
use crate::kernels::{Binary, ElementType};
use crate::ops::{Affine, Index, Leaf, Op, Read};
use crate::schedule::{Action, Answer, PickMethod, Question};

/// A file that fits is still not read whole for fewer than this share of its slices.
const FEW: f64 = 1.0 / 16.0;
/// A run of this many bytes is worth a read of its own.
const LONG_RUN: f64 = 512.0;
/// What a shuffle needs for each slice, besides two copies of it, and the share of the room that it may take.
const SHUFFLE_BYTES: f64 = 12.0;
const SHUFFLE_SHARE: f64 = 0.6;
const FEWEST_SHUFFLED: f64 = 16.0;

/// Replaces dimension `axis` of `id` by the dimensions of `positions` after its first `axis`.
pub fn gather(
    builder: &mut Builder<'_>,
    forms: &mut Forms,
    id: NodeId,
    axis: usize,
    positions: NodeId,
) -> Lowered<NodeId> {
    if let Some(sparse) = forms.gather(builder, id, axis, positions)? {
        return Ok(sparse);
    }
    let graph = &mut builder.graph;
    let (picks, shape): (Dims<usize>, _) =
        (graph[positions].shape[axis..].into(), graph[id].shape.clone());
    let is_shared = !(0..axis).any(|outer| graph.varies(positions, outer));
    if !is_shared
        || graph.constant_of(positions).is_some()
        || graph[positions].volume() * graph[id].volume() == 0.0
    {
        return Ok(graph.gather(id, axis, positions));
    }
    let own = graph.only(positions, &(axis..axis + picks.len()).collect::<Dims<_>>());
    if let Some(ranks) = select::ranks(builder, id, axis, own) {
        return Ok(ranks);
    }
    let (graph, count) = (&builder.graph, builder.graph[own].volume());
    let is_large = !builder.fits(LARGE * graph[id].bytes());
    let is_worth_it = match file_bytes(graph, id) > 0.0 {
        // Blocks that are cut along another dimension have whole lanes to pick from.
        true if Leads::of(graph, &externals(graph, &[id]), f64::INFINITY).get(id) != Some(axis) => {
            !builder.fits(LARGE * (shape[axis] * graph[id].element.size()) as f64)
        }
        true => is_large || count <= FEW * shape[axis] as f64,
        false => is_large && count <= shape[axis] as f64,
    };
    if !is_worth_it {
        return Ok(builder.graph.gather(id, axis, positions));
    }
    let vector = builder.graph.flatten(own, 0, picks.len());
    let mut vector = builder.graph.cast(vector, ElementType::I64);
    // Computing the positions may store nodes of `id`, which must not change while they are looked through.
    if builder.graph[vector].is_external {
        vector = stored_positions(builder, vector)?;
    }
    let taken =
        Taking { builder, forms, is_large, known: FxHashMap::default() }.take(id, axis, vector)?;
    Ok(builder.graph.replace(taken, axis, &picks, &[Affine::row_major(&picks)]))
}

/// The leaf for a vector of positions: in memory, or in a temporary file if it is large.
fn stored_positions(builder: &mut Builder<'_>, vector: NodeId) -> Lowered<NodeId> {
    let node = &builder.graph[vector];
    match node.leaf() {
        _ if builder.fits(LARGE / 2.0 * node.bytes()) => stored(builder, vector, Store::Memory),
        Some(Leaf::Array(..) | Leaf::File { is_seekable: true, .. }) => Ok(vector),
        Some(_) | None => stored(builder, vector, Store::Scratch),
    }
}

struct Taking<'a, 'b> {
    builder: &'a mut Builder<'b>,
    forms: &'a mut Forms,
    /// Whether the whole does not fit, so that a temporary file is worth its cost.
    is_large: bool,
    known: FxHashMap<(NodeId, usize, NodeId), NodeId>,
}

impl Taking<'_, '_> {
    /// The slices of `id` along `axis` at the positions in a vector.
    fn take(&mut self, id: NodeId, axis: usize, vector: NodeId) -> Lowered<NodeId> {
        if let Some(&known) = self.known.get(&(id, axis, vector)) {
            return Ok(known);
        }
        let (graph, node) = (&self.builder.graph, &self.builder.graph[id]);
        let is_small =
            !node.is_external && (node.is_array() || self.builder.fits(LARGE * node.bytes()));
        let taken = if let Some(Leaf::File { .. }) = node.leaf() {
            self.of_file(id, axis, vector)?
        } else if is_small || (node.is_sparse && node.shape.len() == 2) {
            self.plainly(id, axis, vector)?
        } else if let Some(reads) = self.separate_reads(id, axis) {
            stacker::maybe_grow(128 << 10, 2 << 20, || self.through(id, axis, vector, &reads))?
        } else if self.is_large && may_spill(graph, id) {
            let file = stored(self.builder, id, Store::Scratch)?;
            self.of_file(file, axis, vector)?
        } else {
            self.plainly(id, axis, vector)?
        };
        self.known.insert((id, axis, vector), taken);
        Ok(self.builder.graph.bounded(taken, self.builder.graph[id].bounds))
    }

    fn plainly(&mut self, id: NodeId, axis: usize, vector: NodeId) -> Lowered<NodeId> {
        let graph = &mut self.builder.graph;
        let shape: Dims<usize> =
            graph[id].shape[..axis].iter().chain(&graph[vector].shape).copied().collect();
        let positions = graph.arrange(vector, &shape, [axis]);
        let sparse = self.forms.gather(self.builder, id, axis, positions)?;
        Ok(sparse.unwrap_or_else(|| self.builder.graph.gather(id, axis, positions)))
    }

    /// If each slice of `id` along `axis` reads at most one slice of each argument: that argument's dimension, and
    /// the position along it.
    fn separate_reads(&self, id: NodeId, axis: usize) -> Option<Vec<Option<(usize, Affine)>>> {
        let (graph, node) = (&self.builder.graph, &self.builder.graph[id]);
        if node.args.is_empty() || node.op.lanes(node.shape.len()).contains(&axis) {
            return None;
        }
        let of_argument = |k: usize| {
            let mut found = None;
            for (own, read) in graph.reads(id, k).into_iter().enumerate() {
                match read {
                    Read::At(position) if position.coefficient(axis) == 0 => {}
                    Read::At(position) if position.terms.len() == 1 && found.is_none() => {
                        found = Some((own, position))
                    }
                    Read::Part { axis: other, .. } | Read::UpTo(other) if other != axis => {}
                    Read::Reduced(_) | Read::Lane(_) | Read::Picked => {}
                    Read::At(_) | Read::Part { .. } | Read::UpTo(_) | Read::Flattened => {
                        return None;
                    }
                }
            }
            Some(found)
        };
        (0..node.args.len()).map(of_argument).collect()
    }

    /// The operation of `id` on the picked slices of its arguments.
    fn through(
        &mut self,
        id: NodeId,
        axis: usize,
        vector: NodeId,
        reads: &[Option<(usize, Affine)>],
    ) -> Lowered<NodeId> {
        let (mut args, mut shape) =
            (self.builder.graph[id].args.clone(), self.builder.graph[id].shape.clone());
        shape[axis] = self.builder.graph[vector].shape[0];
        for (arg, (own, position)) in
            args.iter_mut().zip(reads).filter_map(|(arg, read)| Some((arg, read.as_ref()?)))
        {
            let graph = &mut self.builder.graph;
            let scaled = graph.with_number(Binary::Mul, vector, position.coefficient(axis) as i128);
            let positions = if position.offset == 0 {
                scaled
            } else {
                graph.with_number(Binary::Add, scaled, position.offset as i128)
            };
            *arg = self.take(*arg, *own, positions)?;
        }
        let graph = &mut self.builder.graph;
        let own = graph[id].site.clone();
        let site = std::mem::replace(&mut graph.site, own);
        let rebuilt = if let Op::View(index) = &graph[id].op {
            let mut index: Index = (**index).clone();
            reads[0].iter().for_each(|(own, _)| index[*own] = Affine::axis(axis));
            graph.view(args[0], &shape, &index)
        } else {
            graph.rebuild(id, &args, &shape)
        };
        graph.site = site;
        Ok(rebuilt)
    }

    fn of_file(&mut self, file: NodeId, axis: usize, vector: NodeId) -> Lowered<NodeId> {
        let builder = &mut *self.builder;
        let positions = stored_positions(builder, vector)?;
        let is_held = builder.graph[positions].is_array();
        let node = &builder.graph[file];
        let Some(Leaf::File { mut grain, is_seekable, .. }) = node.leaf().cloned() else {
            unreachable!("it is a file")
        };
        let (element, mut shape, count) =
            (node.element, node.shape.clone(), builder.graph[vector].shape[0]);
        let (slice, length) =
            (node.bytes() / shape[axis] as f64, std::mem::replace(&mut shape[axis], count));
        let run = shape[axis + 1..].iter().map(|&length| length as f64).product::<f64>()
            * element.size() as f64;

        let (positions_leaf, positions) = (positions, builder.register_of(positions));
        let is_direct = builder.fits(LARGE / 2.0 * slice * count as f64)
            || (is_seekable && run >= LONG_RUN)
            || (is_held
                && builder.try_observe(Question::IsMonotonic(positions))?
                    == Some(Answer::Flag(true)));
        let room = builder.room(f64::INFINITY);
        let slices = (SHUFFLE_SHARE * room / (2.0 * slice + SHUFFLE_BYTES))
            .min(f64::from(u32::MAX))
            .log2()
            .floor()
            .exp2();
        // A shuffle also keeps a number for each pair of a batch of picks and a stretch of the file.
        let table = 8.0 * (count as f64 / slices).ceil() * (length as f64 / slices).ceil();
        let shuffles =
            !is_direct && slices >= FEWEST_SHUFFLED && table <= (1.0 - SHUFFLE_SHARE) * room;
        if !is_direct && !shuffles && !is_seekable {
            let copy = stored(builder, file, Store::Scratch)?;
            return self.of_file(copy, axis, vector);
        }

        let (into, method) = (
            builder.register(),
            if shuffles {
                PickMethod::Shuffle { slices: slices as usize }
            } else {
                PickMethod::Direct
            },
        );
        builder.push(
            Action::Pick { file: builder.register_of(file), axis, positions, method, into },
            &[into],
        );
        let order: Dims<usize> = match shuffles {
            true => std::iter::once(axis)
                .chain((0..shape.len()).filter(|&other| other != axis))
                .collect(),
            false => (0..shape.len()).collect(),
        };
        let stored_shape: Dims<usize> = order.iter().map(|&axis| shape[axis]).collect();
        grain[axis] = 1;
        if shuffles {
            [*grain, _] = ScratchArray::grains(element, &stored_shape);
        }
        let picked = builder.graph.leaf(
            Leaf::File { register: into, grain, is_seekable: shuffles },
            element,
            &stored_shape,
        );
        // A file that reads as it is asked holds on to the positions.
        if !shuffles {
            builder.attach(picked, &[positions_leaf]);
        }
        Ok(builder.graph.arrange(picked, &shape, order))
    }
}
