//! Runs one stage: hands its tiles to threads, and calls the kernels of each.
//!
//! Why the kernel calls are sound:
//!
//! 1. `verify` has shown that every access, gathered and scattered ones included, stays inside its slot.
//! 2. It has also shown that tasks write to different kept tiles, or to the totals of different parts.
//! 3. A statement's temporary is assigned before those of its arguments are freed, so they never overlap.

use std::ops::Range;

use smallvec::SmallVec;

use super::jobs::Slots;
use super::{Address, Settings};
use crate::array::{Array, Buffer, Dims};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::{Block, Plane, Reducer, Scalar, prefetch};
use crate::schedule::{Call, LAST_LEVEL_CACHE, Parameter, Role, StatementKind, TileCalls, Tiled};
use crate::words;

/// Where a statement's access starts, and how it moves from tile to tile.
struct Cursor {
    entry: usize,
    start: Address,
    /// In bytes, along each of the stage's tiled axes.
    strides: Dims<isize>,
    /// The bytes from one part's totals to the next.
    part_stride: usize,
    /// The cache lines of a tile, if tiles follow each other in a large array.
    lines: usize,
}

/// The totals of all parts for one slot, a row each.
struct Partials {
    rows: Array,
    slot: usize,
    reducer: Reducer,
}

pub fn run(tiled: &Tiled, slots: &mut Slots, settings: &Settings) -> Result<()> {
    let mut partials = Vec::new();
    let mut cursors: SmallVec<[Cursor; 4]> = SmallVec::new();
    for (k, statement) in tiled.stage.statements.iter().enumerate() {
        let Some(access) = &statement.access else { continue };
        let (mut start, mut size, mut part_stride) = (std::ptr::null_mut(), 1, 0);
        if statement.memory().is_some() {
            let array = slots.0[access.slot].as_mut().expect("a slot is filled before it is used");
            (start, size) = (array.start(), array.element().size());
            match statement
                .reducer_across_tiles()
                .map(|reducer| (reducer, reducer.identity(array.element())))
            {
                Some((_, identity)) if tiled.parts == 1 => array.overwrite(identity),
                Some((reducer, identity)) => {
                    // Rows are padded, so that two threads never write to one cache line.
                    let rows = Array::full([tiled.parts, array.len() + 128 / size], identity)?;
                    (start, part_stride) = (rows.start(), rows.shape()[1] * size);
                    partials.push(Partials {
                        rows,
                        slot: access.slot,
                        reducer: reducer.of_parts(),
                    });
                }
                None => {}
            }
        }
        let strides: Dims<isize> =
            tiled.tiled.iter().map(|&axis| statement.stride(axis) * size as isize).collect();
        let bytes = tiled.shape.volume(access.position.axes()) * size;
        let step_bytes = tiled
            .tiled
            .last()
            .map(|&axis| tiled.shape.extents[axis] * size * statement.stride(axis).max(0) as usize);
        let is_large = tiled.stage.volume(access.position.axes()) * size as f64 > LAST_LEVEL_CACHE;
        let streams = statement.memory().is_some()
            && is_large
            && step_bytes == Some(bytes)
            && bytes <= 16 << 10;
        cursors.push(Cursor {
            lines: if streams { bytes.div_ceil(64) } else { 0 },
            entry: 2 * k,
            start: Address(Address(start).plus(access.position.offset, size)),
            strides,
            part_stride,
        });
    }

    let [kept, folded] = tiled.tiles;
    let tasks_per_part = kept.div_ceil(tiled.tiles_per_task);
    let threads = settings.threads.for_work(tiled.cycles as usize / 3);
    threads.try_each_in_stretches(
        tiled.parts * tasks_per_part,
        || Worker::new(tiled, &cursors),
        |worker, task| {
            let (part, first) =
                (task / tasks_per_part, task % tasks_per_part * tiled.tiles_per_task);
            let share =
                |part: usize| (folded as u128 * part as u128 / tiled.parts as u128) as usize;
            worker.run(
                part,
                first..kept.min(first + tiled.tiles_per_task),
                share(part)..share(part + 1),
                settings,
            )
        },
    )?;

    for Partials { rows, slot, reducer } in partials {
        merge_rows(reducer, slots.array(slot), (&rows, tiled.parts), true, settings);
    }
    Ok(())
}

/// Merges `count` rows of partial totals into `totals`, which nothing else may be using. If those are `fresh`,
/// they hold nothing yet. This is the one merge for the parts of a stage and for the blocks of a pass.
pub fn merge_rows(
    reducer: Reducer,
    totals: &Array,
    (rows, count): (&Array, usize),
    fresh: bool,
    settings: &Settings,
) {
    const COLUMNS_PER_TASK: usize = 4096;
    let (element, width) = (rows.element(), rows.len() / count);
    assert!(totals.element() == element && totals.len() <= width);
    let (kernel, size) = (reducer.fold(settings.target.isa, element, element), element.size());
    let (out, from) = (Address(totals.start()), Address(rows.start()));
    settings.threads.for_work(rows.len() / 4).each(
        (0..totals.len()).step_by(COLUMNS_PER_TASK),
        |first| {
            let from =
                Plane { start: from.plus(first as isize, size), row: width as isize, column: 1 };
            let columns = (totals.len() - first).min(COLUMNS_PER_TASK);
            let block =
                Block::new(count, columns, Plane::vector(out.plus(first as isize, size)), &[from]);
            // SAFETY: the block lies within both arrays, and each task has its own columns.
            unsafe { kernel.run(&Block { fresh, ..block }) };
        },
    );
}

/// One thread's scratch memory, and the addresses that its current tile uses.
struct Worker<'a> {
    tiled: &'a Tiled,
    cursors: &'a [Cursor],
    table: SmallVec<[*mut u8; 32]>,
    scratch: Option<Buffer>,
    /// The program whose temporaries and constants the table holds.
    prepared: Option<&'a TileCalls>,
    origin: Dims<usize>,
}

impl<'a> Worker<'a> {
    fn new(tiled: &'a Tiled, cursors: &'a [Cursor]) -> Self {
        let table = smallvec::smallvec![std::ptr::null_mut(); 2 * tiled.stage.statements.len()];
        Self {
            tiled,
            cursors,
            table,
            scratch: None,
            prepared: None,
            origin: smallvec::smallvec![0; tiled.stage.axes.len()],
        }
    }

    fn run(
        &mut self,
        part: usize,
        kept: Range<usize>,
        folded: Range<usize>,
        settings: &Settings,
    ) -> Result<()> {
        let tiled = self.tiled;
        let first_folded =
            tiled.tiled.partition_point(|&axis| tiled.stage.axes[axis].role != Role::Folded);
        let (kept_axes, folded_axes) = tiled.tiled.split_at(first_folded);
        self.seek(kept_axes, kept.start);
        for _ in kept {
            self.seek(folded_axes, folded.start);
            for _ in folded.clone() {
                settings.check_interrupt()?;
                self.tile(part)?;
                self.advance(folded_axes);
            }
            self.advance(kept_axes);
        }
        Ok(())
    }

    /// Moves to the tile with this number along `axes`.
    fn seek(&mut self, axes: &[usize], mut number: usize) {
        for &axis in axes.iter().rev() {
            let extent = self.tiled.shape.extents[axis];
            let count = self.tiled.stage.axes[axis].length.div_ceil(extent);
            (self.origin[axis], number) = (number % count * extent, number / count);
        }
    }

    #[inline]
    fn advance(&mut self, axes: &[usize]) {
        for &axis in axes.iter().rev() {
            self.origin[axis] += self.tiled.shape.extents[axis];
            if self.origin[axis] < self.tiled.stage.axes[axis].length {
                return;
            }
            self.origin[axis] = 0;
        }
    }

    fn prepare(&mut self, program: &'a TileCalls) -> Result<()> {
        let needed = program.scratch_bytes + 64;
        if program.scratch_bytes > 0
            && self.scratch.as_ref().is_none_or(|scratch| scratch.bytes().len() < needed)
        {
            self.scratch = Some(Buffer::new(needed)?);
        }
        let start = self.scratch.as_ref().map_or(std::ptr::null_mut(), Buffer::start);
        let start = start.wrapping_add(start.align_offset(64));
        for &(entry, offset) in &program.temporaries {
            self.table[entry] = start.wrapping_add(offset);
        }
        for (entry, constant) in &program.constants {
            self.table[*entry] = constant.bytes().as_ptr().cast_mut();
        }
        self.prepared = Some(program);
        Ok(())
    }

    #[inline]
    fn tile(&mut self, part: usize) -> Result<()> {
        let program = self.tiled.program(&self.origin);
        if !self.prepared.is_some_and(|prepared| std::ptr::eq(prepared, program)) {
            self.prepare(program)?;
        }
        let (table, origin) = (&mut self.table[..], &self.origin[..]);
        for cursor in self.cursors {
            let statements = self
                .tiled
                .tiled
                .iter()
                .zip(&cursor.strides)
                .map(|(&axis, stride)| origin[axis] as isize * stride);
            table[cursor.entry] = cursor
                .start
                .plus(statements.sum::<isize>() + (part * cursor.part_stride) as isize, 1);
        }
        let count = program.calls.len();
        for (k, call) in program.calls.iter().enumerate() {
            // Memory would stand idle while the later calls work in the cache, so each asks for its share of the next tile.
            for cursor in self.cursors.iter().filter(|cursor| k > 0 && cursor.lines > 0) {
                let share = cursor.lines.div_ceil(count - 1);
                for line in (k - 1) * share..cursor.lines.min(k * share) {
                    prefetch(table[cursor.entry].wrapping_add(64 * (cursor.lines + line)));
                }
            }
            // SAFETY: an earlier call of this tile has written the flag.
            if call.only_if.is_some_and(|flag| unsafe { *table[flag] } == 0) {
                continue;
            }
            let mut block = call.nest.block(call.operands.map(|entry| table[entry]));
            block.fresh = call.fresh;
            block.parameter = match call.parameter {
                Parameter::Fixed(value) => value,
                Parameter::Origin(axis) => origin[axis] as isize,
            };
            // SAFETY: the three reasons at the top of this file.
            if unsafe { call.nest.run(call.kernel, &mut block) } {
                return Err(fault(self.tiled, call, &block));
            }
        }
        Ok(())
    }
}

/// The error for the first value of `block` that is at fault.
#[cold]
fn fault(tiled: &Tiled, call: &Call, block: &Block) -> Error {
    let statements = &tiled.stage.statements;
    let statement = &statements[call.statement];
    let StatementKind::Apply(operation) = statement.kind else {
        let error =
            statement.site.error(Code::Overflow, "overflows i64", "a running total does not fit");
        return error.help("cast with `:f64` first, for a rounded result");
    };
    let values_at = |row: usize, column: usize| -> Dims<Scalar> {
        let read = |(plane, &arg): (&Plane, &usize)| {
            let (element, offset) = (
                statements[arg].element,
                row as isize * plane.row + column as isize * plane.column,
            );
            // SAFETY: the kernel has just read this element.
            let bytes = unsafe {
                std::slice::from_raw_parts(
                    Address(plane.start).plus(offset, element.size()),
                    element.size(),
                )
            };
            Scalar::from_bytes(element, bytes)
        };
        block.args.iter().zip(&statement.args).map(read).collect()
    };
    let mut values = (0..block.rows)
        .flat_map(|row| (0..block.columns).map(move |column| values_at(row, column)));
    let culprits = values.find(|values| operation.evaluate(tiled.isa, values).is_none());
    words::fault(
        &statement.site,
        operation,
        &culprits.expect("a kernel's fault is that of one value"),
    )
}
