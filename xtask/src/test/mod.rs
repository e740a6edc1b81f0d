//! Runs the tests. Every part runs, whichever has failed before it.

mod agents;

use std::{fs, process::Command, thread};

use anyhow::{Result, anyhow, ensure};
use testbed::{fixtures, paths};

use crate::{
    dist,
    shell::{self, cargo, run},
};

/// The whole workspace each time, so that the features, and so the builds, are the same.
const WORKSPACE: [&str; 3] = ["--workspace", "--exclude", "xtask"];
/// The package whose tests trace real programs.
const TESTBED: &str = "testbed";
/// The unit tests that `--quick` leaves out. They take a quarter of a minute, root and five JDKs.
const NOT_QUICK: [&str; 3] = [
    "a_small_source_cannot_pass_a_limit",
    "the_kernels_counts_are_read_and_each_miss",
    "hooks_match_subtypes",
];
/// The tests whose names start with one of these run with no other beside them.
const ALONE: &[&str] = &[
    // They keep every CPU busy, or lose events unless ajaxtrace has one.
    "losses::one_flow_of_50_million",
    "moments::",
    "sampling::c_splits",
    "sampling::inlined",
    "sampling::java_splits",
    "sampling::node_splits",
    "sampling::the_top",
    "soak::",
    // Their programs must act within a set time.
    "causes::each_problem",
    "daemon::slow_requests",
    "everything::all_follows",
    "heap::node_shows",
    "linking::an_aborted",
    "linking::one_in_ten",
    "onward::a_request_that_blocks",
];

pub fn quick(filter: &str) -> Result<()> {
    let suites = shell::targets("test")?.into_iter().filter(|(package, _)| package != TESTBED);
    let mut targets: Vec<_> = suites.map(|(_, name)| format!("--test={name}")).collect();
    targets.extend(["--lib", "--bins"].map(String::from));
    let skips = NOT_QUICK.map(|name| format!("--skip={name}"));
    let units = run(cargo_test(&targets, &[]).args(skips).arg(filter));
    all_passed(vec![units, agents::test(filter)])
}

pub fn full(filter: &str) -> Result<()> {
    // With a filter, each test installs what it needs.
    build_while(|| {
        if filter.is_empty() {
            fixtures::all();
            let _ = [fixtures::npm_consumers(), fixtures::go_consumers()];
        }
    })?;
    let listed = shell::output(cargo_test(&["--all-targets"], &[]).args(["--list", "--quiet"]))?;
    let mut names: Vec<_> = listed.lines().filter_map(|it| it.strip_suffix(": test")).collect();
    for start in ALONE {
        ensure!(names.iter().any(|it| it.starts_with(start)), "no test starts with {start}");
    }
    names.extend(agents::NAMES);
    names.retain(|name| name.contains(filter));
    ensure!(!names.is_empty(), "no test has {filter:?} in its name");
    let mut results = Vec::new();
    if agents::NAMES.iter().any(|name| names.contains(name)) {
        let _ = [fixtures::node(24), fixtures::jdk_home(17)];
        results.push(agents::test(filter));
    }
    if names.iter().any(|name| name.starts_with("packages::")) {
        results.push(dist::pack("debug", 1).map(drop));
    }
    let is_alone = |name: &&str| ALONE.iter().any(|start| name.starts_with(start));
    let (alone, others): (Vec<_>, Vec<_>) = names.into_iter().partition(is_alone);
    // A test is several busy processes, so more than two at once gain little on any machine.
    let at_once = thread::available_parallelism()?.get().min(2);
    for (names, threads) in [(others, at_once), (alone, 1)] {
        if !names.is_empty() {
            let mut tests = cargo_test(&["--all-targets"], &as_root()?);
            // The error would quote every name.
            results.push(
                run(tests.arg(format!("--test-threads={threads}")).arg("--exact").args(names))
                    .map_err(|_| anyhow!("some of the tests that run {threads} at a time failed")),
            );
        }
    }
    all_passed(results)
}

/// The long form of `tests/compat`.
pub fn compat(filter: Option<String>) -> Result<()> {
    build_while(fixtures::all)?;
    let runner = [as_root()?, vec![format!("{}=1", testbed::compat::LONG_VARIABLE)]].concat();
    run(cargo_test(&["--test=compat"], &runner)
        .args(["--test-threads=1", "--nocapture"])
        .args(filter))
}

fn all_passed(results: Vec<Result<()>>) -> Result<()> {
    let failures: Vec<_> =
        results.into_iter().filter_map(|it| Some(format!("{:#}", it.err()?))).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Installing mostly waits for the network, so the build runs meanwhile.
fn build_while(install: impl FnOnce()) -> Result<()> {
    thread::scope(|scope| {
        let building =
            scope.spawn(|| run(cargo().arg("build").args(WORKSPACE).arg("--all-targets")));
        install();
        building.join().expect("it does not panic")
    })
}

/// The folders that tests install into are made first, so that they are the user's.
fn as_root() -> Result<Vec<String>> {
    [paths::tools(), paths::built("")].iter().try_for_each(fs::create_dir_all)?;
    // Traced programs would inherit what `nohup` or a shell's `&` ignores, and a JVM warns of that.
    let mut words = vec!["env".into(), "--default-signal".into()];
    words.extend(shell::root_prefix().iter().map(|word| word.to_string_lossy().into_owned()));
    Ok(words)
}

/// The words of `runner` go before each test program. Further arguments go after it.
fn cargo_test(targets: &[impl AsRef<str>], runner: &[String]) -> Command {
    let mut command = cargo();
    if !runner.is_empty() {
        command.args(["--config", &format!("target.'cfg(unix)'.runner = {runner:?}")]);
    }
    command.args(["test", "--no-fail-fast"]).args(WORKSPACE);
    command.args(targets.iter().map(AsRef::as_ref)).arg("--");
    command
}
