//! Random programs must give the same results however they are run.
//!
//! `DIMSTACK_PROGRAMS` and `DIMSTACK_SEED` set how many programs are tried, and from which seed.

mod generate;

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;

use self::generate::{Case, case};
use crate::kernels::{Isa, Threads};
use crate::sparse::{Batches, TripletSource, TripletStream, Triplets};
use crate::{
    Array, ArrayFile, Backend, ChunkStore, Code, Coo, ElementType, Format, Input, Options, Program,
    Proxy, ReadOptions, Result, Value,
};

/// Every result of a program.
type Outcome = Result<Vec<Array>>;

/// At most this share of the runs under a tiny budget may be refused.
const MOST_REFUSED: f64 = 0.15;

/// The array that a `.npy` file of a result would hold.
fn portable(result: &Value) -> Result<Array> {
    result.to_array()?.to_row_major()?.converted(result.element().portable())
}

/// Parses afresh, so that no plan is kept from another way of running.
fn run(text: &str, options: &Options, inputs: Vec<(&str, Input)>) -> Outcome {
    let results = Program::parse(text)?.run_with(options, inputs)?;
    results.iter().map(|(_, value)| portable(value)).collect()
}

/// The same, with about half of the results going through files.
fn run_into_files(
    text: &str,
    options: &Options,
    inputs: Vec<(&str, Input)>,
    rng: &mut Rng,
) -> Outcome {
    let (program, folder) = (Program::parse(text)?, tempfile::tempdir()?);
    let path = |k: usize| folder.path().join(format!("{k}.npy"));
    let files = (0..program.check(inputs.clone())?.len())
        .map(|k| if rng.bool() { ArrayFile::open(path(k), Format::Npy) } else { Ok(None) });
    let mut files = files.collect::<Result<Vec<_>>>()?;
    let held = program.run_into(
        options,
        inputs,
        &mut Vec::from_iter(files.iter_mut().map(Option::as_mut)),
    )?;
    let mut held = held.iter();
    let read = |(k, file): (usize, Option<ArrayFile>)| match file {
        Some(file) => {
            file.finish()?.commit()?;
            ReadOptions::default()
                .read(path(k))?
                .input
                .value()
                .expect("a file has values")
                .to_array()
        }
        None => portable(held.next().expect("a result without a file is returned").1),
    };
    files.into_iter().enumerate().map(read).collect()
}

/// One thread, and neither rewrites nor fusion.
fn plain(mut options: Options) -> Options {
    (options.settings.target.optimises, options.settings.threads) = (false, Threads::ONE);
    options
}

fn compare(got: &Outcome, want: &Outcome, tolerance: f64) -> std::result::Result<(), String> {
    match (got, want) {
        (Ok(got), Ok(want)) if got.len() == want.len() => {
            got.iter().zip(want).try_for_each(|(got, want)| compare_arrays(got, want, tolerance))
        }
        (Ok(got), Ok(want)) => Err(format!("it has {} results, not {}", got.len(), want.len())),
        (Err(got), Err(want)) if got.code() == want.code() => Ok(()),
        (Err(got), Err(want)) => Err(format!("it fails with {got}\n  and should with {want}")),
        (Err(error), _) => Err(format!("it fails: {error}")),
        (_, Err(error)) => Err(format!("it should fail: {error}")),
    }
}

fn compare_arrays(got: &Array, want: &Array, tolerance: f64) -> std::result::Result<(), String> {
    if (got.element(), got.shape()) != (want.element(), want.shape()) {
        return Err(format!("it gives {got:?}, not {want:?}"));
    }
    let largest = want
        .scalars()
        .map(|value| value.number().complex().norm())
        .filter(|norm| norm.is_finite())
        .fold(1.0, f64::max);
    let is_close = |a: f64, b: f64| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * largest
    };
    let differs = |(a, b): &(crate::Scalar, crate::Scalar)| match (
        a.number().complex(),
        b.number().complex(),
    ) {
        _ if want.element().is_whole() || tolerance == 0.0 => a != b,
        // Which part of a complex number becomes NaN or infinite depends on the order of the work.
        (a, b) if want.element().is_complex() && !a.is_finite() && !b.is_finite() => false,
        (a, b) => !is_close(a.re, b.re) || !is_close(a.im, b.im),
    };
    let first = got.scalars().zip(want.scalars()).enumerate().find(|(_, pair)| differs(pair));
    first.map_or(Ok(()), |(position, (a, b))| Err(format!("element {position} is {a}, not {b}")))
}

struct Chunks(Array, Vec<usize>);

impl ChunkStore for Chunks {
    fn element(&self) -> ElementType {
        self.0.element()
    }

    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn chunk_shape(&self) -> &[usize] {
        &self.1
    }

    fn fetch(&self, ids: &[u64]) -> Result<Vec<Array>> {
        let chunk = |&id: &u64| {
            crate::array::ranges_of(self, id)
                .into_iter()
                .enumerate()
                .try_fold(self.0.clone(), |view, (axis, range)| view.subset(axis, range, 1))
        };
        ids.iter().map(chunk).collect()
    }
}

struct Batched(Triplets, usize);

impl TripletSource for Batched {
    fn batches(&self, _: bool) -> Result<Batches> {
        let (all, length) = (self.0.clone(), self.1);
        Ok(Box::new(
            (0..all.len())
                .step_by(length)
                .map(move |first| Ok(all.part(first..all.len().min(first + length)))),
        ))
    }
}

fn stream(matrix: &Coo, batch: usize) -> TripletStream {
    let (rows, columns): (Vec<i64>, Vec<i64>) =
        matrix.coordinates().map(|(row, column)| (row as i64, column as i64)).unzip();
    let source = Arc::new(Batched(
        Triplets { rows: rows.into(), columns: columns.into(), values: matrix.values().clone() },
        batch,
    ));
    TripletStream {
        source,
        shape: matrix.shape(),
        element: matrix.element(),
        may_sort: false,
        base: 0,
        name: None,
    }
}

/// How many runs there have been under a tiny budget, and how many of them were refused.
#[derive(Default)]
struct Refusals {
    runs: Cell<u32>,
    refused: Cell<u32>,
}

/// Runs a case in every way that the engine has, and says how one differs.
fn try_engine(case: &Case, seed: u64, refusals: &Refusals) -> std::result::Result<(), String> {
    let (rng, program) = (&mut Rng::with_seed(seed), case.text());
    let want = run(&program, &plain(Options::default()), case.inputs());
    let threads = |count| Options::default().threads(NonZeroUsize::new(count).expect("not zero"));
    let agree = |way: &str, got: &Outcome| {
        compare(got, &want, case.tolerance).map_err(|difference| format!("{way}: {difference}"))
    };

    let fused = run(&program, &threads(1), case.inputs());
    agree("fused", &fused)?;
    for count in [2, 7] {
        compare(&run(&program, &threads(count), case.inputs()), &fused, 0.0)
            .map_err(|difference| format!("{count} threads: {difference}"))?;
    }
    for isa in Isa::available().into_iter().skip(1) {
        let mut options = threads(1);
        options.settings.target.isa = isa;
        agree(&format!("{isa:?}"), &run(&program, &options, case.inputs()))?;
    }

    let bytes = |array: &Array| (array.len() * array.element().size()) as u64;
    let room = want.iter().flatten().map(bytes).sum::<u64>() * 3 / 2
        + case.inputs[2..].iter().map(|input| bytes(&input.1)).sum::<u64>()
        + bytes(&case.inputs[0].1) / rng.u64(1..8)
        + 256;
    let held = |input: &Input| match input.value() {
        Some(Value::Dense(array)) => bytes(&array.storage()),
        Some(Value::Sparse(matrix)) => bytes(matrix.values()) + 16 * matrix.nnz() as u64,
        Some(Value::Proxy(_) | Value::Stream(_)) | None => 0,
    };
    let stored = |store: &mut dyn FnMut(&Array) -> Option<Input>| -> Vec<(&str, Input)> {
        case.inputs
            .iter()
            .map(|(name, array)| (*name, store(array).unwrap_or_else(|| array.into())))
            .collect()
    };
    let within = |way: &str, inputs: Vec<(&str, Input)>| {
        agree(way, &run(&program, &threads(2), inputs.clone()))?;
        refusals.runs.update(|runs| runs + 1);
        let tiny = threads(2).memory(room + inputs.iter().map(|input| held(&input.1)).sum::<u64>());
        match run_into_files(&program, &tiny, inputs, &mut Rng::with_seed(seed)) {
            Err(error) if error.code() == Code::Memory => {
                refusals.refused.update(|refused| refused + 1);
                Ok(())
            }
            got => agree(&format!("{way} under a budget"), &got),
        }
    };
    within(
        "proxy",
        stored(&mut |array| {
            let chunk = array
                .shape()
                .iter()
                .map(|&length| rng.usize(1 + length / 8..=length + 1))
                .collect();
            Some(Proxy::new(Chunks(array.clone(), chunk)).ok()?.into())
        }),
    )?;
    // In a product, an unstored zero times infinity is zero.
    if case.is_finite || !["mul", "gram", "solve"].iter().any(|word| case.text().contains(word)) {
        within(
            "sparse",
            stored(&mut |array| {
                Some(Coo::from_dense(array).ok().filter(|_| rng.u8(..5) > 0)?.into())
            }),
        )?;
        let mut is_first = true;
        within(
            "stream",
            stored(&mut |array| {
                Some(
                    stream(
                        &Coo::from_dense(array).ok().filter(|_| std::mem::take(&mut is_first))?,
                        rng.usize(1..200),
                    )
                    .into(),
                )
            }),
        )?;
    }
    Ok(())
}

fn try_futhark(case: &Case, _: u64) -> std::result::Result<(), String> {
    let program = case.text();
    let used = || {
        case.inputs()
            .into_iter()
            .filter(|(name, _)| {
                *name == "x"
                    || case.text().split(|c: char| !c.is_alphanumeric()).any(|word| word == *name)
            })
            .collect()
    };
    let want = run(&program, &Options::default(), used());
    match run(&program, &Options::default().futhark(Backend::C), used()) {
        // The engine need not find a fault in a value that reaches no result.
        Err(error)
            if error.to_string().contains("Backtrace")
                && want.as_ref().is_ok_and(|results| {
                    results.iter().chain([&case.inputs[0].1]).any(Array::is_empty)
                }) =>
        {
            Ok(())
        }
        Err(error) if error.code() == Code::Untranslatable => Ok(()),
        Err(error) if error.code() == Code::Futhark => Err(error.to_string()),
        got => compare(&got, &want, case.tolerance),
    }
}

/// Tries programs, and reports each failure with as few of its words as still fail.
fn explore(
    default_count: u64,
    volume: fn(u64) -> usize,
    attempt: impl Fn(&Case, u64) -> std::result::Result<(), String>,
) {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
    };
    let first = setting("DIMSTACK_SEED", 0);
    let mut failures = 0;
    for seed in first..first + setting("DIMSTACK_PROGRAMS", default_count) {
        let Ok(mut case) = catch_unwind(|| case(seed, volume(seed))) else {
            failures += 1;
            eprintln!("seed {seed}: generating it panics");
            continue;
        };
        let outcome = |case: &Case| {
            catch_unwind(AssertUnwindSafe(|| attempt(case, seed)))
                .unwrap_or_else(|_| Err("it panics".into()))
        };
        let Err(mut difference) = outcome(&case) else { continue };
        let whole = case.text();
        for position in (0..case.words.len()).rev() {
            let word = case.words.remove(position);
            match outcome(&case) {
                Err(smaller)
                    if smaller.split(':').next() == difference.split(':').next()
                        && smaller.contains("fail") == difference.contains("fail") =>
                {
                    difference = smaller
                }
                _ => case.words.insert(position, word),
            }
        }
        let types: Vec<String> =
            case.inputs().iter().map(|(name, input)| format!("{name}={}", input.ty())).collect();
        eprintln!(
            "seed {seed}: {}\n  from {whole}\n  {}\n  {difference}",
            case.text(),
            types.join(" ")
        );
        failures += 1;
    }
    assert_eq!(failures, 0);
}

#[test]
fn every_way_of_running_agrees() {
    let refusals = Refusals::default();
    explore(
        300,
        |seed| {
            if seed % 50 == 49 {
                150_000
            } else if seed % 5 == 4 {
                8000
            } else {
                400
            }
        },
        |case, seed| try_engine(case, seed, &refusals),
    );
    let (runs, refused) = (refusals.runs.get(), refusals.refused.get());
    eprintln!("{refused} of {runs} runs under a tiny budget were refused");
    assert!(f64::from(refused) <= MOST_REFUSED * f64::from(runs) + 3.0);
}

#[test]
#[ignore = "needs the Futhark compiler"]
fn futhark_agrees() {
    explore(25, |_| 400, try_futhark);
}
