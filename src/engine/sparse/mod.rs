//! Sparse matrices in the graph.
//!
//! Views and elementwise words build ordinary nodes on a sparse matrix. Only when something consumes
//! one is it resolved to a [`Form`], whose values are a dense vector and so fuse like any other. What
//! has no sparse form stays as it is, and is computed on dense rows, a block at a time.

mod elementwise;
mod product;
mod reduce;
mod structure;

use rustc_hash::FxHashMap;

pub use reduce::segments;

use super::evaluate::Evaluator;
use crate::array::Array;
use crate::check;
use crate::diagnostic::{Result, count};
use crate::kernels::{ElementType, Operation, Scalar};
use crate::plan::{External, NodeId, Op};
use crate::sparse::{Coo, Pattern, index_type};

/// A matrix as its entries, and the value that the gaps between them have.
#[derive(Clone)]
pub struct Form {
    pattern: Pattern,
    /// Whether the matrix is the transpose of what is stored. The other fields are as stored.
    transposed: bool,
    /// A vector with a value for each entry.
    values: NodeId,
    /// A matrix of one value, or of one for each row, or of one for each column.
    fill: NodeId,
}

/// What has been worked out about sparse nodes.
#[derive(Default)]
pub struct Forms {
    resolved: FxHashMap<NodeId, Option<Form>>,
    /// The row of each entry, for the patterns that were used last.
    rows: Vec<(Pattern, Array)>,
    /// The nodes for arrays, by address, so that equal work on them is shared.
    vectors: FxHashMap<(usize, usize), NodeId>,
}

impl Forms {
    /// The nodes that the form of `id` is made of.
    pub fn nodes(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.resolved.get(&id).into_iter().flatten().flat_map(|form| [form.values, form.fill])
    }

    pub fn forget(&mut self, is_unwanted: impl Fn(NodeId) -> bool) {
        self.resolved.retain(|&id, form| {
            !is_unwanted(id)
                && !form.iter().any(|form| is_unwanted(form.values) || is_unwanted(form.fill))
        });
        self.vectors.retain(|_, &mut id| !is_unwanted(id));
    }
}

impl Evaluator<'_> {
    /// The node for an operation that has a sparse form, if an argument is sparse.
    pub(super) fn sparse_operation(
        &mut self,
        op: &check::Op,
        args: &[NodeId],
        top: usize,
    ) -> Result<Option<NodeId>> {
        if !args.iter().any(|&arg| self.graph[arg].is_sparse) {
            return Ok(None);
        }
        match *op {
            check::Op::Reduce(reduction) => self.reduce(reduction, args[0], top).map(Some),
            check::Op::Gather => self.sparse_gather(args[0], top, args[1]),
            check::Op::Concat => self.sparse_concat(args, top),
            check::Op::Diagonal => self.sparse_diagonal(args[0]),
            _ => Ok(None),
        }
    }

    /// The form of a matrix, unless it is dense or has none.
    fn form(&mut self, id: NodeId) -> Result<Option<Form>> {
        if !self.graph[id].is_sparse || self.graph[id].shape.len() != 2 {
            return Ok(None);
        }
        if let Some(known) = self.forms.resolved.get(&id) {
            return Ok(known.clone());
        }
        let site = self.graph[id].site.clone();
        let outer = std::mem::replace(&mut self.graph.site, site);
        let form = stacker::maybe_grow(128 << 10, 2 << 20, || match self.graph[id].op {
            Op::External => self.load_stream(id).map(|matrix| Some(self.form_of(&matrix))),
            Op::Sparsify => {
                self.compressed(self.graph[id].args[0]).map(|matrix| Some(self.form_of(&matrix)))
            }
            Op::Elementwise(operation) => self.elementwise_form(operation, id),
            _ => self.view_form(id),
        })?;
        self.graph.site = outer;
        self.forms.resolved.insert(id, form.clone());
        Ok(form)
    }

    /// The matrix of a sparse source, which is read whole if it is a stream.
    pub(super) fn load_stream(&mut self, id: NodeId) -> Result<Coo> {
        let matrix = match self.graph.externals[&id].clone() {
            External::Sparse(matrix) => return Ok(matrix),
            External::Stream(_) if self.log.is_some() => return Err(self.stop()),
            External::Stream(stream) => {
                stream.load_within(&|bytes| self.afford(bytes), self.settings.threads)?
            }
            External::Dense(_) => unreachable!("a dense source is not sparse"),
        };
        self.graph.externals.insert(id, External::Sparse(matrix.clone()));
        Ok(matrix)
    }

    fn compressed(&mut self, dense: NodeId) -> Result<Coo> {
        let (shape, element) =
            ([0, 1].map(|axis| self.graph[dense].shape[axis]), self.graph[dense].element);
        if self.graph.constant_of(dense).is_some_and(|value| value.is_zero()) {
            let pattern = Pattern::from_lines(shape, [], Array::blank(index_type(shape), &[0])?)?;
            return Ok(Coo { pattern, values: Array::blank(element, &[0])? });
        }
        let array =
            self.compute(&[dense], &mut [], false)?.pop().flatten().ok_or_else(|| self.stop())?;
        Coo::compress(&array, self.settings.threads)
    }

    fn form_of(&mut self, matrix: &Coo) -> Form {
        let fill = self.zero_fill(matrix.element());
        Form {
            pattern: matrix.pattern.clone(),
            transposed: false,
            values: self.vector(&matrix.values),
            fill,
        }
    }

    fn zero_fill(&mut self, element: ElementType) -> NodeId {
        self.graph.filled(Scalar::zero(element), &[1, 1])
    }

    fn is_zero(&self, id: NodeId) -> bool {
        self.graph.constant_of(id).is_some_and(|value| value.is_zero())
    }

    fn vector(&mut self, array: &Array) -> NodeId {
        let key = (array.start().addr(), array.len());
        match self.forms.vectors.get(&key) {
            Some(&id) if self.graph[id].element == array.element() => id,
            _ => {
                let id = self.graph.source(array);
                self.forms.vectors.extend(self.graph.arrays.contains_key(&id).then_some((key, id)));
                id
            }
        }
    }

    /// The row, for `axis` 0, or the column of each entry.
    fn coordinates(&mut self, pattern: &Pattern, axis: usize) -> Result<NodeId> {
        if axis == 0 && !self.forms.rows.iter().any(|known| known.0.is(pattern)) {
            self.forms.rows.truncate(1);
            self.forms
                .rows
                .insert(0, (pattern.clone(), pattern.row_of_each(self.settings.threads)?));
        }
        let rows = self.forms.rows.iter().find(|known| axis == 0 && known.0.is(pattern));
        let node = self.vector(&rows.map_or(&pattern.columns, |known| &known.1).clone());
        Ok(self.graph.bounded(node, Some((0, pattern.shape[axis] as i128 - 1))))
    }

    /// The elements of a vector at `positions`, which are in range.
    fn take(&mut self, vector: NodeId, positions: NodeId) -> NodeId {
        self.graph.gather(vector, 0, positions)
    }

    /// The value at each entry of a dense matrix, which has the pattern's shape or a length of 1 in its place.
    fn at_entries(&mut self, pattern: &Pattern, dense: NodeId) -> Result<NodeId> {
        let axes: Vec<usize> = (0..2).filter(|&axis| self.graph.varies(dense, axis)).collect();
        let varying = self.graph.only(dense, &axes);
        let (vector, positions) = match axes[..] {
            [] => return Ok(self.graph.arrange(varying, &[pattern.len()], [])),
            [axis] => (varying, self.coordinates(pattern, axis)?),
            _ => {
                let [rows, columns] =
                    [self.coordinates(pattern, 0)?, self.coordinates(pattern, 1)?]
                        .map(|node| self.graph.cast(node, ElementType::I64));
                let starts = self.graph.with_number(
                    crate::kernels::Binary::Mul,
                    rows,
                    pattern.shape[1] as i128,
                );
                (
                    self.graph.flatten(dense, 0, 2),
                    self.graph.binary(crate::kernels::Binary::Add, starts, columns),
                )
            }
        };
        Ok(self.take(vector, positions))
    }

    /// A matrix with lengths of 1 stretched to `shape`.
    fn stretched(&mut self, matrix: NodeId, shape: [usize; 2]) -> NodeId {
        let axes: Vec<usize> = (0..2).filter(|&axis| self.graph.varies(matrix, axis)).collect();
        let varying = self.graph.only(matrix, &axes);
        self.graph.arrange(varying, &shape, axes)
    }

    /// A sparse node for `form`, whose values are computed now.
    fn node_of(&mut self, form: &Form) -> Result<NodeId> {
        let values = self.array(form.values)?;
        let mut leaf =
            |values: Array| self.input(&Coo { pattern: form.pattern.clone(), values }.into());
        let mut node = leaf(values);
        if !self.is_zero(form.fill) {
            let is_entry = self.input(
                &Coo {
                    pattern: form.pattern.clone(),
                    values: Array::full([form.pattern.len()], true)?,
                }
                .into(),
            );
            let fill = self.stretched(form.fill, form.pattern.shape);
            node = self.graph.elementwise(Operation::Select, &[is_entry, node, fill]);
        }
        Ok(if form.transposed { self.graph.permute(node, &[1, 0]) } else { node })
    }

    /// `id` with its entries computed, for use in many rounds.
    pub(super) fn stored_sparse(&mut self, id: NodeId) -> Result<NodeId> {
        let base = self.graph.base(id);
        let is_too_large = |this: &Self| {
            matches!(this.graph.externals.get(&base), Some(External::Stream(_)))
                && this.settings.memory.is_some()
        };
        let Some(form) = (if is_too_large(self) { None } else { self.form(base)? }) else {
            return Ok(id);
        };
        let form = self.cheaply_without_fill(&form)?.unwrap_or(form);
        let stored = self.node_of(&form)?;
        Ok(self.graph.view(stored, &self.graph[id].shape.clone(), &self.graph.index(id)))
    }

    /// Computes a sparse result: with its fill written out, in rows, and without zeros.
    pub(super) fn sparse_result(&mut self, id: NodeId) -> Result<Coo> {
        self.graph.site = self.graph[id].site.clone();
        let Some(form) = self.form(id)? else { return self.compressed(id) };
        let form = self.without_fill(&form, usize::MAX)?.expect("there is no limit");
        let form = self.oriented(&form, false)?;
        let values = self.array(form.values)?;
        self.note(|_| {
            format!("sparse: the result is what is not zero among {}", count(values.len(), "entry"))
        });
        Coo::without_zeros(form.pattern, values, self.settings.threads)
    }
}
