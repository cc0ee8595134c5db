//! From arguments to a program and its inputs.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use dimstack::{Code, Error, Format, Input, Program, ReadOptions, SyncedArray, Type, Value};

use crate::arguments::{Job, Lines, Sources, split_name};
use crate::{Failure, Outcome, terminal};

/// How much of an input a command needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Type,
    Values,
}

pub type Inputs = Vec<(String, Input)>;

/// The pairs that a [`Program`] takes.
pub fn pairs(inputs: &Inputs) -> impl Iterator<Item = (&str, &Input)> {
    inputs.iter().map(|(name, input)| (&**name, input))
}

/// An input for repeated runs through Futhark, which is uploaded only once. A literal stays weak. What is held
/// takes any declared type, so a program is checked with the input as it came.
pub fn held(input: &Input, sources: &Sources) -> Outcome<Input> {
    Ok(match input.value().filter(|_| sources.futhark.is_some() && !input.ty().weak) {
        Some(value @ (Value::Dense(_) | Value::Proxy(_))) => {
            (&SyncedArray::new(value.to_array()?)).into()
        }
        _ => input.clone(),
    })
}

/// Whether an argument names a program's file, and is not a program itself.
pub fn is_program_file(argument: &str) -> bool {
    argument.to_ascii_lowercase().ends_with(".dims")
        && (Path::new(argument).exists() || !argument.contains([':', '\n']))
}

pub fn program(argument: &str) -> Outcome<Program> {
    let is_path = is_program_file(argument);
    if !is_path && Format::of_path(argument).is_some() && Path::new(argument).exists() {
        return Err(Failure::Usage(format!(
            "the program comes before its inputs. To print this file, write: dimstack run '' {argument}"
        )));
    }
    Ok(if is_path { Program::load(argument) } else { Program::parse(argument) }?)
}

impl Job {
    pub fn load(&self, need: Need) -> Outcome<(Program, Inputs)> {
        let program = program(&self.program)?;
        let inputs = self.sources.load(&program, need)?;
        Ok((program, inputs))
    }
}

impl Sources {
    pub fn load(&self, program: &Program, need: Need) -> Outcome<Inputs> {
        let named: Vec<(&str, &OsStr)> =
            self.inputs.iter().map(|argument| name_and_source(argument)).collect();
        if named.iter().filter(|(_, source)| stdin_pick(source).is_some()).count() > 1 {
            return Err(Failure::Usage("only one input can be standard input".into()));
        }
        let declarations =
            program.declarations(&named.iter().map(|input| input.0).collect::<Vec<_>>())?;
        named
            .iter()
            .zip(declarations)
            .map(|(&(name, source), declared)| {
                Ok((name.to_owned(), self.read(source, declared, need)?))
            })
            .collect()
    }

    /// `--from` is for the inputs that name no format of their own. If there are none, it is for every file.
    fn format_of_every_file(&self) -> Option<Format> {
        let names_no_format = |argument: &OsString| {
            let source = name_and_source(argument).1;
            existing(source)
                .map_or(stdin_pick(source).is_some(), |(path, _)| Format::of_path(path).is_none())
        };
        self.from.filter(|_| !self.inputs.iter().any(names_no_format))
    }

    fn read_options(&self) -> ReadOptions {
        let mut reading = ReadOptions::default();
        (reading.format, reading.options) = (self.from, self.options());
        (reading.header, reading.quotes) = (self.header, self.quotes);
        (reading.missing, reading.index_base) = (self.missing.clone(), self.index_base);
        for lines in &self.drop_lines {
            match lines {
                Lines::Numbered(range) => reading.drop_lines.push(range.clone()),
                Lines::Blank => reading.drop_blank_lines = true,
            }
        }
        reading
    }

    pub fn read(&self, source: &OsStr, declared: Option<&Type>, need: Need) -> Outcome<Input> {
        let mut reading = self.read_options();
        (reading.declared, reading.header_only) = (declared.cloned(), need == Need::Type);
        let (name, loaded) = if let Some((path, pick)) = existing(source) {
            reading.pick = pick.map(str::to_owned);
            let loaded = match self.format_of_every_file() {
                Some(format) => reading.read_as(path, format),
                None => reading.read(path),
            };
            (path.display().to_string(), loaded?)
        } else if let Some(pick) = stdin_pick(source) {
            reading.pick = pick.map(str::to_owned);
            let loaded = reading
                .read_from("standard input", std::io::stdin(), self.from.unwrap_or(Format::Text))
                .map_err(|error| match self.from {
                    Some(_) => error,
                    None => error
                        .help("without `--from FORMAT`, standard input is read as nested lists"),
                });
            ("standard input".to_owned(), loaded?)
        } else {
            return Ok(written(&source.to_string_lossy())?);
        };
        loaded.notes.iter().for_each(|note| terminal::note(format_args!("{name}: {note}")));
        Ok(loaded.input)
    }
}

/// An existing path wins over any other reading.
pub fn name_and_source(argument: &OsStr) -> (&str, &OsStr) {
    split_name(argument).filter(|_| existing(argument).is_none()).unwrap_or(("", argument))
}

/// The file that `source` names, and what follows its `#`.
fn existing(source: &OsStr) -> Option<(&Path, Option<&str>)> {
    if source != "-" && Path::new(source).exists() {
        return Some((Path::new(source), None));
    }
    let text = source.to_str()?;
    let splits = text
        .rmatch_indices('#')
        .map(|(hash, _)| (Path::new(&text[..hash]), Some(&text[hash + 1..])));
    splits.into_iter().find(|(path, _)| *path != Path::new("-") && path.exists())
}

fn stdin_pick(source: &OsStr) -> Option<Option<&str>> {
    match source.to_str()?.strip_prefix('-')? {
        "" => Some(None),
        rest => rest.strip_prefix('#').map(Some),
    }
}

/// A source that is no file: a type or a literal.
fn written(text: &str) -> dimstack::Result<Input> {
    let as_type = text.parse::<Type>();
    if let Ok(only) = as_type {
        return Ok(only.into());
    }
    Input::literal(text).map_err(|error| match text.trim() {
        typed
            if typed.starts_with('[')
                && typed.ends_with(char::is_alphanumeric)
                && !typed.contains(',')
                && typed.contains(']') =>
        {
            as_type.err().unwrap_or(error)
        }
        typed
            if typed.starts_with('[')
                || typed.starts_with("empty(")
                || error.diagnostics()[0].message.contains("does not fit") =>
        {
            error
        }
        _ => Error::new(Code::Io, "there is no such file, and it is not a literal or a type")
            .within(text.escape_debug()),
    })
}
