//! A result as a person wants to see it: aligned under its type, and shortened in the middle.

use dimstack::{Array, Complex64, Coo, Number, Result, Scalar, Type, Value};

/// The dots along each side of the plot of a sparse matrix, at most.
const PLOT: usize = 64;
const MOST_ROWS: usize = 20;
const MOST_MATRICES: usize = 4;

pub fn show(name: Option<&str>, ty: &Type, value: &Value) -> Result<String> {
    let mut ty = ty.clone();
    ty.dimensions
        .iter_mut()
        .zip(value.shape())
        .for_each(|(dimension, &length)| dimension.length = Some(length));
    let title = format!("{}{ty:#}", name.map(|name| format!("{name}: ")).unwrap_or_default());
    if let Value::Sparse(matrix) = value {
        return Ok(format!(
            "{title}, sparse, with {} stored ({}%)\n{}",
            matrix.nnz(),
            brief((100.0 * matrix.density()).into()),
            sparse(matrix)
        ));
    }
    let array = value.to_array()?;
    Ok(match array.rank() {
        _ if array.is_empty() => format!("{title}\n(empty)\n"),
        0 => format!("{title}\n{array}\n"),
        _ => format!("{title}\n{}", slices(&array)?),
    })
}

/// A small matrix in full. For a larger one, where its entries are and the first few of them.
fn sparse(matrix: &Coo) -> String {
    let [rows, columns] = matrix.shape();
    if rows <= MOST_ROWS && columns <= MOST_ROWS {
        let cell = |row, column| {
            matrix
                .get(row, column)
                .filter(|value| value.number().complex() != Complex64::ZERO)
                .map_or("·".into(), brief)
        };
        return grid([rows, columns], MOST_ROWS, cell);
    }
    let dots = [rows, columns]
        .map(|length| length.div_ceil(rows.max(columns).div_ceil(PLOT)).max(length.min(8)));
    let counts = matrix.counts(dots);
    // A braille character is four dots high and two wide.
    let character = |top: usize, left: usize| {
        let places = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1), (3, 0), (3, 1)]
            .map(|(down, across)| (top + down, left + across));
        let is_set = |(row, column): (usize, usize)| {
            row < dots[0] && column < dots[1] && counts[row * dots[1] + column] > 0
        };
        char::from_u32(
            0x2800
                + places.into_iter().rfold(0, |bits, place| bits << 1 | u32::from(is_set(place))),
        )
        .unwrap_or(' ')
    };
    let line = |top: usize| {
        format!(
            "│{}│\n",
            (0..dots[1]).step_by(2).map(|left| character(top, left)).collect::<String>()
        )
    };
    let edge = "─".repeat(dots[1].div_ceil(2));
    let entries = matrix
        .coordinates()
        .zip(matrix.values().scalars())
        .take(5)
        .map(|((row, column), value)| [format!("at [{row}, {column}]"), brief(value)]);
    let more = if matrix.nnz() > 5 { "⋮\n" } else { "" };
    format!(
        "┌{edge}┐\n{}└{edge}┘\n{}{more}",
        (0..dots[0]).step_by(4).map(line).collect::<String>(),
        crate::terminal::columns(&entries.collect::<Vec<_>>())
    )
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
        let cell = |row, column| element(row, column).map(brief).unwrap_or_default();
        text += &grid(
            [rows, matrix.shape()[matrix.rank() - 1]],
            if count > 1 { MOST_ROWS / 3 } else { MOST_ROWS },
            cell,
        );
    }
    Ok(text)
}

fn grid(
    [rows, columns]: [usize; 2],
    most_rows: usize,
    cell: impl Fn(usize, usize) -> String,
) -> String {
    let (rows, width) = (ends(rows, most_rows), usize::from(console::Term::stdout().size().1));
    let column = |column: Option<usize>| {
        let cell = |row: &Option<usize>| match (*row, column) {
            (Some(row), Some(column)) => cell(row, column),
            (None, _) => "⋮".into(),
            _ => "…".into(),
        };
        aligned(rows.iter().map(cell).collect())
    };
    let mut most = columns.min(width / 3);
    let shown = loop {
        let shown: Vec<Vec<String>> = ends(columns, most).into_iter().map(column).collect();
        if most <= 2
            || shown.iter().map(|cells| cells[0].chars().count() + 2).sum::<usize>() <= width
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
        Number::Complex(complex) => Complex64::new(rounded(complex.re), rounded(complex.im)).into(),
    };
    [scalar, short]
        .map(|scalar| scalar.to_string())
        .into_iter()
        .min_by_key(String::len)
        .unwrap_or_default()
}
