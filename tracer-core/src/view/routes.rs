//! A row for each method and route.

use std::io::{self, Write};

use serde::Serialize;

use super::{
    View, json,
    requests::Shares,
    row::{name, number},
    screen::Screen,
};
use crate::{
    analyse::{
        routes::{Route, Routes},
        split::Split,
    },
    model::{catalog::Catalog, flow::Flow, time::Nanos},
};

#[derive(Serialize)]
pub struct Row<'a> {
    route: &'a str,
    count: u64,
    total_ns: Nanos,
    p50_ns: Nanos,
    p99_ns: Nanos,
    errors: u64,
    /// These two are the means of a request.
    queries: Option<f64>,
    requests: Option<f64>,
    split: Split,
}

/// The one that took longest in all comes first.
pub fn rows<'a>(routes: &'a Routes) -> Vec<Row<'a>> {
    let row = |(route, sum): (&'a String, &Route)| Row {
        route,
        count: sum.requests,
        total_ns: sum.total,
        p50_ns: sum.times.percentile(50).unwrap_or_default(),
        p99_ns: sum.times.p99().unwrap_or_default(),
        errors: sum.errors,
        queries: sum.made[0].mean(),
        requests: sum.made[1].mean(),
        split: sum.split,
    };
    let mut rows: Vec<Row> = routes.all.iter().map(row).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
    rows
}

impl View for Routes {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        Routes::add(self, flow, catalog);
    }

    fn draw(&mut self, screen: &mut Screen, _: &Catalog) -> io::Result<()> {
        let rows = rows(self);
        let shares = Shares::of(rows.iter().map(|row| &row.split));
        let mut header = vec!["COUNT", "P50", "P99", "ERRORS", "QUERIES", "REQUESTS"];
        header.extend(shares.titles().chain(["ROUTE"]));
        let mean = |mean: Option<f64>| number(mean.map_or("-".into(), |it| format!("{it:.1}")));
        let cells = |row: &Row| {
            let mut cells = vec![number(row.count), number(row.p50_ns), number(row.p99_ns)];
            cells.extend([number(row.errors), mean(row.queries), mean(row.requests)]);
            cells.extend(shares.cells(row.split).chain([name(row.route)]));
            cells
        };
        screen.table(&header, rows.iter().map(cells))
    }

    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        json::write_rows(out, "routes", &rows(self), catalog)
    }
}
