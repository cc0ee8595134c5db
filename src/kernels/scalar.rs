//! Single values whose type is known only at run time.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::cast::rounded_to_odd;
use super::{Element, ElementType};

/// A number of any element type, held without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer, or a `bool` as 0 or 1.
    Whole(i128),
    /// A float.
    Float(f64),
    /// A complex number.
    Complex(Complex64),
}

impl Number {
    /// The nearest `f64` to the real part.
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Float(float) => float,
            Self::Complex(complex) => complex.re,
        }
    }

    /// The nearest complex number.
    pub fn complex(self) -> Complex64 {
        match self {
            Self::Complex(complex) => complex,
            real => real.real().into(),
        }
    }
}

/// One element, with its type. Two scalars are equal when their types and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    bits: [u64; 2],
    element: ElementType,
}

impl<T: Element> From<T> for Scalar {
    fn from(value: T) -> Self {
        Self::from_bytes(T::TYPE, bytemuck::bytes_of(&value))
    }
}

impl Scalar {
    /// The scalar's type.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The value, if it has the type `T`.
    pub fn get<T: Element>(&self) -> Option<T> {
        (T::TYPE == self.element).then(|| *bytemuck::checked::from_bytes(self.bytes()))
    }

    /// The value, whatever its type.
    pub fn number(&self) -> Number {
        use ElementType::*;
        match self.element {
            F16 => Number::Float(self.read::<f16>().to_f64()),
            BF16 => Number::Float(self.read::<bf16>().to_f64()),
            F32 => Number::Float(self.read::<f32>().into()),
            F64 => Number::Float(self.read()),
            C64 => {
                let Complex32 { re, im } = self.read();
                Number::Complex(Complex64::new(re.into(), im.into()))
            }
            C128 => Number::Complex(self.read()),
            whole @ (Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64) => {
                Number::Whole(for_types!(whole, T => self.read::<T>().into(),
                Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64))
            }
        }
    }

    /// `number` as an `element`. Floats are rounded; nothing else may be lost.
    pub(crate) fn new(element: ElementType, number: Number) -> Option<Self> {
        use ElementType::*;
        let Complex64 { re, im } = number.complex();
        Some(match (element, number) {
            (C64, _) => Complex32::new(re as f32, im as f32).into(),
            (C128, _) => Complex64::new(re, im).into(),
            (_, Number::Complex(_)) => return None,
            (F16, _) => f16::from_f32(rounded_to_odd(re)).into(),
            (BF16, _) => bf16::from_f32(rounded_to_odd(re)).into(),
            (F32, Number::Whole(whole)) => (whole as f32).into(),
            (F32, _) => (re as f32).into(),
            (F64, _) => re.into(),
            (_, Number::Float(_)) => return None,
            (Bool, Number::Whole(whole)) => {
                [false, true].get(usize::try_from(whole).ok()?).copied()?.into()
            }
            (I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64, Number::Whole(whole)) => {
                for_types!(element, T => T::try_from(whole).ok()?.into(),
                I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
            }
        })
    }

    pub(crate) fn zero(element: ElementType) -> Self {
        Self { bits: [0; 2], element }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.number().complex() == Complex64::ZERO
    }

    pub(crate) fn whole(&self) -> Option<i128> {
        match self.number() {
            Number::Whole(whole) => Some(whole),
            _ => None,
        }
    }

    pub(crate) fn from_bytes(element: ElementType, bytes: &[u8]) -> Self {
        let mut scalar = Self::zero(element);
        scalar.bytes_mut().copy_from_slice(bytes);
        scalar
    }

    /// The value's bytes, aligned for its type.
    pub(crate) fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.bits)[..self.element.size()]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::bytes_of_mut(&mut self.bits)[..self.element.size()]
    }

    fn read<T: bytemuck::Pod>(&self) -> T {
        *bytemuck::from_bytes(self.bytes())
    }
}

/// Writes the shortest text that reads back as the same float.
fn write_float(f: &mut fmt::Formatter<'_>, value: f64, element: ElementType) -> fmt::Result {
    let mut buffer = zmij::Buffer::new();
    f.write_str(match element {
        _ if value.is_nan() => "nan",
        ElementType::F64 => buffer.format(value),
        _ if element.is_half() && value.is_finite() => {
            let is_exact = |&short: &f64| {
                Scalar::new(element, Number::Float(short))
                    .is_some_and(|read| read.number().real() == value)
            };
            let rounded = (0..5).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
            let mut exact = rounded.filter(is_exact);
            buffer.format(exact.next().unwrap_or(value))
        }
        _ => buffer.format(value as f32),
    })
}

/// The scalar as a literal without a suffix.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            Number::Whole(whole) if self.element == ElementType::Bool => (whole != 0).fmt(f),
            Number::Whole(whole) => f.write_str(itoa::Buffer::new().format(whole)),
            Number::Float(float) => write_float(f, float, self.element),
            Number::Complex(Complex64 { re, im }) => {
                write_float(f, re, self.element.part())?;
                if im.is_nan() || im.is_sign_positive() {
                    f.write_str("+")?;
                }
                write_float(f, im, self.element.part())?;
                f.write_str("i")
            }
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            ElementType::Bool => write!(f, "{self}"),
            element => write!(f, "{self}{element}"),
        }
    }
}
