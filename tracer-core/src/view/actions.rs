//! A row for each thing that a page's user did.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{
    View, json,
    row::{name, number},
    screen::Screen,
};
use crate::{
    analyse::split::{self, Page, Share, Split},
    model::{
        catalog::Catalog,
        event::Role,
        flow::{Call, Flow},
        function::{ANONYMOUS, Kind},
        time::{Nanos, Time},
    },
};

/// How the names of the events start that a user sets off.
const BY_USER: &[&str] = &[
    "auxclick",
    "beforeinput",
    "change",
    "click",
    "contextmenu",
    "dblclick",
    "drop",
    "input",
    "key",
    "mousedown",
    "mouseup",
    "navigation",
    "pointerdown",
    "pointerup",
    "popstate",
    "submit",
    "touchend",
    "touchstart",
];

#[derive(Default, Serialize)]
pub struct Row {
    flow: u64,
    start_ns: Time,
    trigger: String,
    element: Option<String>,
    test: Option<String>,
    handler: Option<String>,
    total_ns: Nanos,
    split: Split,
    /// These two are parts of the client's time.
    paint_ns: Nanos,
    queue_ns: Nanos,
    requests: u64,
    queries: u64,
}

/// By flow, as one may come in parts.
#[derive(Default)]
pub struct Actions(BTreeMap<u64, Row>);

/// The first function that ran for it, or what that one only passes the event on to.
fn handler(flow: &Flow, catalog: &Catalog) -> Option<String> {
    let is_function = |call: &Call| catalog[call.function].kind == Kind::Js;
    let name_at = |at: usize| &catalog[flow.calls[at].function].name;
    let first = flow.calls.iter().position(|call| is_function(call) && call.trigger.is_some())?;
    let is_glue = name_at(first) == ANONYMOUS || name_at(first).ends_with("listener");
    let is_callee = |call: &Call| call.parent_index() == Some(first) && is_function(call);
    Some(
        name_at(flow.calls.iter().position(is_callee).filter(|_| is_glue).unwrap_or(first)).clone(),
    )
}

impl Row {
    fn of(flow: &Flow, catalog: &Catalog) -> Option<Self> {
        let (trigger, first) = (flow.trigger()?, flow.calls.first()?);
        let is_action = catalog.role_of(first.process) == Role::Browser
            && BY_USER.iter().any(|start| trigger.name.starts_with(start));
        is_action.then(|| Self {
            flow: flow.id,
            start_ns: flow.calls.iter().map(|call| call.start).fold(first.start, Time::min),
            trigger: trigger.name.clone(),
            element: trigger.element.clone(),
            test: trigger.test.clone(),
            handler: match first.http() {
                Some(_) => Some(first.name(catalog).into()),
                None => handler(flow, catalog),
            },
            ..Self::default()
        })
    }

    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        let page = Page::of(flow, catalog);
        self.split += split::of_flow(flow, catalog);
        self.paint_ns += page.paint;
        self.queue_ns += page.queue;
        for call in flow.calls.iter().filter(|call| call.is_counted()) {
            match catalog[call.function].kind {
                Kind::Measure => continue,
                Kind::Http if !flow.is_within_served_request(call) => self.requests += 1,
                _ if catalog[call.function].is_query() => {
                    self.queries = self.queries.saturating_add(call.count)
                }
                _ => {}
            }
            self.total_ns = self.total_ns.max(call.finish_time() - self.start_ns);
        }
    }
}

impl Actions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rows(&self) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.0.values().collect();
        rows.sort_by_key(|row| row.start_ns);
        rows
    }
}

impl View for Actions {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        if !self.0.contains_key(&flow.id) {
            self.0.extend(Row::of(flow, catalog).map(|row| (flow.id, row)));
        }
        self.0.entry(flow.id).and_modify(|row| row.add(flow, catalog));
    }

    fn draw(&mut self, screen: &mut Screen, _: &Catalog) -> io::Result<()> {
        let mut header = vec![
            "FLOW", "START", "TOTAL", "BROWSER", "PAINT", "NETWORK", "SERVER", "REQUESTS",
            "QUERIES", "TRIGGER", "HANDLER",
        ];
        let has_tests = self.0.values().any(|row| row.test.is_some());
        header.extend(has_tests.then_some("TEST"));
        let cells = |row: &Row| {
            let network = row.split[Share::Network] + row.split[Share::Unlinked];
            let server = row.split.total() - row.split[Share::Client] - network;
            let browser = row.split[Share::Client] - row.paint_ns;
            let time = |time| if time == Nanos::ZERO { number("-") } else { number(time) };
            let trigger = format!("{} {}", row.trigger, row.element.as_deref().unwrap_or_default());
            let mut cells = vec![number(row.flow), number(Nanos(row.start_ns.0))];
            cells.extend([row.total_ns, browser, row.paint_ns, network, server].map(time));
            cells.extend([number(row.requests), number(row.queries), name(trigger.trim_end())]);
            let texts = [&row.handler, &row.test].into_iter().take(1 + usize::from(has_tests));
            cells.extend(texts.map(|text| name(text.as_deref().unwrap_or("-"))));
            cells
        };
        screen.table(&header, self.rows().into_iter().map(cells))
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        json::write_rows(out, "actions", &self.rows(), catalog)
    }
}
