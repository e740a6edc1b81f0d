//! Calls that leave their stacks, and go on later.

use super::{
    Assembler,
    forest::NodeId,
    link::Key,
    stacks::{Frame, Owner, Stack},
};
use crate::model::{
    event::{End, FunctionId, Token},
    flow::Call,
    function::Kind,
    time::Time,
};

const MAX_OVERTAKEN: u8 = 100;

impl Assembler {
    pub(super) fn suspend(&mut self, stack: &mut Stack, token: Token) {
        if let Some(Owner::Request(_) | Owner::Task(_)) =
            stack.frames.last().map(|frame| frame.owner)
        {
            return;
        }
        let Some(Frame { owner: Owner::Call(id), .. }) = self.pop(stack) else { return };
        self.forest.name(id, (stack.process, token));
        self.forest.touch(id, stack.now);
        let call = self.forest.call_mut(id);
        call.is_async = call.parent.is_some();
        if self.forest[id].overtaken > 0 {
            self.forest[id].overtaken -= 1;
            return self.forest.release(id);
        }
        self.forest[id].is_suspended = true;
        let call = self.forest.call_mut(id);
        call.inclusive = stack.now - call.start;
    }

    pub(super) fn resume(&mut self, stack: &mut Stack, function: FunctionId, token: Token) {
        let known = self.forest.find((stack.process, token));
        let id = if let Some(id) = known.filter(|&id| self.forest[id].is_suspended) {
            self.forest[id].is_suspended = false;
            let call = self.forest.call_mut(id);
            call.wait += stack.now - call.finish_time();
            self.forest.touch(id, stack.now);
            id
        } else if let Some(id) = known.filter(|&id| self.is_running(id)) {
            self.forest[id].overtaken += 1;
            self.forest.hold(id);
            id
        } else {
            let function = self.function(stack.process, function);
            let call = Call { partial: true, ..self.new_call(stack, function) };
            let caller = self.innermost(stack);
            self.forest.open(call, caller)
        };
        stack.push(Owner::Call(id));
    }

    /// A JVM's thread may be slow to leave a call that it has already let another go on with.
    fn is_running(&self, id: NodeId) -> bool {
        let (node, call) = (&self.forest[id], self.forest.call(id));
        self.catalog[call.function].kind == Kind::Java
            && (1..MAX_OVERTAKEN).contains(&node.holds)
            && node.overtaken < MAX_OVERTAKEN
    }

    /// Ends a suspended call or a sent request at `time`, or else where it was last heard of.
    pub(super) fn abandon(&mut self, key: Key, time: Option<Time>, end: End) {
        self.completed(key, time, end);
        if let Some(id) = self.forest.find(key) {
            self.forest.close_suspended(id, time, end);
        }
    }
}
