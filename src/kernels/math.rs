//! Elementary functions without branches, so that a loop over them vectorises.
//!
//! Each reduces its argument to a small interval and sums a Taylor series there.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E, LOG10_2, LOG10_E};
use std::hint::select_unpredictable as pick;

use fearless_simd::Simd;

use super::isa::has_fma;

/// `±1/first!`, `±1/(first + step)!`, …, with each sign `sign` times the one before.
pub(super) const fn taylor<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let mut terms = [0.0; N];
    let (mut k, mut n, mut factorial, mut numerator) = (0, 1, 1.0, 1.0);
    while k < N {
        while n < first + k * step {
            n += 1;
            factorial *= n as f64;
        }
        terms[k] = numerator / factorial;
        numerator *= sign;
        k += 1;
    }
    terms
}

/// `2/3`, `2/5`, …: the series of `2 atanh(s)`, after its first term.
pub(super) const fn atanh_terms<const N: usize>() -> [f64; N] {
    let (mut terms, mut k) = ([0.0; N], 0);
    while k < N {
        terms[k] = 2.0 / (2 * k + 3) as f64;
        k += 1;
    }
    terms
}

/// `constant` as a head whose last `zeros` bits are clear, so that small multiples of it are exact,
/// and a tail. `error` is what rounding the constant to an `f64` lost.
const fn split(constant: f64, error: f64, zeros: u32) -> (f64, f64) {
    let head = f64::from_bits(constant.to_bits() >> zeros << zeros);
    (head, (constant - head) + error)
}

macro_rules! functions {
    ($module:ident, $T:ident, $Bits:ident, exp: $exp:literal, log: $log:literal, zeros: $zeros:literal) => {
        pub mod $module {
            use super::*;

            const MANTISSA: u32 = $T::MANTISSA_DIGITS - 1;
            const BIAS: $T = ($T::MAX_EXP - 1) as $T;
            /// Adding this rounds to an integer, which then stands in the lowest bits.
            pub const ROUNDER: $T = (3u64 << (MANTISSA - 1)) as $T;
            pub const LN2: (f64, f64) = split(LN_2, 2.319_046_813_846_299_6e-17, $zeros);
            const LG2: (f64, f64) = split(LOG10_2, -2.803_728_127_785_170_4e-18, $zeros);

            #[inline(always)]
            pub fn mul_add<S: Simd>(simd: S, a: $T, b: $T, c: $T) -> $T {
                if has_fma(simd) { a.mul_add(b, c) } else { a * b + c }
            }

            #[inline(always)]
            pub fn series<S: Simd, const N: usize>(simd: S, x: $T, terms: [f64; N]) -> $T {
                let mut sum = terms[N - 1] as $T;
                for k in (0..N - 1).rev() {
                    sum = mul_add(simd, sum, x, terms[k] as $T);
                }
                sum
            }

            #[inline(always)]
            fn two_to_the(n: $T) -> $T {
                $T::from_bits((n + (ROUNDER + BIAS)).to_bits() << MANTISSA)
            }

            /// `(n, p)` with `exp(x) = 2^n (1 + p)`.
            #[inline(always)]
            fn exp_parts<S: Simd>(simd: S, x: $T) -> ($T, $T) {
                let n = mul_add(simd, x, LOG2_E as $T, ROUNDER) - ROUNDER;
                let r = mul_add(simd, n, -LN2.0 as $T, x);
                let r = mul_add(simd, n, -LN2.1 as $T, r);
                let rest = series(simd, r, const { taylor::<$exp>(2, 1, 1.0) });
                (n, mul_add(simd, r * r, rest, r))
            }

            /// `(one + p) 2^n`, in two steps, because `2^n` itself may be out of range when the result is not.
            #[inline(always)]
            pub fn scaled<S: Simd>(simd: S, n: $T, p: $T, one: $T) -> $T {
                let half = mul_add(simd, n, 0.5, ROUNDER) - ROUNDER;
                let scale = two_to_the(half);
                mul_add(simd, p, scale, one * scale) * two_to_the(n - half)
            }

            /// The length of the vector `(a, b)`, which is scaled so that no square overflows or vanishes.
            #[inline(always)]
            pub fn hypot<S: Simd>(simd: S, a: $T, b: $T) -> $T {
                let (a, b, shift) = (a.abs(), b.abs(), (BIAS * 0.75).floor());
                let (up, down) = (two_to_the(shift), two_to_the(-shift));
                let (is_large, is_small) = (a + b > up.sqrt(), a + b < down.sqrt());
                let (scale, back) =
                    pick(is_large, (down, up), pick(is_small, (up, down), (1.0, 1.0)));
                let length =
                    mul_add(simd, a * scale, a * scale, (b * scale) * (b * scale)).sqrt() * back;
                pick((a == $T::INFINITY) | (b == $T::INFINITY), $T::INFINITY, length)
            }

            /// `a` to the power `b`, given the power of its magnitude.
            #[inline(always)]
            pub fn signed_power(a: $T, b: $T, magnitude: $T) -> $T {
                let magnitude = pick((b == 0.0) | (a.abs() == 1.0), 1.0, magnitude);
                let (is_whole, is_even) = (b.floor() == b, (0.5 * b).floor() == 0.5 * b);
                let signed = pick(is_whole & !is_even, magnitude.copysign(a), magnitude);
                pick((a < 0.0) & a.is_finite() & !is_whole, $T::NAN, signed)
            }

            #[inline(always)]
            pub fn exp<S: Simd>(simd: S, x: $T) -> $T {
                // Far enough out to overflow or vanish. NaN fails both tests and passes through.
                let limit = BIAS * 0.875;
                let x = pick(x > limit, limit, x);
                let (n, p) = exp_parts(simd, pick(x < -limit, -limit, x));
                scaled(simd, n, p, 1.0)
            }

            #[inline(always)]
            pub fn tanh<S: Simd>(simd: S, x: $T) -> $T {
                let twice = 2.0 * x.abs();
                let (n, p) = exp_parts(simd, pick(twice > 40.0, 40.0, twice));
                let scale = two_to_the(n);
                let less_one = mul_add(simd, p, scale, scale - 1.0);
                (less_one / (less_one + 2.0)).copysign(x)
            }

            /// `(k, f)` with `x = 2^k (1 + f)` and `f` as small as can be, for a positive normal `x`.
            #[inline(always)]
            pub fn near_one(x: $T) -> ($T, $T) {
                let low = (FRAC_1_SQRT_2 as $T).to_bits();
                let bits = x.to_bits().wrapping_add((1.0 as $T).to_bits() - low);
                let k = $T::from_bits(ROUNDER.to_bits() + (bits >> MANTISSA)) - (ROUNDER + BIAS);
                (k, $T::from_bits((bits & (((1 as $Bits) << MANTISSA) - 1)) + low) - 1.0)
            }

            /// `(k, l)` with `log(x) = k log(2) + l`, for a positive normal `x`.
            #[inline(always)]
            fn log_parts<S: Simd>(simd: S, x: $T) -> ($T, $T) {
                let (k, f) = near_one(x);
                let s = f / (2.0 + f);
                let rest = series(simd, s * s, const { atanh_terms::<$log>() });
                (k, mul_add(simd, s, mul_add(simd, s * s, rest, -f), f))
            }

            /// `finish(k, l)` for a positive finite `x`, and what IEEE 754 asks for elsewhere.
            #[inline(always)]
            fn logarithm<S: Simd>(simd: S, x: $T, finish: impl Fn($T, $T) -> $T) -> $T {
                let tiny = x < $T::MIN_POSITIVE;
                let (k, l) = log_parts(simd, pick(tiny, x * (1u64 << 60) as $T, x));
                outside_domain(x, finish(pick(tiny, k - 60.0, k), l))
            }

            #[inline(always)]
            pub fn outside_domain(x: $T, result: $T) -> $T {
                let result = pick(x < $T::INFINITY, result, x);
                pick(x == 0.0, $T::NEG_INFINITY, pick(x < 0.0, $T::NAN, result))
            }

            #[inline(always)]
            fn add_multiple<S: Simd>(simd: S, k: $T, (head, tail): (f64, f64), rest: $T) -> $T {
                mul_add(simd, k, head as $T, mul_add(simd, k, tail as $T, rest))
            }

            #[inline(always)]
            pub fn log<S: Simd>(simd: S, x: $T) -> $T {
                logarithm(
                    simd,
                    x,
                    #[inline(always)]
                    |k, l| add_multiple(simd, k, LN2, l),
                )
            }

            #[inline(always)]
            pub fn log2<S: Simd>(simd: S, x: $T) -> $T {
                logarithm(
                    simd,
                    x,
                    #[inline(always)]
                    |k, l| mul_add(simd, l, LOG2_E as $T, k),
                )
            }

            #[inline(always)]
            pub fn log10<S: Simd>(simd: S, x: $T) -> $T {
                logarithm(
                    simd,
                    x,
                    #[inline(always)]
                    |k, l| add_multiple(simd, k, LG2, l * LOG10_E as $T),
                )
            }

            #[inline(always)]
            pub fn log1p<S: Simd>(simd: S, x: $T) -> $T {
                let sum = 1.0 + x;
                let (k, l) = log_parts(simd, sum);
                let lost = (x - (sum - 1.0)) / sum;
                pick(sum == 1.0, x, outside_domain(sum, add_multiple(simd, k, LN2, l + lost)))
            }
        }
    };
}

functions!(single, f32, u32, exp: 6, log: 4, zeros: 38);
functions!(double, f64, u64, exp: 12, log: 10, zeros: 12);

/// `sin(x + turns π/2)` from `N` terms, and whether `x` is too large for that to hold.
#[inline(always)]
pub fn sine<S: Simd, const N: usize>(simd: S, x: f64, turns: u64) -> (f64, bool) {
    use double::{ROUNDER, mul_add, series};
    // π/2 in pieces of 33 bits, whose products with `n` are exact.
    const QUARTER_TURN: [f64; 4] = [
        1.570_796_326_734_125_6,
        6.077_100_506_303_966e-11,
        2.022_266_248_711_166_5e-21,
        8.478_427_660_368_9e-32,
    ];
    let rounded = mul_add(simd, x, FRAC_2_PI, ROUNDER);
    let n = rounded - ROUNDER;
    let mut r = x;
    for piece in QUARTER_TURN {
        r = mul_add(simd, n, -piece, r);
    }
    let z = r * r;
    let sin = r * mul_add(simd, -z, series(simd, z, const { taylor::<N>(3, 2, -1.0) }), 1.0);
    let cos = mul_add(simd, -z, series(simd, z, const { taylor::<N>(2, 2, -1.0) }), 1.0);
    let quadrant = rounded.to_bits().wrapping_add(turns);
    let magnitude = pick(quadrant & 1 == 0, sin, cos);
    (f64::from_bits(magnitude.to_bits() ^ (quadrant & 2) << 62), x.abs() > 1e6)
}
