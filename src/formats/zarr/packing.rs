//! How stored numbers stand for values under the CF conventions, as xarray decodes them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::array::Array;
use crate::diagnostic::{Result, excerpt};
use crate::formats::malformed;
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Number, Scalar};

pub struct Packing {
    /// The type that the stored bits are of. `_Unsigned` gives it the other signedness.
    element: ElementType,
    scale: Option<f64>,
    offset: Option<f64>,
    /// The numbers that stand for a missing value, as `element` holds them.
    missing: Vec<f64>,
}

/// An attribute's values. NetCDF's attributes are all lists, and converters often leave them so.
fn values(attribute: &Json) -> &[Json] {
    match attribute {
        Json::Null => &[],
        Json::Array(list) => list,
        single => std::slice::from_ref(single),
    }
}

/// In version 3, xarray writes a float `_FillValue` in Base64.
fn number(value: &Json) -> Option<f64> {
    let Json::String(text) = value else { return value.as_f64() };
    let decoded = || BASE64_STANDARD.decode(text).ok()?.try_into().ok().map(f64::from_le_bytes);
    text.trim().parse().ok().or_else(decoded)
}

fn single_number(attributes: &Json, name: &str) -> Result<Option<f64>> {
    match values(&attributes[name]) {
        [] => Ok(None),
        [value] if let Some(number) = number(value) => Ok(Some(number)),
        _ => Err(malformed(format!(
            "its `{name}` is {}, not one number",
            excerpt(&attributes[name].to_string())
        ))),
    }
}

/// `stored` with the signedness that the attribute `_Unsigned` asks for.
fn with_signedness(stored: ElementType, attribute: &Json) -> ElementType {
    let is_unsigned = match values(attribute) {
        [Json::Bool(truth)] => Some(*truth),
        [Json::String(text)] => text.to_ascii_lowercase().parse().ok(),
        _ => None,
    };
    let pairs = [[I8, U8], [I16, U16], [I32, U32], [I64, U64]];
    let pair = pairs.into_iter().find(|pair| pair.contains(&stored));
    pair.zip(is_unsigned).map_or(stored, |(pair, is_unsigned)| pair[usize::from(is_unsigned)])
}

impl Packing {
    /// None if the stored numbers are the values.
    pub fn of(stored: ElementType, attributes: &Json) -> Result<Option<Self>> {
        let element = with_signedness(stored, &attributes["_Unsigned"]);
        let as_held = |marker: f64| match (stored.range(), element.range()) {
            // The marker -1 of an `i16` is 65535 once that is read as a `u16`.
            (Some((low, high)), Some((least, most)))
                if (low as f64..=high as f64).contains(&marker) =>
            {
                let turns = i8::from(marker < least as f64) - i8::from(marker > most as f64);
                marker + f64::from(turns) * (most - least + 1) as f64
            }
            (None, _) => {
                Scalar::new(stored, Number::Float(marker)).map_or(marker, |own| own.number().real())
            }
            _ => marker,
        };
        let markers = ["_FillValue", "missing_value"].map(|name| values(&attributes[name]));
        let markers = markers.into_iter().flatten().filter_map(number);
        let packing = Self {
            element,
            scale: single_number(attributes, "scale_factor")?,
            offset: single_number(attributes, "add_offset")?,
            missing: markers.filter(|marker| !marker.is_nan()).map(as_held).collect(),
        };
        Ok((!stored.is_complex() && (element != stored || packing.gives_floats()))
            .then_some(packing))
    }

    fn gives_floats(&self) -> bool {
        self.scale.or(self.offset).is_some() || !self.missing.is_empty()
    }

    /// The type of the values.
    pub fn result(&self) -> ElementType {
        let stays_f32 = self.element == F32 && self.scale.or(self.offset).is_none();
        if stays_f32 || !self.gives_floats() { self.element } else { F64 }
    }

    pub fn unpack(&self, stored: &Array) -> Result<Array> {
        let numbers = match stored.element() == self.element {
            true => stored.to_row_major()?,
            false => stored.reinterpreted(self.element, stored.shape())?,
        };
        if !self.gives_floats() {
            return Ok(numbers);
        }
        let value = |number: &f64| match self.missing.contains(number) {
            true => f64::NAN,
            false => number * self.scale.unwrap_or(1.0) + self.offset.unwrap_or(0.0),
        };
        let values = numbers.converted(F64)?.values().iter().map(value).collect();
        Array::from_vec(stored.shape(), values)?.converted(self.result())
    }
}
