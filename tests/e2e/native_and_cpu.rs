//! What the kernel sees of traced calls: `--sample`, `--native` and `--cpu`.

use std::{fs, process::Command};

use anyhow::Result;
use testbed::{
    program::{Program, Signal},
    sampling::{JOBS, built, java, keep_busy, launch, node, start},
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::{
    Call, MILLISECOND, Trace, assert_counts, assert_has, assert_times_add_up, firefox::showing,
    names,
};

fn call_of<'a>(trace: &'a Trace, sample: &testbed::sampling::Sample) -> Option<&'a Call> {
    trace.calls.iter().find(|call| Some(call.id) == sample.call)
}

/// Nearly every sample with these frames is the traced function's, and its time agrees with them.
fn assert_explains(trace: &Trace, frames: &[&str], function: &str) {
    let all = trace.sampled(|it| it.has(frames));
    let own = trace
        .sampled(|it| it.has(frames) && call_of(trace, it).is_some_and(|call| call.is(function)));
    assert!(all > 50 && own == all, "{own} of {all} in {function}");
    let on_cpu: u64 =
        trace.named(function).iter().map(|call| call.cpu_ns.unwrap() / MILLISECOND).sum();
    assert!(own < on_cpu * 13 / 10 && own > on_cpu / 2, "{own} samples in {on_cpu} ms");
}

#[test]
fn samples_explain_a_java_methods_time_by_the_jdks_code() -> Result<()> {
    let mut program = start(&java(17, &[]))?;
    let tracer = Tracer::start(&[&jvm(&program), JOBS, "--sample=997", "--cpu"])?;
    keep_busy(&mut program, "library 4", 500)?;
    let done = tracer.stop()?;
    assert_explains(&done.trace, &["Work.power", "BigInteger.pow"], "Work.power");
    assert_times_add_up(&done.trace, done.trace.named("Work$Jobs.library")[0]);
    assert_has(&done.stdout, "samples: BigInteger.pow");
    assert!(done.trace.sampled(|it| it.call.is_none()) > 0, "the compiler's samples are nobody's");
    for file in ["t.ajt", "t.json"] {
        assert_has(&done.read(&["report", file])?, "  BigInteger.pow");
        assert_has(
            &done.read(&["report", file, "--samples", "-F", "BigInteger.pow"])?,
            "BigInteger.square",
        );
    }
    Ok(())
}

#[test]
fn samples_in_muted_calls_are_theirs_and_change_no_count() -> Result<()> {
    let jobs = ["request 200000"];
    let flags = ["record", "--sample=4999", "--cpu"];
    for (words, name) in [(java(21, &[]), "Work.light"), (node(24, &[]), "light")] {
        let trace = launch(&flags, &words, &jobs)?.0.trace;
        assert_counts(&trace, &[(name, 200_000)], name);
        let samples_in = |muted| {
            trace.sampled(|it| {
                call_of(&trace, it).is_some_and(|call| call.muted == muted && call.is(name))
            })
        };
        // Until it is compiled, and after each slow check, its calls are timed ones.
        let (muted, timed, all) =
            (samples_in(true), samples_in(false), trace.sampled(|it| it.has(&[name])));
        assert!(
            muted > 300 && muted > (all - timed.min(all)) * 8 / 10,
            "{name}: {muted} and {timed} of {all}"
        );
    }
    Ok(())
}

#[test]
fn an_attached_node_has_samples_and_native_calls_above_their_syscalls() -> Result<()> {
    let mut program =
        Program::ready(Command::new("env").arg("TZ=Europe/Berlin").args(node(22, &[])))?;
    let natives = ["--native=libc:realpath", "--native=libicui18n:*OlsonTimeZone::getOffset*"];
    let tracer = Tracer::start(&[
        &js(&program),
        "--sample=997",
        "--cpu",
        "--syscalls",
        natives[0],
        natives[1],
    ])?;
    keep_busy(&mut program, "library 10", 200)?;
    assert_eq!(program.ask("resolve 0")?, "/etc/passwd");
    program.ask("dates 20")?;
    let trace = tracer.stop()?.trace;
    // Node's inspector parses JSON too, whenever a script is compiled.
    assert_explains(&trace, &["library", "v8::internal::Builtin_JsonParse"], "library");

    let realpath = trace.only("realpath");
    assert_eq!((&*realpath.kind, &*trace.parent(realpath).unwrap().name), ("lib", "resolve"));
    let paths: Vec<_> =
        trace.children(realpath).iter().map(|call| call.detail.as_deref().unwrap()).collect();
    assert_eq!(paths, ["/etc", "/etc/passwd"]);
    assert_times_add_up(&trace, trace.only("resolve"));

    let offsets: Vec<&Call> =
        trace.calls.iter().filter(|it| it.name.contains("getOffset")).collect();
    assert!(
        offsets.len() >= 20 && offsets.iter().all(|it| trace.lineage(it).any(|it| it.is("hours")))
    );
    Ok(())
}

fn tree(trace: &Trace, call: &Call) -> String {
    let children: Vec<String> =
        trace.children(call).iter().map(|child| tree(trace, child)).collect();
    let end = if call.end == "return" { "" } else { &format!(" {}", call.end) };
    let callees = if children.is_empty() { "" } else { &format!("({})", children.join(", ")) };
    format!("{}{end}{callees}", call.name.trim_start_matches("shop::"))
}

#[test]
fn exceptions_and_longjmp_pass_through_probed_functions_and_end_their_calls() -> Result<()> {
    for links in ["multi", "single"] {
        let mut program = start(&java(11, &[]))?;
        let untraced = program.ask("natives 2")?;
        let patterns: &[_] = if links == "multi" {
            &["--native=libshop:shop::*"]
        } else {
            &["--native=libshop:shop::fail"]
        };
        let mut command = ajaxtrace();
        command
            .env("AJAXTRACE_UPROBE_LINKS", links)
            .args([&jvm(&program), JOBS, "--syscalls"])
            .args(patterns);
        let tracer = Tracer::start_with(&mut command)?;
        assert_eq!(program.ask("natives 2")?, untraced);
        let done = tracer.stop()?;
        let (trace, job) = (&done.trace, done.trace.only("Work$Jobs.natives"));
        assert_times_add_up(trace, job);
        if links == "single" {
            assert_eq!(
                trace.named("shop::fail").iter().map(|it| &*it.end).collect::<Vec<_>>(),
                ["return", "throw"]
            );
            continue;
        }
        let children = trace
            .children(job)
            .into_iter()
            .filter(|it| it.kind == "lib" || it.name.starts_with("get"));
        let start = "pass_on(open_and_close(openat, close)), choose, hand_over, getuid";
        let expected = format!(
            "{start}, fail_through(fail), getppid, leap_through(leap), getppid, \
             {start}, fail_through throw(fail throw), getppid, leap_through throw(leap throw), getppid"
        );
        assert_eq!(children.map(|it| tree(trace, it)).collect::<Vec<_>>().join(", "), expected);
        assert_has(&done.stderr, "skipped the end of the native function shop::hand_over");
    }
    Ok(())
}

#[test]
fn a_target_whose_tracer_is_killed_within_probed_functions_goes_on_as_before() -> Result<()> {
    let mut program = start(&java(21, &[]))?;
    let untraced = program.ask("natives 20000")?;
    let mut tracer = Tracer::start(&[
        "record",
        &jvm(&program),
        JOBS,
        "--native=libshop:shop::*",
        "--cpu",
        "--sample=997",
    ])?;
    let before = program.cpu_time()?;
    program.send("natives 20000")?;
    testbed::program::eventually("work", || {
        ((program.cpu_time().ok()? - before).as_millis() > 50).then_some(())
    })?;
    tracer.program.signal(Signal::KILL)?;
    tracer.program.wait()?;
    assert_eq!(program.expect("done")?, untraced);
    Ok(())
}

#[test]
fn a_native_call_lies_beneath_a_muted_one_and_its_library_may_load_later() -> Result<()> {
    let pattern = format!("--native={}:shop::choose", built("libshop.so"));
    let trace = launch(&["record", &pattern], &java(25, &[]), &["muted 5000"])?.0.trace;
    assert_counts(&trace, &[("Work.sometimes", 5000), ("shop::choose", 5)], "");
    let callers: Vec<&Call> =
        trace.named("shop::choose").iter().map(|it| trace.parent(it).unwrap()).collect();
    assert_eq!(names(callers.iter().copied()), ["sometimes"; 5]);
    assert!(callers.iter().any(|caller| caller.muted));
    assert_times_add_up(&trace, trace.only("Work$Jobs.muted"));
    Ok(())
}

#[test]
fn a_native_pattern_that_matches_too_much_or_nothing_is_refused() -> Result<()> {
    let mut program = start(&java(21, &[]))?;
    for (pattern, status, words) in [
        ("libc:*", 1, "functions, and the limit is"),
        ("libc:mktim", 1, "the nearest are mktime"),
        ("libshoe:*", 1, "the nearest are libshop.so"),
        ("libc:strlen", 1, "chooses among others"),
        ("/no/such.so:*", 1, "cannot open /no/such.so"),
        ("mktime", 2, "LIB:GLOB"),
    ] {
        let output = ajaxtrace().args([&jvm(&program), "--native", pattern]).output()?;
        let stderr = String::from_utf8(output.stderr)?;
        assert_has(&stderr, words);
        assert!(output.status.code() == Some(status) && !stderr.contains("Tracing"), "{stderr}");
    }
    assert!(!fs::read_to_string(format!("/proc/{}/maps", program.pid()))?.contains("libajaxtrace"));
    program.ask("natives 2")?;

    let (done, _) = launch(&["record", "--native=libc:mktim"], &node(24, &[]), &[])?;
    assert_has(&done.stderr, "the nearest are mktime");
    Ok(())
}

#[test]
fn firefox_has_native_calls_samples_and_cpu_time_beneath_a_pages_calls() -> Result<()> {
    let (firefox, _server) = showing("dates.html")?;
    let tracer = Tracer::start(&[
        &js(&firefox.program),
        "--native=libc:localtime_r",
        "--sample=997",
        "--cpu",
    ])?;
    firefox.run("run()")?;
    let trace = tracer.stop()?.trace;
    let spin = trace.only("spin");
    assert!(
        spin.cpu_ns.unwrap() + spin.cpu_wait_ns.unwrap() > spin.inclusive_ns * 8 / 10,
        "{spin:?}"
    );
    let is_within = |call: &Call| trace.lineage(call).any(|it| it.id == spin.id);
    assert!(trace.sampled(|it| call_of(&trace, it).is_some_and(is_within)) > 10);
    let natives = trace.named("localtime_r");
    assert!(
        !natives.is_empty() && natives.iter().all(|it| trace.parent(it).unwrap().is("getHours"))
    );
    Ok(())
}

/// On a CPU, or waiting for one. How it is split depends on the machine's load, and is in
/// `cargo xtask bench sleep`.
fn time_awake(call: &Call) -> u64 {
    call.cpu_ns.unwrap() + call.cpu_wait_ns.unwrap()
}

/// But for pauses of its runtime.
fn assert_is_always_awake(spin: &Call) {
    assert!(time_awake(spin) >= spin.inclusive_ns * 9 / 10, "{spin:?}");
}

#[test]
fn a_sleep_has_no_cpu_time_and_a_spin_is_always_on_a_cpu_or_waiting_for_one() -> Result<()> {
    for (words, flag, syscalls) in [
        (java(8, &[]), "--jvm-pid", false),
        (java(21, &[]), "--jvm-pid", true),
        (node(24, &[]), "--js-pid", true),
    ] {
        let mut program = start(&words)?;
        let target = format!("{flag}={}", program.pid());
        let tracer = Tracer::start(
            &[&[&*target, JOBS, "--cpu"], &["--syscalls"][..syscalls.into()]].concat(),
        )?;
        program.ask("sleep 100")?;
        program.ask("spin 100")?;
        let done = tracer.stop()?;
        let (sleep, spin) =
            (done.trace.calls.iter().rfind(|it| it.is("sleep")).unwrap(), done.trace.only("spin"));
        assert!(time_awake(sleep) + 97 * MILLISECOND <= sleep.inclusive_ns, "{sleep:?}");
        assert_is_always_awake(spin);
        assert!(spin.cpu_ns > Some(0), "{spin:?}");
        let waits =
            done.trace.children(sleep).into_iter().filter(|it| it.inclusive_ns > 50 * MILLISECOND);
        let is_asleep = |futex: &Call| time_awake(futex) + 97 * MILLISECOND <= futex.inclusive_ns;
        assert_eq!(waits.map(is_asleep).collect::<Vec<_>>(), [true][..syscalls.into()]);
        assert_has(&done.stdout, "CPU-WAIT");
        assert_eq!(done.read(&["report", "t.json"])?, done.read(&["report", "t.ajt"])?);
    }
    Ok(())
}

/// A kernel that leaves out wake-ups does so for about one in a thousand.
#[test]
fn no_sleep_of_thousands_waits_longer_for_a_cpu_than_the_kernel_says() -> Result<()> {
    let mut program = start(&java(21, &[]))?;
    let tracer = Tracer::start(&[&jvm(&program), JOBS, "--cpu"])?;
    let longest: u64 = program.ask("sleepers 100")?.parse()?;
    let trace = tracer.stop()?.trace;
    let sleeps = trace.named("Work$Jobs.sleep");
    assert_eq!(sleeps.len(), 6000);
    for sleep in sleeps {
        assert!(sleep.cpu_wait_ns.unwrap() < longest + 50 * MILLISECOND, "{longest} {sleep:?}");
    }
    Ok(())
}

#[test]
fn two_spins_on_one_cpu_wait_for_it_and_a_sleep_that_never_ends_does_not() -> Result<()> {
    let pinned = |words: Vec<String>| [vec!["taskset".into(), "1".into()], words].concat();
    let mut rival = start(&pinned(testbed::sampling::c()))?;
    let mut tracer =
        Tracer::launch(ajaxtrace().args(["record", "--cpu"]), &pinned(node(24, &[])), &[])?;
    tracer.program.expect("ready")?;
    rival.send("interrupted 2000")?;
    tracer.program.ask("spin 300")?;
    tracer.program.close_stdin();
    let trace = tracer.wait()?.trace;
    let spin = trace.only("spin");
    assert_is_always_awake(spin);
    assert!(spin.cpu_wait_ns > Some(30 * MILLISECOND), "{spin:?}");
    drop(rival);

    let mut program = start(&java(21, &[]))?;
    program.ask("virtual 1")?;
    let tracer = Tracer::start(&[&jvm(&program), JOBS, "--cpu"])?;
    program.ask("virtual 100")?;
    program.send("sleep 60000")?;
    program.wait_until_idle()?;
    std::thread::sleep(std::time::Duration::from_millis(300));
    let trace = tracer.stop()?.trace;
    let ([virtually, endless], spin) =
        (<[_; 2]>::try_from(trace.named("Work$Jobs.sleep")).unwrap(), trace.only("spin"));
    assert_is_always_awake(spin);
    for (sleep, millis) in [(virtually, 90), (endless, 270)] {
        assert!(sleep.cpu_ns.unwrap() + millis * MILLISECOND <= sleep.inclusive_ns, "{sleep:?}");
    }
    assert_eq!(endless.end, "open");
    Ok(())
}
