//! Every elementwise operation under one name.

use std::fmt;

use super::binary::select;
use super::cast::{cast, wrap};
use super::{Binary, Block, ElementType, Isa, Kernel, Plane, Reducer, Scalar, Unary, sort};

/// Something done to each element on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Unary(Unary),
    /// An integer function that keeps the low bits of a result that does not fit.
    Wrapping(Unary),
    Binary(Binary),
    /// Takes a condition and two values.
    Select,
    /// A `Select` between a careful and a quick way to the same result. The condition rarely holds, and the
    /// careful value has no faults, so it need not be computed where the condition is false.
    Refine,
    /// Two totals of a reducer as one.
    Merge(Reducer),
    /// An `i64` whose low 32 or 64 bits, read as unsigned, order as the value of that width sorts.
    SortKey,
    /// The value of this type that has a [`Operation::SortKey`].
    FromSortKey(ElementType),
    Cast(ElementType),
    /// A cast between integers that keeps the low bits.
    Wrap(ElementType),
}

impl Operation {
    /// `last` is the type of the last argument, here and in `kernel`.
    pub fn result(self, last: ElementType) -> ElementType {
        match self {
            Self::Unary(unary) | Self::Wrapping(unary) => unary.result(last),
            Self::Binary(Binary::Unwrapped) => ElementType::I64,
            Self::Binary(binary) => binary.result(last),
            Self::Select | Self::Refine | Self::Merge(_) => last,
            Self::SortKey => ElementType::I64,
            Self::Cast(to) | Self::Wrap(to) | Self::FromSortKey(to) => to,
        }
    }

    pub fn kernel(self, isa: Isa, last: ElementType) -> Kernel {
        match self {
            Self::Unary(unary) => unary.kernel(isa, last),
            Self::Wrapping(unary) => unary.wrapping(isa),
            Self::Binary(Binary::Unwrapped) => Binary::Unwrapped.kernel(isa, ElementType::I64),
            Self::Binary(binary) => binary.kernel(isa, last),
            Self::Select | Self::Refine => select(isa, last),
            Self::Merge(reducer) => reducer.merge(isa, last),
            Self::SortKey => sort::to_key(isa, last),
            Self::FromSortKey(to) => sort::from_key(isa, to),
            Self::Cast(to) => cast(isa, last, to),
            Self::Wrap(to) => wrap(isa, last, to),
        }
    }

    /// The result for single values, unless they are at fault. It has the bits that a tile gets.
    pub fn evaluate(self, isa: Isa, args: &[Scalar]) -> Option<Scalar> {
        let last = args.last()?.element();
        let mut result = Scalar::zero(self.result(last));
        let out = Plane { start: result.bytes_mut().as_mut_ptr(), row: 0, column: 1 };
        let nothing = Scalar::zero(last);
        let planes =
            [0, 1, 2].map(|k| Plane::vector(args.get(k).unwrap_or(&nothing).bytes().as_ptr()));
        // SAFETY: each plane is one scalar, which has room and alignment for any element type.
        let fault = unsafe { self.kernel(isa, last).run(&Block::new(1, 1, out, &planes)) };
        (!fault).then_some(result)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Unary(unary) | Self::Wrapping(unary) => format!("{unary:?}").to_lowercase(),
            Self::Binary(binary) => format!("{binary:?}").to_lowercase(),
            Self::Select => "select".into(),
            Self::Refine => "refine".into(),
            Self::Merge(reducer) => format!("{reducer:?}").to_lowercase(),
            Self::SortKey => "sort key".into(),
            Self::FromSortKey(_) => "value of sort key".into(),
            Self::Cast(_) => "cast".into(),
            Self::Wrap(_) => "wrap".into(),
        })
    }
}
