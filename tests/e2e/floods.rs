//! Flows that come faster than anyone reads.

use anyhow::Result;
use testbed::{
    program::Program,
    tracer::{Finished, Tracer, jvm},
};

use crate::*;

const FLOWS: u64 = 20_000;

/// Each call of `add` is a flow.
fn flood(flags: &[&str]) -> Result<(Finished, u64)> {
    let mut java = Program::workloads(17, &[])?;
    let target = [&*jvm(&java), "--java-root=workloads.Calls.add"].map(String::from);
    let tracer = Tracer::start_with(testbed::tracer::ajaxtrace().args(target).args(flags))?;
    java.ask(&format!("counts {}", FLOWS / 1000))?;
    let done = tracer.stop()?;
    assert_counts(&done.trace, &[("add", FLOWS)], flags);
    let is_total = |line: &str| line.ends_with("Calls.add") && line.trim().starts_with("20000 ");
    assert!(done.stdout.lines().any(is_total), "{}", done.stdout);
    let printed = done.stdout.split("Flow ").filter(|flow| flow.contains("Calls.add")).count();
    Ok((done, printed as u64))
}

#[test]
fn what_a_flood_leaves_unprinted_is_counted_and_the_totals_and_files_have_it() -> Result<()> {
    let (done, printed) = flood(&[])?;
    let count = |text: &str| text.split(' ').next()?.replace(',', "").parse::<u64>().ok();
    let mentions = done.stdout.lines().filter(|line| line.ends_with("too fast to read)"));
    let left_out: u64 = mentions.filter_map(|line| count(&line[1..])).sum();
    assert!(printed > 1000 && left_out > FLOWS / 2, "{printed} and {left_out}");
    assert_eq!(printed + left_out, FLOWS);
    assert_eq!(done.stderr.split("did not print ").nth(1).and_then(count), Some(left_out));
    assert_has(&done.stderr, "--every-flow");
    assert_eq!(done.read(&["flow", "t.ajt"])?.matches("Calls.add").count() as u64, FLOWS);
    Ok(())
}

#[test]
fn a_flood_is_printed_whole_if_that_is_asked_for() -> Result<()> {
    for flag in ["--every-flow", "--full"] {
        let (done, printed) = flood(&[flag])?;
        assert_eq!((printed, done.stderr.contains("did not print")), (FLOWS, false), "{flag}");
    }
    Ok(())
}
