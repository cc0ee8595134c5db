//! Helper threads that join a job if they arrive in time.
//!
//! Waking a thread takes as long as a small job does. So the caller never waits for a helper that has not
//! started, and a helper looks out for the next job for a moment before it goes back to sleep.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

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
    helpers: usize,
    /// One entry for each helper that is still wanted.
    requests: Mutex<Vec<Arc<Offer>>>,
    /// The number of requests, which can be watched without the lock.
    open_requests: AtomicUsize,
    /// Wakes a helper that has gone to sleep.
    alarm: Condvar,
}

/// Takes an offer back, and waits for the helpers that have joined.
struct Withdrawal<'a>(&'a Crew, &'a Arc<Offer>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self(crew, offer) = self;
        crew.change_requests(|requests| requests.retain(|request| !Arc::ptr_eq(request, offer)));
        let work = watch(|| offer.work.try_write().ok());
        *work.unwrap_or_else(|| offer.work.write().unwrap_or_else(PoisonError::into_inner)) = None;
    }
}

impl Crew {
    /// The crew of this many helpers, which is kept for later jobs. It is smaller if threads cannot be started.
    pub fn of(helpers: usize) -> &'static Self {
        static CREWS: Mutex<Vec<&Crew>> = Mutex::new(Vec::new());
        let mut crews = lock(&CREWS);
        if let Some(crew) = crews.iter().find(|crew| crew.helpers == helpers) {
            return crew;
        }
        let crew = Self {
            helpers,
            requests: Mutex::default(),
            open_requests: 0.into(),
            alarm: Condvar::new(),
        };
        let crew: &'static Self = crews.push_mut(Box::leak(Box::new(crew)));
        let (started, all_started) = std::sync::mpsc::channel::<()>();
        for started in std::iter::repeat_n(started, helpers) {
            let help = move || {
                drop(started);
                crew.help();
            };
            // The caller always takes part, so the work gets done without this helper.
            let _ = std::thread::Builder::new().spawn(help);
        }
        // Linux may queue a new thread behind its busy parent for milliseconds. Waiting for it parts the two.
        all_started.iter().for_each(drop);
        crew
    }

    /// Calls `work` on this thread, and on up to `helpers` others that arrive before that call returns.
    pub fn share(&'static self, helpers: usize, work: Work<'_>) {
        // SAFETY: the reference is used only under the offer's lock, and the withdrawal removes it from there
        // before this function returns or unwinds.
        let erased = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        let offer = Arc::new(Offer { work: RwLock::new(Some(erased)), panic: Mutex::new(None) });
        let withdrawal = Withdrawal(self, &offer);
        self.change_requests(|requests| {
            requests.extend(std::iter::repeat_n(offer.clone(), helpers))
        });
        (0..helpers).for_each(|_| self.alarm.notify_one());
        work();
        drop(withdrawal);
        if let Some(payload) = lock(&offer.panic).take() {
            panic::resume_unwind(payload);
        }
    }

    fn change_requests<T>(&self, change: impl FnOnce(&mut Vec<Arc<Offer>>) -> T) -> T {
        let mut requests = lock(&self.requests);
        let outcome = change(&mut requests);
        self.open_requests.store(requests.len(), Ordering::Relaxed);
        outcome
    }

    /// Joins one job after another, and sleeps when none has come for a while.
    fn help(&self) {
        loop {
            let is_wanted =
                watch(|| (self.open_requests.load(Ordering::Relaxed) > 0).then_some(())).is_some();
            if !is_wanted {
                let requests = lock(&self.requests);
                // Once woken it watches again, even if the job that woke it has ended meanwhile.
                drop(requests.is_empty().then(|| self.alarm.wait(requests)));
            }
            if let Some(offer) = self.change_requests(Vec::pop) {
                offer.join();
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
    let (crew, caller) = (Crew::of(3), std::thread::current().id());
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
