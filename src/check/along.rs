//! The rules for words that work along the top dimension, and for Futhark's own names.

use super::builder::Builder;
use super::typed::Typed;
use super::{Op, Requirement, Size};
use crate::diagnostic::{Code, Result};
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Binary, Operation, Reducer, Unary};
use crate::ops::Reduction;
use crate::words::promotion::Kind;
use crate::words::{Native, NativeKind};

impl Builder {
    /// `reduction` on values whose type suits it.
    pub fn fold(&mut self, reduction: Reduction, target: &Typed) -> Result<Typed> {
        self.require_rank(target, 1)?;
        let kind = target.kind.with(reduction.result(target.element()));
        self.typed(Op::Reduce(reduction), &[target.id], kind, target.replacing(1, []))
    }

    /// `total` on values of the widest type, with its result in the type of arithmetic.
    fn widely(
        &mut self,
        target: &Typed,
        total: impl FnOnce(&mut Self, &Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        let wide = self.convert(target, target.element().widest())?;
        let total = total(self, &wide)?;
        self.convert(&total, target.kind.arithmetic().element)
    }

    pub fn reduce(&mut self, reduction: Reduction, target: &Typed) -> Result<Typed> {
        self.require_rank(target, 1)?;
        match reduction {
            Reduction::Sum | Reduction::Product => {
                self.widely(target, |this, wide| this.fold(reduction, wide))
            }
            Reduction::NanMin if target.element().is_whole() => self.fold(Reduction::Min, target),
            Reduction::NanMax if target.element().is_whole() => self.fold(Reduction::Max, target),
            _ => self.picking(target, |this, target| this.fold(reduction, target)),
        }
    }

    /// The top length, which must not be 0.
    pub fn require_values(&mut self, target: &Typed) -> Result<Size> {
        let [top] = self.top(target)?;
        let requirement = Requirement {
            code: Code::Length,
            complaint: "has no result for a dimension of length 0",
        };
        self.require((Size::Known(1), Binary::Le, top.size), requirement, &[], target)?;
        Ok(top.size)
    }

    pub fn scan(&mut self, reducer: Reducer, target: &Typed) -> Result<Typed> {
        self.require_rank(target, 1)?;
        let scan = |this: &mut Self, values: &Typed| {
            this.view(Op::Scan(reducer), values, values.dims.clone())
        };
        if reducer.picks() {
            return self.picking(target, scan);
        }
        let kind = target.kind.arithmetic();
        let values = self.convert(target, if kind.element == C64 { C128 } else { kind.element })?;
        let totals = scan(self, &values)?;
        self.convert_to(&totals, kind)
    }

    /// `op` is [`Op::Sort`] or [`Op::ArgSort`].
    pub fn sort(&mut self, op: Op, target: &Typed) -> Result<Typed> {
        self.require_rank(target, 1)?;
        self.picking(target, |this, target| {
            let kind = if op == Op::ArgSort { target.kind.with(I64) } else { target.kind };
            this.typed(op, &[target.id], kind, target.dims.clone())
        })
    }

    pub fn quantile(&mut self, target: &Typed, share: &Typed) -> Result<Typed> {
        let length = self.require_values(target)?;
        self.require_order(target)?;
        self.require_order(share)?;
        if share.rank() > 0 {
            let error = self.refuse(Code::Rank, "needs a scalar", share);
            return Err(error
                .help("for several quantiles, write `[0.25, 0.75] MAP AS q x :quantile(q) RET`"));
        }
        let share = self.unary(Unary::Fraction, share, share.kind.with(F64))?;
        let last = self.size_op(Binary::Sub, length, Size::Known(1))?;
        let last = self.length(last);
        let place = self.binary(Binary::Mul, &share, &last)?;
        let (below, above) =
            (self.rounding(Unary::Floor, &place)?, self.rounding(Unary::Ceil, &place)?);
        let weight = self.binary(Binary::Sub, &place, &below)?;

        // One gather takes both neighbours, and the last value, which is NaN if any is.
        let (below, above) = (self.convert(&below, I64)?, self.convert(&above, I64)?);
        let positions = self.concat(&below, &above)?;
        let positions = self.concat(&positions, &last)?;
        let values = self.convert(target, target.element().computed_as())?;
        let sorted = self.sort(Op::Sort, &values)?;
        let picked = self.at(&sorted, &positions)?;
        let mut three = Vec::new();
        for position in 0..3i64 {
            let position = self.constant(position, true);
            let value = self.at(&picked, &position)?;
            three.push(self.convert(&value, F64)?);
        }
        let (low, high, last) = (&three[0], &three[1], &three[2]);

        // Weighting both ends cannot overflow, and keeps an infinite one.
        let one = self.constant(1.0, true);
        let rest = self.binary(Binary::Sub, &one, &weight)?;
        let (from_low, from_high) =
            (self.binary(Binary::Mul, low, &rest)?, self.binary(Binary::Mul, high, &weight)?);
        let between = self.binary(Binary::Add, &from_low, &from_high)?;
        let (is_exact, is_nan) =
            (self.binary(Binary::Eq, low, high)?, self.binary(Binary::Ne, last, last)?);
        let quantile = self.select(&is_exact, low, &between)?;
        let quantile = self.select(&is_nan, last, &quantile)?;
        Ok(self.convert_to(&quantile, target.kind.float())?.depending_on(&share))
    }

    pub fn sum_by(&mut self, target: &Typed, labels: &Typed, count: &Typed) -> Result<Typed> {
        let groups = self.new_dim(count, target)?;
        let target = match (target.rank(), labels.dims.first()) {
            (0, Some(top)) => self.spread(target, std::slice::from_ref(top))?,
            (0, None) => return Err(self.refuse(Code::Rank, "needs a vector of labels", labels)),
            _ => target.clone(),
        };
        let labels = self.one_per_slice(&target, labels, "label")?;
        let labels = self.positions(&labels, Binary::Label, groups.size)?;
        let sums = self.widely(&target, |this, wide| {
            this.typed(Op::SumBy, &[wide.id, labels.id], wide.kind, wide.replacing(1, [groups]))
        })?;
        Ok(sums.depending_on(&labels))
    }

    pub fn native(&mut self, Native { module, kind }: Native, target: &Typed) -> Result<Typed> {
        let (takes, rank, what) = match kind {
            NativeKind::Reduce(_) => (module, 1, "a vector"),
            NativeKind::Unary(_) => (module, 0, "a scalar"),
            NativeKind::From(from) => (from, 0, "a scalar"),
        };
        self.require_rank(target, rank)?;
        self.require_at_most(target, rank, what)?;
        if takes.is_integer() && !target.element().is_whole() {
            let error = self.refuse(
                Code::ElementType,
                format!("takes {takes}, not {}", target.element()),
                target,
            );
            return Err(error.help(format!("to truncate the values, cast with `:{takes}` first")));
        }
        let value = self.convert_to(target, Kind { element: takes, weak: false })?;
        let result = match kind {
            NativeKind::From(_) if takes.is_float() || module.is_float() => value,
            // Futhark extends the sign only from one signed type to another.
            NativeKind::From(_) if module.is_signed() => self.wrap(&value, module)?,
            NativeKind::From(_) => {
                let unsigned = [U8, U16, U32, U64][takes.size().ilog2() as usize];
                let bits = self.wrap(&value, unsigned)?;
                self.wrap(&bits, module)?
            }
            NativeKind::Unary(function) if module.is_float() => {
                self.unary(function, &value, value.kind.float())?
            }
            NativeKind::Unary(Unary::Abs) if !module.is_signed() => value,
            NativeKind::Unary(function) => self.wrapping(&value, |this, wide| {
                this.apply(Operation::Wrapping(function), &[wide])
            })?,
            NativeKind::Reduce(reduction) => self.native_reduce(reduction, &value, module)?,
        };
        self.convert(&result, module)
    }

    /// `operation` on the bits of an integer as an `i64`, cut back to the integer's type.
    fn wrapping(
        &mut self,
        value: &Typed,
        operation: impl FnOnce(&mut Self, &Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        let wide =
            if value.element() == U64 { self.wrap(value, I64)? } else { self.convert(value, I64)? };
        let result = operation(self, &wide)?;
        self.wrap(&result, value.element())
    }

    fn native_reduce(
        &mut self,
        reduction: Reduction,
        value: &Typed,
        module: ElementType,
    ) -> Result<Typed> {
        match reduction {
            Reduction::NanMin | Reduction::NanMax if module.is_whole() => {
                self.reduce(reduction, value)
            }
            _ if module.is_whole() => self.wrapping(value, |this, wide| this.fold(reduction, wide)),
            Reduction::WrappingSum => self.reduce(Reduction::Sum, value),
            Reduction::WrappingProduct => self.reduce(Reduction::Product, value),
            _ => {
                // With nothing but NaN, Futhark is left with the value that it starts from.
                let start =
                    if reduction == Reduction::NanMin { Reducer::Min } else { Reducer::Max };
                let (found, start) =
                    (self.reduce(reduction, value)?, self.constant(start.identity(module), false));
                let is_nan = self.binary(Binary::Ne, &found, &found)?;
                self.select(&is_nan, &start, &found)
            }
        }
    }
}
