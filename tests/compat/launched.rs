//! Each release of Node, Bun and Deno that the manual claims, launched.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use testbed::{
    NODES,
    compat::{is_long, releases},
    fixtures, install, paths,
    trace::Trace,
    tracer::ajaxtrace,
};

/// The runtime that the other tests use, if it is this release.
fn program(package: &str, release: &str, installed: PathBuf) -> Result<String> {
    let version = String::from_utf8(Command::new(&installed).arg("--version").output()?.stdout)?;
    let is_it = version.split_whitespace().any(|word| word.trim_start_matches('v') == release);
    let name = installed.file_name().unwrap().to_string_lossy().into_owned();
    let path =
        if is_it { installed } else { install::program(&format!("{package}={release}"), &name)? };
    Ok(path.display().to_string())
}

/// Runs it plain and launched, which must give the same output and status, and these counts.
fn compare(words: &[&str], arguments: &[&str], counts: &[(&str, u64)]) -> Result<Trace> {
    let folder = paths::scratch()?;
    let [recording, export] = ["t.ajt", "t.json"].map(|name| folder.path().join(name));
    let run = |command: &mut Command| {
        command.args(&words[1..]).args(arguments).current_dir(paths::app("launch/modules"));
        let output = command.env("TSX_DISABLE_CACHE", "1").output()?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        anyhow::Ok(((stdout?, output.status.code()), stderr?))
    };
    let (plain, errors) = run(&mut Command::new(words[0]))?;
    assert!(!plain.0.is_empty() && plain.1 != Some(1), "{words:?} {arguments:?}: {errors}");
    let mut tracer = ajaxtrace();
    tracer.args(["record", "-o"]).arg(recording).arg("--json").arg(&export);
    let (traced, stderr) = run(tracer.args(["--", words[0]]))?;
    let context = format!("{words:?} {arguments:?}: {stderr}");
    assert_eq!(traced, plain, "{context}");
    let trace = Trace::read(&export)?;
    let found: Vec<_> = counts.iter().map(|&(name, _)| (name, trace.count(name))).collect();
    assert_eq!((&found[..], trace.lost_events), (counts, 0), "{context}");
    Ok(trace)
}

const MODULES: [(&str, u64); 3] = [("add", 1), ("double", 2), ("triple", 1)];

fn node_line(major: u32) -> Result<()> {
    let tsx = install::from_npm(&["tsx@4.20.6"])?.join("tsx/dist/cli.mjs").display().to_string();
    for release in releases(&format!("Node {major}")) {
        let node = [&*program("nodejs", &release, fixtures::node(major))?];
        for (arguments, counts) in [
            (&["main.mjs"][..], &MODULES[..]),
            (&["--pending-deprecation", "main.cjs"], &[("add", 2)]),
            (&["--test", "--test-reporter=./verdicts.cjs", "tested.mjs"], &[("triple", 1)]),
            (&["workers.cjs"], &[("length", 40)]),
            (&["mirror.mjs"], &[("fail", 2), ("chained", 1)]),
            (&[&tsx, "typed.mts"], &[("signed", 2), ("add", 1)]),
        ] {
            let skipped = compare(&node, arguments, counts)?.skipped;
            let is_lexed = |it: &serde_json::Value| it.to_string().contains("pass exports on");
            assert!(skipped.iter().all(is_lexed), "{release} {arguments:?}: {skipped:?}");
        }
        // The first releases have no `register`.
        if release != "20.1.0" {
            compare(&node, &["supplied.mjs"], &[("add", 1)])?;
        }
    }
    Ok(())
}

#[test]
fn each_node_runs_the_same_launched() -> Result<()> {
    NODES.into_iter().try_for_each(node_line)?;
    if is_long() {
        let old = install::program("nodejs=16.20.2", "node")?.display().to_string();
        let skipped = compare(&[&old], &["main.cjs"], &[("add", 0)])?.skipped;
        assert!(skipped[0].to_string().contains("needs Node 20"), "{skipped:?}");
    }
    Ok(())
}

#[test]
fn each_bun_runs_the_same_launched() -> Result<()> {
    for release in releases("Bun 1.3") {
        let bun = [&*program("bun", &release, fixtures::launched("bun"))?];
        let skipped = compare(&bun, &["main.mjs"], &MODULES)?.skipped;
        assert!(skipped[0].to_string().contains("index.cjs"), "{skipped:?}");
        compare(&bun, &["main.cjs"], &[("add", 2)])?;
        compare(&bun, &["worker.mjs"], &[("triple", 2)])?;
    }
    Ok(())
}

#[test]
fn each_deno_runs_the_same_launched() -> Result<()> {
    for release in releases("Deno 2.8") {
        let deno = [&*program("deno", &release, fixtures::launched("deno"))?, "run", "-A"];
        compare(&deno, &["main.mjs"], &MODULES)?;
        compare(&deno, &["main.cjs"], &[("add", 2)])?;
        compare(&deno, &["typed.mts"], &[("signed", 2), ("add", 1)])?;
        let skipped = compare(&deno, &["worker.mjs"], &[("triple", 1)])?.skipped;
        assert!(skipped[0].to_string().contains("workers"), "{skipped:?}");
    }
    Ok(())
}
