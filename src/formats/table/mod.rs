//! CSV and its kin, as spreadsheets, pandas, R and NumPy save them.

mod body;
mod cells;
mod first_row;
mod header;
mod outline;
mod sample;

use std::borrow::Cow;
use std::io::Write;
use std::ops::RangeInclusive;

use self::body::{Body, Misfit, Stop, Use};
use self::cells::{Comments, Dialect, Kind, Marker};
use self::outline::Outline;
use super::lines::{blank_line, error_at, line_end, write_entries, write_rows};
use super::origin::{decode, locate};
use super::triplets::{self, Columns};
use super::{Content, Origin, Request, malformed, recorded_type};
use crate::array::{Array, shape_text};
use crate::diagnostic::{Error, Result, count, excerpt};
use crate::kernels::ElementType::{self, *};
use crate::kernels::Threads;
use crate::sparse::Triplets;
use crate::syntax::{Type, number};
use crate::value::Value;

/// What a user settles about a table. `ReadOptions` describes each field.
#[derive(Clone, Debug)]
pub struct TableOptions {
    pub header: Option<bool>,
    pub missing: Vec<String>,
    pub drop_lines: Vec<RangeInclusive<usize>>,
    pub drop_blank_lines: bool,
    pub quotes: Option<bool>,
}

pub fn read(origin: Origin, request: &Request, notes: &mut Vec<String>) -> Result<Content> {
    let bytes = origin.bytes(request.budget, request.threads)?;
    let text = decode(bytes.bytes());
    if text.starts_with("PK\x03\x04") || text.bytes().take(1024).any(|byte| byte == 0) {
        return Err(malformed("it is not text")
            .help("save a spreadsheet as CSV, and give a compressed file the extension `.gz`"));
    }
    let options = &request.table;
    let is_dropped = |line: usize| options.drop_lines.iter().any(|lines| lines.contains(&line));
    let text = match options.drop_lines.is_empty() {
        true => text,
        // A comment in a line's place keeps the numbers of the others.
        false => Cow::Owned(with_lines_replaced(&text, "#", |number, _| is_dropped(number))),
    };
    read_text(&text, request, notes)
}

/// The text with `new` in place of each line for which `is_replaced` holds, given its number and its text.
fn with_lines_replaced(text: &str, new: &str, is_replaced: impl Fn(usize, &str) -> bool) -> String {
    let mut result = String::with_capacity(text.len());
    for (line, number) in text.split(line_end(text)).zip(1..) {
        result.extend([if is_replaced(number, line) { new } else { line }, "\n"]);
    }
    result
}

fn read_text(text: &str, request: &Request, notes: &mut Vec<String>) -> Result<Content> {
    let options = &request.table;
    let missing: Vec<Marker> = options.missing.iter().map(|text| Marker::new(text)).collect();
    let dialect = Dialect {
        separator: b',',
        quotes: options.quotes,
        comments: Comments::Every,
        missing: &missing,
    };
    let outline = Outline::of(text, dialect, options)?;
    if outline.width == 1
        && !options.drop_blank_lines
        && let Some(blank) = blank_line(text, outline.body.clone())
    {
        if !options.missing.iter().any(String::is_empty) {
            return Err(error_at(text.as_bytes(), blank, "it is blank, which in one column may be a missing value")
                .help("`--missing ''` makes blank lines missing values, and `--drop-lines blank` leaves them out"));
        }
        let (above, rows) = (&text[..blank], &text[blank..outline.body.end]);
        let filled = with_lines_replaced(rows, "NA", |_, line| line.trim().is_empty());
        let text = format!("{above}{filled}");
        return read_body(
            &Body::new(&text, Outline::of(&text, dialect, options)?, request)?,
            request,
            notes,
        );
    }
    read_body(&Body::new(text, outline, request)?, request, notes)
}

fn read_body(body: &Body<'_>, request: &Request, notes: &mut Vec<String>) -> Result<Content> {
    let outline = &body.outline;
    let recorded = outline.comments.iter().find_map(|comment| recorded_type(comment));
    let names: Vec<(usize, &str)> = outline
        .names
        .iter()
        .flatten()
        .copied()
        .enumerate()
        .skip(outline.index_levels)
        .filter(|name| !name.1.is_empty())
        .collect();
    if let Some(columns) = Columns::find(&names).filter(|_| request.pick.is_none()) {
        return read_triplets(body, columns, recorded.as_ref(), request, notes);
    }
    match (
        outline.width,
        recorded.as_ref().and_then(|recorded| {
            Some((recorded.element, recorded.shape().filter(|shape| shape.contains(&0))?))
        }),
    ) {
        (0, Some((element, shape))) => return Ok(Array::zeros(element, shape)?.into()),
        (0, None) => return Err(malformed("it holds no table")),
        _ => {}
    }
    let table = match &request.pick {
        Some(pick) => picked(
            body,
            &super::pick_columns(pick, outline.names.as_deref(), outline.width)?,
            request.element(),
        )?,
        None => all_numeric(body, request.element(), notes)?,
    };
    require_one_decimal_mark(body, request)?;
    Ok(request.settled(table)?.into())
}

/// The narrowest type for the first records' cells in these columns.
fn likely_type(body: &Body<'_>, uses: &[Use]) -> ElementType {
    let kinds = body
        .outline
        .sample
        .iter()
        .flat_map(|kinds| kinds.iter().zip(uses))
        .filter(|(_, used)| matches!(used, Use::Into(_)));
    let types = kinds.filter_map(|(&kind, _)| type_for(kind));
    types.reduce(|a, b| number::join(a, b).unwrap_or(I64)).unwrap_or(I64)
}

fn type_for(kind: Kind) -> Option<ElementType> {
    match kind {
        Kind::Number(element) => Some(element),
        Kind::Empty | Kind::Missing | Kind::NotFinite => Some(F64),
        Kind::Truth => Some(Bool),
        Kind::Formatted | Kind::Failed | Kind::Text => None,
    }
}

/// Parses the table in the declared type, or else in the narrowest that holds every cell.
fn parse(body: &Body<'_>, uses: &[Use], declared: Option<ElementType>) -> Result<Array, Stop> {
    let mut element = declared.unwrap_or_else(|| likely_type(body, uses));
    loop {
        let misfit = match body.parse(uses, element, declared.is_some()) {
            Err(Stop::Misfit(misfit)) if declared.is_none() && uses[misfit.column] != Use::Text => {
                misfit
            }
            outcome => return outcome,
        };
        element = match type_for(misfit.kind).and_then(|needed| number::join(element, needed)) {
            // A negative number among those past `i64`.
            Some(U64) if element == U64 => F64,
            Some(wider) if wider != element => wider,
            _ => return Err(Stop::Misfit(misfit)),
        };
    }
}

fn explain(body: &Body<'_>, stop: Stop, declared: Option<ElementType>) -> Error {
    match (stop, declared) {
        (Stop::Fault(error), _) => error,
        (Stop::Misfit(misfit), _) if misfit.kind == Kind::Formatted => {
            body.error(&misfit, "is not a plain number").help("save numbers without grouping, currency or percent signs. A decimal comma needs `;` between cells")
        }
        (Stop::Misfit(misfit), Some(element)) if misfit.kind != Kind::Text => body.error(&misfit, &format!("is not a valid {element}")),
        (Stop::Misfit(misfit), _) => body.error(&misfit, "is not a number").help(text_advice(body, &misfit)),
    }
}

/// The advice to leave out the line at `position`.
fn drop_advice(text: &str, position: usize) -> String {
    format!("`--drop-lines {}` leaves it out", locate(text.as_bytes(), position).0)
}

fn wrong_width(text: &str, position: usize, cells: usize, width: usize) -> Error {
    let (cells, columns) = (count(cells, "cell"), count(width, "column"));
    error_at(
        text.as_bytes(),
        position,
        format_args!("the row has {cells}, and the table has {columns}"),
    )
    .help(format!("if it is no row, {}", drop_advice(text, position)))
}

/// The ways to read a table that has text among its numbers.
fn text_advice(body: &Body<'_>, misfit: &Misfit) -> String {
    format!(
        "`--missing '{}'` makes it a missing value, and `FILE#a,b` reads only some columns. If the line is no row, {}",
        excerpt(&misfit.cell),
        drop_advice(body.text, misfit.record)
    )
}

fn picked(body: &Body<'_>, columns: &[usize], declared: Option<ElementType>) -> Result<Array> {
    let uses: Vec<Use> = (0..body.outline.width)
        .map(|column| {
            columns.iter().position(|&picked| picked == column).map_or(Use::Ignored, Use::Into)
        })
        .collect();
    parse(body, &uses, declared).map_err(|stop| explain(body, stop, declared))
}

/// Every column but an index, those that hold only text, and those after a separator at the end of each line.
fn all_numeric(
    body: &Body<'_>,
    declared: Option<ElementType>,
    notes: &mut Vec<String>,
) -> Result<Array> {
    let outline = &body.outline;
    let holds = |column: usize, wanted: fn(Kind) -> bool| {
        outline.sample.iter().any(|kinds| wanted(kinds[column]))
    };
    let has_numbers = declared != Some(Bool)
        && (0..outline.width).any(|column| {
            holds(column, |kind| matches!(kind, Kind::Number(_))) && column >= outline.index_levels
        });
    let is_text = |column| {
        !holds(column, |kind| matches!(kind, Kind::Number(_)))
            && (holds(column, |kind| kind == Kind::Text)
                || (has_numbers && holds(column, |kind| kind == Kind::Truth)))
    };
    let mut left_out: Vec<Option<Use>> =
        (0..outline.width).map(|column| is_text(column).then_some(Use::Text)).collect();
    let levels = outline.index_levels;
    left_out[..levels].fill(Some(Use::Ignored));
    for column in (1..outline.width).rev() {
        if outline.names.as_ref().is_some_and(|names| !names[column].is_empty())
            || !body.column(column).all(|cell| cell.1.is_empty())
        {
            break;
        }
        left_out[column] = Some(Use::Ignored);
    }
    let table = loop {
        let mut slots = 0..;
        let uses: Vec<Use> = left_out
            .iter()
            .map(|used| used.unwrap_or_else(|| Use::Into(slots.next().unwrap_or(0))))
            .collect();
        if slots.start == 0 {
            return Err(malformed("no column holds numbers"));
        }
        let kinds = |column: usize| {
            body.column(column).map(|(record, cell)| (record, cell, outline.dialect.kind(cell)))
        };
        match parse(body, &uses, declared) {
            Ok(table) => break table,
            // The first records did not show what the column holds.
            Err(Stop::Misfit(Misfit { column, kind: Kind::Text, .. }))
                if !kinds(column).any(|cell| matches!(cell.2, Kind::Number(_))) =>
            {
                left_out[column] = Some(Use::Text)
            }
            Err(Stop::Misfit(number)) if uses[number.column] == Use::Text => {
                let text =
                    kinds(number.column).find(|cell| matches!(cell.2, Kind::Text | Kind::Truth));
                let text = text.map(|(record, cell, kind)| Misfit {
                    record,
                    column: number.column,
                    cell: cell.into(),
                    kind,
                });
                let complaint =
                    format!("is not a number, but line {} has one there", body.line(number.record));
                let text = text.unwrap_or(number);
                return Err(body.error(&text, &complaint).help(text_advice(body, &text)));
            }
            Err(stop) => return Err(explain(body, stop, declared)),
        }
    };
    let why = |(column, used): (usize, &Option<Use>)| match used.as_ref()? {
        Use::Text => Some(format!("{}, which holds text", body.title(column))),
        _ if column < levels => Some(format!("column {}, which is an index", column + 1)),
        _ => Some(format!("{}, which is empty", body.title(column))),
    };
    notes.extend(super::left_out_note(left_out.iter().enumerate().filter_map(why).collect()));
    Ok(table)
}

/// Where `;` separates, `1.234` may be a thousand and more. It is a fraction only if other cells show that.
fn require_one_decimal_mark(body: &Body<'_>, request: &Request) -> Result<()> {
    let dialect = body.outline.dialect;
    if dialect.separator != b';' || !body.text[body.outline.body.clone()].contains('.') {
        return Ok(());
    }
    let (mut grouped, mut has_point, mut has_comma) = (None, false, false);
    for record in body.records() {
        for (column, cell) in
            dialect.cells(&body.text[record.clone()]).enumerate().filter(|(_, cell)| {
                cell.contains(['.', ',']) && dialect.kind(cell) == Kind::Number(F64)
            })
        {
            match cell.trim_start_matches(['-', '+']).split_once('.') {
                None => has_comma = true,
                Some((whole, rest))
                    if (1..=3).contains(&whole.len())
                        && !whole.starts_with('0')
                        && rest.len() == 3
                        && rest.bytes().all(|byte| byte.is_ascii_digit()) =>
                {
                    grouped.get_or_insert(Misfit {
                        record: record.start,
                        column,
                        cell: cell.into(),
                        kind: Kind::Formatted,
                    });
                }
                Some(_) => has_point = true,
            }
        }
    }
    match grouped.filter(|_| has_comma || !(has_point || request.declared.is_some())) {
        Some(misfit) => Err(body.error(&misfit, &format!("may mean {} or {}", misfit.cell.replace('.', ""), excerpt(&misfit.cell))).help("save numbers without grouping. If no cell has a decimal comma, declaring the input's type makes `.` the decimal mark")),
        None => Ok(()),
    }
}

fn read_triplets(
    body: &Body<'_>,
    columns: Columns,
    recorded: Option<&Type>,
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Content> {
    let vector = |k: usize, element| {
        picked(body, &columns.positions[k..=k], element)
            .map(|column| column.reshaped(&[body.rows()]))
    };
    let (rows, others) = (vector(0, Some(I64))?, vector(1, Some(I64))?);
    let values = vector(2, request.element().or(recorded.map(|recorded| recorded.element)))?;
    let is_null = |cell: &(usize, &str)| {
        matches!(body.outline.dialect.kind(cell.1), Kind::Empty | Kind::Missing)
    };
    if values.scalars().any(|value| value.number().real().is_nan())
        && let Some((record, cell)) = body.column(columns.positions[2]).find(is_null)
    {
        return Err(body.error(
            &Misfit {
                record,
                column: columns.positions[2],
                cell: cell.into(),
                kind: Kind::Missing,
            },
            "is a null, and triplets have none",
        ));
    }
    require_one_decimal_mark(body, request)?;
    let ids =
        columns.ids(request, recorded, || Ok(triplets::extend(None, [&rows, &others])), notes)?;
    let place = |entry: usize| {
        format!("line {}", body.records().nth(entry).map_or(0, |record| body.line(record.start)))
    };
    let triplets = Triplets {
        rows: ids.coordinates(0, &rows, place)?,
        columns: ids.coordinates(1, &others, place)?,
        values,
    };
    Ok(triplets.build(ids.shape, request.threads)?.into())
}

/// A vector is one column. A sparse matrix is its triplets, and like an empty array has its type in a comment.
pub fn write(out: &mut dyn Write, value: &Value, separator: char, threads: Threads) -> Result<()> {
    match value {
        Value::Sparse(matrix) => {
            writeln!(
                out,
                "# dimstack {}\n{}",
                value.ty(),
                triplets::NAMES.join(&separator.to_string())
            )?;
            write_entries(out, matrix, &matrix.values, separator, threads)
        }
        _ if value.shape().len() > 2 => Err(malformed(format!(
            "a table has rows and columns, and the result is {}",
            shape_text(value.shape())
        ))
        .help("write `.npy`, or `:flatten` the result")),
        _ if value.shape().contains(&0) => Ok(writeln!(out, "# dimstack {}", value.ty())?),
        _ => write_rows(
            out,
            &value.to_array()?.to_row_major()?,
            value.shape().get(1).copied().unwrap_or(1),
            separator,
            threads,
        ),
    }
}
