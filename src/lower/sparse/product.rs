//! Matrix products with a sparse side, however they were spelled.

use super::structure::{oriented, with_all_rows};
use super::{
    Form, Forms, columns, holds, is_zero, lines_of, new_pattern, offsets, stretched, take,
    try_new_matrix,
};
use crate::diagnostic::Code;
use crate::graph::{Graph, NodeId, SHORT_DOT};
use crate::kernels::ElementType::{self, Bool, F32, F64, I64, U32};
use crate::kernels::{Binary, Operation, Reducer, Unary};
use crate::lower::blocks::pattern_step;
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Op, PatternRef, Routine};
use crate::schedule::PatternOp;
use crate::sparse::index_type;

/// A Gram matrix is added up densely unless it has this many times more elements than there are products.
const MOSTLY_ZERO: f64 = 16.0;
/// What a product needs on the side: for each row or column, and for a Gram matrix each entry.
const BYTES_PER_LINE: f64 = 16.0;
const BYTES_PER_GRAM_ENTRY: f64 = 24.0;

/// One side of a product: a matrix whose second dimension is the one that is summed.
#[derive(Clone, Copy)]
enum Side {
    Dense(NodeId),
    Sparse(Form),
}

/// The two sides, if the sum of `id` along `axis` is a matrix product. Each has that axis last.
pub(super) fn product_sides(graph: &mut Graph, mut id: NodeId, axis: usize) -> Option<[NodeId; 2]> {
    // The products of integers may as well be taken in the floats that they are summed in.
    let estimated =
        graph.operands(id, |operation| operation == Operation::Cast(F64)).map(|args| args[0]);
    id = estimated.filter(|&whole| graph[whole].element == I64).unwrap_or(id);
    while let Some(narrow) = graph.before_cast(id) {
        id = narrow;
    }
    let factors = graph.factors(id)?;
    // A finite constant only scales the entries.
    let is_scale = |&factor: &NodeId| {
        graph.constant_of(factor).is_some_and(|value| value.number().complex().is_finite())
    };
    if factors.iter().any(is_scale) {
        return None;
    }
    let kept: Vec<usize> = (0..graph[id].shape.len()).filter(|&other| other != axis).collect();
    let [a, b] = [[factors[0], factors[1]], [factors[1], factors[0]]].into_iter().find(
        |&[a, b]| match kept[..] {
            [rows] => graph[a].is_sparse && !graph[b].is_sparse && !graph.varies(b, rows),
            [rows, columns] => !graph.varies(a, columns) && !graph.varies(b, rows),
            _ => false,
        },
    )?;
    let right = match kept[..] {
        [_, columns] => graph.only(b, &[columns, axis]),
        _ => {
            let vector = graph.only(b, &[axis]);
            graph.arrange(vector, &[1, graph[b].shape[axis]], [1])
        }
    };
    Some([graph.only(a, &[kept[0], axis]), right])
}

impl Forms {
    /// The sum of `id` along `axis`, if that is a product with a sparse side. Integers wrap.
    pub(super) fn product(
        &mut self,
        builder: &mut Builder<'_>,
        id: NodeId,
        axis: usize,
    ) -> Lowered<Option<NodeId>> {
        let Some(nodes) = product_sides(&mut builder.graph, id, axis) else { return Ok(None) };
        let mut sides = nodes.map(Side::Dense);
        for (k, node) in nodes.into_iter().enumerate() {
            sides[k] = match self.form(builder, node)? {
                None => Side::Dense(node),
                Some(_) if k == 1 && node == nodes[0] => sides[0],
                Some(form) => {
                    self.for_splitting(builder, form)?.map_or(Side::Dense(node), Side::Sparse)
                }
            };
        }
        if sides.iter().all(|side| matches!(side, Side::Dense(_))) {
            return Ok(None);
        }
        let graph = &builder.graph;
        let has_fill = sides
            .iter()
            .any(|side| matches!(side, Side::Sparse(form) if !is_zero(graph, form.fill)));
        let (element, total, inner) =
            (graph[nodes[0]].element, graph[id].element, graph[id].shape[axis]);
        let computed_in = match element {
            F32 if !has_fill && longest_sum(builder, sides)? as f64 <= SHORT_DOT => F32,
            _ if !element.is_whole() => element.widest(),
            _ if total == F64 || is_exact_in_floats(builder, sides, inner)? => F64,
            _ if has_fill => return Ok(None),
            _ => I64,
        };
        let product = match self.products.get(&(nodes, computed_in)) {
            Some(&product) => product,
            None => {
                let [left, right] = sides.map(|side| side.cast(&mut builder.graph, computed_in));
                self.multiply(builder, left, right)?
            }
        };
        self.products.insert((nodes, computed_in), product);
        let result = builder.graph.cast(product, total);
        Ok(Some(if builder.graph[id].shape.len() == 2 {
            builder.graph.only(result, &[0])
        } else {
            result
        }))
    }

    /// The join of two relations, if one of them is a sparse matrix.
    pub fn boolean_product(
        &mut self,
        builder: &mut Builder<'_>,
        [left, right]: [NodeId; 2],
    ) -> Lowered<Option<NodeId>> {
        let graph = &mut builder.graph;
        let (&[rows, inner], &[_, columns]) = (&graph[left].shape[..], &graph[right].shape[..])
        else {
            return Ok(None);
        };
        if !graph[left].is_sparse && !graph[right].is_sparse {
            return Ok(None);
        }
        let [left, right] = [(left, [0, 2]), (right, [2, 1])].map(|(side, axes)| {
            let ones = graph.cast(side, F64);
            graph.arrange(ones, &[rows, columns, inner], axes)
        });
        let paths = graph.binary(Binary::Mul, left, right);
        let counts = self.fold(builder, Reducer::Sum, &[paths], 2)?;
        Ok(Some(builder.graph.cast(counts, Bool)))
    }

    /// `left rightᵀ`. A matrix with a fill is its differences from the fill, plus the fill, which has rank 1.
    fn multiply(&mut self, builder: &mut Builder<'_>, left: Side, right: Side) -> Lowered<NodeId> {
        match (left, right) {
            (Side::Sparse(form), _) if !is_zero(&builder.graph, form.fill) => {
                let differences = Side::Sparse(self.less_fill(builder, form)?);
                let (product, graph) =
                    (self.multiply(builder, differences, right)?, &mut builder.graph);
                let (product, shape) = (
                    graph.stored_as(Op::Copy, product),
                    [0, 1].map(|axis| graph[product].shape[axis]),
                );
                let axis = form.fill_axis(graph);
                let (fills, element) = (form.fill_along(graph, axis), graph[form.fill].element);
                let (inner, is_per_row) =
                    (form.pattern.shape[form.stored_axis(1)], axis == form.stored_axis(0));
                let ones = graph.filled(Reducer::Product.identity(element), &[1, inner]);
                let row = if is_per_row { ones } else { graph.arrange(fills, &[1, inner], [1]) };
                let (shared, graph) =
                    (self.multiply(builder, Side::Dense(row), right)?, &mut builder.graph);
                let mut rest = stretched(graph, shared, shape);
                if is_per_row {
                    let scales = graph.arrange(fills, &shape, [0]);
                    rest = graph.binary(Binary::Mul, scales, rest);
                }
                Ok(graph.binary(Binary::Add, product, rest))
            }
            (Side::Sparse(form), Side::Dense(dense)) => self.times_dense(builder, form, dense),
            (Side::Sparse(left), Side::Sparse(right)) if is_zero(&builder.graph, right.fill) => {
                times_sparse(builder, left, right)
            }
            (Side::Dense(left), Side::Dense(right)) => {
                let graph = &mut builder.graph;
                let shape = [graph[left].shape[0], graph[right].shape[0], graph[left].shape[1]];
                let (left, right) =
                    (graph.arrange(left, &shape, [0, 2]), graph.arrange(right, &shape, [1, 2]));
                let products = graph.binary(Binary::Mul, left, right);
                Ok(graph.reduce(Reducer::Sum, products, &[2]))
            }
            (Side::Dense(_) | Side::Sparse(_), Side::Sparse(_)) => {
                let turned = self.multiply(builder, right, left)?;
                Ok(builder.graph.permute(turned, &[1, 0]))
            }
        }
    }

    fn times_dense(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
        dense: NodeId,
    ) -> Lowered<NodeId> {
        let (element, width) = (builder.graph[dense].element, builder.graph[dense].shape[0]);
        let shape = [form.pattern.shape[form.stored_axis(0)], width];
        // With one vector it is cheaper to add each entry to its column than to transpose.
        if form.transposed && width == 1 && element != I64 {
            let (rows, by_column) = (
                self.coordinates(builder, form.pattern, 0)?,
                self.grouping(builder, form.pattern, 1)?,
            );
            let graph = &mut builder.graph;
            let vector = graph.only(dense, &[1]);
            let factors = take(graph, vector, rows);
            let products = graph.binary(Binary::Mul, form.values, factors);
            let products = graph.cast(products, element.widest());
            let sums = by_column.reduce(graph, Reducer::Sum, products);
            let sums = graph.cast(sums, element);
            return Ok(graph.arrange(sums, &shape, [0]));
        }
        let form = oriented(builder, form, false)?;
        let (pattern, graph) = (in_rows(builder, form.pattern)?, &mut builder.graph);
        let args = [
            offsets(graph, pattern),
            columns(graph, pattern),
            form.values,
            graph.permute(dense, &[1, 0]),
        ];
        Ok(graph.routine(Routine::SparseProduct, &args, element, &shape))
    }
}

impl Side {
    fn cast(self, graph: &mut Graph, element: ElementType) -> Self {
        match self {
            Self::Dense(node) => Self::Dense(graph.cast(node, element)),
            Self::Sparse(form) => Self::Sparse(Form {
                values: graph.cast(form.values, element),
                fill: graph.cast(form.fill, element),
                ..form
            }),
        }
    }
}

/// At most how many terms an element of the product has.
fn longest_sum(builder: &mut Builder<'_>, sides: [Side; 2]) -> Lowered<usize> {
    sides.into_iter().try_fold(usize::MAX, |least, side| {
        Ok(least.min(match side {
            Side::Dense(node) => builder.graph[node].shape[1],
            Side::Sparse(form) if form.transposed => form.pattern.lines(),
            Side::Sparse(form) => lines_of(builder, form.pattern)?.longest,
        }))
    })
}

/// Whether every sum of `length` products of the sides' integers is exact as an `f64`.
fn is_exact_in_floats(builder: &mut Builder<'_>, sides: [Side; 2], length: usize) -> Lowered<bool> {
    let graph = &mut builder.graph;
    let mut bound = graph.constant(length as f64);
    for side in sides {
        let nodes = match side {
            Side::Dense(node) => vec![node],
            Side::Sparse(form) => vec![form.values, form.fill],
        };
        let mut largest = graph.constant(0.0);
        for node in nodes {
            let floats = graph.cast(node, F64);
            let sizes = graph.elementwise(Operation::Unary(Unary::Abs), &[floats]);
            let most = graph.reduce(Reducer::Max, sizes, &[0, 1][..graph[node].shape.len()]);
            let most = graph.with_number(Binary::Maximum, most, 0);
            largest = graph.binary(Binary::Add, largest, most);
        }
        // Differences from the fill may be twice as large.
        let largest = graph.with_number(Binary::Mul, largest, 2);
        bound = graph.binary(Binary::Mul, bound, largest);
    }
    let is_exact = graph.with_number(Binary::Lt, bound, 1 << f64::MANTISSA_DIGITS);
    holds(builder, is_exact)
}

/// The pattern with a line for every row, as the product kernels need it.
fn in_rows(builder: &mut Builder<'_>, pattern: PatternRef) -> Lowered<PatternRef> {
    builder.afford(pattern.shape[0].max(pattern.shape[1]) as f64 * BYTES_PER_LINE)?;
    if index_type(pattern.shape) != U32 {
        return Err(builder
            .graph
            .site
            .error(
                Code::Limit,
                "multiplies sparse matrices of at most 2^32 rows and columns",
                "here",
            )
            .into());
    }
    with_all_rows(builder, pattern)
}

fn times_sparse(builder: &mut Builder<'_>, mut left: Form, mut right: Form) -> Lowered<NodeId> {
    if left.transposed
        && right.transposed
        && left.values == right.values
        && left.pattern == right.pattern
    {
        if !left.pattern.has_all_rows() {
            // Empty rows add nothing, and their numbers do not matter.
            let shape = [left.pattern.lines().max(1), left.pattern.shape[1]];
            left.pattern =
                new_pattern(builder, PatternOp::DropEmptyRows, &[left.pattern], &[], shape)?;
            right = left;
        }
        if let Some(gram) = gram(builder, left)? {
            return Ok(gram);
        }
    }
    let (left, right) = (oriented(builder, left, false)?, oriented(builder, right, true)?);
    let (patterns, element) = (
        [in_rows(builder, left.pattern)?, in_rows(builder, right.pattern)?],
        builder.graph[left.values].element,
    );
    let shape = [patterns[0].shape[0], patterns[1].shape[1]];
    let product = try_new_matrix(
        builder,
        PatternOp::Product,
        (&patterns, &[left.values, right.values]),
        element,
        shape,
    )?;
    let (pattern, values) = product.expect("a product is never at fault");
    Ok(builder.matrix(pattern, builder.register_of(values), element))
}

/// `AᵀA` in a dense matrix, unless most of that would stay zero or it does not fit.
fn gram(builder: &mut Builder<'_>, form: Form) -> Lowered<Option<NodeId>> {
    let (width, element) = (form.pattern.shape[1], builder.graph[form.values].element);
    let volume = (width as f64).powi(2);
    let fits = builder
        .fits(volume * element.size() as f64 + BYTES_PER_GRAM_ENTRY * form.pattern.len() as f64);
    if !fits || volume > MOSTLY_ZERO * lines_of(builder, form.pattern)?.sum_of_squares {
        return Ok(None);
    }
    let pattern = in_rows(builder, form.pattern)?;
    let [_, register] = pattern_step(builder, PatternOp::Gram, &[pattern], &[form.values])?;
    let dense = builder.array(register, element, &[width, width]);
    Ok(Some(builder.graph.stored_as(Op::Sparsify, dense)))
}
