use anyhow::Result;
use testbed::{
    NODES, fixtures, paths,
    program::Program,
    tracer::{Tracer, js},
};

use crate::*;

fn calls(major: u32, flags: &[&str]) -> Result<Program> {
    Program::node(major, flags, "calls.js")
}

#[test]
fn optimised_and_inlined_calls_are_counted_exactly_on_every_node() -> Result<()> {
    for major in NODES {
        let mut node = calls(major, &[])?;
        node.ask("counts 5000")?;
        node.ask("shapes 300")?;
        // The second attach meets whatever the first left behind.
        for attach in 1..=2 {
            let tracer = Tracer::start(&[&js(&node)])?;
            assert_eq!(node.ask("counts 1")?, "999055");
            node.ask("shapes 100")?;
            let trace = tracer.stop()?.trace;
            let thousands = ["add", "double", "Point", "get size"].map(|name| (name, 1000));
            let hundreds =
                ["guard", "relay", "pair", "twoAwaits", "rejects", "cold"].map(|name| (name, 100));
            assert_counts(
                &trace,
                &[&thousands[..], &hundreds, &[("fib", 177), ("fail", 200)]].concat(),
                (major, attach),
            );
            assert_times_add_up(&trace, trace.only("counts"));

            for (name, end) in [
                ("guard", "return"),
                ("relay", "throw"),
                ("twoAwaits", "return"),
                ("rejects", "throw"),
            ] {
                assert!(
                    trace.named(name).iter().all(|call| call.end == end),
                    "{name} on Node {major}"
                );
            }
            let fib = trace.named("fib")[0];
            assert_eq!(trace.total(fib).inclusive_ns, fib.inclusive_ns);
            assert!(fib.file.as_ref().unwrap().ends_with("/node/calls.js"));
            assert_eq!((fib.line, fib.pid, fib.tid), (Some(11), node.pid(), node.pid()));
        }
    }
    Ok(())
}

#[test]
fn a_sleep_reads_as_its_length_and_an_await_as_waiting() -> Result<()> {
    let mut node = calls(24, &[])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    let took = node.time("nap 50")?;
    let dozed = node.time("doze 50")?;
    let trace = tracer.stop()?.trace;
    assert_is_50_ms(trace.named("sleep")[0].exclusive_ns, took);
    assert_times_add_up(&trace, trace.only("outer"));
    let doze = trace.only("doze");
    assert_is_50_ms(doze.inclusive_ns, dozed);
    assert!(doze.is_async && doze.wait_ns > 45 * MILLISECOND, "{doze:?}");
    Ok(())
}

#[test]
fn modules_of_both_kinds_that_load_later_are_traced_however_hot_they_get() -> Result<()> {
    for major in NODES {
        let mut node = calls(major, &[])?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("late 30000")?;
        let trace = tracer.stop()?.trace;
        assert_counts(&trace, &[("common", 30_000), ("modern", 30_000), ("(top level)", 2)], major);
        assert_eq!(
            (trace.named("modern")[0].line, &*trace.named("(top level)")[0].kind),
            (Some(2), "script")
        );
    }
    Ok(())
}

#[test]
fn a_script_whose_wrapper_was_collected_is_traced() -> Result<()> {
    for major in [24, 26] {
        let mut node = calls(major, &["--expose-gc", "--stress-flush-code"])?;
        node.ask("collect")?;
        node.ask("counts 2000")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("counts 20")?;
        node.ask("collect")?;
        assert_counts(&tracer.stop()?.trace, &[("add", 20_000), ("fib", 20 * 177)], major);
    }
    Ok(())
}

/// One closure is warm and its siblings are hot. A warm inner function has no live closure.
#[test]
fn closures_that_kept_baseline_code_are_traced() -> Result<()> {
    for major in NODES {
        let mut node = calls(major, &[])?;
        node.ask("closures 300 300000")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("closures 100 100")?;
        assert_counts(&tracer.stop()?.trace, &[("scale", 300), ("inner", 100)], major);
    }
    Ok(())
}

#[test]
fn a_stack_overflow_leaves_the_tree_whole() -> Result<()> {
    let mut node = calls(22, &[])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    assert_eq!(node.ask("overflow")?, "2");
    let trace = tracer.stop()?.trace;
    assert_eq!(names(trace.children(trace.only("overflow"))), ["down", "fib"]);
    assert!(
        trace.count("down") > 1000 && trace.named("down").iter().all(|call| call.end == "throw")
    );
    Ok(())
}

#[test]
fn includes_and_excludes_choose_scripts_and_a_pattern_that_matches_nothing_is_said() -> Result<()> {
    let mut node = calls(20, &[])?;
    let tracer = Tracer::start(&[
        &js(&node),
        "--js-include=*/node/*",
        "--js-exclude=driver.cjs",
        "--js-include=cals.js",
    ])?;
    node.ask("counts 1")?;
    let done = tracer.stop()?;
    assert_eq!(done.trace.only("counts").parent, None);
    assert_has(&done.stderr, "cals.js: it matches nothing that is loaded now; the nearest are /");
    Ok(())
}

#[test]
fn a_hostile_name_stays_text() -> Result<()> {
    let mut node = calls(26, &[])?;
    let tracer = Tracer::start(&[&js(&node), "--full"])?;
    node.ask("hostile")?;
    let done = tracer.stop()?;
    assert_eq!(done.trace.count("\x1b[2J</script>\n;😀\u{9b}"), 1);
    assert_has(&done.stdout, r"\u{1b}[2J</script>\n;😀\u{9b}");
    let views = [
        &["flow", "--arrows"][..],
        &["report"],
        &["report", "--json"],
        &["export", "--format=json"],
    ];
    for text in views
        .map(|view| done.read(&[view, &["t.ajt"]].concat()).unwrap())
        .iter()
        .chain([&done.stdout])
    {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    Ok(())
}

#[test]
fn a_very_long_name_is_cut_with_a_mark() -> Result<()> {
    let mut node = calls(24, &[])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask("longName 100000")?;
    assert_counts(&tracer.stop()?.trace, &[(&("é".repeat(256) + "…"), 1)], "");
    Ok(())
}

/// A Node 22 with its own copies of `bin/node` and `lib/libnode.so.127`.
pub fn copy_of_node() -> Result<tempfile::TempDir> {
    // The binary finds its libraries beside its own folder.
    let (home, copy) = (fixtures::node_home(22), paths::scratch()?);
    std::fs::create_dir(copy.path().join("bin"))?;
    std::fs::create_dir(copy.path().join("lib"))?;
    for entry in std::fs::read_dir(home.join("lib"))?.flatten() {
        if entry.file_name().to_string_lossy().starts_with("libnode.so") {
            copy_program(&entry.path(), &copy.path().join("lib"))?;
        } else {
            std::os::unix::fs::symlink(
                entry.path(),
                copy.path().join("lib").join(entry.file_name()),
            )?;
        }
    }
    copy_program(&home.join("bin/node"), &copy.path().join("bin"))?;
    Ok(copy)
}

#[test]
fn a_replaced_binary_is_traced_and_survives_a_worker() -> Result<()> {
    let copy = copy_of_node()?;
    let mut command = std::process::Command::new(copy.path().join("bin/node"));
    let mut node = Program::ready(command.arg(testbed::paths::app("node/calls.js")))?;
    drop(copy);
    assert_has(&std::fs::read_to_string(format!("/proc/{}/maps", node.pid()))?, ".127 (deleted)");

    let tracer = Tracer::start(&[&js(&node)])?;
    assert_eq!(node.ask("worker")?, "0");
    node.ask("counts 1")?;
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("add", 1000)], "");
    Ok(())
}

#[test]
fn a_node_that_copies_its_interpreter_for_a_profiler_is_traced() -> Result<()> {
    let mut node = calls(22, &["--interpreted-frames-native-stack"])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask("counts 1")?;
    assert_counts(&tracer.stop()?.trace, &[("add", 1000)], "");
    Ok(())
}

#[test]
fn an_inspector_of_its_own_is_used_and_left_open() -> Result<()> {
    let mut node = calls(24, &["--inspect=127.0.0.1:0"])?;
    node.ask("handleSignal")?;
    let url = node.ask("inspector")?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask("counts 1")?;
    assert_counts(&tracer.stop()?.trace, &[("add", 1000)], "");
    assert_eq!(node.ask("inspector")?, url);
    assert!(!node.stdout.text().contains("signalled"));
    Ok(())
}

#[test]
fn a_target_that_exits_mid_call_ends_the_trace() -> Result<()> {
    let mut node = calls(20, &[])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.send("exit")?;
    let done = tracer.wait()?;
    assert_eq!((node.wait()?.code(), &*done.trace.only("exit").end), (Some(3), "open"));
    assert_has(&done.stdout, "EXCLUSIVE INCLUSIVE");
    Ok(())
}
