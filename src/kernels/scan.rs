//! Running sums.

use std::ops::Add;

use fearless_simd::Simd;
use num_complex::Complex64;

use super::elementwise::{read, write};
use super::{Block, ElementType, Isa, Kernel};

/// The kernel for running sums of `i64`, `f32`, `f64` or `c128`. Integer overflow is a fault.
///
/// The second argument holds the sums so far, in the widest type of their kind, and is updated. Its
/// stride is 0 along the summed dimension. The result's column stride is 1.
pub fn running_sum(isa: Isa, element: ElementType) -> Kernel {
    with_isa!(isa, simd => match element {
        ElementType::I64 => kernel::<_, i64, i64>(simd),
        ElementType::F32 => kernel::<_, f32, f64>(simd),
        ElementType::F64 => kernel::<_, f64, f64>(simd),
        _ => kernel::<_, Complex64, Complex64>(simd),
    })
}

/// A running total of values `A`.
trait Total<A>: Copy + From<A> {
    /// Adds `value`, and returns the new total as an `A` and whether it overflowed.
    fn advance(&mut self, value: A) -> (A, bool);

    /// The same for four values in a row.
    #[inline(always)]
    fn advance_four(&mut self, values: [A; 4]) -> ([A; 4], bool) {
        let mut fault = false;
        let totals = values.map(|value| {
            let (total, overflowed) = self.advance(value);
            fault |= overflowed;
            total
        });
        (totals, fault)
    }
}

impl Total<i64> for i64 {
    #[inline(always)]
    fn advance(&mut self, value: i64) -> (i64, bool) {
        let before = std::mem::replace(self, self.wrapping_add(value));
        (*self, (before ^ *self) & (value ^ *self) < 0)
    }
}

macro_rules! float_total {
    ($T:ty, $A:ty) => {
        impl Total<$A> for $T {
            #[inline(always)]
            fn advance(&mut self, value: $A) -> ($A, bool) {
                *self = self.add(<$T>::from(value));
                (*self as $A, false)
            }

            /// Sums the four on their own, so that only one addition waits for the total.
            #[inline(always)]
            fn advance_four(&mut self, values: [$A; 4]) -> ([$A; 4], bool) {
                let [a, b, c, d] = values.map(<$T>::from);
                let totals = [a, a + b, a + b + c, a + b + c + d].map(|part| *self + part);
                *self = totals[3];
                (totals.map(|total| total as $A), false)
            }
        }
    };
}

float_total!(f64, f32);
float_total!(f64, f64);
float_total!(Complex64, Complex64);

fn kernel<S: Simd, A: Copy, T: Total<A>>(simd: S) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        |block| {
            let Block { rows, columns, out, args: [values, totals, _], .. } = *block;
            let mut fault = false;
            for row in 0..rows {
                // SAFETY: the contract of `Kernel::run` covers this row of each plane.
                fault |= unsafe {
                    let out = write(&out, row, columns);
                    match (values.column, totals.column) {
                        (1, 0) => {
                            along::<A, T>(out, read(&values, row, columns), &mut *totals.at(row, 0))
                        }
                        (1, 1) => each::<A, T>(
                            out,
                            read(&values, row, columns),
                            write(&totals, row, columns),
                        ),
                        _ => out.chunks_mut(1).enumerate().fold(false, |fault, (k, slot)| {
                            fault
                                | along::<A, T>(
                                    slot,
                                    &[*values.at(row, k)],
                                    &mut *totals.at(row, k),
                                )
                        }),
                    }
                };
            }
            fault
        },
    )
}

#[inline(always)]
fn each<A: Copy, T: Total<A>>(out: &mut [A], values: &[A], totals: &mut [T]) -> bool {
    let mut fault = false;
    for ((slot, &value), total) in out.iter_mut().zip(values).zip(totals) {
        let overflowed;
        (*slot, overflowed) = total.advance(value);
        fault |= overflowed;
    }
    fault
}

#[inline(always)]
fn along<A: Copy, T: Total<A>>(out: &mut [A], values: &[A], total: &mut T) -> bool {
    let ((out, out_rest), (values, rest)) = (out.as_chunks_mut(), values.as_chunks());
    let (mut running, mut fault) = (*total, false);
    let mut overflowed;
    for (slots, &four) in out.iter_mut().zip(values) {
        (*slots, overflowed) = running.advance_four(four);
        fault |= overflowed;
    }
    for (slot, &value) in out_rest.iter_mut().zip(rest) {
        (*slot, overflowed) = running.advance(value);
        fault |= overflowed;
    }
    *total = running;
    fault
}
