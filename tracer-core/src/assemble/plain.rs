//! Replays a stretch of nothing but entries and exits, which is what most of a trace is.
//!
//! Nothing can refer to a call that begins and ends within one, so it needs no node and no frame.
//! The result is the same as that of taking each event by itself.

use super::{
    Assembler,
    stacks::{Owner, Stack},
};
use crate::model::{
    event::{Action, Event},
    flow::Call,
    time::Nanos,
};

impl Assembler {
    /// Returns how many of the events it took.
    pub(super) fn replay_plain(&mut self, stack: &mut Stack, events: &[Event]) -> usize {
        let is_entry = matches!(events, [Event { action: Action::Enter(_), .. }, ..]);
        let Some(base) = (is_entry && stack.is_plain()).then(|| self.innermost(stack)).flatten()
        else {
            return 0;
        };
        if self.forest.wanted.is_some()
            && let taken @ 1.. = self.put_off(stack, base, events)
        {
            return taken;
        }
        let (tree, outermost) = (self.forest[base].tree, self.forest[base].position);
        self.forest.make_room(tree);
        let calls = &mut self.forest.trees[tree as usize].calls;
        // The time of its frame is counted in the call, as the others' is, and then moved.
        let exclusive_before = std::mem::take(&mut calls[outermost as usize].exclusive);
        let (count_before, mut id) = (calls.len(), self.forest.last_call);
        let (mut innermost, mut now, mut taken) = (outermost, stack.now, 0);
        for &Event { time, ref action } in events {
            let call = &mut calls[innermost as usize];
            let (own, next) = (call.exclusive + (time - now), now.max(time));
            match *action {
                Action::Enter(function) => {
                    let Some(&key) = self.functions.get(&(stack.process, function)) else { break };
                    call.exclusive = own;
                    id += 1;
                    let parent = Some(std::mem::replace(&mut innermost, calls.len() as u32));
                    let call =
                        || Call { parent, ..Call::new(id, key, stack.process, stack.tid, next) };
                    // This writes it in place. `push` copies it from the stack, and stalls on that.
                    calls.extend(std::iter::once_with(call));
                }
                Action::Exit(end) if innermost != outermost => {
                    (call.exclusive, call.inclusive, call.end) = (own, next - call.start, end);
                    innermost = call.parent.unwrap_or(outermost);
                }
                _ => break,
            }
            (now, taken) = (next, taken + 1);
        }
        let own = std::mem::replace(&mut calls[outermost as usize].exclusive, exclusive_before);
        self.forest.held_calls += calls.len() - count_before;
        self.forest.last_call = id;
        if taken > 0 {
            self.forest.touch(base, now);
        }
        stack.frames.last_mut().into_iter().for_each(|frame| frame.own += own);
        self.push_running(stack, tree, innermost, outermost);
        stack.now = now;
        taken
    }

    /// Gives a node and a frame to each call from `innermost` up to, but without, `outermost`.
    fn push_running(&mut self, stack: &mut Stack, tree: u32, mut innermost: u32, outermost: u32) {
        let depth = stack.frames.len();
        while innermost != outermost {
            let node = self.forest.adopt(tree, innermost);
            let call = self.forest.call_mut(node);
            innermost = call.parent.unwrap_or(outermost);
            stack.now = call.start;
            stack.push(Owner::Call(node));
            let own = std::mem::replace(&mut call.exclusive, Nanos::ZERO);
            stack.frames.last_mut().into_iter().for_each(|frame| frame.own = own);
        }
        stack.frames[depth..].reverse();
    }
}
