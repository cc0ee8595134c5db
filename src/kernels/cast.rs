//! Conversions between element types.

use fearless_simd::Simd;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::ElementType::{self, *};
use super::elementwise::{map, read, write};
use super::{Isa, Kernel};

/// Whether [`cast`] has a kernel for this pair. Other pairs go by way of `f32` or `f64`.
pub fn can_cast(from: ElementType, to: ElementType) -> bool {
    let is_plain = |element: ElementType| !element.is_half() && !element.is_complex();
    matches!((from, to), (F32 | C128, C64) | (F64 | C64, C128))
        || (from.is_half() && to == F32)
        || (to.is_half() && matches!(from, F32 | F64))
        || (is_plain(from) && is_plain(to) && to != Bool)
}

/// The first type on the way from one to another, which is not `bool`. A complex number can only stay one.
pub fn next_cast(from: ElementType, to: ElementType) -> ElementType {
    match to {
        _ if can_cast(from, to) => to,
        _ if from.is_half() => F32,
        _ if to.is_half() => F64,
        _ => to.part(),
    }
}

/// The kernel, whose argument and result have a column stride of 1. A value that an integer type
/// cannot hold is at fault.
pub fn cast(isa: Isa, from: ElementType, to: ElementType) -> Kernel {
    assert!(can_cast(from, to), "no kernel casts {from} to {to}");
    with_isa!(isa, simd => match (from, to) {
        (F16, _) => by_rows(simd, |from: &[f16], to| from.convert_to_f32_slice(to)),
        (F32, F16) => by_rows(simd, |from, to: &mut [f16]| to.convert_from_f32_slice(from)),
        (_, F16) => map!(simd, |a: f64| f16::from_f32(rounded_to_odd(a))),
        (BF16, _) => map!(simd, |a: u16| f32::from_bits(u32::from(a) << 16)),
        (F32, BF16) => map!(simd, |a: f32| bf16::from_f32(a)),
        (_, BF16) => map!(simd, |a: f64| bf16::from_f32(rounded_to_odd(a))),
        (F32, C64) => map!(simd, |a: f32| Complex32::from(a)),
        (F64, C128) => map!(simd, |a: f64| Complex64::from(a)),
        (_, C64) => map!(simd, |a: Complex64| Complex32::new(a.re as f32, a.im as f32)),
        (_, C128) => map!(simd, |a: Complex32| Complex64::new(a.re.into(), a.im.into())),
        (
            Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | F32 | F64 | C64 | C128,
            Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | F32 | F64,
        ) => plain(simd, if from == Bool { U8 } else { from }, to),
    })
}

/// The `f32` by way of which a value is rounded to 16 bits. It is odd unless it is exact, so it never lands on a tie.
/// `from_f64` of the `half` crate rounds twice.
#[inline(always)]
pub(super) fn rounded_to_odd(value: f64) -> f32 {
    let single = value as f32;
    let towards_zero = single.to_bits() - u32::from(f64::from(single).abs() > value.abs());
    f32::from_bits(towards_zero | u32::from(f64::from(single) != value))
}

fn by_rows<S: Simd, A, R>(simd: S, convert: impl Fn(&[A], &mut [R]) + Sync + 'static) -> Kernel {
    Kernel::new(simd, move |block| {
        for row in 0..block.rows {
            // SAFETY: the contract of `Kernel::run` covers this row of both planes.
            unsafe {
                convert(
                    read(&block.args[0], row, block.columns),
                    write(&block.out, row, block.columns),
                );
            }
        }
        false
    })
}

macro_rules! for_integer {
    ($element:expr, $T:ident => $body:expr) => {
        for_types!($element, $T => $body,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
}

/// The kernel that keeps the low bits of an integer, with strides as for [`cast`].
#[allow(clippy::unnecessary_cast)]
pub fn wrap(isa: Isa, from: ElementType, to: ElementType) -> Kernel {
    with_isa!(isa, simd => for_integer!(from, A => match to.size() {
        1 => map!(simd, |a: A| a as u8),
        2 => map!(simd, |a: A| a as u16),
        4 => map!(simd, |a: A| a as u32),
        _ => map!(simd, |a: A| a as u64),
    }))
}

#[allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    clippy::unnecessary_fallible_conversions
)]
fn plain<S: Simd>(simd: S, from: ElementType, to: ElementType) -> Kernel {
    match (from.is_float(), to.is_float()) {
        (true, true) => for_float!(from, A => for_float!(to, R => map!(simd, |a: A| a as R))),
        (false, true) => for_integer!(from, A => for_float!(to, R => map!(simd, |a: A| a as R))),
        (false, false) => for_integer!(from, A => for_integer!(to, R => {
            map!(simd, checked |a: A| (a as R, R::try_from(a).is_err()))
        })),
        (true, false) => for_float!(from, A => for_integer!(to, R => map!(simd, checked |a: A| {
            // Both bounds are powers of two or zero, and so exact.
            let fits = (a.trunc() >= R::MIN as A) & (a < (R::MAX / 2 + 1) as A * 2.0);
            // SAFETY: the value is zero, or its whole part was just seen to fit.
            (unsafe { (if fits { a } else { 0.0 }).to_int_unchecked::<R>() }, !fits)
        }))),
    }
}
