//! Writes a dense array as a table, and a sparse matrix as triplets. The metadata holds its type.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchOptions};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::KEY;
use super::columns::for_primitive;
use crate::array::Array;
use crate::diagnostic::Result;
use crate::formats::{Format, Medium, malformed, triplets};
use crate::kernels::{ElementType, Threads};
use crate::value::Value;

/// The elements in one batch, about.
const BATCH: usize = 1 << 20;
const SHORTEST_FOR_DICTIONARY: usize = 1 << 13;
const MOST_COLUMNS: usize = 1 << 20;

/// The rows and columns that an array is written as: its last dimension is the columns, unless it is a
/// vector. A complex number takes two.
pub fn table_shape(element: ElementType, shape: &[usize]) -> Option<[usize; 2]> {
    let (outer, last) = shape.split_at(if shape.len() < 2 { shape.len() } else { shape.len() - 1 });
    let columns =
        last.first().copied().unwrap_or(1).checked_mul(1 + usize::from(element.is_complex()))?;
    Some([
        outer
            .iter()
            .try_fold(usize::from(columns > 0), |rows, &length| rows.checked_mul(length))?,
        columns,
    ])
}

fn column(vector: &Array) -> Result<ArrayRef> {
    Ok(match vector.element() {
        ElementType::Bool => Arc::new(BooleanArray::from(vector.to_vec::<bool>()?)),
        element => {
            for_primitive!(element, A, T => Arc::new(PrimitiveArray::<A>::new(vector.to_vec::<T>()?.into(), None)))
        }
    })
}

/// The columns' names, and each column as a vector.
fn columns(value: &Value) -> Result<(Vec<String>, Vec<Array>)> {
    if let Value::Sparse(matrix) = value {
        if matrix.element().is_complex() {
            return Err(malformed("Arrow has no complex numbers for the values of triplets")
                .help("write `.npz` or `.mtx`"));
        }
        let from_one = |coordinates: &Array| {
            Ok(Array::vector(
                coordinates
                    .converted(ElementType::I64)?
                    .values::<i64>()
                    .iter()
                    .map(|id| id + 1)
                    .collect(),
            ))
        };
        let ids: [Result<Array>; 2] =
            [&matrix.pattern.row_of_each(Threads::ONE)?, &matrix.pattern.columns].map(from_one);
        return Ok((
            triplets::NAMES.map(str::to_owned).into(),
            ids.into_iter().chain([Ok(matrix.values.clone())]).collect::<Result<_>>()?,
        ));
    }
    let shape =
        table_shape(value.element(), value.shape()).filter(|shape| shape[1] <= MOST_COLUMNS);
    let shape = shape.ok_or_else(|| {
        malformed(format!(
            "{} needs more than the {MOST_COLUMNS} columns that a table may have",
            value.ty()
        ))
        .help("`SWAP` the result, or write `.npy`")
    })?;
    let table = value.to_array()?.as_pairs()?.to_row_major()?.reshaped(&shape);
    Ok((
        (0..shape[1]).map(|k| k.to_string()).collect(),
        (0..shape[1]).map(|k| table.project(1, k)).collect::<Result<_>>()?,
    ))
}

pub fn write(
    out: &mut (dyn Write + Send),
    format: Format,
    medium: Medium,
    value: &Value,
) -> Result<()> {
    let (names, vectors) = columns(value)?;
    let rows = vectors.first().map_or(0, Array::len);
    let part = |range: std::ops::Range<usize>| {
        vectors
            .iter()
            .map(|vector| column(&vector.subset(0, range.clone(), 1)?.to_row_major()?))
            .collect::<Result<Vec<_>>>()
    };
    let fields: Vec<Field> = names
        .iter()
        .zip(part(0..0)?)
        .map(|(name, column)| Field::new(name, column.data_type().clone(), false))
        .collect();
    let schema = Arc::new(Schema::new(fields).with_metadata(std::collections::HashMap::from([(
        KEY.to_owned(),
        value.ty().to_string(),
    )])));
    let per_batch = (BATCH / vectors.len().max(1)).max(1024);
    let mut batches = (0..rows).step_by(per_batch).map(|first| {
        let range = first..rows.min(first + per_batch);
        let options = RecordBatchOptions::new().with_row_count(Some(range.len()));
        Result::<_>::Ok(RecordBatch::try_new_with_options(schema.clone(), part(range)?, &options)?)
    });
    macro_rules! write_with {
        ($writer:expr, $finish:ident) => {{
            let mut writer = $writer?;
            batches.try_for_each(|batch| Result::<()>::Ok(writer.write(&batch?)?))?;
            writer.$finish()?;
        }};
    }
    if format == Format::Parquet {
        let is_gzip = medium == Medium::GzipFile;
        let codec =
            if is_gzip { Compression::GZIP(Default::default()) } else { Compression::SNAPPY };
        // Each column's dictionary starts at tens of kilobytes, which only a long column repays.
        let has_dictionaries = rows >= SHORTEST_FOR_DICTIONARY;
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_dictionary_enabled(has_dictionaries)
            .build();
        write_with!(ArrowWriter::try_new(out, schema.clone(), Some(properties)), close);
    } else if medium == Medium::Stream {
        write_with!(StreamWriter::try_new(out, &schema), finish);
    } else {
        write_with!(FileWriter::try_new(out, &schema), finish);
    }
    Ok(())
}
