//! What a program keeps of its last run, so that another on inputs of the same kind starts at once.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::check::Checked;
use crate::diagnostic::Result;
use crate::kernels::lock;
use crate::lower::{Job, Storage, Wanted};
use crate::runtime::{self, Datum, Frame, Settings, Sinks, size_of_pattern};
use crate::schedule::{Target, Unit};
use crate::syntax::Type;
use crate::value::Value;

#[derive(Default)]
pub struct LastRun(Mutex<Option<Arc<Prepared>>>);

/// A program that has been checked for inputs with these names and types.
pub struct Prepared {
    signatures: Vec<(String, Type)>,
    pub checked: Arc<Checked>,
    compiled: Mutex<Option<Arc<Compiled>>>,
}

/// The schedules for inputs that are stored in one way.
struct Compiled {
    inputs: Vec<Storage>,
    wanted: Vec<Wanted>,
    target: Target,
    unit: Unit,
}

/// How each input is stored, and the registers that a schedule finds them in. One with no value is only a type.
pub fn examine<'a>(inputs: impl IntoIterator<Item = Option<&'a Value>>) -> (Vec<Storage>, Frame) {
    let (mut registers, mut patterns) = (Vec::new(), Vec::new());
    let examine = |input: Option<&Value>| {
        let (storage, datum) = match input {
            None => (Storage::RowMajor, None),
            Some(Value::Dense(array)) if array.len() <= 1 => (Storage::Single(array.first()), None),
            Some(Value::Dense(array)) if array.layout().is_row_major() => {
                (Storage::RowMajor, Some(Datum::Array(array.clone())))
            }
            Some(Value::Dense(array)) => (
                Storage::Strided(array.layout().clone(), array.storage().len()),
                Some(Datum::Array(array.storage())),
            ),
            Some(Value::Sparse(matrix)) => {
                patterns.push(Some(Datum::Pattern(matrix.pattern.clone().into())));
                (
                    Storage::Sparse(size_of_pattern(&matrix.pattern)),
                    Some(Datum::Array(matrix.values.clone())),
                )
            }
            Some(Value::Proxy(proxy)) => {
                let (file, positions) = (&proxy.source, proxy.positions.clone());
                let storage = Storage::File {
                    shape: file.shape().into(),
                    grain: file.grain(),
                    is_seekable: file.is_seekable(),
                    positions,
                };
                (storage, Some(Datum::File(file.clone())))
            }
            Some(Value::Stream(stream)) => (
                Storage::Stream { may_sort: stream.may_sort },
                Some(Datum::Stream { stream: stream.clone(), is_sorted: true }),
            ),
        };
        registers.push(datum);
        storage
    };
    let storages = inputs.into_iter().map(examine).collect();
    (storages, registers.into_iter().chain(patterns).collect())
}

impl LastRun {
    /// The program for `signatures`. `check` is called only if the last run had others.
    pub fn prepare(
        &self,
        signatures: &[(&str, Type)],
        check: impl FnOnce() -> Result<Checked>,
    ) -> Result<Arc<Prepared>> {
        let is_same = |last: &Arc<Prepared>| {
            let own = last.signatures.iter().map(|(name, ty)| (name.as_str(), ty));
            own.eq(signatures.iter().map(|(name, ty)| (*name, ty)))
        };
        if let Some(last) = lock(&self.0).clone().filter(is_same) {
            return Ok(last);
        }
        let signatures =
            signatures.iter().map(|(name, ty)| (name.to_string(), ty.clone())).collect();
        let prepared =
            Prepared { signatures, checked: check()?.into(), compiled: Mutex::default() };
        Ok(lock(&self.0).insert(prepared.into()).clone())
    }
}

impl Prepared {
    /// Runs the program on its inputs, which are in the order that it lists them. A result that has a sink
    /// is not returned. `sinks` may be shorter than the results.
    pub fn run(
        &self,
        inputs: &[Value],
        sinks: &mut Sinks<'_>,
        settings: &Settings,
    ) -> Result<Vec<Option<Value>>> {
        let ((inputs, frame), target) = (examine(inputs.iter().map(Some)), settings.target);
        let has_sink = |k: usize| sinks.get(k).is_some_and(Option::is_some);
        let wanted = (0..self.checked.outputs.len())
            .map(|k| if has_sink(k) { Wanted::InSink } else { Wanted::InMemory });
        let suits = |last: &Arc<Compiled>| {
            last.inputs == inputs
                && last.target == target
                && wanted.clone().eq(last.wanted.iter().copied())
        };
        let last = lock(&self.compiled).clone().filter(suits);
        let compiled = last.unwrap_or_else(|| {
            let wanted: Vec<Wanted> = wanted.collect();
            let unit = Unit::new(Job {
                checked: self.checked.clone(),
                inputs: inputs.clone(),
                wanted: wanted.clone(),
                target,
            });
            lock(&self.compiled).insert(Arc::new(Compiled { inputs, wanted, target, unit })).clone()
        });
        runtime::run(&compiled.unit, frame, sinks, settings)
    }
}

impl fmt::Debug for LastRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastRun").finish_non_exhaustive()
    }
}
