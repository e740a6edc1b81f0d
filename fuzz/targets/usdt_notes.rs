//! A note's texts lie within its section.
#![no_main]

use tracer_decode::usdt;

libfuzzer_sys::fuzz_target!(|section: &[u8]| {
    let texts: Vec<&[u8]> = usdt::notes(section).flat_map(|note| note.texts).collect();
    assert!(texts.iter().map(|text| text.len()).sum::<usize>() <= section.len());
    for text in texts {
        assert!(usdt::arguments(text).is_none_or(|all| all.len() <= text.len()));
    }
});
