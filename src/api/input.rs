//! What a program can be given.

use crate::array::{Array, Proxy, SyncedArray};
use crate::diagnostic::{Code, Error, Result, SourceText, excerpt};
use crate::kernels::{Element, ElementType};
use crate::sparse::{Coo, Csr, TripletStream};
use crate::syntax::{Literal, Type};
use crate::value::Value;

/// One input: a value, or only its type where no data is needed.
#[derive(Clone, Debug)]
pub struct Input(Kind);

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each input")]
enum Kind {
    Value { value: Value, weak: bool },
    Synced(SyncedArray),
    Type(Type),
}

impl Input {
    /// The input that a literal such as `[[1, 2], [3, 4]]` or `0.5` spells. Without a suffix it is weak.
    pub fn literal(text: &str) -> Result<Self> {
        let quote = |error: Error| {
            error.quoting(&SourceText { name: "literal".into(), text: text.into() }.into())
        };
        let Literal { array, weak } =
            Literal::parse_exactly(text.as_bytes(), 0..text.len()).map_err(quote)?;
        Ok(Self(Kind::Value { value: Value::Dense(array), weak }))
    }

    /// The input with its data in memory.
    pub fn load(&self) -> Result<Self> {
        match &self.0 {
            Kind::Value { value, weak } => {
                Ok(Self(Kind::Value { value: value.load()?, weak: *weak }))
            }
            _ => Ok(self.clone()),
        }
    }

    /// The input's type.
    pub fn ty(&self) -> Type {
        match &self.0 {
            Kind::Value { value, weak } => Type { weak: *weak, ..value.ty() },
            Kind::Synced(synced) => Type::new(synced.element(), synced.shape()),
            Kind::Type(only) => only.clone(),
        }
    }

    /// The input's value, unless it is only a type or a [`SyncedArray`].
    pub fn value(&self) -> Option<&Value> {
        match &self.0 {
            Kind::Value { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Whether it has no values, so that it can be checked but not run.
    pub fn is_only_a_type(&self) -> bool {
        matches!(self.0, Kind::Type(_))
    }

    /// The type under which a program that `declared` this one takes it. A synced array has a copy in any.
    pub(super) fn ty_for(&self, declared: impl FnOnce() -> Option<ElementType>) -> Type {
        let own = self.ty();
        if matches!(self.0, Kind::Synced(_)) {
            Type { element: declared().unwrap_or(own.element), ..own }
        } else {
            own
        }
    }

    /// The value for the engine, in the type that it was checked with.
    pub(super) fn resolved(&self, element: ElementType) -> Result<Option<Value>> {
        match &self.0 {
            Kind::Synced(synced) => Ok(Some(synced.get(element)?.into())),
            _ => Ok(self.value().cloned()),
        }
    }

    /// The value for a device.
    pub(super) fn synced(&self) -> Result<Option<SyncedArray>> {
        match &self.0 {
            Kind::Synced(synced) => Ok(Some(synced.clone())),
            _ => self.value().map(|value| value.to_array().map(SyncedArray::new)).transpose(),
        }
    }
}

impl From<&SyncedArray> for Input {
    fn from(synced: &SyncedArray) -> Self {
        Self(Kind::Synced(synced.clone()))
    }
}

/// The error for an input that is needed, and is missing or only a type.
pub(super) fn missing(name: &str) -> Error {
    match excerpt(name) {
        name if name.is_empty() => {
            Error::new(Code::Input, "the input is a type, and running needs values")
        }
        name => Error::new(Code::Input, format!("the input `{name}` has no values"))
            .help(format!("give it a file or a literal: `{name}=…`")),
    }
}

impl From<Type> for Input {
    fn from(only: Type) -> Self {
        Self(Kind::Type(only))
    }
}

/// A scalar.
impl<T: Element> From<T> for Input {
    fn from(scalar: T) -> Self {
        Array::from(scalar).into()
    }
}

impl From<&Self> for Input {
    fn from(input: &Self) -> Self {
        input.clone()
    }
}

macro_rules! from_values {
    ($($stored:ty),*) => {$(
        impl From<$stored> for Input {
            fn from(stored: $stored) -> Self {
                Self(Kind::Value { value: stored.into(), weak: false })
            }
        }

        impl From<&$stored> for Input {
            fn from(shared: &$stored) -> Self {
                shared.clone().into()
            }
        }
    )*};
}

from_values!(Value, Array, Coo, Csr, Proxy, TripletStream);
