//! Sparse forms of the words that move entries: transposes, slices, gathers, joins and the diagonal.

use std::ops::Range;

use super::Form;
use crate::array::Array;
use crate::diagnostic::{Result, count};
use crate::engine::evaluate::Evaluator;
use crate::kernels::ElementType::{I64, U64};
use crate::kernels::{Binary, Operation, Scalar};
use crate::plan::{Affine, NodeId, Op};
use crate::sparse::{Pattern, Runs, index_type};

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
        let (pattern, values) = if stored == 0 {
            self.picked_rows(form, picks)?
        } else {
            self.picked_columns(form, picks)?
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
        Ok(Form { pattern, values, fill, transposed: form.transposed })
    }

    /// The new pattern, and its values.
    fn picked_rows(&mut self, form: &Form, picks: &Picks) -> Result<(Pattern, NodeId)> {
        let (pattern, find) = (&form.pattern, form.pattern.finder());
        let (shape, columns) = ([picks.count(), pattern.shape[1]], self.coordinates(pattern, 1)?);
        let from = (shape, columns, form.values);
        match *picks {
            Picks::List(ref list) => self.of_runs(
                from,
                list.values::<i64>().iter().map(|&row| find(row as usize)).enumerate(),
            ),
            Picks::Range { start, step, count } if pattern.rows.is_none() => self.of_runs(
                from,
                (0..count).map(|k| (k, find(start.wrapping_add_signed(step * k as isize)))),
            ),
            // Only the rows that have entries are looked at.
            Picks::Range { start, step, count } => {
                let taken = pattern.spans().filter_map(|(row, entries)| {
                    let distance = row as isize - start as isize;
                    let place = usize::try_from(distance / step)
                        .ok()
                        .filter(|&place| place < count && distance % step == 0);
                    Some((place?, entries))
                });
                let mut lines: Vec<_> = taken.collect();
                lines.sort_by_key(|line| line.0);
                self.of_runs(from, lines.into_iter())
            }
        }
    }

    /// The pattern and the values whose rows are runs of some `columns` and `values`. The rows never fall.
    fn of_runs(
        &mut self,
        (shape, columns, values): ([usize; 2], NodeId, NodeId),
        lines: impl Iterator<Item = (usize, Range<usize>)> + Clone,
    ) -> Result<(Pattern, NodeId)> {
        let runs = Runs::new(lines.clone().map(|line| line.1))?;
        self.afford(
            runs.entries() as f64
                * (index_type(shape).size() + self.graph[values].element.size()) as f64,
        )?;
        let (columns, values, threads) =
            (self.indices(columns, shape)?, self.array(values)?, self.settings.threads);
        let lengths = lines.map(|(row, entries)| (row, entries.len()));
        let pattern = Pattern::from_lines(shape, lengths, runs.of(&columns, threads)?)?;
        Ok((pattern, self.vector(&runs.of(&values, threads)?)))
    }

    /// The same as [`Self::picked_rows`] for columns that keep their order.
    fn picked_columns(
        &mut self,
        Form { pattern, values, .. }: &Form,
        picks: &Picks,
    ) -> Result<(Pattern, NodeId)> {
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
        Ok((pattern.keeping(kept.values(), picks.count(), columns), self.take(*values, entries)))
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
        let mut forms: Vec<Form> = Vec::new();
        for &part in
            parts.iter().filter(|&&part| self.graph[part].volume() > 0.0).collect::<Vec<_>>()
        {
            let sparse = self.graph.stored_as(Op::Sparsify, part);
            let Some(form) = self.form(sparse)? else { return Ok(None) };
            let Some(form) = self.cheaply_without_fill(&form)? else { return Ok(None) };
            forms.push(self.oriented(&form, forms.first().unwrap_or(&form).transposed)?);
        }
        let along = axis ^ usize::from(forms[0].transposed);
        let mut shape = forms[0].pattern.shape;
        shape[along] = forms.iter().map(|form| form.pattern.shape[along]).sum();
        // Each part's lines, with rows and entries that count on from those before.
        let (mut columns, mut parts, mut before) = (Vec::new(), Vec::new(), ([0, 0], 0));
        for Form { pattern, .. } in &forms {
            let ([down, across], first) = before;
            let mut own = self.coordinates(pattern, 1)?;
            if across > 0 {
                own = self.graph.cast(own, I64);
                own = self.graph.with_number(Binary::Add, own, across as i128);
            }
            columns.push(self.graph.cast(own, index_type(shape)));
            parts.push(pattern.spans().map(move |(row, entries)| {
                (down + row, first + entries.start..first + entries.end)
            }));
            before.0[along] += pattern.shape[along];
            before.1 += pattern.len();
        }
        let values: Vec<NodeId> = forms.iter().map(|form| form.values).collect();
        let from = (shape, self.graph.concat(&columns, 0), self.graph.concat(&values, 0));
        let (pattern, values) = if along == 0 {
            self.of_runs(from, parts.into_iter().flatten())?
        } else {
            let mut parts: Vec<_> = parts.into_iter().map(Iterator::peekable).collect();
            let lines = std::iter::from_fn(move || {
                let rows =
                    parts.iter_mut().enumerate().filter_map(|(k, part)| Some((part.peek()?.0, k)));
                let (_, earliest) = rows.min()?;
                parts[earliest].next()
            });
            self.of_runs(from, lines)?
        };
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
        let (labels, entries) = pattern.diagonal();
        let (labels, entries) = (Array::vector(labels), self.graph.source(&Array::vector(entries)));
        let (values, length) = (self.take(values, entries), pattern.shape[0].min(pattern.shape[1]));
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
