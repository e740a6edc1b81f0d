//! Where the time of requests went, for each method and path.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::text;
use crate::{
    analyse::{
        split::{Request, Share, Split},
        totals::Times,
    },
    model::{catalog::Catalog, function::FunctionKey, text::printable, time::Nanos},
};

#[derive(Default)]
struct Sum {
    requests: u64,
    total: Nanos,
    times: Times,
    split: Split,
}

#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    requests: u64,
    total_ns: Nanos,
    mean_ns: Nanos,
    p99_ns: Nanos,
    split: Split,
}

#[derive(Default)]
pub struct Urls(FxHashMap<FunctionKey, Sum>);

impl Urls {
    pub fn add(&mut self, Request { call, split, .. }: &Request) {
        let sum = self.0.entry(call.function).or_default();
        sum.requests += 1;
        sum.total += call.inclusive;
        sum.times.add(call.inclusive);
        sum.split += *split;
    }

    /// The one that took longest in all comes first.
    pub fn rows<'a>(&self, catalog: &'a Catalog) -> Vec<Row<'a>> {
        let row = |(&key, sum): (&FunctionKey, &Sum)| Row {
            name: &catalog[key].name,
            requests: sum.requests,
            total_ns: sum.total,
            mean_ns: sum.total.share(1, sum.requests),
            p99_ns: sum.times.p99().unwrap_or_default(),
            split: sum.split,
        };
        let mut rows: Vec<Row> = self.0.iter().map(row).collect();
        rows.sort_by_key(|row| (std::cmp::Reverse(row.total_ns), row.name));
        rows
    }

    pub fn write(&self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let rows = self.rows(catalog);
        if rows.is_empty() {
            return Ok(());
        }
        let has_time = |share: &Share| rows.iter().any(|row| row.split[*share] > Nanos::ZERO);
        let shares: Vec<Share> = Share::ALL.into_iter().filter(has_time).collect();
        let names: Vec<String> = shares.iter().map(|share| share.name().to_uppercase()).collect();
        let mut header = vec!["COUNT", "MEAN", "P99"];
        header.extend(names.iter().map(String::as_str).chain(["URL"]));
        let mut table = text::table(&header, header.len() - 1);
        for Row { name, requests, mean_ns, p99_ns, split, .. } in rows {
            let percent = |&share: &Share| match split[share].0 as f64 {
                0.0 => "-".into(),
                time => format!("{:.0}%", 100.0 * time / split.total().0 as f64),
            };
            let figures = [requests.to_string(), mean_ns.to_string(), p99_ns.to_string()];
            let cells = figures.into_iter().chain(shares.iter().map(percent));
            table.add_row(cells.chain([printable(name).into_owned()]));
        }
        writeln!(out, "\nWhere the time went\n{}", table.trim_fmt())
    }
}
