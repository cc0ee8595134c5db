//! A signal ends a run at once, whatever it is waiting for, and leaves the files as they were.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dimstack::{Backend, Code, Options, Program};

use crate::common::{BINARY, Folder};

const ENDLESS: &str = "TIMES(999999999999) :cos";

/// Starts a run, and returns once it has made a temporary file.
fn start(folder: &Folder, command: &mut Command) -> Child {
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| folder.names().iter().any(|name| name.starts_with(".dimstack-")));
    child
}

fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Sends the signals one after another, and returns the one that ended the run.
fn stop(mut child: Child, signals: &[&str]) -> Option<i32> {
    let script: String =
        signals.iter().map(|signal| format!("kill -{signal} {};", child.id())).collect();
    Command::new("sh").args(["-c", &script]).stderr(Stdio::null()).status().unwrap();
    child.wait().unwrap().signal()
}

#[test]
fn a_run_that_is_stopped_leaves_the_previous_output_whole() {
    // `timeout` sends its signal twice: to the process, and to its group.
    for (signals, number) in [(&["TERM", "TERM"][..], 15), (&["ALRM"], 14), (&["KILL"], 9)] {
        let folder = Folder::new();
        let mut command =
            folder.write("a.npy", "before").command(&["run", ENDLESS, "[1.0]", "-o", "a.npy"]);
        assert_eq!(stop(start(&folder, &mut command), signals), Some(number));
        assert_eq!(folder.read("a.npy"), b"before");
        assert!(number == 9 || folder.names() == ["a.npy"]);
    }
}

#[test]
fn a_zarr_array_that_is_being_written_is_removed() {
    let folder = Folder::new();
    let mut command =
        folder.command(&["run", "4000000000 :iota", "-o", "a.zarr", "--memory", "16M"]);
    let child = start(&folder, &mut command);
    wait_until(|| folder.path().join(&folder.names()[0]).join("c").exists());
    assert_eq!((stop(child, &["TERM"]), folder.names()), (Some(15), vec![]));
}

#[test]
fn nohup_protects_a_run() {
    let folder = Folder::new();
    let mut command = Command::new("nohup");
    command.args([BINARY, "run", ENDLESS, "[1.0]", "-o", "a.npy"]).current_dir(folder.path());
    assert_eq!(stop(start(&folder, &mut command), &["HUP", "TERM"]), Some(15));
}

#[test]
fn a_run_that_waits_for_the_reader_of_a_fifo_can_be_stopped() {
    let folder = Folder::new();
    folder.shell("mkfifo pipe.csv").ok();
    let mut command = folder.command(&["run", "1", "-o", "a.csv", "-o", "pipe.csv"]);
    assert_eq!(stop(start(&folder, &mut command), &["TERM"]), Some(15));
    assert_eq!(folder.names(), ["pipe.csv"]);
}

#[test]
fn a_run_that_waits_for_futhark_can_be_stopped() {
    let (folder, tools) = (Folder::new(), Folder::new());
    let compiler = "#!/bin/sh\n[ $1 = --version ] || { touch ../../started; exec sleep 60; }";
    let path = tools.write("futhark", compiler).path().join("futhark");
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = folder.command(&["run", "1", "--futhark", "c", "-o", "a.npy"]);
    command
        .env("PATH", format!("{}:/usr/bin:/bin", tools.path().display()))
        .env("XDG_CACHE_HOME", tools.path());
    let child = start(&folder, &mut command);
    wait_until(|| tools.path().join("started").exists());
    assert_eq!((stop(child, &["TERM"]), folder.names()), (Some(15), vec![]));
    // Only the compiler's version is left in the cache.
    assert_eq!(tools.path().join("dimstack").read_dir().unwrap().count(), 1);
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn the_interrupt_flag_stops_a_futhark_program() {
    let flag = Arc::<AtomicBool>::default();
    let options = Options::default().futhark(Backend::C).interrupt(flag.clone());
    let running =
        Program::parse("TIMES(2000000000) :cos").unwrap().start(&options, [("x", 1.0)]).unwrap();
    flag.store(true, Ordering::Relaxed);
    assert_eq!(running.call([("x", 1.0)]).unwrap_err().code(), Code::Interrupted);
}
