//! A note's texts lie within its section.
#![no_main]

#[path = "../../tracer-user/src/kernel/usdt_notes.rs"]
mod usdt_notes;

libfuzzer_sys::fuzz_target!(|section: &[u8]| {
    let texts: Vec<&[u8]> = usdt_notes::notes(section).flat_map(|note| note.texts).collect();
    assert!(texts.iter().map(|text| text.len()).sum::<usize>() <= section.len());
    for text in texts {
        assert!(usdt_notes::arguments(text).is_none_or(|all| all.len() <= text.len()));
    }
});
