//! Any text is parsed, checked, translated, emitted and run, or gets a report.

#![no_main]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use dimstack::{Array, Options, Program};

/// A run is stopped after this many rounds and blocks, and may span this many elements.
const LIMITS: (u32, f64) = (1000, 1e6);

fn run(program: &Program, x: &Array) -> dimstack::Result<String> {
    let (steps, outcome) = program.trace([("x", x)]);
    outcome?;
    let spans = steps.iter().map(|step| {
        let lengths = step.auxiliary.iter().chain(&step.target.dimensions);
        lengths.map(|dimension| dimension.length.unwrap_or(1).max(1) as f64).product::<f64>()
    });
    if spans.fold(0.0, f64::max) > LIMITS.1 {
        return Ok(String::new());
    }
    let (stop, reports) = (Arc::new(AtomicBool::new(false)), AtomicU32::new(0));
    let options = Options::default().memory(1 << 24).interrupt(stop.clone()).progress(move |_, _| {
        stop.store(reports.fetch_add(1, Ordering::Relaxed) > LIMITS.0, Ordering::Relaxed);
    });
    Ok(program.run_with(&options, [("x", x)])?.to_string())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let x = Array::from_vec([4, 6], (0..24).map(|k| (k % 5) as f32 - 1.5).collect()).unwrap();
    let program = Program::parse(text);
    let emitted = program.clone().and_then(|program| program.emit([("x", &x)]));
    let results = program.and_then(|program| run(&program, &x));
    let translated = dimstack::translate("x", text, false).map(|translation| translation.text);
    for error in [emitted, results, translated].into_iter().filter_map(Result::err) {
        assert!(!error.to_string().is_empty());
    }
});
