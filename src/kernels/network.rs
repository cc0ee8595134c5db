//! A bitonic sorting network. Its comparisons do not depend on the values, so each vector instruction serves many
//! lanes, and four of its layers at a time run in registers.

use fearless_simd::{Simd, SimdBase};

use super::Isa;
use super::sort::Key;

/// How many lanes are sorted at once.
pub const LANES: usize = 16;
/// How many rows are held in registers.
const GROUP: usize = 16;

/// Sorts each column of all rows but the last, which stands in for the missing ones up to a power of two. If
/// `wanted` is given, only those rows need end up right.
pub fn sort_columns<K: Key>(isa: Isa, rows: &mut [[K; LANES]], wanted: Option<&[usize]>) {
    let Some(padding) = rows.last_mut() else { return };
    *padding = [K::HIGHEST; LANES];
    with_isa!(isa, simd => simd.vectorize(#[inline(always)] || {
        for lane in (0..LANES).step_by(width::<_, K>(simd)) {
            sort_vectors(Columns { simd, rows, lane }, wanted);
        }
    }));
}

#[inline(always)]
fn width<S: Simd, K: Key>(_: S) -> usize {
    K::Vector::<S>::LEN
}

/// Runs `$body` for each position in a group. The compiler unrolls no loop that is this long, and would then
/// keep the group in memory.
macro_rules! each {
    ($k:ident => $body:expr) => { each!($k => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    ($k:ident => $body:expr; $($position:literal)*) => {{ $({ let $k: usize = $position; $body; })* }};
}

/// One vector's worth of lanes.
struct Columns<'a, S, K> {
    simd: S,
    rows: &'a mut [[K; LANES]],
    lane: usize,
}

impl<S: Simd, K: Key> Columns<'_, S, K> {
    #[inline(always)]
    fn at(&mut self, row: usize) -> &mut [K] {
        let (row, width) = (row.min(self.rows.len() - 1), K::Vector::<S>::LEN);
        &mut self.rows[row][self.lane.min(LANES - width)..][..width]
    }

    #[inline(always)]
    fn load(&mut self, row: impl Fn(usize) -> usize) -> [K::Vector<S>; GROUP] {
        let mut group = [K::Vector::<S>::splat(self.simd, K::HIGHEST); GROUP];
        each!(k => group[k] = K::Vector::<S>::from_slice(self.simd, self.at(row(k))));
        group
    }

    #[inline(always)]
    fn store(&mut self, group: [K::Vector<S>; GROUP], row: impl Fn(usize) -> usize) {
        each!(k => group[k].store_slice(self.at(row(k))));
    }
}

/// For each of the masks in turn, orders every pair of vectors whose positions differ by it.
macro_rules! layers {
    ($group:ident: $($mask:literal)*) => {{$(
        each!(low => if low < low ^ $mask {
            let (a, b) = ($group[low], $group[low ^ $mask]);
            ($group[low], $group[low ^ $mask]) = (SimdBase::min(a, b), SimdBase::max(a, b));
        });
    )*}};
}

#[inline(always)]
fn sort_vectors<S: Simd, K: Key>(mut columns: Columns<'_, S, K>, wanted: Option<&[usize]>) {
    let length = columns.rows.len() - 1;
    for first in (0..length).step_by(GROUP) {
        let mut group = columns.load(|k| first + k);
        layers!(group: 1 3 1);
        if length > 4 {
            layers!(group: 7 2 1 15 4 2 1);
        }
        columns.store(group, |k| first + k);
    }
    let mut run = GROUP;
    while run < length {
        // Two runs make a bitonic sequence if the second is read backwards. Each layer halves such a sequence.
        let mut span = 2 * run;
        while span > 1 {
            let block = span.max(GROUP);
            let step = block / GROUP;
            for first in (0..length).step_by(block) {
                let matters = |wanted: &[usize]| {
                    wanted.iter().any(|row| (first..first + block).contains(row))
                };
                let has_partner = first / (2 * run) * (2 * run) + run < length;
                if !has_partner || (2 * run >= length && !wanted.is_none_or(matters)) {
                    continue;
                }
                for offset in 0..step.min(length - first) {
                    // The upper half starts at another row, and is read backwards, only in the first layer.
                    let (low, half) = (first + offset, GROUP / 2);
                    let high =
                        first + block / 2 + if span > run { step - 1 - offset } else { offset };
                    let row =
                        |k: usize| if k < half { low + k * step } else { high + (k - half) * step };
                    let mut group = match span > run {
                        true => columns.load(|k| row(if k < half { k } else { k ^ (half - 1) })),
                        false => columns.load(row),
                    };
                    if span >= 16 {
                        layers!(group: 8);
                    }
                    if span >= 8 {
                        layers!(group: 4);
                    }
                    if span >= 4 {
                        layers!(group: 2);
                    }
                    layers!(group: 1);
                    columns.store(group, row);
                }
            }
            span /= GROUP;
        }
        run *= 2;
    }
}
