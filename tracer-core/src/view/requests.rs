//! A row for each request, written as it comes.

use std::io::{self, Write};

use serde::Serialize;

use super::text::{self, printable};
use crate::{
    catalog::Catalog,
    event::{End, Kind},
    flow::{Call, Flow, Http},
    link::Link,
    time::{Nanos, Time},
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
}

pub struct Table {
    as_json: bool,
    pub rows: u64,
}

impl Table {
    pub fn begin(out: &mut impl Write, as_json: bool) -> io::Result<Self> {
        if as_json {
            write!(out, "{{\"requests\": [")?;
        } else {
            write_cells(
                out,
                ["ID", "TOTAL", "SERVER", "NETWORK", "STATUS", "CALLER", "METHOD", "URL"],
            )?;
        }
        Ok(Self { as_json, rows: 0 })
    }

    pub fn add(&mut self, out: &mut impl Write, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        let counted = flow.calls.iter().filter(|call| call.is_counted());
        for (call, http) in counted.filter_map(|call| Some((call, call.http()?))) {
            let row = row(call, http, flow, catalog);
            if self.as_json {
                out.write_all(if self.rows == 0 { b"\n" } else { b",\n" })?;
                text::write_json(out, &row)?;
            } else {
                let time = |time: Option<Nanos>| time.map_or("-".into(), |time| time.to_string());
                let status = row.status.map(|status| status.to_string());
                let unanswered = if row.end == End::Throw { "failed" } else { "-" };
                write_cells(
                    out,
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
        match self.as_json {
            true => writeln!(out, "\n], \"lost_events\": {}}}", catalog.lost_events),
            false => Ok(()),
        }
    }
}

fn write_cells(out: &mut impl Write, cells: [&str; 8]) -> io::Result<()> {
    let [id, total, server, network, status, caller, method, url] = cells.map(printable);
    writeln!(
        out,
        "{id:>8}  {total:>9}  {server:>9}  {network:>9}  {status:<6}  {caller:<20}  {method:<6}  {url}"
    )
}

fn row<'a>(call: &Call, http: &'a Http, flow: &Flow, catalog: &'a Catalog) -> Row<'a> {
    let parent = |call: &Call| call.parent_index().map(|parent| &flow.calls[parent]);
    let caller = std::iter::successors(parent(call), |call| parent(call))
        .find(|call| !matches!(catalog[call.function].kind, Kind::Http | Kind::Native));
    Row {
        id: call.id,
        flow: flow.id,
        method: &http.method,
        url: &http.target,
        origin: http.origin.as_deref(),
        status: http.status,
        caller: caller.map(|caller| text::short_name(&catalog[caller.function])),
        start_ns: call.start,
        total_ns: call.inclusive,
        server_ns: http.server,
        network_ns: http.link.map(|_| call.exclusive),
        link: http.link,
        cached: http.cached,
        end: call.end,
    }
}
