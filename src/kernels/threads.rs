//! Spreading tasks over threads. The calling thread always takes part.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use super::crew::{Crew, lock};

/// Below about this many nanoseconds of work, waking a thread costs more than it saves.
const WORTH_SHARING: usize = 8_000;

/// How many threads may work at once.
#[derive(Clone, Copy, Debug)]
pub struct Threads(usize);

impl Threads {
    pub const ONE: Self = Self(1);

    /// `count` threads, or one for every core that the process may use.
    pub fn new(count: Option<NonZeroUsize>) -> Self {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
        Self(count.map_or_else(|| *CORES, NonZeroUsize::get))
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// These threads, or just one for a job of a few `nanoseconds`.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        if nanoseconds < WORTH_SHARING { Self::ONE } else { self }
    }

    /// Runs each task with its thread's own state. The error is that of the first task that fails,
    /// whatever the number of threads.
    pub fn try_each<T, State, E: Send>(
        self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let mut tasks = tasks.into_iter();
        let most = tasks.size_hint().1.unwrap_or(usize::MAX).min(self.0);
        let Some(crew) = (most > 1).then(|| Crew::of(self.0 - 1)).flatten() else {
            let mut state = new_state();
            return tasks.try_for_each(|task| run(&mut state, task));
        };
        let queue = Mutex::new((tasks.enumerate(), None::<(usize, E)>));
        let next = || match &mut *lock(&queue) {
            (tasks, None) => tasks.next(),
            _ => None,
        };
        crew.share(most - 1, &|| {
            let mut state = None;
            while let Some((number, task)) = next() {
                if let Err(error) = run(state.get_or_insert_with(&new_state), task) {
                    let failure = &mut lock(&queue).1;
                    if failure.as_ref().is_none_or(|first| number < first.0) {
                        *failure = Some((number, error));
                    }
                }
            }
        });
        let failure = lock(&queue).1.take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The same for the tasks `0..count`. Each thread starts on its own stretch of them, so that from one job
    /// to the next it finds its data in its own cache, and only then helps the others.
    pub fn try_each_in_stretches<State, E: Send>(
        self,
        count: usize,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, usize) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let stretches = self.0.min(count);
        if stretches < 2 {
            return Self::ONE.try_each(0..count, new_state, run);
        }
        let edge = |stretch: usize| count * stretch / stretches;
        let next: Vec<AtomicUsize> = (0..stretches).map(|stretch| edge(stretch).into()).collect();
        let (first_failed, failure) = (AtomicUsize::new(count), Mutex::new(None));
        self.each_with(0..stretches, new_state, |state, own| {
            for stretch in (own..stretches).chain(0..own) {
                let tasks =
                    std::iter::repeat_with(|| next[stretch].fetch_add(1, Ordering::Relaxed));
                for task in tasks.take_while(|&task| {
                    task < edge(stretch + 1).min(first_failed.load(Ordering::Relaxed))
                }) {
                    if let Err(error) = run(state, task) {
                        let mut failure = lock(&failure);
                        if task < first_failed.fetch_min(task, Ordering::Relaxed) {
                            *failure = Some(error);
                        }
                    }
                }
            }
        });
        lock(&failure).take().map_or(Ok(()), Err)
    }

    /// Runs each task with its thread's own state.
    pub fn each_with<T, State>(
        self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, T) + Sync,
    ) {
        let Ok(()) = self.try_each(tasks, new_state, |state, task| {
            run(state, task);
            Ok::<_, Infallible>(())
        });
    }

    pub fn each<T>(
        self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        run: impl Fn(T) + Sync,
    ) {
        self.each_with(tasks, || (), |(), task| run(task));
    }

    /// The tasks' results, in order.
    pub fn map<T: Send, R: Send>(
        self,
        tasks: impl IntoIterator<Item = T>,
        run: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let tasks: Vec<T> = tasks.into_iter().collect();
        let mut results: Vec<Option<R>> = tasks.iter().map(|_| None).collect();
        self.each(tasks.into_iter().zip(&mut results), |(task, result)| *result = Some(run(task)));
        results.into_iter().flatten().collect()
    }
}
