//! The stubs in an attached Node, its pins and its budget, where they are hardest pressed.

use anyhow::Result;
use testbed::{
    NODES, fixtures,
    namespace::Namespace,
    paths,
    program::{Program, Signal},
    server,
    tracer::{Tracer, ajaxtrace, js, live},
};

use crate::{everything::*, *};

fn demanding(major: u32, flags: &[&str]) -> Result<Program> {
    Program::node(major, flags, "demanding.js")
}

fn handed_back(trace: &Trace) -> Vec<&str> {
    trace.functions.iter().filter(|it| it.at_least).map(|it| &*it.name).collect()
}

#[test]
fn debians_stripped_node_is_traced_with_its_requests_and_workers() -> Result<()> {
    let start = |script| Program::ready(fixtures::debian_node().arg(paths::app(script)));
    let (mut node, mut family) = (start("node/calls.js")?, start("node/demanding.js")?);
    let mut client = start("node/five-calls.js")?;
    node.ask("counts 5000")?;
    node.ask("closures 300 300000")?;
    let port = family.ask("listen")?;
    for attach in 1..=2 {
        let tracer = Tracer::start(&[&js(&node), &js(&family), &js(&client)])?;
        assert_eq!([node.ask("counts 1")?, node.ask("worker")?], ["999055", "0"]);
        node.ask("shapes 100")?;
        node.ask("closures 100 100")?;
        client.ask(&format!("run {port} 50"))?;
        let trace = tracer.stop()?.trace;
        let calls =
            [("add", 1000), ("twoAwaits", 100), ("fail", 200), ("scale", 300), ("tiny", 50)];
        assert_counts(&trace, &calls, attach);
        for served in trace.named("tiny") {
            assert_eq!(names(trace.lineage(served)).last(), Some(&"send"));
        }
        assert!(trace.named("onEnd").iter().all(|it| trace.parent(it).unwrap().kind == "http"));
    }
    assert_eq!(node.stderr.text() + &family.stderr.text() + &client.stderr.text(), "");
    Ok(())
}

#[test]
fn the_counts_of_a_library_that_we_did_not_write_equal_v8s_own() -> Result<()> {
    for major in NODES {
        let mut covered =
            Program::ready(fixtures::busy_node(major, "markdown").env("COVERED", "1"))?;
        covered.ask("once")?;
        covered.ask("covered marked.js")?;
        let result = covered.ask("once")?;
        let expected: Vec<u64> = serde_json::from_str(&covered.ask("covered marked.js")?)?;

        // Collections move its functions and its bytecode all the time.
        let mut command = Command::new(fixtures::node(major));
        command.args(["--stress-compaction", "--max-semi-space-size=1"]);
        let mut node =
            Program::ready(command.args(fixtures::busy_node(major, "markdown").get_args()))?;
        node.ask("work 700")?;
        let tracer = Tracer::start(&[&js(&node), "--js-include=marked.js"])?;
        assert_eq!(node.ask("once")?, result);
        let trace = tracer.stop()?.trace;
        let mut counts: Vec<u64> = trace.functions.iter().map(|it| it.calls).collect();
        let is_script = |id| trace.calls.iter().any(|it| it.function == id && it.kind == "js");
        let mut kinds = trace.functions.iter().map(|it| is_script(it.id));
        counts.retain(|_| kinds.next() == Some(true));
        counts.sort_unstable();
        assert!(expected.len() > 30, "{expected:?}");
        assert_eq!(counts, expected, "{major}");
    }
    Ok(())
}

#[test]
fn hot_functions_are_handed_back_and_marked_unless_muting_is_off() -> Result<()> {
    for major in NODES {
        let mut node = demanding(major, &[])?;
        let tracer = Tracer::start(&[&js(&node)])?;
        assert_eq!(node.ask("serve 300 100000")?, "30000000");
        let done = tracer.stop()?;
        assert!(handed_back(&done.trace).contains(&"tiny"), "{major}: {}", done.stderr);
        assert!((1..30_000_000).contains(&done.trace.count("tiny")));
        assert_counts(&done.trace, &[("request", 300), ("serve", 1)], major);
        assert!(!handed_back(&done.trace).contains(&"request"));
        done.trace.named("request").iter().for_each(|it| assert_times_add_up(&done.trace, it));
        assert_has(&done.stderr, "--mute off keeps every call");
        for saved in ["t.ajt", "t.json"] {
            assert_has(&done.read(&["report", saved])?, &format!("{}+ ", done.trace.count("tiny")));
        }
    }
    let mut node = demanding(24, &[])?;
    let recording = tempfile::NamedTempFile::new()?;
    let flags = ["record", &js(&node), "--mute=off", "--buffer-size=256M", "-o"];
    let mut tracer = live(ajaxtrace().args(flags).arg(recording.path()))?;
    node.ask("serve 50 100000")?;
    tracer.signal(Signal::INT)?;
    tracer.wait()?;
    let report = ajaxtrace().arg("report").arg(recording.path()).output()?.stdout;
    assert_has(&String::from_utf8(report)?, "\n5000000 ");
    Ok(())
}

#[test]
fn a_long_computation_gets_its_speed_back_though_its_event_loop_never_turns() -> Result<()> {
    for (major, is_killed) in [(20, false), (26, true)] {
        let mut node = demanding(major, &["--allow-natives-syntax"])?;
        let tracer =
            Tracer::start(&[&js(&node), if is_killed { "--mute=off" } else { "--mute=auto" }])?;
        node.send("untilOptimised")?;
        node.expect("blocking")?;
        if is_killed {
            tracer.program.signal(Signal::KILL)?;
        }
        node.expect("done")?;
        node.ask("untilFieldsAreOptimised")?;
        assert_eq!(node.stderr.text(), "");
    }
    Ok(())
}

#[test]
fn nothing_goes_beneath_a_call_whose_exception_compiled_code_has_caught() -> Result<()> {
    for major in NODES {
        let mut node = demanding(major, &[])?;
        node.ask("catches 20000")?;
        let tracer = Tracer::start(&[&js(&node), "--mute=off"])?;
        node.ask("catches 8000")?;
        let trace = tracer.stop()?.trace;
        assert_counts(&trace, &[("fail", 8000), ("after", 8000), ("toJSON", 1)], major);
        for (name, caller, end) in [
            ("relay", "catches", "throw"),
            ("fail", "relay", "throw"),
            ("after", "catches", "return"),
            ("toJSON", "catches", "return"),
        ] {
            let is_right = |it: &&Call| it.end == end && trace.parent(it).unwrap().is(caller);
            assert!(trace.named(name).iter().all(is_right), "{name} on Node {major}");
        }
    }
    Ok(())
}

#[test]
fn a_call_ends_at_its_exception_though_compiled_code_catches_it_and_goes_on() -> Result<()> {
    for major in NODES {
        let mut node = demanding(major, &[])?;
        node.ask("lingers 5000 0")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("lingers 1 200")?;
        let trace = tracer.stop()?.trace;
        for call in ["relay", "fail", "parse"].map(|name| trace.only(name)) {
            assert!(call.end == "throw" && call.inclusive_ns < 199_000_000, "{major}: {call:?}");
        }
    }
    Ok(())
}

#[test]
fn a_killed_node_loses_none_of_its_last_calls() -> Result<()> {
    // Its buffer is full after 1,024 calls.
    for (major, calls, when, mute) in
        [(20, 50, "after", "auto"), (24, 5000, "within", "off"), (26, 50, "within", "auto")]
    {
        let mut node = demanding(major, &[])?;
        let tracer = Tracer::start(&[&js(&node), &format!("--mute={mute}")])?;
        node.send(&format!("die {calls} {when}"))?;
        let done = tracer.wait()?;
        assert_counts(&done.trace, &[("tiny", calls), ("crunch", 1)], major);
        assert_eq!(done.trace.only("die").end, if when == "after" { "return" } else { "open" });
        assert_eq!(done.stderr.contains("skipped the last"), major == 26, "{}", done.stderr);
    }
    Ok(())
}

#[test]
fn generators_go_on_after_collections_and_those_that_are_dropped_end_open() -> Result<()> {
    for major in NODES {
        let mut node = demanding(major, &["--expose-gc"])?;
        let tracer = Tracer::start(&[&js(&node)])?;
        node.ask("generators 200")?;
        let trace = tracer.stop()?.trace;
        let ends = ["return", "open"].map(|end| {
            trace.named("upTo").iter().filter(|it| it.end == end && !it.partial).count()
        });
        assert_eq!((ends, trace.named("upTo").len()), ([100, 100], 200), "{major}");
    }
    Ok(())
}

#[test]
fn v8s_flags_are_left_as_they_were_and_a_debuggers_breakpoint_works() -> Result<()> {
    for (major, flags) in [(20, &[][..]), (24, &["--no-sparkplug"]), (26, &[])] {
        let mut node = demanding(major, flags)?;
        let tag = node.ask("cacheTag")?;
        let tracer = Tracer::start(&[&js(&node)])?;
        assert_eq!([node.ask("cacheTag")?, node.ask("debug 5")?], [&tag, "5"], "{major}");
        assert_counts(&tracer.stop()?.trace, &[("tiny", 5)], major);
        assert_eq!(node.ask("cacheTag")?, tag);
    }
    Ok(())
}

#[test]
fn scripts_that_a_program_keeps_compiling_do_not_fill_its_heap() -> Result<()> {
    let mut node = demanding(24, &["--max-old-space-size=40"])?;
    let tracer = Tracer::start(&[&js(&node)])?;
    node.ask("compile 4000")?;
    let done = tracer.stop()?;
    assert!((10..4000).contains(&done.trace.count("rendered")));
    assert_has(&done.stderr, "skipped the further scripts that it compiles");
    Ok(())
}

#[test]
fn a_bundles_libraries_are_left_out_by_its_comments_or_its_map() -> Result<()> {
    for bundle in ["bundle", "minified"] {
        let mut node = Program::ready(&mut fixtures::busy_node(24, bundle))?;
        let result = node.ask("once")?;
        let tracer = Tracer::start(&[&js(&node), &format!("--js-include={bundle}.js")])?;
        assert_eq!(node.ask("once")?, result);
        let done = tracer.stop()?;
        let own = [("render", 1), ("Table", 1), ("Row", 200), ("Cell", 600), ("price", 200)];
        assert_counts(&done.trace, &own, bundle);
        let scripted = done.trace.calls.iter().filter(|it| it.kind == "js");
        assert_eq!(scripted.map(|it| it.count.unwrap_or(1)).sum::<u64>(), 1202, "{bundle}");
        assert_has(&done.stderr, "to trace react, react-dom");

        let includes = [format!("--js-include={bundle}.js"), "--js-include=react/*".into()];
        let tracer = Tracer::start(&[&js(&node), &includes[0], &includes[1]])?;
        node.ask("once")?;
        let done = tracer.stop()?;
        // It makes an element for each of the 801 components, and one or two in each of them.
        assert!(done.trace.functions.iter().any(|it| it.calls == 1603), "{bundle}");
        assert_has(&done.stderr, "to trace react-dom,");
        assert!(!done.stderr.contains("matches nothing"), "{}", done.stderr);
    }
    Ok(())
}

#[test]
fn a_pattern_names_a_source_of_a_bundle_that_is_attached_to_or_launched() -> Result<()> {
    let mut command = fixtures::busy_node(24, "minified");
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into()).collect();
    let mut node = Program::ready(&mut command)?;
    let attached = Tracer::start(&[&js(&node), "--js-include=shop.js"])?;
    let result = node.ask("once")?;
    let (launched, results) =
        testbed::sampling::launch(&["--js-include=shop.js"], &words, &["once"])?;
    assert_eq!(results, [result]);
    for done in [attached.stop()?, launched] {
        assert_counts(&done.trace, &[("render", 1), ("Row", 200), ("Cell", 600)], &done.stderr);
        let mut functions = done.trace.calls.iter().filter(|it| it.kind == "js");
        assert!(functions.all(|it| it.file.as_ref().unwrap().ends_with("shop.js")));
        assert!(!done.stderr.contains("matches nothing"), "{}", done.stderr);
    }
    Ok(())
}

#[test]
fn the_libraries_in_other_bundlers_output_are_left_out_too() -> Result<()> {
    for bundler in ["bun", "rolldown", "webpack"] {
        let mut node = Program::ready(&mut fixtures::busy_node(24, bundler))?;
        let result = node.ask("once")?;
        let tracer = Tracer::start(&[&js(&node), &format!("--js-include={bundler}.js")])?;
        assert_eq!(node.ask("once")?, result);
        let done = tracer.stop()?;
        assert_counts(&done.trace, &[("render", 1), ("Row", 200), ("Cell", 600)], bundler);
        let scripted = done.trace.calls.iter().filter(|it| it.kind == "js");
        assert_eq!(scripted.map(|it| it.count.unwrap_or(1)).sum::<u64>(), 1202, "{bundler}");
        assert_has(&done.stderr, "to trace react, react-dom");
    }
    Ok(())
}

#[test]
fn a_long_pause_is_said_first_and_all_traces_only_the_requests() -> Result<()> {
    let namespace = Namespace::new(&[])?;
    let mut node = node_in(&namespace, "demanding.js")?;
    node.ask("grow 12")?;
    let port = node.ask("listen")?.parse()?;
    let tracer = tracer_in(&namespace, &["--all"])?;
    wait_until_named(&tracer, &node)?;
    server::get(port, "/")?;
    let done = stop(tracer)?;
    assert_counts(&done.trace, &[("GET /", 1), ("tiny", 0)], &done.stderr);
    assert_has(&done.stderr, "--js-pid traces its functions too");

    let tracer = Tracer::start(&[&format!("--js-pid={}", node.only_child()?)])?;
    server::get(port, "/")?;
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("GET /", 1), ("tiny", 1)], &done.stderr);
    assert_has(done.stderr.lines().next().unwrap(), "will be paused once, for about");
    Ok(())
}
