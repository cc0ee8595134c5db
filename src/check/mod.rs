//! Follows the dimension stack, names and element types through the tree.
//!
//! The result is a list of typed values in which every cast and every length is explicit, and a guard
//! stands for each rule that must wait for the data. Both back ends consume it, so the shape rules
//! exist only here.

mod along;
mod builder;
mod elementwise;
mod inputs;
mod loops;
mod maps;
mod matrix;
mod names;
mod rules;
mod shape;
mod statistics;
mod typed;
mod walk;

use smallvec::SmallVec;

pub use inputs::Lengths;
pub use walk::{TraceStep, check};

use crate::array::{Array, Dims};
use crate::diagnostic::{Code, Error, Site};
use crate::kernels::{ElementType, Operation, Reducer, Scalar};
use crate::ops::Reduction;
use crate::syntax::{Name, Type};

/// A position in [`Checked::values`].
pub type ValueId = usize;
/// A position in [`Checked::scopes`].
pub type ScopeId = usize;

/// The scope of the program itself.
pub const ROOT: ScopeId = 0;

/// A program whose types hold. Each value comes after its arguments.
#[derive(Default)]
pub struct Checked {
    pub values: Vec<Value>,
    pub scopes: Vec<Scope>,
    /// The array literals.
    pub literals: Vec<Array>,
    /// In the order of the declarations, with each one's position among those supplied.
    pub inputs: Vec<(Name, usize, ValueId)>,
    pub outputs: Vec<Output>,
}

impl Checked {
    /// The scalars that give `id` its lengths.
    pub fn sizes(&self, id: ValueId) -> impl Iterator<Item = ValueId> {
        let value = &self.values[id];
        let more = match value.op {
            Op::Range { start, step } => [start, step],
            Op::Slice(scope) | Op::Carried(scope, _) | Op::Loop(scope) => {
                [self.scopes[scope].length; 2]
            }
            _ => [Size::Known(0); 2],
        };
        let sizes = value.shape.iter().copied().chain(more).filter_map(|size| match size {
            Size::Of(id) => Some(id),
            Size::Known(_) => None,
        });
        // An input's sizes are taken from it, and so come after it.
        sizes.filter(move |&size| size < id)
    }

    /// The values that `id` is computed from, its sizes included.
    pub fn needs(&self, id: ValueId) -> impl Iterator<Item = ValueId> {
        let value = &self.values[id];
        let carried =
            if let Op::Loop(scope) = value.op { &self.scopes[scope].carried[..] } else { &[] };
        value.args.iter().chain(carried).copied().chain(self.sizes(id))
    }

    /// How often each value is needed by a result or a guard, or by a value that is.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        self.outputs.iter().for_each(|output| uses[output.value] += 1);
        for id in (0..self.values.len()).rev() {
            uses[id] += usize::from(matches!(self.values[id].op, Op::Require(_)));
            if uses[id] > 0 {
                self.needs(id).for_each(|needed| uses[needed] += 1);
            }
        }
        uses
    }
}

pub struct Output {
    pub name: Option<Name>,
    pub value: ValueId,
    pub declared: Type,
}

/// The length of a dimension. Equal sizes are equal lengths, and a guard covers the other cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Known(i64),
    /// An `i64` scalar in the root scope.
    Of(ValueId),
}

pub struct Value {
    pub op: Op,
    pub args: SmallVec<[ValueId; 3]>,
    pub element: ElementType,
    pub shape: Dims<Size>,
    /// The open scopes whose slice or round it depends on, outermost first. It is computed in the last
    /// of them, which hoists it as far as it can go.
    pub varies: SmallVec<[ScopeId; 4]>,
    pub site: Site,
    /// The first name that the program gave it.
    pub name: Option<Name>,
}

impl Value {
    pub fn known_shape(&self) -> Option<Vec<usize>> {
        self.shape
            .iter()
            .map(|size| if let Size::Known(length) = *size { Some(length as usize) } else { None })
            .collect()
    }

    pub fn scope(&self) -> ScopeId {
        self.varies.last().copied().unwrap_or(ROOT)
    }
}

/// The body of a `MAP` or of a loop.
pub struct Scope {
    pub is_map: bool,
    /// The number of slices or rounds.
    pub length: Size,
    /// Its [`Op::Slice`] values.
    pub slices: Vec<ValueId>,
    /// A loop's [`Op::Carried`] values, and what each becomes in the next round.
    pub carried: Vec<ValueId>,
    pub next: Vec<ValueId>,
    /// The values of which a loop keeps every round's.
    pub collected: Vec<ValueId>,
    pub until: Option<ValueId>,
    /// Whether the slices of a `MAP` around the loop may stop in different rounds.
    pub stops_apart: bool,
    /// The [`Op::Loop`] or the first [`Op::Map`] that closed it.
    pub result: Option<ValueId>,
}

/// What a value is. Operations act on the top of their first argument, and a value's own shape says
/// the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(usize),
    /// A length of the argument, which is an input.
    Dimension(usize),
    Constant(Scalar),
    Literal(usize),
    /// Fails unless the first argument is true. The others fill the gaps in the message.
    Require(Requirement),

    /// The slice of the argument that a `MAP` or a loop is at.
    Slice(ScopeId),
    /// The first argument, for every slice. The others are the arrays that are stepped through. All that close one
    /// scope follow each other.
    Map(ScopeId),
    /// The argument in the first round, and then what the round before left.
    Carried(ScopeId, usize),
    /// Runs the scope. Its results follow it directly, in the order below.
    Loop(ScopeId),
    /// What a carried value is after the last round.
    Final(usize),
    /// How many rounds ran. Only a loop that collects and has an `UNTIL` gives this.
    Rounds,
    /// A collected value of every round that ran.
    Collected(usize),

    /// The argument under other sizes, which a guard has shown to be the same lengths.
    Coerce,
    Permute(Dims<usize>),
    Reverse,
    Range {
        start: Size,
        step: Size,
    },
    Flatten,
    Split,
    Windows,
    Repeat,
    Diagonal,
    Iota,
    /// The second argument holds positions that are in range.
    Gather,
    /// The second argument is one position that is in range, or a vector of them. The third has a slice for each.
    Put,
    Concat,
    /// The positions at which a vector of `bool` is true.
    Positions,

    /// A shorter argument lines up with the bottom of the result.
    Elementwise(Operation),
    Reduce(Reduction),
    /// An `i64` that overflows is a fault.
    Scan(Reducer),
    Sort,
    ArgSort,
    /// The second argument holds labels that are in range.
    SumBy,

    /// `epsilon` names the type whose rounding the matrix has been through.
    Eigen {
        vectors: bool,
        epsilon: ElementType,
    },
    Solve,
    Sparse,
    Dense,
    /// The identity matrix. The argument gives only its shape and its storage.
    Identity,
    Closure,
    BooleanProduct,
}

/// A rule about lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub code: Code,
    /// What is said of the word when the rule is broken, with `{}` for each length.
    pub complaint: &'static str,
}

impl Requirement {
    pub fn error(
        self,
        site: &Site,
        lengths: impl IntoIterator<Item = impl ToString>,
        remark: impl Into<String>,
    ) -> Error {
        let lengths = lengths.into_iter().map(|length| length.to_string());
        site.error(
            self.code,
            lengths.fold(self.complaint.to_owned(), |text, length| text.replacen("{}", &length, 1)),
            remark,
        )
    }
}
