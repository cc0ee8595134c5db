//! Running a program through the Futhark compiler.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::input::missing;
use super::program::{Inputs, collect};
use super::{Input, Options, Program};
use crate::array::{Location, SyncedArray};
use crate::check::{Checked, Lengths};
use crate::diagnostic::{Code, Error, Result};
use crate::futhark::{self, Backend, Entry, Server};
use crate::kernels::lock;
use crate::value::{Outputs, Value};

/// How many compiled programs one set of options keeps running.
const MOST_RUNNING: usize = 4;

/// A back end, and the programs that are running on it, by their source.
pub(crate) struct Futhark {
    backend: Backend,
    running: Mutex<Vec<(String, Arc<Server>)>>,
}

impl Futhark {
    pub fn new(backend: Backend) -> Self {
        Self { backend, running: Mutex::default() }
    }
}

impl fmt::Debug for Futhark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.fmt(f)
    }
}

/// A program that Futhark has compiled and that is waiting for calls. It ends once nothing refers to it.
///
/// ```no_run
/// use dimstack::{Array, Backend, ElementType, Options, Program, SyncedArray};
///
/// let mut state = SyncedArray::new(Array::from(vec![1.0f32; 1000]));
/// let running = Program::parse(":mul(0.5) :cos")?.start(&Options::default().futhark(Backend::Cuda), [("x", &state)])?;
/// for _ in 0..100 {
///     state = running.call([("x", &state)])?.remove(0);
/// }
/// println!("{}", state.get(ElementType::F32)?);
/// assert_eq!((running.uploads(), running.downloads()), (1, 1));
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone)]
pub struct RunningProgram {
    program: Program,
    options: Options,
    source: String,
    server: Arc<Server>,
}

impl Program {
    /// Compiles the program for inputs of these element types and ranks, unless it is cached, and starts it,
    /// unless these options have it running. They must name a [`Backend`].
    pub fn start<N: AsRef<str>, I: Into<Input>>(
        &self,
        options: &Options,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<RunningProgram> {
        Ok(self.started(options, &collect(inputs))?.0)
    }

    /// The running program, and the program as it is checked for these inputs.
    fn started(&self, options: &Options, inputs: &Inputs) -> Result<(RunningProgram, Checked)> {
        let futhark = options
            .futhark
            .as_ref()
            .ok_or_else(|| Error::new(Code::Futhark, "the options name no Futhark back end"))?;
        let (checked, source) = self.for_device(inputs)?;
        let mut running = lock(&futhark.running);
        running.retain(|(_, server)| server.is_running());
        let server = match running.iter().position(|other| other.0 == source) {
            Some(found) => running.remove(found).1,
            None => {
                let settings = &options.settings;
                let executable =
                    futhark::compile(&source, futhark.backend, settings.interrupt.as_deref());
                settings.check_interrupt()?;
                Server::start(&executable?, futhark.backend, settings.threads)?
            }
        };
        running.truncate(MOST_RUNNING - 1);
        running.insert(0, (source.clone(), server.clone()));
        let options = Options { futhark: None, ..options.clone() };
        Ok((RunningProgram { program: self.clone(), options, source, server }, checked))
    }

    /// The program as it is checked for these inputs, and its source for inputs of any lengths.
    fn for_device(&self, inputs: &Inputs) -> Result<(Checked, String)> {
        if let Some((name, _)) = inputs
            .iter()
            .find(|(_, input)| matches!(input.value(), Some(Value::Sparse(_) | Value::Stream(_))))
        {
            let name =
                if name.is_empty() { "the input".into() } else { format!("the input `{name}`") };
            let error = Error::new(
                Code::Futhark,
                format!("{name} is sparse, and Futhark holds every matrix densely"),
            );
            return Err(error.help(
                "write it out with `:dense` first, as in `dimstack run ':dense' a.mtx -o a.npy`",
            ));
        }
        let checked = self.checked(inputs, Lengths::Actual, None)?;
        Ok((checked, self.source_for(inputs, Lengths::Any, Entry::Server)?))
    }

    pub(super) fn run_on_device(&self, options: &Options, inputs: &Inputs) -> Result<Outputs> {
        let (running, checked) = self.started(options, inputs)?;
        let results = running.call_checked(inputs, &checked)?;
        let names = checked.outputs.iter().map(|output| output.name.as_deref().map(str::to_owned));
        names
            .zip(results)
            .map(|(name, result)| Ok((name, result.get(result.element())?.into())))
            .collect()
    }
}

impl RunningProgram {
    /// Runs it. The results stay on the device until they are read, and can be the next call's inputs.
    /// Lengths may differ from call to call.
    pub fn call<N: AsRef<str>, I: Into<Input>>(
        &self,
        inputs: impl IntoIterator<Item = (N, I)>,
    ) -> Result<Vec<SyncedArray>> {
        let inputs = collect(inputs);
        let (checked, source) = self.program.for_device(&inputs)?;
        if source != self.source {
            return Err(Error::new(
                Code::Input,
                "the inputs do not have the names, element types and ranks that the program was started with",
            ));
        }
        self.call_checked(&inputs, &checked)
    }

    fn call_checked(&self, inputs: &Inputs, checked: &Checked) -> Result<Vec<SyncedArray>> {
        let residents = checked.inputs.iter().map(|(name, position, id)| {
            let synced = inputs
                .get(*position)
                .map(|input| input.1.synced())
                .transpose()?
                .flatten()
                .ok_or_else(|| missing(name))?;
            synced.resident(checked.values[*id].element, &self.location())
        });
        let types: Vec<_> = checked
            .outputs
            .iter()
            .map(|output| (output.declared.element, output.declared.dimensions.len()))
            .collect();
        let (residents, interrupt) =
            (residents.collect::<Result<Vec<_>>>()?, &self.options.settings.interrupt);
        let results =
            self.server.call(&residents, &types, interrupt.as_deref()).or_else(|failure| {
                self.options.settings.check_interrupt()?;
                // Futhark knows only which assertion failed. The engine finds the same fault, with its word and its value.
                let is_assertion = failure.diagnostics()[0].message.contains("Backtrace");
                let again = is_assertion
                    .then(|| self.program.run_collected(&self.options, inputs, &mut []));
                Err(again
                    .and_then(Result::err)
                    .filter(|error| error.code() != Code::Memory)
                    .unwrap_or(failure))
            })?;
        Ok(results
            .into_iter()
            .zip(types)
            .map(|((resident, shape), (element, _))| {
                SyncedArray::on_device(element, shape, self.server.clone(), resident)
            })
            .collect())
    }

    /// Where its values live.
    pub fn location(&self) -> Location {
        Location(Some(self.server.clone()))
    }

    /// How many arrays have been sent to it.
    pub fn uploads(&self) -> u64 {
        self.server.uploads.load(Ordering::Relaxed)
    }

    /// How many arrays have been fetched from it.
    pub fn downloads(&self) -> u64 {
        self.server.downloads.load(Ordering::Relaxed)
    }
}

impl fmt::Debug for RunningProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningProgram")
            .field("uploads", &self.uploads())
            .field("downloads", &self.downloads())
            .finish()
    }
}
