//! The rules for casts and for words that work on each element.

use super::builder::Builder;
use super::typed::{Dim, Typed};
use crate::array::Dims;
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Binary, Operation, Scalar, Unary, next_cast};
use crate::words::promotion::{self, Kind};

impl Builder {
    /// `operation` on arguments whose types suit it, once their shapes are made to agree.
    pub fn apply(&mut self, operation: Operation, args: &[&Typed]) -> Result<Typed> {
        let longest = (0..args.len()).rev().max_by_key(|&k| args[k].rank()).unwrap_or(0);
        let mut dims = args[longest].dims.clone();
        let mut ids: Dims<_> = Dims::new();
        for (k, arg) in args.iter().enumerate() {
            let first = dims.len() - arg.rank();
            if let Some((wanted, own)) =
                dims[first..].iter().zip(&arg.dims).find(|(wanted, own)| wanted.clashes_with(own))
            {
                return Err(self.disagreement(
                    args[longest.min(k)],
                    args[longest.max(k)],
                    [wanted, own],
                ));
            }
            ids.push(if k == longest {
                arg.id
            } else {
                self.conform(arg, 0, &mut dims[first..])?.id
            });
        }
        let id = self.elementwise(operation, &ids, dims.iter().map(|dim| dim.size).collect())?;
        let kind =
            Kind { element: self.value(id).element, weak: args.iter().all(|arg| arg.kind.weak) };
        Ok(Typed { id, dims, kind, span: if let [only] = args { only.span } else { None } })
    }

    fn disagreement(&self, a: &Typed, b: &Typed, clash: [&Dim; 2]) -> Error {
        let (long, short) = if a.rank() >= b.rank() { (a, b) } else { (b, a) };
        let fits = |long: &[Dim]| long.iter().zip(&short.dims).all(|(x, y)| !x.clashes_with(y));
        let word = self.site.word();
        let help = if short
            .dims
            .iter()
            .chain(&long.dims)
            .any(|dim| dim.size == super::Size::Known(1))
        {
            Some(
                "a length of 1 never stretches: drop that dimension, as `:at(0)` does at the top"
                    .into(),
            )
        } else if short.rank() < long.rank() && fits(&long.dims) {
            let name = self.value(short.id).name.clone().or(self.uncast_name(short));
            let naming = if name.is_none() { "name the shorter one with `AS v` and " } else { "" };
            let (name, top) = (name.unwrap_or("v".into()), long.dims[0].written());
            Some(format!(
                "to step through {top} in both, {naming}write `MAP({name}) {word}({name}) RET`"
            ))
        } else if short.rank() == 2
            && long.rank() == 2
            && fits(&[long.dims[1].clone(), long.dims[0].clone()])
        {
            Some("one side is the transpose of the other: `SWAP` it".into())
        } else if clash.iter().all(|dim| dim.name.is_some()) {
            Some("dimensions with different names never match. If they are the same, rename one with `AS [name]`".into())
        } else {
            None
        };
        let remark =
            if b.rank() < a.rank() { ", and lines up with the bottom of the stack" } else { "" };
        self.mismatch(
            format!("cannot combine {} with {}", a.shape_text(), b.shape_text()),
            (a, b),
            clash,
            remark,
        )
        .maybe_help(help)
    }

    /// The name of the value that `value` is a cast of.
    fn uncast_name(&self, value: &Typed) -> Option<crate::syntax::Name> {
        let value = self.value(value.id);
        matches!(value.op, super::Op::Elementwise(Operation::Cast(_)))
            .then(|| self.value(value.args[0]).name.clone())?
    }

    /// `value` with another element type. It stays weak if it was.
    pub fn convert(&mut self, value: &Typed, to: ElementType) -> Result<Typed> {
        let from = value.element();
        let next = match to {
            _ if from == to => return Ok(value.clone()),
            Bool if from.is_half() => F32,
            Bool => {
                let zero = self.constant(Scalar::zero(from), true);
                return Ok(Typed {
                    span: value.span,
                    ..self.apply(Operation::Binary(Binary::Ne), &[value, &zero])?
                });
            }
            _ if from.is_complex() && !to.is_complex() => {
                let error = self.refuse(
                    Code::ElementType,
                    format!("cannot turn a complex number into {to}"),
                    value,
                );
                return Err(error.help("take `:re` or `:abs` first"));
            }
            _ => next_cast(from, to),
        };
        let step = self.apply(Operation::Cast(next), &[value])?;
        self.convert(&step, to)
    }

    /// `value` as exactly `kind`.
    pub fn convert_to(&mut self, value: &Typed, kind: Kind) -> Result<Typed> {
        Ok(Typed { kind, ..self.convert(value, kind.element)? })
    }

    /// An integer with the low bits of `value`.
    pub fn wrap(&mut self, value: &Typed, to: ElementType) -> Result<Typed> {
        if value.element() == to {
            Ok(value.clone())
        } else {
            self.apply(Operation::Wrap(to), &[value])
        }
    }

    pub fn require_order(&self, value: &Typed) -> Result<()> {
        if !value.element().is_complex() {
            return Ok(());
        }
        Err(self
            .refuse(Code::ElementType, "needs an order, and complex numbers have none", value)
            .help("take `:re` or `:abs` first"))
    }

    /// `pick` on values of a type that can be compared, with the result in their own type.
    pub fn picking(
        &mut self,
        value: &Typed,
        pick: impl FnOnce(&mut Self, &Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        self.require_order(value)?;
        if !value.element().is_half() {
            return pick(self, value);
        }
        let single = self.convert(value, F32)?;
        let picked = pick(self, &single)?;
        if picked.element() == F32 { self.convert(&picked, value.element()) } else { Ok(picked) }
    }

    pub fn unary(&mut self, function: Unary, target: &Typed, kind: Kind) -> Result<Typed> {
        let target = self.convert_to(target, kind)?;
        self.apply(Operation::Unary(function), &[&target])
    }

    pub fn rounding(&mut self, function: Unary, target: &Typed) -> Result<Typed> {
        self.picking(target, |this, target| match target.element().is_float() {
            true => this.unary(function, target, target.kind),
            false => Ok(target.clone()),
        })
    }

    /// Integers rounded to a multiple of `10^tens`. For any other target, `otherwise`.
    pub fn round_whole(
        &mut self,
        target: &Typed,
        tens: &Typed,
        otherwise: &Typed,
    ) -> Result<Typed> {
        let element = match target.element() {
            U64 => U64,
            other if other.is_whole() => I64,
            _ => return Ok(otherwise.clone()),
        };
        let rounded = self.binary_in(element, Binary::RoundWhole, target, tens)?;
        Ok(Typed { kind: target.kind.with(element), ..rounded })
    }

    pub fn part(&mut self, function: Unary, target: &Typed) -> Result<Typed> {
        match function {
            _ if target.element().is_complex() => self.unary(function, target, target.kind),
            Unary::Im => {
                let zero = self.constant(Scalar::zero(target.element()), target.kind.weak);
                self.spread(&zero, &target.dims)
            }
            _ => Ok(target.clone()),
        }
    }

    pub fn binary(&mut self, function: Binary, a: &Typed, b: &Typed) -> Result<Typed> {
        if matches!(
            function,
            Binary::Mod | Binary::Minimum | Binary::Maximum | Binary::Lt | Binary::Le
        ) {
            self.require_order(a)?;
            self.require_order(b)?;
        }
        let kind = match function {
            _ if function.compares() => return self.compare(function, a, b),
            Binary::Minimum | Binary::Maximum => promotion::common(a.kind, b.kind),
            Binary::Div | Binary::Pow => promotion::arithmetic(a.kind, b.kind).float(),
            _ => promotion::arithmetic(a.kind, b.kind),
        };
        let result = self.binary_in(kind.element.computed_as(), function, a, b)?;
        self.convert_to(&result, kind)
    }

    pub fn binary_in(
        &mut self,
        element: ElementType,
        function: Binary,
        a: &Typed,
        b: &Typed,
    ) -> Result<Typed> {
        let (a, b) = (self.convert(a, element)?, self.convert(b, element)?);
        self.apply(Operation::Binary(function), &[&a, &b])
    }

    fn compare(&mut self, relation: Binary, a: &Typed, b: &Typed) -> Result<Typed> {
        let fits = |value: &Typed, other: &Typed| {
            let constant =
                self.constant_of(value.id).filter(|constant| constant.element().is_whole());
            other.element().is_integer()
                && constant
                    .and_then(|constant| Scalar::new(other.element(), constant.number()))
                    .is_some()
        };
        let is_strong_integer = |value: &Typed| value.element().is_integer() && !value.kind.weak;
        let element = match promotion::arithmetic(a.kind, b.kind).element {
            // An `f32` would round the integer.
            F32 if is_strong_integer(a) || is_strong_integer(b) => F64,
            I64 if a.element() == b.element() || fits(b, a) => a.element(),
            I64 if fits(a, b) => b.element(),
            I64 if a.element() == U64 || b.element() == U64 => U64,
            element => element,
        };
        let signed = [a, b].iter().position(|side| side.element().is_signed());
        let Some(side) = signed.filter(|_| element == U64) else {
            return self.binary_in(element, relation, a, b);
        };
        // No type holds both sides, but a negative side settles the matter alone.
        let mut sides = [a.clone(), b.clone()];
        let zero = self.constant(0i64, true);
        let is_negative = self.compare(Binary::Lt, &sides[side], &zero)?;
        sides[side] = self.wrap(&sides[side], U64)?;
        let otherwise = self.binary_in(U64, relation, &sides[0], &sides[1])?;
        let settled =
            self.constant(relation == Binary::Ne || (relation != Binary::Eq && side == 0), true);
        self.select(&is_negative, &settled, &otherwise)
    }

    pub fn select(&mut self, condition: &Typed, yes: &Typed, no: &Typed) -> Result<Typed> {
        let element = promotion::common(yes.kind, no.kind).element;
        let args = [
            self.convert(condition, Bool)?,
            self.convert(yes, element)?,
            self.convert(no, element)?,
        ];
        self.apply(Operation::Select, &args.each_ref())
    }
}
