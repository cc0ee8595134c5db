//! The vocabulary: the table of primitives, the prelude, and the rules for element types.

mod fault;
mod native;
pub mod promotion;
mod table;

use std::fmt;

pub use fault::fault;
pub use native::{Native, NativeKind};
pub use table::PRIMITIVES;

use crate::kernels::{Binary, ElementType, Reducer, Unary};
use crate::ops::Reduction;

/// The words that are written in the language itself.
pub const PRELUDE: &str = include_str!("prelude.dims");

/// The part of the vocabulary that a word belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Words that rearrange or pick elements.
    Shape,
    /// Words that work on each element, at any rank.
    Elementwise,
    /// Words that work along the top dimension, at any rank.
    AlongTheTop,
    /// Words for matrices.
    Matrices,
}

impl Group {
    /// Every group, in the manual's order.
    pub const ALL: [Self; 4] = [Self::Shape, Self::Elementwise, Self::AlongTheTop, Self::Matrices];
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shape => "Shape",
            Self::Elementwise => "Elementwise",
            Self::AlongTheTop => "Along the top dimension",
            Self::Matrices => "Matrices",
        })
    }
}

/// A word that the checker knows by its [`Rule`].
#[derive(Debug)]
pub struct Primitive {
    /// As it is called, without the colon: `slice(lo, hi?, step?)`. `?` marks an operand that may be
    /// left out, and `…` any number more. Only the prelude may call a name that starts with `_`.
    pub signature: &'static str,
    pub rule: Rule,
    pub summary: &'static str,
    /// Each is a whole program, ` => ` and its result.
    pub examples: &'static [&'static str],
}

impl Primitive {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn takes(&self, operands: usize) -> bool {
        let listed = self.signature.matches([',', '(']).count();
        match self.signature.contains('…') {
            true => operands >= 1,
            false => (listed - self.signature.matches('?').count()..=listed).contains(&operands),
        }
    }
}

/// How the checker types a primitive, and the operations that it becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Length,
    Permute,
    Reverse,
    At,
    Slice,
    Flatten,
    Ravel,
    Put,
    Split,
    Windows,
    Repeat,
    Diagonal,
    Iota,
    Concat,
    Filter,
    /// Integers become `i64`.
    Arithmetic(Unary),
    /// Integers become `f64`.
    Float(Unary),
    /// The type is kept.
    Rounding(Unary),
    /// A real number is a complex one with no imaginary part.
    Part(Unary),
    Binary(Binary),
    /// The comparison with its sides exchanged.
    Flipped(Binary),
    Select,
    Cast(ElementType),
    /// The cast that a float word begins with.
    ToFloat,
    /// The cast to the widest type of the same kind.
    Widen,
    /// The cast to the operand's type.
    Like,
    /// Does nothing to an integer, and refuses any other type.
    Integer,
    /// Rounds integers to a power of ten. For any other type it gives its second operand.
    RoundWhole,
    Reduce(Reduction),
    /// A reduction that has no result for nothing.
    Extreme(Reduction),
    Mean(Reduction),
    /// The sum of the squared deviations from the mean, over the operand, or the root of that.
    Variance {
        root: bool,
    },
    Norm,
    Quantile,
    /// Every running total.
    Scan(Reducer),
    Sort,
    ArgSort,
    SumBy,
    /// Does nothing to a matrix, and refuses any other rank.
    Matrix,
    /// The `bool` identity matrix of the target's shape, which is sparse if the target is.
    Identity,
    Matmul,
    Eigenvalues,
    Eigenvectors,
    Solve,
    Nnz,
    /// The number of elements, as a float.
    Size,
    Sparse,
    Dense,
    Closure,
    BooleanProduct,
}
