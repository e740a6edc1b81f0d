//! Turns the recorder's batches, and its threads' syscalls, into runs of events.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use serde::Deserialize;
use tracer_common::{batch::Position, syscall::Syscall};
use tracer_core::{
    event::{
        Action, End, Event, Function, FunctionId, Kind, ObjectChange, ObjectSite, Sent, ThreadId,
        Token, Trigger,
    },
    time::Time,
    url::MaskedUrl,
};

use crate::{
    js::Rewriter,
    runtime::{
        Emitter,
        attempts::{Serving, Step},
        batches::{Batch, Item, Tracks, token},
        emitter::Timing,
    },
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Note {
    Triggered {
        name: String,
        token: u32,
    },
    Span(Timing),
    /// A cause of 0 is none.
    Sent {
        id: u64,
        cause: Option<u32>,
        method: String,
        origin: String,
        target: String,
    },
    /// The program did not read a reply's body, so its request ended at the headers, this long ago.
    Unread {
        id: u64,
        ago: u64,
    },
    #[serde(untagged)]
    Serving(Serving),
    #[serde(untagged)]
    Step(Step),
}

/// Attempts have the upper half of a track's tokens.
pub fn attempt_token(track: u32, id: u64) -> Token {
    token(track, id as u32 | 1 << 31)
}

pub struct Decoder {
    pub tracks: Tracks,
    rewriter: Arc<Rewriter>,
    /// By the rewriter's id. Each is defined at its first call.
    functions: FxHashMap<u32, FunctionId>,
    in_flight: BTreeSet<Token>,
    /// What the program's clock is ahead of the kernel's.
    clock_offset: i64,
}

impl Decoder {
    pub fn new(rewriter: Arc<Rewriter>, clock_offset: i64) -> Self {
        let (functions, in_flight) = Default::default();
        Self { tracks: Tracks::default(), rewriter, functions, in_flight, clock_offset }
    }

    fn function(&mut self, id: u32, out: &mut Emitter) -> FunctionId {
        *self.functions.entry(id).or_insert_with(|| {
            out.define(self.rewriter.function(id).unwrap_or(Function::named(Kind::Js, "(unknown)")))
        })
    }

    pub fn muted_callers(&mut self, position: &Position, out: &mut Emitter) -> Vec<FunctionId> {
        let levels = position.muted.iter().take(position.muted_levels as usize);
        levels.map(|&id| self.function(id, out)).collect()
    }

    pub fn syscall(&mut self, call: &Syscall, end: u64, out: &mut Emitter) {
        let beneath = self.muted_callers(&call.position, out);
        self.tracks.syscall(call, end, beneath, out);
    }

    pub fn batch(&mut self, payload: &[u8], sent: u64, out: &mut Emitter) {
        let Some(batch) = Batch::parse(payload, sent, self.clock_offset, out) else { return };
        let (header, complete) = (batch.header, batch.complete);
        self.tracks.begin(&header, out);
        let mut run = Vec::with_capacity(batch.events.len() + batch.notes.len());
        for item in batch.in_order() {
            match item {
                Item::Event(mut event) => {
                    if let Some(function) = event.action.function_mut() {
                        *function = self.function(function.0, out);
                    }
                    run.push(event);
                }
                Item::Note(note) => match serde_json::from_slice(note.json) {
                    Ok(parsed) => {
                        let ago = if let Note::Unread { ago, .. } = parsed { ago } else { 0 };
                        let time = Time(note.time.0.saturating_sub(ago));
                        run.push(Event { time, action: self.note(header.track, parsed, out) });
                    }
                    Err(_) => out.loss(1, sent),
                },
            }
        }
        self.tracks.emit(header.track, run, complete, out);
    }

    fn note(&mut self, track: u32, note: Note, out: &mut Emitter) -> Action {
        match note {
            Note::Triggered { name, token: own } => {
                Action::Triggered(Box::new(Trigger { name, token: token(track, own) }))
            }
            Note::Span(timing) => out.span(timing),
            Note::Sent { id, cause, method, origin, target } => {
                let cause = cause.filter(|&own| own != 0).map(|own| token(track, own));
                let (token, target) = (attempt_token(track, id), MaskedUrl::new(&target));
                self.in_flight.insert(token);
                Action::Sent(Box::new(Sent { token, cause, method, target, origin }))
            }
            Note::Unread { id, .. } => {
                self.note(track, Note::Step(Step::Completed { id, failed: false }), out)
            }
            Note::Serving(serving) => serving.action(|own| token(track, own as u32)),
            Note::Step(step) => {
                let action = step.action(|id| attempt_token(track, id));
                self.follow(&action);
                action
            }
        }
    }

    /// Takes note of the end of a request.
    pub fn follow(&mut self, action: &Action) {
        if let Action::Completed { token, .. } = action {
            self.in_flight.remove(token);
        }
    }

    /// Each change is a site, and how many objects it has created and lost.
    pub fn objects(&self, changes: &[(u32, u64, u64)], time: Time, out: &mut Emitter) {
        let change = |&(site, created, freed): &(u32, u64, u64)| {
            let Function { name, file, line, .. } = self.rewriter.function(site)?;
            let alive = created.wrapping_sub(freed).cast_signed();
            Some(ObjectChange { site: ObjectSite { class: name, file, line }, created, alive })
        };
        out.objects(time, changes.iter().filter_map(change).collect());
    }

    /// Nothing more will be heard of these tracks' requests.
    pub fn abandon(&mut self, tracks: Range<u32>, end: End, out: &mut Emitter) {
        let open =
            self.in_flight.extract_if(token(tracks.start, 0)..token(tracks.end, 0), |_| true);
        let events =
            open.map(|token| Event { time: Time(0), action: Action::Abandon { token, end } });
        out.run(ThreadId(0), 0, events.collect());
    }
}
