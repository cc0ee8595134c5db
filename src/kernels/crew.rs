//! Helper threads that join a job if they arrive in time.
//!
//! Waking a thread takes as long as a small job does. So the caller never waits for a helper that has not
//! started, and a helper looks out for the next job for a moment before it goes back to sleep.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// How long a thread watches for something before it sleeps.
const PATIENCE: Duration = Duration::from_micros(300);

type Work<'a> = &'a (dyn Fn() + Sync);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first thing that `look` finds, unless patience runs out.
fn watch<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = (0..64).find_map(|_| look().or_else(|| (std::hint::spin_loop(), None).1));
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
    }
}

/// A job that helpers may join. Each holds the lock for reading while it works.
struct Offer {
    work: RwLock<Option<Work<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

pub struct Crew {
    pool: ThreadPool,
    /// One entry for each helper that is still wanted.
    seats: Mutex<Vec<Arc<Offer>>>,
    /// The number of seats, which can be watched without the lock.
    vacant: AtomicUsize,
    awake: AtomicUsize,
}

/// Takes an offer back, and waits for the helpers that have joined.
struct Withdrawal<'a>(&'a Crew, &'a Arc<Offer>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(crew, offer) = self;
        crew.change_seats(|seats| seats.retain(|seat| !Arc::ptr_eq(seat, offer)));
        let work = watch(|| offer.work.try_write().ok());
        *work.unwrap_or_else(|| offer.work.write().unwrap_or_else(PoisonError::into_inner)) = None;
    }
}

impl Crew {
    /// The crew of this many helpers, which is kept for later jobs, unless its threads cannot be started.
    pub fn of(helpers: usize) -> Option<&'static Self> {
        static CREWS: Mutex<Vec<&Crew>> = Mutex::new(Vec::new());
        let mut crews = lock(&CREWS);
        if let Some(crew) = crews.iter().find(|crew| crew.pool.current_num_threads() == helpers) {
            return Some(crew);
        }
        let pool = ThreadPoolBuilder::new().num_threads(helpers).build().ok()?;
        // Linux may queue a new thread behind its busy parent for milliseconds. Waiting for it parts the two.
        pool.broadcast(|_| ());
        let crew = Self { pool, seats: Mutex::default(), vacant: 0.into(), awake: 0.into() };
        Some(crews.push_mut(Box::leak(Box::new(crew))))
    }

    /// Calls `work` on this thread, and on up to `helpers` others that arrive before that call returns.
    pub fn share(&'static self, helpers: usize, work: Work<'_>) {
        // SAFETY: the reference is used only under the offer's lock, and the withdrawal removes it from there
        // before this function returns or unwinds.
        let erased = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        let offer = Arc::new(Offer { work: RwLock::new(Some(erased)), panic: Mutex::new(None) });
        let withdrawal = Withdrawal(self, &offer);
        let sleepers = self.change_seats(|seats| {
            seats.extend(std::iter::repeat_n(offer.clone(), helpers));
            let wanted = seats.len().min(self.pool.current_num_threads());
            wanted.saturating_sub(self.awake.fetch_max(wanted, Ordering::Relaxed))
        });
        (0..sleepers).for_each(|_| self.pool.spawn(|| self.help()));
        work();
        drop(withdrawal);
        if let Some(payload) = lock(&offer.panic).take() {
            panic::resume_unwind(payload);
        }
    }

    fn change_seats<T>(&self, change: impl FnOnce(&mut Vec<Arc<Offer>>) -> T) -> T {
        let mut seats = lock(&self.seats);
        let outcome = change(&mut seats);
        self.vacant.store(seats.len(), Ordering::Relaxed);
        outcome
    }

    /// Joins one job after another, until none has come for a while.
    fn help(&self) {
        loop {
            let is_wanted =
                watch(|| (self.vacant.load(Ordering::Relaxed) > 0).then_some(())).is_some();
            let seat = self.change_seats(|seats| {
                // Under the lock, so that a caller either counts on this thread or wakes another.
                self.awake
                    .fetch_sub(usize::from(!is_wanted && seats.is_empty()), Ordering::Relaxed);
                seats.pop()
            });
            match seat {
                Some(offer) => offer.join(),
                None if is_wanted => {}
                None => return,
            }
        }
    }
}

impl Offer {
    fn join(&self) {
        let work = self.work.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(payload)) = work.map(|work| panic::catch_unwind(AssertUnwindSafe(work))) {
            *lock(&self.panic) = Some(payload);
        }
    }
}

#[test]
fn a_helper_that_panics_fails_the_job_and_not_the_next() {
    let (crew, caller) = (Crew::of(3).unwrap(), std::thread::current().id());
    let both = std::sync::Barrier::new(2);
    let job = |fails: bool| {
        crew.share(1, &|| {
            both.wait();
            assert!(!fails || std::thread::current().id() == caller);
        });
    };
    assert!(panic::catch_unwind(AssertUnwindSafe(|| job(true))).is_err());
    job(false);
}
