//! Totals of sparse matrices: those of the entries of each line, merged with those of its gaps.

use rustc_hash::FxHashMap;

use super::product::product_sides;
use super::structure::{oriented, with_all_rows};
use super::{Form, Forms, columns, is_zero, offsets, take};
use crate::array::Dims;
use crate::graph::{Graph, NodeId, kept};
use crate::kernels::ElementType::{Bool, I64};
use crate::kernels::{Binary, Operation, Reducer};
use crate::lower::blocks::{Leads, SMALL, externals, streams};
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Affine, Op, PatternRef, Repeat, Routine};

/// How entries are grouped into the rows or the columns of their matrix.
#[derive(Clone, Copy)]
pub(super) enum Grouping {
    Runs { offsets: NodeId, count: usize },
    Labelled { labels: NodeId, count: usize },
}

impl Grouping {
    /// The total of each line's values.
    pub(super) fn reduce(self, graph: &mut Graph, reducer: Reducer, values: NodeId) -> NodeId {
        match self {
            Self::Runs { offsets, count } => graph.routine(
                Routine::Segments(reducer),
                &[values, offsets],
                graph[values].element,
                &[count],
            ),
            Self::Labelled { labels, count } => graph.scatter(reducer, values, labels, 0, count),
        }
    }

    /// How many of each line's `length` elements have no entry.
    pub(super) fn gaps(self, graph: &mut Graph, length: usize) -> NodeId {
        let (entries, count) = match self {
            Self::Runs { offsets, count } => {
                let [starts, ends] = [0, 1].map(|first| {
                    graph.view(offsets, &[count], &[Affine::constant(first).plus(0, 1)])
                });
                (graph.binary(Binary::Sub, ends, starts), count)
            }
            Self::Labelled { labels, count } => {
                let ones = graph.filled(1i64, &graph[labels].shape.clone());
                (self.reduce(graph, Reducer::Sum, ones), count)
            }
        };
        let lengths = graph.filled(length as i64, &[count]);
        graph.binary(Binary::Sub, lengths, entries)
    }
}

/// Whether `id` is built on a stream that has not been read.
fn awaits_stream(graph: &Graph, id: NodeId) -> bool {
    graph[id].is_streamed && !streams(graph, &externals(graph, &[id])).is_empty()
}

/// If a vector is an elementwise function of flattened sparse matrices, the same function of those matrices.
fn unflattened(
    graph: &mut Graph,
    vector: NodeId,
    known: &mut FxHashMap<NodeId, Option<NodeId>>,
) -> Option<NodeId> {
    if let Some(&matrix) = known.get(&vector) {
        return matrix;
    }
    let node = &graph[vector];
    let matrix = if node.op == Op::Flat {
        let whole = node.args[0];
        Some(if graph[whole].op == Op::Copy { graph[whole].args[0] } else { whole })
            .filter(|&id| graph[id].is_sparse && graph[id].shape.len() == 2)
    } else if let (Op::Elementwise(operation), true) = (&node.op, node.is_external) {
        let (operation, args) = (*operation, node.args.clone());
        let of_argument = |&arg: &NodeId| match graph.varies(arg, 0) {
            true => stacker::maybe_grow(128 << 10, 2 << 20, || unflattened(graph, arg, known)),
            false => Some(graph.only(arg, &[])),
        };
        args.iter().map(of_argument).collect::<Option<Dims<NodeId>>>().and_then(|args| {
            let shape =
                args.iter().map(|&arg| graph[arg].shape.clone()).find(|shape| shape.len() == 2)?;
            let fitted = |&arg: &NodeId| {
                if graph[arg].shape.is_empty() {
                    Some(graph.arrange(arg, &shape, []))
                } else {
                    (graph[arg].shape == shape).then_some(arg)
                }
            };
            let args: Dims<NodeId> = args.iter().map(fitted).collect::<Option<_>>()?;
            Some(graph.elementwise(operation, &args))
        })
    } else {
        None
    };
    known.insert(vector, matrix);
    matrix
}

impl Forms {
    /// The totals along one dimension of any node, in its sparse form if it has one. Integers wrap.
    pub fn fold(
        &mut self,
        builder: &mut Builder<'_>,
        reducer: Reducer,
        args: &[NodeId],
        axis: usize,
    ) -> Lowered<NodeId> {
        let (graph, values) = (&mut builder.graph, args[0]);
        if let ([_], [_]) = (args, &graph[values].shape[..])
            && let Some(matrix) = unflattened(graph, values, &mut FxHashMap::default())
        {
            let rows = self.fold(builder, reducer, &[matrix], 1)?;
            return Ok(builder.graph.reduce(reducer, rows, &[0]));
        }
        if graph[values].is_sparse {
            if let Some(later) = put_off(builder, reducer, args, axis) {
                return Ok(later);
            }
            if reducer == Reducer::Sum
                && let Some(product) = self.product(builder, values, axis)?
            {
                return Ok(product);
            }
            if let Some(form) = self.form(builder, values)? {
                let kept = form.stored_axis(1 - axis);
                let wanted = args.get(1).map(|&wanted| builder.graph.only(wanted, &[1 - axis]));
                if let Some(totals) = self.fold_form(builder, reducer, form, kept, wanted)? {
                    return Ok(totals);
                }
            }
        }
        let graph = &mut builder.graph;
        Ok(if args.len() == 1 {
            graph.reduce(reducer, values, &[axis])
        } else {
            graph.fold(reducer, args, &[axis], I64)
        })
    }

    /// The totals of the slices along `axis` that share a label. Both arguments have one shape.
    pub fn scatter(
        &mut self,
        builder: &mut Builder<'_>,
        reducer: Reducer,
        [values, labels]: [NodeId; 2],
        axis: usize,
        count: usize,
    ) -> Lowered<NodeId> {
        let graph = &builder.graph;
        let ignores_zeros = Repeat::of(reducer) == Repeat::Multiple;
        let form = if ignores_zeros && !graph[labels].is_sparse && !awaits_stream(graph, values) {
            self.form(builder, values)?
        } else {
            None
        };
        let Some(form) =
            form.map(|form| self.cheaply_without_fill(builder, form)).transpose()?.flatten()
        else {
            return Ok(builder.graph.scatter(reducer, values, labels, axis, count));
        };
        // Each entry goes to one place in the flattened result.
        let (along, mut shape, mut given) =
            (form.stored_axis(axis), form.pattern.shape, [None, None]);
        let labels = form.as_stored(&mut builder.graph, labels);
        (shape[along], given[along]) =
            (count, Some(self.at_entries(builder, form.pattern, labels)?));
        builder.afford(
            shape[0] as f64 * shape[1] as f64 * builder.graph[values].element.size() as f64,
        )?;
        let (places, graph) =
            (self.flat_positions(builder, form.pattern, given, shape)?, &mut builder.graph);
        let totals = graph.scatter(reducer, form.values, places, 0, shape[0] * shape[1]);
        let matrix = graph.view(totals, &shape, &[Affine::row_major(&shape)]);
        Ok(form.as_stored(graph, matrix))
    }

    /// The grouping into stored rows, for `axis` 0, or into stored columns.
    pub(super) fn grouping(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        axis: usize,
    ) -> Lowered<Grouping> {
        let count = pattern.shape[axis];
        Ok(match axis {
            0 if pattern.has_all_rows() => {
                Grouping::Runs { offsets: offsets(&mut builder.graph, pattern), count }
            }
            _ => Grouping::Labelled { labels: self.coordinates(builder, pattern, axis)?, count },
        })
    }

    /// One total for each line along the stored axis `kept`. A position is that of the line's `wanted` value.
    fn fold_form(
        &mut self,
        builder: &mut Builder<'_>,
        reducer: Reducer,
        form: Form,
        kept: usize,
        wanted: Option<NodeId>,
    ) -> Lowered<Option<NodeId>> {
        let (repeat, count) = (Repeat::of(reducer), form.pattern.shape[kept]);
        if builder.graph.varies(form.fill, 1 - kept) {
            let plain = if repeat == Repeat::Multiple {
                self.for_splitting(builder, form)?
            } else {
                self.cheaply_without_fill(builder, form)?
            };
            let Some(form) = plain else { return Ok(None) };
            let differences = self.less_fill(builder, form)?;
            let own = self.fold_form(builder, reducer, differences, kept, wanted)?;
            let graph = &mut builder.graph;
            // Every line has the same fills, less those where it has entries.
            return Ok(own.map(|own| match is_zero(graph, form.fill) {
                true => own,
                false => {
                    let fills = form.fill_along(graph, 1 - kept);
                    let shared = graph.reduce(reducer, fills, &[0]);
                    let shared = graph.arrange(shared, &[count], []);
                    graph.merge(reducer, own, shared)
                }
            }));
        }
        let has_fill = !is_zero(&builder.graph, form.fill);
        match (repeat, wanted) {
            (Repeat::Power, _) if has_fill => return Ok(None),
            (Repeat::First, Some(wanted)) => {
                return self.position_in_lines(builder, form, kept, wanted).map(Some);
            }
            (Repeat::Multiple | Repeat::Power | Repeat::Once | Repeat::First, _) => {}
        }
        let (grouping, graph) = (self.grouping(builder, form.pattern, kept)?, &mut builder.graph);
        let (own, element) =
            (grouping.reduce(graph, reducer, form.values), graph[form.values].element);
        if repeat == Repeat::Multiple && !has_fill {
            return Ok(Some(own));
        }
        let (gaps, fills) =
            (grouping.gaps(graph, form.pattern.shape[1 - kept]), form.fill_along(graph, kept));
        let (has_gaps, nothing) =
            (graph.cast(gaps, Bool), graph.filled(reducer.identity(element), &[count]));
        let mut of_gaps = graph.elementwise(Operation::Select, &[has_gaps, fills, nothing]);
        if repeat == Repeat::Multiple {
            let times = graph.cast(gaps, element.part());
            let times = graph.cast(times, element);
            of_gaps = graph.merge(Reducer::Product, of_gaps, times);
        }
        Ok(Some(graph.merge(reducer, own, of_gaps)))
    }

    /// The earlier of the first entry that has the wanted value, and the first gap if that has it too.
    fn position_in_lines(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
        kept: usize,
        wanted: NodeId,
    ) -> Lowered<NodeId> {
        let form = oriented(builder, form, form.transposed != (kept == 1))?;
        let form = Form { pattern: with_all_rows(builder, form.pattern)?, ..form };
        let (pattern, lines) = (form.pattern, self.grouping(builder, form.pattern, 0)?);
        let (rows, graph) = (self.coordinates(builder, pattern, 0)?, &mut builder.graph);
        let (columns, offsets) = (columns(graph, pattern), offsets(graph, pattern));
        let (at_entries, starts, fills) =
            (take(graph, wanted, rows), take(graph, offsets, rows), form.fill_along(graph, 0));
        let matching = |graph: &mut Graph, values: NodeId, wanted: NodeId, positions: NodeId| {
            let (is_equal, is_nan) = (
                graph.binary(Binary::Eq, values, wanted),
                graph.binary(Binary::Ne, values, values),
            );
            let (matches, never) = (
                graph.binary(Binary::Maximum, is_equal, is_nan),
                graph.filled(i64::MAX, &graph[values].shape.clone()),
            );
            graph.elementwise(Operation::Select, &[matches, positions, never])
        };
        let (columns, numbers) = (graph.cast(columns, I64), graph.iota(pattern.len()));
        let candidates = matching(graph, form.values, at_entries, columns);
        let first_entry = lines.reduce(graph, Reducer::Min, candidates);
        // The entries before the first gap are those whose column is their place in the row.
        let places = graph.binary(Binary::Sub, numbers, starts);
        let is_leading = graph.binary(Binary::Eq, places, columns);
        let leading = graph.cast(is_leading, I64);
        let first_gap = lines.reduce(graph, Reducer::Sum, leading);
        let (has_gap, never) = (
            graph.with_number(Binary::Lt, first_gap, pattern.shape[1] as i128),
            graph.filled(i64::MAX, &[pattern.shape[0]]),
        );
        let first_gap = graph.elementwise(Operation::Select, &[has_gap, first_gap, never]);
        let first_gap = matching(graph, fills, wanted, first_gap);
        Ok(graph.binary(Binary::Minimum, first_entry, first_gap))
    }
}

/// Whether `id` is a reduction of a stream as [`Forms::fold`] leaves it, and not one that the graph has rewritten.
pub fn is_as_put_off(graph: &Graph, id: NodeId) -> bool {
    let node = &graph[id];
    let Op::Reduce(reducer, axes) = &node.op else { return false };
    let values = &graph[node.args[0]];
    let is_plain = node.args.len() == 1 && node.element == values.element;
    node.is_streamed
        && values.is_sparse
        && axes.len() == 1
        && (is_plain || *reducer == Reducer::Position)
}

/// A reduction of a stream stays as it is until the rows arrive, unless its result should be sparse and cannot be
/// summed densely first.
fn put_off(
    builder: &mut Builder<'_>,
    reducer: Reducer,
    args: &[NodeId],
    axis: usize,
) -> Option<NodeId> {
    let (graph, values) = (&mut builder.graph, args[0]);
    awaits_stream(graph, values).then_some(())?;
    let shape = kept(&graph[values].shape, &[axis]).map(|axis| graph[values].shape[axis]).collect();
    let element = if args.len() == 1 { graph[values].element } else { I64 };
    let total = graph.add(Op::Reduce(reducer, [axis].into_iter().collect()), args, element, shape);
    let sides = (reducer == Reducer::Sum).then(|| product_sides(graph, values, axis)).flatten();
    if !sides.is_some_and(|sides| sides.iter().all(|&side| graph[side].is_sparse)) {
        return Some(total);
    }
    let adds_up =
        Leads::of(graph, &externals(graph, &[values]), f64::INFINITY).get(values) == Some(axis);
    (adds_up && builder.fits(SMALL * builder.graph[total].bytes()))
        .then(|| builder.graph.stored_as(Op::Sparsify, total))
}
