//! Rates for each interval: calls, requests, objects, exceptions, collections and syscalls.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{
    View, json,
    row::{Row, number},
    screen::Screen,
};
use crate::model::{
    catalog::Catalog,
    flow::{Call, Flow},
    function::Kind,
    time::{Nanos, Time},
};

/// When a trace outgrows this many intervals, each becomes twice as long.
const MAX_INTERVALS: u64 = 100_000;

fn row(until: impl ToString, rates: [impl ToString; 6]) -> Row {
    let rates = rates.map(|rate| number(rate).width(10).gap(1));
    [number(until).width(9)].into_iter().chain(rates).collect()
}

pub fn header() -> Row {
    row("UNTIL", ["CALLS/s", "REQUESTS/s", "OBJECTS/s", "THROWN/s", "GCs/s", "SYSCALLS/s"])
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    /// Of functions.
    calls: u64,
    requests: u64,
    /// `None` if objects were not counted.
    pub objects: Option<u64>,
    /// Calls that threw. One exception may end several.
    exceptions: u64,
    collections: u64,
    syscalls: u64,
}

impl Counts {
    pub fn add(&mut self, call: &Call, catalog: &Catalog) {
        let kind = catalog[call.function].kind;
        let count = match kind {
            _ if !call.is_counted() || call.is_library => return,
            Kind::Measure | Kind::Layout | Kind::Paint | Kind::Wait => return,
            Kind::Http => &mut self.requests,
            Kind::Gc => &mut self.collections,
            Kind::Syscall => &mut self.syscalls,
            _ => &mut self.calls,
        };
        *count = count.saturating_add(call.count);
        if kind != Kind::Http {
            self.exceptions = self.exceptions.saturating_add(call.throws());
        }
    }

    fn merge(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.requests = self.requests.saturating_add(other.requests);
        self.exceptions = self.exceptions.saturating_add(other.exceptions);
        self.collections = self.collections.saturating_add(other.collections);
        self.syscalls = self.syscalls.saturating_add(other.syscalls);
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Interval {
    pub start_ns: Time,
    pub end_ns: Time,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Interval {
    /// Under [`header`].
    pub fn row(&self) -> Row {
        let seconds = (self.end_ns - self.start_ns).0.max(1) as f64 / 1e9;
        let rate = |count: u64| match count as f64 / seconds {
            rate if count > 0 && rate < 9.95 => format!("{rate:.1}"),
            rate => format!("{rate:.0}"),
        };
        let Counts { calls, requests, objects, exceptions, collections, syscalls } = self.counts;
        let objects = objects.map_or("-".into(), rate);
        let [calls, requests, exceptions, collections, syscalls] =
            [calls, requests, exceptions, collections, syscalls].map(rate);
        row(self.end_ns - Time(0), [calls, requests, objects, exceptions, collections, syscalls])
    }
}

/// Of a saved trace. A call counts in the interval in which it ended.
pub struct Stat {
    pub interval: Nanos,
    steps: BTreeMap<u64, Counts>,
}

impl Stat {
    pub fn new(interval: Nanos) -> Self {
        Self { interval: interval.max(Nanos(1)), steps: BTreeMap::new() }
    }

    /// An interval includes its end, and not its start.
    fn step_of(&mut self, time: Time) -> u64 {
        while time.0 / self.interval.0 >= MAX_INTERVALS {
            self.interval = self.interval.times(2);
            for (step, counts) in std::mem::take(&mut self.steps) {
                self.steps.entry(step / 2).or_default().merge(counts);
            }
        }
        (time - Nanos(1)).0 / self.interval.0
    }

    /// From the first in which something happened to the end of the trace.
    fn intervals(&mut self, catalog: &Catalog) -> Vec<Interval> {
        let last = self.step_of(catalog.ended).max(self.steps.keys().last().map_or(0, |&it| it));
        let first = self.steps.keys().next().map_or(0, |&step| step);
        let created = catalog.objects.as_ref().map(|it| (it.resolution(), it.created_by_step()));
        // Objects are kept in steps of their own, each of which is spread evenly.
        let created_until = |time: Time| {
            created.as_ref().map(|(resolution, steps)| {
                let share = |(&step, &count): (&u64, &u64)| {
                    let passed = (time - (Time(0) + resolution.times(step))).min(*resolution);
                    Nanos(count).share(passed.0, resolution.0)
                };
                steps.iter().map(share).sum::<Nanos>().0
            })
        };
        let mut created_before = 0;
        let interval = |step: u64| {
            let [start_ns, end] = [step, step + 1].map(|step| Time(0) + self.interval.times(step));
            let end_ns = if catalog.ended > start_ns { end.min(catalog.ended) } else { end };
            let objects = created_until(if step == last { Time(u64::MAX) } else { end })
                .map(|until| until - std::mem::replace(&mut created_before, until));
            let counts = Counts { objects, ..self.steps.get(&step).copied().unwrap_or_default() };
            Interval { start_ns, end_ns, counts }
        };
        (first..=last).map(interval).collect()
    }
}

impl View for Stat {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        for call in &flow.calls {
            let step = self.step_of(call.finish_time());
            self.steps.entry(step).or_default().add(call, catalog);
        }
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        screen.row(header())?;
        self.intervals(catalog).iter().try_for_each(|interval| screen.row(interval.row()))
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        json::write_rows(out, "intervals", &self.intervals(catalog), catalog)
    }
}
