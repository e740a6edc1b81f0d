//! The memory of flows that are done with, for the trees that follow.
//!
//! A large tree would otherwise double its way up through fresh pages each time, and a request's
//! would begin in memory that has left the cache.

use crate::model::flow::Call;

/// A served request's tree starts with room for this many, which spares most of them growing.
const CALLS_EXPECTED: usize = 32;
/// About as many as a busy server finishes between two rounds.
const MAX_SMALL: usize = 2048;
/// From this many calls on, a tree moves into the large vector.
pub const LARGE: usize = 1024;

#[derive(Default)]
pub struct Spares {
    small: Vec<Vec<Call>>,
    large: Vec<Call>,
}

impl Spares {
    pub fn keep(&mut self, mut calls: Vec<Call>) {
        calls.clear();
        if calls.capacity() == CALLS_EXPECTED && self.small.len() < MAX_SMALL {
            self.small.push(calls);
        } else if calls.capacity() > self.large.capacity().max(LARGE) {
            self.large = calls;
        }
    }

    pub fn for_request(&mut self) -> Vec<Call> {
        self.small.pop().unwrap_or_else(|| Vec::with_capacity(CALLS_EXPECTED))
    }

    /// Moves a growing tree's calls into the large vector if that has more room, and else frees
    /// it, so that it adds nothing to the peak. Returns whether they moved.
    pub fn rehouse(&mut self, calls: &mut Vec<Call>) -> bool {
        let mut large = std::mem::take(&mut self.large);
        let is_better = large.capacity() > calls.capacity();
        if is_better {
            large.append(calls);
            *calls = large;
        }
        is_better
    }
}
