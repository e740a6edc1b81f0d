//! Any batch or syscall is refused, or goes through each agent's decoder, the call trees and the views.
#![no_main]

use fuzz::analysis;
use tracer_common::{
    protocol::record::{Record, Words, Writer},
    ring::kind,
};
use tracer_decode::replay::Input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // What can be read can be written, and is then read the same.
    let mut words = Words(bytes);
    while let Some((record, time)) = words.record() {
        let mut writer = Writer::default();
        writer.record(time.unwrap_or(0), &record);
        assert_eq!(Words(&writer.bytes).record(), Some((record.clone(), time)));
        if let Record::Note { kind, fields } = record
            && let Some(note) = fields.note(kind)
        {
            let mut writer = Writer::default();
            writer.note(0, &note);
            assert_eq!(Words(&writer.bytes[8..]).note(kind), Some(note));
        }
    }
    for agent in analysis::AGENTS {
        let records =
            [kind::BATCH, kind::SYSCALL].map(|kind| Input::record(kind, analysis::NOW, bytes));
        analysis::show_session(agent, records);
    }
});
