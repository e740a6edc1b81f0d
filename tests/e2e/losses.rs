use std::{process::Command, thread::sleep, time::Duration};

use anyhow::Result;
use serde_json::Value;
use testbed::{
    fixtures,
    namespace::{Namespace, inner_pid},
    paths,
    program::{Program, Signal},
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::*;

/// Overflows the ring while ajaxtrace is stopped, which the target must not notice.
fn overflow(target: &mut Program, flags: &[&str], job: &str) -> Result<Trace> {
    let tracer = Tracer::start(&[flags, &["--buffer-size=512K"]].concat())?;
    tracer.program.signal(Signal::STOP)?;
    target.ask(job)?;
    // The agent sends its last batch on a timer.
    sleep(Duration::from_millis(100));
    target.wait_until_idle()?;
    tracer.program.signal(Signal::CONT)?;
    tracer.program.wait_until_idle()?;
    target.ask("nap 1")?;
    let done = tracer.stop()?;
    assert_has(&done.stderr, "help: raise --buffer-size");

    let trace = done.trace;
    assert_eq!(trace.only("counts").end, "lost");
    assert_eq!(names(trace.children(trace.only("outer"))), ["fib", "sleep", "sleep"]);
    assert_times_add_up(&trace, trace.only("outer"));
    Ok(trace)
}

/// Each call is an entry and an exit, and either arrived or is counted as lost.
fn events_accounted_for(trace: &Trace) -> u64 {
    let calls = trace.calls.iter().filter(|call| call.name != "(lost caller)");
    trace.lost_events + calls.map(|call| if call.end == "lost" { 1 } else { 2 }).sum::<u64>()
}

#[test]
fn lost_java_events_are_counted_exactly_and_later_flows_are_whole() -> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    java.ask("counts 1")?;
    let flags = [&*jvm(&java), JOBS, "--mute=off"];
    let trace = overflow(&mut java, &flags, "counts 100")?;
    // The nap is itself, outer, fib(5) and two sleeps with their waits.
    assert_eq!(events_accounted_for(&trace), 2 * (1 + 100 * 1177 + 1 + 1 + 15 + 4));
    Ok(())
}

#[test]
fn lost_node_events_are_counted_exactly_and_later_flows_are_whole() -> Result<()> {
    // With room for the whole job, since a collection would be one more event.
    let mut node = Program::node(24, &["--min-semi-space-size=16"], "calls.js")?;
    let flags = [&*js(&node), "--js-exclude=driver.cjs", "--mute=off"];
    let trace = overflow(&mut node, &flags, "counts 20 plain")?;
    assert_eq!(events_accounted_for(&trace), 2 * (1 + 20 * (4000 + 177) + 1 + 15 + 2));
    Ok(())
}

#[test]
fn one_flow_of_50_million_calls_takes_bounded_memory() -> Result<()> {
    let mut java = Program::workloads(21, &[])?;
    let mut command = ajaxtrace();
    command.args([&jvm(&java), JOBS, "--mute=off", "--every-flow"]);
    let mut tracer = testbed::tracer::live(&mut command)?;
    java.ask("time 50000000")?;
    let peak_kb = tracer.status_field("VmHWM")?;
    tracer.signal(Signal::INT)?;
    assert!(tracer.wait()?.success());
    assert!(peak_kb < 200_000, "{peak_kb} kB");
    assert_has(&tracer.stdout.text(), "Flow 1 (part)");
    // Where the ring overflows, the calls after each gap stay together.
    let flows = tracer.stdout.text().matches("Flow ").count();
    assert!(flows < 50_000, "{flows} flows");
    Ok(())
}

#[test]
fn lost_firefox_events_are_counted_and_later_flows_are_whole() -> Result<()> {
    let (firefox, _server) = crate::firefox::showing("calls.html")?;
    let tracer = Tracer::start(&[&js(&firefox.program), "--mute=off", "--buffer-size=512K"])?;
    tracer.program.signal(Signal::STOP)?;
    firefox.run("jobs.counts(50)")?;
    sleep(Duration::from_millis(100));
    tracer.program.signal(Signal::CONT)?;
    tracer.program.wait_until_idle()?;
    firefox.run("jobs.counts(1)")?;
    let trace = tracer.stop()?.trace;
    let [first, second] = trace.named("counts")[..] else { panic!("{:?}", trace.named("counts")) };
    assert_eq!([&*first.end, &*second.end], ["lost", "return"]);
    assert_times_add_up(&trace, second);
    // A round is `add`, `abs`, fib(10) and a getter.
    let upkeep = trace.calls.iter().filter(|call| call.kind == "gc" || call.kind == "layout");
    let calls = 2 + 51 * (2000 + 177 + 1) + upkeep.count() as u64;
    assert_eq!(events_accounted_for(&trace), 2 * calls);
    Ok(())
}

/// It halts as soon as its JVM is asked to let an agent in.
const FRAGILE: &str = r#"class Fragile {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        while (!Thread.getAllStackTraces().keySet().toString().contains("Attach Listener")) {
            Thread.sleep(1);
        }
        Runtime.getRuntime().halt(7);
    }
}"#;

#[test]
fn a_target_that_dies_in_or_just_after_the_attach_is_told_of_with_its_status() -> Result<()> {
    let folder = paths::scratch()?;
    std::fs::write(folder.path().join("Fragile.java"), FRAGILE)?;
    let mut java = Command::new(fixtures::jdk_tool(17, "java"));
    let java = Program::ready(java.arg(folder.path().join("Fragile.java")))?;
    let stderr = String::from_utf8(ajaxtrace().arg(jvm(&java)).output()?.stderr)?;
    assert_has(&stderr, "with exit status: 7, so ajaxtrace may be the cause");

    for (signal, is_suspect) in [(Signal::KILL, true), (Signal::TERM, false)] {
        let node = Program::node(24, &[], "calls.js")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.signal(signal)?;
        let stderr = tracer.wait()?.stderr;
        let blame = "after ajaxtrace had attached, with signal: 9 (SIGKILL), so ajaxtrace may be";
        assert_eq!([blame, "the cause"].map(|it| stderr.contains(it)), [is_suspect; 2], "{stderr}");
    }
    Ok(())
}

#[test]
fn under_all_a_process_that_fails_just_after_the_attach_is_named_and_a_finished_one_is_not()
-> Result<()> {
    let namespace = Namespace::new(&[])?;
    let tracer = everything::tracer_in(&namespace, &["--all"])?;
    let script = "process.stdin.on('data', (it) => process.exit(Number(it))); console.log('ready')";
    let mut last = String::new();
    for status in ["0", "3"] {
        let mut node = Program::ready(namespace.command(fixtures::node(24)).args(["-e", script]))?;
        everything::wait_until_named(&tracer, &node)?;
        last = format!("(pid {})", inner_pid(&node)?);
        node.send(status)?;
        node.wait()?;
    }
    let done = everything::stop(tracer)?;
    let blamed: Vec<_> = done.stderr.lines().filter(|it| it.contains("may be the cause")).collect();
    assert!(matches!(blamed[..], [only] if only.contains(&last)), "{}", done.stderr);
    Ok(())
}

/// Of 20,000 calls of `parse`, which is soon muted, the last 1,000 hold 7 that throw.
const MUTED_JS: &str = "function parse(n) { if (n > 19000 && n % 150 === 0) throw n; return n; }
function all() { for (let n = 1; n <= 20000; n++) try { parse(n); } catch {} }
all();";
const MUTED_JAVA: &str = "package app;
public class Muted {
    static final RuntimeException BAD = new RuntimeException();
    static int parse(int n) { if (n > 19000 && n % 150 == 0) throw BAD; return n; }
    static void all() { for (int n = 1; n <= 20000; n++) try { parse(n); } catch (RuntimeException e) {} }
    public static void main(String[] arguments) { all(); }
}";

#[test]
fn muted_throws_are_counted_and_the_callers_own_time_is_marked() -> Result<()> {
    let folder = paths::scratch()?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("muted.js"), MUTED_JS)?;
    std::fs::write(path("Muted.java"), MUTED_JAVA)?;
    let mut javac = Command::new(fixtures::jdk_tool(17, "javac"));
    testbed::install::run(javac.args(["-d", &path(""), &path("Muted.java")]))?;
    for (program, arguments) in [
        (fixtures::node(24), &[&*path("muted.js")][..]),
        (fixtures::jdk_tool(17, "java"), &["-cp", &path(""), "app.Muted"]),
    ] {
        let done = Tracer::launch(&mut ajaxtrace(), &[program.display().to_string()], arguments)?
            .wait()?;
        let json: Value = serde_json::from_slice(&std::fs::read(done.folder().join("t.json"))?)?;
        let named = |name: &'static str| {
            let calls = json["calls"].as_array().unwrap().iter();
            calls.filter(move |call| call["name"].as_str().unwrap().ends_with(name))
        };
        let muted: u64 = named("parse").filter_map(|call| call["threw"].as_u64()).sum();
        let timed = named("parse").filter(|it| it["muted"] != true && it["end"] == "throw").count();
        assert!(muted > 0 && muted + timed as u64 == 7, "{program:?}: {muted} and {timed}");
        assert_eq!(named("all").next().unwrap()["exclusive_estimated"], true);
        for text in
            [done.read(&["flow", "t.ajt"])?, done.read(&["flow", "t.json"])?, done.stdout.clone()]
        {
            assert_has(&text, "parse ×20,000");
            assert_has(&text, "[7 threw]");
        }
    }
    Ok(())
}
