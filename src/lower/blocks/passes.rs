//! Adds a pass over the blocks of some goals to a schedule.

use super::Store;
use super::cut::Search;
use super::goals::{Course, Goal, courses, cut_lengths};
use super::grid::Detached;
use super::regions::Blocked;
use crate::array::Dims;
use crate::array::region::row_major_grain;
use crate::diagnostic::Result;
use crate::formats::scratch::ScratchArray;
use crate::graph::{Graph, NodeId};
use crate::lower::builder::{Builder, Lowered};
use crate::lower::rows::Rows;
use crate::ops::{Leaf, Register};
use crate::schedule::{Action, Answer, Compile, Cut, Destination, Pass, PassOutput, Question};
use crate::sparse::TripletStream;

/// The most entries of a stream in one block, and the share of the room that they may take.
const STREAM_BLOCK: usize = 1 << 20;
const STREAM_SHARE: f64 = 0.25;

/// Some goals, and where each is to be stored.
pub struct Outputs<'a> {
    pub goals: Vec<Goal>,
    pub stores: &'a [Store],
}

/// What became of a pass that was tried.
pub enum Outcome {
    /// The node that each goal now is, unless it went to a sink.
    Done(Vec<Option<NodeId>>),
    /// No cut fits, or none is cheap enough.
    NoCut,
    /// The stream turned out not to be in order.
    Unsorted,
}

impl Outputs<'_> {
    /// The bytes that stay in memory.
    pub fn kept(&self, graph: &Graph) -> f64 {
        self.goals
            .iter()
            .zip(self.stores)
            .filter(|(_, store)| **store == Store::Memory)
            .map(|(goal, _)| graph[goal.node].bytes())
            .sum()
    }

    /// Starts the sinks, and returns the shape of the pieces that each output is best written in.
    pub fn grains(&self, builder: &mut Builder<'_>) -> Result<Vec<Option<Dims<usize>>>> {
        let grain = |(goal, store): (&Goal, &Store)| {
            let (element, shape) =
                (builder.graph[goal.node].element, builder.graph[goal.node].shape.clone());
            Ok(match *store {
                Store::Memory => None,
                Store::Scratch => ScratchArray::grains(element, &shape).into_iter().next_back(),
                Store::Sink(sink) => match builder.try_observe(Question::Grain {
                    sink,
                    element,
                    shape: shape.clone(),
                })? {
                    Some(answer) => answer.into_grain(),
                    None => Some(row_major_grain(&shape, 1)),
                },
            })
        };
        self.goals.iter().zip(self.stores).map(grain).collect()
    }

    /// A pass over boxes, unless none fit or they cost more than `limit`.
    pub fn by_boxes(
        self,
        builder: &mut Builder<'_>,
        blocked: Blocked,
        limit: f64,
    ) -> Result<Outcome> {
        let (grains, kept) = (self.grains(builder)?, self.kept(&builder.graph));
        let grid =
            Search::new(&builder.graph, &self.goals, &grains, blocked).best(builder, kept)?;
        let Some(grid) = grid.filter(|grid| grid.cost <= limit) else { return Ok(Outcome::NoCut) };
        let (outputs, captures) =
            (Outputs { goals: grid.goals, ..self }, grid.boxes.0.captures.clone());
        let destinations =
            outputs.push(builder, Cut::Grid(grid.axes), captures, Box::new(grid.boxes));
        Ok(outputs.settle(builder, &destinations))
    }

    /// A pass over the rows of `stream`, if each block of the goals needs just the same rows of it.
    pub fn by_rows(
        self,
        builder: &mut Builder<'_>,
        blocked: Blocked,
        stream: NodeId,
        is_last: bool,
    ) -> Lowered<Outcome> {
        let (graph, kept) = (&builder.graph, self.kept(&builder.graph));
        let nodes = graph
            .reachable(&Vec::from_iter(self.goals.iter().map(|goal| goal.node)), |id| {
                blocked.nodes.contains(&id)
            });
        let (rows, room) = (graph[stream].shape[0], builder.room(f64::INFINITY) - kept);
        let follows = cut_lengths(graph, &self.goals)[..] == [rows]
            && courses(graph, &self.goals, 0, &nodes, false).get(&stream)
                == Some(&Course::Along(0));
        let (Some(&Leaf::Stream { register, may_sort }), true) =
            (graph[stream].leaf(), follows && room > 0.0)
        else {
            return Ok(Outcome::NoCut);
        };
        let entries =
            ((STREAM_SHARE * room / TripletStream::bytes_per_entry(graph[stream].element))
                as usize)
                .clamp(1, STREAM_BLOCK);
        self.grains(builder)?;
        let blocks = Rows(Detached::new(builder, &self.goals, &blocked, kept));
        let cut = Cut::Rows { stream: register, rows, entries, is_last };
        let destinations = self.push(builder, cut, blocks.0.captures.clone(), Box::new(blocks));
        if may_sort
            && builder.try_observe(Question::WasSorted(register))? == Some(Answer::Flag(false))
        {
            return Ok(Outcome::Unsorted);
        }
        Ok(self.settle(builder, &destinations))
    }

    /// A pass of one block, in which sparse matrices stay sparse.
    pub fn at_once(self, builder: &mut Builder<'_>, blocked: Blocked) {
        let blocks = Rows(Detached::new(builder, &self.goals, &blocked, 0.0));
        let destinations =
            self.push(builder, Cut::Grid(Dims::new()), blocks.0.captures.clone(), Box::new(blocks));
        self.settle(builder, &destinations);
    }

    fn push(
        &self,
        builder: &mut Builder<'_>,
        cut: Cut,
        captures: Vec<Register>,
        blocks: Box<dyn Compile>,
    ) -> Vec<Destination> {
        let (mut outputs, mut writes, mut words) = (Vec::new(), Vec::new(), Vec::new());
        for (goal, store) in self.goals.iter().zip(self.stores) {
            let destination = match *store {
                Store::Memory => Destination::Memory(*writes.push_mut(builder.register())),
                Store::Scratch => Destination::Scratch(*writes.push_mut(builder.register())),
                Store::Sink(sink) => Destination::Sink(sink),
            };
            let node = &builder.graph[goal.node];
            let (axes, merge) = (
                goal.axes[..node.shape.len()].into(),
                node.op.merge().filter(|_| goal.is_merged(&builder.graph)),
            );
            outputs.push(PassOutput {
                element: node.element,
                shape: node.shape.clone(),
                axes,
                merge,
                destination,
            });
            words.extend((!node.site.word().is_empty()).then(|| node.site.to_string()));
        }
        words.dedup();
        let words = if words.is_empty() { "the result".into() } else { words.join(" and ") };
        let destinations = outputs.iter().map(|output| output.destination).collect();
        builder.push(Action::Pass(Pass { cut, captures, blocks, outputs, words }), &writes);
        destinations
    }

    /// Turns each goal into the leaf that its pass has filled.
    fn settle(&self, builder: &mut Builder<'_>, destinations: &[Destination]) -> Outcome {
        let leaf = |(goal, destination): (&Goal, &Destination)| {
            let (element, shape) =
                (builder.graph[goal.node].element, builder.graph[goal.node].shape.clone());
            let leaf = match *destination {
                Destination::Sink(_) => return None,
                Destination::Memory(register) => builder.array(register, element, &shape),
                Destination::Scratch(register) => {
                    let [grain, _] = ScratchArray::grains(element, &shape);
                    builder.graph.leaf(
                        Leaf::File { register, grain: grain.into(), is_seekable: true },
                        element,
                        &shape,
                    )
                }
            };
            Some(super::replace(builder, goal.node, leaf))
        };
        Outcome::Done(self.goals.iter().zip(destinations).map(leaf).collect())
    }
}
