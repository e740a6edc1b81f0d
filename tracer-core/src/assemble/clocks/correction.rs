//! What to add to a host's times, as that changes over a trace.

use super::{Wall, pairing::Pair};
use crate::model::{catalog::ClockShift, time::Nanos};

/// No request reaches a server sooner than this, so the correction keeps as far off its bounds.
const MARGIN: i64 = 10_000;

/// The most that two clocks move apart between these times: 200 parts in a million.
pub fn drift_over(from: Wall, to: Wall) -> i64 {
    (from.abs_diff(to) / 5000).cast_signed()
}

/// What one request says of the correction at one time.
#[derive(Clone, Copy)]
pub struct Bound {
    time: Wall,
    certain: (i64, i64),
    /// Narrower: the server also lets go of a request before the reply is complete, as a rule.
    likely: (i64, i64),
}

impl Bound {
    pub fn of_server(pair: &Pair) -> Self {
        let certain = pair.bounds();
        let ends = pair.attempt.done.zip(pair.record.done);
        let high = ends.map_or(certain.1, |(client, server)| client.saturating_sub(server));
        Self { time: pair.record.start, certain, likely: (certain.0, high.min(certain.1)) }
    }

    pub fn of_client(pair: &Pair) -> Self {
        let Self { certain, likely, .. } = Self::of_server(pair);
        let negate = |(low, high): (i64, i64)| (high.saturating_neg(), low.saturating_neg());
        Self { time: pair.attempt.start, certain: negate(certain), likely: negate(likely) }
    }

    fn narrow_by(&mut self, other: Self) {
        let drift = drift_over(self.time, other.time);
        for (own, (low, high)) in
            [(&mut self.certain, other.certain), (&mut self.likely, other.likely)]
        {
            *own = (own.0.max(low.saturating_sub(drift)), own.1.min(high.saturating_add(drift)));
        }
    }

    /// Takes the way there and the way back to be equally long, as NTP does.
    fn estimate(&self) -> i64 {
        let (low, high) = self.certain;
        let margin = (high.saturating_sub(low) / 4).clamp(0, MARGIN);
        self.likely.0.midpoint(self.likely.1).min(high - margin).max(low + margin)
    }
}

/// A line through its knots, level before the first and after the last.
#[derive(Default)]
pub struct Correction {
    knots: Vec<(Wall, i64)>,
    uncertainty: Nanos,
}

impl Correction {
    /// One that keeps every bound, so that each record starts within its own attempt.
    pub(super) fn within(mut bounds: Vec<Bound>) -> Self {
        bounds.sort_by_key(|bound| bound.time);
        let steps = (1..bounds.len()).map(|at| (at - 1, at));
        for (from, to) in steps.clone().chain(steps.rev().map(|(earlier, later)| (later, earlier)))
        {
            let neighbour = bounds[from];
            bounds[to].narrow_by(neighbour);
        }
        let error = |bound: &Bound| {
            bound
                .estimate()
                .abs_diff(bound.certain.0)
                .max(bound.estimate().abs_diff(bound.certain.1))
        };
        let uncertainty = Nanos(bounds.iter().map(error).max().unwrap_or(0));
        Self { knots: bounds.iter().map(|it| (it.time, it.estimate())).collect(), uncertainty }
    }

    pub fn is_none(&self) -> bool {
        self.knots.is_empty()
    }

    pub fn apply(&self, time: Wall) -> Wall {
        let next = self.knots.partition_point(|knot| knot.0 <= time);
        let shift = match (next.checked_sub(1).map(|at| self.knots[at]), self.knots.get(next)) {
            (Some((from, before)), Some(&(to, after))) => {
                let rise = i128::from(after) - i128::from(before);
                let part =
                    rise.saturating_mul(time.abs_diff(from).into()) / i128::from(to.abs_diff(from));
                before.saturating_add(part as i64)
            }
            (Some((_, shift)), None) | (None, Some(&(_, shift))) => shift,
            (None, None) => 0,
        };
        time.saturating_add(shift)
    }

    pub(super) fn summary(&self, [host, reference]: [String; 2]) -> ClockShift {
        let [first, last] =
            [self.knots.first(), self.knots.last()].map(|it| it.map_or(0, |it| it.1));
        let is_drifting = first.abs_diff(last) > self.uncertainty.0;
        ClockShift {
            host,
            reference,
            shift_ns: first,
            drift_ns: if is_drifting { last.saturating_sub(first) } else { 0 },
            uncertainty_ns: self.uncertainty,
            requests: self.knots.len() as u64,
        }
    }
}
