//! Arrays as nested lists in text.

use std::fmt::{self, Write};
use std::ops::Range;

use super::Array;
use crate::kernels::{ElementType, Number, Scalar};

/// How numbers are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// As in a program: `1.5`, `nan`.
    Literal,
    /// As Python writes JSON: `1.5`, `NaN`.
    Json,
    /// With suffixes: `1.5f32`, `f32.nan`.
    Futhark,
}

/// `[2][3]`.
pub fn shape_text(shape: &[usize]) -> String {
    if shape.is_empty() {
        "a scalar".into()
    } else {
        shape.iter().map(|length| format!("[{length}]")).collect()
    }
}

impl Notation {
    pub fn write(self, out: &mut impl Write, scalar: Scalar) -> fmt::Result {
        let element = scalar.element();
        match (self, scalar.number()) {
            (Self::Json, Number::Float(float)) if float.is_nan() => out.write_str("NaN"),
            (Self::Json, Number::Float(f64::INFINITY)) => out.write_str("Infinity"),
            (Self::Json, Number::Float(f64::NEG_INFINITY)) => out.write_str("-Infinity"),
            (Self::Futhark, Number::Float(float)) if float.is_nan() => write!(out, "{element}.nan"),
            (Self::Futhark, Number::Float(f64::INFINITY)) => write!(out, "{element}.inf"),
            (Self::Futhark, Number::Float(f64::NEG_INFINITY)) => write!(out, "-{element}.inf"),
            // Futhark's reader cuts an `f16` towards zero, so the shortest text could read as its neighbour.
            (Self::Futhark, Number::Float(float)) if element == ElementType::F16 => {
                write!(out, "{}{element}", Scalar::from(float))
            }
            (Self::Futhark, _) if element != ElementType::Bool => write!(out, "{scalar}{element}"),
            _ => write!(out, "{scalar}"),
        }
    }
}

impl Array {
    /// Writes the elements `range`, counted in logical order, with the brackets and commas around
    /// them. The pieces for adjacent ranges join up into one literal.
    pub(crate) fn write_text(
        &self,
        out: &mut impl Write,
        range: Range<usize>,
        notation: Notation,
    ) -> fmt::Result {
        if self.is_empty() {
            return write!(out, "empty({}{})", shape_text(self.shape()), self.element());
        }
        let (shape, strides) = (self.shape(), self.layout().strides());
        let mut index = super::region::index_at(shape, range.start);
        for number in range {
            if number > 0 {
                out.write_str(", ")?;
            }
            index.iter().rev().take_while(|&&k| k == 0).try_for_each(|_| out.write_char('['))?;
            let steps = index.iter().zip(strides).map(|(&k, stride)| k as isize * stride);
            notation.write(
                out,
                self.scalar_at(self.layout().offset().wrapping_add_signed(steps.sum())),
            )?;
            for (k, &length) in index.iter_mut().zip(shape).rev() {
                *k += 1;
                if *k < length {
                    break;
                }
                *k = 0;
                out.write_char(']')?;
            }
        }
        Ok(())
    }
}

/// The whole array as one literal, with floats in the shortest form that reads back exactly.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_text(f, 0..self.len(), Notation::Literal)
    }
}
