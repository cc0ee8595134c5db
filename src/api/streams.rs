//! Gram matrices and projections of triplets that arrive as Arrow record batches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatchReader;

use super::{Input, Options, Program};
use crate::array::Array;
use crate::diagnostic::{Code, Error, Result};
use crate::formats::columnar::TripletColumns;
use crate::kernels::ElementType;
use crate::sparse::{Batches, TripletSource, TripletStream, Triplets};

/// `AᵀA` and the column sums of the matrix `A` with this many columns, in one pass.
///
/// The batches have the columns `row_id, col_id, value`, counted from 1, or `row, col, value`, counted
/// from 0. Each must be sorted by row. They may come in any order, but two may share only a row at the
/// edge of both. Anything else is an error. Repeated coordinates are added first.
///
/// The cost is Σ nnz(row)², and memory follows the batches and the result, not the number of rows.
pub fn gram_stream(
    batches: impl RecordBatchReader + Send + 'static,
    features: usize,
    options: &Options,
) -> Result<(Array, Array)> {
    let (stream, _) = renumbered(batches, [i64::MAX as usize, features], false)?;
    let results = Program::parse_named("gram_stream", "AS a :gram OUT gram a :sum OUT sums")?
        .run_with(options, [("a", stream)])?;
    let mut arrays = results.iter().map(|(_, value)| value.to_array());
    Ok((arrays.next().expect("the first result")?, arrays.next().expect("the second result")?))
}

/// `A V` for the matrix `A` with this many rows, in one pass. The batches are as for [`gram_stream`].
pub fn project_stream(
    batches: impl RecordBatchReader + Send + 'static,
    rows: usize,
    vectors: &Array,
    options: &Options,
) -> Result<Array> {
    let (stream, numbers) =
        renumbered(batches, [rows, vectors.shape().first().copied().unwrap_or(0)], true)?;
    let product = Program::parse_named("project_stream", ":matmul(v)")?
        .run_with(options, [("a", Input::from(stream)), ("v", vectors.into())])?;
    // A row without entries takes a number that none was given, whose product is zero.
    let numbers = numbers
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .iter()
        .map(|number| number.unwrap_or(rows as i64 - 1))
        .collect();
    Program::parse(":at(numbers)")?
        .run_with(options, [("x", product.into_array()?), ("numbers", Array::vector(numbers))])?
        .into_array()
}

/// The new number of each row, where that is recorded.
type Numbers = Arc<Mutex<Vec<Option<i64>>>>;

/// The batches as a stream whose rows are numbered in the order in which they become whole.
fn renumbered(
    batches: impl RecordBatchReader + Send + 'static,
    shape: [usize; 2],
    records: bool,
) -> Result<(TripletStream, Numbers)> {
    let columns = TripletColumns::of_schema(&batches.schema(), shape)?;
    let (positions, element, base) = (columns.positions(), columns.element, columns.ids.base);
    let batches = columns.triplets(batches.map(move |batch| Ok(batch?.project(&positions)?)));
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
    Ok((TripletStream { source, shape, element, may_sort: false, base, name: None }, numbers))
}

struct Once(Mutex<Option<Batches>>);

impl TripletSource for Once {
    fn batches(&self, _: bool) -> Result<Batches> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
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
        let mut numbers = self.numbers.lock().unwrap_or_else(PoisonError::into_inner);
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
