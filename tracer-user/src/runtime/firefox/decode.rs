//! Turns the batches and syscalls of all of a Firefox's threads into runs of events.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tracer_common::{batch::Position, syscall::Syscall};
use tracer_core::event::FunctionId;
use tracer_core::{
    event::{Action, Event, ObjectChange, ObjectSite, ThreadId, Token, Trigger},
    time::Time,
    url,
};

use super::{
    message::{Note, ObjectCounts},
    names::Names,
    requests::Requests,
};
use crate::runtime::{
    Decoded, Emitter,
    batches::{Batch, Item, Tracks, token},
};

/// Holds the events of requests that belong to no stack.
const NETWORK: ThreadId = ThreadId(0);

pub struct Decoder {
    pub tracks: Tracks,
    pub names: Names,
    requests: Requests,
    /// By track, since they die with it.
    alive: FxHashMap<u32, FxHashMap<ObjectSite, i64>>,
    /// What Firefox's clock is ahead of the kernel's.
    clock_offset: i64,
    parent_pid: u32,
    watches_cpu: bool,
}

impl Decoder {
    pub fn new(clock_offset: i64, parent_pid: u32, watches_cpu: bool) -> Self {
        Self {
            tracks: Tracks::default(),
            names: Names::default(),
            requests: Requests::default(),
            alive: FxHashMap::default(),
            clock_offset,
            parent_pid,
            watches_cpu,
        }
    }

    pub fn muted_callers(
        &mut self,
        position: &Position,
        insist: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        let levels = position.muted.iter().take(position.muted_levels as usize);
        levels.map(|&id| self.names.function((position.track, id), insist, out)).collect()
    }

    pub fn syscall(
        &mut self,
        call: &Syscall,
        end: u64,
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let Some(beneath) = self.muted_callers(&call.position, insist, out) else {
            return Decoded::NotYet;
        };
        self.tracks.syscall(call, end, beneath, out);
        Decoded::Yes
    }

    pub fn batch(&mut self, payload: &[u8], sent: u64, insist: bool, out: &mut Emitter) -> Decoded {
        let Some(mut batch) = Batch::parse(payload, sent, self.clock_offset, out) else {
            return Decoded::Yes;
        };
        let (header, complete) = (batch.header, batch.complete);
        let track = header.track;
        for function in batch.events.iter_mut().filter_map(|event| event.action.function_mut()) {
            let Some(id) = self.names.function((track, function.0), insist, out) else {
                return Decoded::NotYet;
            };
            *function = id;
        }

        self.tracks.begin(&header, out);
        let mut run = Vec::with_capacity(batch.events.len() + batch.notes.len());
        // A worker cannot show the kernel where it is.
        let is_unwatched = self.watches_cpu && track % super::TRACKS_PER_PROCESS != 0;
        let first = batch.events.first().filter(|_| is_unwatched);
        run.extend(first.map(|first| Event { time: first.time, action: Action::Unwatched }));
        for item in batch.in_order() {
            match item {
                Item::Event(event) => run.push(self.requests.resolve(event)),
                Item::Note(note) => match serde_json::from_slice(note.json) {
                    Ok(parsed) => self.note(track, note.time, parsed, &mut run, out),
                    Err(_) => out.loss(1, sent),
                },
            }
        }
        self.tracks.emit(track, run, complete, out);
        Decoded::Yes
    }

    fn note(
        &mut self,
        track: u32,
        time: Time,
        note: Note,
        run: &mut Vec<Event>,
        out: &mut Emitter,
    ) {
        let mut add = |action| run.push(Event { time, action });
        let mut completion = None;
        match note {
            Note::Triggered { name, token: own } => {
                add(Action::Triggered(Box::new(Trigger { name, token: token(track, own) })));
            }
            Note::Blocks { token: own } => add(Action::Blocks(token(track, own))),
            Note::Span(timing) => add(out.span(timing)),
            Note::Loading { token: own, channel } => {
                self.requests.loading(token(track, own), channel)
            }
            Note::Opened(opened) => self.requests.opened(track, time, opened, run),
            Note::Network { channel, step } => self.requests.step(channel, time, step, out),
            Note::Completed { token: own, status } => {
                completion = self.requests.completed(token(track, own), time, status, out);
            }
        }
        if self.requests.has_events() {
            self.tracks.emit(track, std::mem::take(run), time, out);
            self.emit_network(out);
        }
        // On the page's own thread, which may have been blocked until now.
        run.extend(completion.map(|action| Event { time, action }));
    }

    fn emit_network(&mut self, out: &mut Emitter) {
        // Their times are in no order, as those of one run must be.
        for events in self.requests.take_runs() {
            out.run(NETWORK, self.parent_pid, events);
        }
    }

    pub fn objects(&mut self, track: u32, time: u64, sites: Vec<ObjectCounts>, out: &mut Emitter) {
        let sums = self.alive.entry(track).or_default();
        let change = |ObjectCounts { class, file, line, created, alive }| {
            let site = ObjectSite { class, file: Some(url::for_storage(&file)), line: Some(line) };
            let sum = sums.entry(site.clone()).or_default();
            *sum = sum.saturating_add(alive);
            ObjectChange { site, created, alive }
        };
        let time = time.saturating_sub_signed(self.clock_offset).min(crate::kernel::now());
        out.objects(out.time(time), sites.into_iter().map(change).collect());
    }

    /// Every record of these threads has been decoded.
    pub fn end_tracks(
        &mut self,
        tracks: Range<u32>,
        time: Time,
        has_exited: bool,
        out: &mut Emitter,
    ) {
        self.tracks.end(&tracks, time, out);
        self.names.forget(&tracks);
        self.requests.abandon(time, |own: Token| tracks.contains(&((own.0 >> 32) as u32)), false);
        self.emit_network(out);
        let sums = self.alive.extract_if(|track, _| tracks.contains(track)).flat_map(|it| it.1);
        let died =
            sums.map(|(site, sum)| ObjectChange { site, created: 0, alive: sum.saturating_neg() });
        let died: Vec<ObjectChange> = died.collect();
        if has_exited && !died.is_empty() {
            out.objects(time, died);
        }
    }

    /// Any request may have ended in the gap.
    pub fn gap(&mut self, time: Time, out: &mut Emitter) {
        self.requests.abandon(time, |_| true, true);
        self.emit_network(out);
    }
}
