//! Sparse matrices in the graph.
//!
//! Views and elementwise words build ordinary nodes on a sparse matrix. Only when something consumes
//! one is it resolved to a [`Form`], whose values are a dense vector and so fuse like any other. What
//! has no sparse form stays as it is, and is computed on dense rows, a block at a time.

mod elementwise;
mod fills;
mod product;
mod reduce;
mod structure;

use rustc_hash::{FxHashMap, FxHashSet};

pub use reduce::is_as_put_off;

use super::blocks::{in_register, load, observed_pattern, pattern_step, scalar};
use super::builder::{Builder, Lowered};
use crate::graph::{Graph, NodeId};
use crate::kernels::ElementType::{self, Bool, I64};
use crate::kernels::{Binary, Operation, Scalar};
use crate::ops::{Leaf, Op, Part, PatternRef, Register};
use crate::schedule::{Held, Lines, PatternOp, Question};
use crate::sparse::index_type;

/// A matrix as its entries, and the value that the gaps between them have.
#[derive(Clone, Copy)]
struct Form {
    pattern: PatternRef,
    /// Whether the matrix is the transpose of what is stored. The other fields are as stored.
    transposed: bool,
    /// A vector with a value for each entry.
    values: NodeId,
    /// A matrix of one value, or of one for each row, or of one for each column.
    fill: NodeId,
}

impl Form {
    /// A matrix that is stored as it is, and whose gaps are zero.
    fn new(graph: &mut Graph, pattern: PatternRef, values: NodeId) -> Self {
        Self { pattern, transposed: false, values, fill: zero_fill(graph, graph[values].element) }
    }

    /// The axis of the pattern that runs along this axis of the matrix.
    fn stored_axis(&self, axis: usize) -> usize {
        axis ^ usize::from(self.transposed)
    }

    /// A dense matrix of the same shape, turned as this one is stored.
    fn as_stored(&self, graph: &mut Graph, dense: NodeId) -> NodeId {
        graph.permute(dense, &[0, 1].map(|axis| self.stored_axis(axis)))
    }
}

/// What has been worked out about the sparse nodes of one graph.
#[derive(Default)]
pub struct Forms {
    resolved: FxHashMap<NodeId, Option<Form>>,
    /// The row of each entry, by the pattern's register.
    rows: FxHashMap<Register, NodeId>,
    /// Products, by their sides and the type that they are computed in.
    products: FxHashMap<([NodeId; 2], ElementType), NodeId>,
}

fn zero_fill(graph: &mut Graph, element: ElementType) -> NodeId {
    graph.filled(Scalar::zero(element), &[1, 1])
}

fn is_zero(graph: &Graph, id: NodeId) -> bool {
    graph.constant_of(id).is_some_and(|value| value.is_zero())
}

/// Observes whether a node with one element is not zero.
fn holds(builder: &mut Builder<'_>, id: NodeId) -> Lowered<bool> {
    let condition = builder.graph.cast(id, Bool);
    Ok(!scalar(builder, condition)?.is_zero())
}

fn lines_of(builder: &mut Builder<'_>, pattern: PatternRef) -> Lowered<Lines> {
    Ok(builder
        .observe(Question::Lines(pattern.register))?
        .into_lines()
        .expect("the lines were asked for"))
}

fn offsets(graph: &mut Graph, pattern: PatternRef) -> NodeId {
    let id = graph.leaf(Leaf::Array(pattern.register, Part::Offsets), I64, &[pattern.lines() + 1]);
    graph.bounded(id, Some((0, pattern.len() as i128)))
}

fn columns(graph: &mut Graph, pattern: PatternRef) -> NodeId {
    let id = graph.leaf(
        Leaf::Array(pattern.register, Part::Columns),
        index_type(pattern.shape),
        &[pattern.len()],
    );
    graph.bounded(id, Some((0, pattern.shape[1] as i128 - 1)))
}

/// The elements of a vector at `positions`, which are in range.
fn take(graph: &mut Graph, vector: NodeId, positions: NodeId) -> NodeId {
    graph.gather(vector, 0, positions)
}

/// For each of `numbers`, the value of the entry with that number from 1, or else for a 0 the element of `gaps`.
fn entry_or_gap(graph: &mut Graph, values: NodeId, numbers: NodeId, gaps: NodeId) -> NodeId {
    let count = graph[values].shape[0];
    if count == 0 {
        return gaps;
    }
    let numbers = graph.bounded(numbers, Some((0, count as i128)));
    let (is_entry, previous) =
        (graph.cast(numbers, Bool), graph.with_number(Binary::Sub, numbers, 1));
    let positions = graph.with_number(Binary::Maximum, previous, 0);
    let own = take(graph, values, positions);
    graph.elementwise(Operation::Select, &[is_entry, own, gaps])
}

fn varying_axes(graph: &Graph, matrix: NodeId) -> Vec<usize> {
    (0..2).filter(|&axis| graph.varies(matrix, axis)).collect()
}

/// A matrix with lengths of 1 stretched to `shape`.
fn stretched(graph: &mut Graph, matrix: NodeId, shape: [usize; 2]) -> NodeId {
    let axes = varying_axes(graph, matrix);
    let varying = graph.only(matrix, &axes);
    graph.arrange(varying, &shape, axes)
}

/// Adds a step that gives a pattern of this shape.
fn new_pattern(
    builder: &mut Builder<'_>,
    op: PatternOp,
    patterns: &[PatternRef],
    arrays: &[NodeId],
    shape: [usize; 2],
) -> Lowered<PatternRef> {
    let [register, _] = pattern_step(builder, op, patterns, arrays)?;
    Ok(observed_pattern(builder, register, shape)?.expect("the step gives a pattern"))
}

/// Adds a step that gives a matrix of this type and shape, unless it is at fault. Returns its pattern and its values.
fn try_new_matrix(
    builder: &mut Builder<'_>,
    op: PatternOp,
    (patterns, arrays): (&[PatternRef], &[NodeId]),
    element: ElementType,
    shape: [usize; 2],
) -> Lowered<Option<(PatternRef, NodeId)>> {
    let [pattern, values] = pattern_step(builder, op, patterns, arrays)?;
    let pattern = observed_pattern(builder, pattern, shape)?;
    Ok(pattern.map(|pattern| (pattern, builder.array(values, element, &[pattern.len()]))))
}

/// The same for a step that moves the values in its first array, and is never at fault.
fn moved(
    builder: &mut Builder<'_>,
    op: PatternOp,
    patterns: &[PatternRef],
    arrays: &[NodeId],
    shape: [usize; 2],
) -> Lowered<(PatternRef, NodeId)> {
    let (element, bounds) = (builder.graph[arrays[0]].element, builder.graph[arrays[0]].bounds);
    let (pattern, values) = try_new_matrix(builder, op, (patterns, arrays), element, shape)?
        .expect("the step gives a matrix");
    Ok((pattern, builder.graph.bounded(values, bounds)))
}

/// A sparse node for `form`, whose values are computed now.
fn node_of(builder: &mut Builder<'_>, form: Form) -> Lowered<NodeId> {
    let leaf = |builder: &mut Builder<'_>, values: NodeId| {
        let (register, element) = (in_register(builder, values)?, builder.graph[values].element);
        Lowered::Ok(builder.matrix(form.pattern, register, element))
    };
    let mut node = leaf(builder, form.values)?;
    if !is_zero(&builder.graph, form.fill) {
        let marks = builder.graph.filled(true, &[form.pattern.len()]);
        let (is_entry, fill) =
            (leaf(builder, marks)?, stretched(&mut builder.graph, form.fill, form.pattern.shape));
        node = builder.graph.elementwise(Operation::Select, &[is_entry, node, fill]);
    }
    Ok(form.as_stored(&mut builder.graph, node))
}

/// A dense matrix as its entries.
fn compressed(builder: &mut Builder<'_>, dense: NodeId) -> Lowered<Form> {
    let (shape, element) =
        ([0, 1].map(|axis| builder.graph[dense].shape[axis]), builder.graph[dense].element);
    let (pattern, values) = match is_zero(&builder.graph, dense) {
        true => (
            new_pattern(builder, PatternOp::Empty(shape), &[], &[], shape)?,
            builder.graph.filled(Scalar::zero(element), &[0]),
        ),
        false => moved(builder, PatternOp::Compress, &[], &[dense], shape)?,
    };
    Ok(Form::new(&mut builder.graph, pattern, values))
}

impl Forms {
    /// Forgets what is made of nodes that may no longer be used.
    pub fn retain(&mut self, wanted: &FxHashSet<NodeId>) {
        self.resolved.retain(|id, _| wanted.contains(id));
        self.rows.retain(|_, id| wanted.contains(id));
        self.products.retain(|_, id| wanted.contains(id));
    }

    /// The form of a matrix, unless it is dense or has none.
    fn form(&mut self, builder: &mut Builder<'_>, id: NodeId) -> Lowered<Option<Form>> {
        if !builder.graph[id].is_sparse || builder.graph[id].shape.len() != 2 {
            return Ok(None);
        }
        if let Some(&known) = self.resolved.get(&id) {
            return Ok(known);
        }
        let site = builder.graph[id].site.clone();
        let outer = std::mem::replace(&mut builder.graph.site, site);
        if let Some(Leaf::Stream { .. }) = builder.graph[id].leaf() {
            load(builder, id)?;
        }
        let form = stacker::maybe_grow(128 << 10, 2 << 20, || {
            let graph = &mut builder.graph;
            if let Some(&Leaf::Sparse { pattern, values }) = graph[id].leaf() {
                let values = graph.array(values, graph[id].element, &[pattern.len()]);
                Ok(Some(Form::new(graph, pattern, values)))
            } else if let Op::Elementwise(operation) = graph[id].op {
                self.elementwise_form(builder, operation, id)
            } else if graph[id].op == Op::Sparsify {
                let dense = graph[id].args[0];
                compressed(builder, dense).map(Some)
            } else {
                self.view_form(builder, id)
            }
        })?;
        builder.graph.site = outer;
        if let Some(form) = form {
            let offsets = offsets(&mut builder.graph, form.pattern);
            builder.attach(id, &[form.values, form.fill, offsets]);
        }
        self.resolved.insert(id, form);
        Ok(form)
    }

    /// The row, for `axis` 0, or the column of each entry.
    fn coordinates(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        axis: usize,
    ) -> Lowered<NodeId> {
        if axis == 1 {
            return Ok(columns(&mut builder.graph, pattern));
        }
        if let Some(&rows) = self.rows.get(&pattern.register) {
            return Ok(rows);
        }
        let [_, register] = pattern_step(builder, PatternOp::RowOfEach, &[pattern], &[])?;
        let (rows, offsets) = (
            builder.array(register, index_type(pattern.shape), &[pattern.len()]),
            offsets(&mut builder.graph, pattern),
        );
        builder.attach(offsets, &[rows]);
        self.rows.insert(pattern.register, rows);
        Ok(builder.graph.bounded(rows, Some((0, pattern.shape[0] as i128 - 1))))
    }

    /// The value at each entry of a dense matrix, which has the pattern's shape or a length of 1 in its place.
    fn at_entries(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        dense: NodeId,
    ) -> Lowered<NodeId> {
        self.at_entries_once(builder, pattern, dense, &mut FxHashMap::default())
    }

    fn at_entries_once(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        dense: NodeId,
        known: &mut FxHashMap<NodeId, NodeId>,
    ) -> Lowered<NodeId> {
        if let Some(&known) = known.get(&dense) {
            return Ok(known);
        }
        let (axes, graph) = (varying_axes(&builder.graph, dense), &mut builder.graph);
        let varying = graph.only(dense, &axes);
        let entries = match axes[..] {
            [] => graph.arrange(varying, &[pattern.len()], []),
            [axis] => {
                let positions = self.coordinates(builder, pattern, axis)?;
                take(&mut builder.graph, varying, positions)
            }
            // A matrix that is computed, such as a mask, is computed only at the entries.
            _ if let Some((operation, mut args)) = graph.faultless_operands(dense) => {
                for arg in &mut args {
                    *arg = stacker::maybe_grow(128 << 10, 2 << 20, || {
                        self.at_entries_once(builder, pattern, *arg, known)
                    })?;
                }
                builder.graph.elementwise(operation, &args)
            }
            _ => {
                let positions =
                    self.flat_positions(builder, pattern, [None, None], pattern.shape)?;
                let flat = builder.graph.flatten(dense, 0, 2);
                take(&mut builder.graph, flat, positions)
            }
        };
        known.insert(dense, entries);
        Ok(entries)
    }

    /// Each entry's position in a row-major matrix of this shape. Either coordinate may be given in place of its own.
    fn flat_positions(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        given: [Option<NodeId>; 2],
        shape: [usize; 2],
    ) -> Lowered<NodeId> {
        let mut along = |axis: usize| {
            let coordinates =
                given[axis].map_or_else(|| self.coordinates(builder, pattern, axis), Ok)?;
            Lowered::Ok(builder.graph.cast(coordinates, I64))
        };
        let (rows, columns) = (along(0)?, along(1)?);
        let starts = builder.graph.with_number(Binary::Mul, rows, shape[1] as i128);
        Ok(builder.graph.binary(Binary::Add, starts, columns))
    }

    /// `id` with its entries computed, for use in many rounds. Under a budget, a stream stays one.
    pub fn stored(&mut self, builder: &mut Builder<'_>, id: NodeId) -> Lowered<NodeId> {
        let base = builder.graph.base(id);
        let stays = matches!(builder.graph[base].leaf(), Some(Leaf::Stream { .. }))
            && builder.target.memory.is_some();
        let Some(form) = (if stays { None } else { self.form(builder, base)? }) else {
            return Ok(id);
        };
        let form = self.cheaply_without_fill(builder, form)?.unwrap_or(form);
        let (stored, graph) = (node_of(builder, form)?, &mut builder.graph);
        Ok(graph.view(stored, &graph[id].shape.clone(), &graph.index(id)))
    }

    /// Computes a sparse result: with its fill written out, in rows, and without zeros.
    pub fn result(&mut self, builder: &mut Builder<'_>, id: NodeId) -> Lowered<Held> {
        builder.graph.site = builder.graph[id].site.clone();
        let form = self.form(builder, id)?.map_or_else(|| compressed(builder, id), Ok)?;
        let form = self.without_fill(builder, form, None)?.expect("there is no limit");
        let form = structure::oriented(builder, form, false)?;
        let [pattern, array] =
            pattern_step(builder, PatternOp::DropZeros, &[form.pattern], &[form.values])?;
        Ok(Held { array, pattern: Some(pattern) })
    }
}
