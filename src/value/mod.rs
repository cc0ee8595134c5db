//! What programs take and give, however it is stored.

mod outputs;

use std::fmt;

pub use outputs::Outputs;

use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::ElementType;
use crate::syntax::Type;

/// An input or a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// An array in memory.
    Dense(Array),
}

impl Value {
    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        match self {
            Self::Dense(array) => array.element(),
        }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(array) => array.shape(),
        }
    }

    /// The element type and the lengths.
    pub fn ty(&self) -> Type {
        Type::new(self.element(), self.shape())
    }

    /// The value as a dense array in memory.
    pub fn to_array(&self) -> Result<Array> {
        match self {
            Self::Dense(array) => Ok(array.clone()),
        }
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Dense(array)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(array) => array.fmt(f),
        }
    }
}
