//! The loops of reductions over uneven groups: by label, and by run.

use std::marker::PhantomData;

use fearless_simd::Simd;

use super::combine::{Combine, Driver};
use super::elementwise::{read, write};
use super::fold::through_memory;
use super::{Block, Element, Kernel, Plane, prefetch};

/// Adds values to the totals that their labels, of type `L`, point to.
pub(super) struct Scatter<L>(PhantomData<L>);

impl<L: Copy + Into<i64>> Driver for Scatter<L> {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel {
        Kernel::new(
            simd,
            #[inline(always)]
            move |block| {
                let Block { rows, columns, out, args: [values, labels, _], parameter, .. } = *block;
                let whole_rows = (labels.column, values.column, out.column) == (0, 1, 1);
                for row in 0..rows {
                    // SAFETY: the contract of `Kernel::run` covers this row of each plane, and
                    // `Reducer::scatter` asks that each label lead to a valid total.
                    unsafe {
                        let place = |column| {
                            let label: i64 = (*labels.at::<L>(row, column)).into();
                            out.at::<T>(row, column).offset(label as isize * parameter)
                        };
                        if whole_rows {
                            let totals = write::<T>(&Plane::vector(place(0).cast()), 0, columns);
                            for (total, &value) in
                                totals.iter_mut().zip(read(&values, row, columns))
                            {
                                *total = combine.step(*total, value, value, 0);
                            }
                        } else if (labels.column, out.column) == (1, 0) {
                            // Labels are read several at a time, ahead of the stores that might alias them.
                            let (eights, rest) = read::<L>(&labels, row, columns).as_chunks::<8>();
                            let (totals, mut next) = (out.at::<T>(row, 0), values.at::<A>(row, 0));
                            let mut add = |label: L| {
                                let total = totals.offset(label.into() as isize * parameter);
                                *total = combine.step(*total, *next, *next, 0);
                                next = next.wrapping_offset(values.column);
                            };
                            for (k, eight) in eights.iter().enumerate() {
                                prefetch(eight.as_ptr().wrapping_add(512));
                                prefetch(values.at::<A>(row, 8 * k + 512));
                                for label in *eight {
                                    add(label);
                                }
                            }
                            rest.iter().copied().for_each(add);
                        } else {
                            for column in 0..columns {
                                let (total, value) = (place(column), *values.at(row, column));
                                *total = combine.step(*total, value, value, 0);
                            }
                        }
                    }
                }
                false
            },
        )
    }
}

/// Reduces runs of uneven length.
pub(super) struct Segments;

impl Driver for Segments {
    fn kernel<S: Simd, A: Copy, T: Element, const PAIRS: bool>(
        simd: S,
        combine: impl Combine<A, T>,
    ) -> Kernel {
        Kernel::new(
            simd,
            #[inline(always)]
            move |block| {
                // SAFETY: the contract of `Kernel::run`, and what `Reducer::segments` asks of the positions.
                let (out, ends) = unsafe {
                    (
                        write::<T>(&block.out, 0, block.columns),
                        read::<i64>(&block.args[1], 0, block.columns + 1),
                    )
                };
                for (total, run) in out.iter_mut().zip(ends.windows(2)) {
                    // SAFETY: as above.
                    let values = unsafe {
                        std::slice::from_raw_parts(
                            block.args[0].at::<A>(0, run[0] as usize),
                            (run[1] - run[0]) as usize,
                        )
                    };
                    let (eights, rest) = values.as_chunks::<8>();
                    *total = rest.iter().fold(combine.identity(), |total, &value| {
                        combine.step(total, value, value, 0)
                    });
                    if !eights.is_empty() {
                        let mut lanes = [combine.identity(); 8];
                        for eight in eights {
                            prefetch(eight.as_ptr().wrapping_byte_add(2048));
                            lanes.iter_mut().zip(eight).for_each(|(lane, &value)| {
                                *lane = combine.step(*lane, value, value, 0)
                            });
                        }
                        *total = through_memory(lanes)
                            .iter()
                            .fold(*total, |total, &lane| combine.merge(total, lane));
                    }
                }
                false
            },
        )
    }
}
