//! A value as the checker sees it: with the names of its dimensions, and whether it is weak.

use std::fmt;

use super::{Size, ValueId};
use crate::array::Dims;
use crate::diagnostic::Span;
use crate::kernels::ElementType;
use crate::syntax::{Dimension, Name, Type};
use crate::words::promotion::Kind;

#[derive(Clone)]
pub struct Typed {
    pub id: ValueId,
    pub dims: Dims<Dim>,
    pub kind: Kind,
    /// The operand that it came from, if it is one.
    pub span: Option<Span>,
}

#[derive(Clone)]
pub struct Dim {
    pub size: Size,
    pub name: Option<Name>,
    /// The declaration or word that made it.
    pub origin: Option<Span>,
}

impl Dim {
    /// Whether it is certain that the two do not match.
    pub fn clashes_with(&self, other: &Self) -> bool {
        matches!((self.size, other.size), (Size::Known(a), Size::Known(b)) if a != b)
            || matches!((&self.name, &other.name), (Some(a), Some(b)) if a != b)
    }

    pub fn written(&self) -> Dimension {
        let length = match self.size {
            Size::Known(length) => usize::try_from(length).ok(),
            Size::Of(_) => None,
        };
        Dimension { name: self.name.clone(), length }
    }
}

impl Typed {
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn element(&self) -> ElementType {
        self.kind.element
    }

    pub fn written(&self) -> Type {
        Type {
            dimensions: self.dims.iter().map(Dim::written).collect(),
            element: self.element(),
            weak: self.kind.weak,
        }
    }

    /// The dimensions alone, as in `[cell][3]`.
    pub fn shape_text(&self) -> String {
        match self.rank() {
            0 => "a scalar".into(),
            _ => self.dims.iter().map(|dim| dim.written().to_string()).collect(),
        }
    }

    /// The stack with its top `count` dimensions replaced by `top`.
    pub fn replacing(&self, count: usize, top: impl IntoIterator<Item = Dim>) -> Dims<Dim> {
        top.into_iter().chain(self.dims[count..].iter().cloned()).collect()
    }

    /// This value, which is weak only if `other` is too.
    pub fn depending_on(mut self, other: &Self) -> Self {
        self.kind.weak &= other.kind.weak;
        self
    }
}

impl fmt::Display for Typed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank() {
            0 => write!(f, "a scalar {}", self.element()),
            _ => write!(f, "{:#}", self.written()),
        }
    }
}
