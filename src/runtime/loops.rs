//! Runs a loop: hands each round its slices and what the last left, and collects what it gives.

use super::{Datum, Frame, Run};
use crate::array::{Array, Dims, Stride};
use crate::diagnostic::Result;
use crate::formats::scratch::ScratchArray;
use crate::kernels::Threads;
use crate::schedule::{Collected, Held, Loop};

/// A loop that may stop early starts with room for this many bytes of each collected value.
const FIRST_ROOM: usize = 1 << 16;

/// Refuses this many more bytes, if they do not fit the budget.
type Afford<'a> = &'a dyn Fn(f64) -> Result<()>;

/// The slices of a stepped array for some `rounds`, as a dense array.
fn slices(frame: &Frame, held: Held, rounds: Stride, threads: Threads) -> Result<Array> {
    let region = |shape: &[usize]| -> Dims<Stride> {
        std::iter::once(rounds)
            .chain(shape[1..].iter().map(|&length| Stride::all(length)))
            .collect()
    };
    if let Some(Datum::File(file)) = frame.get(held.array) {
        return file.read(&region(file.shape()), threads);
    }
    if held.pattern.is_none() {
        return frame.array(held.array).subset(0, rounds.start..rounds.end(), 1);
    }
    let matrix = frame.value(held).to_sparse()?;
    matrix.block(&region(&matrix.shape()), threads)
}

/// The values that rounds have given for one result.
struct Collector<'a> {
    wanted: &'a Collected,
    /// Has room for `capacity` rounds, from round `first` on.
    buffer: Array,
    capacity: usize,
    first: usize,
    filled: usize,
    file: Option<ScratchArray>,
}

impl<'a> Collector<'a> {
    fn new(wanted: &'a Collected, own: &Loop) -> Result<Self> {
        let bytes = wanted.shape.iter().product::<usize>() * wanted.element.size();
        let capacity = match (wanted.is_spilled, own.count) {
            (true, _) => own.batch,
            (false, Some(_)) => (FIRST_ROOM / bytes.max(1)).clamp(1, own.rounds),
            (false, None) => own.rounds,
        };
        let file = wanted
            .is_spilled
            .then(|| ScratchArray::new(wanted.element, &wanted.shape_of(own.rounds)));
        let buffer = Array::blank(wanted.element, &wanted.shape_of(capacity))?;
        Ok(Self { wanted, buffer, capacity, first: 0, filled: 0, file: file.transpose()? })
    }

    fn add(&mut self, value: &Array, afford: Afford<'_>) -> Result<()> {
        let bytes = value.bytes();
        if self.filled == self.capacity && self.file.is_none() {
            afford(3.0 * self.buffer.bytes().len() as f64)?;
            self.capacity *= 2;
            let mut larger =
                Array::blank(self.wanted.element, &self.wanted.shape_of(self.capacity))?;
            larger.storage_mut()[..self.buffer.bytes().len()].copy_from_slice(self.buffer.bytes());
            self.buffer = larger;
        } else if self.filled == self.capacity {
            self.flush()?;
        }
        self.buffer.storage_mut()[self.filled * bytes.len()..][..bytes.len()]
            .copy_from_slice(bytes);
        self.filled += 1;
        Ok(())
    }

    fn values(&self) -> Array {
        self.buffer.part(0, &self.wanted.shape_of(self.filled))
    }

    fn flush(&mut self) -> Result<()> {
        let (values, mut origin) = (self.values(), vec![0; self.buffer.rank()]);
        origin[0] = self.first;
        self.file.iter_mut().try_for_each(|file| file.write(&origin, &values, Threads::ONE))?;
        (self.first, self.filled) = (self.first + self.filled, 0);
        Ok(())
    }

    fn finish(mut self) -> Result<Datum> {
        let values = self.values();
        self.flush()?;
        self.file.map_or(Ok(Datum::Array(values)), |file| file.finish().map(Datum::File))
    }
}

impl Run<'_, '_> {
    pub(super) fn repeat(
        &mut self,
        own: &Loop,
        frame: &mut Frame,
        afford: Afford<'_>,
    ) -> Result<()> {
        let mut inner = frame.capture(&own.captures);
        let carried = |k: usize| Held {
            array: own.captures.len() + 2 * k,
            pattern: Some(own.captures.len() + 2 * k + 1),
        };
        let first_slice = carried(own.starts.len()).array;
        let mut state: Vec<_> = own.starts.iter().map(|&start| frame.parts(start)).collect();
        own.spent.iter().for_each(|&register| frame.put(register, None));
        let collectors = own.collected.iter().map(|wanted| Collector::new(wanted, own));
        let mut collectors = collectors.collect::<Result<Vec<_>>>()?;
        let (mut before, mut batch, mut round, mut has_stopped) = (None, Vec::new(), 0, false);

        while round < own.rounds && !has_stopped {
            self.settings.check_interrupt()?;
            self.settings.report(round, own.rounds);
            if round % own.batch == 0 {
                let rounds = Stride::range(round..own.rounds.min(round + own.batch));
                batch.clear();
                for &held in &own.stepped {
                    batch.push(slices(frame, held, rounds, self.settings.threads)?.to_row_major()?);
                }
            }
            for (register, slices) in (first_slice..).zip(&batch) {
                inner.put_array(register, slices.project(0, round % own.batch)?);
            }
            state.drain(..).enumerate().for_each(|(k, value)| inner.put_value(carried(k), value));

            let schedule = self.unit(&own.body, &mut inner, before.take())?;
            let schedule = before.insert(schedule);
            let mut results = schedule.results.iter().flatten();
            state.extend(results.by_ref().take(own.starts.len()).map(|&held| inner.parts(held)));
            for (collector, held) in collectors.iter_mut().zip(results.by_ref()) {
                collector.add(inner.array(held.array), afford)?;
            }
            let condition = results.next().and_then(|held| inner.array(held.array).first());
            has_stopped = condition.is_some_and(|holds| !holds.is_zero());
            schedule.leftovers.iter().for_each(|&register| inner.put(register, None));
            round += 1;
        }

        self.settings.report(own.rounds, own.rounds);
        own.finals.iter().zip(state).for_each(|(&into, value)| frame.put_value(into, value));
        own.count.into_iter().for_each(|register| frame.put_array(register, (round as i64).into()));
        for collector in collectors {
            frame.put(collector.wanted.into, Some(collector.finish()?));
        }
        Ok(())
    }
}
