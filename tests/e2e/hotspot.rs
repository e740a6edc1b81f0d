//! `--jvm-probes hotspot`, on Debian's JDK, which has the probes.

use std::{fs, process::Command};

use anyhow::Result;
use testbed::{
    fixtures,
    program::{Program, workloads_on},
    server::{self, Container, Server},
    tracer::{Tracer, jvm},
};

use crate::{refusals::assert_refused, *};

const HOTSPOT: &str = "--jvm-probes=hotspot";

pub fn probed_java() -> Command {
    let mut java = Command::new(fixtures::system_java());
    java.args(["-XX:+DTraceMethodProbes", "-XX:+DisableAttachMechanism"]);
    java
}

#[test]
fn requests_are_flows_with_their_syscalls_and_nothing_is_loaded() -> Result<()> {
    let server = Server::truth_on(probed_java(), Container::Tomcat10)?;
    server.get("/read?path=/etc/passwd")?;
    let tracer = Tracer::start(&[&jvm(&server.program), HOTSPOT, "--syscalls"])?;
    let sent = (1..=8).map(|calls| server::send(server.port, &format!("/many?n={calls}")));
    for mut reply in sent.collect::<Result<Vec<_>>>()? {
        std::io::copy(&mut reply, &mut std::io::sink())?;
    }
    server.get("/read?path=/etc/passwd")?;
    let maps = fs::read_to_string(format!("/proc/{}/maps", server.program.pid()))?;
    let done = tracer.stop()?;
    assert!(!maps.contains("ajaxtrace-"));
    assert_has(&done.stderr, "--jvm-probes agent does");

    let trace = &done.trace;
    let mut steps: Vec<_> = trace.named("many").iter().map(|it| trace.children(it).len()).collect();
    steps.sort_unstable();
    assert_eq!(steps, [1, 2, 3, 4, 5, 6, 7, 8]);
    let roots: Vec<_> = trace.calls.iter().filter(|call| call.parent.is_none()).collect();
    assert!(roots.len() == 9 && roots.iter().all(|it| it.is("HttpServlet.service")), "{roots:?}");
    let opened = trace.children(trace.only("TruthServlet.read"));
    assert!(opened.iter().any(|call| call.detail.as_deref() == Some("/etc/passwd")));
    assert!(trace.calls.iter().all(|call| !call.name.starts_with("org.apache")));
    Ok(())
}

#[test]
fn counts_are_exact_and_returns_that_compiled_throws_skip_are_healed() -> Result<()> {
    let mut java =
        Program::ready(workloads_on(probed_java().args(["-Xbatch", "-XX:TieredStopAtLevel=1"])))?;
    java.ask("counts 30")?;
    java.ask("throwing 5000")?;
    let tracer = Tracer::start(&[&jvm(&java), HOTSPOT, JOBS])?;
    java.ask("throwing 50")?;
    java.ask("counts 2")?;
    let done = tracer.stop()?;
    let trace = &done.trace;
    assert_counts(trace, &[("add", 2000), ("fib", 2 * 177), ("guard", 50), ("fail", 50)], "");
    assert!(trace.named("guard").iter().all(|call| trace.parent(call).unwrap().is("throwing")));
    assert!(trace.named("fail").iter().any(|call| call.end == "lost"));
    assert_has(&done.stderr, "the returns of some Java methods");
    assert_eq!(trace.only("counts").parent, None);
    assert_times_add_up(trace, trace.only("counts"));
    Ok(())
}

#[test]
fn a_jvm_without_the_flag_or_the_probes_is_refused() -> Result<()> {
    let plain = Program::ready(workloads_on(&mut Command::new(fixtures::system_java())))?;
    assert_refused(&[&jvm(&plain), HOTSPOT], "without -XX:+DTraceMethodProbes");
    assert_refused(&[&jvm(&Program::workloads(21, &[])?), HOTSPOT], "built without");
    Ok(())
}
