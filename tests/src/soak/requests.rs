//! Very many requests over every kind of hand-off, each checked against the number that it spelled.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{Tally, WAYS, start_load};
use crate::{
    fixtures, paths,
    server::{Container, Server},
    trace::{Call, Trace},
    tracer::{jvm, live},
};

const ABORT_EVERY: u64 = 200;
/// A flow is taken for whole once this many later ones have begun.
const OPEN_FLOWS: usize = 2000;
const SLACK_KB: u64 = 16_000;

#[derive(Debug, Default)]
struct Verdict {
    requests: u64,
    linked: u64,
    answered: u64,
    answered_and_linked: u64,
    /// Flows that spell two numbers.
    mixed: u64,
    /// Requests with more or fewer pieces of handed-off work than the servlet made.
    incomplete: u64,
}

impl Verdict {
    fn judge(&mut self, calls: Vec<Call>) {
        let flow = Trace::of_calls(calls);
        let jobs: Vec<u64> = flow.calls.iter().flat_map(|call| flow.spelled(call)).collect();
        self.mixed += u64::from(jobs.iter().any(|&job| job != jobs[0]));
        for request in flow.requests().into_iter().filter(|call| call.origin.is_some()) {
            let is_linked = request.link.is_some() && flow.count("TruthServlet.service") == 1;
            let is_answered = request.status.is_some();
            self.requests += 1;
            self.linked += u64::from(is_linked);
            self.answered += u64::from(is_answered);
            self.answered_and_linked += u64::from(is_answered && is_linked);
            let way = WAYS.iter().find(|(way, _)| request.name.ends_with(&format!("={way}")));
            let pieces = way.map_or(0, |(_, pieces)| *pieces);
            self.incomplete += u64::from(flow.named("HandOffs.work").len() != pieces);
        }
    }
}

/// The export is far too large to hold, and has a call on each line.
fn judge_recording(ajaxtrace: &Path, recording: &Path) -> Result<Verdict> {
    let mut command = Command::new(ajaxtrace);
    command.args(["export", "--format=json"]).arg(recording).stdout(Stdio::piped());
    let mut export = command.spawn()?;
    let lines = BufReader::with_capacity(1 << 20, export.stdout.take().context("no stdout")?);
    let (mut verdict, mut flows) = (Verdict::default(), BTreeMap::<u64, Vec<Call>>::new());
    for line in lines.lines() {
        let line = line?;
        if line.starts_with("{\"id\"") {
            let call: Call = serde_json::from_str(line.trim_end_matches(','))?;
            flows.entry(call.flow).or_default().push(call);
        } else if let Some(lost) = line.strip_prefix("\"lost_events\": ") {
            ensure!(lost == "0,", "events were lost: {lost}");
        }
        if let Some((_, calls)) = (flows.len() > OPEN_FLOWS).then(|| flows.pop_first()).flatten() {
            verdict.judge(calls);
        }
    }
    flows.into_values().for_each(|calls| verdict.judge(calls));
    ensure!(export.wait()?.success(), "the export failed");
    Ok(verdict)
}

pub fn requests(ajaxtrace: &Path, total: u64) -> Result<String> {
    let server = Server::truth(Container::Tomcat11, 25, &[])?;
    let recording = server.folder.path().join("soak.ajt");
    let mut command = Command::new(ajaxtrace);
    // Every flow is built, and none is printed.
    command.args([&jvm(&server.program), "--slower-than=1h", "-o"]).arg(&recording);
    command.arg("--").arg(fixtures::node(24)).arg(paths::app("node/load.js"));
    let mut tracer = live(&mut command)?;
    tracer.expect("ready")?;
    start_load(&mut tracer, &server, total, ABORT_EVERY)?;

    // The peak at the end of each quarter.
    let mut peaks_kb = Vec::new();
    while peaks_kb.len() < 4 {
        sleep(Duration::from_millis(100));
        if Tally::ask(&mut tracer, "tally")?.sent >= total * (peaks_kb.len() as u64 + 1) / 4 {
            peaks_kb.push(tracer.status_field("VmHWM")?);
        }
    }
    let tally = Tally::ask(&mut tracer, "stop")?;
    // For the aborted requests to end.
    server.get("/sleep?n=300")?;
    tracer.close_stdin();
    ensure!(tracer.wait()?.success(), "ajaxtrace failed:\n{}", tracer.stderr.text());

    let verdict = judge_recording(ajaxtrace, &recording)?;
    let summary = format!("{verdict:?}, with peaks of {peaks_kb:?} kB after each quarter");
    let facts = [
        ("every request was traced", verdict.requests == total),
        ("no request failed", tally.failed == 0 && verdict.answered == tally.answered),
        ("nothing was linked wrongly", verdict.mixed == 0),
        ("every answered request was linked", verdict.answered_and_linked == verdict.answered),
        ("99.9% of all were linked", verdict.linked * 1000 >= total * 999),
        ("all handed-off work was followed", verdict.incomplete == 0),
        ("memory was flat", peaks_kb[3] <= peaks_kb[1] + SLACK_KB),
    ];
    for (fact, holds) in facts {
        ensure!(holds, "it is not so that {fact}: {summary}\n{}", tracer.stderr.text());
    }
    Ok(summary)
}
