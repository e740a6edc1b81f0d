//! `--all`, and ajaxtrace itself inside a PID namespace.

use anyhow::{Context, Result};
use testbed::{
    fixtures,
    namespace::{Namespace, inner_pid},
    paths,
    program::{Program, Signal, eventually, workloads_on},
    server,
    tracer::{Finished, Tracer},
};

use crate::*;

pub fn node_in(namespace: &Namespace, script: &str) -> Result<Program> {
    Program::ready(namespace.command(fixtures::node(24)).arg(paths::app("node").join(script)))
}

pub fn java_in(namespace: &Namespace, flags: &[&str]) -> Result<Program> {
    Program::ready(workloads_on(namespace.command(fixtures::jdk_tool(21, "java")).args(flags)))
}

pub fn tracer_in(namespace: &Namespace, flags: &[&str]) -> Result<Tracer> {
    Tracer::start_with(namespace.command(paths::ajaxtrace("debug")).args(flags))
}

pub fn stop(tracer: Tracer) -> Result<Finished> {
    tracer.program.signal_child(Signal::INT)?;
    tracer.wait()
}

pub fn wait_until_named(tracer: &Tracer, program: &Program) -> Result<()> {
    let name = format!("(pid {})", inner_pid(program)?);
    eventually(&name, || tracer.program.stderr.text().contains(&name).then_some(()))
        .with_context(|| tracer.program.stderr.text())
}

#[test]
fn all_finds_every_runtime_of_its_namespace_now_and_later_and_names_the_rest_once() -> Result<()> {
    let namespace = Namespace::new(&[])?;
    let mut outsider = Program::workloads(21, &[])?;
    let mut programs = vec![java_in(&namespace, &[])?, node_in(&namespace, "calls.js")?];
    let closed = java_in(&namespace, &["-XX:+DisableAttachMechanism"])?;
    let tracer = tracer_in(&namespace, &["--all", JOBS, "--syscalls"])?;

    programs.extend([java_in(&namespace, &[])?, node_in(&namespace, "calls.js")?]);
    let idle = ["-e", "console.log('ready'); setInterval(() => {}, 1000)", "hunter2"];
    let mut bun = Program::ready(namespace.command(fixtures::launched("bun")).args(idle))?;
    for program in programs.iter().chain([&closed, &bun]) {
        wait_until_named(&tracer, program)?;
    }
    for program in programs.iter_mut().chain([&mut outsider]) {
        program.ask("counts 1")?;
    }
    let done = stop(tracer)?;

    let mut pids: Vec<u32> = done.trace.named("counts").iter().map(|call| call.pid).collect();
    pids.sort_unstable();
    assert_eq!(pids, programs.iter().map(inner_pid).collect::<Result<Vec<_>>>()?);
    assert_counts(&done.trace, &[("add", 4000)], "");
    for (program, reason) in [(&closed, "DisableAttachMechanism"), (&bun, "ajaxtrace -- ")] {
        let name = format!("(pid {})", inner_pid(program)?);
        let mentions: Vec<_> = done.stderr.lines().filter(|line| line.contains(&name)).collect();
        assert!(mentions.len() == 1 && mentions[0].contains(reason), "{}", done.stderr);
    }
    assert!(!done.stderr.contains("hunter2"), "{}", done.stderr);
    assert!(bun.is_running() && outsider.stderr.text().is_empty());
    Ok(())
}

#[test]
fn all_follows_a_nodes_cluster_children_and_their_workers() -> Result<()> {
    let namespace = Namespace::new(&[])?;
    let mut primary = node_in(&namespace, "family.js")?;
    let port = primary.ask("fork")?.parse()?;
    let tracer = tracer_in(&namespace, &["--all"])?;
    primary.ask("fork")?;
    let introduced = || tracer.program.stderr.text().matches("): ").count();
    eventually("the second child", || (introduced() == 3).then_some(()))?;
    eventually("both workers", || {
        let flows = tracer.program.stdout.text();
        let pulses = flows.split("Flow ").filter(|flow| flow.contains("pulse"));
        let pids = pulses.filter_map(|flow| flow.lines().next()?.rsplit(' ').next());
        (pids.collect::<std::collections::BTreeSet<_>>().len() == 2).then_some(())
    })?;
    for _ in 0..10 {
        assert!(server::get(port, "/square")?.ends_with('9'));
    }
    let done = stop(tracer)?;
    let trace = &done.trace;
    assert_counts(trace, &[("GET /square", 10), ("handle", 10), ("square", 10)], &done.stderr);
    let threads: std::collections::BTreeSet<_> =
        trace.named("square").iter().map(|call| (call.pid, call.tid)).collect();
    assert!(threads.len() == 2 && threads.iter().all(|(pid, tid)| pid != tid), "{threads:?}");
    assert!(trace.named("handle").iter().all(|it| trace.parent(it).unwrap().kind == "http"));
    Ok(())
}

#[test]
fn a_pid_that_is_used_again_after_its_target_exits_is_not_traced() -> Result<()> {
    let namespace = Namespace::new(&["--time", "--monotonic=777"])?;
    let (mut first, mut other) = (node_in(&namespace, "calls.js")?, java_in(&namespace, &[])?);
    let pid = inner_pid(&first)?;
    let targets = [format!("--js-pid={pid}"), format!("--jvm-pid={}", inner_pid(&other)?)];
    let tracer = tracer_in(&namespace, &[&targets[0], &targets[1], JOBS, "--syscalls"])?;
    first.ask("counts 1")?;
    first.send("exit")?;
    first.wait()?;

    let rewind = format!("echo {} >/proc/sys/kernel/ns_last_pid", pid - 1);
    assert!(namespace.command("sh").args(["-c", &rewind]).status()?.success());
    let mut second = node_in(&namespace, "calls.js")?;
    assert_eq!(inner_pid(&second)?, pid);
    second.ask("counts 5")?;
    let took = other.time("nap 50")?;
    let trace = stop(tracer)?.trace;
    assert_counts(&trace, &[("add", 1000)], "");
    assert_is_50_ms(trace.named("sleep")[0].inclusive_ns, took);
    assert!(trace.subtree(trace.named("sleep")[0]).iter().any(|call| call.name == "futex"));
    assert_eq!(second.stderr.text(), "");
    Ok(())
}

#[test]
fn all_names_a_node_that_is_blocked_and_traces_it_once_it_is_free() -> Result<()> {
    let namespace = Namespace::new(&[])?;
    let folder = paths::scratch()?;
    let file = folder.path().join("go");
    let mut node = node_in(&namespace, "restless.js")?;
    node.send(&format!("block {}", file.display()))?;
    node.expect("blocking")?;
    let tracer = tracer_in(&namespace, &["--all"])?;
    let has_said = |part| tracer.program.stderr.text().contains(part).then_some(());
    eventually("the refusal", || has_said("its event loop has been blocked"))?;
    std::fs::write(file, "")?;
    node.expect("done")?;
    eventually("the attach", || has_said("restless.js"))?;
    node.ask("step")?;
    assert_counts(&stop(tracer)?.trace, &[("step", 1)], "");
    assert_eq!(node.stderr.text(), "");
    Ok(())
}
