//! Where each element of an array lies in its storage.

use std::ops::{Bound, Range, RangeBounds};

use smallvec::SmallVec;

use super::shape_text;
use crate::diagnostic::{Code, Error, Result, count};

/// The most dimensions that an array may have.
pub const MAX_RANK: usize = 32;

/// One value for each dimension.
pub type Dims<T> = SmallVec<[T; 4]>;

/// Which end of a shape varies fastest in storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The last dimension, as in C.
    #[default]
    RowMajor,
    /// The first dimension, as in Fortran.
    ColumnMajor,
}

/// The element at an index lies at `offset + Σ index[d] strides[d]`.
///
/// Every layout keeps these invariants:
///
/// 1. There is one stride for each length.
/// 2. The product of the lengths that are not zero fits in an `isize`.
/// 3. Every index in range leads into the storage for which the layout was made.
/// 4. No two indices lead to the same element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    offset: usize,
    lengths: Dims<usize>,
    strides: Dims<isize>,
}

/// The number of elements, unless it breaks invariant 2.
fn volume(shape: &[usize]) -> Option<usize> {
    let product = shape
        .iter()
        .try_fold(1isize, |product, &length| product.checked_mul(length.max(1).try_into().ok()?))?;
    Some(if shape.contains(&0) { 0 } else { product as usize })
}

impl Layout {
    /// [`Layout::packed`] for a shape from outside, which may have too many dimensions.
    pub(crate) fn checked(shape: &[usize], order: Order) -> Result<Self> {
        if shape.len() > MAX_RANK {
            return Err(Error::new(
                Code::Limit,
                format!("an array has {} dimensions, and the limit is {MAX_RANK}", shape.len()),
            ));
        }
        Self::packed(shape, order)
    }

    /// The layout that fills its storage without gaps.
    pub(crate) fn packed(shape: &[usize], order: Order) -> Result<Self> {
        if volume(shape).is_none() {
            return Err(Error::new(
                Code::Limit,
                format!("the shape {} has more than 2^63 elements", shape_text(shape)),
            ));
        }
        let mut strides: Dims<isize> = smallvec::smallvec![0; shape.len()];
        let mut stride = 1;
        for k in 0..shape.len() {
            let dimension = if order == Order::RowMajor { shape.len() - 1 - k } else { k };
            strides[dimension] = stride;
            stride *= shape[dimension].max(1) as isize;
        }
        Ok(Self { offset: 0, lengths: shape.into(), strides })
    }

    /// The position of the first element.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.lengths
    }

    /// The step, in elements, along each dimension.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub(crate) fn len(&self) -> usize {
        self.lengths.iter().product()
    }

    /// Whether the elements follow each other in storage in their logical order.
    pub fn is_row_major(&self) -> bool {
        let mut expected = 1;
        self.len() == 0
            || self.lengths.iter().zip(&self.strides).rev().all(|(&length, &stride)| {
                let follows = length == 1 || stride == expected;
                expected *= length as isize;
                follows
            })
    }

    pub(crate) fn position(&self, index: &[usize]) -> Result<usize> {
        if index.len() != self.lengths.len()
            || index.iter().zip(&self.lengths).any(|(k, length)| k >= length)
        {
            return Err(Error::new(
                Code::Index,
                format!(
                    "the index {index:?} is not in an array of shape {}",
                    shape_text(&self.lengths)
                ),
            ));
        }
        let steps = index.iter().zip(&self.strides).map(|(&k, stride)| k as isize * stride);
        Ok(self.offset.wrapping_add_signed(steps.sum()))
    }

    fn length(&self, dimension: usize) -> Result<usize> {
        self.lengths.get(dimension).copied().ok_or_else(|| {
            let rank = count(self.lengths.len(), "dimension");
            Error::new(
                Code::Rank,
                format!("there is no dimension {dimension} in an array of {rank}"),
            )
        })
    }

    pub(crate) fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.lengths.len();
        if order.len() != rank || !(0..rank).all(|dimension| order.contains(&dimension)) {
            return Err(Error::new(
                Code::Rank,
                format!("{order:?} is not an order of {}", count(rank, "dimension")),
            ));
        }
        Ok(Self {
            offset: self.offset,
            lengths: order.iter().map(|&from| self.lengths[from]).collect(),
            strides: order.iter().map(|&from| self.strides[from]).collect(),
        })
    }

    /// Every `step`th position of `range`. A negative step starts from the range's last position.
    pub(crate) fn subset(
        &self,
        dimension: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        let length = self.length(dimension)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => length,
        };
        if start > end || end > length {
            return Err(Error::new(
                Code::Index,
                format!(
                    "the range {start}..{end} is not in dimension {dimension}, of length {length}"
                ),
            ));
        }
        if step == 0 {
            return Err(Error::new(Code::Length, "a subset's step cannot be 0"));
        }
        let mut subset = self.clone();
        subset.lengths[dimension] = (end - start).div_ceil(step.unsigned_abs());
        if start < end {
            let first = if step > 0 { start } else { end - 1 };
            subset.offset =
                self.offset.wrapping_add_signed(first as isize * self.strides[dimension]);
        }
        if subset.lengths[dimension] > 1 {
            subset.strides[dimension] *= step;
        }
        Ok(subset)
    }

    pub(crate) fn project(&self, dimension: usize, index: usize) -> Result<Self> {
        let length = self.length(dimension)?;
        if index >= length {
            return Err(Error::new(
                Code::Index,
                format!("the index {index} is not in dimension {dimension}, of length {length}"),
            ));
        }
        let mut projection = self.subset(dimension, index..=index, 1)?;
        projection.lengths.remove(dimension);
        projection.strides.remove(dimension);
        Ok(projection)
    }

    /// The layout whose "position" is the index along one dimension. It breaks invariant 4, and has no storage.
    pub(super) fn along(&self, dimension: usize) -> Self {
        Self {
            offset: 0,
            lengths: self.lengths.clone(),
            strides: (0..self.lengths.len()).map(|other| isize::from(other == dimension)).collect(),
        }
    }

    /// The same elements under another shape of the same volume, if they are row-major.
    pub(crate) fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let packed = Self::packed(shape, Order::RowMajor).ok()?;
        (self.is_row_major() && packed.len() == self.len())
            .then_some(Self { offset: self.offset, ..packed })
    }

    /// The position of each element, in logical order.
    pub(crate) fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (layout, mut next) = (self.clone(), self.offset);
        let mut index: Dims<usize> = smallvec::smallvec![0; self.lengths.len()];
        (0..self.len()).map(move |_| {
            let position = next;
            for ((k, &length), &stride) in
                index.iter_mut().zip(&layout.lengths).zip(&layout.strides).rev()
            {
                *k += 1;
                if *k < length {
                    next = next.wrapping_add_signed(stride);
                    break;
                }
                *k = 0;
                next = next.wrapping_add_signed(-stride * (length as isize - 1));
            }
            position
        })
    }

    /// The same elements, with dimensions turned and ordered so that their positions rise.
    pub(crate) fn rising(&self) -> Self {
        let mut order: Dims<usize> =
            (0..self.lengths.len()).filter(|&d| self.lengths[d] != 1).collect();
        order.sort_by_key(|&d| std::cmp::Reverse(self.strides[d].abs()));
        let back =
            order.iter().map(|&d| self.strides[d].min(0) * (self.lengths[d].max(1) as isize - 1));
        Self {
            offset: self.offset.wrapping_add_signed(back.sum()),
            lengths: order.iter().map(|&d| self.lengths[d]).collect(),
            strides: order.iter().map(|&d| self.strides[d].abs()).collect(),
        }
    }

    /// The longest runs of storage that hold only this layout's elements, in rising order.
    pub fn fragments(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (mut starts, mut run) = (self.rising(), 1);
        while self.len() > 0 && starts.strides.last() == Some(&(run as isize)) {
            starts.strides.pop();
            run *= starts.lengths.pop().unwrap_or(1);
        }
        let mut starts = starts.positions().peekable();
        std::iter::from_fn(move || {
            let start = starts.next()?;
            let mut end = start + run;
            // A strided row may end just where the next begins.
            while starts.next_if_eq(&end).is_some() {
                end += run;
            }
            Some(start..end)
        })
    }
}
