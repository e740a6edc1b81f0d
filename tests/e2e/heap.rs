//! Objects, collections and measures in JVMs and in Node.

use anyhow::Result;
use testbed::{
    JDKS, NODES,
    program::Program,
    tracer::{Tracer, ajaxtrace, js, jvm},
};

use crate::*;

#[test]
fn java_objects_are_counted_by_line_and_die_when_collected() -> Result<()> {
    for jdk in JDKS {
        let mut java = Program::workloads(jdk, &[])?;
        let untraced = java.ask("keep 1000")?;
        java.ask("collect 0")?;
        // The second trace must not count what the first left alive.
        for _ in 0..2 {
            let tracer = Tracer::start(&[&jvm(&java), JOBS, "--objects"])?;
            java.ask("collect 0")?;
            assert_eq!(java.ask("keep 1000")?, untraced);
            java.ask("collect 300")?;
            let done = tracer.stop()?;
            let of = |class| done.trace.objects_of(class, "workloads/Heap.java");
            assert_eq!(of("workloads.Heap$Order"), [[27, 1000, 300]], "{jdk}");
            assert_eq!(of("workloads.Heap$Rush"), [[28, 1000, 0]], "{jdk}");
            assert_eq!(of("int[]"), [[20, 1000, 0], [27, 1000, 0]], "{jdk}");
            assert_eq!(of("java.lang.String[][]"), [[28, 1000, 0]], "{jdk}");
            assert_has(&done.stdout, "1000   300 workloads.Heap$Order");

            let collect = done.trace.named("Heap.collect")[1];
            let is_within = |pause: &&Call| {
                pause.kind == "gc"
                    && collect.start_ns < pause.start_ns
                    && pause.start_ns + pause.inclusive_ns < collect.start_ns + collect.inclusive_ns
            };
            assert!(done.trace.calls.iter().any(|call| is_within(&call)), "{jdk}");
        }
    }
    Ok(())
}

#[test]
fn node_shows_measures_and_collections_and_says_that_it_has_no_objects() -> Result<()> {
    for major in NODES {
        let mut node = Program::node(major, &["--expose-gc"], "calls.js")?;
        let tracer = Tracer::start(&[&js(&node), "--objects"])?;
        node.ask("collect")?;
        let millis: f64 = node.ask("timed 50")?.parse()?;
        node.ask("doze 50")?;
        let done = tracer.stop()?;
        let trace = &done.trace;
        let (work, timed) = (trace.only("work"), trace.only("timed"));
        assert_eq!((&*work.kind, work.parent, work.exclusive_ns), ("measure", Some(timed.id), 0));
        assert_eq!(work.inclusive_ns, (millis * 1e6).round() as u64);
        assert!(work.start_ns.abs_diff(trace.only("begun").start_ns) < 5 * MILLISECOND);
        assert!(trace.count("major collection") >= 10, "{major}");
        assert_has(&done.stderr, "skipped objects in Node");

        let refused = ajaxtrace().current_dir(done.folder()).args(["objects", "t.ajt"]).output()?;
        assert_eq!(refused.status.code(), Some(1));
        assert_has(&String::from_utf8(refused.stderr)?, "--objects");
    }
    Ok(())
}
