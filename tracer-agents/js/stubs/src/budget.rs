//! Holds what tracing costs a thread to a share of its time, by giving up its dearest functions.
//!
//! The cost is mostly the interpreter's own slowness, which no clock can tell from the program's
//! work. So it is reckoned in units of work, of which a byte of bytecode that is run is one.

use alloc::vec::Vec;

use crate::functions::{Function, State};

/// A timed call also costs ajaxtrace, which shares the machine.
pub const TIMED_CALL: u64 = 250;
pub const MUTED_CALL: u64 = 60;
/// What the call that is calibrated costs its thread.
const SAMPLE_CALL: u64 = 100;

/// Tracing may take one part in so many of the time.
const SHARE: u64 = 10;
/// In nanoseconds: what may be saved up, so that one heavy request is traced whole.
const BURST: u64 = 250_000_000;
/// In nanoseconds: the least and the most time from which the dearest functions are chosen.
const SHORTEST_WINDOW: u64 = 40_000_000;
const LONGEST_WINDOW: u64 = 1_000_000_000;
/// The clock is read after so much work, about a millisecond.
const CHECK_AFTER: u64 = 1 << 20;

pub struct Budget {
    /// In nanoseconds, or 0 until it is known.
    sample_cost: u64,
    /// Every call is wanted, whatever it costs.
    pub is_waived: bool,
    unchecked: u64,
    /// In nanoseconds.
    allowance: u64,
    checked_at: u64,
    window_start: u64,
}

impl Budget {
    pub fn new(sample_cost: u64, is_waived: bool, now: u64) -> Self {
        let (unchecked, allowance) = (0, BURST);
        Self { sample_cost, is_waived, unchecked, allowance, checked_at: now, window_start: now }
    }

    /// Returns whether it is time to `check`.
    #[inline(always)]
    pub fn charge(&mut self, function: &mut Function, work: u64) -> bool {
        function.work += work;
        self.unchecked += work;
        self.unchecked > CHECK_AFTER
    }

    fn nanos(&self, work: u64) -> u64 {
        work.saturating_mul(self.sample_cost) / SAMPLE_CALL
    }

    pub fn check(&mut self, functions: &mut [Function], now: u64) {
        let earned = (now - core::mem::replace(&mut self.checked_at, now)) / SHARE;
        let work = core::mem::take(&mut self.unchecked);
        self.allowance = (self.allowance + earned).min(BURST).saturating_sub(self.nanos(work));
        let window = now - self.window_start;
        if self.allowance == 0 && window > SHORTEST_WINDOW && !self.is_waived {
            self.give_up_dearest(functions, window);
        } else if window < LONGEST_WINDOW {
            return;
        }
        functions.iter_mut().for_each(|function| function.work = 0);
        self.window_start = now;
    }

    fn give_up_dearest(&self, functions: &mut [Function], window: u64) {
        let mut ran: Vec<_> = functions.iter_mut().filter(|it| it.work > 0).collect();
        ran.sort_unstable_by_key(|function| function.work);
        let mut cost = self.nanos(ran.iter().map(|function| function.work).sum());
        // Without that cost a busy program would have done the same work in this much time. If
        // next to none is left, the next window will tell more.
        let own_time = window.saturating_sub(cost).max(window / SHARE);
        while cost > own_time / SHARE
            && let Some(dearest) = ran.pop()
        {
            cost = cost.saturating_sub(self.nanos(dearest.work));
            if dearest.state == State::Traced {
                dearest.state = State::TooDear;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// In each of so many milliseconds, each function that is still traced costs its nanoseconds.
    fn run(budget: &mut Budget, costs: &[u64], millis: u64) -> Vec<bool> {
        let traced = |_| Function::new(false);
        let mut functions: Vec<_> = costs.iter().map(traced).collect();
        for now in 1..=millis {
            for (at, &cost) in costs.iter().enumerate() {
                if functions[at].state == State::Traced && budget.charge(&mut functions[at], cost) {
                    budget.check(&mut functions, now * MILLISECOND);
                }
            }
        }
        functions.iter().map(|function| function.state == State::Traced).collect()
    }

    #[test]
    fn only_the_dearest_go_and_only_under_a_load_that_lasts() {
        let budget = |is_waived| Budget::new(SAMPLE_CALL, is_waived, 0);
        let costs = [1000, 500_000, 20_000, 200_000];
        assert_eq!(run(&mut budget(false), &costs, 10_000), [true, false, true, false]);
        assert_eq!(run(&mut budget(false), &costs, 300), [true; 4]);
        assert_eq!(run(&mut budget(true), &costs, 10_000), [true; 4]);
        assert_eq!(run(&mut budget(false), &[40_000, 50_000], 100_000), [true; 2]);
    }
}
