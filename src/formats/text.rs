//! Nested lists as text: literals, JSON, and Futhark's values.

use std::io::Write;

use super::lines::write_pieces;
use super::origin::{decode, locate};
use super::{Content, Format, Origin, Request, futhark, malformed};
use crate::array::{Array, Notation, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Threads;
use crate::syntax::{Literal, Type};
use crate::value::{Outputs, Value, is_printable};

/// The elements that one task turns into text.
const PIECE: usize = 1 << 14;

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    let bytes = origin.bytes(request.budget, request.threads)?;
    let has_binary = memchr::memmem::find(bytes.bytes(), futhark::MARK).is_some();
    let decoded = (!has_binary).then(|| decode(bytes.bytes()));
    let text = decoded.as_ref().map_or(bytes.bytes(), |text| text.as_bytes());
    let array = members(text).and_then(|members| {
        let names: Vec<&str> = members.iter().map(|member| &*member.0).collect();
        // Stray text beside one array is not a second one.
        let chosen = request.choose(&names).map_err(|several| {
            members
                .iter()
                .find_map(|member| value(text, member.1.clone(), request).err())
                .filter(|_| names[0] == "0")
                .unwrap_or(several)
        })?;
        value(text, members[chosen].1.clone(), request)
    });
    Ok(array.map_err(|error| placed(error, text))?.into())
}

/// Turns an error with a span into one with a line and a column.
fn placed(error: Error, text: &[u8]) -> Error {
    let fault = &error.diagnostics()[0];
    let Some(label) = fault.labels.first() else { return error };
    let (line, column) = locate(text, label.span.start);
    let remark = if label.text == "here" { String::new() } else { format!(" ({})", label.text) };
    let code = if fault.code == Code::Limit { Code::Limit } else { Code::Format };
    Error::new(code, format!("line {line}, column {column}: {}{remark}", fault.message))
        .maybe_help(fault.help.clone())
}

fn mistake(message: &str, position: usize) -> Error {
    malformed(message).label((position..position).into(), "here")
}

/// A value that has been found: where it starts, or the array if finding its end took reading it.
type Found = Result<Array, usize>;

/// The values in a JSON object, or one after another, each with its key, its name or its number.
fn members(text: &[u8]) -> Result<Vec<(String, Found)>> {
    let mut position = Literal::skip_blanks(text, 0);
    if text.get(position) == Some(&b'{') {
        return object(text, position + 1);
    }
    let mut members = Vec::new();
    while position < text.len() {
        let word = text[position..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count();
        let mut name = members.len().to_string();
        if word > 0 && text[position + word..].starts_with(b" = ") {
            (name, position) = (
                String::from_utf8_lossy(&text[position..position + word]).into(),
                position + word + 3,
            );
        }
        let (found, end) = match text[position..].starts_with(futhark::MARK) {
            true => futhark::parse(&text[position..])
                .map(|(array, length)| (Ok(array), position + length))?,
            false if text[position..].starts_with(b"\"empty(") => {
                (Err(position), Literal::end(text, position + 1)? + 1)
            }
            // A comment or a fence that is not ours is named before whatever follows it is misread.
            false if b"/#`".contains(&text[position]) => {
                return Err(mistake("this is no value, and a comment starts with `--`", position));
            }
            false => (Err(position), Literal::end(text, position)?),
        };
        members.push((name, found));
        position = Literal::skip_blanks(text, end.min(text.len()));
    }
    Ok(members)
}

fn object(text: &[u8], mut position: usize) -> Result<Vec<(String, Found)>> {
    let json = |position: usize| {
        let mut values = serde_json::Deserializer::from_slice(&text[position..])
            .into_iter::<serde_json::Value>();
        values.next().and_then(Result::ok).map(|value| (value, position + values.byte_offset()))
    };
    let mut members = Vec::new();
    loop {
        position = Literal::skip_blanks(text, position);
        if text.get(position) == Some(&b'}') {
            let rest = Literal::skip_blanks(text, position + 1);
            return if rest < text.len() {
                Err(mistake("there is more text after the object", rest))
            } else {
                Ok(members)
            };
        }
        let Some((serde_json::Value::String(key), end)) = json(position) else {
            return Err(mistake("a key is missing", position));
        };
        let colon = Literal::skip_blanks(text, end);
        if text.get(colon) != Some(&b':') {
            return Err(mistake("a colon is missing", colon));
        }
        let start = Literal::skip_blanks(text, colon + 1);
        // Strings and objects beside the arrays, such as a title, are passed over.
        let is_array =
            !matches!(text.get(start), Some(b'"' | b'{')) || text[start..].starts_with(b"\"empty(");
        let end = match text.get(start) {
            Some(b'"' | b'{') => json(start)
                .map(|found| found.1)
                .ok_or_else(|| mistake("this is not valid JSON", start))?,
            _ => Literal::end(text, start)
                .or_else(|error| json(start).map(|found| found.1).ok_or(error))?,
        };
        if members.iter().any(|(other, _)| *other == key) {
            return Err(mistake("this key stands twice", position));
        }
        members.extend(is_array.then_some((key, Err(start))));
        position = Literal::skip_blanks(text, end);
        position += usize::from(text.get(position) == Some(&b','));
    }
}

fn value(text: &[u8], found: Found, request: &Request) -> Result<Array> {
    let array = found.or_else(|start| {
        let start = start + usize::from(text[start..].starts_with(b"\"empty("));
        Literal::parse(text, start, request.element(), request.threads)
            .map(|(literal, _)| literal.array)
    })?;
    match (&request.declared, array.shape()) {
        // Complex numbers are written as pairs.
        (Some(Type { dimensions, element, .. }), [shape @ .., 2])
            if element.is_complex() && dimensions.len() == shape.len() =>
        {
            let parts = if array.element().is_complex() {
                array.as_pairs()?.project(array.rank(), 0)?.to_row_major()?
            } else {
                array.clone()
            };
            parts.converted(element.part())?.reinterpreted(*element, shape)
        }
        // `[]` says nothing of the dimensions below it.
        (Some(declared), shape) if array.is_empty() && declared.dimensions.len() > shape.len() => {
            let lower = declared.dimensions[shape.len()..]
                .iter()
                .map(|dimension| dimension.length.unwrap_or(0));
            Array::zeros(array.element(), shape.iter().copied().chain(lower).collect::<Vec<_>>())
        }
        _ => Ok(array),
    }
}

/// A result with its zeros written out, unless there would be too many to print.
pub fn printable(value: &Value) -> Result<Array> {
    match value.load()? {
        Value::Sparse(matrix) if !is_printable(&matrix) => {
            let message = format!(
                "the result is a sparse {} matrix, too large to print with its zeros",
                shape_text(&matrix.shape())
            );
            Err(malformed(message)
                .help("print its entries with `--to mtx`, or save it with `-o FILE.npz`"))
        }
        loaded => loaded.to_array(),
    }
}

pub fn write(
    out: &mut dyn Write,
    format: Format,
    results: &Outputs,
    threads: Threads,
) -> Result<()> {
    let arrays = results.iter().map(|(_, value)| printable(value)).collect::<Result<Vec<_>>>()?;
    let is_object = format == Format::Json
        && (arrays.len() > 1 || results.iter().any(|(name, _)| name.is_some()));
    for (position, ((name, _), array)) in results.iter().zip(&arrays).enumerate() {
        let name = name.map_or(position.to_string(), str::to_owned);
        match format {
            _ if is_object => write!(
                out,
                "{}{}: ",
                if position == 0 { "{" } else { ",\n " },
                serde_json::Value::from(name)
            )?,
            Format::Text if arrays.len() > 1 => write!(out, "{name} = ")?,
            _ => {}
        }
        let (array, notation) = match format {
            Format::Futhark => (array.as_pairs()?, Notation::Futhark),
            Format::Json => (array.as_pairs()?, Notation::Json),
            _ => (array.clone(), Notation::Literal),
        };
        match array.shape() {
            [outer @ .., 0]
                if notation == Notation::Json
                    && !outer.contains(&0)
                    && outer.iter().product::<usize>() <= PIECE =>
            {
                write!(
                    out,
                    "{}",
                    outer.iter().rfold("[]".to_owned(), |inner, &length| format!(
                        "[{}]",
                        vec![inner; length].join(", ")
                    ))
                )?;
            }
            // Empty lists would lose the lengths below them.
            _ if notation == Notation::Json && array.is_empty() => write!(out, "\"{array}\"")?,
            _ => write_pieces(out, array.len(), PIECE, threads, |text, range| {
                array.write_text(text, range, notation)
            })?,
        }
        out.write_all(match (is_object, position + 1 == arrays.len()) {
            (true, true) => b"}\n",
            (true, false) => b"",
            (false, _) => b"\n",
        })?;
    }
    Ok(())
}
