//! What tracing adds to the CPU time of a request, with ajaxtrace's own.

use std::{fs, process::Command, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{
    fixtures, paths,
    program::{Program, Signal},
    server::{Container, Server},
    tracer::{js, jvm, live},
};

use super::{
    Row, Samples, ajaxtrace,
    client::{self, REQUESTS_A_CONNECTION},
};

/// For the agent's last batch to be sent and analysed.
const SETTLING: Duration = Duration::from_millis(120);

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
struct Account {
    recording: Option<Recording>,
    /// Since the recording began.
    requests: u64,
    total: Samples,
    tracers: Samples,
}

impl Account {
    fn new() -> Self {
        Self {
            recording: None,
            requests: 0,
            total: Samples::new("µs"),
            tracers: Samples::new("µs"),
        }
    }

    fn record(&mut self, target: &str, flags: &[&str]) -> Result<()> {
        *self = Self { recording: Some(Recording::start(target, flags)?), ..Self::new() };
        Ok(())
    }

    fn measure(&mut self, pid: u32, work: impl FnOnce() -> Result<u64>) -> Result<()> {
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

    fn forget_samples(&mut self) {
        (self.total, self.tracers) = (Samples::new("µs"), Samples::new("µs"));
    }

    fn finish(&mut self, function: &str, calls: impl Fn(u64) -> u64) -> Result<()> {
        self.recording.take().context("no recording")?.finish(function, calls(self.requests))
    }

    fn row(&self, work: &str, untraced: &Samples, target: Option<(&'static str, f64)>) -> Row {
        let ratio = self.total.ratio_to(untraced);
        let figure =
            format!("{}, {:.1} of it ours: {ratio:.2} ×", self.total, self.tracers.median());
        Row { target: target.map(|(words, most)| (words, ratio <= most)), ..Row::new(work, figure) }
    }
}

fn cpu_micros(pid: u32) -> f64 {
    testbed::program::cpu_time(pid).as_secs_f64() * 1e6
}

type Tomcat = (Server, Account);

fn tomcat(flags: &[&str]) -> Result<Tomcat> {
    Ok((Server::truth(Container::Tomcat11, 25, flags)?, Account::new()))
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

fn open_telemetry_agent() -> Result<String> {
    let mut jars = fs::read_dir(fixtures::jars("agents"))?.flatten();
    let jar = jars.find(|jar| jar.file_name().to_string_lossy().starts_with("opentelemetry"));
    Ok(format!("-javaagent:{}", jar.context("no agent")?.path().display()))
}

/// `service`, `spell`, `many` and 17 of `step`.
fn twenty_calls(port: u16) -> Result<u64> {
    (0..4).map(|_| client::load(port, "/many?n=17", 16, REQUESTS_A_CONNECTION)).sum()
}

const STEP: &str = "truth.TruthServlet.step";
/// The compiler needs some 150,000 requests to settle.
const SATURATED_ROUNDS: (u32, u32) = (24, 21);

/// Two JVMs compile one program differently, by several percent, so the rounds of several are pooled.
fn pooled<const N: usize>(measure: impl Fn() -> Result<[Tomcat; N]>) -> Result<[Account; N]> {
    const JVMS: usize = 3;
    let mut pools = [(); N].map(|()| Account::new());
    for _ in 0..JVMS {
        for (pool, (_, account)) in pools.iter_mut().zip(measure()?) {
            pool.total.values.extend(account.total.values);
            pool.tracers.values.extend(account.tracers.values);
        }
    }
    Ok(pools)
}

fn race_saturated() -> Result<[Tomcat; 5]> {
    let exporters = ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none"));
    let mut peer =
        tomcat(&[&open_telemetry_agent()?, &exporters[0], &exporters[1], &exporters[2]])?;
    let (mut untraced, mut traced, mut sampled) = (tomcat(&[])?, tomcat(&[])?, tomcat(&[])?);
    let mut control = tomcat(&[])?;
    traced.1.record(&jvm(&traced.0.program), &[])?;
    sampled.1.record(&jvm(&sampled.0.program), &["--one-in=100"])?;
    race(
        &mut [&mut untraced, &mut traced, &mut sampled, &mut peer, &mut control],
        SATURATED_ROUNDS,
        &twenty_calls,
    )?;
    traced.1.finish(STEP, |requests| 17 * requests)?;
    sampled.1.finish(STEP, |requests| 17 * requests / 100)?;
    Ok([untraced, traced, sampled, peer, control])
}

pub fn saturated() -> Result<Vec<Row>> {
    let [untraced, traced, sampled, peer, control] = pooled(race_saturated)?;
    let plain = &untraced.total;
    Ok(vec![
        Row::new("CPU a request on a saturated Tomcat, untraced", plain),
        traced.row("… with 20 calls traced", plain, Some(("≤ 1.15", 1.15))),
        sampled.row("… with `--one-in 100`", plain, Some(("≤ 1.03", 1.03))),
        peer.row("… with the OpenTelemetry agent: one span, not exported", plain, None),
        control.row("… untraced too, which shows the noise", plain, None),
    ])
}

/// Every process pays for the syscall probes, so the untraced rounds come before and after.
fn race_with_syscalls() -> Result<[Tomcat; 2]> {
    let (mut untraced, mut traced) = (tomcat(&[])?, tomcat(&[])?);
    let (warm_ups, rounds) = SATURATED_ROUNDS;
    race(&mut [&mut untraced], (warm_ups, rounds), &twenty_calls)?;
    traced.1.record(&jvm(&traced.0.program), &["--syscalls"])?;
    race(&mut [&mut traced], (warm_ups, 2 * rounds), &twenty_calls)?;
    traced.1.finish(STEP, |requests| 17 * requests)?;
    for _ in 0..rounds {
        untraced.1.measure(untraced.0.program.pid(), || twenty_calls(untraced.0.port))?;
    }
    Ok([untraced, traced])
}

pub fn saturated_with_syscalls() -> Result<Vec<Row>> {
    let [untraced, traced] = pooled(race_with_syscalls)?;
    let plain = &untraced.total;
    Ok(vec![
        Row::new("CPU a request on a saturated Tomcat, untraced", plain),
        traced.row("… with `--syscalls`", plain, Some(("≤ 1.4", 1.4))),
    ])
}

pub fn small_calls() -> Result<Vec<Row>> {
    const CALLS: u64 = 300_000;
    let (mut untraced, mut traced) = (tomcat(&[])?, tomcat(&[])?);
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

pub fn node_client() -> Result<Vec<Row>> {
    const REQUESTS: u64 = 4000;
    let server = Server::start(Command::new(fixtures::node(24)).arg(paths::app("node/hello.js")))?;
    let start = || anyhow::Ok((Program::node(24, &[], "five-calls.js")?, Account::new()));
    let mut nodes = [start()?, start()?];
    let race = |nodes: &mut [(Program, Account); 2], warm_ups, rounds| {
        for round in 0..warm_ups + rounds {
            for (node, account) in &mut *nodes {
                if round == warm_ups {
                    account.forget_samples();
                }
                let job = format!("run {} {REQUESTS}", server.port);
                account.measure(node.pid(), || node.ask(&job).map(|_| REQUESTS))?;
            }
        }
        anyhow::Ok(())
    };
    race(&mut nodes, 6, 0)?;
    nodes[1].1.record(&js(&nodes[1].0), &[])?;
    race(&mut nodes, 6, 15)?;
    nodes[1].1.finish("onEnd", |requests| requests)?;
    let mut rows = vec![
        Row::new("CPU a request in a Node client, untraced", &nodes[0].1.total),
        nodes[1].1.row("… attached, five calls each", &nodes[0].1.total, Some(("≤ 1.4", 1.4))),
    ];
    race(&mut nodes, 6, 15)?;
    rows.push(nodes[1].1.row("… after detaching", &nodes[0].1.total, Some(("≤ 1.05", 1.05))));
    Ok(rows)
}
