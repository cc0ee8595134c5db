//! `dimstack explain`.

use dimstack::{Dimension, Options, Program, TraceStep};

use crate::arguments::Job;
use crate::inputs::{Inputs, Need, pairs};
use crate::{Outcome, terminal};

pub fn run(job: &Job) -> Outcome {
    let (program, inputs) = job.load(Need::Values)?;
    show(&program, &job.sources.options(), &inputs)
}

pub fn show(program: &Program, options: &Options, inputs: &Inputs) -> Outcome {
    let explanation = program.explain(options, pairs(inputs))?;
    let mut rows =
        vec![["word", "dimension stack", "auxiliary stack", "element"].map(str::to_owned)];
    rows.extend(explanation.steps.iter().map(|step| {
        [
            word(program.text(), step),
            stack(&step.target.dimensions),
            stack(&step.auxiliary),
            step.target.element.to_string(),
        ]
    }));
    let indented =
        |text: String| text.lines().map(|line| format!("  {line}\n")).collect::<String>();
    let (stacks, ir) = (indented(terminal::columns(&rows)), indented(program.ir().to_string()));
    terminal::print(format_args!(
        "Stacks\n{stacks}\nIR\n{ir}\nPlan\n{}",
        indented(explanation.plan)
    ))
}

pub fn stack(dimensions: &[Dimension]) -> String {
    if dimensions.is_empty() {
        "-".into()
    } else {
        dimensions.iter().map(|dimension| format!("{dimension:#}")).collect()
    }
}

/// The step's word with its operands, on one short line.
fn word(text: &str, step: &TraceStep) -> String {
    let word =
        text[step.span.start..step.span.end].split_whitespace().collect::<Vec<_>>().join(" ");
    let unclosed = word.matches('(').count().saturating_sub(word.matches(')').count());
    match word.char_indices().nth(40) {
        _ if word.is_empty() => "(start)".into(),
        Some((cut, _)) => format!("{}…", &word[..cut]),
        None => word + &")".repeat(unclosed),
    }
}
