//! One snapshot for each rule of the planner, so that lost fusion fails a test.

use dimstack::{Options, Program, Type};

fn plan(program: &str, inputs: &str) -> String {
    let inputs = inputs
        .split(' ')
        .map(|input| input.split_once('=').unwrap())
        .map(|(name, ty)| (name, ty.parse::<Type>().unwrap()));
    Program::parse(program).unwrap().explain(&Options::default(), inputs).unwrap().plan
}

macro_rules! plans {
    ($($name:ident: $program:literal on $inputs:literal;)*) => {$(
        #[test]
        fn $name() {
            insta::with_settings!({ omit_expression => true, description => concat!($program, "  on  ", $inputs) }, {
                insta::assert_snapshot!(plan($program, $inputs));
            });
        }
    )*};
}

plans! {
    row_softmax_is_one_stage: "MAP :sub(:max) :exp :div(:sum) RET" on "x=[32000][1000]f32";
    a_reduction_across_tiles_ends_a_stage: ":sub(:mean) :div(:std)" on "x=[160000][100]f64";
    views_move_nothing: ":split(10) SWAP SWAP :flatten :slice(5)" on "x=[1000]f32";
    nested_sums_merge: "MAP MAP :i32.sum RET :i32.sum RET :i32.sum" on "x=[500][60][70]i32";
    a_flatten_before_a_reduction_is_free: ":exp :flatten :max" on "x=[500][700]f32";
    short_rows_run_across_rows: "MAP :square :sum :sqrt RET" on "x=[1000000][3]f32";
    clashing_strides_get_square_tiles: ":add(SWAP)" on "x=[4000][4000]f64";
    a_sum_absorbs_a_squared_difference: "MAP AS p c MAP :sub(p) :square :sum RET :argmin RET" on "x=[300000][16]f64 c=[32][16]f64";
    a_spelled_product_reaches_the_matrix_kernel: "MAP AS row y SWAP MAP :mul(row) :sum" on "x=[500][300]f32 y=[300][400]f32";
    a_product_with_the_sum_outside_does_too: "SWAP MAP(y) MAP :mul(y) RET RET :sum" on "x=[500][300]f64 y=[300][400]f64";
    small_integer_products_are_exact_in_floats: ":gram" on "x=[5000][64]u8";
    sibling_reductions_share_a_pass: "AS a :min OUT low a :max OUT high a :mean OUT mean" on "x=[1000000][20]f32";
    narrow_integers_stay_narrow: ":add(y) :gt(300)" on "x=[100000]u8 y=[100000]u8";
    a_sum_that_may_overflow_is_checked: ":sum" on "x=[1000000]i64";
    costly_work_is_not_repeated: ":exp :windows(50) MAP :max" on "x=[1000000]f64";
    a_median_needs_no_full_sort: "MAP :median" on "x=[1000][5001]f32";
    reductions_of_long_rows_share_one_pass: "MAP :sub(:mean) :abs :argmax" on "x=[5000][1000]f32";
    but_not_those_of_long_columns: ":sub(:mean) :abs :argmax" on "x=[1000][5000]f32";
    narrow_rows_are_reduced_as_one: ":max" on "x=[1000000][3]f32";
    scattered_runs_get_longer_tiles: ":sum" on "x=[96][336000]f32";
    a_complex_matrix_times_a_vector_is_a_product: ":matmul(v)" on "x=[2000][1000]c64 v=[1000]c64";
    short_integer_sums_stay_narrow: ":windows(3) MAP :sum :gt(4)" on "x=[5000][5000]u8";
    simple_powers_are_products_and_roots: ":pow(3) :add(x :pow(-0.5))" on "x=[100000]f64";
    what_a_loop_does_not_change_is_hoisted: "TIMES(10) :add(y :exp) RET" on "x=[100000]f32 y=[100000]f32";
}

#[test]
fn a_sparse_row_map_works_on_the_entries() {
    let matrix =
        dimstack::Coo::from_triplets([1000, 1000], (0..5000).map(|k| (k / 5, k * 7 % 1000, 1.0)))
            .unwrap();
    let program = Program::parse("MAP :div(:sum) :mul(1e4) :log1p RET").unwrap();
    insta::assert_snapshot!(program.explain(&Options::default(), [("a", matrix)]).unwrap().plan);
}

#[test]
fn the_tree() {
    let program = Program::parse(
        "INPUT x [n][m]f32 SWAP MAP(y) :sub(:max) RET AS a TIMES(3) ROT UNTIL(true) OUT z",
    )
    .unwrap();
    insta::assert_snapshot!(program.ir());
}
