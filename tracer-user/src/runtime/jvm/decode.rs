//! Turns the agent's batches, and its threads' syscalls, into runs of events.

use rustc_hash::FxHashMap;
use tracer_common::{
    batch::{self, HEARTBEAT_TRACK, OPERAND_BITS},
    lease::Class,
    syscall::Syscall,
};
use tracer_core::{
    event::{Action, End, Event, Function, FunctionId, Kind, ThreadId},
    merge::Merge,
    time::Time,
};

use crate::{
    kernel,
    runtime::{Decoded, Emitter},
};

/// Tracks that are in no flow are forgotten beyond this many, as virtual threads come and go.
const MAX_TRACKS: usize = 50_000;

struct Method {
    function: Function,
    /// Given at its first call, so that a recording names only what it uses.
    id: Option<FunctionId>,
}

#[derive(Default)]
struct Track {
    tid: u32,
    next_record: u32,
    depth: usize,
    last_event: Time,
    /// The syscall that it was in when tracing stopped.
    blocked_in: Option<Event>,
}

pub struct Decoder {
    /// By the agent's id.
    methods: Vec<Option<Box<Method>>>,
    tracks: FxHashMap<ThreadId, Track>,
    merge: Merge,
    /// What the JVM's clock is ahead of the kernel's.
    clock_offset: i64,
}

impl Decoder {
    pub fn new(clock_offset: i64) -> Self {
        Self {
            methods: Vec::new(),
            tracks: FxHashMap::default(),
            merge: Merge::default(),
            clock_offset,
        }
    }

    pub fn learn(&mut self, class: Class) {
        for method in class.methods {
            let function = Function {
                signature: Some(method.descriptor),
                file: class.file.clone(),
                line: method.line,
                ..Function::named(Kind::Java, format!("{}.{}", class.name, method.name))
            };
            let slot = self.slot(method.id);
            if slot.as_ref().is_none_or(|known| known.function != function) {
                *slot = Some(Box::new(Method { function, id: None }));
            }
        }
    }

    fn slot(&mut self, id: u32) -> &mut Option<Box<Method>> {
        let index = id as usize % (1 << OPERAND_BITS);
        if self.methods.len() <= index {
            self.methods.resize_with(index + 1, || None);
        }
        &mut self.methods[index]
    }

    /// The name of a method of which no call has been recorded.
    pub fn name_if_unseen(&self, id: u32) -> Option<&str> {
        let method = self.methods.get(id as usize)?.as_ref()?;
        method.id.is_none().then_some(&method.function.name)
    }

    /// The trace's id for one of the agent's. If there is no name yet, `insist` makes one up.
    fn function(&mut self, id: u32, insist: bool, out: &mut Emitter) -> Option<FunctionId> {
        let slot = self.slot(id);
        if slot.is_none() && insist {
            *slot = Some(Box::new(Method {
                function: Function::named(Kind::Java, "(unknown)"),
                id: None,
            }));
        }
        let Method { function, id } = slot.as_deref_mut()?;
        Some(*id.get_or_insert_with(|| out.define(function.clone())))
    }

    fn muted_callers(
        &mut self,
        call: &Syscall,
        insist: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        let levels = call.position.muted.iter().take(call.position.muted_levels as usize);
        levels.map(|&id| self.function(id, insist, out)).collect()
    }

    pub fn syscall(
        &mut self,
        call: &Syscall,
        end: u64,
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let Some(beneath) = self.muted_callers(call, insist, out) else { return Decoded::NotYet };
        if !self.merge.hold(ThreadId(call.position.track), out.syscall(call, end, true, beneath)) {
            out.loss(1, end);
        }
        Decoded::Yes
    }

    pub fn leave_open(&mut self, call: &Syscall, out: &mut Emitter) {
        // The agent unmutes whatever is running when it stops, so there is nothing to be beneath.
        if let Some(track) = self.tracks.get_mut(&ThreadId(call.position.track)) {
            track.blocked_in = Some(out.syscall(call, kernel::now(), false, Vec::new()));
        }
    }

    pub fn doubt_all(&mut self) {
        self.merge.doubt_all();
    }

    pub fn batch(&mut self, payload: &[u8], sent: u64, insist: bool, out: &mut Emitter) -> Decoded {
        let Some((header, words)) = payload.split_at_checked(size_of::<batch::Header>()) else {
            return Decoded::Yes;
        };
        let header: batch::Header = bytemuck::pod_read_unaligned(header);
        let to_time =
            |theirs: u64| out.time(theirs.saturating_sub_signed(self.clock_offset).min(sent));
        let complete = to_time(header.complete_until);
        if header.track == HEARTBEAT_TRACK {
            self.heartbeat(complete, out);
            return Decoded::Yes;
        }
        // The kernel's reading of the clock can trail the JVM's by a little.
        let their_clock = sent.saturating_add_signed(self.clock_offset).saturating_add(1_000_000);
        let Some(mut events) = super::batch::parse(words, their_clock, to_time) else {
            out.loss(header.records.into(), sent);
            return Decoded::Yes;
        };
        for event in &mut events {
            if let Action::Enter(function) | Action::Counted { function, .. } = &mut event.action {
                let Some(id) = self.function(function.0, insist, out) else {
                    return Decoded::NotYet;
                };
                *function = id;
            }
        }

        let thread = ThreadId(header.track);
        let track = self.tracks.entry(thread).or_default();
        track.tid = header.tid;
        if header.first_record != track.next_record && std::mem::take(&mut track.depth) > 0 {
            events.insert(0, Event { time: track.last_event, action: Action::Gap });
        }
        track.next_record = header.first_record.wrapping_add(header.records);
        track.follow(&mut events);
        out.run(thread, header.tid, self.merge.batch(thread, events, complete));
        Decoded::Yes
    }

    fn heartbeat(&mut self, complete: Time, out: &mut Emitter) {
        for (thread, events) in self.merge.advance(complete) {
            out.run(thread, self.tracks.get(&thread).map_or(0, |track| track.tid), events);
        }
        out.progress(complete);
        if self.tracks.len() > MAX_TRACKS {
            self.tracks.retain(|_, track| track.depth > 0);
        }
    }

    /// Syscalls whose calls never arrived have no place to go.
    pub fn finish(&mut self, out: &mut Emitter) {
        if self.merge.held() > 0 {
            out.loss(self.merge.held() as u64, kernel::now());
        }
    }
}

impl Track {
    /// Keeps count of the open calls, and puts an unfinished syscall beneath the innermost.
    fn follow(&mut self, events: &mut Vec<Event>) {
        for event in &*events {
            match event.action {
                Action::Enter(_) | Action::Bind(_) => self.depth += 1,
                Action::Exit(_) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.last_event = self.last_event.max(event.time);
        }
        let Some(since) = self.blocked_in.as_ref().map(|syscall| syscall.time) else { return };
        // If a call has ended since, the syscall returned unseen.
        let ends_since =
            |event: &Event| matches!(event.action, Action::Exit(_)) && event.time > since;
        if let Some(place) = events.iter().position(ends_since)
            && let Some(syscall) = self.blocked_in.take()
            && events[place].action == Action::Exit(End::Open)
        {
            events.insert(place, syscall);
        }
    }
}
