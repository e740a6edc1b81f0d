//! Puts a wait into each request that was held up by its whole process: by a collection, or by
//! another's task on its event loop.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Assembler;
use crate::model::{
    event::{End, ProcessId, Role},
    flow::{Call, Flow},
    function::{Function, FunctionKey, Wait},
    time::{Nanos, Time},
};

const SHORTEST_PAUSE: Nanos = Nanos::millis(1);
/// An event loop is meant to be shared in turns that are shorter.
pub const SHORTEST_TASK: Nanos = Nanos::millis(10);
/// Of one process. A request that outlasts so many lacks the first.
const MAX_KEPT: usize = 10_000;
const EVENT_LOOP: &str = "event loop";
/// How long before a request is read its event loop may have come free.
const TURN: Nanos = Nanos::millis(10);

#[derive(Clone, Copy)]
pub struct Stall {
    /// With 0, every thread stood still.
    pub tid: u32,
    pub start: Time,
    pub end: Time,
    /// The collection, or the outermost call or the request of the task.
    pub function: FunctionKey,
    /// The id of that call. A collection has none.
    pub task: Option<u64>,
}

/// By their ends.
#[derive(Default)]
pub struct Stalls(FxHashMap<ProcessId, VecDeque<Stall>>);

impl Stalls {
    pub fn add(&mut self, process: ProcessId, stall: Stall) {
        if stall.end - stall.start < SHORTEST_PAUSE {
            return;
        }
        let all = self.0.entry(process).or_default();
        all.drain(..all.len().saturating_sub(MAX_KEPT));
        all.insert(all.partition_point(|it| it.end <= stall.end), stall);
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.0.remove(&process);
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionKey> {
        self.0.values().flatten().map(|stall| stall.function)
    }

    /// Those of a thread that reach into this time, cut to it.
    fn within(&self, (process, tid): (ProcessId, u32), from: Time, to: Time) -> Vec<Stall> {
        let Some(all) = self.0.get(&process) else { return Vec::new() };
        let later = all.range(all.partition_point(|it| it.end <= from)..);
        let own = later.filter(|it| it.tid == 0 || it.tid == tid).take_while(|it| it.start < to);
        let cut = own.map(|it| Stall { start: it.start.max(from), end: it.end.min(to), ..*it });
        cut.filter(|it| it.end - it.start >= SHORTEST_PAUSE).collect()
    }

    /// The longest task of a thread that ran within this time, and up to its end.
    pub fn task_before(&self, thread: (ProcessId, u32), from: Time, to: Time) -> Option<Stall> {
        let tasks = self.within(thread, from, to).into_iter().filter(|it| it.task.is_some());
        let is_recent = tasks.clone().any(|it| it.end + TURN >= to);
        tasks.max_by_key(|it| it.end - it.start).filter(|_| is_recent)
    }
}

/// The calls that a process ran for a request, and not for another within that one.
fn calls_of(flow: &Flow, request: usize, process: ProcessId) -> Vec<usize> {
    let mut is_own = vec![false; flow.calls.len()];
    for (index, call) in flow.calls.iter().enumerate().skip(request + 1) {
        let is_beneath =
            |parent| if parent == request { !flow.is_callback(call) } else { is_own[parent] };
        is_own[index] = call.process == process && call.parent_index().is_some_and(is_beneath);
    }
    (0..is_own.len()).filter(|&index| is_own[index]).collect()
}

impl Assembler {
    pub(super) fn add_stalls(&mut self, flow: &mut Flow) {
        if self.stalls.0.is_empty() {
            return;
        }
        for request in 0..flow.calls.len() {
            let call = &flow.calls[request];
            let Some(operation) = call.operation().filter(|_| call.is_counted()) else { continue };
            let Some((reader, held)) = operation.reader.zip(operation.server) else { continue };
            let thread = (reader.process, reader.tid);
            let start = operation.server_start.unwrap_or(call.start);
            let stalls = self.stalls.within(thread, start, start + held);
            if stalls.is_empty() || self.catalog.role_of(thread.0) == Role::Browser {
                continue;
            }
            let own = calls_of(flow, request, thread.0);
            let ids = own.iter().map(|&at| flow.calls[at].id).chain([reader.call, call.id]);
            let ids = FxHashSet::from_iter(ids);
            let is_others = |it: &&Stall| it.task.is_some_and(|id| !ids.contains(&id));
            for stall in &stalls {
                // A collection is a part of the task that set it off, which may be another's.
                let mut others = stalls.iter().filter(is_others);
                let is_due = match stall.task {
                    Some(_) => is_others(&stall),
                    None => !others.any(|it| it.start <= stall.start && stall.end <= it.end),
                };
                if is_due {
                    self.add_stall(flow, (request, &own), thread, stall);
                }
            }
        }
    }

    /// Its time is taken from the innermost call that it fell in.
    fn add_stall(
        &mut self,
        flow: &mut Flow,
        (request, own): (usize, &[usize]),
        (process, tid): (ProcessId, u32),
        stall: &Stall,
    ) {
        let (id, duration) = (self.forest.next_call_id(), stall.end - stall.start);
        let middle = stall.start + duration.share(1, 2);
        let is_at = |call: &Call| {
            call.is_counted() && !call.muted && call.start <= middle && middle < call.finish_time()
        };
        let around = own.iter().copied().filter(|&at| is_at(&flow.calls[at]));
        let has_time = |&at: &usize| flow.calls[at].exclusive >= duration.share(1, 2);
        let innermost = around.filter(has_time).max_by_key(|&at| flow.calls[at].start);
        // An operation's own time is another process's too, so the wait stands beside it.
        let beside = innermost.map(|at| &flow.calls[at]).filter(|it| it.operation().is_some());
        let (is_async, parent) = (beside.is_some(), beside.map_or(innermost, Call::parent_index));
        let caller = &mut flow.calls[parent.unwrap_or(request)];
        // The request waited for its event loop then in any case, and that is told already.
        if self.catalog[caller.function].as_wait() == Some(Wait::Queue) && stall.task.is_some() {
            return;
        }
        // That of a linked request is the network's.
        if !is_async && caller.operation().is_none_or(|it| it.is_incoming()) {
            caller.exclusive -= duration;
        }
        let tid = if parent.is_some() { caller.tid } else { tid };
        let name = self.catalog[stall.function].title();
        let (function, holder) = match stall.task {
            Some(_) => (Function::wait(Wait::Queue, EVENT_LOOP), Some(name)),
            None => (Function::wait(Wait::Gc, name), None),
        };
        let mut wait = Call {
            parent: Some(parent.unwrap_or(request) as u32),
            inclusive: duration,
            exclusive: duration,
            end: End::Return,
            is_async: is_async && parent != Some(request),
            ..Call::new(id, self.catalog.intern(function), process, tid, stall.start)
        };
        if holder.is_some() {
            wait.observe().holder = holder;
        }
        flow.calls.push(wait);
    }
}
