//! Elementwise words on sparse matrices: once on the entries, and once on the fill.

use rustc_hash::FxHashMap;

use super::structure::oriented;
use super::{
    Form, Forms, entry_or_gap, holds, is_zero, lines_of, stretched, take, try_new_matrix,
    varying_axes, zero_fill,
};
use crate::graph::{Graph, NodeId};
use crate::kernels::ElementType::Bool;
use crate::kernels::{Binary, Operation, Reducer, Scalar, Unary};
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Op, PatternRef};
use crate::schedule::PatternOp;
use crate::sparse::index_type;

/// A value of at most this size is finite in every type that arithmetic is done in.
const SURELY_FINITE: f64 = 1e37;

impl Forms {
    pub(super) fn elementwise_form(
        &mut self,
        builder: &mut Builder<'_>,
        operation: Operation,
        id: NodeId,
    ) -> Lowered<Option<Form>> {
        let args = builder.graph[id].args.clone();
        let mut forms: Vec<Form> = Vec::new();
        for &arg in args.iter().filter(|&&arg| builder.graph[arg].is_sparse).collect::<Vec<_>>() {
            let Some(form) = self.form(builder, arg)? else { return Ok(None) };
            forms.push(oriented(builder, form, forms.first().unwrap_or(&form).transposed)?);
        }
        let Some(&first @ Form { transposed, pattern: PatternRef { shape, .. }, .. }) =
            forms.first()
        else {
            return Ok(None);
        };
        let graph = &mut builder.graph;
        let dense: Vec<Option<NodeId>> = args
            .iter()
            .map(|&arg| (!graph[arg].is_sparse).then(|| first.as_stored(graph, arg)))
            .collect();
        // The arguments in their order, with these for the sparse ones.
        let in_place = |own: &mut dyn Iterator<Item = NodeId>| {
            dense.iter().filter_map(|dense| dense.or_else(|| own.next())).collect::<Vec<_>>()
        };
        let fill_shape = |graph: &Graph, forms: &[Form]| {
            let fills = in_place(&mut forms.iter().map(|form| form.fill));
            [0, 1].map(|axis| {
                if fills.iter().any(|&fill| graph.varies(fill, axis)) { shape[axis] } else { 1 }
            })
        };

        // A fill cannot differ along both rows and columns. But one that is mostly zero can be written out.
        let is_general = |lengths: [usize; 2]| !lengths.contains(&1);
        if is_general(fill_shape(graph, &forms)) {
            for form in &mut forms {
                *form = self.cheaply_without_fill(builder, *form)?.unwrap_or(*form);
            }
        }
        let lengths = fill_shape(&builder.graph, &forms);
        if is_general(lengths) && !keeps_zeros(builder, operation, &forms, &dense)? {
            return Ok(None);
        }
        if let Some(form) = merged(builder, operation, &forms)? {
            return Ok(Some(form));
        }
        let pattern = forms[1..]
            .iter()
            .try_fold(forms[0].pattern, |pattern, form| covering(builder, pattern, form.pattern))?;
        let aligned: Vec<NodeId> = forms
            .iter()
            .map(|&form| self.values_on(builder, form, pattern))
            .collect::<Lowered<_>>()?;
        let mut entries = in_place(&mut aligned.into_iter());
        for (entries, dense) in entries.iter_mut().zip(&dense) {
            *entries =
                dense.map_or(Ok(*entries), |dense| self.at_entries(builder, pattern, dense))?;
        }
        let graph = &mut builder.graph;
        let values = graph.elementwise(operation, &entries);
        let element = graph[values].element;
        if is_general(lengths) || Some(pattern.len()) == shape[0].checked_mul(shape[1]) {
            return Ok(Some(Form { pattern, transposed, values, fill: zero_fill(graph, element) }));
        }
        let mut fills: Vec<NodeId> = in_place(&mut forms.iter().map(|form| form.fill))
            .into_iter()
            .map(|fill| stretched(graph, fill, lengths))
            .collect();
        let can_fail = element.is_integer()
            && !matches!(
                operation,
                Operation::Select | Operation::Binary(Binary::Minimum | Binary::Maximum)
            );
        if let Some(axis) =
            lengths.iter().position(|&length| length > 1).filter(|_| can_fail && pattern.len() > 0)
        {
            self.borrow_for_full_lines(builder, pattern, axis, &entries, &mut fills)?;
        }
        Ok(Some(Form {
            pattern,
            transposed,
            values,
            fill: builder.graph.elementwise(operation, &fills),
        }))
    }

    /// The fill of a line with no gaps stands for no element, so it must raise no error. It takes the
    /// arguments of one of the line's entries.
    fn borrow_for_full_lines(
        &mut self,
        builder: &mut Builder<'_>,
        pattern: PatternRef,
        axis: usize,
        entries: &[NodeId],
        fills: &mut [NodeId],
    ) -> Lowered<()> {
        let lines = lines_of(builder, pattern)?;
        let may_be_full = if axis == 0 {
            lines.longest == pattern.shape[1]
        } else {
            pattern.has_all_rows() && lines.shortest > 0
        };
        if !may_be_full {
            return Ok(());
        }
        let grouping = self.grouping(builder, pattern, axis)?;
        let graph = &mut builder.graph;
        let (gaps, numbers) =
            (grouping.gaps(graph, pattern.shape[1 - axis]), graph.iota(pattern.len()));
        let first = grouping.reduce(graph, Reducer::Min, numbers);
        let first = graph.with_number(Binary::Minimum, first, pattern.len() as i128 - 1);
        let has_gaps = graph.cast(gaps, Bool);
        for (fill, &entries) in fills.iter_mut().zip(entries) {
            let (shape, own, borrowed) = (
                graph[*fill].shape.clone(),
                graph.only(*fill, &[axis]),
                take(graph, entries, first),
            );
            let chosen = graph.elementwise(Operation::Select, &[has_gaps, own, borrowed]);
            *fill = graph.arrange(chosen, &shape, [axis]);
        }
        Ok(())
    }

    /// The values of `form` on a pattern that includes its own.
    pub(super) fn values_on(
        &mut self,
        builder: &mut Builder<'_>,
        form: Form,
        pattern: PatternRef,
    ) -> Lowered<NodeId> {
        if pattern.len() == form.pattern.len() {
            return Ok(form.values);
        }
        let fill = self.at_entries(builder, pattern, form.fill)?;
        if form.pattern.len() == 0 {
            return Ok(fill);
        }
        let numbers = builder.graph.iota(form.pattern.len());
        let numbers = builder.graph.with_number(Binary::Add, numbers, 1);
        let (_, numbers) = marked(builder, [pattern, form.pattern], numbers)?;
        Ok(entry_or_gap(&mut builder.graph, form.values, numbers, fill))
    }
}

/// Whether this is a product of a matrix with no fill and a dense one that is finite.
fn keeps_zeros(
    builder: &mut Builder<'_>,
    operation: Operation,
    forms: &[Form],
    dense: &[Option<NodeId>],
) -> Lowered<bool> {
    let (Operation::Binary(Binary::Mul), [form], Some(&dense)) =
        (operation, forms, dense.iter().flatten().next())
    else {
        return Ok(false);
    };
    Ok(is_zero(&builder.graph, form.fill) && is_finite(builder, dense)?)
}

pub(super) fn is_finite(builder: &mut Builder<'_>, matrix: NodeId) -> Lowered<bool> {
    let graph = &mut builder.graph;
    if graph[matrix].element.is_whole() {
        return Ok(true);
    }
    if let Some(bound) = size_bound(graph, matrix, &mut FxHashMap::default()) {
        let limit = graph.constant(SURELY_FINITE);
        let is_small = graph.binary(Binary::Le, bound, limit);
        if holds(builder, is_small)? {
            return Ok(true);
        }
    }
    let graph = &mut builder.graph;
    let zeros = graph.with_number(Binary::Mul, matrix, 0);
    let is_nan = graph.cast(zeros, Bool);
    let any = graph.reduce(Reducer::Max, is_nan, &[0, 1]);
    Ok(!holds(builder, any)?)
}

/// A scalar of at least 1 that bounds every value on the way to a matrix, if that is made from vectors by plain
/// arithmetic. It costs their lengths, where looking at the matrix would cost its area.
fn size_bound(
    graph: &mut Graph,
    matrix: NodeId,
    known: &mut FxHashMap<NodeId, NodeId>,
) -> Option<NodeId> {
    if let Some(&bound) = known.get(&matrix) {
        return Some(bound);
    }
    let axes = varying_axes(graph, matrix);
    let bound = if let Some((low, high)) = graph[matrix].bounds {
        graph.constant(high.max(-low).max(1) as f64)
    } else if axes.len() < 2 {
        let vector = graph.only(matrix, &axes);
        let vector = graph.cast(vector, graph[vector].element.widest());
        let sizes = graph.elementwise(Operation::Unary(Unary::Abs), &[vector]);
        let largest = if axes.is_empty() { sizes } else { graph.reduce(Reducer::Max, sizes, &[0]) };
        graph.with_number(Binary::Maximum, largest, 1)
    } else {
        let Op::Elementwise(operation) = graph[graph.base(matrix)].op else { return None };
        let combine = match operation {
            Operation::Binary(Binary::Mul) => Binary::Mul,
            Operation::Binary(Binary::Add | Binary::Sub | Binary::Minimum | Binary::Maximum)
            | Operation::Select => Binary::Add,
            Operation::Cast(to) if to == to.computed_as() => Binary::Add,
            Operation::Unary(Unary::Neg | Unary::Abs) => Binary::Add,
            _ => return None,
        };
        let args = graph.operands(matrix, |_| true)?;
        let bounds = args
            .into_iter()
            .map(|arg| stacker::maybe_grow(128 << 10, 2 << 20, || size_bound(graph, arg, known)));
        bounds
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(|a, b| graph.binary(combine, a, b))?
    };
    known.insert(matrix, bound);
    Some(bound)
}

/// A function of two matrices without a fill, applied as their entries are merged. If it is at fault, the
/// general way finds the values to blame.
fn merged(
    builder: &mut Builder<'_>,
    operation: Operation,
    forms: &[Form],
) -> Lowered<Option<Form>> {
    let (Operation::Binary(function), &[a, b], graph) = (operation, forms, &builder.graph) else {
        return Ok(None);
    };
    let element = graph[a.values].element;
    if !is_zero(graph, a.fill)
        || !is_zero(graph, b.fill)
        || element != graph[b.values].element
        || a.pattern == b.pattern
    {
        return Ok(None);
    }
    let Some(fill) = operation.evaluate(graph.isa, &[Scalar::zero(element); 2]) else {
        return Ok(None);
    };
    let united = united(builder, [a.pattern, b.pattern], function, [a.values, b.values])?;
    Ok(united.map(|(pattern, values)| Form {
        pattern,
        transposed: a.transposed,
        values,
        fill: builder.graph.filled(fill, &[1, 1]),
    }))
}

fn united(
    builder: &mut Builder<'_>,
    patterns: [PatternRef; 2],
    function: Binary,
    values: [NodeId; 2],
) -> Lowered<Option<(PatternRef, NodeId)>> {
    let (shape, element) = (patterns[0].shape, builder.graph[values[0]].element);
    builder.afford(
        (patterns[0].len() + patterns[1].len()) as f64
            * (index_type(shape).size() + element.size()) as f64,
    )?;
    try_new_matrix(
        builder,
        PatternOp::Union(function),
        (&patterns, &values),
        function.result(element),
        shape,
    )
}

/// The entries of both patterns. Those of the second have their `marks`, and the others zero.
fn marked(
    builder: &mut Builder<'_>,
    patterns: [PatternRef; 2],
    marks: NodeId,
) -> Lowered<(PatternRef, NodeId)> {
    let zeros =
        builder.graph.filled(Scalar::zero(builder.graph[marks].element), &[patterns[0].len()]);
    Ok(united(builder, patterns, Binary::Maximum, [zeros, marks])?
        .expect("a maximum is never at fault"))
}

/// The entries of both patterns.
pub(super) fn covering(
    builder: &mut Builder<'_>,
    a: PatternRef,
    b: PatternRef,
) -> Lowered<PatternRef> {
    let marks = builder.graph.filled(false, &[b.len()]);
    Ok(if a == b { a } else { marked(builder, [a, b], marks)?.0 })
}
