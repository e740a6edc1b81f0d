//! The requests that one host sent and served, cut down to what compares with another host's.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::{Correction, Wall};
use crate::model::{
    Protocol,
    context::TraceParent,
    event::{Action, ProcessId, Record, Socket, Token},
    time::{Nanos, Time},
};

/// Of each kind. It bounds the memory.
pub const MOST: usize = 1_000_000;
/// Damage hides about a chunk.
const DAMAGE: Nanos = Nanos::seconds(2);

/// A hash of something that both ends of a request know, or 0 where this end does not.
pub type Clue = u64;

#[derive(Clone, Copy, Default)]
pub struct Sighting {
    pub token: Token,
    /// With the method and the target.
    pub socket: Clue,
    /// With the method.
    pub trace: Clue,
    /// The client's address without its port, and the server's.
    pub route: Clue,
    pub start: Wall,
    /// For an attempt, when the reply's headers came.
    pub answered: Option<Wall>,
    pub done: Option<Wall>,
    /// Into [`Sightings::coverage`].
    pub process: u32,
}

/// A request that is not over.
struct Open {
    index: usize,
    method: Clue,
    request: Clue,
}

#[derive(Default)]
pub struct Sightings {
    pub host: String,
    pub attempts: Vec<Sighting>,
    pub records: Vec<Sighting>,
    /// From and until when each process was traced.
    pub coverage: Vec<(Wall, Wall)>,
    losses: Vec<(Wall, Wall)>,
    pub is_full: bool,
    reached: Time,
    processes: FxHashMap<ProcessId, u32>,
    sending: FxHashMap<(ProcessId, Token), Open>,
    serving: FxHashMap<(ProcessId, Token), usize>,
}

fn clue(of: impl Hash) -> Clue {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish().max(1)
}

impl Sighting {
    fn identify(&mut self, open: &Open, socket: Option<Socket>, ids: Option<TraceParent>) {
        // Each host has loopback addresses of its own.
        let socket = socket.filter(|socket| !socket.server.ip().is_loopback());
        self.socket = socket.map_or(0, |socket| clue((socket, open.request)));
        self.route = socket.map_or(0, |socket| clue((socket.client.ip(), socket.server)));
        self.trace = ids.map_or(0, |ids| clue((ids, open.method)));
    }
}

impl Open {
    fn new(index: usize, method: &str, target: &str) -> Self {
        Self { index, method: clue(method), request: clue((method, target)) }
    }
}

impl Sightings {
    /// Each recording has ids and times of its own.
    pub fn begin_recording(&mut self) {
        (self.processes, self.sending, self.serving, self.reached) = Default::default();
    }

    /// The recording's time zero was at `origin`.
    pub fn add(&mut self, record: &Record, origin: Wall) {
        let wall = |time: Time| origin.saturating_add_unsigned(time.0);
        self.is_full |= self.attempts.len().max(self.records.len().max(self.losses.len())) >= MOST;
        match *record {
            _ if self.is_full => {}
            Record::Process(ref process) if !self.processes.contains_key(&process.id) => {
                self.host.clone_from(&process.host);
                self.processes.insert(process.id, self.coverage.len() as u32);
                self.coverage.push((wall(process.since), wall(process.since)));
            }
            Record::Progress { process, time } | Record::Ended { process, time } => {
                self.reached = self.reached.max(time);
                if let Some(&index) = self.processes.get(&process) {
                    self.coverage[index as usize].1 = wall(time);
                }
            }
            Record::Loss { from, to, .. } => self.losses.push((wall(from), wall(to))),
            Record::Damage => self.losses.push((wall(self.reached), wall(self.reached + DAMAGE))),
            Record::Run(ref run) => {
                for event in &run.events {
                    self.act(run.process, wall(event.time), &event.action);
                }
            }
            _ => {}
        }
    }

    fn act(&mut self, id: ProcessId, time: Wall, action: &Action) {
        let new = |token| {
            let process = *self.processes.get(&id)?;
            Some(Sighting { token, process, start: time, ..Sighting::default() })
        };
        let mut record_of = |token| {
            let sighting = new(token)?;
            let index = *self.serving.entry((id, token)).or_insert_with(|| {
                self.records.push(sighting);
                self.records.len() - 1
            });
            self.records[index].start = self.records[index].start.min(time);
            Some(index)
        };
        match action {
            Action::Sent(sent) if sent.protocol == Protocol::Http => {
                let Some(attempt) = new(sent.token) else { return };
                let open = Open::new(self.attempts.len(), &sent.method, &sent.target);
                self.sending.insert((id, sent.token), open);
                self.attempts.push(attempt);
            }
            Action::Connected(connected) => {
                let Some(open) = self.sending.get(&(id, connected.token)) else { return };
                let attempt = &mut self.attempts[open.index];
                attempt.identify(open, connected.socket, connected.traceparent);
                if connected.is_unsent {
                    attempt.start = time;
                }
            }
            Action::Answered { token, .. } => {
                if let Some(open) = self.sending.get(&(id, *token)) {
                    self.attempts[open.index].answered.get_or_insert(time);
                }
            }
            Action::Completed { token, .. } | Action::Cached { token, .. } => {
                if let Some(open) = self.sending.remove(&(id, *token)) {
                    self.attempts[open.index].done = Some(time);
                }
            }
            // A container may bind a thread to a request before it has read the head.
            Action::Bind(token) => _ = record_of(*token),
            Action::Served(served) if served.protocol == Protocol::Http => {
                let Some(index) = record_of(served.token) else { return };
                let open = Open::new(index, &served.method, &served.target);
                self.records[index].identify(&open, served.socket, served.traceparent);
            }
            Action::Finished { token, .. } => {
                if let Some(index) = self.serving.remove(&(id, *token)) {
                    self.records[index].done = Some(time);
                }
            }
            _ => {}
        }
    }

    /// Keeps what can be compared, in the order of time.
    pub(super) fn settle(&mut self) {
        self.begin_recording();
        self.attempts.retain(|attempt| attempt.answered >= Some(attempt.start));
        for list in [&mut self.attempts, &mut self.records] {
            list.retain(|sighting| sighting.socket != 0 || sighting.trace != 0);
            list.sort_by_key(|sighting| sighting.start);
        }
        self.losses.sort_unstable();
        self.losses.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            earlier.1 = if overlaps { earlier.1.max(later.1) } else { earlier.1 };
            overlaps
        });
    }

    pub(super) fn correct(&mut self, correction: &Correction) {
        let sightings = self.attempts.iter_mut().chain(&mut self.records);
        let of_requests = sightings.flat_map(|it| {
            [Some(&mut it.start), it.answered.as_mut(), it.done.as_mut()].into_iter().flatten()
        });
        let stretches = self.coverage.iter_mut().chain(&mut self.losses);
        for time in of_requests.chain(stretches.flat_map(|(from, to)| [from, to])) {
            *time = correction.apply(*time);
        }
    }

    /// Whether the process would have shown any request that came between these times.
    pub(super) fn was_watching(&self, process: u32, from: Wall, to: Wall) -> bool {
        let (since, until) = self.coverage[process as usize];
        let next_loss = self.losses.get(self.losses.partition_point(|loss| loss.1 < from));
        since <= from && to <= until && next_loss.is_none_or(|loss| to < loss.0)
    }
}
