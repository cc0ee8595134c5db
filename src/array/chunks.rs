//! Stores of chunks, and the cache through which they are read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::region::{Region, Source, Stride, counts, index_at, indices};
use super::{Array, Dims, Layout, Order, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads, lock};

/// The most bytes of chunks that are asked for at once, unless one chunk is larger.
const BATCH_BYTES: usize = 8 << 20;

/// An array that is stored as a regular grid of chunks, numbered in row-major order from 0.
pub trait ChunkStore: Send + Sync {
    /// The type of the elements.
    fn element(&self) -> ElementType;

    /// The array's shape.
    fn shape(&self) -> &[usize];

    /// The shape of a chunk. Those at the far edges are cut short.
    fn chunk_shape(&self) -> &[usize];

    /// One array for each of `ids`, which rise. It has the chunk's shape, or is a vector of its elements
    /// in row-major order. A chunk at an edge may also have the full shape.
    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>>;

    /// The most ids that one call of `fetch` may be given.
    fn batch_limit(&self) -> usize {
        256
    }

    /// Whether `fetch` gains from being called on several threads at once, a chunk each.
    fn is_concurrent(&self) -> bool {
        false
    }
}

/// The chunks that were used last, up to a number of bytes.
#[derive(Default)]
pub(super) struct Cache {
    pub limit: usize,
    pub bytes: usize,
    chunks: FxHashMap<u64, (u64, Array)>,
    by_age: BTreeMap<u64, u64>,
    clock: u64,
}

impl Cache {
    fn remove(&mut self, id: u64) -> Option<Array> {
        let (age, chunk) = self.chunks.remove(&id)?;
        self.by_age.remove(&age);
        self.bytes -= chunk.len() * chunk.element().size();
        Some(chunk)
    }

    fn insert(&mut self, id: u64, chunk: Array) {
        self.remove(id);
        self.clock += 1;
        self.bytes += chunk.len() * chunk.element().size();
        self.by_age.insert(self.clock, id);
        self.chunks.insert(id, (self.clock, chunk));
        self.shrink_to(self.limit);
    }

    fn get(&mut self, id: u64) -> Option<Array> {
        self.remove(id).inspect(|chunk| self.insert(id, chunk.clone()))
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while let Some((_, &oldest)) = self.by_age.first_key_value().filter(|_| self.bytes > bytes)
        {
            self.remove(oldest);
        }
    }
}

/// A store and its cache.
pub(super) struct Chunked {
    store: Arc<dyn ChunkStore>,
    /// What the store said at first. Plans rest on it, so the store is not asked again.
    element: ElementType,
    shape: Dims<usize>,
    chunk: Dims<usize>,
    cache: Mutex<Cache>,
}

impl Chunked {
    pub fn new(store: Arc<dyn ChunkStore>, limit: usize) -> Result<Self> {
        let (element, shape, chunk) =
            (store.element(), Dims::from(store.shape()), Dims::from(store.chunk_shape()));
        require_tiling(&shape, &chunk)?;
        Ok(Self {
            store,
            element,
            shape,
            chunk,
            cache: Mutex::new(Cache { limit, ..Cache::default() }),
        })
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    /// Calls `visit` with the place in the grid and the contents of each chunk that `region` touches.
    pub fn visit(
        &self,
        region: &Region,
        threads: Threads,
        visit: &(dyn Fn(&[usize], &Array) -> Result<()> + Sync),
    ) -> Result<()> {
        let (shape, chunk) = (&self.shape[..], &self.chunk[..]);
        let touched = |(stride, &length): (&Stride, &usize)| {
            let next = |&place: &usize| {
                Some(stride.before((place + 1).saturating_mul(length)))
                    .filter(|&k| k < stride.count)
                    .map(|k| stride.at(k) / length)
            };
            std::iter::successors((stride.count > 0).then(|| stride.start / length), next)
                .collect::<Vec<_>>()
        };
        let touched: Vec<Vec<usize>> = region.iter().zip(chunk).map(touched).collect();
        let places = || {
            indices(&touched.iter().map(Vec::len).collect::<Dims<_>>()).map(|index| {
                index.iter().zip(&touched).map(|(&k, touched)| touched[k]).collect::<Dims<_>>()
            })
        };
        let id = |place: &[usize]| {
            place.iter().zip(shape.iter().zip(chunk)).fold(0, |id, (&k, (&length, &chunk))| {
                id * length.div_ceil(chunk) as u64 + k as u64
            })
        };
        // What is cached is used first, before fetching can push it out.
        let mut missing = Vec::new();
        for place in places() {
            let cached = self.cache().get(id(&place));
            match cached {
                Some(cached) => visit(&place, &cached)?,
                None => missing.push(place),
            }
        }
        let chunk_bytes = chunk.iter().product::<usize>().saturating_mul(self.element.size());
        let (threads, batch) = match self.store.is_concurrent() {
            true => (threads, 1),
            false => {
                (Threads::ONE, (BATCH_BYTES / chunk_bytes).min(self.store.batch_limit()).max(1))
            }
        };
        threads.try_each(
            missing.chunks(batch),
            || (),
            |(), places| {
                let ids: Vec<u64> = places.iter().map(|place| id(place)).collect();
                let fetched = self.store.fetch(&ids)?;
                if fetched.len() != ids.len() {
                    return Err(Error::new(
                        Code::Format,
                        format!("the store gave {} chunks for {} ids", fetched.len(), ids.len()),
                    ));
                }
                for ((place, id), contents) in places.iter().zip(ids).zip(fetched) {
                    let contents = self.shaped(contents, place, id)?;
                    visit(place, &contents)?;
                    self.cache().insert(id, contents);
                }
                Ok(())
            },
        )
    }

    /// A fetched chunk under its own shape, if it is what the store promised.
    fn shaped(&self, contents: Array, place: &[usize], id: u64) -> Result<Array> {
        let (shape, full) = (&self.shape[..], &self.chunk[..]);
        let cut: Dims<usize> = chunk_ranges(place, shape, full).map(|range| range.len()).collect();
        let fits = |wanted: &&[usize]| {
            contents.shape() == *wanted || contents.shape() == [wanted.iter().product::<usize>()]
        };
        match [&cut[..], full].into_iter().find(fits).filter(|_| contents.element() == self.element)
        {
            Some(wanted) => Ok(contents.to_row_major()?.reshaped(wanted)),
            None => {
                let (got, wanted) = (shape_text(contents.shape()), shape_text(&cut));
                Err(Error::new(
                    Code::Format,
                    format!(
                        "chunk {id} is {got} of {}, not {wanted} of {}",
                        contents.element(),
                        self.element
                    ),
                ))
            }
        }
    }
}

impl Source for Chunked {
    fn element(&self) -> ElementType {
        self.element
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn grain(&self) -> Dims<usize> {
        self.chunk.clone()
    }

    fn read(&self, region: &Region, threads: Threads) -> Result<Array> {
        let out = Array::blank(self.element(), &counts(region))?;
        self.visit(region, threads, &|place, contents| {
            let (mut to, mut from) = (out.layout().clone(), contents.clone());
            for (d, (stride, &length)) in region.iter().zip(&self.chunk).enumerate() {
                let origin = place[d] * length;
                let (first, end) =
                    (stride.before(origin), stride.before(origin.saturating_add(length)));
                to = to.subset(d, first..end, 1)?;
                from = from.subset(
                    d,
                    stride.at(first) - origin..=stride.at(end - 1) - origin,
                    stride.step as isize,
                )?;
            }
            // SAFETY: nothing else has `out` yet, and each chunk fills a part of it that no other does.
            unsafe { out.write_shared(&to, &from) };
            Ok(())
        })?;
        Ok(out)
    }
}

impl Array {
    /// The array as views of chunks, each with its id in a [`ChunkStore`] of this chunk shape.
    pub fn chunks(&self, chunk_shape: &[usize]) -> Result<impl Iterator<Item = (u64, Self)>> {
        require_tiling(self.shape(), chunk_shape)?;
        let chunk = move |place: Dims<usize>| {
            let ranges = chunk_ranges(&place, self.shape(), chunk_shape).enumerate();
            ranges.fold(self.clone(), |view, (d, range)| {
                view.subset(d, range, 1).expect("a chunk lies within its array")
            })
        };
        Ok((0..).zip(indices(&grid(self.shape(), chunk_shape)).map(chunk)))
    }
}

/// The number of chunks along each dimension.
fn grid(shape: &[usize], chunk: &[usize]) -> Dims<usize> {
    shape.iter().zip(chunk).map(|(length, chunk)| length.div_ceil(*chunk)).collect()
}

fn require_tiling(shape: &[usize], chunk: &[usize]) -> Result<()> {
    Layout::checked(shape, Order::RowMajor)?;
    Layout::checked(chunk, Order::RowMajor)?;
    if chunk.len() != shape.len() || chunk.contains(&0) {
        return Err(Error::new(
            Code::Shape,
            format!("chunks of shape {} cannot tile {}", shape_text(chunk), shape_text(shape)),
        ));
    }
    Ok(())
}

/// The positions along each dimension of the chunk at `place` in the grid.
fn chunk_ranges(
    place: &[usize],
    shape: &[usize],
    chunk: &[usize],
) -> impl Iterator<Item = Range<usize>> {
    (0..shape.len())
        .map(move |d| place[d] * chunk[d]..shape[d].min((place[d] + 1).saturating_mul(chunk[d])))
}

/// The same for the chunk with this id.
pub fn ranges_of(store: &dyn ChunkStore, id: u64) -> Dims<Range<usize>> {
    let (shape, chunk) = (store.shape(), store.chunk_shape());
    let place = index_at(&grid(shape, chunk), id as usize);
    chunk_ranges(&place, shape, chunk).collect()
}
