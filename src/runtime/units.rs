//! Runs work from a schedule that it has had before or, where an answer is new, while it is compiled.

use std::sync::Arc;

use super::{Datum, Frame, Run, Settings};
use crate::array::Region;
use crate::diagnostic::Result;
use crate::kernels::lock;
use crate::schedule::{Action, Answer, Compile, Observer, Question, Schedule, Step, Unit};

/// How many schedules a unit keeps.
const MOST_KEPT: usize = 8;

/// How far a run has come.
#[derive(Default)]
struct Progress {
    steps: usize,
    answers: Vec<Answer>,
}

impl Run<'_, '_> {
    /// Runs `unit`, and returns the schedule that it took. `before` is that of the last round in this frame,
    /// whose invariant steps have left their results there.
    pub(super) fn unit(
        &mut self,
        unit: &Unit,
        frame: &mut Frame,
        before: Option<Arc<Schedule>>,
    ) -> Result<Arc<Schedule>> {
        let (mut progress, mut skips_invariants) = (Progress::default(), before.is_some());
        let mut candidate = before.or_else(|| lock(&unit.schedules).first().cloned());
        while let Some(schedule) = candidate {
            if self.follow(&schedule, frame, &mut progress, skips_invariants)? {
                return Ok(schedule);
            }
            let agrees = |other: &&Arc<Schedule>| {
                other.answers().take(progress.answers.len()).eq(&progress.answers)
            };
            (candidate, skips_invariants) =
                (lock(&unit.schedules).iter().find(agrees).cloned(), false);
        }
        let schedule = Arc::new(self.compile_and_run(&*unit.source, &[], frame, progress)?);
        let mut kept = lock(&unit.schedules);
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, schedule.clone());
        Ok(schedule)
    }

    /// Runs one block of a pass.
    pub(super) fn block(
        &mut self,
        blocks: &dyn Compile,
        block: &Region,
        frame: &mut Frame,
    ) -> Result<Schedule> {
        self.compile_and_run(blocks, block, frame, Progress::default())
    }

    /// Runs the rest of `schedule`, and returns whether every answer was the one that it expects.
    fn follow(
        &mut self,
        schedule: &Schedule,
        frame: &mut Frame,
        progress: &mut Progress,
        skips_invariants: bool,
    ) -> Result<bool> {
        for step in &schedule.steps[progress.steps..] {
            progress.steps += 1;
            let is_done = skips_invariants && step.is_invariant;
            if let Action::Observe { question, answer: Some(expected) } = &step.action {
                let answer = if is_done { expected.clone() } else { self.answer(question, frame)? };
                if progress.answers.push_mut(answer) != expected {
                    return Ok(false);
                }
            } else if !is_done {
                self.step(step, frame)?;
            }
        }
        Ok(true)
    }

    fn compile_and_run(
        &mut self,
        work: &dyn Compile,
        block: &Region,
        frame: &mut Frame,
        progress: Progress,
    ) -> Result<Schedule> {
        let known = progress.answers.into_iter();
        let mut observer =
            Running { run: self, frame, known, done: progress.steps, may_run: |_, _| true };
        let schedule = work.compile(block, &mut observer)?;
        observer.catch_up(&schedule.steps)?;
        Ok(schedule)
    }
}

/// Answers a compiler by running the steps that it has made so far.
struct Running<'a, 'b, 'c> {
    run: &'a mut Run<'b, 'c>,
    frame: &'a mut Frame,
    /// The answers that the steps which have run already gave.
    known: std::vec::IntoIter<Answer>,
    /// How many steps have run.
    done: usize,
    may_run: fn(&Action, &Frame) -> bool,
}

impl Running<'_, '_, '_> {
    /// Runs the steps that have not run, and returns whether all of them could.
    fn catch_up(&mut self, steps: &[Step]) -> Result<bool> {
        for step in &steps[self.done..] {
            if !(self.may_run)(&step.action, self.frame) {
                return Ok(false);
            }
            self.run.step(step, self.frame)?;
            self.done += 1;
        }
        Ok(true)
    }
}

impl Observer for Running<'_, '_, '_> {
    fn observe(&mut self, steps: &[Step], question: &Question) -> Result<Option<Answer>> {
        if let Some(answer) = self.known.next() {
            return Ok(Some(answer));
        }
        let asking = Action::Observe { question: question.clone(), answer: None };
        if !self.catch_up(steps)? || !(self.may_run)(&asking, self.frame) {
            return Ok(None);
        }
        self.run.answer(question, self.frame).map(Some)
    }
}

/// The schedule that a program would have. Only what planning needs is computed, and only from memory.
pub fn preview(program: &dyn Compile, mut frame: Frame, settings: &Settings) -> Result<Schedule> {
    let may_run = |action: &Action, frame: &Frame| {
        let is_in_memory = |&register: &usize| {
            matches!(frame.get(register), Some(Datum::Array(_) | Datum::Pattern(_)))
        };
        let uses_sink = matches!(
            action,
            Action::Write { .. }
                | Action::Pass(_)
                | Action::Observe { question: Question::Grain { .. }, .. }
        );
        !uses_sink && !matches!(action, Action::Loop(_)) && action.reads().iter().all(is_in_memory)
    };
    let run = &mut Run { settings, sinks: &mut [], passes: 0 };
    program.compile(
        &[],
        &mut Running { run, frame: &mut frame, known: Vec::new().into_iter(), done: 0, may_run },
    )
}
