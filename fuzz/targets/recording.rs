//! Any file is refused, or read as a recording or a JSON export.
#![no_main]

use std::io::Write;

use fuzz::analysis;
use tracer_core::input::Input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(mut input) = Input::open(&[file.path().to_owned()]) else { return };
    let flows: Vec<_> = std::iter::from_fn(|| input.next_flow().ok()?).collect();
    analysis::show(&flows, input.catalog_mut());
});
