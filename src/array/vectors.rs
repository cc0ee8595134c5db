//! Joining, picking from and converting arrays, for the readers and the sparse matrices.

use super::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{Block, ElementType, Isa, Number, Operation, Plane, Scalar, can_cast};

impl Array {
    /// Vectors of this type, one after another.
    pub(crate) fn joined<'a>(
        element: ElementType,
        parts: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<Self> {
        let mut whole = Self::blank(element, &[parts.clone().map(Self::len).sum()])?;
        let mut rest = whole.storage_mut::<u8>();
        for part in parts {
            rest.split_off_mut(..part.bytes().len())
                .unwrap_or_default()
                .copy_from_slice(part.bytes());
        }
        Ok(whole)
    }

    /// The elements of a vector at `positions`.
    pub(crate) fn picked(&self, positions: &[i64]) -> Result<Self> {
        let mut picks = Self::blank(self.element(), &[positions.len()])?;
        for_size!(self.element(), T => {
            let from = self.values::<T>();
            picks.storage_mut::<T>().iter_mut().zip(positions).for_each(|(slot, &position)| *slot = from[position as usize]);
        });
        Ok(picks)
    }

    /// The values of a row-major array in another type. Floats are rounded, and nothing else may be lost.
    pub(crate) fn converted(&self, to: ElementType) -> Result<Self> {
        if self.element() == to {
            return Ok(self.clone());
        }
        let mut converted = Self::blank(to, self.shape())?;
        if can_cast(self.element(), to)
            && !self.is_empty()
            && (self.element().is_whole() || !to.is_whole())
        {
            let block = Block::new(
                1,
                self.len(),
                Plane::vector(converted.start()),
                &[Plane::vector(self.bytes().as_ptr())],
            );
            // SAFETY: both arrays are row-major, have one length, and do not overlap.
            if !unsafe { Operation::Cast(to).kernel(Isa::best(), self.element()).run(&block) } {
                return Ok(converted);
            }
        }
        for (slot, value) in converted.storage_mut::<u8>().chunks_mut(to.size()).zip(self.scalars())
        {
            let whole = Some(value.number().real()).filter(|float| {
                to.is_whole() && value.element().is_float() && float.fract() == 0.0
            });
            let scalar =
                Scalar::new(to, whole.map_or(value.number(), |float| Number::Whole(float as i128)));
            slot.copy_from_slice(
                scalar
                    .ok_or_else(|| Error::new(Code::Cast, format!("{value} does not fit in {to}")))?
                    .bytes(),
            );
        }
        Ok(converted)
    }

    /// The same bytes as another type and shape. `bool` may not be the new type.
    pub(crate) fn reinterpreted(&self, element: ElementType, shape: &[usize]) -> Result<Self> {
        let mut array = Self::blank(element, shape)?;
        array.storage_mut().copy_from_slice(self.to_row_major()?.bytes());
        Ok(array)
    }

    /// A complex array with its parts as a last dimension of 2. Any other stays as it is.
    pub(crate) fn as_pairs(&self) -> Result<Self> {
        if self.element().is_complex() {
            self.reinterpreted(self.element().part(), &[self.shape(), &[2]].concat())
        } else {
            Ok(self.clone())
        }
    }
}
