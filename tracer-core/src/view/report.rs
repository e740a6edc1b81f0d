//! The totals: a row for each function.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use rustc_hash::FxHashMap;

use super::text::{self, printable};
use crate::{
    catalog::Catalog,
    export::json::FunctionRow,
    time::Nanos,
    totals::{Total, Totals},
};

#[derive(Clone, Copy, Default)]
pub enum Order {
    #[default]
    Exclusive,
    Inclusive,
    Calls,
    Mean,
    P99,
    Name,
}

fn sorted<'a>(totals: &'a Totals, catalog: &'a Catalog, order: Order) -> Vec<&'a Total> {
    let mut rows: Vec<&Total> = totals.iter().collect();
    rows.sort_by_cached_key(|total| {
        let size = match order {
            Order::Exclusive => total.exclusive.0,
            Order::Inclusive => total.inclusive.0,
            Order::Calls => total.calls,
            Order::Mean => total.mean().0,
            Order::P99 => total.p99().unwrap_or_default().0,
            Order::Name => 0,
        };
        let function = &catalog[total.function];
        (Reverse(size), &function.name, &function.file, function.line, &function.signature)
    });
    rows
}

pub fn write(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
    compensated: bool,
) -> io::Result<()> {
    let rows = sorted(totals, catalog, order);
    let mut namesakes: FxHashMap<&str, usize> = FxHashMap::default();
    rows.iter().for_each(|total| *namesakes.entry(&catalog[total.function].name).or_default() += 1);

    let mut table =
        text::table(&["CALLS", "EXCLUSIVE", "INCLUSIVE", "MEAN", "P99", "KIND", "FUNCTION"], 5);
    for total in &rows {
        let function = &catalog[total.function];
        let mut name = function.name.clone();
        name.extend(function.signature.clone().filter(|_| namesakes[&*function.name] > 1));
        name.extend(text::location(function).map(|location| format!("  {location}")));
        let time = |time: Nanos| format!("{}{time}", if total.muted_calls > 0 { "~" } else { "" });
        table.add_row([
            // Without separators, for awk.
            total.calls.to_string(),
            time(total.exclusive),
            time(total.inclusive),
            time(total.mean()),
            total.p99().map_or("-".into(), |p99| p99.to_string()),
            function.kind.name().into(),
            printable(&name).into_owned(),
        ]);
    }
    writeln!(out, "{}\n", table.trim_fmt())?;

    let calls = text::counted(totals.calls(), "call", "calls");
    let functions = text::counted(rows.len() as u64, "function", "functions");
    writeln!(
        out,
        "{calls} of {functions}; {} lost.",
        text::counted(catalog.lost_events, "event", "events")
    )?;
    if rows.iter().any(|total| total.muted_calls > 0) {
        writeln!(
            out,
            "~ marks estimates: hot, tiny calls were counted exactly, but not each timed."
        )?;
    }
    match totals.probe_cost {
        Nanos::ZERO => Ok(()),
        cost if compensated => writeln!(out, "The probes' own cost, about {cost}, is subtracted."),
        cost => writeln!(
            out,
            "About {cost} of this is the probes' own cost; --compensate subtracts it."
        ),
    }
}

pub fn write_json(
    out: &mut impl Write,
    totals: &Totals,
    catalog: &Catalog,
    order: Order,
) -> io::Result<()> {
    let rows = sorted(totals, catalog, order).into_iter();
    let functions: Vec<_> =
        rows.map(|total| FunctionRow::new(total.function, Some(total), catalog)).collect();
    let report = serde_json::json!({ "functions": functions, "lost_events": catalog.lost_events });
    text::write_json(out, &report)?;
    writeln!(out)
}
