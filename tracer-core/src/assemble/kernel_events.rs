//! What the kernel saw beneath a thread's traced calls: syscalls, native calls and samples.

use std::sync::Arc;

use super::{
    Assembler,
    forest::NodeId,
    muted::{MutedCalls, MutedSample},
    stacks::{NativeFrame, Owner, Stack},
};
use crate::model::{
    SkipCode,
    event::{Action, End, Native, Sample, Syscall},
    flow::{Call, Detail, Idle},
    function::FunctionKey,
    samples::{StackId, Tally},
    time::Nanos,
};

impl Stack {
    pub(super) fn is_in_native(&self) -> bool {
        self.frames.last().is_some_and(|top| top.native.is_some())
    }
}

impl Assembler {
    pub(super) fn syscall(&mut self, stack: &mut Stack, mut syscall: Syscall) {
        if stack.is_in_native() {
            syscall.muted_callers.clear();
        }
        // Those of the pool, before and after a task's traced calls.
        if stack.is_in_bare_task() && syscall.muted_callers.is_empty() {
            return;
        }
        let Some(mut caller) = self.innermost(stack) else {
            self.catalog.lost_events = self.catalog.lost_events.saturating_add(1);
            return;
        };
        let entry = (syscall.muted_callers.iter())
            .fold(None, |parent, &function| self.muted_entry(stack, parent, function));
        if let Some((entry, muted)) =
            entry.zip(stack.frames.last_mut().and_then(|top| top.muted.as_mut()))
        {
            muted.add_measured(entry, syscall.duration);
            caller = muted.node(entry).unwrap_or(caller);
        }
        let function = self.function(stack.process, syscall.function);
        let Syscall { detail, result, duration, is_on_disk, .. } = syscall;
        let detail = Some(Arc::new(Detail::Syscall { detail, result, is_on_disk }));
        let call = Call { detail, exclusive: duration, ..self.new_call(stack, function) };
        let node = self.forest.open(call, Some(caller));
        stack.now = stack.now + duration;
        if stack.scheduling.is_known && result.is_some() {
            // It returned, so it was back by then, even if the kernel did not say so.
            stack.scheduling.switch_in(stack.now, Nanos::ZERO);
            let idle = stack.scheduling.within_syscall(stack.now);
            self.forest.call_mut(node).add_idle(idle);
            self.share_idle(node, idle);
        }
        self.forest.close(node, stack.now, if result.is_some() { End::Return } else { End::Open });
    }

    pub(super) fn enter_native(&mut self, stack: &mut Stack, mut native: Native) {
        if stack.is_in_native() {
            native.muted_callers.clear();
        } else if stack.is_in_bare_task() && native.muted_callers.is_empty() {
            return;
        }
        let Some(innermost) = self.innermost(stack) else { return };
        let muted_caller = (native.muted_callers.iter())
            .fold(None, |parent, &function| self.muted_entry(stack, parent, function));
        let muted = stack.frames.last().and_then(|top| top.muted.as_ref());
        let caller = muted_caller.and_then(|entry| muted?.node(entry)).unwrap_or(innermost);
        let function = self.function(stack.process, native.function);
        let mut call = self.new_call(stack, function);
        call.observe().probe_cost = Some(native.cost);
        stack.push(Owner::Call(self.forest.open(call, Some(caller))));
        stack
            .frames
            .last_mut()
            .into_iter()
            .for_each(|top| top.native = Some(NativeFrame { muted_caller }));
    }

    pub(super) fn exit_native(&mut self, stack: &mut Stack, end: End) {
        let Some(top) = stack.frames.last() else { return };
        let (Some(NativeFrame { muted_caller }), Owner::Call(node)) = (top.native, top.owner)
        else {
            return;
        };
        let (duration, idle) = (stack.now - top.since, stack.scheduling.idle - top.idle_before);
        self.share_idle(node, idle);
        self.exit(stack, end);
        let muted = stack.frames.last_mut().and_then(|top| top.muted.as_mut());
        if let Some((entry, muted)) = muted_caller.zip(muted) {
            muted.add_measured(entry, duration);
        }
        if end == End::Lost {
            let reason = "they left by a jump that has no probe, or called back into muted code";
            self.catalog.skip(SkipCode::Unsupported, "the ends of some native calls", reason);
        }
    }

    /// An agent knows nothing of native frames. If what it tells is about a call before them, they
    /// have ended unseen.
    pub(super) fn heal_natives(&mut self, stack: &mut Stack, action: &Action) {
        let mut natives = stack.frames.iter().rev().map_while(|frame| frame.native);
        let are_over = match action {
            Action::Exit(_) | Action::Suspend(_) | Action::Counted(_) => true,
            Action::Enter(_) => natives.any(|native| native.muted_caller.is_some()),
            _ => false,
        };
        let end = if *action == Action::Exit(End::Open) { End::Open } else { End::Lost };
        while are_over && stack.is_in_native() {
            self.exit_native(stack, end);
        }
    }

    /// Muted calls have no frames, so they are given what a timed call beneath them was idle for.
    pub(super) fn share_idle(&mut self, node: NodeId, idle: Idle) {
        let mut above = self.forest.call(node).parent_index().filter(|_| idle != Idle::default());
        let calls = &mut self.forest.tree_of(node).calls;
        while let Some(call) = above.map(|at| &mut calls[at]).filter(|call| call.muted) {
            call.add_idle(idle);
            above = call.parent_index();
        }
    }

    pub(super) fn sample(&mut self, stack: &mut Stack, sample: &Sample) {
        let mut keys = |ids: &[_]| -> Vec<FunctionKey> {
            ids.iter().map(|&id| self.function(stack.process, id)).collect()
        };
        let (functions, path) = (keys(&sample.stack), keys(&sample.muted_callers));
        let tally = Tally { count: 1, time: sample.period };
        let Some(id) = self.catalog.count_samples(&functions, tally) else { return };
        match stack.frames.last_mut() {
            Some(top) if !path.is_empty() && top.native.is_none() => {
                let sample = MutedSample { path, stack: id, tally };
                top.muted.get_or_insert_default().samples.push(sample);
            }
            _ => self.give_sample(stack, stack.frames.last().map(|top| top.owner), id, tally),
        }
    }

    fn give_sample(&mut self, stack: &Stack, owner: Option<Owner>, id: StackId, tally: Tally) {
        match owner {
            Some(Owner::Call(node)) => {
                *self.forest.call_mut(node).observe().samples.entry(id).or_default() += tally;
            }
            _ => self.catalog.samples.keep_loose((stack.process, stack.tid), id, tally),
        }
    }

    /// As a frame ends, each sample goes to the innermost of its muted calls that was counted.
    pub(super) fn settle_samples(&mut self, stack: &Stack, owner: Owner, muted: &mut MutedCalls) {
        for MutedSample { path, stack: id, tally } in std::mem::take(&mut muted.samples) {
            let entries = path.iter().scan(None, |parent, &function| {
                *parent = muted.find(*parent, function);
                muted.node((*parent)?)
            });
            let owner = entries.last().map_or(owner, Owner::Call);
            self.give_sample(stack, Some(owner), id, tally);
        }
    }
}
