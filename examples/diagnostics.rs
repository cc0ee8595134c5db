//! A gallery of mistakes, each with its report.

use dimstack::{Input, Program};

/// A title, a program, and the literal that it runs on.
pub const MISTAKES: &[(&str, &str, &str)] = &[
    (
        "a vector along the wrong dimension",
        "INPUT x [cell][gene]f64\nMAP :mean RET AS means x\n:add(means)",
        "[[1, 2], [3, 4]]",
    ),
    ("a length of 1 never stretches", ":add(:slice(0, 1))", "[[1, 2], [3, 4]]"),
    (
        "where each dimension came from",
        ":windows(2) AS pairs\nx :split(2)\n:add(pairs)",
        "[1, 2, 3, 4]",
    ),
    ("names that differ", "AS [row][column] :add(SWAP)", "[[1, 2], [3, 4]]"),
    ("a product that does not fit", ":matmul(x)", "[[1, 2, 3], [4, 5, 6]]"),
    ("one map too many", "MAP MAP :sum", "[[1, 2], [3, 4]]"),
    ("nothing to close", "MAP :sub(:sum RET)", "[[1, 2]]"),
    ("three unknown words", ":meen :prod :xyzzy", "[1]"),
    ("two independent faults", ":add(nobody) :exp x :max :max :sqrt", "[1]"),
    ("a fault inside a definition", "DEF rows MAP :sum RET END\n:rows", "[1, 2]"),
    ("habits from numpy", ":sum(1) :mean(axis=0)", "[[1]]"),
    ("a word without its colon", "MAP sum", "[[1]]"),
    ("habits from forth", "DUP :add(1)", "[1]"),
    ("a definition from forth", ": double :mul(2) ;", "[1]"),
    ("a keyword as a name", "AS end", "[1]"),
    ("a ragged literal", "[[1, 2], [3]]", "0"),
    ("a ragged result", "MAP :filter(:gt(0))", "[[1, -1], [2, 3]]"),
    ("a loop that changes its shape", "TIMES(3) :sum RET", "[1, 2]"),
    ("a futhark name on a matrix", ":i32.sum", "[[1, 2]]"),
    ("an overflow", ":mul(4611686018427387904)", "[1, 2]"),
    ("an index out of range", ":at([0, 5])", "[1, 2]"),
    ("a cast that does not fit", ":u8", "[1, 256]"),
];

/// The report for a program that must fail.
pub fn report(program: &str, input: &str) -> String {
    let outcome =
        Program::parse(program).and_then(|program| program.run([("x", Input::literal(input)?)]));
    outcome.expect_err("the program is a mistake").to_string()
}

fn main() {
    for (title, program, input) in MISTAKES {
        println!("{title}\n\n{}\n", report(program, input));
    }
}
