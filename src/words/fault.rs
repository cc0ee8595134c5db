//! What to say when an elementwise operation fails on a value.

use crate::diagnostic::{Code, Error, Site};
use crate::kernels::{Binary, Operation, Scalar, Unary};

/// The error for `operation` on the values `args`, in the word at `site`.
pub fn fault(site: &Site, operation: Operation, args: &[Scalar]) -> Error {
    let (a, b) = (args[0], args[args.len() - 1]);
    let overflow = |remark: String| {
        site.error(Code::Overflow, "overflows i64", remark)
            .help("cast with `:f64` first, for a rounded result")
    };
    let out_of_range = |what: &str, range: String| {
        site.error(Code::Index, format!("has the {what} {a}, which is out of range"), range)
    };
    match operation {
        Operation::Binary(Binary::Add) => overflow(format!("{a} + {b} does not fit")),
        Operation::Binary(Binary::Sub) => overflow(format!("{a} - {b} does not fit")),
        Operation::Binary(Binary::Mul) => overflow(format!("{a} × {b} does not fit")),
        Operation::Binary(Binary::Unwrapped) => {
            overflow(format!("the exact result is about {:.3e}", b.number().real()))
        }
        Operation::Binary(Binary::RoundWhole) => site
            .error(
                Code::Overflow,
                format!("overflows {}", a.element()),
                format!("{a} rounds to a number that does not fit"),
            )
            .help("cast with `:f64` first, for a rounded result"),
        Operation::Binary(Binary::Index) => {
            out_of_range("index", format!("the dimension has length {b}"))
        }
        Operation::Binary(Binary::Label) => {
            out_of_range("label", format!("labels are at least 0 and below {b}"))
        }
        Operation::Binary(Binary::Mod | Binary::Quotient) => {
            site.error(Code::Domain, "divides an integer by zero", format!("the dividend is {a}"))
        }
        Operation::Unary(Unary::Fraction) => {
            site.error(Code::Domain, "needs a number from 0 to 1", format!("it got {a}"))
        }
        Operation::Cast(to) => {
            let (lowest, highest) = to.range().unwrap_or_default();
            site.error(
                Code::Cast,
                format!("cannot fit {a} in {to}"),
                format!("{to} holds {lowest} to {highest}"),
            )
        }
        Operation::Unary(Unary::Neg | Unary::Abs) => overflow(format!("{a} has no negative")),
        _ => unreachable!("{operation} is never at fault"),
    }
}
