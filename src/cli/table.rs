//! A result as a person wants to see it: aligned under its type, and shortened in the middle.

use dimstack::{Array, Number, Result, Scalar, Type, Value};

const WIDTH: usize = 100;
const MOST_ROWS: usize = 20;
const MOST_MATRICES: usize = 4;

pub fn show(name: Option<&str>, ty: &Type, value: &Value) -> Result<String> {
    let mut ty = ty.clone();
    ty.dimensions
        .iter_mut()
        .zip(value.shape())
        .for_each(|(dimension, &length)| dimension.length = Some(length));
    let title = format!("{}{ty:#}", name.map(|name| format!("{name}: ")).unwrap_or_default());
    let array = value.to_array()?;
    Ok(match array.rank() {
        _ if array.is_empty() => format!("{title}\n(empty)\n"),
        0 => format!("{title}\n{array}\n"),
        _ => format!("{title}\n{}", slices(&array)?),
    })
}

/// At most `most` positions of `0..length`, from both ends, with `None` for the gap.
fn ends(length: usize, most: usize) -> Vec<Option<usize>> {
    if length <= most {
        return (0..length).map(Some).collect();
    }
    (0..most.div_ceil(2))
        .map(Some)
        .chain([None])
        .chain((length - most / 2..length).map(Some))
        .collect()
}

/// The matrices in the last two dimensions, each under its index.
fn slices(array: &Array) -> Result<String> {
    let outer = &array.shape()[..array.rank().saturating_sub(2)];
    let count: usize = outer.iter().product();
    let mut text = String::new();
    for number in ends(count, MOST_MATRICES) {
        let Some(mut rest) = number else {
            text += "⋮\n";
            continue;
        };
        let mut index = vec![0; outer.len()];
        index
            .iter_mut()
            .zip(outer)
            .rev()
            .for_each(|(k, length)| (*k, rest) = (rest % length, rest / length));
        if !index.is_empty() {
            text += &format!("at {index:?}\n");
        }
        let matrix = index.iter().try_fold(array.clone(), |array, &k| array.project(0, k))?;
        let rows = if matrix.rank() == 1 { 1 } else { matrix.shape()[0] };
        let element = |row: usize, column: usize| {
            let row =
                if matrix.rank() == 1 { matrix.clone() } else { matrix.project(0, row).ok()? };
            row.project(0, column).ok()?.scalars().next()
        };
        text += &grid(
            [rows, matrix.shape()[matrix.rank() - 1]],
            if count > 1 { MOST_ROWS / 3 } else { MOST_ROWS },
            element,
        );
    }
    Ok(text)
}

fn grid(
    [rows, columns]: [usize; 2],
    most_rows: usize,
    element: impl Fn(usize, usize) -> Option<Scalar>,
) -> String {
    let rows = ends(rows, most_rows);
    let column = |column: Option<usize>| {
        let cell = |row: &Option<usize>| match (*row, column) {
            (Some(row), Some(column)) => element(row, column).map(brief).unwrap_or_default(),
            (None, _) => "⋮".into(),
            _ => "…".into(),
        };
        aligned(rows.iter().map(cell).collect())
    };
    let mut most = columns.min(WIDTH / 3);
    let shown = loop {
        let shown: Vec<Vec<String>> = ends(columns, most).into_iter().map(column).collect();
        if most <= 2
            || shown.iter().map(|cells| cells[0].chars().count() + 2).sum::<usize>() <= WIDTH
        {
            break shown;
        }
        most -= 1;
    };
    let line = |row: usize| shown.iter().map(|cells| &*cells[row]).collect::<Vec<_>>().join("  ");
    (0..rows.len()).map(|row| format!("{}\n", line(row).trim_end())).collect()
}

/// Pads cells to one width, with their decimal points in line.
fn aligned(cells: Vec<String>) -> Vec<String> {
    let parts: Vec<(&str, &str)> =
        cells.iter().map(|cell| cell.split_at(cell.find(['.']).unwrap_or(cell.len()))).collect();
    let widest = |side: fn(&(&str, &str)) -> usize| parts.iter().map(side).max().unwrap_or(0);
    let (left, right) = (widest(|part| part.0.chars().count()), widest(|part| part.1.len()));
    parts.iter().map(|(whole, fraction)| format!("{whole:>left$}{fraction:<right$}")).collect()
}

/// A number with at most six significant digits.
fn brief(scalar: Scalar) -> String {
    let rounded = |float: f64| format!("{float:.5e}").parse().unwrap_or(float);
    let short = match scalar.number() {
        Number::Whole(_) => scalar,
        Number::Float(float) => rounded(float).into(),
        Number::Complex(complex) => {
            dimstack::Complex64::new(rounded(complex.re), rounded(complex.im)).into()
        }
    };
    [scalar, short]
        .map(|scalar| scalar.to_string())
        .into_iter()
        .min_by_key(String::len)
        .unwrap_or_default()
}
