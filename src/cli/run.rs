//! `dimstack run`.

use std::io::{BufWriter, IsTerminal, stdout};
use std::path::Path;

use dimstack::{Format, Outputs};

use crate::arguments::{Run, split_name};
use crate::inputs::{Need, pairs};
use crate::{Failure, Outcome, table, terminal};

/// One `-o`.
struct Destination<'a> {
    /// The result that it takes, unless it takes all.
    name: Option<&'a str>,
    path: &'a Path,
    format: Format,
}

pub fn run(arguments: &Run) -> Outcome {
    let (program, inputs) = arguments.job.load(Need::Values)?;
    let options = arguments.job.sources.options();
    let types = program.check(pairs(&inputs))?;
    let names: Vec<Option<&str>> = types.iter().map(|result| result.0.as_deref()).collect();
    let destinations = destinations(arguments, &names)?;
    let is_printed = |name: &Option<&str>| {
        !destinations
            .iter()
            .any(|destination| destination.name.is_none() || destination.name == *name)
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

    let results = program.run_with(&options, pairs(&inputs))?;
    let those = |wanted: &dyn Fn(&Option<&str>) -> bool| -> Outputs {
        results
            .iter()
            .filter(|result| wanted(&result.0))
            .map(|(name, value)| (name.map(str::to_owned), value.clone()))
            .collect()
    };
    // Every file is whole before any takes its place.
    let staged = destinations.iter().map(|destination| {
        match destination.name.and_then(|name| results.get(name)) {
            Some(value) => {
                Outputs::from(value.clone()).stage(destination.path, destination.format, &options)
            }
            None => results.stage(destination.path, destination.format, &options),
        }
    });
    staged.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(dimstack::Staged::commit)?;

    match arguments.to {
        _ if printed == 0 => Ok(()),
        None if stdout().is_terminal() => {
            let shown = results.iter().zip(&types).filter(|(result, _)| is_printed(&result.0));
            shown.into_iter().try_for_each(|((name, value), (_, ty))| {
                terminal::print(table::show(name, ty, value)?)
            })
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
