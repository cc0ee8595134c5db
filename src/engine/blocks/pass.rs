//! One pass over the blocks of some goals.

use super::Leads;
use super::cut::Goal;
use crate::array::{Array, Dims, Stride};
use crate::diagnostic::{Code, Result, byte_size, count};
use crate::engine::Sinks;
use crate::engine::evaluate::{Computed, Evaluator};
use crate::kernels::{Binary, Block, ElementType, Plane, Reducer};
use crate::plan::{External, NodeId, Op, Routine};
use crate::sparse::RowReader;
use crate::words::Reduction;

/// The most entries of a stream in one block.
const STREAM_BLOCK: usize = 1 << 20;

/// How the blocks of a pass are cut.
enum Cuts {
    Even(usize),
    Rows { stream: NodeId, reader: Box<RowReader>, entries: usize },
}

/// The totals so far of a goal that is reduced across blocks.
struct Totals {
    reducer: Reducer,
    totals: Option<Array>,
    /// For integers that must not wrap, the same as floats.
    estimates: Option<Option<Array>>,
}

impl Evaluator<'_> {
    /// Computes the goals by blocks, unless none fit or they cost much more than `whole`.
    pub(super) fn pass(
        &mut self,
        goals: Vec<Goal>,
        sinks: &mut Sinks<'_>,
        leads: &Leads,
        last: bool,
        whole: Option<f64>,
    ) -> Result<Option<Computed>> {
        let mut grains = Vec::new();
        for (k, goal) in goals.iter().enumerate() {
            let node = &self.graph[goal.node];
            grains.push(
                sinks
                    .get_mut(k)
                    .and_then(Option::as_mut)
                    .map(|sink| sink.begin(node.element, &node.shape))
                    .transpose()?,
            );
        }
        let kept: f64 = goals
            .iter()
            .zip(&grains)
            .filter(|(_, grain)| grain.is_none())
            .map(|(goal, _)| self.graph[goal.node].bytes())
            .sum();
        self.hold_shared(&goals, leads)?;
        let room = self.room(f64::INFINITY) - kept;
        let roots: Dims<NodeId> = goals.iter().map(|goal| goal.node).collect();
        let (goals, cuts) = match self.streams(&self.externals(&roots))[..] {
            [] => match self.best_cut(&goals, &grains, leads, room / 2.0) {
                Some((goals, count, cost)) if whole.is_none_or(|whole| cost <= 1.3 * whole) => {
                    (goals, Cuts::Even(count))
                }
                _ => return Ok(None),
            },
            [stream] if room > 0.0 => {
                let Some(goals) = self.follows_rows(&goals, stream, leads) else { return Ok(None) };
                let External::Stream(source) = &self.graph.externals[&stream] else {
                    unreachable!("it was found as a stream")
                };
                let entries =
                    ((room / 4.0 / source.bytes_per_entry()) as usize).clamp(1, STREAM_BLOCK);
                if self.log.is_some() {
                    self.note(|this| {
                        format!(
                            "streamed: {} in one pass over the triplets, {entries} at a time",
                            this.words(&goals)
                        )
                    });
                    return Ok(Some(vec![None; goals.len()]));
                }
                (goals, Cuts::Rows { stream, reader: source.reader(last)?.into(), entries })
            }
            _ => return Ok(None),
        };
        if let Cuts::Even(length) = cuts {
            let (blocks, memory) = (
                goals[0].length.div_ceil(length),
                self.estimate(&goals, Stride::all(length), leads).memory,
            );
            self.note(|this| {
                format!(
                    "streamed: {} in {} of {}, each with this plan:",
                    this.words(&goals),
                    count(blocks, "block"),
                    byte_size(memory)
                )
            });
        }

        let (live, reserved) = (std::mem::take(&mut self.live), self.reserved);
        (self.passes, self.reserved) = (self.passes + 1, reserved + kept);
        let outcome = self.run_blocks(&goals, cuts, sinks, leads);
        (self.passes, self.reserved, self.live) = (self.passes - 1, reserved, live);
        outcome.map(Some)
    }

    fn words(&self, goals: &[Goal]) -> String {
        let mut words: Vec<String> = goals
            .iter()
            .map(|goal| &self.graph[goal.node].site)
            .filter(|site| !site.word().is_empty())
            .map(ToString::to_string)
            .collect();
        words.dedup();
        if words.is_empty() { "the result".into() } else { words.join(" and ") }
    }

    /// Computes once the small nodes that every block would otherwise compute again.
    fn hold_shared(&mut self, goals: &[Goal], leads: &Leads) -> Result<()> {
        let roots: Dims<NodeId> = goals.iter().map(|goal| goal.node).collect();
        let args = self
            .reachable(&roots, |id| leads.contains_key(&id))
            .into_iter()
            .flat_map(|id| self.graph[id].args.clone());
        let small = self.room(f64::INFINITY) / 8.0;
        let shared = args
            .filter(|arg| !leads.contains_key(arg))
            .filter_map(|arg| self.graph.worth_storing(arg));
        let shared: Vec<NodeId> = shared.filter(|&id| self.graph[id].bytes() <= small).collect();
        if shared.is_empty() { Ok(()) } else { self.hold(&shared).map(drop) }
    }

    fn run_blocks(
        &mut self,
        goals: &[Goal],
        mut cuts: Cuts,
        sinks: &mut Sinks<'_>,
        leads: &Leads,
    ) -> Result<Computed> {
        let mut totals: Vec<Option<Totals>> =
            goals.iter().map(|goal| goal.reduced.map(|_| self.totals(goal.node))).collect();
        let mut results: Computed = vec![None; goals.len()];
        let (nodes, length, threads) = (self.graph.len(), goals[0].length, self.settings.threads);
        let (mut start, mut most) = (0, usize::MAX);
        while start < length {
            self.settings.check_interrupt()?;
            let (end, rows) = match &mut cuts {
                Cuts::Even(count) => (length.min(start + most.min(*count - start % *count)), None),
                Cuts::Rows { stream, reader, entries } => {
                    let (rows, end) = reader.next_block(*entries, threads)?;
                    (end, Some((*stream, self.input(&rows.into()))))
                }
            };
            let cut = Stride::range(start..end);
            let outcome = self
                .afford(
                    self.estimate(goals, cut, leads).memory * f64::from(u8::from(rows.is_none())),
                )
                .and_then(|()| self.block(goals, cut, leads, rows));
            self.truncate(nodes);
            let blocks = match outcome {
                // Blocks can differ, as those of a filter do.
                Err(error) if error.code() == Code::Memory && rows.is_none() && cut.count > 1 => {
                    most = cut.count / 2;
                    continue;
                }
                outcome => outcome?,
            };
            for (k, (goal, block)) in goals.iter().zip(blocks).enumerate() {
                let Some(block) = block else { return Ok(results) };
                let node = &self.graph[goal.node];
                match (&mut totals[k], sinks.get_mut(k).and_then(Option::as_mut)) {
                    (Some(totals), _) => self.add_partial(totals, block)?,
                    (_, Some(sink)) => sink.write(
                        &(0..block.rank())
                            .map(|axis| if axis == goal.axis { start } else { 0 })
                            .collect::<Dims<_>>(),
                        &block,
                        threads,
                    )?,
                    _ => {
                        let mut whole = results[k]
                            .take()
                            .map_or_else(|| Array::blank(node.element, &node.shape), Ok)?;
                        whole.write(&whole.layout().subset(goal.axis, start..end, 1)?, &block);
                        results[k] = Some(whole);
                    }
                }
            }
            (start, most) = (end, most.saturating_add(most / 4 + 1));
            if self.passes == 1 {
                self.settings.report(start, length);
            }
        }
        for ((goal, totals), result) in goals.iter().zip(totals).zip(&mut results) {
            if let Some(Totals { totals: Some(totals), estimates, .. }) = totals {
                self.graph.site = self.graph[goal.node].site.clone();
                let mut node = self.graph.source(&totals);
                if let Some(estimates) = estimates.flatten() {
                    let estimates = self.graph.source(&estimates);
                    node = self.graph.binary(Binary::Unwrapped, node, estimates);
                }
                let node = self.graph.cast(node, self.graph[goal.node].element);
                *result = Some(self.array(node)?);
                self.truncate(nodes);
            }
        }
        Ok(results)
    }

    fn block(
        &mut self,
        goals: &[Goal],
        cut: Stride,
        leads: &Leads,
        rows: Option<(NodeId, NodeId)>,
    ) -> Result<Computed> {
        let mut blocks = self.restrict(goals, cut, leads, rows)?;
        for (goal, block) in
            goals.iter().zip(&mut blocks).filter(|(goal, _)| goal.reduced.is_some())
        {
            let graph = &mut self.graph;
            if matches!(graph[goal.node].op, Op::Reduce(Reducer::Position, _)) {
                // Positions count from the block's start, and the highest stands for none.
                let found = graph.with_number(
                    Binary::Minimum,
                    *block,
                    i128::from(i64::MAX) - cut.start as i128,
                );
                *block = graph.with_number(Binary::Add, found, cut.start as i128);
            } else if self.totals(goal.node).reducer == Reducer::Sum {
                *block = self.graph.cast(*block, self.graph[*block].element.widest());
            }
        }
        self.compute(&blocks, &mut [], self.log.is_some())
    }

    fn totals(&self, id: NodeId) -> Totals {
        let node = &self.graph[id];
        let reducer = match node.op {
            Op::Reduce(reducer, _) | Op::Scatter(reducer, _) => reducer.of_parts(),
            Op::Total(reduction, _) => {
                reduction.reducer().expect("no position is found across blocks")
            }
            Op::Routine(Routine::Product) => Reducer::Sum,
            _ => unreachable!("{:?} has no partial results", node.op),
        };
        let is_exact = matches!(node.op, Op::Total(Reduction::Sum | Reduction::Product, _))
            && node.element == ElementType::I64;
        Totals { reducer, totals: None, estimates: is_exact.then_some(None) }
    }

    fn add_partial(&self, totals: &mut Totals, partial: Array) -> Result<()> {
        let add = |total: &mut Option<Array>, partial: &Array| -> Result<()> {
            let fresh = total.is_none();
            let sums = total
                .take()
                .map_or_else(|| Array::blank(partial.element(), partial.shape()), Ok)?;
            let block = Block::new(
                1,
                sums.len(),
                Plane::vector(sums.start()),
                &[Plane::vector(partial.start())],
            );
            // SAFETY: both arrays are row-major and have one shape, and nothing else has the totals.
            unsafe {
                totals
                    .reducer
                    .fold(self.settings.isa, sums.element(), sums.element())
                    .run(&Block { fresh, ..block })
            };
            *total = Some(sums);
            Ok(())
        };
        if let Some(estimates) = &mut totals.estimates {
            let floats = partial.values::<i64>().iter().map(|&whole| whole as f64).collect();
            add(estimates, &Array::from_vec(partial.shape(), floats)?)?;
        }
        add(&mut totals.totals, &partial)
    }
}
