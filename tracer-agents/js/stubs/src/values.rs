//! Reads a call's arguments for `--values`. V8 allocates nothing for it, as a stub may not.

use alloc::{string::ToString, vec::Vec};

use tracer_common::protocol::stubs::note::{self, MAX_VALUE, MAX_VALUES};

use crate::{
    arch::Frame,
    calls::Calls,
    napi::{Env, Plain, Value},
    v8::Object,
};

/// V8 would copy a string that is a sum of two, to read it.
fn add_text(env: Env, text: Object, out: &mut Vec<u8>) {
    match text.halves() {
        Some(halves) => halves.into_iter().for_each(|half| add_text(env, half, out)),
        None => out.extend(env.bytes_of(Value::at(&text.0))),
    }
}

/// Of the innermost call, which has just been entered.
#[cold]
pub fn record(env: Env, frame: Frame, calls: &mut Calls) {
    calls.unmute();
    for argument in frame.arguments().take(MAX_VALUES) {
        let (plain, mut text) = (env.plain(Value::at(&argument.0)), Vec::new());
        match plain {
            Plain::Flag(flag) => text.extend(flag.to_string().bytes()),
            Plain::Number(number) => text.extend(number.to_string().bytes().take(MAX_VALUE + 1)),
            Plain::Text(..=MAX_VALUE) => env.scoped(|| add_text(env, argument, &mut text)),
            _ => {}
        }
        let is_text = matches!(plain, Plain::Text(..=MAX_VALUE));
        let text: &[u8] = if is_text || text.len() <= MAX_VALUE { &text } else { &[] };
        calls.note_with_texts(note::VALUED, None, &[0, is_text.into()], &[text]);
    }
}
