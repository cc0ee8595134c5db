//! The rules for `TIMES` and `UNTIL`.

use rustc_hash::FxHashSet;

use super::names::Known;
use super::typed::Typed;
use super::walk::Checker;
use super::{Op, ScopeId, ValueId};
use crate::array::Dims;
use crate::diagnostic::{Code, Error, Result, Site, Span};
use crate::ir::{self, Block};
use crate::kernels::ElementType;
use crate::syntax::{Name, Spanned};
use crate::words::promotion;

/// A loop as the tree has it.
pub struct Loop<'a> {
    pub count: &'a Spanned<Block>,
    pub body: &'a Block,
    pub until: Option<&'a Spanned<Block>>,
    pub span: Span,
}

impl Checker<'_> {
    pub fn repeat(&mut self, words: &Loop<'_>, target: Known, site: &Site) -> Result<Known> {
        let count = self.operand(words.count, &target);
        let names: Vec<&Name> = ir::rebound(words.body)
            .into_iter()
            .filter(|name| self.names.get(name).is_some())
            .collect();
        let starts: Option<Vec<Typed>> = std::iter::once(target)
            .chain(names.iter().map(|name| self.names.get(name)?.clone()))
            .collect();
        let (Some(count), Some(mut starts)) = (count, starts) else {
            names.iter().for_each(|name| self.names.bind(name, None));
            self.round(words, &names, &mut std::iter::empty());
            return Ok(None);
        };
        self.builder.site = site.clone();
        let rounds = self.builder.new_dim(&count, &starts[0])?.size;
        let traced = self.trace.as_ref().map_or(0, |trace| trace.len());
        // A weak value takes the type that a round gives it, and the round is checked again with that.
        let (scope, ends, until) = loop {
            let scope = self.builder.open(false, rounds);
            let carried = starts.iter().enumerate().map(|(k, start)| {
                self.builder.view(Op::Carried(scope, k), start, start.dims.clone())
            });
            let carried = carried.collect::<Result<Vec<_>>>()?;
            self.note(words.span, &Some(carried[0].clone()));
            let Some((ends, until)) = self.round(words, &names, &mut carried.into_iter()) else {
                names.iter().for_each(|name| self.names.bind(name, None));
                return Ok(None);
            };
            self.builder.site = site.clone();
            let mut is_settled = true;
            for (start, end) in starts.iter_mut().zip(&ends) {
                let kind = promotion::common(start.kind, end.kind);
                if start.kind.weak && kind != start.kind {
                    (*start, is_settled) = (self.builder.convert_to(start, kind)?, false);
                }
            }
            if is_settled {
                break (scope, ends, until);
            }
            self.trace.iter_mut().for_each(|trace| trace.truncate(traced));
        };

        let mut next = Vec::new();
        for (k, (start, end)) in starts.iter().zip(&ends).enumerate() {
            let what = k.checked_sub(1).map_or("the target".into(), |k| format!("`{}`", names[k]));
            next.push(
                self.carry(start, end, &what)
                    .inspect_err(|_| names.iter().for_each(|name| self.names.bind(name, None)))?,
            );
        }
        let until = until.map(|until| self.condition(scope, &until)).transpose()?;
        let args: Vec<ValueId> =
            starts.iter().map(|start| start.id).chain(next.iter().copied()).chain(until).collect();
        (self.builder.checked.scopes[scope].next, self.builder.checked.scopes[scope].until) =
            (next, until);
        let whole = self.builder.add(Op::Loop(scope), &args, ElementType::Bool, Dims::new());
        let mut finals = Vec::new();
        for (k, start) in starts.iter().enumerate() {
            finals.push(self.builder.typed(
                Op::Final(k),
                &[whole],
                start.kind,
                start.dims.clone(),
            )?);
        }
        for (name, value) in names.iter().zip(finals.drain(1..)) {
            self.bind(name, Some(value));
        }
        Ok(finals.pop())
    }

    /// Checks the body from the `carried` target and names, and returns what it leaves of them.
    fn round(
        &mut self,
        words: &Loop<'_>,
        names: &[&Name],
        carried: &mut dyn Iterator<Item = Typed>,
    ) -> Option<(Vec<Typed>, Option<Typed>)> {
        let mark = self.names.mark();
        let target = carried.next();
        names.iter().for_each(|name| self.bind(name, carried.next()));
        let target = self.block(words.body, target);
        let until = words.until.map(|until| self.operand(until, &target));
        let ends: Option<Vec<Typed>> = std::iter::once(target)
            .chain(names.iter().map(|name| self.names.get(name)?.clone()))
            .collect();
        self.names.restore(mark);
        Some((ends?, until.map_or(Some(None), |until| until.map(Some))?))
    }

    /// `end` in the type of `start`, which it must already have or, being weak, take.
    fn carry(&mut self, start: &Typed, end: &Typed, what: &str) -> Result<ValueId> {
        let element = if end.kind.weak {
            promotion::common(start.kind, end.kind).element
        } else {
            end.element()
        };
        let same_shape = start.rank() == end.rank()
            && !start.dims.iter().zip(&end.dims).any(|(a, b)| a.clashes_with(b));
        if element != start.element() || !same_shape {
            let error = self.builder.site.error(
                Code::Carried,
                format!("must keep the type of {what}"),
                format!("a round turns {start} into {end}"),
            );
            return Err(error.maybe_help(
                same_shape.then(|| format!("cast it with `:{element}` before the loop")),
            ));
        }
        let end = self.builder.convert(end, element)?;
        Ok(self.builder.conform(&end, 0, &mut start.dims.clone())?.id)
    }

    fn condition(&mut self, scope: ScopeId, until: &Typed) -> Result<ValueId> {
        let span = until.span.unwrap_or(self.builder.site.span());
        if until.rank() > 0 {
            let error = Error::new(Code::Rank, "`UNTIL` needs a scalar condition")
                .label(span, format!("this is {until}"));
            return Err(error.help("reduce it with `:all` or `:any`"));
        }
        self.conditions.push((scope, span));
        Ok(self.builder.convert(until, ElementType::Bool)?.id)
    }

    /// Reports each condition that depends on a slice. That may be by way of a later round of an
    /// outer loop, so it is known only at the end.
    pub fn check_conditions(&mut self) {
        let checked = &self.builder.checked;
        for &(scope, span) in &self.conditions {
            let Some(whole) = checked.scopes[scope].result else { continue };
            let around = |other: ScopeId| {
                checked.scopes[other].result.is_none_or(|closed| other < scope && closed > whole)
            };
            let (mut pending, mut seen) =
                (Vec::from_iter(checked.scopes[scope].until), FxHashSet::default());
            while let Some(id) = pending.pop() {
                let value = &checked.values[id];
                if value.varies.iter().any(|&other| checked.scopes[other].is_map && around(other)) {
                    let error = Error::new(
                        Code::Ragged,
                        "`UNTIL` cannot take a condition that depends on the slice of a `MAP`",
                    );
                    self.errors.push(error.label(span, "this may differ between slices").help(
                        "put the `MAP` inside the loop, and stop when `:all` slices are done",
                    ));
                    break;
                }
                if !value.varies.is_empty() && seen.insert(id) {
                    pending.extend(&value.args);
                    if let Op::Carried(other, k) = value.op {
                        pending.extend(checked.scopes[other].next.get(k));
                    }
                }
            }
        }
    }
}
