//! What a program remembers of its last run, so that another on inputs of the same types starts sooner.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::check::Checked;
use crate::diagnostic::Result;
use crate::engine::{self, Replay, Settings, Sinks};
use crate::kernels::lock;
use crate::syntax::Type;
use crate::value::Value;

#[derive(Default)]
pub struct LastRun(Mutex<Option<Arc<Prepared>>>);

/// A program that has been checked for inputs with these names and types.
pub struct Prepared {
    signatures: Vec<(String, Type)>,
    pub checked: Checked,
    replay: Mutex<Option<Arc<Replay>>>,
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
        let prepared = Prepared { signatures, checked: check()?, replay: Mutex::default() };
        Ok(lock(&self.0).insert(prepared.into()).clone())
    }
}

impl Prepared {
    /// As [`engine::run`].
    pub fn run(
        &self,
        inputs: &[Value],
        sinks: &mut Sinks<'_>,
        settings: &Settings,
    ) -> Result<Vec<Option<Value>>> {
        let replay = lock(&self.replay).clone().filter(|_| sinks.iter().all(Option::is_none));
        replay.and_then(|replay| replay.run(inputs, settings)).unwrap_or_else(|| {
            let (results, replay) = engine::run(&self.checked, inputs, sinks, settings)?;
            *lock(&self.replay) = replay.map(Arc::new);
            Ok(results)
        })
    }
}

impl fmt::Debug for LastRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastRun").finish_non_exhaustive()
    }
}
