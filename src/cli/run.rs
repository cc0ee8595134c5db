//! `dimstack run`.

use std::io::{BufWriter, IsTerminal, stdout};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dimstack::{ArrayFile, Code, Error, Format, Outputs, Staged};

use crate::arguments::{Run, split_name};
use crate::inputs::{Need, pairs};
use crate::progress::Progress;
use crate::{Failure, Outcome, table, terminal};

/// One `-o`.
struct Destination<'a> {
    /// The result that it takes, unless it takes all.
    name: Option<&'a str>,
    path: &'a Path,
    format: Format,
}

impl Destination<'_> {
    fn takes(&self, result: Option<&str>) -> bool {
        self.name.is_none() || self.name == result
    }
}

pub fn run(arguments: &Run) -> Outcome {
    let (program, inputs) = arguments.job.load(Need::Values)?;
    let progress = Progress::default();
    let options = progress.watching(arguments.job.sources.options());
    let types = program.check(pairs(&inputs))?;
    let names: Vec<Option<&str>> = types.iter().map(|result| result.0.as_deref()).collect();
    let destinations = destinations(arguments, &names)?;
    let prints_all = arguments.output.iter().any(|argument| argument == "-");
    let is_printed = |name: &Option<&str>| {
        prints_all || !destinations.iter().any(|destination| destination.takes(*name))
    };
    let printed = names.iter().filter(|name| is_printed(name)).count();
    if let Some(format) = arguments.to.filter(|_| printed > 0) {
        require_room(format, printed)?;
        if !format.is_text() && stdout().is_terminal() {
            return Err(Failure::Usage(format!(
                "{format} is not text: send it to a pipe, or write a file with -o"
            )));
        }
    }

    // The first Ctrl-C lets the run remove its temporary files. A second one does not wait for that.
    let interrupt = Arc::<AtomicBool>::default();
    let (options, flag) = (options.interrupt(interrupt.clone()), interrupt.clone());
    if !destinations.is_empty() {
        let _ = ctrlc::set_handler(move || {
            if flag.swap(true, Ordering::Relaxed) {
                std::process::exit(130)
            }
        });
    }

    // A result that goes to one file of a suitable format is written as it is computed, and need not fit in memory.
    let mut files: Vec<Option<ArrayFile>> = Vec::new();
    for name in &names {
        let takers: Vec<_> =
            destinations.iter().filter(|destination| destination.takes(*name)).collect();
        files.push(match takers[..] {
            [only] if !prints_all => ArrayFile::open(only.path, only.format)?,
            _ => None,
        });
    }
    let results = program.run_into(
        &options,
        pairs(&inputs),
        &mut files.iter_mut().map(Option::as_mut).collect::<Vec<_>>(),
    )?;
    progress.finish();
    let those = |wanted: &dyn Fn(&Option<&str>) -> bool| -> Outputs {
        results
            .iter()
            .filter(|result| wanted(&result.0))
            .map(|(name, value)| (name.map(str::to_owned), value.clone()))
            .collect()
    };
    // Every file is whole before any takes its place.
    let mut staged: Vec<Staged> =
        files.into_iter().flatten().map(ArrayFile::finish).collect::<Result<_, _>>()?;
    for Destination { name, path, format } in &destinations {
        staged.extend(match name.map(|name| results.get(name)) {
            Some(Some(value)) => Some(Outputs::from(value.clone()).stage(path, *format, &options)?),
            None if results.iter().len() > 0 => Some(results.stage(path, *format, &options)?),
            _ => None,
        });
    }
    if interrupt.load(Ordering::Relaxed) {
        return Err(Error::new(Code::Interrupted, "the run was interrupted").into());
    }
    staged.into_iter().try_for_each(Staged::commit)?;

    match arguments.to {
        _ if printed == 0 => Ok(()),
        None if stdout().is_terminal() => {
            let shown = types
                .iter()
                .filter(|result| is_printed(&result.0.as_deref()))
                .map(|result| &result.1);
            those(&is_printed)
                .iter()
                .zip(shown)
                .try_for_each(|((name, value), ty)| terminal::print(table::show(name, ty, value)?))
        }
        format => Ok(those(&is_printed).write_to(
            BufWriter::new(stdout()),
            format.unwrap_or(Format::Text),
            &options,
        )?),
    }
}

/// Checks every `-o` before any work is done.
fn destinations<'a>(arguments: &'a Run, names: &[Option<&str>]) -> Outcome<Vec<Destination<'a>>> {
    let mut destinations: Vec<Destination<'a>> = Vec::new();
    for argument in arguments.output.iter().filter(|argument| *argument != "-") {
        let is_in_folder = Path::new(argument)
            .parent()
            .is_some_and(|folder| folder.is_dir() && folder.to_string_lossy().contains('='));
        let (name, path) = match split_name(argument)
            .filter(|_| !is_in_folder && !Path::new(argument).exists())
        {
            Some((name, path)) if names.contains(&Some(name)) => (Some(name), Path::new(path)),
            Some((name, _)) => {
                return Err(Failure::Usage(format!(
                    "the program has no `OUT {name}`. For a file with `=` in its name, write -o ./{}",
                    argument.display()
                )));
            }
            None => (None, Path::new(argument)),
        };
        let unknown = || {
            Failure::Usage(format!(
                "the extension of {} names no format: give one with --to",
                path.display()
            ))
        };
        let format = Format::of_path(path).or(arguments.to).ok_or_else(unknown)?;
        require_room(format, if name.is_some() { 1 } else { names.len() })?;
        if destinations
            .iter()
            .any(|other| std::path::absolute(other.path).ok() == std::path::absolute(path).ok())
        {
            return Err(Failure::Usage(format!("{} is given to -o twice", path.display())));
        }
        destinations.push(Destination { name, path, format });
    }
    Ok(destinations)
}

fn require_room(format: Format, results: usize) -> Outcome {
    if results <= 1 || format.holds_several() {
        return Ok(());
    }
    Err(Failure::Usage(format!(
        "{format} holds one array, and the program has {results} results: write one .npz or .json, or give each a file with -o NAME=FILE"
    )))
}
