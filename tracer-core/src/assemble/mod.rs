//! Builds call trees from events, and gives each out as a flow once it is finished.
//!
//! Every decision follows the times in the stream, never the wall clock, so a replay gives the
//! same flows as the live view did. Memory follows open work: a call is dropped once delivered.

mod causes;
pub(crate) mod clocks;
mod details;
mod ended;
mod forest;
mod kernel_events;
pub mod link;
mod messages;
mod muted;
mod operations;
mod parts;
mod plain;
mod postponed;
mod recent;
mod scheduling;
mod spares;
mod stacks;
mod stalls;
mod suspension;
mod unbuilt;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ended::Ended;
pub use ended::Forgotten;
use forest::Forest;
use messages::Messages;
use operations::{Sending, Serving};
use postponed::Postponed;
use rustc_hash::FxHashMap;
use stacks::Stack;
use stalls::Stalls;
pub use unbuilt::Wanted;

use crate::{
    assemble::link::{Key, Linker},
    model::{
        SkipCode,
        catalog::Catalog,
        event::{End, FunctionId, ProcessId, Record, Run, ThreadId},
        flow::{Detail, Flow},
        function::FunctionKey,
        time::{Nanos, Time},
    },
};

/// A process that falls this far behind the others, as a stopped one does, is not waited for.
const MAX_LAG: Nanos = Nanos::seconds(5);
/// How often, in the trace's time, to decide links and look for finished flows.
const TICK: Nanos = Nanos::millis(10);
/// Memory is looked at after at most so many events.
const LONGEST_RUN: usize = 1 << 18;
/// Calls on stacks cannot be delivered. No program's threads are this deep, all together.
const MAX_RUNNING_CALLS: usize = 2_000_000;

#[derive(Default)]
pub struct Assembler {
    pub catalog: Catalog,
    functions: FxHashMap<(ProcessId, FunctionId), FunctionKey>,
    /// Of the processes that have not ended.
    progress: BTreeMap<ProcessId, Time>,
    ended: Ended,
    /// Every process is complete until this time.
    horizon: Time,
    watching_cpu: Vec<ProcessId>,
    forest: Forest,
    stacks: FxHashMap<(ProcessId, ThreadId), Stack>,
    postponed: Postponed,
    sending: FxHashMap<Key, Sending>,
    serving: FxHashMap<Key, Serving>,
    headless: Option<(FunctionKey, Arc<Detail>)>,
    /// Served requests that are finished, but may have events still to come on other threads.
    finishing: Vec<Key>,
    linker: Linker,
    messages: Messages,
    /// The end-to-end test that drives each browser.
    tests: FxHashMap<ProcessId, String>,
    stalls: Stalls,
    finished: Vec<Flow>,
}

impl Assembler {
    pub fn push(&mut self, record: Record) {
        match record {
            Record::Clock(clock) => self.catalog.started_unix_ns = clock.unix_ns,
            // A recording repeats its processes and functions in every chunk.
            Record::Process(process) if self.catalog.processes.contains_key(&process.id) => {}
            Record::Process(process) => {
                self.progress.insert(process.id, process.since);
                self.linker.add_process(&process);
                self.catalog.processes.insert(process.id, process);
            }
            Record::Function { process, id, function } => {
                self.functions.insert((process, id), self.catalog.intern(function));
            }
            Record::Run(run) => {
                self.catalog.events += run.events.len() as u64;
                self.take_in_pieces(run);
            }
            Record::Progress { process, time } => {
                self.catch_up(process, time);
                self.progress.entry(process).and_modify(|until| *until = time.max(*until));
                self.linker.progress(process, time);
                self.catalog.ended = self.catalog.ended.max(time);
                self.close_finished_requests(process, time);
                self.tick();
            }
            Record::Loss { count, from, to, .. } => {
                self.catalog.lost_events = self.catalog.lost_events.saturating_add(count);
                self.linker.loss(from, to);
            }
            Record::Selected { process, what } => _ = self.catalog.selected.insert(process, what),
            Record::Service { process, service } => {
                self.catalog.services.insert(process, service);
            }
            Record::Listens { process, addresses, server } => {
                self.catalog.misses.listens(process, addresses, server)
            }
            Record::ClockStep(step) => self.catalog.add_clock_step(step),
            Record::Skipped { skipped, .. } => self.catalog.add_skipped(skipped),
            Record::Ended { process, time } => self.end_process(process, time),
            Record::Objects { time, changes, .. } => {
                let objects = self.catalog.objects.get_or_insert_default();
                changes.into_iter().for_each(|change| objects.add(time, change));
            }
            Record::ProbeCost { process, cost } => {
                self.catalog.processes.entry(process).and_modify(|it| it.probe_cost = cost);
            }
            Record::AtLeast { process, function } => {
                self.catalog.at_least.extend(self.functions.get(&(process, function)));
            }
            Record::OneIn { process, .. } => {
                self.catalog.pickers.insert(process);
                self.forest.has_picker = true;
            }
            Record::WatchesCpu { process } if self.watching_cpu.contains(&process) => {}
            Record::WatchesCpu { process } => self.watching_cpu.push(process),
            Record::Damage => {
                // A chunk holds about a second, and records trail their attempts a little.
                self.linker.loss(self.horizon, self.catalog.ended + Nanos::seconds(2));
                for process in self.progress.keys().copied().collect::<Vec<_>>() {
                    self.close_all(process, None, End::Lost);
                }
            }
        }
    }

    /// Lets requests be linked between these machines.
    pub fn bridge(&mut self, bridges: Vec<crate::assemble::link::Bridge>) {
        self.linker.bridges = bridges;
    }

    /// The flows that have been finished since the last call.
    pub fn take_flows(&mut self) -> Vec<Flow> {
        let mut flows = std::mem::take(&mut self.finished);
        flows.iter_mut().for_each(|flow| self.add_stalls(flow));
        flows
    }

    /// Takes back a flow that is done with, to use its memory again.
    pub fn recycle(&mut self, flow: Flow) {
        self.forest.spares.keep(flow.calls);
    }

    /// The stream is over: whatever is still running ends as open.
    pub fn finish(&mut self) {
        for (process, time) in self.progress.clone() {
            self.end_process(process, time);
        }
        self.decide_links(Time(u64::MAX));
        self.forest.deliver_all(&mut self.finished);
    }

    /// The highest ids of calls and flows that have been given out.
    pub fn last_ids(&self) -> (u64, u64) {
        (self.forest.last_call, self.forest.last_flow)
    }

    fn end_process(&mut self, process: ProcessId, time: Time) {
        self.close_all(process, Some(time), End::Open);
        // Its functions may be forgotten unless a call names them.
        self.forest.build_all();
        self.ended.processes.extend(self.progress.remove(&process).map(|_| process));
        self.functions.retain(|key, _| key.0 != process);
        self.tests.remove(&process);
        self.watching_cpu.retain(|&other| other != process);
        self.linker.progress(process, Time(u64::MAX));
        self.catalog.ended = self.catalog.ended.max(time);
    }

    /// Ends a process's calls and requests at `time`, or else where each was last heard of.
    fn close_all(&mut self, process: ProcessId, time: Option<Time>, end: End) {
        self.catch_up(process, Time(u64::MAX));
        let mut threads: Vec<_> =
            self.stacks.keys().copied().filter(|key| key.0 == process).collect();
        threads.sort_unstable();
        for thread in threads {
            if let Some(stack) = self.stacks.remove(&thread) {
                self.unwind(stack, time, end);
            }
        }
        for key in self.forest.suspended_in(process) {
            self.abandon(key, time, end);
        }
        self.close_requests(process, time, end);
    }

    fn tick(&mut self) {
        let Some(&newest) = self.progress.values().max() else { return };
        let waited_for = self.progress.values().filter(|&&time| newest - time <= MAX_LAG);
        let horizon = waited_for.min().copied().unwrap_or(newest);
        if horizon >= self.horizon + TICK {
            self.horizon = horizon;
            self.decide_links(horizon);
            self.forest.deliver_due(horizon, &mut self.finished);
        }
    }

    fn take_in_pieces(&mut self, mut run: Run) {
        if run.events.len() <= LONGEST_RUN {
            self.take_run(run);
            return self.relieve_pressure();
        }
        for events in std::mem::take(&mut run.events).chunks(LONGEST_RUN) {
            self.take_in_pieces(Run { events: events.to_vec(), ..run });
        }
    }

    /// Keeps memory bounded when flows are huge, or very many are open.
    fn relieve_pressure(&mut self) {
        if !self.forest.is_crowded() {
            return;
        }
        self.forest.build_all();
        self.deliver_large_trees(false);
        if self.forest.is_over_half_full() {
            self.deliver_large_trees(true);
        }
        if self.forest.is_over_half_full() {
            for key in self.forest.oldest_waiting() {
                self.abandon(key, None, End::Open);
                self.close_serving(key, None, End::Open);
            }
            self.decide_links(self.horizon);
            self.forest.deliver_due(self.horizon, &mut self.finished);
            let reason = "too many were open at once, so the oldest were ended as open";
            self.catalog.skip(SkipCode::Limit, "the ends of some waiting calls", reason);
        }
        if self.stacks.values().map(|stack| stack.frames.len()).sum::<usize>() > MAX_RUNNING_CALLS {
            let processes: BTreeSet<ProcessId> = self.stacks.keys().map(|key| key.0).collect();
            processes.into_iter().for_each(|process| self.close_all(process, None, End::Lost));
            self.deliver_large_trees(true);
            let reason = "over 2 million were running at once, so they were ended as lost";
            self.catalog.skip(SkipCode::Limit, "the ends of some deep calls", reason);
        }
        self.forest.reset_limit();
    }

    fn deliver_large_trees(&mut self, hurry_links: bool) {
        if hurry_links {
            self.join_messages(self.horizon, true);
            for record in self.forest.large_unlinked_trees() {
                let decisions = self.linker.hurry(record, self.horizon);
                self.apply(decisions);
            }
        }
        self.forest.deliver_large(self.horizon, &mut self.finished);
    }
}
