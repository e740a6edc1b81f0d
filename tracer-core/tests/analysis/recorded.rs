//! Every view and export, on a recording of the demo: two requests to Tomcat, one of them from Node.

use std::{io::Read, path::Path};

use flate2::read::GzDecoder;
use insta::assert_snapshot;
use serde_json::{Value, json};
use tracer_core::{
    export::{ByPath, chrome, firefox, folded, html, json, otlp, pprof, speedscope},
    model::time::Nanos,
    view::{
        self, View,
        functions::{Listing, Order},
        graph::Graph,
        hist::Histograms,
        info::Info,
        report::Report,
        screen::{Format, Screen},
        stat::Stat,
    },
};

use crate::script::*;

fn recorded() -> Outcome {
    Outcome::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/version-1.ajt"))
}

/// Returns the view's JSON.
fn show(mut view: impl View, screen: &mut Screen) -> std::io::Result<Value> {
    let (Outcome { flows, catalog }, mut json) = (recorded(), Vec::new());
    flows.iter().for_each(|flow| view.add(flow, &catalog));
    view.draw(screen, &catalog)?;
    view.write_json(&mut json, &catalog)?;
    Ok(serde_json::from_slice(&json)?)
}

fn sum<'a>(numbers: impl Iterator<Item = &'a Value>) -> u64 {
    numbers.map(|number| number.as_u64().unwrap()).sum()
}

fn column<'a>(rows: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    rows.as_array().unwrap().iter().map(move |row| &row[field])
}

fn overview(screen: &mut Screen) -> std::io::Result<()> {
    let Outcome { flows, catalog } = recorded();
    flows.iter().try_for_each(|flow| view::flow::draw(screen, flow, &catalog, false))?;
    let mut requests = view::requests::Table::begin(screen, false)?;
    flows.iter().try_for_each(|flow| requests.add(screen, flow, &catalog))?;
    requests.finish(screen, &catalog)?;
    assert_eq!(sum(column(&show(Report::default(), screen)?["functions"], "calls")), 529);
    assert_eq!(show(Info::default(), screen)?["counts"]["calls"], 529);
    let stat = show(Stat::new(Nanos::seconds(1)), screen)?;
    assert_eq!(sum(column(&stat["intervals"], "requests")), 2);
    Ok(())
}

#[test]
fn the_views_for_a_pipe() {
    assert_snapshot!(drawn(overview));
}

#[test]
fn the_views_in_a_narrow_terminal() {
    let mut out = Vec::new();
    overview(&mut Format { width: Some(76), has_colour: false }.screen(&mut out)).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.lines().all(|line| line.chars().count() <= 76), "{text}");
    assert_snapshot!(text);
}

#[test]
fn the_long_views_begin_so() {
    let outcome = recorded();
    let Outcome { flows, catalog } = &outcome;
    let (totals, older) = (outcome.totals(), user_check().finish());
    let (old_totals, order) = (older.totals(), Order::Inclusive);
    let old = Listing::new(&old_totals, &older.catalog, order);
    let new = Listing::new(&totals, catalog, order);
    let texts = [
        drawn(|screen| view::flow::draw(screen, &flows[0], catalog, true)),
        drawn(|screen| view::arrows::draw(screen, &flows[0], catalog)),
        drawn(|screen| show(Graph::new(order), screen).map(drop)),
        drawn(|screen| show(Histograms::new(order), screen).map(drop)),
        drawn(|screen| view::diff::draw(screen, &old, &new)),
    ];
    assert_eq!(texts[0].lines().count(), flows[0].calls.len() + 5);
    let start = |text: String| text.split_inclusive('\n').take(9).collect::<String>();
    assert_snapshot!(texts.map(start).join("…\n\n"));
}

/// The bytes of an export, which is made by an expression of `$out`.
macro_rules! exported {
    ($out:ident => $exporter:expr) => {{
        let mut bytes = Vec::new();
        let $out = &mut bytes;
        recorded().export($exporter);
        bytes
    }};
}

fn parsed(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[test]
fn every_export_of_calls_has_each_call_once() {
    let calls: usize = recorded().flows.iter().map(|flow| flow.calls.len()).sum();
    let json = parsed(&exported!(out => json::Writer::new(out)));
    assert_eq!(column(&json["calls"], "id").count(), calls);
    let chrome = parsed(&exported!(out => chrome::Writer::new(out)));
    assert_eq!(column(&chrome["traceEvents"], "ph").filter(|ph| *ph == "X").count(), calls);
    // The linked request has a span for its server's side too.
    assert_eq!(spans(&exported!(out => otlp::Writer::new(out))).len(), calls + 1);
}

#[test]
fn every_profile_has_all_of_the_time() {
    #[derive(prost::Message)]
    struct Profile {
        #[prost(message, repeated, tag = "2")]
        samples: Vec<Sample>,
    }
    #[derive(prost::Message)]
    struct Sample {
        #[prost(uint64, repeated, tag = "2")]
        calls_and_time: Vec<u64>,
    }

    let time = recorded().totals().exclusive().0;
    let stacks = String::from_utf8(exported!(out => ByPath::new(out, folded::write))).unwrap();
    let weight = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
    assert_eq!(stacks.lines().map(weight).sum::<u64>(), time);
    assert!(stacks.contains("validateUserId validate.js:10;GET /validate;com.example."));

    let pprof = gunzip(&exported!(out => ByPath::new(out, pprof::write)));
    let Profile { samples } = prost::Message::decode(&*pprof).unwrap();
    let total = |at: usize| samples.iter().map(|it| it.calls_and_time[at]).sum::<u64>();
    assert_eq!([0, 1].map(total), [529, time]);

    let speedscope = parsed(&exported!(out => speedscope::Writer::new(out)));
    assert_eq!(speedscope["profiles"][0]["endValue"], time);

    let firefox = parsed(&exported!(out => firefox::Writer::new(out)));
    let weights = firefox["threads"][0]["samples"]["weight"].as_array().unwrap();
    let millis: f64 = weights.iter().map(|weight| weight.as_f64().unwrap()).sum();
    assert_eq!((millis * 1e6).round() as u64, time);
}

/// The first block of this kind in an HTML report.
pub fn block(page: &[u8], kind: &str) -> Value {
    let page = std::str::from_utf8(page).unwrap();
    let (_, rest) = page.split_once(&format!("data-kind=\"{kind}\">")).unwrap();
    let base64 = rest.split_once('<').unwrap().0;
    parsed(&gunzip(&data_encoding::BASE64.decode(base64.as_bytes()).unwrap()))
}

/// All the spans of an OTLP export.
pub fn spans(export: &[u8]) -> Vec<Value> {
    let batches = serde_json::Deserializer::from_slice(export).into_iter::<Value>();
    let within = |parent: Value, field: &str| parent[field].as_array().unwrap().clone();
    let resources = batches.flat_map(|batch| within(batch.unwrap(), "resourceSpans"));
    resources.flat_map(|it| within(it, "scopeSpans")).flat_map(|it| within(it, "spans")).collect()
}

#[test]
fn the_html_report_is_folded_as_the_terminal_is() {
    let page = exported!(out => html::Writer::new(out, Default::default()));
    let (summary, calls) = (block(&page, "summary"), block(&page, "calls"));
    assert_eq!(sum(calls["count"].as_array().unwrap().iter()), 529);
    assert_eq!(column(&block(&page, "requests"), "status").collect::<Vec<_>>(), [200, 200]);

    // Each line's name and count of calls, as the page finds them in the first flow.
    let mut lines: Vec<(&Value, u64)> = Vec::new();
    for at in 0..recorded().flows[0].calls.len() {
        let number = |column: &str| calls[column][at].as_u64().unwrap();
        let label = &summary["functions"][number("function") as usize]["label"];
        match number("line") {
            0 => lines.push((&label[0]["text"], number("count"))),
            line => lines[line as usize - 1].1 += number("count"),
        }
    }
    let futexes = lines.iter().filter(|line| line.0 == "futex").map(|line| line.1);
    let mut futexes: Vec<u64> = futexes.collect();
    futexes.sort_unstable();
    assert_eq!(futexes, [4, 7, 10]);
    let request = column(&calls["traits"], "http").find(|http| !http.is_null()).unwrap();
    assert_eq!(Nanos(request["untraced"].as_u64().unwrap()).to_string(), "24.52 ms");
    let minor = calls["traits"].as_array().unwrap().iter().filter(|it| it["isMinor"] == true);
    let opened = json!({ "text": "openat(users.txt)", "meaning": "name" });
    assert!(minor.map(|it| &it["label"][0]).any(|name| *name == opened));
}
