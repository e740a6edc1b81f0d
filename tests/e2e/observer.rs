//! The observer effect: what the probes cost, and what is left when that is subtracted.

use anyhow::Result;
use testbed::{
    sampling::{JOBS, java, node, start},
    trace::Trace,
    tracer::{Tracer, ajaxtrace, jvm},
};

use crate::assert_has;

const REQUEST: &str = "request 10000";
const ROUNDS: usize = 5;

/// `cargo xtask bench compensation` compares the result with the untraced time.
#[test]
fn compensation_shortens_a_request_of_10_000_short_calls_and_keeps_its_counts() -> Result<()> {
    for (runtime, mute) in [
        ("jvm", "--mute=off"),
        ("jvm", "--mute=auto"),
        ("node", "--mute=off"),
        ("node", "--mute=auto"),
    ] {
        let words = if runtime == "jvm" { java(21, &[]) } else { node(24, &[]) };
        let mut attached = (runtime == "jvm").then(|| start(&words)).transpose()?;
        let mut tracer = match &attached {
            Some(program) => Tracer::start(&["record", &jvm(program), JOBS, mute])?,
            None => Tracer::launch(ajaxtrace().args(["record", mute]), &words, &[])?,
        };
        for _ in 0..ROUNDS {
            attached.as_mut().unwrap_or(&mut tracer.program).ask(REQUEST)?;
        }
        tracer.program.close_stdin();
        let done = if attached.is_some() { tracer.stop() } else { tracer.wait() }?;
        let compensated =
            Trace::parse(&done.read(&["export", "--format=json", "--compensate", "t.ajt"])?)?;
        assert_eq!(compensated.count("light"), 10_000 * ROUNDS as u64);
        let [measured, read] = [&done.trace, &compensated].map(|it| it.named("request"));
        assert_eq!((measured.len(), read.len()), (ROUNDS, ROUNDS));
        for (measured, read) in measured.iter().zip(read) {
            assert!(read.inclusive_ns < measured.inclusive_ns, "{mute}: {measured:?} {read:?}");
        }
    }
    Ok(())
}

#[test]
fn the_report_says_what_is_the_probes_and_marks_what_is_too_short() -> Result<()> {
    let mut program = start(&java(21, &[]))?;
    let tracer =
        Tracer::start(&[&jvm(&program), JOBS, "--mute=off", "--native=libshop:shop::choose"])?;
    for job in ["probed 3000", "sleep 20"] {
        program.ask(job)?;
    }
    let done = tracer.stop()?;
    let row = |name| done.stdout.lines().rfind(|line| line.contains(name)).unwrap();
    assert!(
        row("shop::choose").contains(" !") && !row("Jobs.sleep").contains('!'),
        "{}",
        done.stdout
    );
    assert_has(&done.stdout, "! marks functions too short to be timed well");
    assert_has(&done.stdout, "%) is the probes' own cost");

    // Of a function of four instructions, next to nothing is left.
    let compensated =
        Trace::parse(&done.read(&["export", "--format=json", "--compensate", "t.json"])?)?;
    let [before, after] =
        [&done.trace, &compensated].map(|it| it.named("shop::choose")[1].inclusive_ns);
    assert!(after + 200 < before, "{before} ns, then {after}");
    Ok(())
}
