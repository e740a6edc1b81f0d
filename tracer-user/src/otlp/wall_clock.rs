//! Notices when the wall clock is set, so that spans keep to it however long a capture runs.

use tracer_core::model::{
    event::{Clock, ClockStep},
    time::Time,
};

use crate::clock;

/// NTP slews the monotonic clock too, so only a step or a sleep parts the two by this much.
const SMALLEST_STEP: u64 = 1_000_000;

pub struct WallClock {
    /// The monotonic time at which the recording starts.
    origin: u64,
    /// What the wall clock is ahead of the recording's.
    lead: u64,
}

impl WallClock {
    pub fn new(clock: &Clock) -> Self {
        Self { origin: clock.monotonic_ns, lead: clock.unix_ns }
    }

    /// The step that it has taken since the last look, if any.
    pub fn look(&mut self) -> Option<ClockStep> {
        let (before, now) = (clock::now(), clock::read());
        self.compare(before, now.unix, now.monotonic)
    }

    fn compare(&mut self, before: u64, unix_ns: u64, after: u64) -> Option<ClockStep> {
        let time = Time(after.saturating_sub(self.origin));
        let lead = unix_ns.saturating_sub(time.0);
        // A thread that lost its CPU between the readings has measured nothing.
        let is_step =
            after - before < SMALLEST_STEP / 4 && lead.abs_diff(self.lead) > SMALLEST_STEP;
        is_step.then(|| {
            self.lead = lead;
            ClockStep { time, unix_ns }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_told_once_and_a_slow_reading_is_none() {
        const SECOND: u64 = 1_000_000_000;
        let clock = Clock { unix_ns: 1000 * SECOND, monotonic_ns: 5 * SECOND, ..Clock::default() };
        let mut wall = WallClock::new(&clock);
        let mut look =
            |before, unix, after| wall.compare(before * SECOND, unix * SECOND, after * SECOND);
        assert_eq!(look(6, 1001, 6), None);
        assert_eq!(look(7, 1002, 9), None);
        assert_eq!(
            look(10, 900, 10),
            Some(ClockStep { time: Time(5 * SECOND), unix_ns: 900 * SECOND })
        );
        assert_eq!(look(11, 901, 11), None);
    }
}
