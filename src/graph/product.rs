//! Finds the matrix product in a sum of products, however it was spelled.

use super::elementwise::{product_bounds, within};
use super::reduce::kept;
use super::{Graph, NodeId};
use crate::array::Dims;
use crate::kernels::ElementType::{F32, F64, I64};
use crate::ops::{Affine, Index, Op, Routine};

/// The matrix kernel beats a fused loop from this many multiplications on, if no side is shorter than `SHORTEST_SIDE`.
const FEWEST_PRODUCTS: f64 = 4096.0;
const SHORTEST_SIDE: f64 = 4.0;

/// The dimensions of a sum of products, by the factors that vary along them.
struct Groups {
    batch: Dims<usize>,
    rows: Dims<usize>,
    columns: Dims<usize>,
}

impl Graph {
    pub fn varies(&self, id: NodeId, axis: usize) -> bool {
        let Op::View(index) = &self[id].op else { return self[id].shape[axis] > 1 };
        index.iter().any(|position| position.coefficient(axis) != 0)
    }

    /// The groups, if the product is large enough for the matrix kernel to beat a fused loop.
    fn groups(&self, a: NodeId, b: NodeId, axes: &[usize]) -> Option<Groups> {
        let shape = &self[a].shape;
        let those = |wanted: fn(bool, bool) -> bool| {
            kept(shape, axes)
                .filter(|&axis| wanted(self.varies(a, axis), self.varies(b, axis)))
                .collect()
        };
        let groups = Groups {
            batch: those(|a, b| a == b),
            rows: those(|a, b| a && !b),
            columns: those(|a, b| !a && b),
        };
        let [rows, columns, inner] = [&groups.rows[..], &groups.columns, axes]
            .map(|group| group.iter().map(|&axis| shape[axis] as f64).product::<f64>());
        // Fused loops have no complex dot product, so there even a vector gains.
        let shortest = if self[a].element.is_complex() { 1.0 } else { SHORTEST_SIDE };
        let is_large = rows.min(columns) >= shortest
            && rows.max(columns) >= SHORTEST_SIDE
            && inner >= SHORTEST_SIDE
            && rows * columns * inner >= FEWEST_PRODUCTS;
        (is_large && rows * columns * inner < 1e18).then_some(groups)
    }

    /// The sum along `axes` of the products of two float or complex nodes.
    pub(super) fn matrix_product(
        &mut self,
        a: NodeId,
        b: NodeId,
        axes: &[usize],
    ) -> Option<NodeId> {
        let Groups { batch, rows, columns } = self.groups(a, b, axes)?;
        let shape = self[a].shape.clone();
        // The side with the result's last dimension goes on the right, so that it stays last.
        if rows.last() > columns.last() {
            return self.matrix_product(b, a, axes);
        }
        let mut matrices = |id: NodeId, first: &[usize], second: &[usize]| {
            let order: Dims<usize> = batch.iter().chain(first).chain(second).copied().collect();
            let id = self.only(id, &order);
            let id = self.flatten(id, batch.len() + first.len(), second.len());
            self.flatten(id, batch.len(), first.len())
        };
        let (left, right) = (matrices(a, &rows, axes), matrices(b, axes, &columns));
        let mut lengths = self[left].shape.clone();
        lengths[batch.len() + 1] = self[right].shape[batch.len() + 1];
        let product = self.routine(Routine::Product, &[left, right], self[a].element, &lengths);

        let result: Dims<usize> = kept(&shape, axes).collect();
        let place =
            |axis: &usize| Affine::axis(result.iter().position(|other| other == axis).unwrap_or(0));
        let joined = |group: &[usize]| {
            let lengths: Dims<usize> = group.iter().map(|&axis| shape[axis]).collect();
            Affine::row_major(&lengths).at(&group.iter().map(place).collect::<Index>())
        };
        let index: Index =
            batch.iter().map(place).chain([joined(&rows), joined(&columns)]).collect();
        Some(self.view(
            product,
            &result.iter().map(|&axis| shape[axis]).collect::<Dims<_>>(),
            &index,
        ))
    }

    /// The factors of `id`, if its sum along `axes` is a matrix product.
    pub fn matrix_factors(&mut self, id: NodeId, axes: &[usize]) -> Option<[NodeId; 2]> {
        let id = self.before_cast(id).unwrap_or(id);
        let factors = self.factors(id).filter(|_| self.optimises)?;
        self.groups(factors[0], factors[1], axes)?;
        Some([0, 1].map(|k| self.before_cast(factors[k]).unwrap_or(factors[k])))
    }

    /// A sum of integer products as a product of float matrices, if every step of that is exact.
    pub fn integer_product(&mut self, id: NodeId, axes: &[usize]) -> Option<NodeId> {
        let factors = self.matrix_factors(id, axes)?;
        let count = axes.iter().map(|&axis| self[id].shape[axis] as i128).product();
        let [a, b] = factors.map(|factor| self[self.base(factor)].bounds);
        let bounds = Some(product_bounds(product_bounds(a?, b?), (0, count)));
        let float =
            [F32, F64].into_iter().find(|&float| within(bounds, Some(float.exact_range())))?;
        let [a, b] = factors.map(|factor| self.cast(factor, float));
        let product = self.matrix_product(a, b, axes)?;
        let product = self.cast(product, I64);
        Some(self.bounded(product, bounds))
    }
}
