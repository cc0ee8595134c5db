//! The graph of whole-array operations. Equal operations on equal arguments are one node.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::affine::{Affine, Index};
use crate::array::{Array, Dims, Source};
use crate::diagnostic::Site;
use crate::kernels::{Binary, ElementType, Isa, Operation, Reducer, Scalar, Unary};
use crate::sparse::{Coo, TripletStream};
use crate::words::Reduction;

/// A position in the graph. Each node comes after its arguments.
pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A row-major array that already exists.
    Source,
    /// An array that the engine must first fetch or write out. No plan has one of these three.
    External,
    /// The argument, to be stored as a sparse matrix.
    Sparsify,
    /// A reduction of sparse rows that have not arrived yet.
    Total(Reduction, usize),
    Constant(Scalar),
    Iota,
    /// The argument's element at an index that depends on this node's. Never of another view.
    View(Box<Index>),
    /// The stored argument as a vector.
    Flat,
    /// The argument, stored.
    Copy,
    /// The arguments have this node's shape.
    Elementwise(Operation),
    /// Reduces the listed dimensions, which rise, of one or two arguments of one shape.
    Reduce(Reducer, Dims<usize>),
    /// The first argument has one more dimension, at the end, where the second gives the position.
    Gather,
    /// Reduces a dimension of the first argument by the labels in the second.
    Scatter(Reducer, usize),
    RunningSum(usize),
    Concat(usize),
    Routine(Routine),
}

/// An operation that needs its arguments in memory, and is not fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// Of the last two dimensions, like the other matrix routines.
    Product,
    Sort(usize),
    ArgSort(usize),
    /// What sorting would put at the positions in the second argument, a vector.
    Ranks(usize),
    /// The eigenvalues in the first row, and then the eigenvectors if there are more rows.
    Eigen {
        epsilon: ElementType,
    },
    Solve,
    Closure,
    BooleanProduct,
    /// Reduces the runs of a vector that start at the offsets in the second argument.
    Segments(Reducer),
    /// Compressed rows, as offsets, columns and values, times a dense matrix.
    SparseProduct,
}

/// The least and the greatest value that a whole number can have.
pub type Bounds = (i128, i128);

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
    /// Whether it was built on something that no plan can have.
    pub is_external: bool,
    /// Whether it depends on what a loop carries.
    pub is_carried: bool,
}

impl Node {
    /// As a float, because a view may have more elements than an integer can count.
    pub fn volume(&self) -> f64 {
        self.shape.iter().map(|&length| length as f64).product()
    }

    pub fn bytes(&self) -> f64 {
        self.volume() * self.element.size() as f64
    }
}

/// What an [`Op::External`] stands for.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for each input")]
pub enum External {
    Dense(Arc<dyn Source>),
    /// It may hold zeros.
    Sparse(Coo),
    Stream(TripletStream),
}

pub struct Graph {
    nodes: Vec<Node>,
    /// The newest node with each hash.
    shared: FxHashMap<u64, NodeId>,
    /// The arrays of the sources, where they are known and will not change.
    pub arrays: FxHashMap<NodeId, Array>,
    pub externals: FxHashMap<NodeId, External>,
    /// The word that new nodes are blamed on.
    pub site: Site,
    pub isa: Isa,
    /// Off only in tests, which compare the results of both settings.
    pub optimises: bool,
    /// How often a choice has been made by looking at carried values, so that a plan holds for one round.
    pub looks: usize,
    /// Whether a rewrite has looked at the values of any source.
    pub has_measured: bool,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

/// The work for one element, where an addition is 1.
pub(super) fn operation_cost(operation: Operation) -> f32 {
    match operation {
        Operation::Unary(
            Unary::Neg | Unary::Abs | Unary::Sign | Unary::Re | Unary::Im | Unary::Conj,
        ) => 1.0,
        Operation::Unary(Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Round)
        | Operation::Binary(Binary::Div) => 3.0,
        Operation::Binary(Binary::Mod) | Operation::Unary(Unary::Arg) => 100.0,
        Operation::Binary(Binary::Pow) => 30.0,
        Operation::Unary(_) => 10.0,
        _ => 1.0,
    }
}

impl Graph {
    pub fn new(site: Site, isa: Isa, optimises: bool) -> Self {
        Self {
            nodes: Vec::with_capacity(16),
            shared: FxHashMap::default(),
            arrays: FxHashMap::default(),
            externals: FxHashMap::default(),
            site,
            isa,
            optimises,
            looks: 0,
            has_measured: false,
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Forgets every node from `length` on.
    pub fn truncate(&mut self, length: usize) {
        self.nodes.truncate(length);
        self.forget(|id| id >= length);
    }

    /// Lets go of the arrays of unwanted sources, and keeps what is built on them from being shared.
    pub fn forget(&mut self, is_unwanted: impl Fn(NodeId) -> bool) {
        self.arrays.retain(|&id, _| !is_unwanted(id));
        self.externals.retain(|&id, _| !is_unwanted(id));
        self.shared.retain(|_, &mut id| !is_unwanted(id));
    }

    /// The node to store so that using `id` many times costs no more than loading it, if there is one.
    pub fn worth_storing(&self, id: NodeId) -> Option<NodeId> {
        let base = self.base(id);
        let base = if self[base].op == Op::Flat { self[base].args[0] } else { base };
        let is_free =
            |id: NodeId| matches!(self[self.base(id)].op, Op::Source | Op::Constant(_) | Op::Iota);
        let is_cast = matches!(self[base].op, Op::Elementwise(Operation::Cast(_)))
            && is_free(self[base].args[0]);
        (!is_free(base) && !is_cast).then_some(base)
    }

    /// Adds a node as it is. The other methods rewrite first.
    pub(super) fn add(
        &mut self,
        op: Op,
        args: &[NodeId],
        element: ElementType,
        shape: Dims<usize>,
    ) -> NodeId {
        if shape.contains(&0) && !matches!(op, Op::Source | Op::Copy | Op::View(_)) {
            return self.filled(Scalar::zero(element), &shape);
        }
        let id = self.nodes.len();
        if !matches!(op, Op::Source | Op::External) {
            let earlier = self
                .shared
                .entry(FxBuildHasher.hash_one((&op, args, element, &shape)))
                .or_insert(id);
            match self.nodes.get(*earlier) {
                Some(node)
                    if (&node.op, &node.args[..], node.element, &node.shape)
                        == (&op, args, element, &shape) =>
                {
                    return *earlier;
                }
                _ => *earlier = id,
            }
        }
        let arguments = || args.iter().map(|&arg| &self.nodes[arg]);
        let volume: f64 = shape.iter().map(|&length| length as f64).product();
        let share = || (self.nodes[args[0]].volume() / volume.max(1.0)) as f32;
        let inputs: f32 = arguments().map(|arg| arg.cost).sum();
        let (cost, ends_stage) = match op {
            Op::View(_) => (inputs * share().min(1.0), false),
            Op::Elementwise(Operation::Refine) => (self.nodes[args[2]].cost + 1.0, false),
            Op::Elementwise(operation) => (inputs + operation_cost(operation), false),
            Op::Gather => (self.nodes[args[1]].cost + 4.0, false),
            Op::Reduce(..) => ((inputs + 1.0) * share(), true),
            _ => (0.0, !args.is_empty()),
        };
        let bounds = match op {
            Op::Constant(value) => value.whole().map(|whole| (whole, whole)),
            Op::Iota => Some((0, shape[0] as i128 - 1)),
            Op::View(_)
            | Op::Flat
            | Op::Copy
            | Op::Gather
            | Op::Routine(Routine::Sort(_) | Routine::Ranks(_)) => self.nodes[args[0]].bounds,
            _ => element.range(),
        };
        let depth = arguments().map(|arg| arg.depth).max().unwrap_or(0) + usize::from(ends_stage);
        let origin = arguments().next().map_or(id, |arg| arg.origin);
        let is_sparse = op == Op::Sparsify
            || (arguments().any(|arg| arg.is_sparse) && self.stays_sparse(&op, args, &shape));
        let is_external =
            matches!(op, Op::External | Op::Sparsify) || arguments().any(|arg| arg.is_external);
        let is_carried = arguments().any(|arg| arg.is_carried);
        self.nodes.push(Node {
            is_sparse,
            is_external,
            is_carried,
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
            _ => false,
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

    /// A source whose array is given only when a plan runs.
    pub fn placeholder(&mut self, element: ElementType, shape: &[usize]) -> NodeId {
        self.add(Op::Source, &[], element, shape.into())
    }

    /// A placeholder for what a loop carries.
    pub fn carried(&mut self, element: ElementType, shape: &[usize]) -> NodeId {
        let id = self.placeholder(element, shape);
        self.nodes[id].is_carried = true;
        id
    }

    pub fn external(
        &mut self,
        external: External,
        element: ElementType,
        shape: &[usize],
    ) -> NodeId {
        let id = self.add(Op::External, &[], element, shape.into());
        if !shape.contains(&0) {
            self.nodes[id].is_sparse = !matches!(external, External::Dense(_));
            self.externals.insert(id, external);
        }
        id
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

    /// `id` again, on other arguments and with another shape. Nothing is rewritten.
    pub fn rebuild(&mut self, id: NodeId, args: &[NodeId], shape: &[usize]) -> NodeId {
        let (op, element) = (self[id].op.clone(), self[id].element);
        match op {
            Op::Routine(routine) => self.routine(routine, args, element, shape),
            Op::Gather => self.pick(args[0], args[1]),
            _ => self.add(op, args, element, shape.into()),
        }
    }

    /// Puts off a reduction of `id` until its rows arrive.
    pub fn total(&mut self, reduction: Reduction, id: NodeId, axis: usize) -> NodeId {
        let mut shape = self[id].shape.clone();
        shape.remove(axis);
        let is_position = reduction.reducer().is_none();
        self.add(
            Op::Total(reduction, axis),
            &[id],
            if is_position { ElementType::I64 } else { self[id].element },
            shape,
        )
    }

    pub fn source(&mut self, array: &Array) -> NodeId {
        if array.len() <= 1 {
            return self
                .filled(array.first().unwrap_or(Scalar::zero(array.element())), array.shape());
        }
        if !array.layout().is_row_major() {
            let storage = self.source(&array.storage());
            let position =
                Affine::strided(array.layout().offset() as isize, array.layout().strides());
            return self.view(storage, array.shape(), &[position]);
        }
        let id = self.placeholder(array.element(), array.shape());
        self.arrays.insert(id, array.clone());
        id
    }

    /// Turns a node that has been computed into a source.
    pub fn settle(&mut self, id: NodeId, array: Option<Array>) {
        let node = &mut self.nodes[id];
        (node.op, node.cost, node.origin) = (Op::Source, 0.0, id);
        (node.is_sparse, node.is_external) = (false, false);
        node.args.clear();
        self.externals.remove(&id);
        self.arrays.extend(array.map(|array| (id, array)));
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
        match self[self.base(id)].op {
            Op::Constant(value) => Some(value),
            _ => None,
        }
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
        let takes_strides = |k: usize| match routine {
            Routine::Product => true,
            Routine::Sort(_) | Routine::ArgSort(_) | Routine::Ranks(_) => k == 0,
            _ => false,
        };
        let laid_out =
            |(k, &arg)| if takes_strides(k) { self.strided(arg) } else { self.packed(arg) };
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

    pub fn running_sum(&mut self, values: NodeId, axis: usize) -> NodeId {
        self.add(Op::RunningSum(axis), &[values], self[values].element, self[values].shape.clone())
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
