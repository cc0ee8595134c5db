//! The rules for `MAP`, and for stepping through several arrays together.

use smallvec::SmallVec;

use super::builder::Builder;
use super::names::Known;
use super::typed::{Dim, Typed};
use super::walk::Checker;
use super::{Op, ScopeId, ValueId};
use crate::diagnostic::{Result, Span};
use crate::ir::Block;
use crate::syntax::{Name, Spanned};

impl Checker<'_> {
    /// The `first` array, if any, and the named ones, with the top dimension that they share.
    pub fn stepped(
        &mut self,
        first: Option<Known>,
        names: &[Spanned<Name>],
    ) -> Result<Option<(Dim, Vec<Typed>)>> {
        let named = names.iter().map(|name| {
            let array = self.lookup(&name.value, name.span)?;
            Ok(array.map(|array| Typed { span: Some(name.span), ..array }))
        });
        let arrays =
            first.map(Ok).into_iter().chain(named).collect::<Result<Option<Vec<Typed>>>>()?;
        let Some([first, others @ ..]) = arrays.as_deref() else { return Ok(None) };
        let builder = &mut self.builder;
        let (mut top, mut arrays) = (builder.top::<1>(first)?, vec![first.clone()]);
        for other in others {
            let [own] = builder.top(other)?;
            if own.clashes_with(&top[0]) {
                let predicate = format!(
                    "cannot step through {} and {} together",
                    first.shape_text(),
                    other.shape_text()
                );
                return Err(builder
                    .mismatch(predicate, (first, other), [&top[0], &own], "")
                    .help("their top dimensions must agree"));
            }
            arrays.push(builder.conform(other, 0, &mut top)?);
        }
        let [top] = top;
        Ok(Some((top, arrays)))
    }

    pub fn map(
        &mut self,
        with: &[Spanned<Name>],
        body: &Block,
        target: Known,
        span: Span,
    ) -> Result<Known> {
        let (site, mark, results) =
            (self.builder.site.clone(), self.names.mark(), self.results.len());
        let stepped = self.stepped(Some(target), with);
        let Some((top, arrays)) = stepped.map_err(|error| self.errors.push(error)).ok().flatten()
        else {
            with.iter().for_each(|name| self.names.bind(&name.value, None));
            self.block(body, None);
            self.names.restore(mark);
            return Ok(None);
        };
        let scope = self.builder.open(true, top.size);
        let mut slices = self.builder.slices(scope, &arrays)?.into_iter();
        let slice = slices.next();
        with.iter().zip(slices).for_each(|(name, slice)| self.bind(&name.value, Some(slice)));
        self.auxiliary.push(top.clone());
        self.note(span, &slice);
        self.open_scopes += 1;
        let result = self.block(body, slice);
        self.open_scopes -= 1;
        self.auxiliary.pop();
        self.names.restore(mark);
        self.builder.site = site;
        for (_, value) in &mut self.results[results..] {
            *value = self.builder.close_map(scope, top.clone(), value)?;
        }
        let result =
            result.map(|result| self.builder.close_map(scope, top, &result)).transpose()?;
        self.builder.keep_together(scope);
        Ok(result)
    }
}

impl Builder {
    /// The slices of arrays whose top size is the length of `scope`.
    pub fn slices(&mut self, scope: ScopeId, arrays: &[Typed]) -> Result<Vec<Typed>> {
        arrays
            .iter()
            .map(|array| self.view(Op::Slice(scope), array, array.replacing(1, [])))
            .collect()
    }

    /// The arrays that a scope steps through.
    pub fn stepped_by(&self, scope: ScopeId) -> impl Iterator<Item = ValueId> {
        self.checked.scopes[scope].slices.iter().map(|&slice| self.value(slice).args[0])
    }

    fn close_map(&mut self, scope: ScopeId, top: Dim, body: &Typed) -> Result<Typed> {
        let args: SmallVec<[ValueId; 3]> =
            std::iter::once(body.id).chain(self.stepped_by(scope)).collect();
        self.typed(Op::Map(scope), &args, body.kind, body.replacing(0, [top]))
    }

    /// Makes the values that have just closed `scope` vary alike, since one `map` of Futhark's gives them all.
    fn keep_together(&mut self, scope: ScopeId) {
        let first = self.checked.scopes[scope].result.unwrap_or(self.checked.values.len());
        let results = &mut self.checked.values[first..];
        let mut varies: SmallVec<_> =
            results.iter().flat_map(|result| result.varies.clone()).collect();
        varies.sort_unstable();
        varies.dedup();
        results.iter_mut().for_each(|result| result.varies.clone_from(&varies));
    }

    /// `body` on each slice of `array`.
    pub fn map(
        &mut self,
        array: &Typed,
        body: impl FnOnce(&mut Self, &Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        let [top] = self.top(array)?;
        let scope = self.open(true, top.size);
        let slices = self.slices(scope, std::slice::from_ref(array))?;
        let result = body(self, &slices[0])?;
        self.close_map(scope, top, &result)
    }
}
