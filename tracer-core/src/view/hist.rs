//! For each function, a power-of-two histogram of its calls' inclusive times.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    json::{self, FunctionRow},
    report::{Labels, Order, sorted},
    text::{self, Palette},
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

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    function: FunctionRow<'a>,
    buckets: Vec<Bucket>,
}

#[derive(Default)]
pub struct Histograms {
    totals: Totals,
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
    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.totals.add(flow, catalog);
        for call in flow.calls.iter().filter(|call| call.is_counted() && !call.muted) {
            let bits = u64::BITS - call.inclusive.0.leading_zeros();
            *self.counts.entry(call.function).or_default().entry(bits).or_default() += 1;
        }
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

    pub fn write(
        &self,
        out: &mut impl Write,
        catalog: &Catalog,
        order: Order,
        palette: Palette,
    ) -> io::Result<()> {
        let labels = Labels::new(self.totals.iter().map(|total| &catalog[total.function]));
        for total in sorted(&self.totals, catalog, order) {
            writeln!(out, "{}", palette.strong(&labels.of(&catalog[total.function])))?;
            writeln!(out, "{}", summary(total))?;
            let buckets = self.buckets(total.function);
            let highest = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
            // Empty buckets in a row take one line.
            for run in buckets.chunk_by(|one, next| one.count == 0 && next.count == 0) {
                let (Bucket { from_ns, count, .. }, to_ns) = (run[0], run[run.len() - 1].to_ns);
                let line =
                    format!("{from_ns:>10} to {to_ns:>9}  {count:>8}  {}", bar(count, highest));
                writeln!(out, "{}", line.trim_end())?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    pub fn write_json(
        &self,
        out: &mut impl Write,
        catalog: &Catalog,
        order: Order,
    ) -> io::Result<()> {
        let row = |total: &Total| Row {
            function: FunctionRow::new(total.function, Some(total), catalog),
            buckets: self.buckets(total.function),
        };
        let rows: Vec<Row> = sorted(&self.totals, catalog, order).into_iter().map(row).collect();
        json::write_rows(out, "functions", &rows, catalog)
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
