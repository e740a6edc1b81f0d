//! Each kernel program, once. These check no times, so `cargo xtask test --vm` can run them too.

use std::process::Command;

use anyhow::Result;
use testbed::{
    namespace::Namespace,
    paths,
    program::{Program, workloads_on},
    sampling,
    server::Container,
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::{
    everything::{java_in, stop, tracer_in, wait_until_named},
    launch::{app, launched},
    linking::{Pair, assert_all_linked},
    *,
};

#[test]
fn node_a_servlet_and_its_syscalls_are_one_flow() -> Result<()> {
    let mut pair = Pair::new(20, Container::Tomcat9, 8)?;
    pair.run("keptAlive", "/hand?by=execute", 2, 2)?;
    let tracer = pair.trace(&["--syscalls"])?;
    pair.run("keptAlive", "/read?path=/etc/passwd", 20, 4)?;
    pair.run("keptAlive", "/hand?by=execute", 20, 4)?;
    let done = tracer.stop()?;
    assert_all_linked(&done, 40, "socket");
    let opens = done.trace.named("openat");
    let mut own = opens.iter().filter(|call| call.detail.as_deref() == Some("/etc/passwd"));
    assert_eq!(own.clone().count(), 20);
    assert!(own.all(|call| done.trace.parent(call).unwrap().is("TruthServlet.read")));
    assert_counts(&done.trace, &[("HandOffs.work", 20)], "");
    Ok(())
}

#[test]
fn a_launched_program_a_later_one_and_hotspots_probes_are_traced() -> Result<()> {
    let done = launched(&["--syscalls"], "node", &[&app("pages/counts.mjs")])?;
    assert!(done.trace.functions.len() > 5 && done.trace.lost_events == 0);

    let namespace = Namespace::new(&[])?;
    let tracer = tracer_in(&namespace, &["--all", JOBS])?;
    let mut java = java_in(&namespace, &[])?;
    wait_until_named(&tracer, &java)?;
    java.ask("counts 1")?;
    assert_counts(&stop(tracer)?.trace, &[("add", 1000)], "--all");

    let mut java = Program::ready(workloads_on(&mut hotspot::probed_java()))?;
    java.ask("counts 1")?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS, "--jvm-probes=hotspot"])?;
    java.ask("counts 1")?;
    assert_counts(&tracer.stop()?.trace, &[("add", 1000)], "hotspot");
    Ok(())
}

#[test]
fn samples_native_calls_and_switches_are_seen() -> Result<()> {
    let mut program = sampling::start(&sampling::java(8, &[]))?;
    let flags = ["--sample=99", "--cpu", "--native=libshop:shop::leap"];
    let tracer = Tracer::start(&[&[&*jvm(&program), sampling::JOBS][..], &flags].concat())?;
    for job in ["natives 2", "sleep 200", "spin 300"] {
        program.ask(job)?;
    }
    let trace = tracer.stop()?.trace;
    assert_eq!(
        Vec::from_iter(trace.named("shop::leap").iter().map(|it| &*it.end)),
        ["return", "throw"]
    );
    assert!(
        trace.only("Work$Jobs.sleep").cpu_ns.unwrap() + 150 * MILLISECOND
            < trace.only("Work$Jobs.sleep").inclusive_ns
    );
    assert!(
        trace.sampled(|it| it.call.is_some()
            && it.has(&["Work$Jobs.spin"])
            && it.has(&["Work.main"]))
            > 0
    );
    Ok(())
}

fn with_only(capabilities: &[&str]) -> Command {
    let kept: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
    let mut setpriv = Command::new("setpriv");
    setpriv.arg(format!("--bounding-set=-all{kept}")).arg(paths::ajaxtrace("debug"));
    setpriv
}

#[test]
fn the_stated_capabilities_are_enough_and_doctor_names_any_that_is_missing() -> Result<()> {
    let report = String::from_utf8(ajaxtrace().arg("doctor").output()?.stdout)?;
    let least: &[&str] = match report.contains("multi links") {
        true => &["bpf", "perfmon", "sys_ptrace", "checkpoint_restore"],
        false => &["sys_admin", "sys_ptrace"],
    };
    let (mut java, mut node) = (Program::workloads(8, &[])?, Program::node(20, &[], "calls.js")?);
    let tracer =
        Tracer::start_with(with_only(least).args([&jvm(&java), &js(&node), JOBS, "--syscalls"]))?;
    java.ask("counts 1")?;
    node.ask("counts 1")?;
    node.ask("readFile /etc/passwd")?;
    let trace = tracer.stop()?.trace;
    assert_counts(&trace, &[("add", 2000)], "");
    assert!(trace.count("openat") > 0);

    for missing in least.iter().filter(|name| **name != "sys_admin") {
        let rest: Vec<&str> = least.iter().copied().filter(|name| name != missing).collect();
        let output = with_only(&rest).arg("doctor").output()?;
        assert_eq!(output.status.code(), Some(1));
        let lack = format!("lacks CAP_{}\n", missing.to_uppercase());
        assert_has(&String::from_utf8(output.stdout)?, &lack);
    }
    Ok(())
}

#[test]
fn a_kernel_with_an_old_number_is_asked_what_it_can_do() -> Result<()> {
    let release = tempfile::NamedTempFile::new()?;
    std::fs::write(&release, "5.14.0-503.11.1.el9_5.x86_64\n")?;
    let mut doctor = Command::new("unshare");
    let script = r#"mount --bind "$0" /proc/sys/kernel/osrelease && exec "$1" doctor"#;
    doctor.args(["--mount", "sh", "-c", script]).arg(release.path()).arg(paths::ajaxtrace("debug"));
    let output = doctor.output()?;
    let report = String::from_utf8(output.stdout)?;
    assert!(output.status.success() && report.contains("Linux 5.14"), "{report}");
    Ok(())
}
