//! The `dimstack` command. It uses nothing that the library does not make public.

mod arguments;
mod bench;
mod check;
mod emit;
mod explain;
mod inputs;
mod progress;
mod run;
mod table;
mod terminal;
mod translate;
mod words;

use std::io::Write;
use std::process::ExitCode;

use arguments::Command;
use dimstack::{Code, Error};

/// Why a command did not succeed.
enum Failure {
    /// A fault in the program or the data.
    Fault(Error),
    /// The command line itself is wrong.
    Usage(String),
}

type Outcome<T = ()> = Result<T, Failure>;

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

fn main() -> ExitCode {
    let outcome = match arguments::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Check(job) => check::run(&job),
        Command::Explain(job) => explain::run(&job),
        Command::Emit(job) => emit::run(&job),
        Command::Translate(arguments) => translate::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Words(arguments) => words::run(&arguments),
    };
    let (status, report) = match outcome {
        Ok(()) => (0, String::new()),
        Err(Failure::Fault(error)) if error.code() == Code::ClosedPipe => (0, String::new()),
        Err(Failure::Fault(error)) => (1, error.render(terminal::has_colour(&std::io::stderr()))),
        Err(Failure::Usage(message)) => {
            (2, format!("error: {message}\n\nFor more information, try '--help'.\n"))
        }
    };
    // If standard error is closed too, the status is all that can be said.
    let _ = std::io::stderr().write_all(report.as_bytes());
    ExitCode::from(status)
}
