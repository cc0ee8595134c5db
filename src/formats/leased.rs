//! Maps part of a file into memory, which saves copying it.
//!
//! A mapping alone is not safe: another process could change the bytes under it, or cut the file short and
//! so crash this one. Linux's read leases make such a process wait until the mapping is gone.

use std::fs::File;
use std::os::fd::AsRawFd;

use memmap2::{Advice, MmapOptions};

use super::origin::PIECE;
use crate::array::{Array, Buffer, Layout, Order};
use crate::kernels::{ElementType, Threads};

/// Missing from the `libc` crate. See `fcntl(2)`.
const F_SETSIG: libc::c_int = 10;

/// What one page table maps. Threads that fill the same one wait for each other.
const TABLE: usize = 2 << 20;

/// The file, opened again under a lease that lasts as long as that and any mapping of it. There is none if it
/// belongs to someone else or is open for writing, or if its file system has no leases.
pub fn lease(file: &File) -> Option<File> {
    let own = File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    // SAFETY: the descriptor is open, and both commands take an integer. A waiting writer is announced
    // by a signal, and `SIGURG` is one that is ignored by default.
    let is_leased = unsafe {
        libc::fcntl(own.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(own.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    is_leased.then_some(own)
}

/// The row-major array at `offset` as a private mapping, which must be dropped soon, because writers wait for it.
/// There is none if it is small, if the file is too short, or without a [`lease`].
pub fn map(
    file: &File,
    offset: u64,
    element: ElementType,
    shape: &[usize],
    threads: Threads,
) -> Option<Array> {
    let layout = Layout::checked(shape, Order::RowMajor).ok()?;
    let length = layout.len() * element.size();
    if length < PIECE || !offset.is_multiple_of(element.size() as u64) {
        return None;
    }
    let own = lease(file)
        .filter(|own| own.metadata().is_ok_and(|now| now.len() >= offset + length as u64))?;
    // SAFETY: the bytes exist, and under the lease nobody can write to the file or shorten it. The kernel
    // keeps a writer waiting for 45 seconds, and the callers hold the bytes for a small part of that.
    let mapping = unsafe { MmapOptions::new().offset(offset).len(length).map_copy(&own) }.ok()?;
    // A disk's fault shows here as an error, and not later as a signal.
    let populate = |(): &mut (), start: usize| {
        mapping.advise_range(Advice::PopulateRead, start, (2 * TABLE).min(length - start))
    };
    threads.try_each((0..length).step_by(2 * TABLE), || (), populate).ok()?;
    Some(Array::from_parts(Buffer::from_mapping(mapping), element, layout))
}
