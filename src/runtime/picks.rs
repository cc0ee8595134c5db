//! Files that hold the slices of another at some positions.

use std::sync::Arc;

use super::{Datum, Frame, Settings};
use crate::array::{Array, Dims, Region, Source, Stride};
use crate::diagnostic::Result;
use crate::formats::scratch::{ScratchArray, ScratchFile};
use crate::kernels::sort::places;
use crate::kernels::{ElementType, Threads};
use crate::ops::Register;
use crate::schedule::PickMethod;

/// Reading past this many bytes that are not wanted costs as much as starting another read.
const LONGEST_GAP: usize = 16 << 10;
/// The most bytes that one read takes, unless one piece of the file is larger.
const LONGEST_READ: usize = 256 << 10;

/// At least this many positions are sorted together.
const FEWEST_PICKS: usize = 1 << 14;

/// A vector of positions that are in range, in memory or in a file.
enum Positions {
    Held(Array),
    Stored(Arc<dyn Source>),
}

impl Positions {
    fn len(&self) -> usize {
        match self {
            Self::Held(array) => array.len(),
            Self::Stored(file) => file.shape()[0],
        }
    }

    fn read(&self, wanted: Stride, threads: Threads) -> Result<Array> {
        match self {
            Self::Held(array) => {
                array.subset(0, wanted.start..wanted.end(), wanted.step as isize)?.to_row_major()
            }
            Self::Stored(file) => file.read(&[wanted], threads),
        }
    }
}

pub fn picked(
    frame: &Frame,
    file: Register,
    axis: usize,
    positions: Register,
    method: PickMethod,
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let positions = match frame.get(positions) {
        Some(Datum::File(file)) => Positions::Stored(file.clone()),
        _ => Positions::Held(frame.array(positions).clone()),
    };
    let (file, mut shape) = (frame.file(file).clone(), Dims::from(frame.file(file).shape()));
    shape[axis] = positions.len();
    let picked = Picked { file, axis, positions, shape };
    match method {
        PickMethod::Direct => Ok(Arc::new(picked)),
        PickMethod::Shuffle { slices } => picked.shuffled(slices, settings),
    }
}

struct Picked {
    file: Arc<dyn Source>,
    axis: usize,
    positions: Positions,
    shape: Dims<usize>,
}

/// Copies to each slice of `to` the slice of `from` that `sources` names. Slices have `size` bytes.
fn copy_slices(to: &mut [u8], from: &[u8], size: usize, sources: impl Iterator<Item = usize>) {
    /// A size that is known here makes each copy one instruction.
    fn sized<const N: usize>(to: &mut [u8], from: &[u8], sources: impl Iterator<Item = usize>) {
        let from = from.as_chunks::<N>().0;
        to.as_chunks_mut()
            .0
            .iter_mut()
            .zip(sources)
            .for_each(|(slot, source)| *slot = from[source]);
    }
    match size {
        4 => sized::<4>(to, from, sources),
        8 => sized::<8>(to, from, sources),
        _ => to
            .chunks_mut(size)
            .zip(sources)
            .for_each(|(slot, source)| slot.copy_from_slice(&from[source * size..][..size])),
    }
}

impl Picked {
    /// The order of the dimensions that brings the picked one to the top.
    fn order(&self) -> Dims<usize> {
        std::iter::once(self.axis)
            .chain((0..self.shape.len()).filter(|&axis| axis != self.axis))
            .collect()
    }

    /// `region` of the file with `slices` along the picked axis, which is brought to the top.
    fn slices(&self, region: &Region, slices: Stride, threads: Threads) -> Result<Array> {
        let mut region = Dims::from(region);
        region[self.axis] = slices;
        self.file.read(&region, threads)?.permute(self.order())?.to_row_major()
    }

    /// Reads the slices at `positions` into `out`. They are sorted first, so that those which lie close together share a read.
    fn fill(
        &self,
        out: &mut [u8],
        region: &Region,
        positions: &[i64],
        threads: Threads,
    ) -> Result<()> {
        let size = out.len() / positions.len();
        let mut picks: Vec<(usize, &mut [u8])> =
            positions.iter().map(|&position| position as usize).zip(out.chunks_mut(size)).collect();
        picks.sort_unstable_by_key(|pick| pick.0);
        // A read never ends inside a piece of a file that cannot seek, which would then be decoded twice.
        let piece = if self.file.is_seekable() { 1 } else { self.file.grain()[self.axis] };
        let (span, gap) =
            ((LONGEST_READ / size).max(1).next_multiple_of(piece), LONGEST_GAP / size + piece);
        let reads = picks.chunk_by_mut(|a, b| b.0 - a.0 <= gap && a.0 / span == b.0 / span);
        threads.try_each(
            reads,
            || (),
            |(), picks| {
                let first = picks[0].0;
                let slices = self.slices(
                    region,
                    Stride::range(first..picks[picks.len() - 1].0 + 1),
                    Threads::ONE,
                )?;
                picks.iter_mut().for_each(|(position, slot)| {
                    slot.copy_from_slice(&slices.bytes()[(*position - first) * size..][..size])
                });
                Ok(())
            },
        )
    }

    /// Writes all the picks to a temporary file, with the picked axis on top, and reads each slice only once.
    ///
    /// The picks are cut into *batches* of `length`, and the file into *stretches* of as many. A batch's
    /// positions are first sorted by stretch. Each stretch is then read, and answers its part of every batch.
    /// Last, each batch's answers are put back in the order of its positions.
    fn shuffled(&self, length: usize, settings: &Settings) -> Result<Arc<dyn Source>> {
        let (threads, count, total) =
            (settings.threads, self.positions.len(), self.file.shape()[self.axis]);
        let all: Dims<Stride> = self.shape.iter().map(|&length| Stride::all(length)).collect();
        let shape: Dims<usize> = self.order().iter().map(|&axis| self.shape[axis]).collect();
        let size = shape[1..].iter().product::<usize>() * self.element().size();
        let cut = |total: usize| {
            (0..total)
                .step_by(length)
                .map(move |first| Stride::range(first..total.min(first + length)))
        };
        let (stretches, shift) = (total.div_ceil(length), length.ilog2());
        assert!(length.is_power_of_two() && shift <= u32::BITS);
        let stretch_of = |position: &i64| *position as usize >> shift;

        // For each batch, where the requests for each stretch start, and where the last end.
        let (requests, answers, mut starts) =
            (ScratchFile::new()?, ScratchFile::new()?, Vec::new());
        for batch in cut(count) {
            settings.check_interrupt()?;
            let positions = self.positions.read(batch, threads)?;
            let (positions, mut sorted) = (positions.values::<i64>(), vec![0u32; batch.count]);
            let mut ends = vec![0; stretches + 1];
            for (place, position) in
                places(positions.iter().map(stretch_of), stretches - 1).zip(positions)
            {
                sorted[place] = (*position as usize & (length - 1)) as u32;
                ends[stretch_of(position) + 1] += 1;
            }
            requests.write(bytemuck::cast_slice(&sorted), batch.start * size_of::<u32>())?;
            starts.push(Vec::from_iter(ends.into_iter().scan(batch.start, |end, more| {
                *end += more;
                Some(*end)
            })));
        }
        for (number, stretch) in cut(total).enumerate() {
            settings.check_interrupt()?;
            let wanted: Vec<_> = starts
                .iter()
                .map(|starts| starts[number]..starts[number + 1])
                .filter(|part| !part.is_empty())
                .collect();
            if wanted.is_empty() {
                continue;
            }
            let slices = self.slices(&all, stretch, threads)?;
            let pieces = wanted.iter().flat_map(|part| {
                part.clone()
                    .step_by(LONGEST_READ.div_ceil(size))
                    .map(|first| first..part.end.min(first + LONGEST_READ.div_ceil(size)))
            });
            threads.try_each(
                pieces,
                <(Vec<u32>, Vec<u8>)>::default,
                |(sources, bytes), piece| {
                    sources.resize(piece.len(), 0);
                    bytes.resize(piece.len() * size, 0);
                    requests
                        .read(bytemuck::cast_slice_mut(sources), piece.start * size_of::<u32>())?;
                    copy_slices(
                        bytes,
                        slices.bytes(),
                        size,
                        sources.iter().map(|&source| source as usize),
                    );
                    answers.write(bytes, piece.start * size)
                },
            )?;
        }
        drop(requests);
        let (mut sorted, mut ordered) = (Vec::new(), Vec::new());
        for batch in cut(count) {
            settings.check_interrupt()?;
            let positions = self.positions.read(batch, threads)?;
            sorted.resize(batch.count * size, 0);
            ordered.resize(batch.count * size, 0);
            answers.read(&mut sorted, batch.start * size)?;
            copy_slices(
                &mut ordered,
                &sorted,
                size,
                places(positions.values::<i64>().iter().map(stretch_of), stretches - 1),
            );
            answers.write(&ordered, batch.start * size)?;
        }
        ScratchArray::of(answers, self.element(), &shape).finish()
    }
}

impl Source for Picked {
    fn element(&self) -> ElementType {
        self.file.element()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn grain(&self) -> Dims<usize> {
        let mut grain = self.file.grain();
        grain[self.axis] = 1;
        grain
    }

    fn read(&self, region: &Region, threads: Threads) -> Result<Array> {
        let shape: Dims<usize> = self.order().iter().map(|&axis| region[axis].count).collect();
        let (mut out, picks) = (Array::blank(self.element(), &shape)?, region[self.axis]);
        let size = out.len() / picks.count * self.element().size();
        // Sorting a pick takes 32 bytes, which must stay small next to the slices themselves.
        let batch = (picks.count * size / 256).max(FEWEST_PICKS);
        for (out, first) in
            out.storage_mut::<u8>().chunks_mut(batch * size).zip((0..).step_by(batch))
        {
            let positions = self.positions.read(
                Stride { start: picks.at(first), count: out.len() / size, ..picks },
                threads,
            )?;
            self.fill(out, region, positions.values(), threads)?;
        }
        let back: Dims<usize> = (0..shape.len())
            .filter_map(|axis| self.order().iter().position(|&other| other == axis))
            .collect();
        out.permute(back)?.to_row_major()
    }
}
