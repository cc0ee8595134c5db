//! `dimstack run`.

use std::io::{BufWriter, IsTerminal, stdout};

use dimstack::{ArrayFile, Code, Format, Outputs, Staged};

use crate::arguments::Run;
use crate::destinations::{Destination, Destinations};
use crate::inputs::{Need, pairs};
use crate::progress::Progress;
use crate::{Failure, Outcome, signals, table, terminal};

pub fn run(arguments: &Run) -> Outcome {
    let (program, inputs) = arguments.job.load(Need::Values)?;
    let progress = Progress::default();
    let options = progress.watching(arguments.job.sources.options());
    let types = program.check(pairs(&inputs))?;
    let names: Vec<Option<&str>> = types.iter().map(|result| result.0.as_deref()).collect();
    let Destinations { files: destinations, printed } = Destinations::new(arguments, &names)?;
    let is_printed = |name: &Option<&str>| printed.contains(name);
    if let Some(format) = arguments.to
        && !printed.is_empty()
        && !format.is_text()
        && stdout().is_terminal()
    {
        return Err(Failure::Usage(format!(
            "{format} is not text: send it to a pipe, or write a file with -o"
        )));
    }
    if !destinations.is_empty() || arguments.job.sources.futhark.is_some() {
        signals::catch(None)?;
    }

    // A result that goes to one file of a suitable format is written as it is computed, and need not fit in memory.
    let mut files: Vec<Option<ArrayFile>> = Vec::new();
    for name in &names {
        let takers: Vec<_> =
            destinations.iter().filter(|destination| destination.takes(*name)).collect();
        files.push(match takers[..] {
            [only] if !is_printed(name) => ArrayFile::open(only.path, only.format)?,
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
        let written = match name.map(|name| results.get(name)) {
            Some(Some(value)) => Outputs::from(value.clone()).stage(path, *format, &options),
            None if results.iter().len() > 0 => results.stage(path, *format, &options),
            _ => continue,
        };
        match written {
            // The reader of one pipe has had enough. The other outputs are still wanted.
            Err(error) if error.code() == Code::ClosedPipe => {}
            written => staged.push(written?),
        }
    }
    Staged::commit_all(staged)?;

    match arguments.to {
        _ if printed.is_empty() => Ok(()),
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
