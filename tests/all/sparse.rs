//! Sparse matrices: their methods, what stays sparse, and what it costs. The library's own random programs
//! compare their values with dense ones.

use dimstack::{Array, Code, Complex64, Coo, Csr, Options, Program, Value};

use crate::common::{apply, apply_with, evaluate, literal};

fn example() -> Coo {
    Coo::from_flat([4, 4], vec![1, 7, 0, 0, 0, 2, 8, 0, 5, 0, 3, 9, 0, 6, 0, 4]).unwrap()
}

#[test]
fn repeats_are_added_without_wrapping_and_zeros_dropped() {
    let matrix =
        Coo::from_triplets([2, 3], [(1, 2, 200u8), (0, 1, 0), (1, 0, 1), (1, 2, 100)]).unwrap();
    assert_eq!(matrix.triplets::<i64>().unwrap().collect::<Vec<_>>(), [(1, 0, 1), (1, 2, 300)]);
    assert_eq!(Coo::from_triplets([1, 1], [(0, 0, 1.0), (0, 0, -1.0)]).unwrap().nnz(), 0);
    assert_eq!(
        Coo::from_triplets([1, 1], [(0, 0, i64::MAX), (0, 0, 1)]).unwrap_err().code(),
        Code::Overflow
    );
    assert_eq!(Coo::from_triplets([1, 1], [(0, 1, 1)]).unwrap_err().code(), Code::Index);
}

#[test]
fn methods() {
    let (a, rows) = (example(), example().to_csr().unwrap());
    assert_eq!(rows.row_offsets(), [0, 2, 4, 7, 9]);
    assert_eq!(rows.column_indices().to_vec::<u32>().unwrap(), [0, 1, 1, 2, 0, 2, 3, 1, 3]);
    assert_eq!(
        rows.times_sparse(&a).unwrap().to_dense().unwrap(),
        literal("[[1, 21, 56, 0], [40, 4, 40, 72], [20, 89, 9, 63], [0, 36, 48, 16]]")
    );
    assert_eq!(
        a.times(&literal("[[1, 0], [0, 1], [0, 0], [0, 2]]")).unwrap(),
        literal("[[1, 7], [0, 2], [5, 18], [0, 14]]")
    );
    assert_eq!(
        (a.trace().unwrap().get(), a.density(), a.sparsity(), a.sub(&a).unwrap().nnz()),
        (Some(10i64), 0.5625, 0.4375, 0)
    );
    assert_eq!(
        a.add(&Coo::from_flat([1, 4], vec![1; 4]).unwrap()).unwrap_err().code(),
        Code::Shape
    );

    let turn = Csr::from_triplets([1, 1], [(0, 0, Complex64::I)]).unwrap();
    assert_eq!(turn.times_sparse(&turn).unwrap().values().to_string(), "[-1.0+0.0i]");
}

#[test]
fn what_stays_sparse() {
    let is_sparse = |program: &str| {
        matches!(
            Program::parse(program).unwrap().run([("a", example())]).unwrap().into_value().unwrap(),
            Value::Sparse(_)
        )
    };
    for program in [
        "SWAP",
        ":slice(1) MAP :reverse",
        ":filter([1, 0, 1, 1])",
        ":at([3, 3])",
        ":concat(a)",
        ":exp",
        "MAP :div(:sum)",
        ":matmul(a)",
        ":mul(:dense)",
    ] {
        assert!(is_sparse(program), "{program}");
    }
    for program in
        [":dense", ":gram", ":add(:dense)", ":matmul(:dense)", ":cumsum", ":sum", ":at(0)"]
    {
        assert!(!is_sparse(program), "{program}");
    }
}

#[test]
fn a_fill_that_stands_for_no_element_raises_no_error() {
    assert_eq!(
        evaluate("[[1, 2], [0, 0]] :sparse MAP :add(:nnz :eq(0)) RET AS b 7 :mod(b)").unwrap(),
        "[[0, 1], [0, 0]]"
    );
    assert_eq!(
        evaluate("[[1, 2], [0, 0]] :sparse AS b 7 :mod(b)").unwrap_err().code(),
        Code::Domain
    );
    assert_eq!(
        evaluate("[[1, 3], [0, 0]] :sparse MAP :div(:sum)").unwrap(),
        "[[0.25, 0.75], [nan, nan]]"
    );
}

#[test]
fn an_unstored_zero_times_infinity_is_zero_only_in_a_product() {
    assert_eq!(evaluate("[[1, 0], [0, 2]] :sparse :matmul([3, inf])").unwrap(), "[3.0, inf]");
    assert_eq!(
        evaluate("[[1, 0], [0, 2]] :sparse :mul([3, inf])").unwrap(),
        "[[3.0, nan], [0.0, inf]]"
    );
}

#[test]
fn centring_a_full_column_does_not_cancel() {
    assert_eq!(
        evaluate("[[1000000001, 0], [999999999, 0], [1e9, 3]] :sparse :sub(:mean) :gram :at(0)")
            .unwrap(),
        "[2.0, 0.0]"
    );
}

#[test]
fn large_integers_are_multiplied_exactly() {
    assert_eq!(
        evaluate("[[3000000001, 0], [0, 1]] :sparse :gram").unwrap(),
        "[[9000000006000000001, 0], [0, 1]]"
    );
    assert_eq!(
        evaluate("[[4000000000, 0], [0, 1]] :sparse :gram").unwrap_err().code(),
        Code::Overflow
    );
}

#[test]
fn a_huge_matrix_costs_only_its_entries() {
    let huge =
        Coo::from_triplets([1 << 35, 1 << 36], [(5, 1 << 35, 2.0), (1 << 34, 0, 3.0)]).unwrap();
    assert_eq!(apply("SWAP :add(:mul(2)) :sum :sum", &huge), 15.0.into());
    assert_eq!(apply(":reverse :slice(1) :nnz", &huge), 2i64.into());
    let refusal = apply_with(&Options::default(), ":dense", &huge).unwrap_err().to_string();
    assert!(refusal.contains("`:dense`") && refusal.contains("ZiB"), "{refusal}");
}

#[test]
fn fills_never_become_elements() {
    let n = 200_000;
    let diagonal = Coo::from_triplets([n, n], (0..n).map(|k| (k, k, 2.0))).unwrap();
    let within =
        |program| apply_with(&Options::default().memory(64 << 20), program, &diagonal).unwrap();
    let is_about = |program, want: f64| {
        (within(program).to_vec::<f64>().unwrap()[0] / want - 1.0).abs() < 1e-9
    };
    assert!(is_about(":sub(:mean) :square :sum", 4.0 - 4.0 / n as f64));
    assert!(is_about(":sub(:mean) :square MAP :sum", 4.0 - 4.0 / n as f64));
    assert!(is_about(":exp MAP :max", 2f64.exp()));
    assert!(is_about(":sum AS d x MAP(d) :div(d) RET :div(d) :trace", n as f64 / 2.0));
    assert_eq!(within("MAP :argmin RET :slice(0, 2)"), Array::from(vec![1i64, 0]));
}

#[test]
fn picks_from_a_sort_hold_under_any_budget() {
    let matrix = Coo::from_flat([6, 3], (0..18).map(|k| (k * 7 % 5) as f32).collect()).unwrap();
    let program = ":sort :at(:length :iota :reverse) :eq(:at(0)) :div(3)";
    let want = apply(program, matrix.to_dense().unwrap());
    for bytes in (200..2000).step_by(20) {
        match apply_with(&Options::default().memory(bytes), program, &matrix) {
            Ok(got) => assert_eq!(got, want, "{bytes}"),
            Err(error) => assert_eq!(error.code(), Code::Memory),
        }
    }
}

#[test]
fn large_matrices_merge_multiply_and_join_as_dense_ones_do() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut random = |entries: usize| {
        // Most rows are short, and the first are full.
        let place =
            |rng: &mut fastrand::Rng| (rng.usize(..700) * rng.usize(..700) / 700, rng.usize(..700));
        let triplets = (0..entries).map(|_| (place(&mut rng), rng.i64(-3..4)));
        Coo::from_triplets([700, 700], triplets.map(|((row, column), value)| (row, column, value)))
            .unwrap()
    };
    let sparse = [("a", random(30_000)), ("b", random(4000))];
    let dense = sparse.clone().map(|(name, matrix)| (name, matrix.to_dense().unwrap()));
    for text in [
        ":sub(b)",
        ":lt(b)",
        "SWAP",
        "b :matmul(b)",
        "b :matmul(a)",
        ":reverse",
        "MAP(b) :concat(b)",
        ":trace",
    ] {
        let program = Program::parse(text).unwrap();
        let want = program.run(dense.clone()).unwrap().into_array().unwrap();
        assert_eq!(program.run(sparse.clone()).unwrap().into_array().unwrap(), want, "{text}");
    }
    assert_eq!(sparse[0].1.to_csr().unwrap().to_coo(), sparse[0].1);
}
