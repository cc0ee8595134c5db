//! Gram matrices and projections of triplets that arrive as Arrow record batches.

use arrow_array::RecordBatchReader;

use super::{Input, Options, Program};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::formats::columnar::TripletColumns;
use crate::kernels::lock;
use crate::sparse::{Numbers, TripletStream, renumber};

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
    let numbers = lock(&numbers).iter().map(|number| number.unwrap_or(rows as i64 - 1)).collect();
    Program::parse(":at(numbers)")?
        .run_with(options, [("x", product.into_array()?), ("numbers", Array::vector(numbers))])?
        .into_array()
}

/// The batches as a stream whose rows are numbered in the order in which they become whole.
fn renumbered(
    batches: impl RecordBatchReader + Send + 'static,
    shape: [usize; 2],
    records: bool,
) -> Result<(TripletStream, Numbers)> {
    let columns = TripletColumns::of_schema(&batches.schema(), shape)?;
    let (positions, element, base) = (columns.positions(), columns.element, columns.ids.base);
    let batches = columns.triplets(batches.map(move |batch| Ok(batch?.project(&positions)?)));
    Ok(renumber(batches, shape, (element, base), records))
}
