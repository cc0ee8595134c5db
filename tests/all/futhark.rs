//! Emitted programs under the real compiler, and the driver that runs them.

use std::process::Command;

use dimstack::{Array, Backend, ElementType, Input, Location, Options, Program, SyncedArray};

use crate::common::{Finished, Folder, NO_INPUTS, dimstack, finish};
use crate::{examples, language, synced};

/// The words' examples that Futhark can express, and the language's own, each with its result.
fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    let words = dimstack::vocabulary()
        .into_iter()
        .filter(|word| !["eigenvalues", "eigenvectors", "solve", "bf16"].contains(&&*word.name));
    words
        .flat_map(|word| word.examples)
        .map(|example| (example.program, example.result))
        .chain(language::RESULTS.iter().copied())
}

/// The examples as one program, with a result for each.
fn all_examples() -> (String, Vec<&'static str>) {
    examples()
        .enumerate()
        .map(|(k, (program, result))| {
            (format!("DEF e{k} {program} END 0 :e{k} OUT r{k}\n"), result)
        })
        .unzip()
}

fn futhark(folder: &Folder, arguments: &[&str], stdin: &str) -> Finished {
    finish(Command::new("futhark").args(arguments).current_dir(folder.path()), stdin.as_bytes())
}

#[test]
fn emitted_text() {
    let program = "INPUT reduce [in][d]f32 INPUT next [k][d]f32 MAP AS f32 next MAP :sub(f32) :square :sum RET :min RET :div(in)";
    insta::assert_snapshot!(dimstack(&["emit", program]).ok());
    dimstack(&["emit", ":solve(:sum)", "[3][3]f64"]).fails(1, &["`:solve` has no Futhark form"]);
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn every_example_holds_on_c_and_multicore() {
    let (program, results) = all_examples();
    for backend in [Backend::C, Backend::Multicore] {
        let outputs = Program::parse(&program)
            .unwrap()
            .run_with(&Options::default().futhark(backend), NO_INPUTS)
            .unwrap();
        assert_eq!(outputs.iter().map(|(_, value)| value.to_string()).collect::<Vec<_>>(), results);
    }
}

/// The compiler works out a program's literals itself, so only inputs reach the compiled code.
#[test]
#[ignore = "needs the Futhark compiler"]
fn every_example_holds_with_its_literal_as_an_input() {
    let options = Options::default().futhark(Backend::C);
    for batch in examples().collect::<Vec<_>>().chunks(24) {
        let (mut program, mut inputs) = (String::new(), Vec::new());
        for (k, (example, _)) in batch.iter().enumerate() {
            let mut splits = example.match_indices(' ').map(|(at, _)| example.split_at(at));
            let (input, words) =
                splits.find_map(|(first, rest)| Some((Input::literal(first).ok()?, rest))).unwrap();
            program += &format!("DEF e{k} {words} END x{k} :e{k} OUT r{k}\n");
            inputs.push((format!("x{k}"), input));
        }
        let outputs = Program::parse(&program).unwrap().run_with(&options, inputs).unwrap();
        for (k, (example, result)) in batch.iter().enumerate() {
            assert_eq!(outputs.get(&format!("r{k}")).unwrap().to_string(), *result, "{example}");
        }
    }
}

/// The server's table of variables starts with room for 100.
#[test]
#[ignore = "needs the Futhark compiler"]
fn a_program_may_have_a_hundred_inputs() {
    let program = (1..100).fold("x0".to_owned(), |text, k| format!("{text} :add(x{k})"));
    let inputs = (0..100).map(|k| (format!("x{k}"), f64::from(k)));
    let sum =
        Program::parse(&program).unwrap().run_with(&Options::default().futhark(Backend::C), inputs);
    assert_eq!(sum.unwrap().to_string(), "4950.0");
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn emitted_programs_have_no_warnings() {
    let folder = Folder::new();
    let unused =
        "INPUT x [n][m]c64 INPUT y [n]f16 INPUT z u8 MAP(y) 1 AS a TIMES(2) 2 AS a RET RET"
            .to_owned();
    let files = examples::RESULTS
        .iter()
        .map(|(name, _)| format!("{}/examples/{name}.dims", env!("CARGO_MANIFEST_DIR")));
    let long = "INPUT x f32 TIMES(999999999999) :cos".to_owned();
    let collecting = "INPUT x [n][m]f32 MAP AS r 0 SCAN(r) :add(1) OUT a RET OUT b RET FOLD(x) OUT c UNTIL(true)".to_owned();
    for program in files.chain([all_examples().0, unused, long, collecting]) {
        futhark(
            folder.write("p.fut", folder.run(&["emit", &program]).ok()),
            &["check", "--Werror", "p.fut"],
            "",
        )
        .ok();
    }
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn translated_text_runs() {
    let folder = Folder::new();
    let cube = "[[[[1,2],[3,4]],[[5,6],[7,8]]],[[[10,11],[12,13]],[[14,15],[16,17]]]]";
    for (words, result) in [
        ("MAP MAP MAP :i32.sum RET :i32.sum RET :i32.sum RET :i32.sum", "144i32"),
        (
            "ROLL(3) MAP :flatten :flatten :i32.sum RET AS a TIMES(9) a :reverse AS a UNTIL(:(\\v -> v[0] > v[1]))",
            "[76i32, 68i32]",
        ),
        (":flatten :flatten :flatten AS v 0 FOLD(v) v RET", "17i32"),
        (
            ":flatten :flatten :flatten AS v 0 SCAN(v) v :(\\a -> 2 * a) UNTIL(:(\\a -> a > 5))",
            "[2i32, 4i32, 6i32]",
        ),
        (
            "MAP :flatten :flatten AS r :i32.sum OUT sums r :i32.maximum RET OUT tops",
            "[36i32, 108i32]\n[8i32, 17i32]",
        ),
    ] {
        folder.write(
            "p.fut",
            format!("def main (m: [][][][]i32) = {}", folder.run(&["translate", "m", words]).ok()),
        );
        futhark(&folder, &["c", "-w", "p.fut"], "").ok();
        assert_eq!(
            finish(&mut Command::new(folder.path().join("p")), cube.as_bytes()).ok(),
            result
        );
    }
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn faults_are_reported_as_the_engine_reports_them() {
    let options = Options::default().futhark(Backend::C);
    for (program, code, mention) in language::FAULTS {
        let error = Program::parse(program).unwrap().run_with(&options, NO_INPUTS).unwrap_err();
        assert!(error.code() == *code && error.to_string().contains(mention), "{program}: {error}");
    }
}

#[test]
#[ignore = "needs the Futhark compiler and an OpenCL device"]
fn the_example_programs_hold_on_opencl() {
    for (name, result) in examples::RESULTS {
        assert_eq!(
            examples::run(name, &Options::default().futhark(Backend::OpenCl)).to_string(),
            *result,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn ten_calls_upload_once_and_a_change_is_never_stale() {
    let (program, options) = (
        Program::parse(":mul(2) OUT doubled :sum OUT sum").unwrap(),
        Options::default().futhark(Backend::C),
    );
    let input = SyncedArray::new(Array::from(vec![1f32, 2.0]));
    let run = || program.run_with(&options, [("x", &input)]).unwrap().to_string();
    (0..10).for_each(|_| assert_eq!(run(), "doubled = [2.0, 4.0]\nsum = 6.0"));
    let running = program.start(&options, [("x", &input)]).unwrap();
    assert_eq!(running.uploads(), 1);
    input.fill(5f32).unwrap();
    assert_eq!((run(), running.uploads()), ("doubled = [10.0, 10.0]\nsum = 20.0".into(), 2));

    // A result that is fed back never leaves the device.
    let transfers = (running.uploads(), running.downloads());
    let last =
        (0..3).fold(input.clone(), |state, _| running.call([("x", &state)]).unwrap().remove(0));
    assert_eq!((running.uploads(), running.downloads()), transfers);
    assert_eq!(last.get(ElementType::F32).unwrap().to_vec::<f32>().unwrap(), [40.0; 2]);
    assert!(input.get_at(ElementType::I32, &running.location()).is_err());

    let every_type = Program::parse(":f32 OUT a :f64 OUT b :i32 OUT c").unwrap();
    let device = every_type.start(&options, [("x", &input)]).unwrap().location();
    synced::agrees_with_a_vector(&[Location::HOST, device], 500);
}

/// A stand-in for the compiler that counts its calls, and "compiles" a shell script.
#[cfg(unix)]
fn with_stand_in(folder: &Folder, server: &str, arguments: &[&str]) -> Finished {
    let compiler = folder.path().join("futhark");
    if !compiler.exists() {
        let script = "#!/bin/sh\nhere=${0%/*}\necho \"$1\" >> \"$here/calls\"\n[ \"$1\" = --version ] || install -m 755 \"$here/server\" program\n";
        folder.write("server", format!("#!/bin/sh\n{server}\n")).write("compiler", script);
        // Another process makes the executable, so that no thread here has it open when it runs.
        Command::new("install")
            .args(["-m", "755", "compiler", "futhark"])
            .current_dir(folder.path())
            .status()
            .unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", folder.path().display());
    finish(
        folder
            .command(arguments)
            .env("PATH", path)
            .env("XDG_CACHE_HOME", folder.path().join("cache"))
            .env("HOME", folder.path()),
        b"",
    )
}

/// The identity program, under the protocol of Futhark 0.26: `call` has one output, and there is no `outputs`.
#[cfg(unix)]
const IDENTITY: &str = r#"echo '%%% OK'
while read -r command a b c extra; do
  case $command in
    types) echo i64 ;;
    restore) [ "$a" = "$b" ] || cp "$a" "$b" ;;
    call) [ -z "$extra" ] && cp "$c" "$b" || exit 1 ;;
    project) [ "$c" != lengths ] && cp "$b" "$a" || printf 'b\2\1 i64\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' > "$a" ;;
    store) cp "$b" "$a" ;;
    free) ;;
    *) exit 1 ;;
  esac
  echo '%%% OK'
done"#;

#[cfg(unix)]
#[test]
fn a_second_run_does_not_call_the_compiler() {
    let folder = Folder::new();
    for value in ["1", "2"] {
        assert_eq!(
            with_stand_in(&folder, IDENTITY, &["run", "OUT a OUT b", value, "--futhark", "c"]).ok(),
            format!("a = {value}\nb = {value}")
        );
    }
    assert_eq!(folder.read("calls"), b"--version\nc\n");
}

#[cfg(unix)]
#[test]
fn each_way_of_failing_is_a_clear_error() {
    let arguments = ["run", "", "1", "--futhark", "cuda"];
    finish(Folder::new().command(&arguments).env("PATH", ""), b"")
        .fails(1, &["`futhark` compiler is not on the PATH"]);
    with_stand_in(&Folder::new(), "echo 'no CUDA-capable device' >&2; exit 3", &arguments)
        .fails(1, &["could not start", "no CUDA-capable device", "driver"]);
    with_stand_in(&Folder::new(), "echo '%%% OK'; read -r line; kill -SEGV $$", &arguments)
        .fails(1, &["crashed", "SIGSEGV"]);
    Folder::new()
        .write("a.csv", "row,col,value\n0,0,1\n")
        .run(&["run", "", "a.csv", "--futhark", "c"])
        .fails(1, &["sparse", "`:dense`"]);
}

/// A copy in each round would make such a loop quadratic.
#[test]
fn a_put_in_a_loop_is_emitted_without_a_copy_unless_the_old_array_is_used() {
    let emitted = |body: &str| {
        let program = format!("INPUT x [n]i64 INPUT i [m]i64 TIMES(2) FOLD(i) AS a {body}");
        Folder::new().run(&["emit", &program]).ok().to_owned()
    };
    let in_place = emitted(":put(i, a :at(0)) :put(0, i)");
    assert!(in_place.matches("copy ").count() == 1 && in_place.contains("= copy x"), "{in_place}");
    assert!(emitted(":put(0, 1) :add(a)").contains("(copy a) with"));
}
