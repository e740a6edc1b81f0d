//! Finds an exception's type, and the innermost traced line at its throw.

use alloc::{collections::BTreeMap, vec::Vec};
use core::cell::Cell;

use tracer_common::protocol::stubs::note::{self, MAX_FIELD};

use crate::{
    calls::Calls,
    functions::Functions,
    napi::Env,
    v8::{Handle, Isolate, Object, Position},
};

/// Stack traces may take one part in so many of the time, after a start at full speed.
const SHARE: u64 = 50;
const START_NANOS: u64 = 2_000_000_000;

pub struct Exception {
    object: Handle,
    name: Vec<u8>,
    message: Vec<u8>,
    /// Innermost first. It is empty if there was no time for it.
    trace: Vec<Position>,
}

impl Exception {
    /// It allocates, and so may collect.
    pub fn read(env: Env, slot: &Cell<usize>, has_trace: bool, has_message: bool) -> Self {
        let isolate = Isolate::current();
        let thrown = Handle::strong(isolate, slot.get());
        let (mut name, mut message, trace) = env.scoped(|| {
            let name = thrown.constructor_name().map(|it| env.bytes_of(it));
            let message = has_message.then(|| env.bytes_of(isolate.message_of(&thrown)));
            let trace = if has_trace { isolate.trace() } else { Vec::new() };
            (name.unwrap_or_else(|| b"(no object)".into()), message.unwrap_or_default(), trace)
        });
        // V8 drops the exception if it runs out of stack for any of that.
        let object = thrown.object().unwrap_or(Object(0));
        slot.set(object.0);
        // It reads "Uncaught TypeError: …".
        message.drain(..message.windows(2).position(|it| it == b": ").map_or(0, |at| at + 2));
        for text in [&mut name, &mut message] {
            text.truncate(MAX_FIELD);
            text.truncate(str::from_utf8(text).map_or_else(|it| it.valid_up_to(), str::len));
        }
        Self { object: Handle::weak(isolate, object), name, message, trace }
    }
}

#[derive(Default)]
pub struct Throws {
    /// The word of the isolate in which V8 keeps the exception that is being thrown.
    slot: Option<&'static Cell<usize>>,
    expected: Option<Handle>,
    last: Option<(Exception, u32)>,
    /// The calls up to this serial were running when it was last thrown.
    newest_call: u64,
    sites: BTreeMap<Position, u32>,
    /// When the time that stack traces have taken is made up for.
    paid_until: u64,
    pub has_skipped: bool,
}

impl Throws {
    pub fn expect(&mut self, object: Object) {
        self.expected = Some(Handle::strong(Isolate::current(), object.0));
    }

    pub fn calibrate(&mut self, isolate: Isolate) {
        if let Some(object) = self.expected.take().and_then(|it| it.object()) {
            self.slot = isolate.word_with(object.0);
        }
    }

    /// Returns where the exception is, unless it is known already or no exception at all.
    pub fn begin(&mut self, isolate: Isolate, newest_call: u64) -> Option<&'static Cell<usize>> {
        let slot = self.slot.filter(|_| !isolate.is_terminating());
        let thrown = slot.map(|it| Object(it.get()));
        self.last.take_if(|(last, _)| last.object.object() != thrown);
        self.newest_call = newest_call;
        slot.filter(|_| self.last.is_none())
    }

    pub fn has_time(&self, now: u64) -> bool {
        self.paid_until <= now
    }

    /// Returns its site, if that is new.
    pub fn add(
        &mut self,
        exception: Exception,
        (start, end): (u64, u64),
        functions: &mut Functions,
    ) -> Option<(u32, Position)> {
        if !exception.trace.is_empty() {
            let from = self.paid_until.max(start.saturating_sub(START_NANOS));
            self.paid_until = from + SHARE * (end - start);
        }
        let place = exception.trace.iter().copied().find(|it| functions.has_traced(it.script));
        let known = place.and_then(|it| self.sites.get(&it).copied());
        let new = place.filter(|_| known.is_none()).and_then(|it| Some((functions.new_id()?, it)));
        self.sites.extend(new.map(|(id, place)| (place, id)));
        self.last = Some((exception, known.or(new.map(|it| it.0)).unwrap_or(0)));
        new
    }

    /// The innermost call, which has this serial, is about to end by a throw.
    #[cold]
    pub fn tell(&self, serial: u64, time: Option<u64>, calls: &mut Calls) {
        if let Some((last, site)) =
            self.last.as_ref().filter(|_| serial <= self.newest_call && calls.is_timed())
        {
            calls.note_with_texts(
                note::RAISED,
                time,
                &[0, (*site).into()],
                &[&last.name, &last.message],
            );
        }
    }
}
