//! Gets rid of a matrix's fill: by writing it out as entries, or by taking it away from them.

use super::elementwise::{covering, is_finite};
use super::{Form, Forms, holds, is_zero, new_pattern, stretched, zero_fill};
use crate::graph::{Graph, NodeId};
use crate::kernels::ElementType::Bool;
use crate::kernels::{Binary, Operation, Reducer, Scalar};
use crate::lower::blocks::positions;
use crate::lower::builder::{Builder, Lowered};
use crate::schedule::PatternOp;

/// What an entry costs while it is being written out.
const BYTES_PER_ENTRY: f64 = 32.0;
/// Writing out a fill is cheap if it takes at most this many times the entries, rows and columns.
const CHEAP: usize = 4;

impl Form {
    /// The axis along which the fill differs. One value counts as one for each column.
    pub(super) fn fill_axis(&self, graph: &Graph) -> usize {
        usize::from(!graph.varies(self.fill, 0))
    }

    /// The fill of each line along `axis`.
    pub(super) fn fill_along(&self, graph: &mut Graph, axis: usize) -> NodeId {
        let whole = stretched(graph, self.fill, self.pattern.shape);
        graph.only(whole, &[axis])
    }
}

impl Forms {
    /// The same matrix with a fill of zero, unless that takes more than `most` new entries.
    pub(super) fn without_fill(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
        most: Option<usize>,
    ) -> Lowered<Option<Form>> {
        let element = builder.graph[form.values].element;
        let zero = zero_fill(&mut builder.graph, element);
        let volume = form.pattern.shape[0] as f64 * form.pattern.shape[1] as f64;
        if builder.graph[form.fill].volume() == 1.0 {
            if !holds(builder, form.fill)? {
                return Ok(Some(Form { fill: zero, ..form }));
            }
            if most.is_some_and(|most| volume > most as f64) {
                return Ok(None);
            }
            builder.afford(volume * BYTES_PER_ENTRY)?;
        }
        let axis = form.fill_axis(&builder.graph);
        let fills = form.fill_along(&mut builder.graph, axis);
        Ok(self
            .written_out(builder, form, axis, fills, most)?
            .map(|form| Form { fill: zero, ..form }))
    }

    pub(super) fn cheaply_without_fill(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
    ) -> Lowered<Option<Form>> {
        let size = form.pattern.shape.into_iter().fold(form.pattern.len(), usize::saturating_add);
        self.without_fill(builder, form, Some(size.saturating_mul(CHEAP)))
    }

    /// The same matrix with no gaps in the lines along `axis` where `marks` is not zero, unless that
    /// takes more than `most` entries.
    fn written_out(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
        axis: usize,
        marks: NodeId,
        most: Option<usize>,
    ) -> Lowered<Option<Form>> {
        let (lines, shape) = (positions(builder, marks)?, form.pattern.shape);
        let entries = builder.graph[lines].shape[0].saturating_mul(shape[1 - axis]);
        if entries == 0 || most.is_some_and(|most| entries > most) {
            return Ok((entries == 0).then_some(form));
        }
        builder.afford(entries as f64 * BYTES_PER_ENTRY)?;
        let full =
            new_pattern(builder, PatternOp::FullLines { shape, axis }, &[], &[lines], shape)?;
        let pattern = covering(builder, full, form.pattern)?;
        let (values, graph) = (self.values_on(builder, form, pattern)?, &mut builder.graph);
        let (is_marked, fills) = (graph.cast(marks, Bool), form.fill_along(graph, axis));
        let zeros = graph.filled(Scalar::zero(graph[fills].element), &[shape[axis]]);
        let fills = graph.elementwise(Operation::Select, &[is_marked, zeros, fills]);
        let lengths = [0, 1].map(|other| if other == axis { shape[axis] } else { 1 });
        Ok(Some(Form { fill: graph.arrange(fills, &lengths, [axis]), pattern, values, ..form }))
    }

    /// The same matrix, ready to be taken apart into its fill and the entries' differences from it. Lines
    /// that are at least half full lose their fill, which could dwarf their values and then cancel.
    pub(super) fn for_splitting(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
    ) -> Lowered<Option<Form>> {
        if let Some(plain) = self.cheaply_without_fill(builder, form)? {
            return Ok(Some(plain));
        }
        let axis = form.fill_axis(&builder.graph);
        let (grouping, length) =
            (self.grouping(builder, form.pattern, axis)?, form.pattern.shape[1 - axis]);
        let gaps = grouping.gaps(&mut builder.graph, length);
        let is_crowded = builder.graph.with_number(Binary::Le, gaps, length as i128 / 2);
        let form =
            self.written_out(builder, form, axis, is_crowded, None)?.expect("there is no limit");
        Ok(is_finite(builder, form.fill)?.then_some(form))
    }

    /// The entries' differences from the fill, as a matrix with none. Integers wrap.
    pub(super) fn less_fill(&mut self, builder: &mut Builder<'_>, form: Form) -> Lowered<Form> {
        if is_zero(&builder.graph, form.fill) {
            return Ok(form);
        }
        let (fill, graph) =
            (self.at_entries(builder, form.pattern, form.fill)?, &mut builder.graph);
        let element = graph[fill].element;
        let values = if element.is_whole() {
            let minus_one = graph.filled(-1i64, &[form.pattern.len()]);
            let negated = graph.merge(Reducer::Product, fill, minus_one);
            graph.merge(Reducer::Sum, form.values, negated)
        } else {
            graph.binary(Binary::Sub, form.values, fill)
        };
        Ok(Form { values, fill: zero_fill(graph, element), ..form })
    }
}
