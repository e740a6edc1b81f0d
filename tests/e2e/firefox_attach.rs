//! Getting into a Firefox and out again.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    browser::Firefox,
    fixtures,
    program::{Signal, eventually},
    server::{Container, Server},
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::{firefox::showing, *};

fn refusal(arguments: &[&str]) -> Result<String> {
    let output =
        ajaxtrace().args(arguments).env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY").output()?;
    let stderr = String::from_utf8(output.stderr)?;
    assert!(output.status.code() == Some(1) && !stderr.contains("Tracing"), "{stderr}");
    Ok(stderr)
}

fn has_probe(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("memfd:ajaxtrace")
}

#[test]
fn a_page_is_as_it_was_after_a_stop_or_a_kill() -> Result<()> {
    let (firefox, _server) = showing("calls.html")?;
    let tab = firefox.session()?.tab_pid()?;
    assert_has(&fs::read_to_string(format!("/proc/{tab}/status"))?, "Seccomp:\t2");
    // The engine keeps async stacks only for code that has a debugger, and optimises only code
    // that has none watching its calls.
    let is_debugged = || firefox.run("jobs.isDebugged()").unwrap() == true;
    let behaviour = || {
        firefox
            .run("Promise.all([jobs.shapes(), jobs.ask('square', 3), Object.keys(window).length])")
    };
    behaviour()?;
    let untraced = behaviour()?;
    for signal in [Signal::INT, Signal::KILL, Signal::TERM] {
        assert!(!is_debugged());
        let mut tracer = Tracer::start(&[&js(&firefox.program), "--objects", "--syscalls"])?;
        assert!(is_debugged() && has_probe(tab));
        assert_eq!(behaviour()?, untraced);
        tracer.program.signal(signal)?;
        if signal == Signal::KILL {
            tracer.program.wait()?;
        } else {
            assert_counts(&tracer.wait()?.trace, &[("square", 1), ("guard", 1)], signal);
        }
        eventually("the agent to leave", || {
            (!has_probe(tab) && !has_probe(firefox.program.pid().into())).then_some(())
        })?;
        assert_eq!(behaviour()?, untraced);
    }
    assert!(!is_debugged());
    let errors = "return Services.console.getMessageArray().map(String).filter((it) => /ajaxtrace/.test(it))";
    assert_eq!(firefox.session()?.run_in_parent(errors, json!([]))?, json!([]));
    Ok(())
}

#[test]
fn a_tabs_pid_traces_that_process_alone_and_a_killed_tab_harms_nothing() -> Result<()> {
    let (firefox, server) = showing("calls.html")?;
    let mut session = firefox.session()?;
    session.open_tab(&server.page("clock.html").replace("127.0.0.1", "localhost"))?;
    let tab = session.tab_pid()?;
    drop(session);
    let tracers =
        [Tracer::start(&[&format!("--js-pid={tab}")])?, Tracer::start(&[&js(&firefox.program)])?];

    let mut session = firefox.session()?;
    let handles = session.command("WebDriver:GetWindowHandles", json!({}))?;
    session.command("WebDriver:SwitchToWindow", json!({ "handle": handles[1] }))?;
    session.run("run(4, false)")?;
    session.run("new Promise((resolve) => setTimeout(resolve, 200))")?;
    session.command("WebDriver:SwitchToWindow", json!({ "handle": handles[0] }))?;
    session.run("jobs.counts(1)")?;
    let pid = rustix::process::Pid::from_raw(tab as i32).unwrap();
    rustix::process::kill_process(pid, Signal::KILL)?;
    let [one, all] = tracers;
    assert_counts(&one.wait()?.trace, &[("tick", 4), ("fib", 0)], "");
    session.run("jobs.counts(1)")?;
    let done = all.stop()?;
    assert_counts(&done.trace, &[("tick", 4), ("fib", 2 * 177)], "");
    assert!(!done.stderr.contains("busy"), "{}", done.stderr);
    Ok(())
}

#[test]
fn a_firefox_that_cannot_be_attached_to_is_refused_with_the_remedy() -> Result<()> {
    let mut firefox = Firefox::with_flags(&["--marionette"])?;
    let has_started = || {
        fs::read_to_string(format!("/proc/{}/maps", firefox.program.pid()))
            .ok()
            .filter(|maps| maps.contains("libxul"))
    };
    eventually("Firefox to start", has_started)?;
    let stderr = refusal(&[&js(&firefox.program)])?;
    assert_has(&stderr, "was started without --remote-allow-system-access");
    assert_has(&stderr, "--open URL");
    assert_has(
        &stderr,
        "firefox-esr --remote-allow-system-access --marionette --headless --no-remote --profile /",
    );
    assert_has(&refusal(&[&jvm(&firefox.program)])?, "it is Firefox, not a JVM");
    assert!(firefox.program.is_running());

    let firefox = Firefox::showing("about:blank")?;
    let session = firefox.session()?;
    assert_has(&refusal(&[&js(&firefox.program)])?, "one client at a time");
    drop(session);
    let listed: Value =
        serde_json::from_slice(&ajaxtrace().args(["list", "--json"]).output()?.stdout)?;
    let own: Vec<_> = listed["processes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["runtime"] == "firefox" && row["flag"] == "--js-pid")
        .collect();
    assert!(own.iter().any(|row| row["pid"] == firefox.program.pid()), "{listed}");
    assert!(own.iter().all(|row| !row["command"].as_str().unwrap().contains("-contentproc")));

    assert_has(&refusal(&["--open", "http://127.0.0.1:1/"])?, "add --headless");
    Ok(())
}

#[test]
fn open_runs_a_browser_as_the_calling_user_and_leaves_nothing() -> Result<()> {
    fixtures::browser("firefox");
    const NOBODY: &str = "65534";
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    for signal in [Signal::INT, Signal::KILL] {
        let mut command = ajaxtrace();
        command.args([
            &jvm(&server.program),
            "--open",
            &server.page("calls.html"),
            "--browser=firefox",
            "--headless",
            "--full",
        ]);
        let mut tracer =
            Tracer::start_with(command.env("SUDO_UID", NOBODY).env("SUDO_GID", NOBODY))?;
        let head = eventually("the page to load", || {
            let text = tracer.program.stdout.text();
            text.contains("calls.js:1")
                .then(|| text.split("navigation   firefox-esr ").nth(1).map(str::to_owned))?
        })?;
        let process = Path::new("/proc").join(head.split(' ').next().unwrap());
        assert_has(&fs::read_to_string(process.join("status"))?, &format!("Uid:\t{NOBODY}"));
        let arguments = fs::read_to_string(process.join("cmdline"))?;
        let profile = Path::new(arguments.split_terminator('\0').next_back().unwrap());
        let port: u16 = fs::read_to_string(profile.join("MarionetteActivePort"))?.parse()?;
        assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());

        tracer.program.signal(signal)?;
        if signal == Signal::INT {
            let trace = tracer.wait()?.trace;
            assert_eq!(trace.only("GET /pages/calls.html").link.as_deref(), Some("socket"));
            assert_eq!(trace.count("getElementById"), 2);
        } else {
            tracer.program.wait()?;
        }
        eventually("the browser to go", || (!process.exists() && !profile.exists()).then_some(()))?;
    }
    Ok(())
}
