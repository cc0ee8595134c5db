//! The JSON that describes a Zarr array or group, as zarr-python and xarray write it.

use std::path::Path;

use serde_json::{Value as Json, json};
use zarrs::array::ArrayMetadata;

use super::invalid;
use crate::diagnostic::Result;
use crate::formats::malformed;
use crate::formats::origin::decode;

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
    /// An object.
    pub attributes: Json,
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
        let mut attributes = attributes.filter(Json::is_object).unwrap_or(json!({}));
        // In version 2, xarray keeps `_FillValue` as the array's own.
        if attributes["_FillValue"].is_null() && attributes["_ARRAY_DIMENSIONS"].is_array() {
            attributes["_FillValue"] = array["fill_value"].clone();
        }
        respell_codecs(&mut array);
        if array["fill_value"].is_null()
            && array["dtype"].as_str().is_some_and(|dtype| dtype.contains('c'))
        {
            array["fill_value"] = json!([0.0, 0.0]);
        }
        Ok(Self { array: serde_json::from_value(array).map_err(invalid)?, attributes })
    }
}

/// Spells the codecs that dimstack has in the one way that `zarrs` takes. Writers also put `numcodecs.` before a name,
/// leave a level out, or give it as -1. A compressor's settings play no part in decoding, so any valid ones will do.
fn respell_codecs(node: &mut Json) {
    let Json::Object(fields) = node else {
        return node.as_array_mut().into_iter().flatten().for_each(respell_codecs);
    };
    for list in ["codecs", "configuration", "index_codecs", "compressor", "filters"] {
        fields.get_mut(list).into_iter().for_each(respell_codecs);
    }
    // Version 2 has `{"id": NAME, SETTINGS}`, and version 3 `{"name": NAME, "configuration": {SETTINGS}}`.
    let (name, is_version_2) = match (node["id"].as_str(), node["name"].as_str()) {
        (Some(name), _) => (name, true),
        (None, Some(name)) => (name.trim_start_matches("numcodecs."), false),
        (None, None) => return,
    };
    let mut settings = match name {
        "gzip" | "zlib" => json!({"level": 1}),
        "zstd" => json!({"level": 1, "checksum": false}),
        "blosc" => {
            let shuffle = if is_version_2 { json!(0) } else { json!("noshuffle") };
            json!({"cname": "lz4", "clevel": 1, "shuffle": shuffle, "blocksize": 0})
        }
        "crc32c" if !is_version_2 && node["configuration"]["location"] != "start" => json!({}),
        _ => return,
    };
    *node = match (is_version_2, name) {
        (true, _) => {
            settings["id"] = name.into();
            settings
        }
        (false, "zlib") => json!({"name": "numcodecs.zlib", "configuration": settings}),
        (false, _) => json!({"name": name, "configuration": settings}),
    };
}
