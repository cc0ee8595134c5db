//! Lifts each checked value to a node that carries the open `MAP`s as its leading dimensions, its
//! *frame*. A `MAP` is therefore never a loop around anything: it only relabels dimensions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::{Store, positions, scalar, store};
use super::builder::{Builder, Lowered};
use super::liveness::Liveness;
use super::reduce::Reducing;
use super::sparse::Forms;
use super::{picks, update};
use crate::array::Dims;
use crate::check::{Checked, Op, ScopeId, Size, ValueId};
use crate::graph::NodeId;
use crate::kernels::{Binary, Scalar};
use crate::ops::{self, Affine, Reduction, Routine};
use crate::schedule::{Action, Held};

pub struct Lifter<'a> {
    pub checked: &'a Arc<Checked>,
    pub liveness: Arc<Liveness>,
    pub builder: Builder<'a>,
    pub forms: Forms,
    nodes: FxHashMap<ValueId, NodeId>,
    /// The scalars whose values are known.
    pub lengths: FxHashMap<ValueId, i64>,
    /// The results of the loops that have run.
    pub finals: FxHashMap<ValueId, NodeId>,
}

impl<'a> Lifter<'a> {
    pub fn new(checked: &'a Arc<Checked>, liveness: Arc<Liveness>, builder: Builder<'a>) -> Self {
        let (forms, nodes, lengths, finals) = Default::default();
        Self { checked, liveness, builder, forms, nodes, lengths, finals }
    }

    pub fn node(&self, id: ValueId) -> NodeId {
        self.nodes[&id]
    }

    pub fn bind(&mut self, id: ValueId, node: NodeId) {
        self.nodes.insert(id, node);
        self.builder.live.push((self.liveness.last_uses[id], node));
    }

    pub fn lift_region(&mut self, region: ScopeId) -> Lowered<()> {
        for &id in &self.liveness.clone().regions[region] {
            let steps = self.builder.step_count();
            let node = self.lift(id)?;
            self.bind(id, node);
            if self.builder.step_count() > steps
                && !matches!(self.checked.values[id].op, Op::Literal(_))
            {
                self.prune(id + 1);
                self.forms.retain(&self.builder.release());
            }
        }
        Ok(())
    }

    /// Forgets the nodes that no value from `id` on needs.
    pub fn prune(&mut self, id: ValueId) {
        self.builder.live.retain(|live| live.0 >= id);
    }

    /// Stores `roots`, each sparse or dense as it comes. After the `is_last` of these, nothing more is computed.
    pub fn store(
        &mut self,
        roots: &[NodeId],
        stores: &[Store],
        is_last: bool,
    ) -> Lowered<Vec<Option<Held>>> {
        let (builder, mut results) = (&mut self.builder, vec![None; roots.len()]);
        let is_sparse = |k: &usize| {
            stores[*k] == Store::Memory
                && builder.graph[roots[*k]].is_sparse
                && builder.graph[roots[*k]].shape.len() == 2
        };
        let (sparse, dense): (Dims<usize>, Dims<usize>) = (0..roots.len()).partition(is_sparse);
        if is_last {
            builder.live.clear();
        }
        let live = builder.live.len();
        builder.live.extend(roots.iter().map(|&root| (0, root)));
        for k in sparse {
            results[k] = Some(self.forms.result(builder, roots[k])?);
        }
        builder.live.truncate(live);
        if !dense.is_empty() {
            let (roots, stores): (Dims<NodeId>, Dims<Store>) =
                dense.iter().map(|&k| (roots[k], stores[k])).unzip();
            let leaves = store(builder, &roots, &stores, is_last && builder.is_outermost())?;
            dense.into_iter().zip(leaves).for_each(|(k, leaf)| {
                results[k] = leaf.map(|leaf| Held::dense(builder.register_of(leaf)))
            });
        }
        Ok(results)
    }

    /// The `MAP`s that a value differs along, outermost first. What a loop carries may come to differ
    /// along any that the loop does.
    pub fn frame(&self, id: ValueId) -> Dims<ScopeId> {
        let mut frame: Dims<ScopeId> = self.checked.values[id].varies.iter().copied().collect();
        let mut next = 0;
        while let Some(&scope) = frame.get(next) {
            let whole =
                self.checked.scopes[scope].result.filter(|_| !self.checked.scopes[scope].is_map);
            for &outer in whole.iter().flat_map(|&whole| &self.checked.values[whole].varies) {
                if !frame.contains(&outer) {
                    frame.push(outer);
                }
            }
            next += 1;
        }
        frame.retain(|scope| self.checked.scopes[*scope].is_map);
        frame.sort_unstable();
        frame
    }

    /// The value of a scalar in the root scope, which is observed now if need be.
    pub fn integer(&mut self, id: ValueId, user: ValueId) -> Lowered<i64> {
        if let Some(&known) = self.lengths.get(&id) {
            return Ok(known);
        }
        let node = self.node(id);
        if self.builder.graph.constant_of(node).is_none() {
            self.prune(user);
        }
        let value = scalar(&mut self.builder, node)?;
        Ok(self.know(id, value))
    }

    fn know(&mut self, id: ValueId, value: Scalar) -> i64 {
        self.nodes.insert(id, self.builder.graph.constant(value));
        *self.lengths.entry(id).or_insert(
            value.whole().and_then(|whole| whole.try_into().ok()).expect("a length or a condition"),
        )
    }

    pub fn length(&mut self, size: Size, user: ValueId) -> Lowered<usize> {
        Ok(match size {
            Size::Known(length) => length,
            Size::Of(id) => self.integer(id, user)?,
        } as usize)
    }

    /// The lengths of `frame`, and then those of the value.
    pub fn shape(&mut self, frame: &[ScopeId], id: ValueId) -> Lowered<Dims<usize>> {
        let checked = self.checked;
        let sizes = frame
            .iter()
            .map(|&scope| checked.scopes[scope].length)
            .chain(checked.values[id].shape.iter().copied());
        sizes.map(|size| self.length(size, id)).collect()
    }

    /// A value's node under `shape`, which starts with `frame` and ends with the value's own lengths.
    pub fn fit(&mut self, id: ValueId, frame: &[ScopeId], shape: &[usize]) -> NodeId {
        let own =
            self.frame(id).into_iter().map(|scope| frame.partition_point(|&other| other < scope));
        let rank = self.checked.values[id].shape.len();
        self.builder.graph.arrange(
            self.nodes[&id],
            shape,
            own.chain(shape.len() - rank..shape.len()),
        )
    }

    /// A value's node with the whole of `frame`, whose lengths start `shape`.
    fn framed(&mut self, id: ValueId, frame: &[ScopeId], shape: &[usize]) -> NodeId {
        let own = &self.builder.graph[self.node(id)].shape;
        let shape: Dims<usize> = shape[..frame.len()]
            .iter()
            .chain(&own[own.len() - self.checked.values[id].shape.len()..])
            .copied()
            .collect();
        self.fit(id, frame, &shape)
    }

    fn lift(&mut self, id: ValueId) -> Lowered<NodeId> {
        let checked = self.checked;
        let value = &checked.values[id];
        self.builder.graph.site = value.site.clone();
        match value.op {
            Op::Input(_) | Op::Carried(..) => Ok(self.node(id)),
            Op::Constant(constant) => Ok(self.builder.graph.constant(constant)),
            Op::Literal(number) => {
                let (array, builder) = (&checked.literals[number], &mut self.builder);
                if array.len() <= 1 {
                    return Ok(builder.graph.filled(
                        array.first().unwrap_or(Scalar::zero(array.element())),
                        array.shape(),
                    ));
                }
                let into = builder.register();
                builder.push(Action::Literal { array: array.to_row_major()?, into }, &[into]);
                Ok(builder.array(into, array.element(), array.shape()))
            }
            Op::Dimension(axis) => {
                let length = self.builder.graph[self.node(value.args[0])].shape[axis];
                Ok(self.builder.graph.constant(length as i64))
            }
            Op::Require(requirement) if self.integer(value.args[0], id)? == 0 => {
                let lengths = value.args[1..]
                    .iter()
                    .map(|&arg| self.integer(arg, id))
                    .collect::<Lowered<Vec<_>>>()?;
                Err(requirement.error(&value.site, lengths, "here").into())
            }
            Op::Require(_) => Ok(self.node(value.args[0])),
            Op::Loop(scope) => self.repeat(scope, id),
            Op::Final(_) | Op::Rounds | Op::Collected(_) => Ok(self.finals[&id]),
            Op::Positions => {
                self.prune(id);
                let positions = positions(&mut self.builder, self.nodes[&value.args[0]])?;
                // That also settles how many there are, which is then not computed again.
                if let Size::Of(count) = value.shape[0] {
                    self.know(count, (self.builder.graph[positions].shape[0] as i64).into());
                }
                Ok(positions)
            }
            Op::Slice(scope) if !checked.scopes[scope].is_map => Ok(self.node(id)),
            Op::Coerce | Op::Slice(_) => Ok(self.node(value.args[0])),
            Op::Map(scope) => {
                let mut frame = self.frame(id);
                let shape = self.shape(&frame, id)?;
                frame.push(scope);
                Ok(self.fit(value.args[0], &frame, &shape))
            }
            Op::Permute(_)
            | Op::Reverse
            | Op::Range { .. }
            | Op::Flatten
            | Op::Split
            | Op::Windows
            | Op::Repeat
            | Op::Diagonal
            | Op::Iota
            | Op::Gather
            | Op::Put
            | Op::Concat
            | Op::Elementwise(_)
            | Op::Reduce(_)
            | Op::Scan(_)
            | Op::Sort
            | Op::ArgSort
            | Op::SumBy
            | Op::Eigen { .. }
            | Op::Solve
            | Op::Sparse
            | Op::Dense
            | Op::Identity
            | Op::Closure
            | Op::BooleanProduct => {
                let frame = self.frame(id);
                let shape = self.shape(&frame, id)?;
                let fitted =
                    |&arg: &ValueId| match matches!(value.op, Op::Elementwise(_) | Op::Repeat) {
                        true => self.fit(arg, &frame, &shape),
                        false => self.framed(arg, &frame, &shape),
                    };
                let args: Dims<NodeId> = value.args.iter().map(fitted).collect();
                if args.iter().any(|&arg| self.builder.graph[arg].is_external) {
                    self.prune(id);
                }
                self.operation(id, &args, frame.len(), &shape)
            }
        }
    }

    /// The node for the value `id`, whose arguments have its frame. Its own dimensions start at `top`.
    fn operation(
        &mut self,
        id: ValueId,
        args: &[NodeId],
        top: usize,
        shape: &[usize],
    ) -> Lowered<NodeId> {
        let value = &self.checked.values[id];
        let range = if let Op::Range { start, step } = value.op {
            [self.length(start, id)?, self.length(step, id)?]
        } else {
            [0, 1]
        };
        let (builder, forms) = (&mut self.builder, &mut self.forms);
        let (first, axis) = (args.first().copied().unwrap_or(0), Affine::axis);
        Ok(match value.op {
            Op::Repeat => first,
            Op::Range { .. } => builder.graph.replace(
                first,
                top,
                &shape[top..=top],
                &[Affine::constant(range[0] as isize).plus(0, range[1] as isize)],
            ),
            Op::Permute(ref order) => {
                let order: Dims<usize> = (0..top)
                    .chain(order.iter().map(|from| top + from))
                    .chain(top + order.len()..shape.len())
                    .collect();
                builder.graph.permute(first, &order)
            }
            Op::Reverse => builder.graph.replace(
                first,
                top,
                &shape[top..=top],
                &[Affine::constant(shape[top] as isize - 1).plus(0, -1)],
            ),
            Op::Split => builder.graph.replace(
                first,
                top,
                &shape[top..top + 2],
                &[axis(1).plus(0, shape[top + 1] as isize)],
            ),
            Op::Windows => {
                builder.graph.replace(first, top, &shape[top..top + 2], &[axis(0).plus(1, 1)])
            }
            Op::Diagonal if let Some(sparse) = forms.diagonal(builder, first)? => sparse,
            Op::Diagonal => {
                builder.graph.replace(first, top, &shape[top..=top], &[axis(0), axis(0)])
            }
            Op::Flatten => builder.graph.flatten(first, top, 2),
            Op::Iota => builder.graph.iota(shape[0]),
            Op::Gather => picks::gather(builder, forms, first, top, args[1])?,
            Op::Put => update::put(builder, forms, top, [first, args[1], args[2]])?,
            Op::Concat if let Some(sparse) = forms.concat(builder, args, top)? => sparse,
            Op::Concat => builder.graph.concat(args, top),
            Op::Elementwise(operation) => builder.graph.elementwise(operation, args),
            Op::Reduce(reduction) => {
                Reducing { builder, forms, axis: top, groups: None }.reduce(reduction, first)?
            }
            Op::Scan(reducer) => builder.graph.scan(reducer, first, top),
            Op::Sort => builder.graph.sort(Routine::Sort(top), first, None),
            Op::ArgSort => builder.graph.sort(Routine::ArgSort(top), first, None),
            Op::SumBy => {
                let values = builder.graph[first].shape.clone();
                let labels = builder.graph.arrange(args[1], &values, 0..=top);
                Reducing { builder, forms, axis: top, groups: Some((labels, shape[top])) }
                    .reduce(Reduction::Sum, first)?
            }
            Op::Eigen { vectors, epsilon } => {
                let n = shape[top];
                let lengths: Dims<usize> =
                    shape[..top].iter().copied().chain([1 + usize::from(vectors) * n, n]).collect();
                let both = builder.graph.routine(
                    Routine::Eigen { epsilon },
                    args,
                    value.element,
                    &lengths,
                );
                let (rows, position) = if vectors {
                    (&[n][..], Affine::constant(1).plus(0, 1))
                } else {
                    (&[][..], Affine::default())
                };
                builder.graph.replace(both, top, rows, &[position])
            }
            Op::Solve => {
                let lengths: Dims<usize> = shape.iter().copied().chain([1]).take(top + 2).collect();
                let sides = builder.graph.arrange(args[1], &lengths, 0..shape.len());
                let solutions =
                    builder.graph.routine(Routine::Solve, &[first, sides], value.element, &lengths);
                builder.graph.replace(
                    solutions,
                    shape.len(),
                    &[],
                    &[Affine::default()][..lengths.len() - shape.len()],
                )
            }
            Op::Sparse => builder.graph.stored_as(ops::Op::Sparsify, first),
            Op::Dense => builder.graph.stored_as(ops::Op::Copy, first),
            Op::Closure => builder.graph.routine(Routine::Closure, args, value.element, shape),
            Op::BooleanProduct
                if let Some(sparse) = forms.boolean_product(builder, [first, args[1]])? =>
            {
                sparse
            }
            Op::BooleanProduct => {
                builder.graph.routine(Routine::BooleanProduct, args, value.element, shape)
            }
            Op::Identity if top == 0 && builder.graph[first].is_sparse => {
                Forms::identity(builder, [shape[0], shape[1]])?
            }
            Op::Identity => {
                let [rows, columns] = [top, top + 1].map(|axis| {
                    let positions = builder.graph.iota(shape[axis]);
                    builder.graph.arrange(positions, shape, [axis])
                });
                builder.graph.binary(Binary::Eq, rows, columns)
            }
            Op::Input(_)
            | Op::Dimension(_)
            | Op::Constant(_)
            | Op::Literal(_)
            | Op::Require(_)
            | Op::Slice(_)
            | Op::Map(_)
            | Op::Carried(..)
            | Op::Loop(_)
            | Op::Final(_)
            | Op::Rounds
            | Op::Collected(_)
            | Op::Coerce
            | Op::Positions => {
                unreachable!("{:?} is lifted without its arguments' frames", value.op)
            }
        })
    }
}
