//! Finds the matrix product in a sum of products, however it was spelled.

use super::affine::{Affine, Index};
use super::elementwise::{exact_range, product_bounds, within};
use super::graph::{Bounds, Graph, NodeId, Op, Routine};
use super::reduce::kept;
use crate::array::Dims;
use crate::kernels::ElementType::{F32, F64, I64};

/// The dimensions of a sum of products, by the factors that vary along them.
struct Groups {
    batch: Dims<usize>,
    rows: Dims<usize>,
    columns: Dims<usize>,
}

impl Graph {
    pub fn varies(&self, id: NodeId, axis: usize) -> bool {
        match &self[id].op {
            Op::View(index) => index.iter().any(|position| position.coefficient(axis) != 0),
            _ => self[id].shape[axis] > 1,
        }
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
        let shortest = if self[a].element.is_complex() { 1.0 } else { 4.0 };
        let is_large = rows.min(columns) >= shortest
            && rows.max(columns) >= 4.0
            && inner >= 4.0
            && rows * columns * inner >= 4096.0;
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

    /// A sum of integer products as a product of float matrices, if every step of that is exact.
    pub(super) fn integer_product(&mut self, id: NodeId, axes: &[usize]) -> Option<NodeId> {
        let id = self.before_cast(id).unwrap_or(id);
        let factors = self.factors(id).filter(|_| self.optimises)?;
        self.groups(factors[0], factors[1], axes)?;
        let count = axes.iter().map(|&axis| self[id].shape[axis] as i128).product();
        let exact_in = |float, [a, b]: [Option<Bounds>; 2]| {
            let bounds = product_bounds(product_bounds(a?, b?), (0, count));
            within(Some(bounds), exact_range(float)).then_some((float, bounds))
        };
        let (float, bounds) =
            exact_in(F32, [0, 1].map(|k| self[factors[k]].bounds)).or_else(|| {
                let measured = [0, 1].map(|k| self.measured_bounds(factors[k]));
                exact_in(F32, measured).or(exact_in(F64, measured))
            })?;
        let [a, b] = [factors[0], factors[1]].map(|factor| self.cast(factor, float));
        let product = self.matrix_product(a, b, axes)?;
        let product = self.cast(product, I64);
        Some(self.bounded(product, Some(bounds)))
    }

    /// Bounds from a source's values themselves. Next to a matrix product, looking costs little.
    pub fn measured_bounds(&mut self, id: NodeId) -> Option<Bounds> {
        let id = self.before_cast(id).unwrap_or(id);
        let Some(array) =
            self.arrays.get(&self.base(id)).filter(|array| array.element().is_integer())
        else {
            return self[id].bounds;
        };
        self.looks += usize::from(self[id].is_carried);
        self.has_measured = true;
        Some(for_types!(array.element(), T => {
            let (low, high) = array.values::<T>().iter().fold((T::MAX, T::MIN), |(low, high), &value| (low.min(value), high.max(value)));
            (low.into(), high.into())
        }, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64))
    }
}
