//! The tests and the linters.

mod ebpf_code;

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;
use testbed::paths;

use crate::{
    apps, build, consumers, dist, fuzz, prebuilt,
    shell::{self, cargo, run},
    tools,
};

pub fn test(filter: Option<String>) -> Result<()> {
    build_while(|| apps::all().and_then(|()| consumers::all()))?;
    dist::pack("debug", 1)?;
    run(cargo_test(&["--all-targets"], None).args(filter))
}

/// The long form of `tests/compat`.
pub fn compat(filter: Option<String>) -> Result<()> {
    build_while(apps::all)?;
    let long = format!("{}=1", testbed::compat::LONG_VARIABLE);
    run(cargo_test(&["--test", "compat"], Some(long)).arg("--nocapture").args(filter))
}

/// The whole workspace each time, so that the features, and so the builds, are the same.
const WORKSPACE: [&str; 3] = ["--workspace", "--exclude", "xtask"];

/// Installing mostly waits for the network, so the build runs meanwhile.
fn build_while(install: impl FnOnce() -> Result<()>) -> Result<()> {
    let building =
        std::thread::spawn(|| run(cargo().arg("build").args(WORKSPACE).arg("--all-targets")));
    let installed = install();
    building.join().expect("it does not panic").and(installed)
}

/// It runs the tests as root, with `variable` as in `NAME=1`. Further arguments go to the tests.
fn cargo_test(targets: &[&str], variable: Option<String>) -> Command {
    let prefix = shell::root_prefix().into_iter().map(|word| word.to_string_lossy().into_owned());
    let runner: Vec<_> = prefix.chain(variable).collect();
    let mut command = cargo();
    command
        .args(["--config", &format!("target.'cfg(unix)'.runner = {runner:?}")])
        .args(["test", "--no-fail-fast"])
        .args(WORKSPACE)
        .args(targets)
        // Some tests check times.
        .args(["--", "--test-threads=1"]);
    command
}

/// With a second, `cargo install --git` would ask for a package's name.
fn ensure_one_program() -> Result<()> {
    let metadata = shell::output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let packages = list(&serde_json::from_str::<Value>(&metadata)?["packages"]);
    let targets = packages.iter().flat_map(|package| list(&package["targets"]));
    let programs: Vec<_> =
        targets.filter(|it| it["kind"][0] == "bin").map(|it| it["name"].clone()).collect();
    ensure!(programs == ["ajaxtrace"], "make all but ajaxtrace examples: {programs:?}");
    Ok(())
}

pub fn lint() -> Result<()> {
    prebuilt::EBPF.ensure_current(&paths::root())?;
    prebuilt::JAVA.ensure_current(&paths::root())?;
    crate::generate::ensure_current()?;
    ensure_one_program()?;
    let of_fuzz = format!("--manifest-path={}/Cargo.toml", fuzz::PACKAGE);
    let deny_warnings = ["--", "-D", "warnings"];
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["fmt", "--check", &of_fuzz]))?;
    run(cargo().args(["clippy", "--quiet", "--workspace", "--all-targets"]).args(deny_warnings))?;
    // Nothing is linked, so libFuzzer need not be built.
    let mut fuzz = cargo();
    fuzz.env("CUSTOM_LIBFUZZER_PATH", "/usr/lib/libfuzzer.a")
        .env("CARGO_TARGET_DIR", paths::target());
    run(fuzz.args(["clippy", "--quiet", &of_fuzz]).args(deny_warnings))?;
    run(build::cargo_for_ebpf("clippy")?.args(deny_warnings))?;

    ebpf_code::ensure_same(&build::ebpf()?, &fs::read(prebuilt::EBPF.file)?)?;
    let is_same = build::java()? == fs::read(prebuilt::JAVA.file)?;
    ensure!(
        is_same,
        "{} differs from its sources: run `cargo xtask build-java`",
        prebuilt::JAVA.file
    );

    tools::packages(&["shellcheck"])?;
    let scripts = [".ci/run", "packaging/deb/postinst", "packaging/deb/prerm"];
    run(Command::new("shellcheck").args(scripts).args(prebuilt::files_in("scripts".as_ref())?))?;

    consumers::from_npm()?;
    for arguments in [&["ci", "--silent"][..], &["run", "--silent", "lint"]] {
        run(tools::npm()?.args(arguments))?;
    }
    eprintln!("The linters found nothing.");
    Ok(())
}
