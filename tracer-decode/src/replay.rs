//! All that a decoder was given, in a form that can be saved and given to another.

use serde::{Deserialize, Serialize};
use tracer_common::protocol::control::Message;
use tracer_core::model::event::{ProcessId, Record};

use crate::{Decoded, Decoder, Emitter, Now, Options};

#[derive(Serialize, Deserialize)]
pub enum Input {
    Begin(Options),
    Message(Message),
    /// A record of the ring, in hexadecimal.
    Record {
        kind: u16,
        time: u64,
        payload: String,
    },
    Gap,
    CaughtUp(u64),
}

/// The records of one process, with the first input's time as zero.
pub fn replay(inputs: impl IntoIterator<Item = (Now, Input)>) -> Vec<Record> {
    let mut inputs = inputs.into_iter();
    let Some((began, Input::Begin(options))) = inputs.next() else { return Vec::new() };
    let (mut decoder, mut out) =
        (Decoder::new(options, None), Emitter::new(ProcessId(1), began.monotonic));
    for (now, input) in inputs {
        out.now = now;
        match input {
            Input::Begin(_) => break,
            Input::Message(message) => decoder.message(message, &mut out),
            Input::Record { kind, time, payload } => {
                let payload =
                    data_encoding::HEXLOWER.decode(payload.as_bytes()).unwrap_or_default();
                assert_eq!(decoder.record(kind, &payload, time, true, &mut out), Decoded::Yes);
            }
            Input::Gap => decoder.gap(&mut out),
            Input::CaughtUp(time) => decoder.caught_up(time, &mut out),
        }
    }
    decoder.finish(&mut out);
    out.records
}
