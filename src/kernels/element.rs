//! The element types, and macros that turn one known at run time into a Rust type.

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// A Rust type that an array can hold.
pub trait Element:
    NoUninit + CheckedBitPattern + PartialEq + fmt::Debug + Send + Sync + sealed::Sealed
{
    /// The same type, as a value.
    const TYPE: ElementType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! element_types {
    ($($variant:ident $name:literal $rust:ty: $class:expr,)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ElementType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl ElementType {
            /// Every element type.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant,)*];

            /// The name that programs use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes per element.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* }
            }

            #[inline]
            pub(crate) fn class(self) -> Class {
                match self { $(Self::$variant => $class,)* }
            }
        }

        $(impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

element_types! {
    Bool "bool" bool: Class::Bool,
    I8 "i8" i8: Class::Signed,
    I16 "i16" i16: Class::Signed,
    I32 "i32" i32: Class::Signed,
    I64 "i64" i64: Class::Signed,
    U8 "u8" u8: Class::Unsigned,
    U16 "u16" u16: Class::Unsigned,
    U32 "u32" u32: Class::Unsigned,
    U64 "u64" u64: Class::Unsigned,
    F16 "f16" f16: Class::Half { digits: f16::MANTISSA_DIGITS },
    BF16 "bf16" bf16: Class::Half { digits: bf16::MANTISSA_DIGITS },
    F32 "f32" f32: Class::Float { digits: f32::MANTISSA_DIGITS },
    F64 "f64" f64: Class::Float { digits: f64::MANTISSA_DIGITS },
    C64 "c64" Complex32: Class::Complex { part: ElementType::F32 },
    C128 "c128" Complex64: Class::Complex { part: ElementType::F64 },
}

/// What kind of number a type holds. All else that is asked of a type here follows from this and its size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Bool,
    Signed,
    Unsigned,
    /// A float of 16 bits, which kernels only move and convert. `digits` counts the bits of its significand.
    Half {
        digits: u32,
    },
    Float {
        digits: u32,
    },
    Complex {
        part: ElementType,
    },
}

impl ElementType {
    /// The type with this name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.name() == name)
    }

    /// Whether this is a real floating-point type.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self.class(), Class::Half { .. } | Class::Float { .. })
    }

    /// Whether this is `c64` or `c128`.
    #[inline]
    pub fn is_complex(self) -> bool {
        matches!(self.class(), Class::Complex { .. })
    }

    /// Whether this is `bool` or an integer type.
    #[inline]
    pub fn is_whole(self) -> bool {
        !self.is_float() && !self.is_complex()
    }

    /// Whether this is an integer type. `bool` is not.
    pub fn is_integer(self) -> bool {
        self.is_whole() && self != Self::Bool
    }

    /// Whether kernels compute with `f32` in place of this type.
    pub(crate) fn is_half(self) -> bool {
        matches!(self.class(), Class::Half { .. })
    }

    /// Whether every value of `other` is a value of this type too.
    pub(crate) fn holds(self, other: Self) -> bool {
        let (own, part) = (self.exact_range(), self.part());
        match other.range() {
            Some(other) => own.0 <= other.0 && other.1 <= own.1,
            None => {
                !self.is_whole()
                    && (part == other.part() || part.size() > other.part().size())
                    && (self.is_complex() || !other.is_complex())
            }
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        self.class() == Class::Signed
    }

    /// The least and the greatest of the run of integers that the type holds exactly.
    pub(crate) fn exact_range(self) -> (i128, i128) {
        let bits = 8 * self.size();
        match self.class() {
            Class::Bool => (0, 1),
            Class::Signed => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Class::Unsigned => (0, (1 << bits) - 1),
            Class::Half { digits } | Class::Float { digits } => (-(1 << digits), 1 << digits),
            Class::Complex { part } => part.exact_range(),
        }
    }

    /// The lowest and highest values of a whole type.
    pub(crate) fn range(self) -> Option<(i128, i128)> {
        self.is_whole().then(|| self.exact_range())
    }

    /// The type of a complex number's parts. Any other type is its own.
    pub(crate) fn part(self) -> Self {
        if let Class::Complex { part } = self.class() { part } else { self }
    }

    /// The type that kernels compute with in place of this one.
    pub(crate) fn computed_as(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// The type that stands for this one in NumPy, Arrow and Futhark, which lack some of ours.
    pub(crate) fn portable(self) -> Self {
        use ElementType::*;
        match self {
            BF16 => F32,
            Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | F16 | F32 | F64 | C64 | C128 => {
                self
            }
        }
    }

    /// The types that are their own [`Self::portable`].
    pub(crate) fn all_portable() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|element| element.portable() == *element)
    }

    /// The type in which long sums and products are accumulated.
    pub(crate) fn widest(self) -> Self {
        match self.class() {
            Class::Complex { .. } => Self::C128,
            Class::Half { .. } | Class::Float { .. } => Self::F64,
            Class::Bool | Class::Signed | Class::Unsigned => Self::I64,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates `$body` with `$T` as the Rust type of `$element`, which must be one of those listed.
/// After `every`, the list must have all types.
macro_rules! for_types {
    (every $element:expr, $T:ident => $body:expr, $($variant:ident $rust:ty),*) => {
        match $element {
            $($crate::kernels::ElementType::$variant => {
                type $T = $rust;
                $body
            })*
        }
    };
    ($element:expr, $T:ident => $body:expr, $($variant:ident $rust:ty),*) => {
        match $element {
            $($crate::kernels::ElementType::$variant => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the planner never asks for this operation on {other}"),
        }
    };
}

/// The types that the processor compares directly. A `bool` is a `u8` that holds 0 or 1.
macro_rules! for_real {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body, Bool u8, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
}

macro_rules! for_float {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body, F32 f32, F64 f64)
    };
}

/// The types in which integer arithmetic is done.
macro_rules! for_signed {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body, I16 i16, I32 i32, I64 i64)
    };
}

/// A plain type of the element's size and alignment, for code that only moves values.
macro_rules! for_size {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!(every $element, $T => $body, Bool u8, I8 u8, U8 u8, I16 u16, U16 u16, F16 u16, BF16 u16,
            I32 u32, U32 u32, F32 u32, I64 u64, U64 u64, F64 u64, C64 [u32; 2], C128 [u64; 2])
    };
}
