//! Rewrites of elementwise operations: constants, identities, and integers kept narrow.

use smallvec::SmallVec;

use super::{Bounds, Graph, NodeId};
use crate::array::Dims;
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Binary, Number, Operation, Reducer, Scalar, Unary, can_cast, next_cast};
use crate::ops::Op;

pub type Args = SmallVec<[NodeId; 3]>;

pub fn within(bounds: Option<Bounds>, limits: Option<Bounds>) -> bool {
    bounds.zip(limits).is_some_and(|(bounds, limits)| limits.0 <= bounds.0 && bounds.1 <= limits.1)
}

pub(super) fn product_bounds(a: Bounds, b: Bounds) -> Bounds {
    let corners =
        [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| a.saturating_mul(b));
    corners
        .into_iter()
        .fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}

impl Graph {
    /// `operation` on arguments of one shape.
    pub fn elementwise(&mut self, operation: Operation, args: &[NodeId]) -> NodeId {
        let shape = self[args[0]].shape.clone();
        let constants: Option<SmallVec<[Scalar; 3]>> =
            args.iter().map(|&arg| self.constant_of(arg)).collect();
        if let Some(value) = constants.and_then(|values| operation.evaluate(self.isa, &values)) {
            return self.filled(value, &shape);
        }
        // Where every argument repeats, so does the result, and it is computed only once.
        if args.iter().all(|&arg| self.base(arg) != arg) {
            let varying: Dims<usize> = (0..shape.len())
                .filter(|&axis| shape[axis] == 1 || args.iter().any(|&arg| self.varies(arg, axis)))
                .collect();
            if varying.len() < shape.len() && !shape.contains(&0) {
                let args: Args = args.iter().map(|&arg| self.only(arg, &varying)).collect();
                let result = self.elementwise(operation, &args);
                return self.arrange(result, &shape, varying);
            }
        }
        // Dense arrays that are only to be stored sparsely are best worked on first.
        if args.iter().all(|&arg| self[arg].op == Op::Sparsify) {
            let dense: Args = args.iter().map(|&arg| self[arg].args[0]).collect();
            let result = self.elementwise(operation, &dense);
            return self.stored_as(Op::Sparsify, result);
        }
        let bounds = self.result_bounds(operation, args);
        if self.optimises
            && let Some(simpler) = self.simplify(operation, args, bounds)
        {
            return simpler;
        }
        let element = operation.result(self[args[args.len() - 1]].element);
        let id = self.add(Op::Elementwise(operation), args, element, shape);
        self.bounded(id, bounds)
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        self.elementwise(Operation::Binary(function), &[a, b])
    }

    /// Two totals of `reducer` as one. Integers wrap.
    pub fn merge(&mut self, reducer: Reducer, a: NodeId, b: NodeId) -> NodeId {
        self.elementwise(Operation::Merge(reducer), &[a, b])
    }

    /// `function` of `a` and a number, which takes the type of `a`.
    pub fn with_number(&mut self, function: Binary, a: NodeId, number: i128) -> NodeId {
        let (value, shape) =
            (Scalar::new(self[a].element, Number::Whole(number)), self[a].shape.clone());
        let b = self.filled(value.expect("the caller's number fits"), &shape);
        self.binary(function, a, b)
    }

    pub fn cast(&mut self, id: NodeId, to: ElementType) -> NodeId {
        match to {
            _ if self[id].element == to => id,
            Bool => {
                let id = self.cast(id, self[id].element.computed_as());
                self.with_number(Binary::Ne, id, 0)
            }
            _ => {
                let step =
                    self.elementwise(Operation::Cast(next_cast(self[id].element, to)), &[id]);
                self.cast(step, to)
            }
        }
    }

    /// `positions`, with a check that they lie in `0..length` unless their bounds show it.
    pub(super) fn in_range(&mut self, positions: NodeId, length: usize) -> NodeId {
        if within(self[positions].bounds, Some((0, length as i128 - 1))) {
            return positions;
        }
        let positions = self.cast(positions, I64);
        self.with_number(Binary::Label, positions, length as i128)
    }

    /// The operation that gives `id`, with any view moved on to its arguments.
    pub fn operands(&mut self, id: NodeId, wanted: impl Fn(Operation) -> bool) -> Option<Args> {
        let base = self.base(id);
        let args = matches!(self[base].op, Op::Elementwise(operation) if wanted(operation))
            .then(|| self[base].args.clone())?;
        if base == id {
            return Some(args);
        }
        let (shape, index) = (self[id].shape.clone(), self.index(id));
        Some(args.iter().map(|&arg| self.view(arg, &shape, &index)).collect())
    }

    /// The operation that gives `id` and its arguments, unless some value of it might be at fault.
    pub fn faultless_operands(&mut self, id: NodeId) -> Option<(Operation, Args)> {
        let node = &self[self.base(id)];
        let Op::Elementwise(operation) = node.op else { return None };
        let checks = operation == Operation::Unary(Unary::Fraction)
            || (node.element.is_whole()
                && matches!(
                    operation,
                    Operation::Binary(Binary::Index | Binary::Label | Binary::Mod)
                ));
        let fits = !node.element.is_integer()
            || within(self.result_bounds(operation, &node.args), node.element.range());
        (fits && !checks).then_some(operation).zip(self.operands(id, |_| true))
    }

    /// The node that `id` is a cast of, if the cast changes no value.
    pub fn before_cast(&mut self, id: NodeId) -> Option<NodeId> {
        let base = &self[self.base(id)];
        let (from, to) = (&self[*base.args.first()?], base.element);
        let widens = !from.element.is_whole() && to.holds(from.element);
        let is_exact = widens
            || (to.computed_as() == to
                && !to.is_complex()
                && within(from.bounds, Some(to.exact_range())));
        Some(self.operands(id, |operation| is_exact && matches!(operation, Operation::Cast(_)))?[0])
    }

    /// The bounds of the exact result, which may not fit its type.
    fn result_bounds(&self, operation: Operation, args: &[NodeId]) -> Option<Bounds> {
        let (a, b) =
            (self[args[args.len().saturating_sub(2)]].bounds?, self[args[args.len() - 1]].bounds?);
        Some(match operation {
            Operation::Cast(to) if to.is_whole() => a,
            Operation::Select => (a.0.min(b.0), a.1.max(b.1)),
            Operation::Unary(Unary::Neg) => (-a.1, -a.0),
            Operation::Unary(Unary::Abs) => (0, a.1.max(-a.0)),
            Operation::Unary(Unary::Sign) => (-1, 1),
            Operation::Binary(Binary::Add) => (a.0 + b.0, a.1 + b.1),
            Operation::Binary(Binary::Sub) => (a.0 - b.1, a.1 - b.0),
            Operation::Binary(Binary::Mul) => product_bounds(a, b),
            Operation::Binary(Binary::Mod) => ((b.0 + 1).min(0), (b.1 - 1).max(0)),
            Operation::Binary(Binary::Minimum) => (a.0.min(b.0), a.1.min(b.1)),
            Operation::Binary(Binary::Maximum) => (a.0.max(b.0), a.1.max(b.1)),
            Operation::Binary(Binary::Index | Binary::Label) => (0, b.1 - 1),
            Operation::Binary(Binary::BitAnd) if b.0 >= 0 => (0, b.1),
            _ => return None,
        })
    }

    fn simplify(
        &mut self,
        operation: Operation,
        args: &[NodeId],
        bounds: Option<Bounds>,
    ) -> Option<NodeId> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let (element, shape) = (self[b].element, self[b].shape.clone());
        let right = self
            .constant_of(b)
            .filter(|_| !element.is_complex())
            .map(|value| value.number().real());
        match (operation, right) {
            (Operation::Cast(to), _) => {
                let before = self.before_cast(a)?;
                let from = self[before].element;
                return (from == to || can_cast(from, to)).then(|| self.cast(before, to));
            }
            (Operation::Wrap(to), _) => return self.low_bits_of_total(a, to),
            (Operation::Select | Operation::Refine, _) => {
                if let Some(condition) = self.constant_of(a) {
                    return Some(if condition.is_zero() { b } else { args[1] });
                }
            }
            (Operation::Binary(Binary::Mul | Binary::Div | Binary::Pow), Some(1.0)) => {
                return Some(a);
            }
            (Operation::Binary(Binary::Pow), Some(exponent)) => {
                return self.simple_power(a, exponent);
            }
            (Operation::Binary(Binary::Div), Some(divisor)) if is_power_of_two(divisor) => {
                let reciprocal =
                    self.filled(Scalar::new(element, Number::Float(1.0 / divisor))?, &shape);
                return Some(self.binary(Binary::Mul, a, reciprocal));
            }
            (Operation::Binary(Binary::Mul), _) if a == b && element.is_float() => {
                let signed =
                    self.operands(a, |operation| operation == Operation::Unary(Unary::Abs))?[0];
                return self[signed]
                    .element
                    .is_float()
                    .then(|| self.binary(Binary::Mul, signed, signed));
            }
            (Operation::Binary(Binary::Ne), _) if a == b && element.is_whole() => {
                return Some(self.filled(false, &shape));
            }
            (Operation::Binary(Binary::Index | Binary::Label), Some(_)) => {
                return within(self[a].bounds, bounds).then_some(a);
            }
            _ => {}
        }
        if element == I64 { self.narrow(operation, args, bounds) } else { None }
    }

    /// A power that a few products, a quotient or a root give, to within two roundings.
    fn simple_power(&mut self, base: NodeId, exponent: f64) -> Option<NodeId> {
        let (element, shape) = (self[base].element, self[base].shape.clone());
        let number = |graph: &mut Self, value| {
            Some(graph.filled(Scalar::new(element, Number::Float(value))?, &shape))
        };
        Some(match exponent {
            2.0 => self.binary(Binary::Mul, base, base),
            3.0 | 4.0 => {
                let square = self.binary(Binary::Mul, base, base);
                self.binary(Binary::Mul, square, if exponent == 3.0 { base } else { square })
            }
            0.5 => {
                // Unlike their roots, the powers of -0 and of minus infinity are positive.
                let (root, infinity) = (
                    self.elementwise(Operation::Unary(Unary::Sqrt), &[base]),
                    number(self, f64::INFINITY)?,
                );
                let (root, lowest) =
                    (self.with_number(Binary::Add, root, 0), number(self, f64::NEG_INFINITY)?);
                let is_lowest = self.binary(Binary::Eq, base, lowest);
                self.elementwise(Operation::Select, &[is_lowest, infinity, root])
            }
            -0.5 | -1.0 => {
                let divisor = if exponent == -1.0 { base } else { self.simple_power(base, 0.5)? };
                let one = number(self, 1.0)?;
                self.binary(Binary::Div, one, divisor)
            }
            _ => return None,
        })
    }

    /// Does `i64` work on narrow values in the narrowest type that is sure to hold it, which is
    /// faster and needs no overflow check.
    fn narrow(
        &mut self,
        operation: Operation,
        args: &[NodeId],
        bounds: Option<Bounds>,
    ) -> Option<NodeId> {
        let compares = matches!(operation, Operation::Binary(function) if function.compares());
        let types: &[ElementType] = match operation {
            _ if compares => &[U8, I16, I32],
            Operation::Select | Operation::Binary(Binary::Minimum | Binary::Maximum) => {
                &[U8, I16, I32]
            }
            Operation::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Mod)
            | Operation::Unary(_) => &[I16, I32],
            _ => return None,
        };
        let first = usize::from(operation == Operation::Select);
        let holds = |narrow: &&ElementType| {
            (compares || within(bounds, narrow.range()))
                && args[first..].iter().all(|&arg| within(self[arg].bounds, narrow.range()))
        };
        let narrow = *types.iter().find(holds)?;
        if !args[first..]
            .iter()
            .all(|&arg| self.constant_of(arg).is_some() || self.before_cast(arg).is_some())
        {
            return None;
        }
        let mut narrowed: Args = args.into();
        narrowed[first..].iter_mut().for_each(|arg| *arg = self.cast(*arg, narrow));
        let result = self.elementwise(operation, &narrowed);
        Some(if compares { result } else { self.cast(result, I64) })
    }
}

/// Whether a float of either width has an exact reciprocal.
fn is_power_of_two(value: f64) -> bool {
    value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs())
}
