//! An attached Node's requests, beside other monitoring agents and when a hook does not fit.

use std::process::Command;

use anyhow::Result;
use testbed::{
    fixtures, install, paths,
    program::{Program, eventually},
    server,
    tracer::{Tracer, js},
};

use crate::*;

const OPENTELEMETRY: [&str; 4] = [
    "@opentelemetry/api@1.9.0",
    "@opentelemetry/sdk-trace-node@2.1.0",
    "@opentelemetry/instrumentation-http@0.205.0",
    "@opentelemetry/instrumentation-undici@0.16.0",
];

/// Returns it with its server's origin.
fn monitored(packages: &[&str]) -> Result<(Program, String)> {
    let mut command = Command::new(fixtures::node(24));
    command.arg(paths::app("node/monitored.js")).arg(install::from_npm(packages)?);
    let mut node = Program::ready(&mut command)?;
    let origin = node.ask("listen")?;
    Ok((node, origin))
}

/// Starts tracing before or after the job has started the other agent.
fn trace_beside(node: &mut Program, job: &str, is_first: bool, origin: &str) -> Result<Tracer> {
    if !is_first {
        assert_eq!(node.ask(job)?, "true");
    }
    let tracer = Tracer::start(&[&js(node), &format!("--propagate={origin}")])?;
    if is_first {
        assert_eq!(node.ask(job)?, "true");
    }
    Ok(tracer)
}

fn assert_handled(trace: &Trace, paths: &[&str]) {
    let requests = trace.named("handle").into_iter().map(|call| {
        let request = trace.lineage(call).find(|it| it.kind == "http");
        request.map(|it| (it.name.clone(), it.status))
    });
    let expected = paths.iter().map(|path| Some((format!("GET {path}"), Some(200))));
    assert_eq!(requests.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    assert_eq!(trace.requests().len(), paths.len());
}

#[test]
fn beside_opentelemetry_both_see_every_request_and_one_traceparent_is_sent() -> Result<()> {
    for is_first in [false, true] {
        let (mut node, origin) = monitored(&OPENTELEMETRY)?;
        let tracer = trace_beside(&mut node, "otel", is_first, &origin)?;
        // A span of the client's and one of the server's, for each.
        let send = |node: &mut Program| -> Result<()> {
            assert_eq!(node.ask("send")?, "1,1,1");
            let mut spans = 0;
            eventually("six spans", || {
                spans += node.ask("spans").ok()?.parse::<u32>().ok()?;
                (spans == 6).then_some(())
            })
        };
        send(&mut node)?;
        assert_handled(&tracer.stop()?.trace, &["/appended", "/http", "/fetch"]);
        send(&mut node)?;

        let tracer = Tracer::start(&[&js(&node), &format!("--propagate={origin}")])?;
        node.ask("disable")?;
        assert_eq!([node.ask("send")?, node.ask("spans")?], ["1,1,1", "0"]);
        assert_handled(&tracer.stop()?.trace, &["/appended", "/http", "/fetch"]);
        assert_eq!([node.ask("send")?, node.stderr.text()], ["1,0,0", ""]);
    }
    Ok(())
}

#[test]
fn under_pm2s_agent_every_request_is_seen() -> Result<()> {
    for is_first in [false, true] {
        let (mut node, origin) = monitored(&["@pm2/io@6.1.0"])?;
        let port = origin.rsplit(':').next().unwrap().parse()?;
        let tracer = trace_beside(&mut node, "pm2", is_first, &origin)?;
        server::get(port, "/outside")?;
        assert_eq!(node.ask("send")?, "1,1,1");
        assert_handled(&tracer.stop()?.trace, &["/outside", "/appended", "/http", "/fetch"]);
        assert_eq!([node.ask("send")?, node.stderr.text()], ["1,0,0", ""]);
    }
    Ok(())
}

#[test]
fn if_one_hook_does_not_fit_none_of_its_kind_goes_in_and_that_is_said() -> Result<()> {
    let mut node = Program::node(24, &[], "quiet.js")?;
    node.ask("harden")?;
    let tracer = Tracer::start(&[&js(&node)])?;
    assert_eq!(node.ask("fetches /half-hooked")?, "hello");
    let done = tracer.stop()?;
    assert_has(&done.stderr, "the requests that its servers take");
    assert_has(&done.stderr, "do not fit node:http in Node 24.");
    // With only some hooks, the server's half would be there and never end.
    let request = done.trace.only("GET /half-hooked");
    assert_eq!((request.status, request.server_ns, &*request.end), (Some(203), None, "return"));
    Ok(())
}
