//! A parsed program, and all that can be done with it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use smallvec::SmallVec;

use super::input::missing;
use super::last_run::{LastRun, examine};
use super::{Input, Options};
use crate::array::Sink;
use crate::check::{self, Checked, Lengths, TraceStep};
use crate::diagnostic::{Code, Error, Result, SourceText};
use crate::formats::ArrayFile;
use crate::futhark::{self, Entry, Translation};
use crate::ir::{self, Tree};
use crate::lower::{Job, Wanted};
use crate::runtime;
use crate::syntax::Type;
use crate::value::{Outputs, Value};

/// A program that has been parsed. It can be run any number of times, on any thread. It keeps its last schedule,
/// so a run on inputs of the same types and shapes starts at once.
///
/// Inputs are pairs of a name and anything that converts to an [`Input`]. Those with an empty name
/// fill the `INPUT` declarations in order. With no declarations, only the first may lack a name.
///
/// ```
/// use dimstack::{Array, Program};
///
/// let program = Program::parse("MAP :sub(:max) :exp :div(:sum) RET")?;
/// let result = program.run([("x", Array::from_vec([2, 2], vec![0.0, 0.0, 7.0, 7.0])?)])?;
/// assert_eq!(result.into_array()?.to_vec::<f64>()?, [0.5; 4]);
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    source: Arc<SourceText>,
    tree: Arc<Tree>,
    last_run: Arc<LastRun>,
}

/// How a program works on inputs of some types.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// Both stacks after each word.
    pub steps: Vec<TraceStep>,
    /// The plan: its stages, what each fuses, and the memory that it needs.
    pub plan: String,
}

pub(super) type Inputs = SmallVec<[(String, Input); 2]>;

pub(super) fn collect<N: AsRef<str>, I: Into<Input>>(
    inputs: impl IntoIterator<Item = (N, I)>,
) -> Inputs {
    inputs.into_iter().map(|(name, input)| (name.as_ref().into(), input.into())).collect()
}

impl Program {
    /// Parses a program's text. The error holds every mistake in it.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_named("program", text)
    }

    /// The same, with a name for reports to call the text by.
    pub fn parse_named(name: &str, text: &str) -> Result<Self> {
        let source = Arc::new(SourceText { name: name.into(), text: text.into() });
        let tree = ir::lower(text).and_then(|mut lowered| {
            lowered.errors.append(&mut lowered.foreign);
            Error::any(lowered.errors).map(|()| lowered.tree)
        });
        let tree = Arc::new(tree.map_err(|error| error.quoting(&source))?);
        Ok(Self { source, tree, last_run: Arc::default() })
    }

    /// Reads and parses a `.dims` file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse_named(&path.display().to_string(), &crate::formats::read_text(path)?)
    }

    /// The program's text.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The tree of maps, transposes and applications that both back ends start from.
    pub fn ir(&self) -> impl fmt::Display {
        &*self.tree
    }

    /// For inputs with these names, the type that the program declares for each.
    pub fn declarations(&self, names: &[&str]) -> Result<Vec<Option<&Type>>> {
        let positions = self.tree.match_inputs(names)?;
        Ok(positions
            .into_iter()
            .map(|position| Some(&self.tree.inputs[position?].declared.value))
            .collect())
    }

    /// The name and type of each result. No data is read.
    ///
    /// ```
    /// let input: dimstack::Type = "[cell][gene]u8".parse()?;
    /// let results = dimstack::Program::parse("SWAP MAP :mean")?.check([("x", input)])?;
    /// assert_eq!(results[0].1.to_string(), "[gene]f64");
    /// # Ok::<(), dimstack::Error>(())
    /// ```
    pub fn check<N: AsRef<str>, I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Vec<(Option<String>, Type)>> {
        let outputs = self.checked(&collect(inputs), Lengths::Actual, None)?.outputs;
        Ok(outputs
            .into_iter()
            .map(|output| (output.name.as_deref().map(str::to_owned), output.declared))
            .collect())
    }

    /// Both stacks after each word that can be checked, and whether all can.
    pub fn trace<N: AsRef<str>, I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> (Vec<TraceStep>, Result<()>) {
        let mut steps = Vec::new();
        let outcome = self.checked(&collect(inputs), Lengths::Actual, Some(&mut steps)).map(drop);
        (steps, outcome)
    }

    /// The stacks and the plan. Only what planning needs is computed, and no file is read for it.
    pub fn explain<N: AsRef<str>, I: Into<Input>>(
        &self,
        options: &Options,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Explanation> {
        let (inputs, mut steps) = (collect(inputs), Vec::new());
        let checked = self.checked(&inputs, Lengths::Actual, Some(&mut steps))?;
        if checked.inputs.iter().any(|&(.., id)| checked.values[id].known_shape().is_none()) {
            return Ok(Explanation {
                steps,
                plan: "the plan needs the length of every dimension\n".into(),
            });
        }
        let (storages, frame) =
            examine(checked.inputs.iter().map(|&(_, position, _)| inputs.get(position)?.1.value()));
        let (wanted, target) =
            (vec![Wanted::WhereItFits; checked.outputs.len()], options.settings.target);
        let job = Job { checked: checked.into(), inputs: storages, wanted, target };
        let plan = runtime::preview(&job, frame, &options.settings)
            .map_err(|error| error.quoting(&self.source))?
            .to_string();
        Ok(Explanation { steps, plan })
    }

    /// A complete Futhark program. Declared dimension names become its size parameters.
    pub fn emit<N: AsRef<str>, I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<String> {
        let inputs = collect(inputs);
        self.checked(&inputs, Lengths::Actual, None)?;
        self.source_for(&inputs, Lengths::General, Entry::Plain)
    }

    pub(super) fn source_for(
        &self,
        inputs: &Inputs,
        lengths: Lengths,
        entry: Entry,
    ) -> Result<String> {
        futhark::emit(&self.checked(inputs, lengths, None)?, entry)
            .map_err(|error| error.quoting(&self.source))
    }

    /// Runs the program with the default options.
    pub fn run<N: AsRef<str>, I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Outputs> {
        self.run_with(&Options::default(), inputs)
    }

    /// Runs the program. Every dense result is row-major.
    pub fn run_with<N: AsRef<str>, I: Into<Input>>(
        &self,
        options: &Options,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Outputs> {
        self.run_into(options, inputs, &mut [])
    }

    /// Runs the program, and writes each result that has a file to it, block by block if need be. `files`
    /// is in the order of the results. Only the other results are returned.
    pub fn run_into<N: AsRef<str>, I: Into<Input>>(
        &self,
        options: &Options,
        inputs: impl IntoIterator<Item = (N, I)>,
        files: &mut [Option<&mut ArrayFile>],
    ) -> Result<Outputs> {
        self.run_collected(options, &collect(inputs), files)
    }

    pub(super) fn run_collected(
        &self,
        options: &Options,
        inputs: &Inputs,
        files: &mut [Option<&mut ArrayFile>],
    ) -> Result<Outputs> {
        if options.futhark.is_some() {
            let mut results = Vec::new();
            for (k, (name, value)) in self.run_on_device(options, inputs)?.iter().enumerate() {
                match files.get_mut(k).and_then(Option::as_mut) {
                    Some(file) => file.write_whole(&value.to_array()?, options.settings.threads)?,
                    None => results.push((name.map(str::to_owned), value.clone())),
                }
            }
            return Ok(results.into_iter().collect());
        }
        let check = || self.checked(inputs, Lengths::Actual, None);
        let prepared = self.last_run.prepare(&self.signatures(inputs), check)?;
        let checked = &prepared.checked;
        let values = checked.inputs.iter().map(|(name, position, id)| {
            inputs
                .get(*position)
                .map(|input| input.1.resolved(checked.values[*id].element))
                .transpose()?
                .flatten()
                .ok_or_else(|| missing(name))
        });
        let values = values.collect::<Result<SmallVec<[Value; 2]>>>()?;
        let mut sinks: Vec<_> = files
            .iter_mut()
            .map(|file| file.as_mut().map(|file| &mut **file as &mut dyn Sink))
            .collect();
        let results = prepared
            .run(&values, &mut sinks, &options.settings)
            .map_err(|error| error.quoting(&self.source))?;
        Ok(checked
            .outputs
            .iter()
            .zip(results)
            .filter_map(|(output, value)| Some((output.name.as_deref().map(str::to_owned), value?)))
            .collect())
    }

    pub(super) fn checked(
        &self,
        inputs: &Inputs,
        lengths: Lengths,
        trace: Option<&mut Vec<TraceStep>>,
    ) -> Result<Checked> {
        check::check(&self.tree, &self.signatures(inputs), lengths, trace)
            .map_err(|error| error.quoting(&self.source))
    }

    fn signatures<'a>(&self, inputs: &'a Inputs) -> SmallVec<[(&'a str, Type); 2]> {
        let declared = |position: usize| {
            Some(
                self.declarations(
                    &inputs.iter().map(|input| input.0.as_str()).collect::<Vec<_>>(),
                )
                .ok()?[position]?
                    .element,
            )
        };
        let signatures = inputs
            .iter()
            .enumerate()
            .map(|(position, (name, input))| (name.as_str(), input.ty_for(|| declared(position))));
        signatures.collect()
    }
}

/// Translates words that act on the Futhark expression `target` into one Futhark expression. It needs
/// no types, and passes each `:name` through as the Futhark function of that name.
///
/// ```
/// let translation = dimstack::translate("mat", "MAP :i32.sum RET :i32.sum", false)?;
/// assert_eq!(translation.text, r"i32.sum (map (\next -> i32.sum next) mat)");
/// # Ok::<(), dimstack::Error>(())
/// ```
pub fn translate(target: &str, words: &str, trace: bool) -> Result<Translation> {
    if target.trim().is_empty() {
        return Err(Error::new(Code::Input, "the target is empty")
            .help("give the Futhark name or expression that the words act on"));
    }
    let translation = ir::lower(words).and_then(|lowered| {
        Error::any(lowered.errors)?;
        futhark::translate(words, &lowered.tree.body, target.trim(), trace)
    });
    translation.map_err(|error| {
        error.quoting(&SourceText { name: "program".into(), text: words.into() }.into())
    })
}
