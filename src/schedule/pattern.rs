//! Steps that change where a sparse matrix has entries, or whose result has a length that depends on values.

use smallvec::SmallVec;

use crate::array::Dims;
use crate::kernels::Binary;
use crate::ops::{PatternRef, Register};

/// Takes some patterns and some arrays, and gives a pattern, an array or both.
pub struct PatternStep {
    pub op: PatternOp,
    pub patterns: SmallVec<[PatternRef; 2]>,
    pub arrays: Dims<Register>,
    pub into_pattern: Register,
    pub into_array: Register,
}

/// Unless it says otherwise, each takes a matrix as a pattern and its values, and gives one.
#[derive(Clone, Copy, Debug)]
pub enum PatternOp {
    /// From a dense matrix.
    Compress,
    /// From nothing: a pattern of this shape with no entries.
    Empty([usize; 2]),
    /// From nothing: the pattern of a diagonal.
    Identity([usize; 2]),
    /// From the positions of some lines along `axis`: the pattern in which just those are full.
    FullLines {
        shape: [usize; 2],
        axis: usize,
    },
    DropZeros,
    Transpose,
    /// A function of two matrices, on the entries of both. It gives nothing if a value is at fault.
    Union(Binary),
    /// The same pattern with a line for every row.
    AllRows,
    /// The same entries, in a pattern with one row for each line.
    DropEmptyRows,
    /// `count` rows from `start` on.
    RowRange {
        start: usize,
        step: isize,
        count: usize,
    },
    /// The rows that a second array lists.
    RowList,
    /// From the numbers of some entries and their new columns: their pattern.
    KeepEntries {
        width: usize,
    },
    /// Several patterns side by side along `axis`, from their joined values and their joined new columns.
    Join {
        shape: [usize; 2],
        axis: usize,
    },
    /// Of two matrices.
    Product,
    /// The dense `AᵀA`.
    Gram,
    /// From a pattern: each entry's row.
    RowOfEach,
    /// From a pattern: for each place on the diagonal, its entry's number from 1, or 0 for a gap.
    Diagonal,
    /// From a dense vector: the positions at which it is not zero.
    NonZero,
}

/// The numbers of entries in a pattern's lines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lines {
    pub shortest: usize,
    pub longest: usize,
    pub sum_of_squares: f64,
}
