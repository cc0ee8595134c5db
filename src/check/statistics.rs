//! The rules for means, variances and norms, which hold wherever their results fit.

use super::builder::Builder;
use super::typed::Typed;
use crate::diagnostic::Result;
use crate::kernels::ElementType::{F64, I64, U16};
use crate::kernels::{Binary, Operation, Unary, two_to_the};
use crate::ops::Reduction;

/// Brings any `f64` whose square would overflow or vanish back into range.
const RESCALE: f64 = two_to_the(600);
/// A mean square below this may have lost terms that vanished.
const SMALLEST_SAFE: f64 = 1e-280;
/// Where a variance is less than this share of the squared mean, the mean's own rounding shows in it.
const NARROW: f64 = 1e-14;

/// Values in their widest type, and what to divide the sum of their squares by.
struct Squares<'a> {
    original: &'a Typed,
    wide: Typed,
    /// The mean, if it is to be subtracted first.
    centre: Option<Typed>,
    divisor: &'a Typed,
}

impl Builder {
    /// `reduction` is [`Reduction::Mean`] or [`Reduction::NanMean`].
    pub fn mean(&mut self, reduction: Reduction, target: &Typed) -> Result<Typed> {
        let kind = target.kind.float();
        let wide = self.convert(target, kind.element.widest())?;
        let mean = self.wide_mean(reduction, &wide)?;
        self.convert_to(&mean, kind)
    }

    fn wide_mean(&mut self, reduction: Reduction, wide: &Typed) -> Result<Typed> {
        if wide.element() == F64 {
            return self.fold(reduction, wide);
        }
        let mut mean_of = |part: Unary| {
            let mut values = self.part(part, wide)?;
            if reduction == Reduction::NanMean {
                // A value is skipped if either part is NaN.
                let (is_nan, nan) =
                    (self.binary(Binary::Ne, wide, wide)?, self.constant(f64::NAN, true));
                values = self.select(&is_nan, &nan, &values)?;
            }
            self.fold(reduction, &values)
        };
        let (re, im) = (mean_of(Unary::Re)?, mean_of(Unary::Im)?);
        self.apply(Operation::Binary(Binary::Complex), &[&re, &im])
    }

    /// `Σ|x - mean|² / divisor`, or with `root` its square root.
    pub fn variance(&mut self, target: &Typed, divisor: &Typed, root: bool) -> Result<Typed> {
        let wide = self.convert(target, target.kind.float().element.widest())?;
        let centre = Some(self.wide_mean(Reduction::Mean, &wide)?);
        self.mean_square(&Squares { original: target, wide, centre, divisor }, root)
    }

    /// `√Σ|x|²`.
    pub fn norm(&mut self, target: &Typed) -> Result<Typed> {
        let wide = self.convert(target, target.kind.float().element.widest())?;
        let divisor = &self.constant(1i64, true);
        self.mean_square(&Squares { original: target, wide, centre: None, divisor }, true)
    }

    /// The plain formula, and then each careful one for the results that need it. Types narrower than
    /// 64 bits need none, because `f64` has range and digits to spare for them.
    fn mean_square(&mut self, squares: &Squares<'_>, root: bool) -> Result<Typed> {
        let Squares { original, wide, centre, divisor } = squares;
        let finish = |this: &mut Self, share: Typed, scale: f64| {
            let scale = this.constant(scale, true);
            let partly = match root {
                true => this.unary(Unary::Sqrt, &share, share.kind)?,
                false => this.binary(Binary::Div, &share, &scale)?,
            };
            this.binary(Binary::Div, &partly, &scale)
        };
        let deviations = self.less(wide, centre.as_ref())?;
        let plain = self.share_of_squares(&deviations, divisor)?;
        let part = original.element().part();
        let share = match centre.as_ref().filter(|_| part.size() == 8) {
            Some(centre) => self.recentred(squares, centre, &deviations, &plain)?,
            None => plain.clone(),
        };
        let mut result = if root { self.unary(Unary::Sqrt, &share, share.kind)? } else { share };
        if part == F64 {
            let most = self.constant(f64::MAX, true);
            let is_large = self.binary(Binary::Lt, &most, &plain)?;
            // Scaled before they are subtracted, because the differences themselves may overflow.
            let values = self.times(wide, RESCALE.recip())?;
            let centre =
                centre.as_ref().map(|centre| self.times(centre, RESCALE.recip())).transpose()?;
            let shrunk = self.less(&values, centre.as_ref())?;
            let share = self.share_of_squares(&shrunk, divisor)?;
            let careful = finish(self, share, RESCALE.recip())?;
            result = self.apply(Operation::Refine, &[&is_large, &careful, &result])?;
        }
        if part == F64 && root {
            let least = self.constant(SMALLEST_SAFE, true);
            let is_small = self.binary(Binary::Lt, &plain, &least)?;
            let magnified = self.times(&deviations, RESCALE)?;
            let share = self.share_of_squares(&magnified, divisor)?;
            let careful = finish(self, share, RESCALE)?;
            result = self.apply(Operation::Refine, &[&is_small, &careful, &result])?;
        }
        let kind = original.kind.float();
        self.convert_to(&result, kind.with(kind.element.part()))
    }

    /// The variance `plain`, corrected where the values lie so close together that the rounding of their
    /// mean matters: `(Σ|d|² - |Σd|²/n) / divisor`, for deviations `d` that are exact.
    fn recentred(
        &mut self,
        squares: &Squares<'_>,
        centre: &Typed,
        deviations: &Typed,
        plain: &Typed,
    ) -> Result<Typed> {
        let size = self.unary(Unary::Abs, centre, centre.kind)?;
        let limit = self.times(&size, NARROW)?;
        let limit = self.binary(Binary::Mul, &limit, &size)?;
        let is_narrow = self.binary(Binary::Lt, plain, &limit)?;

        let (exact, total) = match squares.original.element().is_whole() {
            true => {
                let exact = self.whole_deviations(squares.original, centre)?;
                let total = self.share_of_squares(&exact, squares.divisor)?;
                (exact, total)
            }
            false => (deviations.clone(), plain.clone()),
        };
        let drift = self.fold(Reduction::Sum, &exact)?;
        let (drift, count) =
            (self.unary(Unary::Abs, &drift, drift.kind)?, self.length(exact.dims[0].size));
        let shift = self.binary(Binary::Div, &drift, &count)?;
        let excess = self.binary(Binary::Mul, &drift, &shift)?;
        let excess = self.binary(Binary::Div, &excess, squares.divisor)?;
        let (corrected, zero) =
            (self.binary(Binary::Sub, &total, &excess)?, self.constant(0.0, true));
        let careful = self.binary(Binary::Maximum, &corrected, &zero)?;
        self.apply(Operation::Refine, &[&is_narrow, &careful, plain])
    }

    /// `values - centre` for 64-bit integers, which an `f64` would round. It holds their high 48 bits and
    /// their low 16 bits exactly, so those are taken apart.
    fn whole_deviations(&mut self, values: &Typed, centre: &Typed) -> Result<Typed> {
        let (bits, low) = (self.wrap(values, I64)?, self.wrap(values, U16)?);
        let high = self.binary(Binary::Sub, &bits, &low)?;
        let high = self.wrap(&high, values.element())?;
        let from_centre = self.binary_in(F64, Binary::Sub, &high, centre)?;
        self.binary_in(F64, Binary::Add, &from_centre, &low)
    }

    /// `Σ|values|² / divisor`.
    fn share_of_squares(&mut self, values: &Typed, divisor: &Typed) -> Result<Typed> {
        let real = match values.element() {
            F64 => values.clone(),
            _ => self.unary(Unary::Abs, values, values.kind)?,
        };
        let squares = self.binary(Binary::Mul, &real, &real)?;
        let total = self.fold(Reduction::Sum, &squares)?;
        self.binary(Binary::Div, &total, divisor)
    }

    fn less(&mut self, values: &Typed, centre: Option<&Typed>) -> Result<Typed> {
        centre.map_or(Ok(values.clone()), |centre| self.binary(Binary::Sub, values, centre))
    }

    fn times(&mut self, values: &Typed, factor: f64) -> Result<Typed> {
        let factor = self.constant(factor, true);
        self.binary(Binary::Mul, values, &factor)
    }
}
