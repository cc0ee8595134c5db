//! Runs one step of a schedule.

use super::jobs::run_plan;
use super::{Datum, Frame, Run, patterns, picks};
use crate::array::{Sink, release_idle_memory};
use crate::diagnostic::Result;
use crate::schedule::{Action, Step};

impl Run<'_, '_> {
    pub(super) fn sink(&mut self, number: usize) -> &mut dyn Sink {
        &mut **self.sinks[number].as_mut().expect("the schedule was compiled for this sink")
    }

    pub(super) fn step(&mut self, step: &Step, frame: &mut Frame) -> Result<()> {
        let (settings, threads) = (self.settings, self.settings.threads);
        let afford = |bytes: f64| settings.target.afford(step.held + bytes, &step.site);
        match &step.action {
            Action::Literal { array, into } => frame.put_array(*into, array.clone()),
            Action::Compute { plan, into } => run_plan(plan, into, frame, settings)?,
            Action::Pattern(step) => patterns::run(step, frame, &afford, settings)?,
            Action::Read { file, region, into } => {
                frame.put_array(*into, frame.file(*file).read(region, threads)?)
            }
            Action::Densify { matrix, region, into } => {
                frame.put_array(*into, frame.value(*matrix).to_sparse()?.block(region, threads)?)
            }
            Action::Load { stream, is_last, into } => {
                let matrix = frame.stream(*stream).load_within(&afford, *is_last, threads)?;
                frame.put_value(*into, (matrix.values, Some(matrix.pattern)));
            }
            Action::Pick { file, axis, positions, method, into } => {
                let picked = picks::picked(frame, *file, *axis, *positions, *method, settings)?;
                frame.put(*into, Some(Datum::File(picked)));
            }
            Action::Write { array, sink } => {
                self.sink(*sink).write_whole(frame.array(*array), threads)?
            }
            Action::Pass(pass) => self.pass(pass, frame)?,
            Action::Loop(rounds) => {
                stacker::maybe_grow(256 << 10, 2 << 20, || self.repeat(rounds, frame, &afford))?
            }
            // Whoever follows the schedule asks, since the answer says which steps come next.
            Action::Observe { .. } => {}
            Action::Free(registers) => {
                registers.iter().for_each(|&register| frame.put(register, None))
            }
        }
        settings.target.memory.into_iter().for_each(release_idle_memory);
        Ok(())
    }
}
