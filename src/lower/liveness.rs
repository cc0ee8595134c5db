//! Where each checked value is computed, and how long it is needed.

use crate::check::{Checked, ROOT, ScopeId, ValueId};

pub struct Liveness {
    /// The values that the program, and each loop, computes itself.
    pub regions: Vec<Vec<ValueId>>,
    /// For each value, the last one that needs it, or 0 if none does.
    pub last_uses: Vec<ValueId>,
}

/// The innermost loop that a value changes in.
pub fn region(checked: &Checked, id: ValueId) -> ScopeId {
    checked.values[id]
        .varies
        .iter()
        .copied()
        .rfind(|&scope| !checked.scopes[scope].is_map)
        .unwrap_or(ROOT)
}

impl Liveness {
    pub fn of(checked: &Checked) -> Self {
        let (mut regions, mut last_uses) =
            (vec![Vec::new(); checked.scopes.len()], vec![0; checked.values.len()]);
        for (id, _) in checked.uses().into_iter().enumerate().filter(|&(_, uses)| uses > 0) {
            let own = region(checked, id);
            regions[own].push(id);
            for needed in checked.needs(id) {
                // What a loop takes from outside is needed until the loop is done.
                let outer = region(checked, needed);
                let capturing = checked.values[id]
                    .varies
                    .iter()
                    .find(|&&scope| scope > outer && !checked.scopes[scope].is_map);
                let user = capturing
                    .map_or(Some(id), |&scope| checked.scopes[scope].result)
                    .unwrap_or(usize::MAX);
                last_uses[needed] = last_uses[needed].max(user);
            }
        }
        checked.outputs.iter().for_each(|output| last_uses[output.value] = usize::MAX);
        Self { regions, last_uses }
    }
}
