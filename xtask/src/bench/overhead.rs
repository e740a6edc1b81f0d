//! What tracing adds to the CPU time of a request, with ajaxtrace's own.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{
    program::{Program, Signal},
    server::{Container, Server},
    tracer::{jvm, live},
};

use super::{Row, Samples, ajaxtrace, client};

/// For the agent's last batch to be sent and analysed.
pub const SETTLING: Duration = Duration::from_millis(120);

/// An `ajaxtrace record` on a program.
struct Recording {
    tracer: Program,
    file: tempfile::NamedTempFile,
}

impl Recording {
    fn start(target: &str, flags: &[&str]) -> Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        let tracer =
            live(ajaxtrace().args(["record", target]).args(flags).arg("-o").arg(file.path()))?;
        Ok(Self { tracer, file })
    }

    fn finish(mut self, function: &str, calls: u64) -> Result<()> {
        self.tracer.signal(Signal::INT)?;
        self.tracer.wait()?;
        let report = ajaxtrace().args(["report", "--json"]).arg(self.file.path()).output()?;
        let report: Value = serde_json::from_slice(&report.stdout)?;
        let mut functions = report["functions"].as_array().context("no functions")?.iter();
        let found = functions.find(|it| it["name"] == function).map(|it| &it["calls"]);
        let is_exact = found.is_some_and(|it| *it == calls) && report["lost_events"] == 0;
        ensure!(is_exact, "{found:?} calls, not {calls}:\n{}", self.tracer.stderr.text());
        Ok(())
    }
}

/// A program, and what a request costs it and its tracer.
pub struct Account {
    recording: Option<Recording>,
    /// Since the recording began.
    requests: u64,
    pub total: Samples,
    tracers: Samples,
}

impl Account {
    pub fn new() -> Self {
        Self {
            recording: None,
            requests: 0,
            total: Samples::new("µs"),
            tracers: Samples::new("µs"),
        }
    }

    pub fn record(&mut self, target: &str, flags: &[&str]) -> Result<()> {
        *self = Self { recording: Some(Recording::start(target, flags)?), ..Self::new() };
        Ok(())
    }

    pub fn measure(&mut self, pid: u32, work: impl FnOnce() -> Result<u64>) -> Result<()> {
        let tracer = self.recording.as_ref().map(|it| it.tracer.pid());
        let times = || [Some(pid), tracer].map(|pid| pid.map_or(0.0, cpu_micros));
        let before = times();
        let requests = work()?;
        sleep(SETTLING);
        let [own, tracers] = [0, 1].map(|at| (times()[at] - before[at]) / requests as f64);
        self.requests += requests;
        self.total.add(own + tracers);
        self.tracers.add(tracers);
        Ok(())
    }

    pub fn forget_samples(&mut self) {
        (self.total, self.tracers) = (Samples::new("µs"), Samples::new("µs"));
    }

    pub fn finish(&mut self, function: &str, calls: impl Fn(u64) -> u64) -> Result<()> {
        self.recording.take().context("no recording")?.finish(function, calls(self.requests))
    }

    pub fn row(&self, work: &str, untraced: &Samples, target: Option<(&'static str, f64)>) -> Row {
        let ratio = self.total.ratio_to(untraced);
        let figure =
            format!("{}, {:.1} of it ours: {ratio:.2} ×", self.total, self.tracers.median());
        Row { target: target.map(|(words, most)| (words, ratio <= most)), ..Row::new(work, figure) }
    }
}

pub fn cpu_micros(pid: u32) -> f64 {
    testbed::program::cpu_time(pid).as_secs_f64() * 1e6
}

type Tomcat = (Server, Account);

fn tomcat() -> Result<Tomcat> {
    Ok((Server::truth(Container::Tomcat11, 25, &[])?, Account::new()))
}

/// Takes turns, and keeps only the samples that follow the warm-ups.
fn race(
    tomcats: &mut [&mut Tomcat],
    (warm_ups, rounds): (u32, u32),
    work: &impl Fn(u16) -> Result<u64>,
) -> Result<()> {
    for round in 0..warm_ups + rounds {
        for (server, account) in &mut *tomcats {
            if round == warm_ups {
                account.forget_samples();
            }
            account.measure(server.program.pid(), || work(server.port))?;
        }
    }
    Ok(())
}

pub fn small_calls() -> Result<Vec<Row>> {
    const CALLS: u64 = 300_000;
    let (mut untraced, mut traced) = (tomcat()?, tomcat()?);
    traced.1.record(&jvm(&traced.0.program), &[])?;
    let work = |port| client::load(port, &format!("/busy?n={CALLS}"), 1, 20);
    race(&mut [&mut untraced, &mut traced], (8, 21), &work)?;
    traced.1.finish("truth.TruthServlet.stir", |requests| CALLS * requests)?;
    let plain = &untraced.1.total;
    Ok(vec![
        Row::new("CPU a request of 300,000 small calls, untraced", plain),
        traced.1.row("… with default flags", plain, Some(("≤ 1.3", 1.3))),
    ])
}
