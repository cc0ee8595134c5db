//! Builds a matrix from blocks of lines whose sizes are known only once they are done, without a second pass.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytemuck::{Pod, cast_slice};

use super::{Pattern, Position, blocks, index_type};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads, lock};

/// The bytes of a block's columns and of its values.
pub(super) struct Piece<'a>([&'a [u8]; 2]);

impl<'a> Piece<'a> {
    pub fn of(columns: &'a [impl Pod], values: &'a [impl Pod]) -> Self {
        Self([cast_slice(columns), cast_slice(values)])
    }
}

/// The lines that `make` gives for each of the [`blocks`] of `work`, unless it fails. It also sets where each line
/// ends in its block. All lines together have at most `most` entries.
pub(super) fn stitch<State>(
    shape: [usize; 2],
    element: ElementType,
    (work, most): (&[i64], usize),
    threads: Threads,
    new_state: impl Fn() -> State + Sync,
    make: impl for<'a> Fn(&'a mut State, Range<usize>, &mut [i64]) -> Option<Piece<'a>> + Sync,
) -> Result<Option<(Pattern, Array)>> {
    let mut offsets = Array::blank(ElementType::I64, &[work.len()])?;
    let (mut columns, mut values) =
        (Array::blank(index_type(shape), &[most])?, Array::blank(element, &[most])?);
    let (first, mut rest) = offsets.storage_mut::<i64>().split_at_mut(1);
    first[0] = 0;
    let tasks =
        blocks(work).map(|lines| (rest.split_off_mut(..lines.len()).unwrap_or_default(), lines));
    // The entries so far, and what is left of each output.
    let free = Mutex::new((0, [columns.storage_mut::<u8>(), values.storage_mut()]));
    let (turn, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    threads.each_with(tasks.enumerate(), new_state, |state, (number, (ends, lines))| {
        let Piece(parts) = make(state, lines, ends).unwrap_or_else(|| {
            has_failed.store(true, Ordering::Relaxed);
            Piece([&[], &[]])
        });
        // Blocks are started in order, so none waits for long.
        while turn.load(Ordering::Acquire) != number {
            std::thread::yield_now();
        }
        let mut free = lock(&free);
        let start = free.0;
        free.0 += ends[ends.len() - 1];
        let places = [0, 1].map(|k| free.1[k].split_off_mut(..parts[k].len()).unwrap_or_default());
        drop(free);
        turn.store(number + 1, Ordering::Release);
        places.into_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
        ends.iter_mut().for_each(|end| *end += start);
    });
    let count = [lock(&free).0.get()];
    Ok((!has_failed.into_inner()).then(|| {
        (
            Pattern { shape, offsets, columns: columns.part(0, &count), rows: None },
            values.part(0, &count),
        )
    }))
}
