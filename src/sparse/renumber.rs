//! Turns sorted batches that come in any order into a sorted stream, by giving their rows new numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::{Batches, TripletSource, TripletStream, Triplets};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, lock};

/// The new number of each row, where that is recorded.
pub type Numbers = Arc<Mutex<Vec<Option<i64>>>>;

/// The stream whose rows are numbered in the order in which they become whole. Messages count ids from `base`.
pub fn renumber(
    batches: Batches,
    shape: [usize; 2],
    (element, base): (ElementType, i64),
    records: bool,
) -> (TripletStream, Numbers) {
    let numbers = Numbers::new(Mutex::new(vec![None; if records { shape[0] } else { 0 }]));
    let rows = WholeRows {
        batches: batches.fuse(),
        base,
        element,
        seen: BTreeSet::new(),
        edges: BTreeMap::new(),
        numbered: 0,
        numbers: numbers.clone(),
    };
    let source = Arc::new(Once(Mutex::new(Some(Box::new(rows)))));
    (TripletStream { source, shape, element, may_sort: false, base, name: None }, numbers)
}

struct Once(Mutex<Option<Batches>>);

impl TripletSource for Once {
    fn batches(&self, _: bool) -> Result<Batches> {
        lock(&self.0)
            .take()
            .ok_or_else(|| Error::new(Code::Io, "the batches can be read only once"))
    }
}

/// Passes on the rows inside each batch. Those at its edges may go on in another, so they wait.
struct WholeRows {
    batches: std::iter::Fuse<Batches>,
    base: i64,
    element: ElementType,
    /// The first and last row of each batch, and its number.
    seen: BTreeSet<(i64, i64, usize)>,
    edges: BTreeMap<i64, Vec<Triplets>>,
    numbered: i64,
    numbers: Numbers,
}

impl WholeRows {
    fn check(&mut self, rows: &[i64], (first, last): (i64, i64)) -> Result<()> {
        let (number, base) = (self.seen.len() + 1, self.base);
        let unsorted = |message: String| {
            Err(Error::new(Code::Unsorted, message).help("sort the triplets by row"))
        };
        if let Some(pair) = rows.windows(2).find(|pair| pair[0] > pair[1]) {
            return unsorted(format!(
                "batch {number} is not sorted by row: row {} comes after row {}",
                pair[1] + base,
                pair[0] + base
            ));
        }
        let own = (first, last, number);
        let neighbours = [self.seen.range(..own).next_back(), self.seen.range(own..).next()];
        if let Some(other) =
            neighbours.into_iter().flatten().find(|other| other.0 < last && first < other.1)
        {
            let rows = |(first, last, number): (i64, i64, usize)| {
                format!("batch {number} has rows {} to {}", first + base, last + base)
            };
            return unsorted(format!(
                "{}, and {}: they may share only a row at the edge of both",
                rows(own),
                rows(*other)
            ));
        }
        self.seen.insert(own);
        Ok(())
    }

    fn inside(&mut self, batch: &Triplets) -> Result<Triplets> {
        let rows = batch.rows.values::<i64>();
        let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else {
            return Ok(batch.clone());
        };
        self.check(rows, (first, last))?;
        let start = rows.partition_point(|&row| row == first);
        let end = rows.partition_point(|&row| row < last).max(start);
        // An edge is copied, so that it does not keep its whole batch alive.
        self.edges
            .entry(first)
            .or_default()
            .push(Triplets::joined(&[batch.part(0..start)], self.element)?);
        self.edges
            .entry(last)
            .or_default()
            .push(Triplets::joined(&[batch.part(end..rows.len())], self.element)?);
        Ok(self.renumber(batch.part(start..end)))
    }

    fn renumber(&mut self, whole: Triplets) -> Triplets {
        let mut numbers = lock(&self.numbers);
        let mut rows = Vec::with_capacity(whole.len());
        for row in whole.rows.values::<i64>().chunk_by(|a, b| a == b) {
            numbers
                .get_mut(row[0] as usize)
                .into_iter()
                .for_each(|number| *number = Some(self.numbered));
            rows.resize(rows.len() + row.len(), self.numbered);
            self.numbered += 1;
        }
        Triplets { rows: rows.into(), ..whole }
    }
}

impl Iterator for WholeRows {
    type Item = Result<Triplets>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.batches.next() {
            Some(batch) => batch.and_then(|batch| self.inside(&batch)),
            None => Triplets::joined(&self.edges.pop_first()?.1, self.element)
                .map(|row| self.renumber(row)),
        })
    }
}
