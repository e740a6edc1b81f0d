//! The batches that wait for a collector, and the count of what became of their spans.

use std::collections::VecDeque;

use tracer_core::model::text::{count, counted};

/// Compressed, which is about a million spans.
const MAX_BYTES: usize = 32 << 20;

pub struct Request {
    pub body: Vec<u8>,
    pub spans: u64,
}

#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct Tally {
    pub sent: u64,
    pub overflowed: u64,
    pub rejected: u64,
    pub unsent: u64,
}

impl Tally {
    pub fn dropped(&self) -> u64 {
        self.overflowed + self.rejected + self.unsent
    }

    /// As in `3 spans: 1 because…, 2 because…`.
    pub fn describe_drops(&self) -> String {
        let causes = [
            (self.overflowed, "the queue was full"),
            (self.rejected, "the collector rejected them"),
            (self.unsent, "the collector had not taken them by the end"),
        ];
        let causes = causes.iter().filter(|cause| cause.0 > 0);
        let causes: Vec<_> =
            causes.map(|(spans, why)| format!("{} as {why}", count(*spans))).collect();
        format!("{}: {}", counted(self.dropped(), "span", "spans"), causes.join(", "))
    }
}

#[derive(Default)]
pub struct Queue {
    requests: VecDeque<Request>,
    bytes: usize,
    pub tally: Tally,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_half_full(&self) -> bool {
        self.bytes > MAX_BYTES / 2
    }

    /// The oldest make room, since the newest are the ones that someone will look for.
    pub fn push(&mut self, request: Request) {
        self.bytes += request.body.len();
        self.requests.push_back(request);
        while self.bytes > MAX_BYTES {
            self.tally.overflowed += self.pop().map_or(0, |oldest| oldest.spans);
        }
    }

    pub fn pop(&mut self) -> Option<Request> {
        self.requests.pop_front().inspect(|request| self.bytes -= request.body.len())
    }

    pub fn abandon(&mut self) {
        while let Some(request) = self.pop() {
            self.tally.unsent += request.spans;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_its_oldest_and_counts_every_span() {
        let mut queue = Queue::default();
        (1..=6).for_each(|spans| queue.push(Request { body: vec![0; MAX_BYTES / 4], spans }));
        assert_eq!(queue.pop().map(|request| request.spans), Some(3));
        queue.abandon();
        assert_eq!(queue.tally, Tally { overflowed: 1 + 2, unsent: 4 + 5 + 6, ..Tally::default() });
    }
}
