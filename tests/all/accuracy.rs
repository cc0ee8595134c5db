//! Results that plain formulas get wrong. Expected values are exact, and worked out by hand.

use dimstack::{Array, Code, Coo, Input, Options, Program, ReadOptions};

use crate::common::{Folder, apply, apply_with, evaluate};

/// The matrix in memory, as a sparse one, and in a file that is read in blocks.
fn in_every_storage(matrix: &Array, check: impl Fn(&dyn Fn(&str) -> Array)) {
    let (folder, sparse) = (Folder::new(), Coo::from_dense(matrix).unwrap());
    let path = folder.path().join("x.npy");
    dimstack::Outputs::from(matrix.clone()).save(&path).unwrap();
    let (file, tight) =
        (ReadOptions::default().read(path).unwrap().input, Options::default().memory(1 << 20));
    check(&|program| apply(program, matrix));
    check(&|program| apply(program, &sparse));
    check(&|program| apply_with(&tight, program, &file).unwrap());
}

#[test]
fn single_precision_sums_do_not_drift_in_any_layout() {
    let tenths = Array::full([300_000, 2], 0.1f32).unwrap();
    let exact = (f64::from(0.1f32) * 300_000.0) as f32;
    for program in [
        ":sum",
        "SWAP MAP :sum",
        ":reverse :sum",
        ":cumsum :at(-1)",
        ":sum_by(0 :repeat(300000), 1) :at(0)",
    ] {
        assert_eq!(apply(program, &tenths).to_vec::<f32>().unwrap(), [exact; 2], "{program}");
    }
    assert_eq!(apply(":var", &tenths).to_vec::<f32>().unwrap(), [0.0; 2]);
}

#[test]
fn single_precision_products_do_not_drift() {
    in_every_storage(&Array::full([100_000, 4], 0.1f32).unwrap(), |run| {
        for program in
            [":gram", "SWAP :matmul(x)", "SWAP :matmul(x :dense)", "SWAP :matmul(:at(0))"]
        {
            let sums = run(program).to_vec::<f32>().unwrap();
            assert!(sums.iter().all(|sum| (sum - 1000.0).abs() < 0.01), "{program}: {sums:?}");
        }
    });
}

#[test]
fn equal_values_have_that_mean_and_no_spread() {
    let row = [0.1, 7.3, 4815162342.108151, 1.7e308];
    let matrix = Array::from_vec([50_001, 4], row.repeat(50_001)).unwrap();
    in_every_storage(&matrix, |run| {
        for program in [":mean", ":nanmean", "SWAP MAP :mean"] {
            assert_eq!(run(program).to_vec::<f64>().unwrap(), row, "{program}");
        }
        for program in [":var", ":std", "SWAP MAP :sample_std"] {
            assert_eq!(run(program).to_vec::<f64>().unwrap(), [0.0; 4], "{program}");
        }
    });
}

#[test]
fn the_variance_of_timestamps_is_that_of_their_offsets() {
    let stamps = (0..200_000).map(|k| 1_700_000_000_000_000_000i64 + k / 2 % 4).collect();
    in_every_storage(&Array::from_vec([100_000, 2], stamps).unwrap(), |run| {
        assert_eq!(run(":var").to_vec::<f64>().unwrap(), [1.25; 2]);
    });
}

#[test]
fn every_singular_matrix_is_refused() {
    let program = Program::parse(":matmul(b) :solve(:at(0))").unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    for n in [2, 3, 5, 8, 17, 40].into_iter().cycle().take(600) {
        let mut random = |shape: [usize; 2]| {
            Input::from(
                Array::from_vec(shape, (0..n * (n - 1)).map(|_| rng.i32(-30..30)).collect())
                    .unwrap(),
            )
        };
        let inputs = [("a", random([n, n - 1])), ("b", random([n - 1, n]))];
        assert_eq!(
            program.run(inputs).map(drop).map_err(|error| error.code()),
            Err(Code::Domain),
            "{n}"
        );
    }
}

#[test]
fn matrices_may_have_any_scale() {
    for (program, result) in [
        ("[[2, 1e20], [1, 1]] :solve([1e20, 2])", "[1.0, 1.0]"),
        ("[[1e-310, 0], [0, 1e-310]] :solve([1e-310, 2e-310])", "[1.0, 2.0]"),
        ("[[1e308, 1e308], [1e308, -1e308]] :solve([1.5e308, 0.5e308]) :round(9)", "[1.0, 0.5]"),
        (
            "[[1e-200, 1e200], [1e-200, -1e200]] :solve([2, 0]) :mul([1e-200, 1e200]) :round(9)",
            "[1.0, 1.0]",
        ),
        ("[[1, 0], [0, 1]] :solve([1e300, 1e-250])", "[1e+300, 1e-250]"),
        (
            "[[1e308i, 1e308], [0, 1e-308i]] :solve([1e308+1e308i, 1e-308i]) :re :round(9)",
            "[1.0, 1.0]",
        ),
        ("[[1e308, 5e307], [5e307, 1e308]] :eigenvalues :div(1e307) :round(9)", "[15.0, 5.0]"),
        ("[[2e-310, 1e-310], [1e-310, 2e-310]] :eigenvalues :div(1e-310) :round(9)", "[3.0, 1.0]"),
        (
            "[[2e-300, 1e-300], [1e-300, 2e-300]] :eigenvectors :square :round(9)",
            "[[0.5, 0.5], [0.5, 0.5]]",
        ),
    ] {
        assert_eq!(evaluate(program).unwrap(), result, "{program}");
    }
}
