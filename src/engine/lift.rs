//! Lifts each checked value to a node that carries the open `MAP`s as its leading dimensions, its
//! *frame*. A `MAP` is therefore never a loop around anything: it only relabels dimensions.

use super::evaluate::Evaluator;
use super::{Replay, Settings};
use crate::array::{Dims, Sink};
use crate::check::{self, Checked, Op, ROOT, ScopeId, Size, ValueId};
use crate::diagnostic::{Code, Result};
use crate::kernels::ElementType;
use crate::plan::{self, Affine, NodeId, Routine};
use crate::value::Value;
use crate::words::Reduction;

/// For each result, where it is to be written if it is not wanted in memory.
pub type Sinks<'a> = [Option<&'a mut dyn Sink>];

/// Runs the program on its inputs, which are in the order that it lists them. A result that has a sink
/// is not returned. `sinks` may be empty. A run that can be repeated without planning says how.
pub fn run(
    checked: &Checked,
    inputs: &[Value],
    sinks: &mut Sinks<'_>,
    settings: &Settings,
) -> Result<(Vec<Option<Value>>, Option<Replay>)> {
    let mut lifter = Lifter::new(checked, Evaluator::new(settings, None));
    let sources: Dims<NodeId> = inputs.iter().map(|input| lifter.engine.input(input)).collect();
    let results = lifter.results(&sources)?;
    let values = lifter.engine.finish(&results, sinks)?;
    let is_plain = values.iter().all(|value| matches!(value, Some(Value::Dense(_))));
    Ok((values, is_plain.then(|| Replay::of(lifter.engine, inputs, &sources)).flatten()))
}

/// The plans that [`run`] would make. Only what planning needs is computed, and only from memory.
pub fn describe(
    checked: &Checked,
    inputs: &[Result<Value, (ElementType, Vec<usize>)>],
    settings: &Settings,
) -> Result<String> {
    let mut lifter = Lifter::new(checked, Evaluator::new(settings, Some(String::new())));
    let sources = inputs.iter().map(|input| match input {
        Ok(value) => lifter.engine.input(value),
        Err((element, shape)) => lifter.engine.graph.placeholder(*element, shape),
    });
    let sources: Dims<NodeId> = sources.collect();
    let outcome =
        lifter.results(&sources).and_then(|results| lifter.engine.finish(&results, &mut []));
    let log = lifter.engine.log.unwrap_or_default();
    match outcome {
        Ok(_) => Ok(log),
        Err(stop) if stop.code() == Code::Interrupted => {
            Ok(format!("{log}{}\n", stop.diagnostics()[0].message))
        }
        Err(error) => Err(error),
    }
}

pub(super) struct Lifter<'a> {
    pub checked: &'a Checked,
    pub engine: Evaluator<'a>,
    pub nodes: Vec<NodeId>,
    /// The values that the program, and each loop, computes itself.
    pub regions: Vec<Vec<ValueId>>,
    /// For each value, the last one that needs it.
    last_uses: Vec<ValueId>,
    /// What each loop that has run left behind.
    pub finals: Vec<Vec<NodeId>>,
}

impl<'a> Lifter<'a> {
    fn new(checked: &'a Checked, engine: Evaluator<'a>) -> Self {
        let (count, scopes) = (checked.values.len(), checked.scopes.len());
        let mut lifter = Self {
            checked,
            engine,
            nodes: vec![0; count],
            regions: vec![Vec::new(); scopes],
            last_uses: vec![0; count],
            finals: vec![Vec::new(); scopes],
        };
        lifter.regions[ROOT].reserve(count);
        for (id, _) in checked.uses().into_iter().enumerate().filter(|&(_, uses)| uses > 0) {
            let region = lifter.region(id);
            lifter.regions[region].push(id);
            for needed in checked.needs(id) {
                // What a loop takes from outside is needed in every round.
                let is_captured = lifter.region(needed) < region;
                lifter.last_uses[needed] =
                    lifter.last_uses[needed].max(if is_captured { usize::MAX } else { id });
            }
        }
        checked.outputs.iter().for_each(|output| lifter.last_uses[output.value] = usize::MAX);
        lifter
    }

    /// The innermost loop that a value changes in.
    pub fn region(&self, id: ValueId) -> ScopeId {
        self.checked.values[id]
            .varies
            .iter()
            .copied()
            .rfind(|&scope| !self.checked.scopes[scope].is_map)
            .unwrap_or(ROOT)
    }

    fn results(&mut self, sources: &[NodeId]) -> Result<Dims<NodeId>> {
        for (&(.., id), &source) in self.checked.inputs.iter().zip(sources) {
            self.nodes[id] = source;
            self.engine.live.push((self.last_uses[id], source));
        }
        self.lift_region(ROOT)?;
        Ok(self.checked.outputs.iter().map(|output| self.nodes[output.value]).collect())
    }

    pub fn lift_region(&mut self, region: ScopeId) -> Result<()> {
        for k in 0..self.regions[region].len() {
            let id = self.regions[region][k];
            let forces = self.engine.forces;
            self.nodes[id] = self.lift(id)?;
            self.engine.live.push((self.last_uses[id], self.nodes[id]));
            if region == ROOT && self.engine.forces > forces {
                self.prune(id + 1);
                self.engine.release();
            }
        }
        Ok(())
    }

    /// Forgets the nodes that no value from `id` on needs.
    pub fn prune(&mut self, id: ValueId) {
        self.engine.live.retain(|live| live.0 >= id);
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

    /// The value of a scalar in the root scope, which is computed now if need be.
    fn integer(&mut self, id: ValueId, user: ValueId) -> Result<i64> {
        if self.engine.graph.constant_of(self.nodes[id]).is_none() {
            self.prune(user);
        }
        let value = self.engine.scalar(self.nodes[id])?;
        self.nodes[id] = self.engine.graph.constant(value);
        Ok(value.whole().and_then(|whole| whole.try_into().ok()).expect("a length or a condition"))
    }

    pub fn length(&mut self, size: Size, user: ValueId) -> Result<usize> {
        Ok(match size {
            Size::Known(length) => length,
            Size::Of(id) => self.integer(id, user)?,
        } as usize)
    }

    /// The lengths of `frame`, and then those of the value.
    pub fn shape(&mut self, frame: &[ScopeId], id: ValueId) -> Result<Dims<usize>> {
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
        self.engine.graph.arrange(self.nodes[id], shape, own.chain(shape.len() - rank..shape.len()))
    }

    /// A value's node with the whole of `frame`, whose lengths start `shape`.
    fn framed(&mut self, id: ValueId, frame: &[ScopeId], shape: &[usize]) -> NodeId {
        let own = &self.engine.graph[self.nodes[id]].shape;
        let shape: Dims<usize> = shape[..frame.len()]
            .iter()
            .chain(&own[own.len() - self.checked.values[id].shape.len()..])
            .copied()
            .collect();
        self.fit(id, frame, &shape)
    }

    fn lift(&mut self, id: ValueId) -> Result<NodeId> {
        let value = &self.checked.values[id];
        self.engine.graph.site = value.site.clone();
        let first = value.args.first().map_or(0, |&arg| self.nodes[arg]);
        match value.op {
            Op::Input(_) | Op::Carried(..) => return Ok(self.nodes[id]),
            Op::Constant(constant) => return Ok(self.engine.graph.constant(constant)),
            Op::Literal(number) => {
                return Ok(self.engine.graph.source(&self.checked.literals[number]));
            }
            Op::Dimension(axis) => {
                return Ok(self.engine.graph.constant(self.engine.graph[first].shape[axis] as i64));
            }
            Op::Require(requirement) if self.integer(value.args[0], id)? == 0 => {
                let lengths = value.args[1..]
                    .iter()
                    .map(|&arg| self.integer(arg, id))
                    .collect::<Result<Vec<_>>>()?;
                return Err(requirement.error(&value.site, lengths, "here"));
            }
            Op::Require(_) => return Ok(self.nodes[value.args[0]]),
            Op::Loop(scope) => {
                return stacker::maybe_grow(256 << 10, 2 << 20, || self.repeat(scope, id));
            }
            Op::Final(k) => {
                let Op::Loop(scope) = self.checked.values[value.args[0]].op else {
                    unreachable!("a final value comes from a loop")
                };
                return Ok(self.finals[scope][k]);
            }
            Op::Positions => return self.positions(id),
            _ => {}
        }
        let mut frame = self.frame(id);
        let (top, shape) = (frame.len(), self.shape(&frame, id)?);
        let args: Dims<NodeId> = match value.op {
            Op::Coerce | Op::Slice(_) => return Ok(first),
            Op::Map(scope) => {
                frame.push(scope);
                return Ok(self.fit(value.args[0], &frame, &shape));
            }
            Op::Repeat => return Ok(self.fit(value.args[0], &frame, &shape)),
            Op::Range { start, step } => {
                let position = Affine::constant(self.length(start, id)? as isize)
                    .plus(0, self.length(step, id)? as isize);
                return Ok(self.engine.graph.replace(first, top, &shape[top..=top], &[position]));
            }
            Op::Elementwise(_) => {
                value.args.iter().map(|&arg| self.fit(arg, &frame, &shape)).collect()
            }
            _ => value.args.iter().map(|&arg| self.framed(arg, &frame, &shape)).collect(),
        };
        if args.iter().any(|&arg| self.engine.graph[arg].is_sparse) {
            self.prune(id);
        }
        self.engine.operation(value, &args, top, &shape)
    }

    /// Finding the positions also settles how many there are, which is then not computed again.
    fn positions(&mut self, id: ValueId) -> Result<NodeId> {
        let value = &self.checked.values[id];
        self.prune(id);
        let positions = self.engine.positions(self.nodes[value.args[0]])?;
        if let Size::Of(count) = value.shape[0] {
            self.nodes[count] = self.engine.graph.constant(positions.len() as i64);
        }
        Ok(self.engine.graph.source(&positions))
    }
}

impl Evaluator<'_> {
    /// The node for `value`, whose arguments have its frame. Its own dimensions start at `top`.
    fn operation(
        &mut self,
        value: &check::Value,
        args: &[NodeId],
        top: usize,
        shape: &[usize],
    ) -> Result<NodeId> {
        if let Op::Reduce(mean @ (Reduction::Mean | Reduction::NanMean)) = value.op {
            return self.mean(args[0], top, mean == Reduction::NanMean);
        }
        if let Some(result) = self.sparse_operation(&value.op, args, top)? {
            return Ok(result);
        }
        let graph = &mut self.graph;
        let (first, axis) = (args.first().copied().unwrap_or(0), Affine::axis);
        Ok(match value.op {
            Op::Permute(ref order) => {
                let order: Dims<usize> = (0..top)
                    .chain(order.iter().map(|from| top + from))
                    .chain(top + order.len()..shape.len())
                    .collect();
                graph.permute(first, &order)
            }
            Op::Reverse => graph.replace(
                first,
                top,
                &shape[top..=top],
                &[Affine::constant(shape[top] as isize - 1).plus(0, -1)],
            ),
            Op::Split => graph.replace(
                first,
                top,
                &shape[top..top + 2],
                &[axis(1).plus(0, shape[top + 1] as isize)],
            ),
            Op::Windows => graph.replace(first, top, &shape[top..top + 2], &[axis(0).plus(1, 1)]),
            Op::Diagonal => graph.replace(first, top, &shape[top..=top], &[axis(0), axis(0)]),
            Op::Flatten => graph.flatten(first, top, 2),
            Op::Iota => graph.iota(shape[0]),
            Op::Gather => graph.gather(first, top, args[1]),
            Op::Concat => graph.concat(args, top),
            Op::Elementwise(operation) => graph.elementwise(operation, args),
            Op::Reduce(reduction) => graph.reduce(reduction, first, &[top]),
            Op::RunningSum => graph.running_sum(first, top),
            Op::Sort => graph.sort(Routine::Sort(top), first, None),
            Op::ArgSort => graph.sort(Routine::ArgSort(top), first, None),
            Op::SumBy => {
                let values = graph[first].shape.clone();
                let labels = graph.arrange(args[1], &values, 0..=top);
                graph.sum_by(first, labels, top, shape[top])
            }
            Op::Eigen { vectors, epsilon } => {
                let n = shape[top];
                let lengths: Dims<usize> =
                    shape[..top].iter().copied().chain([1 + usize::from(vectors) * n, n]).collect();
                let both = graph.routine(Routine::Eigen { epsilon }, args, value.element, &lengths);
                let (rows, position) = if vectors {
                    (&[n][..], Affine::constant(1).plus(0, 1))
                } else {
                    (&[][..], Affine::default())
                };
                graph.replace(both, top, rows, &[position])
            }
            Op::Solve => {
                let lengths: Dims<usize> = shape.iter().copied().chain([1]).take(top + 2).collect();
                let sides = graph.arrange(args[1], &lengths, 0..shape.len());
                let solutions =
                    graph.routine(Routine::Solve, &[first, sides], value.element, &lengths);
                graph.replace(
                    solutions,
                    shape.len(),
                    &[],
                    &[Affine::default()][..lengths.len() - shape.len()],
                )
            }
            Op::Sparse => graph.stored_as(plan::Op::Sparsify, first),
            Op::Dense => graph.stored_as(plan::Op::Copy, first),
            Op::Closure => graph.routine(Routine::Closure, args, value.element, shape),
            Op::BooleanProduct => {
                graph.routine(Routine::BooleanProduct, args, value.element, shape)
            }
            _ => unreachable!("{:?} is lifted without its arguments' frames", value.op),
        })
    }
}
