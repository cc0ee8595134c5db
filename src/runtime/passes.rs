//! Runs a pass: one block after another, with their results merged, joined or written.

use super::tiles::merge_rows;
use super::{Datum, Frame, Run};
use crate::array::region::index_at;
use crate::array::{Array, Dims, Region, Stride};
use crate::diagnostic::Result;
use crate::formats::scratch::ScratchArray;
use crate::schedule::{Cut, CutAxis, Destination, Held, Pass, PassOutput};

/// What has been gathered of one output.
#[derive(Default)]
struct Gathered {
    /// The totals of the blocks so far that differ only along reduced axes.
    totals: Option<Array>,
    whole: Option<Array>,
    scratch: Option<ScratchArray>,
}

impl Run<'_, '_> {
    pub(super) fn pass(&mut self, pass: &Pass, frame: &mut Frame) -> Result<()> {
        let mut gathered: Vec<Gathered> =
            pass.outputs.iter().map(|_| Gathered::default()).collect();
        self.passes += 1;
        let is_complete = match pass.cut {
            Cut::Grid(ref axes) => self.grid(pass, axes, frame, &mut gathered).map(|()| true),
            Cut::Rows { stream, rows, entries, is_last } => {
                self.rows(pass, (stream, rows, entries, is_last), frame, &mut gathered)
            }
        };
        self.passes -= 1;
        if !is_complete? {
            return Ok(());
        }
        for (output, Gathered { whole, scratch, .. }) in pass.outputs.iter().zip(gathered) {
            match output.destination {
                Destination::Memory(register) => frame.put(register, whole.map(Datum::Array)),
                Destination::Scratch(register) => {
                    frame.put(
                        register,
                        scratch.map(ScratchArray::finish).transpose()?.map(Datum::File),
                    );
                }
                Destination::Sink(_) => {}
            }
        }
        Ok(())
    }

    fn grid(
        &mut self,
        pass: &Pass,
        axes: &[CutAxis],
        frame: &Frame,
        gathered: &mut [Gathered],
    ) -> Result<()> {
        let counts: Dims<usize> =
            axes.iter().map(|axis| axis.length.div_ceil(axis.extent)).collect();
        let (total, mut running) =
            (counts.iter().fold(1, |total: usize, &count| total.saturating_mul(count)), Vec::new());
        for number in 0..total {
            let along = |(&k, axis): (&usize, &CutAxis)| {
                Stride::range(k * axis.extent..axis.length.min((k + 1) * axis.extent))
            };
            let block: Dims<Stride> =
                index_at(&counts, number).iter().zip(axes).map(along).collect();
            let mut inner = frame.capture(&pass.captures);
            (pass.captures.len()..)
                .zip(running.drain(..))
                .for_each(|(register, totals)| inner.put_array(register, totals));
            running = self.one_block(pass, &block, inner, gathered)?;
            self.report(number + 1, total);
        }
        Ok(())
    }

    /// Returns whether the stream was in order. If it was not and can be sorted, its register then says so.
    fn rows(
        &mut self,
        pass: &Pass,
        (register, rows, entries, is_last): (usize, usize, usize, bool),
        frame: &mut Frame,
        gathered: &mut [Gathered],
    ) -> Result<bool> {
        let stream = frame.stream(register).clone();
        let (mut reader, mut start) = (stream.reader(is_last)?, 0);
        while start < rows {
            let Some((matrix, end)) = reader.next_block(entries, self.settings.threads)? else {
                frame.put(register, Some(Datum::Stream { stream, is_sorted: false }));
                return Ok(false);
            };
            let (mut inner, array) = (frame.capture(&pass.captures), pass.captures.len());
            inner.put_value(
                Held { array, pattern: Some(array + 1) },
                (matrix.values, Some(matrix.pattern)),
            );
            self.one_block(pass, &[Stride::range(start..end)], inner, gathered)?;
            start = end;
            self.report(start, rows);
        }
        Ok(true)
    }

    fn report(&self, done: usize, total: usize) {
        if self.passes == 1 {
            self.settings.report(done, total);
        }
    }

    /// Runs a block and gathers its outputs. Returns the running totals that it leaves.
    fn one_block(
        &mut self,
        pass: &Pass,
        block: &Region,
        mut inner: Frame,
        gathered: &mut [Gathered],
    ) -> Result<Vec<Array>> {
        self.settings.check_interrupt()?;
        let schedule = self.block(&*pass.blocks, block, &mut inner)?;
        let results: Vec<Array> =
            schedule.results.iter().flatten().map(|held| inner.array(held.array).clone()).collect();
        drop(inner);
        let (mut results, lengths) = (results.into_iter(), pass.cut.lengths());
        for ((output, gathered), mut part) in
            pass.outputs.iter().zip(gathered).zip(results.by_ref())
        {
            if let Some(reducer) = output.merge {
                let fresh = gathered.totals.is_none();
                let totals = gathered
                    .totals
                    .take()
                    .map_or_else(|| Array::blank(part.element(), part.shape()), Ok)?;
                merge_rows(reducer, &totals, (&part, 1), fresh, self.settings);
                let is_finished = |axis: usize| {
                    output.axes.contains(&Some(axis)) || block[axis].end() == lengths[axis]
                };
                if !(0..block.len()).all(is_finished) {
                    gathered.totals = Some(totals);
                    continue;
                }
                part = totals.converted(output.element)?;
            }
            self.deliver(output, block, part, gathered)?;
        }
        Ok(results.collect())
    }

    fn deliver(
        &mut self,
        output: &PassOutput,
        block: &Region,
        part: Array,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let origin: Dims<usize> =
            output.axes.iter().map(|axis| axis.map_or(0, |axis| block[axis].start)).collect();
        let threads = self.settings.threads;
        match output.destination {
            Destination::Sink(sink) => self.sink(sink).write(&origin, &part, threads)?,
            Destination::Scratch(_) => {
                let scratch = gathered
                    .scratch
                    .take()
                    .map_or_else(|| ScratchArray::new(output.element, &output.shape), Ok)?;
                gathered.scratch.insert(scratch).write(&origin, &part, threads)?;
            }
            Destination::Memory(_) if part.shape() == &output.shape[..] => {
                gathered.whole = Some(part)
            }
            Destination::Memory(_) => {
                let whole = gathered
                    .whole
                    .take()
                    .map_or_else(|| Array::blank(output.element, &output.shape), Ok)?;
                let whole = gathered.whole.insert(whole);
                let place = (0..origin.len()).try_fold(whole.layout().clone(), |place, axis| {
                    place.subset(axis, origin[axis]..origin[axis] + part.shape()[axis], 1)
                })?;
                whole.write(&place, &part);
            }
        }
        Ok(())
    }
}
