//! Finds the calls that began within another call of the same function.

use crate::model::{
    event::End,
    flow::{Call, Flow, Stage},
    time::Time,
};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Links {
    first_child: u32,
    next_sibling: u32,
}

/// It holds nothing but room to work in, so that a flow costs no allocation.
#[derive(Default)]
pub struct Recursion {
    /// By function: until when one of its calls runs, among the callers of the call at hand.
    running_until: Vec<Time>,
    links: Vec<Links>,
    /// For each caller: its next sibling, its function, and what that ran until before.
    callers: Vec<(u32, usize, Time)>,
}

fn runs_until(call: &Call) -> Time {
    match call {
        Call { partial: true, .. } => Time(0),
        Call { stage: Stage::Pending, end: End::Open, .. } => Time(u64::MAX),
        _ => call.finish_time(),
    }
}

impl Recursion {
    /// Visits each call, after its parent, with whether it is recursive.
    pub fn visit(&mut self, flow: &Flow, mut visit: impl FnMut(&Call, bool)) {
        let mut next = self.link(&flow.calls);
        loop {
            while next == NONE {
                let Some((sibling, function, until)) = self.callers.pop() else { return };
                (next, self.running_until[function]) = (sibling, until);
            }
            let (call, links) = (&flow.calls[next as usize], self.links[next as usize]);
            let function = call.function.index();
            if self.running_until.len() <= function {
                self.running_until.resize(function + 1, Time(0));
            }
            let until = &mut self.running_until[function];
            // A request that follows from another to the same path is not within it.
            visit(call, call.start < *until && call.operation().is_none());
            next = links.next_sibling;
            if links.first_child != NONE {
                self.callers.push((next, function, *until));
                (next, *until) = (links.first_child, runs_until(call).max(*until));
            }
        }
    }

    /// Returns the first root.
    fn link(&mut self, calls: &[Call]) -> u32 {
        let mut first_root = NONE;
        self.links.clear();
        self.links.resize(calls.len(), Links { first_child: NONE, next_sibling: NONE });
        for (index, call) in calls.iter().enumerate().rev() {
            let first = match call.parent_index() {
                Some(parent) => &mut self.links[parent].first_child,
                None => &mut first_root,
            };
            self.links[index].next_sibling = std::mem::replace(first, index as u32);
        }
        first_root
    }
}
