//! Zarr: versions 2 and 3 are read, and 3 is written.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zarrs::array::codec::ZstdCodec;
use zarrs::array::{
    ArrayBuilder, ArrayBytes, ArrayShardedExt, ArraySubset, CodecOptions, DataType, FillValue,
    data_type,
};
use zarrs::filesystem::FilesystemStore;

use super::{Content, Request, Staged, malformed};
use crate::array::region::indices;
use crate::array::{Array, ChunkStore, Dims, Proxy, Sink, ranges_of};
use crate::diagnostic::{Code, Error, Result, byte_size};
use crate::kernels::ElementType::{self, *};
use crate::kernels::Threads;

/// The bytes in a chunk that is written, at most.
const CHUNK_BYTES: usize = 2 << 20;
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

fn is_array(folder: &Path) -> bool {
    let metadata = std::fs::read(folder.join("zarr.json"))
        .ok()
        .and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
    folder.join(".zarray").is_file()
        || metadata.is_some_and(|metadata| metadata["node_type"] == "array")
}

/// The paths of the arrays in a group.
fn members(folder: &Path, prefix: &str, found: &mut Vec<String>) -> Result<()> {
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

pub fn read(folder: &Path, request: &Request) -> Result<Content> {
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
    if names.is_empty()
        && !["zarr.json", ".zarray"].iter().any(|marker| folder.join(marker).is_file())
    {
        return Err(malformed("it is a folder that holds no Zarr array"));
    }
    let stored =
        Stored::open(Arc::new(FilesystemStore::new(folder).map_err(invalid)?), &format!("/{path}"))
            .map_err(invalid)?;
    let element =
        ElementType::ALL.into_iter().find(|&element| data_type_of(element) == *stored.data_type());
    let element = element.ok_or_else(|| {
        malformed(format!(
            "it holds {}, not numbers of a type that dimstack has",
            stored.data_type()
        ))
    })?;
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
    let proxy = Proxy::new(Store { stored, element, shape, chunk, name: request.name.clone() })?;
    proxy.set_cache_limit(request.cache_bytes);
    Ok(proxy.into())
}

struct Store {
    stored: Stored,
    element: ElementType,
    shape: Dims<usize>,
    chunk: Dims<usize>,
    name: Arc<str>,
}

impl ChunkStore for Store {
    fn element(&self) -> ElementType {
        self.element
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

pub struct Writer {
    folder: PathBuf,
    /// The array and its chunks' shape, once they are known.
    stored: Option<(Stored, Dims<usize>)>,
}

impl Writer {
    pub fn create(path: &Path) -> Result<(Staged, Self)> {
        if path.exists() && !is_array(path) {
            return Err(Error::new(Code::Io, "it exists, and is not a Zarr array")
                .help("only a Zarr array is replaced by one"));
        }
        Staged::create_folder(path).map(|(staged, folder)| (staged, Self { folder, stored: None }))
    }
}

fn unwritable(error: impl Display) -> Error {
    Error::new(Code::Io, error.to_string())
}

impl Sink for Writer {
    fn begin(&mut self, element: ElementType, shape: &[usize]) -> Result<Dims<usize>> {
        // Halving the longest side gives chunks that suit a cut along any dimension.
        let mut chunk: Dims<usize> = shape.iter().map(|&length| length.max(1)).collect();
        while chunk.iter().fold(element.size(), |bytes, &length| bytes.saturating_mul(length))
            > CHUNK_BYTES
        {
            chunk
                .iter_mut()
                .rev()
                .max_by_key(|length| **length)
                .into_iter()
                .for_each(|longest| *longest = longest.div_ceil(2));
        }
        let [lengths, chunks] = [shape, &chunk]
            .map(|lengths| lengths.iter().map(|&length| length as u64).collect::<Vec<_>>());
        let mut builder = ArrayBuilder::new(
            lengths,
            chunks,
            data_type_of(element),
            FillValue::new(vec![0; element.size()]),
        );
        let store = Arc::new(FilesystemStore::new(&self.folder).map_err(unwritable)?);
        let stored = builder
            .bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(1, true))])
            .build(store, "/")
            .map_err(unwritable)?;
        stored
            .store_metadata_opt(
                &zarrs::array::ArrayMetadataOptions::default().with_include_zarrs_metadata(false),
            )
            .map_err(unwritable)?;
        Ok(self.stored.insert((stored, chunk)).1.clone())
    }

    fn write(&mut self, origin: &[usize], block: &Array, threads: Threads) -> Result<()> {
        let Some((stored, chunk)) = self.stored.as_ref().filter(|_| !block.is_empty()) else {
            return Ok(());
        };
        let ends = |d: usize| origin[d] + block.shape()[d];
        let grid: Dims<usize> =
            (0..chunk.len()).map(|d| ends(d).div_ceil(chunk[d]) - origin[d] / chunk[d]).collect();
        threads.try_each(
            indices(&grid),
            || (),
            |(), place| {
                let start = |d: usize| (origin[d] / chunk[d] + place[d]) * chunk[d];
                let ranges: Dims<Range<usize>> = (0..chunk.len())
                    .map(|d| start(d).max(origin[d])..ends(d).min(start(d) + chunk[d]))
                    .collect();
                let part = (0..chunk.len())
                    .try_fold(block.clone(), |part, d| {
                        part.subset(d, ranges[d].start - origin[d]..ranges[d].end - origin[d], 1)
                    })?
                    .to_row_major()?;
                stored
                    .store_array_subset_opt(
                        &subset(&ranges),
                        ArrayBytes::from(part.bytes()),
                        &sequential(),
                    )
                    .map_err(unwritable)
            },
        )
    }
}
