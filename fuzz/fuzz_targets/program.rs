//! Any text is parsed, checked, translated and emitted, or gets a report.

#![no_main]

use dimstack::{Program, Type};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let input: Type = "[4][6]f32".parse().unwrap();
    let emitted = Program::parse(text).and_then(|program| program.emit([("x", input)]));
    let translated = dimstack::translate("x", text, false).map(|translation| translation.text);
    for error in [emitted, translated].into_iter().filter_map(Result::err) {
        assert!(!error.to_string().is_empty());
    }
});
