//! Work that is larger than its budget, and sparse work that must not go dense.

use dimstack::{Array, Code, Coo, Input, Options, Outputs, Program, ReadOptions};

use crate::common::Folder;

/// Distinct whole numbers in no order.
fn scrambled(count: usize) -> Vec<f64> {
    (0..count as u64).map(|k| (k * 7919 % count as u64) as f64).collect()
}

fn save(folder: &Folder, name: &str, array: Array) {
    Outputs::from(array).save(folder.path().join(name)).unwrap();
}

/// The result of a run from file to file under a budget of 512 KiB, and its plan.
fn within_budget(folder: &Folder, arguments: &[&str]) -> (Vec<f64>, String) {
    let budget = ["--memory", "512K"];
    folder.run(&[&["run"], arguments, &budget, &["-o", "out.npy"]].concat()).ok();
    let plan = folder.run(&[&["explain"], arguments, &budget].concat()).ok().to_owned();
    let read = ReadOptions::default().read(folder.path().join("out.npy")).unwrap();
    (read.input.value().unwrap().to_array().unwrap().to_vec().unwrap(), plan)
}

#[test]
fn rows_that_are_larger_than_the_budget_stream() {
    let (folder, values) = (Folder::new(), scrambled(300_000));
    save(&folder, "x.npy", Array::from_vec([3, 100_000], values.clone()).unwrap());
    let sums: Vec<f64> = values.chunks(100_000).map(|row| row.iter().sum()).collect();
    assert_eq!(within_budget(&folder, &["MAP :sum", "x.npy"]).0, sums);
    assert_eq!(within_budget(&folder, &[":flatten :median", "x.npy"]).0, [149_999.5]);
    let shifted = within_budget(&folder, &[":neg :flatten :quantile(1)", "x.npy"]).0;
    assert_eq!(shifted, [0.0]);
}

#[test]
fn running_sums_go_on_from_block_to_block() {
    let (folder, mut sums) = (Folder::new(), scrambled(300_000));
    save(&folder, "x.npy", Array::from_vec([100_000, 3], sums.clone()).unwrap());
    (3..sums.len()).for_each(|k| sums[k] += sums[k - 3]);
    let (got, plan) = within_budget(&folder, &[":cumsum", "x.npy"]);
    assert!(got == sums && plan.contains("][0..3]"), "{plan}");
}

#[test]
fn a_gather_reads_each_slice_once() {
    for (width, method) in [(2, "sorted into a temporary file"), (100, "read as they are needed")] {
        let (folder, rows) = (Folder::new(), 300_000 / width);
        let (values, order) = (scrambled(300_000), scrambled(rows));
        save(&folder, "x.npy", Array::from_vec([rows, width], values.clone()).unwrap());
        save(&folder, "p.npy", Vec::from_iter(order.iter().map(|&row| row as i64)).into());
        let picked = order.iter().flat_map(|&row| &values[row as usize * width..][..width]);
        let (got, plan) = within_budget(&folder, &[":at(p)", "x.npy", "p=p.npy"]);
        assert!(got.iter().eq(picked) && plan.contains(method), "{plan}");
    }
}

#[test]
fn positions_may_come_from_the_file_that_they_pick_from() {
    let folder = Folder::new();
    save(&folder, "x.npy", scrambled(300_000).into());
    assert_eq!(within_budget(&folder, &[":at(:argmax)", "x.npy"]).0, [299_999.0]);
}

#[test]
fn what_must_be_read_whole_is_refused_before_it_is() {
    let folder = Folder::new();
    let mut small = ReadOptions::default();
    small.options = Options::default().memory(1 << 20);
    for name in
        ["x.npz", "x.npy.gz", "x.csv", "x.csv.gz", "x.json", "x.mtx", "x.arrow", "x.parquet"]
    {
        save(&folder, name, scrambled(300_000).into());
        let error = small.read(folder.path().join(name)).unwrap_err();
        assert_eq!(error.code(), Code::Memory, "{name}");
        assert!(error.to_string().contains("reading it needs at least"), "{error}");
    }
}

/// A ring with a million nodes, whose dense matrix no test could hold or go through.
fn ring() -> Input {
    const N: usize = 1_000_000;
    Coo::from_triplets([N, N], (0..N).step_by(1000).map(|k| (k, (k + 1000) % N, 2i64)))
        .unwrap()
        .into()
}

#[test]
fn sparse_programs_cost_their_entries() {
    for (program, want) in [
        (":flatten :sum", 2000),
        (":flatten :square :max", 4),
        (":sum_by(:length :iota :mod(3), 3) :at(0) :sum", 668),
        (":reflexive_closure :nnz", 1_001_000),
        (":boolean_product(SWAP) :trace", 1000),
        ("AS a :length :iota AS i MAP(a) :gt(i) :mul(a) RET :nnz", 1),
    ] {
        let results = Program::parse(program).unwrap().run([("x", ring())]).unwrap();
        let got = results.iter().next().unwrap().1.to_array().unwrap();
        assert_eq!(got, Array::from(want as i64), "{program}");
    }
}

#[test]
fn explain_shows_where_a_sparse_matrix_is_written_out() {
    let plan = |program| {
        Program::parse(program).unwrap().explain(&Options::default(), [("x", ring())]).unwrap().plan
    };
    assert!(plan("MAP :cumsum :max").contains("with its zeros"));
    assert!(!plan("MAP :abs :max").contains("with its zeros"));
}

#[test]
fn a_scan_steps_through_a_file_and_collects_into_one() {
    let (folder, mut sums) = (Folder::new(), scrambled(300_000));
    save(&folder, "x.npy", Array::from_vec([3000, 100], sums.clone()).unwrap());
    let columns: Vec<f64> = (0..300_000).map(|k| sums[k % 3000 * 100 + k / 3000]).collect();
    (100..sums.len()).for_each(|k| sums[k] += sums[k - 100]);
    let (got, plan) = within_budget(&folder, &["0 SCAN(x) :add(x)", "x=x.npy"]);
    assert!(got == sums && plan.contains("fill the temporary file"), "{plan}");
    assert!(within_budget(&folder, &["SWAP AS y 0 SCAN(y) y", "x.npy"]).0 == columns);
    let until = "0 SCAN(x) :add(x) UNTIL(:at(0) :gt(1e6))";
    let rounds = 1 + sums.chunks(100).position(|row| row[0] > 1e6).unwrap();
    assert_eq!(within_budget(&folder, &[until, "x=x.npy"]).0, sums[..100 * rounds]);
}

#[test]
fn a_put_streams_and_leaves_a_sparse_matrix_sparse() {
    let (folder, mut values) = (Folder::new(), scrambled(300_000));
    save(&folder, "x.npy", values.clone().into());
    values[123_456] = -1.0;
    assert!(within_budget(&folder, &[":put(123456, -1)", "x.npy"]).0 == values);
    let rows = Program::parse(":put([0, 1000], 0) :nnz").unwrap().run([("x", ring())]).unwrap();
    assert_eq!(rows.into_array().unwrap(), 998i64.into());
}

#[test]
fn a_loop_that_stops_early_needs_room_only_for_the_rounds_that_ran() {
    let program = Program::parse("TIMES(999999999999) :add(1) OUT seen UNTIL(:eq(20000))").unwrap();
    let seen = program.run([("x", 0i64)]).unwrap().into_array().unwrap();
    assert_eq!(seen, Vec::from_iter(1..=20_000i64).into());
}
