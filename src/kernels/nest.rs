//! Loops of any depth around a kernel, merged wherever the strides allow.

use smallvec::SmallVec;

use super::{Block, Kernel, Plane};

/// One loop, with the stride in elements of the result and of each argument.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub length: usize,
    pub strides: [isize; 4],
}

/// The loops of one operation. The kernel itself runs the rows and columns.
#[derive(Clone, Debug)]
pub struct Nest {
    pub outer: SmallVec<[Loop; 2]>,
    pub rows: Loop,
    pub columns: Loop,
    /// The size of each operand's elements.
    sizes: [isize; 4],
}

impl Nest {
    /// `loops` come outermost first, and none is empty. The last gives the columns. Of the others,
    /// the rows are the one that `rank`, which also gets the columns, puts highest, and then the longest.
    pub fn new(
        loops: impl IntoIterator<Item = Loop>,
        sizes: [usize; 4],
        rank: impl Fn(&Loop, &Loop) -> Option<u8>,
    ) -> Self {
        let mut outer: SmallVec<[Loop; 2]> = SmallVec::new();
        for inner in loops {
            let span = inner.strides.map(|stride| stride * inner.length as isize);
            match outer.last_mut() {
                Some(last) if last.length == 1 || last.strides == span => {
                    *last = Loop { length: last.length * inner.length, ..inner };
                }
                _ => outer.push(inner),
            }
        }
        let columns = outer.pop().unwrap_or(Loop { length: 1, strides: [1; 4] });
        let ranked =
            (0..outer.len()).filter_map(|k| Some((rank(&outer[k], &columns)?, outer[k].length, k)));
        let best = ranked.max().map(|(.., k)| k);
        let rows = best.map_or(Loop { length: 1, strides: [0; 4] }, |k| outer.remove(k));
        Self { outer, rows, columns, sizes: sizes.map(|size| size as isize) }
    }

    /// The loops of a copy, whose rows run along the source so that it can be transposed.
    pub fn for_copy(loops: impl IntoIterator<Item = Loop>, size: usize) -> Self {
        Self::new(loops, [size; 4], |rows, _| Some(u8::from(rows.strides[1] == 1)))
    }

    /// The loops of work on each element. The compiler proves once for all rows that a kernel's operands lie apart,
    /// but only for rows that rise. Others would not be vectorised, so long ones get a call each.
    pub fn for_each_element(loops: impl IntoIterator<Item = Loop>, sizes: [usize; 4]) -> Self {
        Self::new(loops, sizes, |rows, columns| {
            (columns.length < 32 || rows.strides.iter().all(|&stride| stride >= 0)).then_some(0)
        })
    }

    /// How often the kernel is called.
    pub fn calls(&self) -> usize {
        self.outer.iter().map(|outer| outer.length).product()
    }

    /// The first block, for operands that begin at `starts`.
    #[inline(always)]
    pub fn block(&self, starts: [*mut u8; 4]) -> Block {
        let plane = |k: usize| Plane {
            start: starts[k],
            row: self.rows.strides[k],
            column: self.columns.strides[k],
        };
        let (rows, columns) = (self.rows.length, self.columns.length);
        Block {
            rows,
            columns,
            out: plane(0),
            args: [plane(1), plane(2), plane(3)],
            parameter: 0,
            fresh: false,
        }
    }

    /// Runs `kernel` on `block` and on each block after it. At the first fault it stops, leaves
    /// `block` there and returns true.
    ///
    /// # Safety
    ///
    /// Every block of the nest must meet the contract of [`Kernel::run`].
    #[inline(always)]
    pub unsafe fn run(&self, kernel: Kernel, block: &mut Block) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            if self.outer.is_empty() {
                kernel.run(block)
            } else {
                self.run_loops(&self.outer, kernel, block)
            }
        }
    }

    unsafe fn run_loops(&self, loops: &[Loop], kernel: Kernel, block: &mut Block) -> bool {
        let (outer, inner) = (&loops[0], &loops[1..]);
        let advance = |block: &mut Block, steps: isize| {
            for (k, plane) in std::iter::once(&mut block.out).chain(&mut block.args).enumerate() {
                plane.start = plane.start.wrapping_offset(steps * outer.strides[k] * self.sizes[k]);
            }
        };
        for _ in 0..outer.length {
            // SAFETY: the promise made to `run`.
            if unsafe {
                if inner.is_empty() {
                    kernel.run(block)
                } else {
                    self.run_loops(inner, kernel, block)
                }
            } {
                return true;
            }
            advance(block, 1);
        }
        advance(block, -(outer.length as isize));
        false
    }
}
