//! The one parser for array literals: in programs, in arguments, and in JSON and Futhark files.

use std::ops::Range;

use super::number::{self, Spelling};
use super::{MAX_DEPTH, Type};
use crate::array::{Array, MAX_RANK};
use crate::diagnostic::{Code, Error, Result, count, excerpt};
use crate::kernels::{ElementType, Scalar, Threads};

/// Values per task, when a long literal is converted on several threads.
const PIECE: usize = 1 << 14;

/// An array that was written out.
#[derive(Clone, Debug)]
pub struct Literal {
    pub array: Array,
    /// Whether nothing fixed its type.
    pub weak: bool,
}

impl Literal {
    /// Parses `text[range]`, which holds just one literal.
    pub fn parse_exactly(text: &[u8], range: Range<usize>) -> Result<Self> {
        let text = &text[..range.end];
        let (literal, end) = Self::parse(text, range.start, None, Threads::ONE)?;
        let rest = Self::skip_blanks(text, end);
        if rest < text.len() {
            return Err(mistake(
                "there is more text after the literal",
                rest..text.len(),
                "this is left over",
            ));
        }
        Ok(literal)
    }

    /// Parses the literal that starts at or after `start`, and returns where it ends. Numbers without
    /// a suffix get the type `wanted`, if there is one.
    pub fn parse(
        text: &[u8],
        start: usize,
        wanted: Option<ElementType>,
        threads: Threads,
    ) -> Result<(Self, usize)> {
        let start = Self::skip_blanks(text, start);
        if text[start..].starts_with(b"empty(") {
            return empty(text, start);
        }
        let outline = Outline::of(text, start)?;
        let pieces: Vec<Range<usize>> =
            outline.pieces.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let spellings = threads.map(&pieces, |piece| {
            values(text, piece.clone()).try_fold(None, |so_far, value| {
                let shown = || excerpt(&String::from_utf8_lossy(&text[value.clone()]));
                let spelling = number::spelling(&text[value.clone()]).ok_or_else(|| {
                    mistake(format!("`{}` is not a number", shown()), value.clone(), "here")
                })?;
                agree(so_far, (spelling, value))
            })
        });
        let spelling = spellings.into_iter().try_fold(None, |so_far, piece| match piece? {
            Some(found) => agree(so_far, found),
            None => Ok(so_far),
        })?;
        let spelling = spelling
            .map_or(Spelling { element: ElementType::F64, suffixed: false }, |found| found.0);
        let element = wanted.filter(|_| !spelling.suffixed).unwrap_or(spelling.element);

        let mut array = Array::blank(element, &outline.shape)?;
        let slots = array.storage_mut::<u8>().chunks_mut(PIECE * element.size());
        threads.try_each(
            pieces.into_iter().zip(slots),
            || (),
            |(), (piece, slots)| {
                for (value, slot) in values(text, piece).zip(slots.chunks_mut(element.size())) {
                    let is_kept = |scalar: &Scalar| {
                        !spelling.suffixed || !has_overflowed(&text[value.clone()], *scalar)
                    };
                    let scalar = number::parse(&text[value.clone()], element)
                        .filter(is_kept)
                        .ok_or_else(|| {
                            let shown = excerpt(&String::from_utf8_lossy(&text[value.clone()]));
                            mistake(format!("`{shown}` does not fit in {element}"), value, "here")
                        })?;
                    slot.copy_from_slice(scalar.bytes());
                }
                Ok::<_, Error>(())
            },
        )?;
        let weak = !spelling.suffixed && wanted.is_none() && element != ElementType::U64;
        Ok((Self { array, weak }, outline.end))
    }

    /// Where the literal that starts at `start` ends. Its numbers are not read.
    pub fn end(text: &[u8], start: usize) -> Result<usize> {
        if text[start..].starts_with(b"empty(") {
            empty(text, start).map(|found| found.1)
        } else {
            Outline::of(text, start).map(|outline| outline.end)
        }
    }

    /// The first position from `position` on that is neither white space nor in a comment.
    pub fn skip_blanks(text: &[u8], mut position: usize) -> usize {
        loop {
            match text[position..] {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => position += 1,
                [b'-', b'-', ..] => {
                    position += memchr::memchr2(b'\n', b'\r', &text[position..])
                        .unwrap_or(text.len() - position)
                }
                _ => return position,
            }
        }
    }
}

fn mistake(message: impl Into<String>, place: Range<usize>, remark: impl Into<String>) -> Error {
    Error::new(Code::Literal, message).label(place.into(), remark)
}

/// Whether a number is infinite, though it is not spelled so.
fn has_overflowed(text: &[u8], value: Scalar) -> bool {
    value.number().complex().is_infinite()
        && !text.windows(3).any(|word| word.eq_ignore_ascii_case(b"inf"))
}

/// A spelling, with the place of a value that has it.
type Found = (Spelling, Range<usize>);

fn agree(so_far: Option<Found>, next: Found) -> Result<Option<Found>> {
    let Some(first) = so_far else { return Ok(Some(next)) };
    let element = match (first.0.suffixed, next.0.suffixed) {
        _ if first.0.element == next.0.element => Some(first.0.element),
        _ if first.0.element == ElementType::Bool || next.0.element == ElementType::Bool => None,
        (true, true) => None,
        (true, false) => Some(first.0.element),
        (false, true) => Some(next.0.element),
        (false, false) => number::join(first.0.element, next.0.element),
    };
    match element {
        Some(element) => {
            Ok(Some((Spelling { element, suffixed: first.0.suffixed || next.0.suffixed }, first.1)))
        }
        None => {
            let message = format!("a literal mixes {} with {}", first.0.element, next.0.element);
            Err(mistake(message, next.1, format!("this is {}", next.0.element)))
        }
    }
}

fn value_end(text: &[u8], start: usize) -> usize {
    let ends =
        |k: usize| matches!(text[k], b',' | b'[' | b']' | b' ' | b'\t' | b'\r' | b'\n' | b'}');
    (start + 1..text.len()).find(|&k| ends(k)).unwrap_or(text.len())
}

/// The places of the values in a piece of a literal whose outline is sound.
fn values(text: &[u8], piece: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (text, mut position) = (&text[..piece.end], piece.start);
    std::iter::from_fn(move || {
        loop {
            position = Literal::skip_blanks(text, position);
            if let b',' | b'[' | b']' = text.get(position)? {
                position += 1;
            } else {
                let end = value_end(text, position);
                return Some(std::mem::replace(&mut position, end)..end);
            }
        }
    })
}

/// `empty([0][3]f32)`.
fn empty(text: &[u8], start: usize) -> Result<(Literal, usize)> {
    let end = memchr::memchr(b')', &text[start..]).map_or(text.len(), |close| start + close + 1);
    let inside = text[start + "empty(".len()..end].strip_suffix(b")");
    let array = inside.and_then(|inside| {
        let declared: Type = str::from_utf8(inside).ok()?.trim().parse().ok()?;
        let shape = declared.shape().filter(|shape| shape.contains(&0))?;
        Some(Array::zeros(declared.element, shape))
    });
    let wrong = || {
        mistake("`empty` needs a type with a length of 0", start..end, "here")
            .help("write it like `empty([0][3]f32)`")
    };
    Ok((Literal { array: array.ok_or_else(wrong)??, weak: false }, end))
}

/// A literal's brackets and commas, checked without reading its numbers.
struct Outline {
    shape: Vec<usize>,
    /// Where every [`PIECE`]th value starts, and then the end.
    pieces: Vec<usize>,
    end: usize,
}

impl Outline {
    fn of(text: &[u8], start: usize) -> Result<Self> {
        // For each open list, where it starts and how many items it has.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let (mut lengths, mut rank) = ([None; MAX_RANK], None);
        let (mut pieces, mut value_count) = (Vec::new(), 0);
        let (mut position, mut after_item) = (start, false);
        loop {
            position = Literal::skip_blanks(text, position);
            let mut end = position + 1;
            match (text.get(position), open.last().copied()) {
                (None, Some((list, _))) => {
                    return Err(mistake(
                        "a list is never closed",
                        list..list + 1,
                        "this has no `]`",
                    ));
                }
                (None, None) => {
                    return Err(mistake("there is no value", position..position, "here"));
                }
                (Some(b','), _) if after_item => after_item = false,
                (Some(b']'), Some((list, length))) => {
                    if length == 0 && *rank.get_or_insert(open.len()) != open.len() {
                        return Err(mixed_depths(list..end));
                    }
                    open.pop();
                    let expected = *lengths[open.len()].get_or_insert(length);
                    if length != expected {
                        let remark = format!(
                            "this has {}, and the lists before it have {expected}",
                            count(length, "item")
                        );
                        return Err(mistake("the lists are ragged", list..end, remark));
                    }
                    after_item = true;
                }
                (Some(b',' | b']'), _) => {
                    return Err(mistake("a value is missing", position..end, "before this"));
                }
                _ if after_item => {
                    return Err(mistake(
                        "a comma is missing",
                        position..value_end(text, position),
                        "before this",
                    ));
                }
                (Some(&first), _) => {
                    if let Some((_, length)) = open.last_mut() {
                        *length += 1;
                    }
                    if first == b'[' {
                        if open.len() == MAX_RANK {
                            return Err(too_deep(text, position));
                        }
                        open.push((position, 0));
                    } else {
                        end = value_end(text, position);
                        if *rank.get_or_insert(open.len()) != open.len() {
                            return Err(mixed_depths(position..end));
                        }
                        if value_count % PIECE == 0 {
                            pieces.push(position);
                        }
                        (value_count, after_item) = (value_count + 1, true);
                    }
                }
            }
            position = end;
            if open.is_empty() {
                pieces.push(end);
                return Ok(Self { shape: lengths.into_iter().flatten().collect(), pieces, end });
            }
        }
    }
}

fn mixed_depths(place: Range<usize>) -> Error {
    mistake("the lists are ragged", place, "this is not as deep as the values before it")
}

fn too_deep(text: &[u8], position: usize) -> Error {
    let more = text[position..]
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace())
        .take_while(|&&byte| byte == b'[');
    let depth = MAX_RANK + more.count();
    let message = if depth > MAX_DEPTH {
        format!("brackets are nested {depth} deep, and the limit is {MAX_DEPTH}")
    } else {
        format!("a literal has {depth} dimensions, and the limit is {MAX_RANK}")
    };
    Error::new(Code::Limit, message).label((position..position + 1).into(), "this one is too deep")
}
