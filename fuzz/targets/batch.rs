//! Any batch is refused, or goes through the call trees and the views.
#![no_main]

mod analysis;
#[allow(dead_code, reason = "the decoders use the rest")]
#[path = "../../tracer-user/src/runtime/batches/words.rs"]
mod words;

use tracer_core::model::{event::{ProcessId, Record, Run, ThreadId}, time::Time};





libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((events, notes)) = words::parse(bytes, 1 << 40, Time) else { return };
    assert!(events.len() + notes.len() <= bytes.len() / 8);
    let run = Run { process: ProcessId(1), thread: ThreadId(1), tid: 1, events };
    analysis::show_records([Record::Run(run)]);
});
