//! What agents tell of a call besides its time: its exception, its values, and who held it up.

use std::sync::Arc;

use super::{
    Assembler,
    forest::NodeId,
    stacks::{Frame, Owner, Stack},
    stalls::{SHORTEST_TASK, Stall},
};
use crate::model::{
    event::{Holder, Raised, Role, Valued},
    flow::Exception,
};

impl Stack {
    fn running(&self) -> Option<NodeId> {
        let Owner::Call(node) = self.frames.last()?.owner else { return None };
        Some(node)
    }
}

impl Assembler {
    pub(super) fn raised(&mut self, stack: &Stack, raised: Raised) {
        let Raised { request, name, site, message } = raised;
        let node = match request {
            Some(token) => self.serving.get(&(stack.process, token)).map(|serving| serving.node),
            None => stack.running(),
        };
        let site = site.map(|id| self.function(stack.process, id)).map(|key| &self.catalog[key]);
        let (file, line) = site.map_or((None, None), |it| (it.file.clone(), it.line));
        if let Some(node) = node {
            let exception = Arc::new(Exception { name, file, line, message });
            self.forest.call_mut(node).observe().exception = Some(exception);
        }
    }

    pub(super) fn held(&mut self, stack: &Stack, Holder { thread, function }: Holder) {
        let Some(node) = stack.running() else { return };
        let holder = match function.map(|id| self.function(stack.process, id)) {
            Some(key) => format!("{} on {thread}", self.catalog[key].short_name()),
            None => thread,
        };
        self.forest.call_mut(node).observe().holder = Some(holder);
    }

    pub(super) fn valued(&mut self, stack: &Stack, Valued { call, json }: Valued) {
        let node = call.map_or(stack.running(), |it| self.forest.find((stack.process, it)));
        if let Some(node) = node {
            let value = serde_json::from_str(&json).unwrap_or_default();
            self.forest.call_mut(node).observe().values.push(value);
        }
    }

    /// Takes note of a frame that has left its stack, if it has held an event loop for long.
    pub(super) fn note_task(&mut self, stack: &Stack, frame: &Frame) {
        let time = stack.now - frame.since;
        let is_call = |frame: &Frame| matches!(frame.owner, Owner::Call(_));
        if time < SHORTEST_TASK || stack.frames.iter().rev().any(is_call) {
            return;
        }
        let node = match frame.owner {
            Owner::Call(node) => Some(node),
            // Untraced code has taken the time.
            Owner::Request(key) if time - frame.own < SHORTEST_TASK => {
                self.serving.get(&key).map(|serving| serving.node)
            }
            _ => None,
        };
        let Some(call) = node.map(|node| self.forest.call_mut(node)) else { return };
        call.observe().task = call.task().max(time);
        if self.catalog.role_of(stack.process) == Role::JavaScript {
            let (function, task) = (call.function, Some(call.id));
            let stall =
                Stall { tid: stack.tid, start: frame.since, end: stack.now, function, task };
            self.stalls.add(stack.process, stall);
        }
    }
}
