//! SciPy's sparse matrices, as the members of an `.npz`.

use std::io::Read;

use super::npz::Archive;
use super::{Content, Request, malformed};
use crate::array::{Array, shape_text};
use crate::diagnostic::{Result, excerpt};
use crate::kernels::ElementType::{I32, I64};
use crate::sparse::{Coo, Triplets};
use crate::syntax::Type;

/// The most rows for which offsets are written although nearly all are empty.
const MOST_EMPTY_ROWS: usize = 1 << 26;

struct Members<'a> {
    archive: &'a mut Archive,
    folder: &'a str,
}

impl Members<'_> {
    /// The member as a row-major array of this rank.
    fn array(&mut self, name: &str, rank: usize) -> Result<Array> {
        let array = self.archive.array(&format!("{}{name}", self.folder))?;
        if array.rank() != rank {
            return Err(malformed(format!(
                "member `{name}` is {}, and should have {rank} dimensions",
                shape_text(array.shape())
            )));
        }
        array.to_row_major()
    }

    fn integers(&mut self, name: &str, rank: usize) -> Result<Array> {
        match self.array(name, rank)? {
            array if array.element().is_integer() => {
                array.converted(I64).map_err(|error| error.within(format_args!("member `{name}`")))
            }
            array => {
                Err(malformed(format!("member `{name}` holds {}, not integers", array.element())))
            }
        }
    }

    /// Compressed lines. `data` has a value, or a block of them, for each index.
    fn compressed(&mut self, shape: [usize; 2], data: Array, request: &Request) -> Result<Coo> {
        let (offsets, indices) = (self.integers("indptr", 1)?, self.integers("indices", 1)?);
        same_length(("indices", &indices), &data)?;
        Coo::from_rows(shape, offsets, &indices, data, request.threads).map_err(|error| match error
            .code()
        {
            crate::diagnostic::Code::Format => error.within("member `indptr`"),
            _ => malformed(format!("member `indices`: {}", error.diagnostics()[0].message)),
        })
    }
}

fn same_length((name, member): (&str, &Array), data: &Array) -> Result<()> {
    if member.shape().last() == data.shape().first() {
        return Ok(());
    }
    Err(malformed(format!(
        "member `{name}` is {}, and `data` is {}",
        shape_text(member.shape()),
        shape_text(data.shape())
    )))
}

/// Reads the matrix whose members start with `folder`.
pub fn read(archive: &mut Archive, folder: &str, request: &Request) -> Result<Content> {
    // The name is a byte string or a Unicode one.
    let format: String = archive.member(&format!("{folder}format"), |_, _, file| {
        let mut bytes = Vec::new();
        file.take(64).read_to_end(&mut bytes)?;
        Ok(bytes.into_iter().filter(|&byte| byte != 0).map(char::from).collect())
    })?;
    let element = archive.header(&format!("{folder}data"))?.element;
    let mut members = Members { archive, folder };
    let lengths: Option<Vec<usize>> = members
        .integers("shape", 1)?
        .values::<i64>()
        .iter()
        .map(|&length| length.try_into().ok())
        .collect();
    let (lengths, shape) = match lengths.as_deref() {
        Some(lengths @ &[length]) => (lengths, [1, length]),
        Some(lengths @ &[rows, columns]) => (lengths, [rows, columns]),
        _ => return Err(malformed("member `shape` is not that of a vector or a matrix")),
    };
    if request.header_only {
        return Ok(Content::Type(Type::new(element, lengths)));
    }
    let build = |rows: Array, columns: Array, values: Array| {
        Triplets { rows, columns, values }.build(shape, request.threads)
    };
    let matrix = match &*format {
        "csr" => {
            members.array("data", 1).and_then(|data| members.compressed(shape, data, request))?
        }
        "csc" => {
            let Coo { pattern, values } = members
                .array("data", 1)
                .and_then(|data| members.compressed([shape[1], shape[0]], data, request))?;
            pattern
                .transposed(&values, request.threads)
                .map(|(pattern, values)| Coo { pattern, values })?
        }
        "coo" => {
            let data = members.array("data", 1)?;
            let mut coordinates = Vec::new();
            if members.archive.members.contains(&format!("{folder}coords")) {
                let both = members.integers("coords", 2)?;
                same_length(("coords", &both), &data)?;
                coordinates.push(if lengths.len() == 1 {
                    Array::zeros(I64, [data.len()])?
                } else {
                    both.project(0, 0)?
                });
                coordinates.push(both.project(0, lengths.len() - 1)?);
            } else {
                for name in ["row", "col"] {
                    same_length((name, coordinates.push_mut(members.integers(name, 1)?)), &data)?;
                }
            }
            build(coordinates.remove(0), coordinates.remove(0), data).map_err(|error| {
                malformed(format!("members `row` and `col`: {}", error.diagnostics()[0].message))
            })?
        }
        "bsr" => blocks(&mut members, shape, request)?,
        "dia" => {
            let (data, offsets) = (members.array("data", 2)?, members.integers("offsets", 1)?);
            same_length(("offsets", &offsets), &data)?;
            // Column `j` of a diagonal holds the element in column `j` of the matrix, if there is one.
            let (mut rows, mut columns, mut parts) = (Vec::new(), Vec::new(), Vec::new());
            for (diagonal, &offset) in offsets.values::<i64>().iter().enumerate() {
                let end = (shape[0] as i64)
                    .saturating_add(offset)
                    .min(shape[1].min(data.shape()[1]) as i64)
                    .max(0);
                let inside = offset.clamp(0, end)..end;
                rows.extend(inside.clone().map(|column| column - offset));
                columns.extend(inside.clone());
                parts.push(data.project(0, diagonal)?.subset(
                    0,
                    inside.start as usize..end as usize,
                    1,
                )?);
            }
            build(rows.into(), columns.into(), Array::joined(element, parts.iter())?)?
        }
        other => {
            return Err(malformed(format!("the sparse format `{}` is not known", excerpt(other))));
        }
    };
    Ok(if lengths.len() == 1 { matrix.to_dense()?.reshaped(lengths).into() } else { matrix.into() })
}

/// Block sparse rows.
fn blocks(members: &mut Members<'_>, shape: [usize; 2], request: &Request) -> Result<Coo> {
    let data = members.array("data", 3)?;
    let [count, height, width] = [0, 1, 2].map(|axis| data.shape()[axis]);
    if height == 0
        || width == 0
        || !shape[0].is_multiple_of(height)
        || !shape[1].is_multiple_of(width)
    {
        return Err(malformed(format!(
            "member `data` has blocks of [{height}][{width}], which do not tile {}",
            shape_text(&shape)
        )));
    }
    // Checking the blocks as a matrix of their own proves the pointers and indices sound.
    members.compressed(
        [shape[0] / height, shape[1] / width],
        Array::full([count], true)?,
        request,
    )?;
    let (offsets, indices) = (members.integers("indptr", 1)?, members.integers("indices", 1)?);
    let block_rows = offsets
        .values::<i64>()
        .windows(2)
        .zip(0..)
        .flat_map(|(line, row): (_, i64)| (line[0]..line[1]).map(move |_| row));
    let (height, width) = (height as i64, width as i64);
    let places = block_rows.zip(indices.values::<i64>()).flat_map(|(row, &column)| {
        (0..height * width).map(move |k| (row * height + k / width, column * width + k % width))
    });
    let (rows, columns): (Vec<i64>, Vec<i64>) = places.unzip();
    Triplets {
        rows: rows.into(),
        columns: columns.into(),
        values: data.clone().reshaped(&[data.len()]),
    }
    .build(shape, request.threads)
}

/// The name of the format to save a matrix in, and its other members.
pub fn members(matrix: &Coo) -> Result<(&'static str, Vec<(&'static str, Array)>)> {
    let (pattern, shape) = (&matrix.pattern, matrix.shape());
    let index =
        if shape[0].max(shape[1]).max(matrix.nnz()) <= i32::MAX as usize { I32 } else { I64 };
    let mut members = vec![
        ("shape", Array::vector(shape.map(|length| length as i64).to_vec())),
        // SciPy computes nothing in half precision.
        ("data", matrix.values.converted(matrix.element().computed_as())?),
        ("_is_array", true.into()),
    ];
    let is_compressed = pattern.rows.is_none() || shape[0] <= MOST_EMPTY_ROWS;
    let (names, first) = match is_compressed {
        true => (["indptr", "indices"], pattern.with_all_rows()?.offsets),
        false => (["row", "col"], pattern.row_of_each(crate::kernels::Threads::ONE)?),
    };
    members.extend([
        (names[0], first.converted(index)?),
        (names[1], pattern.columns.converted(index)?),
    ]);
    Ok((if is_compressed { "csr" } else { "coo" }, members))
}
