//! Fetches an array's chunks. Each is decoded whole, because `zarrs` skips the checksum of one that it decodes in part.

use std::ops::Range;
use std::sync::Arc;

use zarrs::array::ArrayBytes;

use super::packing::Packing;
use super::shards::Shards;
use super::watch::Watch;
use super::{Stored, invalid, sequential, subset};
use crate::array::{Array, ChunkStore, Dims, ranges_of};
use crate::diagnostic::{Code, Error, Result, byte_size};
use crate::kernels::ElementType;

/// The bytes in a chunk that is read, at most.
const LARGEST_CHUNK: f64 = (4u64 << 30) as f64;

pub struct Chunks {
    stored: Stored,
    shards: Option<Shards>,
    watch: Watch,
    element: ElementType,
    packing: Option<Packing>,
    shape: Dims<usize>,
    chunk: Dims<usize>,
    name: Arc<str>,
}

impl Chunks {
    pub fn new(
        stored: Stored,
        watch: Watch,
        element: ElementType,
        packing: Option<Packing>,
        name: Arc<str>,
    ) -> Result<Self> {
        let shape: Dims<usize> = stored.shape().iter().map(|&length| length as usize).collect();
        let shards = Shards::of(&stored)?;
        let chunk = match &shards {
            Some(shards) => shards.chunk.clone(),
            None => stored.chunk_shape(&vec![0; shape.len()]).map_err(invalid)?,
        };
        let chunk: Dims<usize> = chunk.iter().map(|length| length.get() as usize).collect();
        let bytes =
            chunk.iter().map(|&length| length as f64).product::<f64>() * element.size() as f64;
        if bytes > LARGEST_CHUNK {
            let (bytes, limit) = (byte_size(bytes), byte_size(LARGEST_CHUNK));
            return Err(Error::new(
                Code::Limit,
                format!("a chunk takes {bytes}, and the limit is {limit}"),
            ));
        }
        Ok(Self { stored, shards, watch, element, packing, shape, chunk, name })
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<Array> {
        let (stored, wanted) = (&self.stored, subset(ranges));
        let files = stored.chunks_in_array_subset(&wanted).map_err(invalid)?;
        let files = files.ok_or_else(|| invalid("it lies outside the grid"))?;
        let (whole, bytes) = match &self.shards {
            Some(shards) => {
                let padded = ranges.iter().zip(&self.chunk);
                let padded: Dims<_> =
                    padded.map(|(range, length)| range.start..range.start + length).collect();
                (subset(&padded), shards.decode(stored, files.start(), wanted.start()))
            }
            None => (
                stored.chunks_subset(&files).map_err(invalid)?,
                stored
                    .retrieve_chunks_opt::<ArrayBytes<'static>>(&files, &sequential())
                    .map_err(invalid),
            ),
        };
        for file in &files.indices() {
            self.watch.require_unchanged(stored.chunk_key(&file).as_str())?;
        }
        let shape: Dims<usize> = whole.shape().iter().map(|&length| length as usize).collect();
        let bytes = bytes?.into_fixed().map_err(invalid)?.into_owned();
        let mut chunk = Array::from_le_vec(self.element, &shape, bytes)?;
        for (d, (range, &origin)) in ranges.iter().zip(whole.start()).enumerate() {
            chunk =
                chunk.subset(d, range.start - origin as usize..range.end - origin as usize, 1)?;
        }
        self.packing.as_ref().map_or(Ok(chunk.clone()), |packing| packing.unpack(&chunk))
    }
}

impl ChunkStore for Chunks {
    fn element(&self) -> ElementType {
        self.packing.as_ref().map_or(self.element, Packing::result)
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
            self.read(&ranges).map_err(|error| {
                let origin: Vec<usize> = ranges.iter().map(|range| range.start).collect();
                error.within(format_args!("{}: the chunk at {origin:?}", self.name))
            })
        };
        ids.iter().map(fetch).collect()
    }

    fn is_concurrent(&self) -> bool {
        true
    }
}
