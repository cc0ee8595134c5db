//! Storage. Large buffers come from a pool of huge pages, because faulting fresh pages in costs
//! more than most of the work done on them.

use std::any::Any;
use std::sync::{Mutex, MutexGuard};

use bytemuck::{NoUninit, Pod};
use memmap2::MmapMut;

use crate::diagnostic::{Code, Error, Result, byte_size};
use crate::kernels::lock;

const SMALLEST_POOLED: usize = 32 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// The pool keeps at most this many bytes, in at most this many mappings.
const MOST_KEPT: (usize, usize) = (1 << 30, 64);

/// Initialised bytes, aligned for the elements that they hold.
pub struct Buffer {
    start: *mut u8,
    length: usize,
    owner: Owner,
}

enum Owner {
    Pool(Option<MmapMut>),
    Words(#[allow(dead_code)] Vec<u64>),
    Caller(#[allow(dead_code)] Box<dyn Any + Send + Sync>),
}

// SAFETY: `start` points into memory that `owner` alone holds, and each owner is `Send`.
unsafe impl Send for Buffer {}
// SAFETY: through a shared reference, safe code can only read.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `length` bytes with arbitrary contents.
    pub fn new(length: usize) -> Result<Self> {
        if length < SMALLEST_POOLED {
            // All but tiny buffers start on a cache line, so that no vector lies across two.
            let slack = if length < 1024 { 0 } else { 7 };
            let mut words = vec![0u64; length.div_ceil(8) + slack];
            let skip = words.as_ptr().align_offset(64).min(slack);
            return Ok(Self {
                start: words[skip..].as_mut_ptr().cast(),
                length,
                owner: Owner::Words(words),
            });
        }
        let refuse =
            || Error::new(Code::Memory, format!("cannot allocate {}", byte_size(length as f64)));
        // A mapping may start anywhere in a huge page, so it gets one more than it needs.
        let (unit, slack) =
            if length >= HUGE_PAGE / 2 { (HUGE_PAGE, HUGE_PAGE) } else { (SMALLEST_POOLED, 0) };
        let rounded =
            length.checked_next_multiple_of(unit).and_then(|rounded| rounded.checked_add(slack));
        let mut mapping = Pool::lock().take(rounded.ok_or_else(refuse)?).map_err(|_| refuse())?;
        let skip = mapping.as_ptr().align_offset(slack.max(1));
        Ok(Self { start: mapping[skip..].as_mut_ptr(), length, owner: Owner::Pool(Some(mapping)) })
    }

    pub fn from_vec<T: NoUninit + Send + Sync>(mut values: Vec<T>) -> Self {
        let (start, length) = (values.as_mut_ptr().cast(), size_of_val(&values[..]));
        Self { start, length, owner: Owner::Caller(Box::new(values)) }
    }

    /// The first byte. Writing through it is sound only while nothing else uses that place.
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps `length` initialised bytes alive at `start`.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    /// The contents as plain values, of the type that the buffer was made for or a smaller one.
    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        if self.length == 0 {
            return &mut [];
        }
        // SAFETY: as in `bytes`, and the borrow is exclusive. A caller's vector is only ever
        // dropped, so no write can give it an invalid value that is then used.
        bytemuck::cast_slice_mut(unsafe { std::slice::from_raw_parts_mut(self.start, self.length) })
    }
}

/// Gives idle mappings back to the system, until all mappings together take at most `budget` bytes.
pub fn release_idle_memory(budget: u64) {
    let mut pool = Pool::lock();
    let room = (budget as usize).saturating_sub(pool.in_use);
    pool.keep(room);
}

/// Idle mappings, oldest first, and the bytes of those in use.
struct Pool {
    idle: Vec<MmapMut>,
    in_use: usize,
    most_in_use: usize,
}

impl Pool {
    fn lock() -> MutexGuard<'static, Self> {
        static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), in_use: 0, most_in_use: 0 });
        lock(&POOL)
    }

    fn take(&mut self, length: usize) -> std::io::Result<MmapMut> {
        let fitting = (0..self.idle.len())
            .filter(|&k| (length..=length.saturating_mul(2)).contains(&self.idle[k].len()));
        let mapping = match fitting.rev().min_by_key(|&k| self.idle[k].len()) {
            Some(best) => self.idle.remove(best),
            None => {
                let mapping = MmapMut::map_anon(length)?;
                // Only a hint: without huge pages the mapping is slower to fill, and no more.
                #[cfg(target_os = "linux")]
                let _ = mapping.advise(memmap2::Advice::HugePage);
                mapping
            }
        };
        self.in_use += mapping.len();
        self.most_in_use = self.most_in_use.max(self.in_use);
        // Idle mappings may raise the process's peak by a quarter at most.
        self.keep(self.most_in_use / 4 + (self.most_in_use - self.in_use) + 8 * HUGE_PAGE);
        Ok(mapping)
    }

    fn give_back(&mut self, mapping: MmapMut) {
        self.in_use -= mapping.len();
        self.idle.push(mapping);
        self.keep(MOST_KEPT.0);
    }

    fn keep(&mut self, bytes: usize) {
        while self.idle.len() > MOST_KEPT.1
            || self.idle.iter().map(|idle| idle.len()).sum::<usize>() > bytes
        {
            self.idle.remove(0);
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Owner::Pool(mapping) = &mut self.owner
            && let Some(mapping) = mapping.take()
        {
            Pool::lock().give_back(mapping);
        }
    }
}
