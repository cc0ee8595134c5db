//! Arrow's columns as vectors of numbers.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
};
use arrow_array::{Array as _, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};

use crate::array::Array;
use crate::diagnostic::{Result, excerpt};
use crate::formats::lines::read_word;
use crate::formats::malformed;
use crate::formats::triplets::{Columns, Ids};
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Number, Scalar};
use crate::sparse::{Batches, Triplets};

/// Evaluates `$body` for a real type but `bool`, with `$A` as Arrow's and `$T` as Rust's.
macro_rules! for_primitive {
    ($element:expr, $A:ident, $T:ident => $body:expr) => {
        for_primitive!($element, $A, $T => $body, I8 Int8Type, I16 Int16Type, I32 Int32Type, I64 Int64Type, U8 UInt8Type,
            U16 UInt16Type, U32 UInt32Type, U64 UInt64Type, F16 Float16Type, F32 Float32Type, F64 Float64Type)
    };
    ($element:expr, $A:ident, $T:ident => $body:expr, $($variant:ident $arrow:ident),*) => {
        match $element {
            $($crate::kernels::ElementType::$variant => {
                type $A = arrow_array::types::$arrow;
                #[allow(dead_code)]
                type $T = <$A as arrow_array::ArrowPrimitiveType>::Native;
                $body
            })*
            other @ (ElementType::Bool | ElementType::BF16 | ElementType::C64 | ElementType::C128) => unreachable!("Arrow has no primitive for {other}"),
        }
    };
}

pub(super) use for_primitive;

fn stored_type(data_type: &DataType) -> Option<ElementType> {
    let is_it = |&element: &ElementType| for_primitive!(element, A, T => *data_type == <A as arrow_array::ArrowPrimitiveType>::DATA_TYPE);
    match data_type {
        DataType::Boolean => Some(Bool),
        DataType::Null => Some(F64),
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => Some(if *scale <= 0 { I64 } else { F64 }),
        DataType::Dictionary(_, values) => stored_type(values),
        _ => ElementType::all_portable()
            .filter(|element| element.is_integer() || element.is_float())
            .find(is_it),
    }
}

pub fn element_of(field: &Field) -> Result<ElementType> {
    let refuse = || {
        malformed(format!(
            "column `{}` holds {}, not numbers",
            excerpt(field.name()),
            excerpt(&field.data_type().to_string())
        ))
        .help("`FILE#a,b` reads only some columns")
    };
    stored_type(field.data_type()).ok_or_else(refuse)
}

/// Decimals as `element`: exactly if that is an integer type, and otherwise by way of their text, which rounds
/// just once. A null gives 0.
fn decimals<T: DecimalType<Native: Display>>(
    column: &ArrayRef,
    scale: i8,
    element: ElementType,
) -> Result<Array> {
    let mut values = Array::blank(element, &[column.len()])?;
    let slots = values.storage_mut::<u8>().chunks_mut(element.size());
    let zeros = "0".repeat(scale.unsigned_abs().into());
    for (slot, digits) in slots.zip(column.as_primitive::<T>()) {
        let digits = digits.unwrap_or_default();
        let scientific = || format!("{digits}e{}", -i32::from(scale));
        let text = match element.is_whole() {
            false => Some(scientific()),
            true if scale <= 0 => Some(format!("{digits}{zeros}")),
            true if digits == Default::default() => Some("0".into()),
            true => digits.to_string().strip_suffix(&zeros).map(str::to_owned),
        };
        if !text.is_some_and(|text| read_word(text.as_bytes(), element, slot)) {
            return Err(malformed(format!("{} is not a valid {element}", scientific())));
        }
    }
    Ok(values)
}

/// Whether a column holds whole decimals, of which some are too long for `i64`.
pub fn has_decimals_past_i64(column: &ArrayRef) -> bool {
    let column = column.as_any_dictionary_opt().map_or(column, |dictionary| dictionary.values());
    column.data_type().is_decimal()
        && stored_type(column.data_type()) == Some(I64)
        && column.null_count() == 0
        && numbers(column, I64).is_err()
}

/// A column as a vector of `element`. A null is NaN, and an error where there is no NaN.
pub fn numbers(column: &ArrayRef, element: ElementType) -> Result<Array> {
    let own = match column.data_type() {
        DataType::Boolean => Array::vector(column.as_boolean().values().iter().collect()),
        DataType::Null => Array::zeros(F64, [column.len()])?,
        DataType::Decimal32(_, scale) => decimals::<Decimal32Type>(column, *scale, element)?,
        DataType::Decimal64(_, scale) => decimals::<Decimal64Type>(column, *scale, element)?,
        DataType::Decimal128(_, scale) => decimals::<Decimal128Type>(column, *scale, element)?,
        DataType::Decimal256(_, scale) => decimals::<Decimal256Type>(column, *scale, element)?,
        DataType::Dictionary(..) if column.as_any_dictionary().values().is_empty() => {
            Array::zeros(F64, [column.len()])?
        }
        DataType::Dictionary(..) => {
            let dictionary = column.as_any_dictionary();
            let keys: Vec<i64> =
                dictionary.normalized_keys().into_iter().map(|key| key as i64).collect();
            numbers(dictionary.values(), element)?.picked(&keys)?
        }
        other => {
            let own = stored_type(other).ok_or_else(|| {
                malformed(format!("a batch holds {other}, and its schema does not"))
            })?;
            let mut values = Array::blank(own, &[column.len()])?;
            for_primitive!(own, A, T => values.storage_mut::<T>().copy_from_slice(column.as_primitive::<A>().values()));
            values
        }
    };
    let Some(nulls) = column.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return own.converted(element);
    };
    let nan = Scalar::new(element, Number::Float(f64::NAN))
        .ok_or_else(|| malformed(format!("it has a null, which is not a valid {element}")))?;
    let mut values = own.converted(element)?;
    drop(own);
    let slots = values.storage_mut::<u8>().chunks_mut(element.size()).zip(nulls.iter());
    slots.filter(|(_, is_valid)| !is_valid).for_each(|(slot, _)| slot.copy_from_slice(nan.bytes()));
    Ok(values)
}

/// Turns batches of the row, column and value columns, in that order, into triplets.
#[derive(Clone)]
pub struct TripletColumns {
    columns: Columns,
    pub ids: Ids,
    pub element: ElementType,
}

impl TripletColumns {
    pub(super) fn new(schema: &Schema, columns: Columns, shape: [usize; 2]) -> Result<Self> {
        let [_, _, element] = columns.positions.map(|position| element_of(schema.field(position)));
        Ok(Self { columns, ids: columns.as_named(shape), element: element? })
    }

    /// For a schema that must be that of triplets, whose ids count as their names say.
    pub fn of_schema(schema: &Schema, shape: [usize; 2]) -> Result<Self> {
        let names: Vec<(usize, &str)> =
            schema.fields().iter().map(|field| &**field.name()).enumerate().collect();
        let columns = Columns::find(&names).ok_or_else(|| {
            malformed("the columns are neither `row_id, col_id, value` nor `row, col, value`")
        })?;
        Self::new(schema, columns, shape)
    }

    pub fn positions(&self) -> [usize; 3] {
        self.columns.positions
    }

    fn column(&self, batch: &RecordBatch, k: usize, element: ElementType) -> Result<Array> {
        let name = excerpt(batch.schema_ref().field(k).name());
        if batch.column(k).logical_null_count() > 0 {
            return Err(malformed(format!("column `{name}` has a null, and triplets have none")));
        }
        numbers(batch.column(k), element)
            .map_err(|error| error.within(format_args!("column `{name}`")))
    }

    pub(super) fn ids_of(&self, batch: &RecordBatch) -> Result<[Array; 2]> {
        Ok([self.column(batch, 0, I64)?, self.column(batch, 1, I64)?])
    }

    pub fn triplets(
        self,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Batches {
        let mut before = 0;
        Box::new(batches.map(move |batch| {
            let batch = batch?;
            let ([rows, columns], first) = (self.ids_of(&batch)?, before);
            before += batch.num_rows();
            let place = |entry: usize| format!("triplet {}", first + entry + 1);
            Ok(Triplets {
                rows: self.ids.coordinates(0, &rows, place)?,
                columns: self.ids.coordinates(1, &columns, place)?,
                values: self.column(&batch, 2, self.element)?,
            })
        }))
    }
}
