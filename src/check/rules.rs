//! Hands each primitive to the rule that checks it.

use super::Op;
use super::builder::Builder;
use super::typed::Typed;
use crate::diagnostic::{Code, Result};
use crate::words::Rule;
use crate::words::promotion::Kind;

impl Builder {
    pub fn primitive(&mut self, rule: Rule, target: &Typed, operands: &[Typed]) -> Result<Typed> {
        match rule {
            Rule::Length => self.top(target).map(|[top]| self.length(top.size)),
            Rule::Permute => unreachable!("lowering turns `:permute` into a node of its own"),
            Rule::Reverse => self.reverse(target),
            Rule::At => self.at(target, &operands[0]),
            Rule::Slice => self.slice(target, operands),
            Rule::Flatten => self.flatten(target),
            Rule::Ravel => self.ravel(target),
            Rule::Put => self.put(target, &operands[0], &operands[1]),
            Rule::Split => self.split(target, &operands[0]),
            Rule::Windows => self.windows(target, &operands[0]),
            Rule::Repeat => {
                self.new_dim(&operands[0], target).and_then(|dim| self.spread(target, &[dim]))
            }
            Rule::Diagonal => self.diagonal(target),
            Rule::Iota => self.iota(target),
            Rule::Concat => self.concat(target, &operands[0]),
            Rule::Filter => self.filter(target, &operands[0]),
            Rule::Arithmetic(function) => self.unary(function, target, target.kind.arithmetic()),
            Rule::Float(function) => self.unary(function, target, target.kind.float()),
            Rule::Rounding(function) => self.rounding(function, target),
            Rule::Part(function) => self.part(function, target),
            Rule::Binary(function) => self.binary(function, target, &operands[0]),
            Rule::Flipped(function) => self.binary(function, &operands[0], target),
            Rule::Select => self.select(target, &operands[0], &operands[1]),
            Rule::Cast(element) => self.convert_to(target, Kind { element, weak: false }),
            Rule::ToFloat => self.convert_to(target, target.kind.float()),
            Rule::Widen => self.convert(target, target.element().widest()),
            Rule::Like => self.convert_to(target, operands[0].kind),
            Rule::Reduce(reduction) => self.reduce(reduction, target),
            Rule::Extreme(reduction) => {
                self.require_values(target).and_then(|_| self.reduce(reduction, target))
            }
            Rule::Integer if target.element().is_whole() => Ok(target.clone()),
            Rule::Integer => Err(self.refuse(
                Code::ElementType,
                format!("needs an integer, not {}", target.element()),
                target,
            )),
            Rule::RoundWhole => self.round_whole(target, &operands[0], &operands[1]),
            Rule::Mean(reduction) => self.mean(reduction, target),
            Rule::Variance { root } => self.variance(target, &operands[0], root),
            Rule::Norm => self.norm(target),
            Rule::Quantile => self.quantile(target, &operands[0]),
            Rule::Scan(reducer) => self.scan(reducer, target),
            Rule::Sort => self.sort(Op::Sort, target),
            Rule::ArgSort => self.sort(Op::ArgSort, target),
            Rule::SumBy => self.sum_by(target, &operands[0], &operands[1]),
            Rule::Matrix => self.matrix(target).map(|_| target.clone()),
            Rule::Identity => self.identity(target),
            Rule::Matmul => self.matmul(target, &operands[0]),
            Rule::Eigenvalues => self.eigen(target, false),
            Rule::Eigenvectors => self.eigen(target, true),
            Rule::Solve => self.solve(target, &operands[0]),
            Rule::Nnz => self.nnz(target),
            Rule::Size => self.volume(target),
            Rule::Sparse => {
                self.matrix(target).and_then(|_| self.view(Op::Sparse, target, target.dims.clone()))
            }
            Rule::Dense => self.view(Op::Dense, target, target.dims.clone()),
            Rule::Closure => self.closure(target),
            Rule::BooleanProduct => self.boolean_product(target, &operands[0]),
        }
    }
}
