//! Kernels that turn positions into values.

use fearless_simd::Simd;

use super::elementwise::{read, write};
use super::{Block, ElementType, Isa, Kernel, Plane};

/// The kernel that reads each value `parameter` times its index past its place in the first
/// argument. The indices are the second argument, with a column stride of 1 or 0, and every one must
/// lead to a valid value. The result's column stride is 1.
pub fn gather(isa: Isa, element: ElementType, index: ElementType) -> Kernel {
    with_isa!(isa, simd => for_size!(element, T => {
        for_types!(index, I => gather_with::<_, T, I>(simd), I64 i64, U32 u32)
    }))
}

fn gather_with<S: Simd, T: Copy, I: Copy + Into<i64>>(simd: S) -> Kernel {
    Kernel::new(
        simd,
        #[inline(always)]
        |block| {
            let Block { rows, columns, out, args: [source, indices, _], parameter, .. } = *block;
            for row in 0..rows {
                // SAFETY: the contract of `Kernel::run` covers this row of each plane, and `gather`
                // asks that each index lead to a valid value.
                unsafe {
                    let out = write::<T>(&out, row, columns);
                    let place = |column, index: I| {
                        source.at::<T>(row, column).offset(index.into() as isize * parameter)
                    };
                    if (indices.column, source.column) == (0, 1) {
                        let first = Plane::vector(place(0, *indices.at(row, 0)).cast());
                        out.copy_from_slice(read(&first, 0, columns));
                    } else if (indices.column, source.column) == (1, 0) {
                        for (slot, &index) in out.iter_mut().zip(read(&indices, row, columns)) {
                            *slot = *place(0, index);
                        }
                    } else {
                        for (column, slot) in out.iter_mut().enumerate() {
                            *slot = *place(column, *indices.at(row, column));
                        }
                    }
                }
            }
            false
        },
    )
}

/// The kernel that writes, as an `i64`, the offset of each place in its argument: a plane that
/// starts at the null address and is never read. The result's column stride is 1.
pub fn iota(isa: Isa) -> Kernel {
    with_isa!(isa, simd => Kernel::new(simd, #[inline(always)] |block| {
        for row in 0..block.rows {
            let mut next = block.args[0].at::<u8>(row, 0).addr() as i64;
            // SAFETY: the contract of `Kernel::run` covers this row of the result.
            for slot in unsafe { write::<i64>(&block.out, row, block.columns) } {
                *slot = next;
                next = next.wrapping_add(block.args[0].column as i64);
            }
        }
        false
    }))
}
