//! From words to Futhark: one expression without types, and a whole program with them.

use dimstack::{Program, Result, Type};

fn main() -> Result<()> {
    let translation = dimstack::translate("mat", "SWAP MAP SWAP MAP SWAP", true)?;
    for step in &translation.steps {
        println!("{:4}  cursor {:2}  target {}", step.word, step.cursor, step.target);
    }
    println!("\n{}\n", translation.text);

    let scores: Type = "[row][class]f32".parse()?;
    print!("{}", Program::parse("MAP :softmax RET")?.emit([("scores", scores)])?);
    Ok(())
}
