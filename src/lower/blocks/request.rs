//! Decides what to do next for some nodes that are to be stored: one plan, a pass, or first something that they need.

use super::cut::{Needs, Search, estimate};
use super::goals::{Goal, Leads, domain};
use super::passes::{Outcome, Outputs};
use super::regions::{Blocked, whole};
use super::{
    LARGE, SMALL, Store, Stored, externals, grid, load, may_spill, replace, store, stored, streams,
};
use crate::array::Dims;
use crate::diagnostic::Error;
use crate::graph::{Graph, NodeId};
use crate::lower::builder::{Builder, Lowered};
use crate::ops::{Leaf, Op};
use crate::schedule::{Action, Plan};

/// Files of at least this many bytes are streamed even if they fit, where one pass will do and it costs at most
/// `STREAMING_ALLOWANCE` times as much as reading them at once.
const WORTH_STREAMING: f64 = (32 << 20) as f64;
const STREAMING_ALLOWANCE: f64 = 1.6;
/// A pass that costs this many times its reading and writing is a last resort.
const TOO_DEAR: f64 = 8.0;

/// What one attempt to store some roots has achieved.
enum Progress {
    Done(Stored),
    /// Something that they need has been stored, so it is worth trying again.
    Closer,
    Stuck,
}

impl Progress {
    fn into_stored(self) -> Option<Stored> {
        if let Self::Done(stored) = self { Some(stored) } else { None }
    }

    fn or_else(self, refusal: impl FnOnce() -> Error) -> Lowered<Option<Stored>> {
        if let Self::Stuck = self { Err(refusal().into()) } else { Ok(self.into_stored()) }
    }
}

pub struct Request<'a> {
    pub roots: &'a [NodeId],
    pub stores: &'a [Store],
    pub is_last: bool,
}

impl Request<'_> {
    /// Stores the roots, or else something that they need and returns `None`.
    pub fn advance(&self, builder: &mut Builder<'_>) -> Lowered<Option<Stored>> {
        let nodes = externals(&builder.graph, self.roots);
        let leads = Leads::of(&builder.graph, &nodes, f64::INFINITY);
        let may_be_whole = !self.stores.contains(&Store::Scratch);
        if leads.is_empty() && may_be_whole {
            let plan = builder.plan(self.roots)?;
            let Some(refusal) = builder.refusal(&plan) else {
                return Ok(Some(self.deliver(builder, plan)));
            };
            return self.by_blocks(builder, None)?.or_else(|| refusal);
        }
        let graph = &builder.graph;
        if streams(graph, &nodes).is_empty() && may_be_whole {
            // A reduction that was put off for a stream, which has since been loaded, still gets its sparse form.
            let is_put_off = |&&id: &&NodeId| {
                graph[id].is_streamed
                    && graph[id].op.merge().is_some()
                    && graph[graph[id].args[0]].is_sparse
            };
            if let Some(&id) = nodes.iter().find(is_put_off).filter(|_| !builder.is_block()) {
                Outputs { goals: vec![Goal::along(graph, id, None)], stores: &[Store::Memory] }
                    .at_once(builder, blocked(&leads));
                return Ok(None);
            }
            let needs = estimate(graph, &self.uncut(graph), &[], &blocked(&leads), &[]);
            if builder.fits(needs.memory) {
                if self.is_worth_streaming(builder, &nodes, &leads, needs)
                    && let progress @ (Progress::Done(_) | Progress::Closer) =
                        self.by_blocks(builder, Some(STREAMING_ALLOWANCE * needs.cost))?
                {
                    return Ok(progress.into_stored());
                }
                if self.keep_files(builder, &leads) {
                    return Ok(None);
                }
                if let Some(stored) = self.at_once(builder, &leads)? {
                    return Ok(Some(stored));
                }
            }
        }
        self.by_blocks(builder, None)?.or_else(|| self.refusal(builder))
    }

    fn uncut(&self, graph: &Graph) -> Vec<Goal> {
        self.roots.iter().map(|&id| Goal::along(graph, id, None)).collect()
    }

    /// Runs a plan whose results are the roots, and writes those that have sinks.
    fn deliver(&self, builder: &mut Builder<'_>, plan: Plan) -> Stored {
        let leaves = builder.compute(plan);
        let deliver = |(leaf, store): (NodeId, &Store)| {
            let Store::Sink(sink) = *store else { return Some(leaf) };
            builder.push(Action::Write { array: builder.register_of(leaf), sink }, &[]);
            None
        };
        leaves.into_iter().zip(self.stores).map(deliver).collect()
    }

    /// Whether the files are large, and one pass over them gives all that is still wanted.
    fn is_worth_streaming(
        &self,
        builder: &Builder<'_>,
        nodes: &[NodeId],
        leads: &Leads,
        needs: Needs,
    ) -> bool {
        needs.read >= WORTH_STREAMING
            && self.is_one_pass(builder, &barriers(builder, nodes, leads), leads)
    }

    fn is_one_pass(
        &self,
        builder: &Builder<'_>,
        barriers: &[(NodeId, usize)],
        leads: &Leads,
    ) -> bool {
        let graph = &builder.graph;
        let rest = graph.reachable(self.roots, |id| {
            leads.contains(id) && !barriers.iter().any(|barrier| barrier.0 == id)
        });
        self.is_last && (barriers.is_empty() || !rest.iter().any(|&id| graph[id].leaf().is_some()))
    }

    /// Reads for good each file that is wanted whole, if that leaves room for later work. Returns whether there was one.
    fn keep_files(&self, builder: &mut Builder<'_>, leads: &Leads) -> bool {
        let steps = builder.step_count();
        for (id, region) in blocked(leads).parts(&builder.graph, &self.uncut(&builder.graph), &[]) {
            let node = &builder.graph[id];
            if matches!(node.leaf(), Some(Leaf::File { .. }))
                && region == whole(&node.shape)
                && builder.fits(SMALL * node.bytes())
            {
                let leaf = grid::fetch(builder, id, &region, &[]).expect("a file can be read");
                replace(builder, id, leaf);
            }
        }
        builder.step_count() > steps
    }

    /// Reads the regions that the roots need and runs one plan on them, unless that does not fit after all.
    fn at_once(&self, builder: &mut Builder<'_>, leads: &Leads) -> Lowered<Option<Stored>> {
        let (mark, goals) = (builder.mark(), self.uncut(&builder.graph));
        let roots =
            blocked(leads).restrict(builder, &goals, &[], &mut |builder, id, region, args| {
                Ok(grid::fetch(builder, id, region, args))
            })?;
        let plan = builder.plan(&roots)?;
        if builder.refusal(&plan).is_some() || !builder.fits(0.0) {
            builder.go_back(mark);
            return Ok(None);
        }
        let stored = self.deliver(builder, plan);
        Ok(Some(
            self.roots
                .iter()
                .zip(stored)
                .map(|(&root, leaf)| Some(replace(builder, root, leaf?)))
                .collect(),
        ))
    }

    /// The leads of everything that the roots need, with large nodes among them.
    fn all_leads(&self, builder: &Builder<'_>) -> (Vec<NodeId>, Leads) {
        let nodes = builder.graph.reachable(self.roots, |_| true);
        let leads = Leads::of(&builder.graph, &nodes, builder.room(f64::INFINITY) / LARGE);
        (nodes, leads)
    }

    /// Takes the next step by blocks. With a `limit` on the cost,
    /// only a plain pass is tried.
    fn by_blocks(&self, builder: &mut Builder<'_>, limit: Option<f64>) -> Lowered<Progress> {
        let live = builder.live.len();
        builder.live.extend(self.roots.iter().map(|&root| (0, root)));
        let progress = self.next_pass(builder, limit);
        builder.live.truncate(live);
        progress
    }

    fn next_pass(&self, builder: &mut Builder<'_>, limit: Option<f64>) -> Lowered<Progress> {
        let (nodes, leads) = self.all_leads(builder);
        if leads.is_empty() && !self.stores.contains(&Store::Scratch) {
            return Ok(Progress::Stuck);
        }
        if store_shared(builder, &nodes, &leads)? {
            return Ok(Progress::Closer);
        }
        let barriers = barriers(builder, &nodes, &leads);
        let (streams, is_last) =
            (streams(&builder.graph, &nodes), self.is_one_pass(builder, &barriers, &leads));
        let obstacle = self
            .obstacle(builder, &nodes, &leads)
            .filter(|_| limit.is_none() && streams.is_empty());
        let groups = if barriers.is_empty() {
            self.groups(&builder.graph, &leads, !streams.is_empty())
        } else {
            barrier_groups(&builder.graph, &barriers, !streams.is_empty())
        };
        for goals in groups {
            let in_memory = vec![Store::Memory; goals.len()];
            let outputs = Outputs {
                goals,
                stores: if barriers.is_empty() { self.stores } else { &in_memory },
            };
            let own = self::streams(
                &builder.graph,
                &externals(
                    &builder.graph,
                    &Vec::from_iter(outputs.goals.iter().map(|goal| goal.node)),
                ),
            );
            let outcome = match own[..] {
                [] => {
                    let uncut: Vec<Goal> = outputs
                        .goals
                        .iter()
                        .map(|goal| Goal::along(&builder.graph, goal.node, None))
                        .collect();
                    let dear = obstacle.map(|_| {
                        let needs = estimate(&builder.graph, &uncut, &[], &blocked(&leads), &[]);
                        TOO_DEAR * needs.least_cost(builder.room(f64::INFINITY))
                    });
                    outputs.by_boxes(
                        builder,
                        blocked(&leads),
                        limit.or(dear).unwrap_or(f64::INFINITY),
                    )?
                }
                [stream] => outputs.by_rows(builder, blocked(&leads), stream, is_last)?,
                _ => Outcome::NoCut,
            };
            match outcome {
                Outcome::Done(stored) => {
                    return Ok(if barriers.is_empty() {
                        Progress::Done(stored)
                    } else {
                        Progress::Closer
                    });
                }
                Outcome::NoCut => {}
                Outcome::Unsorted => return load(builder, own[0]).map(|()| Progress::Closer),
            }
        }
        if limit.is_some() {
            return Ok(Progress::Stuck);
        }
        if self.roots.len() > 1 && barriers.is_empty() {
            return self.in_turn(builder, &leads).map(Progress::Done);
        }
        if let Some(&stream) = streams.last() {
            return load(builder, stream).map(|()| Progress::Closer);
        }
        let Some((id, place)) = obstacle else { return Ok(Progress::Stuck) };
        stored(builder, id, place)?;
        Ok(Progress::Closer)
    }

    /// The ways to compute all roots in one pass.
    fn groups(&self, graph: &Graph, leads: &Leads, by_rows: bool) -> Vec<Vec<Goal>> {
        match *self.roots {
            [only] if by_rows => (0..domain(graph, only).len())
                .map(|dimension| vec![Goal::along(graph, only, Some(dimension))])
                .collect(),
            [only] => vec![vec![Goal::anywhere(graph, only)]],
            _ => {
                let length = |&id: &NodeId| Some(graph[id].shape[leads.get(id)?]);
                let is_shared = self
                    .roots
                    .iter()
                    .all(|root| length(root).is_some() && length(root) == length(&self.roots[0]));
                Vec::from_iter(is_shared.then(|| {
                    self.roots.iter().map(|&id| Goal::along(graph, id, leads.get(id))).collect()
                }))
            }
        }
    }

    /// Stores the roots in two lots: those whose lead is as long as the first's, if not all are, and the rest.
    fn in_turn(&self, builder: &mut Builder<'_>, leads: &Leads) -> Lowered<Stored> {
        let length = |k: usize| {
            leads.get(self.roots[k]).map(|lead| builder.graph[self.roots[k]].shape[lead])
        };
        let (mut first, mut rest): (Vec<usize>, Vec<usize>) =
            (0..self.roots.len()).partition(|&k| length(k) == length(0));
        if rest.is_empty() {
            rest = first.split_off(first.len() / 2);
        }
        let mut stored = vec![None; self.roots.len()];
        for (lot, is_last) in [(first, false), (rest, self.is_last)] {
            let (roots, stores): (Vec<NodeId>, Vec<Store>) =
                lot.iter().map(|&k| (self.roots[k], self.stores[k])).unzip();
            lot.into_iter()
                .zip(store(builder, &roots, &stores, is_last)?)
                .for_each(|(k, leaf)| stored[k] = leaf);
        }
        Ok(stored)
    }

    /// The first node that may keep the roots from being cut, and that can be stored on its own: in memory if it is
    /// small, and in a temporary file if it needs whole lanes.
    fn obstacle(
        &self,
        builder: &Builder<'_>,
        nodes: &[NodeId],
        leads: &Leads,
    ) -> Option<(NodeId, Store)> {
        let graph = &builder.graph;
        nodes
            .iter()
            .filter(|id| leads.contains(**id) && !self.roots.contains(id) && !graph[**id].is_sparse)
            .find_map(|&id| {
                let node = &graph[id];
                let ends_stage =
                    node.op.merge().is_some() || !node.op.lanes(node.shape.len()).is_empty();
                match node.op {
                    Op::View(_) | Op::Flat => None,
                    _ if builder.fits(LARGE * node.bytes())
                        || (ends_stage && builder.fits(SMALL * node.bytes())) =>
                    {
                        Some((id, Store::Memory))
                    }
                    _ => (ends_stage && may_spill(graph, id)).then_some((id, Store::Scratch)),
                }
            })
    }

    fn refusal(&self, builder: &Builder<'_>) -> Error {
        let (graph, (_, leads)) = (&builder.graph, self.all_leads(builder));
        let outputs =
            Outputs { goals: vec![Goal::anywhere(graph, self.roots[0])], stores: self.stores };
        Search::new(graph, &outputs.goals, &[], blocked(&leads))
            .refusal(builder, outputs.kept(graph))
    }
}

fn blocked(leads: &Leads) -> Blocked {
    Blocked { nodes: leads.nodes(), scans: Vec::new() }
}

/// Computes once the small nodes that every block would otherwise compute again. Returns whether there were any.
fn store_shared(builder: &mut Builder<'_>, nodes: &[NodeId], leads: &Leads) -> Lowered<bool> {
    let graph = &builder.graph;
    let args = nodes.iter().filter(|&&id| leads.contains(id)).flat_map(|&id| &graph[id].args);
    let shared =
        args.filter(|&&arg| !leads.contains(arg)).filter_map(|&arg| graph.worth_storing(arg));
    let mut shared: Vec<NodeId> = shared.filter(|&id| graph[id].volume() > 0.0).collect();
    shared.sort_unstable();
    shared.dedup();
    if shared.is_empty() {
        return Ok(false);
    }
    let plan = builder.plan(&shared)?;
    Ok(builder.refusal(&plan).is_none() && !builder.compute(plan).is_empty())
}

/// The reductions along a lead that wait for no other and whose results fit, each with that dimension of its domain.
/// All reduce the same length.
fn barriers(builder: &Builder<'_>, nodes: &[NodeId], leads: &Leads) -> Vec<(NodeId, usize)> {
    let (graph, mut found, mut waiting) =
        (&builder.graph, Vec::new(), rustc_hash::FxHashSet::default());
    for &id in nodes.iter().filter(|&&id| leads.contains(id)) {
        if graph[id].args.iter().any(|arg| waiting.contains(arg)) {
            waiting.insert(id);
        } else if let Some(dimension) =
            leads.reduced_by(graph, id).filter(|_| builder.fits(SMALL * graph[id].bytes()))
        {
            waiting.insert(id);
            found.push((id, dimension));
        }
    }
    let length = |&(id, dimension): &(NodeId, usize)| domain(graph, id)[dimension];
    let longest = found.iter().map(length).max();
    found.retain(|barrier| Some(length(barrier)) == longest);
    found
}

/// The ways to compute some of the barriers in one pass, from the one that does most.
fn barrier_groups(graph: &Graph, barriers: &[(NodeId, usize)], by_rows: bool) -> Vec<Vec<Goal>> {
    let shapes =
        |id: NodeId| -> (usize, Dims<usize>) { (graph[id].shape.len(), domain(graph, id)) };
    let all =
        barriers.iter().map(|&(id, dimension)| Goal::along(graph, id, Some(dimension))).collect();
    let alike = barriers.iter().filter(|barrier| shapes(barrier.0) == shapes(barriers[0].0));
    let alike: Vec<Goal> = alike.map(|barrier| Goal::anywhere(graph, barrier.0)).collect();
    let first = (alike.len() > 1).then(|| alike[..1].to_vec());
    (by_rows || alike.len() < barriers.len())
        .then_some(all)
        .into_iter()
        .chain([alike])
        .chain(first)
        .collect()
}
