//! A page's calls, built-ins, layout and objects.

use std::{thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    browser::Firefox,
    program::{Signal, eventually},
    server::{Container, Server},
    tracer::{Tracer, js},
};

use crate::*;

/// A Firefox that has one of the tests' pages open.
pub fn showing(page: &str) -> Result<(Firefox, Server)> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    Ok((Firefox::showing(&server.page(page))?, server))
}

#[test]
fn a_clock_has_exact_counts_and_its_dates_live_as_long_as_they_are_kept() -> Result<()> {
    const TICKS: u64 = 300;
    let (firefox, _server) = showing("clock.html")?;
    firefox.run("run(20, false)")?;
    let trace_objects = || Tracer::start(&[&js(&firefox.program), "--objects"]);

    let tracer = trace_objects()?;
    firefox.run(&format!("run({TICKS}, true).then(order)"))?;
    let done = tracer.stop()?;
    let once =
        ["tick", "Date", "getHours", "getMinutes", "getSeconds", "getElementById", "setTimeout"];
    assert_counts(&done.trace, &once.map(|name| (name, TICKS)), "");
    assert_counts(&done.trace, &[("pad", 3 * TICKS)], "");
    let ticks = done.trace.named("tick");
    assert!(ticks[1..].iter().all(|tick| tick.trigger.as_deref() == Some("timer")));
    assert_eq!((ticks[1].line, &*done.trace.children(ticks[1])[0].kind), (Some(12), "native"));
    assert_times_add_up(&done.trace, ticks[1]);
    assert_eq!(done.trace.objects_of("Date", "clock.js"), [[13, TICKS, TICKS]]);
    assert_eq!(done.trace.objects_of("Order", "clock.js"), [[27, 1, 1]]);
    for file in ["t.ajt", "t.json"] {
        let view: Value = serde_json::from_str(&done.read(&["objects", file, "--json"])?)?;
        let intervals = view["objects"][0]["intervals"].as_array().unwrap().iter();
        let alive: Vec<u64> = intervals.map(|it| it["alive"].as_u64().unwrap()).collect();
        assert!(alive.len() > 1 && alive.is_sorted_by(|a, b| a < b), "{alive:?}");
    }

    // Those of the first trace are alive all through this one, and are not its own.
    let tracer = trace_objects()?;
    firefox.run("run(50, false)")?;
    assert_eq!(tracer.stop()?.trace.objects_of("Date", "clock.js"), [[13, 50, 0]]);

    firefox.run("drop()")?;
    let tracer = trace_objects()?;
    firefox.run("run(50, true)")?;
    sleep(Duration::from_millis(1500));
    firefox.run("drop()")?;
    let trace = tracer.stop()?.trace;
    assert_eq!(trace.objects_of("Date", "clock.js"), [[13, 50, 0]]);
    let dates = trace.objects.iter().find(|row| row["class"] == "Date").unwrap();
    assert!(dates["intervals"].as_array().unwrap().iter().any(|it| it["alive"] == 50));
    Ok(())
}

#[test]
fn counts_are_exact_in_hot_code_whether_muted_or_not() -> Result<()> {
    let (firefox, _server) = showing("calls.html")?;
    firefox.run("jobs.counts(20000)")?;
    let untraced = firefox.run("jobs.counts(20)")?;
    for mute in ["--mute=auto", "--mute=off"] {
        let tracer = Tracer::start(&[&js(&firefox.program), mute])?;
        assert_eq!(firefox.run("jobs.counts(20)")?, untraced);
        let trace = tracer.stop()?.trace;
        let counts =
            [("add", 20_000), ("abs", 20_000), ("fib", 20 * 177), ("get childElementCount", 20)];
        assert_counts(&trace, &counts, mute);
        for name in ["add", "abs"] {
            assert_eq!(trace.named(name).len() < 5000, mute == "--mute=auto", "{name}");
        }
        assert_times_add_up(&trace, trace.only("counts"));
    }
    Ok(())
}

#[test]
fn every_kind_of_code_is_traced_and_none_of_the_browsers() -> Result<()> {
    let (firefox, server) = showing("calls.html")?;
    let untraced = firefox.run("jobs.shapes()")?;
    let tracer = Tracer::start(&[&js(&firefox.program)])?;
    let mut session = firefox.session()?;
    assert_eq!(session.run("jobs.shapes()")?, untraced);
    assert_eq!(session.run("jobs.elsewhere()")?, 50);
    session.click("button")?;
    // Another site has another content process.
    session.navigate(&server.page("clock.html").replace("127.0.0.1", "localhost"))?;
    session.run("run(2, false)")?;
    session.open_tab(&server.page("clock.html?csp"))?;
    session.run("run(3, false)")?;
    drop(session);
    let trace = tracer.stop()?.trace;

    let once = [
        "guard",
        "pair",
        "twoAwaits",
        "rejects",
        "recover",
        "(module)",
        "fromModule",
        "inFrame",
        "square",
    ];
    assert_counts(&trace, &once.map(|name| (name, 1)), "");
    assert_counts(
        &trace,
        &[("fail", 2), ("each", 3), ("Point", 3), ("viaText", 3), ("tick", 5)],
        "",
    );
    assert!(trace.named("fail").iter().all(|call| call.end == "throw"));
    assert_eq!(
        ["rejects", "twoAwaits", "pair"].map(|name| &*trace.only(name).end),
        ["throw", "return", "return"]
    );
    assert_eq!(names(trace.lineage(trace.named("each")[0]))[..3], ["each", "map", "shapes"]);
    assert_eq!(trace.only("recover").parent, Some(trace.only("shapes").id));
    assert_eq!(trace.only("(eval)").kind, "script");
    assert_eq!(trace.only("handle").trigger.as_deref(), Some("message"));

    let (inline, listener) = (trace.only("onclick"), trace.only("listener"));
    assert_eq!((inline.flow, inline.trigger.as_deref()), (listener.flow, Some("click")));
    assert_eq!(trace.only("inline").parent, Some(inline.id));
    let ticks = trace.named("tick");
    assert_ne!(ticks[0].tid, trace.only("guard").tid);
    for file in trace.calls.iter().filter_map(|call| call.file.as_deref()) {
        assert!(file.starts_with("http://") || file == "about:srcdoc", "{file}");
    }
    assert_eq!(trace.skipped, [] as [Value; 0]);
    Ok(())
}

#[test]
fn a_content_process_that_starts_as_tracing_ends_is_named_only_if_it_lost_calls() -> Result<()> {
    // More than Firefox has spare processes.
    const SITES: usize = 6;
    let (firefox, server) = showing("calls.html")?;
    let tracer = Tracer::start(&[&js(&firefox.program), "--duration=3s"])?;
    // It wakes past its time, and so stops before it hears of the new processes.
    tracer.program.signal(Signal::STOP)?;
    let mut session = firefox.session()?;
    for site in 0..SITES {
        let host = format!("site{site}.localhost");
        session.open_tab(&server.page("clock.html").replace("127.0.0.1", &host))?;
        session.run("run(1, false)")?;
    }
    drop(session);
    sleep(Duration::from_secs(3));
    tracer.program.signal(Signal::CONT)?;
    let trace = tracer.wait()?.trace;
    let is_late = |it: &Value| it["reason"] == "tracing ended before its probe was attached";
    assert!(trace.skipped.iter().all(is_late), "{:?}", trace.skipped);
    assert_eq!(trace.named("tick").len() + trace.skipped.len(), SITES, "{:?}", trace.skipped);
    Ok(())
}

#[test]
fn times_layout_measures_collections_and_syscalls_fall_under_their_calls() -> Result<()> {
    let (firefox, _server) = showing("calls.html")?;
    let tracer = Tracer::start(&[&js(&firefox.program), "--syscalls"])?;
    let mut session = firefox.session()?;
    let began = std::time::Instant::now();
    session.run("jobs.nap(50), jobs.resize(), jobs.dozing(50)")?;
    // The job spins for 50 ms and then waits as long, so each has at most the rest.
    let took = began.elapsed().as_nanos() as u64 - 49 * MILLISECOND;
    let millis = session.run("jobs.timed(30)")?.as_f64().unwrap();
    session.run("jobs.ask('timed')")?;
    session.run("jobs.litter(), new Promise((resolve) => setTimeout(resolve, 1000))")?;
    let pid = session.tab_pid()?;
    drop(session);
    let done = tracer.stop()?;
    let trace = &done.trace;

    assert_is_50_ms(trace.named("spin")[0].inclusive_ns, took);
    assert_times_add_up(trace, trace.only("nap"));
    assert_is_50_ms(trace.only("dozing").wait_ns, took);
    let forced = trace.children(trace.only("get offsetWidth"));
    let forced = forced.into_iter().filter(|call| call.kind == "layout");
    assert_eq!(names(forced), ["style", "reflow"]);
    assert_times_add_up(trace, trace.only("resize"));

    let work = trace.only("work");
    assert_eq!((&*work.kind, work.exclusive_ns), ("measure", 0));
    assert_eq!(work.inclusive_ns, (millis * 1e6).round() as u64);
    assert_eq!(trace.parent(work).unwrap().name, "timed");
    assert_counts(trace, &[("begun", 1), ("in a worker", 1)], "");
    assert!(trace.calls.iter().any(|call| call.kind == "gc" && call.inclusive_ns > 0));

    let clones = trace.calls.iter().filter(|call| call.name.starts_with("clone"));
    let clone = clones.into_iter().find(|call| trace.parent(call).unwrap().is("Worker")).unwrap();
    assert_eq!((&*trace.lineage(clone).nth(2).unwrap().name, clone.tid.into()), ("ask", pid));
    assert_has(&done.stderr, "skipped the syscalls of workers");
    Ok(())
}

#[test]
fn a_stack_overflow_is_the_pages_own_and_later_flows_are_whole() -> Result<()> {
    let (firefox, _server) = showing("calls.html")?;
    let untraced = firefox.run("jobs.overflow()")?;
    let tracer = Tracer::start(&[&js(&firefox.program)])?;
    assert_eq!(firefox.run("jobs.overflow()")?, untraced);
    firefox.run("jobs.counts(1)")?;
    let trace = tracer.stop()?.trace;
    assert_eq!([trace.count("down"), trace.count("fib")], [101, 177]);
    assert_eq!(trace.named("down")[0].parent, Some(trace.only("overflow").id));
    assert_eq!((trace.only("counts").parent, &*trace.only("overflow").end), (None, "return"));
    Ok(())
}

#[test]
fn scripts_are_selected_by_url() -> Result<()> {
    let (firefox, _server) = showing("requests.html")?;
    let run = |flags: &[&str]| {
        let tracer = Tracer::start(&[&[&*js(&firefox.program)], flags].concat())?;
        firefox.run("jobs.send('viaJquery', '/jitter')")?;
        tracer.stop()
    };
    let files = |trace: &Trace| {
        let files = trace.calls.iter().filter_map(|call| call.file.as_deref()?.rsplit('/').next());
        Vec::from_iter(files.map(str::to_owned).collect::<std::collections::BTreeSet<_>>())
    };
    let done = run(&[])?;
    assert_eq!(files(&done.trace), ["requests.js"]);
    assert_has(&done.stderr, "1 script (requests.js), but not jquery.min.js");
    assert_eq!(
        files(&run(&["--js-include=http://127.0.0.1*"])?.trace),
        ["jquery.min.js", "requests.js"]
    );
    assert_eq!(
        files(&run(&["--js-include=*", "--js-exclude=/pages/req*"])?.trace),
        ["jquery.min.js"]
    );
    let done = run(&["--js-include=request.js"])?;
    assert_has(&done.stderr, "skipped the pattern request.js: it matches nothing");
    assert_has(&done.stderr, "pages/requests.js");
    Ok(())
}

#[test]
fn another_tabs_calls_are_not_beneath_a_dialog_or_a_synchronous_request() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let firefox = Firefox::showing(&server.page("waiting.html?ticks"))?;
    let mut session = firefox.session()?;
    let one_process = "Services.prefs.setIntPref('dom.ipc.processCount.webIsolated', 1)";
    session.run_in_parent(one_process, json!([]))?;
    let ticking = session.tab_pid()?;
    session.open_tab(&server.page("waiting.html"))?;
    assert_eq!(session.tab_pid()?, ticking);
    drop(session);

    let tracer = Tracer::start(&[&js(&firefox.program), "--mute=off"])?;
    let ask = "gBrowser.selectedBrowser.messageManager.loadFrameScript(arguments[0], false)";
    let script = "data:,content.setTimeout(content.wrappedJSObject.asks, 500)";
    firefox.session()?.run_in_parent(ask, json!([script]))?;
    eventually("ticks during the dialog", || {
        let printed = tracer.program.stdout.text();
        (printed.split_once("/jitter?asking")?.1.matches("GET /jitter?tick").count() > 1)
            .then_some(())
    })?;
    let trace = tracer.stop()?.trace;

    let ticks = trace.named("tick");
    for wait in ["blocks", "alert"].map(|name| trace.only(name)) {
        let span = wait.start_ns..wait.start_ns + wait.inclusive_ns;
        assert!(ticks.iter().any(|tick| span.contains(&tick.start_ns)), "{wait:?}");
    }
    assert!(ticks.iter().all(|it| it.parent.is_none() && it.trigger.as_deref() == Some("timer")));
    assert!(trace.lineage(trace.only("loaded")).any(|call| call.is("blocks")));
    let blocks = trace.only("blocks");
    assert!(blocks.exclusive_ns + 1250 * MILLISECOND < blocks.inclusive_ns, "{blocks:?}");
    Ok(())
}
