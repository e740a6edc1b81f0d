//! However ajaxtrace ends, its targets go on as they were.

use std::{fs, os::unix::process::CommandExt, process::Stdio, thread::sleep, time::Duration};

use anyhow::Result;
use testbed::{
    namespace::{attach_files, with_own_tmp},
    paths,
    program::{Program, Signal, eventually},
    tracer::{Tracer, ajaxtrace, js, jvm, live},
};

use crate::*;

/// HotSpot logs each redefinition, and a restored class has been redefined an even number of times.
const LOG_REDEFINITIONS: &str = "-Xlog:redefine+class+load";

fn wait_until_restored(java: &Program, attaches: usize) -> Result<()> {
    let redefinitions = || java.stdout.text().matches("redefined name=workloads.Calls,").count();
    eventually("the classes to be restored", || (redefinitions() == 2 * attaches).then_some(()))?;
    let has_agent = || {
        let mut threads = fs::read_dir(format!("/proc/{}/task", java.pid())).unwrap().flatten();
        threads.any(|thread| {
            fs::read_to_string(thread.path().join("comm"))
                .is_ok_and(|name| name.contains("ajaxtrace"))
        })
    };
    eventually("the agent's thread to end", || (!has_agent()).then_some(()))
}

#[test]
fn every_stop_restores_both_targets() -> Result<()> {
    with_own_tmp(|| {
        let mut java = Program::workloads(17, &[LOG_REDEFINITIONS])?;
        let mut node = Program::node(24, &["--allow-natives-syntax"], "calls.js")?;
        java.ask("counts 1")?;
        let unpatched = node.ask("patched")?;
        let signals = [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL];
        for (round, signal) in signals.into_iter().enumerate() {
            let mut tracer = Tracer::start(&[&jvm(&java), &js(&node), JOBS, "--syscalls"])?;
            assert_ne!(node.ask("patched")?, unpatched);
            assert_eq!([node.ask("inspector")?, node.ask("canOptimise")?], ["closed", "false"]);
            tracer.program.signal(signal)?;
            assert_eq!(tracer.program.wait()?.success(), signal != Signal::KILL);
            assert_eq!(
                tracer.program.stdout.text().contains("EXCLUSIVE INCLUSIVE"),
                signal != Signal::KILL
            );

            wait_until_restored(&java, round + 1)?;
            assert_eq!(java.ask("counts 1")?, "499555");
            assert_eq!([node.ask("patched")?, node.ask("canOptimise")?], [&unpatched, "true"]);
            assert_eq!(attach_files(), [""; 0]);
        }
        let maps = fs::read_to_string(format!("/proc/{}/maps", java.pid()))?;
        assert_eq!(
            maps.lines()
                .filter(|line| line.contains("libajaxtrace") && line.contains("r-xp"))
                .count(),
            1
        );
        Ok(())
    })
}

#[test]
fn a_kill_at_any_moment_of_the_attach_leaves_no_port_open() -> Result<()> {
    with_own_tmp(|| {
        let mut java = Program::workloads(21, &[])?;
        let mut node = Program::node(24, &[], "calls.js")?;
        for round in 0..30 {
            let tracer = Program::start(ajaxtrace().args([&js(&node), &jvm(&java), JOBS]))?;
            sleep(Duration::from_millis(15 * round));
            drop(tracer);
            assert_eq!([node.ask("counts 1")?, java.ask("counts 1")?], ["999055", "499555"]);
            sleep(Duration::from_millis(50));
            eventually("the port to close", || {
                (node.ask("inspector").unwrap() == "closed").then_some(())
            })?;
        }
        eventually("the files to go", || attach_files().is_empty().then_some(()))?;
        let tracer = Tracer::start(&[&js(&node), &jvm(&java), JOBS])?;
        node.ask("counts 1")?;
        java.ask("counts 1")?;
        assert_counts(&tracer.stop()?.trace, &[("fib", 2 * 177)], "");
        Ok(())
    })
}

#[test]
fn a_kill_of_the_whole_group_leaves_no_file_though_the_target_dies_with_it() -> Result<()> {
    with_own_tmp(|| {
        for _ in 0..10 {
            // An attach waits for a blocked Node, with its folder made.
            let mut node = Program::node(24, &[], "calls.js")?;
            node.send("block 60000")?;
            node.expect("blocking")?;
            let earlier = attach_files();
            let tracer = Program::start(ajaxtrace().arg(js(&node)).process_group(0))?;
            let is_new = |name: &String| !earlier.contains(name);
            eventually("the folder", || attach_files().into_iter().find(is_new))?;
            let group = rustix::process::Pid::from_raw(tracer.pid().try_into()?).unwrap();
            rustix::process::kill_process_group(group, Signal::KILL)?;
            drop(node);
        }
        eventually("the files to go", || attach_files().is_empty().then_some(()))
    })
}

#[test]
fn the_sweeper_removes_the_files_of_a_target_that_was_gone_before_it_started() -> Result<()> {
    let folder = paths::scratch()?;
    let mut sweeper = Program::start(ajaxtrace().args(["sweeper", "2147483647"]))?;
    sweeper.send(&format!("{}\0", folder.path().display()))?;
    sweeper.close_stdin();
    assert!(sweeper.wait()?.success() && !folder.path().exists());
    Ok(())
}

#[test]
fn a_node_keeps_nothing_of_an_attach() -> Result<()> {
    let mut node = Program::node(24, &["--expose-gc"], "calls.js")?;
    let mut heap_after = |attaches| -> Result<u64> {
        (0..attaches).try_for_each(|_| Tracer::start(&[&js(&node)])?.stop().map(drop))?;
        Ok(node.ask("heapKb")?.parse()?)
    };
    let (first, last) = (heap_after(2)?, heap_after(6)?);
    // The agent's source alone is over 100 kB.
    assert!(last < first + 6 * 50, "{first} kB, then {last} kB");
    Ok(())
}

#[test]
fn a_blocked_node_is_refused_and_nothing_happens_once_it_is_free() -> Result<()> {
    let check = |job| {
        let mut node = Program::node(22, &[], "calls.js")?;
        let unpatched = node.ask("patched")?;
        node.send(job)?;
        node.expect("blocking")?;
        crate::refusals::assert_refused(&[&js(&node)], "its event loop has been blocked");
        node.expect("done")?;
        assert_eq!([node.ask("patched")?, node.ask("inspector")?], [&unpatched, "closed"]);
        assert_eq!(node.stderr.text(), "");
        Ok(())
    };
    // Each lasts well beyond the 5 s that an attach waits.
    std::thread::scope(|scope| {
        let other = scope.spawn(|| check("block 9000"));
        check("spin 9000").and(other.join().unwrap())
    })
}

#[test]
fn a_closed_pipe_ends_the_trace_quietly_and_what_was_written_opens() -> Result<()> {
    let mut java = Program::workloads(17, &[LOG_REDEFINITIONS])?;
    java.ask("counts 1")?;
    let folder = paths::scratch()?;
    let mut command = ajaxtrace();
    command.current_dir(&folder).args([&jvm(&java), JOBS, "--json=t.json"]);
    let mut tracer = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(tracer.stdout.take());
    eventually("its end", || java.ask("counts 1").ok().and(tracer.try_wait().ok()?))?;
    let output = tracer.wait_with_output()?;
    let stderr = String::from_utf8(output.stderr)?;
    assert!(
        output.status.success() && stderr.lines().last().unwrap().starts_with("Tracing"),
        "{stderr}"
    );
    assert!(Trace::read(&folder.path().join("t.json"))?.count("fib") >= 177);
    wait_until_restored(&java, 1)
}

#[test]
fn a_full_disk_is_a_clear_error() -> Result<()> {
    let mut java = Program::workloads(17, &[LOG_REDEFINITIONS])?;
    java.ask("counts 1")?;
    let mut tracer = live(ajaxtrace().args(["record", &jvm(&java), JOBS, "-o", "/dev/full"]))?;
    assert_eq!(tracer.wait()?.code(), Some(1));
    assert_has(&tracer.stderr.text(), "error: cannot write /dev/full: No space left on device");
    wait_until_restored(&java, 1)
}

#[test]
fn a_killed_tracers_recording_opens_up_to_its_last_second() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let mut tracer = Tracer::start(&[&jvm(&java), JOBS])?;
    java.ask("counts 1")?;
    sleep(Duration::from_millis(1500));
    tracer.program.wait_until_idle()?;
    tracer.program.signal(Signal::KILL)?;
    tracer.program.wait()?;
    let output = ajaxtrace().args(["export", "--format=json"]).arg(tracer.recording()).output()?;
    assert_has(&String::from_utf8(output.stderr)?, "the file is cut short");
    assert_counts(&Trace::parse(&String::from_utf8(output.stdout)?)?, &[("add", 1000)], "");
    Ok(())
}

#[test]
fn a_jvm_that_exits_or_is_killed_mid_call_shows_it_as_open() -> Result<()> {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut java = Program::workloads(25, &[])?;
        let tracer = Tracer::start(&[&jvm(&java), JOBS])?;
        java.ask("thenHang 1")?;
        // The agent sends its last batch on a timer.
        sleep(Duration::from_millis(100));
        java.wait_until_idle()?;
        java.signal(signal)?;
        let done = tracer.wait()?;
        assert_eq!((&*done.trace.only("thenHang").end, done.trace.count("add")), ("open", 1000));
        assert_eq!(done.stderr.contains("its last 20 ms"), signal == Signal::KILL);
    }
    Ok(())
}

#[test]
fn single_uprobe_links_work_too() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let mut node = Program::node(20, &[], "calls.js")?;
    let tracer = Tracer::start_with(ajaxtrace().env("AJAXTRACE_UPROBE_LINKS", "single").args([
        &js(&node),
        &jvm(&java),
        JOBS,
    ]))?;
    node.ask("counts 1")?;
    java.ask("counts 1")?;
    assert_counts(&tracer.stop()?.trace, &[("add", 2000), ("fib", 2 * 177)], "");
    Ok(())
}
