//! Sorts every lane of an array. Short lanes are sorted side by side, and long ones in turn.

use super::jobs::Strided;
use super::{Address, Settings};
use crate::array::Array;
use crate::kernels::network::{LANES, sort_columns};
use crate::kernels::sort::{self, Aligned, Key, Sorter};
use crate::kernels::{self, Block, ElementType, Isa, Loop, Nest, Plane, Threads};

/// The longest lanes that a network sorts faster than quicksort.
const SHORT: usize = 1536;
/// A single lane this long is shared between threads.
const LONG: usize = 1 << 16;

/// Keys within this range are put in order by counting them.
const COUNTED: usize = 1 << 16;

pub enum Wanted {
    Values,
    Order,
    /// The values at these positions of the sorted lane.
    Ranks(Vec<usize>),
}

/// No more than `most_lanes` are copied at once.
pub fn run(
    values: &Strided,
    axis: usize,
    wanted: &Wanted,
    most_lanes: usize,
    out: &mut Array,
    settings: &Settings,
) {
    match values.element.size() {
        4 => sort_lanes::<i32>(values, axis, wanted, most_lanes, out, settings),
        _ => sort_lanes::<i64>(values, axis, wanted, most_lanes, out, settings),
    }
}

fn sort_lanes<K: Key + Into<i64>>(
    values: &Strided,
    axis: usize,
    wanted: &Wanted,
    most_lanes: usize,
    out: &mut Array,
    settings: &Settings,
) {
    let (length, size) = (values.shape[axis], size_of::<K>());
    let out_strides = out.layout().strides();
    let others = (0..values.shape.len()).filter(|&other| other != axis && values.shape[other] > 1);
    let loops = others.map(|other| Loop {
        length: values.shape[other],
        strides: [out_strides[other], values.strides[other], 0, 0],
    });
    let nest = Nest::new(loops, [0; 4], |_, _| Some(0));
    let mut outer: Vec<Loop> =
        nest.outer.iter().copied().chain([nest.rows, nest.columns]).collect();
    let longest = (0..outer.len()).max_by_key(|&k| outer[k].length.min(LANES)).unwrap_or(0);
    let across = outer.remove(longest);

    let lanes = across.length * outer.iter().map(|outer| outer.length).product::<usize>();
    let network = length <= SHORT && across.length >= LANES / 4;
    let is_adjacent = values.strides[axis].abs() == 1 && out_strides[axis] == 1;
    let threads = settings.threads.for_work(lanes * length * 3);
    let width = match network {
        true => LANES,
        false if is_adjacent || length > LONG => 1,
        false => lanes
            .div_ceil(4 * threads.count())
            .min(LANES)
            .min(most_lanes.div_ceil(2 * threads.count())),
    };
    let (over_lanes, in_lane) = if length >= LONG && lanes.min(most_lanes) < threads.count() {
        (Threads::ONE, threads)
    } else {
        (threads.at_most(most_lanes), Threads::ONE)
    };

    let (groups, result, element) =
        (across.length.div_ceil(width), Address(out.start()), out.element());
    let (load, store) = (
        kernels::copy(settings.target.isa, values.element),
        kernels::copy(settings.target.isa, element),
    );
    let (count, per_task) = (lanes / across.length * groups, (4096 / (width * length)).max(1));
    let new_batch = || Batch::<K>::new(settings.target.isa, length, width, network, in_lane);
    over_lanes.each_with((0..count).step_by(per_task), new_batch, |batch, first| {
        for group in first..count.min(first + per_task) {
            let (mut rest, lane) = (group / groups, group % groups * width);
            let mut offsets = [0, 1].map(|k| lane as isize * across.strides[k]);
            for outer in outer.iter().rev() {
                offsets =
                    [0, 1].map(|k| offsets[k] + (rest % outer.length) as isize * outer.strides[k]);
                rest /= outer.length;
            }
            let lanes = width.min(across.length - lane);
            // Rows are lanes. Whichever way the copy's result is contiguous becomes its columns.
            let copy = |kernel: kernels::Kernel, length: usize, to: Plane, from: Plane| {
                let block = match to.column {
                    1 => Block::new(lanes, length, to, &[from]),
                    _ => Block::new(length, lanes, to.transposed(), &[from.transposed()]),
                };
                // SAFETY: the lanes lie within their arrays and the batch, and no other task has them.
                unsafe { kernel.run(&block) };
            };
            let from = Plane {
                start: values.start.plus(offsets[1], size),
                row: across.strides[1],
                column: values.strides[axis],
            };
            let keys = batch.keys.as_mut_ptr().cast();
            copy(load, length, batch.plane(keys, length), from);
            let (sorted, kept) = batch.sort(lanes, values.element, wanted);
            let to = Plane {
                start: result.plus(offsets[0], element.size()),
                row: across.strides[0],
                column: out_strides[axis],
            };
            copy(store, kept, to, batch.plane(sorted, kept));
        }
    });
}

/// One thread's copy of a few lanes. With a network they are columns, and otherwise rows.
struct Batch<K> {
    isa: Isa,
    length: usize,
    network: bool,
    threads: Threads,
    keys: Aligned<K>,
    /// For an order: the leading bits of each key, and then its position.
    tagged: Aligned<i64>,
    sorters: (Option<Sorter<K>>, Option<Sorter<i64>>),
}

impl<K: Key + Into<i64>> Batch<K> {
    fn new(isa: Isa, length: usize, width: usize, network: bool, threads: Threads) -> Self {
        Self {
            isa,
            length,
            network,
            threads,
            keys: Aligned::new(width * (length + usize::from(network))),
            tagged: Aligned::new(0),
            sorters: (None, None),
        }
    }

    /// The steps from lane to lane, and along one, where lanes have this length.
    fn steps(&self, length: usize) -> (usize, usize) {
        if self.network { (1, LANES) } else { (length, 1) }
    }

    fn plane(&self, start: *mut u8, length: usize) -> Plane {
        let (row, column) = self.steps(length);
        Plane { start, row: row as isize, column: column as isize }
    }

    /// Returns where the results are, and how many each lane has.
    fn sort(&mut self, lanes: usize, element: ElementType, wanted: &Wanted) -> (*mut u8, usize) {
        let (isa, length, (lane_step, step)) = (self.isa, self.length, self.steps(self.length));
        sort::encode(isa, &mut self.keys, element, matches!(wanted, Wanted::Order));
        let sorting = (isa, self.network, self.threads, lanes, length);
        match wanted {
            Wanted::Order => {
                self.order(lanes);
                return (self.tagged.as_mut_ptr().cast(), length);
            }
            Wanted::Values => sort_each(sorting, &mut self.keys, &mut self.sorters.0, None),
            Wanted::Ranks(ranks) => {
                sort_each(sorting, &mut self.keys, &mut self.sorters.0, Some(ranks))
            }
        }
        let Wanted::Ranks(ranks) = wanted else {
            sort::decode(isa, &mut self.keys, element);
            return (self.keys.as_mut_ptr().cast(), length);
        };
        // There may be more ranks than values, so the picks get room of their own.
        let pick_step = self.steps(ranks.len()).0;
        self.tagged.require(LANES * ranks.len());
        let picks: &mut [K] = bytemuck::cast_slice_mut(&mut self.tagged);
        for lane in 0..lanes {
            for (k, rank) in ranks.iter().enumerate() {
                picks[lane * pick_step + k * step] =
                    self.keys[lane * lane_step + rank * step].decode(element);
            }
        }
        (picks.as_mut_ptr().cast(), ranks.len())
    }

    /// Leaves in `tagged` the positions that a stable sort takes each lane's keys from.
    fn order(&mut self, lanes: usize) {
        let (length, (lane_step, step)) = (self.length, self.steps(self.length));
        let wide = |key: K| -> i64 { key.into() };
        let used = if self.network { LANES } else { lanes } * length;
        let [low, high] = sort::extremes(self.isa, &self.keys[..used]).map(wide);
        let tag_bits = length.next_power_of_two().ilog2();
        let dropped = (64 - high.abs_diff(low).leading_zeros() + tag_bits).saturating_sub(63);
        let leading = |key: K| ((wide(key).wrapping_sub(low) as u64 >> dropped) << tag_bits) as i64;
        self.tagged.require(self.keys.len());
        if high.abs_diff(low) < length.min(COUNTED) as u64 {
            for first in (0..lanes).map(|lane| lane * lane_step) {
                let keys = self.keys[first..].iter().step_by(step).take(length);
                let places = sort::places(
                    keys.map(|&key| (wide(key) - low) as usize),
                    high.abs_diff(low) as usize,
                );
                places
                    .zip(0..)
                    .for_each(|(place, position)| self.tagged[first + place * step] = position);
            }
            return;
        }
        let run = if step == 1 { length } else { self.keys.len() };
        for (tags, keys) in self.tagged.chunks_mut(run).zip(self.keys.chunks(run)) {
            for (k, (tag, &key)) in tags.iter_mut().zip(keys).enumerate() {
                *tag = leading(key) | (k >> step.ilog2()) as i64;
            }
        }
        sort_each(
            (self.isa, self.network, self.threads, lanes, length),
            &mut self.tagged,
            &mut self.sorters.1,
            None,
        );

        let mask = (1 << tag_bits) - 1;
        // Keys that differ only in the bits that were dropped are put in order afterwards.
        for first in (0..lanes).map(|lane| lane * lane_step).filter(|_| dropped > 0) {
            let mut start = 0;
            while start < length {
                let tag = |k: usize| self.tagged[first + k * step];
                let end =
                    (start + 1..length).find(|&k| (tag(k) ^ tag(start)) > mask).unwrap_or(length);
                if end - start > 1 {
                    let mut run: Vec<i64> = (start..end).map(tag).collect();
                    run.sort_by_key(|tag| self.keys[first + (tag & mask) as usize * step]);
                    (start..end).zip(run).for_each(|(k, tag)| self.tagged[first + k * step] = tag);
                }
                start = end;
            }
        }
        self.tagged.iter_mut().for_each(|tag| *tag &= mask);
    }
}

fn sort_each<K: Key>(
    (isa, network, threads, lanes, length): (Isa, bool, Threads, usize, usize),
    keys: &mut [K],
    sorter: &mut Option<Sorter<K>>,
    wanted: Option<&[usize]>,
) {
    if network {
        return sort_columns(isa, &mut keys.as_chunks_mut().0[..=length], wanted);
    }
    let sorter = sorter.get_or_insert_with(|| Sorter::new(isa));
    for lane in keys.chunks_mut(length).take(lanes) {
        if threads.count() > 1 && wanted.is_none() {
            sorter.sort_shared(lane, threads)
        } else {
            sorter.sort(lane, wanted)
        }
    }
}
