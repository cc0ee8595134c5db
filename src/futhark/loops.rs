//! The Futhark for a checked loop.
//!
//! A loop's state is a tuple: the round and whether it is done, if it has an `UNTIL`, then the carried values, and then
//! a *store* for each collected value. Where the number of rounds is open, a store doubles as it fills.

use super::emit::{Emitter, tuple};
use super::expression::{atom, dimensions, named, reference, scalar, size, type_of};
use crate::check::{Op, ScopeId, Size, Value, ValueId};
use crate::kernels::Scalar;

/// An array with `top` slices like `value`, of zeros.
fn blank(top: &str, value: &Value) -> String {
    let lengths =
        std::iter::once(top.to_owned()).chain(value.shape.iter().map(|&length| size(length)));
    let zero = scalar(Scalar::zero(value.element));
    lengths.rfold(zero, |slice, length| format!("replicate {length} {}", atom(&slice)))
}

impl Emitter<'_> {
    /// The template of a loop, from its starting values on.
    pub(super) fn repeat(&mut self, scope: ScopeId) -> String {
        let (checked, body) = (self.checked, &self.checked.scopes[scope]);
        let refer = |id: ValueId| {
            if checked.values[id].scope() == scope { reference(id) } else { named(id) }
        };
        let counter = body.until.map(|until| ["round' + 1".to_owned(), refer(until)]);
        let stores = body.collected.iter().enumerate().map(|(k, &value)| {
            let store = match body.until {
                Some(_) => format!("(with_room round' store{k}')"),
                None => format!("store{k}'"),
            };
            format!("{store} with [round'] = {}", named(value))
        });
        let next = counter.into_iter().flatten().chain(body.next.iter().map(|&next| refer(next)));
        let ending = self.ending(scope, tuple(next.chain(stores)));

        let (rounds, mut starts) = (size(body.length), Vec::new());
        starts.extend(body.until.iter().flat_map(|_| ["0i64".to_owned(), "false".to_owned()]));
        for &carried in &body.carried {
            self.count(&type_of(&checked.values[carried]));
            let copy = if self.updates.heads.contains(&carried) { "copy " } else { "" };
            starts.push(format!("{copy}{}", reference(checked.values[carried].args[0])));
        }
        for &slice in
            body.slices.iter().filter(|&&slice| self.needed[slice] > 0).collect::<Vec<_>>()
        {
            self.count(&named(checked.values[slice].args[0]));
        }
        let room = if body.until.is_some() { "1" } else { &rounds };
        starts.extend(body.collected.iter().map(|&value| blank(room, &checked.values[value])));
        let starts = tuple(starts);
        if body.until.is_some() {
            return format!("{starts} while round' < {rounds} && !done' do{ending}");
        }
        // Without a suffix the count would be an `i32`.
        let suffix = if matches!(body.length, Size::Known(_)) { "i64" } else { "" };
        let is_plain =
            body.collected.is_empty() && body.slices.iter().all(|&slice| self.needed[slice] == 0);
        format!(
            "{starts} for {} < {rounds}{suffix} do{ending}",
            if is_plain { "_round" } else { "round'" }
        )
    }

    /// Binds the results of the loop `id`, which follow it directly.
    pub(super) fn write_loop(&mut self, scope: ScopeId, id: ValueId) {
        let (checked, body) = (self.checked, &self.checked.scopes[scope]);
        let mut state =
            Vec::from_iter(body.until.iter().flat_map(|_| ["round'", "done'"]).map(str::to_owned));
        for &carried in &body.carried {
            let unique = if self.updates.links.contains(&carried) { "*" } else { "" };
            state.push(self.fill(&format!(
                "{}: {unique}{}",
                named(carried),
                type_of(&checked.values[carried])
            )));
        }
        for (k, &value) in body.collected.iter().enumerate() {
            let (value, top) = (
                &checked.values[value],
                if body.until.is_some() { String::new() } else { size(body.length) },
            );
            state.push(self.fill(&format!(
                "store{k}': *[{top}]{}{}",
                dimensions(&value.shape),
                value.element
            )));
        }
        let text =
            format!("loop {} = {}", atom(&tuple(state)), self.fill(&self.templates[id].clone()));

        let results = (id + 1..checked.values.len()).take_while(|&result| {
            matches!(checked.values[result].op, Op::Final(_) | Op::Rounds | Op::Collected(_))
        });
        let (count, results): (Vec<ValueId>, Vec<ValueId>) =
            results.partition(|&result| checked.values[result].op == Op::Rounds);
        let count = count.first().map(|&count| self.name(count));
        let counter = body.until.map(|_| [count.clone().unwrap_or("_".into()), "_".into()]);
        let names: Vec<String> = results.iter().map(|&result| self.name(result)).collect();
        let outer = checked.values[id].scope();
        self.bind(outer, &tuple(counter.into_iter().flatten().chain(names.iter().cloned())), &text);
        for name in names[body.carried.len()..].iter().filter(|name| !name.starts_with('_')) {
            count.iter().for_each(|count| self.bind(outer, name, &format!("take {count} {name}")));
        }
    }
}
