//! What each operation of the graph is, said once: the elements that it reads, what it costs, and for a
//! reduction its monoid. Every match here lists all operations, so a new one cannot be forgotten.

mod affine;
mod leaf;
mod monoid;
mod reads;

pub use affine::{Affine, Index, compose, identity};
pub use leaf::{Leaf, Part, PatternRef, PatternSize, Register};
pub use monoid::{Monoid, Reduction, Repeat};
pub use reads::Read;

use crate::array::Dims;
use crate::kernels::{Binary, ElementType, Operation, Reducer, Scalar, Unary};

/// An operation on whole arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A value that exists already.
    Leaf(Leaf),
    Constant(Scalar),
    Iota,
    /// The argument's element at an index that depends on this node's. Never of another view.
    View(Box<Index>),
    /// The stored argument as a vector.
    Flat,
    /// The argument, stored densely.
    Copy,
    /// The argument, stored as a sparse matrix.
    Sparsify,
    /// The arguments have this node's shape.
    Elementwise(Operation),
    /// Reduces the listed dimensions, which rise, of one or two arguments of one shape.
    Reduce(Reducer, Dims<usize>),
    /// The first argument has one more dimension, at the end, where the second gives the position.
    Gather,
    /// Reduces a dimension of the first argument by the labels in the second.
    Scatter(Reducer, usize),
    /// Every running total along a dimension. An `i64` that overflows is a fault.
    Scan(Reducer, usize),
    Concat(usize),
    Routine(Routine),
}

/// An operation that needs its arguments in memory, and is not fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// Of the last two dimensions, like the other matrix routines.
    Product,
    Sort(usize),
    ArgSort(usize),
    /// What sorting would put at the positions in the second argument, a vector.
    Ranks(usize),
    /// The first argument, with the slices of the third at the positions in the second, where the last wins. It works
    /// in place if nothing else needs the first.
    Put(usize),
    /// The eigenvalues in the first row, and then the eigenvectors if there are more rows.
    Eigen {
        epsilon: ElementType,
    },
    Solve,
    Closure,
    BooleanProduct,
    /// Reduces the runs of a vector that start at the offsets in the second argument.
    Segments(Reducer),
    /// Compressed rows, as offsets, columns and values, times a dense matrix.
    SparseProduct,
}

impl Op {
    /// Whether its users can compute its elements as they need them. Otherwise it is always stored.
    pub fn is_fusable(&self) -> bool {
        match self {
            Self::Constant(_)
            | Self::Iota
            | Self::View(_)
            | Self::Elementwise(_)
            | Self::Reduce(..)
            | Self::Gather => true,
            Self::Leaf(_)
            | Self::Flat
            | Self::Copy
            | Self::Sparsify
            | Self::Scatter(..)
            | Self::Scan(..)
            | Self::Concat(_)
            | Self::Routine(_) => false,
        }
    }

    /// Whether each of its elements is one of the first argument's.
    pub fn only_moves(&self) -> bool {
        match self {
            Self::View(_) | Self::Flat | Self::Copy | Self::Sparsify | Self::Gather => true,
            Self::Routine(routine) => matches!(routine, Routine::Sort(_) | Routine::Ranks(_)),
            Self::Leaf(_)
            | Self::Constant(_)
            | Self::Iota
            | Self::Elementwise(_)
            | Self::Reduce(..)
            | Self::Scatter(..)
            | Self::Scan(..)
            | Self::Concat(_) => false,
        }
    }

    /// What combines its results for parts of the dimensions that it reads as [`Read::Reduced`].
    pub fn merge(&self) -> Option<Reducer> {
        match self {
            Self::Reduce(reducer, _) | Self::Scatter(reducer, _) => Some(reducer.of_parts()),
            Self::Routine(routine) => (*routine == Routine::Product).then_some(Reducer::Sum),
            Self::Leaf(_)
            | Self::Constant(_)
            | Self::Iota
            | Self::View(_)
            | Self::Flat
            | Self::Copy
            | Self::Sparsify
            | Self::Elementwise(_)
            | Self::Gather
            | Self::Scan(..)
            | Self::Concat(_) => None,
        }
    }
}

impl Routine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Product => "matrix product",
            Self::Sort(_) => "sort",
            Self::ArgSort(_) => "sorting order",
            Self::Ranks(_) => "partial sort",
            Self::Put(_) => "update",
            Self::Eigen { .. } => "eigendecomposition",
            Self::Solve => "linear solution",
            Self::Segments(_) => "reduction of each sparse row",
            Self::SparseProduct => "product of sparse rows with a dense matrix",
            Self::Closure => "transitive closure",
            Self::BooleanProduct => "boolean product",
        }
    }

    /// Whether argument `k` may have any strides. Otherwise it must be row-major.
    pub fn takes_strides(self, k: usize) -> bool {
        match self {
            Self::Product => true,
            Self::Sort(_) | Self::ArgSort(_) | Self::Ranks(_) => k == 0,
            Self::Put(_)
            | Self::Eigen { .. }
            | Self::Solve
            | Self::Closure
            | Self::BooleanProduct
            | Self::Segments(_)
            | Self::SparseProduct => false,
        }
    }

    /// The bytes that it needs on the side for one lane or matrix of a first argument of this type.
    pub fn workspace(self, element: ElementType, shape: &[usize]) -> f64 {
        let size = element.size() as f64;
        let matrix = || shape.iter().rev().take(2).map(|&length| length as f64).product::<f64>();
        match self {
            // A copy of the keys, and as much again to partition them.
            Self::Sort(axis) | Self::Ranks(axis) => shape[axis] as f64 * 2.0 * size,
            // The keys, and twice their 64-bit tags.
            Self::ArgSort(axis) => shape[axis] as f64 * (size + 16.0),
            Self::Eigen { .. } => 5.0 * matrix() * size,
            Self::Solve => 4.0 * matrix() * size,
            Self::Closure | Self::BooleanProduct => 3.0 * matrix() / 8.0,
            Self::Product | Self::Put(_) | Self::Segments(_) | Self::SparseProduct => 0.0,
        }
    }
}

/// The work for one element, where an addition is 1.
pub fn cost(operation: Operation) -> f32 {
    const SIMPLE: f32 = 1.0;
    const DIVISION: f32 = 3.0;
    const SERIES: f32 = 10.0;
    const POWER: f32 = 30.0;
    const NOT_VECTORISED: f32 = 100.0;
    match operation {
        Operation::Unary(function) | Operation::Wrapping(function) => match function {
            Unary::Neg
            | Unary::Abs
            | Unary::Sign
            | Unary::Re
            | Unary::Im
            | Unary::Conj
            | Unary::Fraction => SIMPLE,
            Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Round => DIVISION,
            Unary::Exp
            | Unary::Log
            | Unary::Log2
            | Unary::Log10
            | Unary::Log1p
            | Unary::Sin
            | Unary::Cos
            | Unary::Tanh => SERIES,
            Unary::Arg => NOT_VECTORISED,
        },
        Operation::Binary(function) => match function {
            Binary::Add
            | Binary::Sub
            | Binary::Mul
            | Binary::Minimum
            | Binary::Maximum
            | Binary::Eq
            | Binary::Ne
            | Binary::Lt
            | Binary::Le
            | Binary::Index
            | Binary::Label
            | Binary::Unwrapped
            | Binary::Complex
            | Binary::Doubtful
            | Binary::BitAnd
            | Binary::ShiftRight => SIMPLE,
            Binary::Div => DIVISION,
            Binary::Pow | Binary::Quotient => POWER,
            Binary::Mod | Binary::RoundWhole => NOT_VECTORISED,
        },
        Operation::Select
        | Operation::Refine
        | Operation::Merge(_)
        | Operation::Cast(_)
        | Operation::Wrap(_)
        | Operation::SortKey
        | Operation::FromSortKey(_) => SIMPLE,
    }
}
