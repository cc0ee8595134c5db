//! What the engine and the sparse matrices do with row-major vectors.

use super::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{
    Binary, Block, ElementType, Isa, Number, Operation, Plane, Scalar, Threads, bits, can_cast,
};

/// The elements that one task takes.
const PIECE: usize = 1 << 14;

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

    /// The positions of the elements that are not zero. With `unless_all`, `None` stands for all of them.
    pub(crate) fn nonzero_positions(
        &self,
        threads: Threads,
        unless_all: bool,
    ) -> Result<Option<Self>> {
        let (element, threads) = (self.element(), threads.for_work(self.len() / 4));
        let (differs, zero) = (
            Binary::Ne.kernel(
                Isa::best(),
                if element == ElementType::F16 { ElementType::U16 } else { element },
            ),
            Scalar::zero(element),
        );
        let pieces: Vec<&[u8]> = self.bytes().chunks(PIECE * element.size()).collect();
        let masks = threads.map(&pieces, |piece| {
            let (length, mut mask, mut words) =
                (piece.len() / element.size(), [0; PIECE], [0; PIECE / 64]);
            let sides = [
                Plane::vector(piece.as_ptr()),
                Plane { column: 0, ..Plane::vector(zero.bytes().as_ptr()) },
            ];
            // SAFETY: the piece and the mask hold `length` elements, and the zero is used as one.
            unsafe {
                differs.run(&Block::new(
                    1,
                    length,
                    Plane { start: mask.as_mut_ptr(), row: 0, column: 1 },
                    &sides,
                ))
            };
            if element == ElementType::F16 {
                mask.iter_mut()
                    .zip(bytemuck::cast_slice::<u8, u16>(piece))
                    .for_each(|(is_set, bits)| *is_set &= u8::from(bits << 1 != 0));
            }
            let count = mask.iter().map(|&is_set| u16::from(is_set)).sum::<u16>() as usize;
            (
                count,
                (count < length).then(|| {
                    bits::pack(&mask, &mut words);
                    Box::new(words)
                }),
            )
        });
        let total = masks.iter().map(|mask| mask.0).sum();
        if unless_all && total == self.len() {
            return Ok(None);
        }
        let mut positions = Self::blank(ElementType::I64, &[total])?;
        let mut rest = positions.storage_mut::<i64>();
        threads.each(
            masks
                .iter()
                .map(|mask| (rest.split_off_mut(..mask.0).unwrap_or_default(), &mask.1))
                .enumerate(),
            |(number, (out, words))| {
                let (first, mut out) = ((number * PIECE) as i64, out.iter_mut());
                let Some(words) = words else {
                    return out.zip(first..).for_each(|(slot, position)| *slot = position);
                };
                for (mut word, first) in words.iter().copied().zip((first..).step_by(64)) {
                    for slot in out.by_ref().take(word.count_ones() as usize) {
                        *slot = first + i64::from(word.trailing_zeros());
                        word &= word - 1;
                    }
                }
            },
        );
        Ok(Some(positions))
    }
}
