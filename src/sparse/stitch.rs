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

/// Sets its flag if it is dropped by a panic, so that no thread waits for the turn of the one that has panicked.
struct FlagOnPanic<'a>(&'a AtomicBool);

impl Drop for FlagOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Ordering::Relaxed);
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
    let tasks = tasks.enumerate().take_while(|_| !has_failed.load(Ordering::Relaxed));
    // The state is made within a task, where a panic is flagged.
    threads.each_with(
        tasks,
        || None,
        |state, (number, (ends, lines))| {
            let _flag = FlagOnPanic(&has_failed);
            let Some(Piece(parts)) = make(state.get_or_insert_with(&new_state), lines, ends) else {
                return has_failed.store(true, Ordering::Relaxed);
            };
            // Blocks are started in order, so none waits for long.
            while turn.load(Ordering::Acquire) != number {
                if has_failed.load(Ordering::Relaxed) {
                    return;
                }
                std::thread::yield_now();
            }
            let mut free = lock(&free);
            let start = free.0;
            free.0 += ends[ends.len() - 1];
            let places =
                [0, 1].map(|k| free.1[k].split_off_mut(..parts[k].len()).unwrap_or_default());
            drop(free);
            turn.store(number + 1, Ordering::Release);
            places.into_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
            ends.iter_mut().for_each(|end| *end += start);
        },
    );
    let count = [lock(&free).0.get()];
    Ok((!has_failed.into_inner()).then(|| {
        (
            Pattern { shape, offsets, columns: columns.part(0, &count), rows: None },
            values.part(0, &count),
        )
    }))
}

#[test]
fn a_panic_in_one_block_ends_them_all() {
    let work: Vec<i64> = (0..=8).map(|line| line << 30).collect();
    let threads = Threads::new(2.try_into().ok());
    // The first block panics once the second has begun, which then waits for its turn.
    let both = std::sync::Barrier::new(2);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        stitch(
            [8, 1],
            ElementType::F64,
            (&work, 0),
            threads,
            || true,
            |is_first, lines, ends| {
                if std::mem::take(is_first) {
                    both.wait();
                }
                assert_ne!(lines.start, 0);
                ends.fill(0);
                Some(Piece([&[], &[]]))
            },
        )
    }));
    assert!(outcome.is_err());
}
