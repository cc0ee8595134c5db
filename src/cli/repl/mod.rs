//! `dimstack repl`: reads lines from a terminal or a pipe.

mod completion;
mod session;

use std::io::{BufRead, IsTerminal, Write, stderr, stdin};

use dimstack::{Code, Error};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use self::completion::Completion;
use self::session::{Next, Session};
use crate::arguments::Sources;
use crate::{Failure, Outcome, signals, terminal};

pub fn run(sources: &Sources) -> Outcome {
    let mut session = Session::new(sources)?;
    // At a terminal, Ctrl-C only stops the line that is running.
    signals::catch(stdin().is_terminal().then(|| session.interrupt()))?;
    if stdin().is_terminal() { converse(&mut session) } else { follow(&mut session) }
}

/// Handles a line and reports what goes wrong with it. Only a closed pipe ends the session.
fn handle(session: &mut Session<'_>, line: &str) -> Outcome<Option<Next>> {
    match session.handle(line) {
        Err(Failure::Fault(error)) if error.code() == Code::ClosedPipe => Err(error.into()),
        Err(failure) => Ok(stderr().write_all(failure.report().as_bytes()).map(|()| None)?),
        Ok(next) => Ok(Some(next)),
    }
}

/// Runs every line of a pipe, and fails at the end if one of them did.
fn follow(session: &mut Session<'_>) -> Outcome {
    let mut has_failed = false;
    for line in stdin().lock().split(b'\n') {
        match handle(session, &String::from_utf8_lossy(&line?))? {
            Some(Next::Quit) => break,
            next => has_failed |= next.is_none(),
        }
    }
    if has_failed { Err(Failure::Reported) } else { Ok(()) }
}

fn converse(session: &mut Session<'_>) -> Outcome {
    let broken = |error: ReadlineError| Error::new(Code::Io, format!("the terminal: {error}"));
    let config =
        Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor: Editor<Completion, FileHistory> =
        Editor::with_config(config).map_err(broken)?;
    let history = dirs::state_dir()
        .or_else(dirs::data_local_dir)
        .map(|folder| folder.join("dimstack/history"));
    // There is no history the first time.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    terminal::print(format_args!(
        "dimstack {}. The prompt is `auxiliary stack | target`. Type .help for help.\n",
        env!("CARGO_PKG_VERSION")
    ))?;
    loop {
        editor.set_helper(Some(Completion::new(session.names())));
        let next = match editor.readline(&session.prompt()) {
            Ok(line) => handle(session, &line)?,
            Err(ReadlineError::Interrupted) => None,
            Err(ReadlineError::Eof) => Some(Next::Quit),
            Err(error) => return Err(broken(error).into()),
        };
        if let Some(path) = &history {
            // A home folder that cannot be written costs only the history.
            let _ = path.parent().map(std::fs::create_dir_all).map(|_| editor.append_history(path));
        }
        if next == Some(Next::Quit) {
            return Ok(());
        }
    }
}
