//! An array that lives elsewhere, and is read only as far as it is used.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::chunks::{ChunkStore, Chunked};
use super::region::{Source, Stride};
use super::{Array, Dims, Layout, Order};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Threads};

const DEFAULT_CACHE_BYTES: usize = 64 << 20;
const DEFAULT_ELEMENT_LIMIT: usize = 1 << 30;

/// An array in a [`ChunkStore`] or a file. It takes the same views as an [`Array`] without reading
/// anything. A program that is given one reads it a block at a time.
///
/// ```
/// use dimstack::{Array, ChunkStore, ElementType, Proxy, Result};
///
/// /// The numbers below a billion, a thousand to a chunk.
/// struct Counting;
///
/// impl ChunkStore for Counting {
///     fn element(&self) -> ElementType { ElementType::U64 }
///     fn shape(&self) -> &[usize] { &[1_000_000_000] }
///     fn chunk_shape(&self) -> &[usize] { &[1000] }
///     fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
///         Ok(ids.iter().map(|id| Vec::from_iter(id * 1000..id * 1000 + 1000).into()).collect())
///     }
/// }
///
/// let sample = Proxy::new(Counting)?.subset(0, 5.., 400_000_000)?.resolve()?;
/// assert_eq!(sample.to_vec::<u64>()?, [5, 400_000_005, 800_000_005]);
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone)]
pub struct Proxy {
    pub(crate) source: Arc<dyn Source>,
    chunked: Option<Arc<Chunked>>,
    /// For each of the source's dimensions, the position along it as a layout of this proxy's shape.
    pub(crate) positions: Vec<Layout>,
    shape: Layout,
    element_limit: usize,
}

impl Proxy {
    /// The whole array in `store`, with a cache of 64 MiB.
    pub fn new(store: impl ChunkStore + 'static) -> Result<Self> {
        let chunked = Arc::new(Chunked::new(Arc::new(store), DEFAULT_CACHE_BYTES)?);
        Ok(Self { chunked: Some(chunked.clone()), ..Self::of(chunked)? })
    }

    pub(crate) fn of(source: Arc<dyn Source>) -> Result<Self> {
        let shape = Layout::checked(source.shape(), Order::RowMajor)?;
        let positions = (0..source.shape().len()).map(|dimension| shape.along(dimension)).collect();
        Ok(Self { source, chunked: None, positions, shape, element_limit: DEFAULT_ELEMENT_LIMIT })
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.source.element()
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.shape.shape()
    }

    fn view(&self, view: impl Fn(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self {
            shape: view(&self.shape)?,
            positions: self.positions.iter().map(view).collect::<Result<_>>()?,
            ..self.clone()
        })
    }

    /// As [`Array::permute`].
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.view(|layout| layout.permute(order.as_ref()))
    }

    /// As [`Array::subset`].
    pub fn subset(
        &self,
        dimension: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        self.view(|layout| layout.subset(dimension, (range.start_bound(), range.end_bound()), step))
    }

    /// As [`Array::project`].
    pub fn project(&self, dimension: usize, index: usize) -> Result<Self> {
        self.view(|layout| layout.project(dimension, index))
    }

    /// Makes [`Proxy::resolve`] refuse more than this many elements. The default is 2^30.
    #[must_use]
    pub fn with_element_limit(self, element_limit: usize) -> Self {
        Self { element_limit, ..self }
    }

    /// Reads the elements. Only the chunks that they lie in are fetched.
    pub fn resolve(&self) -> Result<Array> {
        if self.shape.len() > self.element_limit {
            let error = Error::new(
                Code::Memory,
                format!(
                    "the proxy has {} elements, and the limit is {}",
                    self.shape.len(),
                    self.element_limit
                ),
            );
            return Err(error.help("take a smaller view, run a program on it, or raise the limit with `with_element_limit`"));
        }
        self.read(Threads::new(None))
    }

    pub(crate) fn read(&self, threads: Threads) -> Result<Array> {
        if self.shape.len() == 0 {
            return Array::blank(self.element(), self.shape());
        }
        let mut array = self.source.read(&self.region(), threads)?;
        // The region rises along the source's dimensions. The view has its own order and directions.
        let mut axes = Dims::new();
        for (dimension, position) in self.positions.iter().enumerate().rev() {
            array = match position.strides().iter().position(|&stride| stride != 0) {
                Some(axis) => {
                    axes.push(axis);
                    array.subset(dimension, .., position.strides()[axis].signum())?
                }
                None => array.project(dimension, 0)?,
            };
        }
        let order: Dims<usize> = (0..axes.len())
            .filter_map(|axis| axes.iter().rev().position(|&other| other == axis))
            .collect();
        Ok(array.permute(order)?.into_original())
    }

    fn region(&self) -> Dims<Stride> {
        let stride =
            |position: &Layout| match position.strides().iter().position(|&stride| stride != 0) {
                Some(axis) => Stride {
                    start: position.rising().offset(),
                    step: position.strides()[axis].unsigned_abs(),
                    count: position.shape()[axis],
                },
                None => Stride::range(position.offset()..position.offset() + 1),
            };
        self.positions.iter().map(stride).collect()
    }

    /// Limits the cache, which every proxy derived from the same store shares.
    pub fn set_cache_limit(&self, bytes: usize) {
        if let Some(mut cache) = self.chunked.as_ref().map(|chunked| chunked.cache()) {
            cache.limit = bytes;
            cache.shrink_to(bytes);
        }
    }

    /// The bytes that the cache holds.
    pub fn cached_bytes(&self) -> usize {
        self.chunked.as_ref().map_or(0, |chunked| chunked.cache().bytes)
    }

    /// Fetches this view's chunks into the cache, which keeps the last ones if they do not all fit.
    pub fn fill_cache(&self) -> Result<()> {
        self.chunked.iter().try_for_each(|chunked| {
            chunked.visit(&self.region(), Threads::new(None), &|_, _| Ok(()))
        })
    }

    /// Empties the cache.
    pub fn clear_cache(&self) {
        self.chunked.iter().for_each(|chunked| chunked.cache().shrink_to(0));
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("element", &format_args!("{}", self.element()))
            .field("shape", &self.shape())
            .finish()
    }
}
