//! The muted calls beneath one timed call: an entry for each call path, with its count.

use std::iter::successors;

use rustc_hash::FxHashMap;

use super::forest::{Forest, NodeId};
use crate::model::{
    event::End,
    flow::Call,
    function::FunctionKey,
    samples::{StackId, Tally},
    time::{Nanos, Time},
};

struct Entry {
    /// `None` once it has turned out to be a timed call.
    node: Option<NodeId>,
    function: FunctionKey,
    /// `None` directly beneath the timed call.
    parent: Option<usize>,
    estimate: Nanos,
    /// The time of the syscalls directly beneath it, which is measured.
    measured: Nanos,
}

#[derive(Default)]
pub struct MutedCalls {
    /// Each after its parent.
    entries: Vec<Entry>,
    by_path: FxHashMap<(Option<usize>, FunctionKey), usize>,
    /// Those that may have no count yet, in order. Only a running call can have made them.
    uncounted: Vec<usize>,
    /// The latest entry of each level.
    pub levels: Vec<usize>,
    pub samples: Vec<MutedSample>,
}

/// A sample within muted calls. It waits for their counts, since the agent may have been in the
/// middle of unmuting them, and a sample must not make up a call.
pub struct MutedSample {
    pub path: Vec<FunctionKey>,
    pub stack: StackId,
    pub tally: Tally,
}

impl MutedCalls {
    pub fn find(&self, parent: Option<usize>, function: FunctionKey) -> Option<usize> {
        self.by_path.get(&(parent, function)).copied()
    }

    pub fn add(&mut self, parent: Option<usize>, function: FunctionKey, node: NodeId) -> usize {
        let (index, estimate, measured) = (self.entries.len(), Nanos::ZERO, Nanos::ZERO);
        self.entries.push(Entry { node: Some(node), function, parent, estimate, measured });
        self.by_path.insert((parent, function), index);
        self.uncounted.push(index);
        index
    }

    pub fn node(&self, entry: usize) -> Option<NodeId> {
        self.entries[entry].node
    }

    pub fn count(&mut self, entry: usize, count: u64, estimate: Nanos, forest: &mut Forest) {
        self.uncounted.pop_if(|last| *last == entry);
        let entry = &mut self.entries[entry];
        entry.estimate += estimate;
        if let Some(node) = entry.node {
            forest.call_mut(node).count = forest.call(node).count.saturating_add(count);
        }
    }

    /// Of the entry that was counted last.
    pub fn threw(&self, count: u64, forest: &mut Forest) {
        if let Some(node) = self.levels.last().and_then(|&entry| self.node(entry)) {
            let call = forest.call_mut(node);
            call.observe().threw = call.throws().saturating_add(count).min(call.count);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn add_measured(&mut self, entry: usize, time: Nanos) {
        self.entries[entry].measured += time;
    }

    /// An entry with syscalls and no count yet stands for the one call that is running. If the
    /// agent then unmutes that call, it takes the entry over, and all that is beneath it.
    pub fn unmute(&mut self, function: FunctionKey, forest: &Forest) -> Option<(NodeId, Self)> {
        let root = self.find(None, function)?;
        let node = self.entries[root].node.filter(|&node| forest.call(node).count == 0)?;
        self.by_path.remove(&(None, function));
        self.entries[root].node = None;
        self.levels.clear();

        let mut muted_callers = Self::default();
        let mut moved = FxHashMap::from_iter([(root, None)]);
        for (index, entry) in self.entries.iter_mut().enumerate().skip(root) {
            let Some(&parent) = entry.parent.and_then(|parent| moved.get(&parent)) else {
                continue;
            };
            let Some(node) = entry.node.take() else { continue };
            let new = muted_callers.add(parent, entry.function, node);
            muted_callers.entries[new] = Entry { node: Some(node), parent, ..*entry };
            moved.insert(index, Some(new));
        }
        Some((node, muted_callers))
    }

    /// An entry with a count stays for the calls that have ended. What has none beneath it is the
    /// running call's, which is `timed` from now on, and would else be counted there once more.
    pub fn hand_over(&mut self, timed: NodeId, forest: &mut Forest) -> Option<Self> {
        let (mut taken, function) = (None, forest.call(timed).function);
        for index in std::mem::take(&mut self.uncounted) {
            let Some(node) = self.node(index).filter(|&node| forest.call(node).count == 0) else {
                continue;
            };
            let mut path = Vec::from_iter(successors(Some(index), |&it| self.entries[it].parent));
            if path.pop() != self.find(None, function) || forest[node].tree != forest[timed].tree {
                self.uncounted.push(index);
                continue;
            }
            let taken: &mut Self = taken.get_or_insert_default();
            let Call { process, tid, start, knows_cpu, .. } = *forest.call(node);
            forest.call_mut(timed).start = forest.call(timed).start.min(start);
            let (mut parent, mut caller) = (None, timed);
            for function in path.iter().skip(1).rev().map(|&at| self.entries[at].function) {
                let entry = taken.find(parent, function).unwrap_or_else(|| {
                    let call = Call::new(forest.next_call_id(), function, process, tid, start);
                    let call = Call { muted: true, count: 0, knows_cpu, ..call };
                    taken.add(parent, function, forest.open(call, Some(caller)))
                });
                (parent, caller) = (Some(entry), taken.node(entry).unwrap_or(caller));
            }
            forest.move_beneath(node, caller);
            let entry = &mut self.entries[index];
            entry.node = None;
            self.by_path.remove(&(entry.parent, entry.function));
            let moved = taken.add(parent, entry.function, node);
            taken.add_measured(moved, entry.measured);
        }
        taken
    }

    /// Gives the entries their times, out of what the timed call has `left`. Returns what it took.
    pub fn close(self, left: Nanos, now: Time, forest: &mut Forest) -> Nanos {
        let entries = &self.entries;
        let mut own: Vec<Nanos> =
            entries.iter().map(|entry| entry.estimate - entry.measured).collect();
        for entry in entries.iter().filter(|entry| entry.node.is_some()) {
            if let Some(parent) = entry.parent {
                own[parent] -= entry.estimate.max(entry.measured);
            }
        }
        let live = entries.iter().zip(&own).filter(|(entry, _)| entry.node.is_some());
        let wanted: Nanos = live.map(|(_, &own)| own).sum();

        let mut taken = Nanos::ZERO;
        let mut muted_callers = vec![Nanos::ZERO; entries.len()];
        for (index, entry) in entries.iter().enumerate().rev() {
            let Some(node) = entry.node else { continue };
            let call = forest.call_mut(node);
            call.exclusive = own[index].share(left.min(wanted).0, wanted.0);
            call.inclusive = call.exclusive + entry.measured + muted_callers[index];
            // Muted calls are counted as they end, so with no count it never did.
            call.end = match call.count {
                0 => End::Lost,
                count if count == call.throws() => End::Throw,
                _ => End::Return,
            };
            call.count = call.count.max(1);
            call.start = call.start.min(now - call.inclusive);
            taken += call.exclusive;
            if let Some(parent) = entry.parent {
                muted_callers[parent] += call.inclusive;
            }
            forest.release(node);
        }
        taken
    }
}
