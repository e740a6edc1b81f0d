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
use testbed::paths;

const MILLISECOND: u64 = 1_000_000;

fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Its exit status, its stdout and its stderr.
fn outcome(command: &mut Command) -> Result<(Option<i32>, String, String)> {
    let output = command.output();
    let output = output
        .with_context(|| format!("cannot run {command:?}; `cargo xtask test` installs it"))?;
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
    let mut node = Command::new(paths::node(24));
    node.arg(paths::root().join("tests/consumers").join(script));
    node
}

/// One that xtask builds with Go.
fn built_consumer(name: &str) -> Command {
    Command::new(paths::tools().join("consumers").join(name))
}

/// The words that launch the tests' client, which takes its jobs on stdin.
fn client() -> Vec<String> {
    [paths::node(24), paths::app("node/client.js")].map(|it| it.display().to_string()).into()
}
