//! The report, the views and the exports, on real recordings of a Node client and Tomcat.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{
    fixtures, paths,
    server::{Container, Server},
    tracer::{jvm, live},
};

use super::{Row, Samples, ajaxtrace};
use crate::shell;

const REQUESTS: u64 = 10_000;
const CALLS_A_REQUEST: u64 = 100;
/// By then the capped memory of delivered calls, which late callbacks need, has filled.
const STEADY: u64 = 30_000;
const SLACK_MB: u64 = 5;

/// Every call is timed, so each is an entry of its own.
pub fn record(requests: u64, flags: &[&str], file: &Path) -> Result<u64> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let mut command = ajaxtrace();
    command.args(["record", &jvm(&server.program), "--mute=off", "--buffer-size=256M", "-o"]);
    command
        .arg(file)
        .args(flags)
        .arg("--")
        .arg(fixtures::node(24))
        .arg(paths::app("node/client.js"));
    let mut tracer = live(&mut command)?;
    tracer.expect("ready")?;
    // Beneath these, the client and the servlet spell each request's number in some 45 calls.
    let url = format!("{}/many?n={}", server.origin(), CALLS_A_REQUEST - 40);
    for _ in 0..requests / 1000 {
        tracer.ask(&format!("run keptAlive {url} 1000 1"))?;
    }
    tracer.close_stdin();
    ensure!(tracer.wait()?.success(), "{}", tracer.stderr.text());
    let info: Value =
        serde_json::from_str(&shell::output(ajaxtrace().args(["info", "--json"]).arg(file))?)?;
    let calls = info["counts"]["calls"].as_u64().unwrap_or(0);
    let is_whole = info["lost_events"] == 0 && info["counts"]["linked_requests"] == requests;
    ensure!(is_whole && calls >= CALLS_A_REQUEST * requests, "inexact: {info}");
    Ok(calls)
}

pub fn html() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let [recording, report] = ["t.ajt", "t.html"].map(|name| folder.path().join(name));
    let calls = record(REQUESTS, &[], &recording)?;
    shell::run(ajaxtrace().args(["export", "--format=html", "-o"]).args([&report, &recording]))?;
    let megabytes = fs::metadata(&report)?.len() as f64 / 1e6;

    let mut millis = Samples::new("ms");
    let script = paths::root().join("tests/consumers/opening.mjs");
    for _ in 0..5 {
        millis.add(
            shell::output(Command::new(fixtures::node(24)).args([&script, &report]))?.parse()?,
        );
    }
    let size = format!("The HTML report of {REQUESTS} requests and {calls} calls");
    Ok(vec![
        Row::new(size, format!("{megabytes:.1} MB")).against("≤ 15 MB", megabytes <= 15.0),
        Row::new("From opening it in Chromium to the slowest request's tree", &millis)
            .against("≤ 3 s", millis.median() <= 3000.0),
    ])
}

fn peak_megabytes(command: &str, recording: &Path) -> Result<u64> {
    let mut timed = Command::new("time");
    timed.args(["--format", "%M"]).arg(ajaxtrace().get_program()).args(command.split(' '));
    let output = timed.arg(recording).stdout(Stdio::null()).output()?;
    let stderr = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{command} failed: {stderr}");
    Ok(stderr.lines().last().context("time printed nothing")?.parse::<u64>()? / 1024)
}

pub fn streaming() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let [short, long] = ["short.ajt", "long.ajt"].map(|name| folder.path().join(name));
    record(STEADY, &[], &short)?;
    record(4 * STEADY, &[], &long)?;
    let views = ["why", "requests", "flow", "report", "graph", "hist", "stat"].map(String::from);
    // The Firefox Profiler's format has columns for each thread, and cannot stream.
    let exports = ["json", "html", "chrome", "speedscope", "folded", "pprof", "otlp"];
    let measure = |command: String| {
        let [short, long] = [peak_megabytes(&command, &short)?, peak_megabytes(&command, &long)?];
        let work = format!("Peak memory of `{command}`, for {STEADY} requests and four times that");
        let row = Row::new(work, format!("{short} and {long} MB"));
        Ok(row.against("under half as much again", long <= short * 3 / 2 + SLACK_MB))
    };
    views
        .into_iter()
        .chain(exports.map(|it| format!("export --format {it}")))
        .map(measure)
        .collect()
}
