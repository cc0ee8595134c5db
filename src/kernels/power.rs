//! Powers without branches. Each is worked out to more bits than its result has, so exact powers stay exact.

use std::f64::consts::LOG2_E;
use std::hint::select_unpredictable as pick;

use fearless_simd::Simd;

use super::isa::has_fma;
use super::math::double::{LN2, ROUNDER, near_one, outside_domain, scaled, series};
use super::math::{atanh_terms, double, single, taylor};

/// A number as the sum of a float and a far smaller one.
type Pair = (f64, f64);

#[inline(always)]
pub fn of_singles<S: Simd>(simd: S, a: f32, b: f32) -> f32 {
    let magnitude = double::exp(simd, f64::from(b) * double::log(simd, a.abs().into()));
    single::signed_power(a, b, magnitude as f32)
}

#[inline(always)]
pub fn of_doubles<S: Simd>(simd: S, a: f64, b: f64) -> f64 {
    if !has_fma(simd) {
        return a.powf(b);
    }
    let (high, low) = log(simd, a.abs());
    let (x, lost) = product(b, outside_domain(a.abs(), high));
    // Far enough out to overflow or vanish. NaN fails every test and passes through.
    let (x, lost) = pick(x.abs() > 800.0, (800f64.copysign(x), 0.0), (x, b.mul_add(low, lost)));
    double::signed_power(a, b, exp(simd, (x, lost)))
}

/// `a + b` exactly, if `a` is zero or the larger.
#[inline(always)]
fn sum(a: f64, b: f64) -> Pair {
    (a + b, b - ((a + b) - a))
}

#[inline(always)]
fn product(a: f64, b: f64) -> Pair {
    (a * b, a.mul_add(b, -(a * b)))
}

/// The logarithm of a positive finite number: `k log(2) + 2s + (2/3)s³ + …`, whose first terms are pairs.
#[inline(always)]
fn log<S: Simd>(simd: S, x: f64) -> Pair {
    const TWO_THIRDS: Pair = (2.0 / 3.0, f64::EPSILON / 6.0);
    let is_tiny = x < f64::MIN_POSITIVE;
    let (k, f) = near_one(pick(is_tiny, x * (1u64 << 60) as f64, x));
    let (k, divisor) = (pick(is_tiny, k - 60.0, k), sum(2.0, f));
    let reciprocal = 1.0 / divisor.0;
    let s = f * reciprocal;
    let s_low = (-s).mul_add(divisor.1, (-s).mul_add(divisor.0, f)) * reciprocal;
    let square = product(s, s);
    let cube = product(square.0, s);
    let terms: [f64; 12] = const { *atanh_terms::<13>().last_chunk().unwrap() };
    let factor = sum(TWO_THIRDS.0, square.0.mul_add(series(simd, square.0, terms), TWO_THIRDS.1));
    let rest = product(cube.0, factor.0);
    let rest_low = square.1.mul_add(s, cube.1).mul_add(factor.0, cube.0.mul_add(factor.1, rest.1));
    let fraction = sum(2.0 * s, rest.0);
    let whole = sum(k * LN2.0, fraction.0);
    let slope = (2.0 * square.0).mul_add(1.0 + square.0, 2.0);
    sum(whole.0, k.mul_add(LN2.1, s_low.mul_add(slope, rest_low + fraction.1 + whole.1)))
}

#[inline(always)]
fn exp<S: Simd>(simd: S, (x, low): Pair) -> f64 {
    let n = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let (r, low) = (n.mul_add(-LN2.0, x), n.mul_add(-LN2.1, low));
    let rest = r * r * series(simd, r, const { taylor::<13>(2, 1, 1.0) });
    let (first, lost) = sum(1.0, r);
    let correction = low.mul_add(0.5 * low, low);
    scaled(simd, n, (first + rest).mul_add(correction, lost) + rest, first)
}
