//! Finds the elements that are not zero.

use super::Array;
use crate::diagnostic::Result;
use crate::kernels::{Binary, Block, ElementType, Isa, Plane, Scalar, Threads, bits};

/// The elements that one task takes.
const PIECE: usize = 1 << 14;

impl Array {
    /// The positions of the elements that are not zero. With `unless_all`, `None` stands for all of them.
    pub(crate) fn nonzero_positions(
        &self,
        threads: Threads,
        unless_all: bool,
    ) -> Result<Option<Self>> {
        let (element, threads) = (self.element(), threads.for_work(self.len() / 4));
        let (differs, zero) = (
            Binary::Ne
                .kernel(Isa::best(), if element.is_half() { ElementType::U16 } else { element }),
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
            if element.is_half() {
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
