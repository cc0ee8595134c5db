//! Matrix products with a sparse side, however they were spelled.

use super::Form;
use crate::array::Array;
use crate::diagnostic::{Code, Result, count};
use crate::engine::evaluate::Evaluator;
use crate::engine::product::mirror;
use crate::kernels::ElementType::{self, F32, F64, I64, U32};
use crate::kernels::{Binary, Operation, Reducer, Unary};
use crate::plan::{NodeId, Op, Routine, SHORT_DOT};
use crate::sparse::{Pattern, product};
use crate::words::Reduction;

/// One side of a product: a matrix whose second dimension is the one that is summed.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a product has two")]
enum Side {
    Dense(NodeId),
    Sparse(Form),
}

impl Evaluator<'_> {
    /// The two sides, if the sum of `id` along `axis` is a matrix product. Each has that axis last.
    pub(in crate::engine) fn product_sides(
        &mut self,
        id: NodeId,
        axis: usize,
    ) -> Option<[NodeId; 2]> {
        let mut id = id;
        while let Some(narrow) = self.graph.before_cast(id) {
            id = narrow;
        }
        let (factors, graph) = (self.graph.factors(id)?, &mut self.graph);
        let kept: Vec<usize> = (0..graph[id].shape.len()).filter(|&other| other != axis).collect();
        let [a, b] =
            [[factors[0], factors[1]], [factors[1], factors[0]]].into_iter().find(|&[a, b]| {
                match kept[..] {
                    [rows] => graph[a].is_sparse && !graph[b].is_sparse && !graph.varies(b, rows),
                    [rows, columns] => !graph.varies(a, columns) && !graph.varies(b, rows),
                    _ => false,
                }
            })?;
        let right = match kept[..] {
            [_, columns] => graph.only(b, &[columns, axis]),
            _ => {
                let vector = graph.only(b, &[axis]);
                graph.arrange(vector, &[1, graph[b].shape[axis]], [1])
            }
        };
        Some([graph.only(a, &[kept[0], axis]), right])
    }

    pub(super) fn sparse_product(&mut self, id: NodeId, axis: usize) -> Result<Option<NodeId>> {
        let Some(nodes) = self.product_sides(id, axis) else { return Ok(None) };
        let mut sides: Vec<Side> = Vec::new();
        for node in nodes {
            sides.push(match self.form(node)? {
                None => Side::Dense(node),
                Some(_) if node == nodes[0] && !sides.is_empty() => sides[0].clone(),
                Some(form) => self.for_splitting(&form)?.map_or(Side::Dense(node), Side::Sparse),
            });
        }
        if sides.iter().all(|side| matches!(side, Side::Dense(_))) {
            return Ok(None);
        }
        let has_fill =
            sides.iter().any(|side| matches!(side, Side::Sparse(form) if !self.is_zero(form.fill)));
        let in_type = |this: &mut Self, element: ElementType| {
            let [left, right] = [0, 1].map(|k| match &sides[k] {
                Side::Dense(node) => Side::Dense(this.graph.cast(*node, element)),
                Side::Sparse(form) => Side::Sparse(Form {
                    values: this.graph.cast(form.values, element),
                    fill: this.graph.cast(form.fill, element),
                    ..form.clone()
                }),
            });
            this.multiply(&left, &right)
        };
        let (element, inner) = (self.graph[nodes[0]].element, self.graph[id].shape[axis]);
        let product = match element {
            F32 if !has_fill && self.longest_sum(&sides) as f64 <= SHORT_DOT => in_type(self, F32)?,
            _ if !element.is_whole() => in_type(self, element.widest())?,
            _ if self.is_exact_in_floats(&sides, inner)? => in_type(self, F64)?,
            _ if has_fill => return Ok(None),
            _ => {
                let (wrapped, estimate) = (in_type(self, I64)?, in_type(self, F64)?);
                self.graph.binary(Binary::Unwrapped, wrapped, estimate)
            }
        };
        // A dense product that is to be stored sparsely stays easy to take back.
        let dense = if self.graph[product].op == Op::Sparsify {
            self.graph[product].args[0]
        } else {
            product
        };
        let result = self.graph.cast(dense, self.graph[id].element);
        Ok(Some(match self.graph[id].shape.len() {
            2 => self.graph.only(result, &[0]),
            _ if dense != product => self.graph.stored_as(Op::Sparsify, result),
            _ => result,
        }))
    }

    /// At most how many terms an element of the product has.
    fn longest_sum(&self, sides: &[Side]) -> usize {
        let longest = |side: &Side| match side {
            Side::Dense(node) => self.graph[*node].shape[1],
            Side::Sparse(form) if form.transposed => form.pattern.lines(),
            Side::Sparse(form) => form.pattern.spans().map(|line| line.1.len()).max().unwrap_or(0),
        };
        sides.iter().map(longest).min().unwrap_or(0)
    }

    /// Whether every sum of `length` products of the sides' integers is exact as an `f64`.
    fn is_exact_in_floats(&mut self, sides: &[Side], length: usize) -> Result<bool> {
        let mut bound = length as f64;
        for side in sides {
            let nodes = match side {
                Side::Dense(node) => vec![*node],
                Side::Sparse(form) => vec![form.values, form.fill],
            };
            let mut largest = 0.0;
            for node in nodes {
                let floats = self.graph.cast(node, F64);
                let magnitudes = self.graph.elementwise(Operation::Unary(Unary::Abs), &[floats]);
                let most = self.graph.reduce(
                    Reduction::Max,
                    magnitudes,
                    &[0, 1][..self.graph[node].shape.len()],
                );
                largest += 2.0 * self.scalar(most)?.number().real().max(0.0);
            }
            bound *= largest;
        }
        Ok(bound < 2f64.powi(53))
    }

    /// `left rightᵀ`. A matrix with a fill is its differences from the fill, plus the fill, which has rank 1.
    fn multiply(&mut self, left: &Side, right: &Side) -> Result<NodeId> {
        match (left, right) {
            (Side::Sparse(form), _) if !self.is_zero(form.fill) => {
                let differences = Side::Sparse(self.less_fill(form)?);
                let product = self.multiply(&differences, right)?;
                let (product, shape) = (
                    self.graph.stored_as(Op::Copy, product),
                    [0, 1].map(|axis| self.graph[product].shape[axis]),
                );
                let axis = self.fill_axis(form);
                let (fills, element) = (self.fill_along(form, axis), self.graph[form.fill].element);
                let inner = form.pattern.shape[usize::from(!form.transposed)];
                let is_per_row = (axis == 0) != form.transposed;
                let ones = self.graph.filled(Reducer::Product.identity(element), &[1, inner]);
                let row =
                    if is_per_row { ones } else { self.graph.arrange(fills, &[1, inner], [1]) };
                let shared = self.multiply(&Side::Dense(row), right)?;
                let mut rest = self.stretched(shared, shape);
                if is_per_row {
                    let scales = self.graph.arrange(fills, &shape, [0]);
                    rest = self.graph.binary(Binary::Mul, scales, rest);
                }
                Ok(self.graph.binary(Binary::Add, product, rest))
            }
            (Side::Sparse(form), Side::Dense(dense)) => self.times_dense(form, *dense),
            (Side::Sparse(left), Side::Sparse(right)) if self.is_zero(right.fill) => {
                self.times_sparse(left, right)
            }
            (Side::Dense(left), Side::Dense(right)) => {
                let shape = [
                    self.graph[*left].shape[0],
                    self.graph[*right].shape[0],
                    self.graph[*left].shape[1],
                ];
                let (left, right) = (
                    self.graph.arrange(*left, &shape, [0, 2]),
                    self.graph.arrange(*right, &shape, [1, 2]),
                );
                let products = self.graph.binary(Binary::Mul, left, right);
                Ok(self.graph.reduce(Reduction::Sum, products, &[2]))
            }
            _ => {
                let turned = self.multiply(right, left)?;
                Ok(self.graph.permute(turned, &[1, 0]))
            }
        }
    }

    /// The pattern with a line for every row, as the product kernels need it.
    fn in_rows(&mut self, pattern: &Pattern) -> Result<Pattern> {
        self.afford(pattern.shape[0].max(pattern.shape[1]) as f64 * 16.0)?;
        if pattern.columns.element() != U32 {
            return Err(self.graph.site.error(
                Code::Limit,
                "multiplies sparse matrices of at most 2^32 rows and columns",
                "here",
            ));
        }
        pattern.with_all_rows()
    }

    fn times_dense(&mut self, form: &Form, dense: NodeId) -> Result<NodeId> {
        let (element, width) = (self.graph[dense].element, self.graph[dense].shape[0]);
        let shape = [form.pattern.shape[usize::from(form.transposed)], width];
        // With one vector it is cheaper to add each entry to its column than to transpose.
        if form.transposed && width == 1 && element != I64 {
            let (rows, vector) =
                (self.coordinates(&form.pattern, 0)?, self.graph.only(dense, &[1]));
            let factors = self.take(vector, rows);
            let products = self.graph.binary(Binary::Mul, form.values, factors);
            let products = self.graph.cast(products, element.widest());
            let sums = self.per_line(&form.pattern, 1, Reducer::Sum, products)?;
            let sums = self.graph.cast(sums, element);
            return Ok(self.graph.arrange(sums, &shape, [0]));
        }
        let form = self.oriented(form, false)?;
        let pattern = self.in_rows(&form.pattern)?;
        let args = [
            self.vector(&pattern.offsets),
            self.vector(&pattern.columns),
            form.values,
            self.graph.permute(dense, &[1, 0]),
        ];
        Ok(self.graph.routine(Routine::SparseProduct, &args, element, &shape))
    }

    fn times_sparse(&mut self, left: &Form, right: &Form) -> Result<NodeId> {
        let (isa, threads) = (self.settings.isa, self.settings.threads);
        let is_gram = left.transposed
            && right.transposed
            && left.values == right.values
            && left.pattern.is(&right.pattern);
        if is_gram && left.pattern.rows.is_some() {
            // Empty rows add nothing, and their numbers do not matter.
            let (shape, columns) = (
                [left.pattern.lines().max(1), left.pattern.shape[1]],
                self.coordinates(&left.pattern, 1)?,
            );
            let offsets = left.pattern.offsets.values::<i64>();
            let lines = offsets.windows(2).map(|line| (line[1] - line[0]) as usize).enumerate();
            let pattern = Pattern::from_lines(shape, lines, self.indices(columns, shape)?)?
                .with_all_rows()?;
            let compact = Form { pattern, ..left.clone() };
            return self.times_sparse(&compact, &compact);
        }
        if is_gram && let Some(gram) = self.gram(left)? {
            return Ok(gram);
        }
        let (left, right) = (self.oriented(left, false)?, self.oriented(right, true)?);
        let (a, b) = (self.in_rows(&left.pattern)?, self.in_rows(&right.pattern)?);
        let values: [Array; 2] = [self.array(left.values)?, self.array(right.values)?];
        let (work, entry) =
            (product::work(&a, &b, b.shape[1]), (4 + values[0].element().size()) as f64);
        let mut most = work[work.len() - 1] as usize;
        if self.afford(most as f64 * entry).is_err() {
            // Each row has at least the entries of any row that it takes from.
            self.afford(
                most as f64 * entry
                    / a.offsets
                        .values::<i64>()
                        .windows(2)
                        .map(|row| row[1] - row[0])
                        .max()
                        .unwrap_or(1)
                        .max(1) as f64,
            )?;
            most = product::count_product(&a, &b, &work, threads);
            self.afford(most as f64 * entry)?;
        }
        self.note(|_| {
            format!("sparse: multiply row by row, into at most {}", count(most, "entry"))
        });
        let (pattern, values) =
            product::times_sparse([(&a, &values[0]), (&b, &values[1])], &work, most, isa, threads)?;
        Ok(self.input(&crate::sparse::Coo { pattern, values }.into()))
    }

    /// `AᵀA` in a dense matrix, unless most of that would stay zero or it does not fit.
    fn gram(&mut self, form: &Form) -> Result<Option<NodeId>> {
        let products: f64 = form
            .pattern
            .offsets
            .values::<i64>()
            .windows(2)
            .map(|row| ((row[1] - row[0]) as f64).powi(2))
            .sum();
        let (width, size) = (form.pattern.shape[1], self.graph[form.values].element.size());
        let volume = (width as f64).powi(2);
        if volume > 16.0 * products
            || self.afford(volume * size as f64 + 24.0 * form.pattern.len() as f64).is_err()
        {
            return Ok(None);
        }
        let (pattern, values) = (self.in_rows(&form.pattern)?, self.array(form.values)?);
        self.note(|_| format!("sparse: one triangle of a Gram matrix, from {products} products"));
        let mut gram = product::gram(&pattern, &values, self.settings.threads)?;
        mirror(&mut gram, width, self.settings);
        let dense = self.graph.source(&gram);
        Ok(Some(self.graph.stored_as(Op::Sparsify, dense)))
    }
}
