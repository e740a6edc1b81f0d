//! What being sampled costs a target, what the other probes beneath a call do, and what is left of
//! the probes' cost after `--compensate`.

use std::{path::Path, process::Command, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use testbed::{
    program::{Program, Signal},
    sampling::{JOBS, UNTIL_STOPPED, c, favour, java, node, start},
    trace::{Call, Trace},
    tracer::{Tracer, js, jvm, live},
};

use super::{Row, Samples, ajaxtrace};
use crate::shell;

const ROUNDS: usize = 15;
const MILLIS: u64 = 200;
const SETTLING: Duration = Duration::from_millis(100);

/// A profiler runs on the first CPU, and its target on the second.
fn pinned(mask: &str, command: &Command) -> Command {
    let mut taskset = Command::new("taskset");
    taskset.arg(mask).arg(command.get_program()).args(command.get_args());
    taskset
}

fn profiler(name: &str, hertz: u32, target: &Program, file: &Path) -> Result<Program> {
    let (pid, hertz) = (target.pid().to_string(), hertz.to_string());
    if name == "ajaxtrace" {
        return live(&mut pinned(
            "1",
            ajaxtrace().args(["sample", "--pid", &pid, "--hz", &hertz, "-o"]).arg(file),
        ));
    }
    let _ = std::fs::remove_file(file);
    let flags = ["record", "-g", "-N", "-e", "cpu-clock", "-F", &hertz, "-p", &pid, "-o"];
    Program::ready(&mut pinned("1", Command::new("perf").args(flags).arg(file).args(UNTIL_STOPPED)))
}

/// The target reads the clock in a loop, and sums the gaps. Timing its work would drown 1% in noise.
pub fn cost() -> Result<Vec<Row>> {
    let (mut rows, folder) = (Vec::new(), tempfile::tempdir()?);
    let job = format!("interrupted {MILLIS}");
    for (language, words) in [("C", c()), ("Node", node(24, &[]))] {
        let mut target =
            Program::ready(&mut pinned("2", Command::new(&words[0]).args(&words[1..])))?;
        target.ask(&job)?;
        favour(target.pid())?;
        let variants = [("nothing", 0), ("ajaxtrace", 997), ("perf", 997), ("ajaxtrace", 99)];
        let mut taken = variants.map(|_| Samples::new("µs a second"));
        for _ in 0..ROUNDS {
            for ((name, hertz), taken) in variants.into_iter().zip(&mut taken) {
                let file = folder.path().join(name);
                let running =
                    (hertz > 0).then(|| profiler(name, hertz, &target, &file)).transpose()?;
                sleep(SETTLING);
                taken.add(target.ask(&job)?.parse::<f64>()? / MILLIS as f64);
                let Some(mut running) = running else { continue };
                running.signal(Signal::INT)?;
                running.wait()?;
                let said = running.stderr.text();
                let words: Vec<&str> = said.split([' ', '(']).collect();
                let count = words
                    .windows(2)
                    .rfind(|pair| pair[1].starts_with("samples") && pair[0].parse::<u64>().is_ok());
                let count: u64 =
                    count.with_context(|| format!("{name} took no samples: {said}"))?[0].parse()?;
                ensure!(count >= u64::from(hertz) * MILLIS / 2000, "{name} took too few: {said}");
            }
        }
        let [plain, ours, perf, slow] = &taken;
        let added = |with: &Samples| (with.median() - plain.median()) / 1e4;
        let ratio = added(ours) / added(perf);
        rows.extend([
            Row::new(format!("Taken from a busy thread in {language}, with no profiler"), plain),
            Row::new("… with `ajaxtrace sample` at 997 Hz", ours),
            Row::new("… with `perf record -g` at 997 Hz", perf),
            Row::new("… what ours adds ÷ what perf does", format!("{ratio:.2}"))
                .against("≤ 1", ratio <= 1.0),
            Row::new("… what ours adds at 99 Hz", format!("{:.2}%", added(slow)))
                .against("< 1%", added(slow) < 1.0),
        ]);
    }
    Ok(rows)
}

pub fn native_call() -> Result<Vec<Row>> {
    const CALLS: u64 = 2000;
    let mut program = start(&java(21, &[]))?;
    let tracer = Tracer::start_with(ajaxtrace().args([
        "record",
        &jvm(&program),
        JOBS,
        "--native=libshop:shop::choose",
    ]))?;
    favour(program.pid())?;
    let mut nanos = Samples::new("ns");
    for _ in 0..ROUNDS {
        nanos.add(program.ask(&format!("probed {CALLS}"))?.parse::<f64>()? / CALLS as f64);
        sleep(SETTLING);
    }
    let done = tracer.stop()?;
    ensure!(done.trace.count("shop::choose") == CALLS * ROUNDS as u64, "the count was not exact");
    let export: serde_json::Value =
        serde_json::from_slice(&std::fs::read(done.folder().join("t.json"))?)?;
    let costs = export["calls"]
        .as_array()
        .into_iter()
        .flatten()
        .find_map(|call| call["probe_cost_ns"].as_array());
    let calibrated: u64 = costs.into_iter().flatten().filter_map(|part| part.as_u64()).sum();
    Ok(vec![
        Row::new("A call under `--native`", nanos),
        Row::new("… as calibrated at attach", format!("{calibrated} ns")),
    ])
}

pub fn compensation() -> Result<Vec<Row>> {
    const REQUEST: &str = "request 10000";
    const WARM_UPS: usize = 20;
    let mut rows = Vec::new();
    for (runtime, words) in [("a JVM", java(21, &[])), ("launched Node", node(24, &[]))] {
        for mute in ["--mute=off", "--mute=auto"] {
            let mut plain = start(&words)?;
            let mut tracer = Tracer::launch(ajaxtrace().args(["record", mute]), &words, &[])?;
            favour(plain.pid())?;
            favour(tracer.program.ask("pid 0")?.parse()?)?;
            let [mut untraced, mut measured, mut compensated] =
                [(); 3].map(|()| Samples::new("µs"));
            for round in 0..WARM_UPS + 3 * ROUNDS {
                let micros = plain.ask(REQUEST)?.parse::<f64>()? / 1e3;
                untraced.values.extend((round >= WARM_UPS).then_some(micros));
                tracer.program.ask(REQUEST)?;
                sleep(SETTLING);
            }
            tracer.program.close_stdin();
            let done = tracer.wait()?;
            let export = ["export", "--format=json", "--compensate", "t.ajt"];
            let less =
                Trace::parse(&shell::output(ajaxtrace().current_dir(done.folder()).args(export))?)?;
            for (trace, times) in [(&done.trace, &mut measured), (&less, &mut compensated)] {
                trace.named("request")[WARM_UPS..]
                    .iter()
                    .for_each(|it| times.add(it.inclusive_ns as f64 / 1e3));
            }
            let [before, after] = [measured, compensated].map(|times| times.ratio_to(&untraced));
            let work = format!("10,000 calls of 1 µs in {runtime}, `{mute}` ÷ untraced");
            let row = Row::new(work, format!("{before:.3}, compensated {after:.3}"));
            rows.push(row.against("0.9 to 1.1", (after - 1.0).abs() <= 0.1));
        }
    }
    Ok(rows)
}

/// How truly a sleep is timed, and how `--cpu` splits a call, which only a quiet machine can tell.
pub fn sleep_and_spin() -> Result<Vec<Row>> {
    let (mut rows, mut rival) = (Vec::new(), start(&on_second_cpu(c()))?);
    for (runtime, words) in [("a JVM", java(21, &[])), ("Node", node(24, &[]))] {
        let mut program = start(&on_second_cpu(words))?;
        let target = if runtime == "Node" { js(&program) } else { jvm(&program) };
        let tracer = Tracer::start_with(ajaxtrace().args(["record", &target, JOBS, "--cpu"]))?;
        for _ in 0..ROUNDS {
            program.ask("sleep 50")?;
            program.ask("spin 100")?;
            rival.send("interrupted 300")?;
            program.ask("spin 200")?;
            rival.expect("done")?;
        }
        let trace = tracer.stop()?.trace;
        let (mut sleeps, spins) = (trace.named("sleep"), trace.named("spin"));
        sleeps.retain(|call| call.kind != "wait");
        ensure!((sleeps.len(), spins.len()) == (ROUNDS, 2 * ROUNDS), "the counts were not exact");
        let percent = |part: Option<u64>, call: &Call| {
            100.0 * part.unwrap_or(0) as f64 / call.inclusive_ns as f64
        };
        let [mut idle, mut busy, mut waiting] = [(); 3].map(|()| Samples::new("%"));
        let mut millis = Samples::new("ms");
        for (sleep, spins) in sleeps.iter().zip(spins.chunks(2)) {
            millis.add(sleep.inclusive_ns as f64 / 1e6);
            idle.add(percent(sleep.cpu_ns, sleep) + percent(sleep.cpu_wait_ns, sleep));
            busy.add(percent(spins[0].cpu_ns, spins[0]));
            waiting.add(percent(spins[1].cpu_wait_ns, spins[1]));
        }
        rows.extend([
            Row::new(format!("A sleep of 50 ms in {runtime}"), &millis)
                .against("49 to 75 ms", (49.0..75.0).contains(&millis.median())),
            Row::new("… on a CPU or waiting for one", &idle).against("≤ 3%", idle.median() <= 3.0),
            Row::new("A spin, on a CPU", &busy).against("≥ 90%", busy.median() >= 90.0),
            Row::new("… beside another, waiting for it", &waiting)
                .against("≥ 30%", waiting.median() >= 30.0),
        ]);
    }
    Ok(rows)
}

fn on_second_cpu(words: Vec<String>) -> Vec<String> {
    [vec!["taskset".into(), "2".into()], words].concat()
}
