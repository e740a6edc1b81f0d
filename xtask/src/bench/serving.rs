//! ajaxtrace on a client and a server that are at work.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testbed::{
    fixtures, paths,
    program::{Program, Signal},
    server::{Container, Server},
    tracer::{js, jvm, live},
};

use super::{Row, Samples, ajaxtrace};

/// A name, how to start the server, and the path to ask for.
type Case<'a> = (&'a str, &'a dyn Fn() -> Result<Server>, &'a str);

/// Each round has new programs, since the first attach to a JVM is the slowest.
pub fn first_flow() -> Result<Vec<Row>> {
    let tomcat = || Server::truth(Container::Tomcat10, 21, &[]);
    let spring = || Server::spring_boot(&fixtures::jdk_tool(21, "java"), &[]);
    let servers: [Case; 2] =
        [("Tomcat", &tomcat, "/jitter"), ("Spring Boot", &spring, "/items?count=5")];
    let measure = |(name, start, path): Case| {
        let mut millis = Samples::new("ms");
        for _ in 0..5 {
            let server = start()?;
            server.get(path)?;
            let script = paths::app("node/module.mjs");
            let node = Program::ready(
                Command::new(fixtures::node(24)).arg(script).arg(server.origin() + path),
            )?;
            let began = Instant::now();
            let mut tracer = Program::start(ajaxtrace().args([js(&node), jvm(&server.program)]))?;
            while !tracer.expect("Flow")?.contains('→') {}
            millis.add(began.elapsed().as_secs_f64() * 1000.0);
        }
        let work = format!("From the start to the first linked flow, Node and {name}");
        Ok(Row::new(work, &millis).against("≤ 2 s", millis.median() <= 2000.0))
    };
    servers.into_iter().map(measure).collect()
}

/// The longest that a request took, from before the attach until after the detach.
fn longest_pause(server: &Server, target: &str, path: &str) -> Result<[Duration; 2]> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let asker = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_over.load(Ordering::Relaxed) {
                let began = Instant::now();
                server.get(path)?;
                longest = longest.max(began.elapsed());
                thread::sleep(Duration::from_millis(5));
            }
            anyhow::Ok(longest)
        });
        let trace = || {
            let began = Instant::now();
            let mut tracer = Program::start(ajaxtrace().arg(target))?;
            while !tracer.expect("")?.contains("GET /") {}
            let first_flow = began.elapsed();
            tracer.signal(Signal::INT)?;
            tracer.wait().map(|_| first_flow)
        };
        let first_flow = trace();
        is_over.store(true, Ordering::Relaxed);
        Ok([first_flow?, asker.join().expect("it does not panic")?])
    })
}

pub fn attach_pause() -> Result<Vec<Row>> {
    let spring = || Server::spring_boot(&fixtures::jdk_tool(21, "java"), &[]);
    let express = || {
        let mut node = Command::new(fixtures::node(24));
        Server::start(node.env("PACKAGES", fixtures::packages()).arg(paths::app("node/hello.js")))
    };
    let next = || {
        let mut node = Command::new(fixtures::node(24));
        Server::start(
            node.env("NODE_ENV", "production").arg(fixtures::next_server("node/next", "15.5.6")),
        )
    };
    let servers: [Case; 3] = [
        ("Spring Boot", &spring, "/items?count=5"),
        ("Express", &express, "/"),
        ("Next.js", &next, "/"),
    ];
    let mut rows = Vec::new();
    for (name, start, path) in servers {
        let mut millis = [(); 2].map(|()| Samples::new("ms"));
        for _ in 0..5 {
            let server = start()?;
            (0..2000).try_for_each(|_| server.get(path).map(drop))?;
            let target = if name == "Spring Boot" { jvm } else { js }(&server.program);
            for (samples, time) in millis.iter_mut().zip(longest_pause(&server, &target, path)?) {
                samples.add(time.as_secs_f64() * 1000.0);
            }
        }
        let [first_flow, pause] = &millis;
        rows.extend([
            Row::new(format!("From the start to the first flow, {name}"), first_flow)
                .against("≤ 2 s", first_flow.median() <= 2000.0),
            Row::new("… its longest request, from the attach to the detach", pause)
                .against("≤ 250 ms", pause.median() <= 250.0),
        ]);
    }
    Ok(rows)
}

pub fn memory() -> Result<Vec<Row>> {
    const SPELL: Duration = Duration::from_secs(30);
    const JOBS: u64 = 2000;
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let mut node = Program::node(24, &[], "client.js")?;
    let folder = tempfile::tempdir()?;
    let recording = folder.path().join("t.ajt");
    let flags = ["record", &js(&node), &jvm(&server.program), "--syscalls", "-o"];
    let mut tracer = live(ajaxtrace().args(flags).arg(&recording))?;

    let (mut rows, mut requests) = (Vec::new(), 0);
    for _ in 0..3 {
        let began = Instant::now();
        while began.elapsed() < SPELL {
            node.ask(&format!("run keptAlive {}/many?n=20 {JOBS} 32", server.origin()))?;
            requests += JOBS;
        }
        let peak = tracer.status_field("VmHWM")? / 1024;
        let work = format!("ajaxtrace's peak memory after {requests} requests");
        rows.push(Row::new(work, format!("{peak} MB")).against("≤ 200 MB", peak <= 200));
    }
    tracer.signal(Signal::INT)?;
    tracer.wait()?;
    let info: serde_json::Value = serde_json::from_slice(
        &ajaxtrace().args(["info", "--json"]).arg(recording).output()?.stdout,
    )?;
    ensure!(
        info["lost_events"] == 0 && info["counts"]["linked_requests"] == requests,
        "inexact: {info}"
    );
    Ok(rows)
}
