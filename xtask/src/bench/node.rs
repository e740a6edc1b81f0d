//! What an attach costs a Node that is at work.

use std::process::Command;

use anyhow::{Result, ensure};
use testbed::{
    fixtures, install, paths,
    program::{Program, Signal},
    server::Server,
    tracer::{js, live},
};

use super::{
    Row, Samples, ajaxtrace, client,
    overhead::{Account, SETTLING, cpu_micros},
};

const OPENTELEMETRY: [&str; 3] = [
    "@opentelemetry/api@1.9.0",
    "@opentelemetry/sdk-trace-node@2.1.0",
    "@opentelemetry/instrumentation-http@0.205.0",
];

const WORKS: [(&str, &str); 3] =
    [("markdown", "marked"), ("bundle", "React, from a bundle"), ("compiler", "TypeScript")];

/// With the README's command, which prints flows.
pub fn busy() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (work, name) in WORKS {
        let start = || Program::ready(&mut fixtures::busy_node(24, work));
        let mut nodes = [start()?, start()?];
        nodes.iter_mut().try_for_each(|node| node.ask("work 5000").map(drop))?;
        let mut tracer = live(ajaxtrace().arg(js(&nodes[1])))?;
        nodes[1].ask("work 3000")?;
        let mut micros = [(); 2].map(|()| Samples::new("µs"));
        for _ in 0..15 {
            for (at, node) in nodes.iter_mut().enumerate() {
                let pids = [node.pid(), tracer.pid()];
                let spent = || pids[..=at].iter().map(|&pid| cpu_micros(pid)).sum::<f64>();
                let before = spent();
                let jobs: f64 = node.ask("work 400")?.parse()?;
                std::thread::sleep(SETTLING);
                micros[at].add((spent() - before) / jobs);
            }
        }
        ensure!(nodes[0].ask("once")? == nodes[1].ask("once")?, "{name} gives another result");
        tracer.signal(Signal::INT)?;
        tracer.wait()?;
        ensure!(tracer.stdout.text().contains("; 0 events lost"), "{}", tracer.stderr.text());
        let ratio = micros[1].ratio_to(&micros[0]);
        rows.extend([
            Row::new(format!("CPU a job of {name}, untraced"), &micros[0]),
            Row::new("… from 3 s after the attach", format!("{}: {ratio:.2} ×", micros[1]))
                .against("≤ 2", ratio <= 2.0),
        ]);
    }
    Ok(rows)
}

/// Untraced, to be attached to, and under OpenTelemetry's SDK.
fn variants(script: &str) -> Result<[Command; 3]> {
    let mut commands = [(); 3].map(|()| Command::new(fixtures::node(24)));
    commands[2].env("OPENTELEMETRY", install::from_npm(&OPENTELEMETRY)?);
    commands[2].arg("--require").arg(paths::app("node/opentelemetry.js"));
    for command in &mut commands {
        command.env("PACKAGES", fixtures::packages()).arg(paths::app("node").join(script));
    }
    Ok(commands)
}

/// `work` has one of the `variants` handle some requests, each of which calls `function` once.
fn compare(
    name: &str,
    pids: [u32; 3],
    function: &str,
    mut work: impl FnMut(usize) -> Result<u64>,
) -> Result<Vec<Row>> {
    let mut accounts = [(); 3].map(|()| Account::new());
    let mut race = |accounts: &mut [Account], warm_ups, rounds| {
        for round in 0..warm_ups + rounds {
            for (at, account) in accounts.iter_mut().enumerate() {
                if round == warm_ups {
                    account.forget_samples();
                }
                account.measure(pids[at], || work(at))?;
            }
        }
        anyhow::Ok(())
    };
    race(&mut accounts, 6, 0)?;
    accounts[1].record(&format!("--js-pid={}", pids[1]), &[])?;
    race(&mut accounts, 6, 21)?;
    accounts[1].finish(function, |requests| requests)?;
    let [plain, attached, peer] = &accounts;
    let to_peer = attached.total.ratio_to(&peer.total);
    let mut rows = vec![
        Row::new(format!("CPU a request in {name}, untraced"), &plain.total),
        attached.row("… attached, five calls each", &plain.total, Some(("≤ 1.3", 1.3))),
        peer.row("… under OpenTelemetry's SDK instead", &plain.total, None),
        Row::new("… attached ÷ that", format!("{to_peer:.2}")).against("< 1", to_peer < 1.0),
    ];
    race(&mut accounts[..2], 6, 15)?;
    rows.push(accounts[1].row("… after detaching", &accounts[0].total, Some(("≤ 1.05", 1.05))));
    Ok(rows)
}

pub fn client() -> Result<Vec<Row>> {
    const REQUESTS: u64 = 4000;
    let server = Server::start(Command::new(fixtures::node(24)).arg(paths::app("node/hello.js")))?;
    let [a, b, c] = variants("five-calls.js")?.map(|mut command| Program::ready(&mut command));
    let mut nodes = [a?, b?, c?];
    let job = format!("run {} {REQUESTS}", server.port);
    let pids = nodes.each_ref().map(Program::pid);
    compare("Node's client", pids, "onEnd", |at| nodes[at].ask(&job).map(|_| REQUESTS))
}

pub fn express() -> Result<Vec<Row>> {
    let [a, b, c] = variants("five-served.js")?.map(|mut command| Server::start(&mut command));
    let servers = [a?, b?, c?];
    let pids = servers.each_ref().map(|server| server.program.pid());
    compare("Express", pids, "show", |at| client::load(servers[at].port, "/item/7", 16, 250))
}

/// Express and Next.js are among the servers of `attach-pause`.
pub fn stall() -> Result<Vec<Row>> {
    let [mut stalls, mut starts] = [(); 2].map(|()| Samples::new("ms"));
    for _ in 0..5 {
        let mut node = Program::ready(&mut fixtures::busy_node(24, "compiler"))?;
        node.ask("work 3000")?;
        node.ask("watch")?;
        let began = std::time::Instant::now();
        let mut tracer = live(ajaxtrace().arg(js(&node)))?;
        starts.add(began.elapsed().as_secs_f64() * 1000.0);
        tracer.signal(Signal::INT)?;
        tracer.wait()?;
        stalls.add(node.ask("longestTurn")?.parse()?);
    }
    Ok(vec![
        Row::new("The longest stall at an attach to a bundle of 9 MB", &stalls)
            .against("≤ 250 ms", stalls.median() <= 250.0),
        Row::new("… until all of it is traced", &starts),
    ])
}
