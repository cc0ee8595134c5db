//! Adds values to the checked program: folds constants, shares equal values, and sets guards.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::typed::{Dim, Typed};
use super::{Checked, Op, ROOT, Requirement, Scope, ScopeId, Size, Value, ValueId};
use crate::array::{Dims, MAX_RANK};
use crate::diagnostic::{Code, Error, Result, Site, count};
use crate::kernels::{Binary, ElementType, Isa, Operation, Scalar};
use crate::words::promotion::Kind;
use crate::words::{self};

pub const WEAK_INTEGER: Kind = Kind { element: ElementType::I64, weak: true };

pub struct Builder {
    pub checked: Checked,
    /// The word that is blamed for what is added.
    pub site: Site,
    scalars: FxHashMap<(Op, SmallVec<[ValueId; 3]>), ValueId>,
    isa: Isa,
}

impl Builder {
    pub fn new(site: Site) -> Self {
        let checked = Checked { values: Vec::with_capacity(32), ..Checked::default() };
        let mut builder = Self { checked, site, scalars: FxHashMap::default(), isa: Isa::best() };
        builder.open(false, Size::Known(1));
        builder
    }

    pub fn value(&self, id: ValueId) -> &Value {
        &self.checked.values[id]
    }

    pub fn open(&mut self, is_map: bool, length: Size) -> ScopeId {
        self.checked.scopes.push(Scope {
            is_map,
            length,
            slices: Vec::new(),
            carried: Vec::new(),
            collected: Vec::new(),
            stops_apart: false,
            next: Vec::new(),
            until: None,
            result: None,
        });
        self.checked.scopes.len() - 1
    }

    pub fn add(
        &mut self,
        op: Op,
        args: &[ValueId],
        element: ElementType,
        shape: Dims<Size>,
    ) -> ValueId {
        let id = self.checked.values.len();
        // Equal scalars are shared, so that lengths computed in the same way are seen to be equal.
        if shape.is_empty() {
            let shared = *self.scalars.entry((op.clone(), args.into())).or_insert(id);
            if shared != id {
                return shared;
            }
        }
        // A scope is opened after those around it, so the order of ids is the order of nesting.
        let mut varies: SmallVec<[ScopeId; 4]> =
            args.iter().flat_map(|&arg| self.value(arg).varies.iter().copied()).collect();
        if let Op::Slice(scope) | Op::Carried(scope, _) = op {
            let own = &mut self.checked.scopes[scope];
            varies.push(scope);
            if op == Op::Slice(scope) { &mut own.slices } else { &mut own.carried }.push(id);
        } else if let Op::Map(scope) | Op::Loop(scope) = op {
            varies.retain(|&mut other| other != scope);
            self.checked.scopes[scope].result.get_or_insert(id);
        }
        varies.sort_unstable();
        varies.dedup();
        self.checked.values.push(Value {
            op,
            args: args.into(),
            element,
            shape,
            varies,
            site: self.site.clone(),
            name: None,
        });
        id
    }

    pub fn typed(
        &mut self,
        op: Op,
        args: &[ValueId],
        kind: Kind,
        dims: Dims<Dim>,
    ) -> Result<Typed> {
        if dims.len() > MAX_RANK {
            let predicate = format!("gives {} dimensions, and the limit is {MAX_RANK}", dims.len());
            return Err(self.site.error(Code::Limit, predicate, "here"));
        }
        let id = self.add(op, args, kind.element, dims.iter().map(|dim| dim.size).collect());
        Ok(Typed { id, dims, kind, span: None })
    }

    /// `op` on `target`, with the same elements under the stack `dims`.
    pub fn view(&mut self, op: Op, target: &Typed, dims: Dims<Dim>) -> Result<Typed> {
        self.typed(op, &[target.id], target.kind, dims)
    }

    pub fn constant(&mut self, value: impl Into<Scalar>, weak: bool) -> Typed {
        let value = value.into();
        let id = self.add(Op::Constant(value), &[], value.element(), Dims::new());
        Typed { id, dims: Dims::new(), kind: Kind { element: value.element(), weak }, span: None }
    }

    pub fn constant_of(&self, id: ValueId) -> Option<Scalar> {
        match self.value(id).op {
            Op::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// `operation` on arguments whose types suit it and whose shapes are bottoms of `shape`.
    pub fn elementwise(
        &mut self,
        operation: Operation,
        args: &[ValueId],
        shape: Dims<Size>,
    ) -> Result<ValueId> {
        if let Some(values) =
            args.iter().map(|&arg| self.constant_of(arg)).collect::<Option<SmallVec<[Scalar; 3]>>>()
        {
            let value = self.evaluate(operation, &values)?;
            return Ok(self.constant(value, false).id);
        }
        let element = operation.result(self.value(args[args.len() - 1]).element);
        Ok(self.add(Op::Elementwise(operation), args, element, shape))
    }

    fn evaluate(&self, operation: Operation, values: &[Scalar]) -> Result<Scalar> {
        operation
            .evaluate(self.isa, values)
            .ok_or_else(|| words::fault(&self.site, operation, values))
    }

    /// A dimension that this word makes.
    pub fn dim(&self, size: Size) -> Dim {
        Dim { size, name: None, origin: Some(self.site.span()) }
    }

    /// A size as a weak `i64`.
    pub fn length(&mut self, size: Size) -> Typed {
        match size {
            Size::Known(length) => self.constant(length, true),
            Size::Of(id) => Typed { id, dims: Dims::new(), kind: WEAK_INTEGER, span: None },
        }
    }

    pub fn size_of(&self, id: ValueId) -> Size {
        self.constant_of(id).and_then(|value| value.get()).map_or(Size::Of(id), Size::Known)
    }

    /// An operand that gives a length.
    pub fn size(&mut self, operand: &Typed) -> Result<Size> {
        if operand.rank() > 0 || !operand.element().is_integer() {
            let help = operand.element().is_float().then(|| "cast it with `:i64`".into());
            return Err(self
                .refuse(Code::Length, "needs a length, which is an integer scalar", operand)
                .maybe_help(help));
        }
        let operand = self.convert(operand, ElementType::I64)?;
        self.require_uniform(&operand, "a length")?;
        Ok(self.size_of(operand.id))
    }

    /// Refuses what differs between slices or rounds.
    pub fn require_uniform(&self, operand: &Typed, what: &str) -> Result<()> {
        let scope = self.value(operand.id).scope();
        if scope == ROOT {
            return Ok(());
        }
        let source = if self.checked.scopes[scope].is_map {
            "the slice of a `MAP`"
        } else {
            "the round of a loop"
        };
        Err(self
            .refuse(Code::Ragged, format!("cannot take {what} that depends on {source}"), operand)
            .help(
                "arrays are never ragged: compute it outside, or keep the shape and use `:select`",
            ))
    }

    pub fn size_op(&mut self, operation: Binary, a: Size, b: Size) -> Result<Size> {
        Ok(match (operation, a, b) {
            (_, Size::Known(a), Size::Known(b)) => Size::Known(
                self.evaluate(Operation::Binary(operation), &[a.into(), b.into()])?
                    .get()
                    .expect("an i64"),
            ),
            (Binary::Add | Binary::Sub, _, Size::Known(0))
            | (Binary::Mul | Binary::Quotient, _, Size::Known(1)) => a,
            (Binary::Minimum | Binary::Maximum, ..) if a == b => a,
            _ => {
                let args = [self.length(a).id, self.length(b).id];
                Size::Of(self.elementwise(Operation::Binary(operation), &args, Dims::new())?)
            }
        })
    }

    /// Demands `left relation right`, now if both are known and otherwise when they are.
    pub fn require(
        &mut self,
        (left, relation, right): (Size, Binary, Size),
        requirement: Requirement,
        shown: &[Size],
        target: &Typed,
    ) -> Result<()> {
        let holds = match (left, right) {
            (Size::Known(a), Size::Known(b)) => {
                Some(if relation == Binary::Eq { a == b } else { a <= b })
            }
            _ => (left == right).then_some(true),
        };
        if let Some(holds) = holds {
            let text = |size: &Size| {
                if let Size::Known(length) = size { length.to_string() } else { "any".into() }
            };
            let error = || {
                requirement.error(
                    &self.site,
                    shown.iter().map(text),
                    format!("the target is {target}"),
                )
            };
            return holds.then_some(()).ok_or_else(error);
        }
        let sides = [self.length(left).id, self.length(right).id];
        let mut args = vec![self.elementwise(Operation::Binary(relation), &sides, Dims::new())?];
        args.extend(shown.iter().map(|&size| self.length(size).id));
        self.add(Op::Require(requirement), &args, ElementType::Bool, Dims::new());
        Ok(())
    }

    /// Makes the dimensions of `value` from `first` on match `dims`, which do not clash with them.
    /// Each side takes the names that only the other has.
    pub fn conform(&mut self, value: &Typed, first: usize, dims: &mut [Dim]) -> Result<Typed> {
        let mut conformed = value.clone();
        let mut is_changed = false;
        for (own, wanted) in conformed.dims[first..].iter_mut().zip(dims) {
            if own.size != wanted.size {
                let requirement = Requirement {
                    code: Code::Shape,
                    complaint: "cannot match a length of {} with one of {}",
                };
                self.require(
                    (wanted.size, Binary::Eq, own.size),
                    requirement,
                    &[wanted.size, own.size],
                    value,
                )?;
                (own.size, is_changed) = (wanted.size, true);
            }
            wanted.name = wanted.name.take().or(own.name.take());
            own.name.clone_from(&wanted.name);
        }
        if is_changed {
            conformed.id = self.view(Op::Coerce, value, conformed.dims.clone())?.id;
        }
        Ok(conformed)
    }

    /// An error in this word, which shows the type of `value`.
    pub fn refuse(&self, code: Code, predicate: impl std::fmt::Display, value: &Typed) -> Error {
        match value.span {
            Some(span) => self
                .site
                .error(code, predicate, "in this word")
                .label(span, format!("this is {value}")),
            None => self.site.error(code, predicate, format!("the target is {value}")),
        }
    }

    /// An error for two values whose dimensions `clash`.
    pub fn mismatch(
        &self,
        predicate: impl std::fmt::Display,
        (a, b): (&Typed, &Typed),
        clash: [&Dim; 2],
        remark: &str,
    ) -> Error {
        let mut error = match (a.span, b.span) {
            (None, None) => {
                self.site.error(Code::Shape, predicate, format!("this meets {a} and {b}"))
            }
            _ => self.refuse(Code::Shape, predicate, a),
        };
        if let Some(span) = b.span {
            error = error.label(span, format!("this is {b}{remark}"));
        }
        for dim in clash {
            let is_free = |origin: &crate::diagnostic::Span| {
                error.diagnostics()[0]
                    .labels
                    .iter()
                    .all(|label| label.span.end <= origin.start || origin.end <= label.span.start)
            };
            if let Some(origin) = dim.origin.filter(is_free) {
                error = error.label(origin, format!("{:#} comes from here", dim.written()));
            }
        }
        error
    }

    /// The top `N` dimensions.
    pub fn top<const N: usize>(&self, target: &Typed) -> Result<[Dim; N]> {
        self.require_rank(target, N)?;
        Ok(std::array::from_fn(|k| target.dims[k].clone()))
    }

    pub fn require_rank(&self, target: &Typed, rank: usize) -> Result<()> {
        if target.rank() >= rank {
            return Ok(());
        }
        let predicate = format!(
            "needs {} on the stack, and there {}",
            count(rank, "dimension"),
            match target.rank() {
                0 => "are none".into(),
                1 => "is 1".into(),
                rank => format!("are {rank}"),
            }
        );
        let in_map =
            self.value(target.id).varies.iter().any(|&scope| self.checked.scopes[scope].is_map);
        let help =
            in_map.then(|| "each open `MAP` holds one dimension, and `RET` gives it back".into());
        Err(self.refuse(Code::Rank, predicate, target).maybe_help(help))
    }

    /// Refuses a rank above `rank`, and shows the `MAP`s to write.
    pub fn require_at_most(&self, value: &Typed, rank: usize, what: &str) -> Result<()> {
        let extra = value.rank().saturating_sub(rank);
        if extra == 0 {
            return Ok(());
        }
        let help = match value.span {
            None => format!(
                "to apply it to each slice, write `{}{}{}`",
                "MAP ".repeat(extra),
                self.site.word(),
                " RET".repeat(extra)
            ),
            Some(_) => {
                "to step through an operand as well, name it and write `MAP(name) … RET`".into()
            }
        };
        Err(self
            .refuse(Code::Rank, format!("takes {what}, not {}", value.shape_text()), value)
            .help(help))
    }
}
