//! Values that exist before an operation needs them. A graph knows only their sizes and their registers.

use crate::array::Dims;

/// A place in which a running schedule keeps an array, a pattern, a file or a stream.
pub type Register = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// A row-major array in memory. It is the only leaf that a stage can read.
    Array(Register, Part),
    /// A dense array that is read a region at a time.
    File {
        register: Register,
        /// The shape of the pieces that cost as much to read in part as in whole.
        grain: Box<Dims<usize>>,
        /// Whether a small part can be read without the rest of its piece, as in a file that is not compressed.
        is_seekable: bool,
    },
    /// A sparse matrix in memory, which may hold zeros.
    Sparse { pattern: PatternRef, values: Register },
    /// Triplets that are read a block of rows at a time.
    Stream {
        register: Register,
        /// Whether they can be read again, and sorted, if they turn out not to be in order.
        may_sort: bool,
    },
}

/// Which array of a register is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Whole,
    /// Of a pattern.
    Offsets,
    Columns,
}

/// All that planning needs to know of a sparse pattern, besides its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PatternSize {
    pub entries: usize,
    /// The number of lines, if only the rows that have entries get one.
    pub listed_rows: Option<usize>,
}

/// A sparse pattern in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PatternRef {
    pub register: Register,
    pub shape: [usize; 2],
    pub size: PatternSize,
}

impl PatternRef {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.size.entries
    }

    pub fn lines(&self) -> usize {
        self.size.listed_rows.unwrap_or(self.shape[0])
    }

    /// Whether line `k` is row `k`.
    pub fn has_all_rows(&self) -> bool {
        self.size.listed_rows.is_none()
    }

    pub fn bytes(&self) -> f64 {
        let per_line = if self.has_all_rows() { 8.0 } else { 16.0 };
        self.len() as f64 * crate::sparse::index_type(self.shape).size() as f64
            + self.lines() as f64 * per_line
    }
}

impl Leaf {
    pub fn registers_mut(&mut self) -> impl Iterator<Item = &mut Register> {
        let (first, second) = match self {
            Self::Array(register, _)
            | Self::File { register, .. }
            | Self::Stream { register, .. } => (register, None),
            Self::Sparse { pattern, values } => (&mut pattern.register, Some(values)),
        };
        std::iter::once(first).chain(second)
    }

    pub fn registers(&self) -> Dims<Register> {
        self.clone().registers_mut().map(|register| *register).collect()
    }
}
