//! Chooses what a live view prints when flows come faster than anyone reads them.
//!
//! Drawing a flow costs several times all else that is done with it, so in a flood only the slowest
//! are drawn, and the rest are counted.

use super::flow::span;
use crate::model::{
    catalog::Catalog,
    flow::Flow,
    time::{Nanos, Time},
};

/// More flows than this within one second of the trace are a flood.
pub const MOST_A_SECOND: u64 = 1000;
/// How many of a flood's flows are held at a time.
pub const SLOWEST: usize = 10;
const SECOND: Nanos = Nanos::seconds(1);
/// A flood lasts this long past its last such second, so that load in bursts is one flood.
const EBB: Nanos = Nanos::seconds(5);
/// A larger flow is not held, as several would take too much memory.
const MAX_CALLS_HELD: usize = 20_000;

#[derive(Default)]
pub struct Flood {
    /// When the second that is being counted began, and its flows so far.
    second: Time,
    flows: u64,
    lasts_until: Time,
    /// Each with its time, the slowest first.
    slowest: Vec<(Nanos, Flow)>,
    left_out: u64,
}

impl Flood {
    /// Returns whether the flow is to be printed now. Otherwise it is held or counted.
    pub fn admits(&mut self, flow: &Flow, catalog: &Catalog) -> bool {
        let now = catalog.ended;
        if now - self.second >= SECOND {
            (self.second, self.flows) = (now, 0);
        }
        self.flows += 1;
        if self.flows > MOST_A_SECOND {
            self.lasts_until = now + EBB;
        }
        if now >= self.lasts_until {
            return true;
        }
        let time = span(flow, catalog);
        let rank = self.slowest.partition_point(|(other, _)| *other >= time);
        if rank == SLOWEST {
            self.left_out += 1;
        } else if flow.calls.len() > MAX_CALLS_HELD {
            return true;
        } else {
            self.slowest.insert(rank, (time, flow.clone()));
            self.left_out += self.slowest.drain(SLOWEST.min(self.slowest.len())..).count() as u64;
        }
        false
    }

    /// The slowest flows since the last call, in the order of their ids, and how many others came.
    pub fn take(&mut self) -> (Vec<Flow>, u64) {
        let mut flows: Vec<Flow> = self.slowest.drain(..).map(|(_, flow)| flow).collect();
        flows.sort_by_key(|flow| flow.id);
        (flows, std::mem::take(&mut self.left_out))
    }
}
