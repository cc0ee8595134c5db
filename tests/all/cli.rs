//! The command line: arguments, outputs, exit statuses, `translate` and the REPL. `docs.rs` runs the manual.

use std::io::Read;
use std::process::Stdio;

use crate::common::{Folder, dimstack};

#[test]
fn programs_and_literals_may_start_with_a_dash() {
    assert_eq!(
        dimstack(&["run", "-- a comment\n:add(k)", "-1.5", "k=-inf", "--threads", "2"]).ok(),
        "-inf"
    );
    assert_eq!(dimstack(&["run", "-3 :abs"]).ok(), "3");
}

#[test]
fn inputs_without_names_fill_the_declarations() {
    assert_eq!(
        dimstack(&[
            "run",
            "INPUT a i64 INPUT b i64 INPUT c f32 a :sub(b) :mul(c)",
            "5",
            "b=3",
            "0.5"
        ])
        .ok(),
        "1.0"
    );
    dimstack(&["run", ":add(y)", "1", "2"]).fails(1, &["input 2 has no name"]);
    dimstack(&["run", "INPUT x [n]f32 INPUT y [n]f32", "[1]", "[1, 2]"])
        .fails(1, &["`n` has length 1 in `x`, and 2 in `y`"]);
    dimstack(&["run", "INPUT x [n]i32", "[1.5]"]).fails(1, &["[1]f64, not [n]i32"]);
    dimstack(&["run", ":sum", "missing.npy"]).fails(1, &["missing.npy", "no such file"]);
    dimstack(&["run", ":sum", "[3]f32"]).fails(1, &["needs values"]);
}

#[test]
fn an_existing_path_wins() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path().join("year=2026")).unwrap();
    folder.write("year=2026/a#b.csv", "1,2\n").write("p.dims", "#!/usr/bin/env dimstack\n:sum");
    assert_eq!(folder.run(&["run", "p.dims", "year=2026/a#b.csv"]).ok(), "[1, 2]");
    folder.run(&["run", "[1]", "-o", "year=2026/out.npy"]).ok();
}

#[test]
fn wrong_usage_has_status_2() {
    dimstack(&["run"]).fails(2, &["PROGRAM"]);
    dimstack(&["run", "1", "--memory", "lots"]).fails(2, &["256M"]);
    dimstack(&["run", "1", "-o", "a.xyz"]).fails(2, &["--to"]);
    dimstack(&["run", "1 OUT a OUT b", "-o", "a.npy"]).fails(2, &["NAME=FILE"]);
    dimstack(&["run", "1 OUT a", "-o", "b=a.npy"]).fails(2, &["`OUT b`"]);
}

#[test]
fn each_result_may_have_its_own_file() {
    let folder = Folder::new();
    assert_eq!(
        folder.run(&["run", "1 OUT a 2 OUT b 3 OUT c", "-o", "a=a.npy", "-o", "c=c.csv"]).ok(),
        "2"
    );
    assert_eq!(folder.run(&["run", ":add(c)", "a.npy", "c=c.csv"]).ok(), "[[4]]");
}

#[test]
fn a_failed_run_leaves_the_previous_output_whole() {
    let folder = Folder::new();
    folder.run(&["run", "400000 :iota", "-o", "a.npy"]).ok();
    let before = folder.read("a.npy");
    folder
        .run(&["run", ":mul(100000) :i32", "a.npy", "-o", "a.npy", "--memory", "256K"])
        .fails(1, &["cannot fit"]);
    folder
        .run(&["run", "1 OUT a [[[1]]] OUT b", "-o", "a=a.npy", "-o", "b=b.csv"])
        .fails(1, &["b.csv"]);
    assert_eq!((folder.read("a.npy"), folder.names()), (before, vec!["a.npy".into()]));

    folder.run(&["run", ":reverse", "a.npy", "-o", "a.npy", "--memory", "256K"]).ok();
    assert_eq!(folder.run(&["run", ":at([0, -1])", "a.npy"]).ok(), "[399999, 0]");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    dimstack(&["run", "[1]", "-o", "/dev/full", "--to", "npy"])
        .fails(1, &["/dev/full", "No space left"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    let mut child = folder
        .command(&["run", "3000000 :iota"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_huge_sparse_result_is_not_printed() {
    dimstack(&["run", "0 :repeat(100000) :repeat(100000) :sparse"]).fails(1, &["--to mtx"]);
}

#[test]
fn bench_prints_json() {
    let times: serde_json::Value =
        serde_json::from_str(dimstack(&["bench", ":sum", "[1]", "--runs", "3", "--json"]).ok())
            .unwrap();
    assert!(times["min_ms"].as_f64().unwrap() <= times["median_ms"].as_f64().unwrap());
}

#[test]
fn words() {
    assert!(dimstack(&["words", ":round"]).ok().contains(":round(digits)"));
    assert!(dimstack(&["words", "until"]).ok().starts_with("UNTIL(condition)"));
    dimstack(&["words", "meen"]).fails(1, &["`:mean`"]);
    assert!(dimstack(&["completions", "bash"]).ok().contains("--futhark"));
}

#[test]
fn translate() {
    for (words, text) in [
        (
            "SWAP MAP SWAP MAP SWAP",
            r"map (\next -> map (\next -> transpose next) (transpose next)) (transpose m)",
        ),
        ("ROT", r"transpose (map (\next -> transpose next) m)"),
        (":(reduce (+) 0) :mine", "mine ((reduce (+) 0) m)"),
        ("MAP(y) y RET", r"map2 (\next y -> y) m y"),
        ("AS in :reverse AS reverse in", "let in_ = m in let reverse_ = reverse in_ in in_"),
        ("DEF twice :f :f END TIMES(3) :twice", "loop next = m for _round < 3 do f (f next)"),
    ] {
        assert_eq!(dimstack(&["translate", "m", words]).ok(), text);
    }
    assert!(dimstack(&["translate", "m", "MAP", ":mean"]).stderr.contains("`dimstack emit`"));
    dimstack(&["translate", "m", ":add(1)"]).fails(1, &["emit"]);
}

#[test]
fn the_repl_carries_on_and_an_error_loses_nothing() {
    let folder = Folder::new();
    let lines = "MAP\n:sum\n:oops\nRET :max\n.undo\n:neg\n.save p.dims\n.save r.npy\n.load y=[1, 1]\n.load x=[[5, 5]]\n.undo\n.undo\nRET\n";
    let finished = folder.pipe(lines.as_bytes(), &["repl", "x=[[1, 2], [3, 4]]"]);
    assert_eq!(
        finished.stdout,
        "[[1, 2], [3, 4]]\n[3, 7]\n7\n[-3, -7]\n[[1, 1], [1, 1]]\n[[1, 1]]\n[-3, -7]\n"
    );
    assert!(
        finished.status == 1 && finished.stderr.matches("Error").count() == 1,
        "{}",
        finished.stderr
    );
    assert_eq!(
        (folder.read("p.dims"), folder.run(&["run", "", "r.npy"]).ok()),
        (b"MAP\n:sum\n:neg\n".into(), "[-3, -7]")
    );
}

#[test]
fn the_repl_waits_for_a_definition_or_a_loop_to_be_finished() {
    let lines = "DEF twice\n:mul(2) END\n[1, 2] TIMES(2) :sum\n:repeat(2) :twice RET\n";
    assert_eq!(Folder::new().pipe(lines.as_bytes(), &["repl"]).ok(), "[24, 24]");
}

#[test]
fn translate_keeps_the_meaning_of_the_code_around_it() {
    let translate = |target, words| dimstack(&["translate", target, words]).ok().to_owned();
    assert_eq!(translate("x*2", ":f"), "f (x*2)");
    assert_eq!(translate("xs", "MAP next"), r"map (\next' -> next) xs");
    assert!(translate("x", "TIMES(3) y :f AS y RET y").contains("loop (next, y) = (x, y)"));
}

#[test]
fn a_result_may_be_printed_as_well_as_saved() {
    let folder = Folder::new();
    assert_eq!(folder.run(&["run", "", "7", "-o", "-", "-o", "a.npy"]).ok(), "7");
    assert_eq!(folder.run(&["run", "", "a.npy"]).ok(), "7");
}

#[test]
fn the_repl_does_not_narrow_an_input() {
    let folder = Folder::new();
    folder.run(&["run", "", "[0.1, 16777217]", "-o", "s.npy"]).ok();
    let finished = folder.pipe(b"INPUT x [n]f32 x\n", &["repl", "x=s.npy"]);
    assert!(finished.stderr.contains("E008") && !finished.stdout.contains("16777216"));
}

#[test]
fn from_and_to_govern_every_file_if_all_name_a_format() {
    let folder = Folder::new();
    folder.write("iris.data", "1,2\n").write("plain", "10,20\n").write("k.json", "[[100, 200]]");
    assert_eq!(folder.run(&["run", "", "iris.data", "--from", "csv"]).ok(), "[[1, 2]]");
    assert_eq!(
        folder.run(&["run", ":add(k)", "plain", "k=k.json", "--from", "csv"]).ok(),
        "[[110, 220]]"
    );
    folder.run(&["run", "[[1, 2]]", "-o", "a.txt", "--to", "csv"]).ok();
    assert_eq!(folder.read("a.txt"), b"1,2\n");
    assert_eq!(
        folder.run(&["run", "[[1, 2]]", "-o", "b.txt", "-o", "-", "--to", "csv"]).ok(),
        "1,2"
    );
    assert_eq!(folder.read("b.txt"), b"1\t2\n");
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_budget_keeps_within_ulimit() {
    let folder = Folder::new();
    folder
        .shell("ulimit -v 1000000; dimstack run '100000000 :iota :sort :at(5)' --threads 1")
        .fails(1, &["`:sort` needs 3.0 GiB", "the budget is", "MiB"]);
}
