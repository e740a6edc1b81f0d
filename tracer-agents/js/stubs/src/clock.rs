//! The monotonic clock, read from the cycle counter between readings of the kernel's.

use crate::{arch::cycles, posix::monotonic};

/// For so many cycles, about 100 µs, time is reckoned from one reading.
const SPAN: u64 = 1 << 18;
/// A reading that took longer was interrupted, and says nothing of the counter.
const SLOWEST_READING: u64 = 2000;
/// In nanoseconds: the rate is measured over at least the first, and anew after the second.
const SHORTEST_BASE: u64 = 2_000_000;
const LONGEST_BASE: u64 = 1_000_000_000;

#[derive(Clone, Copy, Default)]
struct Reading {
    cycles: u64,
    nanos: u64,
}

#[derive(Default)]
pub struct Clock {
    uses_counter: bool,
    origin: Reading,
    anchor: Reading,
    /// Nanoseconds for 2³² cycles, or 0 until that is known.
    rate: u64,
    latest: u64,
}

impl Clock {
    pub fn new(uses_counter: bool) -> Self {
        Self { uses_counter, ..Self::default() }
    }

    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        if self.rate != 0 {
            let passed = cycles().wrapping_sub(self.anchor.cycles);
            if passed < SPAN {
                self.latest = self.latest.max(self.anchor.nanos + ((passed * self.rate) >> 32));
                return self.latest;
            }
        }
        self.exactly_now()
    }

    /// For a time that is compared with another process's.
    pub fn exactly_now(&mut self) -> u64 {
        let before = if self.uses_counter { cycles() } else { 0 };
        let nanos = monotonic();
        if self.uses_counter {
            let took = cycles().wrapping_sub(before);
            if took < SLOWEST_READING {
                self.set(Reading { cycles: before + took / 2, nanos });
            }
        }
        self.latest = self.latest.max(nanos);
        self.latest
    }

    fn set(&mut self, reading: Reading) {
        let base = reading.nanos - self.origin.nanos;
        let cycles = reading.cycles.wrapping_sub(self.origin.cycles);
        if base > LONGEST_BASE {
            self.origin = reading;
        } else if base > SHORTEST_BASE {
            self.rate = (base << 32).checked_div(cycles).unwrap_or(0);
        }
        self.anchor = reading;
    }
}
