//! How large a recording is, and how fast `report` reads it beside `uftrace report`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use testbed::{
    paths,
    program::{Program, Signal},
    tracer::{jvm, live},
};

use super::{Row, Samples, ajaxtrace, reports};
use crate::shell;

const TURNS: usize = 9;
/// Each round is 1,000 calls of `add`, and the 177 of `fib(10)`.
const ROUNDS_A_FLOW: u64 = 400;
const FEW_FLOWS: u64 = 4;
const MANY_FLOWS: u64 = 10 * FEW_FLOWS;
const REQUESTS: u64 = 20_000;
/// By then, the calls that are remembered for late callbacks have reached their cap.
const STEADY_REQUESTS: u64 = 40_000;

/// A command that reads a trace, and what it took each time.
struct Reading {
    command: Command,
    millis: Samples,
    megabytes: Samples,
}

impl Reading {
    fn new(command: Command) -> Self {
        Self { command, millis: Samples::new("ms"), megabytes: Samples::new("MB") }
    }

    fn of(recording: &Path) -> Self {
        let mut command = ajaxtrace();
        command.arg("report").arg(recording);
        Self::new(command)
    }

    /// Returns what it printed.
    fn take_turn(&mut self) -> Result<String> {
        let mut timed = Command::new("time");
        timed.args(["--format", "%U %S %M"]).arg(self.command.get_program());
        let output = timed.args(self.command.get_args()).output()?;
        let stderr = String::from_utf8(output.stderr)?;
        ensure!(output.status.success(), "{:?} failed: {stderr}", self.command);
        let figures = stderr.lines().last().context("time printed nothing")?.split(' ');
        let figures: Vec<f64> = figures.map(str::parse).collect::<Result<_, _>>()?;
        self.millis.add((figures[0] + figures[1]) * 1000.0);
        self.megabytes.add(figures[2] / 1024.0);
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn record_java(flows: u64, file: &Path) -> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    let flags = ["--java-root=workloads.Jobs.counts", "--mute=off", "--buffer-size=512M", "-o"];
    let mut tracer = live(ajaxtrace().args(["record", &jvm(&java)]).args(flags).arg(file))?;
    (0..flows).try_for_each(|_| java.ask(&format!("counts {ROUNDS_A_FLOW}")).map(drop))?;
    tracer.signal(Signal::INT)?;
    ensure!(tracer.wait()?.success(), "{}", tracer.stderr.text());
    Ok(())
}

/// Returns the folder of uftrace's data.
fn record_c(flows: u64, folder: &Path) -> Result<PathBuf> {
    let (program, data) = (folder.join("counts"), folder.join("uftrace.data"));
    let source = paths::root().join("xtask/src/bench/counts.c");
    shell::run(
        Command::new("cc").args(["-pg", "-Wall", "-Werror", "-o"]).args([&program, &source]),
    )?;
    shell::run(
        Command::new("uftrace")
            .args(["record", "--no-libcall", "--no-event", "--data"])
            .args([&data, &program])
            .args([flows, ROUNDS_A_FLOW].map(|number| number.to_string())),
    )?;
    Ok(data)
}

/// A syscall is one event, though it has an entry and a return.
fn events_in(recording: &Path) -> Result<f64> {
    let info = shell::output(ajaxtrace().args(["info", "--json"]).arg(recording))?;
    serde_json::from_str::<serde_json::Value>(&info)?["events"].as_f64().context("no events")
}

fn size_and_speed(what: &str, recording: &Path, reading: &Reading) -> Result<[Row; 2]> {
    let events = events_in(recording)?;
    let bytes = fs::metadata(recording)?.len() as f64 / events;
    let speed = events / reading.millis.median() / 1000.0;
    let what = format!("{what}, {:.1} M events", events / 1e6);
    Ok([
        Row::new(format!("A recording of {what}"), format!("{bytes:.2} bytes an event"))
            .against("≤ 4", bytes <= 4.0),
        Row::new("… and `report` on it", format!("{}, {speed:.1} M events/s", reading.millis))
            .against("≥ 15 M/s", speed >= 15.0),
    ])
}

pub fn report() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let files = ["few", "many", "requests", "syscalls"].map(|name| folder.path().join(name));
    record_java(FEW_FLOWS, &files[0])?;
    record_java(MANY_FLOWS, &files[1])?;
    reports::record(REQUESTS, &[], &files[2])?;
    reports::record(REQUESTS, &["--syscalls"], &files[3])?;
    let mut uftrace = Command::new("uftrace");
    uftrace.args(["report", "--no-pager", "--data"]).arg(record_c(MANY_FLOWS, folder.path())?);

    let mut peer = Reading::new(uftrace);
    let [mut few, mut many, mut requests, mut syscalls] =
        files.each_ref().map(|it| Reading::of(it));
    for _ in 0..TURNS {
        for (reading, flows) in
            [(&mut few, FEW_FLOWS), (&mut many, MANY_FLOWS), (&mut peer, MANY_FLOWS)]
        {
            let (report, calls) =
                (reading.take_turn()?, (flows * ROUNDS_A_FLOW * 1000).to_string());
            let is_exact = |row: &str| row.contains("add") && row.split(' ').any(|it| it == calls);
            ensure!(report.lines().any(is_exact), "inexact:\n{report}");
        }
        requests.take_turn()?;
        syscalls.take_turn()?;
    }

    let lead = many.millis.median() / peer.millis.median();
    let longer = many.millis.median() / few.millis.median();
    let larger = many.megabytes.median() / few.megabytes.median();
    let mut rows = Vec::from(size_and_speed("Java calls", &files[1], &many)?);
    rows.extend([
        Row::new("`uftrace report` on the same calls in C", &peer.millis),
        Row::new("`report` ÷ `uftrace report`", format!("{lead:.2}")).against("< 1", lead < 1.0),
        Row::new("`report` on a tenth of them", &few.millis),
        Row::new("Time at ten times the input", format!("{longer:.1} ×"))
            .against("≤ 10 ×, within a tenth", longer <= 11.0),
        Row::new(
            "Memory at ten times the input",
            format!("{} and {}", few.megabytes, many.megabytes),
        )
        .against("the same, within a tenth", larger <= 1.1),
    ]);
    rows.extend(size_and_speed("Node and Tomcat", &files[2], &requests)?);
    rows.extend(size_and_speed("the same with `--syscalls`", &files[3], &syscalls)?);
    Ok(rows)
}

pub fn why() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let [few, many] = ["few", "many"].map(|name| folder.path().join(name));
    reports::record(STEADY_REQUESTS, &[], &few)?;
    reports::record(10 * STEADY_REQUESTS, &[], &many)?;
    let why = |file| {
        let mut command = ajaxtrace();
        command.arg("why").arg(file);
        Reading::new(command)
    };
    let mut readings = [why(&few), why(&many), Reading::of(&many)];
    for _ in 0..TURNS {
        readings.iter_mut().try_for_each(|it| it.take_turn().map(drop))?;
    }
    let [few, many, report] = readings;
    let (longer, larger) =
        (many.millis.ratio_to(&report.millis), many.megabytes.ratio_to(&few.megabytes));
    Ok(vec![
        Row::new(format!("`why` on {} requests", 10 * STEADY_REQUESTS), &many.millis),
        Row::new("`why` ÷ `report`", format!("{longer:.2}")).against("≤ 1.5", longer <= 1.5),
        Row::new(
            "Its memory on a tenth of them, and on all",
            format!("{} and {}", few.megabytes, many.megabytes),
        )
        .against("the same, within a tenth", larger <= 1.1),
    ])
}
