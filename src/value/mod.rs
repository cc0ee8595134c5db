//! What programs take and give, however it is stored.

mod outputs;

use std::fmt;

pub use outputs::Outputs;

use crate::array::{Array, Proxy};
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};
use crate::sparse::{Coo, Csr, TripletStream};
use crate::syntax::Type;

/// An input or a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "users match on it, and a run has few")]
pub enum Value {
    /// An array in memory.
    Dense(Array),
    /// A sparse matrix in memory.
    Sparse(Coo),
    /// An array that is read as far as it is used. Never a result.
    Proxy(Proxy),
    /// A sparse matrix that is read a block of rows at a time. Never a result.
    Stream(TripletStream),
}

impl Value {
    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        match self {
            Self::Dense(array) => array.element(),
            Self::Sparse(matrix) => matrix.element(),
            Self::Proxy(proxy) => proxy.element(),
            Self::Stream(stream) => stream.element,
        }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(array) => array.shape(),
            Self::Sparse(matrix) => &matrix.pattern.shape,
            Self::Proxy(proxy) => proxy.shape(),
            Self::Stream(stream) => &stream.shape,
        }
    }

    /// The element type and the lengths.
    pub fn ty(&self) -> Type {
        Type::new(self.element(), self.shape())
    }

    /// The value in memory: dense or sparse, as it is stored.
    pub fn load(&self) -> Result<Self> {
        match self {
            Self::Proxy(proxy) => proxy.read(Threads::new(None)).map(Self::Dense),
            Self::Stream(stream) => stream.load().map(Self::Sparse),
            _ => Ok(self.clone()),
        }
    }

    /// The value as a dense array in memory.
    pub fn to_array(&self) -> Result<Array> {
        match self {
            Self::Dense(array) => Ok(array.clone()),
            Self::Sparse(matrix) => matrix.to_dense(),
            _ => self.load()?.to_array(),
        }
    }

    /// The value as a sparse matrix in memory.
    pub fn to_sparse(&self) -> Result<Coo> {
        match self {
            Self::Dense(array) => Coo::from_dense(array),
            Self::Sparse(matrix) => Ok(matrix.clone()),
            _ => self.load()?.to_sparse(),
        }
    }
}

macro_rules! conversions {
    ($($variant:ident($stored:ty),)*) => {$(
        impl From<$stored> for Value {
            fn from(stored: $stored) -> Self {
                Self::$variant(stored)
            }
        }
    )*};
}

conversions! { Dense(Array), Sparse(Coo), Proxy(Proxy), Stream(TripletStream), }

impl From<Csr> for Value {
    fn from(matrix: Csr) -> Self {
        Self::Sparse(matrix.0)
    }
}

/// A literal. What is not in memory, or is too large to write out, shows only its type.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(array) => array.fmt(f),
            Self::Sparse(matrix) if is_printable(matrix) => {
                matrix.to_dense().map_err(|_| fmt::Error)?.fmt(f)
            }
            _ => self.ty().fmt(f),
        }
    }
}

/// Whether a sparse matrix is small enough to be written as text with all its zeros.
pub(crate) fn is_printable(matrix: &Coo) -> bool {
    matrix.shape()[0] as f64 * matrix.shape()[1] as f64 <= 1e7_f64.max(4.0 * matrix.nnz() as f64)
}
