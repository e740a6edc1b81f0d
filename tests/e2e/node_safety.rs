//! An attached Node behaves the same while traced, and afterwards.

use std::{fs, os::unix::process::CommandExt, process::Command};

use anyhow::Result;
use testbed::{
    fixtures, install,
    namespace::{attach_files, with_own_tmp},
    paths,
    program::{Program, Signal, eventually},
    tracer::{Tracer, ajaxtrace, js},
};

use crate::{refusals::assert_refused, *};

/// The listening TCP sockets that a process holds.
fn ports(pid: &str) -> Result<usize> {
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/{pid}/net/{it}")));
    let tables: String = tables.into_iter().flatten().collect();
    let rows = tables.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let listening: Vec<_> =
        rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9])).collect();
    let files = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let files = files.filter_map(|file| fs::read_link(file.path()).ok());
    Ok(files.filter(|file| listening.iter().any(|it| file.as_os_str() == it.as_str())).count())
}

#[test]
fn a_node_that_never_sleeps_is_entered_between_events_and_loses_no_signal() -> Result<()> {
    for major in [20, 26] {
        let mut node = Program::node(major, &[], "restless.js")?;
        node.ask("churn")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("step")?;
        assert_counts(&tracer.stop()?.trace, &[("step", 1)], major);
        assert_eq!(node.ask("tally")?, "0 intrusions, all signals");
        assert_eq!(node.stderr.text(), "");
    }
    Ok(())
}

#[test]
fn a_node_that_is_exiting_is_left_to_it() -> Result<()> {
    with_own_tmp(|| {
        let folder = paths::scratch()?;
        let file = folder.path().join("go");
        let mut node = Program::node(24, &[], "restless.js")?;
        node.send(&format!("leave {}", file.display()))?;
        node.expect("blocking")?;
        let mut tracer = Program::start(ajaxtrace().arg(js(&node)))?;
        // The folder for its lease is the last thing that an attach makes before it tries to get in.
        eventually("the attach", || attach_files().pop())?;
        fs::write(file, "")?;
        assert_eq!((node.wait()?.code(), &*node.stderr.text()), (Some(0), ""));
        assert_eq!(tracer.wait()?.code(), Some(1));
        Ok(())
    })
}

#[test]
fn a_node_is_let_go_before_ajaxtrace_is_suspended_and_survives_a_kill_while_held() -> Result<()> {
    let mut node = Program::node(24, &[], "restless.js")?;
    let folder = paths::scratch()?;
    let file = folder.path().join("go");
    node.send(&format!("spin {}", file.display()))?;
    node.expect("blocking")?;
    for signal in [Signal::TSTP, Signal::KILL] {
        let tracer = Program::start(ajaxtrace().arg(js(&node)).process_group(0))?;
        let is_held = || node.status_field("TracerPid").is_ok_and(|pid| pid != 0);
        eventually("it to be held", || is_held().then_some(()))?;
        tracer.signal(signal)?;
        let state = if signal == Signal::TSTP { "(stopped)" } else { "(zombie)" };
        let status = format!("/proc/{}/status", tracer.pid());
        eventually(state, || fs::read_to_string(&status).ok()?.find(state))?;
        eventually("it to be free", || (!is_held()).then_some(()))?;
    }
    fs::write(file, "")?;
    assert_eq!([node.expect("done")?, node.stderr.text()], ["undefined", ""]);
    Ok(())
}

#[test]
fn no_port_is_opened_in_a_node_or_its_clusters_workers() -> Result<()> {
    let mut primary = Program::node(22, &["--inspect-port=0.0.0.0:9229"], "restless.js")?;
    primary.ask("fork")?;
    let tracer = Tracer::start(&[&js(&primary)])?;
    primary.ask("fork")?;
    let pids = format!("{} {}", primary.pid(), primary.ask("children")?);
    assert_eq!(pids.split(' ').map(ports).collect::<Result<Vec<_>>>()?, [0, 0, 0]);
    tracer.stop()?;
    // Node says so there whenever it opens the port.
    assert_eq!(primary.stderr.text(), "");
    Ok(())
}

#[test]
fn a_handler_for_sigusr1_is_not_run_and_a_debugger_is_not_disturbed() -> Result<()> {
    let mut node = Program::node(24, &[], "calls.js")?;
    node.ask("handleSignal")?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask("counts 1")?;
    assert_counts(&tracer.stop()?.trace, &[("add", 1000)], "");
    assert!(!node.stdout.text().contains("signalled"));

    // SAFETY: this request touches no memory.
    assert_eq!(unsafe { libc::ptrace(libc::PTRACE_SEIZE, node.pid(), 0usize, 0usize) }, 0);
    assert_refused(&[&js(&node)], "a debugger (pid ");
    assert_eq!([node.ask("counts 1")?, node.stderr.text()], ["999055", ""]);
    Ok(())
}

#[test]
fn workers_may_end_at_any_moment_and_one_that_never_polls_is_named() -> Result<()> {
    let mut node = Program::node(24, &[], "restless.js")?;
    let tracer = Tracer::start(&[&js(&node)])?;
    assert_eq!(node.ask("workers 16")?, "1");
    node.ask("waitingWorker")?;
    assert_has(&tracer.stop()?.stderr, "they ended, or stayed busy");
    assert_eq!(node.stderr.text(), "");
    Ok(())
}

#[test]
fn a_node_with_no_room_for_webassembly_is_traced() -> Result<()> {
    for (major, start) in [(20, "ulimit -v 4000000; exec \"$0\""), (22, "exec \"$0\" --jitless")] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{start} \"$1\"")]).arg(fixtures::node(major));
        let mut node = Program::ready(shell.arg(paths::app("node/calls.js")))?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("doze 100")?;
        assert_eq!(node.ask("counts 1")?, "999055");
        assert_counts(&tracer.stop()?.trace, &[("add", 1000)], major);
    }
    Ok(())
}

#[test]
fn npms_undici_gets_its_own_dispatcher_and_its_requests_are_seen() -> Result<()> {
    let modules = install::from_npm(&["undici@7.16.0"])?;
    let mut node = Program::node(22, &[], "quiet.js")?;
    let tracer = Tracer::start(&[&js(&node)])?;
    assert_eq!(node.ask(&format!("retries {} /npm", modules.display()))?, "hello");
    let trace = tracer.stop()?.trace;
    let request = trace.only("GET /npm");
    assert_eq!(request.status, Some(203));
    assert_eq!(names(trace.parent(request)), ["retrying"]);
    Ok(())
}

#[test]
fn no_source_or_secret_is_recorded_as_a_scripts_name() -> Result<()> {
    let mut node = Program::node(24, &[], "quiet.js")?;
    node.ask("inline")?;
    for pattern in ["--js-include=*", "--js-include=nothing.js"] {
        let tracer = Tracer::start(&[&js(&node), pattern])?;
        node.ask("inline")?;
        let done = tracer.stop()?;
        let all = done.read(&["export", "--format=json", "t.ajt"])? + &done.stdout + &done.stderr;
        assert!(!all.contains("SECRET"), "{all}");
        if pattern.ends_with('*') {
            let files =
                ["inModule", "named", "relative"].map(|it| done.trace.only(it).file.clone());
            let expected = ["(data: URL)", "https://example.test/named.js", "relative.js"];
            assert_eq!(files, expected.map(|it| Some(it.to_owned())));
        }
    }
    Ok(())
}
