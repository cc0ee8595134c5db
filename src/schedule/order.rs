//! The order in which a plan's jobs run.

use smallvec::SmallVec;

use super::Job;

/// The jobs in their order, except that each waits for those that write what it reads. An update also waits for
/// the other readers of its array where it can, so that it need not copy.
pub fn in_order(jobs: Vec<Job>, slots: usize) -> Vec<Job> {
    let mut writers: Vec<SmallVec<[usize; 1]>> = vec![SmallVec::new(); slots];
    let mut readers = writers.clone();
    for (number, job) in jobs.iter().enumerate() {
        job.writes.iter().for_each(|&slot| writers[slot].push(number));
        job.reads.iter().for_each(|&slot| readers[slot].push(number));
    }
    let mut before: Vec<SmallVec<[usize; 4]>> = jobs
        .iter()
        .map(|job| job.reads.iter().flat_map(|&slot| &writers[slot]).copied().rev().collect())
        .collect();
    for (number, slot) in jobs.iter().enumerate().filter_map(|(k, job)| Some((k, job.updates()?))) {
        for &reader in &readers[slot] {
            if !waits_for(&before, reader, number) {
                before[number].push(reader);
            }
        }
    }

    let mut pending: Vec<usize> = (0..jobs.len()).rev().collect();
    let mut waiting: Vec<Option<Job>> = jobs.into_iter().map(Some).collect();
    let mut ordered = Vec::with_capacity(waiting.len());
    while let Some(&number) = pending.last() {
        match before[number].pop() {
            Some(earlier) => pending.extend(waiting[earlier].is_some().then_some(earlier)),
            None => ordered.extend(pending.pop().and_then(|number| waiting[number].take())),
        }
    }
    ordered
}

/// Whether `job` is `other`, or cannot run until that has. It is taken to be so if finding out takes too long.
fn waits_for(before: &[SmallVec<[usize; 4]>], job: usize, other: usize) -> bool {
    const MOST_LOOKED_AT: usize = 256;
    let (mut seen, mut next) = (vec![job], 0);
    while let Some(&job) = seen.get(next).filter(|_| seen.len() <= MOST_LOOKED_AT) {
        for &earlier in &before[job] {
            seen.extend((!seen.contains(&earlier)).then_some(earlier));
        }
        next += 1;
    }
    seen.len() > MOST_LOOKED_AT || seen.contains(&other)
}
