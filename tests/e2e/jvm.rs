use std::fs;

use anyhow::Result;
use testbed::{
    JDKS, fixtures,
    program::{Program, Signal},
    server::{Container, Server},
    tracer::{Tracer, jvm},
};

use crate::*;

#[test]
fn hot_calls_are_counted_exactly_on_every_jdk() -> Result<()> {
    for jdk in JDKS {
        let mut java = Program::workloads(jdk, &[])?;
        java.ask("counts 30000")?;
        for mute in ["--mute=auto", "--mute=off"] {
            let tracer = Tracer::start(&[&jvm(&java), JOBS, mute])?;
            assert_eq!(java.ask("counts 1")?, "499555");
            let trace = tracer.stop()?.trace;
            assert_counts(&trace, &[("Calls.add", 1000), ("Calls.fib", 177)], (jdk, mute));
            assert_eq!(trace.calls.iter().any(|call| call.count.is_some()), mute == "--mute=auto");
            assert_times_add_up(&trace, trace.only("Jobs.counts"));

            let outermost = trace.named("Calls.fib")[0];
            assert_eq!(trace.total(outermost).inclusive_ns, outermost.inclusive_ns);
            assert_eq!(
                (outermost.pid, outermost.file.as_deref()),
                (java.pid(), Some("Calls.java"))
            );
        }
    }
    Ok(())
}

#[test]
fn a_sleep_reads_as_its_length_and_nested_times_add_up() -> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS])?;
    let took = java.time("nap 50")?;
    let trace = tracer.stop()?.trace;
    assert_is_50_ms(trace.children(trace.named("Calls.sleep")[0])[0].exclusive_ns, took);
    assert_eq!(names(trace.children(trace.only("Calls.outer"))), ["fib", "sleep", "sleep"]);
    assert_times_add_up(&trace, trace.only("Jobs.nap"));
    Ok(())
}

#[test]
fn constructors_lambdas_throws_and_late_classes_are_traced_and_behave_as_before() -> Result<()> {
    for jdk in JDKS {
        let mut java = Program::workloads(jdk, &[])?;
        let untraced = java.ask("shapes")?;
        let tracer = Tracer::start(&[&jvm(&java), JOBS])?;
        assert_eq!(java.ask("shapes")?, untraced);
        assert_eq!(java.ask("late 4")?, "8");
        let trace = tracer.stop()?.trace;

        let ends =
            |name| trace.named(name).iter().map(|call| call.end.as_str()).collect::<Vec<_>>();
        assert_eq!(ends("Shapes$Derived.<init>"), ["throw", "throw", "return"], "JDK {jdk}");
        assert_eq!(ends("Shapes$Base.<init>"), ["throw", "return"]);
        assert_eq!([ends("Shapes.relay"), ends("Shapes.guard")], [["throw"], ["return"]]);
        for call in trace.named("afterConstructor") {
            assert!(trace.parent(call).unwrap().is("Shapes.all"));
        }
        let expected = [
            ("lambda$all$0", 1),
            ("compareTo", 1),
            ("choose", 5),
            ("Late.<clinit>", 1),
            ("Late.twice", 1),
        ];
        assert_counts(&trace, &expected, jdk);
        let overloads: Vec<_> =
            trace.named("same").iter().map(|call| call.signature.clone().unwrap()).collect();
        assert_eq!(overloads, ["(I)I", "(I)I", "(Ljava/lang/String;)Ljava/lang/String;"]);
    }
    Ok(())
}

fn jars_to_verify(containers: [&str; 2]) -> String {
    let jars = containers.iter().flat_map(|name| fs::read_dir(fixtures::jars(name)).unwrap());
    let jars = jars
        .map(|entry| entry.unwrap().path().display().to_string())
        .filter(|path| path.ends_with(".jar"));
    format!("-Djars={}", jars.collect::<Vec<_>>().join(":"))
}

#[test]
fn every_class_of_tomcat_and_jetty_verifies_with_probes() -> Result<()> {
    for (jdk, containers) in [(8, ["tomcat9", "jetty9"]), (25, ["tomcat11", "jetty12"])] {
        let mut java = Program::workloads(jdk, &[&jars_to_verify(containers)])?;
        let untraced = java.ask("verify")?;
        assert!(untraced.parse::<u32>()? > 1500);
        let tracer = Tracer::start(&[
            &jvm(&java),
            "--java-include=*",
            "--java-exclude=workloads.*",
            JOBS,
            "--objects",
        ])?;
        assert_eq!(java.ask("verify")?, untraced);
        // Only the few that could not be linked before either, for want of optional libraries.
        let skipped = tracer.stop()?.trace.skipped;
        let is_unlinkable = |reason: &str| reason.contains("cannot be linked");
        assert!(skipped.len() < 30, "{skipped:?}");
        assert!(
            skipped.iter().all(|it| is_unlinkable(it["reason"].as_str().unwrap())),
            "{skipped:?}"
        );
    }
    Ok(())
}

#[test]
fn a_backlog_of_reports_arrives_however_long_the_classes_take_to_restore() -> Result<()> {
    let jars = jars_to_verify(["tomcat11", "jetty12"]);
    let mut java = Program::workloads(25, &[&jars, "-Xlog:redefine+class+load:stderr:none"])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-include=*", JOBS, "--objects"])?;
    tracer.program.signal(Signal::STOP)?;
    java.ask("verify")?;
    tracer.program.signal(Signal::INT)?;
    tracer.program.signal(Signal::CONT)?;
    assert!(java.stderr.find("redefined name=org.apache")?.is_some());
    java.signal(Signal::STOP)?;
    let trace = tracer.wait()?.trace;
    assert!(trace.skipped.iter().all(|it| it["code"] != "exited"), "{:?}", trace.skipped);
    assert_counts(&trace, &[("verify", 1)], "");
    assert!(trace.objects.iter().any(|it| it["class"] == "java.net.URLClassLoader"));
    Ok(())
}

#[test]
fn a_request_of_300_000_calls_fits_a_screen_with_exact_counts() -> Result<()> {
    let server = Server::truth(Container::Tomcat10, 17, &[])?;
    let untraced = server.get("/many?n=300000")?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert_eq!(server.get("/many?n=300000")?.lines().last(), untraced.lines().last());
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("step", 300_000), ("many", 1)], "");
    assert_has(&done.stdout, "TruthServlet.step ×300,000");
    assert!(done.stdout.lines().count() < 30 && done.trace.calls.len() < 10_000);

    let request = done.trace.only("GET /many?n=300000");
    assert_eq!((request.parent, &request.link, request.status), (None, &None, Some(200)));
    assert_times_add_up(&done.trace, request);
    Ok(())
}

#[test]
fn deep_recursion_and_a_stack_overflow_leave_the_tree_whole() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=workloads.Jobs.descend"])?;
    java.ask("deep 100000")?;
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("down", 100_000)], "");
    assert_has(&done.stdout, "Calls.down ×100,000");
    assert_eq!(
        done.read(&["flow", "--arrows", "t.json"])?.matches("-> Calls.down").count(),
        100_000
    );

    let tracer = Tracer::start(&[&jvm(&java), JOBS])?;
    assert_eq!(java.ask("overflow")?, "2");
    let trace = tracer.stop()?.trace;
    assert_eq!(names(trace.children(trace.only("Jobs.overflow"))), ["down", "fib"]);
    assert!(trace.named("down").iter().all(|call| call.end == "throw"));
    Ok(())
}

#[test]
fn a_method_too_large_to_rewrite_is_left_alone_and_listed() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS])?;
    assert_eq!(java.ask("huge 0")?, "21842");
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("Jobs.huge", 1), ("Huge.count", 0)], "");
    assert_has(
        &done.read(&["info", "t.ajt"])?,
        "workloads.Huge.count: with probes it would be too large",
    );
    Ok(())
}

#[test]
fn a_call_that_never_ends_is_shown_as_open_with_its_counts() -> Result<()> {
    let mut java = Program::workloads(11, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), JOBS, "--syscalls"])?;
    java.ask("thenHang 3")?;
    let trace = tracer.stop()?.trace;
    assert_counts(&trace, &[("add", 3000)], "");
    let hung = trace.only("thenHang");
    let blocked_in = trace.children(trace.children(hung).pop().unwrap()).pop().unwrap();
    assert_eq!((&*hung.end, &*blocked_in.name, &*blocked_in.end), ("open", "futex", "open"));
    Ok(())
}

#[test]
fn includes_and_excludes_choose_classes_and_a_pattern_that_matches_nothing_is_said() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    java.ask("shapes")?;
    let patterns =
        ["--java-include=workloads.Shapes*", "--java-exclude=*Base", "--java-include=worklaods.*"];
    let tracer = Tracer::start(&[&[&jvm(&java), JOBS], &patterns[..]].concat())?;
    java.ask("shapes")?;
    java.ask("counts 1")?;
    let done = tracer.stop()?;
    assert_counts(
        &done.trace,
        &[("Shapes.all", 1), ("Shapes$Base.<init>", 0), ("add", 0), ("counts", 1)],
        "",
    );
    assert_has(
        &done.stderr,
        "worklaods.*: it matches nothing that is loaded now; the nearest are workloads",
    );
    Ok(())
}

#[test]
fn work_that_no_request_brings_is_in_the_totals_and_is_printed_if_it_is_slow() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    java.ask("unasked 300000")?;
    let tracer = Tracer::start(&[&jvm(&java)])?;
    java.ask("counts 1")?;
    java.ask("unasked 0")?;
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("add", 1000), ("tick", 1), ("compare", 300_000)], &done.stderr);
    let trigger =
        |name| done.trace.lineage(done.trace.named(name)[0]).last().unwrap().trigger.as_deref();
    assert_eq!(["counts", "compare"].map(trigger), [Some("thread main"), Some("thread sorter")]);
    assert_eq!(trigger("tick"), Some("scheduled job"));
    assert!(
        done.trace.named("compare").len() < 3000 && !done.stderr.contains("warning"),
        "{}",
        done.stderr
    );
    assert_has(&done.stdout, "scheduled job");
    assert!(done.stdout.matches("thread sorter").count() < 50 && !done.stdout.contains("secret"));
    Ok(())
}

#[test]
fn a_trace_with_no_flows_says_where_the_calls_were() -> Result<()> {
    let mut java = Program::workloads(17, &[])?;
    let tracer = Tracer::start(&[&jvm(&java), "--java-root=Jobs.thenHang"])?;
    java.ask("counts 1")?;
    let done = tracer.stop()?;
    assert_has(&done.stderr, "workloads.Jobs.counts: these ran outside any request or root");
    assert_has(&done.stderr, "no calls were traced");
    Ok(())
}

#[test]
fn other_agents_go_on_working_and_stay_out_of_flows() -> Result<()> {
    let agent = |prefix: &str| {
        let mut jars =
            fs::read_dir(fixtures::jars("agents")).unwrap().map(|entry| entry.unwrap().path());
        let jar = jars.find(|jar| jar.file_name().unwrap().to_string_lossy().starts_with(prefix));
        format!("-javaagent:{}", jar.unwrap().display())
    };
    let flags = [
        &*agent("org.jacoco"),
        &agent("opentelemetry"),
        "-Dotel.traces.exporter=console",
        "-Dotel.metrics.exporter=none",
        "-Dotel.logs.exporter=none",
        "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0",
    ];
    let mut server = Server::truth(Container::Tomcat10, 21, &flags)?;
    server.get("/jitter")?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    assert_has(&server.get("/many?n=5")?, "200");
    let trace = tracer.stop()?.trace;
    assert_eq!(
        names(trace.subtree(trace.only("service"))),
        ["service", "spell", "many", "step", "step", "step", "step", "step"]
    );

    server.program.signal(testbed::program::Signal::TERM)?;
    server.program.wait()?;
    assert_has(&server.program.stderr.text(), "url.query=n=5");
    assert!(fs::metadata(server.folder.path().join("jacoco.exec"))?.len() > 0);
    Ok(())
}

#[test]
fn a_target_is_recorded_whatever_its_length_and_letters() -> Result<()> {
    // Tomcat refuses these.
    let server = Server::truth(Container::Jetty9, 17, &[])?;
    let tracer = Tracer::start(&[&jvm(&server.program)])?;
    let ends = ["", "ë", "€", "😀"].map(|end| (0..9).map(move |n| "a".repeat(n) + end));
    let targets: Vec<_> = ends.into_iter().flatten().map(|it| format!("/jitter?q={it}")).collect();
    targets.iter().try_for_each(|target| server.get(target).map(drop))?;
    let trace = tracer.stop()?.trace;
    for target in targets {
        assert_eq!(trace.only(&format!("GET {target}")).status, Some(200));
    }
    Ok(())
}
