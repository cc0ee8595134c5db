//! The one calling convention that all tile kernels share.

use fearless_simd::Simd;

/// A matrix in memory. Strides count elements, and a stride of 0 repeats a value.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    pub start: *mut u8,
    pub row: isize,
    pub column: isize,
}

impl Plane {
    pub const UNUSED: Self = Self { start: std::ptr::null_mut(), row: 0, column: 0 };

    /// Adjacent elements, the same for every row.
    pub fn vector(start: *const u8) -> Self {
        Self { start: start.cast_mut(), row: 0, column: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }

    #[inline(always)]
    pub fn at<T>(&self, row: usize, column: usize) -> *mut T {
        let offset = row as isize * self.row + column as isize * self.column;
        self.start.cast::<T>().wrapping_offset(offset)
    }
}

/// The operands of one call.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub rows: usize,
    pub columns: usize,
    pub out: Plane,
    pub args: [Plane; 3],
    /// A number whose meaning each kernel states.
    pub parameter: isize,
    /// For reductions: `out` holds nothing yet, and no other call adds to it.
    pub fresh: bool,
}

impl Block {
    pub fn new(rows: usize, columns: usize, out: Plane, args: &[Plane]) -> Self {
        let args = std::array::from_fn(|k| args.get(k).copied().unwrap_or(Plane::UNUSED));
        Self { rows, columns, out, args, parameter: 0, fresh: false }
    }
}

/// One operation, compiled for one element type and one instruction set.
#[derive(Clone, Copy)]
pub struct Kernel(&'static (dyn Fn(&Block) -> bool + Sync));

impl Kernel {
    /// `body` may assume the contract of [`Kernel::run`], which is the only way to call it. It
    /// must be `#[inline(always)]`, or it is compiled for the baseline.
    pub(super) fn new<S: Simd, F>(simd: S, body: F) -> Self
    where
        F: Fn(&Block) -> bool + Sync + 'static,
    {
        // Boxing nothing allocates nothing, so the leak below is free.
        const { assert!(size_of::<F>() == 0) };
        Self(Box::leak(Box::new(move |block: &Block| {
            simd.vectorize(
                #[inline(always)]
                || body(block),
            )
        })))
    }

    /// Runs the kernel, and returns whether some value was at fault.
    ///
    /// # Safety
    ///
    /// 1. Each plane that the kernel uses is aligned for its element type and valid at every row
    ///    and column of the block, which is not empty.
    /// 2. `out` overlaps no argument, and no other thread uses it or writes to an argument.
    /// 3. The strides meet what the function that made the kernel asks for.
    #[inline(always)]
    pub unsafe fn run(self, block: &Block) -> bool {
        (self.0)(block)
    }
}
