//! The `dimstack` command. It uses nothing that the library does not make public.

mod arguments;
mod bench;
mod check;
mod destinations;
mod emit;
mod explain;
mod inputs;
mod progress;
mod repl;
mod run;
mod signals;
mod table;
mod terminal;
mod translate;
mod words;

use std::backtrace::Backtrace;
use std::io::Write;
use std::panic;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use arguments::Command;
use dimstack::{Code, Error};

/// Why a command did not succeed.
enum Failure {
    /// A fault in the program or the data.
    Fault(Error),
    /// The command line itself is wrong.
    Usage(String),
    /// Faults that have been shown already.
    Reported,
}

impl Failure {
    fn status(&self) -> u8 {
        match self {
            Self::Fault(error) if error.code() == Code::ClosedPipe => 0,
            Self::Fault(error) if error.code() == Code::Interrupted => 130,
            Self::Fault(_) | Self::Reported => 1,
            Self::Usage(_) => 2,
        }
    }

    fn report(&self) -> String {
        match self {
            Self::Fault(error) if self.status() != 0 => {
                error.render(terminal::has_colour(&std::io::stderr()))
            }
            Self::Usage(message) => {
                format!("error: {message}\n\nFor more information, try '--help'.\n")
            }
            _ => String::new(),
        }
    }
}

type Outcome<T = ()> = Result<T, Failure>;

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

fn main() -> ExitCode {
    // A decoder's panic on a corrupt file is caught and becomes a report. Only one that escapes is shown.
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    let last_panic = || LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    panic::set_hook(Box::new(move |info| {
        *last_panic() = format!("{info}\n{}", Backtrace::capture())
    }));
    panic::catch_unwind(execute).unwrap_or_else(|_| {
        let _ =
            writeln!(std::io::stderr(), "error: this is a bug in dimstack, which {}", last_panic());
        ExitCode::from(101)
    })
}

fn execute() -> ExitCode {
    let outcome = match arguments::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Check(job) => check::run(&job),
        Command::Explain(job) => explain::run(&job),
        Command::Emit(job) => emit::run(&job),
        Command::Translate(arguments) => translate::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Words(arguments) => words::run(&arguments),
        Command::Repl(sources) => repl::run(&sources),
        Command::Completions { shell } => terminal::print(arguments::completions(shell)),
    };
    signals::wait_if_ending();
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    // If standard error is closed too, the status is all that can be said.
    let _ = std::io::stderr().write_all(failure.report().as_bytes());
    ExitCode::from(failure.status())
}
