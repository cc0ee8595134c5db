//! What programs mean. Expected values are worked out by hand, or by plain loops.

use dimstack::{Array, Code, Program};

use crate::common::{NO_INPUTS, apply, evaluate};

/// Programs that need no input, with their results. `futhark.rs` runs them too.
pub const RESULTS: &[(&str, &str)] = &[
    ("[3e20f32, 4e20] :norm :div(5e20) :round(5)", "1.0"),
    ("[1e-30f32, 3e-30] :std :div(1e-30) :round(5)", "1.0"),
    ("[3e200, 4e200] :norm :div(5e200) :round(9)", "1.0"),
    ("[3e-200i, 4e-200] :norm :div(5e-200) :round(9)", "1.0"),
    ("[[1e200, 3], [-1e200, 1]] :std :div([1e200, 1]) :round(9)", "[1.0, 1.0]"),
    ("[1e-200, 3e-200, 5e-200] :sample_std :div(2e-200) :round(9)", "1.0"),
    ("[16777216f32, 16777218] :std", "1.0"),
    ("[0.1, 7.3] :repeat(50) :std", "[0.0, 0.0]"),
    ("[0.1, 0.7] :repeat(3) :sub(:mean) :div(:std) :at(0)", "[nan, nan]"),
    ("[0.1, nan, 0.1, 0.1] :nanmean", "0.1"),
    ("0.1+0.7i :repeat(3) :mean", "0.1+0.7i"),
    ("[1.5e308, 1.5e308] :mean", "1.5e+308"),
    ("[1.5e308, nan, 0.5e308] :nanmean", "1e+308"),
    ("[1.5e308, inf, 1.5e308] :mean", "inf"),
    ("[1.5e308, 1e308] :std :div(0.25e308) :round(9)", "1.0"),
    ("[-1.6e308, 1.6e308, 1.6e308, 1.6e308] :std :div(0.8e308) :square :round(9)", "3.0"),
    ("[-1.2e154, 1.2e154] :var :div(1.44e308) :round(9)", "1.0"),
    ("[0, 1, 2, 3] :add(1700000000000000000) :var", "1.25"),
    ("[18446744073709551615, 18446744073709551613] :std", "1.0"),
    ("[9007199254740992.0, 9007199254740994] :var", "1.0"),
    ("[1700000000123456789, -2500, 3500] :round(-3)", "[1700000000123457000, -2000, 4000]"),
    ("[255u8, 14] :round(-1)", "[260, 10]"),
    ("[18446744073709551615, 5] :round(2)", "[18446744073709551615, 5]"),
    ("[9223372036854775807, -1] :round(-20)", "[0, 0]"),
    ("[4e9, 3e9] :u32", "[4000000000, 3000000000]"),
    ("[1e19f32] :u64", "[9999999980506447872]"),
    ("-2+0i :sqrt", "0.0+1.4142135623730951i"),
    ("-1e100+0i :sqrt", "0.0+1e+50i"),
    ("1.6e308+1.2e308i :sqrt :div(1e154) :square :re :round(9)", "1.6"),
    ("710+0i :exp", "inf+0.0i"),
    ("710+1e-300i :exp :im :round", "223399477.0"),
    ("1.6e308+1.2e308i :sign :im :round(9)", "0.6"),
    ("1.5e308+1.5e308i :log :re :round(4)", "709.9482"),
    ("0+711i :sin", "0.0+infi"),
    ("1.5e308+1.5e308i :div(1+1i)", "1.5e+308+0.0i"),
    ("1e-200i :pow(-1) :im :div(1e200) :round(9)", "-1.0"),
    ("[2e19f32, 0] :var :div(1e38) :round(5)", "1.0"),
    ("[3e38f32, nan, 3e38] :nanmean :div(3e38)", "1.0"),
    ("[0, 2, -1] MAP AS e 0 :pow(e)", "[1.0, 0.0, inf]"),
    (
        "[[1], [3], [2], [0]] MAP :at(0) :repeat(40) RET :add(40 :iota) :sort :reverse :argmin :min",
        "3",
    ),
    ("[[1f32, 0], [2, -3]] :sparse :mul(4) :c128 :sum", "[12.0+0.0i, -12.0+0.0i]"),
    ("[2049.00001, 2050.99999, 65520, -inf] :f16", "[2050.0, 2050.0, inf, -inf]"),
    ("[2051.5f32, 2049, 4e-8] :f16", "[2052.0, 2048.0, 6e-8]"),
    ("10 :iota :sparsity", "0.1"),
    ("[-0.0, -inf, 4] :pow(-0.5)", "[inf, 0.0, 0.5]"),
    ("[100000000000000000000, 1] :div(1e20) :at(0)", "1.0"),
    ("[[[1, 2]], [[3, 4]]] ROT", "[[[1], [3]], [[2], [4]]]"),
    ("[[1, 2], [3, 4]] swap -- one\n\\ two\nMap :sum", "[4, 6]"),
    ("[10, 20] AS v [[1, 2], [3, 4]] MAP(v) :add(v) RET", "[[11, 12], [23, 24]]"),
    ("[[1, 2, 3]] AS [a][b] ROLL(b) :mul(b)", "[[3], [6], [9]]"),
    ("[1, 2] MAP AS a RET 5 AS a [0, 0] MAP 1 AS a RET :add(a)", "[6, 6]"),
    ("0 AS k 1 TIMES(9) :mul(2) AS p k :add(1) AS k p UNTIL(:gt(20)) :concat(k)", "[32, 5]"),
    ("0 TIMES(3) :add(0.5f32) RET", "1.5"),
    ("[1, 2] MAP TIMES(2) TIMES(3) :mul(2)", "[64, 128]"),
    ("[1, 2] MAP 0 AS k TIMES(9) k :add(1) AS k UNTIL(k :ge(4))", "[4, 4]"),
    ("[1, 2] TIMES(0) :mul(2)", "[1, 2]"),
    ("[1, 5] MAP TIMES(9) :mul(2) UNTIL(:gt(9))", "[16, 10]"),
    // A slice that has stopped takes no further step, which here would overflow or leave the array.
    ("[1, 2305843009213693952] MAP TIMES(9) :mul(2) UNTIL(:gt(9))", "[16, 4611686018427387904]"),
    (
        "[5, 6, 7] AS v [0, 2] MAP AS i 0 TIMES(9) :add(v :at(i)) AS s i :add(1) AS i s UNTIL(i :eq(3))",
        "[18, 7]",
    ),
    ("[[1, 2, 3], [9, 1, 1]] MAP AS r 0 FOLD(r) :add(r) UNTIL(:gt(2))", "[3, 9]"),
    ("[[1, 2], [3, 4]] AS y 0 SCAN(y) :add(y)", "[[1, 2], [4, 6]]"),
    ("[1, 2, 3, 4] AS y 0 SCAN(y) :add(y) UNTIL(:gt(2))", "[1, 3]"),
    ("[[1, 2], [3, 4]] AS y 0 AS a 0 FOLD(y) a :add(y) AS a 0 RET a", "[4, 6]"),
    ("[1, 2] AS y 0 FOLD(y) y :mul(2) AS y RET y", "[1, 2]"),
    (
        "[3, 1, 2] AS old TIMES(2) AS a :put(0, a :at(1)) :put(1, a :at(0)) RET :put(2, 0) :concat(old)",
        "[3, 1, 0, 3, 1, 2]",
    ),
    ("[1, 2] AS scan AS fold :add(scan) :add(fold)", "[3, 6]"),
    ("[0.25, 0.5] MAP AS q [1, 2, 3, 4, 5] :quantile(q)", "[2.0, 3.0]"),
    ("[1, inf, 3] :median", "3.0"),
    ("[1, nan, 3] :median", "nan"),
    ("[9223372036854775807, 5, -6] :sum", "9223372036854775806"),
    ("[4611686018427387904, 4, 0] :product", "0"),
    ("[2147483647, 1] :i32.sum", "-2147483648"),
    ("-1 :u32.i8", "255"),
    ("-128 :i8.abs", "-128"),
    ("empty([0]f32) :f32.maximum", "-inf"),
    ("-9223372036854775808 :mod(-1)", "0"),
    ("[18446744073709551615u64, 0] :gt(-1i8)", "[true, true]"),
    ("18446744073709551615u64 :eq(-1)", "false"),
    ("16777217i32 :eq(16777216f32)", "false"),
    ("nan AS a :eq(a) :concat(a :le(a))", "[false, false]"),
    ("[0.0, -0.0, nan, -1] :argsort", "[3, 0, 1, 2]"),
    ("1e300 :round(10)", "1e+300"),
    ("1e200+1e200i :div(1e200i)", "1.0-1.0i"),
    ("empty([0][3]f64) :mean", "[nan, nan, nan]"),
    ("empty([2][0]i32) MAP :softmax", "empty([2][0]f64)"),
    ("empty([0]bool) :all", "true"),
    ("[1, 2, 3] :slice(2, 1)", "empty([0]i64)"),
    ("[1, 2, 3] :slice(0, 9, 9223372036854775807)", "[1]"),
    ("[3, 1, 2] :slice(0, :min) :concat([7]) :split(:length)", "[[3, 7]]"),
    (
        "[[1, -1], [-5, 2], [3, 0]] :filter(MAP :sum :ge(0)) AS kept SWAP :matmul(kept)",
        "[[10, -1], [-1, 1]]",
    ),
];

/// Programs whose values are at fault, and what the report must say.
pub const FAULTS: &[(&str, Code, &str)] = &[
    ("[1, 9223372036854775807] :add(1)", Code::Overflow, "9223372036854775807 + 1"),
    ("[4294967296] :square", Code::Overflow, "`:square`"),
    ("[9223372036854775807, 1] :sum", Code::Overflow, "9.223e18"),
    ("[9223372036854775807, 1, -5] :cumsum", Code::Overflow, "`:cumsum`"),
    ("[4294967296, 4294967296, 0] :cumproduct", Code::Overflow, "`:cumproduct`"),
    ("[4294967296, 4294967296] :product", Code::Overflow, "1.845e19"),
    ("[-9223372036854775808] :abs", Code::Overflow, "-9223372036854775808"),
    ("[9223372036854775808] :add(0)", Code::Cast, "9223372036854775808"),
    ("[9223372036854775807] :round(-1)", Code::Overflow, "9223372036854775807"),
    ("[1, 2] :mod([1, 0])", Code::Domain, "zero"),
    ("300 :repeat(3) :u8", Code::Cast, "300"),
    ("9223372036854775807 :repeat(3) :add(1)", Code::Overflow, "9223372036854775807 + 1"),
    ("[1, 2] :mod(0)", Code::Domain, "zero"),
    ("[-1, 2] :u64", Code::Cast, "-1"),
    ("[200u8, 2] :i8", Code::Cast, "200"),
    ("[200u8, 2] :i16 :i8 :u8", Code::Cast, "200"),
    ("[-1i8, 2] :u32 :i8", Code::Cast, "-1"),
    ("[nan] :i32", Code::Cast, "nan"),
    ("[2147483648.0] :i32", Code::Cast, "2147483648"),
    ("[1, 2] :at([0, -3])", Code::Index, "-3"),
    ("[1, 2] :sum_by([0i32, 2], 2)", Code::Index, "label 2"),
    ("[1, 2] :quantile([2] :sum)", Code::Domain, "2.0"),
    ("[1, 2, 3] :filter(:gt(5)) :max", Code::Length, "length 0"),
    ("[1, 2, 3] :split([2] :sum)", Code::Length, "3 into groups of 2"),
    ("[1, 2, 3] :add(:filter(:gt(1)))", Code::Shape, "3 with one of 2"),
];

#[test]
fn results() {
    for (program, result) in RESULTS {
        assert_eq!(evaluate(program).unwrap(), *result, "{program}");
    }
}

#[test]
fn a_comment_ends_at_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let program = ["#!shell", "-- one", "[1, -- two", "2] \\ three", ":sum"].join(end);
        assert_eq!(evaluate(&program).unwrap(), "3", "{end:?}");
    }
}

#[test]
fn faults_name_the_value() {
    for (program, code, mention) in FAULTS {
        let error = evaluate(program).unwrap_err();
        assert!(error.code() == *code && error.to_string().contains(mention), "{program}: {error}");
    }
}

#[test]
fn every_word_has_an_example_that_holds() {
    for word in dimstack::vocabulary() {
        assert!(!word.examples.is_empty() && dimstack::is_word(&word.name), "{}", word.name);
        for example in word.examples {
            assert!(example.program.contains(&format!(":{}", word.name)));
            assert_eq!(evaluate(example.program).unwrap(), example.result, "{}", example.program);
        }
    }
}

#[test]
fn result_types() {
    for (program, ty) in [
        ("1u8 :add(1u8)", "i64"),
        ("true :neg", "i64"),
        ("1f16 :add(1f16)", "f32"),
        ("1f32 :mul(0.5)", "f32"),
        ("1f32 :mul(1 :div(3) :sqrt)", "f32"),
        ("1f32 :mul(0.5 :f64)", "f64"),
        ("1f32 :mul(1i32 :mul(0.5))", "f64"),
        ("1i64 :mul(1f32)", "f32"),
        ("[1f32] :div(:length)", "[1]f32"),
        ("1f32 :mul(2i)", "c64"),
        ("1f64 :mul(1 :c64)", "c128"),
        ("1u8 :maximum(3)", "u8"),
        ("1u8 :maximum(3i8)", "i64"),
        ("[1f16] :max", "f16"),
        ("[1f16] :median", "f32"),
        ("[1u8] :concat(0)", "[2]u8"),
        ("[1u8] :mean", "f64"),
        ("1 :c64 :abs", "f32"),
    ] {
        assert_eq!(
            Program::parse(program).unwrap().check(NO_INPUTS).unwrap()[0].1.to_string(),
            ty,
            "{program}"
        );
    }
}

#[test]
fn what_is_refused_before_it_runs() {
    for (program, code) in [
        ("empty([0][2]f32) MAP SWAP", Code::Rank),
        ("[1] TIMES(0) :sum", Code::Carried),
        ("[1, 2] MAP :iota", Code::Ragged),
        ("1 TIMES(2) :iota :sum", Code::Ragged),
        ("[1, 2] MAP TIMES(9) :mul(2) OUT a UNTIL(:gt(9))", Code::Ragged),
        ("[1, 2] AS y 0 TIMES(2) 0 SCAN(y) UNTIL(true) :sum", Code::Ragged),
        ("[1, 2] AS y FOLD(y) y :iota", Code::Ragged),
        ("0 TIMES(3) :concat(1)", Code::Carried),
        ("0 TIMES(3) :repeat(2)", Code::Carried),
        ("[[1.5]] AS y 0f64 FOLD(y) :add(y)", Code::Carried),
        ("1 :add(OUT a)", Code::Scope),
        ("[1] FOLD()", Code::Operands),
        ("1 AS y FOLD(y)", Code::Rank),
        ("[1, 2] :put([[0]], 1)", Code::Rank),
        ("[1, 2] :put(0, [1])", Code::Rank),
        ("[[1, 2]] :put(0, [1, 2, 3])", Code::Shape),
        ("[[1]] AS [n][n] ROLL(n)", Code::Duplicate),
        ("1 AS a DEF f a END :f", Code::UnknownName),
        ("DEF f :f END", Code::UnknownWord),
        ("1 :_float", Code::UnknownWord),
        ("1i :floor", Code::ElementType),
        ("1i :f64", Code::ElementType),
        ("INPUT n [n]f32", Code::Duplicate),
        ("INPUT x [2]f32 INPUT lat [2]f32 AS [lat] :mul(lat)", Code::Duplicate),
        ("INPUT x [2]f32 INPUT k i64 AS [k]", Code::Duplicate),
        ("[1, 2] AS w AS [w]", Code::Duplicate),
        ("[1, 2] AS w [[1], [2]] MAP(w) AS [w]", Code::Duplicate),
    ] {
        assert_eq!(
            Program::parse(program)
                .and_then(|program| program.check(NO_INPUTS))
                .unwrap_err()
                .code(),
            code,
            "{program}"
        );
    }
}

#[test]
fn a_definition_may_shadow_a_word_without_changing_the_prelude() {
    assert_eq!(evaluate("DEF mean 7 END [1, 3] :var :add([0] :mean)").unwrap(), "8.0");
}

#[test]
fn sorting_agrees_with_the_standard_library() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (rows, length, spread) in
        [(37, 9, 5), (20, 300, i64::MAX), (2, 5000, 40), (1, 70_000, i64::MAX)]
    {
        let values: Vec<i64> =
            (0..rows * length).map(|_| rng.i64(-spread..spread) | i64::from(rng.bool())).collect();
        let matrix = Array::from_vec([rows, length], values.clone()).unwrap();
        let (mut sorted, mut order) = (Vec::new(), Vec::new());
        for row in values.chunks(length) {
            let mut positions: Vec<i64> = (0..length as i64).collect();
            positions.sort_by_key(|&position| row[position as usize]);
            sorted.extend(positions.iter().map(|&position| row[position as usize]));
            order.extend(positions);
        }
        assert_eq!(apply("MAP :sort", &matrix).to_vec::<i64>().unwrap(), sorted);
        assert_eq!(apply("SWAP :argsort SWAP", &matrix).to_vec::<i64>().unwrap(), order);
    }
}

#[test]
fn matrix_products_agree_with_three_loops() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (n, k) in [(40, 70), (5, 20_000), (130, 140)] {
        let values: Vec<i64> = (0..n * k).map(|_| rng.i64(-9..10)).collect();
        let want: Vec<i64> = (0..n * n)
            .map(|at| (0..k).map(|j| values[at / n * k + j] * values[at % n * k + j]).sum())
            .collect();
        let matrix = Array::from_vec([n, k], values).unwrap();
        for program in [
            ":matmul(SWAP)",
            "SWAP :f32 :gram :i64",
            ":c128 :matmul(:add(0) SWAP) :re :i64",
            ":sparse :matmul(SWAP)",
        ] {
            assert_eq!(apply(program, &matrix).to_vec::<i64>().unwrap(), want, "{program}");
        }
    }
}

#[test]
fn a_matrix_that_is_singular_but_for_rounding_is_refused() {
    assert_eq!(
        evaluate("[[1, 2, 3], [4, 5, 6], [7, 8, 9]] :solve([1, 1, 1])").unwrap_err().code(),
        Code::Domain
    );
    assert_eq!(evaluate("[[1, 0], [0, 1e-200]] :solve([2, 1e-200])").unwrap(), "[2.0, 1.0]");
}

#[test]
fn what_only_looks_like_a_number_is_none() {
    for text in ["fig.1", "[foo.1]", "[_1]", "[i_nf]", "[trueu8]", "70000f16", "1e40f32"] {
        assert_eq!(dimstack::Input::literal(text).unwrap_err().code(), Code::Literal, "{text}");
    }
    assert_eq!(evaluate("1.234 :round(0.5)").unwrap_err().code(), Code::ElementType);
    let vector: dimstack::Type = "[n]f32".parse().unwrap();
    let error = Program::parse(":windows(-3)").unwrap().check([("x", vector)]).unwrap_err();
    assert_eq!(error.code(), Code::Length);
}

#[test]
fn a_program_that_runs_again_sees_its_new_inputs() {
    let program = Program::parse(":matmul(x) :mul(k) :at(0) :at(1)").unwrap();
    let run = |x: &Array, k: i64| {
        let result = program.run([("x", x.clone()), ("k", k.into())]).unwrap();
        result.into_array().unwrap().get::<i64>([]).unwrap()
    };
    let [small, other] = ["[[1, 2], [3, 4]]", "[[5, 6], [7, 8]]"].map(crate::common::literal);
    assert_eq!([run(&small, 1), run(&other, 1), run(&other, 2)], [10, 78, 156]);
    assert_eq!(run(&other.permute([1, 0]).unwrap(), 2), 182);
    assert_eq!(run(&other.subset(0, .., -1).unwrap(), 2), 208);
    // Small integers are multiplied as floats, which must not hold for the next ones.
    let [ones, large] = [1i64, 100_000_001].map(|value| Array::full([32, 32], value).unwrap());
    assert_eq!([run(&ones, 1), run(&large, 1)], [32, 32 * 100_000_001 * 100_000_001]);
}

#[test]
fn a_half_is_rounded_once() {
    let halves = evaluate("[2049.00001, 2050.99999, 2049, -1e300, 1e-300, nan] :f16").unwrap();
    assert_eq!(halves, "[2050.0, 2050.0, 2048.0, -inf, 0.0, nan]");
    assert_eq!(evaluate("2049.00001f16").unwrap(), "2050.0");
}

#[test]
fn lanes_may_be_shorter_than_the_ranks_that_are_picked() {
    // Lanes that lie in too many short groups to be sorted side by side.
    let x = Array::from_vec([1, 3, 3, 4], (0..36).map(f64::from).collect()).unwrap();
    let x = x.subset(3, ..3, 1).unwrap().permute([0, 3, 2, 1]).unwrap();
    assert_eq!(
        apply(":sort :at([0, 0]) AS picks :at(1) :maximum(picks :at(0))", &x),
        x.project(0, 0).unwrap()
    );
}

#[test]
fn rows_of_every_length_sort_side_by_side() {
    let mut rng = fastrand::Rng::with_seed(3);
    for length in (1..70).chain([127, 129, 201, 257, 513, 1000]) {
        let values: Vec<i32> = (0..5 * length).map(|_| rng.i32(-2000..2000)).collect();
        let x = Array::from_vec([5, length], values.clone()).unwrap();
        let (mut sorted, rank) = (values, rng.usize(..length));
        sorted.chunks_mut(length).for_each(<[i32]>::sort);
        assert_eq!(apply("MAP :sort", &x).to_vec::<i32>().unwrap(), sorted);
        let picked: Vec<i32> = sorted.chunks(length).map(|row| row[rank]).collect();
        assert_eq!(apply(&format!("MAP :sort :at([{rank}])"), &x).to_vec::<i32>().unwrap(), picked);
    }
}
