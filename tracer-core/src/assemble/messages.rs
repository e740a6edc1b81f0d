//! Puts the processing of a queue's message beneath the call that sent it.
//!
//! Both ends must tell the same ids, topic and place in that topic. The ids alone may be those of a
//! whole request, and a place alone may be in another cluster.

use std::{collections::BTreeMap, hash::BuildHasher};

use rustc_hash::FxBuildHasher;

use super::{Assembler, link::Key};
use crate::model::{
    context::TraceParent,
    recent::Recent,
    time::{Nanos, Time},
};

/// For how long a consumer's flow waits for its producer to hear the broker's answer.
const TIMEOUT: Nanos = Nanos::seconds(5);

/// The ids, and a hash of the topic.
type Label = (TraceParent, u64);

struct Taken {
    label: Label,
    start: Time,
    place: Option<u32>,
}

#[derive(Default)]
pub struct Messages {
    /// Those whose places are not known yet.
    sending: BTreeMap<Key, Label>,
    /// `None` if two have claimed it.
    sent: Recent<(Label, u32), Option<Key>>,
    taken: BTreeMap<Key, Taken>,
}

impl Messages {
    pub fn sending(&mut self, key: Key, ids: TraceParent, topic: &str) {
        self.sending.insert(key, (ids, FxBuildHasher.hash_one(topic)));
    }

    pub fn taken(
        &mut self,
        key: Key,
        ids: TraceParent,
        topic: &str,
        start: Time,
        place: Option<u32>,
    ) {
        let label = (ids, FxBuildHasher.hash_one(topic));
        self.taken.insert(key, Taken { label, start, place });
    }

    /// At either end.
    pub fn placed(&mut self, key: Key, place: u32) {
        if let Some(label) = self.sending.remove(&key) {
            let is_first = self.sent.get(&(label, place)).is_none();
            self.sent.insert((label, place), is_first.then_some(key));
        } else if let Some(taken) = self.taken.get_mut(&key) {
            taken.place = Some(place);
        }
    }

    pub fn completed(&mut self, key: Key) {
        self.sending.remove(&key);
    }

    /// Each message that can be decided by now, with its sending if that is known.
    fn decide(&mut self, horizon: Time, overdue: Time) -> Vec<(Key, Option<Key>)> {
        let Self { sending, sent, taken } = self;
        let sender = |it: &Taken| sent.get(&(it.label, it.place?)).copied();
        let mut awaited = None;
        let mut may_come = |it: &Taken| {
            let labels: &rustc_hash::FxHashSet<_> =
                awaited.get_or_insert_with(|| sending.values().collect());
            it.place.is_none() || (sender(it).is_none() && labels.contains(&it.label))
        };
        let due = taken
            .extract_if(.., |_, it| it.start <= overdue || (it.start <= horizon && !may_come(it)));
        due.map(|(key, it)| (key, sender(&it).flatten())).collect()
    }
}

impl Assembler {
    pub(super) fn join_messages(&mut self, horizon: Time, is_hurried: bool) {
        let overdue = if is_hurried { Time(u64::MAX) } else { horizon - TIMEOUT };
        for (taken, sent) in self.messages.decide(horizon, overdue) {
            let Some(root) = self.awaiting_root(taken) else { continue };
            self.forest.tree_of(root).awaits_link = None;
            let now = self.forest.call(root).start;
            let sender = sent.and_then(|key| self.forest.find_or_revive(key, now));
            if let Some(sender) =
                sender.filter(|&it| self.forest[it].tree != self.forest[root].tree)
            {
                self.forest.hang(root, sender);
            }
        }
    }
}
