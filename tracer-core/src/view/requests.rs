//! A row for each request, written as it comes, and then where the time went for each URL.

use std::io::{self, Write};

use serde::Serialize;

use super::{json, text, urls::Urls};
use crate::{
    analyse::split::{self, Request, Split},
    model::{
        catalog::Catalog,
        event::End,
        flow::Flow,
        link::Link,
        text::printable,
        time::{Nanos, Time},
    },
};

#[derive(Serialize)]
struct Row<'a> {
    id: u64,
    flow: u64,
    method: &'a str,
    url: &'a str,
    origin: Option<&'a str>,
    status: Option<u16>,
    caller: Option<&'a str>,
    start_ns: Time,
    total_ns: Nanos,
    server_ns: Option<Nanos>,
    network_ns: Option<Nanos>,
    link: Option<Link>,
    cached: bool,
    end: End,
    split: Split,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Wide,
    /// The caller comes last, to leave room for the URL.
    Narrow,
    Json,
}

impl Layout {
    pub fn for_width(columns: Option<usize>) -> Self {
        if columns.is_some_and(|columns| columns < 120) { Self::Narrow } else { Self::Wide }
    }
}

pub struct Table {
    layout: Layout,
    pub rows: u64,
    urls: Urls,
}

impl Table {
    pub fn begin(out: &mut impl Write, layout: Layout) -> io::Result<Self> {
        if layout == Layout::Json {
            write!(out, "{{\"requests\": [")?;
        } else {
            write_cells(
                out,
                layout,
                ["ID", "TOTAL", "SERVER", "NETWORK", "STATUS", "CALLER", "METHOD", "URL"],
            )?;
        }
        Ok(Self { layout, rows: 0, urls: Urls::default() })
    }

    pub fn add(&mut self, out: &mut impl Write, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        for request in split::of_requests(flow, catalog) {
            self.urls.add(&request);
            let row = row(&request, flow, catalog);
            if self.layout == Layout::Json {
                out.write_all(if self.rows == 0 { b"\n" } else { b",\n" })?;
                json::write_json(out, &row)?;
            } else {
                let time = |time: Option<Nanos>| time.map_or("-".into(), |time| time.to_string());
                let status = row.status.map(|status| status.to_string());
                let unanswered = if row.end == End::Throw { "failed" } else { "-" };
                write_cells(
                    out,
                    self.layout,
                    [
                        &row.id.to_string(),
                        &time(Some(row.total_ns)),
                        &if row.cached { "cached".into() } else { time(row.server_ns) },
                        &time(row.network_ns),
                        status.as_deref().unwrap_or(unanswered),
                        row.caller.unwrap_or("-"),
                        row.method,
                        row.url,
                    ],
                )?;
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub fn finish(&self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        if self.layout != Layout::Json {
            return self.urls.write(out, catalog);
        }
        out.write_all(b"\n], \"urls\": ")?;
        json::write_json(out, &self.urls.rows(catalog))?;
        writeln!(out, ", \"lost_events\": {}}}", catalog.lost_events)
    }
}

fn write_cells(out: &mut impl Write, layout: Layout, cells: [&str; 8]) -> io::Result<()> {
    let [id, total, server, network, status, caller, method, url] = cells.map(printable);
    if layout == Layout::Narrow {
        let request = format!("{method} {url}");
        return writeln!(
            out,
            "{id:>7} {total:>9} {server:>9} {network:>9} {status:<6} {request:<20}  {caller}"
        );
    }
    writeln!(
        out,
        "{id:>8}  {total:>9}  {server:>9}  {network:>9}  {status:<6}  {caller:<20}  {method:<6}  {url}"
    )
}

fn row<'a>(request: &Request<'a>, flow: &Flow, catalog: &'a Catalog) -> Row<'a> {
    let &Request { call, http, split, .. } = request;
    Row {
        id: call.id,
        flow: flow.id,
        method: &http.method,
        url: &http.target,
        origin: http.origin.as_deref(),
        status: http.status,
        caller: flow.caller_of(call, catalog).map(|caller| text::short_name(&catalog[caller])),
        start_ns: call.start,
        total_ns: call.inclusive,
        server_ns: http.server,
        network_ns: http.link.map(|_| call.exclusive),
        link: http.link,
        cached: http.cached,
        end: call.end,
        split,
    }
}
