//! Each function between its callers and its callees, as gprof shows them.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    json::{self, FunctionRow, function_id},
    report::{Labels, Order, sorted},
    text::{self, Palette},
};
use crate::{
    analyse::{
        call_graph::{CallGraph, Edge},
        totals::{Total, Totals},
    },
    model::{catalog::Catalog, function::FunctionKey, time::Nanos},
};

struct Entry<'a> {
    total: &'a Total,
    callers: Vec<Edge>,
    callees: Vec<Edge>,
}

fn entries<'a>(
    graph: &CallGraph,
    totals: &'a Totals,
    catalog: &'a Catalog,
    order: Order,
) -> Vec<Entry<'a>> {
    let mut callers: FxHashMap<FunctionKey, Vec<Edge>> = FxHashMap::default();
    let mut callees: FxHashMap<Option<FunctionKey>, Vec<Edge>> = FxHashMap::default();
    for edge in graph.edges() {
        callers.entry(edge.callee).or_default().push(edge);
        callees.entry(edge.caller).or_default().push(edge);
    }
    let entry = |total: &'a Total| Entry {
        total,
        callers: callers.remove(&total.function).unwrap_or_default(),
        callees: callees.remove(&Some(total.function)).unwrap_or_default(),
    };
    sorted(totals, catalog, order).into_iter().map(entry).collect()
}

/// The calls or, in a profile, the samples in and beneath them.
fn count(calls: u64, inclusive: Nanos, catalog: &Catalog) -> u64 {
    if catalog.samples.is_shown { catalog.samples.count_in(inclusive) } else { calls }
}

fn line(calls: &str, times: [Nanos; 2], are_estimates: [bool; 2], name: &str) -> String {
    let [exclusive, inclusive] = [0, 1].map(|at| text::marked(times[at], are_estimates[at]));
    format!("{calls:>15}  {exclusive:>10}  {inclusive:>10}  {name}")
}

pub fn write(
    out: &mut impl Write,
    (graph, totals): (&CallGraph, &Totals),
    catalog: &Catalog,
    order: Order,
    palette: Palette,
) -> io::Result<()> {
    let entries = entries(graph, totals, catalog, order);
    let labels = Labels::new(totals.iter().map(|total| &catalog[total.function]));
    let numbers: FxHashMap<FunctionKey, usize> =
        entries.iter().map(|entry| entry.total.function).zip(1..).collect();
    let (unit, root) = match catalog.samples.is_shown {
        true => ("SAMPLES", "(the root of a stack)"),
        false => ("CALLS", "(the root of a flow)"),
    };
    let neighbour = |edge: &Edge, function: Option<FunctionKey>, fork: char| {
        let name = function.map_or(root.into(), |key| {
            let number = numbers.get(&key).map(|number| format!(" [{number}]"));
            labels.of(&catalog[key]) + &number.unwrap_or_default()
        });
        let all = totals.get(edge.callee).map_or(0, |it| count(it.calls, it.inclusive, catalog));
        let name = format!("  {fork}{} {name}", if edge.is_async { '▶' } else { '─' });
        let times = [edge.exclusive, edge.inclusive];
        line(
            &format!("{}/{all}", count(edge.calls, edge.inclusive, catalog)),
            times,
            [edge.is_estimate || edge.has_muted_callees, edge.is_estimate],
            &name,
        )
    };

    let header = format!("{unit:>15}   EXCLUSIVE   INCLUSIVE  CALLERS, FUNCTION, CALLEES");
    writeln!(out, "{}", palette.faint(&header))?;
    for (number, Entry { total, callers, callees }) in (1..).zip(&entries) {
        for (place, edge) in callers.iter().enumerate() {
            writeln!(out, "{}", neighbour(edge, edge.caller, if place == 0 { '┌' } else { '├' }))?;
        }
        let name = format!("[{number}] {}", labels.of(&catalog[total.function]));
        let times = [total.exclusive, total.inclusive];
        let count = count(total.calls, total.inclusive, catalog).to_string();
        let are_estimates = [total.is_exclusive_estimated, total.muted_calls > 0];
        let own =
            line(&count, times, are_estimates.map(|it| it || catalog.samples.is_shown), &name);
        writeln!(out, "{}", palette.strong(&own))?;
        for (place, edge) in (1..).zip(callees) {
            let fork = if place == callees.len() { '└' } else { '├' };
            writeln!(out, "{}", neighbour(edge, Some(edge.callee), fork))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    function: FunctionRow<'a>,
    callers: Vec<Neighbour<'a>>,
    callees: Vec<Neighbour<'a>>,
}

#[derive(Serialize)]
struct Neighbour<'a> {
    function: Option<u64>,
    name: Option<&'a str>,
    calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    inclusive_samples: Option<u64>,
    inclusive_ns: Nanos,
    exclusive_ns: Nanos,
    #[serde(rename = "async")]
    is_async: bool,
}

pub fn write_json(
    out: &mut impl Write,
    (graph, totals): (&CallGraph, &Totals),
    catalog: &Catalog,
    order: Order,
) -> io::Result<()> {
    let neighbour = |edge: &Edge, function: Option<FunctionKey>| Neighbour {
        function: function.map(function_id),
        name: function.map(|key| &*catalog[key].name),
        calls: if catalog.samples.is_shown { 0 } else { edge.calls },
        inclusive_samples: catalog
            .samples
            .is_shown
            .then(|| catalog.samples.count_in(edge.inclusive)),
        inclusive_ns: edge.inclusive,
        exclusive_ns: edge.exclusive,
        is_async: edge.is_async,
    };
    let row = |Entry { total, callers, callees }| Row {
        function: FunctionRow::new(total.function, Some(total), catalog),
        callers: callers.iter().map(|edge| neighbour(edge, edge.caller)).collect(),
        callees: callees.iter().map(|edge| neighbour(edge, Some(edge.callee))).collect(),
    };
    let rows: Vec<Row> = entries(graph, totals, catalog, order).into_iter().map(row).collect();
    json::write_rows(out, "functions", &rows, catalog)
}
