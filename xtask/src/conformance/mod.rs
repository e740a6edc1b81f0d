//! Checks that every language test of test262 that passes as it is also passes rewritten.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use testbed::paths;

use crate::{
    shell::{self, cargo, run as run_command},
    tools,
};

pub fn prepare(test262: &Path, filter: Option<String>) -> Result<()> {
    ensure!(
        test262.join("test/language").is_dir(),
        "{} is no checkout of test262",
        test262.display()
    );
    tools::node(24)?;
    tools::launched()?;
    run_command(cargo().args(["build", "--release"]))?;
    run_command(
        shell::xtask_as_root()?.arg("run-conformance").arg(fs::canonicalize(test262)?).args(filter),
    )
}

/// A `try` around a call keeps it from being a tail call.
fn is_excused(test262: &Path, name: &str) -> bool {
    let source = fs::read_to_string(test262.join(name.trim_end_matches(" (strict)")));
    source.is_ok_and(|source| source.contains("tail-call-optimization"))
}

pub fn run(test262: &Path, filter: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (runner, results) =
        (paths::root().join("xtask/src/conformance/run.js"), folder.path().join("passed"));
    let passed = |command: &mut Command| -> Result<BTreeSet<String>> {
        run_command(command.args([&runner, test262, &results]).arg(filter))?;
        Ok(fs::read_to_string(&results)?.lines().map(str::to_owned).collect())
    };
    let mut broken = 0;
    let runtimes: [(&str, PathBuf); 2] =
        [("Node", paths::node(24)), ("Bun", paths::launched("bun"))];
    for (name, program) in runtimes {
        let plain = passed(&mut Command::new(&program))?;
        let mut traced = Command::new(paths::ajaxtrace("release"));
        traced
            .args(["record", "--objects", "--js-include=test/language/*", "-o"])
            .arg(folder.path().join("t.ajt"));
        let rewritten = passed(traced.arg("--").arg(&program))?;
        let (excused, failed): (Vec<_>, Vec<_>) =
            plain.difference(&rewritten).partition(|it| is_excused(test262, it));
        failed.iter().for_each(|test| println!("{name} fails rewritten: {test}"));
        println!(
            "{name}: {} pass as they are; rewritten, {} tests of tail calls fail, and {} others",
            plain.len(),
            excused.len(),
            failed.len()
        );
        broken += failed.len();
    }
    ensure!(broken == 0, "rewriting broke {broken} tests");
    Ok(())
}
