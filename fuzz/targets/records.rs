//! What lies within a recording's chunks, which no fuzzer would get past their checksums.
#![no_main]

mod analysis;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rest = bytes;
    analysis::show_records(std::iter::from_fn(|| {
        let record;
        (record, rest) = postcard::take_from_bytes(rest).ok()?;
        Some(record)
    }));
});
