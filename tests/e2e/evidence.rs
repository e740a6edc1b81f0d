//! Libraries that do one request's work where another set it off, and why a request is not linked.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use testbed::{
    fixtures, install, paths,
    program::Program,
    server::{self, Server},
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::{launch::runtime, *};

const REQUESTS: u64 = 200;
const JARS: &[&str] = &[
    "org.apache.tomcat.embed:tomcat-embed-core:10.1.48",
    "com.google.guava:guava:33.3.1-jre",
    "com.squareup.okhttp3:okhttp:4.12.0",
    "io.projectreactor:reactor-core:3.7.6",
    "io.netty:netty-transport:4.1.121.Final",
    "org.springframework:spring-context:6.2.7",
    "org.glassfish.grizzly:grizzly-http-server:4.0.2",
];
const PACKAGES: &[&str] =
    &["p-queue@8.1.0", "p-limit@6.2.0", "generic-pool@3.9.0", "dataloader@2.2.3", "axios@1.12.2"];

fn java(jdk: u32, main_class: &str) -> Result<Server> {
    let class_path = install::compile("evidence/java", 17, JARS, &[])?;
    Server::start(Command::new(fixtures::jdk_tool(jdk, "java")).args([
        "-cp",
        &class_path,
        main_class,
    ]))
}

/// All at once. Each way has numbers of its own, so that any work tells which it is of.
fn ask_all(port: u16, ways: &[(&str, bool)]) -> Result<()> {
    for (first, (way, _)) in (1..).step_by(REQUESTS as usize).zip(ways) {
        let jobs = first..first + REQUESTS;
        let sent = jobs.map(|job| server::send(port, &format!("/{way}?job={job}")));
        for reply in sent.collect::<Result<Vec<_>>>()? {
            reply.set_read_timeout(Some(std::time::Duration::from_secs(120)))?;
            assert_has(&std::io::read_to_string(reply)?, " 200 ");
        }
    }
    Ok(())
}

fn job_in(request: &Call) -> u64 {
    request.name.rsplit('=').next().unwrap().parse().unwrap()
}

/// No work is missing or under another's request. That of the ways marked true is under its own.
fn assert_none_is_wrong(trace: &Trace, ways: &[(&str, bool)], context: &str) {
    let is_sent = |call: &&Call| call.origin.is_some();
    let sent = trace.requests().into_iter().filter(is_sent).map(|call| (call, vec![job_in(call)]));
    let work = trace.named("work").into_iter().map(|call| (call, trace.spelled(call)));
    let mut owned = vec![[0; 2]; ways.len()];
    for (call, jobs) in work.chain(sent) {
        let root = trace.lineage(call).last().filter(|root| root.kind == "http" && !is_sent(root));
        if let Some(request) = root {
            assert_eq!(jobs, [job_in(request)], "{context}: {call:?} is under {}", request.name);
            owned[((jobs[0] - 1) / REQUESTS) as usize][usize::from(is_sent(&call))] += 1;
        }
    }
    for (&(way, is_followed), [work, sent]) in ways.iter().zip(owned) {
        println!("{context} {way}: {work} calls and {sent} requests are under their own");
        assert!(!is_followed || work == REQUESTS, "{context} {way}: {work}");
        assert!(!way.starts_with("own") || sent == REQUESTS, "{context} {way}: {sent}");
    }
    let working = ways.iter().filter(|(way, _)| *way != "queuedFetch").count() as u64;
    assert_counts(trace, &[("work", working * REQUESTS)], context);
}

#[test]
fn no_java_library_or_loop_puts_work_under_another_request() -> Result<()> {
    let ways = [
        // First, while the pool's workers have been waiting since before the attach.
        ("springExecute", true),
        ("sequential", false),
        ("decorated", false),
        ("direct", false),
        ("listener", false),
        ("okhttp", true),
        ("monoCache", true),
        ("monoCacheInline", true),
        ("blockingLoop", false),
        ("pollingLoop", false),
        ("lockedLoop", false),
        ("serial", false),
        ("netty", true),
    ];
    for jdk in [17, 25] {
        let server = java(jdk, "io.netty.Shaded")?;
        let tracer = Tracer::start(&["record", &jvm(&server.program)])?;
        ask_all(server.port, &ways)?;
        let trace = tracer.stop()?.trace;
        assert_none_is_wrong(&trace, &ways, &format!("JDK {jdk}"));
        assert_has(&Value::from(trace.skipped).to_string(), "it is in flows of its own");
    }
    Ok(())
}

#[test]
fn no_node_library_puts_work_under_another_request_attached_or_launched() -> Result<()> {
    let ways = [
        ("queue", false),
        ("limit", false),
        ("pool", false),
        ("batch", false),
        ("acquire", true),
        ("cached", true),
        ("cachedFinally", true),
        ("queuedFetch", false),
        ("ownFetch", true),
        ("ownAxios", true),
        ("ownGet", true),
    ];
    let words = [paths::app("evidence/node/shared.mjs"), install::from_npm(PACKAGES)?];
    let server = Server::start(Command::new(fixtures::node(22)).args(&words))?;
    let tracer = Tracer::start(&["record", &js(&server.program)])?;
    ask_all(server.port, &ways)?;
    assert_none_is_wrong(&tracer.stop()?.trace, &ways, "attached");

    let words = words.each_ref().map(|word| word.to_str().unwrap());
    let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &runtime("node24"), &words)?;
    let port = tracer.program.expect("ready")?.parse()?;
    ask_all(port, &ways)?;
    server::get(port, "/exit?job=0")?;
    assert_none_is_wrong(&tracer.wait()?.trace, &ways, "launched");
    Ok(())
}

#[test]
fn nor_does_one_within_a_launched_bundle() -> Result<()> {
    let ways = [("queue", false), ("limit", false), ("passed", false), ("cached", true)];
    let (folder, esbuild) = (paths::scratch()?, install::from_npm(&["esbuild@0.25.11"])?);
    let bundle = folder.path().join("server.cjs");
    let mut esbuild = Command::new(esbuild.join("@esbuild/linux-x64/bin/esbuild"));
    esbuild.args(["--bundle", "--platform=node", "--sourcemap", "--log-level=error"]);
    esbuild
        .arg(paths::app("evidence/node/bundled.mjs"))
        .arg(format!("--outfile={}", bundle.display()));
    install::run(esbuild.env("NODE_PATH", install::from_npm(PACKAGES)?))?;

    let words = [bundle.to_str().unwrap()];
    let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &runtime("node24"), &words)?;
    let port = tracer.program.expect("ready")?.parse()?;
    ask_all(port, &ways)?;
    server::get(port, "/exit?job=0")?;
    let done = tracer.wait()?;
    assert_none_is_wrong(&done.trace, &ways, "bundled");
    assert_has(&done.stderr, "skipped the libraries in");
    Ok(())
}

#[test]
fn doctor_names_a_package_of_nodes_that_is_not_followed() -> Result<()> {
    let folder = paths::scratch()?;
    let package = folder.path().join("node_modules/kafkajs/src");
    std::fs::create_dir_all(&package)?;
    std::fs::write(package.join("index.js"), "")?;
    let mut node = Command::new(fixtures::node(22));
    let node = Program::ready(node.arg(paths::app("node/client.js")).current_dir(&folder))?;
    let doctor = ajaxtrace().args(["doctor", &node.pid().to_string()]).output()?;
    assert_has(&String::from_utf8(doctor.stdout)?, "if it uses KafkaJS, that is not followed");
    Ok(())
}

#[test]
fn an_unlinked_request_gets_its_true_reason_and_doctor_names_a_server_that_is_not_followed()
-> Result<()> {
    let (unfollowed, untraced) =
        (java(17, "evidence.Unfollowed")?, java(17, "evidence.Unfollowed")?);
    let doctor = ajaxtrace().args(["doctor", &unfollowed.program.pid().to_string()]).output()?;
    assert_eq!(doctor.status.code(), Some(1));
    assert_has(&String::from_utf8(doctor.stdout)?, "not follow the requests of Grizzly");

    let mut node = Program::node(22, &[], "client.js")?;
    let tracer = Tracer::start(&[&js(&node), &jvm(&unfollowed.program)])?;
    node.ask(&format!("run keptAlive {}/a 3 1", unfollowed.origin()))?;
    node.ask(&format!("run keptAlive {}/b 2 1", untraced.origin()))?;
    let done = tracer.stop()?;
    let named = format!(
        "{}: java ({}) listens there, but ajaxtrace does not follow the requests of Grizzly",
        unfollowed.origin(),
        unfollowed.program.pid()
    );
    let nobody = format!("{}: no traced process listens there", untraced.origin());
    for text in [&done.stderr, &done.read(&["info", "t.ajt"])?] {
        assert_has(text, &named);
        assert_has(text, &nobody);
    }

    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask(&format!("run keptAlive {}/b 2 1", untraced.origin()))?;
    let alone =
        format!("2 requests went to {}, where no traced process listens", untraced.origin());
    assert_has(&tracer.stop()?.stderr, &alone);
    Ok(())
}
