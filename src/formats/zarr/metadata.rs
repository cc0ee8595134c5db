//! The JSON that describes a Zarr array or group, as zarr-python and xarray write it.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use zarrs::array::ArrayMetadata;

use super::invalid;
use crate::array::Array;
use crate::diagnostic::Result;
use crate::formats::malformed;
use crate::formats::origin::decode;
use crate::kernels::ElementType::{self, F32, F64};

/// A JSON file, if it exists. Python writes `NaN` and `Infinity` bare, and they become strings.
fn json(folder: &Path, name: &str) -> Result<Option<Json>> {
    let path = folder.join(name);
    if !path.is_file() {
        return Ok(None);
    }
    let bytes = std::fs::read(path)?;
    let text = decode(&bytes).replace("\\\\", "\\u005c").replace("\\\"", "\\u0022");
    let quote = |bare: &str| {
        bare.replace("NaN", "\"NaN\"").replace("Infinity", "\"Infinity\"").replace("-\"", "\"-")
    };
    // Without escaped quotes, every other piece lies outside a string.
    let pieces: Vec<String> = text
        .split('"')
        .enumerate()
        .map(|(k, piece)| if k % 2 == 0 { quote(piece) } else { piece.into() })
        .collect();
    serde_json::from_str(&pieces.join("\"")).map_err(|error| invalid(error).within(name))
}

pub fn is_array(folder: &Path) -> bool {
    folder.join(".zarray").is_file()
        || matches!(json(folder, "zarr.json"), Ok(Some(node)) if node["node_type"] == "array")
}

/// Whether a folder is a group whose readers would not see a new version 3 array as it is.
pub fn has_own_listing(folder: &Path) -> bool {
    folder.join(".zgroup").is_file()
        || matches!(json(folder, "zarr.json"), Ok(Some(node)) if node["consolidated_metadata"].is_object())
}

/// The paths of the arrays in a group.
pub fn members(folder: &Path, prefix: &str, found: &mut Vec<String>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if is_array(&entry.path()) {
            found.push(name);
        } else if entry.file_type()?.is_dir()
            && ["zarr.json", ".zgroup"].iter().any(|marker| entry.path().join(marker).is_file())
        {
            members(&entry.path(), &format!("{name}/"), found)?;
        }
    }
    Ok(())
}

pub struct Metadata {
    pub array: ArrayMetadata,
    pub packing: Option<Packing>,
}

impl Metadata {
    pub fn read(folder: &Path) -> Result<Self> {
        let nothing = || malformed("it is a folder that holds no Zarr array");
        let (mut array, attributes) = match json(folder, "zarr.json")? {
            Some(node) if node["node_type"] == "group" => return Err(nothing()),
            Some(mut node) => {
                let attributes = node.as_object_mut().and_then(|node| node.remove("attributes"));
                (node, attributes)
            }
            None => (json(folder, ".zarray")?.ok_or_else(nothing)?, json(folder, ".zattrs")?),
        };
        if array.to_string().contains("fixedscaleoffset") {
            return Err(malformed(
                "it uses the codec `fixedscaleoffset`, which dimstack cannot decode exactly",
            )
            .help("save it again without that filter"));
        }
        let packing = attributes.and_then(|attributes| Packing::of(&array, &attributes));
        if array["fill_value"].is_null()
            && array["dtype"].as_str().is_some_and(|dtype| dtype.contains('c'))
        {
            array["fill_value"] = serde_json::json!([0.0, 0.0]);
        }
        Ok(Self { array: serde_json::from_value(array).map_err(invalid)?, packing })
    }
}

/// How stored numbers stand for values under the CF conventions.
#[derive(Clone, Copy)]
pub struct Packing {
    scale: Option<f64>,
    offset: Option<f64>,
    /// The numbers that stand for a missing value.
    missing: [Option<f64>; 2],
}

impl Packing {
    fn of(array: &Json, attributes: &Json) -> Option<Self> {
        // In version 2, xarray keeps `_FillValue` as the array's own. In version 3, it writes a float in Base64.
        let fill = match &attributes["_FillValue"] {
            Json::Null if attributes["_ARRAY_DIMENSIONS"].is_array() => {
                array["fill_value"].as_f64()
            }
            Json::String(text) => BASE64_STANDARD
                .decode(text)
                .ok()
                .and_then(|bytes| bytes.try_into().ok())
                .map(f64::from_le_bytes),
            number => number.as_f64(),
        };
        let (scale, offset) =
            (attributes["scale_factor"].as_f64(), attributes["add_offset"].as_f64());
        let missing = [fill.filter(|fill| !fill.is_nan()), attributes["missing_value"].as_f64()];
        (scale.or(offset).is_some() || missing != [None; 2]).then_some(Self {
            scale,
            offset,
            missing,
        })
    }

    pub fn result(&self, stored: ElementType) -> ElementType {
        if stored == F32 && self.scale.or(self.offset).is_none() { F32 } else { F64 }
    }

    pub fn unpack(&self, stored: &Array) -> Result<Array> {
        let rounded =
            |number: f64| if stored.element() == F32 { f64::from(number as f32) } else { number };
        let missing = self.missing.map(|missing| missing.map(rounded));
        let value = |&number: &f64| match missing.contains(&Some(number)) {
            true => f64::NAN,
            false => number * self.scale.unwrap_or(1.0) + self.offset.unwrap_or(0.0),
        };
        let values = stored.converted(F64)?.values().iter().map(value).collect();
        Array::from_vec(stored.shape(), values)?.converted(self.result(stored.element()))
    }
}
