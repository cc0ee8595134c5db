//! Lowers a loop to a step whose body is a schedule of its own.

use super::blocks::{LARGE, SMALL, Store, scalar, store, stored};
use super::builder::{Builder, Lowered};
use super::lift::Lifter;
use super::liveness::region;
use super::round::{Body, Given};
use crate::array::Dims;
use crate::check::{Op, ScopeId, ValueId};
use crate::formats::scratch::ScratchArray;
use crate::graph::{Extract, NodeId};
use crate::kernels::{ElementType, Scalar};
use crate::ops::{Affine, Leaf, Register};
use crate::schedule::{Action, Collected, Held, Loop, Unit};

/// The most bytes of slices that are read or written at once, and the share of the room that they may take.
const BATCH: f64 = (4 << 20) as f64;
const BATCH_SHARE: f64 = 0.25;

/// A loop that is being lowered.
struct Lowering {
    scope: ScopeId,
    id: ValueId,
    frame: Dims<ScopeId>,
    rounds: usize,
    starts: Vec<NodeId>,
    collected: Vec<Collecting>,
}

/// A collected value that something uses.
struct Collecting {
    /// The value in one round, and that of all rounds.
    each: ValueId,
    all: ValueId,
    /// In one round, with the frame.
    shape: Dims<usize>,
}

/// What a loop leaves. The collected values have the rounds as their first dimension.
struct Results {
    finals: Vec<NodeId>,
    rounds: usize,
    collected: Vec<NodeId>,
}

/// The order of dimensions that moves dimension `from` of `rank` to the place `to`.
fn moving(from: usize, to: usize, rank: usize) -> Dims<usize> {
    let mut order: Dims<usize> = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}

impl Lifter<'_> {
    /// Lowers the loop `scope`, whose own value is `id`, and records what it leaves.
    pub(super) fn repeat(&mut self, scope: ScopeId, id: ValueId) -> Lowered<NodeId> {
        let (checked, frame) = (self.checked, self.frame(id));
        let body = &checked.scopes[scope];
        let rounds = self.length(body.length, id)?;
        let mut own =
            Lowering { scope, id, frame, rounds, starts: Vec::new(), collected: Vec::new() };
        for &carried in &body.carried {
            let shape = self.shape(&own.frame, carried)?;
            own.starts.push(self.fit(checked.values[carried].args[0], &own.frame, &shape));
        }
        let outputs = (id + 1..checked.values.len()).take_while(|&output| {
            matches!(checked.values[output].op, Op::Final(_) | Op::Rounds | Op::Collected(_))
        });
        let outputs: Vec<ValueId> = outputs.collect();
        for &all in &outputs {
            if let (&Op::Collected(k), true) =
                (&checked.values[all].op, self.liveness.last_uses[all] > 0)
            {
                let each = body.collected[k];
                let sizes = own.frame.iter().map(|&map| checked.scopes[map].length);
                let sizes = sizes.chain(checked.values[each].shape.iter().copied());
                let shape = sizes.map(|size| self.length(size, id)).collect::<Lowered<_>>()?;
                own.collected.push(Collecting { each, all, shape });
            }
        }

        let results = if rounds > 0 && !self.shape(&own.frame, id)?.contains(&0) {
            self.push_loop(&own)?
        } else {
            let empty = |Collecting { all, shape, .. }: &Collecting| {
                let zero = Scalar::zero(checked.values[*all].element);
                self.builder.graph.filled(zero, &[&[rounds], &shape[..]].concat())
            };
            Results {
                finals: own.starts.clone(),
                rounds,
                collected: own.collected.iter().map(empty).collect(),
            }
        };
        let mut nodes: Vec<(ValueId, NodeId)> =
            (id + 1..).zip(results.finals).take(body.carried.len()).collect();
        let graph = &mut self.builder.graph;
        let count = outputs.iter().find(|&&output| checked.values[output].op == Op::Rounds);
        nodes.extend(count.map(|&count| (count, graph.constant(results.rounds as i64))));
        for (Collecting { all, shape, .. }, node) in own.collected.iter().zip(results.collected) {
            nodes.push((*all, graph.permute(node, &moving(0, own.frame.len(), shape.len() + 1))));
        }
        self.builder.live.extend(&nodes);
        self.finals.extend(nodes);
        Ok(self.builder.graph.constant(true))
    }

    /// The values that the rounds of `scope` compute, those of inner loops included.
    fn inner_values(&self, scope: ScopeId) -> Vec<ValueId> {
        let (mut values, mut next) = (self.liveness.regions[scope].clone(), 0);
        while let Some(&id) = values.get(next) {
            if let Op::Loop(inner) = self.checked.values[id].op {
                values.extend(&self.liveness.regions[inner]);
            }
            next += 1;
        }
        values
    }

    /// The values from outside the loop that its rounds use. Lengths among them are settled now, and the
    /// others are computed once if every round would otherwise compute them again.
    fn invariants(&mut self, own: &Lowering, inner: &[ValueId]) -> Lowered<Vec<(ValueId, NodeId)>> {
        let (checked, body) = (self.checked, &self.checked.scopes[own.scope]);
        let collected = own.collected.iter().map(|collecting| collecting.each);
        let mut values: Vec<ValueId> =
            body.next.iter().copied().chain(collected).chain(body.until).collect();
        for &user in inner {
            checked.sizes(user).try_for_each(|size| self.integer(size, own.id).map(drop))?;
            if !body.carried.contains(&user) && !body.slices.contains(&user) {
                values.extend(&checked.values[user].args);
            }
        }
        values.retain(|&value| region(checked, value) < own.scope);
        values.sort_unstable();
        values.dedup();
        let mut invariants: Vec<(ValueId, NodeId)> =
            values.into_iter().map(|value| (value, self.node(value))).collect();
        let (builder, mut dense) = (&mut self.builder, Vec::new());
        for (_, node) in &mut invariants {
            if builder.graph[*node].is_sparse {
                *node = self.forms.stored(builder, *node)?;
            } else {
                let fits = |&node: &NodeId| builder.fits(2.0 * builder.graph[node].bytes());
                dense.extend(builder.graph.worth_storing(*node).filter(fits));
            }
        }
        if !dense.is_empty() {
            store(builder, &dense, &vec![Store::Memory; dense.len()], false)?;
        }
        Ok(invariants)
    }

    /// Stores the array that `slice` is of, with the rounds as its first dimension. Also returns the slice's type.
    fn stepped(&mut self, slice: ValueId) -> Lowered<(Held, Given)> {
        let array = self.checked.values[slice].args[0];
        let (node, axis) = (self.node(array), self.frame(array).len());
        let graph = &mut self.builder.graph;
        let node = graph.permute(node, &moving(axis, 0, graph[node].shape.len()));
        let given = Given {
            element: graph[node].element,
            shape: graph[node].shape[1..].into(),
            may_be_sparse: false,
        };
        let (builder, bytes) = (&self.builder, self.builder.graph[node].bytes());
        let (is_file, is_array) = (
            matches!(builder.graph[node].leaf(), Some(Leaf::File { .. })),
            builder.graph[node].is_array(),
        );
        let held = if is_array || is_file {
            Held::dense(builder.register_of(node))
        } else if builder.graph[node].is_sparse && given.shape.len() == 1 {
            self.store(&[node], &[Store::Memory], false)?[0].expect("it is in memory")
        } else {
            let place =
                if builder.fits(LARGE / 2.0 * bytes) { Store::Memory } else { Store::Scratch };
            let leaf = stored(&mut self.builder, node, place)?;
            self.builder.live.push((self.checked.values.len(), leaf));
            Held::dense(self.builder.register_of(leaf))
        };
        Ok((held, given))
    }

    /// What the loop carries besides its own values, if its slices stop apart. See [`Body`].
    fn starts_for_stopping(&mut self, own: &Lowering, slices: &[ValueId]) -> Lowered<Vec<NodeId>> {
        if !self.checked.scopes[own.scope].stops_apart {
            return Ok(Vec::new());
        }
        let lanes = self.shape(&own.frame, own.id)?;
        let mut starts = vec![self.builder.graph.filled(false, &lanes)];
        starts.extend(&own.starts);
        for &slice in slices {
            let (zero, shape) =
                (Scalar::zero(self.checked.values[slice].element), self.shape(&own.frame, slice)?);
            starts.push(self.builder.graph.filled(zero, &shape));
        }
        Ok(starts)
    }

    fn push_loop(&mut self, own: &Lowering) -> Lowered<Results> {
        let (checked, scope) = (self.checked, &self.checked.scopes[own.scope]);
        let inner = self.inner_values(own.scope);
        let slices: Vec<ValueId> =
            scope.slices.iter().copied().filter(|slice| inner.contains(slice)).collect();
        let starts = [own.starts.clone(), self.starts_for_stopping(own, &slices)?].concat();
        self.builder.live.extend(starts.iter().map(|&start| (own.id, start)));
        let invariants = self.invariants(own, &inner)?;
        let stepped = slices.iter().map(|&slice| self.stepped(slice));
        let (stepped, given): (Vec<Held>, Vec<Given>) = stepped.collect::<Lowered<_>>()?;
        let held = self.store(&starts, &vec![Store::Memory; starts.len()], false)?;
        let held: Vec<Held> = held.into_iter().flatten().collect();

        let outer = &self.builder.graph;
        let Extract { graph, ids, captures } =
            outer.extract(&Vec::from_iter(invariants.iter().map(|invariant| invariant.1)));
        let has_sparse = starts.iter().any(|&start| outer[start].is_sparse)
            || (0..graph.len()).any(|node| graph[node].is_sparse)
            || inner.iter().any(|&value| checked.values[value].op == Op::Sparse);
        let like = |&start: &NodeId| Given {
            element: outer[start].element,
            shape: outer[start].shape.clone(),
            may_be_sparse: has_sparse && outer[start].shape.len() == 2,
        };
        let carried: Vec<Given> = starts.iter().map(like).collect();

        self.builder.live.retain(|live| live.0 > own.id && live.0 != checked.values.len());
        let builder = &mut self.builder;
        let mut spent =
            builder.spent(&Vec::from_iter(held.iter().flat_map(|start| start.registers())));
        let is_stepped = |register: Register| {
            stepped.iter().flat_map(|held| held.registers()).any(|own| own == register)
        };
        spent.retain(|&register| !captures.contains(&register) && !is_stepped(register));
        let may_stop = scope.until.is_some() && !scope.collected.is_empty();
        let collect = |Collecting { each, shape, .. }: &Collecting| {
            let element = checked.values[*each].element;
            let bytes = own.rounds as f64 * volume(shape) * element.size() as f64;
            // What a count of rounds only limits is seldom reached, so memory grows with the rounds that run.
            let grows = may_stop && scope.slices.is_empty();
            let is_spilled = !grows && !builder.fits(SMALL * bytes);
            let into = builder.register();
            builder.weigh(into, if is_spilled || may_stop { 0.0 } else { bytes });
            Collected { element, shape: shape.clone(), is_spilled, into }
        };
        let collected: Vec<Collected> = own.collected.iter().map(collect).collect();
        let slice_bytes =
            given.iter().map(|slice| volume(&slice.shape) * slice.element.size() as f64);
        let value_bytes =
            collected.iter().map(|value| volume(&value.shape) * value.element.size() as f64);
        let batch_bytes = BATCH.min(BATCH_SHARE * builder.room(BATCH / BATCH_SHARE));
        let batch = ((batch_bytes / slice_bytes.chain(value_bytes).sum::<f64>()) as usize)
            .clamp(1, own.rounds);

        let is_batched = collected.iter().any(|value| value.is_spilled) || !stepped.is_empty();
        let body = Unit::new(Body {
            checked: checked.clone(),
            liveness: self.liveness.clone(),
            scope: own.scope,
            frame: own.frame.clone(),
            graph,
            invariants: invariants.into_iter().map(|(value, node)| (value, ids[&node])).collect(),
            captures: captures.len(),
            lengths: self.lengths.clone(),
            carried: carried.clone(),
            slices: slices.into_iter().zip(given).collect(),
            collected: own
                .collected
                .iter()
                .map(|value| (value.each, value.shape.clone()))
                .collect(),
            target: builder.target,
            held: builder.held() + if is_batched { batch_bytes } else { 0.0 },
        });
        let final_of = |given: &Given| Held {
            array: builder.register(),
            pattern: given.may_be_sparse.then(|| builder.register()),
        };
        let finals = carried.iter().map(final_of).collect();
        let (rounds, count) = (own.rounds, may_stop.then(|| builder.register()));
        let step = Loop {
            rounds,
            captures,
            starts: held,
            spent,
            stepped,
            batch,
            body,
            finals,
            collected,
            count,
        };
        push(builder, step, &carried[..scope.carried.len()])
    }
}

fn volume(shape: &[usize]) -> f64 {
    shape.iter().map(|&length| length as f64).product()
}

/// Adds the step, and returns the nodes for what it leaves of the `carried` values and what it collects.
fn push(builder: &mut Builder<'_>, step: Loop, carried: &[Given]) -> Lowered<Results> {
    let (finals, count, most, collected) =
        (step.finals.clone(), step.count, step.rounds, step.collected.clone());
    let writes = finals.iter().flat_map(|held| held.registers());
    let writes: Vec<_> =
        writes.chain(count).chain(collected.iter().map(|value| value.into)).collect();
    builder.push(Action::Loop(step), &writes);

    let finals = carried.iter().zip(finals).map(|(given, held)| given.node(builder, held));
    let finals = finals.collect::<crate::diagnostic::Result<_>>()?;
    let rounds = match count {
        Some(register) => {
            let count = builder.array(register, ElementType::I64, &[]);
            scalar(builder, count)?.whole().expect("a count is whole") as usize
        }
        None => most,
    };
    let node = |value: &Collected| {
        let (element, into) = (value.element, value.into);
        if !value.is_spilled {
            return builder.array(into, element, &value.shape_of(rounds));
        }
        let shape = value.shape_of(most);
        let [grain, _] = ScratchArray::grains(element, &shape);
        let leaf = Leaf::File { register: into, grain: grain.into(), is_seekable: true };
        let file = builder.graph.leaf(leaf, element, &shape);
        builder.graph.replace(file, 0, &[rounds], &[Affine::axis(0)])
    };
    Ok(Results { finals, rounds, collected: collected.iter().map(node).collect() })
}
