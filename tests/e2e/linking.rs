use std::process::Command;

use anyhow::Result;
use testbed::{
    NODES, fixtures, paths,
    program::Program,
    server::{Container, Server},
    services::Keys,
    tracer::{Finished, Tracer, js, jvm},
};

use crate::*;

pub struct Pair {
    pub node: Program,
    pub server: Server,
}

impl Pair {
    pub fn new(major: u32, container: Container, jdk: u32) -> Result<Self> {
        Self::with(major, Server::truth(container, jdk, &[])?)
    }

    pub fn with(major: u32, server: Server) -> Result<Self> {
        Ok(Self { node: Program::node(major, &[], "client.js")?, server })
    }

    pub fn trace(&self, flags: &[&str]) -> Result<Tracer> {
        Tracer::start(&[&[&*js(&self.node), &jvm(&self.server.program)], flags].concat())
    }

    pub fn run(&mut self, way: &str, path: &str, jobs: usize, at_once: usize) -> Result<String> {
        self.node.ask(&format!("run {way} {}{path} {jobs} {at_once}", self.server.origin()))
    }
}

/// Checks that every stretch of the caller, the servlet and the callback spell one job's number.
pub fn assert_no_mixing(trace: &Trace, request: &Call) -> u64 {
    let caller = trace.lineage(request).find(|call| !trace.spelled(call).is_empty());
    let mut jobs = trace.spelled(caller.unwrap_or_else(|| panic!("{request:?} has no caller")));
    let served = trace.subtree(request).into_iter().flat_map(|call| trace.spelled(call));
    jobs.extend(served);
    assert!(jobs.iter().all(|&job| job == jobs[0]), "{request:?} mixes the jobs {jobs:?}");
    jobs[0]
}

fn servlets<'a>(trace: &'a Trace, request: &Call) -> Vec<&'a Call> {
    trace.children(request).into_iter().filter(|call| call.is("TruthServlet.service")).collect()
}

pub fn assert_all_linked(done: &Finished, count: usize, link: &str) {
    let (trace, requests) = (&done.trace, done.trace.requests());
    assert_eq!((requests.len(), trace.lost_events), (count, 0), "{}", done.stderr);
    for request in requests {
        assert_eq!(request.link.as_deref(), Some(link), "{request:?}\n{}", done.stderr);
        assert_no_mixing(trace, request);
        assert!(!servlets(trace, request).is_empty(), "{request:?}");
        assert_eq!(request.exclusive_ns + request.server_ns.unwrap(), request.inclusive_ns);
    }
}

#[test]
fn a_thousand_requests_with_one_url_are_each_linked_to_their_own_servlet_call() -> Result<()> {
    let mut pair = Pair::new(24, Container::Tomcat10, 21)?;
    pair.run("keptAlive", "/jitter", 500, 32)?;
    let tracer = pair.trace(&[])?;
    pair.run("keptAlive", "/jitter", 1000, 32)?;
    let done = tracer.stop()?;
    assert_all_linked(&done, 1000, "socket");

    let trace = &done.trace;
    let mut jobs: Vec<u64> =
        trace.requests().iter().map(|request| assert_no_mixing(trace, request)).collect();
    jobs.sort_unstable();
    assert_eq!(jobs, (501..=1500).collect::<Vec<_>>());
    for request in trace.requests() {
        let children = trace.children(request);
        let shape: Vec<_> = names(children.clone())
            .into_iter()
            .zip(children.iter().map(|call| call.is_async))
            .collect();
        assert_eq!(shape, [("service", false), ("onReply", true)]);
        assert_eq!(
            (request.is_async, request.status, &request.origin),
            (true, Some(200), &Some(pair.server.origin()))
        );
    }
    Ok(())
}

#[test]
fn every_way_of_sending_is_tied_to_its_caller_on_every_node_while_objects_move() -> Result<()> {
    let server = Server::truth(Container::Tomcat11, 25, &[])?;
    let mut pair = Pair { node: Program::node(NODES[0], &[], "client.js")?, server };
    for major in NODES {
        pair.node = Program::node(major, &[], "client.js")?;
        pair.node.ask("churn")?;
        let tracer = pair.trace(&[])?;
        let ways =
            ["keptAlive", "queued", "fresh", "awaited", "chained", "pooled", "throughLibrary"];
        for way in ways {
            pair.run(way, "/jitter", 100, 32)?;
        }
        pair.run("pooled", "/redirect", 50, 32)?;
        let done = tracer.stop()?;
        assert_all_linked(&done, 100 * ways.len() + 2 * 50, "socket");
        assert_eq!(
            done.trace.requests().iter().filter(|request| request.status == Some(302)).count(),
            50
        );
        assert_eq!(
            names(done.trace.calls.iter().filter(|call| call.partial)),
            [""; 0],
            "Node {major}"
        );
        let callbacks = done.trace.named("onReply");
        assert_eq!(callbacks.len(), 400);
        assert!(
            callbacks.iter().all(|call| done.trace.parent(call).unwrap().kind == "http"),
            "Node {major}"
        );
    }
    Ok(())
}

#[test]
fn every_container_links_plain_dispatched_async_and_failing_requests() -> Result<()> {
    for container in Container::ALL {
        let mut pair = Pair::new(22, container, container.oldest_jdk())?;
        let tracer = pair.trace(&[])?;
        for path in ["/jitter?a=%20b", "/forward", "/async", "/throw", "/include", "/missing"] {
            pair.run("keptAlive", path, 40, 8)?;
        }
        let done = tracer.stop()?;
        assert_all_linked(&done, 240, "socket");
        for request in done.trace.named("GET /async") {
            assert_eq!(servlets(&done.trace, request).len(), 2, "{container:?}");
            assert!(request.server_ns.unwrap() >= 20 * MILLISECOND);
        }
        for request in done.trace.named("GET /throw") {
            assert_eq!(
                (request.status, &*servlets(&done.trace, request)[0].end),
                (Some(500), "throw")
            );
        }
        assert_counts(&done.trace, &[("TruthServlet.service", 240 + 4 * 40)], container);
    }
    Ok(())
}

#[test]
fn one_in_ten_requests_is_traced_whole_through_two_servers_and_the_totals_cover_those() -> Result<()>
{
    let last = Server::truth(Container::Jetty12, 21, &[])?;
    let mut pair = Pair::new(24, Container::Tomcat10, 17)?;
    let paths = ["/hand?by=future", &format!("/onward?by=send&to={}/forward", last.origin())];
    // A cold server can take over a second, after which a caller is delivered in parts.
    paths.iter().try_for_each(|path| pair.run("keptAlive", path, 16, 8).map(drop))?;
    let tracer =
        pair.trace(&["--one-in=10", &jvm(&last.program), "--propagate", &last.origin()])?;
    paths.iter().try_for_each(|path| pair.run("keptAlive", path, 200, 8).map(drop))?;
    let done = tracer.stop()?;
    assert_has(&done.stderr, "skipped all but one request in 10");
    // The last server picks those that the first did, and a tenth of the others.
    let counts = [("onReply", 40), ("HandOffs.work", 60), ("GET /forward", 20 + 18)];
    assert_counts(&done.trace, &counts, "");
    let mut sent = done.trace.requests();
    sent.retain(|request| request.origin.is_some());
    assert!(sent.len() == 60 && sent.iter().all(|request| request.link.is_some()));
    sent.iter().for_each(|request| _ = assert_no_mixing(&done.trace, request));
    assert_eq!(
        Trace::parse(&done.read(&["export", "--format=json", "t.ajt"])?)?.count("onReply"),
        40
    );
    Ok(())
}

#[test]
fn an_aborted_request_keeps_its_own_servlet_call() -> Result<()> {
    let mut pair = Pair::new(20, Container::Tomcat10, 17)?;
    pair.run("aborted", "/sleep?n=600", 8, 8)?;
    pair.server.get("/sleep?n=200")?;
    let tracer = pair.trace(&[])?;
    pair.run("aborted", "/sleep?n=700", 40, 8)?;
    pair.server.get("/sleep?n=800")?;
    let trace = tracer.stop()?.trace;
    let aborted: Vec<_> =
        trace.named("GET /sleep?n=700").into_iter().filter(|call| call.origin.is_some()).collect();
    assert_eq!(aborted.len(), 40);
    for request in &aborted {
        assert_eq!((&*request.end, request.status), ("throw", None));
        assert_no_mixing(&trace, request);
    }
    // One that the server reads only after the abort cannot be linked.
    assert!(aborted.iter().filter(|request| request.link.is_some()).count() >= 32);
    assert_eq!(trace.count("pause"), 41);
    Ok(())
}

#[test]
fn https_is_linked_by_its_socket() -> Result<()> {
    let keys = Keys::new()?;
    let mut pair =
        Pair::with(26, Server::truth(Container::Tomcat10, 21, &[&keys.java_flags()[0]])?)?;
    let tracer = pair.trace(&[])?;
    pair.node.ask(&format!("run secure https://127.0.0.1:{}/jitter 100 8", pair.server.port))?;
    assert_all_linked(&tracer.stop()?, 100, "socket");
    Ok(())
}

#[test]
fn through_a_proxy_only_traceparent_links() -> Result<()> {
    let mut pair = Pair::new(20, Container::Jetty12, 21)?;
    let proxy = Server::start(
        Command::new(fixtures::node(24)).arg(paths::app("node/proxy.js")).arg(pair.server.origin()),
    )?;
    let origin = proxy.origin();

    let tracer = pair.trace(&[])?;
    pair.node.ask(&format!("run keptAlive {origin}/jitter 100 32"))?;
    assert_eq!(pair.node.ask(&format!("text {origin}/traceparent"))?, "null null");
    let done = tracer.stop()?;
    assert_eq!(done.trace.named("GET /jitter").len(), 200);
    assert!(done.trace.requests().iter().all(|request| request.link.is_none()));
    assert_has(&done.stderr, "102 requests were not linked");
    assert_has(&done.stderr, &format!("to {origin}: a proxy or NAT seems to lie between"));
    assert_has(&done.stderr, &format!("--propagate {origin}"));

    let tracer = pair.trace(&["--propagate", &origin])?;
    for way in ["keptAlive", "awaited"] {
        pair.node.ask(&format!("run {way} {origin}/jitter 200 32"))?;
    }
    assert_all_linked(&tracer.stop()?, 400, "traceparent");

    let tracer = pair.trace(&["--propagate", &origin])?;
    let own = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    assert_eq!(pair.node.ask(&format!("text {origin}/traceparent {own}"))?, format!("{own} {own}"));
    assert_eq!(pair.node.ask(&format!("text {}/traceparent", pair.server.origin()))?, "null null");
    assert_eq!(tracer.stop()?.trace.requests()[0].trace_id.as_deref(), Some(&own[3..35]));
    assert_eq!(pair.node.ask(&format!("text {origin}/traceparent"))?, "null null");
    Ok(())
}

#[test]
fn requests_in_flight_at_the_attach_are_never_given_to_another() -> Result<()> {
    let mut pair = Pair::new(22, Container::Tomcat10, 17)?;
    pair.node.send(&format!("run queued {}/jitter 4000 32", pair.server.origin()))?;
    let tracer = pair.trace(&[])?;
    pair.node.expect("done")?;
    let trace = tracer.stop()?.trace;
    let linked: Vec<_> = trace
        .requests()
        .into_iter()
        .filter(|call| call.link.is_some() && call.parent.is_some())
        .collect();
    assert!(linked.len() > 500, "{}", linked.len());
    linked.iter().for_each(|request| _ = assert_no_mixing(&trace, request));
    Ok(())
}

#[test]
fn a_main_loop_prints_a_tree_for_each_request_while_it_goes_on() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 17, &[])?;
    let node = Program::ready(
        Command::new(fixtures::node(24))
            .arg(paths::app("node/module.mjs"))
            .arg(server.origin() + "/jitter"),
    )?;
    let mut tracer = Tracer::start(&[&js(&node), &jvm(&server.program)])?;
    for _ in 0..10 {
        tracer.program.expect("Flow")?;
    }
    let done = tracer.stop()?;
    let trees: Vec<&str> =
        done.stdout.split("Flow ").filter(|tree| tree.contains("js       ")).collect();
    assert!(trees.iter().all(|tree| tree.matches("GET /jitter ").count() <= 1), "{}", done.stdout);
    let whole = [
        "(top level)  module.mjs",
        "check  module.mjs:5",
        "GET /jitter  200",
        "TruthServlet.service",
    ];
    assert!(
        trees.iter().filter(|tree| whole.iter().all(|part| tree.contains(part))).count() >= 5,
        "{}",
        done.stdout
    );
    Ok(())
}

#[test]
fn node_alone_shows_its_requests_and_secrets_are_never_stored() -> Result<()> {
    let mut pair = Pair::new(20, Container::Tomcat10, 17)?;
    for (flags, link) in [
        (vec![js(&pair.node)], None),
        (vec![js(&pair.node), jvm(&pair.server.program)], Some("socket")),
    ] {
        let tracer = Tracer::start(&flags.iter().map(String::as_str).collect::<Vec<_>>())?;
        pair.run("awaited", "/jitter?id=duke&api_key=hunter2", 2, 1)?;
        let done = tracer.stop()?;
        assert_eq!(done.trace.only("GET /jitter?id=duke&api_key=***").link.as_deref(), link);
        let outputs = done.stdout.clone()
            + &done.stderr
            + &done.read(&["export", "--format=json", "t.ajt"])?;
        assert!(!outputs.contains("hunter2") && !outputs.contains("not linked"));
    }
    Ok(())
}
