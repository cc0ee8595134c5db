//! Reading and writing lines of numbers on all threads.

use std::fmt::{self, Write as _};
use std::io::Write;
use std::ops::Range;

use super::malformed;
use super::origin::locate;
use crate::array::Array;
use crate::diagnostic::{Error, Result};
use crate::kernels::{ElementType, Isa, Threads};
use crate::sparse::Coo;
use crate::syntax::number;

/// The bytes of text that one task takes, about.
const PIECE: usize = 1 << 19;

/// The lines of `text[range]`, without their ends.
pub fn lines(text: &[u8], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let rest = text.get(start..range.end).filter(|rest| !rest.is_empty())?;
        let line = start..start + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        start = line.end + 1;
        Some(line)
    })
}

/// The character that ends each line: a line feed, or in a text that has none a carriage return.
pub fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

/// Where the first blank line starts that lies wholly within `text[range]`, after the line that the range starts in.
pub fn blank_line(text: &str, range: Range<usize>) -> Option<usize> {
    let part = &text.as_bytes()[range.clone()];
    let end = if memchr::memchr(b'\n', part).is_some() { b'\n' } else { b'\r' };
    let mut starts = memchr::memchr_iter(end, part).map(|position| position + 1);
    let is_blank = |&start: &usize| {
        part[start..].iter().find(|&&byte| byte == end || !byte.is_ascii_whitespace()) == Some(&end)
    };
    starts.find(is_blank).map(|start| range.start + start)
}

/// The number of lines that are not empty, unless one starts with a space, a quote, `#` or `%`.
pub fn count_plain(text: &[u8]) -> Option<usize> {
    const LANES: usize = 64;
    let is_end = |byte: u8| (byte == b'\n') | (byte == b'\r');
    let (&first, rest) = text.split_first()?;
    let (mut count, mut is_odd) = (usize::from(!is_end(first)), !is_end(first) && first <= b'%');
    Isa::best().vectorize(
        #[inline(always)]
        || {
            // A count of one byte for each lane keeps the whole width of a vector busy.
            for (before, bytes) in text.chunks(255 * LANES).zip(rest.chunks(255 * LANES)) {
                let (mut counts, mut odd) = ([0u8; LANES], [0u8; LANES]);
                let mut look = |lane: usize, before: u8, byte: u8| {
                    let starts = is_end(before) & !is_end(byte);
                    counts[lane] += u8::from(starts);
                    odd[lane] |= u8::from(starts & (byte <= b'%'));
                };
                let (whole, tail) = bytes.as_chunks::<LANES>();
                for (before, bytes) in before.as_chunks::<LANES>().0.iter().zip(whole) {
                    (0..LANES).for_each(|lane| look(lane, before[lane], bytes[lane]));
                }
                let before = &before[whole.len() * LANES..];
                (0..tail.len()).for_each(|lane| look(lane, before[lane], tail[lane]));
                count += counts.iter().map(|&count| usize::from(count)).sum::<usize>();
                is_odd |= odd != [0; LANES];
            }
        },
    );
    (!is_odd).then_some(count)
}

/// `text[start..]` cut at line ends.
pub fn pieces(text: &[u8], mut start: usize) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    while start < text.len() {
        let rest = text.get(start + PIECE..).unwrap_or_default();
        let end = memchr::memchr2(b'\n', b'\r', rest)
            .map_or(text.len(), |newline| start + PIECE + newline + 1);
        pieces.push(std::mem::replace(&mut start, end)..end);
    }
    pieces
}

pub fn error_at(text: &[u8], position: usize, message: impl fmt::Display) -> Error {
    malformed(format!("line {}: {message}", locate(text, position).0))
}

/// Reads a whole word into `slot`, if it is a number that `element` holds.
pub fn read_word(word: &[u8], element: ElementType, slot: &mut [u8]) -> bool {
    number::parse(word, element).map(|scalar| slot.copy_from_slice(scalar.bytes())).is_some()
}

/// Writes what `piece` makes of each range of `0..count`, in order, though on all threads.
pub fn write_pieces(
    out: &mut dyn Write,
    count: usize,
    per_piece: usize,
    threads: Threads,
    piece: impl Fn(&mut String, Range<usize>) -> fmt::Result + Sync,
) -> Result<()> {
    let mut texts = vec![String::new(); if count > per_piece { 8 * threads.count() } else { 1 }];
    for first in (0..count.max(1)).step_by(per_piece * texts.len()) {
        texts.iter_mut().for_each(String::clear);
        threads.each((first..count.max(1)).step_by(per_piece).zip(&mut texts), |(start, text)| {
            piece(text, start..count.min(start + per_piece)).expect("a string takes any text");
        });
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}

/// A line for each entry: its row and column, from 1, and its row of `values`.
pub fn write_entries(
    out: &mut dyn Write,
    matrix: &Coo,
    values: &Array,
    separator: char,
    threads: Threads,
) -> Result<()> {
    let (pattern, width) = (&matrix.pattern, values.len() / matrix.nnz().max(1));
    let offsets = pattern.offsets.values::<i64>();
    write_pieces(out, matrix.nnz(), 1 << 13, threads, |text, entries| {
        let mut line = offsets.partition_point(|&offset| offset <= entries.start as i64) - 1;
        for entry in entries {
            line +=
                offsets[line + 1..].iter().take_while(|&&offset| offset <= entry as i64).count();
            text.push_str(itoa::Buffer::new().format(pattern.row(line) + 1));
            text.push(separator);
            text.push_str(itoa::Buffer::new().format(pattern.column(entry) + 1));
            for k in 0..width {
                text.push(separator);
                write_number(text, values, entry * width + k)?;
            }
            text.push('\n');
        }
        Ok(())
    })
}

/// A line for each `width` elements of a row-major array.
pub fn write_rows(
    out: &mut dyn Write,
    array: &Array,
    width: usize,
    separator: char,
    threads: Threads,
) -> Result<()> {
    write_pieces(out, array.len(), 1 << 14, threads, |text, elements| {
        for k in elements {
            write_number(text, array, k)?;
            text.push(if (k + 1) % width == 0 { '\n' } else { separator });
        }
        Ok(())
    })
}

/// Element `k` of a row-major array. A complex number ends in `j`, the only unit that NumPy reads.
fn write_number(text: &mut String, array: &Array, k: usize) -> fmt::Result {
    write!(text, "{}", array.scalar_at(array.layout().offset() + k))?;
    if array.element().is_complex() {
        text.replace_range(text.len() - 1.., "j");
    }
    Ok(())
}
