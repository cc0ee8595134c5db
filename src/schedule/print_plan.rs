//! A plan as text, for `explain` and for the tests that guard each rule.

use std::fmt::{self, Write};

use super::stage::{Axes, Role, Statement, StatementKind, members};
use super::{Plan, SlotId, Tiled, Work};
use crate::diagnostic::{byte_size, count};
use crate::ops::{Part, Register};

impl Plan {
    /// Writes the jobs, and which registers their results go `into`.
    pub(super) fn print(&self, f: &mut dyn Write, into: &[Register]) -> fmt::Result {
        for (number, job) in self.jobs.iter().enumerate() {
            let made: Vec<String> = job
                .writes
                .iter()
                .map(|&slot| {
                    format!(
                        "{} {}{}",
                        self.name(slot),
                        self.slots[slot]
                            .shape
                            .iter()
                            .map(|length| format!("[{length}]"))
                            .collect::<String>(),
                        self.slots[slot].element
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
                    writeln!(f, " = {} of {}", routine.name(), args.join(" and "))?;
                }
            }
        }
        let results = self.results.iter().zip(into);
        let results: Vec<String> = results
            .map(|(place, &into)| {
                let view =
                    if place.shape == self.slots[place.slot].shape { "" } else { "a view of " };
                format!("{view}{} as {}", self.name(place.slot), register_name(into))
            })
            .collect();
        writeln!(
            f,
            "gives {}, with {} of new memory",
            results.join(", "),
            byte_size(self.peak(f64::INFINITY).0)
        )
    }
}

/// What a register is called.
pub fn register_name(register: Register) -> String {
    format!("x{register}")
}

impl Plan {
    /// Jobs' results are `t0`, `t1`, …, in the order of the program.
    fn name(&self, slot: SlotId) -> String {
        let own = &self.slots[slot];
        let is_earlier = |&k: &usize| {
            self.slots[k].source.is_none() && (self.slots[k].node, k) < (own.node, slot)
        };
        match own.source {
            Some((register, Part::Whole)) => register_name(register),
            Some((register, Part::Offsets)) => format!("{}.offsets", register_name(register)),
            Some((register, Part::Columns)) => format!("{}.columns", register_name(register)),
            None => format!("t{}", (0..self.slots.len()).filter(is_earlier).count()),
        }
    }

    fn stage(&self, f: &mut dyn Write, tiled: &Tiled) -> fmt::Result {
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
        let value = |k: usize| match stage.statements[k].kind {
            StatementKind::Constant(value) => value.to_string(),
            StatementKind::Load => stage.statements[k]
                .memory()
                .map(|access| {
                    format!("{}[{}]", self.name(access.slot), letters(access.position.axes()))
                })
                .unwrap_or_default(),
            _ if stage.statements[k].only_if.is_some() => "a careful value".into(),
            _ => format!("v{k}"),
        };
        let folded = letters(stage.those(|axis| axis.role == Role::Folded));
        for (k, statement @ Statement { kind, element, .. }) in stage.statements.iter().enumerate()
        {
            let args = statement.args.iter().map(|&arg| value(arg)).collect::<Vec<_>>().join(", ");
            let slot = statement.memory().map(|access| self.name(access.slot)).unwrap_or_default();
            let name = |reducer| format!("{reducer:?}").to_lowercase();
            let (result, work) = match *kind {
                StatementKind::Constant(_) | StatementKind::Load => continue,
                _ if statement.only_if.is_some() || tiled.stage.is_test(k) => continue,
                StatementKind::Iota => {
                    (value(k), format!("position along {}", letters(statement.varies)))
                }
                StatementKind::Gather(_) => (value(k), format!("gather from {slot} at {args}")),
                StatementKind::Apply(operation) => {
                    (value(k), format!("{operation}({args}): {element}"))
                }
                StatementKind::Reduce(reducer, axes) => (
                    value(k),
                    format!("{}({args}) along {}: {element}", name(reducer), letters(axes)),
                ),
                StatementKind::Scan(reducer) => (
                    value(k),
                    format!("running {}({args}) along {folded}: {element}", name(reducer)),
                ),
                StatementKind::Store => (slot, args),
                StatementKind::Accumulate(reducer) => {
                    (slot, format!("{}({args}) along {folded}, across tiles", name(reducer)))
                }
                StatementKind::Scatter(reducer, _) => (
                    slot,
                    format!("{} by label({args}) along {folded}, across tiles", name(reducer)),
                ),
            };
            writeln!(f, "  {result} = {work}")?;
        }
        Ok(())
    }
}
