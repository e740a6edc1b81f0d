//! What sets a call off when none is running: a trigger, an earlier call, or a reply.

use std::sync::Arc;

use super::{Assembler, forest::NodeId, stacks::Stack, stalls::Stall};
use crate::model::{
    event::{self, End, Role, Span, Spent, Token},
    flow::{Call, Trigger},
    function::Kind,
    time::Nanos,
};

impl Assembler {
    pub(super) fn triggered(&mut self, stack: &mut Stack, trigger: event::Trigger) {
        let test = self.tests.get(&stack.process).filter(|name| !name.is_empty()).cloned();
        let told = Trigger { name: trigger.name, element: None, test };
        stack.trigger = Some(Box::new((trigger.token, told)));
    }

    pub(super) fn open_triggered(
        &mut self,
        call: Call,
        (token, trigger): (Token, Trigger),
    ) -> NodeId {
        let key = (call.process, token);
        let call = Call { trigger: Some(Arc::new(trigger)), ..call };
        match self.catalog.role_of(key.0) == Role::Browser {
            true => self.forest.open_in_page(call, key),
            false => self.forest.open_triggered(call, key),
        }
    }

    pub(super) fn parent_of_callback(
        &mut self,
        stack: &Stack,
        cause: Token,
        reply: Option<Token>,
    ) -> Option<NodeId> {
        let cause = self.forest.find_or_revive((stack.process, cause), stack.now)?;
        let own = |reply| self.forest.find_request_of((stack.process, reply), cause, stack.now);
        reply.and_then(own).or(Some(cause))
    }

    pub(super) fn spent(&mut self, stack: &mut Stack, spent: &Spent) {
        let parent = spent.cause.and_then(|it| self.parent_of_callback(stack, it, spent.reply));
        let function = self.function(stack.process, spent.function);
        let busy = spent.busy.min(spent.duration);
        let call = Call {
            start: stack.now - spent.ago,
            inclusive: spent.duration,
            exclusive: busy,
            wait: spent.duration - busy,
            end: End::Return,
            is_async: parent.is_some(),
            is_library: self.catalog[function].kind == Kind::Lib,
            ..self.new_call(stack, function)
        };
        let node = self.open(stack, call, parent);
        self.forest.touch(node, stack.now);
        self.forest.release(node);
    }

    pub(super) fn span(&mut self, stack: &mut Stack, span: &Span) {
        let function = self.function(stack.process, span.function);
        let kind = self.catalog[function].kind;
        let parent = match kind {
            Kind::Gc => None,
            Kind::Measure => self.innermost_function(stack),
            _ => self.innermost(stack),
        };
        let mut call = Call { start: stack.now - span.ago, ..self.new_call(stack, function) };
        let mut duration = span.duration;
        if kind == Kind::Measure {
            call.is_async = parent.is_some();
        } else {
            if let Some(top) = stack.frames.last_mut().filter(|_| parent.is_some()) {
                duration = duration.min(top.own);
                top.own -= duration;
                call.start = call.start.max(top.since);
            }
            call.exclusive = duration;
        }
        if kind == Kind::Gc {
            let (start, end) = (call.start, call.start + duration);
            self.stalls
                .add(stack.process, Stall { tid: stack.tid, start, end, function, task: None });
        }
        let node = self.forest.open(Call { inclusive: duration, end: End::Return, ..call }, parent);
        self.forest.touch(node, stack.now);
        self.forest.release(node);
    }

    pub(super) fn expected(&mut self, stack: &Stack, token: Token, millis: u16) {
        self.forest.expect((stack.process, token), stack.now + Nanos::millis(millis.into()));
    }
}
