//! A block of the report: the calls of some flows, and the rows that lead to them.

use std::iter::once;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    analyse::split::{self, Share, Split},
    model::{
        catalog::Catalog,
        event::End,
        flow::{Call, Flow, Stage},
        function::{FunctionKey, Kind},
        time::{Nanos, Time},
    },
    view::{
        self,
        fold::{Folding, Line, Lines},
        row::Cell,
        text,
    },
};

/// A column for each field, with times as differences that are mostly small or zero.
#[derive(Default, Serialize)]
pub struct Calls {
    function: Vec<usize>,
    /// How many calls earlier its parent is, or 0.
    parent: Vec<usize>,
    /// From the end of the sibling before it, or else from its parent's start.
    gap: Vec<i64>,
    inclusive: Vec<Nanos>,
    /// Its exclusive time, less what its children leave of its inclusive time.
    rest: Vec<i64>,
    count: Vec<u64>,
    /// The earlier line of its flow that it is folded into, or 0 if it begins the next line.
    line: Vec<usize>,
    /// Into `traits`.
    like: Vec<usize>,
    traits: Vec<Value>,
}

/// What many calls have in common.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Traits {
    process: u32,
    tid: u32,
    share: &'static str,
    is_async: bool,
    is_muted: bool,
    is_exclusive_estimated: bool,
    /// It is here only as a caller, and its times are another part's.
    is_context: bool,
    waits: bool,
    /// Its line is among those that are summed up in one.
    is_minor: bool,
    remark: Option<&'static str>,
    exception: Option<String>,
    values: Option<String>,
    trigger: Option<String>,
    /// Its name and its outcome, unless its function's label says it all.
    label: Option<Vec<Cell>>,
    http: Option<Value>,
}

#[derive(Serialize)]
pub struct Row {
    id: u64,
    flow: u64,
    name: String,
    origin: Option<String>,
    /// With its method, unless that is its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<String>,
    /// Of its flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<String>,
    process: u32,
    status: Option<u16>,
    failed: bool,
    caller: Option<usize>,
    start: Time,
    total: Nanos,
    split: [Nanos; Share::ALL.len()],
    /// The block, the flow's first call in it, the number of its calls, and this one among them.
    place: [usize; 4],
}

#[derive(Default)]
pub struct Block {
    pub number: usize,
    pub calls: Calls,
    pub requests: Vec<Row>,
    /// Those without a request.
    pub flows: Vec<Row>,
    known: FxHashMap<Traits, usize>,
}

fn traits(call: &Call, share: Share, line: &Line, catalog: &Catalog) -> Traits {
    let http = call.http().map(|http| {
        json!({
            "id": call.id,
            "origin": http.origin,
            "link": http.link,
            "trace": http.trace_id.map(|id| format!("{id:032x}")),
            "server": http.server,
            "untraced": line.untraced,
            "untilServer": http.server_start.map(|start| start - call.start),
        })
    });
    let has_label = call.detail.is_some() || catalog[call.function].kind == Kind::Wait;
    let label = has_label.then(|| text::call_name(call, catalog));
    Traits {
        process: call.process.0,
        tid: call.tid,
        share: share.name(),
        is_async: call.is_async,
        is_muted: call.muted,
        is_exclusive_estimated: call.muted || call.has_muted_callees,
        is_context: call.stage != Stage::Final || call.partial,
        waits: call.wait > Nanos::ZERO,
        remark: text::call_remark(call).filter(|_| call.stage != Stage::Delivered),
        exception: call.exception().map(|it| text::exception(it)),
        values: text::call_values(call).map(|it| it.text),
        trigger: call.trigger.as_ref().map(|it| it.with_element()),
        is_minor: line.is_minor,
        label: label.map(|name| once(name).chain(text::call_outcome(call, catalog)).collect()),
        http,
    }
}

/// A JavaScript server's calls are no client's.
fn shares_of(flow: &Flow, catalog: &Catalog) -> Vec<Share> {
    let mut shares = Share::of_each(flow, catalog);
    let mut is_served = vec![false; shares.len()];
    for (index, call) in flow.calls.iter().enumerate() {
        is_served[index] =
            flow.is_served(call) || call.parent_index().is_some_and(|parent| is_served[parent]);
        if is_served[index] && shares[index] == Share::Client {
            shares[index] = Share::Server;
        }
    }
    shares
}

impl Block {
    pub fn len(&self) -> usize {
        self.calls.function.len()
    }

    /// `untraced` gets the index of each request that has such time.
    pub fn add(&mut self, flow: &Flow, catalog: &Catalog, mut untraced: impl FnMut(usize, Nanos)) {
        let span = view::flow::span(flow, catalog);
        self.add_rows(flow, span, catalog);
        let lines = Lines::new(flow, catalog, span, Folding::Openable);
        let mut in_children = vec![Nanos::ZERO; flow.calls.len()];
        for call in flow.calls.iter().filter(|call| !call.is_async) {
            let Some(parent) = call.parent_index() else { continue };
            in_children[parent] += call.inclusive;
        }
        let mut cursors: Vec<Time> = flow.calls.iter().map(|call| call.start).collect();
        let shares = shares_of(flow, catalog);
        let difference = |one: u64, other: u64| one.wrapping_sub(other).cast_signed();
        for (index, call) in flow.calls.iter().enumerate() {
            let (parent, end) = (call.parent_index(), call.finish_time());
            let from =
                parent.map_or(Time(0), |parent| std::mem::replace(&mut cursors[parent], end));
            let columns = &mut self.calls;
            columns.function.push(call.function.index());
            columns.parent.push(parent.map_or(0, |parent| index - parent));
            columns.gap.push(difference(call.start.0, from.0));
            columns.inclusive.push(call.inclusive);
            let left = call.inclusive - in_children[index];
            columns.rest.push(difference(call.exclusive.0, left.0));
            columns.count.push(call.count);
            let number = lines.line_of[index];
            let line = &lines.all[number];
            columns.line.push(if line.call == Some(index) { 0 } else { number });
            line.untraced
                .filter(|_| line.call == Some(index))
                .into_iter()
                .for_each(|time| untraced(index, time));
            let traits = traits(call, shares[index], line, catalog);
            let like = self.known.entry(traits).or_insert_with_key(|traits| {
                columns.traits.push(json!(traits));
                columns.traits.len() - 1
            });
            columns.like.push(*like);
        }
    }

    fn add_rows(&mut self, flow: &Flow, span: Nanos, catalog: &Catalog) {
        let (block, first) = (self.number, self.len());
        let trigger = flow.trigger().map(|it| it.with_element());
        let row = |index: usize, split: Split| {
            let (call, operation) = (&flow.calls[index], flow.calls[index].operation());
            let name = text::call_name(call, catalog).text;
            Row {
                id: call.id,
                flow: flow.id,
                origin: operation.and_then(|it| it.origin.clone()),
                route: call.http().map(|it| it.method_and_route()).filter(|route| *route != name),
                name,
                trigger: trigger.clone(),
                process: call.process.0,
                status: operation.and_then(|it| it.status),
                failed: call.end == End::Throw,
                caller: flow.caller_of(call, catalog).map(FunctionKey::index),
                start: call.start,
                total: call.inclusive,
                split: Share::ALL.map(|share| split[share]),
                place: [block, first, flow.calls.len(), index],
            }
        };
        let requests = split::of_requests(flow, catalog);
        self.requests.extend(requests.iter().map(|request| row(request.index, request.split)));
        let own = flow.calls.iter().position(|call| call.stage == Stage::Final);
        if let Some(index) = own.filter(|_| requests.is_empty()) {
            self.flows.push(Row { total: span, ..row(index, split::of_flow(flow, catalog)) });
        }
    }
}
