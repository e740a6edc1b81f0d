//! Replays a thread's events on its stack, which is where exclusive time is measured.

use super::{Assembler, forest::NodeId, link::Key, muted::MutedCalls, scheduling::Scheduling};
use crate::model::{
    SkipCode,
    event::{Action, Callback, Counted, End, Event, FunctionId, ProcessId, Role, Run, Token},
    flow::{Call, Idle, Trigger},
    function::{Function, FunctionKey, Kind},
    time::{Nanos, Time},
};

#[derive(Clone, Copy)]
pub(super) enum Owner {
    Call(NodeId),
    /// Not a node, because linking gives the request the client's.
    Request(Key),
    /// The call that handed the work off. It may be delivered meanwhile, so it is found anew.
    Task(Option<Key>),
}

/// One stretch of a call on the stack.
pub(super) struct Frame {
    pub owner: Owner,
    pub since: Time,
    /// For how long it has been the innermost.
    pub own: Nanos,
    pub muted: Option<Box<MutedCalls>>,
    pub native: Option<NativeFrame>,
    /// The thread's, when this began.
    pub idle_before: Idle,
}

#[derive(Default)]
pub struct Stack {
    pub process: ProcessId,
    pub tid: u32,
    pub now: Time,
    pub(super) frames: Vec<Frame>,
    pub(super) scheduling: Scheduling,
    /// Of the root that comes next.
    pub(super) trigger: Option<Box<(Token, Trigger)>>,
    /// The time until the next event is a request's, and not the innermost call's.
    is_blocked: bool,
    has_event_loop: bool,
}

/// Marks the frame of a native call.
#[derive(Clone, Copy)]
pub struct NativeFrame {
    /// Its caller among the muted calls of the frame before it.
    pub muted_caller: Option<usize>,
}

impl Stack {
    /// Time never runs backwards here, so that exclusive times add up whatever the input.
    fn advance(&mut self, time: Time) {
        let was_blocked = std::mem::take(&mut self.is_blocked);
        if let Some(top) = self.frames.last_mut().filter(|_| !was_blocked) {
            top.own += time - self.now;
        }
        self.now = self.now.max(time);
        self.scheduling.pass(time);
    }

    /// Whether a call that begins now is simply nested in the innermost.
    pub(super) fn is_plain(&self) -> bool {
        let top = self.frames.last().filter(|top| top.muted.is_none() && top.native.is_none());
        // The time of an event loop's outermost call is needed as it leaves.
        top.is_some_and(|top| !self.has_event_loop || matches!(top.owner, Owner::Call(_)))
            && !self.scheduling.is_known
            && !self.is_in_bare_task()
            && !self.is_blocked
            && self.trigger.is_none()
    }

    /// Whether a call that begins now was handed off by its parent.
    pub(super) fn is_in_bare_task(&self) -> bool {
        matches!(self.frames.last(), Some(Frame { owner: Owner::Task(_), .. }))
    }

    pub(super) fn push(&mut self, owner: Owner) {
        let (since, idle_before) = (self.now, self.scheduling.idle);
        self.frames.push(Frame {
            owner,
            since,
            own: Nanos::ZERO,
            muted: None,
            native: None,
            idle_before,
        });
    }
}

impl Assembler {
    /// Returns the rest of the run, if that must wait.
    pub(super) fn replay(&mut self, mut run: Run, complete: Option<Time>) -> Option<Run> {
        let thread = (run.process, run.thread);
        let mut stack = self.stacks.remove(&thread).unwrap_or_default();
        (stack.process, stack.tid) = (run.process, run.tid);
        stack.has_event_loop =
            matches!(self.catalog.role_of(run.process), Role::Browser | Role::JavaScript);
        if stack.frames.is_empty() && !stack.scheduling.is_unwatched {
            stack.scheduling.is_known = self.watching_cpu.contains(&run.process);
        }
        let mut done = 0;
        while run.events.get(done).is_some_and(|next| !self.must_wait(&run, next, complete)) {
            let taken = self.replay_plain(&mut stack, &run.events[done..]);
            if taken == 0 {
                let Event { time, action } = &mut run.events[done];
                self.act(&mut stack, *time, std::mem::replace(action, Action::Gap));
            }
            done += taken.max(1);
        }
        let events = run.events.split_off(done);
        // Only entries, exits and gaps are left. They own nothing, and dropping each costs a call.
        run.events.into_iter().for_each(std::mem::forget);
        self.catalog.ended = self.catalog.ended.max(stack.now);
        if !stack.frames.is_empty() || stack.trigger.is_some() || stack.scheduling.is_unwatched {
            self.stacks.insert(thread, stack);
        }
        (!events.is_empty()).then_some(Run { events, ..run })
    }

    fn act(&mut self, stack: &mut Stack, time: Time, action: Action) {
        // What happens within a syscall comes before it, and must not move its start.
        if !matches!(
            action,
            Action::Gap | Action::Sample(_) | Action::SwitchedOut | Action::SwitchedIn(_)
        ) {
            stack.advance(time);
        }
        if stack.is_in_native() {
            self.heal_natives(stack, &action);
        }
        let process = stack.process;
        match action {
            Action::Enter(function) => self.enter(stack, function),
            Action::Exit(end) => self.exit(stack, end),
            Action::Counted(counted) => self.count(stack, *counted),
            Action::Threw(count) => {
                if let Some(muted) = stack.frames.last().and_then(|top| top.muted.as_ref()) {
                    muted.threw(count, &mut self.forest);
                }
            }
            Action::HandOff(token) => {
                if let Some(node) = self.innermost_function(stack) {
                    self.forest.name(node, (process, token));
                }
            }
            Action::Callback(callback) => self.call_back(stack, *callback),
            Action::Suspend(token) => self.suspend(stack, token),
            Action::Resume { function, token } => self.resume(stack, function, token),
            Action::Abandon { token, end } => self.abandon((process, token), None, end),
            Action::Sent(sent) => {
                let caller = match sent.cause {
                    Some(cause) => self.forest.find_or_revive((process, cause), stack.now),
                    None => self.innermost(stack),
                };
                self.sent(stack, caller, *sent);
            }
            Action::Blocks(token) => {
                stack.is_blocked = true;
                if let Some(request) = self.forest.find((process, token)) {
                    self.forest.call_mut(request).is_async = false;
                }
            }
            Action::Context(told) => {
                if let Some(request) = self.forest.find((process, told.0)) {
                    self.forest.call_mut(request).add_context(told.1);
                }
            }
            Action::Stream { token, number } => {
                self.linker.stream((process, token), number);
                self.messages.placed((process, token), number);
            }
            Action::Cached { token, status } => self.cached((process, token), time, status),
            Action::Triggered(trigger) => self.triggered(stack, *trigger),
            Action::Element(element) => {
                stack.trigger.as_mut().map(|trigger| trigger.1.element.insert(*element));
            }
            Action::Spent(spent) => self.spent(stack, &spent),
            Action::Expected { token, millis } => self.expected(stack, token, millis),
            Action::Alias(tokens) => self.forest.alias((process, tokens.0), (process, tokens.1)),
            Action::Test(name) => _ = self.tests.insert(process, *name),
            Action::Routed(told) => self.routed((process, told.0), told.1),
            Action::Queued(queued) => self.queued(stack, &queued),
            Action::Raised(raised) => self.raised(stack, *raised),
            Action::Held(holder) => self.held(stack, *holder),
            Action::Valued(valued) => self.valued(stack, *valued),
            Action::Span(span) => self.span(stack, &span),
            Action::Connected(connected) => self.connected(process, time, &connected),
            Action::Answered { token, status } => self.answered((process, token), time, status),
            Action::Completed { token, end } => self.completed((process, token), Some(time), end),
            Action::Served(served) => self.served(stack, *served),
            Action::Bind(token) => {
                self.bind(stack, token);
                stack.push(Owner::Request((process, token)));
            }
            Action::TakeUp(cause) => stack.push(Owner::Task(Some((process, cause)))),
            Action::StepAway => stack.push(Owner::Task(None)),
            Action::Finished { token, status } => self.request_finished(stack, token, status),
            Action::Syscall(syscall) => self.syscall(stack, *syscall),
            Action::Sample(sample) => self.sample(stack, &sample),
            Action::NativeEnter(native) => self.enter_native(stack, *native),
            Action::NativeExit(end) => self.exit_native(stack, end),
            Action::SwitchedOut => {
                if stack.scheduling.is_off() {
                    let reason = "the kernel did not report them, so some times on a CPU read low";
                    self.catalog.skip(SkipCode::KernelMissed, "some returns to a CPU", reason);
                }
                stack.scheduling.switch_out(time)
            }
            Action::SwitchedIn(waited) => stack.scheduling.switch_in(time, waited),
            Action::Unwatched => {
                (stack.scheduling.is_known, stack.scheduling.is_unwatched) = (false, true)
            }
            Action::Gap => {
                stack.trigger = None;
                while !stack.frames.is_empty() {
                    self.exit(stack, End::Lost);
                }
            }
        }
    }

    /// Ends every call on a stack at `time`, or else at the thread's last event.
    pub(super) fn unwind(&mut self, mut stack: Stack, time: Option<Time>, end: End) {
        stack.advance(time.unwrap_or_default());
        while !stack.frames.is_empty() {
            self.exit(&mut stack, end);
        }
    }

    pub(super) fn function(&mut self, process: ProcessId, id: FunctionId) -> FunctionKey {
        let known = self.functions.get(&(process, id)).copied();
        known.unwrap_or_else(|| self.catalog.intern(Function::named(Kind::Lib, "(unknown)")))
    }

    pub(super) fn new_call(&mut self, stack: &Stack, function: FunctionKey) -> Call {
        Call::new(self.forest.next_call_id(), function, stack.process, stack.tid, stack.now)
    }

    pub(super) fn innermost(&mut self, stack: &Stack) -> Option<NodeId> {
        match stack.frames.last()?.owner {
            Owner::Call(node) => Some(node),
            Owner::Request(key) => self.serving.get(&key).map(|serving| serving.node),
            Owner::Task(cause) => {
                let node = self.forest.find_or_revive(cause?, stack.now);
                if node.is_none() {
                    let reason = "they were lost, or ended so long before that they were forgotten";
                    self.catalog.skip(
                        SkipCode::Limit,
                        "the callers of some handed-off work",
                        reason,
                    );
                }
                node
            }
        }
    }

    pub(super) fn innermost_function(&self, stack: &Stack) -> Option<NodeId> {
        let frames = stack.frames.iter().rev().filter(|frame| frame.native.is_none());
        let mut calls = frames.map_while(|frame| match frame.owner {
            Owner::Call(node) => Some(node),
            Owner::Request(_) | Owner::Task(_) => None,
        });
        let kind = |node: NodeId| self.catalog[self.forest.call(node).function].kind;
        calls.find(|&node| kind(node) != Kind::Native)
    }

    pub(super) fn open(&mut self, stack: &mut Stack, call: Call, parent: Option<NodeId>) -> NodeId {
        match stack.trigger.take().filter(|_| parent.is_none()) {
            Some(trigger) => self.open_triggered(call, *trigger),
            None => self.forest.open(call, parent),
        }
    }

    fn enter(&mut self, stack: &mut Stack, function: FunctionId) {
        let function = self.function(stack.process, function);
        let muted = stack.frames.last_mut().and_then(|frame| frame.muted.as_mut());
        let unmuted = muted.and_then(|muted| muted.unmute(function, &self.forest));
        let (node, callees) = if let Some((node, callees)) = unmuted {
            let call = self.forest.call_mut(node);
            (call.muted, call.count) = (false, 1);
            (node, Some(callees))
        } else {
            if let Some(Frame { owner: Owner::Task(None), .. }) = stack.frames.last()
                && stack.trigger.is_none()
            {
                let reason = "it came through a library's task, a queue or a shared Runnable, and \
                              nothing says whose it is, so it is in flows of its own";
                self.catalog.skip(
                    SkipCode::Ambiguous,
                    "the requests of some handed-off work",
                    reason,
                );
            }
            let caller = self.innermost(stack);
            let is_async = caller.is_some() && stack.is_in_bare_task();
            let call = Call { is_async, ..self.new_call(stack, function) };
            let node = self.open(stack, call, caller);
            let muted = stack.frames.last_mut().and_then(|frame| frame.muted.as_mut());
            (node, muted.and_then(|muted| muted.hand_over(node, &mut self.forest)))
        };
        stack.push(Owner::Call(node));
        if let Some(frame) = stack.frames.last_mut() {
            frame.muted = callees.map(Box::new);
        }
    }

    /// Takes the innermost frame off, and settles its time with the muted calls beneath it.
    pub(super) fn pop(&mut self, stack: &mut Stack) -> Option<Frame> {
        let Some(mut frame) = stack.frames.pop() else {
            // Its entry fell in a gap, which makes this record a loss too.
            self.catalog.lost_events = self.catalog.lost_events.saturating_add(1);
            return None;
        };
        if let Some(mut muted) = frame.muted.take() {
            self.settle_samples(stack, frame.owner, &mut muted);
            if let Owner::Call(node) = frame.owner {
                self.forest.call_mut(node).has_muted_callees |= !muted.is_empty();
            }
            // Flows of their own are counted over a while, and recorded at once.
            let is_alone = matches!(frame.owner, Owner::Task(None));
            let left = if is_alone { Nanos(u64::MAX) } else { frame.own };
            frame.own -= muted.close(left, stack.now, &mut self.forest);
        }
        if let Owner::Call(node) = frame.owner {
            self.forest.call_mut(node).exclusive += frame.own;
            if stack.scheduling.is_known {
                self.forest.call_mut(node).add_idle(stack.scheduling.idle - frame.idle_before);
            }
        }
        if stack.has_event_loop {
            self.note_task(stack, &frame);
        }
        Some(frame)
    }

    pub(super) fn exit(&mut self, stack: &mut Stack, end: End) {
        let Some(frame) = self.pop(stack) else { return };
        match frame.owner {
            Owner::Call(node) => self.forest.close(node, stack.now, end),
            Owner::Request(key) => {
                self.unbind(key, stack.now, stack.now - frame.since - frame.own, end)
            }
            // It is no call, so the one that it interrupted was the innermost.
            Owner::Task(_) => {
                stack.frames.last_mut().into_iter().for_each(|it| it.own += frame.own)
            }
        }
    }

    fn call_back(&mut self, stack: &mut Stack, Callback { function, cause, reply }: Callback) {
        let parent = self.parent_of_callback(stack, cause, reply);
        let function = self.function(stack.process, function);
        let call = Call { is_async: parent.is_some(), ..self.new_call(stack, function) };
        stack.push(Owner::Call(self.forest.open(call, parent)));
    }

    /// The entry for a muted function beneath the innermost frame, or beneath another entry.
    pub(super) fn muted_entry(
        &mut self,
        stack: &mut Stack,
        parent: Option<usize>,
        id: FunctionId,
    ) -> Option<usize> {
        let function = self.function(stack.process, id);
        let muted = stack.frames.last_mut()?.muted.get_or_insert_default();
        if let Some(entry) = muted.find(parent, function) {
            return Some(entry);
        }
        let caller = parent.and_then(|parent| muted.node(parent)).or_else(|| self.innermost(stack));
        let is_async = parent.is_none() && caller.is_some() && stack.is_in_bare_task();
        let knows_cpu = stack.scheduling.is_known;
        let call =
            Call { muted: true, count: 0, is_async, knows_cpu, ..self.new_call(stack, function) };
        let node = self.forest.open(call, caller);
        Some(stack.frames.last_mut()?.muted.as_mut()?.add(parent, function, node))
    }

    fn count(&mut self, stack: &mut Stack, Counted { function, level, count, estimate }: Counted) {
        let level = usize::from(level);
        let levels =
            stack.frames.last().and_then(|frame| frame.muted.as_ref()).map(|muted| &muted.levels);
        let parent = level.checked_sub(1).and_then(|above| levels?.get(above).copied());
        let entry = match parent.is_some() || level == 0 {
            true => self.muted_entry(stack, parent, function),
            false => None,
        };
        let muted = stack.frames.last_mut().and_then(|frame| frame.muted.as_mut());
        let (Some(entry), Some(muted)) = (entry, muted) else {
            self.catalog.lost_events = self.catalog.lost_events.saturating_add(1);
            return;
        };
        muted.levels.truncate(level);
        muted.levels.push(entry);
        muted.count(entry, count, estimate, &mut self.forest);
    }
}
