//! Both ends of an operation, and the joining of their trees when the linker says so.
//!
//! The linker's rule rests on how HTTP uses a socket. A queue's messages have a rule of their own.

use std::sync::Arc;

use super::{
    Assembler,
    forest::NodeId,
    link::{Decision, Key},
    stacks::Stack,
};
use crate::model::{
    Protocol,
    event::{Connected, End, ProcessId, Queued, Sent, Served, Token},
    flow::{Call, Detail, Operation, Reader},
    function::FunctionKey,
    link::Link,
    route,
    time::{Nanos, Time},
};

/// A request that a client has sent. Its node is held once for the reply and once for the link.
pub struct Sending {
    node: NodeId,
    last_heard: Time,
    is_complete: bool,
    is_decided: bool,
    /// When the server took it and let it go, once that is known.
    held: Option<(Time, Time)>,
}

/// A request that a server holds. Its events come from any thread, and so in any order.
pub struct Serving {
    /// The root of its own tree until it is linked, and then the client's call.
    pub node: NodeId,
    /// The client's request, once it is linked.
    attempt: Option<Key>,
    start: Time,
    last_heard: Time,
    bound_threads: usize,
    /// How much of its time went to traced calls.
    in_calls: Nanos,
    /// Set once the container has let go of it, or a gap has hidden that.
    end: Option<End>,
    /// As its framework gave it.
    route: Option<String>,
}

impl Assembler {
    fn operation(&mut self, node: NodeId, change: impl FnOnce(&mut Operation)) {
        self.forest.call_mut(node).operation_mut().map(change);
    }

    pub(super) fn sent(&mut self, stack: &mut Stack, caller: Option<NodeId>, sent: Sent) {
        let Sent { token, method, target, origin, protocol, .. } = sent;
        let key = (stack.process, token);
        if self.sending.contains_key(&key) {
            return;
        }
        let is_decided = protocol != Protocol::Http;
        let function = self.catalog.intern_operation(protocol, &method, &target);
        if !is_decided {
            self.linker.sent(key, stack.now, &method, &target);
        }
        let operation = Operation::new(protocol, &method, &target, Some(origin));
        let detail = Some(Arc::new(Detail::Operation(operation)));
        let mut call =
            Call { detail, is_async: caller.is_some(), ..self.new_call(stack, function) };
        if let Some(caller) = caller.filter(|_| call.tid == 0) {
            call.tid = self.forest.call(caller).tid;
        }
        let node = self.open(stack, call, caller);
        if !is_decided {
            self.forest.hold(node);
        }
        self.forest.name(node, key);
        let last_heard = stack.now;
        let sending = Sending { node, last_heard, is_complete: false, is_decided, held: None };
        self.sending.insert(key, sending);
    }

    fn heard_of(&mut self, key: Key, time: Time, change: impl FnOnce(&mut Operation)) {
        let Some(sending) = self.sending.get_mut(&key) else { return };
        sending.last_heard = time;
        let node = sending.node;
        self.forest.touch(node, time);
        self.operation(node, change);
    }

    pub(super) fn connected(&mut self, process: ProcessId, time: Time, connected: &Connected) {
        let key = (process, connected.token);
        self.linker.connected(process, time, connected);
        if let Some((ids, sending)) = connected.traceparent.zip(self.sending.get(&key))
            && let Some(operation) = self.forest.call(sending.node).operation()
            && operation.protocol == Protocol::Message
        {
            self.messages.sending(key, ids, &operation.target);
        }
        self.heard_of(key, time, |operation| operation.set_ids(connected.traceparent));
    }

    pub(super) fn answered(&mut self, key: Key, time: Time, status: u16) {
        self.linker.ended(key, time, Some(status));
        self.heard_of(key, time, |operation| operation.status = Some(status));
    }

    pub(super) fn cached(&mut self, key: Key, time: Time, status: u16) {
        self.linker.withdraw(key);
        self.heard_of(key, time, |operation| {
            (operation.status, operation.cached) = (Some(status), true)
        });
        self.decided(key);
    }

    pub(super) fn completed(&mut self, key: Key, time: Option<Time>, end: End) {
        let Some(sending) = self.sending.get_mut(&key).filter(|sending| !sending.is_complete)
        else {
            return;
        };
        sending.is_complete = true;
        let (node, time) = (sending.node, time.unwrap_or(sending.last_heard));
        if end == End::Lost {
            self.linker.loss(time, time);
        }
        self.linker.ended(key, time, None);
        self.messages.completed(key);
        self.forest.close(node, time, end);
        self.settle(key);
    }

    /// Splits the call's time between the network and the server, once all of it is known.
    fn settle(&mut self, key: Key) {
        let Some(&Sending { node, held, is_complete: true, .. }) = self.sending.get(&key) else {
            return;
        };
        let call = self.forest.call_mut(node);
        let server = held.map(|(from, to)| to.min(call.finish_time()) - from.max(call.start));
        call.exclusive = call.inclusive - server.unwrap_or_default();
        let start = held.map(|(from, _)| from.max(call.start));
        self.operation(node, |operation| {
            (operation.server, operation.server_start) = (server, start)
        });
        if self.forest[node].holds == 0 {
            self.sending.remove(&key);
        }
    }

    /// What a served request is until its head is heard of, and stays if that was lost.
    fn headless(&mut self) -> (FunctionKey, Arc<Detail>) {
        let make = || {
            let (method, target) = ("?", "(lost)");
            let function = self.catalog.intern_operation(Protocol::Http, method, target);
            let operation = Operation::new(Protocol::Http, method, target, None);
            (function, Arc::new(Detail::Operation(operation)))
        };
        self.headless.get_or_insert_with(make).clone()
    }

    fn serving(&mut self, stack: &Stack, token: Token) -> &mut Serving {
        let key = (stack.process, token);
        if !self.serving.contains_key(&key) {
            let (function, detail) = self.headless();
            let call =
                Call { detail: Some(detail), partial: true, ..self.new_call(stack, function) };
            let room = self.forest.spares.for_request();
            let node = self.forest.open_root(call, room);
            self.forest.name(node, key);
            self.forest.tree_of(node).awaits_link = Some(key);
            let (start, last_heard) = (stack.now, stack.now);
            let serving = Serving {
                node,
                attempt: None,
                start,
                last_heard,
                bound_threads: 0,
                in_calls: Nanos::ZERO,
                end: None,
                route: None,
            };
            self.serving.insert(key, serving);
        }
        let serving = self.serving.get_mut(&key).expect("it was inserted above");
        serving.start = serving.start.min(stack.now);
        serving.last_heard = serving.last_heard.max(stack.now);
        serving
    }

    pub(super) fn served(&mut self, stack: &Stack, served: Served) {
        let &mut Serving { node, start, attempt: None, .. } = self.serving(stack, served.token)
        else {
            return;
        };
        if served.protocol == Protocol::Http {
            self.linker.served(stack.process, start, &served);
            self.catalog.misses.served(stack.process, served.socket.map(|socket| socket.server));
        } else if let Some(ids) = served.traceparent {
            let key = (stack.process, served.token);
            self.messages.taken(key, ids, &served.target, start, self.linker.early_stream(key));
        } else {
            self.forest.tree_of(node).awaits_link = None;
        }
        let function =
            self.catalog.intern_operation(served.protocol, &served.method, &served.target);
        let call = self.forest.call_mut(node);
        (call.function, call.start, call.tid, call.partial) = (function, start, stack.tid, false);
        let mut operation = Operation::new(served.protocol, &served.method, &served.target, None);
        operation.set_ids(served.traceparent);
        operation.reader = Some(Reader { process: stack.process, tid: stack.tid, call: call.id });
        // Another thread may have told of its end already.
        operation.status = call.operation().and_then(|so_far| so_far.status);
        call.detail = Some(Arc::new(Detail::Operation(operation)));
    }

    pub(super) fn routed(&mut self, key: Key, route: String) {
        self.serving.entry(key).and_modify(|serving| serving.route = Some(route));
    }

    /// The server has had the request for that much longer. The linker goes by when it was read.
    pub(super) fn queued(&mut self, stack: &Stack, &Queued { token, function, duration }: &Queued) {
        let Some(serving) = self.serving.get_mut(&(stack.process, token)) else { return };
        let (read, node) = (serving.start, serving.node);
        serving.start = read - duration;
        let (start, duration) = (serving.start, read - serving.start);
        serving.in_calls += duration;
        if serving.attempt.is_none() {
            self.forest.call_mut(node).start = start;
        }
        let function = self.function(stack.process, function);
        let mut wait = Call { start, exclusive: duration, ..self.new_call(stack, function) };
        if let Some(task) = self.stalls.task_before((stack.process, stack.tid), start, read) {
            wait.observe().holder = Some(self.catalog[task.function].title());
        }
        let wait = self.forest.open(wait, Some(node));
        self.forest.close(wait, read, End::Return);
    }

    pub(super) fn bind(&mut self, stack: &Stack, token: Token) {
        self.serving(stack, token).bound_threads += 1;
    }

    pub(super) fn unbind(&mut self, key: Key, time: Time, in_calls: Nanos, end: End) {
        let Some(serving) = self.serving.get_mut(&key) else { return };
        serving.bound_threads = serving.bound_threads.saturating_sub(1);
        serving.in_calls += in_calls;
        serving.last_heard = serving.last_heard.max(time);
        if end == End::Lost && serving.end.replace(end).is_none() {
            self.finishing.push(key);
        }
    }

    pub(super) fn request_finished(&mut self, stack: &Stack, token: Token, status: u16) {
        let key = (stack.process, token);
        let serving = self.serving(stack, token);
        let (node, is_linked) = (serving.node, serving.attempt.is_some());
        if serving.end.is_none() {
            serving.end = Some(End::Return);
            self.finishing.push(key);
        }
        // The container does not know it, as when the client has gone.
        if status == 0 {
            return;
        }
        self.linker.finished(key, status);
        if !is_linked {
            self.operation(node, |operation| operation.status = Some(status));
        }
    }

    pub(super) fn close_finished_requests(&mut self, process: ProcessId, complete: Time) {
        for key in std::mem::take(&mut self.finishing) {
            let Some(serving) = self.serving.get(&key) else { continue };
            if key.0 == process && serving.bound_threads == 0 && serving.last_heard <= complete {
                self.close_serving(key, None, End::Return);
            } else {
                self.finishing.push(key);
            }
        }
    }

    /// A request that the container had finished keeps its own end and time.
    pub(super) fn close_serving(&mut self, key: Key, time: Option<Time>, end: End) {
        let Some(serving) = self.serving.remove(&key) else { return };
        let time =
            time.filter(|_| serving.end.is_none()).unwrap_or_default().max(serving.last_heard);
        let node = serving.node;
        if let Some(pattern) = &serving.route {
            self.operation(node, |it| it.route = Some(route::complete(&it.target, pattern).into()));
        }
        if let Some(attempt) = serving.attempt {
            self.forest.release(node);
            self.forest.touch(node, time);
            self.sending
                .entry(attempt)
                .and_modify(|sending| sending.held = Some((serving.start, time)));
            return self.settle(attempt);
        }
        self.forest.close(node, time, serving.end.unwrap_or(end));
        let call = self.forest.call_mut(node);
        call.exclusive = call.inclusive - serving.in_calls;
        let (held, head_was_lost) = (call.inclusive, call.partial);
        self.operation(node, |operation| operation.server = Some(held));
        if head_was_lost {
            self.forest.tree_of(node).awaits_link = None;
        }
    }

    pub(super) fn close_requests(&mut self, process: ProcessId, time: Option<Time>, end: End) {
        let open = self.sending.keys().chain(self.serving.keys());
        let mut open: Vec<Key> = open.copied().filter(|key| key.0 == process).collect();
        open.sort_unstable();
        for key in open {
            self.completed(key, time, end);
            self.close_serving(key, time, end);
        }
    }

    pub(super) fn decide_links(&mut self, horizon: Time) {
        let decisions = self.linker.decide(horizon);
        self.apply(decisions);
        self.join_messages(horizon, false);
    }

    pub(super) fn apply(&mut self, decisions: Vec<Decision>) {
        for decision in decisions {
            match decision {
                Decision::Linked { attempt, record, link } => {
                    let call = self.sending.get(&attempt).map(|it| self.forest.call(it.node));
                    let origin = call.and_then(|call| call.http()?.origin.as_deref());
                    if let Some(origin) = origin.filter(|_| link == Link::Traceparent) {
                        self.catalog.misses.linked_by_ids(origin);
                    }
                    self.join(attempt, record, link);
                    self.decided(attempt);
                }
                Decision::Unlinked { attempt, why, facts } => {
                    *self.catalog.unlinked.entry(why).or_default() += 1;
                    let call = self.sending.get(&attempt).map(|it| self.forest.call(it.node));
                    if let Some(origin) = call.and_then(|call| call.http()?.origin.clone()) {
                        self.catalog.misses.add(origin, attempt.0, why, facts);
                    }
                    self.decided(attempt);
                }
                Decision::Unclaimed { record } => {
                    if let Some(root) = self.awaiting_root(record) {
                        self.forest.tree_of(root).awaits_link = None;
                    }
                }
            }
        }
    }

    pub(super) fn awaiting_root(&mut self, record: Key) -> Option<NodeId> {
        let tree = self.forest.tree_of(self.forest.find(record)?);
        (tree.awaits_link == Some(record)).then(|| tree.nodes[0])
    }

    fn decided(&mut self, attempt: Key) {
        if let Some(sending) = self.sending.get_mut(&attempt).filter(|sending| !sending.is_decided)
        {
            sending.is_decided = true;
            self.forest.release(sending.node);
            self.settle(attempt);
        }
    }

    fn join(&mut self, attempt: Key, record: Key, link: Link) {
        let (Some(root), Some(sending)) =
            (self.awaiting_root(record), self.sending.get_mut(&attempt))
        else {
            return;
        };
        let client = sending.node;
        if self.forest[root].tree == self.forest[client].tree {
            return;
        }
        match self.serving.get_mut(&record) {
            Some(serving) => (serving.node, serving.attempt) = (client, Some(attempt)),
            None => {
                sending.held =
                    Some((self.forest.call(root).start, self.forest.call(root).finish_time()))
            }
        }
        let served = self.forest.call(root);
        let (exception, task) = (served.exception().cloned(), served.task());
        let (route, reader) = served.operation().map(|it| (it.route.clone(), it.reader)).unzip();
        self.forest.graft(root, client);
        self.operation(client, |it| {
            (it.link, it.route, it.reader) = (Some(link), route.flatten(), reader.flatten())
        });
        if exception.is_some() || task > Nanos::ZERO {
            let own = self.forest.call_mut(client).observe();
            (own.exception, own.task) = (exception, task);
        }
    }
}
