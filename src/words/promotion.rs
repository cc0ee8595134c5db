//! The element type of a result.

use crate::kernels::ElementType::{self, *};

/// An element type, and whether it gives way to the floats that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub element: ElementType,
    pub weak: bool,
}

impl Kind {
    pub fn with(self, element: ElementType) -> Self {
        Self { element, ..self }
    }

    /// The type of arithmetic on one value.
    pub fn arithmetic(self) -> Self {
        self.with(if self.element.is_whole() { I64 } else { self.element.computed_as() })
    }

    /// The type of a float word's result.
    pub fn float(self) -> Self {
        if self.element.is_whole() { self.with(F64) } else { self.arithmetic() }
    }

    /// Whether this is a strong float or complex number of double precision, if it is either.
    fn insists_on_double(self) -> Option<bool> {
        (!self.weak && !self.element.is_whole()).then(|| self.element.part() == F64)
    }
}

/// The type of arithmetic on two values.
pub fn arithmetic(a: Kind, b: Kind) -> Kind {
    let double = a.insists_on_double().max(b.insists_on_double()).unwrap_or(true);
    let element = match (a.element.is_complex() || b.element.is_complex(), double) {
        _ if a.element.is_whole() && b.element.is_whole() => I64,
        (true, true) => C128,
        (true, false) => C64,
        (false, true) => F64,
        (false, false) => F32,
    };
    Kind { element, weak: a.weak && b.weak }
}

/// The type in which two values meet when one of them is picked.
pub fn common(a: Kind, b: Kind) -> Kind {
    let integers = a.element.is_integer() && b.element.is_integer();
    let element = match (a.weak, b.weak) {
        _ if a.element == b.element => a.element,
        (true, false) if integers => b.element,
        (false, true) if integers => a.element,
        _ => arithmetic(a, b).element,
    };
    Kind { element, weak: a.weak && b.weak }
}
