//! Functions of one value.

use std::f64::consts::{LOG2_E, LOG10_E};

use fearless_simd::Simd;
use num_complex::Complex;

use super::complex::{self, Widen};
use super::elementwise::{map, one_with_fallback};
use super::math::{double, sine, single};
use super::{ElementType, Isa, Kernel};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Floor,
    Ceil,
    Round,
    Re,
    Im,
    Conj,
    Arg,
    /// The value itself, which is at fault unless it lies in 0 to 1.
    Fraction,
}

impl Unary {
    pub fn result(self, argument: ElementType) -> ElementType {
        match self {
            Self::Abs | Self::Re | Self::Im | Self::Arg => argument.part(),
            _ => argument,
        }
    }

    /// The kernel, whose argument and result have a column stride of 1.
    pub fn kernel(self, isa: Isa, element: ElementType) -> Kernel {
        if element.is_complex() {
            return with_isa!(isa, simd => self.complex(simd, element));
        }
        with_isa!(isa, simd => match element {
            ElementType::F32 => self.single(simd),
            ElementType::F64 => self.double(simd),
            _ => self.signed(simd, element),
        })
    }

    /// The kernel for `Neg` or `Abs` of an `i64`, where the lowest value is its own negative.
    pub fn wrapping(self, isa: Isa) -> Kernel {
        with_isa!(isa, simd => match self {
            Self::Neg => map!(simd, |a: i64| a.wrapping_neg()),
            Self::Abs => map!(simd, |a: i64| a.wrapping_abs()),
            _ => unreachable!("{self:?} cannot overflow"),
        })
    }

    fn signed<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_signed!(element, T => match self {
            Self::Neg => map!(simd, checked |a: T| (a.wrapping_neg(), a == T::MIN)),
            Self::Abs => map!(simd, checked |a: T| (a.wrapping_abs(), a == T::MIN)),
            Self::Sign => map!(simd, |a: T| a.signum()),
            _ => unreachable!("{self:?} is a float function"),
        })
    }

    #[allow(clippy::redundant_closure_call)]
    fn complex<S: Simd>(self, simd: S, element: ElementType) -> Kernel {
        for_float!(element.part(), T => {
            type C = Complex<T>;
            macro_rules! widely {
                ($function:expr) => { map!(simd, |a: C| C::narrowed($function(a.widened()))) };
            }
            match self {
                Self::Neg => map!(simd, |a: C| -a),
                Self::Abs if element == ElementType::C64 => map!(simd, |a: Complex<f32>| single::hypot(simd, a.re, a.im)),
                Self::Abs => map!(simd, |a: Complex<f64>| double::hypot(simd, a.re, a.im)),
                Self::Sign => widely!(complex::sign),
                Self::Sqrt => widely!(complex::sqrt),
                Self::Exp => widely!(complex::exp),
                Self::Log => widely!(complex::log),
                Self::Log2 => widely!(|z| complex::log(z) * LOG2_E),
                Self::Log10 => widely!(|z| complex::log(z) * LOG10_E),
                Self::Log1p => widely!(complex::log1p),
                Self::Sin => widely!(complex::sin),
                Self::Cos => widely!(complex::cos),
                Self::Tanh => widely!(complex::tanh),
                Self::Re => map!(simd, |a: C| a.re),
                Self::Im => map!(simd, |a: C| a.im),
                Self::Conj => map!(simd, |a: C| a.conj()),
                Self::Arg => map!(simd, |a: C| a.arg()),
                _ => unreachable!("{self:?} needs an order"),
            }
        })
    }
}

macro_rules! float_kernels {
    ($name:ident, $T:ident, sine terms: $terms:literal) => {
        impl Unary {
            fn $name<S: Simd>(self, simd: S) -> Kernel {
                macro_rules! wave {
                    ($turns:literal, $exact:path) => {
                        one_with_fallback(
                            simd,
                            #[inline(always)]
                            move |a: $T| {
                                let (value, too_large) = sine::<S, $terms>(simd, a.into(), $turns);
                                (value as $T, too_large)
                            },
                            $exact,
                        )
                    };
                }
                match self {
                    Self::Neg => map!(simd, |a: $T| -a),
                    Self::Abs => map!(simd, |a: $T| a.abs()),
                    Self::Sign => map!(simd, |a: $T| if a == 0.0 { 0.0 } else { a.signum() }),
                    Self::Sqrt => map!(simd, |a: $T| a.sqrt()),
                    Self::Exp => map!(simd, |a: $T| $name::exp(simd, a)),
                    Self::Log => map!(simd, |a: $T| $name::log(simd, a)),
                    Self::Log2 => map!(simd, |a: $T| $name::log2(simd, a)),
                    Self::Log10 => map!(simd, |a: $T| $name::log10(simd, a)),
                    Self::Log1p => map!(simd, |a: $T| $name::log1p(simd, a)),
                    Self::Sin => wave!(0, $T::sin),
                    Self::Cos => wave!(1, $T::cos),
                    Self::Tanh => map!(simd, |a: $T| $name::tanh(simd, a)),
                    Self::Floor => map!(simd, |a: $T| a.floor()),
                    Self::Ceil => map!(simd, |a: $T| a.ceil()),
                    Self::Round => map!(simd, |a: $T| a.round_ties_even()),
                    Self::Arg => map!(simd, |a: $T| (0.0 as $T).atan2(a)),
                    Self::Fraction => map!(simd, checked |a: $T| (a, !(0.0..=1.0).contains(&a))),
                    Self::Re | Self::Im | Self::Conj => unreachable!("{self:?} of a real is no work"),
                }
            }
        }
    };
}

float_kernels!(single, f32, sine terms: 5);
float_kernels!(double, f64, sine terms: 8);
