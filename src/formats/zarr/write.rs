//! Writes a version 3 array, a chunk at a time.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use zarrs::array::codec::ZstdCodec;
use zarrs::array::{ArrayBuilder, ArrayBytes, FillValue};
use zarrs::filesystem::FilesystemStore;

use super::metadata::{has_own_listing, is_array};
use super::{Stored, data_type_of, sequential, subset};
use crate::array::region::indices;
use crate::array::{Array, Dims, Sink};
use crate::diagnostic::{Code, Error, Result};
use crate::formats::OutputPath;
use crate::formats::staged::Draft;
use crate::formats::temporary::uninterrupted;
use crate::kernels::{ElementType, Threads};

/// The bytes in a chunk, at most.
const CHUNK_BYTES: usize = 2 << 20;

pub struct Writer {
    folder: PathBuf,
    /// The array and its chunks' shape, once they are known.
    stored: Option<(Stored, Dims<usize>)>,
}

impl Writer {
    pub(in crate::formats) fn create(destination: OutputPath) -> Result<(Draft, Self)> {
        if destination.existing.is_some() && !is_array(&destination.path) {
            return Err(Error::new(Code::Io, "it exists, and is not a Zarr array")
                .help("only a Zarr array is replaced by one"));
        }
        if destination.folder().ancestors().any(has_own_listing) {
            let error = Error::new(
                Code::Io,
                "it lies in a Zarr group of version 2, or with consolidated metadata, which would no longer describe it",
            );
            return Err(error.help("write the array outside the group"));
        }
        Draft::folder(destination).map(|(draft, folder)| (draft, Self { folder, stored: None }))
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
        let options =
            zarrs::array::ArrayMetadataOptions::default().with_include_zarrs_metadata(false);
        // `zarrs` would make the folder again if it had been removed.
        uninterrupted(|| stored.store_metadata_opt(&options)).map_err(unwritable)?;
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
                let bytes = ArrayBytes::from(part.bytes());
                uninterrupted(|| {
                    stored.store_array_subset_opt(&subset(&ranges), bytes, &sequential())
                })
                .map_err(unwritable)
            },
        )
    }
}
