//! Reads one chunk out of a shard: a file of many chunks, with an index of their offsets and lengths.
//!
//! `zarrs` has two ways to do that. One skips the chunk's checksum, and the other fails on a chunk that was never written.

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use zarrs::array::{
    ArrayBytes, ArrayShardedExt, ArrayToBytesCodecTraits, CodecChain, FillValue, data_type,
};
use zarrs::storage::byte_range::ByteRange;
use zarrs::storage::{ReadableStorageTraits, StoreKey};

use super::{Stored, invalid, sequential};
use crate::diagnostic::Result;
use crate::kernels::lock;

/// How many shards' indexes are kept.
const MOST_INDEXES: usize = 64;
/// The offset and the length of a chunk that was never written.
const UNWRITTEN: [u64; 2] = [u64::MAX; 2];

/// The offset and the length of each chunk, in row-major order. It is empty for a shard that was never written.
type Index = Arc<[[u64; 2]]>;

pub struct Shards {
    /// The shape of a chunk.
    pub chunk: Vec<NonZeroU64>,
    codecs: CodecChain,
    index_codecs: CodecChain,
    is_index_first: bool,
    indexes: Mutex<FxHashMap<StoreKey, Index>>,
}

impl Shards {
    /// None if the array has no shards, or has other codecs around them, so that each must be decoded whole.
    pub fn of(stored: &Stored) -> Result<Option<Self>> {
        let Some(chunk) = stored.subchunk_shape().filter(|_| stored.is_exclusively_sharded())
        else {
            return Ok(None);
        };
        let metadata = serde_json::to_value(stored.metadata()).map_err(invalid)?;
        let settings = &metadata["codecs"][0]["configuration"];
        let chain = |list: &Json| {
            let codecs: Vec<_> = serde_json::from_value(list.clone()).map_err(invalid)?;
            CodecChain::from_metadata(&codecs).map_err(invalid)
        };
        if chunk.len() != stored.dimensionality() {
            return Err(invalid("its chunks and its shards differ in rank"));
        }
        Ok(Some(Self {
            chunk,
            codecs: chain(&settings["codecs"])?,
            index_codecs: chain(&settings["index_codecs"])?,
            is_index_first: settings["index_location"] == "start",
            indexes: Mutex::default(),
        }))
    }

    /// The chunk that starts at `origin` in the array, with its padding if it lies at an edge. `shard` is the
    /// place of its shard in the grid.
    pub fn decode(
        &self,
        stored: &Stored,
        shard: &[u64],
        origin: &[u64],
    ) -> Result<ArrayBytes<'static>> {
        let (key, bounds) = (stored.chunk_key(shard), stored.chunk_subset(shard).map_err(invalid)?);
        let (mut number, mut count) = (0u64, 1u64);
        for (d, &length) in self.chunk.iter().enumerate() {
            if bounds.shape()[d] % length != 0 {
                return Err(invalid("its chunks do not divide its shards"));
            }
            let along = bounds.shape()[d] / length;
            count = count
                .checked_mul(along)
                .filter(|&count| count < 1 << 32)
                .ok_or_else(|| invalid("a shard has too many chunks"))?;
            number = number * along + (origin[d] - bounds.start()[d]) / length;
        }
        let (data_type, fill) = (stored.data_type(), stored.fill_value());
        match self.index(stored, &key, count)?.get(number as usize) {
            None | Some(&UNWRITTEN) => {
                let elements = self.chunk.iter().map(|length| length.get()).product();
                ArrayBytes::new_fill_value(data_type, elements, fill).map_err(invalid)
            }
            Some(&[offset, length]) => {
                let bytes = read(stored, &key, offset, length)?;
                self.codecs
                    .decode(bytes.into(), &self.chunk, data_type, fill, &sequential())
                    .map_err(invalid)
            }
        }
    }

    /// The index of a shard with room for `count` chunks.
    fn index(&self, stored: &Stored, key: &StoreKey, count: u64) -> Result<Index> {
        if let Some(index) = lock(&self.indexes).get(key) {
            return Ok(index.clone());
        }
        let Some(size) = stored.storage().size_key(key).map_err(invalid)? else {
            return Ok(Index::default());
        };
        let shape = [count, 2].map(|length| NonZeroU64::new(length).expect("a shard has a chunk"));
        let (data_type, fill) = (data_type::uint64(), FillValue::from(u64::MAX));
        let encoded =
            self.index_codecs.encoded_representation(&shape, &data_type, &fill).map_err(invalid)?;
        let length =
            encoded.size().ok_or_else(|| invalid("a shard's index has no fixed length"))?;
        let offset = if self.is_index_first { 0 } else { size.saturating_sub(length) };
        let bytes = read(stored, key, offset, length)?;
        let decoded =
            self.index_codecs.decode(bytes.into(), &shape, &data_type, &fill, &sequential());
        let bytes = decoded.map_err(invalid)?.into_fixed().map_err(invalid)?;
        let index: Index = bytemuck::pod_collect_to_vec(&bytes).into();
        let mut indexes = lock(&self.indexes);
        if indexes.len() == MOST_INDEXES {
            indexes.clear();
        }
        indexes.insert(key.clone(), index.clone());
        Ok(index)
    }
}

/// Part of a shard. Its size is looked at first, so that a damaged index cannot ask for a huge buffer.
fn read(stored: &Stored, key: &StoreKey, offset: u64, length: u64) -> Result<Vec<u8>> {
    let (storage, short) =
        (stored.storage(), || invalid("its shard is shorter than its index says"));
    if storage
        .size_key(key)
        .map_err(invalid)?
        .is_none_or(|size| offset.saturating_add(length) > size)
    {
        return Err(short());
    }
    let bytes = storage.get_partial(key, ByteRange::FromStart(offset, Some(length)));
    Ok(bytes.map_err(invalid)?.ok_or_else(short)?.into())
}
