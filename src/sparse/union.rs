//! Lines two matrices up on the entries that either has.

use std::hint::select_unpredictable as pick;

use bytemuck::{Pod, cast_slice};

use super::pattern::blocks;
use super::stitch::Stitcher;
use super::{Pattern, Position};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{ElementType, Threads};

/// The entries of both patterns, and each side's values there, with zeros where it has none. The
/// values have one type.
pub fn union(
    [a, b]: [&Pattern; 2],
    values: [&Array; 2],
    threads: Threads,
) -> Result<(Pattern, [Array; 2])> {
    let (rows, offsets) = if let (Some(left), Some(right)) = (&a.rows, &b.rows) {
        let mut rows = [&left[..], right].concat();
        rows.sort();
        rows.dedup();
        let offsets = [
            a.offsets_for(rows.len(), rows.iter().copied())?,
            b.offsets_for(rows.len(), rows.iter().copied())?,
        ];
        (Some(rows.into()), offsets)
    } else {
        (None, [a.with_all_rows()?.offsets, b.with_all_rows()?.offsets])
    };
    let offsets = offsets.each_ref().map(Array::values::<i64>);
    let most = [a.len() + b.len()];
    let (mut ends, mut columns) = (
        Array::blank(ElementType::I64, &[offsets[0].len()])?,
        Array::blank(a.columns.element(), &most)?,
    );
    let (mut left, mut right) =
        (Array::blank(values[0].element(), &most)?, Array::blank(values[1].element(), &most)?);

    let bounds: Vec<i64> = offsets[0].iter().zip(offsets[1]).map(|(a, b)| a + b).collect();
    let stitcher = Stitcher::new([columns.storage_mut(), left.storage_mut(), right.storage_mut()]);
    let (first, mut rest) = ends.storage_mut::<i64>().split_at_mut(1);
    first[0] = 0;
    let tasks = blocks(&bounds)
        .map(|lines| (rest.split_off_mut(..lines.len()).unwrap_or_default(), lines))
        .enumerate();
    for_index!(a.columns.element(), I => for_size!(values[0].element(), T => {
        let sides = [(a.columns.values::<I>(), values[0].values::<T>()), (b.columns.values(), values[1].values())];
        threads.for_work(most[0]).each_with(tasks, Merged::<I, T>::new, |merged, (number, (ends, lines))| {
            merged.reset((bounds[lines.end] - bounds[lines.start]).get());
            for (end, line) in ends.iter_mut().zip(lines) {
                merged.line([0, 1].map(|k| {
                    let entries = offsets[k][line].get()..offsets[k][line + 1].get();
                    (&sides[k].0[entries.clone()], &sides[k].1[entries])
                }));
                *end = merged.count as i64;
            }
            let Merged { columns, left, right, count } = merged;
            stitcher.append(number, ends, [cast_slice(&columns[..*count]), cast_slice(&left[..*count]), cast_slice(&right[..*count])]);
        });
    }));
    let count = [ends.values::<i64>().last().map_or(0, |count| count.get())];
    Ok((
        Pattern { shape: a.shape, offsets: ends, columns: columns.part(0, &count), rows },
        [left.part(0, &count), right.part(0, &count)],
    ))
}

/// One block's entries.
struct Merged<I, T> {
    columns: Vec<I>,
    left: Vec<T>,
    right: Vec<T>,
    count: usize,
}

impl<I: Position, T: Pod> Merged<I, T> {
    fn new() -> Self {
        Self { columns: Vec::new(), left: Vec::new(), right: Vec::new(), count: 0 }
    }

    fn reset(&mut self, room: usize) {
        let room = room.max(self.columns.len());
        self.columns.resize(room, I::zeroed());
        self.left.resize(room, T::zeroed());
        self.right.resize(room, T::zeroed());
        self.count = 0;
    }

    /// Merges one line. Which side comes next is a coin toss, so nothing branches on it.
    #[inline]
    fn line(&mut self, [(a, left), (b, right)]: [(&[I], &[T]); 2]) {
        let (mut i, mut j) = (0, 0);
        let (left, right) = (&left[..a.len()], &right[..b.len()]);
        let slots = self.columns[self.count..]
            .iter_mut()
            .zip(&mut self.left[self.count..])
            .zip(&mut self.right[self.count..]);
        for ((column, from_left), from_right) in slots {
            let (takes_left, takes_right);
            if i < a.len() && j < b.len() {
                (takes_left, takes_right) = (a[i] <= b[j], b[j] <= a[i]);
                (*column, *from_left, *from_right) = (
                    a[i].min(b[j]),
                    pick(takes_left, left[i], T::zeroed()),
                    pick(takes_right, right[j], T::zeroed()),
                );
            } else if i < a.len() {
                (takes_left, takes_right, *column, *from_left, *from_right) =
                    (true, false, a[i], left[i], T::zeroed());
            } else if j < b.len() {
                (takes_left, takes_right, *column, *from_left, *from_right) =
                    (false, true, b[j], T::zeroed(), right[j]);
            } else {
                break;
            }
            (i, j) = (i + usize::from(takes_left), j + usize::from(takes_right));
            self.count += 1;
        }
    }
}
