//! The registers of one running schedule.

use std::sync::Arc;

use crate::array::{Array, Source};
use crate::ops::{Part, Register};
use crate::schedule::Held;
use crate::sparse::{Coo, Pattern, TripletStream};
use crate::value::Value;

/// What a register holds. The compiler knows which kind each is, so asking for another is a mistake of its own.
#[derive(Clone)]
pub enum Datum {
    /// Row-major.
    Array(Array),
    Pattern(Box<Pattern>),
    File(Arc<dyn Source>),
    Stream {
        stream: TripletStream,
        /// Whether no pass has found it out of order.
        is_sorted: bool,
    },
}

#[derive(Default)]
pub struct Frame(Vec<Option<Datum>>);

impl FromIterator<Option<Datum>> for Frame {
    fn from_iter<I: IntoIterator<Item = Option<Datum>>>(registers: I) -> Self {
        Self(registers.into_iter().collect())
    }
}

impl Frame {
    /// A frame whose first registers are copies of these.
    pub fn capture(&self, registers: &[Register]) -> Self {
        registers.iter().map(|&register| self.get(register).cloned()).collect()
    }

    pub fn get(&self, register: Register) -> Option<&Datum> {
        self.0.get(register)?.as_ref()
    }

    pub fn put(&mut self, register: Register, datum: Option<Datum>) {
        if self.0.len() <= register {
            self.0.resize(register + 1, None);
        }
        self.0[register] = datum;
    }

    pub fn put_array(&mut self, register: Register, array: Array) {
        self.put(register, Some(Datum::Array(array)));
    }

    pub fn put_pattern(&mut self, register: Register, pattern: Option<Pattern>) {
        self.put(register, pattern.map(|pattern| Datum::Pattern(pattern.into())));
    }

    /// Puts a dense array, with no pattern, or a sparse matrix.
    pub fn put_value(&mut self, into: Held, (array, pattern): (Array, Option<Pattern>)) {
        self.put_array(into.array, array);
        into.pattern
            .into_iter()
            .zip([pattern])
            .for_each(|(register, pattern)| self.put_pattern(register, pattern));
    }

    pub fn array(&self, register: Register) -> &Array {
        let Some(Datum::Array(array)) = self.get(register) else {
            unreachable!("x{register} is no array")
        };
        array
    }

    pub fn part(&self, register: Register, part: Part) -> &Array {
        match part {
            Part::Whole => self.array(register),
            Part::Offsets => &self.pattern(register).offsets,
            Part::Columns => &self.pattern(register).columns,
        }
    }

    pub fn maybe_pattern(&self, register: Register) -> Option<&Pattern> {
        if let Datum::Pattern(pattern) = self.get(register)? { Some(pattern) } else { None }
    }

    pub fn pattern(&self, register: Register) -> &Pattern {
        self.maybe_pattern(register).unwrap_or_else(|| unreachable!("x{register} is no pattern"))
    }

    pub fn file(&self, register: Register) -> &Arc<dyn Source> {
        let Some(Datum::File(file)) = self.get(register) else {
            unreachable!("x{register} is no file")
        };
        file
    }

    pub fn stream(&self, register: Register) -> &TripletStream {
        let Some(Datum::Stream { stream, .. }) = self.get(register) else {
            unreachable!("x{register} is no stream")
        };
        stream
    }

    /// An array, and its pattern if it has one.
    pub fn parts(&self, held: Held) -> (Array, Option<Pattern>) {
        (
            self.array(held.array).clone(),
            held.pattern.and_then(|register| self.maybe_pattern(register)).cloned(),
        )
    }

    pub fn value(&self, held: Held) -> Value {
        match self.parts(held) {
            (values, Some(pattern)) => Value::Sparse(Coo { pattern, values }),
            (array, None) => Value::Dense(array),
        }
    }
}
