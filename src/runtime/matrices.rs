//! The routines that take one whole row-major matrix at a time.

use num_complex::Complex64;

use super::Settings;
use crate::array::{Array, BitMatrix};
use crate::diagnostic::{Code, Error, Result, Site};
use crate::kernels::factor::{self, Refusal};
use crate::kernels::{ElementType, Threads};
use crate::ops::Routine;

/// The last two lengths.
fn matrix_shape(array: &Array) -> [usize; 2] {
    *array.shape().last_chunk().expect("an array of matrices")
}

pub fn run(
    routine: Routine,
    args: &[Array],
    most_at_once: usize,
    out: &mut Array,
    site: &Site,
    settings: &Settings,
) -> Result<()> {
    let shape = matrix_shape(out);
    let count = out.len() / (shape[0] * shape[1]);
    let n = matrix_shape(&args[0])[0];
    let threads = settings.threads.for_work(out.len().saturating_mul(n));
    let (across, within) = if count >= threads.count() {
        (threads.at_most(most_at_once), Threads::ONE)
    } else {
        (Threads::ONE, threads)
    };
    let bytes = out.len() / count * out.element().size();
    across.try_each(
        out.storage_mut::<u8>().chunks_mut(bytes).enumerate(),
        || (),
        |(), (k, out)| {
            settings.check_interrupt()?;
            let matrix = |arg: usize| {
                let shape = matrix_shape(&args[arg]);
                args[arg].part(k * shape[0] * shape[1], &shape)
            };
            let bits =
                |arg: usize| BitMatrix::pack(matrix(arg).bytes(), matrix_shape(&args[arg]), within);
            let outcome = match routine {
                Routine::Closure => {
                    bits(0)?.closed(settings.target.isa, within).unpack(out, within);
                    Ok(())
                }
                Routine::BooleanProduct => {
                    bits(0)?.times(&bits(1)?, settings.target.isa, within)?.unpack(out, within);
                    Ok(())
                }
                Routine::Eigen { epsilon } => {
                    let epsilon = if epsilon == ElementType::F32 {
                        f32::EPSILON.into()
                    } else {
                        f64::EPSILON
                    };
                    factor::eigen(matrix(0).values(), n, epsilon, bytemuck::cast_slice_mut(out))
                }
                Routine::Product
                | Routine::Sort(_)
                | Routine::ArgSort(_)
                | Routine::Ranks(_)
                | Routine::Put(_)
                | Routine::Segments(_)
                | Routine::SparseProduct => {
                    unreachable!("{routine:?} does not work matrix by matrix")
                }
                Routine::Solve => {
                    out.copy_from_slice(matrix(1).bytes());
                    match args[0].element() {
                        ElementType::F64 => factor::solve::<f64>(
                            matrix(0).values(),
                            n,
                            bytemuck::cast_slice_mut(out),
                        ),
                        _ => factor::solve::<Complex64>(
                            matrix(0).values(),
                            n,
                            bytemuck::cast_slice_mut(out),
                        ),
                    }
                }
            };
            outcome.map_err(|refusal| explain(refusal, site))
        },
    )
}

fn explain(refusal: Refusal, site: &Site) -> Error {
    match refusal {
        Refusal::Asymmetric { row, column, values: [above, below] } => site
            .error(
                Code::Domain,
                "needs a symmetric matrix",
                format!("[{row}, {column}] is {above:?}, and [{column}, {row}] is {below:?}"),
            )
            .help("for its symmetric part, write `:add(SWAP) :div(2)` first"),
        Refusal::NotFinite(value) => {
            site.error(Code::Domain, "needs finite values", format!("the matrix holds {value}"))
        }
        Refusal::NoConvergence => site.error(Code::Domain, "did not converge", "here"),
        Refusal::Singular => site.error(
            Code::Domain,
            "has a singular matrix",
            "its columns depend on each other, to within rounding",
        ),
    }
}
