//! Per-function sums over any number of flows, in memory that does not grow with them.

use hdrhistogram::Histogram;

use super::recursion::Recursion;
use crate::{
    assemble::Forgotten,
    model::{
        catalog::Catalog,
        flow::Flow,
        function::FunctionKey,
        samples::{self, ByStack},
        time::Nanos,
    },
};

/// Up to this many times are kept as they are, which is exact, and smaller than a histogram.
const EXACT_SAMPLES: usize = 256;

/// A function is too short to be timed well if its mean is under this many times its probes' cost.
const SHORTEST_IN_PROBES: u64 = 3;

pub struct Total {
    pub function: FunctionKey,
    pub calls: u64,
    /// Of the outermost calls only, if it recurses.
    pub inclusive: Nanos,
    pub exclusive: Nanos,
    /// How many of the calls were muted, and have estimated times.
    pub muted_calls: u64,
    /// Whether its exclusive time is an estimate, as its calls or their callees were muted.
    pub is_exclusive_estimated: bool,
    /// On a CPU, and waiting for one. Both are parts of `inclusive`.
    pub cpu: Option<(Nanos, Nanos)>,
    pub samples: ByStack,
    /// Of one timed call.
    probe_cost: Nanos,
    /// Of every call, recursive or not.
    summed: Nanos,
    timed: Times,
}

impl Total {
    pub fn mean(&self) -> Nanos {
        self.summed.share(1, self.calls)
    }

    pub fn is_too_short(&self) -> bool {
        self.mean() < self.probe_cost.times(SHORTEST_IN_PROBES)
    }

    /// Of the timed calls.
    pub fn p99(&self) -> Option<Nanos> {
        self.timed.p99()
    }
}

/// Any number of times, of which a percentile can be told within 1%.
#[derive(Default)]
pub struct Times {
    samples: Vec<u64>,
    histogram: Option<Box<Histogram<u32>>>,
}

impl Times {
    pub fn p99(&self) -> Option<Nanos> {
        self.percentile(99)
    }

    pub fn percentile(&self, percent: usize) -> Option<Nanos> {
        if let Some(histogram) = &self.histogram {
            return Some(Nanos(histogram.value_at_quantile(percent as f64 / 100.0)));
        }
        let mut sorted = self.samples.clone();
        sorted.sort_unstable();
        sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied().map(Nanos)
    }

    #[inline]
    pub fn add(&mut self, time: Nanos) {
        match &mut self.histogram {
            // It grows to fit, and fails only for a time of centuries.
            Some(histogram) => _ = histogram.record(time.0),
            None => self.add_sample(time),
        }
    }

    #[cold]
    fn add_sample(&mut self, time: Nanos) {
        self.samples.push(time.0);
        if self.samples.len() == EXACT_SAMPLES + 1 {
            self.histogram = Histogram::new(2).ok().map(Box::new);
            std::mem::take(&mut self.samples).into_iter().for_each(|old| self.add(Nanos(old)));
        }
    }
}

#[derive(Default)]
pub struct Totals {
    by_function: Vec<Option<Total>>,
    /// What the probes are estimated to have added to the times.
    pub probe_cost: Nanos,
    recursion: Recursion,
}

#[inline]
fn total_of(totals: &mut Vec<Option<Total>>, function: FunctionKey) -> &mut Total {
    if totals.len() <= function.index() {
        totals.resize_with(function.index() + 1, || None);
    }
    totals[function.index()].get_or_insert_with(|| Total {
        function,
        calls: 0,
        inclusive: Nanos::ZERO,
        exclusive: Nanos::ZERO,
        muted_calls: 0,
        is_exclusive_estimated: false,
        cpu: None,
        samples: ByStack::new(),
        probe_cost: Nanos::ZERO,
        summed: Nanos::ZERO,
        timed: Times::default(),
    })
}

impl Totals {
    /// Sums these functions up in one row. They called each other, so only exclusive times add up.
    pub fn fold(&mut self, Forgotten { functions, heir }: &Forgotten) {
        for function in functions {
            let Some(old) = self.by_function.get_mut(function.index()).and_then(Option::take)
            else {
                continue;
            };
            let total = total_of(&mut self.by_function, *heir);
            total.calls = total.calls.saturating_add(old.calls);
            total.muted_calls = total.muted_calls.saturating_add(old.muted_calls);
            total.is_exclusive_estimated |= old.is_exclusive_estimated;
            total.exclusive += old.exclusive;
            (total.inclusive, total.summed) = (total.exclusive, total.exclusive);
        }
    }

    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.recursion.visit(flow, |call, recursive| {
            if !call.is_counted() {
                return;
            }
            let total = total_of(&mut self.by_function, call.function);
            total.calls = total.calls.saturating_add(call.count);
            total.exclusive += call.exclusive;
            total.summed += call.inclusive;
            if !recursive {
                total.inclusive += call.inclusive;
                if let Some(cpu) = call.cpu() {
                    let (running, waiting) = total.cpu.unwrap_or_default();
                    total.cpu = Some((running + cpu, waiting + call.idle().waiting));
                }
            }
            total.is_exclusive_estimated |= call.muted || call.has_muted_callees;
            if call.muted {
                total.muted_calls = total.muted_calls.saturating_add(call.count);
            } else {
                total.timed.add(call.inclusive);
            }
            if let Some(own) = call.samples() {
                samples::merge(&mut total.samples, own);
            }
            let cost = call.probe_cost(catalog).whole();
            total.probe_cost = total.probe_cost.max(cost);
            self.probe_cost += cost;
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Total> {
        self.by_function.iter().flatten()
    }

    pub fn get(&self, function: FunctionKey) -> Option<&Total> {
        self.by_function.get(function.index())?.as_ref()
    }

    pub fn exclusive(&self) -> Nanos {
        self.iter().map(|total| total.exclusive).sum()
    }

    pub fn calls(&self) -> u64 {
        self.iter().fold(0, |sum, total| sum.saturating_add(total.calls))
    }
}
