//! Boolean matrices at one bit per element.

use super::{Array, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Isa, Threads, bits};

/// A relation: a matrix of booleans whose rows are packed into words.
///
/// ```
/// use dimstack::BitMatrix;
///
/// let mut edges = BitMatrix::new(3, 3)?;
/// edges.set(0, 1, true)?;
/// edges.set(1, 2, true)?;
/// assert!(edges.transitive_closure().get(0, 2)?);
/// # Ok::<(), dimstack::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BitMatrix {
    rows: usize,
    columns: usize,
    /// Bits past the last column are clear.
    words: Vec<u64>,
}

/// What a product does when its inner dimensions differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// It fails.
    Strict,
    /// The shorter one is padded with zeros.
    Zeros,
    /// The shorter one is padded with the matching part of the identity matrix.
    Identity,
}

impl BitMatrix {
    /// A matrix with no bit set.
    pub fn new(rows: usize, columns: usize) -> Result<Self> {
        let words = rows
            .checked_mul(columns.div_ceil(64))
            .and_then(|words| bytemuck::try_zeroed_vec(words).ok());
        let refuse =
            || Error::new(Code::Memory, format!("cannot allocate {rows} by {columns} bits"));
        Ok(Self { rows, columns, words: words.ok_or_else(refuse)? })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// One element.
    pub fn get(&self, row: usize, column: usize) -> Result<bool> {
        Ok(self.words[self.word(row, column)?] >> (column % 64) & 1 == 1)
    }

    /// Replaces one element.
    pub fn set(&mut self, row: usize, column: usize, value: bool) -> Result<()> {
        let (word, bit) = (self.word(row, column)?, column % 64);
        self.words[word] = self.words[word] & !(1 << bit) | u64::from(value) << bit;
        Ok(())
    }

    /// The matrix with its diagonal set.
    #[must_use]
    pub fn reflexive_closure(&self) -> Self {
        let mut closure = self.clone();
        for k in 0..self.rows.min(self.columns) {
            closure.words[k * self.width() + k / 64] |= 1 << (k % 64);
        }
        closure
    }

    /// The paths of length 1 or more, through nodes that are both a row and a column.
    #[must_use]
    pub fn transitive_closure(&self) -> Self {
        self.clone().closed(Isa::best(), Threads::new(None))
    }

    /// The transitive closure of a square relation whose all-zero columns are left out. Column `c`
    /// stands for the node of row `row_of_column[c]`.
    pub fn compressed_closure(&self, row_of_column: &[usize]) -> Result<Self> {
        if row_of_column.len() != self.columns {
            return Err(Error::new(
                Code::Shape,
                format!(
                    "the map has length {}, and the matrix is {}",
                    row_of_column.len(),
                    shape_text(&self.shape())
                ),
            ));
        }
        if let Some(row) = row_of_column.iter().find(|&&row| row >= self.rows) {
            return Err(Error::new(
                Code::Index,
                format!("the map names row {row}, and the matrix is {}", shape_text(&self.shape())),
            ));
        }
        let mut closure = self.clone();
        bits::close(
            Isa::best(),
            Threads::new(None),
            &mut closure.words,
            self.width(),
            row_of_column,
        );
        Ok(closure)
    }

    /// The join of two relations.
    pub fn product(&self, right: &Self, padding: Padding) -> Result<Self> {
        if padding == Padding::Strict && self.columns != right.rows {
            return Err(Error::new(
                Code::Shape,
                format!(
                    "cannot multiply {} by {}",
                    shape_text(&self.shape()),
                    shape_text(&right.shape())
                ),
            ));
        }
        let mut product = self.times(right, Isa::best(), Threads::new(None))?;
        if padding == Padding::Identity {
            // Padded columns of the left side pass the right side's rows on, and the other way round.
            for k in self.columns..right.rows.min(self.rows) {
                let row = k * right.width()..(k + 1) * right.width();
                product.words[row.clone()]
                    .iter_mut()
                    .zip(&right.words[row])
                    .for_each(|(word, other)| *word |= other);
            }
            for row in 0..self.rows {
                for k in right.rows..self.columns.min(right.columns) {
                    product.words[row * right.width() + k / 64] |=
                        u64::from(self.get(row, k)?) << (k % 64);
                }
            }
        }
        Ok(product)
    }

    /// The matrix as an array of `bool`.
    pub fn to_array(&self) -> Result<Array> {
        let mut array = Array::blank(ElementType::Bool, &self.shape())?;
        self.unpack(array.storage_mut(), Threads::new(None));
        Ok(array)
    }

    fn width(&self) -> usize {
        self.columns.div_ceil(64)
    }

    fn word(&self, row: usize, column: usize) -> Result<usize> {
        if row >= self.rows || column >= self.columns {
            return Err(Error::new(
                Code::Index,
                format!(
                    "the index [{row}, {column}] is not in a matrix of shape {}",
                    shape_text(&self.shape())
                ),
            ));
        }
        Ok(row * self.width() + column / 64)
    }

    pub(crate) fn closed(mut self, isa: Isa, threads: Threads) -> Self {
        let (width, nodes) = (self.width(), Vec::from_iter(0..self.rows.min(self.columns)));
        bits::close(isa, threads, &mut self.words, width, &nodes);
        self
    }

    pub(crate) fn times(&self, right: &Self, isa: Isa, threads: Threads) -> Result<Self> {
        let mut product = Self::new(self.rows, right.columns)?;
        bits::multiply(
            isa,
            threads,
            (&mut product.words, right.width()),
            (&self.words, self.width()),
            (&right.words, right.width()),
        );
        Ok(product)
    }

    /// The matrix for row-major bytes that are 0 or 1.
    pub(crate) fn pack(
        bytes: &[u8],
        [rows, columns]: [usize; 2],
        threads: Threads,
    ) -> Result<Self> {
        let mut matrix = Self::new(rows, columns)?;
        let (columns, width) = (columns.max(1), matrix.width().max(1));
        let bands = bytes.chunks(64 * columns).zip(matrix.words.chunks_mut(64 * width));
        threads.for_work(bytes.len() / 8).each(bands, |(bytes, words)| {
            bytes
                .chunks(columns)
                .zip(words.chunks_mut(width))
                .for_each(|(bytes, words)| bits::pack(bytes, words));
        });
        Ok(matrix)
    }

    pub(crate) fn unpack(&self, bytes: &mut [u8], threads: Threads) {
        let (columns, width) = (self.columns.max(1), self.width().max(1));
        let threads = threads.for_work(bytes.len() / 8);
        threads.each(
            bytes.chunks_mut(64 * columns).zip(self.words.chunks(64 * width)),
            |(bytes, words)| {
                bytes
                    .chunks_mut(columns)
                    .zip(words.chunks(width))
                    .for_each(|(bytes, words)| bits::unpack(words, bytes));
            },
        );
    }
}

impl TryFrom<&Array> for BitMatrix {
    type Error = Error;

    /// Packs a matrix of `bool`.
    fn try_from(array: &Array) -> Result<Self> {
        array.require(ElementType::Bool)?;
        let shape = array.shape().try_into().map_err(|_| {
            Error::new(
                Code::Rank,
                format!("a bit matrix has 2 dimensions, and this array has {}", array.rank()),
            )
        })?;
        Self::pack(array.to_row_major()?.bytes(), shape, Threads::new(None))
    }
}
