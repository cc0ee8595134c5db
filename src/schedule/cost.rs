//! The cost model's constants. Times are in processor cycles. None depends on the number of threads, and so
//! neither do tiles, nor the bits of any result.

// Memory.

pub const CACHE_LINE: usize = 64;
/// The bytes above which an array is taken not to be in the second-level cache, or in any.
pub const SECOND_LEVEL_CACHE: f64 = 262_144.0;
pub const LAST_LEVEL_CACHE: f64 = 8e6;
/// The bytes of adjacent memory that a tile should at least cover.
pub const SHORTEST_RUN: usize = 256;
/// The same where a tile reads many runs of uncached memory. The prefetcher starts afresh on each.
pub const PREFETCHED_RUN: usize = 4096;
/// Starting a run of memory that is not in the cache, and the bytes of it that arrive in a cycle.
pub const RUN_START: f64 = 20.0;
pub const BYTES_PER_CYCLE: f64 = 16.0;
/// A stage waits for memory if it moves at least this many bytes for each element that it works on.
pub const MEMORY_BOUND: f64 = 0.9;

// Fusion.

/// The most elements that a tile may be forced to span.
pub const WHOLE: f64 = 32768.0;
/// The same, where the alternative is to store `LARGER_TO_SAVE_MEMORY` times the stage's own result.
pub const WHOLE_TO_SAVE_MEMORY: f64 = 262_144.0;
pub const LARGER_TO_SAVE_MEMORY: f64 = 4.0;
/// How many elements of a row a tile should also span, to use whole cache lines and vectors.
pub const ROW: f64 = 64.0;
/// Storing a value and loading it again costs about this many additions.
pub const STORING: f64 = 10.0;
/// A node is stored if more places than this would each compute it.
pub const MOST_COPIES: usize = 32;
/// How many elementwise operations are looked through to find the memory that a reduction reads.
pub const DEEPEST_LOOK: usize = 32;

// Tiles and tasks.

/// The bytes that each temporary aims for, so that a tile's work stays in the first-level cache.
pub const TEMPORARY: usize = 4096;
/// What a temporary may grow to in a stage that does not wait for memory, for the sake of long runs, to cover
/// whole cache lines, and to fill whole vectors.
pub const TEMPORARY_IN_CACHE: usize = 2 * TEMPORARY;
pub const TEMPORARY_FOR_RUNS: usize = 4 * TEMPORARY;
pub const TEMPORARY_FOR_LINES: usize = 8 * TEMPORARY;
pub const TEMPORARY_FOR_VECTORS: usize = 16 * TEMPORARY;
/// The most elements in a tile that has no large temporary.
pub const TILE: usize = 16384;
/// A stage of at most this many elements is one tile.
pub const SINGLE_TILE: f64 = 256.0;
/// Tiles are a multiple of this many elements long, which fills vectors of any type.
pub const LANES: usize = 16;
/// How many axes are tried as the one that kernels run along.
pub const CANDIDATE_AXES: usize = 8;
/// An access shapes the tile if it moves at least this share of what the heaviest does.
pub const HEAVY_ACCESS: f64 = 0.125;
/// How many rows a tile reduces at once, so that totals are loaded and stored less often.
pub const ROWS_PER_TOTAL: usize = 8;
/// How many tasks a large stage aims for, and the cycles that one should at least take.
pub const TASKS: f64 = 64.0;
pub const SHORTEST_TASK: f64 = 30_000.0;
/// The bytes of partial totals that each element of a stage's work can repay.
pub const PARTIAL_BYTES_PER_ELEMENT: f64 = 2.0;

// Kernels.

/// Setting up a tile, and calling a kernel.
pub const TILE_START: f64 = 30.0;
pub const CALL: f64 = 25.0;
/// The bytes that one cycle's vector operation covers, and the elements below which a loop ends one at a time.
pub const VECTOR_BYTES: f64 = 64.0;
pub const REMAINDER: usize = 8;

/// What a kernel takes to start a row, and for each element.
#[derive(Clone, Copy)]
pub struct Rate {
    pub row: f64,
    pub element: f64,
}

impl Rate {
    pub const STRIDED_COPY: Self = Self { row: 6.0, element: 1.5 };
    pub const STRIDED_REDUCTION: Self = Self { row: 6.0, element: 4.0 };
    pub const GATHER: Self = Self { row: 12.0, element: 1.5 };
    pub const SCAN: Self = Self { row: 10.0, element: 1.2 };
    pub const SCATTER: Self = Self { row: 10.0, element: 2.0 };

    // The rest are vectorised, for elements of `size` bytes.

    const fn vectors(row: f64, cycles_per_vector: f64, size: usize) -> Self {
        Self { row, element: cycles_per_vector * size as f64 / VECTOR_BYTES }
    }

    /// A load and a store along memory that is contiguous on both sides.
    pub const fn contiguous(row: f64, size: usize) -> Self {
        Self::vectors(row, 2.0, size)
    }

    pub const fn copy(size: usize) -> Self {
        Self::contiguous(12.0, size)
    }

    /// In squares of registers, whose shorter side is `side` elements.
    pub const fn transpose(side: usize, size: usize) -> Self {
        let element = Self::vectors(0.0, 4.0, size).element.max(1.5 / side as f64).min(0.5);
        Self { row: 0.0, element }
    }

    pub const fn iota(size: usize) -> Self {
        Self::vectors(8.0, 1.0, size)
    }

    /// An operation that costs this many additions.
    pub const fn elementwise(additions: f64, size: usize) -> Self {
        Self::vectors(10.0, 1.5 * additions, size)
    }

    /// Each row ends by merging the lanes of a vector.
    pub const fn reduction_along_rows(size: usize) -> Self {
        Self::vectors(30.0, 1.0, size)
    }

    /// Totals stay in registers from row to row, or else go through memory.
    pub const fn reduction_down_columns(in_registers: bool, size: usize) -> Self {
        Self::vectors(if in_registers { 3.0 } else { 12.0 }, 1.0, size)
    }

    /// What the end of a row of `columns` adds, where it is too short for a vector.
    pub const fn remainder(self, columns: usize) -> f64 {
        (columns % REMAINDER) as f64 * (1.0 + self.element)
    }
}
