//! Runs of entries, copied one after another: the work of picking and joining rows.

use std::ops::Range;

use super::{Position, blocks};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};

pub struct Runs {
    /// Where each run starts in the old entries.
    starts: Array,
    /// Where each starts in the new ones, and then their number.
    offsets: Array,
}

impl Runs {
    pub fn new(runs: impl Iterator<Item = Range<usize>> + Clone) -> Result<Self> {
        let count = runs.clone().count();
        let (mut starts, mut offsets) = (
            Array::blank(ElementType::I64, &[count])?,
            Array::blank(ElementType::I64, &[count + 1])?,
        );
        let (ends, mut total) = (offsets.storage_mut::<i64>(), 0);
        ends[0] = 0;
        for ((run, start), end) in runs.zip(starts.storage_mut::<i64>()).zip(&mut ends[1..]) {
            total += run.len() as i64;
            (*start, *end) = (run.start as i64, total);
        }
        Ok(Self { starts, offsets })
    }

    pub fn entries(&self) -> usize {
        self.offsets.values::<i64>()[self.starts.len()].get()
    }

    /// The runs of `vector`. They are not copied if they follow each other there too.
    pub fn of(&self, vector: &Array, threads: Threads) -> Result<Array> {
        let (starts, offsets) = (self.starts.values::<i64>(), self.offsets.values::<i64>());
        let first = starts.first().copied().unwrap_or(0);
        if starts.iter().zip(offsets).all(|(start, offset)| start - offset == first) {
            return Ok(vector.part(first.get(), &[self.entries()]));
        }
        let mut joined = Array::blank(vector.element(), &[self.entries()])?;
        for_size!(vector.element(), T => {
            let (from, mut rest) = (vector.values::<T>(), joined.storage_mut::<T>());
            let tasks = blocks(offsets).map(|runs| {
                (rest.split_off_mut(..(offsets[runs.end] - offsets[runs.start]).get()).unwrap_or_default(), runs)
            });
            threads.for_work(self.entries()).each(tasks, |(out, runs)| {
                for run in runs.clone() {
                    let (out, from) = (&mut out[(offsets[run] - offsets[runs.start]).get()..], &from[starts[run].get()..]);
                    // A short run is copied past its end, which the next one mends.
                    match ((offsets[run + 1] - offsets[run]).get(), out.first_chunk_mut::<8>(), from.first_chunk()) {
                        (..=8, Some(out), Some(from)) => *out = *from,
                        (length, ..) => out[..length].copy_from_slice(&from[..length]),
                    }
                }
            });
        });
        Ok(joined)
    }
}
