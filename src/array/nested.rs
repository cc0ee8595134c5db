//! Arrays from nested Rust lists.

use super::{Array, Order};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Element;

/// An element, or a `Vec` or Rust array of nested lists.
pub trait Nested {
    /// The type at the bottom.
    type Element: Element;
    /// How many lists deep the elements lie.
    const RANK: usize;

    /// Appends the elements to `values`. `shape` holds the lengths seen so far, from this list down.
    #[doc(hidden)]
    fn flatten(&self, shape: &mut [Option<usize>], values: &mut Vec<Self::Element>) -> Result<()>;
}

impl<T: Element> Nested for T {
    type Element = T;
    const RANK: usize = 0;

    fn flatten(&self, _: &mut [Option<usize>], values: &mut Vec<T>) -> Result<()> {
        values.push(*self);
        Ok(())
    }
}

fn flatten_list<N: Nested>(
    list: &[N],
    shape: &mut [Option<usize>],
    values: &mut Vec<N::Element>,
) -> Result<()> {
    let expected = *shape[0].get_or_insert(list.len());
    if list.len() != expected {
        return Err(Error::new(
            Code::Literal,
            format!("the lists are ragged: one has length {expected} and another {}", list.len()),
        ));
    }
    list.iter().try_for_each(|item| item.flatten(&mut shape[1..], values))
}

impl<N: Nested> Nested for Vec<N> {
    type Element = N::Element;
    const RANK: usize = N::RANK + 1;

    fn flatten(&self, shape: &mut [Option<usize>], values: &mut Vec<N::Element>) -> Result<()> {
        flatten_list(self, shape, values)
    }
}

impl<N: Nested, const LENGTH: usize> Nested for [N; LENGTH] {
    type Element = N::Element;
    const RANK: usize = N::RANK + 1;

    fn flatten(&self, shape: &mut [Option<usize>], values: &mut Vec<N::Element>) -> Result<()> {
        flatten_list(self, shape, values)
    }
}

impl Array {
    /// A row-major array from nested lists, which must not be ragged.
    ///
    /// ```
    /// let matrix = dimstack::Array::from_nested(&[[1.0, 2.0], [3.0, 4.0]])?;
    /// assert_eq!(matrix.get::<f64>([1, 0])?, 3.0);
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn from_nested<N: Nested>(lists: &N) -> Result<Self> {
        let (mut shape, mut values) = (vec![None; N::RANK], Vec::new());
        lists.flatten(&mut shape, &mut values)?;
        Self::from_vec(shape.iter().map(|length| length.unwrap_or(0)).collect::<Vec<_>>(), values)
    }

    /// An array with the same values as [`Array::from_nested`] gives, stored in the given order.
    pub fn from_nested_in<N: Nested>(order: Order, lists: &N) -> Result<Self> {
        Self::from_nested(lists)?.copied_to(order)
    }
}
