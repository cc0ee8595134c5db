//! Reductions, and their rewrites: nested ones merge, and sums absorb casts and products.

use super::elementwise::{Args, product_bounds, within};
use super::views::inverse;
use super::{Bounds, Graph, NodeId};
use crate::array::Dims;
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Binary, Operation, Reducer};
use crate::ops::{Affine, Index, Op};

/// Up to this many products of `f32` are summed in `f32`, as BLAS would.
pub const SHORT_DOT: f64 = 512.0;

impl Graph {
    /// The totals of `id` along `axes`, which rise, in its own type. Integers wrap.
    pub fn reduce(&mut self, reducer: Reducer, id: NodeId, axes: &[usize]) -> NodeId {
        match reducer {
            Reducer::Sum => self.sum(id, axes),
            _ if reducer.picks() => self.extreme(reducer, id, axes),
            _ => self.fold(reducer, &[id], axes, self[id].element),
        }
    }

    /// Reduces the slices along `axis` that share a label, into `count` slices. The labels have the shape of `id`.
    pub fn scatter(
        &mut self,
        reducer: Reducer,
        id: NodeId,
        labels: NodeId,
        axis: usize,
        count: usize,
    ) -> NodeId {
        let (element, mut shape) = (self[id].element, self[id].shape.clone());
        if std::mem::replace(&mut shape[axis], count) == 0 {
            return self.filled(reducer.identity(element), &shape);
        }
        let labels = self.in_range(labels, count);
        self.add(Op::Scatter(reducer, axis), &[id, labels], element, shape)
    }

    /// Whether an `f64` holds exactly the sum of up to `count` copies of any value of `id`.
    pub fn has_exact_multiples(&mut self, id: NodeId, count: usize) -> bool {
        let narrow = self.before_cast(id).unwrap_or(id);
        let digits =
            if self[narrow].element == F32 { Some(F32.exact_range()) } else { self[narrow].bounds };
        let sums = digits.map(|digits| product_bounds(digits, (0, count as i128)));
        count <= 1 || within(sums, Some(F64.exact_range()))
    }

    fn count(&self, id: NodeId, axes: &[usize]) -> f64 {
        axes.iter().map(|&axis| self[id].shape[axis] as f64).product()
    }

    /// Whether every sum of some of the integers along `axes` fits in an `i64`.
    pub fn sums_fit(&self, id: NodeId, axes: &[usize]) -> bool {
        within(self.sum_bounds(id, axes), I64.range())
    }

    pub fn sum_bounds(&self, id: NodeId, axes: &[usize]) -> Option<Bounds> {
        let count = axes
            .iter()
            .fold(1i128, |count, &axis| count.saturating_mul(self[id].shape[axis] as i128));
        Some(product_bounds(self[id].bounds?, (count, count)))
    }

    fn extreme(&mut self, reducer: Reducer, id: NodeId, axes: &[usize]) -> NodeId {
        let (element, is_empty) = (self[id].element, self.count(id, axes) == 0.0);
        if self.optimises && !is_empty {
            if let Some(narrow) = self
                .before_cast(id)
                .filter(|&narrow| self[narrow].element.is_whole() && element.is_whole())
            {
                let extreme = self.extreme(reducer, narrow, axes);
                return self.cast(extreme, element);
            }
            if let Some((args, axes)) = self.merged(id, axes, |inner| inner == reducer) {
                return self.extreme(reducer, args[0], &axes);
            }
        }
        let extreme = self.fold(reducer, &[id], axes, element);
        self.bounded(extreme, self[id].bounds.filter(|_| !is_empty))
    }

    /// The sum, which wraps if it is an `i64` that does not fit.
    fn sum(&mut self, id: NodeId, axes: &[usize]) -> NodeId {
        let total = self[id].element;
        if !self.optimises {
            return self.fold(Reducer::Sum, &[id], axes, total);
        }
        let mut values = self.before_cast(id).unwrap_or(id);
        if total == F64
            && let Some(args) = self.operands(values, |operation| operation == Operation::Cast(F64))
        {
            values = if self[args[0]].element == I64 { args[0] } else { values };
        }
        let bounds =
            self.sum_bounds(values, axes).filter(|&bounds| within(Some(bounds), I64.range()));
        let total = match (self[values].element, total) {
            (whole, F64) if whole.is_whole() && bounds.is_some() && whole != U64 => I64,
            (F32 | F64 | I64, F64) | (C128, _) => total,
            (whole, I64) if whole != U64 => total,
            (C64, _) => {
                if let Some(product) = self.float_product(values, axes) {
                    return self.cast(product, total);
                }
                total
            }
            _ => {
                values = id;
                total
            }
        };
        let holds = |narrow: &ElementType| {
            narrow.holds(self[values].element) && within(bounds, narrow.range())
        };
        let total = [I16, I32].into_iter().find(holds).unwrap_or(total);
        let sum = self.absorbing_sum(values, axes, total);
        let sum = self.bounded(sum, bounds);
        self.cast(sum, self[id].element)
    }

    /// The sum of `values` in the type `total` or, for a short product of `f32`, in their own.
    fn absorbing_sum(&mut self, values: NodeId, axes: &[usize], total: ElementType) -> NodeId {
        let element = self[values].element;
        // The rounding of an inner sum to `f32` is one that the merged sum can do without.
        let rounded = self
            .operands(values, |operation| operation == Operation::Cast(F32))
            .map(|args| args[0]);
        let inner = rounded.filter(|&inner| self[inner].element == F64).unwrap_or(values);
        // Adding up every group is adding up every value, as long as the labels need no check.
        if let (Op::Scatter(Reducer::Sum, _), &[all, labels], [_]) =
            (&self[inner].op, &self[inner].args[..], &self[inner].shape[..])
            && (self[self.base(labels)].is_array() || self.constant_of(labels).is_some())
            && self[all].element == total
        {
            return self.sum(all, &[0]);
        }
        let is_sum = |reducer: Reducer| reducer.of_parts() == Reducer::Sum;
        if let Op::Reduce(reducer, _) = self[self.base(inner)].op
            && (element.is_whole() == total.is_whole())
            && let Some((args, axes)) = self.merged(inner, axes, is_sum)
        {
            return match args[..] {
                [only] => self.absorbing_sum(only, &axes, total),
                _ => self.dot(reducer, &args, &axes),
            };
        }
        let product = if element.is_whole() {
            self.integer_product(values, axes)
        } else {
            self.float_product(values, axes)
        };
        match product.filter(|_| element.is_whole() == total.is_whole()) {
            Some(product) => product,
            None => self.fold(Reducer::Sum, &[values], axes, total),
        }
    }

    pub fn factors(&mut self, id: NodeId) -> Option<Args> {
        self.operands(id, |operation| operation == Operation::Binary(Binary::Mul))
    }

    fn float_product(&mut self, id: NodeId, axes: &[usize]) -> Option<NodeId> {
        let factors = self.factors(id)?;
        if self[id].element.is_complex() {
            return self.matrix_product(factors[0], factors[1], axes);
        }
        if factors[0] != factors[1] {
            return Some(self.dot(Reducer::Dot, &factors, axes));
        }
        Some(
            match self.operands(factors[0], |operation| operation == Operation::Binary(Binary::Sub))
            {
                Some(sides) => self.dot(Reducer::Distance, &sides, axes),
                None => self.dot(Reducer::Dot, &factors, axes),
            },
        )
    }

    fn dot(&mut self, reducer: Reducer, args: &[NodeId], axes: &[usize]) -> NodeId {
        if reducer == Reducer::Dot
            && let Some(product) = self.matrix_product(args[0], args[1], axes)
        {
            return product;
        }
        // A sum of products of widened values widens them itself.
        if (reducer, self[args[0]].element) == (Reducer::Dot, F64)
            && let [Some(a), Some(b)] =
                [0, 1].map(|k| self.before_cast(args[k]).filter(|&arg| self[arg].element == F32))
        {
            return self.fold(reducer, &[a, b], axes, F64);
        }
        let total =
            if self.count(args[0], axes) <= SHORT_DOT { self[args[0]].element } else { F64 };
        self.fold(reducer, args, axes, total)
    }

    /// The low bits of a sum or product of integers depend only on the low bits of its terms. So terms that were
    /// cut to at least as many bits need not have been, and totals of totals can then merge.
    pub(super) fn low_bits_of_total(&mut self, id: NodeId, to: ElementType) -> Option<NodeId> {
        let Op::Reduce(reducer @ (Reducer::Sum | Reducer::Product), axes) = self[id].op.clone()
        else {
            return None;
        };
        let terms = self.before_cast(self[id].args[0]).unwrap_or(self[id].args[0]);
        let keeps_enough =
            |operation| matches!(operation, Operation::Wrap(cut) if cut.size() >= to.size());
        let uncut = self
            .operands(terms, keeps_enough)
            .map(|args| args[0])
            .filter(|&uncut| self[uncut].element == I64)?;
        let total = self.reduce(reducer, uncut, &axes);
        Some(self.elementwise(Operation::Wrap(to), &[total]))
    }

    /// If `id` is a wanted reduction, the arguments and axes of one that also reduces `axes` of it.
    fn merged(
        &mut self,
        id: NodeId,
        axes: &[usize],
        wanted: impl Fn(Reducer) -> bool,
    ) -> Option<(Args, Dims<usize>)> {
        let base = self.base(id);
        let Op::Reduce(reducer, inner) = self[base].op.clone() else { return None };
        // A reduction of a sparse matrix has a sparse form only along one dimension at a time.
        let is_sparse = self[self[base].args[0]].is_sparse;
        if !wanted(reducer) || is_sparse || self[id].volume() > self[base].volume() {
            return None;
        }
        let (args, mut shape) = (self[base].args.clone(), self[id].shape.clone());
        let (mut outer, mut axes) = (self.index(id).into_iter(), Dims::from(axes));
        let mut index = Index::new();
        for (axis, &length) in self[args[0]].shape.iter().enumerate() {
            index.push(if inner.contains(&axis) {
                axes.push(shape.len());
                shape.push(length);
                Affine::axis(shape.len() - 1)
            } else {
                outer.next()?
            });
        }
        Some((args.iter().map(|&arg| self.view(arg, &shape, &index)).collect(), axes))
    }

    /// If `id` is computed and then flattened, the node before that and the axes that `axes` became.
    fn before_flatten(&self, id: NodeId, axes: &[usize]) -> Option<(NodeId, Dims<usize>)> {
        let (flat, shape) = (&self[self.base(id)], &self[id].shape);
        let before =
            (flat.op == Op::Flat && self[id].volume() == flat.volume()).then(|| flat.args[0])?;
        let before = if self[before].op == Op::Copy { self[before].args[0] } else { before };
        if (self.is_stored(before) && !self[before].is_external)
            || self.position(id) != Affine::row_major(shape)
        {
            return None;
        }
        let (mut old, mut reduced) = (self[before].shape.iter().enumerate(), Dims::new());
        for (axis, &length) in shape.iter().enumerate() {
            let (first, &(mut covered)) = old.next()?;
            let mut last = first;
            while covered < length && axes.contains(&axis) {
                (last, covered) = old.next().map(|(next, length)| (next, covered * length))?;
            }
            (covered == length).then_some(())?;
            reduced.extend((first..=last).filter(|_| axes.contains(&axis)));
        }
        old.next().is_none().then_some((before, reduced))
    }

    pub fn fold(
        &mut self,
        reducer: Reducer,
        args: &[NodeId],
        axes: &[usize],
        total: ElementType,
    ) -> NodeId {
        let old = self[args[0]].shape.clone();
        let mut order: Dims<usize> = kept(&old, axes).collect();
        let shape: Dims<usize> = order.iter().map(|&axis| old[axis]).collect();
        if old.contains(&0) {
            return self.filled(reducer.identity(total), &shape);
        }
        if self.optimises
            && let [only] = *args
            && let Some((before, axes)) = self.before_flatten(only, axes)
        {
            return self.fold(reducer, &[before], &axes, total);
        }
        // The result is kept in the order of the memory that is read, so only it is transposed.
        let position = self.position(args[0]);
        let stride = |axis: &usize| std::cmp::Reverse(position.coefficient(*axis).unsigned_abs());
        let is_plain = args.len() == 1
            && order.iter().all(|&axis| old[axis] > 1 && position.coefficient(axis) != 0);
        if self.optimises
            && is_plain
            && self.is_stored(self.base(args[0]))
            && !order.is_sorted_by_key(stride)
        {
            let before = order.clone();
            order.sort_by_key(stride);
            let back: Dims<usize> = order
                .iter()
                .map(|axis| before.iter().position(|other| other == axis).unwrap_or(0))
                .collect();
            let reduced: Dims<usize> = (order.len()..old.len()).collect();
            order.extend_from_slice(axes);
            let values = self.permute(args[0], &order);
            let result = self.fold(reducer, &[values], &reduced, total);
            return self.permute(result, &inverse(&back));
        }
        self.add(Op::Reduce(reducer, axes.into()), args, total, shape)
    }
}

/// The dimensions that a reduction of `axes` leaves.
pub fn kept(shape: &[usize], axes: &[usize]) -> impl Iterator<Item = usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis))
}
