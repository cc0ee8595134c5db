//! Arithmetic on sparse matrices. Each method runs a small program, so sizes are checked before any work.

use super::arithmetic::{only, run};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::Scalar;
use crate::sparse::{Coo, Csr};

macro_rules! arithmetic {
    ($Matrix:ident, $finish:expr) => {
        impl $Matrix {
            /// The sum. Zeros that arise are dropped.
            pub fn add(&self, other: &Coo) -> Result<Self> {
                run!(":add(b)", a = self, b = other)?.to_sparse().and_then($finish)
            }

            /// The difference.
            pub fn sub(&self, other: &Coo) -> Result<Self> {
                run!(":sub(b)", a = self, b = other)?.to_sparse().and_then($finish)
            }

            /// The product with a sparse matrix.
            pub fn times_sparse(&self, other: &Coo) -> Result<Self> {
                run!(":matmul(b)", a = self, b = other)?.to_sparse().and_then($finish)
            }

            /// The transpose.
            pub fn transpose(&self) -> Result<Self> {
                run!("SWAP", a = self)?.to_sparse().and_then($finish)
            }
        }
    };
}

arithmetic!(Coo, Ok);
arithmetic!(Csr, |matrix: Coo| matrix.to_csr());

impl Coo {
    /// The product with a vector or a dense matrix.
    pub fn times(&self, dense: &Array) -> Result<Array> {
        run!(":matmul(b)", a = self, b = dense)?.to_array()
    }

    /// The sum of the diagonal.
    pub fn trace(&self) -> Result<Scalar> {
        only(run!(":trace", a = self)?)
    }
}
