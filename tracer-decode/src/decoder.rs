//! Decodes all that one process's agent sends, and what the kernel saw of its threads.

use std::{collections::BTreeSet, ops::Range};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_common::{
    protocol::{
        batch::{Header, NO_TRACK, Position, TRACKS_PER_PROCESS},
        control::{self, Message},
        record::Words,
    },
    ring::kind,
    syscall::Syscall,
};
use tracer_core::model::{
    event::{Action, End, Event, FunctionId, ObjectChange, ObjectSite, Record, ThreadId, Token},
    function::{Function, Kind},
    time::Time,
};

use crate::{
    Emitter,
    batch::{AgentClock, Batch, token},
    firefox::Requests,
    lost_callers::LostCallers,
    names::{LookUp, Names},
    node, source_map, syscall,
    tracks::Tracks,
};

/// A JavaScript thread sends its batch within 10 ms unless it is busy, and a request's start at once.
const LAG_NS: u64 = 30_000_000;
/// Steps wait for a heartbeat, but no more than these.
const MAX_WAITING_STEPS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Agent {
    /// It flushes every thread's records, and then sends a heartbeat.
    Jvm,
    Firefox,
    /// The recorder of rewritten code.
    Rewritten,
    /// The stubs in an attached Node. They have a heartbeat too.
    Node,
}

impl Agent {
    fn has_heartbeat(self) -> bool {
        matches!(self, Self::Jvm | Self::Node)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Options {
    pub agent: Agent,
    /// What the process's clock is ahead of the kernel's.
    pub clock_offset: i64,
    pub pid: u32,
    pub watches_cpu: bool,
}

/// Whether a record could be decoded.
#[derive(Debug, PartialEq)]
pub enum Decoded {
    Yes,
    /// It names something that is still on its way over the lease, and is to be given again.
    NotYet,
}

pub struct Decoder {
    options: Options,
    names: Names,
    tracks: Tracks,
    lost_callers: LostCallers,
    firefox: Requests,
    /// By track.
    node: FxHashMap<u32, node::Thread>,
    /// The names of the functions that are no longer seen, the first to go first.
    handed_back: Vec<String>,
    /// Of attempts, from all threads, until a heartbeat shows that none is missing.
    steps: Vec<Event>,
    in_flight: BTreeSet<Token>,
    /// Since the last heartbeat.
    has_gap: bool,
    /// Tracks whose last records may still be in the ring, with when, and whether they have exited.
    gone: Vec<(u32, Time, bool)>,
    /// The objects that die with each track.
    alive: FxHashMap<u32, FxHashMap<ObjectSite, i64>>,
}

impl Decoder {
    pub fn new(options: Options, look_up: Option<LookUp>) -> Self {
        let (mut names, tracks, lost_callers, firefox, steps, in_flight, gone, alive) =
            <(Names, _, _, _, _, _, _, _)>::default();
        names.look_up = look_up;
        Self {
            options,
            names,
            tracks,
            lost_callers,
            firefox,
            node: FxHashMap::default(),
            handed_back: Vec::new(),
            steps,
            in_flight,
            has_gap: false,
            gone,
            alive,
        }
    }

    /// Takes what bears on the events, and ignores any other message.
    pub fn message(&mut self, message: Message, out: &mut Emitter) {
        match message {
            Message::Functions { track, class, file, functions } => {
                for named in functions {
                    self.names.learn(
                        track.unwrap_or(NO_TRACK),
                        class.as_deref(),
                        file.clone(),
                        named,
                    );
                }
            }
            Message::SourceMap { track, id, script, url, content } => {
                self.names.learn_map((track, id), &script, &url, content, out)
            }
            Message::Objects { track, time, changes } => {
                let changes = changes.into_iter().filter_map(|it| self.object_change(track, it));
                let changes = changes.collect();
                let clock =
                    AgentClock { sent: out.now.monotonic, offset: self.options.clock_offset };
                out.objects(clock.time(time.unwrap_or(u64::MAX), out), changes);
            }
            Message::HandedBack { track, id } => {
                if let Some(function) = self.function(track, id, true, out) {
                    out.records.push(Record::AtLeast { process: out.process(), function });
                    self.handed_back.extend(self.names.name((track, id)).map(str::to_owned));
                }
            }
            Message::Skipped(skipped) => out.add_skipped(skipped),
            Message::Lost { count } => out.loss(count, out.now.monotonic),
            Message::Gone { track, has_exited } => {
                self.gone.push((track, out.present(), has_exited))
            }
            _ => {}
        }
    }

    pub fn source_map(&self, track: u32, id: u32) -> Option<&source_map::SourceMap> {
        self.names.map((track, id))
    }

    pub fn handed_back(&self) -> &[String] {
        &self.handed_back
    }

    fn object_change(
        &mut self,
        track: Option<u32>,
        change: control::ObjectChange,
    ) -> Option<ObjectChange> {
        let site = match change.site {
            control::ObjectSite::Named { class, file, line } => {
                ObjectSite { class, file: Some(source_map::masked(file)), line }
            }
            control::ObjectSite::Numbered(id) => {
                let Function { name, file, line, .. } = self.names.look_up.as_ref()?(id)?;
                ObjectSite { class: name, file, line }
            }
        };
        if let Some(track) = track {
            let sum = self.alive.entry(track).or_default().entry(site.clone()).or_default();
            *sum = sum.saturating_add(change.alive);
        }
        Some(ObjectChange { site, created: change.created, alive: change.alive })
    }

    /// Decodes a batch or a syscall that entered the ring at `time`. Returns `NotYet` if it names a
    /// function that we have not heard of, unless `force` is set.
    pub fn record(
        &mut self,
        kind: u16,
        payload: &[u8],
        time: u64,
        force: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let decoded = match kind {
            kind::SYSCALL => self.syscall(&syscall::parse(payload), time, force, out),
            _ => self.batch(payload, time, force, out),
        };
        decoded.map_or(Decoded::NotYet, |()| Decoded::Yes)
    }

    #[inline]
    fn function(
        &mut self,
        track: u32,
        id: u32,
        force: bool,
        out: &mut Emitter,
    ) -> Option<FunctionId> {
        let or_else = match self.options.agent {
            Agent::Jvm => force.then_some(Kind::Java),
            Agent::Firefox | Agent::Node => force.then_some(Kind::Js),
            Agent::Rewritten => Some(Kind::Js),
        };
        let is_by_track = matches!(self.options.agent, Agent::Firefox | Agent::Node);
        let track = if is_by_track { track } else { NO_TRACK };
        self.names.function((track, id), or_else, out)
    }

    /// The muted calls at a thread's position, or `None` if their names are yet to come.
    pub fn muted_callers(
        &mut self,
        position: &Position,
        force: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        let levels = position.muted.iter().take(position.muted_levels as usize);
        levels.map(|&id| self.function(position.track, id, force, out)).collect()
    }

    /// The name of a function of which no call has been recorded.
    pub fn name_if_uncalled(&self, id: u32) -> Option<&str> {
        self.names.name_if_uncalled(id)
    }

    fn syscall(&mut self, call: &Syscall, end: u64, force: bool, out: &mut Emitter) -> Option<()> {
        let callers = self.muted_callers(&call.position, force, out)?;
        let event = out.syscall(call, end, true, callers);
        self.place(call.position.track, event, out);
        Some(())
    }

    /// Puts what the kernel saw among a track's events, once the calls around it have come.
    pub fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        self.tracks.place(track, event, out);
    }

    fn batch(&mut self, payload: &[u8], sent: u64, force: bool, out: &mut Emitter) -> Option<()> {
        let Some((header, words)) = payload.split_at_checked(size_of::<Header>()) else {
            return Some(());
        };
        let header: Header = bytemuck::pod_read_unaligned(header);
        let (track, is_jvm) = (header.track, self.options.agent == Agent::Jvm);
        let clock = AgentClock { sent, offset: self.options.clock_offset };
        let Some(mut batch) = Batch::parse(Words(words), clock, is_jvm, out) else {
            out.loss(header.records.into(), sent);
            return Some(());
        };
        for function in batch.events.iter_mut().filter_map(|event| event.action.function_mut()) {
            *function = self.function(track, function.0, force, out)?;
        }
        if batch.bad_notes > 0 {
            out.loss(batch.bad_notes, sent);
        }
        self.steps.append(&mut batch.steps);
        if self.steps.len() > MAX_WAITING_STEPS {
            self.release_steps(Time(u64::MAX), out);
        }
        let complete = clock.time(header.complete_until, out);
        if track == NO_TRACK {
            out.run(ThreadId(NO_TRACK), 0, batch.events);
            self.heartbeat(complete, out);
            return Some(());
        }
        let follows_gap = self.tracks.begin(&header, out);
        let events = match self.options.agent {
            Agent::Jvm => {
                self.lost_callers.adopt(track, follows_gap, batch.events, &self.names.roots, out)
            }
            Agent::Firefox => self.join_requests(track, batch, out),
            Agent::Rewritten => {
                batch.events.iter().for_each(|event| self.follow(&event.action));
                batch.events
            }
            Agent::Node => {
                let thread = self.node.entry(track).or_default();
                if follows_gap {
                    out.run(ThreadId(track), header.tid, thread.abandon_all(Time(0), End::Lost));
                }
                let events = thread.join(batch, &self.names.roles);
                events.iter().for_each(|event| self.follow(&event.action));
                events
            }
        };
        self.tracks.emit(track, events, complete, out);
        Some(())
    }

    /// Every track is complete until then.
    fn heartbeat(&mut self, complete: Time, out: &mut Emitter) {
        self.release_steps(complete, out);
        if complete > Time(0) && std::mem::take(&mut self.has_gap) {
            self.abandon(0..u32::MAX, complete, End::Lost, out);
        }
        self.tracks.advance(complete, out);
        out.progress(complete);
    }

    fn release_steps(&mut self, before: Time, out: &mut Emitter) {
        self.steps.sort_by_key(|step| step.time);
        let due = self.steps.partition_point(|step| step.time < before);
        let due: Vec<Event> = self.steps.drain(..due).collect();
        due.iter().for_each(|step| self.follow(&step.action));
        out.run(ThreadId(NO_TRACK), 0, due);
    }

    #[inline]
    fn follow(&mut self, action: &Action) {
        match action {
            Action::Sent(sent) => _ = self.in_flight.insert(sent.token),
            Action::Completed { token, .. } => _ = self.in_flight.remove(token),
            _ => {}
        }
    }

    /// Returns the rest of the track's events. Some may have had to go ahead of a request's.
    fn join_requests(&mut self, track: u32, batch: Batch, out: &mut Emitter) -> Vec<Event> {
        let mut run = Vec::with_capacity(batch.events.len() + batch.notes.len());
        // A worker cannot show the kernel where it is.
        let is_unwatched = self.options.watches_cpu && !track.is_multiple_of(TRACKS_PER_PROCESS);
        let first = batch.events.first().filter(|_| is_unwatched);
        run.extend(first.map(|first| Event { time: first.time, action: Action::Unwatched }));
        let (mut events, mut taken) = (batch.events.into_iter(), 0);
        for (place, time, note) in batch.notes {
            let before = events.by_ref().take(place - std::mem::replace(&mut taken, place));
            run.extend(before.map(|event| self.firefox.resolve(event)));
            let completion = self.firefox.note(note, time, &mut run, out);
            if self.firefox.has_events() {
                self.tracks.emit(track, std::mem::take(&mut run), time, out);
                self.firefox.emit(self.options.pid, out);
            }
            // On the page's own thread, which may have been blocked until now.
            run.extend(completion.map(|action| Event { time, action }));
        }
        run.extend(events.map(|event| self.firefox.resolve(event)));
        run
    }

    /// Records were lost here, and any attempt may have ended among them.
    pub fn gap(&mut self, out: &mut Emitter) {
        self.tracks.doubt_all();
        match self.options.agent {
            Agent::Jvm => self.has_gap = true,
            _ => self.abandon(0..u32::MAX, out.present(), End::Lost, out),
        }
    }

    fn abandon(&mut self, tracks: Range<u32>, time: Time, end: End, out: &mut Emitter) {
        let tokens = token(tracks.start, 0)..token(tracks.end, 0);
        self.firefox.abandon(time, tokens.clone(), end);
        self.firefox.emit(self.options.pid, out);
        let open = self.in_flight.extract_if(tokens, |_| true);
        let events =
            open.map(|token| Event { time: Time(0), action: Action::Abandon { token, end } });
        out.run(ThreadId(NO_TRACK), 0, events.collect());
    }

    /// All that was sent before this time has been decoded.
    pub fn caught_up(&mut self, monotonic: u64, out: &mut Emitter) {
        for (track, time, has_exited) in std::mem::take(&mut self.gone) {
            // A process takes its workers with it.
            let is_process =
                self.options.agent == Agent::Firefox && track.is_multiple_of(TRACKS_PER_PROCESS);
            let tracks =
                track..track.saturating_add(if is_process { TRACKS_PER_PROCESS } else { 1 });
            self.tracks.end(&tracks, time, out);
            if let Some(mut thread) = self.node.remove(&track) {
                out.run(ThreadId(NO_TRACK), 0, thread.abandon_all(time, End::Open));
            }
            self.names.forget(&tracks);
            self.abandon(tracks.clone(), time, End::Open, out);
            let sums = self.alive.extract_if(|track, _| tracks.contains(track)).flat_map(|it| it.1);
            let died = |(site, sum): (_, i64)| ObjectChange {
                site,
                created: 0,
                alive: sum.saturating_neg(),
            };
            let died: Vec<ObjectChange> = sums.map(died).collect();
            if has_exited && !died.is_empty() {
                out.objects(time, died);
            }
        }
        if !self.options.agent.has_heartbeat() {
            out.progress(out.time(monotonic.saturating_sub(LAG_NS)));
        }
    }

    /// Tracing stops while a thread is in this syscall.
    pub fn leave_open(&mut self, call: &Syscall, out: &mut Emitter) {
        // Without a thread of its own, an agent hears of the stop only once the syscall has returned.
        if self.options.agent.has_heartbeat() {
            self.tracks.leave_open(call, out);
        }
    }

    /// The batch that a thread would have sent next from this buffer.
    pub fn unsent(&self, buffer: &[u8]) -> Option<Vec<u8>> {
        self.tracks.unsent(buffer)
    }

    pub fn is_in_call(&self, track: u32) -> bool {
        self.tracks.is_in_call(track)
    }

    /// There will be no more records.
    pub fn finish(&mut self, out: &mut Emitter) {
        self.release_steps(Time(u64::MAX), out);
        self.tracks.finish(out);
    }
}
