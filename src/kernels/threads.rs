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
pub struct Threads {
    count: usize,
    /// The size of the crew that they come from, the calling thread included.
    crew: usize,
}

impl Threads {
    pub const ONE: Self = Self { count: 1, crew: 1 };

    /// `count` threads, or one for every core that the process may use.
    pub fn new(count: Option<NonZeroUsize>) -> Self {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
        let count = count.map_or_else(|| *CORES, NonZeroUsize::get);
        Self { count, crew: count }
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// No more than `most` of these threads, which is at least 1.
    pub fn at_most(self, most: usize) -> Self {
        Self { count: self.count.min(most), ..self }
    }

    /// These threads, or just one for a job of a few `nanoseconds`.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        if nanoseconds < WORTH_SHARING { Self::ONE } else { self }
    }

    /// The one scheduler. Each thread asks `next` for a numbered task until there is none, and runs it with a state
    /// of its own. `next` is told the thread's number, and that of the first task that has failed. The error is that
    /// of the first task that fails, whatever the number of threads.
    fn schedule<T, State, E: Send>(
        self,
        next: impl Fn(usize, usize) -> Option<(usize, T)> + Sync,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (arrivals, first_failed, failure) =
            (AtomicUsize::new(0), AtomicUsize::new(usize::MAX), Mutex::new(None));
        let work = || {
            let (thread, mut state) = (arrivals.fetch_add(1, Ordering::Relaxed), None);
            while let Some((number, task)) = next(thread, first_failed.load(Ordering::Relaxed)) {
                if let Err(error) = run(state.get_or_insert_with(&new_state), task) {
                    let mut failure = lock(&failure);
                    if number < first_failed.fetch_min(number, Ordering::Relaxed) {
                        *failure = Some(error);
                    }
                }
            }
        };
        Crew::of(self.crew - 1).share(self.count - 1, &work);
        lock(&failure).take().map_or(Ok(()), Err)
    }

    /// Runs the tasks, which are started in their order, each with its thread's own state.
    pub fn try_each<T, State, E: Send>(
        self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let mut tasks = tasks.into_iter();
        let threads = self.at_most(tasks.size_hint().1.unwrap_or(usize::MAX));
        if threads.count < 2 {
            let mut state = new_state();
            return tasks.try_for_each(|task| run(&mut state, task));
        }
        let queue = Mutex::new(tasks.enumerate());
        threads.schedule(
            |_, failed| lock(&queue).next().filter(|task| task.0 < failed),
            new_state,
            run,
        )
    }

    /// The same for the tasks `0..count`. Each thread starts on its own stretch of them, so that from one job
    /// to the next it finds its data in its own cache, and only then helps the others.
    pub fn try_each_in_stretches<State, E: Send>(
        self,
        count: usize,
        new_state: impl Fn() -> State + Sync,
        run: impl Fn(&mut State, usize) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let stretches = self.count.min(count);
        if stretches < 2 {
            return Self::ONE.try_each(0..count, new_state, run);
        }
        let edge = |stretch: usize| count * stretch / stretches;
        let heads: Vec<AtomicUsize> = (0..stretches).map(|stretch| edge(stretch).into()).collect();
        let next = |own: usize, failed: usize| {
            (own..stretches).chain(0..own).find_map(|stretch| {
                let task = heads[stretch].fetch_add(1, Ordering::Relaxed);
                (task < edge(stretch + 1).min(failed)).then_some((task, task))
            })
        };
        self.at_most(stretches).schedule(next, new_state, run)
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
