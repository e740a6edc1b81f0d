//! A row for each request, written as it comes, and then where the time went for each URL.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    json,
    row::{Cell, name, number, word},
    screen::Screen,
};
use crate::{
    analyse::{
        split::{self, Request, Share, Split},
        totals::Times,
    },
    model::{
        catalog::Catalog,
        event::End,
        flow::Flow,
        function::FunctionKey,
        link::Link,
        time::{Nanos, Time},
    },
};

#[derive(Serialize)]
struct Row<'a> {
    id: u64,
    flow: u64,
    method: &'a str,
    url: &'a str,
    route: String,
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

/// On a screen narrower than this the caller comes last, to leave room for the URL.
const WIDE: usize = 120;

pub struct Table {
    as_json: bool,
    pub rows: u64,
    urls: Urls,
}

impl Table {
    pub fn begin(screen: &mut Screen, as_json: bool) -> io::Result<Self> {
        let header = ["ID", "TOTAL", "SERVER", "NETWORK", "STATUS", "CALLER", "METHOD", "URL"];
        match as_json {
            true => write!(screen.out, "{{\"requests\": [")?,
            false => draw_row(screen, header)?,
        }
        Ok(Self { as_json, rows: 0, urls: Urls::default() })
    }

    pub fn add(&mut self, screen: &mut Screen, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        for request in split::of_requests(flow, catalog) {
            self.urls.add(&request);
            self.rows += 1;
            let row = row(&request, flow, catalog);
            if self.as_json {
                screen.out.write_all(if self.rows == 1 { b"\n" } else { b",\n" })?;
                json::write_json(&mut screen.out, &row)?;
                continue;
            }
            let time = |time: Option<Nanos>| time.map_or("-".into(), |time| time.to_string());
            let (id, total) = (row.id.to_string(), row.total_ns.to_string());
            let server = if row.cached { "cached".into() } else { time(row.server_ns) };
            let unanswered = if row.end == End::Throw { "failed" } else { "-" };
            let status = row.status.map_or(unanswered.into(), |status| status.to_string());
            let (network, caller) = (time(row.network_ns), row.caller.unwrap_or("-"));
            let Row { method, url, .. } = row;
            draw_row(screen, [&id, &total, &server, &network, &status, caller, method, url])?;
        }
        Ok(())
    }

    pub fn finish(&self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        if !self.as_json {
            return self.urls.draw(screen, catalog);
        }
        screen.out.write_all(b"\n], \"urls\": ")?;
        json::write_json(&mut screen.out, &self.urls.rows(catalog))?;
        writeln!(screen.out, ", \"lost_events\": {}}}", catalog.lost_events)
    }
}

fn draw_row(screen: &mut Screen, texts: [&str; 8]) -> io::Result<()> {
    let [id, total, server, network, status, caller, method, url] = texts;
    let is_narrow = screen.format.width.is_some_and(|width| width < WIDE);
    let mut row = vec![number(id).width(if is_narrow { 7 } else { 8 })];
    row.extend([total, server, network].map(|time| number(time).width(9)));
    row.push(word(status).width(6));
    if is_narrow {
        row.push(name(format!("{method} {url}")).width(20));
        return screen.row(row.into_iter().map(|cell| cell.gap(1)).chain([name(caller)]));
    }
    row.extend([name(caller).width(20), word(method).width(6), name(url)]);
    screen.row(row)
}

fn row<'a>(request: &Request<'a>, flow: &Flow, catalog: &'a Catalog) -> Row<'a> {
    let &Request { call, http, split, .. } = request;
    Row {
        id: call.id,
        flow: flow.id,
        method: &http.method,
        url: &http.target,
        route: http.route().into(),
        origin: http.origin.as_deref(),
        status: http.status,
        caller: flow.caller_of(call, catalog).map(|caller| catalog[caller].short_name()),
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

#[derive(Default)]
struct Sum {
    requests: u64,
    total: Nanos,
    times: Times,
    split: Split,
}

#[derive(Serialize)]
struct UrlRow<'a> {
    name: &'a str,
    requests: u64,
    total_ns: Nanos,
    mean_ns: Nanos,
    p99_ns: Nanos,
    split: Split,
}

/// Where the time of requests went, for each method and path.
#[derive(Default)]
struct Urls(FxHashMap<FunctionKey, Sum>);

impl Urls {
    fn add(&mut self, Request { call, split, .. }: &Request) {
        let sum = self.0.entry(call.function).or_default();
        sum.requests += 1;
        sum.total += call.inclusive;
        sum.times.add(call.inclusive);
        sum.split += *split;
    }

    /// The one that took longest in all comes first.
    fn rows<'a>(&self, catalog: &'a Catalog) -> Vec<UrlRow<'a>> {
        let row = |(&key, sum): (&FunctionKey, &Sum)| UrlRow {
            name: &catalog[key].name,
            requests: sum.requests,
            total_ns: sum.total,
            mean_ns: sum.total.share(1, sum.requests),
            p99_ns: sum.times.p99().unwrap_or_default(),
            split: sum.split,
        };
        let mut rows: Vec<UrlRow> = self.0.iter().map(row).collect();
        rows.sort_by_key(|row| (std::cmp::Reverse(row.total_ns), row.name));
        rows
    }

    fn draw(&self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()> {
        let rows = self.rows(catalog);
        if rows.is_empty() {
            return Ok(());
        }
        let shares = Shares::of(rows.iter().map(|row| &row.split));
        let mut header = vec!["COUNT", "MEAN", "P99"];
        header.extend(shares.titles().chain(["URL"]));
        let cells = |UrlRow { name: url, requests, mean_ns, p99_ns, split, .. }| {
            let figures = [number(requests), number(mean_ns), number(p99_ns)].into_iter();
            figures.chain(shares.cells(split)).chain([name(url)]).collect()
        };
        screen.blank()?;
        screen.prose("Where the time went")?;
        screen.table(&header, rows.into_iter().map(cells))
    }
}

/// The columns for where the time went: one for each share that some row has.
pub(super) struct Shares(Vec<(Share, String)>);

impl Shares {
    pub fn of<'a>(splits: impl Iterator<Item = &'a Split> + Clone) -> Self {
        let has_time = |share: &Share| splits.clone().any(|split| split[*share] > Nanos::ZERO);
        let shares = Share::ALL.into_iter().filter(has_time);
        Self(shares.map(|share| (share, share.name().to_uppercase())).collect())
    }

    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, title)| title.as_str())
    }

    pub fn cells(&self, split: Split) -> impl Iterator<Item = Cell> {
        self.0.iter().map(move |&(share, _)| match split[share].0 as f64 {
            0.0 => number("-"),
            time => number(format!("{:.0}%", 100.0 * time / split.total().0 as f64)),
        })
    }
}
