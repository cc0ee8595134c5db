//! A run that came down to one plan, kept so that inputs of the same shapes need no planning.

use super::Settings;
use super::evaluate::Evaluator;
use super::execute::{Slots, execute};
use crate::array::{Array, Layout};
use crate::diagnostic::Result;
use crate::kernels::Scalar;
use crate::plan::{NodeId, Plan};
use crate::value::Value;

/// All that planning learns of a dense input, besides its type.
#[derive(PartialEq)]
enum Likeness {
    /// It becomes a constant.
    Single(Option<Scalar>),
    RowMajor,
    /// A view of storage that has this length.
    Strided(Layout, usize),
}

/// An input's likeness, and the row-major array that a plan reads it from.
fn examine(input: &Value) -> Option<(Likeness, Array)> {
    let Value::Dense(array) = input else { return None };
    Some(match array.layout() {
        _ if array.len() <= 1 => (Likeness::Single(array.first()), array.clone()),
        layout if layout.is_row_major() => (Likeness::RowMajor, array.clone()),
        layout => (Likeness::Strided(layout.clone(), array.storage().len()), array.storage()),
    })
}

pub struct Replay {
    plan: Plan,
    /// The plan's sources that are not inputs. It holds on to no input.
    literals: Vec<Option<Array>>,
    /// For each input, its slot if the plan reads it.
    inputs: Vec<(Likeness, Option<usize>)>,
    settings: Settings,
}

impl Replay {
    /// The run that `engine` has just finished, unless it looked at values or took several plans.
    pub(super) fn of(engine: Evaluator<'_>, inputs: &[Value], nodes: &[NodeId]) -> Option<Self> {
        let Evaluator { mut graph, last_plan, forces, settings, .. } = engine;
        let plan = last_plan.filter(|_| forces == 1 && !graph.has_measured)?;
        let inputs = inputs.iter().zip(nodes).map(|(input, &node)| {
            let base = graph.base(node);
            graph.arrays.remove(&base);
            Some((examine(input)?.0, plan.slots.iter().position(|slot| slot.node == base)))
        });
        let inputs = inputs.collect::<Option<_>>()?;
        let literals = plan.slots.iter().map(|slot| graph.arrays.remove(&slot.node)).collect();
        let settings = Settings { interrupt: None, progress: None, ..*settings };
        Some(Self { plan, literals, inputs, settings })
    }

    /// The results for inputs of the same types as before, unless the plan does not suit them.
    pub fn run(&self, inputs: &[Value], settings: &Settings) -> Option<Result<Vec<Option<Value>>>> {
        let planning = |of: &Settings| (of.memory, of.optimises, of.isa);
        (planning(settings) == planning(&self.settings)).then_some(())?;
        let mut slots = Slots(self.literals.clone());
        for (input, (planned, slot)) in inputs.iter().zip(&self.inputs) {
            let (_, source) = examine(input).filter(|(likeness, _)| likeness == planned)?;
            slot.iter().for_each(|&slot| slots.0[slot] = Some(source.clone()));
        }
        Some(execute(&self.plan, &mut slots, settings).map(|()| {
            self.plan.results.iter().map(|place| Some(slots.packed(place).into())).collect()
        }))
    }
}
