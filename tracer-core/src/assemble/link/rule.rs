//! One round of the linking rule, over the attempts and records that are undecided.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Attempt, Clue, Decision, Facts, Key, Linker, Record, Request};
use crate::model::{
    context::TraceParent,
    event::ProcessId,
    link::{Link, Unlinked},
    time::Time,
    url,
};

type Attempts<'a> = Vec<(Key, &'a Attempt)>;
type Records<'a> = Vec<(Key, &'a Record)>;

/// The attempts and records that share a clue: attempts by their end, records by their start.
#[derive(Default)]
struct Group<'a> {
    attempts: Attempts<'a>,
    records: Records<'a>,
}

struct Round<'a> {
    linker: &'a Linker,
    horizon: Time,
    /// An attempt in flight since before this is linked if it can be.
    overdue: Time,
    decisions: Vec<Decision>,
    linked: FxHashSet<Key>,
    claimed: FxHashSet<Key>,
    /// Attempts that must wait for another on their connection.
    deferred: FxHashSet<Key>,
    ambiguous: FxHashSet<Key>,
    /// Records that are too early for any later attempt on their connection.
    passed: Vec<Key>,
}

pub(super) fn decide(linker: &Linker, horizon: Time, overdue: Time) -> Vec<Decision> {
    let mut groups: FxHashMap<Clue, Group> = FxHashMap::default();
    for (&key, attempt) in &linker.attempts {
        for clue in attempt.request.clues() {
            groups.entry(clue).or_default().attempts.push((key, attempt));
        }
    }
    for (&key, record) in &linker.records {
        for clue in record.request.clues() {
            groups.entry(clue).and_modify(|group| group.records.push((key, record)));
        }
    }
    for Group { attempts, records } in groups.values_mut() {
        attempts.sort_by_key(|(_, attempt)| attempt.end.unwrap_or(Time(u64::MAX)));
        records.sort_by_key(|(key, record)| (record.request.start, *key));
    }

    let mut round = Round {
        linker,
        horizon,
        overdue,
        decisions: Vec::new(),
        linked: FxHashSet::default(),
        claimed: FxHashSet::default(),
        deferred: FxHashSet::default(),
        ambiguous: FxHashSet::default(),
        passed: Vec::new(),
    };
    for (&clue, group) in groups.iter().filter(|(clue, _)| matches!(clue, Clue::Socket { .. })) {
        round.link_by_socket(clue, group);
    }
    for (&clue, group) in groups.iter().filter(|(clue, _)| matches!(clue, Clue::Trace { .. })) {
        round.link_by_traceparent(clue, group);
    }
    round.conclude()
}

/// ajaxtrace makes ids for one attempt, and marks them so. A program may send its own many times.
fn is_minted(ids: TraceParent) -> bool {
    ids.span == (ids.trace >> 64) as u64
}

/// A proxy numbers its streams anew.
fn is_on_one_socket(attempt: &Attempt, record: &Record) -> bool {
    attempt.request.socket.is_some() && attempt.request.socket == record.request.socket
}

impl<'a> Round<'a> {
    fn has_ended(&self, attempt: &Attempt) -> bool {
        attempt.end.is_some_and(|end| end <= self.horizon)
    }

    fn is_answered(&self, attempt: &Attempt) -> bool {
        self.has_ended(attempt) && attempt.request.status.is_some()
    }

    /// Whether to try it now, though it has no answer.
    fn is_unanswered(&self, attempt: &Attempt) -> bool {
        match attempt.end {
            Some(_) => self.has_ended(attempt) && attempt.request.status.is_none(),
            None => attempt.request.start <= self.overdue,
        }
    }

    fn window_end(&self, attempt: &Attempt) -> Time {
        attempt.end.unwrap_or(self.horizon)
    }

    fn touches_loss(&self, attempt: &Attempt) -> bool {
        let (start, end) = (attempt.request.start, self.window_end(attempt));
        self.linker.losses.iter().any(|&(from, to)| from <= end && start <= to)
    }

    fn is_in_window(&self, attempt: &Attempt, record: &Record) -> bool {
        (attempt.request.start..=self.window_end(attempt)).contains(&record.request.start)
            && attempt.request.method == record.request.method
    }

    fn is_compatible(&self, attempt: &Attempt, record: &Record) -> bool {
        let statuses = attempt.request.status.zip(record.request.status);
        let streams = attempt.request.stream.zip(record.request.stream);
        self.is_in_window(attempt, record)
            && attempt.request.target == record.request.target
            && (!is_on_one_socket(attempt, record) || streams.is_none_or(|(own, its)| own == its))
            && statuses.is_none_or(|(seen, sent)| seen == sent)
    }

    /// Links them, unless something in the attempt's window may have gone unseen.
    fn link(&mut self, (attempt_key, attempt): (Key, &Attempt), record: Key, link: Link) {
        let is_covered = self.linker.processes.get(&record.0).is_some_and(|server| {
            server.since <= attempt.request.start && self.window_end(attempt) <= server.until
        });
        if !self.linker.clocks_allow(attempt_key, attempt.request.status.is_some(), record) {
            self.ambiguous.insert(attempt_key);
        } else if is_covered && !self.touches_loss(attempt) && self.claimed.insert(record) {
            self.linked.insert(attempt_key);
            self.decisions.push(Decision::Linked { attempt: attempt_key, record, link });
        }
    }

    /// Links an attempt to its only candidate, if no other attempt could have that one.
    fn link_sole(
        &mut self,
        (key, attempt): (Key, &Attempt),
        group: &Group,
        is_candidate: fn(&Self, &Attempt, &Record) -> bool,
        link: Link,
    ) {
        let mut candidates = (group.records.iter()).filter(|(key, record)| {
            !self.claimed.contains(key) && is_candidate(self, attempt, record)
        });
        let Some(&(record_key, record)) = candidates.next() else { return };
        let is_rival = |&(other_key, other): &(Key, &Attempt)| {
            other_key != key
                && !self.linked.contains(&other_key)
                && is_candidate(self, other, record)
        };
        let is_on_its_stream = is_on_one_socket(attempt, record)
            && attempt.request.stream.is_some_and(|it| Some(it) == record.request.stream);
        if candidates.next().is_some() || (!is_on_its_stream && group.attempts.iter().any(is_rival))
        {
            self.ambiguous.insert(key);
        } else {
            self.link((key, attempt), record_key, link);
        }
    }

    fn link_by_socket(&mut self, clue: Clue, group: &Group<'a>) {
        let answered: Attempts = group
            .attempts
            .iter()
            .copied()
            .filter(|(_, attempt)| self.is_answered(attempt))
            .collect();
        if group.records.iter().any(|(_, record)| record.multiplexed) {
            for attempt in answered {
                self.link_sole(attempt, group, Self::is_compatible, Link::Socket);
            }
            return;
        }

        if let Some(last_reply) = answered.last().and_then(|(_, attempt)| attempt.end) {
            let is_pipelined = |(_, other): &(Key, &Attempt)| {
                !self.has_ended(other) && other.connected.is_some_and(|sent| sent < last_reply)
            };
            let overlaps = group.attempts.iter().any(is_pipelined);
            if overlaps && answered[0].1.end > Some(self.overdue) {
                self.deferred.extend(answered.iter().map(|(key, _)| *key));
                return;
            }
            self.link_in_order(&answered, &group.records);
            if !overlaps {
                let early =
                    group.records.iter().filter(|(_, record)| record.request.start <= last_reply);
                self.passed.extend(early.map(|(key, _)| *key));
            }
        }

        for &(key, attempt) in &group.attempts {
            let is_settled =
                |(other, _): &(Key, &Attempt)| *other == key || self.linked.contains(other);
            if !self.is_unanswered(attempt) {
                continue;
            } else if group.attempts.iter().all(is_settled)
                && !self.linker.is_doubted(clue, self.horizon)
            {
                self.link_sole((key, attempt), group, Self::is_compatible, Link::Socket);
            } else if !group.records.is_empty() {
                self.ambiguous.insert(key);
            }
        }
    }

    /// HTTP/1 keeps order, so match greedily from each end, and link where the two agree.
    fn link_in_order(&mut self, attempts: &Attempts<'a>, records: &Records<'a>) {
        let has_candidate = |(_, attempt): &(Key, &Attempt)| {
            records.iter().any(|(_, record)| self.is_compatible(attempt, record))
        };
        let attempts: Attempts = attempts.iter().copied().filter(has_candidate).collect();
        let forwards = self.match_greedily(attempts.iter(), records.iter());
        let backwards = self.match_greedily(attempts.iter().rev(), records.iter().rev());
        for (attempt, matches) in
            attempts.into_iter().zip(forwards.iter().zip(backwards.iter().rev()))
        {
            match matches {
                (Some(first), Some(last)) if first == last => {
                    self.link(attempt, *first, Link::Socket)
                }
                _ => _ = self.ambiguous.insert(attempt.0),
            }
        }
    }

    fn match_greedily<'i>(
        &self,
        attempts: impl Iterator<Item = &'i (Key, &'i Attempt)>,
        mut records: impl Iterator<Item = &'i (Key, &'i Record)> + Clone,
    ) -> Vec<Option<Key>> {
        let mut next_for = |attempt| {
            let mut rest = records.clone();
            let (key, _) = rest.find(|(_, record)| self.is_compatible(attempt, record))?;
            records = rest;
            Some(*key)
        };
        attempts.map(|(_, attempt)| next_for(attempt)).collect()
    }

    /// A proxy may add or strip the start of a path.
    fn is_like(&self, attempt: &Attempt, record: &Record) -> bool {
        let [sent, read] = [&attempt.request, &record.request].map(|it| url::path_of(&it.target));
        let has_tail = |whole: &str, tail: &str| tail != "/" && whole.ends_with(tail);
        self.is_in_window(attempt, record)
            && (sent == read || has_tail(sent, read) || has_tail(read, sent))
    }

    /// Redirects and retries reuse the ids, and a gateway passes them on to any number of servers.
    fn link_by_traceparent(&mut self, clue: Clue, group: &Group<'a>) {
        for &(key, attempt) in &group.attempts {
            let is_due = self.is_answered(attempt) || self.is_unanswered(attempt);
            if !is_due || self.linked.contains(&key) || self.deferred.contains(&key) {
                continue;
            }
            let is_forwarded = self.linker.received.get(&(key.0, clue)).is_some();
            let rest = is_forwarded.then(|| self.downstream((key, attempt), group)).flatten();
            let group = rest.as_ref().unwrap_or(group);
            let may_be_served_late = |&(other_key, other): &(Key, &Attempt)| {
                other_key != key
                    && other.request.status.is_none()
                    && other.request.start <= self.window_end(attempt)
            };
            let is_candidate = match clue {
                _ if is_forwarded && rest.is_none() => Self::is_compatible,
                Clue::Trace { ids } if is_minted(ids) && !is_forwarded => Self::is_in_window,
                _ => Self::is_like,
            };
            if self.linker.is_doubted(clue, self.horizon)
                || group.attempts.iter().any(may_be_served_late)
            {
                self.ambiguous.insert(key);
            } else {
                self.link_sole((key, attempt), group, is_candidate, Link::Traceparent);
            }
        }
    }

    /// The group without the one attempt that brought its ids to this attempt's process, if that is
    /// all that came before. Such an attempt has its record, and so is no rival.
    fn downstream(&self, (key, attempt): (Key, &Attempt), group: &Group<'a>) -> Option<Group<'a>> {
        let start = attempt.request.start;
        let (before, records): (Records, _) =
            group.records.iter().partition(|(_, record)| record.request.start < start);
        let (upstream, attempts): (Attempts, _) =
            group.attempts.iter().partition(|(other, _)| other.0 != key.0);
        let ([(taken, record)], [(_, first)]) = (&before[..], &upstream[..]) else { return None };
        (taken.0 == key.0 && self.is_in_window(first, record))
            .then_some(Group { attempts, records })
    }

    /// By likeness, the latest record that is free so far.
    fn free_records(&self) -> FxHashMap<u64, (Time, ProcessId)> {
        let mut latest = FxHashMap::default();
        for (key, Record { request, .. }) in &self.linker.records {
            if !self.claimed.contains(key) {
                let entry = latest.entry(request.likeness()).or_default();
                *entry = (request.start, key.0).max(*entry);
            }
        }
        latest
    }

    fn facts(&self, request: &Request, free: &FxHashMap<u64, (Time, ProcessId)>) -> Facts {
        let likeness = request.likeness();
        let latest = self.linker.unclaimed.get(&likeness).max(free.get(&likeness));
        let server = match request.socket {
            Some(Clue::Socket { within, socket }) => {
                Some((socket.server, within.is_some() || socket.client.ip() == socket.server.ip()))
            }
            _ => None,
        };
        Facts {
            server,
            has_ids: request.trace.is_some(),
            is_answered: request.status.is_some(),
            lookalike_at: latest.filter(|(start, _)| *start >= request.start).map(|it| it.1),
        }
    }

    fn conclude(mut self) -> Vec<Decision> {
        let mut free = None;
        for (&key, attempt) in &self.linker.attempts {
            if !self.has_ended(attempt)
                || self.linked.contains(&key)
                || self.deferred.contains(&key)
            {
                continue;
            }
            let why = if self.touches_loss(attempt) {
                Unlinked::EventsLost
            } else if self.ambiguous.contains(&key) {
                Unlinked::Ambiguous
            } else {
                Unlinked::NotSeen
            };
            let facts =
                self.facts(&attempt.request, free.get_or_insert_with(|| self.free_records()));
            self.decisions.push(Decision::Unlinked { attempt: key, why, facts });
        }
        // One with a traceparent may still be claimed through a proxy whose socket this is.
        let is_free = |key: &Key| {
            !self.claimed.contains(key) && self.linker.records[key].request.trace.is_none()
        };
        let unclaimed = self.passed.iter().copied().filter(is_free);
        self.decisions.extend(unclaimed.map(|record| Decision::Unclaimed { record }));
        self.decisions
    }
}
