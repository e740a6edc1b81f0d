//! Puts off building a served request's plain calls, since a filter of requests drops most of them.
//!
//! They wait as entries and exits, in a third of the memory. The flows that are wanted are the same.

use super::{
    Assembler,
    forest::{Forest, NodeId},
    stacks::Stack,
};
use crate::model::{
    event::{Action, End, Event},
    flow::Call,
    function::FunctionKey,
    time::{Nanos, Time},
};

/// Tells the requests for whose sake a flow is kept.
pub type Wanted = Box<dyn Fn(&Call) -> bool + Send>;

#[derive(Clone, Copy)]
pub enum Step {
    /// The calls that follow are beneath `parent`, and stand before the call at `before`.
    Place {
        parent: u32,
        before: u32,
        tid: u32,
    },
    /// The id of the call before the next.
    After(u64),
    Enter(FunctionKey, Time),
    Exit(End, Time),
}

impl Assembler {
    /// Flows with no such request may lack calls from now on.
    pub fn build_only(&mut self, wanted: Option<Wanted>) {
        self.forest.wanted = wanted;
    }

    /// Takes the calls at the start of `events` that also end there. Returns how many events that is.
    pub(super) fn put_off(&mut self, stack: &mut Stack, base: NodeId, events: &[Event]) -> usize {
        let (parent, mut id) = (self.forest[base].position, self.forest.last_call);
        let tree = self.forest.tree_of(base);
        if tree.awaits_link.is_none_or(|request| request.0 != stack.process) {
            return 0;
        }
        let (steps, before) = (&mut tree.unbuilt, tree.calls.len() as u32);
        let start = steps.len();
        steps.reserve(events.len().min(64));
        steps.extend([Step::Place { parent, before, tid: stack.tid }, Step::After(id)]);
        let (mut depth, mut now, mut own) = (0usize, stack.now, Nanos::ZERO);
        // As things stood when the last outermost call ended.
        let mut whole = (0, now, own, id);
        for (index, &Event { time, ref action }) in events.iter().enumerate() {
            if depth == 0 {
                own += time - now;
            }
            now = now.max(time);
            match *action {
                Action::Enter(function) => {
                    let Some(&key) = self.functions.get(&(stack.process, function)) else { break };
                    steps.push(Step::Enter(key, now));
                    (depth, id) = (depth + 1, id + 1);
                }
                Action::Exit(end) if depth > 0 => {
                    steps.push(Step::Exit(end, now));
                    depth -= 1;
                }
                _ => break,
            }
            if depth == 0 {
                whole = (index + 1, now, own, id);
            }
        }
        let (taken, now, own, id) = whole;
        steps.truncate(if taken == 0 { start } else { start + 2 + taken });
        if taken > 0 {
            tree.unbuilt_calls += taken / 2;
            self.forest.held_calls += taken / 2;
            self.forest.last_call = id;
            self.forest.touch(base, now);
            stack.frames.last_mut().into_iter().for_each(|frame| frame.own += own);
            stack.now = now;
        }
        taken
    }
}

impl Forest {
    /// Before a whole tree is delivered.
    pub(super) fn build_if_wanted(&mut self, index: usize) {
        let tree = &mut self.trees[index];
        if tree.unbuilt_calls == 0
            || self.wanted.as_ref().is_none_or(|it| tree.calls.iter().any(it))
        {
            return self.build(index);
        }
        self.held_calls -= std::mem::take(&mut tree.unbuilt_calls);
    }

    pub(super) fn build_all(&mut self) {
        let all: Vec<usize> = self.trees.iter().map(|(index, _)| index).collect();
        all.into_iter().for_each(|index| self.build(index));
    }

    /// Puts each call where it would have been, had it been built at once.
    pub(super) fn build(&mut self, index: usize) {
        let tree = &mut self.trees[index];
        let count @ 1.. = std::mem::take(&mut tree.unbuilt_calls) else { return };
        let process = tree.calls[0].process;
        let calls = Vec::with_capacity(tree.calls.len() + count);
        let mut built = std::mem::replace(&mut tree.calls, calls).into_iter();
        // The new position of each call that was built already.
        let mut moved: Vec<u32> = Vec::with_capacity(built.len());
        let mut move_before = |before: u32, calls: &mut Vec<Call>, moved: &mut Vec<u32>| {
            for call in built.by_ref().take(before as usize - moved.len()) {
                moved.push(calls.len() as u32);
                calls.push(Call { parent: call.parent_index().map(|it| moved[it]), ..call });
            }
        };
        let calls = &mut tree.calls;
        let (mut base, mut innermost, mut thread, mut id, mut now) = (0, 0, 0, 0, Time(0));
        for step in std::mem::take(&mut tree.unbuilt) {
            if let Step::Enter(_, time) | Step::Exit(_, time) = step {
                let since = std::mem::replace(&mut now, time);
                if innermost != base {
                    calls[innermost as usize].exclusive += time - since;
                }
            }
            match step {
                Step::Place { parent, before, tid } => {
                    move_before(before, calls, &mut moved);
                    (base, innermost, thread) =
                        (moved[parent as usize], moved[parent as usize], tid);
                }
                Step::After(last) => id = last,
                Step::Enter(function, time) => {
                    id += 1;
                    let parent = Some(std::mem::replace(&mut innermost, calls.len() as u32));
                    calls.push(Call { parent, ..Call::new(id, function, process, thread, time) });
                }
                Step::Exit(end, time) => {
                    let call = &mut calls[innermost as usize];
                    (call.inclusive, call.end) = (time - call.start, end);
                    innermost = call.parent.unwrap_or(base);
                }
            }
        }
        move_before(u32::MAX, calls, &mut moved);
        for node in tree.nodes.clone() {
            self[node].position = moved[self[node].position as usize];
        }
    }
}
