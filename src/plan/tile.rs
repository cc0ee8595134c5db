//! Cuts a stage into tiles and tasks. Both depend on shapes alone, never on the number of threads,
//! so results have the same bits however many there are.

use std::cmp::Reverse;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::Slot;
use super::program::{Home, Program, Shape, homes};
use super::stage::{Axes, Role, Stage, Step, StepKind, members};
use crate::array::Dims;
use crate::kernels::{ElementType, Isa};

/// The bytes that each temporary aims for, so that a tile's work stays in the first-level cache.
const TEMPORARY: usize = 4096;
/// The bytes above which an array is taken not to be in the cache.
pub const CACHED: f64 = 8e6;
/// The most elements in a tile that has no large temporary.
const TILE: usize = 16384;
/// The bytes of adjacent memory that a tile should at least cover.
const RUN: usize = 256;
/// How many tasks a large stage aims for, and the cycles that one should at least take.
const TASKS: (f64, f64) = (64.0, 30_000.0);

/// A stage that is ready to run.
pub struct Tiled {
    pub stage: Stage,
    pub shape: Shape,
    /// The axes with more than one tile, outermost first. The kept ones come before the folded.
    pub tiled: Dims<usize>,
    /// The number of tiles along all kept axes, and along all folded ones.
    pub tiles: [usize; 2],
    /// The folded tiles are dealt into this many parts, each with totals of its own.
    pub parts: usize,
    /// How many kept tiles a task takes.
    pub tiles_per_task: usize,
    pub cycles: f64,
    /// One for each set of `tiled` axes along which a tile can be cut short.
    programs: SmallVec<[OnceLock<Program>; 1]>,
    ragged: Dims<usize>,
    pub isa: Isa,
}

impl Tiled {
    pub(super) fn new(mut stage: Stage, isa: Isa, slots: &[Slot]) -> Self {
        stage.settle();
        stage.merge_axes();
        stage.add_guards();
        let order = memory_order(&stage);
        let all = stage.those(|_| true);
        // Any axis may be the one that kernels run along. The cheapest wins.
        let candidates = order.iter().rev().take(if stage.volume(all) > 256.0 { 8 } else { 1 });
        let shapes = candidates.map(|&along| shape_along(&stage, &order, along));
        let shapes = shapes
            .chain(order.is_empty().then(|| Shape { order: Dims::new(), extents: Dims::new() }));
        let costed = shapes.map(|shape| {
            let program = Program::new(&stage, &shape, isa);
            let tiles = stage.volume(all) / shape.volume(all) as f64;
            ((program.cycles + memory_cycles(&stage, &shape)) * tiles, shape, program)
        });
        let (cycles, shape, program) =
            costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a candidate");

        let count = |axis: usize| stage.axes[axis].length.div_ceil(shape.extents[axis]);
        let mut tiled: Dims<usize> =
            order.iter().copied().filter(|&axis| count(axis) > 1).collect();
        tiled.sort_by_key(|&axis| stage.axes[axis].role == Role::Folded);
        let tiles = [Role::Kept, Role::Folded].map(|role| {
            members(stage.those(|axis| axis.role == role)).map(count).product::<usize>()
        });
        let tasks = (cycles / TASKS.1).clamp(1.0, TASKS.0);
        let parts = ((tasks / tiles[0] as f64).ceil() as usize)
            .min(tiles[1])
            .min(most_parts(&stage, slots));
        let tiles_per_task = tiles[0].div_ceil((tasks as usize).div_ceil(parts));

        let ragged: Dims<usize> = tiled
            .iter()
            .copied()
            .filter(|&axis| !stage.axes[axis].length.is_multiple_of(shape.extents[axis]))
            .collect();
        let programs = std::iter::once(program.into())
            .chain((1..1 << ragged.len()).map(|_| OnceLock::new()))
            .collect();
        Self { stage, shape, tiled, tiles, parts, tiles_per_task, cycles, programs, ragged, isa }
    }

    /// The program for the tile that starts at `origin`.
    #[inline]
    pub fn program(&self, origin: &[usize]) -> &Program {
        let left = |axis: usize| self.stage.axes[axis].length - origin[axis];
        let variant = self.ragged.iter().fold(0, |variant, &axis| {
            2 * variant + usize::from(left(axis) < self.shape.extents[axis])
        });
        self.programs[variant].get_or_init(|| {
            let extents = self
                .shape
                .extents
                .iter()
                .enumerate()
                .map(|(axis, &extent)| extent.min(left(axis)))
                .collect();
            Program::new(&self.stage, &Shape { order: self.shape.order.clone(), extents }, self.isa)
        })
    }
}

/// Partial totals must stay small next to the work that fills them.
fn most_parts(stage: &Stage, slots: &[Slot]) -> usize {
    let work = stage.volume(stage.those(|axis| axis.role != Role::Inner));
    let limit = |step: &Step| match (&step.kind, step.memory()) {
        (StepKind::RunningSum, _) => 1,
        (StepKind::Accumulate(reducer), _)
            if step.element == ElementType::F32
                && reducer.of_parts() != *reducer
                && step.args.len() == 2 =>
        {
            1
        }
        (StepKind::Accumulate(_) | StepKind::Scatter(..), Some(access)) => {
            (work / slots[access.slot].bytes().max(8.0) * 2.0) as usize
        }
        _ => usize::MAX,
    };
    stage.steps.iter().map(limit).min().unwrap_or(1).max(1)
}

fn traffic(stage: &Stage, step: &Step) -> f64 {
    step.memory()
        .map_or(0.0, |access| stage.volume(access.position.axes()) * step.element.size() as f64)
}

/// The axes in the order of the memory that the stage moves most of, outermost first.
fn memory_order(stage: &Stage) -> Dims<usize> {
    let mut order: Dims<usize> = members(stage.those(|_| true)).collect();
    if let Some(heaviest) =
        stage.steps.iter().max_by(|a, b| traffic(stage, a).total_cmp(&traffic(stage, b)))
    {
        order.sort_by_key(|&axis| {
            (Reverse(heaviest.stride(axis).unsigned_abs().wrapping_sub(1)), stage.axes[axis].length)
        });
    }
    order
}

/// The axes of a step's memory, from the one with the smallest stride.
fn fastest_first(step: &Step) -> Dims<usize> {
    let mut axes: Dims<usize> =
        members(step.memory().map_or(0, |access| access.position.axes())).collect();
    axes.sort_by_key(|&axis| step.stride(axis).unsigned_abs());
    axes
}

/// What it costs a tile to start each separate run of memory that is not in the cache.
fn memory_cycles(stage: &Stage, shape: &Shape) -> f64 {
    let runs = |step: &Step| {
        let (mut covered, mut runs) = (1, 1);
        for axis in fastest_first(step) {
            let stride = step.stride(axis).unsigned_abs();
            if runs == 1 && stride <= covered + 64 / step.element.size() {
                covered += stride * (shape.extents[axis] - 1);
            } else {
                runs *= shape.extents[axis];
            }
        }
        runs as f64 * (20.0 + (covered * step.element.size()) as f64 / 16.0)
    };
    stage.steps.iter().filter(|step| traffic(stage, step) > 262_144.0).map(runs).sum()
}

/// Whether a stage spans more memory than a cache holds, and does little for each byte. Small tiles then keep
/// memory busy. Otherwise larger ones save calls.
fn waits_for_memory(stage: &Stage) -> bool {
    let span = |step: &Step| {
        let axes = members(step.memory().map_or(0, |access| access.position.axes()));
        let elements = axes.map(|axis| {
            step.stride(axis).unsigned_abs() as f64 * (stage.axes[axis].length - 1) as f64
        });
        traffic(stage, step).min(elements.sum::<f64>() * step.element.size() as f64)
    };
    stage.steps.iter().map(span).sum::<f64>()
        > CACHED.max(0.9 * stage.volume(stage.those(|_| true)))
}

/// The tile for kernels that run along `along`.
fn shape_along(stage: &Stage, memory_order: &[usize], along: usize) -> Shape {
    let order: Dims<usize> =
        memory_order.iter().copied().filter(|&axis| axis != along).chain([along]).collect();
    let extents = stage.axes.iter().map(|axis| if axis.whole { axis.length } else { 1 }).collect();
    let mut shape = Shape { order, extents };
    let all = stage.those(|_| true);
    if stage.volume(all) <= 256.0 {
        shape.extents = stage.axes.iter().map(|axis| axis.length).collect();
        return shape;
    }
    let widen = |shape: &mut Shape, axis: usize, wanted: usize| {
        shape.extents[axis] = wanted.clamp(shape.extents[axis], stage.axes[axis].length)
    };

    let temporary_bytes = if waits_for_memory(stage) { TEMPORARY } else { 2 * TEMPORARY };
    // The widest element type for each set of axes that a temporary has.
    let mut temporaries: SmallVec<[(Axes, usize); 4]> = SmallVec::new();
    for (step, _) in stage
        .steps
        .iter()
        .zip(homes(stage, &shape.order))
        .filter(|(step, home)| *home == Home::Temporary && step.only_if.is_none())
    {
        match temporaries.iter_mut().find(|known| known.0 == step.varies) {
            Some(known) => known.1 = known.1.max(step.element.size()),
            None => temporaries.push((step.varies, step.element.size())),
        }
    }
    let room = |shape: &Shape, axis: usize, bytes: usize| {
        let sharing = temporaries.iter().filter(|(axes, _)| axes >> axis & 1 == 1);
        sharing
            .map(|&(axes, size)| bytes / (size * shape.volume(axes & !(1 << axis))))
            .min()
            .unwrap_or(usize::MAX)
    };

    let widest = stage.steps.iter().map(|step| step.element.size()).max().unwrap_or(1);
    let lanes = (RUN / widest).min(room(&shape, along, 16 * TEMPORARY).max(16));
    widen(&mut shape, along, lanes / 16 * 16);
    let heaviest = stage.steps.iter().map(|step| traffic(stage, step)).fold(0.0, f64::max);
    for step in stage.steps.iter().filter(|step| traffic(stage, step) * 8.0 >= heaviest) {
        let mut wanted = RUN / step.element.size();
        for axis in fastest_first(step) {
            let affordable = room(&shape, axis, 8 * TEMPORARY);
            widen(&mut shape, axis, wanted.min(affordable.max(1)));
            wanted /= shape.extents[axis];
            if wanted < 2 || shape.extents[axis] < stage.axes[axis].length {
                break;
            }
        }
    }
    // Several rows at once, so that totals are loaded and stored less often.
    let folded = stage.those(|axis| axis.role == Role::Folded);
    if let Some(&axis) = shape.order.iter().rfind(|&&axis| folded >> axis & 1 == 1) {
        let affordable = room(&shape, axis, temporary_bytes);
        widen(&mut shape, axis, affordable.clamp(1, 8));
    }
    let is_scattered = |step: &Step| {
        traffic(stage, step) == heaviest
            && step.stride(along) == 1
            && traffic(stage, step) >= stage.volume(all)
    };
    let runs_along = stage.steps.iter().any(is_scattered)
        && temporaries.iter().all(|temporary| temporary.0 != all)
        && stage.steps.len() > 2;
    for axis in shape.order.clone().into_iter().rev() {
        let length = stage.axes[axis].length;
        let across = shape.volume(all & !(1 << axis));
        // A tile of many rows reads memory in as many runs, and short runs defeat the prefetcher.
        let scale = if axis == along && across >= 32 && stage.volume(all) > 1e6 && runs_along {
            8
        } else {
            1
        };
        let wanted = room(&shape, axis, temporary_bytes.max(TEMPORARY * scale.min(4)))
            .min(scale * TILE / across)
            .max(shape.extents[axis]);
        // A little more than planned is better than a sliver of a second tile.
        let rounded = if length < 2 * wanted {
            length
        } else if wanted >= 16 {
            wanted / 16 * 16
        } else {
            wanted
        };
        widen(&mut shape, axis, rounded);
    }
    let extents = shape.extents.clone();
    shape.order.retain(|axis| extents[*axis] > 1);
    shape
}
