//! Sorting. Values are turned into signed integer keys, so one routine serves each width.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, SimdMask};

use super::elementwise::map;
use super::isa::is_wide;
use super::network::{LANES, sort_columns};
use super::{Element, ElementType, Isa, Kernel, Threads};

/// A signed integer that orders as the value with the same bits does, once encoded.
pub trait Key: Pod + Ord + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
    const HIGHEST: Self;

    /// NaN sorts last. With `one_zero`, -0 equals 0 and all NaNs are equal, and cannot be decoded.
    fn encode(self, element: ElementType, one_zero: bool) -> Self;
    fn decode(self, element: ElementType) -> Self;
}

macro_rules! key {
    ($K:ident, $V:ident, $F:ident) => {
        impl Key for $K {
            type Vector<S: Simd> = S::$V;
            const HIGHEST: Self = $K::MAX;

            #[inline(always)]
            fn encode(self, element: ElementType, one_zero: bool) -> Self {
                let magnitude = self & $K::MAX;
                let is_nan = magnitude > $F::INFINITY.to_bits() as $K;
                let float = match (is_nan, one_zero) {
                    (true, true) => $K::MAX,
                    (true, false) => magnitude,
                    _ if one_zero && magnitude == 0 => 0,
                    _ => self,
                };
                if element.is_float() { float } else { self }.decode(element)
            }

            #[inline(always)]
            fn decode(self, element: ElementType) -> Self {
                let negative_float =
                    if element.is_float() { (self >> ($K::BITS - 1)) & $K::MAX } else { 0 };
                let unsigned = if element.is_float() || element.is_signed() { 0 } else { $K::MIN };
                self ^ negative_float ^ unsigned
            }
        }
    };
}

key!(i32, i32s, f32);
key!(i64, i64s, f64);

pub fn encode<K: Key>(isa: Isa, keys: &mut [K], element: ElementType, one_zero: bool) {
    with_isa!(isa, simd => simd.vectorize(#[inline(always)] || {
        keys.iter_mut().for_each(|key| *key = key.encode(element, one_zero));
    }));
}

pub fn decode<K: Key>(isa: Isa, keys: &mut [K], element: ElementType) {
    with_isa!(isa, simd => simd.vectorize(#[inline(always)] || {
        keys.iter_mut().for_each(|key| *key = key.decode(element));
    }));
}

macro_rules! for_key {
    ($element:expr, $T:ident, $K:ident, $U:ident => $body:expr) => {
        if $element.size() == 4 {
            type $K = i32;
            type $U = u32;
            for_types!($element, $T => $body, I32 i32, U32 u32, F32 f32)
        } else {
            type $K = i64;
            type $U = u64;
            for_types!($element, $T => $body, I64 i64, U64 u64, F64 f64)
        }
    };
}

/// The kernel for [`Operation::SortKey`](super::Operation::SortKey).
#[allow(clippy::unnecessary_cast)]
pub(super) fn to_key(isa: Isa, element: ElementType) -> Kernel {
    with_isa!(isa, simd => for_key!(element, T, K, U => map!(simd, |a: K| (a.encode(T::TYPE, false) ^ K::MIN) as U as i64)))
}

/// The kernel that undoes [`to_key`].
#[allow(clippy::unnecessary_cast)]
pub(super) fn from_key(isa: Isa, element: ElementType) -> Kernel {
    with_isa!(isa, simd => for_key!(element, T, K, U => map!(simd, |a: i64| (a as U as K ^ K::MIN).decode(T::TYPE))))
}

/// The least and the greatest of some keys.
pub fn extremes<K: Key>(isa: Isa, keys: &[K]) -> [K; 2] {
    isa.vectorize(
        #[inline(always)]
        || [keys.iter().copied().fold(keys[0], K::min), keys.iter().copied().fold(keys[0], K::max)],
    )
}

/// Where a stable sort puts each of `keys`, which are at most `highest`.
pub fn places(
    keys: impl Iterator<Item = usize> + Clone,
    highest: usize,
) -> impl Iterator<Item = usize> {
    let mut starts = vec![0; highest + 1];
    keys.clone().for_each(|key| starts[key] += 1);
    starts.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
    keys.map(move |key| {
        starts[key] += 1;
        starts[key] - 1
    })
}

/// Keys that start on a cache line, so that no row of a network lies across two.
pub struct Aligned<K> {
    storage: Vec<K>,
    used: Range<usize>,
}

impl<K: Key> Aligned<K> {
    pub fn new(length: usize) -> Self {
        let storage: Vec<K> = bytemuck::zeroed_vec(length + LANES);
        let start = storage.as_ptr().align_offset(64).min(LANES);
        Self { storage, used: start..start + length }
    }

    /// Makes it at least this long. What it held may be lost.
    pub fn require(&mut self, length: usize) {
        if self.len() < length {
            *self = Self::new(length);
        }
    }
}

impl<K> Deref for Aligned<K> {
    type Target = [K];

    fn deref(&self) -> &[K] {
        &self.storage[self.used.clone()]
    }
}

impl<K> DerefMut for Aligned<K> {
    fn deref_mut(&mut self) -> &mut [K] {
        &mut self.storage[self.used.clone()]
    }
}

/// Quicksort stops at runs of this length, and sorts [`LANES`] of them at once with a network.
const LEAF: usize = 128;

/// Sorts one long lane after another, keeping its working memory between them.
pub struct Sorter<K> {
    isa: Isa,
    spare: Vec<K>,
    leaves: Vec<(usize, usize)>,
}

impl<K: Key> Sorter<K> {
    pub fn new(isa: Isa) -> Self {
        Self { isa, spare: Vec::new(), leaves: Vec::new() }
    }

    /// Sorts `keys`, or if `wanted` is given, at least puts the right keys at those positions.
    pub fn sort(&mut self, keys: &mut [K], wanted: Option<&[usize]>) {
        let is_wanted = |start: usize, end: usize| {
            wanted
                .is_none_or(|wanted| wanted.iter().any(|position| (start..end).contains(position)))
        };
        let mut pending = vec![(0, keys.len(), 2 * keys.len().max(1).ilog2())];
        while let Some((start, end, patience)) = pending.pop() {
            let run = &mut keys[start..end];
            if run.len() < 2 || !is_wanted(start, end) {
                continue;
            }
            if patience == 0 {
                run.sort_unstable();
            } else if run.len() <= LEAF {
                self.leaves.push((start, end));
                if self.leaves.len() == LANES {
                    self.sort_leaves(keys);
                }
            } else if !is_constant(self.isa, run) {
                let (below, above) = self.partition(run);
                pending.push((start + above, end, patience - 1));
                pending.push((start, start + below, patience - 1));
            }
        }
        self.sort_leaves(keys);
    }

    /// Sorts `keys` on several threads.
    pub fn sort_shared(&mut self, keys: &mut [K], threads: Threads) {
        let mut runs = vec![keys];
        for _ in 0..(4 * threads.count()).ilog2() {
            let isa = self.isa;
            let halves = threads.map(runs, |run| {
                let (below, above) = Self::new(isa).partition(run);
                let (low, high) = run.split_at_mut(above);
                [&mut low[..below], high]
            });
            runs = halves.into_iter().flatten().collect();
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        threads.each_with(runs, || Self::new(self.isa), |sorter, run| sorter.sort(run, None));
    }

    fn sort_leaves(&mut self, keys: &mut [K]) {
        if self.leaves.len() < LANES / 4 {
            self.leaves.drain(..).for_each(|(start, end)| keys[start..end].sort_unstable());
            return;
        }
        let mut rows = [[K::HIGHEST; LANES]; LEAF + 1];
        for (lane, &(start, end)) in self.leaves.iter().enumerate() {
            rows.iter_mut().zip(&keys[start..end]).for_each(|(row, &key)| row[lane] = key);
        }
        sort_columns(self.isa, &mut rows, None);
        for (lane, (start, end)) in self.leaves.drain(..).enumerate() {
            keys[start..end].iter_mut().zip(&rows).for_each(|(key, row)| *key = row[lane]);
        }
    }

    /// Returns `(below, above)`: keys before `below` are less than those from `above` on, and the
    /// ones between are in place.
    fn partition(&mut self, keys: &mut [K]) -> (usize, usize) {
        if keys.is_empty() {
            return (0, 0);
        }
        let mut sample: [K; 9] = std::array::from_fn(|k| keys[(2 * k + 1) * keys.len() / 18]);
        sample.sort_unstable();
        if self.spare.len() < keys.len() + LANES {
            self.spare = bytemuck::zeroed_vec(keys.len() + LANES);
        }
        let (pivot, spare) = (sample[4], &mut self.spare);
        with_isa!(self.isa, simd => simd.vectorize(#[inline(always)] || {
            match split::<_, K, false>(simd, keys, spare, pivot) {
                // The pivot is the least key: set aside all that equal it.
                0 => (0, split::<_, K, true>(simd, keys, spare, pivot)),
                below => (below, below),
            }
        }))
    }
}

/// Whether all keys are equal. Two of them nearly always show that they are not.
fn is_constant<K: Key>(isa: Isa, keys: &[K]) -> bool {
    keys[0] == keys[keys.len() - 1] && extremes(isa, keys) == [keys[0]; 2]
}

/// Moves the keys below the pivot, or with `OR_EQUAL` not above it, to the front, and counts them.
#[inline(always)]
fn split<S: Simd, K: Key, const OR_EQUAL: bool>(
    simd: S,
    keys: &mut [K],
    spare: &mut [K],
    pivot: K,
) -> usize {
    let (mut read, mut low, mut high) = (0, 0, 0);
    let width = K::Vector::<S>::LEN;
    while is_wide(simd) && read + width <= keys.len() {
        let vector = K::Vector::<S>::from_slice(simd, &keys[read..][..width]);
        let is_low = if OR_EQUAL { vector.simd_le(pivot) } else { vector.simd_lt(pivot) };
        let count = is_low.to_bitmask().count_ones() as usize;
        vector.compress(is_low).store_slice(&mut keys[low..][..width]);
        vector.compress(!is_low).store_slice(&mut spare[high..][..width]);
        (read, low, high) = (read + width, low + count, high + width - count);
    }
    for read in read..keys.len() {
        let key = keys[read];
        let is_low = if OR_EQUAL { key <= pivot } else { key < pivot };
        (keys[low], spare[high]) = (key, key);
        (low, high) = (low + usize::from(is_low), high + usize::from(!is_low));
    }
    keys[low..].copy_from_slice(&spare[..high]);
    low
}
