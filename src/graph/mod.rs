//! The graph of whole-array operations, which is rewritten as it is built. It holds no arrays.
//!
//! Equal operations on equal arguments are one node.

mod elementwise;
mod product;
mod reduce;
mod views;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use reduce::{SHORT_DOT, kept};

use crate::array::Dims;
use crate::diagnostic::Site;
use crate::kernels::{Binary, ElementType, Isa, Operation, Reducer, Scalar};
use crate::ops::{self, Leaf, Op, Part, Read, Register, Routine};

/// A position in the graph. Each node comes after its arguments.
pub type NodeId = usize;

/// The work of one gathered element, where an addition is 1.
const GATHER_COST: f32 = 4.0;

/// The least and the greatest value that a whole number can have.
pub type Bounds = (i128, i128);

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    pub args: SmallVec<[NodeId; 3]>,
    pub element: ElementType,
    pub shape: Dims<usize>,
    pub site: Site,
    pub bounds: Option<Bounds>,
    /// The work to compute one element from stored arrays, where an addition is 1.
    pub cost: f32,
    /// The most operations that end a stage on any path from a source.
    pub depth: usize,
    /// The source that its first arguments lead to.
    pub origin: NodeId,
    /// Whether it is a view or an elementwise function of a sparse matrix, and so may be one too.
    pub is_sparse: bool,
    /// Whether it was built on something that is not a dense array in memory.
    pub is_external: bool,
    /// Whether it was built on a stream.
    pub is_streamed: bool,
}

impl Node {
    /// As a float, because a view may have more elements than an integer can count.
    pub fn volume(&self) -> f64 {
        self.shape.iter().map(|&length| length as f64).product()
    }

    pub fn bytes(&self) -> f64 {
        self.volume() * self.element.size() as f64
    }

    pub fn leaf(&self) -> Option<&Leaf> {
        if let Op::Leaf(leaf) = &self.op { Some(leaf) } else { None }
    }

    /// Whether it is a dense array in memory.
    pub fn is_array(&self) -> bool {
        matches!(self.op, Op::Leaf(Leaf::Array(..)))
    }

    /// Whether it must be fetched or have its zeros written out before a stage can read it.
    pub fn needs_fetching(&self) -> bool {
        self.op == Op::Sparsify || (self.leaf().is_some() && !self.is_array())
    }
}

#[derive(Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    /// The newest node with each hash.
    shared: FxHashMap<u64, NodeId>,
    /// The word that new nodes are blamed on.
    pub site: Site,
    pub isa: Isa,
    /// Off only in tests, which compare the results of both settings.
    pub optimises: bool,
}

/// A part of a graph, on its own.
pub struct Extract {
    pub graph: Graph,
    /// The new id of each old one.
    pub ids: FxHashMap<NodeId, NodeId>,
    /// The old number of each new register.
    pub captures: Vec<Register>,
}

fn hash_of(op: &Op, args: &[NodeId], element: ElementType, shape: &[usize]) -> u64 {
    FxBuildHasher.hash_one((op, args, element, shape))
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    pub fn new(site: Site, isa: Isa, optimises: bool) -> Self {
        Self { nodes: Vec::with_capacity(16), shared: FxHashMap::default(), site, isa, optimises }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Forgets every node from `length` on.
    pub fn truncate(&mut self, length: usize) {
        self.nodes.truncate(length);
        self.forget(|id| id >= length);
    }

    /// Keeps unwanted nodes from being shared with new ones.
    pub fn forget(&mut self, is_unwanted: impl Fn(NodeId) -> bool) {
        self.shared.retain(|_, &mut id| !is_unwanted(id));
    }

    /// The wanted nodes that `roots` lead to by way of other wanted ones, in order.
    pub fn reachable(&self, roots: &[NodeId], is_wanted: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut pending, mut seen, mut found) = (roots.to_vec(), FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if is_wanted(id) && seen.insert(id) {
                pending.extend(&self[id].args);
                found.push(id);
            }
        }
        found.sort_unstable();
        found
    }

    /// What `id` reads along each dimension of its argument `k`.
    pub fn reads(&self, id: NodeId, k: usize) -> Dims<Read> {
        let node = &self[id];
        let shapes: Dims<&[usize]> = node.args.iter().map(|&arg| &self[arg].shape[..]).collect();
        node.op.reads(k, node.shape.len(), &shapes)
    }

    /// A graph of only what `roots` lead to, for a schedule with registers of its own.
    pub fn extract(&self, roots: &[NodeId]) -> Extract {
        let mut graph = Self::new(self.site.clone(), self.isa, self.optimises);
        let (mut ids, mut captures) = (FxHashMap::default(), Vec::new());
        let mut renumbered = FxHashMap::default();
        for id in self.reachable(roots, |_| true) {
            let mut node = self[id].clone();
            ids.insert(id, graph.len());
            node.args.iter_mut().for_each(|arg| *arg = ids[arg]);
            node.origin = node.args.first().map_or(graph.len(), |&arg| graph[arg].origin);
            if let Op::Leaf(leaf) = &mut node.op {
                for register in leaf.registers_mut() {
                    *register = *renumbered.entry(*register).or_insert_with(|| {
                        captures.push(*register);
                        captures.len() - 1
                    });
                }
            }
            graph
                .shared
                .insert(hash_of(&node.op, &node.args, node.element, &node.shape), graph.len());
            graph.nodes.push(node);
        }
        Extract { graph, ids, captures }
    }

    /// The node to store so that using `id` many times costs no more than loading it, if there is one.
    pub fn worth_storing(&self, id: NodeId) -> Option<NodeId> {
        let base = self.base(id);
        let base = if self[base].op == Op::Flat { self[base].args[0] } else { base };
        let is_free = |id: NodeId| {
            matches!(self[self.base(id)].op, Op::Leaf(Leaf::Array(..)) | Op::Constant(_) | Op::Iota)
        };
        let is_cast = matches!(self[base].op, Op::Elementwise(Operation::Cast(_)))
            && is_free(self[base].args[0]);
        (!is_free(base) && !is_cast).then_some(base)
    }

    /// Adds a node as it is. The other methods rewrite first.
    pub fn add(
        &mut self,
        op: Op,
        args: &[NodeId],
        element: ElementType,
        shape: Dims<usize>,
    ) -> NodeId {
        if shape.contains(&0) && !matches!(op, Op::Leaf(Leaf::Array(..)) | Op::Copy | Op::View(_)) {
            return self.filled(Scalar::zero(element), &shape);
        }
        let id = self.nodes.len();
        let earlier = self.shared.entry(hash_of(&op, args, element, &shape)).or_insert(id);
        match self.nodes.get(*earlier) {
            Some(node)
                if (&node.op, &node.args[..], node.element, &node.shape)
                    == (&op, args, element, &shape) =>
            {
                return *earlier;
            }
            _ => *earlier = id,
        }
        let arguments = || args.iter().map(|&arg| &self.nodes[arg]);
        let volume: f64 = shape.iter().map(|&length| length as f64).product();
        let share = || (self.nodes[args[0]].volume() / volume.max(1.0)) as f32;
        let inputs: f32 = arguments().map(|arg| arg.cost).sum();
        let (cost, ends_stage) = match op {
            Op::View(_) => (inputs * share().min(1.0), false),
            Op::Elementwise(Operation::Refine) => (self.nodes[args[2]].cost + 1.0, false),
            Op::Elementwise(operation) => (inputs + ops::cost(operation), false),
            Op::Gather => (self.nodes[args[1]].cost + GATHER_COST, false),
            Op::Reduce(..) => ((inputs + 1.0) * share(), true),
            Op::Leaf(_) | Op::Constant(_) | Op::Iota => (0.0, false),
            Op::Flat
            | Op::Copy
            | Op::Sparsify
            | Op::Scatter(..)
            | Op::Scan(..)
            | Op::Concat(_)
            | Op::Routine(_) => (0.0, true),
        };
        let bounds = if let Op::Constant(value) = op {
            value.whole().map(|whole| (whole, whole))
        } else if op == Op::Iota {
            Some((0, shape[0] as i128 - 1))
        } else if op.only_moves() {
            self.nodes[args[0]].bounds
        } else {
            element.range()
        };
        let depth = arguments().map(|arg| arg.depth).max().unwrap_or(0) + usize::from(ends_stage);
        let origin = arguments().next().map_or(id, |arg| arg.origin);
        let is_stream = matches!(op, Op::Leaf(Leaf::Stream { .. }));
        let is_sparse_leaf =
            is_stream || matches!(op, Op::Leaf(Leaf::Sparse { .. }) | Op::Sparsify);
        let is_sparse = is_sparse_leaf
            || (arguments().any(|arg| arg.is_sparse) && self.stays_sparse(&op, args, &shape));
        let is_external = is_sparse_leaf
            || matches!(op, Op::Leaf(Leaf::File { .. }))
            || arguments().any(|arg| arg.is_external);
        self.nodes.push(Node {
            is_sparse,
            is_external,
            is_streamed: is_stream || arguments().any(|arg| arg.is_streamed),
            op,
            args: args.into(),
            element,
            shape,
            site: self.site.clone(),
            bounds,
            cost: cost.min(1e9),
            depth,
            origin,
        });
        id
    }

    /// Whether an operation on a sparse argument gives a sparse result. One row or column of a sparse
    /// matrix is dense, and so is anything but its product with a dense matrix.
    fn stays_sparse(&self, op: &Op, args: &[NodeId], shape: &[usize]) -> bool {
        let is_matrix = |&arg: &NodeId| {
            !self[arg].is_sparse
                && (0..shape.len()).filter(|&axis| self.varies(arg, axis)).count() > 1
        };
        match op {
            Op::View(index) => {
                index.iter().filter(|position| position.terms.is_empty()).count()
                    <= shape.iter().filter(|&&length| length == 1).count()
            }
            Op::Elementwise(operation) => {
                *operation == Operation::Binary(Binary::Mul) || !args.iter().any(is_matrix)
            }
            Op::Leaf(_)
            | Op::Constant(_)
            | Op::Iota
            | Op::Flat
            | Op::Copy
            | Op::Sparsify
            | Op::Reduce(..)
            | Op::Gather
            | Op::Scatter(..)
            | Op::Scan(..)
            | Op::Concat(_)
            | Op::Routine(_) => false,
        }
    }

    /// Records that every value of `id` lies within `bounds`.
    pub fn bounded(&mut self, id: NodeId, bounds: Option<Bounds>) -> NodeId {
        if let (Some(known), Some(bounds), false) =
            (self.nodes[id].bounds, bounds, self.nodes[id].shape.contains(&0))
        {
            let tighter = (known.0.max(bounds.0), known.1.min(bounds.1));
            self.nodes[id].bounds = Some(if tighter.0 <= tighter.1 { tighter } else { known });
        }
        id
    }

    pub fn leaf(&mut self, leaf: Leaf, element: ElementType, shape: &[usize]) -> NodeId {
        self.add(Op::Leaf(leaf), &[], element, shape.into())
    }

    /// The row-major array in a register.
    pub fn array(&mut self, register: Register, element: ElementType, shape: &[usize]) -> NodeId {
        self.leaf(Leaf::Array(register, Part::Whole), element, shape)
    }

    /// A node with the values of `id`, whose storage is `op`'s: [`Op::Sparsify`], or [`Op::Copy`] for dense.
    pub fn stored_as(&mut self, op: Op, id: NodeId) -> NodeId {
        let (base, shape) = (self.base(id), self[id].shape.clone());
        match op {
            _ if self[id].is_sparse == (op == Op::Sparsify)
                || (shape.len() != 2 && op == Op::Sparsify) =>
            {
                id
            }
            Op::Copy if self[base].op == Op::Sparsify => {
                self.view(self[base].args[0], &shape, &self.index(id))
            }
            _ => self.add(op, &[id], self[id].element, shape),
        }
    }

    /// The operation of `id` on other arguments and with another shape, for any operation but a view or a flattening.
    pub fn rebuild(&mut self, id: NodeId, args: &[NodeId], shape: &[usize]) -> NodeId {
        let (op, element) = (self[id].op.clone(), self[id].element);
        match op {
            Op::Leaf(_) | Op::Constant(_) | Op::Iota | Op::View(_) | Op::Flat => {
                unreachable!("{op:?} depends on more than its arguments' shapes")
            }
            Op::Copy | Op::Sparsify => self.stored_as(op, args[0]),
            Op::Elementwise(operation) => self.elementwise(operation, args),
            Op::Gather => self.pick(args[0], args[1]),
            Op::Concat(axis) => self.concat(args, axis),
            Op::Routine(routine) => self.routine(routine, args, element, shape),
            Op::Scatter(reducer, axis) => {
                self.scatter(reducer, args[0], args[1], axis, shape[axis])
            }
            Op::Reduce(..) | Op::Scan(..) => self.add(op, args, element, shape.into()),
        }
    }

    /// Turns a node into a leaf with the same values, once those have been computed or fetched.
    pub fn settle(&mut self, id: NodeId, leaf: Leaf) {
        let node = &mut self.nodes[id];
        node.is_external = !matches!(leaf, Leaf::Array(..));
        node.is_sparse = matches!(leaf, Leaf::Sparse { .. });
        (node.op, node.cost, node.origin, node.is_streamed) = (Op::Leaf(leaf), 0.0, id, false);
        node.args.clear();
    }

    pub fn constant(&mut self, value: impl Into<Scalar>) -> NodeId {
        let value = value.into();
        self.add(Op::Constant(value), &[], value.element(), Dims::new())
    }

    pub fn filled(&mut self, value: impl Into<Scalar>, shape: &[usize]) -> NodeId {
        let constant = self.constant(value);
        self.view(constant, shape, &[])
    }

    /// The value of a node whose elements are known to be all the same.
    pub fn constant_of(&self, id: NodeId) -> Option<Scalar> {
        if let Op::Constant(value) = self[self.base(id)].op { Some(value) } else { None }
    }

    pub fn iota(&mut self, length: usize) -> NodeId {
        self.add(Op::Iota, &[], ElementType::I64, smallvec::smallvec![length])
    }

    pub fn routine(
        &mut self,
        routine: Routine,
        args: &[NodeId],
        element: ElementType,
        shape: &[usize],
    ) -> NodeId {
        let laid_out =
            |(k, &arg)| if routine.takes_strides(k) { self.strided(arg) } else { self.packed(arg) };
        let args: Dims<NodeId> = args.iter().enumerate().map(laid_out).collect();
        self.add(Op::Routine(routine), &args, element, shape.into())
    }

    /// `routine` is one of those that sort. They take elements of 32 or 64 bits.
    pub fn sort(&mut self, routine: Routine, values: NodeId, positions: Option<NodeId>) -> NodeId {
        let (element, mut shape) = (self[values].element, self[values].shape.clone());
        let values = self.cast(values, if element.size() < 4 { ElementType::I32 } else { element });
        let mut args = vec![values];
        match (routine, positions) {
            (Routine::ArgSort(axis), _) => {
                let positions = self.routine(routine, &args, ElementType::I64, &shape);
                return self.bounded(positions, Some((0, shape[axis] as i128 - 1)));
            }
            (Routine::Ranks(axis), Some(positions)) => {
                shape[axis] = self[positions].shape[0];
                args.push(self.cast(positions, ElementType::I64));
            }
            _ => {}
        }
        let sorted = self.routine(routine, &args, self[values].element, &shape);
        self.cast(sorted, element)
    }

    pub fn scan(&mut self, reducer: Reducer, values: NodeId, axis: usize) -> NodeId {
        let scan = self.add(
            Op::Scan(reducer, axis),
            &[values],
            self[values].element,
            self[values].shape.clone(),
        );
        self.bounded(scan, self[values].bounds.filter(|_| reducer.picks()))
    }

    pub fn concat(&mut self, parts: &[NodeId], axis: usize) -> NodeId {
        let mut shape = self[parts[0]].shape.clone();
        shape[axis] = parts.iter().map(|&part| self[part].shape[axis]).sum();
        let mut args = Vec::new();
        for &part in parts {
            match &self[part] {
                node if node.op == Op::Concat(axis) && node.args.len() < 64 => {
                    args.extend(&node.args)
                }
                node if node.shape[axis] > 0 => args.push(part),
                _ => {}
            }
        }
        if let [only] = args[..] {
            return only;
        }
        let bounds = args
            .iter()
            .map(|&arg| self[arg].bounds)
            .reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))));
        let whole = self.add(Op::Concat(axis), &args, self[parts[0]].element, shape);
        self.bounded(whole, bounds.flatten())
    }
}
