//! Each reduction of the language in terms of [`Reducer`]s, whose kernels lift a value and merge two totals.

use crate::kernels::{ElementType, Reducer};

/// A way of reducing the top dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// An integer result that does not fit is a fault.
    Sum,
    Product,
    WrappingSum,
    WrappingProduct,
    Min,
    Max,
    NanMin,
    NanMax,
    ArgMin,
    ArgMax,
    /// Of `f64`. Equal values have that mean, and a mean that fits does not overflow on the way.
    Mean,
    NanMean,
}

/// The totals that a reduction keeps, and how they become its result. Each total is one [`Reducer`]'s, so
/// tiles, blocks, groups and sparse lines need know nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Monoid {
    /// One total, which is the result.
    Plain(Reducer),
    /// An integer total that wraps, and the same in floats. The result is at fault if the two differ.
    Checked(Reducer),
    /// An extreme, and then the first position that has it.
    PositionOf(Reducer),
    /// A sum over a count. Where that is in doubt, also a scaled sum and both extremes.
    Mean { skips_nan: bool },
}

impl Reduction {
    pub fn monoid(self, element: ElementType) -> Monoid {
        let exact = if element.is_whole() { Monoid::Checked } else { Monoid::Plain };
        match self {
            Self::Sum => exact(Reducer::Sum),
            Self::Product => exact(Reducer::Product),
            Self::WrappingSum => Monoid::Plain(Reducer::Sum),
            Self::WrappingProduct => Monoid::Plain(Reducer::Product),
            Self::Min => Monoid::Plain(Reducer::Min),
            Self::Max => Monoid::Plain(Reducer::Max),
            Self::NanMin => Monoid::Plain(Reducer::NanMin),
            Self::NanMax => Monoid::Plain(Reducer::NanMax),
            Self::ArgMin => Monoid::PositionOf(Reducer::Min),
            Self::ArgMax => Monoid::PositionOf(Reducer::Max),
            Self::Mean => Monoid::Mean { skips_nan: false },
            Self::NanMean => Monoid::Mean { skips_nan: true },
        }
    }

    /// The type of the result for values of type `element`.
    pub fn result(self, element: ElementType) -> ElementType {
        match self.monoid(element) {
            Monoid::PositionOf(_) => ElementType::I64,
            Monoid::Plain(_) | Monoid::Checked(_) | Monoid::Mean { .. } => element,
        }
    }
}

/// What a run of equal values, such as the gaps of a sparse line, adds to a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The value times their number.
    Multiple,
    /// The value to the power of their number.
    Power,
    /// The value once, however many there are.
    Once,
    /// The first one's position.
    First,
}

impl Repeat {
    pub fn of(reducer: Reducer) -> Self {
        match reducer {
            Reducer::Sum | Reducer::Dot | Reducer::Distance => Self::Multiple,
            Reducer::Product => Self::Power,
            Reducer::Min | Reducer::Max | Reducer::NanMin | Reducer::NanMax => Self::Once,
            Reducer::Position => Self::First,
        }
    }
}
