//! A page's requests, each between its caller and its servlet, with the truth outside the URL.

use std::{thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    browser::Firefox,
    server::Server,
    tracer::{Finished, Tracer, js, jvm},
};

use crate::{firefox::showing, *};

fn traced(firefox: &Firefox, server: &Server, flags: &[&str], script: &str) -> Result<Finished> {
    let tracer =
        Tracer::start(&[&[&*js(&firefox.program), &jvm(&server.program)], flags].concat())?;
    firefox.run(script)?;
    sleep(Duration::from_millis(300));
    tracer.stop()
}

fn servlet_of<'a>(trace: &'a Trace, request: &Call) -> &'a Call {
    let servlet = trace.children(request).into_iter().find(|call| call.kind == "java");
    servlet.unwrap_or_else(|| panic!("{request:?} has no servlet"))
}

/// The caller, the servlet and any callback of each request, but those for files, spelled one
/// number, and each another.
pub fn assert_linked_rightly(trace: &Trace, way: &str, count: u64, has_callback: bool) {
    let mut jobs = Vec::new();
    for request in trace.requests().into_iter().filter(|request| !request.name.contains('.')) {
        let caller = trace.parent(request).unwrap_or_else(|| panic!("{way}: {request:?}"));
        let job = trace.spelled(caller);
        assert_eq!((&*caller.name, request.status), (way, Some(200)));
        assert_eq!(trace.spelled(servlet_of(trace, request)), job, "{way}");
        let callbacks = trace.children(request).into_iter().filter(|call| call.is("replied"));
        let spelled: Vec<u64> = callbacks.flat_map(|call| trace.spelled(call)).collect();
        assert_eq!(spelled, if has_callback { &job[..] } else { &[] }, "{way}");
        jobs.extend(job);
    }
    jobs.sort_unstable();
    assert_eq!(jobs, Vec::from_iter(1..=count), "{way}");
    assert_eq!(trace.lost_events, 0);
}

#[test]
fn two_hundred_identical_requests_at_once_are_each_linked_rightly() -> Result<()> {
    let (firefox, server) = showing("requests.html")?;
    for way in ["viaXhr", "viaJquery", "viaFetch", "viaAwait"] {
        let script = format!("jobs.send('{way}', '/jitter', 200)");
        let done = traced(&firefox, &server, &["--mute=off"], &script)?;
        assert_linked_rightly(&done.trace, way, 200, way != "viaAwait");
        let table: Value = serde_json::from_str(&done.read(&["requests", "t.ajt", "--json"])?)?;
        let rows = table["requests"].as_array().unwrap();
        assert!(rows.len() == 200 && rows.iter().all(|row| row["caller"] == way), "{way}");
    }
    Ok(())
}

#[test]
fn jquery_is_hidden_within_a_bundle_too() -> Result<()> {
    let (firefox, server) = showing("bundled.html")?;
    let done = traced(&firefox, &server, &[], "jobs.send('viaJquery', '/jitter', 20)")?;
    assert_linked_rightly(&done.trace, "viaJquery", 20, true);
    assert_has(&done.read(&["info", "t.ajt"])?, "but not jQuery in bundle.js");
    Ok(())
}

#[test]
fn blocking_cached_redirected_aborted_and_propagated_requests() -> Result<()> {
    let (firefox, server) = showing("requests.html")?;
    let send = |way: &str, url: &str, flags: &[&str]| {
        traced(&firefox, &server, flags, &format!("jobs.send('{way}', '{url}')"))
    };

    let trace = send("blocking", "/sleep?n=50", &[])?.trace;
    assert_linked_rightly(&trace, "blocking", 1, false);
    let (request, caller) = (trace.requests()[0], trace.only("blocking"));
    let nested: u64 = trace.children(caller).iter().map(|call| call.inclusive_ns).sum();
    assert!(!request.is_async && request.inclusive_ns > 50 * MILLISECOND);
    assert!((nested + caller.exclusive_ns).abs_diff(caller.inclusive_ns) < MILLISECOND / 10);

    assert_linked_rightly(&send("viaXhr", "/cached", &[])?.trace, "viaXhr", 1, true);
    let done = send("viaXhr", "/cached", &[])?;
    let request = done.trace.only("GET /cached");
    assert_eq!((request.cached, request.status, &request.link), (true, Some(200), &None));
    assert_eq!(names(done.trace.children(request)), ["replied"]);
    assert_has(&done.stdout, "GET /cached  200  (cached)");
    assert!(!done.stderr.contains("not linked"), "{}", done.stderr);

    let trace = send("viaXhr", "/redirect", &[])?.trace;
    let (first, second) = (trace.only("GET /redirect"), trace.only("GET /jitter"));
    assert_eq!((first.status, second.status, first.parent), (Some(302), Some(200), second.parent));
    assert!(
        [first, second].iter().all(|request| trace.spelled(servlet_of(&trace, request)) == [1])
    );
    assert_eq!(trace.only("replied").parent, Some(second.id));

    let trace = send("aborted", "/sleep?n=200", &[])?.trace;
    let own = trace.requests().into_iter().find(|request| request.origin.is_some()).unwrap();
    assert_eq!((&*own.end, own.status), ("throw", None));

    assert_linked_rightly(
        &send("keptAlive", "/jitter?token=s3cret", &[])?.trace,
        "keptAlive",
        1,
        true,
    );

    let origin = format!("--propagate={}", server.origin());
    let tracer = Tracer::start(&[&js(&firefox.program), &origin])?;
    let ask = "fetch('/traceparent?token=s3cret').then((reply) => reply.text())";
    let header = firefox.run(&format!("window.eval({ask:?})"))?;
    let trace = tracer.stop()?.trace;
    let id = trace.only("GET /traceparent?token=***").trace_id.as_deref().unwrap();
    assert_has(header.as_str().unwrap(), id);
    assert_eq!(firefox.run(ask)?, "null");
    Ok(())
}

#[test]
fn beacons_forms_page_loads_and_workers_are_linked_under_their_callers() -> Result<()> {
    let (firefox, server) = showing("requests.html")?;
    let tracer = Tracer::start(&[&js(&firefox.program), &jvm(&server.program)])?;
    let mut session = firefox.session()?;
    for job in ["beacon()", "post()", "steer()"] {
        session.run(&format!("jobs.{job}"))?;
    }
    session.navigate(&server.page("calls.html"))?;
    session.run("jobs.ask('viaXhr', 5).then(() => jobs.ask('viaFetch', 6))")?;
    sleep(Duration::from_millis(300));
    drop(session);
    let trace = tracer.stop()?.trace;

    for (name, caller) in [
        ("POST /jitter?beacon", "beacon"),
        ("POST /jitter?form", "post"),
        ("GET /jitter?steered", "steer"),
        ("GET /pages/calls.js", "GET /pages/calls.html"),
        ("GET /jitter?worker-xhr", "sendXhr"),
        ("GET /jitter?worker-fetch", "viaFetch"),
    ] {
        let request = trace.only(name);
        assert_eq!(trace.parent(request).map(|call| &*call.name), Some(caller), "{name}");
        assert_eq!((request.link.as_deref(), &*request.end), (Some("socket"), "return"), "{name}");
    }
    for (callback, job) in [("workerLoaded", 5), ("workerFetched", 6)] {
        let request = trace.parent(trace.only(callback)).unwrap();
        assert_eq!(trace.spelled(servlet_of(&trace, request)), [job]);
    }
    let load = trace.only("GET /pages/calls.html");
    assert_eq!(load.trigger.as_deref(), Some("navigation"));
    assert!(servlet_of(&trace, load).is("PageServlet.doGet"));
    assert!(trace.children(load).iter().any(|call| call.kind == "script"));
    Ok(())
}

#[test]
fn a_keystroke_is_one_flow_from_the_page_to_the_file_and_back() -> Result<()> {
    let server = Server::usercheck()?;
    let firefox = Firefox::showing(&server.origin())?;
    firefox.session()?.type_into("name", "duk")?;
    sleep(Duration::from_millis(500));
    let tracer = Tracer::start(&[&js(&firefox.program), &jvm(&server.program), "--syscalls"])?;
    firefox.session()?.type_into("name", "e")?;
    let verdict = || firefox.run("document.getElementById('verdict').textContent").unwrap();
    testbed::program::eventually("the verdict", || (verdict() == "taken").then_some(()))?;
    let done = tracer.stop()?;
    let trace = &done.trace;

    let is_read = |call: &&Call| {
        call.is("read") && call.detail.as_ref().is_some_and(|it| it.ends_with("users.txt"))
    };
    let lineage = names(trace.lineage(trace.calls.iter().find(is_read).unwrap()));
    assert_eq!(lineage, ["read", "contains", "doGet", "GET /validate?id=duke", "validateUserId"]);
    assert_eq!(trace.only("showResult").parent, Some(trace.only("GET /validate?id=duke").id));
    let pids = format!(
        "keyup input#name   firefox-esr {} → java {}",
        firefox.program.pid(),
        server.program.pid()
    );
    for part in [&*pids, " browser ", ", network and queues ", ", server ", ", syscalls "] {
        assert_has(&done.stdout, part);
    }
    Ok(())
}
