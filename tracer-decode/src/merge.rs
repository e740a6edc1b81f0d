//! Puts a thread's syscalls in order among its agent's records.
//!
//! A syscall reaches the ring at once, and the batch of calls around it later. So syscalls wait
//! here until their thread is complete past them. Each thread has its own mark, and one that is
//! blocked holds up no other.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_core::model::{
    event::{Event, ThreadId},
    time::Time,
};

/// Beyond this many waiting events, as when the agent has stalled, further ones are dropped.
const MAX_HELD: usize = 200_000;

/// The merge for one process.
#[derive(Default)]
pub struct Merge {
    held: FxHashMap<ThreadId, VecDeque<Event>>,
    count: usize,
    /// After a loss: the threads that have since sent a batch, and so shown any gap of theirs.
    checked: Option<FxHashSet<ThreadId>>,
}

impl Merge {
    /// Returns false if the event had to be dropped.
    #[must_use]
    pub fn hold(&mut self, thread: ThreadId, event: Event) -> bool {
        if self.count >= MAX_HELD {
            return false;
        }
        self.count += 1;
        self.held.entry(thread).or_default().push_back(event);
        true
    }

    /// A batch may have been lost, so no thread's stack can be trusted until it sends another.
    pub fn doubt_all(&mut self) {
        self.checked = Some(FxHashSet::default());
    }

    /// Interleaves a batch with what was held for its thread.
    pub fn batch(&mut self, thread: ThreadId, events: Vec<Event>, complete: Time) -> Vec<Event> {
        if let Some(checked) = &mut self.checked {
            // Forgetting only makes a thread's syscalls wait for its next batch.
            if checked.len() >= MAX_HELD {
                checked.clear();
            }
            checked.insert(thread);
        }
        let Some(held) = self.held.get_mut(&thread) else { return events };
        let before = held.len();
        let mut merged = Vec::with_capacity(events.len() + before);
        let mut events = events.into_iter();
        while let Some(next) = held.front()
            && let Some(earlier) = events.as_slice().iter().position(|it| it.time > next.time)
        {
            merged.extend(events.by_ref().take(earlier));
            merged.extend(held.pop_front());
        }
        merged.extend(events);
        take_before(held, complete, &mut merged);
        self.count -= before - held.len();
        merged
    }

    /// Every thread is complete until this time. Returns what that sets free.
    pub fn advance(&mut self, complete: Time) -> Vec<(ThreadId, Vec<Event>)> {
        let mut freed = Vec::new();
        self.held.retain(|&thread, held| {
            let mut events = Vec::new();
            if self.checked.as_ref().is_none_or(|checked| checked.contains(&thread)) {
                take_before(held, complete, &mut events);
            }
            self.count -= events.len();
            freed.extend((!events.is_empty()).then_some((thread, events)));
            !held.is_empty()
        });
        freed
    }

    /// How many events are still waiting.
    pub fn held(&self) -> usize {
        self.count
    }
}

fn take_before(held: &mut VecDeque<Event>, time: Time, into: &mut Vec<Event>) {
    into.extend(std::iter::from_fn(|| held.pop_front_if(|event| event.time < time)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracer_core::model::event::Action;

    fn at(time: u64) -> Event {
        Event { time: Time(time), action: Action::Gap }
    }

    #[test]
    fn syscalls_wait_for_their_own_thread_only() {
        let mut merge = Merge::default();
        for (thread, time) in [(1, 15), (1, 35), (2, 12)] {
            assert!(merge.hold(ThreadId(thread), at(time)));
        }
        let merged = merge.batch(ThreadId(1), vec![at(10), at(20)], Time(30));
        assert_eq!(merged, [at(10), at(15), at(20)]);
        assert_eq!(merge.advance(Time(33)), [(ThreadId(2), vec![at(12)])]);
        assert_eq!(merge.held(), 1);
    }

    #[test]
    fn after_a_loss_a_thread_must_send_a_batch_first() {
        let mut merge = Merge::default();
        merge.doubt_all();
        assert!(merge.hold(ThreadId(1), at(5)));
        assert_eq!(merge.advance(Time(9)), []);
        assert_eq!(merge.batch(ThreadId(1), vec![], Time(9)), [at(5)]);
    }

    #[test]
    fn what_is_held_is_capped() {
        let mut merge = Merge::default();
        let accepted = (0..MAX_HELD + 5).filter(|_| merge.hold(ThreadId(1), at(1))).count();
        assert_eq!(accepted, MAX_HELD);
    }
}
