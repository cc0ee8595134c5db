//! Arrow IPC and Parquet: a table of numbers, or the triplets of a sparse matrix.

mod batches;
mod columns;
mod write;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};

use self::batches::Table;
pub use self::columns::TripletColumns;
use self::columns::{element_of, has_decimals_past_i64, numbers};
pub use self::write::write;
use super::triplets::{self, Columns};
use super::{Content, Format, Origin, Request, malformed, recorded_type};
use crate::array::Array;
use crate::diagnostic::{Result, excerpt};
use crate::kernels::ElementType::{self, *};
use crate::sparse::{Batches, TripletSource, TripletStream};
use crate::syntax::Type;

/// The key in a schema's metadata under which dimstack records the type.
const KEY: &str = "dimstack";
/// Triplets in a file up to this long are read at once.
const SMALL_FILE: u64 = 1 << 18;

pub fn read(
    origin: Origin,
    format: Format,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Content> {
    let length = if let Origin::File(file) = &origin { Some(file.length()) } else { None };
    let table = Table::open(origin, format)?;
    let schema = table.schema.clone();
    let recorded =
        schema.metadata().get(KEY).and_then(|recorded| recorded_type(&format!("{KEY} {recorded}")));
    let indexes = pandas_indexes(&schema);
    // Other programs drop pandas' metadata, and keep its name for an index that had none.
    let is_index = |name: &str| {
        indexes.iter().any(|index| index == name) || name.starts_with("__index_level_")
    };
    let names: Vec<(usize, &str)> =
        schema.fields().iter().map(|field| &**field.name()).enumerate().collect();
    let (index, named): (Vec<_>, Vec<_>) = names.iter().partition(|name| is_index(name.1));

    if let Some(columns) = Columns::find(&named).filter(|_| request.pick.is_none()) {
        let mut reader = TripletColumns::new(&schema, columns, [0; 2])?;
        let extent = || {
            table.batches(false, Some(&columns.positions[..2]))?.try_fold(None, |extent, batch| {
                Ok(triplets::extend(extent, reader.ids_of(&batch?)?.each_ref()))
            })
        };
        reader.ids = columns.ids(request, recorded.as_ref(), extent, notes)?;
        reader.element = request.element().unwrap_or(reader.element);
        let (shape, element, base) = (reader.ids.shape, reader.element, reader.ids.base);
        let may_sort = length.is_some() || format == Format::Parquet;
        let stream = TripletStream {
            source: Arc::new(TripletTable { table, reader }),
            shape,
            element,
            may_sort,
            base,
            name: None,
        };
        return Ok(match length {
            Some(..=SMALL_FILE) if !request.header_only => {
                stream.load_within(&|_| Ok(()), true, request.threads)?.into()
            }
            _ => TripletStream { name: Some(request.name.clone()), ..stream }.into(),
        });
    }

    let title = |&(_, name): &(usize, &str)| format!("column `{}`", excerpt(name));
    let positions = match &request.pick {
        Some(pick) => super::pick_columns(
            pick,
            Some(&names.iter().map(|name| name.1).collect::<Vec<_>>()),
            names.len(),
        )?,
        None => {
            let (text, numeric): (Vec<_>, Vec<_>) = named.iter().partition(|name| {
                let field = schema.field(name.0);
                is_text(field.data_type()) || field.extension_type_name() == Some("pandas.period")
            });
            let index = index.iter().map(|name| format!("{}, which is an index", title(name)));
            notes.extend(super::left_out_note(
                index
                    .chain(
                        text.iter()
                            .map(|name| format!("{}, which holds text or dates", title(name))),
                    )
                    .collect(),
            ));
            numeric.iter().map(|name| name.0).collect()
        }
    };
    let mut types = positions
        .iter()
        .map(|&position| element_of(schema.field(position)))
        .collect::<Result<Vec<_>>>()?;
    // A row is held twice: in its batch, and in the array that the batches become.
    let widest = types.iter().map(|element| element.size()).max().unwrap_or(0);
    let row = types.iter().map(|element| element.size() + widest).sum::<usize>() as f64;
    let (mut batches, mut rows) = (Vec::new(), 0);
    for batch in table.batches(true, Some(&positions))? {
        rows += batches.push_mut(batch?).num_rows();
        request.budget.afford(rows as f64 * row)?;
    }
    for (k, element) in types.iter_mut().enumerate() {
        if batches.iter().any(|batch| has_decimals_past_i64(batch.column(k))) {
            *element = F64;
        }
    }
    let names: Vec<&str> = positions.iter().map(|&position| names[position].1).collect();
    matrix(&batches, &names, &types, recorded.filter(|_| request.pick.is_none()), request)
        .map(Content::from)
}

/// The columns that pandas saved for its index.
fn pandas_indexes(schema: &Schema) -> Vec<String> {
    let metadata: Option<serde_json::Value> =
        schema.metadata().get("pandas").and_then(|json| serde_json::from_str(json).ok());
    let columns = metadata
        .as_ref()
        .and_then(|metadata| metadata["index_columns"].as_array())
        .into_iter()
        .flatten();
    columns.filter_map(|column| column.as_str().map(str::to_owned)).collect()
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        DataType::Utf8
        | DataType::LargeUtf8
        | DataType::Utf8View
        | DataType::Binary
        | DataType::LargeBinary
        | DataType::FixedSizeBinary(_)
        | DataType::BinaryView => true,
        other => other.is_temporal(),
    }
}

/// The batches, which hold just the wanted columns, as one array.
fn matrix(
    batches: &[RecordBatch],
    names: &[&str],
    types: &[ElementType],
    recorded: Option<Type>,
    request: &Request,
) -> Result<Array> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    // Another program may have kept the metadata and changed the table.
    let recorded = recorded
        .and_then(|recorded| Some((recorded.element, recorded.shape()?)))
        .filter(|(element, shape)| {
            types.iter().all(|&own| own == element.part())
                && write::table_shape(*element, shape) == Some([rows, names.len()])
        });
    if names.is_empty() && recorded.is_none() {
        return Err(malformed("no column holds numbers"));
    }
    let has_nulls =
        batches.iter().flat_map(RecordBatch::columns).any(|column| column.logical_null_count() > 0);
    let element = match (&recorded, request.element()) {
        (Some((element, _)), wanted)
            if wanted.is_none_or(|wanted| wanted == *element) && !has_nulls =>
        {
            element.part()
        }
        (_, Some(declared)) => declared,
        _ if has_nulls || !types.iter().all(|own| own.is_whole()) => F64,
        _ if types.iter().all(|&own| own == Bool) => Bool,
        _ if types.contains(&U64) && types.iter().all(|own| !own.is_signed()) => U64,
        _ => I64,
    };
    let mut by_columns = Array::blank(element, &[names.len(), rows])?;
    let columns =
        by_columns.storage_mut::<u8>().chunks_mut((rows * element.size()).max(1)).enumerate();
    request.threads.for_work(rows * names.len()).try_each(
        columns,
        || (),
        |(), (k, mut rest)| {
            batches.iter().try_for_each(|batch| {
                let values = numbers(batch.column(k), element).map_err(|error| {
                    error.within(format_args!("column `{}`", excerpt(names[k])))
                })?;
                rest.split_off_mut(..values.bytes().len())
                    .unwrap_or_default()
                    .copy_from_slice(values.bytes());
                Ok::<_, crate::diagnostic::Error>(())
            })
        },
    )?;
    let table = by_columns.permute([1, 0])?.into_original();
    match recorded {
        Some((own, shape)) if own.is_complex() && own.part() == element => {
            table.reinterpreted(own, &shape)
        }
        Some((own, shape)) if !own.is_complex() && shape != table.shape() => {
            Ok(table.to_row_major()?.reshaped(&shape))
        }
        _ => request.settled(table),
    }
}

struct TripletTable {
    table: Table,
    reader: TripletColumns,
}

impl TripletSource for TripletTable {
    fn batches(&self, last: bool) -> Result<Batches> {
        Ok(self.reader.clone().triplets(self.table.batches(last, Some(&self.reader.positions()))?))
    }
}
