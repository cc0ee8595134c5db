//! The rules for words that rearrange or pick elements.

use super::builder::{Builder, WEAK_INTEGER};
use super::typed::{Dim, Typed};
use super::{Op, Requirement, Size};
use crate::array::Dims;
use crate::diagnostic::{Code, Error, Result, closest, excerpt};
use crate::ir::Axis;
use crate::kernels::Binary::{self, *};
use crate::kernels::{ElementType, Operation};
use crate::ops::Reduction;
use crate::syntax::Spanned;
use crate::words::promotion;

const ZERO: Size = Size::Known(0);
const ONE: Size = Size::Known(1);

const fn length_rule(complaint: &'static str) -> Requirement {
    Requirement { code: Code::Length, complaint }
}

impl Builder {
    /// Dimension `i` of the result is dimension `order[i]`. Deeper ones stay.
    pub fn permute(&mut self, target: &Typed, order: &[usize]) -> Result<Typed> {
        self.require_rank(target, order.len())?;
        if order.is_sorted() {
            return Ok(target.clone());
        }
        let dims =
            target.replacing(order.len(), order.iter().map(|&from| target.dims[from].clone()));
        self.view(Op::Permute(order.into()), target, dims)
    }

    fn position(&self, target: &Typed, axis: &Spanned<Axis>) -> Result<usize> {
        let name = match &axis.value {
            Axis::Position(position) => {
                return self.require_rank(target, position.saturating_add(1)).map(|()| *position);
            }
            Axis::Named(name) => name,
        };
        let mut found = (0..target.rank()).filter(|&k| target.dims[k].name.as_ref() == Some(name));
        let refuse = |code, predicate: &str| {
            self.refuse(code, format!("{predicate} named `{}`", excerpt(name)), target)
        };
        match (found.next(), found.next()) {
            (Some(position), None) => Ok(position),
            (Some(_), Some(_)) => Err(refuse(Code::Duplicate, "finds two dimensions").help("give its number instead, counted from 0 at the top")),
            _ => Err(refuse(Code::UnknownName, "finds no dimension").help(
                match closest(name, target.dims.iter().filter_map(|dim| dim.name.as_deref())) {
                    Some(similar) => format!("did you mean `{similar}`?"),
                    None => "dimensions are named by `INPUT` or `AS [a][b]`, until a word may change their length".into(),
                },
            )),
        }
    }

    pub fn roll(&mut self, target: &Typed, axis: &Spanned<Axis>) -> Result<Typed> {
        let position = self.position(target, axis)?;
        self.permute(target, &std::iter::once(position).chain(0..position).collect::<Dims<_>>())
    }

    pub fn reorder(&mut self, target: &Typed, axes: &[Spanned<Axis>]) -> Result<Typed> {
        let order =
            axes.iter().map(|axis| self.position(target, axis)).collect::<Result<Dims<_>>>()?;
        if let Some(missing) = (0..order.len()).find(|position| !order.contains(position)) {
            let error =
                self.refuse(Code::Operands, format!("leaves out dimension {missing}"), target);
            return Err(
                error.help("list each of the top dimensions once, down to the deepest that moves")
            );
        }
        self.permute(target, &order)
    }

    pub fn reverse(&mut self, target: &Typed) -> Result<Typed> {
        self.require_rank(target, 1)?;
        self.view(Op::Reverse, target, target.dims.clone())
    }

    /// Integers that `check`, which is [`Index`] or [`Label`], holds against a length.
    pub fn positions(&mut self, value: &Typed, check: Binary, length: Size) -> Result<Typed> {
        if !value.element().is_integer() {
            let help = if value.element() == ElementType::Bool && check == Index {
                "to pick by a mask, write `:filter(mask)`"
            } else {
                "cast with `:i64`"
            };
            return Err(self.refuse(Code::ElementType, "needs integers", value).help(help));
        }
        let length = self.length(length);
        self.binary_in(ElementType::I64, check, value, &length)
    }

    pub fn at(&mut self, target: &Typed, index: &Typed) -> Result<Typed> {
        let [top] = self.top(target)?;
        let index = self.positions(index, Index, top.size)?;
        self.gather(target, &index)
    }

    fn gather(&mut self, target: &Typed, index: &Typed) -> Result<Typed> {
        let dims = target.replacing(1, index.dims.iter().cloned());
        Ok(self.typed(Op::Gather, &[target.id, index.id], target.kind, dims)?.depending_on(index))
    }

    pub fn put(&mut self, target: &Typed, index: &Typed, values: &Typed) -> Result<Typed> {
        let [top] = self.top(target)?;
        if index.rank() > 1 {
            let error = self.refuse(Code::Rank, "needs a position, or a vector of them", index);
            return Err(error.help("`:ravel` the positions, and `:flatten` the values to match"));
        }
        let index = self.positions(index, Index, top.size)?;
        let mut places = target.replacing(1, index.dims.iter().cloned());
        let Some(missing) = places.len().checked_sub(values.rank()) else {
            let wanted = Typed { dims: places, ..target.clone() }.shape_text();
            return Err(self.refuse(Code::Rank, format!("has room for {wanted}"), values));
        };
        if let Some((x, y)) =
            places[missing..].iter().zip(&values.dims).find(|(x, y)| x.clashes_with(y))
        {
            let wanted = Typed { dims: places.clone(), ..target.clone() }.shape_text();
            let predicate = format!("cannot put {} in the place of {wanted}", values.shape_text());
            return Err(self.mismatch(predicate, (target, values), [x, y], ""));
        }
        let kind = promotion::common(target.kind, values.kind);
        let (target, values) = (self.convert_to(target, kind)?, self.convert_to(values, kind)?);
        let values = self.conform(&values, 0, &mut places[missing..])?;
        let values = self.spread(&values, &places[..missing])?;
        Ok(self
            .typed(Op::Put, &[target.id, index.id, values.id], kind, target.dims.clone())?
            .depending_on(&index))
    }

    /// A bound of a slice, counted from the start and clamped.
    fn bound(&mut self, operand: &Typed, length: Size) -> Result<Size> {
        let bound = self.size(operand)?;
        if bound == ZERO {
            return Ok(ZERO);
        }
        let from_start = self.size_op(Minimum, bound, length)?;
        let back = self.size_op(Minimum, bound, ZERO)?;
        let from_end = self.size_op(Add, length, back)?;
        let from_end = self.size_op(Maximum, from_end, ZERO)?;
        match bound {
            Size::Known(known) => Ok(if known < 0 { from_end } else { from_start }),
            Size::Of(id) => {
                let zero = self.length(ZERO).id;
                let is_negative =
                    self.elementwise(Operation::Binary(Lt), &[id, zero], Dims::new())?;
                let args = [is_negative, self.length(from_end).id, self.length(from_start).id];
                Ok(Size::Of(self.elementwise(Operation::Select, &args, Dims::new())?))
            }
        }
    }

    pub fn slice(&mut self, target: &Typed, operands: &[Typed]) -> Result<Typed> {
        let [top] = self.top(target)?;
        let start = self.bound(&operands[0], top.size)?;
        let end = operands.get(1).map_or(Ok(top.size), |end| self.bound(end, top.size))?;
        let step = operands.get(2).map_or(Ok(ONE), |step| self.size(step))?;
        self.require(
            (ONE, Le, step),
            length_rule("needs a step of at least 1, not {}"),
            &[step],
            target,
        )
        .map_err(|error| error.help("to go backwards, write `:reverse`"))?;
        let span = self.size_op(Sub, end, start)?;
        let mut length = self.size_op(Maximum, span, ZERO)?;
        let mut step = step;
        if step != ONE {
            // A longer step picks the same slice, and could overflow.
            let longest = self.size_op(Maximum, length, ONE)?;
            step = self.size_op(Minimum, step, longest)?;
            let spare = self.size_op(Sub, step, ONE)?;
            let padded = self.size_op(Add, length, spare)?;
            length = self.size_op(Quotient, padded, step)?;
        }
        self.view(Op::Range { start, step }, target, target.replacing(1, [self.dim(length)]))
    }

    pub fn flatten(&mut self, target: &Typed) -> Result<Typed> {
        let [outer, inner] = self.top(target)?;
        let length = self.size_op(Mul, outer.size, inner.size).map_err(too_long)?;
        self.view(Op::Flatten, target, target.replacing(2, [self.dim(length)]))
    }

    pub fn ravel(&mut self, target: &Typed) -> Result<Typed> {
        if target.rank() == 0 {
            return self.spread(target, &[self.dim(ONE)]);
        }
        (1..target.rank()).try_fold(target.clone(), |value, _| self.flatten(&value))
    }

    /// A dimension whose length is `operand`.
    fn dim_for(&mut self, operand: &Typed) -> Result<Dim> {
        let size = self.size(operand)?;
        Ok(self.dim(size))
    }

    pub fn split(&mut self, target: &Typed, group: &Typed) -> Result<Typed> {
        let ([top], group) = (self.top(target)?, self.dim_for(group)?);
        self.require(
            (ONE, Le, group.size),
            length_rule("needs a group length of at least 1, not {}"),
            &[group.size],
            target,
        )?;
        let rest = self.size_op(Mod, top.size, group.size)?;
        self.require(
            (rest, Eq, ZERO),
            length_rule("cannot cut a length of {} into groups of {}"),
            &[top.size, group.size],
            target,
        )?;
        let groups = self.size_op(Quotient, top.size, group.size)?;
        self.view(Op::Split, target, target.replacing(1, [self.dim(groups), group]))
    }

    pub fn windows(&mut self, target: &Typed, width: &Typed) -> Result<Typed> {
        let ([top], width) = (self.top(target)?, self.dim_for(width)?);
        for bounds in [(ONE, Le, width.size), (width.size, Le, top.size)] {
            self.require(
                bounds,
                length_rule("needs a width from 1 to {}, not {}"),
                &[top.size, width.size],
                target,
            )?;
        }
        let overlap = self.size_op(Sub, width.size, ONE)?;
        let count = self.size_op(Sub, top.size, overlap)?;
        self.view(Op::Windows, target, target.replacing(1, [self.dim(count), width]))
    }

    /// A new dimension, whose length `operand` gives and must not be negative.
    pub fn new_dim(&mut self, operand: &Typed, target: &Typed) -> Result<Dim> {
        let dim = self.dim_for(operand)?;
        self.require(
            (ZERO, Le, dim.size),
            length_rule("needs a count of at least 0, not {}"),
            &[dim.size],
            target,
        )?;
        Ok(dim)
    }

    /// `value` repeated along the dimensions `top`.
    pub fn spread(&mut self, value: &Typed, top: &[Dim]) -> Result<Typed> {
        top.iter().rev().try_fold(value.clone(), |value, dim| {
            self.view(Op::Repeat, &value, value.replacing(0, [dim.clone()]))
        })
    }

    pub fn diagonal(&mut self, target: &Typed) -> Result<Typed> {
        let [rows, columns] = self.top(target)?;
        let length = self.size_op(Minimum, rows.size, columns.size)?;
        let dim = if rows.name == columns.name && rows.size == columns.size {
            rows
        } else {
            self.dim(length)
        };
        self.view(Op::Diagonal, target, target.replacing(2, [dim]))
    }

    pub fn iota(&mut self, target: &Typed) -> Result<Typed> {
        let dim = self.new_dim(target, target)?;
        Ok(self
            .typed(Op::Iota, &[], WEAK_INTEGER, [dim].into_iter().collect())?
            .depending_on(target))
    }

    pub fn concat(&mut self, a: &Typed, b: &Typed) -> Result<Typed> {
        let kind = promotion::common(a.kind, b.kind);
        let longer = if a.rank() >= b.rank() { a } else { b };
        let mut rest = longer.replacing(longer.rank().min(1), []);
        let mut sides = Vec::new();
        for side in [a, b] {
            let is_slice = side.rank() <= rest.len();
            let (first, missing) = if is_slice { (0, rest.len() - side.rank()) } else { (1, 0) };
            if let Some((x, y)) =
                rest[missing..].iter().zip(&side.dims[first..]).find(|(x, y)| x.clashes_with(y))
            {
                let error = self.mismatch(
                    format!("cannot join {} and {}", a.shape_text(), b.shape_text()),
                    (a, b),
                    [x, y],
                    "",
                );
                return Err(error.help("everything below the top dimension must agree"));
            }
            let side = self.convert_to(side, kind)?;
            let mut side = self.conform(&side, first, &mut rest[missing..])?;
            if is_slice {
                side = self.spread(&side, &rest[..missing])?;
                side = self.spread(&side, &[self.dim(ONE)])?;
            }
            sides.push(side);
        }
        let length =
            self.size_op(Add, sides[0].dims[0].size, sides[1].dims[0].size).map_err(too_long)?;
        rest.insert(0, self.dim(length));
        self.typed(Op::Concat, &[sides[0].id, sides[1].id], kind, rest)
    }

    /// `operand`, a vector with one element for each slice of `target`.
    pub fn one_per_slice(&mut self, target: &Typed, operand: &Typed, what: &str) -> Result<Typed> {
        let [mut top] = self.top(target)?;
        if operand.rank() != 1 {
            return Err(self.refuse(
                Code::Rank,
                format!("needs a vector, with one {what} for each slice"),
                operand,
            ));
        }
        if top.clashes_with(&operand.dims[0]) {
            let predicate = format!(
                "needs one {what} for each slice of {}, not {}",
                target.shape_text(),
                operand.shape_text()
            );
            return Err(self.mismatch(predicate, (target, operand), [&top, &operand.dims[0]], ""));
        }
        self.conform(operand, 0, std::slice::from_mut(&mut top))
    }

    pub fn filter(&mut self, target: &Typed, mask: &Typed) -> Result<Typed> {
        let mask = self.one_per_slice(target, mask, "condition")?;
        self.require_uniform(&mask, "a mask")?;
        let mask = self.convert(&mask, ElementType::Bool)?;
        let kept = self.reduce(Reduction::Sum, &mask)?;
        let positions = self.typed(
            Op::Positions,
            &[mask.id],
            kept.kind,
            [self.dim(Size::Of(kept.id))].into_iter().collect(),
        )?;
        self.gather(target, &positions)
    }
}

fn too_long(error: Error) -> Error {
    error.help("no dimension can be that long")
}
