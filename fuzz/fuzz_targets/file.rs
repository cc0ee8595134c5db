//! Any bytes, in the format that the first one picks, are read or get a report.

#![no_main]

use dimstack::{Format, Options, ReadOptions};

const FORMATS: [Format; 7] = [
    Format::Csv,
    Format::Mtx,
    Format::Text,
    Format::Json,
    Format::Futhark,
    Format::FutharkBinary,
    Format::Npy,
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, bytes)) = data.split_first() else { return };
    let mut reading = ReadOptions::default();
    reading.options = Options::default().memory(64 << 20);
    let format = FORMATS[usize::from(choice) % FORMATS.len()];
    if let Err(error) = reading.read_from("input", std::io::Cursor::new(bytes.to_vec()), format) {
        assert!(!error.to_string().is_empty());
    }
});
