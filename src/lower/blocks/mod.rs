//! Stores nodes densely: in one plan if all that they need fits in memory, and otherwise in passes over blocks.
//!
//! A block of a result is an ordinary graph over the regions of the leaves that it needs, and is planned like any
//! other. Reductions along the dimension that a file is stored by come first, in passes of their own. They are
//! called *barriers*, because what uses them must wait for the whole file.

mod cut;
mod goals;
mod grid;
mod passes;
mod regions;
mod request;

pub use goals::Leads;
pub use grid::Detached;
pub use regions::sliced;

use self::request::Request;
use super::builder::{Builder, Lowered};
use crate::graph::{Graph, NodeId};
use crate::kernels::{ElementType, Scalar};
use crate::ops::{Leaf, Op, PatternRef, Register};
use crate::schedule::{Action, Answer, Held, PatternOp, PatternStep, Question};

/// A node is small if this many of it fit, and large if this many do not.
pub const SMALL: f64 = 3.0;
pub const LARGE: f64 = 8.0;
/// A temporary file is at most this many times as large as the files that it comes from.
const LARGEST_SPILL: f64 = 8.0;

/// Where a node is to be stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Memory,
    /// A temporary file.
    Scratch,
    Sink(usize),
}

/// A leaf for each node that has been stored, unless it went to a sink.
pub type Stored = Vec<Option<NodeId>>;

/// Stores `roots`. After the `is_last` store of a program, no input is read again.
pub fn store(
    builder: &mut Builder<'_>,
    roots: &[NodeId],
    stores: &[Store],
    is_last: bool,
) -> Lowered<Stored> {
    let request = Request { roots, stores, is_last };
    loop {
        if let Some(stored) = stacker::maybe_grow(256 << 10, 2 << 20, || request.advance(builder))?
        {
            return Ok(stored);
        }
    }
}

/// The leaf for one node, stored in memory or in a temporary file.
pub fn stored(builder: &mut Builder<'_>, id: NodeId, place: Store) -> Lowered<NodeId> {
    Ok(store(builder, &[id], &[place], false)?.remove(0).expect("only a sink leaves no node"))
}

/// The register that holds `id` as a dense array.
pub fn in_register(builder: &mut Builder<'_>, id: NodeId) -> Lowered<Register> {
    let leaf = stored(builder, id, Store::Memory)?;
    Ok(builder.register_of(leaf))
}

/// The value of a node with one element.
pub fn scalar(builder: &mut Builder<'_>, id: NodeId) -> Lowered<Scalar> {
    if let Some(value) = builder.graph.constant_of(id) {
        return Ok(value);
    }
    let register = in_register(builder, id)?;
    Ok(builder.observe(Question::Scalar(register))?.into_scalar().expect("a scalar was asked for"))
}

/// Adds a step that works on patterns, and returns the registers for its pattern and its array.
pub fn pattern_step(
    builder: &mut Builder<'_>,
    op: PatternOp,
    patterns: &[PatternRef],
    arrays: &[NodeId],
) -> Lowered<[Register; 2]> {
    let arrays = arrays.iter().map(|&array| in_register(builder, array)).collect::<Lowered<_>>()?;
    let into @ [into_pattern, into_array] = [builder.register(), builder.register()];
    builder.push(
        Action::Pattern(PatternStep {
            op,
            patterns: patterns.into(),
            arrays,
            into_pattern,
            into_array,
        }),
        &into,
    );
    Ok(into)
}

/// The pattern of this shape in a register, if there is one.
pub fn observed_pattern(
    builder: &mut Builder<'_>,
    register: Register,
    shape: [usize; 2],
) -> Lowered<Option<PatternRef>> {
    let pattern = builder
        .observe(Question::Pattern(register))?
        .into_pattern()
        .map(|size| PatternRef { register, shape, size });
    builder.weigh(register, pattern.map_or(0.0, |pattern| pattern.bytes()));
    Ok(pattern)
}

/// The positions at which a vector is not zero.
pub fn positions(builder: &mut Builder<'_>, vector: NodeId) -> Lowered<NodeId> {
    let [_, register] = pattern_step(builder, PatternOp::NonZero, &[], &[vector])?;
    let count = builder
        .observe(Question::Length(register))
        .map(Answer::into_count)?
        .expect("a length was asked for");
    let positions = builder.array(register, ElementType::I64, &[count]);
    Ok(builder.graph.bounded(positions, Some((0, builder.graph[vector].shape[0] as i128 - 1))))
}

/// Reads all of a stream, which becomes a sparse matrix.
pub fn load(builder: &mut Builder<'_>, id: NodeId) -> Lowered<()> {
    let (stream, node) = (builder.register_of(id), &builder.graph[id]);
    let (element, shape) = (node.element, [node.shape[0], node.shape[1]]);
    let [array, pattern] = [builder.register(), builder.register()];
    let load = Action::Load {
        stream,
        is_last: builder.is_outermost(),
        into: Held { array, pattern: Some(pattern) },
    };
    builder.push(load, &[array, pattern]);
    let pattern = observed_pattern(builder, pattern, shape)?.expect("a matrix has a pattern");
    builder.matrix(pattern, array, element);
    builder.graph.settle(id, Leaf::Sparse { pattern, values: array });
    Ok(())
}

/// The nodes that `roots` lead to and that were built on something external, in order.
pub fn externals(graph: &Graph, roots: &[NodeId]) -> Vec<NodeId> {
    graph.reachable(roots, |id| graph[id].is_external)
}

pub fn streams(graph: &Graph, nodes: &[NodeId]) -> Vec<NodeId> {
    nodes
        .iter()
        .copied()
        .filter(|&id| matches!(graph[id].leaf(), Some(Leaf::Stream { .. })))
        .collect()
}

/// The bytes of the files that `id` is computed from.
pub fn file_bytes(graph: &Graph, id: NodeId) -> f64 {
    let files = externals(graph, &[id])
        .into_iter()
        .filter(|&id| matches!(graph[id].leaf(), Some(Leaf::File { .. })));
    files.map(|id| graph[id].bytes()).sum()
}

/// Whether a temporary file for `id` is in proportion to the job.
pub fn may_spill(graph: &Graph, id: NodeId) -> bool {
    graph[id].bytes() <= LARGEST_SPILL * file_bytes(graph, id)
}

/// Makes `id` the same as `leaf`, so that it is not computed again, unless it is only a view or would lose its
/// sparse form. Returns whichever is then the leaf.
fn replace(builder: &mut Builder<'_>, id: NodeId, leaf: NodeId) -> NodeId {
    let graph = &mut builder.graph;
    graph.bounded(leaf, graph[id].bounds);
    // Only what is computed from a file gains by being read from another.
    let is_no_gain =
        !graph[leaf].is_array() && (graph[id].leaf().is_some() || !graph[id].is_external);
    if graph[id].is_sparse || is_no_gain || matches!(graph[id].op, Op::View(_) | Op::Flat) {
        return leaf;
    }
    graph.settle(id, graph[leaf].leaf().expect("it is a leaf").clone());
    builder.attach(id, &[leaf]);
    id
}
