//! Cuts a stage into tiles and tasks. Both depend on shapes alone, never on the number of threads,
//! so results have the same bits however many there are.

use std::cmp::Reverse;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::calls::{Location, Tile, TileCalls, locations};
use super::cost::*;
use super::plan::Slot;
use super::stage::{Axes, Role, Stage, Statement, StatementKind, members};
use crate::array::Dims;
use crate::kernels::{ElementType, Isa};

/// A stage that is ready to run.
pub struct Tiled {
    pub stage: Stage,
    pub shape: Tile,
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
    programs: SmallVec<[OnceLock<TileCalls>; 1]>,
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
        let candidates = order.iter().rev().take(if stage.volume(all) > SINGLE_TILE {
            CANDIDATE_AXES
        } else {
            1
        });
        let shapes = candidates.map(|&along| shape_along(&stage, &order, along));
        let shapes = shapes
            .chain(order.is_empty().then(|| Tile { order: Dims::new(), extents: Dims::new() }));
        let costed = shapes.map(|shape| {
            let program = TileCalls::new(&stage, &shape, isa);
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
        let tasks = (cycles / SHORTEST_TASK).clamp(1.0, TASKS);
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

    /// The bytes of the totals that its parts have of their own.
    pub fn partial_bytes(&self, slots: &[Slot]) -> f64 {
        let totals = self
            .stage
            .statements
            .iter()
            .filter(|statement| statement.reducer_across_tiles().is_some());
        let bytes: f64 =
            totals.filter_map(|statement| Some(slots[statement.memory()?.slot].bytes())).sum();
        if self.parts > 1 { self.parts as f64 * bytes } else { 0.0 }
    }

    /// The calls for the tile that starts at `origin`.
    #[inline]
    pub fn program(&self, origin: &[usize]) -> &TileCalls {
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
            TileCalls::new(
                &self.stage,
                &Tile { order: self.shape.order.clone(), extents },
                self.isa,
            )
        })
    }
}

/// Partial totals must stay small next to the work that fills them.
fn most_parts(stage: &Stage, slots: &[Slot]) -> usize {
    let work = stage.volume(stage.those(|axis| axis.role != Role::Inner));
    let limit = |statement: &Statement| match (&statement.kind, statement.memory()) {
        (StatementKind::Scan(_), _) => 1,
        (StatementKind::Accumulate(reducer), _)
            if statement.element == ElementType::F32
                && reducer.of_parts() != *reducer
                && statement.args.len() == 2 =>
        {
            1
        }
        (StatementKind::Accumulate(_) | StatementKind::Scatter(..), Some(access)) => {
            (work / slots[access.slot].bytes().max(8.0) * PARTIAL_BYTES_PER_ELEMENT) as usize
        }
        _ => usize::MAX,
    };
    stage.statements.iter().map(limit).min().unwrap_or(1).max(1)
}

fn traffic(stage: &Stage, statement: &Statement) -> f64 {
    statement.memory().map_or(0.0, |access| {
        stage.volume(access.position.axes()) * statement.element.size() as f64
    })
}

/// The axes in the order of the memory that the stage moves most of, outermost first.
fn memory_order(stage: &Stage) -> Dims<usize> {
    let mut order: Dims<usize> = members(stage.those(|_| true)).collect();
    if let Some(heaviest) =
        stage.statements.iter().max_by(|a, b| traffic(stage, a).total_cmp(&traffic(stage, b)))
    {
        order.sort_by_key(|&axis| {
            (Reverse(heaviest.stride(axis).unsigned_abs().wrapping_sub(1)), stage.axes[axis].length)
        });
    }
    order
}

/// The axes of a statement's memory, from the one with the smallest stride.
fn fastest_first(statement: &Statement) -> Dims<usize> {
    let mut axes: Dims<usize> =
        members(statement.memory().map_or(0, |access| access.position.axes())).collect();
    axes.sort_by_key(|&axis| statement.stride(axis).unsigned_abs());
    axes
}

/// What it costs a tile to start each separate run of memory that is not in the cache.
fn memory_cycles(stage: &Stage, shape: &Tile) -> f64 {
    let runs = |statement: &Statement| {
        let (mut covered, mut runs) = (1, 1);
        for axis in fastest_first(statement) {
            let stride = statement.stride(axis).unsigned_abs();
            if runs == 1 && stride <= covered + CACHE_LINE / statement.element.size() {
                covered += stride * (shape.extents[axis] - 1);
            } else {
                runs *= shape.extents[axis];
            }
        }
        runs as f64 * (RUN_START + (covered * statement.element.size()) as f64 / BYTES_PER_CYCLE)
    };
    stage
        .statements
        .iter()
        .filter(|statement| traffic(stage, statement) > SECOND_LEVEL_CACHE)
        .map(runs)
        .sum()
}

/// Whether a stage spans more memory than a cache holds, and does little for each byte. Small tiles then keep
/// memory busy. Otherwise larger ones save calls.
fn waits_for_memory(stage: &Stage) -> bool {
    let span = |statement: &Statement| {
        let axes = members(statement.memory().map_or(0, |access| access.position.axes()));
        let elements = axes.map(|axis| {
            statement.stride(axis).unsigned_abs() as f64 * (stage.axes[axis].length - 1) as f64
        });
        traffic(stage, statement).min(elements.sum::<f64>() * statement.element.size() as f64)
    };
    stage.statements.iter().map(span).sum::<f64>()
        > LAST_LEVEL_CACHE.max(MEMORY_BOUND * stage.volume(stage.those(|_| true)))
}

/// The tile for kernels that run along `along`.
fn shape_along(stage: &Stage, memory_order: &[usize], along: usize) -> Tile {
    let order: Dims<usize> =
        memory_order.iter().copied().filter(|&axis| axis != along).chain([along]).collect();
    let extents = stage.axes.iter().map(|axis| if axis.whole { axis.length } else { 1 }).collect();
    let mut shape = Tile { order, extents };
    let all = stage.those(|_| true);
    if stage.volume(all) <= SINGLE_TILE {
        shape.extents = stage.axes.iter().map(|axis| axis.length).collect();
        return shape;
    }
    let widen = |shape: &mut Tile, axis: usize, wanted: usize| {
        shape.extents[axis] = wanted.clamp(shape.extents[axis], stage.axes[axis].length)
    };

    let temporary_bytes = if waits_for_memory(stage) { TEMPORARY } else { TEMPORARY_IN_CACHE };
    // The widest element type for each set of axes that a temporary has.
    let mut temporaries: SmallVec<[(Axes, usize); 4]> = SmallVec::new();
    for (statement, _) in stage.statements.iter().zip(locations(stage, &shape.order)).filter(
        |(statement, location)| *location == Location::Temporary && statement.only_if.is_none(),
    ) {
        match temporaries.iter_mut().find(|known| known.0 == statement.varies) {
            Some(known) => known.1 = known.1.max(statement.element.size()),
            None => temporaries.push((statement.varies, statement.element.size())),
        }
    }
    let room = |shape: &Tile, axis: usize, bytes: usize| {
        let sharing = temporaries.iter().filter(|(axes, _)| axes >> axis & 1 == 1);
        sharing
            .map(|&(axes, size)| bytes / (size * shape.volume(axes & !(1 << axis))))
            .min()
            .unwrap_or(usize::MAX)
    };

    let widest =
        stage.statements.iter().map(|statement| statement.element.size()).max().unwrap_or(1);
    let lanes = (SHORTEST_RUN / widest).min(room(&shape, along, TEMPORARY_FOR_VECTORS).max(LANES));
    widen(&mut shape, along, lanes / LANES * LANES);
    let heaviest =
        stage.statements.iter().map(|statement| traffic(stage, statement)).fold(0.0, f64::max);
    for statement in stage
        .statements
        .iter()
        .filter(|statement| traffic(stage, statement) >= HEAVY_ACCESS * heaviest)
    {
        let mut wanted = SHORTEST_RUN / statement.element.size();
        for axis in fastest_first(statement) {
            let affordable = room(&shape, axis, TEMPORARY_FOR_LINES);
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
        widen(&mut shape, axis, affordable.clamp(1, ROWS_PER_TOTAL));
    }
    // Uncached memory that is read along the kernels' axis is read in runs that the prefetcher can follow, as far as
    // temporaries allow. Those that span the whole tile must still stay small.
    let is_streamed = |statement: &&Statement| {
        traffic(stage, statement) > LAST_LEVEL_CACHE / 2.0 && statement.stride(along) == 1
    };
    if let Some(size) =
        stage.statements.iter().filter(is_streamed).map(|statement| statement.element.size()).min()
    {
        let spans_tile = temporaries.iter().any(|temporary| temporary.0 == all);
        let affordable =
            room(&shape, along, if spans_tile { temporary_bytes } else { TEMPORARY_FOR_RUNS });
        widen(&mut shape, along, (PREFETCHED_RUN / size).min(affordable) / LANES * LANES);
    }
    for axis in shape.order.clone().into_iter().rev() {
        let length = stage.axes[axis].length;
        let across = shape.volume(all & !(1 << axis));
        let wanted =
            room(&shape, axis, temporary_bytes).min(TILE / across).max(shape.extents[axis]);
        // A little more than planned is better than a sliver of a second tile.
        let rounded = if length < 2 * wanted {
            length
        } else if wanted >= LANES {
            wanted / LANES * LANES
        } else {
            wanted
        };
        widen(&mut shape, axis, rounded);
    }
    let extents = shape.extents.clone();
    shape.order.retain(|axis| extents[*axis] > 1);
    shape
}
