//! What one traced call costs the program that makes it.

use std::{process::Command, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use testbed::{
    fixtures,
    program::{Program, Signal, workloads_on},
    tracer::{js, jvm, live},
};

use super::{Row, Samples, ajaxtrace};
use crate::shell;

pub const WARM_UPS: u64 = 3;
pub const ROUNDS: u64 = 31;
/// Lets a tracer finish with one round, so that it does not slow the next program's.
pub const REST: Duration = Duration::from_millis(400);

/// A program that times a loop of tiny calls, and what traces it.
struct Contender {
    program: Program,
    job: &'static str,
    calls_a_round: u64,
    nanos: Samples,
}

impl Contender {
    fn new(program: Program, calls_a_round: u64) -> Self {
        Self { program, job: "time", calls_a_round, nanos: Samples::new("ns") }
    }

    fn calls(&self) -> u64 {
        self.calls_a_round * (WARM_UPS + ROUNDS)
    }
}

/// Takes turns, so that a noisy spell on the machine falls on all alike.
fn race(contenders: &mut [&mut Contender]) -> Result<()> {
    for round in 0..WARM_UPS + ROUNDS {
        for contender in &mut *contenders {
            let picos: f64 = contender
                .program
                .ask(&format!("{} {}", contender.job, contender.calls_a_round))?
                .parse()?;
            if round >= WARM_UPS {
                contender.nanos.add(picos / 1000.0);
            }
            sleep(REST);
        }
    }
    Ok(())
}

/// Stops a live ajaxtrace, checks its count of `add`, and returns its own CPU time for each call.
pub fn finish(mut tracer: Program, calls: u64) -> Result<f64> {
    let nanos = tracer.cpu_time()?.as_nanos() as f64 / calls as f64;
    tracer.signal(Signal::INT)?;
    tracer.wait()?;
    let totals = tracer.stdout.text();
    let is_exact = |line: &str| {
        line.contains("add") && line.split_whitespace().next() == Some(&calls.to_string())
    };
    ensure!(
        totals.lines().any(is_exact) && totals.contains("; 0 events lost"),
        "inexact:\n{}",
        tracer.stderr.text()
    );
    Ok(nanos)
}

pub fn java_call() -> Result<Vec<Row>> {
    const CALLS: u64 = 500_000;
    let folder = tempfile::tempdir()?;
    let recording = folder.path().join("calls.jfr");
    let event =
        ["enabled=true", "filter=workloads.Calls::add", "stackTrace=false", "threshold=0ms"];
    let event = event.map(|setting| format!("+jdk.MethodTrace#{setting}")).join(",");
    let jfr_flag = format!(
        "-XX:StartFlightRecording:settings=none,maxsize=1g,{event},filename={}",
        recording.display()
    );

    let mut timed = Contender::new(Program::workloads(25, &[])?, CALLS);
    let mut muted = Contender::new(Program::workloads(25, &[])?, CALLS);
    let mut jfr = Contender::new(Program::workloads(25, &[&jfr_flag])?, CALLS);
    let with_probes = Program::ready(workloads_on(
        Command::new(fixtures::system_java()).arg("-XX:+DTraceMethodProbes"),
    ))?;
    let mut probed = Contender::new(with_probes, CALLS / 10);

    let trace = |program, mute| {
        live(ajaxtrace().args([&jvm(program), "--java-root=workloads.Jobs.time", mute]))
    };
    let (timing, muting) =
        (trace(&timed.program, "--mute=off")?, trace(&muted.program, "--mute=auto")?);
    let mut bpftrace = start_bpftrace(&probed.program)?;
    race(&mut [&mut timed, &mut muted, &mut jfr, &mut probed])?;

    let own_cpu = finish(timing, timed.calls())?;
    finish(muting, muted.calls())?;
    bpftrace.signal(Signal::INT)?;
    ensure!(
        bpftrace.expect("@entries:")?.parse::<u64>()? >= probed.calls(),
        "bpftrace missed calls"
    );
    jfr.program.signal(Signal::TERM)?;
    jfr.program.wait()?;
    let summary =
        shell::output(Command::new(fixtures::jdk_tool(25, "jfr")).arg("summary").arg(recording))?;
    let events = summary
        .lines()
        .find_map(|line| line.trim().strip_prefix("jdk.MethodTrace ")?.split_whitespace().next());
    ensure!(
        events.context("JFR traced nothing")?.parse::<u64>()? == jfr.calls(),
        "JFR missed calls"
    );

    let ratio_to = |peer: &Contender| timed.nanos.ratio_to(&peer.nanos);
    Ok(vec![
        Row::new("A Java call, `--mute off`", &timed.nanos),
        Row::new("… and ajaxtrace's own CPU for it", format!("{own_cpu:.0} ns")),
        Row::new("A muted Java call", &muted.nanos),
        Row::new("JFR MethodTrace, no stacks", &jfr.nanos),
        Row::new("bpftrace on HotSpot's probes, counting", &probed.nanos),
        Row::new("`--mute off` ÷ JFR", format!("{:.2}", ratio_to(&jfr)))
            .against("≤ 0.7", ratio_to(&jfr) <= 0.7),
        Row::new("`--mute off` ÷ bpftrace", format!("{:.3}", ratio_to(&probed)))
            .against("≤ 0.05", ratio_to(&probed) <= 0.05),
    ])
}

/// Counting is the least that bpftrace can do. Printing a flow costs it several times more.
fn start_bpftrace(java: &Program) -> Result<Program> {
    let library =
        std::fs::canonicalize(testbed::install::system_jdk()?.join("lib/server/libjvm.so"))?;
    let probe = format!("usdt:{}:hotspot:method_", library.display());
    let script =
        format!("{probe}_entry {{ @entries = count() }} {probe}_return {{ @returns = count() }}");
    let mut bpftrace = Program::start(Command::new("bpftrace").args([
        "-B",
        "line",
        "-p",
        &java.pid().to_string(),
        "-e",
        &script,
    ]))?;
    bpftrace.expect("Attaching")?;
    // It says so before it has.
    sleep(Duration::from_secs(2));
    Ok(bpftrace)
}

pub fn node_call() -> Result<Vec<Row>> {
    let mut traced = Contender::new(Program::node(24, &[], "calls.js")?, 200_000);
    let clocks = Program::node(24, &[], "../launch/cost.mjs")?;
    let mut peer = Contender { job: "clocks", ..Contender::new(clocks, 200_000) };
    let tracer = live(ajaxtrace().args([&js(&traced.program), "--mute=off"]))?;
    race(&mut [&mut traced, &mut peer])?;
    let own_cpu = finish(tracer, traced.calls())?;
    let ratio = traced.nanos.ratio_to(&peer.nanos);
    Ok(vec![
        Row::new("A call in attached Node 24, `--mute off`", &traced.nanos),
        Row::new("… and ajaxtrace's own CPU for it", format!("{own_cpu:.0} ns")),
        Row::new("… two readings of its clock", &peer.nanos),
        Row::new("… the call ÷ those", format!("{ratio:.2}")).against("≤ 1.5", ratio <= 1.5),
    ])
}
