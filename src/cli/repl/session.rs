//! A session is one program that grows a line at a time. A line that fails leaves it as it was.

use std::ffi::OsStr;
use std::io::{IsTerminal, stdout};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dimstack::{Code, Error, Format, Options, Outputs, Program, TraceStep};

use crate::arguments::Sources;
use crate::inputs::{Inputs, Need, held, is_program_file, name_and_source, pairs};
use crate::progress::Progress;
use crate::{Failure, Outcome, explain, table, terminal};

pub const COMMANDS: [(&str, &str, &str); 8] = [
    (
        ".load",
        "[NAME=]SOURCE",
        "add an input and make it the target, or go on with the lines of a .dims file",
    ),
    (".save", "FILE", "write the result, or to a .dims file the program"),
    (".undo", "", "take back the last line"),
    (".reset", "", "forget the program, and keep the inputs"),
    (".program", "", "show the program so far"),
    (".explain", "", "show its stacks and its plan"),
    (".help", "[WORD]", "show this, or one word"),
    (".quit", "", "leave, as Ctrl-D does. Ctrl-C only stops a run"),
];

#[derive(PartialEq)]
pub enum Next {
    Continue,
    Quit,
}

#[derive(Clone, Default)]
struct State {
    text: String,
    inputs: Inputs,
    /// The same inputs, as they are run.
    held: Inputs,
    /// The stacks after the last word.
    step: Option<TraceStep>,
}

pub struct Session<'a> {
    sources: &'a Sources,
    options: Options,
    interrupt: Arc<AtomicBool>,
    state: State,
    earlier: Vec<State>,
}

impl<'a> Session<'a> {
    pub fn new(sources: &'a Sources) -> Outcome<Self> {
        if sources.inputs.iter().any(|input| name_and_source(input).1 == "-") {
            return Err(Failure::Usage(
                "the REPL reads its lines from standard input, so no input can".into(),
            ));
        }
        let (interrupt, inputs) =
            (Arc::<AtomicBool>::default(), sources.load(&Program::parse("")?, Need::Values)?);
        let held = inputs.iter().map(|(name, input)| Ok((name.clone(), held(input, sources)?)));
        let state = State { held: held.collect::<Outcome<_>>()?, inputs, ..State::default() };
        let options = sources.options().interrupt(interrupt.clone());
        Ok(Self { sources, options, interrupt, state: state.checked()?.0, earlier: Vec::new() })
    }

    /// The flag that stops the line that is running.
    pub fn interrupt(&self) -> Arc<AtomicBool> {
        self.interrupt.clone()
    }

    pub fn prompt(&self) -> String {
        match &self.state.step {
            Some(step) => format!("{} | {:#}> ", explain::stack(&step.auxiliary), step.target),
            None => "> ".into(),
        }
    }

    /// The names and definitions that the session has.
    pub fn names(&self) -> Vec<String> {
        let words: Vec<&str> = self
            .state
            .text
            .split(|character: char| !character.is_alphanumeric() && !"_:".contains(character))
            .filter(|word| !word.is_empty())
            .collect();
        let own = words.windows(2).filter(|pair| dimstack::is_name(pair[1])).map(|pair| {
            format!("{}{}", if pair[0].eq_ignore_ascii_case("DEF") { ":" } else { "" }, pair[1])
        });
        own.chain(
            self.state.inputs.iter().map(|input| input.0.clone()).filter(|name| !name.is_empty()),
        )
        .collect()
    }

    pub fn handle(&mut self, line: &str) -> Outcome<Next> {
        self.interrupt.store(false, Ordering::Relaxed);
        let line = line.trim();
        let (command, argument) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(command, rest)| (command, rest.trim().trim_matches(['\'', '"'])));
        let (state, text) = (self.state.clone(), self.state.text.clone());
        let with = |text: String| State { text, ..state.clone() };
        match (command, argument) {
            ("", _) => {}
            (".quit" | ".exit", _) => return Ok(Next::Quit),
            (".help", "") => {
                let rows = COMMANDS.map(|(name, argument, meaning)| {
                    [format!("{name} {argument}"), meaning.to_owned()]
                });
                terminal::print(format_args!(
                    "Each line carries on from the last, and shows the result with every open scope closed.\n{}",
                    terminal::columns(&rows)
                ))?;
            }
            (".help", word) => crate::words::run(&crate::arguments::Words {
                name: Some(word.into()),
                markdown: false,
            })?,
            (".program", "") => terminal::print(text)?,
            (".explain", "") => {
                explain::show(&Program::parse_named("repl", &text)?, &self.options, &state.inputs)?
            }
            (".undo", "") => {
                self.state = self
                    .earlier
                    .pop()
                    .ok_or_else(|| Error::new(Code::Scope, "there is nothing to undo"))?
            }
            (".reset", "") => self.go_on(with(String::new()))?,
            (".load", path) if is_program_file(path) => {
                self.go_on(with(format!("{text}{}\n", dimstack::read_text(path)?.trim_end())))?
            }
            (".load", source) if !source.is_empty() => self.load(source)?,
            (".save", path) if is_program_file(path) => save_program(Path::new(path), &text)
                .map_err(|error| Error::from(error).within(path))?,
            (".save", path) if !path.is_empty() => {
                self.run(&Program::parse_named("repl", &text)?, &state.held)?.save(path)?
            }
            _ if command
                .strip_prefix('.')
                .is_some_and(|name| name.starts_with(char::is_alphabetic)) =>
            {
                let usage = COMMANDS
                    .iter()
                    .find(|known| known.0 == command)
                    .map_or("`.help` lists the commands".into(), |known| {
                        format!("write `{}`", [known.0, known.1].join(" ").trim())
                    });
                return Err(Error::new(
                    Code::Syntax,
                    format!("`{}` is not a command", line.escape_debug()),
                )
                .help(usage)
                .into());
            }
            _ => self.go_on(with(format!("{text}{line}\n")))?,
        }
        Ok(Next::Continue)
    }

    /// An input that has the name already is replaced, and the program runs again on the new one.
    fn load(&mut self, argument: &str) -> Outcome {
        let mut state = self.state.clone();
        let (name, source) = name_and_source(OsStr::new(argument));
        let input = self.sources.read(source, None, Need::Values)?;
        let is_free = |name: &String| !self.names().contains(name);
        let name = if name.is_empty() {
            (1..)
                .map(|k| if k == 1 { "x".into() } else { format!("x{k}") })
                .find(is_free)
                .unwrap_or_default()
        } else {
            name.to_owned()
        };
        let place = state.inputs.iter().position(|other| other.0 == name);
        if place.is_none() {
            state.text += &format!("{name}\n");
        }
        let replaced =
            place.map_or(state.inputs.len()..state.inputs.len(), |place| place..place + 1);
        state.held.splice(replaced.clone(), [(name.clone(), held(&input, self.sources)?)]);
        state.inputs.splice(replaced, [(name, input)]);
        self.go_on(state)
    }

    fn run(&self, program: &Program, inputs: &Inputs) -> Outcome<Outputs> {
        let progress = Progress::default();
        Ok(program.run_with(&progress.watching(self.options.clone()), pairs(inputs))?)
    }

    /// Makes this the session's program if it runs, and shows its result.
    fn go_on(&mut self, state: State) -> Outcome {
        let (state, program) = state.checked()?;
        let is_new = state.step.as_ref().map(|step| step.span)
            != self.state.step.as_ref().map(|step| step.span)
            || state.text == self.state.text;
        if let Some(program) =
            program.filter(|_| is_new && state.inputs.iter().all(|input| !input.1.is_only_a_type()))
        {
            let (types, results) =
                (program.check(pairs(&state.inputs))?, self.run(&program, &state.held)?);
            if stdout().is_terminal() {
                results.iter().zip(&types).try_for_each(|((name, value), (_, ty))| {
                    terminal::print(table::show(name, ty, value)?)
                })?;
            } else {
                results.write_to(stdout(), Format::Text, &self.options)?;
            }
        }
        self.earlier.push(std::mem::replace(&mut self.state, state));
        Ok(())
    }
}

impl State {
    /// The state with its last step, and its program if that can run yet.
    fn checked(self) -> Outcome<(Self, Option<Program>)> {
        let Self { text, inputs, .. } = &self;
        let program = Program::parse_named("repl", text)?;
        let (mut steps, outcome) = program.trace(pairs(inputs));
        let step = steps.pop();
        // A loop that is still open may yet get its types right, and definitions need no input.
        let is_open = || Program::parse(&format!("{text}\nRET")).is_ok();
        let is_unfinished = |error: &Error| {
            error.diagnostics().iter().all(|fault| {
                (fault.code == Code::Carried && is_open())
                    || (fault.code == Code::Input && inputs.is_empty() && fault.labels.is_empty())
            })
        };
        match outcome {
            Err(error) if !is_unfinished(&error) => Err(error.into()),
            outcome => Ok((Self { step, ..self }, outcome.ok().map(|()| program))),
        }
    }
}

fn save_program(path: &Path, text: &str) -> std::io::Result<()> {
    dimstack::Staged::write(path, |out| Ok(out.write_all(text.as_bytes())?))
        .and_then(dimstack::Staged::commit)
        .map_err(std::io::Error::other)
}
