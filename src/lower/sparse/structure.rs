//! Sparse forms of the words that move entries: transposes, slices, gathers, joins and the diagonal.

use super::{
    Form, Forms, columns, entry_or_gap, holds, moved, new_pattern, node_of, stretched, take,
};
use crate::graph::NodeId;
use crate::kernels::ElementType::{I64, U64};
use crate::kernels::{Binary, Operation, Reducer};
use crate::lower::blocks::{pattern_step, positions};
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Affine, Op, PatternRef, PatternSize};
use crate::schedule::PatternOp;
use crate::sparse::index_type;

/// Listed columns are picked through a table of all columns, if there are at most this many for each entry.
const COLUMNS_PER_ENTRY: usize = 4;

/// The lines that a view or a gather takes.
#[derive(Clone, Copy)]
enum Picks {
    Range {
        start: usize,
        step: isize,
    },
    /// A vector of `i64`.
    List(NodeId),
}

/// The same matrix, stored as its transpose or not.
pub(super) fn oriented(builder: &mut Builder<'_>, form: Form, transposed: bool) -> Lowered<Form> {
    if form.transposed == transposed {
        return Ok(form);
    }
    let [rows, columns] = form.pattern.shape;
    let entry =
        4 * index_type([rows, columns]).size() + 2 * builder.graph[form.values].element.size();
    builder.afford(form.pattern.len() as f64 * entry as f64)?;
    let (pattern, values) =
        moved(builder, PatternOp::Transpose, &[form.pattern], &[form.values], [columns, rows])?;
    Ok(Form { pattern, transposed, values, fill: builder.graph.permute(form.fill, &[1, 0]) })
}

/// The same entries with a line for every row.
pub(super) fn with_all_rows(builder: &mut Builder<'_>, pattern: PatternRef) -> Lowered<PatternRef> {
    if pattern.has_all_rows() {
        return Ok(pattern);
    }
    builder.afford(pattern.shape[0] as f64 * I64.size() as f64)?;
    let [register, _] = pattern_step(builder, PatternOp::AllRows, &[pattern], &[])?;
    let pattern =
        PatternRef { register, size: PatternSize { listed_rows: None, ..pattern.size }, ..pattern };
    builder.weigh(register, pattern.bytes());
    Ok(pattern)
}

impl Forms {
    pub(super) fn view_form(
        &mut self,
        builder: &mut Builder<'_>,
        id: NodeId,
    ) -> Lowered<Option<Form>> {
        let (index, shape) = (builder.graph.index(id), builder.graph[id].shape.clone());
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
        let Some(mut form) = self.form(builder, builder.graph.base(id))? else { return Ok(None) };
        for (k, position) in index.iter().enumerate() {
            let step = position.terms.first().map_or(1, |term| term.1);
            form = picked(
                builder,
                form,
                k,
                Picks::Range { start: position.offset as usize, step },
                shape[order[k]],
            )?;
        }
        Ok(Some(Form { transposed: form.transposed != (order[0] == 1), ..form }))
    }

    /// Some rows or columns of `id`, if it is a sparse matrix and `positions` is one vector.
    pub fn gather(
        &mut self,
        builder: &mut Builder<'_>,
        id: NodeId,
        axis: usize,
        positions: NodeId,
    ) -> Lowered<Option<NodeId>> {
        let graph = &builder.graph;
        let is_vector =
            graph[positions].shape.len() == axis + 1 && !(axis == 1 && graph.varies(positions, 0));
        let Some(form) = (if is_vector && graph[positions].volume() > 0.0 {
            self.form(builder, id)?
        } else {
            None
        }) else {
            return Ok(None);
        };
        let list = builder.graph.only(positions, &[axis]);
        let (count, list) = (builder.graph[list].shape[0], builder.graph.cast(list, I64));
        let form = picked(builder, form, axis, Picks::List(list), count)?;
        node_of(builder, form).map(Some)
    }

    /// The parts side by side, if one of them is a sparse matrix.
    pub fn concat(
        &mut self,
        builder: &mut Builder<'_>,
        parts: &[NodeId],
        axis: usize,
    ) -> Lowered<Option<NodeId>> {
        if !parts.iter().any(|&part| builder.graph[part].is_sparse) {
            return Ok(None);
        }
        let mut forms: Vec<Form> = Vec::new();
        for &part in
            parts.iter().filter(|&&part| builder.graph[part].volume() > 0.0).collect::<Vec<_>>()
        {
            let sparse = builder.graph.stored_as(Op::Sparsify, part);
            let Some(form) = self.form(builder, sparse)? else { return Ok(None) };
            let Some(form) = self.cheaply_without_fill(builder, form)? else { return Ok(None) };
            forms.push(oriented(builder, form, forms.first().unwrap_or(&form).transposed)?);
        }
        let (graph, along, mut shape) =
            (&mut builder.graph, forms[0].stored_axis(axis), forms[0].pattern.shape);
        shape[along] = forms.iter().map(|form| form.pattern.shape[along]).sum();
        let (mut renumbered, mut before) = (Vec::new(), 0);
        for &Form { pattern, .. } in &forms {
            let mut own = columns(graph, pattern);
            if before > 0 {
                own = graph.cast(own, I64);
                own = graph.with_number(Binary::Add, own, before as i128);
            }
            renumbered.push(graph.cast(own, index_type(shape)));
            before += if along == 1 { pattern.shape[1] } else { 0 };
        }
        let (patterns, values): (Vec<PatternRef>, Vec<NodeId>) =
            forms.iter().map(|form| (form.pattern, form.values)).unzip();
        let arrays = [graph.concat(&values, 0), graph.concat(&renumbered, 0)];
        let (pattern, values) =
            moved(builder, PatternOp::Join { shape, axis: along }, &patterns, &arrays, shape)?;
        node_of(builder, Form { pattern, values, ..forms[0] }).map(Some)
    }

    /// The diagonal of `id`, if it is a sparse matrix.
    pub fn diagonal(&mut self, builder: &mut Builder<'_>, id: NodeId) -> Lowered<Option<NodeId>> {
        let Some(Form { pattern, values, fill, .. }) = self.form(builder, id)? else {
            return Ok(None);
        };
        let length = pattern.shape[0].min(pattern.shape[1]);
        builder.afford(length as f64 * I64.size() as f64)?;
        let [_, register] = pattern_step(builder, PatternOp::Diagonal, &[pattern], &[])?;
        let (numbers, graph) = (builder.array(register, I64, &[length]), &mut builder.graph);
        let fills = stretched(graph, fill, pattern.shape);
        let fills = graph.view(fills, &[length], &[Affine::axis(0), Affine::axis(0)]);
        Ok(Some(entry_or_gap(graph, values, numbers, fills)))
    }

    /// The `bool` identity matrix of this shape, as a sparse one.
    pub fn identity(builder: &mut Builder<'_>, shape: [usize; 2]) -> Lowered<NodeId> {
        builder.afford(shape[0].min(shape[1]) as f64 * 2.0 * I64.size() as f64)?;
        let pattern = new_pattern(builder, PatternOp::Identity(shape), &[], &[], shape)?;
        let ones = builder.graph.filled(true, &[pattern.len()]);
        let form = Form::new(&mut builder.graph, pattern, ones);
        node_of(builder, form)
    }
}

/// `count` rows, for `axis` 0, or columns of the matrix.
fn picked(
    builder: &mut Builder<'_>,
    mut form: Form,
    axis: usize,
    picks: Picks,
    count: usize,
) -> Lowered<Form> {
    let length = form.pattern.shape[form.stored_axis(axis)];
    let keeps_order = match picks {
        Picks::Range { step: 1, .. } if count == length => return Ok(form),
        _ if form.stored_axis(axis) == 0 => true,
        Picks::Range { step, .. } => step > 0,
        Picks::List(list) => {
            length <= COLUMNS_PER_ENTRY * form.pattern.len() && rises(builder, list)?
        }
    };
    if !keeps_order {
        form = oriented(builder, form, !form.transposed)?;
    }
    let (stored, shape) = (form.stored_axis(axis), [count, form.pattern.shape[1]]);
    let (pattern, values) = match picks {
        _ if stored == 1 => picked_columns(builder, form, picks, count)?,
        Picks::Range { start, step } => moved(
            builder,
            PatternOp::RowRange { start, step, count },
            &[form.pattern],
            &[form.values],
            shape,
        )?,
        Picks::List(list) => {
            moved(builder, PatternOp::RowList, &[form.pattern], &[form.values, list], shape)?
        }
    };
    let graph = &mut builder.graph;
    let fill = match picks {
        _ if !graph.varies(form.fill, stored) => form.fill,
        Picks::Range { start, step } => graph.replace(
            form.fill,
            stored,
            &[count],
            &[Affine::constant(start as isize).plus(0, step)],
        ),
        Picks::List(list) => {
            let list = graph.arrange(list, &[1, count][1 - stored..], [stored]);
            graph.gather(form.fill, stored, list)
        }
    };
    Ok(Form { pattern, values, fill, ..form })
}

/// Whether each element of a vector is greater than the one before.
fn rises(builder: &mut Builder<'_>, list: NodeId) -> Lowered<bool> {
    let graph = &mut builder.graph;
    let [earlier, later] = [0, 1].map(|first| {
        graph.view(list, &[graph[list].shape[0] - 1], &[Affine::constant(first).plus(0, 1)])
    });
    let rises = graph.binary(Binary::Lt, earlier, later);
    let all = graph.reduce(Reducer::Min, rises, &[0]);
    holds(builder, all)
}

/// The pattern and the values of `count` columns that keep their order.
fn picked_columns(
    builder: &mut Builder<'_>,
    Form { pattern, values, .. }: Form,
    picks: Picks,
    count: usize,
) -> Lowered<(PatternRef, NodeId)> {
    let graph = &mut builder.graph;
    let columns = columns(graph, pattern);
    // The new column of each entry, which is out of range for one that is dropped.
    let renumbered = match picks {
        Picks::List(list) => {
            let new = graph.iota(count);
            let numbers = graph.scatter(Reducer::Max, new, list, 0, pattern.shape[1]);
            take(graph, numbers, columns)
        }
        Picks::Range { start, step } => {
            let columns = graph.cast(columns, I64);
            let distances = graph.with_number(Binary::Sub, columns, start as i128);
            if step == 1 {
                distances
            } else {
                let [rest, steps] = [Binary::Mod, Binary::Quotient]
                    .map(|function| graph.with_number(function, distances, step as i128));
                let (is_between, dropped) =
                    (graph.with_number(Binary::Ne, rest, 0), graph.filled(-1i64, &[pattern.len()]));
                graph.elementwise(Operation::Select, &[is_between, dropped, steps])
            }
        }
    };
    let unsigned = graph.elementwise(Operation::Wrap(U64), &[renumbered]);
    let is_kept = graph.with_number(Binary::Lt, unsigned, count as i128);
    let (entries, graph, shape) =
        (positions(builder, is_kept)?, &mut builder.graph, [pattern.shape[0], count]);
    let (columns, values) = (take(graph, renumbered, entries), take(graph, values, entries));
    let columns = graph.cast(columns, index_type(shape));
    Ok((
        new_pattern(
            builder,
            PatternOp::KeepEntries { width: count },
            &[pattern],
            &[entries, columns],
            shape,
        )?,
        values,
    ))
}
