//! Follows each thread's batches, to see gaps between them and to put its syscalls among its calls.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tracer_common::{
    protocol::{batch::Header, record::Words},
    syscall::Syscall,
};
use tracer_core::model::{
    event::{Action, End, Event, ThreadId},
    time::Time,
};

use crate::{Emitter, merge::Merge};

/// Tracks that are in no flow are forgotten beyond this many, as virtual threads come and go.
const MAX_TRACKS: usize = 50_000;

#[derive(Default)]
struct Track {
    tid: u32,
    next_record: u32,
    depth: usize,
    last_event: Time,
    /// The syscall that it was in when tracing stopped.
    blocked_in: Option<Event>,
}

#[derive(Default)]
pub struct Tracks {
    tracks: FxHashMap<ThreadId, Track>,
    merge: Merge,
}

impl Tracks {
    pub fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        if !self.merge.hold(ThreadId(track), event) {
            out.loss(1, out.now.monotonic);
        }
    }

    pub fn leave_open(&mut self, call: &Syscall, out: &mut Emitter) {
        // The agent unmutes whatever is running when it stops, so there is nothing to be beneath.
        if let Some(track) = self.tracks.get_mut(&ThreadId(call.position.track)) {
            track.blocked_in = Some(out.syscall(call, out.now.monotonic, false, Vec::new()));
        }
    }

    /// The batch of those records in a thread's buffer that have not come, as `BUFFER_BYTES` has it.
    pub fn unsent(&self, buffer: &[u8]) -> Option<Vec<u8>> {
        let (header, words) = buffer.split_at_checked(size_of::<Header>())?;
        let mut header: Header = bytemuck::pod_read_unaligned(header);
        let next = self.tracks.get(&ThreadId(header.track)).map_or(0, |track| track.next_record);
        let mut words = Words(words);
        // If the buffer starts later, a batch before it was lost.
        while (next.wrapping_sub(header.first_record) as i32) > 0 {
            words.record()?;
            header.first_record = header.first_record.wrapping_add(1);
        }
        let (unsent, mut length) = (words.0, 0);
        (header.records, header.complete_until, header.position) = (0, u64::MAX, 0);
        while words.record().is_some() {
            (header.records, length) = (header.records + 1, unsent.len() - words.0.len());
        }
        (length > 0).then(|| [bytemuck::bytes_of(&header), &unsent[..length]].concat())
    }

    pub fn is_in_call(&self, track: u32) -> bool {
        self.tracks.get(&ThreadId(track)).is_some_and(|track| track.depth > 0)
    }

    pub fn doubt_all(&mut self) {
        self.merge.doubt_all();
    }

    /// Before a batch's events. If one was lost before it, that ends the track's calls, and
    /// the result is true.
    pub fn begin(&mut self, header: &Header, out: &mut Emitter) -> bool {
        let thread = ThreadId(header.track);
        let track = self.tracks.entry(thread).or_default();
        track.tid = header.tid;
        let follows_gap = header.first_record != track.next_record;
        if follows_gap && std::mem::take(&mut track.depth) > 0 {
            out.run(thread, track.tid, vec![Event { time: track.last_event, action: Action::Gap }]);
        }
        track.next_record = header.first_record.wrapping_add(header.records);
        follows_gap
    }

    /// The track has no other events from before `complete`.
    pub fn emit(&mut self, track: u32, mut events: Vec<Event>, complete: Time, out: &mut Emitter) {
        let thread = ThreadId(track);
        let track = self.tracks.entry(thread).or_default();
        track.follow(&mut events);
        out.run(thread, track.tid, self.merge.batch(thread, events, complete));
    }

    /// Every track is complete until this time.
    pub fn advance(&mut self, complete: Time, out: &mut Emitter) {
        for (thread, events) in self.merge.advance(complete) {
            out.run(thread, self.tracks.get(&thread).map_or(0, |track| track.tid), events);
        }
        if self.tracks.len() > MAX_TRACKS {
            self.tracks.retain(|_, track| track.depth > 0);
        }
    }

    /// These threads are gone, whatever they were in the middle of.
    pub fn end(&mut self, tracks: &Range<u32>, time: Time, out: &mut Emitter) {
        for (thread, track) in self.tracks.extract_if(|thread, _| tracks.contains(&thread.0)) {
            let time = time.max(track.last_event);
            let exits = vec![Event { time, action: Action::Exit(End::Open) }; track.depth];
            out.run(thread, track.tid, self.merge.batch(thread, exits, time));
        }
    }

    /// Syscalls whose calls never arrived have no place to go.
    pub fn finish(&mut self, out: &mut Emitter) {
        if self.merge.held() > 0 {
            out.loss(self.merge.held() as u64, out.now.monotonic);
        }
    }
}

impl Track {
    /// Keeps count of the open calls, and puts an unfinished syscall beneath the innermost.
    fn follow(&mut self, events: &mut Vec<Event>) {
        for event in &*events {
            match event.action {
                Action::Enter(_)
                | Action::Bind(_)
                | Action::TakeUp(_)
                | Action::StepAway
                | Action::Callback(_)
                | Action::Resume { .. } => self.depth += 1,
                Action::Exit(_) | Action::Suspend(_) => self.depth = self.depth.saturating_sub(1),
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
