//! Findings, in a few lines each: the cause, the place, the cure and the next command.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    View, json,
    row::{Style, name, word},
    screen::Screen,
    text,
};
use crate::{
    analyse::findings::{Cause, Evidence, Findings, Scope},
    model::{catalog::Catalog, flow::Flow, function::Function, text::counted, time::Nanos},
};

#[derive(Serialize)]
struct Place<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct Row<'a> {
    kind: Cause,
    route: Option<&'a str>,
    subject: &'a str,
    #[serde(rename = "where")]
    place: Option<Place<'a>>,
    flows: u64,
    count: u64,
    time_ns: Nanos,
    example: u64,
    advice: &'static str,
    #[serde(skip)]
    rest: (&'a Scope, &'a Evidence, Option<&'a Function>),
}

pub struct Why {
    findings: Findings,
    /// The traces, as a command would name them.
    files: String,
}

fn title_and_advice(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::RepeatedQuery => {
            ("N+1 query", "Do it for all rows in one statement, or in a batch.")
        }
        Cause::RepeatedRequest => ("N+1 request", "Ask for all of them in one request."),
        Cause::SerialRequests => {
            ("Serial requests", "Send at once those that need no other's reply.")
        }
        Cause::SlowQuery => ("Slow query", "Read its plan, and add an index or fetch fewer rows."),
    }
}

impl Row<'_> {
    fn head(&self) -> String {
        let (scope, it, _) = self.rest;
        let is_query = matches!(self.kind, Cause::RepeatedQuery | Cause::SlowQuery);
        let (one, many) =
            if is_query { ("statement", "statements") } else { ("request", "requests") };
        let mut head = title_and_advice(self.kind).0.to_owned();
        head.extend(self.route.map(|route| format!(" in {route}")));
        head += &format!(
            ": {}, {}",
            counted(it.count / it.flows, one, many),
            it.time.share(1, it.flows)
        );
        if self.kind == Cause::SerialRequests {
            head += &format!(" for {} at once", it.at_once.share(1, it.flows));
        }
        let (share, requests) =
            (it.time.min(it.whole), counted(scope.requests, "request", "requests"));
        head + &match self.route {
            Some(_) => format!(
                ", {} of its time ({} of {requests})",
                text::percent(share, it.whole),
                it.flows
            ),
            None => format!(" (in {})", counted(it.flows, "flow", "flows")),
        }
    }
}

impl Why {
    pub fn new(files: String) -> Self {
        Self { findings: Findings::default(), files }
    }

    /// The one with the most time comes first.
    fn rows<'a>(&'a self, catalog: &'a Catalog) -> Vec<Row<'a>> {
        let routes = self.findings.routes.iter().map(|(route, scope)| (Some(&**route), scope));
        let mut rows = Vec::new();
        for (route, scope) in routes.chain([(None, &self.findings.outside)]) {
            for ((kind, (subject, caller)), it) in &scope.found {
                let function = caller.map(|key| &catalog[key]);
                let place = |it: &'a Function| Place {
                    name: &it.name,
                    file: it.file.as_deref(),
                    line: it.line,
                };
                rows.extend(scope.is_lasting(*kind, it).then(|| Row {
                    kind: *kind,
                    route,
                    subject: subject.name(catalog),
                    place: function.map(place),
                    flows: it.flows,
                    count: it.count,
                    time_ns: it.time,
                    example: it.example.1,
                    advice: title_and_advice(*kind).1,
                    rest: (scope, it, function),
                }));
            }
        }
        rows.sort_by_key(|row| (std::cmp::Reverse(row.time_ns), row.route, row.subject));
        rows
    }
}

impl View for Why {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        self.findings.add(flow, catalog);
    }

    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let rows = self.rows(catalog);
        for (at, row) in rows.iter().enumerate() {
            screen.prose(format!("{}. {}", at + 1, row.head()))?;
            let mut cells = vec![word(" "), name(row.subject).gap(2)];
            if let Some(function) = row.rest.2 {
                cells.push(word(format!("from {}", text::short_name(function))).gap(3));
                let place = function.file.as_deref().map(|file| text::place(file, function.line));
                cells.extend(place.map(|place| word(place).gap(2).style(Style::Faint)));
            }
            screen.row(cells)?;
            let next = format!("ajaxtrace flow --flow {} {}", row.example, self.files);
            screen.prose(format!("   {} See: {next}", row.advice))?;
            screen.blank()?;
        }
        if rows.is_empty() {
            screen.prose(
                "No query or request is repeated, no query is slow, and no requests are serial.",
            )?;
        }
        screen.prose(
            "Waits, exceptions and slow functions are not looked for: see `ajaxtrace report`.",
        )
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        json::write_rows(out, "findings", &self.rows(catalog), catalog)
    }
}
