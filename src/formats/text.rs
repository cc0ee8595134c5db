//! Nested lists as text: literals, JSON, and Futhark's values.

use std::io::Write;

use super::origin::{decode, locate};
use super::{Content, Format, Origin, Request, malformed};
use crate::array::{Array, Notation};
use crate::diagnostic::{Error, Result};
use crate::kernels::Threads;
use crate::syntax::Literal;
use crate::value::Outputs;

/// The elements that one task turns into text.
const PIECE: usize = 1 << 14;

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    let bytes = origin.bytes(request.threads)?;
    let text = decode(bytes.bytes());
    let text = text.as_bytes();
    let wanted = request.declared.as_ref().map(|declared| declared.element);
    let (literal, end) =
        Literal::parse(text, 0, wanted, request.threads).map_err(|error| placed(error, text))?;
    let _ = end;
    Ok(literal.array.into())
}

/// Turns an error with a span into one with a line and a column.
fn placed(error: Error, text: &[u8]) -> Error {
    let fault = &error.diagnostics()[0];
    let Some(label) = fault.labels.first() else { return error };
    let (line, column) = locate(text, label.span.start);
    let remark = if label.text == "here" { String::new() } else { format!(" ({})", label.text) };
    malformed(format!("line {line}, column {column}: {}{remark}", fault.message))
        .maybe_help(fault.help.clone())
}

/// Writes what `piece` makes of each range of `0..count`, in order, though on all threads.
pub fn write_pieces(
    out: &mut dyn Write,
    count: usize,
    per_piece: usize,
    threads: Threads,
    piece: impl Fn(&mut String, std::ops::Range<usize>) -> std::fmt::Result + Sync,
) -> Result<()> {
    let mut texts = vec![String::new(); 8 * threads.count()];
    for first in (0..count.max(1)).step_by(per_piece * texts.len()) {
        texts.iter_mut().for_each(String::clear);
        threads.each((first..count.max(1)).step_by(per_piece).zip(&mut texts), |(start, text)| {
            piece(text, start..count.min(start + per_piece)).expect("a string takes any text");
        });
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}

fn write_array(
    out: &mut dyn Write,
    array: &Array,
    notation: Notation,
    threads: Threads,
) -> Result<()> {
    write_pieces(out, array.len(), PIECE, threads, |text, range| {
        array.write_text(text, range, notation)
    })
}

pub fn write(
    out: &mut dyn Write,
    format: Format,
    results: &Outputs,
    threads: Threads,
) -> Result<()> {
    for (_, value) in results.iter() {
        let notation = match format {
            Format::Futhark => Notation::Futhark,
            Format::Json => Notation::Json,
            _ => Notation::Literal,
        };
        write_array(out, &value.to_array()?, notation, threads)?;
        writeln!(out)?;
    }
    Ok(())
}
