//! Sparse forms of the words that move entries: transposes, slices, gathers, joins and the diagonal.

use super::Form;
use crate::array::Array;
use crate::diagnostic::{Result, count};
use crate::engine::evaluate::Evaluator;
use crate::kernels::ElementType::{I64, U64};
use crate::kernels::{Binary, Operation, Scalar};
use crate::plan::{Affine, NodeId, Op};
use crate::sparse::{Pattern, index_type};

/// The lines that a view or a gather takes.
enum Picks {
    Range { start: usize, step: isize, count: usize },
    List(Array),
}

impl Picks {
    fn count(&self) -> usize {
        match self {
            Self::Range { count, .. } => *count,
            Self::List(list) => list.len(),
        }
    }
}

impl Evaluator<'_> {
    /// The same matrix, stored as its transpose or not.
    pub(super) fn oriented(&mut self, form: &Form, transposed: bool) -> Result<Form> {
        if form.transposed == transposed {
            return Ok(form.clone());
        }
        let values = self.array(form.values)?;
        self.afford(
            values.len() as f64
                * (4 * form.pattern.columns.element().size() + 2 * values.element().size()) as f64,
        )?;
        self.note(|_| format!("sparse: transpose {}", count(values.len(), "entry")));
        let (pattern, values) = form.pattern.transposed(&values, self.settings.threads)?;
        Ok(Form {
            pattern,
            transposed,
            values: self.vector(&values),
            fill: self.graph.permute(form.fill, &[1, 0]),
        })
    }

    pub(super) fn view_form(&mut self, id: NodeId) -> Result<Option<Form>> {
        let (index, shape) = (self.graph.index(id), self.graph[id].shape.clone());
        let follows = |position: &Affine, axis: usize| match position.terms[..] {
            [] => shape[axis] == 1,
            [(only, _)] => only == axis,
            _ => false,
        };
        let Some(order) = [[0, 1], [1, 0]]
            .into_iter()
            .find(|order| index.len() == 2 && (0..2).all(|k| follows(&index[k], order[k])))
        else {
            return Ok(None);
        };
        let Some(mut form) = self.form(self.graph.base(id))? else { return Ok(None) };
        for (k, position) in index.iter().enumerate() {
            let step = position.terms.first().map_or(1, |term| term.1);
            form = self.picked(
                &form,
                k,
                &Picks::Range { start: position.offset as usize, step, count: shape[order[k]] },
            )?;
        }
        Ok(Some(Form { transposed: form.transposed != (order[0] == 1), ..form }))
    }

    pub(super) fn sparse_gather(
        &mut self,
        id: NodeId,
        axis: usize,
        positions: NodeId,
    ) -> Result<Option<NodeId>> {
        let is_vector = self.graph[positions].shape.len() == axis + 1
            && !(axis == 1 && self.graph.varies(positions, 0));
        let Some(form) =
            (if is_vector && self.graph[positions].volume() > 0.0 { self.form(id)? } else { None })
        else {
            return Ok(None);
        };
        let list = self.graph.only(positions, &[axis]);
        let picks = Picks::List(self.array(list)?);
        let form = self.picked(&form, axis, &picks)?;
        self.node_of(&form).map(Some)
    }

    /// Some rows, for `axis` 0, or some columns of the matrix.
    fn picked(&mut self, form: &Form, axis: usize, picks: &Picks) -> Result<Form> {
        let stored = axis ^ usize::from(form.transposed);
        let length = form.pattern.shape[stored];
        let rises = match picks {
            Picks::Range { step: 1, count, .. } if *count == length => return Ok(form.clone()),
            Picks::Range { step, .. } => *step > 0,
            Picks::List(list) => {
                length <= 4 * form.pattern.len() && list.values::<i64>().is_sorted_by(|a, b| a < b)
            }
        };
        if stored == 1 && !rises {
            let turned = self.oriented(form, !form.transposed)?;
            return self.picked(&turned, axis, picks);
        }
        self.note(|_| format!("sparse: take {}", count(picks.count(), ["row", "column"][axis])));
        let (pattern, entries) = if stored == 0 {
            self.picked_rows(&form.pattern, picks)?
        } else {
            self.picked_columns(&form.pattern, picks)?
        };
        let fill = match picks {
            _ if !self.graph.varies(form.fill, stored) => form.fill,
            Picks::Range { start, step, count } => self.graph.replace(
                form.fill,
                stored,
                &[*count],
                &[Affine::constant(*start as isize).plus(0, *step)],
            ),
            Picks::List(list) => {
                let (list, shape) = (self.graph.source(list), [1, list.len()]);
                let list = self.graph.arrange(list, &shape[1 - stored..], [stored]);
                self.graph.gather(form.fill, stored, list)
            }
        };
        Ok(Form {
            pattern,
            values: self.take(form.values, entries),
            fill,
            transposed: form.transposed,
        })
    }

    /// The new pattern, and the old entry for each of its own.
    fn picked_rows(&mut self, pattern: &Pattern, picks: &Picks) -> Result<(Pattern, NodeId)> {
        let lines: Vec<(usize, std::ops::Range<usize>)> = match *picks {
            Picks::List(ref list) => list
                .values::<i64>()
                .iter()
                .map(|&row| pattern.entries_of(row as usize))
                .enumerate()
                .collect(),
            Picks::Range { start, step, count } => {
                let last = start.wrapping_add_signed(step * (count as isize - 1));
                let lines = (pattern.line_from(start.min(last))
                    ..pattern.line_from(start.max(last) + 1))
                    .map(|line| (pattern.row(line).abs_diff(start), line));
                let taken = lines.filter(|(distance, _)| distance % step.unsigned_abs() == 0);
                let mut lines: Vec<_> = taken
                    .map(|(distance, line)| {
                        (distance / step.unsigned_abs(), pattern.entries(line..line + 1))
                    })
                    .collect();
                lines.sort_by_key(|line| line.0);
                lines
            }
        };
        let total = lines.iter().map(|line| line.1.len()).sum();
        self.afford(total as f64 * 24.0)?;
        let mut entries = Array::blank(I64, &[total])?;
        let mut rest = entries.storage_mut::<i64>();
        for (_, old) in &lines {
            rest.split_off_mut(..old.len())
                .unwrap_or_default()
                .iter_mut()
                .zip(old.start as i64..)
                .for_each(|(slot, entry)| *slot = entry);
        }
        let (shape, entries, columns) = (
            [picks.count(), pattern.shape[1]],
            self.graph.source(&entries),
            self.coordinates(pattern, 1)?,
        );
        let columns = self.take(columns, entries);
        let columns = self.indices(columns, shape)?;
        Ok((
            Pattern::from_lines(shape, lines.iter().map(|line| (line.0, line.1.len())), columns)?,
            entries,
        ))
    }

    /// The same for columns that keep their order.
    fn picked_columns(&mut self, pattern: &Pattern, picks: &Picks) -> Result<(Pattern, NodeId)> {
        let columns = self.coordinates(pattern, 1)?;
        // The new column of each entry, which is out of range for one that is dropped.
        let renumbered = match *picks {
            Picks::List(ref list) => {
                let mut numbers = vec![-1i64; pattern.shape[1]];
                list.values::<i64>()
                    .iter()
                    .zip(0..)
                    .for_each(|(&old, new)| numbers[old as usize] = new);
                let numbers = self.graph.source(&Array::vector(numbers));
                self.take(numbers, columns)
            }
            Picks::Range { start, step, .. } => {
                let graph = &mut self.graph;
                let columns = graph.cast(columns, I64);
                let distances = graph.with_number(Binary::Sub, columns, start as i128);
                if step == 1 {
                    distances
                } else {
                    let [rest, steps] = [Binary::Mod, Binary::Quotient]
                        .map(|function| graph.with_number(function, distances, step as i128));
                    let (is_between, dropped) = (
                        graph.with_number(Binary::Ne, rest, 0),
                        graph.filled(-1i64, &[pattern.len()]),
                    );
                    graph.elementwise(Operation::Select, &[is_between, dropped, steps])
                }
            }
        };
        let unsigned = self.graph.elementwise(Operation::Wrap(U64), &[renumbered]);
        let is_kept = self.graph.with_number(Binary::Lt, unsigned, picks.count() as i128);
        let kept = self.positions(is_kept)?;
        let entries = self.graph.source(&kept);
        let columns = self.take(renumbered, entries);
        let columns = self.indices(columns, [pattern.shape[0], picks.count()])?;
        Ok((pattern.keeping(kept.values(), picks.count(), columns), entries))
    }

    /// Columns for a pattern of this shape.
    pub(super) fn indices(&mut self, columns: NodeId, shape: [usize; 2]) -> Result<Array> {
        let columns = self.graph.cast(columns, index_type(shape));
        self.array(columns)
    }

    pub(super) fn sparse_concat(
        &mut self,
        parts: &[NodeId],
        axis: usize,
    ) -> Result<Option<NodeId>> {
        let mut forms = Vec::new();
        for &part in
            parts.iter().filter(|&&part| self.graph[part].volume() > 0.0).collect::<Vec<_>>()
        {
            let sparse = self.graph.stored_as(Op::Sparsify, part);
            let Some(form) = self.form(sparse)? else { return Ok(None) };
            let Some(form) = self.cheaply_without_fill(&form)? else { return Ok(None) };
            forms.push(self.oriented(&form, axis == 1)?);
        }
        let (mut shape, mut lines) = ([0, forms[0].pattern.shape[1]], Vec::new());
        for Form { pattern, .. } in &forms {
            lines.extend(
                (0..pattern.lines()).map(|line| {
                    (shape[0] + pattern.row(line), pattern.entries(line..line + 1).len())
                }),
            );
            shape[0] += pattern.shape[0];
        }
        let mut columns = Vec::new();
        for form in &forms {
            let own = self.coordinates(&form.pattern, 1)?;
            columns.push(self.graph.cast(own, index_type(shape)));
        }
        let columns = self.graph.concat(&columns, 0);
        let pattern = Pattern::from_lines(shape, lines, self.array(columns)?)?;
        let values =
            self.graph.concat(&forms.iter().map(|form| form.values).collect::<Vec<_>>(), 0);
        self.node_of(&Form { pattern, values, ..forms[0].clone() }).map(Some)
    }

    /// The diagonal, as sums by row of the entries that lie on it.
    pub(super) fn sparse_diagonal(&mut self, id: NodeId) -> Result<Option<NodeId>> {
        let element = self.graph[id].element;
        let form = if element == U64 || element == crate::kernels::ElementType::F16 {
            None
        } else {
            self.form(id)?
        };
        let Some(Form { pattern, values, fill, .. }) = form else { return Ok(None) };
        let (rows, columns) = (self.coordinates(&pattern, 0)?, self.coordinates(&pattern, 1)?);
        let is_on = self.graph.binary(Binary::Eq, rows, columns);
        let entries = self.positions(is_on)?;
        let entries = self.graph.source(&entries);
        let (labels, values, length) = (
            self.take(rows, entries),
            self.take(values, entries),
            pattern.shape[0].min(pattern.shape[1]),
        );
        let labels = self.array(labels)?;
        let (graph, count) = (&mut self.graph, [labels.len()]);
        let (labels, values) = (graph.source(&labels), graph.cast(values, element.widest()));
        let sums = graph.scatter(crate::kernels::Reducer::Sum, values, labels, 0, length);
        let diagonal = graph.cast(sums, element);
        if self.is_zero(fill) {
            return Ok(Some(diagonal));
        }
        let (fills, marks) =
            (self.stretched(fill, pattern.shape), self.graph.filled(Scalar::from(true), &count));
        let graph = &mut self.graph;
        let (fills, is_entry) = (
            graph.view(fills, &[length], &[Affine::axis(0), Affine::axis(0)]),
            graph.scatter(crate::kernels::Reducer::Max, marks, labels, 0, length),
        );
        Ok(Some(graph.elementwise(Operation::Select, &[is_entry, diagonal, fills])))
    }
}
