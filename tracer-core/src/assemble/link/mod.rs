//! Decides which request that a server read is which request that a client sent.
//!
//! A client reports an *attempt* for each send, and a server a *record* for each request on the
//! wire. They are linked only where no other pairing is possible, and a decision is final.
//! `docs/linking.md` gives the rule, and why the simpler ones fail.

mod rule;

use std::{
    collections::{BTreeMap, VecDeque},
    hash::BuildHasher,
};

use compact_str::CompactString;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::model::{
    context::TraceParent,
    event::{Connected, Process, ProcessId, Served, Socket, Token},
    link::{Facts, Link, Unlinked},
    recent::Recent,
    time::{Nanos, Time},
};

/// A request still in flight after this long is linked if it can be, so that it can be shown.
const TIMEOUT: Nanos = Nanos::seconds(5);
/// How long a server might take to get to a request that its client gave up on.
const DOUBT_LASTS: Nanos = Nanos::seconds(120);
const MAX_DOUBTS: usize = 200_000;
const MAX_LOSSES: usize = 1024;

pub type Key = (ProcessId, Token);

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Linked {
        attempt: Key,
        record: Key,
        link: Link,
    },
    Unlinked {
        attempt: Key,
        why: Unlinked,
        facts: Facts,
    },
    /// No attempt can be this record's.
    Unclaimed {
        record: Key,
    },
}

/// Two machines, by their boot ids, one of whose clocks was set by the other's.
pub struct Bridge {
    pub client: String,
    pub server: String,
    /// The answered attempts and the records that were found to be the same in doing so.
    pub pairs: FxHashSet<(Token, Token)>,
}

/// Something that both ends of a request know.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clue {
    /// A loopback socket is unique only within its machine and network namespace.
    Socket {
        within: Option<(usize, u64)>,
        socket: Socket,
    },
    Trace {
        ids: TraceParent,
    },
}

/// What attempts and records have in common.
struct Request {
    start: Time,
    method: CompactString,
    target: CompactString,
    status: Option<u16>,
    /// In HTTP/2, if it is known.
    stream: Option<u32>,
    socket: Option<Clue>,
    trace: Option<Clue>,
}

impl Request {
    fn new(start: Time, method: &str, target: &str) -> Self {
        let (method, target) = (method.into(), target.into());
        Self { start, method, target, status: None, stream: None, socket: None, trace: None }
    }

    fn likeness(&self) -> u64 {
        FxBuildHasher.hash_one((&self.method, &self.target))
    }

    fn clues(&self) -> impl Iterator<Item = Clue> {
        self.socket.into_iter().chain(self.trace)
    }
}

struct Attempt {
    request: Request,
    connected: Option<Time>,
    /// When the reply's headers came or, if there is no status, when it was given up.
    end: Option<Time>,
}

struct Record {
    request: Request,
    multiplexed: bool,
}

/// The stretch of time for which a process's records are all in.
struct Coverage {
    machine: usize,
    network: u64,
    since: Time,
    until: Time,
}

#[derive(Default)]
pub struct Linker {
    attempts: BTreeMap<Key, Box<Attempt>>,
    records: FxHashMap<Key, Record>,
    processes: FxHashMap<ProcessId, Coverage>,
    /// Boot ids. Times from two machines compare only where there is a bridge.
    machines: Vec<String>,
    pub bridges: Vec<Bridge>,
    losses: VecDeque<(Time, Time)>,
    /// Clues for which a record of some earlier attempt may yet turn up, and since when.
    doubts: FxHashMap<Clue, Time>,
    doubts_swept: Time,
    /// Until when everything is in doubt, because there were too many doubts to keep.
    doubt_all_until: Time,
    /// The ids that each process has been sent, and so may pass on.
    received: Recent<(ProcessId, Clue), (), 20_000>,
    /// A stream's number is sent apart from its thread's events, and so may come before its record.
    early_streams: Recent<Key, u32>,
    /// By method and target, the last record that nobody claimed while attempts were undecided.
    unclaimed: Recent<u64, (Time, ProcessId), 20_000>,
}

impl Linker {
    pub fn add_process(&mut self, process: &Process) {
        let known = self.machines.iter().position(|boot| *boot == process.boot);
        let machine = known.unwrap_or_else(|| {
            self.machines.push(process.boot.clone());
            self.machines.len() - 1
        });
        let Process { id, network, since, .. } = *process;
        self.processes.insert(id, Coverage { machine, network, since, until: since });
    }

    /// For a process that ended long ago.
    pub fn forget(&mut self, process: ProcessId) {
        self.processes.remove(&process);
    }

    pub fn progress(&mut self, process: ProcessId, until: Time) {
        self.processes.entry(process).and_modify(|coverage| coverage.until = until);
    }

    pub fn loss(&mut self, mut from: Time, mut to: Time) {
        // Joining two losses only doubts more.
        if self.losses.len() == MAX_LOSSES
            && let Some((oldest_from, oldest_to)) = self.losses.pop_front()
            && let Some(next) = self.losses.front_mut()
        {
            *next = (next.0.min(oldest_from), next.1.max(oldest_to));
        }
        if let Some(last) = self.losses.pop_back_if(|last| from <= last.1 && last.0 <= to) {
            (from, to) = (from.min(last.0), to.max(last.1));
        }
        self.losses.push_back((from, to));
    }

    fn clues(
        &self,
        process: ProcessId,
        socket: Option<Socket>,
        ids: Option<TraceParent>,
    ) -> (Option<Clue>, Option<Clue>) {
        let Some(&Coverage { machine, network, .. }) = self.processes.get(&process) else {
            return (None, None);
        };
        let socket = socket.map(|socket| {
            let within = socket.server.ip().is_loopback().then_some((machine, network));
            Clue::Socket { within, socket }
        });
        (socket, ids.map(|ids| Clue::Trace { ids }))
    }

    /// A corrected clock is a little off, which could move a record into the attempt before its
    /// own. So across machines, an answered attempt takes only the record that set the clock.
    fn clocks_allow(&self, attempt: Key, is_answered: bool, record: Key) -> bool {
        let [client, server] = [attempt, record]
            .map(|key| self.processes.get(&key.0).map(|it| &self.machines[it.machine]));
        let joins = |bridge: &Bridge| {
            (client, server) == (Some(&bridge.client), Some(&bridge.server))
                && (!is_answered || bridge.pairs.contains(&(attempt.1, record.1)))
        };
        client == server || self.bridges.iter().any(joins)
    }

    pub fn sent(&mut self, key: Key, time: Time, method: &str, target: &str) {
        let request = Request::new(time, method, target);
        self.attempts.insert(key, Attempt { request, connected: None, end: None }.into());
    }

    pub fn connected(&mut self, process: ProcessId, time: Time, connected: &Connected) {
        let key = (process, connected.token);
        let clues = self.clues(process, connected.socket, connected.traceparent);
        if let Some(attempt) = self.attempts.get_mut(&key) {
            (attempt.request.socket, attempt.request.trace) = clues;
            attempt.connected = Some(time);
            // Its window then leaves out whatever used the connection while it was queued.
            if connected.is_unsent {
                attempt.request.start = time;
            }
        }
    }

    /// The attempt was answered with a status, or given up without one.
    pub fn ended(&mut self, key: Key, time: Time, status: Option<u16>) {
        if let Some(attempt) = self.attempts.get_mut(&key).filter(|attempt| attempt.end.is_none()) {
            (attempt.end, attempt.request.status) = (Some(time), status);
        }
    }

    /// The attempt needed no server.
    pub fn withdraw(&mut self, key: Key) {
        self.attempts.remove(&key);
    }

    pub fn served(&mut self, process: ProcessId, time: Time, served: &Served) {
        let mut request = Request::new(time, &served.method, &served.target);
        (request.socket, request.trace) = self.clues(process, served.socket, served.traceparent);
        request.stream = self.early_stream((process, served.token));
        if let Some(ids) = request.trace {
            self.received.insert((process, ids), ());
        }
        self.records
            .insert((process, served.token), Record { request, multiplexed: served.multiplexed });
    }

    /// Of an attempt or a record.
    pub fn stream(&mut self, key: Key, number: u32) {
        let attempt = self.attempts.get_mut(&key).map(|it| &mut it.request);
        match attempt.or(self.records.get_mut(&key).map(|it| &mut it.request)) {
            Some(request) => request.stream = Some(number),
            None => self.early_streams.insert(key, number),
        }
    }

    pub fn early_stream(&self, key: Key) -> Option<u32> {
        self.early_streams.get(&key).copied()
    }

    pub fn finished(&mut self, key: Key, status: u16) {
        self.records.entry(key).and_modify(|record| record.request.status = Some(status));
    }

    /// Decides what can be, given that every process is complete until `horizon`.
    pub fn decide(&mut self, horizon: Time) -> Vec<Decision> {
        self.decide_with(horizon, horizon - TIMEOUT)
    }

    /// Decides about a record now, as its calls cannot be held any longer.
    pub fn hurry(&mut self, record: Key, horizon: Time) -> Vec<Decision> {
        let mut decisions = self.decide_with(horizon, horizon);
        if let Some(given_up) = self.records.remove(&record) {
            self.doubts.extend(given_up.request.clues().map(|clue| (clue, horizon)));
            // Its attempt must not settle for another record.
            self.loss(given_up.request.start, given_up.request.start);
            decisions.push(Decision::Unclaimed { record });
        }
        decisions
    }

    fn decide_with(&mut self, horizon: Time, overdue: Time) -> Vec<Decision> {
        let mut decisions = Vec::new();
        if !self.attempts.is_empty() {
            decisions = rule::decide(self, horizon, overdue);
            decisions.iter().for_each(|decision| self.discard(decision, horizon));
        }
        for record in self.unclaimable(horizon) {
            self.leave_unclaimed(record);
            decisions.push(Decision::Unclaimed { record });
        }
        if self.doubts.len() > MAX_DOUBTS {
            self.doubts.clear();
            self.doubt_all_until = horizon + DOUBT_LASTS;
        } else if horizon - self.doubts_swept > TIMEOUT {
            self.doubts.retain(|_, since| horizon - *since < DOUBT_LASTS);
            self.doubts_swept = horizon;
        }
        decisions
    }

    fn discard(&mut self, decision: &Decision, now: Time) {
        match decision {
            Decision::Linked { attempt, record, .. } => {
                self.records.remove(record);
                // A retry may reuse the port or the ids of one that went unanswered.
                if let Some(attempt) = self.attempts.remove(attempt)
                    && attempt.request.status.is_none()
                {
                    self.doubts.extend(attempt.request.clues().map(|clue| (clue, now)));
                }
            }
            Decision::Unlinked { attempt, why, .. } => {
                let Some(request) = self.attempts.remove(attempt).map(|it| it.request) else {
                    return;
                };
                // Its record must not go to another attempt with these ids, such as the one that
                // a gateway got them from.
                let may_have_record = request.status.is_none() || *why != Unlinked::NotSeen;
                let trace = request.trace.filter(|_| may_have_record);
                self.doubts.extend(request.socket.into_iter().chain(trace).map(|clue| (clue, now)));
            }
            Decision::Unclaimed { record } => self.leave_unclaimed(*record),
        }
    }

    fn leave_unclaimed(&mut self, key: Key) {
        if let Some(Record { request, .. }) = self.records.remove(&key)
            && !self.attempts.is_empty()
        {
            let own = (request.start, key.0);
            let latest = self.unclaimed.get(&request.likeness()).map_or(own, |&it| it.max(own));
            self.unclaimed.insert(request.likeness(), latest);
        }
    }

    fn is_doubted(&self, clue: Clue, at: Time) -> bool {
        at < self.doubt_all_until || self.doubts.contains_key(&clue)
    }

    /// The records that no undecided attempt could claim.
    fn unclaimable(&self, horizon: Time) -> Vec<Key> {
        if self.records.is_empty() {
            return Vec::new();
        }
        let mut clues = FxHashSet::default();
        let mut unconnected: FxHashMap<&str, Time> = FxHashMap::default();
        for Attempt { request, connected, .. } in self.attempts.values().map(Box::as_ref) {
            clues.extend(request.clues());
            if connected.is_none() {
                let earliest = unconnected.entry(&request.target).or_insert(request.start);
                *earliest = request.start.min(*earliest);
            }
        }
        let is_free = |request: &Request| {
            let is_wanted = || {
                request.clues().any(|clue| clues.contains(&clue))
                    || unconnected
                        .get(&*request.target)
                        .is_some_and(|&start| start <= request.start)
            };
            request.start <= horizon && (self.attempts.is_empty() || !is_wanted())
        };
        self.records
            .iter()
            .filter(|(_, record)| is_free(&record.request))
            .map(|(key, _)| *key)
            .collect()
    }
}
