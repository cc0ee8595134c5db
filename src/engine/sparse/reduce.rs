//! Reductions of sparse matrices: the entries of each line, and then its gaps.

use super::Form;
use crate::array::Array;
use crate::diagnostic::Result;
use crate::engine::evaluate::Evaluator;
use crate::engine::{Address, Settings};
use crate::kernels::ElementType::{Bool, F64, I64};
use crate::kernels::{Binary, Block, Operation, Plane, Reducer};
use crate::plan::{Affine, Graph, NodeId, Routine};
use crate::sparse::{Pattern, blocks};
use crate::words::Reduction;

/// Runs [`Routine::Segments`].
pub fn segments(
    reducer: Reducer,
    values: &Array,
    offsets: &Array,
    out: &mut Array,
    settings: &Settings,
) {
    let (kernel, start, size) = (
        reducer.segments(settings.isa, values.element()),
        Address(out.start()),
        out.element().size(),
    );
    let ends = offsets.values::<i64>();
    settings.threads.for_work(values.len() / 4 + out.len()).each(blocks(ends), |lines| {
        let sides =
            [Plane::vector(values.start()), Plane::vector(ends[lines.start..].as_ptr().cast())];
        // SAFETY: the offsets are a pattern's, with a value for each entry, and each task has its own lines.
        unsafe {
            kernel.run(&Block::new(
                1,
                lines.len(),
                Plane::vector(start.plus(lines.start as isize, size)),
                &sides,
            ))
        };
    });
}

/// How entries are grouped into lines.
#[derive(Clone, Copy)]
enum Lines {
    Runs { offsets: NodeId, count: usize },
    Labelled { labels: NodeId, count: usize },
}

impl Lines {
    fn reduce(self, graph: &mut Graph, reducer: Reducer, values: NodeId) -> NodeId {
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
}

impl Evaluator<'_> {
    /// Reduces one dimension of any node, in its sparse form if it has one.
    pub(in crate::engine) fn reduce(
        &mut self,
        reduction: Reduction,
        id: NodeId,
        axis: usize,
    ) -> Result<NodeId> {
        if self.graph[id].is_sparse {
            if let Some(later) = self.deferred(reduction, id, axis) {
                return Ok(later);
            }
            if reduction == Reduction::Sum
                && let Some(product) = self.sparse_product(id, axis)?
            {
                return Ok(product);
            }
            if let Some(form) = self.form(id)?
                && let Some(reduced) =
                    self.reduce_form(reduction, &form, 1 ^ axis ^ usize::from(form.transposed))?
            {
                return Ok(reduced);
            }
            self.note(|this| {
                format!(
                    "sparse: {} has no sparse form here, and works on dense rows",
                    this.graph.site
                )
            });
        }
        Ok(self.graph.reduce(reduction, id, &[axis]))
    }

    fn lines(&mut self, pattern: &Pattern, axis: usize) -> Result<Lines> {
        let count = pattern.shape[axis];
        Ok(match axis {
            0 if pattern.rows.is_none() => {
                Lines::Runs { offsets: self.vector(&pattern.offsets), count }
            }
            _ => Lines::Labelled { labels: self.coordinates(pattern, axis)?, count },
        })
    }

    /// Reduces the values of each stored row, for `axis` 0, or of each stored column.
    pub(super) fn per_line(
        &mut self,
        pattern: &Pattern,
        axis: usize,
        reducer: Reducer,
        values: NodeId,
    ) -> Result<NodeId> {
        Ok(self.lines(pattern, axis)?.reduce(&mut self.graph, reducer, values))
    }

    /// How many elements of each line have no entry.
    pub(super) fn gaps(&mut self, pattern: &Pattern, axis: usize) -> Result<NodeId> {
        let (lines, length) = (self.lines(pattern, axis)?, pattern.shape[1 - axis]);
        let graph = &mut self.graph;
        let entries = match lines {
            Lines::Runs { offsets, count } => {
                let [starts, ends] = [0, 1].map(|first| {
                    graph.view(offsets, &[count], &[Affine::constant(first).plus(0, 1)])
                });
                graph.binary(Binary::Sub, ends, starts)
            }
            Lines::Labelled { .. } => {
                let ones = graph.filled(1i64, &[pattern.len()]);
                lines.reduce(graph, Reducer::Sum, ones)
            }
        };
        let lengths = graph.filled(length as i64, &[pattern.shape[axis]]);
        Ok(graph.binary(Binary::Sub, lengths, entries))
    }

    /// One result for each line along the stored axis `kept`.
    fn reduce_form(
        &mut self,
        reduction: Reduction,
        form: &Form,
        kept: usize,
    ) -> Result<Option<NodeId>> {
        let is_sum = matches!(reduction, Reduction::Sum | Reduction::WrappingSum);
        if self.graph.varies(form.fill, 1 - kept) {
            let Some(form) =
                (if is_sum { self.for_splitting(form)? } else { self.cheaply_without_fill(form)? })
            else {
                return Ok(None);
            };
            if self.is_zero(form.fill) {
                return self.reduce_form(reduction, &form, kept);
            }
            // Every line has the same fills, less those where it has entries.
            let (differences, fills) = (self.less_fill(&form)?, self.fill_along(&form, 1 - kept));
            let Some(own) = self.reduce_form(reduction, &differences, kept)? else {
                return Ok(None);
            };
            let shared = self.graph.reduce(reduction, fills, &[0]);
            let shared = self.graph.arrange(shared, &[form.pattern.shape[kept]], []);
            return Ok(Some(self.graph.binary(Binary::Add, own, shared)));
        }
        let (lines, element) = (self.lines(&form.pattern, kept)?, self.graph[form.values].element);
        let reducer = match reduction {
            _ if is_sum && self.is_zero(form.fill) => {
                return Ok(Some(self.sum_lines(reduction, lines, form.values)));
            }
            Reduction::Product | Reduction::WrappingProduct if !self.is_zero(form.fill) => {
                return Ok(None);
            }
            Reduction::WrappingSum
                if !self.graph[form.values]
                    .bounds
                    .is_some_and(|bounds| bounds.0 >= 0 && bounds.1 <= 1) =>
            {
                return Ok(None);
            }
            _ if let Some(reducer) = reduction.reducer() => reducer,
            _ => return self.position_in_lines(reduction, form, kept),
        };
        let (gaps, fills) = (self.gaps(&form.pattern, kept)?, self.fill_along(form, kept));
        let has_gaps = self.graph.cast(gaps, Bool);
        if reducer == Reducer::Sum {
            let (sums, graph) = (self.sum_lines(reduction, lines, form.values), &mut self.graph);
            let (zeros, count) = (
                graph.filled(reducer.identity(element), &[form.pattern.shape[kept]]),
                graph.cast(gaps, element.part()),
            );
            let (fills, count) = (
                graph.elementwise(Operation::Select, &[has_gaps, fills, zeros]),
                graph.cast(count, element),
            );
            let rest = graph.binary(Binary::Mul, fills, count);
            return Ok(Some(graph.binary(Binary::Add, sums, rest)));
        }
        // All of a line's gaps count as one more value.
        let with_gaps = |graph: &mut Graph, values: NodeId, fills: NodeId| {
            let (element, shape) = (graph[values].element, [form.pattern.shape[kept], 1]);
            let nothing = graph.filled(reducer.identity(element), &shape[..1]);
            let sides = [
                lines.reduce(graph, reducer, values),
                graph.elementwise(Operation::Select, &[has_gaps, fills, nothing]),
            ];
            let sides = sides.map(|side| graph.arrange(side, &shape, [0]));
            let both = graph.concat(&sides, 1);
            graph.fold(reducer, &[both], &[1], element)
        };
        let graph = &mut self.graph;
        let result = with_gaps(graph, form.values, fills);
        if (reduction, element) != (Reduction::Product, I64) {
            return Ok(Some(result));
        }
        let (values, fills) = (graph.cast(form.values, F64), graph.cast(fills, F64));
        let estimate = with_gaps(graph, values, fills);
        Ok(Some(graph.binary(Binary::Unwrapped, result, estimate)))
    }

    fn sum_lines(&mut self, reduction: Reduction, lines: Lines, values: NodeId) -> NodeId {
        let add_up = |graph: &mut Graph, values| lines.reduce(graph, Reducer::Sum, values);
        if reduction == Reduction::Sum {
            self.graph.exact_sums(values, 0, add_up)
        } else {
            add_up(&mut self.graph, values)
        }
    }

    /// The earlier of the first entry that has the extreme value, and the first gap if that has it too.
    fn position_in_lines(
        &mut self,
        reduction: Reduction,
        form: &Form,
        kept: usize,
    ) -> Result<Option<NodeId>> {
        let form = self.oriented(form, form.transposed != (kept == 1))?;
        let form = Form { pattern: form.pattern.with_all_rows()?, ..form };
        let Some(extremes) = self.reduce_form(
            if reduction == Reduction::ArgMin { Reduction::Min } else { Reduction::Max },
            &form,
            0,
        )?
        else {
            return Ok(None);
        };
        let (pattern, lines) = (&form.pattern, self.lines(&form.pattern, 0)?);
        let (rows, columns, offsets) = (
            self.coordinates(pattern, 0)?,
            self.coordinates(pattern, 1)?,
            self.vector(&pattern.offsets),
        );
        let (wanted, starts, fills) =
            (self.take(extremes, rows), self.take(offsets, rows), self.fill_along(&form, 0));
        let graph = &mut self.graph;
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
        let candidates = matching(graph, form.values, wanted, columns);
        let first_entry = lines.reduce(graph, Reducer::Min, candidates);
        // The entries before the first gap are those whose column is their place in the row.
        let places = graph.binary(Binary::Sub, numbers, starts);
        let is_leading = graph.binary(Binary::Eq, places, columns);
        let leading = graph.cast(is_leading, I64);
        let first_gap = lines.reduce(graph, Reducer::Sum, leading);
        let first_gap = matching(graph, fills, extremes, first_gap);
        Ok(Some(graph.binary(Binary::Minimum, first_entry, first_gap)))
    }
}
