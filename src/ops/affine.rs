//! Positions as linear functions of axes. Every view is one such function for each dimension.

use smallvec::SmallVec;

use crate::array::Dims;

/// `offset + Σ coefficient × axis`. Terms are sorted by axis, and no coefficient is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub offset: isize,
    pub terms: SmallVec<[(usize, isize); 2]>,
}

/// One position for each dimension of an array.
pub type Index = Dims<Affine>;

impl Affine {
    pub fn constant(offset: isize) -> Self {
        Self { offset, terms: SmallVec::new() }
    }

    pub fn axis(axis: usize) -> Self {
        Self::default().plus(axis, 1)
    }

    pub fn plus(mut self, axis: usize, coefficient: isize) -> Self {
        match self.terms.binary_search_by_key(&axis, |term| term.0) {
            Ok(k) => self.terms[k].1 += coefficient,
            Err(k) => self.terms.insert(k, (axis, coefficient)),
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    pub fn coefficient(&self, axis: usize) -> isize {
        self.terms.iter().find(|term| term.0 == axis).map_or(0, |term| term.1)
    }

    /// This position when axis `k` is at `index[k]`.
    pub fn at(&self, index: &[Self]) -> Self {
        let mut result = Self::constant(self.offset);
        for &(axis, scale) in &self.terms {
            result.offset += scale * index[axis].offset;
            result = index[axis]
                .terms
                .iter()
                .fold(result, |sum, &(inner, coefficient)| sum.plus(inner, scale * coefficient));
        }
        result
    }

    pub fn strided(offset: isize, strides: &[isize]) -> Self {
        let terms = strides.iter().copied().enumerate().filter(|term| term.1 != 0).collect();
        Self { offset, terms }
    }

    /// The position in memory of an element of a row-major array.
    pub fn row_major(shape: &[usize]) -> Self {
        let mut position = Self::default();
        let mut stride = 1isize;
        for (axis, &length) in shape.iter().enumerate().rev().filter(|(_, length)| **length > 1) {
            position.terms.insert(0, (axis, stride));
            stride = stride.wrapping_mul(length as isize);
        }
        position
    }

    /// The axes that it depends on, as bits.
    pub fn axes(&self) -> u64 {
        self.terms.iter().fold(0, |axes, term| axes | 1 << term.0)
    }
}

/// The index that leaves an array as it is. An axis of length 1 is always at 0.
pub fn identity(shape: &[usize]) -> Index {
    (0..shape.len())
        .map(|axis| if shape[axis] > 1 { Affine::axis(axis) } else { Affine::default() })
        .collect()
}

pub fn compose(outer: &[Affine], inner: &[Affine]) -> Index {
    outer.iter().map(|position| position.at(inner)).collect()
}
