//! All that a decoder was given, in a form that can be saved and given to another.

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use tracer_common::protocol::control::{Message, Named};
use tracer_core::model::{
    event::{ProcessId, Record},
    function::Function,
};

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

impl Input {
    pub fn record(kind: u16, time: u64, payload: &[u8]) -> Self {
        Self::Record { kind, time, payload: HEXLOWER.encode(payload) }
    }

    /// What an agent would have said of a function that we looked up.
    pub fn named(id: u32, Function { kind, name, file, line, column, .. }: &Function) -> Self {
        let functions = vec![Named { line: *line, column: *column, ..Named::new(id, *kind, name) }];
        Self::Message(Message::Functions {
            track: None,
            class: None,
            file: file.clone(),
            functions,
        })
    }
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
                let payload = HEXLOWER.decode(payload.as_bytes()).unwrap_or_default();
                assert_eq!(decoder.record(kind, &payload, time, true, &mut out), Decoded::Yes);
            }
            Input::Gap => decoder.gap(&mut out),
            Input::CaughtUp(time) => decoder.caught_up(time, &mut out),
        }
    }
    decoder.finish(&mut out);
    out.records
}
