//! Chooses how `:put` is done: in place in memory, and otherwise as something that streams or stays sparse.

use super::blocks::SMALL;
use super::builder::{Builder, Lowered};
use super::sparse::Forms;
use crate::array::Dims;
use crate::graph::{Graph, NodeId};
use crate::kernels::{Binary, Operation, Reducer};
use crate::ops::Routine;

/// `array` with the slices of `values` at `positions` along `axis`. All three have the dimensions before that one.
pub fn put(
    builder: &mut Builder<'_>,
    forms: &mut Forms,
    axis: usize,
    [array, mut positions, mut values]: [NodeId; 3],
) -> Lowered<NodeId> {
    let (graph, node) = (&builder.graph, &builder.graph[array]);
    let (element, shape) = (node.element, node.shape.clone());
    let is_sparse = node.is_sparse && shape.len() == 2;
    let (is_held, is_single) =
        (builder.fits(SMALL * node.bytes()), graph[positions].shape.len() == axis);
    let graph = &mut builder.graph;
    if is_single {
        [positions, values] = [positions, values].map(|id| graph.replace(id, axis, &[1], &[]));
    }
    if graph[positions].shape[axis] == 0 {
        return Ok(array);
    }
    if is_held && !is_sparse {
        return Ok(graph.routine(Routine::Put(axis), &[array, positions, values], element, &shape));
    }

    let (is_new, sources) = sources(graph, positions, shape[axis]);
    if is_sparse && (axis == 0 || !graph.varies(positions, 0)) {
        let own = graph.iota(shape[axis]);
        let own = graph.arrange(own, &shape[..=axis], [axis]);
        let new = graph.with_number(Binary::Add, sources, shape[axis] as i128);
        let picks = graph.elementwise(Operation::Select, &[is_new, new, own]);
        if let Some(joined) = forms.concat(builder, &[array, values], axis)?
            && let Some(picked) = forms.gather(builder, joined, axis, picks)?
        {
            return Ok(picked);
        }
    }
    let graph = &mut builder.graph;
    let (is_new, new) =
        (graph.arrange(is_new, &shape, 0..=axis), graph.gather(values, axis, sources));
    Ok(graph.elementwise(Operation::Select, &[is_new, new, array]))
}

/// For each of `length` places, whether the last dimension of `positions` names it, and where it last does so.
fn sources(graph: &mut Graph, positions: NodeId, length: usize) -> (NodeId, NodeId) {
    let given = graph[positions].shape.clone();
    let axis = given.len() - 1;
    let shape: Dims<usize> = given[..axis].iter().copied().chain([length]).collect();
    if given[axis] == 1 {
        let (places, only) = (graph.iota(length), graph.only(positions, &Vec::from_iter(0..axis)));
        let (places, only) =
            (graph.arrange(places, &shape, [axis]), graph.arrange(only, &shape, 0..axis));
        return (graph.binary(Binary::Eq, places, only), graph.filled(0i64, &shape));
    }
    let numbers = graph.iota(given[axis]);
    let numbers = graph.arrange(numbers, &given, [axis]);
    let last = graph.scatter(Reducer::Max, numbers, positions, axis, length);
    let sources = graph.with_number(Binary::Maximum, last, 0);
    (
        graph.binary(Binary::Eq, last, sources),
        graph.bounded(sources, Some((0, given[axis] as i128 - 1))),
    )
}
