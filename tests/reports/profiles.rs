//! Samples in the views, and in each export as its consumer reads it.

use std::fs;

use serde_json::Value;
use testbed::sampling::{c, sampler, start};

use crate::{exports::assert_meets_schema, saved::Saved, *};

#[test]
fn a_profile_has_the_same_counts_in_every_view_and_export() -> Result<()> {
    let mut program = start(&c())?;
    let tracer = sampler(&program, 997)?;
    program.ask("split 40")?;
    let saved = Saved::of(&fs::read(tracer.stop()?.folder().join("t.ajt"))?)?;
    let trace = &saved.trace;
    let (own, within) = (
        trace.sampled(|it| it.ends_in(&["shop::heavy"])),
        trace.sampled(|it| it.has(&["shop::heavy"])),
    );
    let nanos = own * (1_000_000_000 / 997);
    assert!(own > 50 && trace.calls.is_empty());
    assert_meets_schema(saved.path("t.json"))?;

    let report = saved.text("report")?;
    let first: Vec<&str> = report.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((first[0], first[5]), (&*own.to_string(), "shop::heavy"));
    assert_eq!(
        stdout_of(testbed::tracer::ajaxtrace().arg("report").arg(saved.path("t.json")))?,
        report
    );
    assert!(!saved.text("report -N enter_library")?.contains("heavy"));
    assert_has(&saved.text("flow")?, "shop::heavy");
    assert_has(&outcome(&mut saved.command("hist"))?.2, "This is a profile");

    let graph = saved.text("graph")?;
    let block = graph.split("\n\n").find(|block| block.contains("] shop::heavy")).unwrap();
    let caller = block.lines().find(|line| line.contains("┌─ enter_library")).unwrap();
    assert_has(caller, &format!(" {within}/{within} "));

    assert_has(
        &saved.text("export --format folded")?,
        &format!("enter_library libshop.so;shop::heavy libshop.so {nanos}\n"),
    );
    let flags = ["-top", "-symbolize=none", "-sample_index=samples"];
    let top = stdout_of(built_consumer("pprof").args(flags).arg(saved.export("pprof")?))?;
    let row = top.lines().find(|row| row.ends_with("shop::heavy")).unwrap();
    assert_eq!(row.split_whitespace().next(), Some(&*own.to_string()));
    assert_has(
        &stdout_of(consumer("speedscope.mjs").arg(saved.export("speedscope")?))?,
        "shop::heavy",
    );
    assert_has(&stdout_of(consumer("devtools.mjs").arg(saved.export("chrome")?))?, "shop::heavy");
    let firefox: Value = serde_json::from_str(&saved.text("export --format firefox")?)?;
    let weights = firefox["threads"][0]["samples"]["weight"].as_array().unwrap().iter();
    let millis: f64 = weights.map(|weight| weight.as_f64().unwrap()).sum();
    assert_eq!((millis * 0.997).round() as u64, trace.sampled(|_| true));

    let files = [saved.export("html")?, saved.path("t.json")];
    stdout_of(consumer("report.mjs").arg("profile").args(files)).map(drop)
}
