//! Answers the questions that a schedule asks of values.

use super::{Datum, Frame, Run};
use crate::array::Array;
use crate::diagnostic::Result;
use crate::schedule::{Answer, Lines, Question};

impl Run<'_, '_> {
    pub(super) fn answer(&mut self, question: &Question, frame: &Frame) -> Result<Answer> {
        Ok(match *question {
            Question::Scalar(register) => {
                Answer::Scalar(frame.array(register).first().expect("a scalar has an element"))
            }
            Question::Length(register) => Answer::Count(frame.array(register).len()),
            Question::Bits(register) => Answer::Count(bits(frame.array(register))),
            Question::IsMonotonic(register) => {
                let positions = frame.array(register).values::<i64>();
                Answer::Flag(positions.is_sorted() || positions.iter().rev().is_sorted())
            }
            Question::Pattern(register) => {
                Answer::Pattern(frame.maybe_pattern(register).map(super::patterns::size_of_pattern))
            }
            Question::Lines(register) => {
                let mut lines = Lines { shortest: usize::MAX, longest: 0, sum_of_squares: 0.0 };
                for (_, entries) in frame.pattern(register).spans() {
                    lines.shortest = lines.shortest.min(entries.len());
                    lines.longest = lines.longest.max(entries.len());
                    lines.sum_of_squares += (entries.len() as f64).powi(2);
                }
                Answer::Lines(lines)
            }
            Question::WasSorted(register) => Answer::Flag(matches!(
                frame.get(register),
                Some(Datum::Stream { is_sorted: true, .. })
            )),
            Question::Grain { sink, element, ref shape } => {
                Answer::Grain(self.sink(sink).begin(element, shape)?)
            }
        })
    }
}

/// The least `k` for which every integer of `array` lies within `±2^k`.
fn bits(array: &Array) -> usize {
    let (low, high): (i128, i128) = for_types!(array.element(), T => {
        let (low, high) = array.values::<T>().iter().fold((0, 0), |(low, high): (T, T), &value| (low.min(value), high.max(value)));
        (low.into(), high.into())
    }, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);
    (high.max(-low) as u128).next_power_of_two().ilog2() as usize
}
