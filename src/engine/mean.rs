//! The mean of `f64` values: their sum over their count, mended where that is not good enough.

use super::evaluate::Evaluator;
use crate::diagnostic::Result;
use crate::kernels::ElementType::{F64, I64};
use crate::kernels::{Binary, Operation, Unary, two_to_the};
use crate::plan::{Affine, NodeId};
use crate::words::Reduction;

/// No sum of values that are divided by this can overflow.
const SHRINK: f64 = two_to_the(64);

impl Evaluator<'_> {
    pub(super) fn mean(&mut self, values: NodeId, axis: usize, skips_nan: bool) -> Result<NodeId> {
        let (shape, graph) = (self.graph[values].shape.clone(), &mut self.graph);
        let (mut terms, mut count) = (values, None);
        if skips_nan {
            let (is_number, zeros) =
                (graph.binary(Binary::Eq, values, values), graph.filled(0.0, &shape));
            terms = graph.elementwise(Operation::Select, &[is_number, values, zeros]);
            let ones = graph.cast(is_number, I64);
            count = Some(self.reduce(Reduction::Sum, ones, axis)?);
        }
        let sum = self.reduce(Reduction::Sum, terms, axis)?;
        let (kept, graph) = (self.graph[sum].shape.clone(), &mut self.graph);
        let count = count.unwrap_or_else(|| graph.filled(shape[axis] as i64, &kept));
        let count = graph.cast(count, F64);
        let quick = graph.binary(Binary::Div, sum, count);
        if graph.has_exact_multiples(values, shape[axis]) {
            return Ok(quick);
        }
        let sample = match skips_nan || graph[values].is_external {
            true => self.reduce(Reduction::NanMax, values, axis)?,
            false => graph.replace(values, axis, &[], &[Affine::default()]),
        };
        let is_doubtful = self.graph.binary(Binary::Doubtful, quick, sample);

        let scales = self.graph.filled(SHRINK, &shape);
        let shrunk = self.graph.binary(Binary::Div, terms, scales);
        let shrunk = self.reduce(Reduction::Sum, shrunk, axis)?;
        let least = self.reduce(Reduction::NanMin, values, axis)?;
        let greatest = self.reduce(Reduction::NanMax, values, axis)?;
        let graph = &mut self.graph;
        let (shrunk, scales) =
            (graph.binary(Binary::Div, shrunk, count), graph.filled(SHRINK, &kept));
        let (regrown, most) =
            (graph.binary(Binary::Mul, shrunk, scales), graph.filled(f64::MAX, &kept));
        let size = graph.elementwise(Operation::Unary(Unary::Abs), &[quick]);
        let is_finite = graph.binary(Binary::Le, size, most);
        let mean = graph.elementwise(Operation::Select, &[is_finite, quick, regrown]);
        let mean = graph.binary(Binary::Maximum, mean, least);
        let careful = graph.binary(Binary::Minimum, mean, greatest);
        Ok(graph.elementwise(Operation::Refine, &[is_doubtful, careful, quick]))
    }
}
