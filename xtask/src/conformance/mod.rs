//! Checks that every language test of test262 that passes as it is also passes rewritten.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use testbed::{fixtures, paths};

use crate::shell::{self, cargo, run as run_command};

pub fn prepare(test262: &Path, filter: Option<String>) -> Result<()> {
    ensure!(
        test262.join("test/language").is_dir(),
        "{} is no checkout of test262",
        test262.display()
    );
    let _ = [fixtures::node(24), fixtures::launched("bun")];
    run_command(cargo().args(["build", "--release"]))?;
    run_command(
        shell::xtask_as_root()?.arg("run-conformance").arg(fs::canonicalize(test262)?).args(filter),
    )
}

/// They compare the texts of two functions, whose probes have different numbers.
const OF_SOURCE_TEXT: [&str; 4] = [
    "addition/S11.6.1_A3.2_T1.2.js",
    "computed-property-name-from-arrow-function-expression.js",
    "computed-property-name-from-async-arrow-function-expression.js",
    "computed-property-name-from-function-expression.js",
];

fn is_of_source_text(run: &str) -> bool {
    OF_SOURCE_TEXT.iter().any(|end| run.trim_end_matches(" (strict)").ends_with(end))
}

pub fn run(test262: &Path, filter: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (runner, results) =
        (paths::root().join("xtask/src/conformance/run.js"), folder.path().join("passed"));
    let passed = |command: &mut Command| -> Result<BTreeSet<String>> {
        run_command(command.args([&runner, test262, &results]).arg(filter))?;
        let names = fs::read_to_string(&results).context("the runner wrote no results")?;
        fs::remove_file(&results)?;
        Ok(names.lines().map(str::to_owned).collect())
    };
    let mut broken = 0;
    let runtimes: [(&str, PathBuf); 2] =
        [("Node", fixtures::node(24)), ("Bun", fixtures::launched("bun"))];
    for (name, program) in runtimes {
        let plain = passed(&mut Command::new(&program))?;
        let mut traced = Command::new(paths::ajaxtrace("release"));
        traced
            .args(["record", "--objects", "--js-include=test/language/*", "-o"])
            .arg(folder.path().join("t.ajt"));
        let rewritten = passed(traced.arg("--").arg(&program))?;
        let (excused, failed): (Vec<_>, Vec<_>) =
            plain.difference(&rewritten).partition(|run| is_of_source_text(run));
        failed.iter().for_each(|test| println!("{name} fails rewritten: {test}"));
        println!(
            "{name}: {} pass as they are; rewritten, {} of source text fail, and {} others",
            plain.len(),
            excused.len(),
            failed.len()
        );
        broken += failed.len();
    }
    ensure!(broken == 0, "rewriting broke {broken} tests");
    Ok(())
}
