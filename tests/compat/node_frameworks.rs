//! Node's frameworks, timers, streams and WebSockets, attached and launched.

use std::process::Command;

use anyhow::Result;
use testbed::{
    compat::{pick, releases},
    fixtures, install,
    program::Program,
    server::{self, Server},
    tracer::{Finished, Tracer, ajaxtrace, js},
};

use crate::node_stacks::{AT_ONCE, app, ask, assert_each_has_its_job, jobs};

fn modules(packages: &[&str]) -> Result<String> {
    Ok(install::from_npm(packages)?.display().to_string())
}

/// In the long form a server gets 10,000 requests in all.
fn rounds(ways: &[&str]) -> u64 {
    pick(1, 50_u64.div_ceil(ways.len() as u64))
}

/// Traces a server attached and launched, whose replies must be as they are without us.
fn trace(major: u32, arguments: &[&str], ways: &[&str], exit: &str) -> Result<[Finished; 2]> {
    // The parts of a streamed page come in any order.
    let comparable = |it: String| if it.contains("<html") { it[..15].to_owned() } else { it };
    let round = |port| -> Result<Vec<String>> {
        let replies = ways.iter().map(|way| ask(port, way, AT_ONCE)).collect::<Result<Vec<_>>>()?;
        Ok(replies.into_iter().flatten().map(comparable).collect())
    };
    let node = [fixtures::node(major).display().to_string()];
    let server = Server::start(Command::new(&node[0]).args(arguments))?;
    let plain = round(server.port)?;
    assert!(plain.iter().all(|reply| reply.starts_with("http/1.1 200")), "{}", plain[0]);
    let load =
        |port| (0..rounds(ways)).try_for_each(|_| round(port).map(|it| assert_eq!(it, plain)));
    let tracer = Tracer::start(&["record", &js(&server.program)])?;
    load(server.port)?;
    let attached = tracer.stop()?;
    assert_eq!(round(server.port)?, plain);

    let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &node, arguments)?;
    let port = tracer.program.expect("ready")?.parse()?;
    load(port)?;
    server::get(port, exit)?;
    let both = [attached, tracer.wait()?];
    both.iter().for_each(|done| assert!(!done.stderr.contains("do not fit"), "{}", done.stderr));
    Ok(both)
}

fn check_framework(name: &str, packages: &[&str], major: u32) -> Result<()> {
    let arguments = [&*app("frameworks.mjs"), &modules(packages)?, name];
    for done in trace(major, &arguments, &["later"], "/exit")? {
        assert_each_has_its_job(&done, "later", 4, rounds(&["later"]));
    }
    Ok(())
}

#[test]
fn express_and_fastify_keep_each_step_under_its_request_past_a_shared_permit() -> Result<()> {
    for (name, major) in [("express", 22), ("fastify", 24)] {
        for release in releases(&format!("`{name}`")) {
            check_framework(name, &[&format!("{name}@{release}")], major)?;
        }
    }
    Ok(())
}

#[test]
fn nest_keeps_guards_interceptors_controllers_and_filters_under_their_request() -> Result<()> {
    for release in releases("NestJS") {
        let [core, common, platform] =
            ["core", "common", "platform-express"].map(|it| format!("@nestjs/{it}@{release}"));
        let packages = [&*core, &common, &platform, "rxjs@7.8.2", "reflect-metadata@0.2.2"];
        check_framework("nest", &packages, 24)?;
    }
    Ok(())
}

#[test]
fn next_keeps_pages_components_and_handlers_under_their_request() -> Result<()> {
    let ways = ["props", "components", "handler"];
    for (release, major) in releases("Next.js").iter().rev().zip([24, 22]) {
        let server = fixtures::next_server("stacks-node/next", release).display().to_string();
        for done in trace(major, &[&server, &app("spell.cjs")], &ways, "/api/exit")? {
            ways.iter().for_each(|way| assert_each_has_its_job(&done, way, 2, rounds(&ways)));
            for request in done.trace.named("GET /handler") {
                let fetched = format!("GET /stock.txt?job={}", jobs(&done.trace, request)[0]);
                assert!(done.trace.subtree(request).iter().any(|it| it.name == fetched));
            }
        }
    }
    Ok(())
}

#[test]
fn timers_callbacks_streams_and_awaits_keep_their_request_and_a_queue_gets_none_wrong() -> Result<()>
{
    let packages = ["koa@2.16.1", "koa-bodyparser@4.4.1", "async@3.2.6", "bottleneck@2.19.5"];
    let (script, modules) = (app("callbacks.cjs"), modules(&packages)?);
    let own = "timeout immediate tick microtask file hash promisified listener piped named";
    let own: Vec<_> = own.split(' ').collect();
    for (major, listener, ways) in [(20, "own", &own[..]), (24, "awaits", &["awaited"])] {
        for done in trace(major, &[&script, &modules, listener], ways, "/exit")? {
            ways.iter().for_each(|way| assert_each_has_its_job(&done, way, 1, rounds(ways)));
        }
    }
    let queues = ["queued", "queuedByHand", "queuedInBatch", "queuedInArrow", "queuedByKind"];
    for (listener, ways) in [("own", &queues[..]), ("queue", &queues[..1])] {
        for done in trace(22, &[&script, &modules, listener], ways, "/exit")? {
            assert_eq!(done.trace.count("work"), rounds(ways) * AT_ONCE * ways.len() as u64);
            for request in done.trace.requests().into_iter().filter(|it| it.name != "GET /exit") {
                let own: u64 = request.name.rsplit('=').next().unwrap().parse()?;
                assert!(jobs(&done.trace, request).iter().all(|&job| job == own), "{request:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_websocket_message_is_a_call_that_holds_its_handler() -> Result<()> {
    for release in releases("`ws`") {
        let arguments = [&*app("sockets.cjs"), &modules(&[&format!("ws@{release}")])?];
        let node = [fixtures::node(24).display().to_string()];
        let mut program = Program::ready(Command::new(&node[0]).args(arguments))?;
        let attached = Tracer::start(&["record", &js(&program)])?;
        program.ask(&AT_ONCE.to_string())?;
        let attached = attached.stop()?;
        let mut launched = Tracer::launch(ajaxtrace().arg("record"), &node, &arguments)?;
        launched.program.expect("ready")?;
        launched.program.ask(&AT_ONCE.to_string())?;
        launched.program.close_stdin();

        for done in [attached, launched.wait()?] {
            let trace = &done.trace;
            for path in ["/ws", "/own"] {
                let messages = trace.named(&format!("process {path}"));
                let mut found: Vec<_> = messages.iter().map(|it| jobs(trace, it)).collect();
                found.sort_unstable();
                // Once in the server, and once in the client.
                let expected: Vec<_> = (1..=AT_ONCE).flat_map(|job| [[job]; 2]).collect();
                assert_eq!(found, expected, "{path}: {}", done.stderr);
                let sent = trace.named(&format!("send {path}"));
                let by =
                    |name| sent.iter().filter(|it| trace.lineage(it).any(|it| it.is(name))).count();
                assert_eq!([by("talk"), by("echo")], [AT_ONCE as usize; 2]);
                assert!(messages.iter().chain(&sent).all(|it| it.kind == "message"));
            }
        }
    }
    Ok(())
}

#[test]
fn a_stack_overflow_stays_catchable_in_a_node_that_async_hooks_would_kill() -> Result<()> {
    let node = [install::program("nodejs=22.17.0", "node")?.display().to_string()];
    let mut tracer = Tracer::launch(ajaxtrace().arg("record"), &node, &[&app("overflow.cjs")])?;
    for _ in 0..2 {
        assert_eq!(tracer.program.expect("caught")?, "RangeError");
    }
    assert_eq!(tracer.wait()?.trace.count("GET /"), 1);
    Ok(())
}
