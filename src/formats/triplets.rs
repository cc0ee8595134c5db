//! Tables of triplets, in any format: which columns they have, their size, and what their ids count from.

use super::{Request, malformed};
use crate::array::{Array, shape_text};
use crate::diagnostic::Result;
use crate::kernels::ElementType;
use crate::syntax::Type;

/// The names under which dimstack writes triplets. Their ids count from 1.
pub const NAMES: [&str; 3] = ["row_id", "col_id", "value"];

/// Where a table has the rows, the columns and the values.
#[derive(Clone, Copy)]
pub struct Columns {
    pub positions: [usize; 3],
    names: [&'static str; 3],
}

/// How ids become coordinates.
#[derive(Clone, Copy)]
pub struct Ids {
    pub base: i64,
    pub shape: [usize; 2],
    names: [&'static str; 3],
}

/// The least and the greatest id of the rows and of the columns, unless there is no entry.
pub type Extent = Option<[(i64, i64); 2]>;

/// `extent` with some more ids.
pub fn extend(extent: Extent, ids: [&Array; 2]) -> Extent {
    let known = extent.unwrap_or([(i64::MAX, i64::MIN); 2]);
    let wider = [0, 1].map(|axis| {
        ids[axis]
            .values::<i64>()
            .iter()
            .fold(known[axis], |(low, high), &id| (low.min(id), high.max(id)))
    });
    if ids[0].is_empty() { extent } else { Some(wider) }
}

/// What counts in a column's name, so that `Row ID` and `rowId` are `row_id`.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|character| !" _-".contains(*character))
        .map(|character| character.to_ascii_lowercase())
}

impl Columns {
    /// `columns` are a table's numbered names, without an index.
    pub fn find(columns: &[(usize, &str)]) -> Option<Self> {
        [NAMES, ["row", "col", "value"]].into_iter().filter(|_| columns.len() == 3).find_map(
            |names| {
                let [row, column, value] = names.map(|name| {
                    columns
                        .iter()
                        .find(|column| letters(column.1).eq(letters(name)))
                        .map(|column| column.0)
                });
                Some(Self { positions: [row?, column?, value?], names })
            },
        )
    }

    /// The ids of a table whose size is given, and that counts from where its names say.
    #[cfg(feature = "arrow")]
    pub fn as_named(&self, shape: [usize; 2]) -> Ids {
        Ids { base: i64::from(self.names == NAMES), shape, names: self.names }
    }

    /// `extent` is called only if the request and the metadata leave something open.
    pub fn ids(
        &self,
        request: &Request,
        recorded: Option<&Type>,
        extent: impl FnOnce() -> Result<Extent>,
        notes: &mut Vec<String>,
    ) -> Result<Ids> {
        let length = |axis: usize, from: Option<&Type>| {
            from.filter(|from| from.dimensions.len() == 2)?.dimensions[axis].length
        };
        let lengths =
            [0, 1].map(|axis| length(axis, request.declared.as_ref()).or(length(axis, recorded)));
        let base = request
            .index_base
            .map(i64::from)
            .or((self.names == NAMES).then_some(1))
            .or(recorded.map(|_| 0));
        if let (Some(base), [Some(rows), Some(columns)]) = (base, lengths) {
            return Ok(Ids { base, shape: [rows, columns], names: self.names });
        }
        let extent = extent()?;
        if base.is_none() && extent.is_some_and(|extent| extent.iter().all(|ids| ids.0 > 0)) {
            return Err(malformed("no `row` or `col` is 0, so they may count from 1")
                .help("say which with `--index-base 0` or `--index-base 1`"));
        }
        let base = base.unwrap_or(0);
        let largest = [0, 1].map(|axis| {
            extent.map_or(0, |extent| {
                extent[axis].1.saturating_sub(base).saturating_add(1).max(0) as usize
            })
        });
        let mut shape = [0, 1].map(|axis| lengths[axis].unwrap_or(largest[axis]));
        // `[n][n]` declares a square matrix.
        if let Some([rows, columns]) =
            request.declared.as_ref().map(|declared| &declared.dimensions[..])
            && rows.name.is_some()
            && rows == columns
            && recorded.is_none()
        {
            shape = [shape[0].max(shape[1]); 2];
        }
        if lengths.contains(&None) {
            notes.push(format!(
                "the size {} is taken from the largest ids. An `INPUT` declaration can set it",
                shape_text(&shape)
            ));
        }
        Ok(Ids { base, shape, names: self.names })
    }
}

impl Ids {
    /// `i64` ids along `axis` as coordinates from 0. `place` says where the entry with a number is.
    pub fn coordinates(
        &self,
        axis: usize,
        ids: &Array,
        place: impl Fn(usize) -> String,
    ) -> Result<Array> {
        let (ids, length) = (ids.values::<i64>(), self.shape[axis] as u64);
        let mut coordinates = Array::blank(ElementType::I64, &[ids.len()])?;
        let mut is_out = false;
        for (coordinate, id) in coordinates.storage_mut::<i64>().iter_mut().zip(ids) {
            *coordinate = id.wrapping_sub(self.base);
            is_out |= *coordinate as u64 >= length;
        }
        let Some(entry) = is_out
            .then(|| {
                coordinates
                    .values::<i64>()
                    .iter()
                    .position(|&coordinate| coordinate as u64 >= length)
            })
            .flatten()
        else {
            return Ok(coordinates);
        };
        let (name, last) = (self.names[axis], i128::from(length) - 1 + i128::from(self.base));
        let range = if length == 0 {
            format!("at least {}", self.base)
        } else {
            format!("from {} to {last}", self.base)
        };
        let error =
            malformed(format!("{}: `{name}` is {}, and must be {range}", place(entry), ids[entry]));
        let other_base = ids[entry] == 0 || (self.base == 0 && ids[entry] as u64 == length);
        Err(error.maybe_help(other_base.then(|| {
            format!("if the ids count from {0}, say so with `--index-base {0}`", 1 - self.base)
        })))
    }
}
