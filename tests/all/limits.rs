//! Input past a limit is refused with its value in a short message, and input just below one works.

use crate::common::{Folder, evaluate};

fn refused(program: &str, mentions: &[&str]) {
    let finished = Folder::new().write("p.dims", program).run(&["run", "p.dims", "x=[1]"]);
    finished.fails(1, mentions);
    assert!(
        finished.stderr.lines().count() < 12 && finished.stderr.len() < 1500,
        "{}",
        finished.stderr
    );
}

#[test]
fn nesting() {
    refused(&"[".repeat(100_000), &["100000", "256"]);
    refused(&":add(".repeat(100_000), &["100000", "256"]);
    refused(&"x MAP ".repeat(100_000), &["257", "256"]);
    refused(
        &(1..1000)
            .fold("DEF f0 END ".to_owned(), |text, k| format!("{text}DEF f{k} :f{} END ", k - 1)),
        &["257", "256"],
    );
    assert_eq!(evaluate(&format!("1 {}1{}", ":add(".repeat(255), ")".repeat(255))).unwrap(), "256");
    assert_eq!(evaluate(&format!("1i64 {}:add(1)", "TIMES(1) ".repeat(255))).unwrap(), "2");
    assert_eq!(
        evaluate(&format!("{}{}", "[2] MAP ".repeat(250), "RET :sum ".repeat(250))).unwrap(),
        "2"
    );
}

#[test]
fn rank() {
    refused(&":repeat(1) ".repeat(32), &["33 dimensions", "32"]);
    refused(&format!("{}1{}", "[".repeat(33), "]".repeat(33)), &["33 dimensions", "32"]);
    assert_eq!(evaluate(&format!("1 {}:nnz", ":repeat(1) ".repeat(32))).unwrap(), "1");
}

#[test]
fn definitions_that_double() {
    let doubling = (1..=60).fold("DEF f0 :neg END ".to_owned(), |text, k| {
        format!("{text}DEF f{k} :f{0} :f{0} END ", k - 1)
    });
    refused(&format!("{doubling} :f60"), &["5764607523034234939", "1000000"]);
    assert_eq!(evaluate(&format!("{doubling} [1.5, 2] :f13")).unwrap(), "[1.5, 2.0]");
}

#[test]
fn sizes() {
    refused(":repeat(4294967296) :repeat(4294967296) :flatten", &["`:flatten`", "4294967296"]);
    refused(":repeat(4294967296) :repeat(4294967296)", &["1.8e19"]);
    refused("1000000000000000 :iota", &["`:iota` needs 7.1 PiB"]);
}

#[test]
fn a_mistake_in_one_huge_line() {
    refused(&format!("{0}:oops {0}", ":neg ".repeat(50_000)), &[":oops"]);
}
