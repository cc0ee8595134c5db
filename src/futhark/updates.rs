//! Finds the `:put`s that Futhark can do in place.
//!
//! Futhark updates only an array that nothing else may still refer to. That is shown here for a *chain*: a value that a
//! loop carries, and the updates and inner loops that lead from it to its next round's value.

use rustc_hash::FxHashSet;

use crate::check::{Checked, Op, ScopeId, ValueId};

#[derive(Default)]
pub struct Updates {
    /// Every value of a chain.
    pub links: FxHashSet<ValueId>,
    /// The carried values that start a chain of their own, and so start from a copy.
    pub heads: FxHashSet<ValueId>,
    /// The loops that have a chain. Their values are all computed in order, and none is written in place of its name.
    pub scopes: FxHashSet<ScopeId>,
}

struct Finder<'a> {
    checked: &'a Checked,
    /// For each value, those that have it as an argument, once for each time.
    users: Vec<Vec<ValueId>>,
}

impl Updates {
    pub fn of(checked: &Checked) -> Self {
        let (mut updates, mut users) = (Self::default(), vec![Vec::new(); checked.values.len()]);
        if !checked.values.iter().any(|value| value.op == Op::Put) {
            return updates;
        }
        for (id, _) in checked.uses().into_iter().enumerate().filter(|&(_, uses)| uses > 0) {
            // A carried value's argument is its start, which its loop lists too.
            if !matches!(checked.values[id].op, Op::Carried(..)) {
                checked.values[id].args.iter().for_each(|&arg| users[arg].push(id));
            }
        }
        let finder = Finder { checked, users };
        for (scope, own) in
            checked.scopes.iter().enumerate().filter(|(_, own)| own.result.is_some())
        {
            for (k, &carried) in own.carried.iter().enumerate() {
                if let Some(chain) =
                    finder.chain(scope, k).filter(|_| !updates.links.contains(&carried))
                {
                    updates.heads.insert(carried);
                    updates.scopes.extend(chain.iter().map(|&link| checked.values[link].scope()));
                    updates.links.extend(chain);
                }
            }
        }
        updates
    }
}

impl Finder<'_> {
    /// The chain of carried value `k` of a loop, with those of its inner loops, if it has one with an update in it.
    fn chain(&self, scope: ScopeId, k: usize) -> Option<Vec<ValueId>> {
        let (checked, own) = (self.checked, &self.checked.scopes[scope]);
        let (mut link, mut consumer, mut chain) = (own.next[k], own.result?, Vec::new());
        let is_given_once = own.next.iter().filter(|&&next| next == link).count() == 1;
        (is_given_once && link != own.carried[k]).then_some(())?;
        loop {
            let (value, is_last) = (&checked.values[link], chain.is_empty());
            let others = || self.users[link].iter().filter(|&&user| user != consumer);
            let is_consumed_once = is_last || others().count() + 1 == self.users[link].len();
            let is_free = others().all(|&user| self.reads_before(user, scope, consumer));
            (value.scope() == scope && is_consumed_once && is_free).then_some(())?;
            chain.push(link);
            if link == own.carried[k] {
                return Some(chain);
            }
            (link, consumer) = if value.op == Op::Put {
                (value.args[0], link)
            } else {
                let (&Op::Final(position), &[whole]) = (&value.op, &value.args[..]) else {
                    return None;
                };
                let Op::Loop(inner) = checked.values[whole].op else { return None };
                chain.extend(self.chain(inner, position)?);
                (checked.values[checked.scopes[inner].carried[position]].args[0], whole)
            };
        }
    }

    /// Whether `user` makes an array of its own from its arguments, and has done so before `consumer` runs in `scope`.
    fn reads_before(&self, user: ValueId, scope: ScopeId, consumer: ValueId) -> bool {
        let value = &self.checked.values[user];
        let inner = value.varies.iter().find(|&&other| other > scope);
        let done = inner.map_or(Some(user), |&inner| self.checked.scopes[inner].result);
        matches!(value.op, Op::Gather | Op::Elementwise(_) | Op::Reduce(_))
            && done.is_some_and(|done| done < consumer)
    }
}
