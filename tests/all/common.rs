//! What the tests share: running programs, and running the real binary.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use dimstack::{Array, Input, Options, Program, Result};

pub const BINARY: &str = env!("CARGO_BIN_EXE_dimstack");
pub const NO_INPUTS: [(&str, Input); 0] = [];

/// The result of a program that needs no input, as text.
pub fn evaluate(program: &str) -> Result<String> {
    Ok(Program::parse(program)?.run(NO_INPUTS)?.to_string())
}

pub fn apply(program: &str, x: impl Into<Input>) -> Array {
    apply_with(&Options::default(), program, x).unwrap()
}

pub fn apply_with(options: &Options, program: &str, x: impl Into<Input>) -> Result<Array> {
    Program::parse(program)?.run_with(options, [("x", x)])?.into_array()
}

pub fn literal(text: &str) -> Array {
    Input::literal(text).unwrap().value().unwrap().to_array().unwrap()
}

pub struct Finished {
    pub status: i32,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// What it printed, after succeeding.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout.trim_end()
    }

    /// Checks that it failed with this status, printed nothing, and said each of these things.
    #[track_caller]
    pub fn fails(&self, status: i32, mentions: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (status, ""), "{}", self.stderr);
        for mention in mentions {
            assert!(self.stderr.contains(mention), "`{mention}` is not in: {}", self.stderr);
        }
    }
}

pub fn finish(command: &mut Command, stdin: &[u8]) -> Finished {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.to_vec());
    // The command need not read all of it.
    std::thread::spawn(move || pipe.write_all(&stdin));
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished {
        status: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
        bytes: output.stdout,
    }
}

/// An empty folder to run the binary in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path().join(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path().join(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = std::fs::read_dir(self.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.path()).env_remove("DIMSTACK_THREADS");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.pipe(b"", arguments)
    }

    /// Runs a script in which `dimstack` is the binary.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Finished {
        let script = format!("dimstack() {{ \"$0\" \"$@\"; }}\n{script}");
        finish(Command::new("bash").args(["-c", &script, BINARY]).current_dir(self.path()), b"")
    }

    pub fn pipe(&self, stdin: &[u8], arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments), stdin)
    }
}

pub fn dimstack(arguments: &[&str]) -> Finished {
    Folder::new().run(arguments)
}
