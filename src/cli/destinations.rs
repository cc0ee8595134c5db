//! Where each `-o` goes, and in which format. All of it is checked before any work is done.

use std::ffi::OsStr;
use std::path::Path;

use dimstack::{Format, OutputPath};

use crate::arguments::{Run, split_name};
use crate::{Failure, Outcome};

/// One `-o`.
pub struct Destination<'a> {
    /// The result that it takes, unless it takes all.
    pub name: Option<&'a str>,
    pub path: &'a Path,
    pub format: Format,
}

impl Destination<'_> {
    pub fn takes(&self, result: Option<&str>) -> bool {
        self.name.is_none() || self.name == result
    }
}

pub struct Destinations<'a> {
    pub files: Vec<Destination<'a>>,
    /// The names of the results that go to standard output.
    pub printed: Vec<Option<&'a str>>,
}

impl<'a> Destinations<'a> {
    /// `results` are the names of the program's results.
    pub fn new(arguments: &'a Run, results: &[Option<&'a str>]) -> Outcome<Self> {
        let (dashes, files): (Vec<_>, Vec<_>) =
            arguments.output.iter().partition(|argument| *argument == "-");
        let files: Vec<_> = files
            .into_iter()
            .map(|argument| name_and_path(argument, results))
            .collect::<Outcome<_>>()?;
        let is_saved = |result| files.iter().any(|(name, _)| name.is_none() || *name == result);
        let printed: Vec<_> = results
            .iter()
            .copied()
            .filter(|&result| !dashes.is_empty() || !is_saved(result))
            .collect();
        if let Some(format) = arguments.to {
            require_room(format, printed.len())?;
        }
        // `--to` is for the outputs that name no format of their own. If there are none, it is for all.
        let all_name_formats =
            printed.is_empty() && files.iter().all(|(_, path)| Format::of_path(path).is_some());
        let forced = arguments.to.filter(|_| all_name_formats);

        let standard_output = OutputPath::new("/dev/stdout").ok().filter(|_| !printed.is_empty());
        let mut taken: Vec<(&Path, OutputPath)> = Vec::new();
        let mut destination = |(name, path): (Option<&'a str>, &'a Path)| {
            let place = OutputPath::new(path).map_err(|error| error.within(path.display()))?;
            let format = forced.or(Format::of_path(path)).or(arguments.to);
            let format = format.or(place.is_stream().then_some(Format::Text)).ok_or_else(|| {
                let path = path.display();
                Failure::Usage(format!(
                    "the extension of {path} names no format: give one with --to"
                ))
            })?;
            require_room(format, if name.is_some() { 1 } else { results.len() })?;
            let clash = match taken.iter().find(|other| other.1.overlaps(&place)) {
                Some(other) => Some(format!("-o {}", other.0.display())),
                None => standard_output
                    .as_ref()
                    .filter(|out| !place.is_stream() && out.overlaps(&place))
                    .map(|_| "standard output".into()),
            };
            if let Some(other) = clash {
                return Err(Failure::Usage(format!(
                    "{other} and -o {} write to the same place, so one result would be lost",
                    path.display()
                )));
            }
            taken.push((path, place));
            Ok(Destination { name, path, format })
        };
        Ok(Self {
            files: files.into_iter().map(&mut destination).collect::<Outcome<_>>()?,
            printed,
        })
    }
}

/// Splits `NAME=FILE`, unless the whole argument is a path that exists, or lies in a folder that does.
fn name_and_path<'a>(
    argument: &'a OsStr,
    results: &[Option<&str>],
) -> Outcome<(Option<&'a str>, &'a Path)> {
    let whole = Path::new(argument);
    let is_in_folder = whole
        .parent()
        .is_some_and(|folder| folder.is_dir() && folder.to_string_lossy().contains('='));
    match split_name(argument).filter(|_| !is_in_folder && !whole.exists()) {
        Some((name, path)) if results.contains(&Some(name)) => Ok((Some(name), Path::new(path))),
        Some((name, _)) => Err(Failure::Usage(format!(
            "the program has no `OUT {name}`. For a file with `=` in its name, write -o ./{}",
            argument.display()
        ))),
        None => Ok((None, whole)),
    }
}

fn require_room(format: Format, results: usize) -> Outcome {
    if results <= 1 || format.holds_several() {
        return Ok(());
    }
    Err(Failure::Usage(format!(
        "{format} holds one array, and the program has {results} results: write one .npz or .json, or give each a file with -o NAME=FILE"
    )))
}
