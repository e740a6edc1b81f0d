//! Each function between its callers and its callees, as gprof shows them.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    View,
    functions::{Listing, Order},
    json::function_id,
    row::{Row, Style, number, word},
    screen::Screen,
    text,
};
use crate::{
    analyse::{
        call_graph::{CallGraph, Edge},
        totals::{Total, Totals},
    },
    model::{catalog::Catalog, flow::Flow, function::FunctionKey, time::Nanos},
};

#[derive(Default)]
pub struct Graph {
    calls: CallGraph,
    totals: Totals,
    order: Order,
}

impl Graph {
    pub fn new(order: Order) -> Self {
        Self { order, ..Self::default() }
    }
}

#[derive(Serialize)]
struct Around<T> {
    callers: Vec<T>,
    callees: Vec<T>,
}

/// The edges of each of these functions, the longest first.
fn edges_around(graph: &CallGraph, totals: &Totals) -> FxHashMap<FunctionKey, Around<Edge>> {
    let none =
        |total: &Total| (total.function, Around { callers: Vec::new(), callees: Vec::new() });
    let mut around: FxHashMap<_, _> = totals.iter().map(none).collect();
    for edge in graph.edges() {
        around.entry(edge.callee).and_modify(|it| it.callers.push(edge));
        if let Some(caller) = edge.caller.and_then(|caller| around.get_mut(&caller)) {
            caller.callees.push(edge);
        }
    }
    around
}

/// The calls or, in a profile, the samples in and beneath them.
fn count(calls: u64, inclusive: Nanos, catalog: &Catalog) -> u64 {
    if catalog.samples.is_shown { catalog.samples.count_in(inclusive) } else { calls }
}

fn figures(calls: impl ToString, times: [Nanos; 2], are_estimates: [bool; 2]) -> Row {
    let time = |at: usize| number(text::marked(times[at], are_estimates[at])).width(10);
    vec![number(calls).width(15), time(0), time(1)]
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

impl View for Graph {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.calls.add(flow);
        self.totals.add(flow, catalog);
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let Listing { totals, sorted, labels, .. } =
            Listing::new(&self.totals, catalog, self.order);
        let around = edges_around(&self.calls, totals);
        let label = |key: FunctionKey| {
            let mut label = labels.of(&catalog[key]);
            label[0].gap = 1;
            label
        };
        let numbers: FxHashMap<FunctionKey, usize> =
            sorted.iter().map(|total| total.function).zip(1..).collect();
        let (unit, root) = match catalog.samples.is_shown {
            true => ("SAMPLES", "(the root of a stack)"),
            false => ("CALLS", "(the root of a flow)"),
        };
        let neighbour = |edge: &Edge, function: Option<FunctionKey>, fork: char| {
            let all =
                totals.get(edge.callee).map_or(0, |it| count(it.calls, it.inclusive, catalog));
            let calls = format!("{}/{all}", count(edge.calls, edge.inclusive, catalog));
            let are_estimates = [edge.is_estimate || edge.has_muted_callees, edge.is_estimate];
            let mut row = figures(calls, [edge.exclusive, edge.inclusive], are_estimates);
            row.push(word(format!("  {fork}{}", if edge.is_async { '▶' } else { '─' })));
            row.extend(function.map_or_else(|| vec![word(root).gap(1)], label));
            let number = function.and_then(|key| numbers.get(&key));
            row.extend(number.map(|number| word(format!("[{number}]")).gap(1)));
            row
        };

        let header = word("EXCLUSIVE   INCLUSIVE  CALLERS, FUNCTION, CALLEES").gap(3);
        screen.styled(Style::Faint, [number(unit).width(15), header])?;
        for (number, total) in (1..).zip(sorted) {
            let Around { callers, callees } = &around[&total.function];
            for (place, edge) in callers.iter().enumerate() {
                screen.row(neighbour(edge, edge.caller, if place == 0 { '┌' } else { '├' }))?;
            }
            let count = count(total.calls, total.inclusive, catalog);
            let are_estimates = [total.is_exclusive_estimated, total.muted_calls > 0];
            let are_estimates = are_estimates.map(|it| it || catalog.samples.is_shown);
            let mut own = figures(count, [total.exclusive, total.inclusive], are_estimates);
            own.push(word(format!("[{number}]")));
            screen.styled(Style::Strong, own.into_iter().chain(label(total.function)))?;
            for (place, edge) in (1..).zip(callees) {
                let fork = if place == callees.len() { '└' } else { '├' };
                screen.row(neighbour(edge, Some(edge.callee), fork))?;
            }
            screen.blank()?;
        }
        Ok(())
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let samples = &catalog.samples;
        let neighbour = |edge: &Edge, function: Option<FunctionKey>| Neighbour {
            function: function.map(function_id),
            name: function.map(|key| &*catalog[key].name),
            calls: if samples.is_shown { 0 } else { edge.calls },
            inclusive_samples: samples.is_shown.then(|| samples.count_in(edge.inclusive)),
            inclusive_ns: edge.inclusive,
            exclusive_ns: edge.exclusive,
            is_async: edge.is_async,
        };
        let around = edges_around(&self.calls, &self.totals);
        Listing::new(&self.totals, catalog, self.order).write_json(out, |key| Around {
            callers: around[&key].callers.iter().map(|it| neighbour(it, it.caller)).collect(),
            callees: around[&key].callees.iter().map(|it| neighbour(it, Some(it.callee))).collect(),
        })
    }
}
