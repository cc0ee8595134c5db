//! The rules for words that work on matrices.

use super::Op;
use super::builder::Builder;
use super::typed::{Dim, Typed};
use crate::diagnostic::{Code, Result};
use crate::kernels::Binary;
use crate::kernels::ElementType::{Bool, F64, I64};
use crate::ops::Reduction;
use crate::words::promotion;

impl Builder {
    pub fn matrix(&self, value: &Typed) -> Result<[Dim; 2]> {
        self.require_at_most(value, 2, "a matrix")?;
        self.top(value)
    }

    /// The matrix, with its columns made to match its rows. Their names may differ.
    fn square(&mut self, target: &Typed) -> Result<Typed> {
        let [rows, columns] = self.matrix(target)?;
        let mut unnamed = [Dim { name: None, ..rows }];
        if unnamed[0].clashes_with(&columns) {
            return Err(self.refuse(Code::Shape, "needs a square matrix", target));
        }
        self.conform(target, 1, &mut unnamed)
    }

    /// `right`, with its top made to match the dimension `inner` of `left`.
    fn meeting(&mut self, left: &Typed, inner: &Dim, right: &Typed, verb: &str) -> Result<Typed> {
        self.require_at_most(right, 2, "a vector or a matrix")?;
        let [top] = self.top(right)?;
        if inner.clashes_with(&top) {
            let predicate =
                format!("cannot {verb} {} by {}", left.shape_text(), right.shape_text());
            let help = match right.dims.get(1) {
                Some(bottom) if !inner.clashes_with(bottom) => {
                    "the operand fits once it is transposed: end it with `SWAP`".into()
                }
                _ => format!(
                    "{:#} must match the operand's top dimension, which is {:#}",
                    inner.written(),
                    top.written()
                ),
            };
            return Err(self.mismatch(predicate, (left, right), [inner, &top], "").help(help));
        }
        self.conform(right, 0, &mut [inner.clone()])
    }

    /// Spelled with maps, so that a product reaches the same kernel however it is written.
    pub fn matmul(&mut self, left: &Typed, right: &Typed) -> Result<Typed> {
        self.require_rank(left, 1)?;
        self.require_at_most(left, 2, "a vector or a matrix")?;
        let right = self.meeting(left, &left.dims[left.rank() - 1], right, "multiply")?;
        let element = promotion::arithmetic(left.kind, right.kind).element;
        let (left, right) = (self.convert(left, element)?, self.convert(&right, element)?);
        let dot = |this: &mut Self, a: &Typed, b: &Typed| {
            let products = this.binary(Binary::Mul, a, b)?;
            this.reduce(Reduction::Sum, &products)
        };
        let columns = (right.rank() == 2).then(|| self.permute(&right, &[1, 0])).transpose()?;
        let times_right = |this: &mut Self, row: &Typed| match &columns {
            Some(columns) => this.map(columns, |this, column| dot(this, row, column)),
            None => dot(this, row, &right),
        };
        if left.rank() == 2 { self.map(&left, times_right) } else { times_right(self, &left) }
    }

    pub fn eigen(&mut self, target: &Typed, vectors: bool) -> Result<Typed> {
        let matrix = self.square(target)?;
        if target.element().is_complex() {
            return Err(self.refuse(
                Code::ElementType,
                "needs a real matrix, not a complex one",
                target,
            ));
        }
        let (kind, wide) = (target.kind.float(), self.convert(&matrix, F64)?);
        let rows = &matrix.dims[..usize::from(vectors)];
        let dims = rows.iter().cloned().chain([self.dim(matrix.dims[0].size)]).collect();
        let result = self.view(Op::Eigen { vectors, epsilon: kind.element }, &wide, dims)?;
        self.convert_to(&result, kind)
    }

    pub fn solve(&mut self, target: &Typed, sides: &Typed) -> Result<Typed> {
        let matrix = self.square(target)?;
        let sides = self.meeting(&matrix, &matrix.dims[0], sides, "solve")?;
        let kind = promotion::arithmetic(matrix.kind, sides.kind).float();
        let wide = kind.with(kind.element.widest());
        let args = [self.convert_to(&matrix, wide)?.id, self.convert_to(&sides, wide)?.id];
        let solution =
            self.typed(Op::Solve, &args, wide, sides.replacing(1, [matrix.dims[1].clone()]))?;
        self.convert_to(&solution, kind)
    }

    pub fn nnz(&mut self, target: &Typed) -> Result<Typed> {
        let is_set = self.convert(target, Bool)?;
        let ones = self.convert(&is_set, I64)?;
        (0..target.rank()).try_fold(ones, |counts, _| self.reduce(Reduction::WrappingSum, &counts))
    }

    /// As a float, because a sparse matrix may have more elements than an integer can count.
    pub fn volume(&mut self, target: &Typed) -> Result<Typed> {
        let one = self.constant(1.0, true);
        target.dims.iter().try_fold(one, |volume, dim| {
            let length = self.length(dim.size);
            self.binary(Binary::Mul, &volume, &length)
        })
    }

    pub fn identity(&mut self, target: &Typed) -> Result<Typed> {
        self.matrix(target)?;
        self.typed(Op::Identity, &[target.id], target.kind.with(Bool), target.dims.clone())
    }

    pub fn closure(&mut self, target: &Typed) -> Result<Typed> {
        self.matrix(target)?;
        let relation = self.convert(target, Bool)?;
        self.view(Op::Closure, &relation, relation.dims.clone())
    }

    pub fn boolean_product(&mut self, left: &Typed, right: &Typed) -> Result<Typed> {
        let ([rows, inner], _) = (self.matrix(left)?, self.matrix(right)?);
        let right = self.meeting(left, &inner, right, "join")?;
        let (left, right) = (self.convert(left, Bool)?, self.convert(&right, Bool)?);
        Ok(self
            .typed(Op::BooleanProduct, &[left.id, right.id], left.kind, right.replacing(1, [rows]))?
            .depending_on(&right))
    }
}
