//! A few values of a sorted lane, as a quantile needs them, without sorting it.

use super::blocks::{Leads, externals, file_bytes};
use super::builder::Builder;
use crate::array::Dims;
use crate::graph::{Graph, NodeId, kept};
use crate::kernels::ElementType::I64;
use crate::kernels::{Binary, Operation, Reducer};
use crate::ops::{Affine, Op, Routine};

/// For more positions than this, the lane is sorted.
const MOST_RANKS: usize = 8;
/// A partial sort needs its lane, a workspace, and as much again for the rest of its block.
const COPIES_TO_SORT: f64 = 6.0;
/// Blocks of whole lanes would read a file that is this many times the room more often than counting does.
const OFTEN: f64 = 4.0;
/// The widest digit, and how many copies of its counts are held.
const WIDEST_DIGIT: u32 = 16;
const COPIES_OF_COUNTS: f64 = 6.0;

/// If `sorted` is a sort along `axis` and `positions` is a short vector, the sorted values at those positions.
pub fn ranks(
    builder: &mut Builder<'_>,
    sorted: NodeId,
    axis: usize,
    positions: NodeId,
) -> Option<NodeId> {
    let graph = &mut builder.graph;
    // Narrow types are sorted as wider ones.
    let element = graph[sorted].element;
    let sort = if let Op::Elementwise(Operation::Cast(_)) = graph[sorted].op {
        graph[sorted].args[0]
    } else {
        sorted
    };
    let (&[count @ 1..=MOST_RANKS], true) = (
        &graph[positions].shape[..],
        graph.optimises && graph[sort].op == Op::Routine(Routine::Sort(axis)),
    ) else {
        return None;
    };
    let values = graph[sort].args[0];
    let ranks = match digit_width(builder, values, axis, count) {
        Some(width) => by_counting(&mut builder.graph, values, axis, positions, width),
        None => builder.graph.sort(Routine::Ranks(axis), values, Some(positions)),
    };
    Some(builder.graph.cast(ranks, element))
}

/// The bits that each pass should settle, if the lanes are better counted than held.
fn digit_width(builder: &Builder<'_>, values: NodeId, axis: usize, ranks: usize) -> Option<u32> {
    let (graph, node) = (&builder.graph, &builder.graph[values]);
    let (lanes, bits) = (node.volume() / node.shape[axis] as f64, 8 * node.element.size() as u32);
    let runs_down_file = || {
        !builder.fits(file_bytes(graph, values) / OFTEN)
            && Leads::of(graph, &externals(graph, &[values]), f64::INFINITY).get(values)
                == Some(axis)
    };
    if builder.fits(COPIES_TO_SORT * node.bytes() / lanes) && !runs_down_file() {
        return None;
    }
    let fits = |passes: &u32| {
        let counts =
            f64::from(*passes) * lanes * ranks as f64 * f64::from(bits.div_ceil(*passes)).exp2();
        builder.fits(COPIES_OF_COUNTS * counts * I64.size() as f64)
    };
    (bits / WIDEST_DIGIT..=bits / 4).find(fits).map(|passes| bits.div_ceil(passes))
}

/// Radix selection. Each pass counts the next digit of the sort keys that start as the wanted one does, and the
/// counts then show that digit of it. So it needs only reductions, which work on blocks.
fn by_counting(
    graph: &mut Graph,
    values: NodeId,
    axis: usize,
    positions: NodeId,
    width: u32,
) -> NodeId {
    let (element, shape) = (graph[values].element, graph[values].shape.clone());
    let lanes: Dims<usize> = kept(&shape, &[axis]).map(|axis| shape[axis]).collect();
    let (keys, positions) =
        (graph.elementwise(Operation::SortKey, &[values]), graph.cast(positions, I64));
    let with_length = |length: usize| -> Dims<usize> {
        (0..shape.len()).map(|own| if own == axis { length } else { shape[own] }).collect()
    };
    let spread = |graph: &mut Graph, id: NodeId, length: usize| {
        graph.arrange(id, &with_length(length), kept(&shape, &[axis]))
    };

    let mut found = Vec::new();
    for k in 0..graph[positions].shape[0] {
        // The digits so far, and the wanted key's rank among the keys that start with them.
        let (mut prefix, mut rank) =
            (None, graph.view(positions, &lanes, &[Affine::constant(k as isize)]));
        let mut unsettled = 8 * element.size() as u32;
        while unsettled > 0 {
            let (width, is_candidate) = (
                width.min(unsettled),
                match prefix {
                    Some(prefix) => {
                        let (start, prefix) = (
                            graph.with_number(Binary::ShiftRight, keys, unsettled.into()),
                            spread(graph, prefix, shape[axis]),
                        );
                        graph.binary(Binary::Eq, start, prefix)
                    }
                    None => graph.filled(true, &shape),
                },
            );
            unsettled -= width;
            let (digits, ones) = (
                graph.with_number(Binary::ShiftRight, keys, unsettled.into()),
                graph.cast(is_candidate, I64),
            );
            let digits = graph.with_number(Binary::BitAnd, digits, (1 << width) - 1);
            let counts = graph.scatter(Reducer::Sum, ones, digits, axis, 1 << width);

            let (up_to, wanted) =
                (graph.scan(Reducer::Sum, counts, axis), spread(graph, rank, 1 << width));
            let is_below = graph.binary(Binary::Le, up_to, wanted);
            let is_below = graph.cast(is_below, I64);
            let (digit, below) = (
                graph.reduce(Reducer::Sum, is_below, &[axis]),
                graph.merge(Reducer::Product, is_below, counts),
            );
            let below = graph.reduce(Reducer::Sum, below, &[axis]);
            rank = graph.binary(Binary::Sub, rank, below);
            prefix = Some(prefix.map_or(digit, |prefix| {
                let radix = graph.filled(1i64 << width, &lanes);
                let shifted = graph.merge(Reducer::Product, prefix, radix);
                graph.merge(Reducer::Sum, shifted, digit)
            }));
        }
        let value = graph
            .elementwise(Operation::FromSortKey(element), &[prefix.expect("a key has digits")]);
        found.push(spread(graph, value, 1));
    }
    graph.concat(&found, axis)
}
