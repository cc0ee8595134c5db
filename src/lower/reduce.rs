//! Builds each reduction from the totals of its [`Monoid`], whether its values are dense, sparse or in a file.

use super::blocks::{Store, file_bytes, stored};
use super::builder::{Builder, Lowered};
use super::sparse::Forms;
use crate::array::Dims;
use crate::diagnostic::Result;
use crate::graph::{NodeId, kept};
use crate::kernels::ElementType::{F64, I64};
use crate::kernels::{Binary, Operation, Reducer, Unary, two_to_the};
use crate::ops::{Affine, Leaf, Monoid, Part, Reduction};
use crate::schedule::{Answer, Question};

/// No sum of values that are divided by this can overflow.
const SHRINK: f64 = two_to_the(64);

/// The dimension that is reduced, and how.
pub struct Reducing<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    pub forms: &'a mut Forms,
    pub axis: usize,
    /// A label for each value and the number of labels, if there is to be a total for each.
    pub groups: Option<(NodeId, usize)>,
}

impl Reducing<'_, '_> {
    pub fn reduce(&mut self, reduction: Reduction, values: NodeId) -> Lowered<NodeId> {
        match reduction.monoid(self.builder.graph[values].element) {
            Monoid::Plain(reducer) => self.total(reducer, values),
            Monoid::Checked(reducer) => self.checked(reducer, values),
            Monoid::PositionOf(reducer) => self.position(reducer, values),
            Monoid::Mean { skips_nan } => self.mean(values, skips_nan),
        }
    }

    fn total(&mut self, reducer: Reducer, values: NodeId) -> Lowered<NodeId> {
        match self.groups {
            Some((labels, count)) => {
                self.forms.scatter(self.builder, reducer, [values, labels], self.axis, count)
            }
            None => self.forms.fold(self.builder, reducer, &[values], self.axis),
        }
    }

    fn checked(&mut self, reducer: Reducer, values: NodeId) -> Lowered<NodeId> {
        let (graph, axes) = (&mut self.builder.graph, [self.axis]);
        if reducer == Reducer::Sum && graph.sums_fit(values, &axes) {
            let bounds =
                graph.sum_bounds(values, &axes).map(|(low, high)| (low.min(0), high.max(0)));
            self.measure_factors(values)?;
            let sum = self.total(reducer, values)?;
            return Ok(self.builder.graph.bounded(sum, bounds));
        }
        if reducer == Reducer::Sum
            && self.measure_factors(values)?
            && let Some(product) = self.builder.graph.integer_product(values, &axes)
        {
            return Ok(product);
        }
        let floats = self.builder.graph.cast(values, F64);
        let (wrapped, estimate) = (self.total(reducer, values)?, self.total(reducer, floats)?);
        Ok(self.builder.graph.binary(Binary::Unwrapped, wrapped, estimate))
    }

    /// If the sum of `values` is a dense matrix product, bounds its factors by their values, so that it may be
    /// seen to be exact in floats. Next to such a product, looking costs little.
    fn measure_factors(&mut self, values: NodeId) -> Result<bool> {
        let is_dense = self.groups.is_none() && !self.builder.graph[values].is_sparse;
        let Some(factors) =
            is_dense.then(|| self.builder.graph.matrix_factors(values, &[self.axis])).flatten()
        else {
            return Ok(false);
        };
        for factor in factors.map(|factor| self.builder.graph.base(factor)) {
            let node = &self.builder.graph[factor];
            if let (Some(&Leaf::Array(register, Part::Whole)), true) =
                (node.leaf(), node.element.is_integer() && node.bounds == node.element.range())
                && let Some(bits) =
                    self.builder.try_observe(Question::Bits(register))?.and_then(Answer::into_count)
            {
                self.builder.graph.bounded(factor, Some((-1 << bits, 1 << bits)));
            }
        }
        Ok(true)
    }

    fn position(&mut self, reducer: Reducer, values: NodeId) -> Lowered<NodeId> {
        let graph = &mut self.builder.graph;
        let narrow = graph
            .before_cast(values)
            .filter(|&narrow| graph[narrow].element.computed_as() == graph[narrow].element);
        let (values, shape) = (narrow.unwrap_or(values), graph[values].shape.clone());
        let extreme = self.total(reducer, values)?;
        let extreme = self.builder.graph.arrange(extreme, &shape, kept(&shape, &[self.axis]));
        let position =
            self.forms.fold(self.builder, Reducer::Position, &[values, extreme], self.axis)?;
        Ok(self.builder.graph.bounded(position, Some((0, shape[self.axis] as i128 - 1))))
    }

    /// The sum over the count, mended where the sum overflows or the values may all be equal.
    fn mean(&mut self, values: NodeId, skips_nan: bool) -> Lowered<NodeId> {
        let graph = &mut self.builder.graph;
        let (shape, mut terms, mut count) = (graph[values].shape.clone(), values, None);
        if skips_nan {
            let (is_number, zeros) =
                (graph.binary(Binary::Eq, values, values), graph.filled(0.0, &shape));
            terms = graph.elementwise(Operation::Select, &[is_number, values, zeros]);
            let ones = graph.cast(is_number, I64);
            count = Some(self.total(Reducer::Sum, ones)?);
        }
        let sum = self.total(Reducer::Sum, terms)?;
        let graph = &mut self.builder.graph;
        let lanes: Dims<usize> = graph[sum].shape.clone();
        let count = count.unwrap_or_else(|| graph.filled(shape[self.axis] as i64, &lanes));
        let count = graph.cast(count, F64);
        let quick = graph.binary(Binary::Div, sum, count);
        if graph.has_exact_multiples(values, shape[self.axis]) {
            return Ok(quick);
        }
        let sample = self.sample(values, skips_nan)?;
        let graph = &mut self.builder.graph;
        let (is_doubtful, scales) =
            (graph.binary(Binary::Doubtful, quick, sample), graph.filled(SHRINK, &shape));

        let shrunk = graph.binary(Binary::Div, terms, scales);
        let shrunk = self.total(Reducer::Sum, shrunk)?;
        let (least, greatest) =
            (self.total(Reducer::NanMin, values)?, self.total(Reducer::NanMax, values)?);
        let graph = &mut self.builder.graph;
        let (shrunk, scales) =
            (graph.binary(Binary::Div, shrunk, count), graph.filled(SHRINK, &lanes));
        let (regrown, most) =
            (graph.binary(Binary::Mul, shrunk, scales), graph.filled(f64::MAX, &lanes));
        let size = graph.elementwise(Operation::Unary(Unary::Abs), &[quick]);
        let is_finite = graph.binary(Binary::Le, size, most);
        let mean = graph.elementwise(Operation::Select, &[is_finite, quick, regrown]);
        let mean = graph.binary(Binary::Maximum, mean, least);
        let careful = graph.binary(Binary::Minimum, mean, greatest);
        Ok(graph.elementwise(Operation::Refine, &[is_doubtful, careful, quick]))
    }

    /// One of the values of each lane: the first if that is at hand, and otherwise one that the same pass finds.
    fn sample(&mut self, values: NodeId, skips_nan: bool) -> Lowered<NodeId> {
        let graph = &mut self.builder.graph;
        if skips_nan || graph[values].is_streamed || file_bytes(graph, values) > 0.0 {
            return self.total(Reducer::NanMax, values);
        }
        let first = graph.replace(values, self.axis, &[], &[Affine::default()]);
        if graph[values].is_sparse { stored(self.builder, first, Store::Memory) } else { Ok(first) }
    }
}
