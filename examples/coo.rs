//! Sparse matrices from Rust: building them, and their arithmetic.

use dimstack::{Array, Coo, Csr, Result};

fn main() -> Result<()> {
    let a = Coo::from_flat([3, 3], vec![1, 7, 0, 0, 2, 8, 5, 0, 3])?;
    let b = Coo::from_triplets([3, 3], [(0, 1, -7), (2, 2, 1), (2, 2, 1)])?;
    println!("a + b = {}", a.add(&b)?.to_dense()?);
    println!("a - a has {} entries", a.sub(&a)?.nnz());
    println!("a v = {}", a.times(&Array::from(vec![1, 2, 3]))?);
    println!("trace {}, density {:.3}", a.trace()?, a.density());

    let rows: Csr = a.to_csr()?.times_sparse(&b)?.transpose()?;
    println!(
        "(a b)ᵀ has row offsets {:?} and columns {}",
        rows.row_offsets(),
        rows.column_indices()
    );
    Ok(())
}
