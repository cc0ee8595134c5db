//! The two public sparse matrices. They share one storage, so converting copies no entry.

use std::fmt;

use super::{Pattern, Position, Triplets};
use crate::array::{Array, Region, Stride};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{Element, ElementType, Scalar, Threads};

/// A sparse matrix that needs memory for its entries only, whatever its size.
///
/// Entries are kept in row-major order. Repeated coordinates are added, and zeros are dropped.
///
/// ```
/// use dimstack::Coo;
///
/// let huge = Coo::from_triplets([1 << 35, 1 << 36], [(7, 1 << 35, 2.0), (0, 0, 1.0)])?;
/// let doubled = huge.add(&huge)?.transpose()?;
/// assert_eq!(doubled.triplets::<f64>()?.collect::<Vec<_>>(), [(0, 0, 2.0), (1 << 35, 7, 4.0)]);
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone)]
pub struct Coo {
    pub(crate) pattern: Pattern,
    /// A row-major vector with one value for each entry.
    pub(crate) values: Array,
}

/// A sparse matrix in compressed rows. Besides its entries, it holds an offset for every row.
///
/// ```
/// use dimstack::{Array, Csr};
///
/// let matrix = Csr::from_flat([2, 2], vec![1, 7, 0, 2])?;
/// assert_eq!(matrix.row_offsets(), [0, 2, 3]);
/// assert_eq!(matrix.times(&Array::from(vec![1, 2]))?.to_vec::<i64>()?, [15, 4]);
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Csr(pub(crate) Coo);

impl Coo {
    /// A matrix from `(row, column, value)`, counted from 0, in any order. Repeated integers that outgrow
    /// their type make the matrix `i64`.
    pub fn from_triplets<T: Element>(
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let coordinate = |position: usize| i64::try_from(position).unwrap_or(i64::MAX);
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = triplets
            .into_iter()
            .map(|(row, column, value)| (coordinate(row), coordinate(column), value))
            .collect();
        Triplets { rows: rows.into(), columns: columns.into(), values: values.into() }
            .build(shape, Threads::new(None))
    }

    /// The non-zero elements of a flat list in row-major order.
    pub fn from_flat<T: Element>(shape: [usize; 2], values: Vec<T>) -> Result<Self> {
        Self::from_dense(&Array::from_vec(shape, values)?)
    }

    /// The non-zero elements of a matrix.
    pub fn from_dense(matrix: &Array) -> Result<Self> {
        if matrix.rank() != 2 {
            return Err(Error::new(
                Code::Rank,
                format!("a sparse matrix has 2 dimensions, and this array has {}", matrix.rank()),
            ));
        }
        Self::compress(&matrix.to_row_major()?, Threads::new(None))
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.pattern.shape
    }

    /// The type of the values.
    pub fn element(&self) -> ElementType {
        self.values.element()
    }

    /// The number of entries.
    pub fn nnz(&self) -> usize {
        self.pattern.len()
    }

    /// The share of elements that are not zero.
    pub fn density(&self) -> f64 {
        self.nnz() as f64 / (self.shape()[0] as f64 * self.shape()[1] as f64)
    }

    /// The share of elements that are zero.
    pub fn sparsity(&self) -> f64 {
        1.0 - self.density()
    }

    /// The entries' values, as a vector.
    pub fn values(&self) -> &Array {
        &self.values
    }

    /// The entries' rows and columns.
    pub fn coordinates(&self) -> impl Iterator<Item = (usize, usize)> {
        self.pattern.spans().flat_map(move |(row, entries)| {
            entries.map(move |entry| (row, self.pattern.column(entry)))
        })
    }

    /// The entries, if their values have the type `T`.
    pub fn triplets<T: Element>(&self) -> Result<impl Iterator<Item = (usize, usize, T)>> {
        Ok(self
            .coordinates()
            .zip(self.values.iter()?)
            .map(|((row, column), value)| (row, column, value)))
    }

    /// One element, which is zero unless it has an entry.
    pub fn get(&self, row: usize, column: usize) -> Option<Scalar> {
        let one = |start| Stride { start, step: 1, count: 1 };
        (row < self.shape()[0] && column < self.shape()[1])
            .then(|| self.block(&[one(row), one(column)], Threads::ONE).ok()?.first())?
    }

    /// How many entries lie in each cell of a grid of this many rows and columns, in row-major order.
    pub fn counts(&self, grid: [usize; 2]) -> Vec<usize> {
        let mut counts = vec![0; grid[0] * grid[1]];
        let cell = |axis: usize, position: usize| {
            (position as u128 * grid[axis] as u128 / self.shape()[axis] as u128) as usize
        };
        for (row, column) in self.coordinates().filter(|_| !grid.contains(&0)) {
            counts[cell(0, row) * grid[1] + cell(1, column)] += 1;
        }
        counts
    }

    /// The same matrix in compressed rows.
    pub fn to_csr(&self) -> Result<Csr> {
        Ok(Csr(Self { pattern: self.pattern.with_all_rows()?, values: self.values.clone() }))
    }

    /// The same matrix with its zeros written out.
    pub fn to_dense(&self) -> Result<Array> {
        self.block(&self.shape().map(Stride::all), Threads::new(None))
    }

    /// A part of the matrix, with its zeros written out.
    pub(crate) fn block(&self, region: &Region, threads: Threads) -> Result<Array> {
        let (down, across) = (region[0], region[1]);
        let mut block = Array::blank(self.element(), &[down.count, across.count])?;
        let threads = threads.for_work(block.len() / 4);
        let (per_task, find) = (((1 << 16) / across.count.max(1)).max(1), self.pattern.finder());
        for_index!(self.pattern.columns.element(), I => for_size!(self.element(), T => {
            let (columns, values) = (self.pattern.columns.values::<I>(), self.values.values::<T>());
            threads.each(block.storage_mut::<T>().chunks_mut((per_task * across.count).max(1)).enumerate(), |(task, rows)| {
                bytemuck::fill_zeroes(rows);
                for (k, row) in rows.chunks_mut(across.count).enumerate() {
                    let entries = find(down.at(task * per_task + k));
                    let first = entries.start + columns[entries.clone()].partition_point(|column| column.get() < across.start);
                    for entry in (first..entries.end).take_while(|&entry| columns[entry].get() < across.end()) {
                        match columns[entry].get() - across.start {
                            place if across.step == 1 => row[place] = values[entry],
                            place if place % across.step == 0 => row[place / across.step] = values[entry],
                            _ => {}
                        }
                    }
                }
            });
        }));
        Ok(block)
    }
}

impl Csr {
    /// As [`Coo::from_triplets`].
    pub fn from_triplets<T: Element>(
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        Coo::from_triplets(shape, triplets)?.to_csr()
    }

    /// As [`Coo::from_flat`].
    pub fn from_flat<T: Element>(shape: [usize; 2], values: Vec<T>) -> Result<Self> {
        Coo::from_flat(shape, values)?.to_csr()
    }

    /// Where each row's entries start, and then their number.
    pub fn row_offsets(&self) -> &[i64] {
        self.0.pattern.offsets.values()
    }

    /// Each entry's column, as a vector of `u32` if both dimensions fit in one, and else of `i64`.
    pub fn column_indices(&self) -> &Array {
        &self.0.pattern.columns
    }

    /// The same matrix as coordinates.
    pub fn to_coo(&self) -> Coo {
        self.0.clone()
    }
}

/// Everything that reads a [`Coo`] reads a `Csr` too.
impl std::ops::Deref for Csr {
    type Target = Coo;

    fn deref(&self) -> &Coo {
        &self.0
    }
}

impl PartialEq for Coo {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape()
            && self.values == other.values
            && self.coordinates().eq(other.coordinates())
    }
}

impl fmt::Debug for Coo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coo")
            .field("element", &format_args!("{}", self.element()))
            .field("shape", &self.shape())
            .field("nnz", &self.nnz())
            .finish()
    }
}

impl fmt::Debug for Csr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Csr").field(&self.0).finish()
    }
}
