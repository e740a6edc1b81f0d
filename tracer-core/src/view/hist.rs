//! For each function, a power-of-two histogram of its calls' inclusive times.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    View,
    functions::{Listing, Order},
    row::{Style, number, word},
    screen::Screen,
    text,
};
use crate::{
    analyse::totals::{Total, Totals},
    model::{catalog::Catalog, flow::Flow, function::FunctionKey, time::Nanos},
};

const BAR_WIDTH: u64 = 40;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

#[derive(Clone, Copy, Serialize)]
struct Bucket {
    from_ns: Nanos,
    /// Not included.
    to_ns: Nanos,
    count: u64,
}

#[derive(Default)]
pub struct Histograms {
    totals: Totals,
    order: Order,
    /// How many timed calls took a number of nanoseconds with this many bits.
    counts: FxHashMap<FunctionKey, BTreeMap<u32, u64>>,
}

/// The shortest time that has this many bits.
fn shortest(bits: u32) -> Nanos {
    Nanos((1u128 << bits >> 1).try_into().unwrap_or(u64::MAX))
}

/// Never empty for a count above zero, so that one slow call in a million shows.
fn bar(count: u64, highest: u64) -> String {
    let eighths = (u128::from(count) * u128::from(8 * BAR_WIDTH)).div_ceil(highest.into()) as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

impl Histograms {
    pub fn new(order: Order) -> Self {
        Self { order, ..Self::default() }
    }

    /// From the first that has a call to the last.
    fn buckets(&self, function: FunctionKey) -> Vec<Bucket> {
        let Some(counts) = self.counts.get(&function) else { return Vec::new() };
        let (first, last) = (counts.keys().next(), counts.keys().next_back());
        let bucket = |bits| Bucket {
            from_ns: shortest(bits),
            to_ns: shortest(bits + 1),
            count: counts.get(&bits).copied().unwrap_or(0),
        };
        first.zip(last).into_iter().flat_map(|(&first, &last)| first..=last).map(bucket).collect()
    }
}

impl View for Histograms {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.totals.add(flow, catalog);
        for call in flow.calls.iter().filter(|call| call.is_counted() && !call.muted) {
            let bits = u64::BITS - call.inclusive.0.leading_zeros();
            *self.counts.entry(call.function).or_default().entry(bits).or_default() += 1;
        }
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let Listing { sorted, labels, .. } = Listing::new(&self.totals, catalog, self.order);
        for total in sorted {
            screen.styled(Style::Strong, labels.of(&catalog[total.function]))?;
            screen.prose(summary(total))?;
            let buckets = self.buckets(total.function);
            let highest = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
            // Empty buckets in a row take one line.
            for run in buckets.chunk_by(|one, next| one.count == 0 && next.count == 0) {
                let (Bucket { from_ns, count, .. }, to_ns) = (run[0], run[run.len() - 1].to_ns);
                let range = number(format!("{from_ns:>10} to {to_ns:>9}"));
                screen.row([range, number(count).width(8), word(bar(count, highest))])?;
            }
            screen.blank()?;
        }
        Ok(())
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let buckets = |function| BTreeMap::from([("buckets", self.buckets(function))]);
        Listing::new(&self.totals, catalog, self.order).write_json(out, buckets)
    }
}

fn summary(total: &Total) -> String {
    let calls = text::counted(total.calls, "call", "calls");
    let mut words = format!("{calls}, mean {}", text::marked(total.mean(), total.muted_calls > 0));
    words.extend(total.p99().map(|p99| format!(", p99 {p99}")));
    if total.muted_calls > 0 {
        words += &format!("; {} muted, and in no bucket", text::count(total.muted_calls));
    }
    words
}
