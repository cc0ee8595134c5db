//! Functions of two values of one type, and the choice between two.

use fearless_simd::Simd;
use num_complex::Complex;

use super::combine::{larger, smaller};
use super::complex::{self, Widen};
use super::elementwise::{choice, map, two};
use super::isa::is_wide;
use super::{ElementType, Isa, Kernel, power};

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// On `i64`, overflow is a fault. Narrower integers are used only where it cannot happen.
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Mod,
    /// The quotient of two lengths, rounded down.
    Quotient,
    Minimum,
    Maximum,
    Eq,
    Ne,
    Lt,
    Le,
    /// A position in a dimension of length `b`, where a negative one counts from the end.
    Index,
    /// `a`, which is at fault unless it lies in `0..b`.
    Label,
    /// The wrapped `i64` result `a`, which is at fault unless it is near its `f64` estimate `b`.
    Unwrapped,
    /// The `i64` or `u64` `a`, rounded to a multiple of `10^b` with halves to even. `b` is from 0 to 20.
    RoundWhole,
    /// Of the bits of two `i64`.
    BitAnd,
    /// The bits of an `i64`, moved down by `b` from 0 to 63 places. Zeros come in at the top.
    ShiftRight,
    /// The `c128` whose parts are `a` and `b`.
    Complex,
    /// Whether `a`, a sum of `f64` over their count, may be a poor mean: it is not finite, or it is so near to
    /// `b`, one of the values, that they may all be equal.
    Doubtful,
}

/// The multiple of `10^digits` that is nearest to `magnitude`, unless it does not fit.
#[inline(always)]
fn nearest_multiple(magnitude: u64, digits: u64) -> Option<u64> {
    let Some(unit) = 10u64.checked_pow(digits as u32) else { return Some(0) };
    let (count, rest) = (magnitude / unit, magnitude % unit);
    let goes_up = rest > unit - rest || (rest == unit - rest && count % 2 == 1);
    (count + u64::from(goes_up)).checked_mul(unit)
}

/// A wrapped result is off by at least 2^64, and an estimate by far less than 2^63.
#[inline(always)]
fn has_wrapped(result: i64, estimate: f64) -> bool {
    (estimate - result as f64).abs() > i64::MAX as f64
}

impl Binary {
    pub fn result(self, arguments: ElementType) -> ElementType {
        match self {
            Self::Complex => ElementType::C128,
            _ if self.compares() || self == Self::Doubtful => ElementType::Bool,
            _ => arguments,
        }
    }

    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// The kernel. The result's column stride is 1, and so is at least one argument's. The other's
    /// may be 0.
    pub fn kernel(self, isa: Isa, element: ElementType) -> Kernel {
        with_isa!(isa, simd => match self {
            _ if element.is_complex() => self.complex(simd, element),
            _ if self.compares() => self.ordered(simd, element),
            Self::Minimum | Self::Maximum => self.ordered(simd, element),
            Self::Complex => map!(simd, |a, b: f64| Complex::new(a, b)),
            // A sum of n equal values drifts by less than n ε, so this covers over 10^10 of them.
            Self::Doubtful => map!(simd, |a, b: f64| {
                u8::from(((a - b).abs() < 1e-6 * b.abs()) | !a.is_finite())
            }),
            Self::RoundWhole if element == ElementType::U64 => map!(simd, checked |a, b: u64| {
                let rounded = nearest_multiple(a, b);
                (rounded.unwrap_or(0), rounded.is_none())
            }),
            _ if element.is_float() => self.float(simd, element),
            _ if element == ElementType::I64 => self.checked(simd),
            _ => self.narrow(simd, element),
        })
    }

    fn ordered<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_real!(element, T => match self {
            Self::Minimum => map!(simd, |a, b: T| smaller(a, b)),
            Self::Maximum => map!(simd, |a, b: T| larger(a, b)),
            Self::Eq => map!(simd, |a, b: T| u8::from(a == b)),
            Self::Ne => map!(simd, |a, b: T| u8::from(a != b)),
            Self::Lt => map!(simd, |a, b: T| u8::from(a < b)),
            _ => map!(simd, |a, b: T| u8::from(a <= b)),
        })
    }

    fn narrow<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_types!(element, T => match self {
            Self::Add => map!(simd, |a, b: T| a.wrapping_add(b)),
            Self::Sub => map!(simd, |a, b: T| a.wrapping_sub(b)),
            Self::Mul => map!(simd, |a, b: T| a.wrapping_mul(b)),
            // A quotient of 32-bit integers is exact enough in `f64` to round down rightly.
            Self::Mod => map!(simd, checked |a, b: T| {
                let (a, divisor) = (f64::from(a), f64::from(if b == 0 { 1 } else { b }));
                let remainder = a - (a / divisor).floor() * divisor;
                // SAFETY: the remainder is a whole number, nearer to zero than the divisor.
                (unsafe { remainder.to_int_unchecked::<T>() }, b == 0)
            }),
            _ => unreachable!("{self:?} is never narrowed"),
        }, I16 i16, I32 i32)
    }

    fn checked<S: Simd>(self, simd: S) -> Kernel {
        match self {
            Self::Add => map!(simd, checked |a, b: i64| {
                let sum = a.wrapping_add(b);
                (sum, (a ^ sum) & (b ^ sum) < 0)
            }),
            Self::Sub => map!(simd, checked |a, b: i64| {
                let difference = a.wrapping_sub(b);
                (difference, (a ^ b) & (a ^ difference) < 0)
            }),
            Self::Mul => map!(simd, checked |a, b: i64| if is_wide(simd) {
                (a.wrapping_mul(b), has_wrapped(a.wrapping_mul(b), a as f64 * b as f64))
            } else {
                a.overflowing_mul(b)
            }),
            Self::Mod => map!(simd, checked |a, b: i64| {
                let remainder = a.checked_rem(b).unwrap_or(0);
                (if remainder != 0 && remainder ^ b < 0 { remainder + b } else { remainder }, b == 0)
            }),
            Self::Quotient => {
                map!(simd, checked |a, b: i64| (a.checked_div(b).unwrap_or(0), b == 0))
            }
            Self::Index => map!(simd, checked |a, b: i64| {
                let position = if a < 0 { a.wrapping_add(b) } else { a };
                (position, position as u64 >= b as u64)
            }),
            Self::RoundWhole => map!(simd, checked |a, b: i64| {
                let magnitude = nearest_multiple(a.unsigned_abs(), b as u64);
                let rounded = magnitude.and_then(|magnitude| {
                    i64::try_from(i128::from(magnitude) * i128::from(a.signum())).ok()
                });
                (rounded.unwrap_or(0), rounded.is_none())
            }),
            Self::BitAnd => map!(simd, |a, b: i64| a & b),
            Self::ShiftRight => map!(simd, |a, b: i64| (a as u64).wrapping_shr(b as u32) as i64),
            Self::Label => map!(simd, checked |a, b: i64| (a, a as u64 >= b as u64)),
            Self::Unwrapped => two(
                simd,
                #[inline(always)]
                |a: i64, b: f64| (a, has_wrapped(a, b)),
            ),
            _ => unreachable!("{self:?} is a float function"),
        }
    }

    fn float<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_float!(element, T => match self {
                   Self::Add => map!(simd, |a, b: T| a + b),
                   Self::Sub => map!(simd, |a, b: T| a - b),
                   Self::Mul => map!(simd, |a, b: T| a * b),
                   Self::Div => map!(simd, |a, b: T| a / b),
                   Self::Pow if element == ElementType::F32 => map!(simd, |a, b: f32| power::of_singles(simd, a, b)),
        Self::Pow => map!(simd, |a, b: f64| power::of_doubles(simd, a, b)),
                   Self::Mod => map!(simd, |a, b: T| match a % b {
                       0.0 => T::copysign(0.0, b),
                       remainder if (remainder < 0.0) != (b < 0.0) => remainder + b,
                       remainder => remainder,
                   }),
                   _ => unreachable!("{self:?} is an integer function"),
               })
    }

    fn complex<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_float!(element.part(), T => {
            type C = Complex<T>;
            match self {
                Self::Add => map!(simd, |a, b: C| a + b),
                Self::Sub => map!(simd, |a, b: C| a - b),
                Self::Mul => map!(simd, |a, b: C| a * b),
                Self::Div => map!(simd, |a, b: C| C::narrowed(complex::div(a.widened(), b.widened()))),
                Self::Pow => map!(simd, |a, b: C| C::narrowed(complex::pow(a.widened(), b.widened()))),
                Self::Eq => map!(simd, |a, b: C| u8::from(a == b)),
                Self::Ne => map!(simd, |a, b: C| u8::from(a != b)),
                _ => unreachable!("{self:?} needs an order"),
            }
        })
    }
}

/// The kernel that picks its second or third argument by the first, a `bool`. The result's column
/// stride is 1, and each argument's is 1 or 0.
pub fn select(isa: Isa, element: ElementType) -> Kernel {
    with_isa!(isa, simd => for_size!(element, T => choice::<_, T>(simd)))
}
