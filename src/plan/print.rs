//! A plan as text, for `explain` and for the tests that guard each rule.

use std::fmt::{self, Formatter};

use super::stage::{Axes, Role, Step, StepKind, members};
use super::{Plan, Routine, SlotId, Tiled, Work};
use crate::diagnostic::{byte_size, count};
use crate::syntax::Type;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (number, job) in self.jobs.iter().enumerate() {
            let made: Vec<String> = job
                .writes
                .iter()
                .map(|&slot| {
                    format!(
                        "{} {}",
                        self.name(slot),
                        Type::new(self.slots[slot].element, &self.slots[slot].shape)
                    )
                })
                .collect();
            write!(f, "stage {}: {}", number + 1, made.join(", "))?;
            if let Some(flags) = job.only_if {
                writeln!(f, ", only where {} asks for care", self.name(flags))?;
                continue;
            }
            match &job.work {
                Work::Stage(tiled) => self.stage(f, tiled)?,
                Work::Routine(routine, places) => {
                    let args: Vec<String> =
                        places.iter().map(|place| self.name(place.slot)).collect();
                    writeln!(f, " = {} of {}", routine_name(*routine), args.join(" and "))?;
                }
            }
        }
        let results: Vec<String> = self.results.iter().map(|place| self.name(place.slot)).collect();
        writeln!(
            f,
            "gives {}, with {} of new memory",
            results.join(", "),
            byte_size(self.peak(f64::INFINITY).0)
        )
    }
}

fn routine_name(routine: Routine) -> &'static str {
    match routine {
        Routine::Product => "matrix product",
        Routine::Sort(_) => "sort",
        Routine::ArgSort(_) => "sorting order",
        Routine::Ranks(_) => "partial sort",
        Routine::Eigen { .. } => "eigendecomposition",
        Routine::Solve => "linear solution",
        Routine::Segments(_) => "reduction of each sparse row",
        Routine::SparseProduct => "product of sparse rows with a dense matrix",
        Routine::Closure => "transitive closure",
        Routine::BooleanProduct => "boolean product",
    }
}

impl Plan {
    /// Sources are `x0`, `x1`, … and jobs' results are `t0`, `t1`, …, each in the order of the program.
    fn name(&self, slot: SlotId) -> String {
        let own = &self.slots[slot];
        let earlier = (0..self.slots.len()).filter(|&k| {
            self.slots[k].is_source == own.is_source && (self.slots[k].node, k) < (own.node, slot)
        });
        format!("{}{}", if own.is_source { 'x' } else { 't' }, earlier.count())
    }

    fn stage(&self, f: &mut Formatter<'_>, tiled: &Tiled) -> fmt::Result {
        let (stage, all) = (&tiled.stage, tiled.stage.those(|_| true));
        let letter = |axis: usize| match members(all).position(|other| other == axis).unwrap_or(0) {
            position @ 0..18 => char::from(b'i' + position as u8).to_string(),
            position => format!("i{position}"),
        };
        let letters = |axes: Axes| members(axes).map(letter).collect::<Vec<_>>().join(" ");
        let axes: Vec<String> = members(all)
            .map(|axis| format!("{}={}", letter(axis), stage.axes[axis].length))
            .collect();
        let extents: Vec<String> = tiled
            .shape
            .order
            .iter()
            .map(|&axis| format!("{}={}", letter(axis), tiled.shape.extents[axis]))
            .collect();
        match tiled.tiles[0] * tiled.tiles[1] {
            _ if all == 0 => writeln!(f)?,
            tiles => writeln!(
                f,
                " over {}, in {} of {}",
                axes.join(" "),
                count(tiles, "tile"),
                extents.join(" ")
            )?,
        }
        let value = |k: usize| match stage.steps[k].kind {
            StepKind::Constant(value) => value.to_string(),
            StepKind::Load => stage.steps[k]
                .memory()
                .map(|access| {
                    format!("{}[{}]", self.name(access.slot), letters(access.position.axes()))
                })
                .unwrap_or_default(),
            _ if stage.steps[k].only_if.is_some() => "a careful value".into(),
            _ => format!("v{k}"),
        };
        let folded = letters(stage.those(|axis| axis.role == Role::Folded));
        for (k, step @ Step { kind, element, .. }) in stage.steps.iter().enumerate() {
            let args = step.args.iter().map(|&arg| value(arg)).collect::<Vec<_>>().join(", ");
            let slot = step.memory().map(|access| self.name(access.slot)).unwrap_or_default();
            let name = |reducer| format!("{reducer:?}").to_lowercase();
            let (result, work) = match *kind {
                StepKind::Constant(_) | StepKind::Load => continue,
                _ if step.only_if.is_some() => continue,
                StepKind::Iota => (value(k), format!("position along {}", letters(step.varies))),
                StepKind::Gather(_) => (value(k), format!("gather from {slot} at {args}")),
                StepKind::Apply(operation) => (value(k), format!("{operation}({args}): {element}")),
                StepKind::Reduce(reducer, axes) => (
                    value(k),
                    format!("{}({args}) along {}: {element}", name(reducer), letters(axes)),
                ),
                StepKind::RunningSum => {
                    (value(k), format!("running sum({args}) along {folded}: {element}"))
                }
                StepKind::Store => (slot, args),
                StepKind::Accumulate(reducer) => {
                    (slot, format!("{}({args}) along {folded}, across tiles", name(reducer)))
                }
                StepKind::Scatter(reducer, _) => (
                    slot,
                    format!("{} by label({args}) along {folded}, across tiles", name(reducer)),
                ),
            };
            writeln!(f, "  {result} = {work}")?;
        }
        Ok(())
    }
}
