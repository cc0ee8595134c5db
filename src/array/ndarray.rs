//! Conversion to and from the `ndarray` crate's arrays.

use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use super::Array;
use crate::diagnostic::{Error, Result};
use crate::kernels::Element;

impl<T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<ArrayBase<S, D>> for Array {
    type Error = Error;

    /// An owned array in standard layout hands over its storage. Any other is copied.
    fn try_from(array: ArrayBase<S, D>) -> Result<Self> {
        let (shape, length) = (array.shape().to_vec(), array.len());
        if !array.is_standard_layout() {
            return Self::from_vec(shape, array.iter().copied().collect());
        }
        let (mut values, offset) = array.into_owned().into_raw_vec_and_offset();
        values.drain(..offset.unwrap_or(0));
        values.truncate(length);
        Self::from_vec(shape, values)
    }
}

impl<T: Element> TryFrom<&Array> for ArrayD<T> {
    type Error = Error;

    fn try_from(array: &Array) -> Result<Self> {
        Ok(Self::from_shape_vec(array.shape(), array.to_vec()?)
            .expect("an array has its shape's volume"))
    }
}
