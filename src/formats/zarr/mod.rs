//! Zarr: versions 2 and 3 are read, and 3 is written.

mod chunks;
mod metadata;
mod packing;
mod shards;
mod watch;
mod write;

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zarrs::array::{ArraySubset, CodecOptions, DataType, data_type};
use zarrs::filesystem::FilesystemStore;

use self::chunks::Chunks;
use self::metadata::{Metadata, is_array, members};
use self::packing::Packing;
use self::watch::Watch;
pub use self::write::Writer;
use super::{Content, Request, malformed};
use crate::array::{Array, Dims, Proxy};
use crate::diagnostic::{Error, Result};
use crate::kernels::ElementType::{self, *};

type Stored = zarrs::array::Array<FilesystemStore>;

fn data_type_of(element: ElementType) -> DataType {
    match element {
        Bool => data_type::bool(),
        I8 => data_type::int8(),
        I16 => data_type::int16(),
        I32 => data_type::int32(),
        I64 => data_type::int64(),
        U8 => data_type::uint8(),
        U16 => data_type::uint16(),
        U32 => data_type::uint32(),
        U64 => data_type::uint64(),
        F16 => data_type::float16(),
        BF16 => data_type::bfloat16(),
        F32 => data_type::float32(),
        F64 => data_type::float64(),
        C64 => data_type::complex64(),
        C128 => data_type::complex128(),
    }
}

fn invalid(error: impl Display) -> Error {
    malformed(error.to_string())
}

/// Chunks are spread over threads here, so each is worked on by one.
fn sequential() -> CodecOptions {
    CodecOptions::default().with_concurrent_target(1)
}

fn subset(ranges: &[Range<usize>]) -> ArraySubset {
    ArraySubset::new_with_ranges(
        &ranges.iter().map(|range| range.start as u64..range.end as u64).collect::<Vec<_>>(),
    )
}

pub fn read(folder: &Path, request: &Request, notes: &mut Vec<String>) -> Result<Content> {
    let mut names = Vec::new();
    if !is_array(folder) {
        members(folder, "", &mut names)?;
        names.sort();
    }
    let path = if names.is_empty() {
        request.refuse_pick(super::Format::Zarr).map(|()| "")?
    } else {
        &names[request.choose(&names)?]
    };
    let watch = Watch::new(&folder.join(path))?;
    let Metadata { array, attributes } = Metadata::read(watch.folder())?;
    let store = Arc::new(FilesystemStore::new(watch.folder()).map_err(invalid)?);
    let stored = Stored::new_with_metadata(store, "/", array).map_err(invalid)?;
    let element =
        ElementType::ALL.into_iter().find(|&element| data_type_of(element) == *stored.data_type());
    let element = element.ok_or_else(|| {
        malformed(format!(
            "it holds {}, not numbers of a type that dimstack has",
            stored.data_type()
        ))
    })?;
    let packing = Packing::of(element, &attributes)?;
    if packing.is_some() {
        notes.push("it is unpacked as its attributes say, as xarray would".into());
    }
    if stored.shape().contains(&0) {
        let shape: Dims<usize> = stored.shape().iter().map(|&length| length as usize).collect();
        return Ok(Array::zeros(packing.as_ref().map_or(element, Packing::result), shape)?.into());
    }
    let proxy = Proxy::new(Chunks::new(stored, watch, element, packing, request.name.clone())?)?;
    proxy.set_cache_limit(request.budget.for_cache());
    Ok(proxy.into())
}
