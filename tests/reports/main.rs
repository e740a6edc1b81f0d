//! The views, the report and the exports, each export read by its own consumer, many hosts,
//! and the packages.

mod daemon;
mod exports;
mod hosts;
mod html;
mod limits;
mod otlp;
mod otlp_conventions;
mod packages;
mod profiles;
mod saved;
mod terminal;
mod views;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::{fixtures, paths};

const MILLISECOND: u64 = 1_000_000;

fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Its exit status, its stdout and its stderr.
fn outcome(command: &mut Command) -> Result<(Option<i32>, String, String)> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    Ok((output.status.code(), String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
}

/// It must succeed.
fn stdout_of(command: &mut Command) -> Result<String> {
    let (status, stdout, stderr) = outcome(command)?;
    ensure!(status == Some(0), "{command:?} failed:\n{stdout}{stderr}");
    Ok(stdout)
}

/// A script in `tests/consumers`.
fn consumer(script: &str) -> Command {
    if !["schema.mjs", "node_modules/.bin/profiler-cli"].contains(&script) {
        fixtures::browser("chromium");
    }
    let mut node = Command::new(fixtures::node(24));
    node.arg(fixtures::npm_consumers().join(script));
    node
}

/// One that is written in Go.
fn built_consumer(name: &str) -> Command {
    Command::new(fixtures::go_consumers().join(name))
}

/// The words that launch the tests' client, which takes its jobs on stdin.
fn client() -> Vec<String> {
    [fixtures::node(24), paths::app("node/client.js")].map(|it| it.display().to_string()).into()
}
