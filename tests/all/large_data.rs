//! Proxies, budgets, and streams of triplets.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader,
};
use dimstack::{
    Array, ChunkDump, ChunkStore, Code, DumpFormat, ElementType, Options, Outputs, Proxy,
    ReadOptions, Result,
};

use crate::common::{Folder, apply, apply_with, literal};

/// A 100 by 100 matrix of its own positions, in chunks of 10 by 10. It records each batch.
#[derive(Clone, Default)]
struct Counting(Arc<Mutex<Vec<Vec<u64>>>>);

impl ChunkStore for Counting {
    fn element(&self) -> ElementType {
        ElementType::U64
    }

    fn shape(&self) -> &[usize] {
        &[100, 100]
    }

    fn chunk_shape(&self) -> &[usize] {
        &[10, 10]
    }

    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
        self.0.lock().unwrap().push(ids.into());
        Ok(ids
            .iter()
            .map(|id| {
                Vec::from_iter(
                    (0..100).map(|k| (id / 10 * 10 + k / 10) * 100 + id % 10 * 10 + k % 10),
                )
                .into()
            })
            .collect())
    }

    fn batch_limit(&self) -> usize {
        4
    }
}

impl Counting {
    fn batches(&self) -> Vec<Vec<u64>> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[test]
fn a_slice_fetches_exactly_the_chunks_that_it_touches_once() {
    let store = Counting::default();
    let proxy = Proxy::new(store.clone()).unwrap();
    let view =
        proxy.permute([1, 0]).unwrap().subset(0, 9..11, -1).unwrap().subset(1, 5.., 40).unwrap();
    assert!(store.batches().is_empty());
    assert_eq!(view.resolve().unwrap(), literal("[[510u64, 4510, 8510], [509, 4509, 8509]]"));
    assert_eq!(store.batches(), [vec![0, 1, 40, 41], vec![80, 81]]);

    // The cache is shared, and a program touches no more than a view does.
    assert_eq!(apply(":slice(5, 100, 40) MAP :at(20) RET :sum", &proxy), 13_560i64.into());
    assert_eq!(apply(":at(45) :at(9)", &proxy), 4509u64.into());
    assert_eq!(store.batches(), [[2, 42, 82]]);
}

#[test]
fn the_cache_keeps_to_its_limit() {
    let store = Counting::default();
    let proxy = Proxy::new(store.clone()).unwrap();
    proxy.set_cache_limit(2000);
    proxy.project(0, 0).unwrap().fill_cache().unwrap();
    assert_eq!((store.batches().concat().len(), proxy.cached_bytes()), (10, 1600));
    proxy.clear_cache();
    assert_eq!(proxy.cached_bytes(), 0);
    assert_eq!(proxy.with_element_limit(9999).resolve().unwrap_err().code(), Code::Memory);
    assert!(store.batches().is_empty());
}

#[test]
fn a_budget_changes_no_result_and_each_pass_reads_once() {
    let store = Counting::default();
    let (proxy, small) = (Proxy::new(store.clone()).unwrap(), Options::default().memory(40_000));
    proxy.set_cache_limit(0);
    assert_eq!(
        apply_with(&small, ":sum :slice(0, 2)", &proxy).unwrap(),
        literal("[495000, 495100]")
    );
    store.batches();
    assert_eq!(apply_with(&small, ":sub(:mean) :max :max", &proxy).unwrap(), 4950.0.into());
    assert_eq!(store.batches().concat().len(), 200);

    let refusal = apply_with(&small, ":flatten :sort :sum", &proxy).unwrap_err().to_string();
    assert!(refusal.contains("`:sort` needs") && store.batches().is_empty(), "{refusal}");
}

#[test]
fn a_result_larger_than_the_budget_streams_to_a_file() {
    let folder = Folder::new();
    let cube = Array::from_vec([40, 90, 100], (0..360_000).map(|k| k as f32).collect()).unwrap();
    Outputs::from(cube.clone()).save(folder.path().join("cube.npy")).unwrap();
    for file in ["out.npy", "out.zarr"] {
        folder.run(&["run", "ROT", "cube.npy", "-o", file, "--memory", "512K"]).ok();
        let written = ReadOptions::default().read(folder.path().join(file)).unwrap();
        assert_eq!(
            written.input.value().unwrap().to_array().unwrap(),
            cube.permute([2, 0, 1]).unwrap()
        );
    }
    folder
        .run(&["run", "ROT", "cube.npy", "--memory", "512K"])
        .fails(1, &["`ROT` needs", "512.0 KiB"]);
}

#[test]
fn a_file_that_shrinks_is_an_error() {
    let folder = Folder::new();
    let path = folder.path().join("ones.npy");
    Outputs::from(Array::full([400_000], 1f32).unwrap()).save(&path).unwrap();
    let opened = ReadOptions::default().read(&path).unwrap();
    std::fs::File::options().write(true).open(&path).unwrap().set_len(1000).unwrap();
    let error = apply_with(&Options::default(), ":sum", opened.input).unwrap_err().to_string();
    assert!(error.contains("ones.npy: it has changed"), "{error}");
}

#[test]
fn dumps_are_cut_between_records() {
    let folder = Folder::new();
    let mut dump = ChunkDump::new(folder.path().join("d"), DumpFormat::Binary, 60);
    dump.add(1, &literal("[[1u8, 2, 3], [4, 5, 6]]"), &[2, 2]).unwrap();
    dump.add(2, &literal("[258u16]"), &[5]).unwrap();
    dump.finish().unwrap();
    let record = |ids: [u64; 2], bytes: &[u8]| {
        [[ids[0], ids[1], bytes.len() as u64].map(u64::to_le_bytes).as_flattened(), bytes].concat()
    };
    assert_eq!(
        folder.read("d00000.bin"),
        [record([1, 0], &[1, 2, 4, 5]), record([1, 1], &[3, 6])].concat()
    );
    assert_eq!(folder.read("d00001.bin"), record([2, 0], &[2, 1]));
}

fn batches(batches: &[&[(i64, i64, f64)]]) -> impl RecordBatchReader + Send + use<> {
    let batch = |triplets: &&[(i64, i64, f64)]| {
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = triplets.iter().copied().collect();
        let columns: [ArrayRef; 3] = [
            Arc::new(Int64Array::from(rows)),
            Arc::new(Int64Array::from(columns)),
            Arc::new(Float64Array::from(values)),
        ];
        RecordBatch::try_from_iter(["row_id", "col_id", "value"].into_iter().zip(columns)).unwrap()
    };
    RecordBatchIterator::new(
        batches.iter().map(batch).map(Ok).collect::<Vec<_>>(),
        batch(&&[][..]).schema(),
    )
}

#[test]
fn a_row_may_span_batches_in_any_order() {
    // [[1, 2], [0, 0], [3, 4], [0, 5]], with the 4 given as 1 and 3.
    let parts: [&[_]; 3] =
        [&[(1, 1, 1.0), (1, 2, 2.0), (3, 2, 1.0)], &[(3, 1, 3.0)], &[(3, 2, 3.0), (4, 2, 5.0)]];
    for order in [[0, 1, 2], [2, 0, 1]] {
        let (gram, sums) =
            dimstack::gram_stream(batches(&order.map(|k| parts[k])), 2, &Options::default())
                .unwrap();
        assert_eq!((gram, sums), (literal("[[10.0, 14], [14, 45]]"), literal("[4.0, 11]")));
        let projected = dimstack::project_stream(
            batches(&order.map(|k| parts[k])),
            5,
            &literal("[[1], [10]]"),
            &Options::default(),
        );
        assert_eq!(projected.unwrap(), literal("[[21.0], [0], [43], [50], [0]]"));
    }
}

#[test]
fn disorder_is_an_error_that_names_the_batch_and_the_rows() {
    let error = |parts: &[&[_]]| {
        dimstack::gram_stream(batches(parts), 1, &Options::default()).unwrap_err().to_string()
    };
    assert!(
        error(&[&[(1, 1, 1.0)], &[(5, 1, 1.0), (4, 1, 1.0)]])
            .contains("batch 2 is not sorted by row: row 4 comes after row 5")
    );
    assert!(
        error(&[&[(1, 1, 1.0), (9, 1, 1.0)], &[(5, 1, 1.0)]])
            .contains("batch 2 has rows 5 to 5, and batch 1 has rows 1 to 9")
    );
}

#[test]
fn streamed_sums_have_the_same_bits_on_any_threads() {
    let mut rng = fastrand::Rng::with_seed(6);
    let triplets: Vec<_> = (0..30_000).map(|k| (k / 20 + 1, rng.i64(1..=60), rng.f64())).collect();
    let gram = |threads, batch| {
        let options =
            Options::default().threads(NonZeroUsize::new(threads).unwrap()).memory(2 << 20);
        dimstack::gram_stream(batches(&triplets.chunks(batch).collect::<Vec<_>>()), 60, &options)
            .unwrap()
    };
    assert_eq!(gram(1, 999), gram(7, 999));
}

#[test]
fn an_unsorted_file_is_sorted_and_an_unsorted_pipe_refused() {
    let triplets: Vec<_> = (0..20_000).map(|k| (if k == 0 { 20_000 } else { k }, 1, 2.0)).collect();
    let reader = batches(&triplets.chunks(5000).collect::<Vec<_>>());
    let mut writer =
        arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &reader.schema()).unwrap();
    reader.for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    let (bytes, folder) = (writer.into_inner().unwrap(), Folder::new());
    assert_eq!(
        folder.write("a.arrows", &bytes).run(&["run", ":gram", "a.arrows"]).ok(),
        "[[80000.0]]"
    );
    folder
        .pipe(&bytes, &["run", ":gram", "-", "--from", "arrow"])
        .fails(1, &["batch 1", "row 1 comes after row 20000"]);
}

#[test]
fn a_pipe_that_is_needed_twice_is_kept() {
    let folder = Folder::new();
    let stream = folder.run(&["run", "[[1, 0], [0, 2], [3, 0]] :sparse", "--to", "arrow"]).bytes;
    assert_eq!(
        folder.pipe(&stream, &["run", ":matmul(:sum)", "-", "--from", "arrow"]).ok(),
        "[4, 4, 12]"
    );
}

#[test]
fn a_stream_gives_what_the_matrix_would() {
    let folder = Folder::new();
    let stream =
        folder.run(&["run", "[[1, 0], [0, 2], [3, 0], [4, 5]] :sparse", "--to", "arrow"]).bytes;
    for (program, result) in [
        ("MAP :sum RET :at([0, 1, 3, 2])", "[1, 2, 9, 3]"),
        ("MAP :sum RET :slice(1) :concat(0) :reverse", "[0, 9, 3, 2]"),
        ("SWAP MAP :argmin", "[1, 0]"),
        (":le(2) :f16", "[[1.0, 1.0], [1.0, 1.0], [0.0, 1.0], [0.0, 0.0]]"),
        (":mul([10, -1] :sort)", "[[-1, 0], [0, 20], [-3, 0], [-4, 50]]"),
    ] {
        assert_eq!(
            folder.pipe(&stream, &["run", program, "-", "--from", "arrow"]).ok(),
            result,
            "{program}"
        );
    }
}

#[test]
fn a_store_that_changes_its_type_is_an_error() {
    struct Fickle(Arc<Mutex<Array>>);
    impl ChunkStore for Fickle {
        fn element(&self) -> ElementType {
            self.0.lock().unwrap().element()
        }
        fn shape(&self) -> &[usize] {
            &[2]
        }
        fn chunk_shape(&self) -> &[usize] {
            &[2]
        }
        fn fetch(&self, _: &[u64]) -> dimstack::Result<Vec<Array>> {
            let mut chunk = self.0.lock().unwrap();
            *chunk = literal("[1u8, 2]");
            Ok(vec![chunk.clone()])
        }
    }
    let proxy = Proxy::new(Fickle(Arc::new(literal("[1.0, 2.0]").into()))).unwrap();
    assert_eq!(apply_with(&Options::default(), ":sum", proxy).unwrap_err().code(), Code::Format);
}

#[test]
fn a_file_that_no_run_has_filled_cannot_take_its_place() {
    let folder = Folder::new();
    let file = dimstack::ArrayFile::open(folder.path().join("a.npy"), dimstack::Format::Npy);
    assert!(file.unwrap().unwrap().finish().is_err());
    assert!(folder.names().is_empty());
}
