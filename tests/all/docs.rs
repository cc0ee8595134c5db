//! Runs every command in the manual's `console` blocks, and compares what it prints.
//!
//! With `DIMSTACK_UPDATE_DOCS=1` the manual is rewritten instead. Read the difference before keeping it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{BINARY, Folder, dimstack, finish};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn compare(path: &Path, wanted: &str) {
    if std::env::var_os("DIMSTACK_UPDATE_DOCS").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    let difference = written
        .lines()
        .zip(wanted.lines())
        .enumerate()
        .find(|(_, (written, wanted))| written != wanted);
    assert!(written == wanted, "{}: line, written and printed: {difference:?}", path.display());
}

/// The page with the real output under each command. A page's commands share one folder.
fn with_outputs(page: &str) -> String {
    let folder = Folder::new();
    std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), folder.path().join("examples"))
        .unwrap();
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let (mut lines, mut text, mut in_console) = (page.lines(), String::new(), false);
    while let Some(line) = lines.next() {
        in_console = line == "```console" || (in_console && line != "```");
        if let Some(first) = line.strip_prefix("$ ").filter(|_| in_console) {
            // A command goes on while a quotation is open.
            let mut command = first.to_owned();
            while command.matches('\'').count() % 2 == 1 || command.ends_with(['\\', '|']) {
                command += &format!("\n{}", lines.next().unwrap());
            }
            let printed = finish(
                Command::new("sh")
                    .args(["-c", &format!("exec 2>&1\n{command}")])
                    .current_dir(folder.path())
                    .env("PATH", &path),
                b"",
            );
            text += &format!("$ {command}\n{}", printed.stdout);
        } else if !in_console || line == "```console" {
            text += &format!("{line}\n");
        }
    }
    text
}

fn pages() -> Vec<PathBuf> {
    std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

#[test]
fn every_command_prints_what_the_manual_shows() {
    for path in pages() {
        compare(&path, &with_outputs(&std::fs::read_to_string(&path).unwrap()));
    }
}

#[test]
fn the_word_reference_is_current() {
    compare(&Path::new(ROOT).join("docs/words.md"), &dimstack(&["words", "--markdown"]).stdout);
}

#[test]
fn every_error_code_has_an_entry_that_shows_it() {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/errors.md")).unwrap();
    for code in dimstack::Code::ALL {
        let entry = page
            .split("\n## ")
            .find(|entry| entry.starts_with(&code.to_string()))
            .unwrap_or_else(|| panic!("{code} has no entry"));
        let needs_no_program =
            [dimstack::Code::ClosedPipe, dimstack::Code::Interrupted, dimstack::Code::Unsorted]
                .contains(code);
        assert!(
            needs_no_program
                || (entry.matches("] Error").count() == 1 && entry.contains(&format!("[{code}]"))),
            "{entry}"
        );
    }
}

/// Each row that ends in a program and a result is run on the page's inputs.
#[test]
fn the_phrase_book_is_right() {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/phrasebook.md")).unwrap();
    let inputs: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    let rows: Vec<Vec<&str>> = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.strip_suffix("` |"))
        .map(|row| row.split("` | `").collect())
        .collect();
    assert!(rows.len() > 30);
    for row in rows {
        assert_eq!(dimstack(&[&["run", row[1]], &inputs[..]].concat()).ok(), row[2], "{}", row[0]);
    }
}
