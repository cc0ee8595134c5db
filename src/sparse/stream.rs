//! Sparse matrices that arrive as batches of triplets, and are used a block of rows at a time.

use std::fmt;
use std::sync::Arc;

use super::{Coo, Triplets};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads};

/// One pass over a stream. Coordinates are `i64`, from 0.
pub type Batches = Box<dyn Iterator<Item = Result<Triplets>> + Send>;

/// Where batches come from.
pub trait TripletSource: Send + Sync {
    /// Starts a pass. After the `last` one, no other is asked for.
    fn batches(&self, last: bool) -> Result<Batches>;
}

/// A sparse matrix that has not been read yet.
#[derive(Clone)]
pub struct TripletStream {
    pub(crate) source: Arc<dyn TripletSource>,
    pub(crate) shape: [usize; 2],
    pub(crate) element: ElementType,
    /// Whether disorder is put right by reading all of it, as it is for a file. For a pipe it is an error.
    pub(crate) may_sort: bool,
    /// What its ids count from, and its name, for messages.
    pub(crate) base: i64,
    pub(crate) name: Option<Arc<str>>,
}

impl fmt::Debug for TripletStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TripletStream")
            .field("element", &self.element)
            .field("shape", &self.shape)
            .finish()
    }
}

impl TripletStream {
    /// Reads the whole matrix, in any order.
    pub fn load(&self) -> Result<Coo> {
        self.load_within(&|_| Ok(()), true, Threads::new(None))
    }

    /// `afford` is told the bytes that are needed as they grow. After the `last` reading, no other is asked for.
    pub(crate) fn load_within(
        &self,
        afford: &dyn Fn(f64) -> Result<()>,
        last: bool,
        threads: Threads,
    ) -> Result<Coo> {
        let (mut parts, mut entries) = (Vec::new(), 0);
        for batch in self.source.batches(last).map_err(|error| self.named(error))? {
            entries += parts.push_mut(batch.map_err(|error| self.named(error))?).len();
            afford(entries as f64 * Self::bytes_per_entry(self.element))?;
        }
        let all = Triplets::joined(&parts, self.element)?;
        drop(parts);
        all.build(self.shape, threads).map_err(|error| self.named(error))
    }

    /// What an entry costs while it is read and sorted.
    pub(crate) fn bytes_per_entry(element: ElementType) -> f64 {
        2.0 * (16 + element.size()) as f64
    }

    fn named(&self, error: Error) -> Error {
        self.name.iter().fold(error, Error::within)
    }

    pub(crate) fn reader(&self, last: bool) -> Result<RowReader> {
        let batches = self.source.batches(last).map_err(|error| self.named(error))?;
        Ok(RowReader {
            stream: self.clone(),
            batches: batches.fuse(),
            held: Vec::new(),
            seen: (0, 0),
            next_row: 0,
            is_sorted: true,
        })
    }
}

/// Cuts a stream that is sorted by row into blocks of whole rows. Where the cuts fall does not depend
/// on where the batches' edges do.
pub struct RowReader {
    stream: TripletStream,
    batches: std::iter::Fuse<Batches>,
    held: Vec<Triplets>,
    /// The number of batches so far, and the last row in them.
    seen: (usize, i64),
    next_row: usize,
    is_sorted: bool,
}

impl RowReader {
    /// Reads one more batch, unless there is none or it is out of order.
    fn pull(&mut self) -> Result<bool> {
        let Some(batch) = self.batches.next().transpose()? else { return Ok(false) };
        self.seen.0 += 1;
        let (rows, base) = (batch.rows.values::<i64>(), self.stream.base);
        let mut before = self.seen.1;
        if let Some(row) = rows.iter().find(|&&row| {
            row < before || {
                before = row;
                false
            }
        }) {
            self.is_sorted = false;
            if self.stream.may_sort {
                return Ok(false);
            }
            let message = format!(
                "batch {} is not sorted by row: row {} comes after row {}",
                self.seen.0,
                row + base,
                before + base
            );
            return Err(Error::new(Code::Unsorted, message)
                .help("sort the triplets by row, or save them to a file first"));
        }
        self.seen.1 = before;
        self.held.push(batch);
        Ok(true)
    }

    /// The next rows, with about `entries` entries, and the first row after them. `None` means that the stream
    /// is out of order, and is one that may be sorted. For any other that is an error.
    pub fn next_block(&mut self, entries: usize, threads: Threads) -> Result<Option<(Coo, usize)>> {
        let block = self.cut(entries, threads).map_err(|error| self.stream.named(error))?;
        Ok(self.is_sorted.then_some(block))
    }

    fn cut(&mut self, entries: usize, threads: Threads) -> Result<(Coo, usize)> {
        let (mut count, mut last_row) = (0, None);
        // The row of the last wanted entry is whole once a later row has been seen.
        let mut k = 0;
        while (last_row.is_none() || last_row == Some(self.seen.1))
            && (k < self.held.len() || self.pull()?)
        {
            last_row = last_row
                .or_else(|| self.held[k].rows.values::<i64>().get(entries - count).copied());
            (count, k) = ((count + self.held[k].len()).min(entries), k + 1);
        }
        let end = last_row
            .filter(|&row| row < self.seen.1)
            .map_or(self.stream.shape[0], |row| row as usize + 1);
        let mut taken = Vec::new();
        for batch in &mut self.held {
            let cut = batch.rows.values::<i64>().partition_point(|&row| row < end as i64);
            taken.push(batch.part(0..cut));
            *batch = batch.part(cut..batch.len());
        }
        self.held.retain(|batch| batch.len() > 0);
        let mut block = Triplets::joined(&taken, self.stream.element)?;
        drop(taken);
        let start = std::mem::replace(&mut self.next_row, end);
        block.rows.storage_mut::<i64>().iter_mut().for_each(|row| *row -= start as i64);
        Ok((block.build([end - start, self.stream.shape[1]], threads)?, end))
    }
}
