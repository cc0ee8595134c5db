//! The ways in which a reduction combines values, written once for every loop that uses them.

use std::hint::select_unpredictable as pick;

use fearless_simd::Simd;
use num_complex::{Complex32, Complex64};

use super::ElementType::{self, *};
use super::elementwise::map;
use super::fold::Fold;
use super::groups::{Scatter, Segments};
use super::math::{double, single};
use super::{Element, Isa, Kernel, Number, Scalar};

/// How the values along some dimensions become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Product,
    Min,
    Max,
    NanMin,
    NanMax,
    /// The sum of `a b`.
    Dot,
    /// The sum of `(a - b)²`.
    Distance,
    /// The first position at which `a` equals `b`, or both are NaN.
    Position,
}

/// The smaller value, or NaN if there is one.
#[inline(always)]
#[allow(clippy::eq_op)]
pub(super) fn smaller<T: PartialOrd + Copy>(a: T, b: T) -> T {
    pick((b < a) | (b != b), b, a)
}

/// The larger value, or NaN if there is one.
#[inline(always)]
#[allow(clippy::eq_op)]
pub(super) fn larger<T: PartialOrd + Copy>(a: T, b: T) -> T {
    pick((b > a) | (b != b), b, a)
}

/// A reduction of values `A` to a total `T`.
pub(super) trait Combine<A, T>: Copy + Sync + 'static {
    fn identity(self) -> T;
    /// Adds the values at `position` to a total. A reduction of one argument ignores `b`.
    fn step(self, total: T, a: A, b: A, position: i64) -> T;
    fn merge(self, left: T, right: T) -> T;
}

impl<A, T, I, F, M> Combine<A, T> for (I, F, M)
where
    I: Fn() -> T + Copy + Sync + 'static,
    F: Fn(T, A, A, i64) -> T + Copy + Sync + 'static,
    M: Fn(T, T) -> T + Copy + Sync + 'static,
{
    #[inline(always)]
    fn identity(self) -> T {
        self.0()
    }

    #[inline(always)]
    fn step(self, total: T, a: A, b: A, position: i64) -> T {
        self.1(total, a, b, position)
    }

    #[inline(always)]
    fn merge(self, left: T, right: T) -> T {
        self.2(left, right)
    }
}

/// A loop that can be compiled around any [`Combine`].
pub(super) trait Driver {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel;
}

struct Pairwise;

impl Driver for Pairwise {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel {
        map!(simd, |a, b: T| combine.merge(a, b))
    }
}

/// The kernel that converts each value with `$lift` and combines totals with `$merge`.
macro_rules! monoid {
    ($D:ident, $simd:ident, $A:ty => $T:ty, $identity:expr, $lift:expr, $merge:expr) => {
        $D::kernel::<_, $A, $T, false>(
            $simd,
            (
                || $identity,
                #[inline(always)]
                |total: $T, a: $A, _: $A, _: i64| $merge(total, $lift(a)),
                $merge,
            ),
        )
    };
}

impl Reducer {
    /// The reducer that combines this one's partial results.
    pub fn of_parts(self) -> Self {
        match self {
            Self::Dot | Self::Distance => Self::Sum,
            Self::Position => Self::Min,
            Self::Sum | Self::Product | Self::Min | Self::Max | Self::NanMin | Self::NanMax => self,
        }
    }

    /// Whether a total is always one of the values.
    pub fn picks(self) -> bool {
        match self {
            Self::Min | Self::Max | Self::NanMin | Self::NanMax => true,
            Self::Sum | Self::Product | Self::Dot | Self::Distance | Self::Position => false,
        }
    }

    /// The type in which a running total of `element`s is kept.
    pub fn running_type(self, element: ElementType) -> ElementType {
        if self.picks() { element } else { element.widest() }
    }

    /// The result for no values at all.
    pub fn identity(self, total: ElementType) -> Scalar {
        let bound = |float: f64, whole: fn((i128, i128)) -> i128| {
            total.range().map_or(Number::Float(float), |range| Number::Whole(whole(range)))
        };
        let number = match self {
            Self::Min | Self::Position => bound(f64::INFINITY, |range| range.1),
            Self::Max => bound(f64::NEG_INFINITY, |range| range.0),
            Self::NanMin | Self::NanMax => Number::Float(f64::NAN),
            Self::Product => Number::Whole(1),
            Self::Sum | Self::Dot | Self::Distance => Number::Whole(0),
        };
        Scalar::new(total, number).expect("a type holds its own bounds")
    }

    /// The kernel that adds a block to the totals in `out`, whose stride is 0 along what is reduced.
    /// It is fast if column strides are otherwise 1. `parameter` is the position of the first value.
    pub fn fold(self, isa: Isa, element: ElementType, total: ElementType) -> Kernel {
        with_isa!(isa, simd => match self {
            _ if self.of_parts() != self => self.of_pairs(simd, element, total),
            _ if element != total || (self == Self::Sum && matches!(total, I16 | I32)) => widening_sum(simd, element, total),
            _ => self.of_one_type::<_, Fold>(simd, element),
        })
    }

    /// The kernel that adds each value to the total that lies `parameter` times its label past its
    /// place in `out`. The labels are the second argument, and every one must lead to a valid total.
    pub fn scatter(self, isa: Isa, element: ElementType, label: ElementType) -> Kernel {
        with_isa!(isa, simd => for_types!(label, L => {
            self.of_one_type::<_, Scatter<L>>(simd, element)
        }, I64 i64, U32 u32))
    }

    /// The kernel that reduces runs of its first argument. The second holds `i64` positions: where the
    /// run for each column starts, and then where the last ends. They must not fall, and be valid.
    pub fn segments(self, isa: Isa, element: ElementType) -> Kernel {
        with_isa!(isa, simd => self.of_one_type::<_, Segments>(simd, element))
    }

    /// The kernel that merges two totals, element by element. Its strides are as for a [`Binary`](super::Binary).
    pub fn merge(self, isa: Isa, element: ElementType) -> Kernel {
        with_isa!(isa, simd => self.of_one_type::<_, Pairwise>(simd, element))
    }

    #[allow(clippy::redundant_closure_call)]
    pub(super) fn of_one_type<S: Simd, D: Driver>(self, simd: S, element: ElementType) -> Kernel {
        use std::convert::identity as same;
        use std::ops::{Add, Mul};
        match (self, element) {
            (Self::Sum, I64) => monoid!(D, simd, i64 => i64, 0, same, i64::wrapping_add),
            (Self::Sum, F64) => monoid!(D, simd, f64 => f64, 0.0, same, <f64 as Add>::add),
            (Self::Sum, _) => {
                monoid!(D, simd, Complex64 => Complex64, Complex64::ZERO, same, <Complex64 as Add>::add)
            }
            (Self::Product, I64) => monoid!(D, simd, i64 => i64, 1, same, i64::wrapping_mul),
            (Self::Product, F64) => monoid!(D, simd, f64 => f64, 1.0, same, <f64 as Mul>::mul),
            (Self::Product, _) => {
                monoid!(D, simd, Complex64 => Complex64, Complex64::ONE, same, <Complex64 as Mul>::mul)
            }
            (Self::NanMin, _) => {
                for_float!(element, T => monoid!(D, simd, T => T, T::NAN, same, |a: T, b: T| pick(b.is_nan(), a, if a < b { a } else { b })))
            }
            (Self::NanMax, _) => {
                for_float!(element, T => monoid!(D, simd, T => T, T::NAN, same, |a: T, b: T| pick(b.is_nan(), a, if a > b { a } else { b })))
            }
            (Self::Min, Bool) => monoid!(D, simd, u8 => u8, 1, same, smaller::<u8>),
            // Infinity saturates to an integer type's bound.
            (Self::Min, _) => {
                for_real!(element, T => monoid!(D, simd, T => T, f32::INFINITY as T, same, smaller::<T>))
            }
            (Self::Max, _) => {
                for_real!(element, T => monoid!(D, simd, T => T, f32::NEG_INFINITY as T, same, larger::<T>))
            }
            (Self::Dot | Self::Distance | Self::Position, _) => {
                unreachable!("{self:?} takes two arguments")
            }
        }
    }

    fn of_pairs<S: Simd>(self, simd: S, element: ElementType, total: ElementType) -> Kernel {
        macro_rules! pairs {
            ($A:ty => $T:ty, $identity:expr, $merge:expr, |$sum:ident, $a:ident, $b:ident, $at:pat_param| $step:expr) => {
                Fold::kernel::<_, $A, $T, true>(
                    simd,
                    (
                        || $identity,
                        #[inline(always)]
                        move |$sum: $T, $a: $A, $b: $A, $at: i64| $step,
                        $merge,
                    ),
                )
            };
        }
        macro_rules! floats {
            ($A:ty => $T:ty, $math:ident) => {
                if self == Self::Dot {
                    pairs!($A => $T, 0.0, |a: $T, b: $T| a + b, |sum, a, b, _| $math::mul_add(simd, a.into(), b.into(), sum))
                } else {
                    pairs!($A => $T, 0.0, |a: $T, b: $T| a + b, |sum, a, b, _| {
                        $math::mul_add(simd, (a - b).into(), (a - b).into(), sum)
                    })
                }
            };
        }
        match (element, total) {
            _ if self == Self::Position => for_real!(element, A => {
                pairs!(A => i64, i64::MAX, <i64 as Ord>::min, |first, a, b, at| {
                    #[allow(clippy::eq_op)]
                    first.min(pick((a == b) | ((a != a) & (b != b)), at, i64::MAX))
                })
            }),
            (F32, F32) => floats!(f32 => f32, single),
            (F32, _) => floats!(f32 => f64, double),
            _ => floats!(f64 => f64, double),
        }
    }
}

/// A sum that converts its values on the way: narrow integers to a signed type, `i64` and `f32` to `f64`, and
/// `c64` to `c128`.
#[allow(clippy::redundant_closure_call)]
fn widening_sum<S: Simd>(simd: S, element: ElementType, total: ElementType) -> Kernel {
    if total == C128 {
        monoid!(Fold, simd, Complex32 => Complex64, Complex64::ZERO, |a: Complex32| Complex64::new(a.re.into(), a.im.into()), |a: Complex64, b: Complex64| a + b)
    } else if total == F64 {
        for_types!(element, A => monoid!(Fold, simd, A => f64, 0.0, |a: A| a as f64, |a: f64, b: f64| a + b),
            I64 i64, F32 f32)
    } else if total == I16 {
        for_types!(element, A => monoid!(Fold, simd, A => i16, 0, i16::from, i16::wrapping_add), Bool u8, I8 i8, U8 u8, I16 i16)
    } else if total == I32 {
        for_types!(element, A => monoid!(Fold, simd, A => i32, 0, i32::from, i32::wrapping_add),
            Bool u8, I8 i8, I16 i16, I32 i32, U8 u8, U16 u16)
    } else {
        for_types!(element, A => monoid!(Fold, simd, A => i64, 0, i64::from, i64::wrapping_add),
            Bool u8, I8 i8, I16 i16, I32 i32, U8 u8, U16 u16, U32 u32)
    }
}
