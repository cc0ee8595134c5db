//! From entries in any order to a matrix: sorted, with repeats added and zeros dropped.

use super::distribute::distribute;
use super::pattern::{BLOCK, blocks};
use super::{Coo, Pattern, Position, index_type};
use crate::array::{Array, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{ElementType, Number, Scalar, Threads};

/// Entries in any order: three vectors of one length. Coordinates are `i64` or `u32`, from 0.
#[derive(Clone, Debug)]
pub struct Triplets {
    pub rows: Array,
    pub columns: Array,
    pub values: Array,
}

/// `coordinates` as indices for a matrix of this `shape`, along its dimension `axis`.
fn indices(coordinates: &Array, shape: [usize; 2], axis: usize, threads: Threads) -> Result<Array> {
    for_index!(coordinates.element(), From => {
        let (all, length) = (coordinates.values::<From>(), shape[axis]);
        threads.for_work(all.len() / 4).try_each(all.chunks(BLOCK), || (), |(), part| {
            if !part.iter().fold(false, |is_out, position| is_out | (position.get() >= length)) {
                return Ok(());
            }
            let wrong = part.iter().find(|position| position.get() >= length).map_or(0, |position| position.get() as i64);
            let what = ["row", "column"][axis];
            Err(Error::new(Code::Index, format!("{what} {wrong}, counted from 0, is not in a matrix of shape {}", shape_text(&shape))))
        })?;
        if coordinates.element() == index_type(shape) {
            return Ok(coordinates.clone());
        }
        let mut narrow = Array::blank(index_type(shape), &[all.len()])?;
        for_index!(narrow.element(), To => {
            threads.for_work(all.len() / 4).each(narrow.storage_mut::<To>().chunks_mut(BLOCK).zip(all.chunks(BLOCK)), |(to, from)| {
                to.iter_mut().zip(from).for_each(|(to, from)| *to = To::new(from.get()));
            });
        });
        Ok(narrow)
    })
}

impl Triplets {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn part(&self, entries: std::ops::Range<usize>) -> Self {
        let part = |vector: &Array| vector.part(entries.start, &[entries.len()]);
        Self { rows: part(&self.rows), columns: part(&self.columns), values: part(&self.values) }
    }

    /// A copy of `parts`, whose coordinates are `i64`, one after another.
    pub fn joined(parts: &[Self], element: ElementType) -> Result<Self> {
        let joined =
            |element, field: fn(&Self) -> &Array| Array::joined(element, parts.iter().map(field));
        Ok(Self {
            rows: joined(ElementType::I64, |part| &part.rows)?,
            columns: joined(ElementType::I64, |part| &part.columns)?,
            values: joined(element, |part| &part.values)?,
        })
    }

    pub fn build(&self, shape: [usize; 2], threads: Threads) -> Result<Coo> {
        if shape[0].max(shape[1]) > i64::MAX as usize {
            return Err(Error::new(
                Code::Limit,
                format!("the shape {} has a length over 2^63", shape_text(&shape)),
            ));
        }
        let (rows, columns) =
            (indices(&self.rows, shape, 0, threads)?, indices(&self.columns, shape, 1, threads)?);
        let (pattern, values) = for_index!(rows.element(), I => match (rows.values::<I>(), columns.values::<I>()) {
            (sorted, _) if sorted.is_sorted() => {
                let lines = sorted.chunk_by(|a, b| a == b).map(|line| (line[0].get(), line.len()));
                (Pattern::from_lines(shape, lines, columns)?, self.values.clone())
            }
            _ => distribute(shape, &rows, &columns, &self.values, threads)?,
        });
        canonical(pattern, values, threads)
    }
}

/// The matrix for lines whose columns may be in any order.
fn canonical(mut pattern: Pattern, mut values: Array, threads: Threads) -> Result<Coo> {
    let rises = |pattern: &Pattern, strictly: bool| {
        let offsets = pattern.offsets.values::<i64>();
        for_index!(pattern.columns.element(), I => {
            let columns = pattern.columns.values::<I>();
            let line_rises = |line: &[i64]| columns[line[0].get()..line[1].get()].is_sorted_by(|a, b| a < b || (!strictly && a == b));
            let blocks = threads.for_work(pattern.len()).map(blocks(offsets), |lines| offsets[lines.start..=lines.end].windows(2).all(line_rises));
            !blocks.contains(&false)
        })
    };
    if !rises(&pattern, true) {
        for _ in 0..if rises(&pattern, false) { 0 } else { 2 } {
            (pattern, values) = pattern.transposed(&values, threads)?;
        }
        if !rises(&pattern, true) {
            (pattern, values) = add_repeats(&pattern, &values)?;
        }
    }
    Coo::without_zeros(pattern, values, threads)
}

/// Adds up the values that share a place. Integers that outgrow their type become `i64`.
fn add_repeats(pattern: &Pattern, values: &Array) -> Result<(Pattern, Array)> {
    let (mut firsts, mut sums) = (Vec::new(), Vec::new());
    let value = |entry: usize| values.scalar_at(values.layout().offset() + entry).number();
    for line in 0..pattern.lines() {
        let mut entries = pattern.entries(line..line + 1).peekable();
        while let Some(first) = entries.next() {
            let repeats = std::iter::from_fn(|| {
                entries.next_if(|&entry| pattern.column(entry) == pattern.column(first))
            });
            let sum = repeats.map(value).fold(None, |sum: Option<Number>, next| {
                Some(match (sum.unwrap_or_else(|| value(first)), next) {
                    (Number::Whole(a), Number::Whole(b))
                        if values.element() == ElementType::Bool =>
                    {
                        Number::Whole(a | b)
                    }
                    (Number::Whole(a), Number::Whole(b)) => Number::Whole(a + b),
                    (Number::Float(a), Number::Float(b)) => Number::Float(a + b),
                    (a, b) => Number::Complex(a.complex() + b.complex()),
                })
            });
            sums.extend(sum.map(|sum| (firsts.len(), line, sum)));
            firsts.push(first as i64);
        }
    }
    let fits = sums.iter().all(|sum| Scalar::new(values.element(), sum.2).is_some());
    let element = if fits { values.element() } else { ElementType::I64 };
    let mut added = Array::blank(element, &[firsts.len()])?;
    let mut sums = sums.into_iter().peekable();
    for (k, (slot, &first)) in
        added.storage_mut::<u8>().chunks_mut(element.size()).zip(&firsts).enumerate()
    {
        let number = sums.next_if(|sum| sum.0 == k).map_or_else(|| value(first.get()), |sum| sum.2);
        let overflow = || {
            let row = pattern.row(
                pattern.offsets.values::<i64>().partition_point(|&offset| offset <= first) - 1,
            );
            Error::new(
                Code::Overflow,
                format!(
                    "the repeated entries at [{row}, {}], counted from 0, overflow i64",
                    pattern.column(first.get())
                ),
            )
        };
        slot.copy_from_slice(Scalar::new(element, number).ok_or_else(overflow)?.bytes());
    }
    Ok((pattern.keeping(&firsts, pattern.shape[1], pattern.columns.picked(&firsts)?), added))
}

impl Coo {
    /// The matrix with these entries, less those whose value is zero.
    pub(crate) fn without_zeros(pattern: Pattern, values: Array, threads: Threads) -> Result<Self> {
        Ok(match values.nonzero_positions(threads, true)? {
            None => Self { pattern, values },
            Some(kept) => {
                let kept = kept.values();
                Self {
                    pattern: pattern.keeping(kept, pattern.shape[1], pattern.columns.picked(kept)?),
                    values: values.picked(kept)?,
                }
            }
        })
    }

    /// The matrix for compressed rows from outside, whose columns may be in any order.
    pub(crate) fn from_rows(
        shape: [usize; 2],
        offsets: Array,
        columns: &Array,
        values: Array,
        threads: Threads,
    ) -> Result<Self> {
        let broken = |why: String| Err(Error::new(Code::Format, why));
        let ends = offsets.values::<i64>();
        if ends.len().checked_sub(1) != Some(shape[0]) {
            return broken(format!(
                "there are {} pointers, and {} lines need one more than that",
                ends.len(),
                shape[0]
            ));
        }
        if let Some(line) = ends.windows(2).position(|pair| pair[0] > pair[1]) {
            return broken(format!(
                "pointer {} is {}, which is less than the {} before it",
                line + 1,
                ends[line + 1],
                ends[line]
            ));
        }
        if ends[0] != 0 || ends[shape[0]].get() != columns.len() {
            return broken(format!(
                "the pointers run from {} to {}, not from 0 to {}, the number of entries",
                ends[0],
                ends[shape[0]],
                columns.len()
            ));
        }
        canonical(
            Pattern { shape, offsets, columns: indices(columns, shape, 1, threads)?, rows: None },
            values,
            threads,
        )
    }

    /// The non-zero elements of a row-major matrix.
    pub(crate) fn compress(matrix: &Array, threads: Threads) -> Result<Self> {
        let shape = [matrix.shape()[0], matrix.shape()[1]];
        let all = matrix.clone().reshaped(&[matrix.len()]);
        let positions =
            all.nonzero_positions(threads, false)?.expect("the positions were asked for");
        let (mut columns, mut rest) =
            (Array::blank(index_type(shape), &[positions.len()])?, positions.values::<i64>());
        let mut lines = Vec::new();
        for_index!(columns.element(), I => {
            let mut slots = columns.storage_mut::<I>().iter_mut();
            while let Some(first) = rest.first() {
                let row = first.get() / shape[1];
                let line = rest.split_off(..rest[..rest.len().min(shape[1])].partition_point(|position| position.get() < (row + 1) * shape[1])).unwrap_or_default();
                line.iter().zip(&mut slots).for_each(|(position, slot)| *slot = I::new(position.get() - row * shape[1]));
                lines.push((row, line.len()));
            }
        });
        Ok(Self {
            pattern: Pattern::from_lines(shape, lines, columns)?,
            values: all.picked(positions.values())?,
        })
    }
}
