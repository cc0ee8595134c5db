//! Elementwise words on sparse matrices: once on the entries, and once on the fill.

use super::Form;
use crate::array::Array;
use crate::diagnostic::{Result, count};
use crate::engine::evaluate::Evaluator;
use crate::kernels::ElementType::Bool;
use crate::kernels::{Binary, Operation, Reducer, Scalar};
use crate::plan::NodeId;
use crate::sparse::{Pattern, union};
use crate::words::Reduction;

impl Evaluator<'_> {
    pub(super) fn elementwise_form(
        &mut self,
        operation: Operation,
        id: NodeId,
    ) -> Result<Option<Form>> {
        let args = self.graph[id].args.clone();
        let mut forms: Vec<Form> = Vec::new();
        for &arg in args.iter().filter(|&&arg| self.graph[arg].is_sparse).collect::<Vec<_>>() {
            let Some(form) = self.form(arg)? else { return Ok(None) };
            forms.push(self.oriented(&form, forms.first().unwrap_or(&form).transposed)?);
        }
        let Some(&Form { transposed, pattern: Pattern { shape, .. }, .. }) = forms.first() else {
            return Ok(None);
        };
        let order = if transposed { [1, 0] } else { [0, 1] };
        let dense: Vec<Option<NodeId>> = args
            .iter()
            .map(|&arg| (!self.graph[arg].is_sparse).then(|| self.graph.permute(arg, &order)))
            .collect();
        let in_place = |own: &mut dyn Iterator<Item = NodeId>| {
            dense.iter().filter_map(|dense| dense.or_else(|| own.next())).collect::<Vec<_>>()
        };
        let fill_shape = |this: &Self, forms: &[Form]| {
            let fills = in_place(&mut forms.iter().map(|form| form.fill));
            [0, 1].map(|axis| {
                if fills.iter().any(|&fill| this.graph.varies(fill, axis)) {
                    shape[axis]
                } else {
                    1
                }
            })
        };

        // A fill cannot differ along both rows and columns. But one that is mostly zero can be written out.
        let is_general = |lengths: [usize; 2]| !lengths.contains(&1);
        if is_general(fill_shape(self, &forms)) {
            for form in &mut forms {
                *form = self.cheaply_without_fill(form)?.unwrap_or(form.clone());
            }
        }
        let lengths = fill_shape(self, &forms);
        if is_general(lengths) && !self.keeps_zeros(operation, &forms, &dense)? {
            return Ok(None);
        }
        if let Some(form) = self.merged(operation, &forms)? {
            return Ok(Some(form));
        }
        let pattern = forms[1..].iter().try_fold(forms[0].pattern.clone(), |pattern, form| {
            self.covering(pattern, &form.pattern)
        })?;
        let aligned: Vec<NodeId> =
            forms.iter().map(|form| self.values_on(form, &pattern)).collect::<Result<_>>()?;
        let mut entries = in_place(&mut aligned.into_iter());
        for (entries, dense) in entries.iter_mut().zip(&dense) {
            *entries = dense.map_or(Ok(*entries), |dense| self.at_entries(&pattern, dense))?;
        }
        let values = self.graph.elementwise(operation, &entries);
        let element = self.graph[values].element;
        if is_general(lengths) || Some(pattern.len()) == shape[0].checked_mul(shape[1]) {
            return Ok(Some(Form { pattern, transposed, values, fill: self.zero_fill(element) }));
        }
        let mut fills: Vec<NodeId> = in_place(&mut forms.iter().map(|form| form.fill))
            .into_iter()
            .map(|fill| self.stretched(fill, lengths))
            .collect();
        let can_fail = element.is_integer()
            && !matches!(
                operation,
                Operation::Select | Operation::Binary(Binary::Minimum | Binary::Maximum)
            );
        if let Some(axis) =
            lengths.iter().position(|&length| length > 1).filter(|_| can_fail && pattern.len() > 0)
        {
            self.borrow_for_full_lines(&pattern, axis, &entries, &mut fills)?;
        }
        Ok(Some(Form {
            pattern,
            transposed,
            values,
            fill: self.graph.elementwise(operation, &fills),
        }))
    }

    /// Whether this is a product of a matrix with no fill and a dense one that is finite.
    fn keeps_zeros(
        &mut self,
        operation: Operation,
        forms: &[Form],
        dense: &[Option<NodeId>],
    ) -> Result<bool> {
        let (Operation::Binary(Binary::Mul), [form], Some(dense)) =
            (operation, forms, dense.iter().flatten().next())
        else {
            return Ok(false);
        };
        Ok(self.is_zero(form.fill) && self.is_finite(*dense)?)
    }

    pub(super) fn is_finite(&mut self, id: NodeId) -> Result<bool> {
        if self.graph[id].element.is_whole() {
            return Ok(true);
        }
        let zeros = self.graph.with_number(Binary::Mul, id, 0);
        let is_nan = self.graph.cast(zeros, Bool);
        let any = self.graph.reduce(Reduction::Max, is_nan, &[0, 1]);
        Ok(self.scalar(any)?.is_zero())
    }

    /// The fill of a line with no gaps stands for no element, so it must raise no error. It takes the
    /// arguments of one of the line's entries.
    fn borrow_for_full_lines(
        &mut self,
        pattern: &Pattern,
        axis: usize,
        entries: &[NodeId],
        fills: &mut [NodeId],
    ) -> Result<()> {
        let mut lengths =
            pattern.offsets.values::<i64>().windows(2).map(|line| (line[1] - line[0]) as usize);
        let may_be_full = if axis == 0 {
            lengths.any(|length| length == pattern.shape[1])
        } else {
            pattern.rows.is_none() && lengths.all(|length| length > 0)
        };
        if !may_be_full {
            return Ok(());
        }
        let (gaps, numbers) = (self.gaps(pattern, axis)?, self.graph.iota(pattern.len()));
        let first = self.per_line(pattern, axis, Reducer::Min, numbers)?;
        let first = self.graph.with_number(Binary::Minimum, first, pattern.len() as i128 - 1);
        let has_gaps = self.graph.cast(gaps, Bool);
        for (fill, &entries) in fills.iter_mut().zip(entries) {
            let (shape, own, borrowed) = (
                self.graph[*fill].shape.clone(),
                self.graph.only(*fill, &[axis]),
                self.take(entries, first),
            );
            let chosen = self.graph.elementwise(Operation::Select, &[has_gaps, own, borrowed]);
            *fill = self.graph.arrange(chosen, &shape, [axis]);
        }
        Ok(())
    }

    /// A function of two matrices without a fill, applied as their entries are merged. If it is at fault, the
    /// general way finds the values to blame.
    fn merged(&mut self, operation: Operation, forms: &[Form]) -> Result<Option<Form>> {
        let (Operation::Binary(function), [a, b]) = (operation, forms) else { return Ok(None) };
        let [element, other] = [a, b].map(|form| self.graph[form.values].element);
        let is_plain = self.is_zero(a.fill) && self.is_zero(b.fill) && element == other;
        let fill = operation.evaluate(self.settings.isa, &[element, other].map(Scalar::zero));
        let Some(fill) = fill.filter(|_| is_plain && !a.pattern.is(&b.pattern)) else {
            return Ok(None);
        };
        let values = [self.array(a.values)?, self.array(b.values)?];
        let united = self.united([&a.pattern, &b.pattern], function, values.each_ref())?;
        Ok(united.map(|(pattern, values)| Form {
            pattern,
            transposed: a.transposed,
            values: self.vector(&values),
            fill: self.graph.filled(fill, &[1, 1]),
        }))
    }

    fn united(
        &mut self,
        patterns: [&Pattern; 2],
        function: Binary,
        values: [&Array; 2],
    ) -> Result<Option<(Pattern, Array)>> {
        let entries = patterns[0].len() + patterns[1].len();
        self.afford(
            entries as f64
                * (patterns[0].columns.element().size() + values[0].element().size()) as f64,
        )?;
        self.note(|_| {
            format!(
                "sparse: merge {} with {}",
                count(patterns[0].len(), "entry"),
                patterns[1].len()
            )
        });
        union(patterns, function, values, self.settings.isa, self.settings.threads)
    }

    /// The entries of both patterns. Those of the second have their `marks`, and the others zero.
    fn marked(&mut self, patterns: [&Pattern; 2], marks: &Array) -> Result<(Pattern, Array)> {
        let zeros = Array::zeros(marks.element(), [patterns[0].len()])?;
        Ok(self
            .united(patterns, Binary::Maximum, [&zeros, marks])?
            .expect("a maximum is never at fault"))
    }

    /// The entries of both patterns.
    fn covering(&mut self, a: Pattern, b: &Pattern) -> Result<Pattern> {
        Ok(if a.is(b) { a } else { self.marked([&a, b], &Array::zeros(Bool, [b.len()])?)?.0 })
    }

    /// The values of `form` on a pattern that includes its own.
    fn values_on(&mut self, form: &Form, pattern: &Pattern) -> Result<NodeId> {
        if pattern.len() == form.pattern.len() {
            return Ok(form.values);
        }
        let fill = self.at_entries(pattern, form.fill)?;
        if form.pattern.len() == 0 {
            return Ok(fill);
        }
        // Entries are numbered from 1, so that 0 marks a gap.
        let numbers = Array::vector((1..=form.pattern.len() as i64).collect());
        let (_, numbers) = self.marked([pattern, &form.pattern], &numbers)?;
        let numbers = self.vector(&numbers);
        let (is_entry, previous) =
            (self.graph.cast(numbers, Bool), self.graph.with_number(Binary::Sub, numbers, 1));
        let positions = self.graph.with_number(Binary::Maximum, previous, 0);
        let own = self.take(form.values, positions);
        Ok(self.graph.elementwise(Operation::Select, &[is_entry, own, fill]))
    }

    /// The axis along which the fill differs. One value counts as one for each column.
    pub(super) fn fill_axis(&self, form: &Form) -> usize {
        usize::from(!self.graph.varies(form.fill, 0))
    }

    /// The fill of each line along `axis`.
    pub(super) fn fill_along(&mut self, form: &Form, axis: usize) -> NodeId {
        let whole = self.stretched(form.fill, form.pattern.shape);
        self.graph.only(whole, &[axis])
    }

    /// The same matrix with a fill of zero, unless that takes more than `most` new entries.
    pub(super) fn without_fill(&mut self, form: &Form, most: usize) -> Result<Option<Form>> {
        let zero = self.zero_fill(self.graph[form.values].element);
        let volume = form.pattern.shape[0] as f64 * form.pattern.shape[1] as f64;
        if self.graph[form.fill].volume() == 1.0 {
            match self.scalar(form.fill)? {
                fill if fill.is_zero() => return Ok(Some(Form { fill: zero, ..form.clone() })),
                _ if volume > most as f64 && most < usize::MAX => return Ok(None),
                _ => self.afford(volume * 32.0)?,
            }
        }
        let axis = self.fill_axis(form);
        let fills = self.fill_along(form, axis);
        Ok(self.written_out(form, axis, fills, most)?.map(|form| Form { fill: zero, ..form }))
    }

    pub(super) fn cheaply_without_fill(&mut self, form: &Form) -> Result<Option<Form>> {
        let [rows, columns] = form.pattern.shape;
        self.without_fill(
            form,
            form.pattern
                .len()
                .saturating_add(rows)
                .saturating_add(columns)
                .saturating_mul(4)
                .min(usize::MAX - 1),
        )
    }

    /// The same matrix with no gaps in the lines along `axis` where `marks` is not zero, unless that
    /// takes more than `most` entries.
    pub(super) fn written_out(
        &mut self,
        form: &Form,
        axis: usize,
        marks: NodeId,
        most: usize,
    ) -> Result<Option<Form>> {
        let (lines, across) = (self.positions(marks)?, form.pattern.shape[1 - axis]);
        let entries = lines.len().saturating_mul(across);
        if entries == 0 || entries > most {
            return Ok((entries == 0).then(|| form.clone()));
        }
        self.afford(entries as f64 * 32.0)?;
        let all: Vec<i64> = (0..across as i64).collect();
        let sides = if axis == 0 { [lines.values(), &all[..]] } else { [&all[..], lines.values()] };
        let pattern =
            self.covering(Pattern::grid(form.pattern.shape, sides[0], sides[1])?, &form.pattern)?;
        let values = self.values_on(form, &pattern)?;
        let (is_marked, fills) = (self.graph.cast(marks, Bool), self.fill_along(form, axis));
        let zeros =
            self.graph.filled(Scalar::zero(self.graph[fills].element), &[pattern.shape[axis]]);
        let fills = self.graph.elementwise(Operation::Select, &[is_marked, zeros, fills]);
        let lengths = [0, 1].map(|other| if other == axis { pattern.shape[axis] } else { 1 });
        Ok(Some(Form {
            fill: self.graph.arrange(fills, &lengths, [axis]),
            pattern,
            values,
            transposed: form.transposed,
        }))
    }

    /// The same matrix, ready to be taken apart into its fill and the entries' differences from it. Lines
    /// that are at least half full lose their fill, which could dwarf their values and then cancel.
    pub(super) fn for_splitting(&mut self, form: &Form) -> Result<Option<Form>> {
        if let Some(plain) = self.cheaply_without_fill(form)? {
            return Ok(Some(plain));
        }
        let axis = self.fill_axis(form);
        let gaps = self.gaps(&form.pattern, axis)?;
        let is_crowded =
            self.graph.with_number(Binary::Le, gaps, form.pattern.shape[1 - axis] as i128 / 2);
        let Some(form) = self.written_out(form, axis, is_crowded, usize::MAX)? else {
            return Ok(None);
        };
        Ok(self.is_finite(form.fill)?.then_some(form))
    }

    /// The entries' differences from the fill, as a matrix with none.
    pub(super) fn less_fill(&mut self, form: &Form) -> Result<Form> {
        if self.is_zero(form.fill) {
            return Ok(form.clone());
        }
        let fill = self.at_entries(&form.pattern, form.fill)?;
        Ok(Form {
            values: self.graph.binary(Binary::Sub, form.values, fill),
            fill: self.zero_fill(self.graph[fill].element),
            ..form.clone()
        })
    }
}
