//! `ajaxtrace sample`, against programs that know where their time goes, and against its peers.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use testbed::{
    JDKS, NODES, fixtures, paths,
    program::{Program, Signal},
    sampling::{self, built, c, java, keep_busy, node, sample_launched, sampler, start},
    tracer::{Finished, Tracer, ajaxtrace},
};

use crate::*;

/// Half a second at this rate tells a share within 0.7 points, as a standard deviation.
const FAST: u32 = 7993;
const NOT_WALKED: &str = "(stack not walked)";
const NOT_IN_MEMORY: &str = "(page not in memory)";

fn assert_is_3_to_1(trace: &Trace, heavy: &[&str], light: &[&str], context: impl std::fmt::Debug) {
    let [heavy, light] = [heavy, light].map(|frames| trace.sampled(|sample| sample.has(frames)));
    let percent = 100.0 * heavy as f64 / (heavy + light) as f64;
    assert!(
        heavy > 500 && (percent - 75.0).abs() <= 3.0,
        "{context:?}: {heavy} to {light}, {} lost, {:#?}",
        trace.lost_events,
        commonest_stacks(trace)
    );
    eprintln!("{context:?}: {percent:.1}% of {}", heavy + light);
    let (unwalked, all) = (trace.sampled(|it| it.has(&[NOT_WALKED])), trace.sampled(|_| true));
    assert!(unwalked < all / 50 && trace.lost_events == 0, "{context:?}: {unwalked} of {all}");
}

/// By their innermost frames, to tell a misnamed sample from time in the kernel or the collector.
fn commonest_stacks(trace: &Trace) -> Vec<(u64, String)> {
    let mut counts = std::collections::HashMap::new();
    for sample in &trace.samples {
        let innermost = &sample.stack[sample.stack.len().saturating_sub(5)..];
        *counts.entry(innermost.join(" > ")).or_default() += sample.count;
    }
    let mut stacks: Vec<_> = counts.into_iter().map(|(stack, count)| (count, stack)).collect();
    stacks.sort_by(|a, b| b.cmp(a));
    stacks.truncate(40);
    stacks
}

/// The functions of the report, each with its share of the samples.
fn shares(done: &Finished) -> Result<Vec<(String, f64)>> {
    let report: Value = serde_json::from_str(&done.read(&["report", "t.ajt", "--json"])?)?;
    let all = done.trace.sampled(|_| true) as f64;
    let row =
        |it: &Value| (it["name"].as_str().unwrap().into(), it["samples"].as_f64().unwrap() / all);
    Ok(report["functions"].as_array().unwrap().iter().map(row).collect())
}

#[test]
fn c_splits_3_to_1_across_later_threads_and_a_later_library_as_perf_says() -> Result<()> {
    fixtures::debian(&["linux-perf"]);
    let (mut program, folder) = (start(&c())?, paths::scratch()?);
    let perf = |words: &str| {
        let mut command = Command::new("perf");
        command.current_dir(&folder).env("HOME", folder.path()).args(words.split(' '));
        command
    };
    let record = format!("record -o perf.data -N -e cpu-clock -F 1999 -p {}", program.pid());
    let mut peer = Program::ready(perf(&record).args(sampling::UNTIL_STOPPED))?;
    let tracer = sampler(&program, 997)?;
    program.ask("split 300")?;
    let done = tracer.stop()?;
    peer.signal(Signal::INT)?;
    peer.wait()?;

    // Neither file has its symbols, or frame pointers, and nor has libc.
    let (heavy, light) =
        (["first_thread", "enter_library", "shop::heavy"], ["second_thread", "light"]);
    assert_is_3_to_1(&done.trace, &heavy, &light, "C");
    let thread = |frames: &[&str]| done.trace.samples.iter().find(|it| it.has(frames)).unwrap().tid;
    assert!(thread(&heavy) != thread(&light) && thread(&heavy) != program.pid());
    assert_eq!(done.trace.processes[0]["runtime"], "native");

    let report = String::from_utf8(
        perf("report -i perf.data --stdio -q --sort symbol,dso").output()?.stdout,
    )?;
    assert!(report.lines().count() >= 2, "{report}");
    for (line, (name, share)) in report.lines().zip(shares(&done)?).take(2) {
        let theirs: f64 = line.split('%').next().unwrap().trim().parse()?;
        assert!(
            line.contains(&format!("] {name} ")) && (theirs - 100.0 * share).abs() < 3.0,
            "{name} {share}\n{report}"
        );
    }
    Ok(())
}

#[test]
fn stacks_pass_through_libc_and_signals_and_those_that_cannot_be_walked_are_counted() -> Result<()>
{
    let mut program = start(&c())?;
    let tracer = sampler(&program, 997)?;
    for job in ["sort 20", "signal 20", "deep 20", "absent 20", "hide 100"] {
        keep_busy(&mut program, job, 40)?;
    }
    let done = tracer.stop()?;
    let is_working = |it: &&sampling::Sample| it.ends_in(&["light"]) || it.ends_in(&["hide"]);
    let with =
        |frame| done.trace.samples.iter().filter(is_working).filter(move |it| it.has(&[frame]));
    for (frame, root, caller) in [
        ("compare", "_start", "sort"),
        ("handle", "_start", "raise"),
        ("descend", "(stack too deep)", "descend"),
        ("without", NOT_WALKED, NOT_IN_MEMORY),
        ("hide", NOT_WALKED, "hide"),
    ] {
        assert!(with(frame).count() > 0, "{frame}");
        assert!(
            with(frame).all(|it| it.stack[0] == root && it.has(&[caller])),
            "{:?}",
            done.trace.samples
        );
    }
    assert!(with("hide").all(|it| !it.has(&[NOT_IN_MEMORY])));
    let report = done.read(&["report", "t.ajt"])?;
    for (frame, what) in [(NOT_WALKED, "could not be walked"), (NOT_IN_MEMORY, "met a page")] {
        assert_has(
            &report,
            &format!("{} stacks {what}", done.trace.sampled(|it| it.has(&[frame]))),
        );
    }
    Ok(())
}

#[test]
fn a_launched_command_is_sampled_with_its_children_and_keeps_its_status() -> Result<()> {
    let script = format!("{}; echo hide 200 | {}", built("busy"), built("split"));
    let output = ajaxtrace().args(["sample", "--", "sh", "-c", &script]).output()?;
    let report = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(7));
    ["busy::shop::total  busy", "busy::main", "hide  split"]
        .iter()
        .for_each(|it| assert_has(&report, it));
    Ok(())
}

#[test]
fn only_the_target_is_sampled_and_an_idle_one_is_said_to_be() -> Result<()> {
    let (idle, mut other) = (start(&c())?, start(&c())?);
    let tracer = sampler(&idle, 997)?;
    keep_busy(&mut other, "hide 100", 100)?;
    let done = tracer.stop()?;
    assert_eq!(done.trace.sampled(|_| true), 0);
    assert_has(&done.stderr, "there are no samples");

    for (words, status, cause) in [
        ("sample --pid 4194303", 1, "there is no process"),
        ("sample --pid 1 --hz 0", 2, "--hz"),
        ("sample -- no-such-program", 1, "there is no program"),
        ("sample", 2, "--pid"),
    ] {
        let output = ajaxtrace().args(words.split(' ')).output()?;
        assert_eq!(output.status.code(), Some(status), "{words}");
        assert_has(&String::from_utf8(output.stderr)?, cause);
    }
    Ok(())
}

#[test]
fn samples_that_do_not_fit_the_ring_are_counted() -> Result<()> {
    let mut program = start(&c())?;
    let tracer =
        Tracer::start(&["sample", &format!("--pid={}", program.pid()), "--buffer-size=128K"])?;
    tracer.program.signal(Signal::STOP)?;
    let before = program.cpu_time()?;
    keep_busy(&mut program, "hide 100", 200)?;
    let millis = (program.cpu_time()? - before).as_millis() as u64;
    tracer.program.signal(Signal::CONT)?;
    let trace = tracer.stop()?.trace;
    let taken = trace.lost_events + trace.sampled(|_| true);
    assert!(
        trace.lost_events > 150 && taken.abs_diff(millis) < millis / 5,
        "{taken} in {millis} ms"
    );
    Ok(())
}

fn profile(words: &[String], job: &str) -> Result<Trace> {
    let mut program = start(words)?;
    keep_busy(&mut program, job, 300)?;
    let tracer = sampler(&program, FAST)?;
    keep_busy(&mut program, job, if job.starts_with("inlined") { 1000 } else { 500 })?;
    Ok(tracer.stop()?.trace)
}

#[test]
fn java_splits_3_to_1_in_code_that_was_compiled_before_or_is_interpreted() -> Result<()> {
    let compiled = JDKS.map(|jdk| (jdk, &[][..]));
    for (jdk, flags) in compiled.into_iter().chain([(8, &["-Xint"][..]), (25, &["-Xint"])]) {
        let trace = profile(&java(jdk, flags), "split 100")?;
        let [heavy, light] = ["Work.heavy", "Work.light"]
            .map(|it| ["Work$Jobs.split", "Work.repeat", "Work.both", it]);
        assert_is_3_to_1(&trace, &heavy, &light, (jdk, flags));
        assert_eq!(trace.sampled(|it| it.has(&heavy) && !it.has(&["sampling.Work.main"])), 0);
        assert_has(&trace.skipped[0].to_string(), "-XX:+DebugNonSafepoints");
    }
    Ok(())
}

#[test]
fn inlined_java_methods_are_told_apart_in_a_launched_jvm() -> Result<()> {
    for jdk in JDKS {
        // The JVM would be free to call them. Unrolled, they are not always 3 to 1, by JFR either.
        let flags = [
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=inline,sampling.Work::*",
            "-XX:LoopUnrollLimit=0",
        ];
        let done = sample_launched(FAST, &java(jdk, &flags), &[("inlined 300", 1200)])?;
        assert_is_3_to_1(
            &done.trace,
            &["Work.both", "Work.heavy"],
            &["Work.both", "Work.light"],
            jdk,
        );
        assert!(
            done.trace.skipped.is_empty()
                && done.trace.processes.iter().any(|it| it["runtime"] == "jvm")
        );
    }
    Ok(())
}

#[test]
fn the_top_java_methods_are_those_of_jfr() -> Result<()> {
    let folder = paths::scratch()?;
    let file = folder.path().join("run.jfr");
    let recording = format!(
        "-XX:StartFlightRecording=settings=none,+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=2ms,filename={}",
        file.display()
    );
    let mut program = start(&java(21, &[&recording]))?;
    let tracer = sampler(&program, 997)?;
    keep_busy(&mut program, "split 500", 2000)?;
    let ours = shares(&tracer.stop()?)?;
    program.close_stdin();
    program.wait()?;

    let mut jfr = Command::new(fixtures::jdk_tool(21, "jfr"));
    let events = jfr
        .args(["print", "--events", "jdk.ExecutionSample", "--stack-depth", "1"])
        .arg(&file)
        .output()?
        .stdout;
    let events = String::from_utf8(events)?;
    assert_eq!([&*ours[0].0, &*ours[1].0], ["sampling.Work.heavy", "sampling.Work.light"]);
    let [heavy, light] =
        [0, 1].map(|rank| events.matches(&format!("{}(", ours[rank].0)).count() as f64);
    assert!(
        heavy + light > 0.7 * events.matches("jdk.ExecutionSample").count() as f64 && heavy > 100.0,
        "{heavy} {light}"
    );
    let difference = heavy / (heavy + light) - ours[0].1 / (ours[0].1 + ours[1].1);
    assert!(difference.abs() < 0.08, "{heavy} to {light}, and {:?}", &ours[..2]);
    Ok(())
}

#[test]
fn node_splits_3_to_1_whether_interpreted_compiled_or_inlined() -> Result<()> {
    let inlined = NODES.map(|major| (major, &[][..], "inlined 100"));
    let others = [
        (20, &["--no-turbo-inlining"][..], "split 100"),
        (22, &["--max-lazy", "--no-opt", "--no-maglev"], "interpreted 100"),
        (26, &["--jitless"], "interpreted 100"),
    ];
    for (major, flags, job) in inlined.into_iter().chain(others) {
        let trace = profile(&node(major, flags), job)?;
        assert_is_3_to_1(
            &trace,
            &["repeat", "both", "heavy"],
            &["repeat", "both", "light"],
            (major, flags),
        );
        // The kernel moves pages when it likes, to compact its memory.
        let is_whole = |it: &&sampling::Sample| it.has(&["uv_run"]) || it.has(&[NOT_IN_MEMORY]);
        let cut = trace.samples.iter().find(|it| it.has(&["heavy"]) && !is_whole(it));
        assert!(cut.is_none(), "{major} {flags:?}: {cut:?}");
    }
    Ok(())
}

#[test]
fn node_frames_have_their_lines_and_young_closures_keep_their_names() -> Result<()> {
    for major in NODES {
        // The first two also let the functions that live on grow old, and so stop moving.
        let jobs = [("split 50", 50), ("library 10", 100), ("closures 100", 300)];
        let done = sample_launched(997, &node(major, &[]), &jobs)?;
        let trace = &done.trace;
        assert_has(&done.read(&["report", "t.ajt"])?, "heavy  work.js:7");
        let is_parsing =
            |it: &sampling::Sample| it.stack.iter().any(|name| name.contains("JsonParser"));
        assert!(trace.sampled(|it| is_parsing(it) && it.has(&["library"])) > 10, "{major}");
        assert!(trace.sampled(|it| it.has(&["closures"]) && it.has(&["young"])) > 0, "{major}");
        assert_eq!(trace.sampled(|it| it.has(&["young"]) && !it.has(&["closures"])), 0, "{major}");
        // The kernel cannot see past native code without frame pointers, so there a function is read
        // later, when it may have moved.
        let is_unnamed = |it: &sampling::Sample| {
            let mut callees = it.stack.iter().skip_while(|name| *name != "closures");
            callees.clone().any(|name| name == "(unknown)")
                && !callees.any(|name| name.contains("::"))
        };
        assert_eq!(trace.sampled(is_unnamed), 0, "{major}");
    }
    Ok(())
}

#[test]
fn a_script_has_its_name_and_lines_though_a_collection_is_moving_them() -> Result<()> {
    for major in NODES {
        let done = sample_launched(997, &node(major, &[]), &[("scripts 600", 1)])?;
        let report = done.read(&["report", "t.ajt"])?;
        let (named, others): (Vec<_>, Vec<_>) = report
            .lines()
            .filter(|line| line.split(' ').any(|word| word == "fresh"))
            .partition(|line| line.contains("fresh  fresh") && line.ends_with(".js:3"));
        assert!(named.len() > 100 && others.is_empty(), "{major}: {}, {others:#?}", named.len());
    }
    Ok(())
}
