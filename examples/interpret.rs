//! Parses a program once, and runs it on arrays from Rust.

use dimstack::{Array, Program, Result};

fn main() -> Result<()> {
    let total = Program::parse("MAP MAP :i32.sum RET :i32.sum RET :i32.sum")?;
    let cube = Array::from_nested(&[[[1, 2], [3, 4]], [[5, 6], [7, 8]]])?;
    println!("{}", total.run([("cube", &cube)])?);

    let nearest = Program::parse("MAP AS point centres MAP :sub(point) :norm RET :argmin RET")?;
    let points = Array::from_vec([3, 2], vec![0.0, 1.0, 9.0, 9.0, 2.0, 0.0])?;
    let centres = Array::from_nested(&[[0.0, 0.0], [10.0, 10.0]])?;
    let labels = nearest.run([("points", points), ("centres", centres)])?.into_array()?;
    println!("{:?}", labels.to_vec::<i64>()?);
    Ok(())
}
