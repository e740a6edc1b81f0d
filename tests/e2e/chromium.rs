//! Chromium, opened and attached to.

use std::process::Command;

use anyhow::Result;
use testbed::{
    fixtures, paths,
    program::{Program, Signal, eventually},
    server::{Container, Server},
    tracer::{Finished, Tracer, ajaxtrace, js, jvm},
};

use crate::{firefox_requests::assert_linked_rightly, launch::*, *};

/// Traces until a flow with `last` in it has been printed.
pub fn opened(browser: &str, url: &str, flags: &[&str], last: &str) -> Result<Finished> {
    fixtures::browser(browser);
    let tracer = Tracer::start(
        &[&["--open", url, "--browser", browser, "--headless", "--full"], flags].concat(),
    )?;
    until(tracer, last)
}

fn until(tracer: Tracer, last: &str) -> Result<Finished> {
    let seen = eventually(last, || tracer.program.stdout.text().contains(last).then_some(()));
    seen.map_err(|error| error.context(tracer.program.stderr.text()))?;
    std::thread::sleep(std::time::Duration::from_millis(300));
    tracer.stop()
}

#[test]
fn both_browsers_give_the_counts_of_v8s_precise_coverage() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let (_, counts) = coverage()?;
    for browser in ["chromium", "firefox"] {
        fixtures::browser(browser);
        let flags = [
            "--open",
            &server.page("counts.html"),
            "--browser",
            browser,
            "--headless",
            "-F=finish",
        ];
        let done = until(Tracer::start(&flags)?, "finish")?;
        let whole = Trace::parse(&done.read(&["export", "--format=json", "t.ajt"])?)?;
        assert_eq!(function_counts(&whole), counts, "{browser}");
    }
    Ok(())
}

#[test]
fn identical_requests_are_linked_from_an_inline_handler_with_no_further_flag() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    for way in ["viaXhr", "viaJquery", "viaFetch"] {
        let url = server.page(&format!("driven.html?way={way}"));
        let done = opened("chromium", &url, &[&jvm(&server.program), "--mute=off"], "lastOfAll")?;
        let own =
            Trace::parse(&done.read(&["export", "--format=json", "t.ajt", "--url=/jitter"])?)?;
        assert_eq!(own.requests().len(), 200);
        assert_linked_rightly(&done.trace, way, 200, true);
        let handler = done.trace.only("onload");
        assert_eq!((handler.trigger.as_deref(), handler.line), (Some("load"), Some(3)));
        assert_eq!(done.trace.only("lastOfAll").line, Some(7));
    }
    Ok(())
}

#[test]
fn a_page_with_csp_hashes_and_integrity_works_as_it_does_untraced() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let done = opened("chromium", &server.page("guarded.html"), &[], "/jitter?ran=")?;
    assert_eq!(
        done.trace.parent(done.trace.only("GET /jitter?ran=inline-pinned-lazy")).unwrap().name,
        "report"
    );
    assert_has(&done.stderr, "lazy.js: the page checks the hash");
    Ok(())
}

#[test]
fn a_page_a_node_server_and_a_servlet_are_one_flow() -> Result<()> {
    fixtures::browser("chromium");
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let url = format!("http://127.0.0.1:{port}/pages/driven.html?way=viaXhr");
    let mut command = ajaxtrace();
    command.args([
        &jvm(&server.program),
        "--mute=off",
        "--open",
        &url,
        "--browser=chromium",
        "--headless",
    ]);
    let gateway = [&*app("launch/gateway.js"), &server.origin(), &port];
    let mut tracer =
        Tracer::launch(command.env("PACKAGES", fixtures::packages()), &runtime("node"), &gateway)?;
    eventually("the page to finish", || {
        tracer.program.stdout.text().contains("lastOfAll").then_some(())
    })?;
    tracer.program.signal(Signal::INT)?;
    tracer.program.wait()?;

    let trace = Trace::read(&tracer.recording().with_file_name("t.json"))?;
    assert_eq!(trace.count("TruthServlet.service"), 200);
    for servlet in trace.named("TruthServlet.service") {
        let lineage: Vec<&Call> = trace.lineage(servlet).take(5).collect();
        assert_eq!(
            names(lineage.iter().copied()),
            ["service", "GET /jitter", "relay", "GET /jitter", "viaXhr"]
        );
        assert_eq!(trace.spelled(servlet), trace.spelled(lineage[4]));
    }
    Ok(())
}

#[test]
fn a_running_chromium_is_reloaded_only_with_leave_and_outlives_a_kill() -> Result<()> {
    let server = Server::usercheck()?;
    let profile = paths::scratch()?;
    let mut command = Command::new(fixtures::browser("chromium"));
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--remote-debugging-port=0",
    ]);
    let mut chromium = Program::start(
        command.arg(format!("--user-data-dir={}", profile.path().display())).arg(server.origin()),
    )?;
    eventually("a refusal to reload the page", || {
        let output = ajaxtrace().args([&js(&chromium), "--duration=1ms"]).output().ok()?;
        let is_refused = String::from_utf8_lossy(&output.stderr).contains("add --reload");
        (is_refused && output.status.code() == Some(1)).then_some(())
    })?;
    for signal in [Signal::KILL, Signal::INT] {
        let mut tracer =
            Tracer::start(&[&js(&chromium), &jvm(&server.program), "--reload", "--full"])?;
        eventually("the reload", || {
            tracer.program.stdout.text().contains("validate.js:1").then_some(())
        })?;
        tracer.program.signal(signal)?;
        tracer.program.wait()?;
        assert_has(&tracer.program.stderr.text(), "moves in steps of 0.1 ms");
    }
    assert!(chromium.is_running());
    chromium.signal(Signal::TERM)?;
    chromium.wait()?;
    Ok(())
}

#[test]
fn a_rewritten_page_still_reaches_another_local_origin() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let trace =
        opened("chromium", &server.page("crossing.html"), &[&jvm(&server.program)], "lastOfAll")?
            .trace;
    let request = trace.only("GET /jitter?crossed");
    assert_eq!((request.status, request.link.as_deref()), (Some(200), Some("traceparent")));
    Ok(())
}
