//! A JVM behaves the same while traced, and afterwards.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use testbed::{
    fixtures, install, paths,
    program::Program,
    trace::Trace,
    tracer::{Tracer, jvm},
};

use crate::{refusals::assert_refused, *};

const TICK: &str = "--java-root=Target.tick";
const GATEWAY: &str = "safety.Gateway";
const EXIT_WHEN_FULL: &str = "-XX:+ExitOnOutOfMemoryError";

/// With Tomcat's jars, for their many classes.
fn target(jdk: u32, flags: &[&str]) -> Result<Program> {
    let own = install::compile("safety/any", 8, &[], &[])?;
    let path = format!("{own}:{}/*", fixtures::jars("tomcat9").display());
    let mut java = Command::new(fixtures::jdk_tool(jdk, "java"));
    Program::ready(java.args(flags).args(["-cp", &path, "safety.Target"]))
}

fn with_virtual_threads(main: &str, flags: &[&str]) -> Result<Program> {
    let path = install::compile("safety/virtual", 21, &[], &[])?;
    let mut java = Command::new(fixtures::jdk_tool(25, "java"));
    Program::ready(java.args(flags).args(["-cp", &path, main]))
}

fn compile_with_jni(source: &str, flags: &[&str], output: &Path) -> Result<()> {
    let headers = fixtures::jdk_home(17).join("lib/jvm/include");
    let mut compiler = Command::new("cc");
    compiler.arg("-I").arg(&headers).arg("-I").arg(headers.join("linux"));
    install::run(compiler.arg(paths::app(source)).args(flags).arg("-o").arg(output))
}

fn has_agent(java: &Program) -> Result<bool> {
    Ok(fs::read_to_string(format!("/proc/{}/maps", java.pid()))?.contains("libajaxtrace"))
}

fn has_skipped(trace: &Trace, reason: &str) -> bool {
    trace.skipped.iter().any(|it| it["reason"].as_str().unwrap().contains(reason))
}

#[test]
fn a_jvm_with_a_cap_on_its_metaspace_is_traced_as_far_as_fits_or_refused() -> Result<()> {
    for jdk in [8, 25] {
        let mut free = target(jdk, &[])?;
        let classes = free.ask("load 1")?;
        free.ask("metaspace")?;
        let needed: u32 = free.ask("metaspace")?.parse()?;
        let capped = |spare_kb: u32| {
            target(jdk, &[&format!("-XX:MaxMetaspaceSize={}k", needed + spare_kb), EXIT_WHEN_FULL])
        };

        let mut java = capped(1000)?;
        java.ask("load 1")?;
        java.ask("metaspace")?;
        assert_refused(&[&jvm(&java), TICK], "-XX:MaxMetaspaceSize");
        assert!(!has_agent(&java)?);

        for loads_first in [true, false] {
            let mut java = capped(if loads_first { 6000 } else { 3000 })?;
            java.ask(if loads_first { "load 1" } else { "tick" })?;
            let tracer = Tracer::start(&[&jvm(&java), TICK, "--java-include=org.*"])?;
            assert_eq!((java.ask("load 1")?, &*java.ask("tick 1")?), (classes.clone(), "2"));
            let trace = tracer.stop()?.trace;
            assert_eq!(java.ask("tick 2")?, "3");
            assert_counts(&trace, &[("tick", 1)], (jdk, loads_first));
            assert!(has_skipped(&trace, "no room for their probes"), "{:?}", trace.skipped);
        }
    }
    Ok(())
}

#[test]
fn a_jvm_whose_heap_is_nearly_full_is_refused() -> Result<()> {
    let mut java = target(17, &["-Xmx32m", "-Xmn2m", "-XX:+UseSerialGC", EXIT_WHEN_FULL])?;
    java.ask("fillHeap 1500")?;
    assert_refused(&[&jvm(&java), TICK], "of heap free");
    assert_eq!(java.ask("tick 1")?, "2");
    Ok(())
}

#[test]
fn parked_virtual_threads_cost_no_more_heap_than_the_bound() -> Result<()> {
    let mut java =
        with_virtual_threads(GATEWAY, &["-Xmx80m", "-XX:+UseSerialGC", "-Xint", EXIT_WHEN_FULL])?;
    let untraced: u64 = java.ask("10000 0")?.parse()?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=Gateway.job"])?;
    let traced: u64 = java.ask("10000 0")?.parse()?;
    let trace = tracer.stop()?.trace;
    assert!(traced < untraced + (80 << 10) / 8, "{untraced} KB became {traced}");
    assert!(has_skipped(&trace, "may hold of this JVM's heap"), "{:?}", trace.skipped);
    let polls = trace.count("poll");
    assert!((1000..10_000).contains(&polls), "{polls}");
    assert!(trace.named("step").iter().all(|step| trace.parent(step).unwrap().is("poll")));
    Ok(())
}

#[test]
fn virtual_threads_that_yield_while_their_records_are_sent_all_finish() -> Result<()> {
    let mut java = with_virtual_threads(GATEWAY, &["-Djdk.virtualThreadScheduler.parallelism=2"])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=Gateway.job", "--syscalls"])?;
    java.ask("100 400")?;
    assert_counts(&tracer.stop()?.trace, &[("poll", 100), ("step", 41_000)], "");
    Ok(())
}

#[test]
fn nothing_is_lost_when_a_carrier_is_slow_to_let_go_of_a_thread_that_has_ended() -> Result<()> {
    let opens = "--add-opens=java.base/java.lang=ALL-UNNAMED";
    let mut java = with_virtual_threads("safety.Lingering", &[opens])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=Lingering.job", "--syscalls"])?;
    java.ask("")?;
    assert_counts(&tracer.stop()?.trace, &[("work", 1), ("schedule", 1)], "");
    Ok(())
}

#[test]
fn the_syscalls_of_a_thread_that_has_left_the_jvm_are_no_other_threads() -> Result<()> {
    let folder = paths::scratch()?;
    let library = folder.path().join("libvisitor.so");
    compile_with_jni("safety/visitor.c", &["-shared", "-fPIC", "-pthread"], &library)?;
    for jdk in [8, 17, 25] {
        let mut java = target(jdk, &[&format!("-Djava.library.path={}", folder.path().display())])?;
        let tracer = Tracer::start(&[&jvm(&java), "--java-root=Visited.job", "--syscalls"])?;
        assert_eq!(java.ask("visited 9")?, "10");
        let trace = tracer.stop()?.trace;
        let count =
            |path| trace.calls.iter().filter(|it| it.detail.as_deref() == Some(path)).count();
        assert_eq!((count("/of-a-job"), count("/of-the-visitor")), (10, 0), "{jdk}");
        assert_counts(&trace, &[("job", 10)], jdk);
    }
    Ok(())
}

#[test]
fn a_root_in_any_class_rewrites_only_those_that_have_it() -> Result<()> {
    let mut java = target(17, &["-Xlog:redefine+class+load:stderr"])?;
    assert!(java.ask("load 0")?.parse::<u32>()? > 1000);
    let threads = java.ask("threads")?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=*.tick"])?;
    java.ask("tick")?;
    assert_eq!(java.ask("threads")?, threads, "the agent's thread is in the application's group");
    assert_counts(&tracer.stop()?.trace, &[("tick", 1)], "");
    let log = java.stderr.text();
    assert_has(&log, "redefined name=safety.Target");
    assert!(log.matches("redefined name=").count() < 100, "{log}");
    Ok(())
}

#[test]
fn a_host_that_embeds_a_jvm_gets_no_signal() -> Result<()> {
    let (folder, jdk) = (paths::scratch()?, fixtures::jdk_home(17).join("lib/jvm"));
    let host = folder.path().join("host");
    compile_with_jni("safety/host.c", &["-ldl"], &host)?;
    let path = format!("-Djava.class.path={}", install::compile("safety/any", 8, &[], &[])?);
    for (flag, cause) in [("-Xrs", "-Xrs"), ("-XX:+StartAttachListener", "it embeds a JVM")] {
        let mut command = Command::new(&host);
        let mut java =
            Program::ready(command.arg(jdk.join("lib/server/libjvm.so")).args([&path, flag]))?;
        let tracer = Tracer::start(&[&jvm(&java), TICK])?;
        java.ask("tick")?;
        assert_counts(&tracer.stop()?.trace, &[("tick", 1)], flag);
        fs::remove_file(format!("/tmp/.java_pid{}", java.pid()))?;
        assert_refused(&[&jvm(&java)], cause);
        assert_eq!(java.ask("tick 1")?, "2");
    }
    Ok(())
}

#[test]
fn a_jvm_that_has_lost_its_socket_prints_nothing() -> Result<()> {
    for jdk in [8, 11] {
        let mut java = target(jdk, &["-XX:+StartAttachListener", "-Xcheck:jni"])?;
        let socket = format!("/tmp/.java_pid{}", java.pid());
        testbed::program::eventually("its socket", || fs::remove_file(&socket).ok())?;
        match jdk {
            8 => assert_refused(&[&jvm(&java)], "its attach socket was deleted"),
            _ => drop(Tracer::start(&[&jvm(&java), TICK])?.stop()?),
        }
        java.ask("tick")?;
        assert_eq!(java.stdout.text(), "ready\ndone 1\n");
    }
    Ok(())
}

#[test]
fn a_recursion_gets_as_deep_as_the_interpreter_allows() -> Result<()> {
    let depths = |java: &mut Program| -> Result<[u32; 2]> {
        Ok([java.ask("deepest 0")?.parse()?, java.ask("deepest 1")?.parse()?])
    };
    let allowed = depths(&mut target(17, &["-Xint"])?)?;
    // The first compiler's frames, with profiling, are the largest.
    for flags in [&["-Xint"][..], &["-Xbatch", "-XX:TieredStopAtLevel=3"]] {
        let mut java = target(17, flags)?;
        let roots = ["--java-root=Target.deepest", "--java-root=Target.walk"];
        let tracer = Tracer::start(&[&jvm(&java), roots[0], roots[1]])?;
        let reached = depths(&mut java)?;
        assert_eq!(java.ask("walk 3")?, "2");
        let trace = tracer.stop()?.trace;
        // The call of a probe is itself a frame or two.
        assert!((0..2).all(|it| reached[it] + 3 >= allowed[it]), "{reached:?} of {allowed:?}");
        assert_eq!(trace.lost_events, 0);
        assert!(has_skipped(&trace, "raise -Xss"), "{:?}", trace.skipped);

        let walks = trace.named("Depths.walk");
        let shape = |it: &&Call| (it.end.clone(), names(trace.children(it)).join(" "));
        let shapes = walks.iter().map(shape).map(|(end, callees)| format!("{end}: {callees}"));
        let expected = ["return: walk leaf", "return: walk leaf", "throw: walk", "throw: "];
        assert_eq!(shapes.collect::<Vec<_>>(), expected);
    }
    Ok(())
}

#[test]
fn a_constructor_ends_when_its_super_throws_into_untraced_code() -> Result<()> {
    let mut java = target(21, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=Target.construct"])?;
    assert_eq!(java.ask("construct")?, "5");
    let trace = tracer.stop()?.trace;
    for (class, end, callees) in [
        ("OnTraced", "throw", &["<init>"][..]),
        ("OnLibrary", "throw", &[]),
        ("CalledBack", "return", &["add"]),
    ] {
        let call = trace.only(&format!("Constructors${class}.<init>"));
        assert_eq!((&*call.end, &names(trace.children(call))[..]), (end, callees), "{class}");
        assert_eq!(names(trace.children(trace.parent(call).unwrap())), ["<init>", "after"]);
    }
    Ok(())
}
