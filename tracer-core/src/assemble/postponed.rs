//! Holds back a thread's events where they name a cause that another thread has yet to report.
//!
//! Threads send their batches in any order, so work can be heard of before its hand-off. Once the
//! process is complete past that time, a cause that is still unknown never will be.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::Assembler;
use crate::model::{
    event::{Action, Event, ProcessId, Role, Run, ThreadId, Token},
    time::Time,
};

/// Beyond this many events, as when a process reports no progress, they go on without their causes.
const MAX_POSTPONED: usize = 500_000;

#[derive(Default)]
pub struct Postponed {
    runs: FxHashMap<(ProcessId, ThreadId), VecDeque<Run>>,
    /// The time of each thread's first event.
    heads: BTreeSet<(ProcessId, Time, ThreadId)>,
    events: usize,
}

impl Postponed {
    fn first_of(&self, process: ProcessId) -> Option<(Time, ThreadId)> {
        let &(owner, time, thread) = self.heads.range((process, Time(0), ThreadId(0))..).next()?;
        (owner == process).then_some((time, thread))
    }

    fn hold(&mut self, runs: VecDeque<Run>) {
        let Some(Run { process, thread, events, .. }) = runs.front() else { return };
        self.heads.insert((*process, events[0].time, *thread));
        self.runs.insert((*process, *thread), runs);
    }
}

impl Assembler {
    pub(super) fn take_run(&mut self, run: Run) {
        let process = run.process;
        if let Some(runs) = self.postponed.runs.get_mut(&(process, run.thread)) {
            self.postponed.events += run.events.len();
            runs.push_back(run);
        } else if let Some(rest) = self.replay(run, None) {
            self.postponed.events += rest.events.len();
            self.postponed.hold(VecDeque::from([rest]));
        }
        if self.postponed.events > MAX_POSTPONED {
            self.catch_up(process, Time(u64::MAX));
        }
    }

    /// Replays, earliest first, what was held back until the process is complete until `until`.
    pub(super) fn catch_up(&mut self, process: ProcessId, until: Time) {
        while let Some((time, thread)) = self.postponed.first_of(process).filter(|it| it.0 <= until)
        {
            self.postponed.heads.remove(&(process, time, thread));
            let mut runs = self.postponed.runs.remove(&(process, thread)).unwrap_or_default();
            while let Some(run) = runs.pop_front() {
                self.postponed.events -= run.events.len();
                if let Some(rest) = self.replay(run, Some(until)) {
                    self.postponed.events += rest.events.len();
                    runs.push_front(rest);
                    break;
                }
            }
            self.postponed.hold(runs);
        }
    }

    /// Whether the event's cause may yet be reported. The process is `complete` until then, if that
    /// is later than its progress.
    pub(super) fn must_wait(&mut self, run: &Run, event: &Event, complete: Option<Time>) -> bool {
        let mut is_unknown = |cause| !self.forest.knows((run.process, cause));
        let may_be_early = match &event.action {
            Action::TakeUp(cause) => is_unknown(*cause),
            // A thread of no call's own sends for others.
            Action::Sent(sent) if run.tid == 0 => sent.cause.is_some_and(is_unknown),
            // A coroutine's stretches are on any threads, and must be taken in their order.
            Action::Resume { token: Token(1..), .. } => {
                self.catalog.processes.get(&run.process).is_some_and(|it| it.role == Role::Java)
            }
            _ => false,
        };
        may_be_early && {
            let complete = complete.or_else(|| self.progress.get(&run.process).copied());
            let held_back = self.postponed.first_of(run.process).map(|(time, _)| time);
            complete.into_iter().chain(held_back).any(|settled| event.time > settled)
        }
    }
}
