//! The programs in `examples/`. Their expected values are NumPy's and scikit-learn's, or worked out by hand.

use std::path::Path;

use dimstack::{Options, Outputs, Program, ReadOptions};

use crate::common::NO_INPUTS;

pub const RESULTS: &[(&str, &str)] = &[
    ("kmeans", "centres = [[0.6666666666666666, 1.0], [10.0, 10.0]]\nlabels = [0, 0, 0, 1, 1, 1]"),
    ("pagerank", "[0.3725, 0.1958, 0.3941, 0.0375]"),
    ("filter", "[1.0, 1.9, 2.71, 2.439, 2.1951, 3.9756]"),
    ("viterbi", "states = [0, 0, 1, 1, 0]\nprobability = 0.0010886"),
    ("training", "history = [21.0, 5.161, 1.269, 0.312, 0.077, 0.019]\nweights = [0.94, 1.99]"),
    ("attention", "[[10.0, 0.0], [1.956, 8.044], [5.0, 5.0]]"),
    ("convolution", "[[3, 2, 1, -5], [-4, 0, 0, -9], [-21, -14, -15, -29]]"),
    ("conjugate_gradients", "[1.0, 2.0, 3.0]"),
    ("normalise", "[[8.923, 0.0, 7.824, 0.0], [0.0, 0.0, 0.0, 9.21], [0.0, 8.517, 0.0, 8.517]]"),
    (
        "sparse_arithmetic",
        "symmetric = [[2, 7, 5, 0], [7, 4, 8, 6], [5, 8, 6, 9], [0, 6, 9, 8]]\nleft_by_subtraction = 0\ntimes_vector = [15, 28, 50, 28]\n\
         squared = [[1, 21, 56, 0], [40, 4, 40, 72], [20, 89, 9, 63], [0, 36, 48, 16]]\ntrace = 10\ndensity = 0.5625",
    ),
];

fn example(name: &str) -> Program {
    Program::load(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{name}.dims")))
        .unwrap()
}

pub fn run(name: &str, options: &Options) -> Outputs {
    example(name).run_with(options, NO_INPUTS).unwrap()
}

#[test]
fn each_runs_as_it_stands() {
    for (name, result) in RESULTS {
        assert_eq!(run(name, &Options::default()).to_string(), *result, "{name}");
    }
}

#[test]
fn principal_components() {
    let counts = ReadOptions::default()
        .read(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/counts.csv"))
        .unwrap();
    let results = example("pca").run([("", counts.input)]).unwrap();
    let values = |name| results.get(name).unwrap().to_array().unwrap().to_vec::<f64>().unwrap();
    let expected: [(_, &[f64]); 2] = [
        ("variance", &[49.528743774, 23.642603940]),
        (
            "scores",
            &[
                8.102851565,
                0.042282091,
                5.262779567,
                4.665480333,
                8.125864991,
                0.483722929,
                6.155746924,
                3.529198141,
                0.915980784,
                7.753237637,
            ],
        ),
    ];
    for (name, want) in expected {
        assert!(
            values(name).len() == want.len()
                && values(name).iter().zip(want).all(|(got, want)| (got.abs() - want).abs() < 1e-8),
            "{results}"
        );
    }
}
