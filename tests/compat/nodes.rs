//! Each release of Node that the manual claims, attached.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use anyhow::Result;
use testbed::{
    NODES,
    compat::releases,
    fixtures, install, paths,
    program::{Program, eventually},
    trace::Call,
    tracer::{Tracer, js},
};

/// Runs a check on a script of `tests/apps/node` in every release, and sees that it printed no error.
fn on_each(script: &str, check: impl Fn(&mut Program, &str) -> Result<()>) -> Result<()> {
    for major in NODES {
        for release in releases(&format!("Node {major}")) {
            let usual = fixtures::node(major);
            let version = Command::new(&usual).arg("--version").output()?.stdout;
            let program = match version == format!("v{release}\n").as_bytes() {
                true => usual,
                false => install::program(&format!("nodejs={release}"), "node")?,
            };
            let mut node =
                Program::ready(Command::new(program).arg(paths::app("node").join(script)))?;
            check(&mut node, &release).map_err(|error| error.context(release.clone()))?;
            assert_eq!(node.stderr.text(), "", "{release}");
        }
    }
    Ok(())
}

#[test]
fn results_are_the_same_and_counts_exact() -> Result<()> {
    on_each("calls.js", |node, release| {
        node.ask("counts 300")?;
        let jobs = ["counts 1", "shapes 100", "late 100", "worker", "inspector"];
        let run = |node: &mut Program| -> Result<Vec<_>> {
            jobs.iter().map(|job| node.ask(job)).collect()
        };
        let (plain, unpatched) = (run(node)?, node.ask("patched")?);
        let tracer = Tracer::start(&[&js(node)])?;
        assert_eq!(run(node)?, plain, "{release}");
        let trace = tracer.stop()?.trace;
        assert_eq!((run(node)?, node.ask("patched")?), (plain, unpatched), "{release}");

        let expected = [
            ("add", 1000),
            ("Point", 1000),
            ("fib", 177),
            ("twoAwaits", 100),
            ("fail", 200),
            ("common", 100),
            ("modern", 100),
        ];
        assert_eq!(expected.map(|(name, _)| (name, trace.count(name))), expected, "{release}");
        assert_eq!(trace.lost_events, 0, "{release}");
        Ok(())
    })
}

#[test]
fn the_agent_loads_nothing_and_sees_what_the_program_loads_before_or_after() -> Result<()> {
    on_each("quiet.js", |node, release| {
        let mut jobs = vec![("fetches", "fetching", 203), ("multiplexes", "multiplexing", 203)];
        // Before Node 22.4, `WebSocket` is missing or warns that it is experimental.
        let has_sockets = !release.starts_with("20.") && !release.starts_with("22.3.");
        jobs.extend(has_sockets.then_some(("upgrades", "upgrading", 101)));
        for attach in ["first", "second"] {
            let loaded = node.ask("loaded")?;
            let tracer = Tracer::start(&[&js(node)])?;
            assert_eq!(node.ask("loaded")?, loaded, "{release}");
            for (job, ..) in &jobs {
                node.ask(&format!("{job} /{job}"))?;
            }
            let done = tracer.stop()?;
            for &(job, caller, status) in &jobs {
                let request = done.trace.only(&format!("GET /{job}"));
                let parent = done.trace.parent(request).map(|call| &*call.name);
                let found = (parent, request.status, &*request.end);
                assert_eq!(found, (Some(caller), Some(status), "return"), "{release}, {attach}");
            }
            assert!(done.trace.only("GET /multiplexes").link.is_some(), "{release}, {attach}");
        }
        Ok(())
    })
}

/// The status that has arrived, if the server is going to send one.
fn read_status(socket: &mut TcpStream, is_answered: bool) -> Result<Option<u16>> {
    if !is_answered {
        socket.set_nonblocking(true)?;
    }
    let mut line = [0; 12];
    Ok(socket
        .read_exact(&mut line)
        .ok()
        .and_then(|()| str::from_utf8(&line[9..]).ok()?.parse().ok()))
}

#[test]
fn statuses_are_those_that_the_client_got() -> Result<()> {
    const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: test\r\n";
    // The server, the paths that go on one connection, more headers, and the first one's status.
    let cases = [
        (0, "/ok", "", Some(200)),
        (0, "/teapot", "", Some(418)),
        (0, "/changed", "", Some(201)),
        (0, "/crowded", "", Some(200)),
        (0, "/half", "", Some(206)),
        (0, "/unsent", "", None),
        (0, "/dropped", "", None),
        (0, "/never /ok /teapot", "", None),
        (0, "/stalled /ok /teapot", "", None),
        (0, "/switched", UPGRADE, Some(101)),
        (0, "/forbidden", UPGRADE, Some(403)),
        (0, "/ignored", UPGRADE, None),
        (1, "/hijacked", UPGRADE, Some(101)),
        (1, "/teapot", UPGRADE, Some(418)),
    ];
    on_each("replies.js", |node, release| {
        let ports: [u16; 2] = [node.ask("listen 0")?.parse()?, node.ask("listen 1")?.parse()?];
        let tracer = Tracer::start(&[&js(node)])?;
        let mut expected = Vec::new();
        // The connections that were switched are still open when the trace ends.
        let mut switched = Vec::new();
        for (server, paths, headers, status) in cases {
            let mut socket = TcpStream::connect(("127.0.0.1", ports[server]))?;
            let request = |path| format!("GET {path} HTTP/1.1\r\nHost: test\r\n{headers}\r\n");
            socket.write_all(paths.split(' ').map(request).collect::<String>().as_bytes())?;
            let ends = paths.split(' ').map(|path| (format!("GET {path}"), status, "return"));
            expected.extend(ends);
            let mut wait_until = |state: String| {
                eventually(&state, || node.ask("state").ok()?.starts_with(&state).then_some(()))
            };
            wait_until(format!("{} taken", expected.len()))?;
            assert_eq!(read_status(&mut socket, status.is_some())?, status, "{release}: {paths}");
            switched.extend(Some(socket).filter(|_| status == Some(101)));
            wait_until(format!("{} taken, {} open", expected.len(), switched.len()))?;
        }
        let trace = tracer.stop()?.trace;
        let mut requests = trace.requests();
        // In the order of their reading: one that lay unread starts at its arrival, with a wait.
        requests.sort_by_key(|request| {
            let is_unread = |it: &&Call| it.name == "queue" && it.start_ns == request.start_ns;
            let unread = trace.all_children(request).into_iter().find(is_unread);
            request.start_ns + unread.map_or(0, |wait| wait.inclusive_ns)
        });
        let found = requests.iter().map(|call| (call.name.clone(), call.status, &*call.end));
        assert_eq!(found.collect::<Vec<_>>(), expected, "{release}");
        Ok(())
    })
}
