//! `dimstack bench`.

use std::time::Instant;

use crate::arguments::Bench;
use crate::inputs::{Need, held, pairs};
use crate::{Outcome, signals, terminal};

pub fn run(arguments: &Bench) -> Outcome {
    let (program, inputs) = arguments.job.load(Need::Values)?;
    program.check(pairs(&inputs))?;
    let inputs = inputs
        .into_iter()
        .map(|(name, input)| Ok((name, held(&input.load()?, &arguments.job.sources)?)))
        .collect::<Outcome<_>>()?;
    let options = arguments.job.sources.options();
    if arguments.job.sources.futhark.is_some() {
        signals::catch(None)?;
        // Compiling and uploading are not timed.
        program.run_with(&options, pairs(&inputs))?;
    }
    let mut times = Vec::new();
    for _ in 0..arguments.runs.get() {
        let start = Instant::now();
        let results = program.run_with(&options, pairs(&inputs))?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        drop(results);
    }
    times.sort_by(f64::total_cmp);
    let (least, median) = (times[0], times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]));
    terminal::print(match arguments.json {
        true => format!("{{\"min_ms\": {least:.6}, \"median_ms\": {median:.6}}}\n"),
        false => format!("min {least:.3} ms, median {median:.3} ms, over {} runs\n", times.len()),
    })
}
