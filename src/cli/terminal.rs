//! Talking to the person at the terminal.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};

use crate::Outcome;

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let is_set = |name: &str, refuses: fn(&std::ffi::OsStr) -> bool| {
        std::env::var_os(name).is_some_and(|value| refuses(&value))
    };
    stream.is_terminal()
        && !is_set("NO_COLOR", |value| !value.is_empty())
        && !is_set("TERM", |value| value == "dumb")
}

/// Writes to standard output. Unlike `print!`, it survives a closed pipe.
pub fn print(text: impl Display) -> Outcome {
    let mut out = stdout().lock();
    write!(out, "{text}")?;
    Ok(out.flush()?)
}

/// One line on standard error.
pub fn note(text: impl Display) {
    // A note that cannot be shown must not stop the work.
    let _ = writeln!(stderr(), "note: {text}");
}

/// Rows of cells as left-aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|k| {
        rows.iter().map(|row| row[k].chars().count()).max().unwrap_or(0).min(u16::MAX.into())
    });
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
