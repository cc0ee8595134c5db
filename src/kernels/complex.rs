//! Functions of complex numbers that hold over the whole range of `f64`.
//!
//! The textbook formulas square or exponentiate on the way, and so overflow or vanish where the result
//! would not. These scale such arguments first. `c64` is widened, and uses the same functions.

use std::f64::consts::LN_2;

use num_complex::{Complex32, Complex64};

/// A complex type whose functions are worked out in `c128`.
pub trait Widen {
    fn widened(self) -> Complex64;
    fn narrowed(wide: Complex64) -> Self;
}

impl Widen for Complex64 {
    #[inline(always)]
    fn widened(self) -> Complex64 {
        self
    }

    #[inline(always)]
    fn narrowed(wide: Complex64) -> Self {
        wide
    }
}

impl Widen for Complex32 {
    #[inline(always)]
    fn widened(self) -> Complex64 {
        Complex64::new(self.re.into(), self.im.into())
    }

    #[inline(always)]
    fn narrowed(wide: Complex64) -> Self {
        Self::new(wide.re as f32, wide.im as f32)
    }
}

/// `2^k`, for `k` from -1022 to 1023.
#[inline(always)]
pub const fn two_to_the(k: i32) -> f64 {
    f64::from_bits(((1023 + k) as u64) << 52)
}

/// 2^54, which lifts any subnormal number into the normal range.
const LIFT: f64 = two_to_the(54);

/// `(w, k)` with `z = w 2^k`, where `k` is even and `|w|` neither overflows nor loses digits.
#[inline(always)]
fn in_range(z: Complex64) -> (Complex64, i32) {
    match z.re.abs().max(z.im.abs()) {
        1e300.. => (z / LIFT, 54),
        ..1e-290 => (z * LIFT * LIFT, -108),
        _ => (z, 0),
    }
}

pub fn sign(z: Complex64) -> Complex64 {
    let (w, _) = in_range(z);
    if z == Complex64::ZERO { z } else { w / w.norm() }
}

pub fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() {
        return Complex64::new(f64::INFINITY, z.im);
    }
    let (w, k) = in_range(z);
    let root = (0.5 * w.norm() + 0.5 * w.re.abs()).sqrt() * two_to_the(k / 2);
    let other = if root == 0.0 { 0.0 } else { z.im.abs() / (2.0 * root) };
    let (re, im) = if z.re < 0.0 { (other, root) } else { (root, other) };
    Complex64::new(re, im.copysign(z.im))
}

/// `factor e^x`, which may fit even if `e^x` does not. A factor of 0 gives 0.
fn times_exp(factor: f64, x: f64) -> f64 {
    match x {
        _ if factor == 0.0 => factor,
        700.0.. => {
            let quarter = (0.25 * x).exp();
            factor * quarter * quarter * quarter * quarter
        }
        _ => factor * x.exp(),
    }
}

pub fn exp(z: Complex64) -> Complex64 {
    let (sin, cos) = z.im.sin_cos();
    Complex64::new(times_exp(cos, z.re), times_exp(sin, z.re))
}

pub fn log(z: Complex64) -> Complex64 {
    let (w, k) = in_range(z);
    Complex64::new(w.norm().ln() + f64::from(k) * LN_2, z.arg())
}

pub fn log1p(z: Complex64) -> Complex64 {
    match log(z + 1.0) {
        near if z.norm() < 0.5 => {
            Complex64::new(0.5 * (z.norm_sqr() + 2.0 * z.re).ln_1p(), near.im)
        }
        far => far,
    }
}

/// `a cosh(y) + i b sinh(y)`.
fn hyperbolic(a: f64, b: f64, y: f64) -> Complex64 {
    if y.abs() > 700.0 {
        Complex64::new(times_exp(0.5 * a, y.abs()), times_exp(0.5 * b * y.signum(), y.abs()))
    } else {
        Complex64::new(a * y.cosh(), b * y.sinh())
    }
}

pub fn sin(z: Complex64) -> Complex64 {
    let (sin, cos) = z.re.sin_cos();
    hyperbolic(sin, cos, z.im)
}

pub fn cos(z: Complex64) -> Complex64 {
    let (sin, cos) = z.re.sin_cos();
    hyperbolic(cos, -sin, z.im)
}

/// Kahan's formula, which does not cancel near the poles.
pub fn tanh(z: Complex64) -> Complex64 {
    if z.re.abs() > 20.0 {
        let (sin, cos) = z.im.sin_cos();
        return Complex64::new(z.re.signum(), 4.0 * sin * cos * (-2.0 * z.re.abs()).exp());
    }
    let (tan, sinh) = (z.im.tan(), z.re.sinh());
    let slope = 1.0 + tan * tan;
    Complex64::new(slope * z.re.cosh() * sinh, tan) / (1.0 + slope * sinh * sinh)
}

/// Smith's method, which divides by the larger part of `b` and never squares it.
#[inline(always)]
pub fn div(a: Complex64, b: Complex64) -> Complex64 {
    if b.im == 0.0 {
        return a / b.re;
    }
    let ((a, up), (b, down)) = (in_range(a), in_range(b));
    let turned = |z: Complex64| Complex64::new(z.im, -z.re);
    let (a, b) = if b.re.abs() < b.im.abs() { (turned(a), turned(b)) } else { (a, b) };
    let ratio = b.im / b.re;
    let quotient = Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio);
    quotient * two_to_the(up - down)
}

/// A small whole power is a product, so that `1i :pow(2)` is exactly -1.
pub fn pow(a: Complex64, b: Complex64) -> Complex64 {
    if b.im == 0.0 && b.re.fract() == 0.0 && b.re.abs() < 100.0 {
        let power = a.powu(b.re.abs() as u32);
        match b.re < 0.0 {
            false => power,
            true if power.norm().is_normal() => div(Complex64::ONE, power),
            true => div(Complex64::ONE, a).powu(-b.re as u32),
        }
    } else if a == Complex64::ZERO && b.re > 0.0 {
        a
    } else {
        exp(b * log(a))
    }
}
