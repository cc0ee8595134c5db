//! Evenly spaced parts of an array that lives elsewhere, and the traits to read and write them.

use super::{Array, Dims};
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};

/// `count` positions from `start` on, `step` apart. `step` is at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stride {
    pub start: usize,
    pub step: usize,
    pub count: usize,
}

/// The positions along each dimension.
pub type Region = [Stride];

impl Stride {
    pub fn all(count: usize) -> Self {
        Self { start: 0, step: 1, count }
    }

    pub fn range(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start, step: 1, count: range.len() }
    }

    pub fn at(&self, k: usize) -> usize {
        self.start + k * self.step
    }

    /// One past the last position.
    pub fn end(&self) -> usize {
        if self.count == 0 { self.start } else { self.at(self.count - 1) + 1 }
    }

    /// How many positions come before `position`.
    pub fn before(&self, position: usize) -> usize {
        position.saturating_sub(self.start).div_ceil(self.step).min(self.count)
    }
}

pub fn counts(region: &Region) -> Dims<usize> {
    region.iter().map(|stride| stride.count).collect()
}

/// An array that is read a region at a time.
pub trait Source: Send + Sync {
    fn element(&self) -> ElementType;
    fn shape(&self) -> &[usize];
    /// The shape of the pieces that cost as much to read in part as in whole.
    fn grain(&self) -> Dims<usize>;
    /// Whether a small part of a piece can be read without the rest.
    fn is_seekable(&self) -> bool {
        false
    }

    /// A row-major array of the region's elements.
    fn read(&self, region: &Region, threads: Threads) -> Result<Array>;
}

/// An array that is written a box at a time.
pub trait Sink: Send {
    /// Returns the shape of the pieces that are best written whole.
    fn begin(&mut self, element: ElementType, shape: &[usize]) -> Result<Dims<usize>>;
    /// Writes a row-major array whose first element is at `origin`.
    fn write(&mut self, origin: &[usize], block: &Array, threads: Threads) -> Result<()>;

    fn write_whole(&mut self, array: &Array, threads: Threads) -> Result<()> {
        self.begin(array.element(), array.shape())?;
        self.write(&vec![0; array.rank()], &array.to_row_major()?, threads)
    }
}

/// The shape of a run of about `elements` adjacent elements of a row-major array.
pub fn row_major_grain(shape: &[usize], mut elements: usize) -> Dims<usize> {
    let mut grain: Dims<usize> = shape.into();
    for length in grain.iter_mut().rev() {
        let taken = elements.clamp(1, (*length).max(1));
        (elements, *length) = (if taken < *length { 1 } else { elements / taken }, taken);
    }
    grain
}

/// Every index below `lengths`, in row-major order.
pub fn indices(lengths: &[usize]) -> impl Iterator<Item = Dims<usize>> + Send + use<> {
    let lengths: Dims<usize> = lengths.into();
    (0..lengths.iter().product()).map(move |position| index_at(&lengths, position))
}

/// The index below `lengths` that has this position in row-major order.
pub fn index_at(lengths: &[usize], mut position: usize) -> Dims<usize> {
    let mut index: Dims<usize> = lengths.into();
    index.iter_mut().rev().for_each(|k| (*k, position) = (position % *k, position / *k));
    index
}
