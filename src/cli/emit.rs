//! `dimstack emit`.

use crate::arguments::Job;
use crate::inputs::{Need, pairs};
use crate::{Outcome, terminal};

pub fn run(job: &Job) -> Outcome {
    let (program, inputs) = job.load(Need::Type)?;
    terminal::print(program.emit(pairs(&inputs))?)
}
