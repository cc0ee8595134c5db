//! A picture of a matrix: a heat map of a dense one, and the pattern of a sparse one.

use std::io::Write;

use super::malformed;
use crate::array::{Array, shape_text};
use crate::diagnostic::{Code, Error, Result};
use crate::kernels::Number;
use crate::value::Value;

/// The most pixels along a side, and the fewest.
const SIDE: (usize, usize) = (1024, 64);
/// What a small matrix is enlarged to, about.
const ENLARGED: usize = 512;
const NOT_A_NUMBER: [u8; 3] = [190; 3];

pub fn write(out: &mut dyn Write, value: &Value) -> Result<()> {
    let shape = match *value.shape() {
        [length] if length > 0 => [1, length],
        [rows, columns] if rows > 0 && columns > 0 => [rows, columns],
        ref shape => {
            let error = malformed(format!(
                "a picture shows a matrix or a vector with something in it, and the result is {}",
                shape_text(shape)
            ));
            return Err(
                error.help("pick a matrix with `:at(0)`, or join dimensions with `:flatten`")
            );
        }
    };
    // A cell is one element of a small matrix, and a square of them in a large one.
    let longest = shape[0].max(shape[1]);
    let cells =
        shape.map(|length| length.div_ceil(longest.div_ceil(SIDE.0)).max(length.min(SIDE.1)));
    let colours = match value {
        Value::Sparse(matrix) => {
            let counts = matrix.counts(cells);
            let most = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
            // A lone entry must still stand out from the white.
            counts
                .iter()
                .map(|&count| {
                    if count == 0 {
                        [255; 3]
                    } else {
                        colorous::BLUES
                            .eval_continuous(0.55 + 0.45 * (count as f64).ln_1p() / most.ln_1p())
                            .as_array()
                    }
                })
                .collect()
        }
        _ => heat(&value.to_array()?, shape, cells),
    };
    let zoom = cells.map(|count| (ENLARGED / cells[0].max(cells[1])).max(SIDE.1.div_ceil(count)));
    let (height, width) = (cells[0] * zoom[0], cells[1] * zoom[1]);
    let pixels: Vec<u8> = (0..height * width)
        .flat_map(|k| colours[k / width / zoom[0] * cells[1] + k % width / zoom[1]])
        .collect();

    let mut encoder = png::Encoder::new(out, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(&pixels).and_then(|()| writer.finish()));
    written.map_err(|error| match error {
        png::EncodingError::IoError(error) => error.into(),
        error => Error::new(Code::Io, error.to_string()),
    })
}

/// The mean of each cell, from the lowest to the highest along viridis. A complex number shows its magnitude.
fn heat(array: &Array, shape: [usize; 2], cells: [usize; 2]) -> Vec<[u8; 3]> {
    let mut means = vec![(0.0, 0.0); cells[0] * cells[1]];
    for (k, scalar) in array.scalars().enumerate() {
        let value = if let Number::Complex(complex) = scalar.number() {
            complex.norm()
        } else {
            scalar.number().real()
        };
        let (sum, count) = &mut means
            [k / shape[1] * cells[0] / shape[0] * cells[1] + k % shape[1] * cells[1] / shape[1]];
        if !value.is_nan() {
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    let means: Vec<f64> = means.into_iter().map(|(sum, count)| sum / count).collect();
    let (low, high) = means
        .iter()
        .filter(|mean| mean.is_finite())
        .fold((f64::MAX, f64::MIN), |(low, high), &mean| (low.min(mean), high.max(mean)));
    let share = |mean: f64| {
        if mean == low && low == high {
            0.5
        } else {
            (mean / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0).abs()
        }
    };
    means
        .into_iter()
        .map(|mean| {
            if mean.is_nan() {
                NOT_A_NUMBER
            } else {
                colorous::VIRIDIS.eval_continuous(share(mean).clamp(0.0, 1.0)).as_array()
            }
        })
        .collect()
}
