//! Dense matrix products, cut into blocks that depend on the shapes alone.

use std::ops::Range;

use super::jobs::Strided;
use super::{Address, Settings};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::kernels::{self, Binary, Block, Operation, Plane, linalg};

/// How many blocks a product aims for.
const BLOCKS: usize = 64;

/// `length` cut into `count` ranges that start on multiples of 16.
fn piece(length: usize, count: usize, k: usize) -> Range<usize> {
    let edge = |k: usize| (length * k / count).next_multiple_of(16).min(length);
    edge(k)..edge(k + 1)
}

/// How many pieces the rows, the columns and the inner dimension are cut into.
fn cuts(matrices: usize, [rows, columns, inner]: [usize; 3]) -> [usize; 3] {
    let mut cuts = [1; 3];
    loop {
        let blocks = matrices * cuts.iter().product::<usize>();
        let [m, n, k] = [rows / cuts[0], columns / cuts[1], inner / cuts[2]];
        // Each cut makes the other side be packed once more, so later ones must leave larger blocks.
        let shortest = if blocks < 2 { 32 } else { 512 };
        let longest = if k >= 8 * m.max(n) && k >= 1024 { 2 } else { usize::from(n > m) };
        if blocks >= BLOCKS || m * n * k < blocks << 20 || [m, n, k][longest] < 2 * shortest {
            return cuts;
        }
        cuts[longest] *= 2;
    }
}

/// Multiplies the last two dimensions of `a` and `b`, for each position along the others.
pub fn run(a: &Strided, b: &Strided, out: &mut Array, settings: &Settings) -> Result<()> {
    let (batch, element, size) = (a.shape.len() - 2, a.element, a.element.size());
    let (rows, inner, columns) = (a.shape[batch], a.shape[batch + 1], b.shape[batch + 1]);
    let matrices = out.len() / (rows * columns);
    // `AᵀA` is symmetric, so only its lower triangle is computed.
    let mirrored = a.strides[..batch].iter().chain([&a.strides[batch + 1], &a.strides[batch]]);
    let is_symmetric =
        a.start.0 == b.start.0 && rows == columns && rows >= 32 && mirrored.eq(&b.strides);
    let [mut row_cuts, mut column_cuts, inner_cuts] = cuts(matrices, [rows, columns, inner]);
    if is_symmetric {
        row_cuts = row_cuts.max(column_cuts);
        column_cuts = row_cuts;
    }
    let partials = Array::blank(element, &[inner_cuts - 1, out.len()])?;
    let (result, extra, volume) = (Address(out.start()), Address(partials.start()), out.len());

    let blocks = row_cuts * column_cuts * inner_cuts;
    let work = volume.saturating_mul(inner) / 40 + volume;
    let per_task = ((1 << 18) / (rows * columns * inner)).max(1);
    settings.threads.for_work(work).try_each(
        (0..matrices * blocks).step_by(per_task),
        || (),
        |(), first| {
            settings.check_interrupt()?;
            for task in first..(first + per_task).min(matrices * blocks) {
                let (matrix, part) = (task / blocks, task % inner_cuts);
                let (i, j) =
                    (task % blocks / inner_cuts / column_cuts, task / inner_cuts % column_cuts);
                let (down, across, along) = (
                    piece(rows, row_cuts, i),
                    piece(columns, column_cuts, j),
                    piece(inner, inner_cuts, part),
                );
                if (is_symmetric && j > i) || down.is_empty() || across.is_empty() {
                    continue;
                }
                let plane = |side: &Strided, row: usize, column: usize| {
                    let (mut rest, mut offset) = (matrix, 0);
                    for axis in (0..batch).rev() {
                        (rest, offset) = (
                            rest / side.shape[axis],
                            offset + (rest % side.shape[axis]) as isize * side.strides[axis],
                        );
                    }
                    let [row_stride, column_stride] =
                        [side.strides[batch], side.strides[batch + 1]];
                    let start = side.start.plus(
                        offset + row as isize * row_stride + column as isize * column_stride,
                        size,
                    );
                    Plane { start, row: row_stride, column: column_stride }
                };
                let (base, skipped) =
                    if part == 0 { (result, 0) } else { (extra, (part - 1) * volume) };
                let start = base.plus(
                    (skipped + (matrix * rows + down.start) * columns + across.start) as isize,
                    size,
                );
                let sides =
                    [plane(a, down.start, along.start), plane(b, along.start, across.start)];
                let block = Block::new(
                    down.len(),
                    across.len(),
                    Plane { start, row: columns as isize, column: 1 },
                    &sides,
                );
                // SAFETY: the pieces lie within their matrices, and each task has its own block of one part.
                unsafe {
                    linalg::multiply(
                        element,
                        &Block { parameter: along.len() as isize, fresh: true, ..block },
                        is_symmetric && i == j,
                    )
                };
            }
            Ok::<_, crate::diagnostic::Error>(())
        },
    )?;

    let add = Operation::Binary(Binary::Add).kernel(settings.target.isa, element);
    for part in 0..inner_cuts - 1 {
        let sums = Array::blank(element, out.shape())?;
        let sides = [out.start(), extra.plus((part * volume) as isize, size)]
            .map(|start| Plane::vector(start));
        // SAFETY: all three are `volume` elements of different arrays.
        unsafe { add.run(&Block::new(1, volume, Plane::vector(sums.start()), &sides)) };
        *out = sums;
    }
    if is_symmetric {
        mirror(out, rows, settings);
    }
    Ok(())
}

/// Copies the lower triangle of each `n` by `n` matrix to the upper one.
pub fn mirror(matrices: &mut Array, n: usize, settings: &Settings) {
    const BAND: usize = 32;
    let (start, size) = (Address(matrices.start()), matrices.element().size());
    let copy = kernels::copy(settings.target.isa, matrices.element());
    let bands = (0..matrices.len() / (n * n))
        .flat_map(|matrix| (0..n).step_by(BAND).map(move |first| (matrix, first)));
    settings.threads.for_work(matrices.len() / 4).each(bands, |(matrix, first)| {
        let at = |row: usize, column: usize| Plane {
            start: start.plus(((matrix * n + row) * n + column) as isize, size),
            row: n as isize,
            column: 1,
        };
        let end = n.min(first + BAND);
        // The corner on the diagonal goes row by row, and the rest of the band at once.
        let corner = (first..end).map(|row| (row, 1, row + 1..end));
        for (row, rows, columns) in
            corner.chain([(first, end - first, end..n)]).filter(|(.., columns)| !columns.is_empty())
        {
            // SAFETY: the block is above the diagonal in this task's rows, and its source is below it.
            unsafe {
                copy.run(&Block::new(
                    rows,
                    columns.len(),
                    at(row, columns.start),
                    &[at(columns.start, row).transposed()],
                ))
            };
        }
    });
}
