//! An input that is read while a program runs gives the answer for what it held when it was opened, or an error.

use std::fs;
use std::path::Path;

use dimstack::{Array, Coo, Input, Options, Outputs, ReadOptions, Value};

use crate::common::{Folder, apply, apply_with};

const COUNT: usize = 600_000;

/// `COUNT` times this number: too many to be read on opening, and several chunks of Zarr.
fn save(path: &Path, number: f64) {
    let value: Value = match path.extension().unwrap().to_str() {
        Some("npy" | "zarr") => Array::full([COUNT, 1], number).unwrap().into(),
        _ => Coo::from_triplets([COUNT, 1], (0..COUNT / 20).map(|row| (row, 0, 20.0 * number)))
            .unwrap()
            .into(),
    };
    Outputs::from(value).save(path).unwrap();
}

/// Opens a file of ones called `name`, with one of twos beside it. Returns their sum after `change`, or the error.
fn sum_after(name: &str, change: impl FnOnce(&Path, &Path) -> std::io::Result<()>) -> String {
    let folder = Folder::new();
    let (ones, twos) = (folder.path().join(name), folder.path().join(format!("new-{name}")));
    save(&twos, 2.0);
    save(&ones, 1.0);
    let input = ReadOptions::default().read(&ones).unwrap().input;
    // File times may be as coarse as a tick of the kernel's clock.
    std::thread::sleep(std::time::Duration::from_millis(20));
    change(&ones, &twos).unwrap();
    apply_with(&Options::default(), ":sum", input)
        .map_or_else(|error| error.to_string(), |sum| sum.to_string())
}

#[track_caller]
fn assert_changed(outcome: String) {
    assert!(outcome.contains("it has changed since it was opened"), "{outcome}");
}

#[test]
fn a_file_that_is_rewritten_is_an_error_and_one_that_is_replaced_is_not() {
    for name in ["a.npy", "a.arrow", "a.parquet"] {
        let rewritten = sum_after(name, |old, new| fs::write(old, fs::read(new)?));
        // A Parquet file of so few distinct values is small enough to have been read.
        assert!(rewritten.contains("has changed") || rewritten == "[600000.0]", "{rewritten}");
        assert_eq!(sum_after(name, |old, new| fs::rename(new, old)), "[600000.0]");
    }
}

#[cfg(unix)]
#[test]
fn a_rewritten_file_whose_time_is_set_back_is_an_error() {
    assert_changed(sum_after("a.npy", |old, new| {
        let time = old.metadata()?.modified()?;
        fs::write(old, fs::read(new)?)?;
        fs::File::open(old)?.set_modified(time)
    }));
}

#[test]
fn a_zarr_array_that_changes_in_any_way_is_an_error() {
    let chunk = |array: &Path| array.join("c/1/0");
    assert_changed(sum_after("a.zarr", |old, _| fs::rename(old, old.with_extension("moved"))));
    assert_changed(sum_after("a.zarr", |old, new| {
        fs::remove_dir_all(old).and(fs::rename(new, old))
    }));
    assert_changed(sum_after("a.zarr", |old, new| fs::write(chunk(old), fs::read(chunk(new))?)));
    assert_changed(sum_after("a.zarr", |old, _| fs::remove_file(chunk(old))));
    assert_eq!(sum_after("a.zarr", |_, new| fs::remove_dir_all(new)), "[600000.0]");
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_keeps_no_other_program_from_writing_to_its_input() {
    use std::os::unix::fs::OpenOptionsExt;
    use std::sync::atomic::{AtomicBool, Ordering};
    let (folder, is_done) = (Folder::new(), AtomicBool::new(false));
    let path = folder.path().join("a.npy");
    save(&path, 1.0);
    let open = || fs::File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path);
    std::thread::scope(|scope| {
        // This is how `truncate` opens a file.
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                open().unwrap();
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        });
        let outcome = folder.run(&["run", ":cos :sum :gt(0)", "a.npy", "--memory", "3M"]);
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(outcome.ok(), "[true]");
    });
}

#[test]
fn several_passes_over_one_arrow_file_can_run_at_once() {
    let folder = Folder::new();
    let rows = 150_000;
    let matrix =
        Coo::from_triplets([rows, 1], (0..rows).map(|row| (row, 0, row as i64 + 1))).unwrap();
    for name in ["a.arrow", "a.arrows", "a.parquet"] {
        Outputs::from(Value::from(matrix.clone())).save(folder.path().join(name)).unwrap();
        let input: Input = ReadOptions::default().read(folder.path().join(name)).unwrap().input;
        let sum = || apply(":sum", &input).to_vec::<i64>().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(sum(), [150_000 * 150_001 / 2]));
            }
        });
    }
}
