//! The instruction set, which is chosen at run time and passed around as a value.

use fearless_simd::{Level, Simd};

/// Evaluates `$body` with `$simd` as the token of `$isa`. SSE4.2 shares the baseline's kernels,
/// which saves a quarter of the build.
#[cfg(target_arch = "x86_64")]
macro_rules! with_isa {
    ($isa:expr, $simd:ident => $body:expr) => {{
        let level = $isa.0;
        if let Some($simd) = level.as_avx512() {
            $body
        } else if let Some($simd) = level.as_avx2() {
            $body
        } else {
            let $simd = level.as_sse2().expect("every x86-64 processor has SSE2");
            $body
        }
    }};
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! with_isa {
    ($isa:expr, $simd:ident => $body:expr) => {
        fearless_simd::dispatch!($isa.0, $simd => $body)
    };
}

/// An instruction set that this processor can run.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(super) Level);

impl PartialEq for Isa {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.0) == std::mem::discriminant(&other.0)
    }
}

impl Isa {
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// Runs `work`, which must be `#[inline(always)]`, compiled for this instruction set.
    #[inline(always)]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        with_isa!(self, simd => simd.vectorize(work))
    }

    /// Each instruction set that has kernels of its own and runs here.
    #[cfg(test)]
    pub fn available() -> Vec<Self> {
        let mut levels = vec![Level::new(), Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(Level::new().as_avx2().map(Level::Avx2));
        levels.into_iter().map(Self).collect()
    }
}

/// Whether `mul_add` is one instruction. Elsewhere it is a slow library call.
#[inline(always)]
pub(super) fn has_fma<S: Simd>(simd: S) -> bool {
    #[cfg(target_arch = "x86_64")]
    return simd.level().as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    return cfg!(target_arch = "aarch64") && !simd.level().is_fallback();
}

/// Whether vectors are 64 bytes wide, with masks, compression and 64-bit conversions.
#[inline(always)]
pub(super) fn is_wide<S: Simd>(_: S) -> bool {
    size_of::<S::u8s>() == 64
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
