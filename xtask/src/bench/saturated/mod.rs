//! What tracing costs a saturated server that was hot at the attach, with ajaxtrace's own CPU time.
//!
//! Two JVMs compile one program differently, and the machine's speed drifts. So each of several JVMs
//! is compared with itself before the attach, and takes turns with one that is never traced.

pub mod attach;
pub mod memory;
mod tracer;
mod wrk;

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use testbed::fixtures;

use self::{
    tracer::{Tracer, Way},
    wrk::{App, Jvm},
};
use super::{Row, Samples};

const JVMS: usize = 3;
const ROUNDS: usize = 9;
/// ajaxtrace puts some of its work off, for up to a second.
const SETTLING: Duration = Duration::from_millis(1200);

fn describe(app: App, way: Way) -> (&'static str, &'static str, f64) {
    match way {
        Way::Record if app != App::Tomcat => ("… recorded", "≤ 1.3", 1.3),
        Way::Record => ("… with 20 calls recorded", "≤ 1.15", 1.15),
        Way::OneInHundred => ("… with `--one-in 100`", "≤ 1.03", 1.03),
        Way::Syscalls => ("… with `--syscalls`", "≤ 1.3", 1.3),
        Way::Printing => ("… printing flows", "≤ 1.25", 1.25),
        Way::AlwaysOn => ("… with `--all --otlp --slower-than 200ms`", "≤ 1.25", 1.25),
    }
}

fn open_telemetry_flags() -> Result<Vec<String>> {
    let mut jars = fs::read_dir(fixtures::jars("agents"))?.flatten();
    let jar = jars.find(|jar| jar.file_name().to_string_lossy().starts_with("opentelemetry"));
    let agent = format!("-javaagent:{}", jar.context("no agent")?.path().display());
    let exporters = ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none"));
    Ok([&[agent], &exporters[..]].concat())
}

/// One JVM's turns in a race.
struct Turns {
    /// Its CPU time a request, in each.
    micros: Samples,
    requests: u64,
    length: Duration,
}

impl Turns {
    fn new() -> Self {
        Self { micros: Samples::new("µs"), requests: 0, length: Duration::ZERO }
    }

    fn take(&mut self, jvm: &mut Jvm) -> Result<()> {
        let began = Instant::now();
        let (requests, time) = jvm.round()?;
        self.micros.add(time.as_secs_f64() * 1e6 / requests as f64);
        self.requests += requests;
        self.length += began.elapsed();
        Ok(())
    }
}

/// The yardstick's turns lie in the middle of the others', so as to be near them all.
fn race(yardstick: &mut Jvm, others: &mut [Jvm], rounds: usize) -> Result<(Samples, Vec<Turns>)> {
    let (mut own, mut turns) = (Turns::new(), Vec::from_iter(others.iter().map(|_| Turns::new())));
    for round in 0..rounds {
        for place in 0..others.len() {
            if place == others.len() / 2 {
                own.take(yardstick)?;
            }
            let at = (place + round) % others.len();
            turns[at].take(&mut others[at])?;
        }
    }
    Ok((own.micros, turns))
}

fn pooled<'a>(all: impl IntoIterator<Item = &'a Samples>) -> Samples {
    Samples { values: all.into_iter().flat_map(|it| it.values.clone()).collect(), unit: "µs" }
}

/// Hot JVMs.
struct Field {
    yardstick: Jvm,
    subjects: Vec<Jvm>,
    /// What each subject took before any attach, as a multiple of what the yardstick took.
    untraced: Vec<f64>,
}

impl Field {
    /// Returns the rows of what is not traced by ajaxtrace too.
    fn new(app: App, jdk: u32, has_peer: bool) -> Result<(Self, Vec<Row>)> {
        let mut yardstick = Jvm::hot(app, jdk, &[])?;
        let mut subjects: Vec<_> =
            (0..JVMS).map(|_| Jvm::hot(app, jdk, &[])).collect::<Result<_>>()?;
        if has_peer {
            subjects.push(Jvm::hot(app, jdk, &open_telemetry_flags()?)?);
        }
        let (own, turns) = race(&mut yardstick, &mut subjects, ROUNDS + 2)?;
        subjects.truncate(JVMS);
        let (plain, peer) = turns.split_at(JVMS);
        let untraced: Vec<_> = plain.iter().map(|it| it.micros.ratio_to(&own)).collect();
        let work = format!("CPU a request on a saturated {}, JDK {jdk}", app.name());
        let mut rows = vec![Row::new(work, pooled(plain.iter().map(|it| &it.micros)))];
        rows.extend(peer.iter().map(|peer| {
            let ratios = Ratios::of(plain.iter().map(|it| peer.micros.ratio_to(&it.micros)));
            let work = "… with the OpenTelemetry agent: one span, not exported";
            Row::new(work, format!("{}: {ratios}", peer.micros))
        }));
        Ok((Self { yardstick, subjects, untraced }, rows))
    }

    /// Every process pays for the syscall probes, and so did the yardstick. Returns by what factor.
    fn toll(&mut self) -> Result<f64> {
        let (mut with, mut without) = (Turns::new(), Turns::new());
        for _ in 0..2 * ROUNDS {
            without.take(&mut self.yardstick)?;
            let mut tracer = Tracer::start(&mut self.subjects[0], Way::Syscalls)?;
            with.take(&mut self.yardstick)?;
            tracer.stop()?;
        }
        Ok(with.micros.ratio_to(&without.micros).max(1.0))
    }

    fn measure(&mut self, way: Way) -> Result<Vec<Row>> {
        // Each ajaxtrace's syscall probes would weigh on the others' JVMs.
        let at_once = if way == Way::Syscalls { 1 } else { JVMS };
        let mut all = Vec::new();
        for subjects in self.subjects.chunks_mut(at_once) {
            all.extend(race_traced(&mut self.yardstick, subjects, way)?);
        }
        let toll = if way == Way::Syscalls { self.toll()? } else { 1.0 };
        let ratios =
            Ratios::of(all.iter().zip(&self.untraced).map(|(it, own)| it.ratio * toll / own));
        let total = pooled(all.iter().map(|it| &it.micros));
        let ours = all.iter().map(|it| it.ours).sum::<f64>() / JVMS as f64;
        let peak = all.iter().map(|it| it.peak_megabytes).max().unwrap_or(0);
        let figure = format!("{total}: {ratios}; ajaxtrace {ours:.1} µs and {peak} MB");
        let (work, target, most) = describe(self.yardstick.app, way);
        let is_met = ratios.mean() <= most && peak <= 200;
        let mut rows = vec![Row::new(work, figure).against(target, is_met)];
        if way == Way::Syscalls {
            rows.push(Row::new("… untraced, while another is traced so", format!("{toll:.2} ×")));
        }
        Ok(rows)
    }
}

/// What a request cost in one JVM.
struct Traced {
    /// Of the JVM and ajaxtrace together, in each turn.
    micros: Samples,
    /// To the yardstick.
    ratio: f64,
    /// ajaxtrace's part: with the work that it put off, and without its waiting for its turns.
    ours: f64,
    peak_megabytes: u64,
}

fn race_traced(yardstick: &mut Jvm, subjects: &mut [Jvm], way: Way) -> Result<Vec<Traced>> {
    let mut tracers = Vec::new();
    for jvm in &mut *subjects {
        tracers.push(Tracer::start(jvm, way)?);
        jvm.warm_up()?;
    }
    let read = || {
        sleep(SETTLING);
        (Instant::now(), Vec::from_iter(tracers.iter().map(Tracer::cpu_seconds)))
    };
    let (began, before) = read();
    let (yardstick, turns) = race(yardstick, subjects, ROUNDS)?;
    let ((ended, after), (idled, idle)) = (read(), read());
    let mut all = Vec::new();
    for (at, (tracer, turns)) in tracers.into_iter().zip(turns).enumerate() {
        let Turns { mut micros, requests, length } = turns;
        let waited = (ended - began - length).div_duration_f64(idled - ended);
        let seconds = after[at] - before[at] - waited * (idle[at] - after[at]);
        let ours = seconds.max(0.0) * 1e6 / requests as f64;
        micros.values.iter_mut().for_each(|own| *own += ours);
        let (ratio, peak_megabytes) = (micros.ratio_to(&yardstick), tracer.peak_megabytes()?);
        all.push(Traced { micros, ratio, ours, peak_megabytes });
        tracer.finish(&mut subjects[at])?;
    }
    Ok(all)
}

/// One for each JVM, shown as their mean and range.
struct Ratios(Vec<f64>);

impl Ratios {
    fn of(ratios: impl Iterator<Item = f64>) -> Self {
        Self(Samples { values: ratios.collect(), unit: "" }.sorted())
    }

    fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }
}

impl std::fmt::Display for Ratios {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:.2} × ({:.2} to {:.2})", self.mean(), self.0[0], self.0[self.0.len() - 1])
    }
}

fn compare(app: App, jdk: u32, has_peer: bool, ways: &[Way]) -> Result<Vec<Row>> {
    let (mut field, mut rows) = Field::new(app, jdk, has_peer)?;
    for &way in ways {
        rows.extend(field.measure(way)?);
    }
    Ok(rows)
}

pub fn calls<const JDK: u32>() -> Result<Vec<Row>> {
    compare(App::Tomcat, JDK, true, &[Way::Record, Way::OneInHundred])
}

pub fn syscalls<const JDK: u32>() -> Result<Vec<Row>> {
    compare(App::Tomcat, JDK, false, &[Way::Syscalls])
}

pub fn flows<const JDK: u32>() -> Result<Vec<Row>> {
    compare(App::Tomcat, JDK, false, &[Way::Printing, Way::AlwaysOn])
}

pub fn webflux() -> Result<Vec<Row>> {
    compare(App::Stack("webflux"), 25, true, &[Way::Record])
}

pub fn vertx() -> Result<Vec<Row>> {
    compare(App::Stack("vertx"), 25, true, &[Way::Record])
}
