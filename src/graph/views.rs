//! Views, which compose into one, and gathers.

use super::{Graph, NodeId};
use crate::array::Dims;
use crate::kernels::Scalar;
use crate::ops::{Affine, Index, Op, compose, identity};

impl Graph {
    /// The node of shape `shape` whose elements are those of `id` at `index`.
    pub fn view(&mut self, id: NodeId, shape: &[usize], index: &[Affine]) -> NodeId {
        let element = self[id].element;
        if shape.contains(&0) {
            let zero = self.constant(Scalar::zero(element));
            return self.add(Op::View(Box::default()), &[zero], element, shape.into());
        }
        let mut index: Index = index.into();
        index.iter_mut().for_each(|position| position.terms.retain(|term| shape[term.0] > 1));
        if let Op::View(inner) = &self[id].op {
            index = compose(inner, &index);
        }
        let base = self.base(id);
        if self[base].shape[..] == *shape && index == identity(shape) {
            return base;
        }
        self.add(Op::View(Box::new(index)), &[base], element, shape.into())
    }

    /// The node that `id` is a view of, or `id` itself.
    pub fn base(&self, id: NodeId) -> NodeId {
        if matches!(self[id].op, Op::View(_)) { self[id].args[0] } else { id }
    }

    /// The index into [`Graph::base`].
    pub fn index(&self, id: NodeId) -> Index {
        if let Op::View(index) = &self[id].op {
            (**index).clone()
        } else {
            identity(&self[id].shape)
        }
    }

    /// The node of shape `shape` whose dimension `axes[k]` is dimension `k` of `id`. It repeats along
    /// the others.
    pub fn arrange(
        &mut self,
        id: NodeId,
        shape: &[usize],
        axes: impl IntoIterator<Item = usize>,
    ) -> NodeId {
        let index: Index = axes.into_iter().map(Affine::axis).collect();
        if self[id].shape[..] == *shape
            && index.iter().enumerate().all(|(k, position)| position.terms[0].0 == k)
        {
            return id;
        }
        self.view(id, shape, &index)
    }

    /// The node that has only the dimensions `axes` of `id`, in that order, and is at 0 along the others.
    pub fn only(&mut self, id: NodeId, axes: &[usize]) -> NodeId {
        let lengths: Dims<usize> = axes.iter().map(|&axis| self[id].shape[axis]).collect();
        let at = |axis| {
            axes.iter().position(|&other| other == axis).map_or(Affine::default(), Affine::axis)
        };
        self.view(id, &lengths, &(0..self[id].shape.len()).map(at).collect::<Index>())
    }

    /// Dimension `k` of the result is dimension `order[k]`.
    pub fn permute(&mut self, id: NodeId, order: &[usize]) -> NodeId {
        let shape: Dims<usize> = order.iter().map(|&from| self[id].shape[from]).collect();
        self.arrange(id, &shape, inverse(order))
    }

    /// Replaces the dimensions from `first` on, one for each of `positions`, by new ones of these
    /// `lengths`. The positions count the new dimensions from 0.
    pub fn replace(
        &mut self,
        id: NodeId,
        first: usize,
        lengths: &[usize],
        positions: &[Affine],
    ) -> NodeId {
        let (before, rest) = self[id].shape.split_at(first);
        let shape: Dims<usize> =
            before.iter().chain(lengths).chain(&rest[positions.len()..]).copied().collect();
        let new: Index = (first..first + lengths.len()).map(Affine::axis).collect();
        let after = (first + lengths.len()..shape.len()).map(Affine::axis);
        let index: Index =
            (0..first).map(Affine::axis).chain(compose(positions, &new)).chain(after).collect();
        self.view(id, &shape, &index)
    }

    /// Whether `id` is stored, whatever its users do.
    pub fn is_stored(&self, id: NodeId) -> bool {
        !self[id].op.is_fusable()
    }

    /// Where the elements of `id` lie in its base, once that is stored.
    pub fn position(&self, id: NodeId) -> Affine {
        let stored = Affine::row_major(&self[self.base(id)].shape);
        if let Op::View(index) = &self[id].op { stored.at(index) } else { stored }
    }

    fn copy(&mut self, id: NodeId) -> NodeId {
        self.add(Op::Copy, &[id], self[id].element, self[id].shape.clone())
    }

    /// `id` as a view of something that can be stored, and is no larger than need be.
    pub(super) fn strided(&mut self, id: NodeId) -> NodeId {
        let base = self.base(id);
        match self[base].op {
            Op::Constant(_) | Op::Iota if self[id].volume() == 0.0 => self.copy(id),
            Op::Constant(_) | Op::Iota => {
                let (stored, shape, index) =
                    (self.copy(base), self[id].shape.clone(), self.index(id));
                self.view(stored, &shape, &index)
            }
            _ if !self.is_stored(base) && self[id].volume() * 4.0 < self[base].volume() => {
                self.copy(id)
            }
            _ => id,
        }
    }

    /// `id` in a form that is row-major once it is stored.
    pub fn packed(&mut self, id: NodeId) -> NodeId {
        let base = self.base(id);
        let is_whole = self[id].volume() == self[base].volume() || self[base].is_array();
        let is_row_major =
            base == id || self.position(id).terms == Affine::row_major(&self[id].shape).terms;
        if is_whole && is_row_major && !matches!(self[base].op, Op::Constant(_) | Op::Iota) {
            id
        } else {
            self.copy(id)
        }
    }

    /// Joins `count` dimensions, from `first` on, into one.
    pub fn flatten(&mut self, id: NodeId, first: usize, count: usize) -> NodeId {
        let old = self[id].shape.clone();
        let group = first..first + count;
        let mut shape: Dims<usize> = old[..first].into();
        shape.push(old[group.clone()].iter().product());
        shape.extend_from_slice(&old[group.end..]);
        // If the group is evenly spaced, stepping through its innermost dimension walks all of it.
        let moving: Dims<usize> = group.clone().filter(|&axis| old[axis] > 1).collect();
        let is_even = |position: &Affine| {
            moving.windows(2).all(|pair| {
                Some(position.coefficient(pair[0]))
                    == position.coefficient(pair[1]).checked_mul(old[pair[1]] as isize)
            })
        };
        let walk: Index = (0..old.len())
            .map(|axis| match axis {
                _ if axis < first => Affine::axis(axis),
                _ if axis >= group.end => Affine::axis(axis + 1 - count),
                _ if moving.last() == Some(&axis) => Affine::axis(first),
                _ => Affine::default(),
            })
            .collect();
        if shape.contains(&0) || self.index(id).iter().all(is_even) {
            return self.view(id, &shape, &walk);
        }
        let is_usable = is_even(&self.position(id))
            && (self.is_stored(self.base(id)) || self[id].volume() >= self[self.base(id)].volume());
        let id = if is_usable { id } else { self.copy(id) };
        let (base, position) = (self.base(id), self.position(id));
        let length =
            self[base].shape.iter().fold(1usize, |volume, &length| volume.saturating_mul(length));
        let flat = self.add(Op::Flat, &[base], self[base].element, smallvec::smallvec![length]);
        self.view(flat, &shape, &[position.at(&walk)])
    }

    /// Replaces dimension `axis` of `id` by the dimensions of `positions` after its first `axis`, which
    /// are those of `id`. Every position must be in range.
    pub fn gather(&mut self, id: NodeId, axis: usize, positions: NodeId) -> NodeId {
        let (old, picks) = (self[id].shape.clone(), self[positions].shape.clone());
        let lengths = &picks[axis..];
        if let Some(position) =
            self.constant_of(positions).and_then(|position| position.get::<i64>())
        {
            return self.replace(id, axis, lengths, &[Affine::constant(position as isize)]);
        }
        let shape: Dims<usize> = picks.iter().chain(&old[axis + 1..]).copied().collect();
        let with_axis: Dims<usize> = shape.iter().copied().chain([old[axis]]).collect();
        let source = self.arrange(
            id,
            &with_axis,
            (0..axis).chain([shape.len()]).chain(picks.len()..shape.len()),
        );
        let positions = self.arrange(positions, &shape, 0..picks.len());
        self.pick(source, positions)
    }

    /// The element of each last dimension of `source` that `positions` names.
    pub fn pick(&mut self, source: NodeId, positions: NodeId) -> NodeId {
        let mut shape = self[source].shape.clone();
        let length = shape.pop().expect("a dimension to pick from");
        let positions = self.in_range(positions, length);
        // With nothing to pick, every position is at fault. The gather still needs memory to read.
        shape.push(1);
        let zero = Scalar::zero(self[source].element);
        let source = if length == 0 { self.filled(zero, &shape) } else { source };
        let source = self.strided(source);
        self.add(
            Op::Gather,
            &[source, positions],
            self[source].element,
            self[positions].shape.clone(),
        )
    }
}

/// The permutation that undoes `order`.
pub(super) fn inverse(order: &[usize]) -> Dims<usize> {
    let mut inverse: Dims<usize> = order.into();
    order.iter().enumerate().for_each(|(position, &from)| inverse[from] = position);
    inverse
}
