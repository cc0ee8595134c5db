//! Views that write through to their array.

use std::ops::RangeBounds;

use super::{Array, Layout, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Element;

/// A part of an [`Array`] that can be written.
///
/// ```
/// use dimstack::{Array, ElementType};
///
/// let mut matrix = Array::zeros(ElementType::I32, [2, 3])?;
/// let before = matrix.clone();
/// matrix.view_mut()?.project(0, 1)?.subset(0, .., 2)?.fill(7)?;
/// assert_eq!(matrix.to_string(), "[[0, 0, 0], [7, 0, 7]]");
/// assert_eq!(before.to_string(), "[[0, 0, 0], [0, 0, 0]]");
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Debug)]
pub struct ViewMut<'a> {
    /// Its storage is not shared.
    array: &'a mut Array,
    layout: Layout,
}

impl<'a> ViewMut<'a> {
    pub(super) fn new(array: &'a mut Array) -> Self {
        Self { layout: array.layout().clone(), array }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// As [`Array::permute`].
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { layout: self.layout.permute(order.as_ref())?, ..self })
    }

    /// As [`Array::subset`].
    pub fn subset(
        self,
        dimension: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        Ok(Self { layout: self.layout.subset(dimension, range, step)?, ..self })
    }

    /// As [`Array::project`].
    pub fn project(self, dimension: usize, index: usize) -> Result<Self> {
        Ok(Self { layout: self.layout.project(dimension, index)?, ..self })
    }

    /// The element at `index`.
    pub fn get<T: Element>(&self, index: impl AsRef<[usize]>) -> Result<T> {
        self.array.view(self.layout.clone()).get(index)
    }

    /// Replaces the element at `index`.
    pub fn set<T: Element>(&mut self, index: impl AsRef<[usize]>, value: T) -> Result<()> {
        self.array.require(T::TYPE)?;
        let start = self.layout.position(index.as_ref())? * size_of::<T>();
        self.array.storage_mut::<u8>()[start..][..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&value));
        Ok(())
    }

    /// Replaces every element by `value`.
    pub fn fill<T: Element>(&mut self, value: T) -> Result<()> {
        self.assign(&value.into())
    }

    /// Replaces the elements by those of `source`, which has this shape or is a scalar.
    pub fn assign(&mut self, source: &Array) -> Result<()> {
        self.array.require(source.element())?;
        if source.rank() > 0 && source.shape() != self.shape() {
            let (from, to) = (shape_text(source.shape()), shape_text(self.shape()));
            return Err(Error::new(Code::Shape, format!("cannot assign {from} to {to}")));
        }
        self.array.write(&self.layout, source);
        Ok(())
    }
}
