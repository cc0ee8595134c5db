//! Running totals of any reducer.

use fearless_simd::Simd;

use super::combine::{Combine, Driver};
use super::elementwise::{read, write};
use super::{Block, Element, ElementType, Isa, Kernel, Reducer};

impl Reducer {
    /// The kernel for running totals. An `i64` that overflows is a fault.
    ///
    /// The second argument holds the totals so far, in the [`Reducer::running_type`], and is updated. Its
    /// stride is 0 along the scanned dimension. The result's column stride is 1.
    pub fn scan(self, isa: Isa, element: ElementType) -> Kernel {
        with_isa!(isa, simd => match (self, element) {
            (Self::Sum, ElementType::I64) => kernel(simd, Checked(|a: i64, b: i64| {
                let sum = a.wrapping_add(b);
                (sum, (a ^ sum) & (b ^ sum) < 0)
            })),
            (Self::Product, ElementType::I64) => kernel(simd, Checked(i64::overflowing_mul)),
            (Self::Sum, ElementType::F32) => kernel(simd, Widened(|a: f64, b: f64| a + b)),
            (Self::Product, ElementType::F32) => kernel(simd, Widened(|a: f64, b: f64| a * b)),
            // Values that are multiplied ahead of the total could overflow where no running product does.
            (Self::Product, _) => self.of_one_type::<_, Scan<false>>(simd, element),
            (_, _) => self.of_one_type::<_, Scan<true>>(simd, element),
        })
    }
}

/// A way to keep a running total `T` of values `A`.
trait Advance<A: Copy, T: Copy>: Copy + Sync + 'static {
    /// Adds `value`, and returns the new total as an `A` and whether it overflowed.
    fn advance(self, total: &mut T, value: A) -> (A, bool);

    /// The same for four values in a row.
    #[inline(always)]
    fn advance_four(self, total: &mut T, values: [A; 4]) -> ([A; 4], bool) {
        let mut fault = false;
        let totals = values.map(|value| {
            let (total, overflowed) = self.advance(total, value);
            fault |= overflowed;
            total
        });
        (totals, fault)
    }
}

/// Integers, whose function also says whether it overflowed.
#[derive(Clone, Copy)]
struct Checked<F>(F);

impl<F: Fn(i64, i64) -> (i64, bool) + Copy + Sync + 'static> Advance<i64, i64> for Checked<F> {
    #[inline(always)]
    fn advance(self, total: &mut i64, value: i64) -> (i64, bool) {
        let overflowed;
        (*total, overflowed) = self.0(*total, value);
        (*total, overflowed)
    }
}

/// Merges four values on their own, so that only one merge waits for the total.
#[inline(always)]
fn regrouped<T: Copy>(total: &mut T, [a, b, c, d]: [T; 4], merge: impl Fn(T, T) -> T) -> [T; 4] {
    let three = merge(merge(a, b), c);
    let totals = [a, merge(a, b), three, merge(three, d)].map(|part| merge(*total, part));
    *total = totals[3];
    totals
}

/// `f32` values with an `f64` total.
#[derive(Clone, Copy)]
struct Widened<F>(F);

impl<F: Fn(f64, f64) -> f64 + Copy + Sync + 'static> Advance<f32, f64> for Widened<F> {
    #[inline(always)]
    fn advance(self, total: &mut f64, value: f32) -> (f32, bool) {
        *total = self.0(*total, value.into());
        (*total as f32, false)
    }

    #[inline(always)]
    fn advance_four(self, total: &mut f64, values: [f32; 4]) -> ([f32; 4], bool) {
        (regrouped(total, values.map(f64::from), self.0).map(|total| total as f32), false)
    }
}

/// Values and totals of one type.
#[derive(Clone, Copy)]
struct Plain<F, const REGROUPS: bool>(F);

impl<T: Copy, F: Fn(T, T) -> T + Copy + Sync + 'static, const REGROUPS: bool> Advance<T, T>
    for Plain<F, REGROUPS>
{
    #[inline(always)]
    fn advance(self, total: &mut T, value: T) -> (T, bool) {
        *total = self.0(*total, value);
        (*total, false)
    }

    #[inline(always)]
    fn advance_four(self, total: &mut T, values: [T; 4]) -> ([T; 4], bool) {
        match REGROUPS {
            true => (regrouped(total, values, self.0), false),
            false => (values.map(|value| self.advance(total, value).0), false),
        }
    }
}

struct Scan<const REGROUPS: bool>;

impl<const REGROUPS: bool> Driver for Scan<REGROUPS> {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel {
        kernel(
            simd,
            Plain::<_, REGROUPS>(
                #[inline(always)]
                move |a: T, b: T| combine.merge(a, b),
            ),
        )
    }
}

fn kernel<S: Simd, A: Copy, T: Copy>(simd: S, way: impl Advance<A, T>) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        move |block| {
            let Block { rows, columns, out, args: [values, totals, _], .. } = *block;
            let mut fault = false;
            for row in 0..rows {
                // SAFETY: the contract of `Kernel::run` covers this row of each plane.
                fault |= unsafe {
                    let out = write(&out, row, columns);
                    match (values.column, totals.column) {
                        (1, 0) => {
                            along(way, out, read(&values, row, columns), &mut *totals.at(row, 0))
                        }
                        (1, 1) => each(
                            way,
                            out,
                            read(&values, row, columns),
                            write(&totals, row, columns),
                        ),
                        _ => out.iter_mut().enumerate().fold(false, |fault, (k, slot)| {
                            let overflowed;
                            (*slot, overflowed) =
                                way.advance(&mut *totals.at(row, k), *values.at(row, k));
                            fault | overflowed
                        }),
                    }
                };
            }
            fault
        },
    )
}

/// Advances each of `totals` by one value.
#[inline(always)]
fn each<A: Copy, T: Copy>(
    way: impl Advance<A, T>,
    out: &mut [A],
    values: &[A],
    totals: &mut [T],
) -> bool {
    let mut fault = false;
    for ((slot, &value), total) in out.iter_mut().zip(values).zip(totals) {
        let overflowed;
        (*slot, overflowed) = way.advance(total, value);
        fault |= overflowed;
    }
    fault
}

/// Advances one total by all of `values`.
#[inline(always)]
fn along<A: Copy, T: Copy>(
    way: impl Advance<A, T>,
    out: &mut [A],
    values: &[A],
    total: &mut T,
) -> bool {
    let ((out, out_rest), (values, rest)) = (out.as_chunks_mut(), values.as_chunks());
    let (mut running, mut fault) = (*total, false);
    let mut overflowed;
    for (slots, &four) in out.iter_mut().zip(values) {
        (*slots, overflowed) = way.advance_four(&mut running, four);
        fault |= overflowed;
    }
    for (slot, &value) in out_rest.iter_mut().zip(rest) {
        (*slot, overflowed) = way.advance(&mut running, value);
        fault |= overflowed;
    }
    *total = running;
    fault
}
