//! Each release of the servlet containers that the manual claims.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    panic::catch_unwind,
    process::Command,
};

use anyhow::{Context, Result};
use testbed::{
    compat::{all_releases, is_long},
    fixtures,
    program::eventually,
    server::{self, Server, release_arguments},
    trace::Trace,
    tracer::{Finished, Tracer, ajaxtrace, jvm},
};

const TARGETS: [&str; 6] = ["/ok", "/missing", "/throw", "/async", "/dispatch", "/timeout"];
/// Before which the servlet does not end those that it ends later.
const DELAY_NS: u64 = 200_000_000;
/// Far more than a container keeps objects for.
const CONNECTIONS: usize = 60;
const IDS: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
/// Its `HttpChannel` has no `onRequest`.
const UNFIT_JETTY: &str = "9.2.30.v20200428";

/// The replies to `TARGETS`, without their dates.
fn replies(port: u16) -> Result<Vec<String>> {
    let reply = |target| {
        let whole = server::get(port, target)?;
        let parts = whole.split(['\n', ',']).filter(|it| !it.contains("timestamp"));
        Ok(parts.filter(|it| !it.starts_with("Date:") && !it.ends_with("GMT\r")).collect())
    };
    TARGETS.into_iter().map(reply).collect()
}

fn status(reply: &str) -> Option<u16> {
    reply.split(' ').nth(1)?.get(..3)?.parse().ok()
}

fn open(port: u16, target: &str, header: &str) -> Result<TcpStream> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    write!(socket, "GET {target} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n")?;
    Ok(socket)
}

/// Of the class of which a container has an object for each request or connection, after a collection.
fn live_requests(server: &Server) -> Option<usize> {
    let classes = [
        "org.apache.coyote.Request",
        "org.eclipse.jetty.server.HttpChannelState",
        "org.eclipse.jetty.server.internal.HttpChannelState",
        "io.undertow.server.HttpServerExchange",
    ];
    let pid = server.program.pid().to_string();
    let mut jcmd = Command::new(fixtures::jdk_tool(17, "jcmd"));
    let histogram =
        String::from_utf8(jcmd.args([&pid, "GC.class_histogram"]).output().ok()?.stdout);
    let histogram = histogram.ok().filter(|text| text.contains("java.lang.String"))?;
    let rows = histogram.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let rows = rows.filter(|row| row.len() > 3 && classes.contains(&row[3]));
    rows.map(|row| row[1].parse::<usize>().ok()).sum()
}

/// Waits until the tracer has printed a request for each of these, which it does once one has ended.
fn await_ends(tracer: &Tracer, targets: &[&str]) -> Result<()> {
    let have_ended = || {
        let printed = tracer.program.stdout.text();
        targets.iter().all(|target| printed.contains(&format!("GET {target}"))).then_some(())
    };
    eventually("every request's end", have_ended).with_context(|| tracer.program.stdout.text())
}

/// Each target is one request, with that status, which lasts until its reply.
fn assert_statuses(trace: &Trace, statuses: &[Option<u16>], context: &str) {
    for (target, status) in TARGETS.iter().zip(statuses) {
        let request = trace.only(&format!("GET {target}"));
        assert_eq!((request.status, &*request.end), (*status, "return"), "{context} {target}");
        let is_late = TARGETS[3..].contains(target);
        assert!(!is_late || request.inclusive_ns > DELAY_NS * 9 / 10, "{context}: {request:?}");
    }
    let dispatched = trace.lineage(trace.only("Answers.dispatched")).last();
    assert_eq!(dispatched.map(|root| &*root.name), Some("GET /dispatch"), "{context}");
}

fn check(line: &str, release: &str) -> Result<()> {
    let context = format!("{line}, {release}");
    eprintln!("{context}");
    let server = Server::release(line, release, &[])?;
    let untraced = replies(server.port)?;
    let statuses: Vec<_> = untraced.iter().map(|reply| status(reply)).collect();
    assert_eq!(statuses[..5], [200, 404, 500, 503, 201].map(Some), "{context}");

    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert_eq!(replies(server.port)?, untraced, "{context}");
    // One client leaves before its reply, and one in the middle of it.
    drop(open(server.port, "/ignored", "")?);
    open(server.port, "/drip?drops=1000", "")?.read_exact(&mut [0; 12])?;
    open(server.port, "/ok?named", &format!("ajaxtrace-id: {IDS}\r\n"))?
        .read_exact(&mut [0; 12])?;
    for _ in 0..CONNECTIONS {
        server.get("/ok?again")?;
    }
    await_ends(&tracer, &["/ignored", "/drip", "/timeout", "/ok?named"])?;
    let is_let_go = || live_requests(&server).filter(|&live| live < CONNECTIONS / 3);
    eventually("the connections to leave the heap", is_let_go).context(context.clone())?;

    let done = tracer.stop()?;
    let trace = &done.trace;
    assert_statuses(trace, &statuses, &context);
    let aborted = ["GET /ignored", "GET /drip?drops=1000"].map(|name| trace.only(name).status);
    assert_eq!(aborted, [Some(202), Some(200)], "{context}");
    assert_eq!(trace.only("GET /ok?named").trace_id.as_deref(), Some(&IDS[3..35]), "{context}");
    assert_eq!(trace.requests().len(), TARGETS.len() + 3 + CONNECTIONS, "{context}");
    assert!(trace.requests().iter().all(|request| request.end == "return"), "{context}");
    let container = line.split(' ').next().filter(|&it| it != "Spring").unwrap_or("Tomcat");
    let started = trace.lineage(trace.only("Answers.started")).last();
    assert_eq!(started.map(|root| &*root.name), Some("GET /async"), "{context}");
    assert!(done.stderr.contains(&format!("beneath requests to {container}")), "{}", done.stderr);
    let mut skipped = trace.skipped.iter().map(|it| it.to_string());
    assert!(!skipped.any(|it| it.contains("requests") || it.contains("hooks")), "{}", done.stderr);
    assert_eq!(trace.lost_events, 0, "{context}");
    Ok(())
}

/// The end-to-end tests have the newest Tomcats and Jettys, and Spring Boot, so the short form takes
/// only one release of the first line.
fn check_lines(lines: &[&str], short: impl Fn(&[String]) -> &String) -> Result<()> {
    if !is_long() {
        return check(lines[0], short(&all_releases(lines[0])));
    }
    let mut failures = Vec::new();
    for line in lines {
        for release in all_releases(line) {
            if catch_unwind(|| check(line, &release).unwrap()).is_err() {
                failures.push(format!("{line}, {release}"));
            }
        }
    }
    assert_eq!(failures, [""; 0]);
    Ok(())
}

#[test]
fn jetty_12_ends_each_request_with_its_status() -> Result<()> {
    let lines =
        ["Jetty 12.0 ee10", "Jetty 12.1 ee10", "Jetty 12 ee8", "Jetty 12 ee9", "Jetty 12 ee11"];
    check_lines(&lines, |releases| &releases[1])
}

#[test]
fn undertow_and_earlier_jettys_end_each_request_with_its_status() -> Result<()> {
    let lines = ["Undertow 2", "Jetty 9.4", "Jetty 10", "Jetty 11"];
    check_lines(&lines, |releases| &releases[releases.len() - 1])
}

#[test]
fn tomcat_and_spring_boot_end_each_request_with_its_status() -> Result<()> {
    let lines =
        ["Tomcat 9", "Tomcat 10", "Tomcat 11", "Spring Boot 2.7", "Spring Boot 3", "Spring Boot 4"];
    check_lines(&lines, |releases| &releases[0])
}

fn assert_jetty_is_off(done: &Finished, statuses: &[Option<u16>]) {
    let told =
        format!("the hooks for Jetty {UNFIT_JETTY} are off, as it has no org.eclipse.jetty.");
    assert!(done.stderr.contains(&told), "{}", done.stderr);
    assert!(done.stderr.contains("requests to Jetty"), "{}", done.stderr);
    assert_statuses(&done.trace, statuses, UNFIT_JETTY);
    let asked = done.trace.requests().into_iter().filter(|request| request.name != "GET /quit");
    assert_eq!(asked.count(), TARGETS.len());
}

#[test]
fn a_release_that_does_not_fit_gets_no_hook_is_named_and_is_seen_at_its_servlets() -> Result<()> {
    // The servlet API does not tell what becomes of a throw.
    let statuses = [Some(200), Some(404), None, Some(503), Some(201), Some(500)];

    let server = Server::release("Jetty 9.2", UNFIT_JETTY, &["-Xlog:redefine+class+load"])?;
    let untraced = replies(server.port)?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert_eq!(replies(server.port)?, untraced);
    await_ends(&tracer, &TARGETS)?;
    let done = tracer.stop()?;
    assert_jetty_is_off(&done, &statuses);
    assert!(done.stderr.contains("beneath requests to servlets"), "{}", done.stderr);
    let redefined = server.program.stdout.text();
    assert!(redefined.contains("name=javax.servlet.http.HttpServlet"), "{redefined}");
    assert!(!redefined.contains("name=org.eclipse.jetty"), "{redefined}");

    // Here every class of Jetty's loads after tracing began.
    let java = fixtures::jdk_tool(17, "java").display().to_string();
    let program = [&[java][..], &release_arguments("Jetty 9.2", UNFIT_JETTY)?].concat();
    let mut tracer = Tracer::launch(&mut ajaxtrace(), &program, &[])?;
    let port = tracer.program.expect("ready")?.parse()?;
    assert_eq!(replies(port)?, untraced);
    await_ends(&tracer, &TARGETS)?;
    server::get(port, "/quit")?;
    assert_jetty_is_off(&tracer.wait()?, &statuses);
    Ok(())
}
