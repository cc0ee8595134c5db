//! Zarr: versions 2 and 3 are read, and 3 is written.

mod metadata;
mod write;

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zarrs::array::{ArrayBytes, ArrayShardedExt, ArraySubset, CodecOptions, DataType, data_type};
use zarrs::filesystem::FilesystemStore;

use self::metadata::{Metadata, Packing, is_array, members};
pub use self::write::Writer;
use super::{Content, Request, malformed};
use crate::array::{Array, ChunkStore, Dims, Proxy, ranges_of};
use crate::diagnostic::{Code, Error, Result, byte_size};
use crate::kernels::ElementType::{self, *};

/// The bytes in a chunk that is read, at most.
const LARGEST_CHUNK: f64 = (4u64 << 30) as f64;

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
    let Metadata { array, packing } = Metadata::read(&folder.join(path))?;
    let store = Arc::new(FilesystemStore::new(folder).map_err(invalid)?);
    let stored = Stored::new_with_metadata(store, &format!("/{path}"), array).map_err(invalid)?;
    let element =
        ElementType::ALL.into_iter().find(|&element| data_type_of(element) == *stored.data_type());
    let element = element.ok_or_else(|| {
        malformed(format!(
            "it holds {}, not numbers of a type that dimstack has",
            stored.data_type()
        ))
    })?;
    let packing = packing.filter(|_| !element.is_complex());
    notes.extend(packing.map(|_| "it is unpacked as its attributes say, as xarray would".into()));
    let shape: Dims<usize> = stored.shape().iter().map(|&length| length as usize).collect();
    if shape.contains(&0) {
        return Ok(Array::zeros(element, shape)?.into());
    }
    let chunk = stored
        .effective_subchunk_shape()
        .map_or_else(|| stored.chunk_shape(&vec![0; shape.len()]), Ok)
        .map_err(invalid)?;
    let chunk: Dims<usize> = chunk.iter().map(|length| length.get() as usize).collect();
    let bytes = chunk.iter().map(|&length| length as f64).product::<f64>() * element.size() as f64;
    if bytes > LARGEST_CHUNK {
        return Err(Error::new(
            Code::Limit,
            format!(
                "a chunk takes {}, and the limit is {}",
                byte_size(bytes),
                byte_size(LARGEST_CHUNK)
            ),
        ));
    }
    let proxy =
        Proxy::new(Store { stored, element, packing, shape, chunk, name: request.name.clone() })?;
    proxy.set_cache_limit(request.cache_bytes);
    Ok(proxy.into())
}

struct Store {
    stored: Stored,
    element: ElementType,
    packing: Option<Packing>,
    shape: Dims<usize>,
    chunk: Dims<usize>,
    name: Arc<str>,
}

impl ChunkStore for Store {
    fn element(&self) -> ElementType {
        self.packing.map_or(self.element, |packing| packing.result(self.element))
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn chunk_shape(&self) -> &[usize] {
        &self.chunk
    }

    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
        let fetch = |&id: &u64| {
            let ranges = ranges_of(self, id);
            let bytes = self
                .stored
                .retrieve_array_subset_opt::<ArrayBytes<'static>>(&subset(&ranges), &sequential())
                .map_err(invalid);
            let chunk = bytes.and_then(|bytes| {
                Array::from_le_vec(
                    self.element,
                    &ranges.iter().map(Range::len).collect::<Dims<_>>(),
                    bytes.into_fixed().map_err(invalid)?.into_owned(),
                )
            });
            let chunk = chunk.and_then(|chunk| {
                self.packing.map_or(Ok(chunk.clone()), |packing| packing.unpack(&chunk))
            });
            chunk.map_err(|error| {
                error.within(format_args!(
                    "{}: the chunk at {:?}",
                    self.name,
                    ranges.iter().map(|range| range.start).collect::<Vec<_>>()
                ))
            })
        };
        ids.iter().map(fetch).collect()
    }

    fn is_concurrent(&self) -> bool {
        true
    }
}
