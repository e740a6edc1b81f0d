//! A recording that keeps only its newest part.

use std::{fs::File, io::Seek};

use tracer_core::{
    input::Input,
    model::{SkipCode, Skipped, event::Record},
    recording::Writer,
};

use crate::script::*;

#[test]
fn a_limited_recording_never_outgrows_its_limit_and_keeps_its_end_whole() {
    const LIMIT: u64 = 8 << 10;
    const CALLS: u64 = 3000;
    let mut script = Script::new();
    let skipped = Skipped::new(SkipCode::NotRewritten, "Huge.count", "too large");
    script.records.push(Record::Skipped { process: SERVER, skipped });
    script.enter(0, "main");
    for call in 1..=CALLS {
        script.call(1000 * call, 1000 * call + call % 997, "tick").progress(1000 * call + 999);
    }
    script.exit(1000 * CALLS + 999);

    let new_file = || tempfile::NamedTempFile::new().unwrap();
    let mut file = new_file();
    let mut writer = Writer::<File>::limited(file.reopen().unwrap(), LIMIT);
    for record in &script.records {
        writer.write(record).unwrap();
        assert!(file.seek(std::io::SeekFrom::End(0)).unwrap() <= LIMIT);
        if writer.is_full() {
            let old = std::mem::replace(&mut file, new_file());
            writer.keep_newest(old, file.reopen().unwrap()).unwrap();
        }
    }
    writer.finish().unwrap();

    let (mut input, mut starts) = (Input::open(&[file.path().into()]).unwrap(), Vec::new());
    while let Some(flow) = input.next_flow().unwrap() {
        starts.extend(flow.calls.iter().map(|call| call.start.0 / 1_000_000));
    }
    assert!(starts[0] > CALLS / 2 && starts.len() > 100, "{starts:?}");
    assert!(starts.iter().copied().eq(starts[0]..=CALLS));
    let catalog = input.catalog();
    let reasons: Vec<&str> = catalog.skipped.iter().map(|skipped| &*skipped.reason).collect();
    assert_eq!(reasons, ["--max-size kept only the newest part", "too large"]);
    assert_eq!((catalog.lost_events, catalog.processes.len()), (0, 2));
}
