//! The compiler from a checked program to a [`Schedule`].
//!
//! It is a pure function of the program, of how its inputs are stored, of the [`Target`], and of the answers to
//! what it observes. It never holds an array. Each part calls only those below it:
//!
//! - `lift` turns each checked value into a node of a graph, and `loops` and `round` give each loop a schedule of its own.
//! - `reduce`, `picks`, `select` and `update` choose how reductions, gathers, quantiles and `:put` are done.
//! - `sparse` gives operations on sparse matrices their sparse forms.
//! - `blocks` stores nodes: at once if they fit, and otherwise in passes over blocks.
//! - `builder` adds the steps, and keeps count of registers and memory.
//!
//! The body of a loop and the blocks of a pass are compiled later, from the top again, by builders of their own.

mod blocks;
mod builder;
mod lift;
mod liveness;
mod loops;
mod picks;
mod reduce;
mod round;
mod rows;
mod select;
mod sparse;
mod update;

use std::sync::Arc;

use self::blocks::Store;
use self::builder::{Builder, Role};
use self::lift::Lifter;
use self::liveness::Liveness;
use crate::array::{Dims, Layout, Region};
use crate::check::{Checked, ROOT};
use crate::diagnostic::{Result, Site, Span};
use crate::graph::{Graph, NodeId};
use crate::kernels::{ElementType, Scalar};
use crate::ops::{Affine, Index, Leaf, PatternRef, PatternSize};
use crate::schedule::{Compile, Observer, Schedule, Target};

/// All that the compiler learns of an input, besides its type.
#[derive(Clone, PartialEq)]
pub enum Storage {
    /// An array of at most one element, which becomes a constant.
    Single(Option<Scalar>),
    RowMajor,
    /// A view of a vector of this length.
    Strided(Layout, usize),
    Sparse(PatternSize),
    File {
        shape: Dims<usize>,
        grain: Dims<usize>,
        is_seekable: bool,
        /// For each of the file's dimensions, the position along it as a layout of the input's shape.
        positions: Vec<Layout>,
    },
    Stream {
        may_sort: bool,
    },
}

/// Where a result is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    InMemory,
    InSink,
    /// In a sink if it does not fit in memory.
    WhereItFits,
}

/// A program to compile. Input `k` is in register `k`, and the patterns of sparse ones follow in their order.
pub struct Job {
    pub checked: Arc<Checked>,
    pub inputs: Vec<Storage>,
    /// One for each result.
    pub wanted: Vec<Wanted>,
    pub target: Target,
}

impl Compile for Job {
    fn compile(&self, _: &Region, observer: &mut dyn Observer) -> Result<Schedule> {
        let graph =
            Graph::new(Site::new("", Span::default()), self.target.isa, self.target.optimises);
        let builder = Builder::new(graph, self.target, Role::Program, self.inputs.len(), observer);
        let mut lifter = Lifter::new(&self.checked, Arc::new(Liveness::of(&self.checked)), builder);
        for (register, (&(.., id), storage)) in
            self.checked.inputs.iter().zip(&self.inputs).enumerate()
        {
            let value = &self.checked.values[id];
            let shape = value.known_shape().expect("an input's lengths are known");
            let node = input(&mut lifter.builder, register, storage, value.element, &shape);
            lifter.bind(id, node);
        }
        let results = (|| {
            lifter.lift_region(ROOT)?;
            let roots: Dims<NodeId> =
                self.checked.outputs.iter().map(|output| lifter.node(output.value)).collect();
            let store = |(sink, (&root, wanted)): (usize, (&NodeId, &Wanted))| {
                let (builder, node) = (&lifter.builder, &lifter.builder.graph[root]);
                let is_too_large =
                    || !node.is_sparse && node.is_external && !builder.fits(node.bytes());
                match wanted {
                    Wanted::InSink => Store::Sink(sink),
                    Wanted::WhereItFits if is_too_large() => Store::Sink(sink),
                    Wanted::InMemory | Wanted::WhereItFits => Store::Memory,
                }
            };
            let stores: Dims<Store> =
                roots.iter().zip(&self.wanted).enumerate().map(store).collect();
            lifter.store(&roots, &stores, true)
        })();
        lifter.builder.finish(results)
    }
}

/// The node for the input in `register`.
fn input(
    builder: &mut Builder<'_>,
    register: usize,
    storage: &Storage,
    element: ElementType,
    shape: &[usize],
) -> NodeId {
    let affine = |layout: &Layout| Affine::strided(layout.offset() as isize, layout.strides());
    match *storage {
        Storage::Single(value) => {
            builder.graph.filled(value.unwrap_or(Scalar::zero(element)), shape)
        }
        Storage::RowMajor => builder.array(register, element, shape),
        Storage::Strided(ref layout, length) => {
            let storage = builder.array(register, element, &[length]);
            builder.graph.view(storage, shape, &[affine(layout)])
        }
        Storage::Sparse(size) => {
            let pattern =
                PatternRef { register: builder.register(), shape: [shape[0], shape[1]], size };
            builder.matrix(pattern, register, element)
        }
        Storage::File { shape: ref own, ref grain, is_seekable, ref positions } => {
            let file = builder.graph.leaf(
                Leaf::File { register, grain: grain.clone().into(), is_seekable },
                element,
                own,
            );
            builder.graph.view(file, shape, &positions.iter().map(affine).collect::<Index>())
        }
        Storage::Stream { may_sort } => {
            builder.graph.leaf(Leaf::Stream { register, may_sort }, element, shape)
        }
    }
}
