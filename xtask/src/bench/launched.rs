//! What a rewritten call costs, and what being launched adds to a program's start.

use std::{process::Command, thread::sleep, time::Instant};

use anyhow::{Context, Result, ensure};
use testbed::{
    fixtures, paths,
    program::{Program, Signal, eventually},
    server::{Container, Server},
    tracer::live,
};

use super::{
    Row, Samples, ajaxtrace,
    calls::{REST, ROUNDS, WARM_UPS, finish},
};

const CALLS: u64 = 200_000;

fn command_for(name: &str) -> Command {
    let mut command = Command::new(if name == "Node" {
        fixtures::node(24)
    } else {
        fixtures::launched(&name.to_lowercase())
    });
    command.args(if name == "Deno" { &["run", "-A"][..] } else { &[] });
    command
}

fn launching(command: &Command) -> Command {
    let mut tracer = ajaxtrace();
    tracer.args(["--mute=off", "--"]).arg(command.get_program()).args(command.get_args());
    tracer
}

fn against_clocks(name: &str, calls: &Samples, clocks: &Samples) -> Vec<Row> {
    let ratio = calls.median() / clocks.median();
    let row = Row::new("… the call ÷ those", format!("{ratio:.2}"));
    vec![
        Row::new(format!("A rewritten call in {name}, `--mute off`"), calls),
        Row::new("… two readings of its clock", clocks),
        if name == "Node" { row.against("≤ 1.5", ratio <= 1.5) } else { row },
    ]
}

pub fn call() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for name in ["Node", "Bun", "Deno"] {
        let mut command = command_for(name);
        command.arg(paths::app("launch/cost.mjs"));
        let mut traced = live(&mut launching(&command))?;
        let mut plain = Program::ready(&mut command)?;
        let [mut calls, mut clocks, mut marks] = [(); 3].map(|()| Samples::new("ns"));
        for round in 0..WARM_UPS + ROUNDS {
            let picos = [
                plain.ask(&format!("clocks {CALLS}"))?,
                plain.ask("marks 1000")?,
                traced.ask(&format!("calls {CALLS}"))?,
            ];
            for (samples, picos) in [&mut clocks, &mut marks, &mut calls]
                .into_iter()
                .zip(picos)
                .filter(|_| round >= WARM_UPS)
            {
                samples.add(picos.parse::<f64>()? / 1000.0);
            }
            sleep(REST);
        }
        finish(traced, CALLS * (WARM_UPS + ROUNDS))?;
        rows.extend(against_clocks(name, &calls, &clocks));
        let ratio = calls.median() / marks.median();
        let row = Row::new("… the call ÷ those", format!("{ratio:.3}"));
        rows.push(Row::new("… `performance.mark` with `measure`", &marks));
        rows.push(if name == "Node" { row.against("≤ 0.1", ratio <= 0.1) } else { row });
    }
    Ok(rows)
}

pub fn chromium_call() -> Result<Vec<Row>> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let url = server.page(&format!("cost.html?rounds={}&calls={CALLS}", WARM_UPS + ROUNDS));
    let tracer = live(ajaxtrace().args([
        "--open",
        &url,
        "--browser=chromium",
        "--headless",
        "--mute=off",
        "--js-include=cost.mjs",
    ]))?;
    eventually("the page to finish", || {
        tracer.stdout.text().contains("/jitter?over").then(|| sleep(REST))
    })?;
    let printed = tracer.stdout.text();
    let samples = |name: &str| {
        let mut samples = Samples::new("ns");
        for rest in printed.split(&format!("/jitter?{name}=")).skip(1 + WARM_UPS as usize) {
            samples.add(rest.split(' ').next().context("no figure")?.parse::<f64>()? / 1000.0);
        }
        anyhow::Ok(samples)
    };
    finish(tracer, CALLS * (WARM_UPS + ROUNDS))?;
    Ok(against_clocks("Chromium", &samples("calls")?, &samples("clocks")?))
}

/// From the moment that the command is started until it prints its first line.
pub fn start_up() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for name in ["Node", "Bun", "Deno"] {
        let mut command = command_for(name);
        command.arg(paths::app("launch/cost.mjs"));
        let mut growth = Samples::new("ms");
        for _ in 0..11 {
            let began = Instant::now();
            drop(Program::ready(&mut command)?);
            let plain = began.elapsed();
            let mut traced = live(&mut launching(&command))?;
            let began = Instant::now();
            traced.expect("ready")?;
            growth.add((began.elapsed().as_secs_f64() - plain.as_secs_f64()) * 1000.0);
            traced.signal(Signal::TERM)?;
            ensure!(traced.wait()?.code() == Some(143), "it did not end");
        }
        rows.push(
            Row::new(format!("What launching adds to the start of {name}"), &growth)
                .against("≤ 150 ms", growth.median() <= 150.0),
        );
    }
    Ok(rows)
}
