//! A schedule as text, for `explain`.

use std::fmt::{self, Formatter, Write};

use super::print_plan::register_name as name;
use super::{
    Action, Answer, Blind, Compile, Cut, Destination, Held, Loop, Pass, PatternOp, PatternStep,
    PickMethod, Question, Schedule, Step,
};
use crate::array::{Dims, Region, Stride};
use crate::diagnostic::{byte_size, count};

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| step.print(f))
    }
}

/// Writes the schedule that nested work has for `block`, as far as that needs no values.
fn nested(f: &mut dyn Write, work: &dyn Compile, block: &Region) -> fmt::Result {
    let text = match stacker::maybe_grow(256 << 10, 2 << 20, || {
        work.compile(block, &mut Blind).map(|schedule| schedule.to_string())
    }) {
        Ok(text) => text,
        Err(error) => format!("it fails: {}", error.diagnostics()[0].message),
    };
    text.lines().try_for_each(|line| writeln!(f, "  {line}"))
}

fn region_text(region: &Region) -> String {
    let along = |stride: &Stride| match stride.step {
        1 => format!("[{}..{}]", stride.start, stride.end()),
        step => format!("[{}..{} by {step}]", stride.start, stride.end()),
    };
    region.iter().map(along).collect()
}

impl Step {
    fn print(&self, f: &mut dyn Write) -> fmt::Result {
        if self.is_invariant && !matches!(self.action, Action::Free(_) | Action::Observe { .. }) {
            writeln!(f, "in the first round only:")?;
        }
        match &self.action {
            Action::Literal { .. } | Action::Free(_) => Ok(()),
            Action::Compute { plan, into } => plan.print(f, into),
            Action::Pattern(step) => step.print(f),
            Action::Read { file, region, into } => {
                writeln!(f, "read {}{} as {}", name(*file), region_text(region), name(*into))
            }
            Action::Densify { matrix, region, into } => {
                writeln!(
                    f,
                    "sparse: write out {}{} with its zeros, as the dense {}",
                    name(matrix.array),
                    region_text(region),
                    name(*into)
                )
            }
            Action::Load { stream, into, .. } => {
                writeln!(f, "read all the triplets of {} as {}", name(*stream), name(into.array))
            }
            Action::Pick { file, positions, method, into, .. } => {
                let how = match method {
                    PickMethod::Direct => "read as they are needed",
                    PickMethod::Shuffle { .. } => "sorted into a temporary file",
                };
                writeln!(
                    f,
                    "{} is the slices of {} at {}, {how}",
                    name(*into),
                    name(*file),
                    name(*positions)
                )
            }
            Action::Write { array, .. } => writeln!(f, "write {} to its file", name(*array)),
            Action::Pass(pass) => pass.print(f),
            Action::Loop(own) => own.print(f),
            Action::Observe { answer: None, .. } if self.site.word().is_empty() => {
                writeln!(f, "the rest is planned once its inputs are read")
            }
            Action::Observe { answer: None, .. } => {
                writeln!(f, "the rest is planned once the values for {} are known", self.site)
            }
            Action::Observe { question, answer: Some(answer) } => {
                let answer = match answer {
                    Answer::Scalar(value) => value.to_string(),
                    Answer::Count(number) => number.to_string(),
                    Answer::Flag(flag) => flag.to_string(),
                    Answer::Pattern(size) => {
                        size.map_or("none".into(), |size| count(size.entries, "entry"))
                    }
                    Answer::Lines(lines) => format!("{} to {}", lines.shortest, lines.longest),
                    Answer::Grain(grain) => format!("{grain:?}"),
                };
                writeln!(f, "observe {}: {answer}", question.subject())
            }
        }
    }
}

impl Question {
    fn subject(&self) -> String {
        match self {
            Self::Scalar(register) => name(*register),
            Self::Length(register) => format!("the length of {}", name(*register)),
            Self::Bits(register) => format!("the bits that {} uses", name(*register)),
            Self::IsMonotonic(register) => format!("whether {} is in order", name(*register)),
            Self::Pattern(register) => format!("the pattern {}", name(*register)),
            Self::Lines(register) => format!("the entries in a line of {}", name(*register)),
            Self::WasSorted(register) => format!("whether {} was sorted", name(*register)),
            Self::Grain { .. } => "the chunks of the output".into(),
        }
    }
}

impl Loop {
    fn print(&self, f: &mut dyn Write) -> fmt::Result {
        let names =
            |held: &[Held]| held.iter().map(|held| name(held.array)).collect::<Vec<_>>().join(", ");
        write!(f, "loop: {}", count(self.rounds, "round"))?;
        if !self.stepped.is_empty() {
            write!(f, " through {}", names(&self.stepped))?;
        }
        write!(f, " that give {}", names(&self.finals))?;
        for collected in &self.collected {
            let place = if collected.is_spilled { "the temporary file " } else { "" };
            write!(f, " and fill {place}{}", name(collected.into))?;
        }
        writeln!(f, ", each with this plan:")?;
        nested(f, &*self.body.source, &[])
    }
}

impl Pass {
    fn print(&self, f: &mut dyn Write) -> fmt::Result {
        let places = self.outputs.iter().map(|output| match output.destination {
            Destination::Memory(register) => name(register),
            Destination::Scratch(register) => format!("the temporary file {}", name(register)),
            Destination::Sink(_) => "a file".into(),
        });
        write!(f, "streamed: {} into {}, ", self.words, places.collect::<Vec<_>>().join(", "))?;
        match &self.cut {
            Cut::Rows { entries, .. } => {
                writeln!(f, "in one pass over the triplets, {entries} at a time")
            }
            Cut::Grid(axes) => {
                let first: Dims<Stride> =
                    axes.iter().map(|axis| Stride::all(axis.extent)).collect();
                let blocks: f64 =
                    axes.iter().map(|axis| axis.length.div_ceil(axis.extent) as f64).product();
                let bytes =
                    self.blocks.compile(&first, &mut Blind).map_or(0.0, |schedule| schedule.peak);
                writeln!(
                    f,
                    "in {} of {}, the first with this plan:",
                    count(blocks, "block"),
                    byte_size(bytes)
                )?;
                nested(f, &*self.blocks, &first)
            }
        }
    }
}

impl PatternStep {
    fn print(&self, f: &mut dyn Write) -> fmt::Result {
        let entries = |k: usize| count(self.patterns[k].len(), "entry");
        let (pattern, array) = (name(self.into_pattern), name(self.into_array));
        let matrix = format!("{pattern} and {array}");
        let (what, into) = match self.op {
            PatternOp::NonZero => {
                return writeln!(
                    f,
                    "find what is not zero in {}, as {array}",
                    name(self.arrays[0])
                );
            }
            PatternOp::Compress => (format!("compress {}", name(self.arrays[0])), matrix),
            PatternOp::Empty(_) => ("no entries".into(), pattern),
            PatternOp::Identity(_) => ("a diagonal".into(), pattern),
            PatternOp::FullLines { .. } => ("fill whole lines".into(), pattern),
            PatternOp::DropZeros => (format!("keep what is not zero among {}", entries(0)), matrix),
            PatternOp::Transpose => (format!("transpose {}", entries(0)), matrix),
            PatternOp::Union(_) => (format!("merge {} with {}", entries(0), entries(1)), matrix),
            PatternOp::AllRows => ("list every row".into(), pattern),
            PatternOp::DropEmptyRows => ("drop the empty rows".into(), pattern),
            PatternOp::RowRange { .. } | PatternOp::RowList => {
                (format!("take some lines of {}", entries(0)), matrix)
            }
            PatternOp::KeepEntries { .. } => (format!("keep some of {}", entries(0)), pattern),
            PatternOp::Join { .. } => (format!("join {} matrices", self.patterns.len()), matrix),
            PatternOp::Product => {
                (format!("multiply {} by {}, row by row", entries(0), entries(1)), matrix)
            }
            PatternOp::Gram => {
                (format!("one triangle of the Gram matrix of {}", entries(0)), array)
            }
            PatternOp::RowOfEach => (format!("the rows of {}", entries(0)), array),
            PatternOp::Diagonal => (format!("find the diagonal among {}", entries(0)), array),
        };
        writeln!(f, "sparse: {what}, as {into}")
    }
}
