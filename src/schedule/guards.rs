//! Finds the work that only the careful side of a `Refine` needs, which can then be skipped.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

/// For each value that only a careful side needs, its *guard*: the condition of that `Refine`.
///
/// Values are numbered so that each comes after its arguments. `arguments` gives those, and whether the
/// value is a `Refine`. A guard always comes before what it guards.
pub fn guards<'a>(
    results: impl IntoIterator<Item = usize>,
    arguments: impl Fn(usize) -> (&'a [usize], bool),
) -> FxHashMap<usize, usize> {
    let mut pending: BTreeMap<usize, Option<usize>> =
        results.into_iter().map(|id| (id, None)).collect();
    let mut found = FxHashMap::default();
    while let Some((id, guard)) = pending.pop_last() {
        let guard = guard.filter(|&guard| guard < id);
        found.extend(guard.map(|guard| (id, guard)));
        let (args, is_refine) = arguments(id);
        for (k, &arg) in args.iter().enumerate() {
            let wanted = guard.or((is_refine && k == 1).then_some(args[0]));
            let known = pending.entry(arg).or_insert(wanted);
            *known = wanted.filter(|_| *known == wanted);
        }
    }
    found
}
