//! Matrix Market: every object, field and symmetry.

use std::io::Write;
use std::ops::Range;

use num_complex::Complex64;

use super::decimal::{integer, read_plain};
use super::lines::{count_plain, error_at, lines, pieces, read_word, write_entries, write_rows};
use super::origin::decode;
use super::{Content, Format, Origin, Request, malformed, recorded_type};
use crate::array::{Array, shape_text};
use crate::diagnostic::{Code, Error, Result, count, excerpt};
use crate::kernels::ElementType::{self, *};
use crate::kernels::{Number, Scalar, Threads};
use crate::sparse::{Position, Triplets, index_type};
use crate::syntax::Type;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

struct Header {
    /// One length for a vector, and two for a matrix.
    lengths: Vec<usize>,
    is_coordinate: bool,
    /// The numbers in each value: none for a pattern, and two for a complex one.
    parts: usize,
    element: ElementType,
    symmetry: Symmetry,
    /// How many lines of data are promised, and where they start.
    entries: u128,
    body: usize,
    /// The shape that dimstack recorded.
    recorded: Option<Vec<usize>>,
}

fn is_data(line: &[u8]) -> bool {
    !matches!(line.trim_ascii_start().first(), None | Some(b'%'))
}

impl Header {
    fn parse(text: &str, request: &Request) -> Result<Self> {
        let bytes = text.as_bytes();
        let mut all =
            lines(bytes, 0..bytes.len()).filter(|line| !text[line.clone()].trim().is_empty());
        let first = all.next().ok_or_else(|| malformed("it is empty"))?;
        let banner = text[first.clone()].to_ascii_lowercase();
        let wrong = |what: &str| {
            error_at(bytes, first.start, format_args!("`{}` {what}", excerpt(&text[first.clone()])))
                .help("the first line reads like `%%MatrixMarket matrix coordinate real general`")
        };
        let words: Vec<&str> =
            banner.trim_start_matches([' ', '\t', '%']).split_whitespace().collect();
        let ["matrixmarket", object, layout, field, ref symmetry @ ..] = words[..] else {
            return Err(wrong("is not a Matrix Market banner"));
        };
        let rank = ["vector", "matrix"]
            .iter()
            .position(|known| *known == object)
            .ok_or_else(|| wrong("names no known object"))?
            + 1;
        let is_coordinate = ["array", "coordinate"]
            .iter()
            .position(|known| *known == layout)
            .ok_or_else(|| wrong("names no known format"))?
            == 1;
        let (parts, mut element) = match field {
            "real" | "double" => (1, F64),
            "integer" => (1, I64),
            "unsigned-integer" => (1, U64),
            "complex" => (2, C128),
            "pattern" if is_coordinate => (0, F64),
            _ => return Err(wrong("names no field that its format has")),
        };
        let symmetry = match symmetry {
            [] | ["general"] => Symmetry::General,
            ["symmetric"] => Symmetry::Symmetric,
            ["skew-symmetric"] => Symmetry::Skew,
            ["hermitian"] => Symmetry::Hermitian,
            _ => return Err(wrong("names no known symmetry")),
        };

        let mut recorded = None;
        let size = all.find(|line| {
            recorded = recorded.take().or_else(|| recorded_type(&text[line.clone()]));
            is_data(&bytes[line.clone()])
        });
        let size = size.ok_or_else(|| malformed("it has no line with the size"))?;
        let numbers: Option<Vec<usize>> = text[size.clone()]
            .split_whitespace()
            .map(|word| word.parse::<i64>().ok()?.try_into().ok())
            .collect();
        let wanted = rank + usize::from(is_coordinate);
        let mut lengths = numbers.filter(|numbers| numbers.len() == wanted).ok_or_else(|| {
            error_at(
                bytes,
                size.start,
                format_args!(
                    "`{}` is not a size, which is {} below 2^63 here",
                    excerpt(&text[size.clone()]),
                    count(wanted, "whole number")
                ),
            )
        })?;
        let (rows, columns) = (lengths[0] as u128, if rank == 2 { lengths[1] as u128 } else { 1 });
        if symmetry != Symmetry::General && rows != columns {
            return Err(error_at(
                bytes,
                size.start,
                format_args!("a matrix with a symmetry is square, and this is [{rows}][{columns}]"),
            ));
        }
        let entries = match symmetry {
            _ if is_coordinate => lengths.pop().unwrap_or(0) as u128,
            Symmetry::General => rows * columns,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
            _ => rows * (rows + 1) / 2,
        };
        element = request
            .element()
            .or(recorded.as_ref().map(|recorded| recorded.element))
            .filter(|wanted| wanted.is_complex() || parts < 2)
            .unwrap_or(element);
        Ok(Self {
            lengths,
            is_coordinate,
            parts,
            element,
            symmetry,
            entries,
            body: size.end,
            recorded: recorded.and_then(|recorded| recorded.shape()),
        })
    }

    fn shape(&self) -> [usize; 2] {
        [self.lengths[0], self.lengths.get(1).copied().unwrap_or(1)]
    }

    /// Reads one line into a slot for its value, and one for each coordinate.
    fn entry(
        &self,
        text: &[u8],
        line: Range<usize>,
        coordinates: [&mut i64; 2],
        value: &mut [u8],
    ) -> Result<()> {
        let mut position = line.start;
        let mut word = |element: ElementType, slot: &mut [u8]| {
            position += text[position..line.end]
                .iter()
                .take_while(|byte| byte.is_ascii_whitespace())
                .count();
            let rest = &text[position..line.end];
            let mut length = read_plain(&text[position..], element, slot);
            if length == 0 || rest.get(length).is_some_and(|byte| !byte.is_ascii_whitespace()) {
                length = rest.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
                if !read_word(&rest[..length], element, slot) {
                    return Err(unreadable(text, line.start, &rest[..length], element));
                }
            }
            position += length;
            Ok(())
        };
        for (axis, coordinate) in coordinates
            .into_iter()
            .enumerate()
            .take(usize::from(self.is_coordinate) * self.lengths.len())
        {
            word(I64, bytemuck::bytes_of_mut(coordinate))?;
            if !(1..=self.lengths[axis] as i64).contains(coordinate) {
                let what = ["row", "column"][axis];
                return Err(error_at(
                    text,
                    line.start,
                    format_args!(
                        "{what} {coordinate} is out of range: the {what}s are 1 to {}",
                        self.lengths[axis]
                    ),
                ));
            }
            *coordinate -= 1;
        }
        match self.parts {
            0 => drop(read_word(b"1", self.element, value)),
            1 => word(self.element, value)?,
            _ => value
                .chunks_mut(self.element.part().size())
                .try_for_each(|part| word(self.element.part(), part))?,
        }
        match text[position..line.end].trim_ascii() {
            [] | [b'%', ..] => Ok(()),
            extra => Err(error_at(
                text,
                line.start,
                format_args!(
                    "`{}` is one number too many",
                    excerpt(&String::from_utf8_lossy(extra))
                ),
            )),
        }
    }

    /// The data lines. Where the format has no coordinates, they are left empty.
    fn entries(&self, text: &[u8], threads: Threads) -> Result<Triplets> {
        let pieces = pieces(text, self.body);
        let counts = threads.map(&pieces, |piece| {
            count_plain(&text[piece.clone()]).unwrap_or_else(|| {
                lines(text, piece.clone()).filter(|line| is_data(&text[line.clone()])).count()
            })
        });
        let total: usize = counts.iter().sum();
        if total as u128 != self.entries {
            let error = error_at(
                text,
                self.body,
                format_args!(
                    "the size promises {}, and the file has {total}",
                    count(self.entries, "entry")
                ),
            );
            return Err(error.maybe_help(
                ((total as u128) < self.entries).then(|| "the file may have been cut short".into()),
            ));
        }
        let placed = if self.is_coordinate { total } else { 0 };
        let index = if self.symmetry == Symmetry::General { index_type(self.shape()) } else { I64 };
        let mut triplets = Triplets {
            rows: Array::blank(index, &[placed])?,
            columns: Array::blank(index, &[placed])?,
            values: Array::blank(self.element, &[total])?,
        };
        for_types!(index, I => {
            let (mut rows, mut columns) = (triplets.rows.storage_mut::<I>(), triplets.columns.storage_mut::<I>());
            let mut values = triplets.values.storage_mut::<u8>();
            let tasks = pieces.iter().zip(counts).map(|(piece, count)| {
                let places = [&mut rows, &mut columns].map(|rest| rest.split_off_mut(..count).unwrap_or_default());
                (piece, places, values.split_off_mut(..count * self.element.size()).unwrap_or_default())
            });
            threads.try_each(tasks, || (), |(), (piece, places, values)| self.fill(&text[..piece.end], piece.start, places, values))?;
        }, U32 u32, I64 i64);
        Ok(triplets)
    }

    /// Reads the data lines from `start` on, for each of which there is a slot in `values`.
    fn fill<I: Position>(
        &self,
        text: &[u8],
        mut start: usize,
        [rows, columns]: [&mut [I]; 2],
        values: &mut [u8],
    ) -> Result<()> {
        let is_usual = self.is_coordinate && self.lengths.len() == 2 && self.parts == 1;
        for (k, value) in values.chunks_mut(self.element.size()).enumerate() {
            let mut place = [0, 0];
            match is_usual.then(|| self.usual_entry(&text[start..], &mut place, value)).flatten() {
                Some(length) => start += length,
                None => {
                    let line =
                        lines(text, start..text.len()).find(|line| is_data(&text[line.clone()]));
                    let line = line.expect("the lines have been counted");
                    start = text.len().min(line.end + 1);
                    self.entry(text, line, place.each_mut(), value)?;
                }
            }
            if self.is_coordinate {
                (rows[k], columns[k]) = (I::new(place[0] as usize), I::new(place[1] as usize));
            }
        }
        Ok(())
    }

    /// Reads a line of two coordinates and a plain number with one space between each, and returns its length.
    #[inline(always)]
    fn usual_entry(&self, text: &[u8], place: &mut [i64; 2], value: &mut [u8]) -> Option<usize> {
        let mut rest = text;
        for (coordinate, length) in place.iter_mut().zip(self.shape()) {
            let (id, count) = integer(rest).filter(|&(id, _)| (1..=length as i64).contains(&id))?;
            (*coordinate, rest) = (id - 1, rest[count..].strip_prefix(b" ")?);
        }
        match rest.split_at(read_plain(rest, self.element, value)) {
            ([_, ..], [b'\n', after @ ..] | [b'\r', b'\n', after @ ..]) => {
                Some(text.len() - after.len())
            }
            _ => None,
        }
    }

    /// The entries together with their mirror images.
    fn mirrored(&self, triplets: &Triplets) -> Result<Triplets> {
        let (rows, columns) = (triplets.rows.values::<i64>(), triplets.columns.values::<i64>());
        let places = || rows.iter().copied().zip(columns.iter().copied());
        let above: rustc_hash::FxHashSet<(i64, i64)> =
            places().filter(|(row, column)| row < column).collect();
        if let Some((row, column)) = places().find(|&(row, column)| above.contains(&(column, row)))
        {
            let message = format!(
                "it has a symmetry, and lists both ({0}, {1}) and ({1}, {0})",
                row + 1,
                column + 1
            );
            return Err(malformed(message).help(
                "if it lists every entry, change the last word of its first line to `general`",
            ));
        }
        let (mut new_rows, mut new_columns, mut bytes) =
            (rows.to_vec(), columns.to_vec(), triplets.values.to_le_bytes()?);
        for ((row, column), value) in places().zip(triplets.values.scalars()) {
            let image = match (self.symmetry, value.number()) {
                (Symmetry::Skew, _) if row == column && !value.is_zero() => {
                    return Err(malformed(format!(
                        "it is skew-symmetric, and ({0}, {0}) is not zero",
                        row + 1
                    )));
                }
                _ if row == column => continue,
                (Symmetry::Skew, Number::Whole(whole)) => Number::Whole(-whole),
                (Symmetry::Skew, Number::Float(float)) => Number::Float(-float),
                (Symmetry::Skew, Number::Complex(complex)) => Number::Complex(-complex),
                (Symmetry::Hermitian, Number::Complex(Complex64 { re, im })) => {
                    Number::Complex(Complex64::new(re, -im))
                }
                (_, same) => same,
            };
            let image = Scalar::new(self.element, image).ok_or_else(|| {
                Error::new(
                    Code::Overflow,
                    format!("the negative of {value} does not fit in {}", self.element),
                )
            })?;
            new_rows.push(column);
            new_columns.push(row);
            bytes.extend(image.bytes());
        }
        Ok(Triplets {
            values: Array::from_le_bytes(self.element, [new_rows.len()], &bytes)?,
            rows: new_rows.into(),
            columns: new_columns.into(),
        })
    }
}

#[cold]
fn unreadable(text: &[u8], line: usize, word: &[u8], element: ElementType) -> Error {
    match word {
        [] => error_at(text, line, "a number is missing"),
        _ => error_at(
            text,
            line,
            format_args!("`{}` is not a valid {element}", excerpt(&String::from_utf8_lossy(word))),
        ),
    }
}

pub fn read(origin: Origin, request: &Request) -> Result<Content> {
    request.refuse_pick(Format::Mtx)?;
    let bytes = origin.bytes(request.budget, request.threads)?;
    let text = decode(bytes.bytes());
    let header = Header::parse(&text, request)?;
    let shape = header.shape();
    let is_vector =
        |lengths: &&Vec<usize>| lengths.len() < 2 && shape == [lengths.iter().product(), 1];
    let lengths = header.recorded.as_ref().filter(is_vector).unwrap_or(&header.lengths);
    if request.header_only && request.declared.is_none() {
        return Ok(Content::Type(Type::new(header.element, lengths)));
    }
    let mut triplets = header.entries(text.as_bytes(), request.threads)?;
    let dense = if header.is_coordinate || header.symmetry != Symmetry::General {
        if !header.is_coordinate {
            let (n, skipped) = (shape[0] as i64, i64::from(header.symmetry == Symmetry::Skew));
            let (rows, columns): (Vec<i64>, Vec<i64>) = (0..n)
                .flat_map(|column| (column + skipped..n).map(move |row| (row, column)))
                .unzip();
            (triplets.rows, triplets.columns) = (rows.into(), columns.into());
        }
        if header.symmetry != Symmetry::General {
            triplets = header.mirrored(&triplets)?;
        }
        let matrix = triplets.build(shape, request.threads)?;
        let is_vector = lengths.len() < 2
            || request
                .declared
                .as_ref()
                .is_some_and(|declared| declared.dimensions.len() < 2 && shape.contains(&1));
        if header.is_coordinate && !is_vector {
            return Ok(matrix.into());
        }
        matrix.to_dense()?
    } else {
        triplets.values.reshaped(&[shape[1], shape[0]]).permute([1, 0])?
    };
    Ok(request
        .settled(if lengths.len() < 2 { dense.to_row_major()?.reshaped(lengths) } else { dense })?
        .into())
}

/// A vector is written as one column, since most readers know no other kind.
pub fn write(out: &mut dyn Write, value: &Value, threads: Threads) -> Result<()> {
    let (element, shape) = (value.element(), value.shape());
    let (rows, columns) = match *shape {
        [] => (1, 1),
        [length] => (length, 1),
        [rows, columns] => (rows, columns),
        _ => {
            return Err(malformed(format!(
                "Matrix Market holds a matrix, and the result is {}",
                shape_text(shape)
            ))
            .help("write `.npy`, or `:flatten` the result"));
        }
    };
    let field = match element {
        U64 => "unsigned-integer",
        _ if element.is_whole() => "integer",
        _ if element.is_float() => "real",
        _ => "complex",
    };
    let numbers = |array: &Array| {
        if element == Bool {
            array.to_row_major()?.converted(U8)
        } else {
            array.as_pairs()?.to_row_major()
        }
    };
    let banner = |layout: &str| {
        format!(
            "%%MatrixMarket matrix {layout} {field} general\n% dimstack {}\n{rows} {columns}",
            value.ty()
        )
    };
    if let Value::Sparse(matrix) = value {
        writeln!(out, "{} {}", banner("coordinate"), matrix.nnz())?;
        return write_entries(out, matrix, &numbers(&matrix.values)?, ' ', threads);
    }
    writeln!(out, "{}", banner("array"))?;
    let by_columns =
        value.to_array()?.to_row_major()?.reshaped(&[rows, columns]).permute([1, 0])?;
    write_rows(out, &numbers(&by_columns)?, 1 + usize::from(element.is_complex()), ' ', threads)
}
