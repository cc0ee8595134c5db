//! `dimstack check`.

use crate::arguments::Job;
use crate::inputs::{Need, pairs};
use crate::{Outcome, terminal};

pub fn run(job: &Job) -> Outcome {
    let (program, inputs) = job.load(Need::Type)?;
    program.check(pairs(&inputs))?.iter().try_for_each(|result| match result {
        (Some(name), ty) => terminal::print(format_args!("{name}: {ty}\n")),
        (None, ty) => terminal::print(format_args!("{ty}\n")),
    })
}
