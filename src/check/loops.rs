//! The rules for `TIMES`, `FOLD`, `SCAN` and `UNTIL`.

use rustc_hash::FxHashSet;

use super::builder::WEAK_INTEGER;
use super::names::Known;
use super::typed::{Dim, Typed};
use super::walk::Checker;
use super::{Checked, Op, ScopeId, Size, ValueId};
use crate::array::Dims;
use crate::diagnostic::{Code, Error, Result, Span};
use crate::ir::{Loop, Rounds};
use crate::kernels::ElementType;
use crate::syntax::Name;
use crate::words::promotion::{self, Kind};

/// A value that a loop carries: the target, or a name.
struct Carried<'a> {
    name: Option<&'a Name>,
    /// As the program gives it, and with the type that the body has settled.
    given: Typed,
    start: Typed,
}

/// What one check of a loop's body leaves.
struct Round {
    ends: Vec<Typed>,
    until: Option<Typed>,
}

impl Checker<'_> {
    pub fn repeat(&mut self, words: &Loop, target: Known, span: Span) -> Result<Known> {
        let mut names = words.rebound();
        names.retain(|name| self.names.get(name).is_some());
        let results = self.results.len();
        let target = self.checked_loop(words, &names, target, span);
        if !matches!(target, Ok(Some(_))) {
            names.iter().for_each(|name| self.names.bind(name, None));
            self.results.truncate(results);
        }
        target
    }

    /// The dimension of the rounds, and the arrays that they step through.
    fn rounds(&mut self, words: &Loop, target: &Known) -> Result<Option<(Dim, Vec<Typed>)>> {
        let Rounds::Count(count) = &words.rounds else {
            return self.stepped(None, words.stepped());
        };
        let (Some(count), Some(target)) = (self.operand(count, target), target) else {
            return Ok(None);
        };
        Ok(Some((self.builder.new_dim(&count, target)?, Vec::new())))
    }

    fn checked_loop(
        &mut self,
        words: &Loop,
        names: &[&Name],
        target: Known,
        span: Span,
    ) -> Result<Known> {
        let (site, results) = (self.builder.site.clone(), self.results.len());
        let rounds =
            self.rounds(words, &target).map_err(|error| self.errors.push(error)).ok().flatten();
        let named = names.iter().map(|&name| Some((Some(name), self.names.get(name)?.clone()?)));
        let carried: Option<Vec<Carried<'_>>> =
            std::iter::once(target.map(|target| (None, target)))
                .chain(named)
                .map(|value| {
                    value.map(|(name, given)| Carried { name, start: given.clone(), given })
                })
                .collect();
        let (Some((rounds, stepped)), Some(mut carried)) = (rounds, carried) else {
            self.round(words, names, &mut std::iter::empty());
            return Ok(None);
        };

        // A weak value takes the type that a round gives it, and the round is checked again with that.
        let traced = self.trace.as_ref().map_or(0, |trace| trace.len());
        let mut growths = carried.len();
        let (scope, round) = loop {
            let builder = &mut self.builder;
            let scope = builder.open(false, rounds.size);
            let parameters = carried.iter().enumerate().map(|(k, Carried { start, .. })| {
                builder.view(Op::Carried(scope, k), start, start.dims.clone())
            });
            let mut parameters = parameters.collect::<Result<Vec<_>>>()?;
            parameters.extend(builder.slices(scope, &stepped)?);
            self.note(span, &Some(parameters[0].clone()));
            let Some(round) = self.round(words, names, &mut parameters.into_iter()) else {
                return Ok(None);
            };
            self.builder.site = site.clone();
            if !self.widen(&mut carried, &round.ends, &mut growths)? {
                break (scope, round);
            }
            self.trace.iter_mut().for_each(|trace| trace.truncate(traced));
            self.results.truncate(results);
        };

        let ends = carried.iter().zip(&round.ends).map(|(carried, end)| self.carry(carried, end));
        let ends = ends.collect::<Result<Vec<Typed>>>()?;
        let mut collected: Vec<Typed> =
            self.results[results..].iter().map(|result| result.1.clone()).collect();
        let is_scan = matches!(words.rounds, Rounds::Scan(_));
        collected.extend(is_scan.then(|| ends[0].clone()));
        let until =
            round.until.map(|until| self.condition(&until, !collected.is_empty())).transpose()?;
        let (finals, mut collected) = self.close_loop(scope, rounds, &ends, &collected, until)?;

        let target = if is_scan { collected.pop() } else { Some(finals[0].clone()) };
        self.results[results..].iter_mut().zip(collected).for_each(|(result, all)| result.1 = all);
        names
            .iter()
            .zip(&finals[1..])
            .for_each(|(name, value)| self.bind(name, Some(value.clone())));
        Ok(target)
    }

    /// Checks the body, and returns what it leaves of the target and the `names`. Its `parameters` are those, and
    /// then the slices.
    fn round(
        &mut self,
        words: &Loop,
        names: &[&Name],
        parameters: &mut dyn Iterator<Item = Typed>,
    ) -> Option<Round> {
        let (mark, target) = (self.names.mark(), parameters.next());
        let stepped = words.stepped().iter().map(|name| &name.value);
        names.iter().copied().chain(stepped).for_each(|name| self.bind(name, parameters.next()));
        self.open_scopes += 1;
        let target = self.block(&words.body, target);
        let until = words.until.as_ref().map(|until| self.operand(until, &target));
        self.open_scopes -= 1;
        let ends: Option<Vec<Typed>> = std::iter::once(target)
            .chain(names.iter().map(|name| self.names.get(name)?.clone()))
            .collect();
        self.names.restore(mark);
        Some(Round { ends: ends?, until: until.map_or(Some(None), |until| until.map(Some))? })
    }

    /// Gives each weak start the element type of its end, and each weak scalar its shape too. Returns whether any
    /// changed. A shape may pass from one carried value to the next, so shapes may grow once for each of them.
    fn widen(
        &mut self,
        carried: &mut [Carried<'_>],
        ends: &[Typed],
        growths: &mut usize,
    ) -> Result<bool> {
        let (mut has_changed, mut has_grown) = (false, false);
        for (Carried { given, start, .. }, end) in carried.iter_mut().zip(ends) {
            let kind =
                if start.kind.weak { promotion::common(start.kind, end.kind) } else { start.kind };
            let grows =
                given.kind.weak && given.rank() == 0 && end.rank() > start.rank() && *growths > 0;
            if grows {
                let scalar = self.builder.convert_to(given, kind)?;
                *start = self.builder.spread(&scalar, &end.dims)?;
            }
            (has_changed, has_grown) =
                (has_changed || grows || kind != start.kind, has_grown || grows);
            *start = self.builder.convert_to(start, kind)?;
        }
        *growths -= usize::from(has_grown);
        Ok(has_changed)
    }

    /// `end` in the type of the start, which it must already have or, being weak, take.
    fn carry(
        &mut self,
        Carried { name, given, start }: &Carried<'_>,
        end: &Typed,
    ) -> Result<Typed> {
        let element = if end.kind.weak {
            promotion::common(start.kind, end.kind).element
        } else {
            end.element()
        };
        let same_shape = start.rank() == end.rank()
            && !start.dims.iter().zip(&end.dims).any(|(a, b)| a.clashes_with(b));
        if element == start.element() && same_shape {
            let end = self.builder.convert(end, element)?;
            let id = self.builder.conform(&end, 0, &mut start.dims.clone())?.id;
            return Ok(Typed { id, ..start.clone() });
        }
        let help = if same_shape {
            format!("cast it with `:{element}` before the loop")
        } else if given.rank() == 0 && !given.kind.weak {
            "start from a plain number such as `0`, which takes the shape of the body, or `:repeat` it".into()
        } else if end.rank() < start.rank() {
            "give it a name of its own, which need not be carried: `AS v :sum AS total v`".into()
        } else {
            "to keep each round's value, write `OUT name` in the loop, or use `SCAN`. To fill an array, start it at its full length and `:put` into it".into()
        };
        let what = name.map_or("the target".into(), |name| format!("`{name}`"));
        let kept = if same_shape { "type" } else { "shape" };
        let (predicate, remark) = (
            format!("must keep the {kept} of {what}"),
            format!("a round turns {start} into {end}"),
        );
        Err(self.builder.site.error(Code::Carried, predicate, remark).help(help))
    }

    fn condition(&mut self, until: &Typed, collects: bool) -> Result<ValueId> {
        let span = until.span.unwrap_or(self.builder.site.span());
        if until.rank() > 0 {
            let error = Error::new(Code::Rank, "`UNTIL` needs a scalar condition")
                .label(span, format!("this is {until}"));
            return Err(error.help("reduce it with `:all` or `:any`, or put the loop inside a `MAP`, where each slice stops on its own"));
        }
        if collects && self.open_scopes > 0 {
            let predicate = "cannot both collect and stop early inside another scope";
            return Err(self
                .builder
                .site
                .error(Code::Ragged, predicate, "this keeps a value for each round")
                .label(span, "the number of rounds would differ")
                .help("close it with `RET`, and keep finished values as they are with `:select`"));
        }
        Ok(self.builder.convert(until, ElementType::Bool)?.id)
    }

    /// Adds the loop, and returns its final values and what it has collected.
    fn close_loop(
        &mut self,
        scope: ScopeId,
        mut rounds: Dim,
        ends: &[Typed],
        collected: &[Typed],
        until: Option<ValueId>,
    ) -> Result<(Vec<Typed>, Vec<Typed>)> {
        let builder = &mut self.builder;
        let own = &mut builder.checked.scopes[scope];
        let ids = |values: &[Typed]| values.iter().map(|value| value.id).collect();
        (own.next, own.collected, own.until) = (ids(ends), ids(collected), until);
        let own = &builder.checked.scopes[scope];
        let starts = own.carried.iter().map(|&carried| builder.value(carried).args[0]);
        let given = own.next.iter().chain(&own.collected).copied().chain(until);
        let args: Vec<ValueId> = starts.chain(builder.stepped_by(scope)).chain(given).collect();
        let whole = [builder.add(Op::Loop(scope), &args, ElementType::Bool, Dims::new())];

        let mut result =
            |op: Op, kind: Kind, dims: Dims<Dim>| builder.typed(op, &whole, kind, dims);
        let finals = ends
            .iter()
            .enumerate()
            .map(|(k, end)| result(Op::Final(k), end.kind, end.dims.clone()));
        let finals = finals.collect::<Result<_>>()?;
        if until.is_some() && !collected.is_empty() {
            let size = Size::Of(result(Op::Rounds, WEAK_INTEGER, Dims::new())?.id);
            rounds = Dim { size, name: None, ..rounds };
        }
        let collected = collected.iter().enumerate().map(|(k, value)| {
            result(Op::Collected(k), value.kind, value.replacing(0, [rounds.clone()]))
        });
        Ok((finals, collected.collect::<Result<_>>()?))
    }
}

impl Checked {
    /// Marks the loops whose condition depends on a slice. That may be by way of a later round of an outer loop,
    /// so it is known only at the end.
    pub(super) fn find_loops_that_stop_apart(&mut self) {
        for scope in 0..self.scopes.len() {
            self.scopes[scope].stops_apart = self.stops_apart(scope);
        }
    }

    fn stops_apart(&self, scope: ScopeId) -> bool {
        let Some(whole) = self.scopes[scope].result else { return false };
        let is_map_around = |&other: &ScopeId| {
            let own = &self.scopes[other];
            own.is_map && own.result.is_none_or(|closed| other < scope && closed > whole)
        };
        let (mut pending, mut seen) =
            (Vec::from_iter(self.scopes[scope].until), FxHashSet::default());
        while let Some(id) = pending.pop() {
            let value = &self.values[id];
            if value.varies.iter().any(is_map_around) {
                return true;
            }
            if !value.varies.is_empty() && seen.insert(id) {
                pending.extend(&value.args);
                if let Op::Carried(other, k) = value.op {
                    pending.extend(self.scopes[other].next.get(k));
                }
            }
        }
        false
    }
}
