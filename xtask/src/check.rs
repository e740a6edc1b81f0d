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
    // The whole workspace each time, so that the features, and so the builds, are the same.
    let mut build = cargo();
    build.args(["build", "--workspace", "--exclude", "xtask", "--all-targets"]);
    // Installing mostly waits for the network.
    let building = std::thread::spawn(move || run(&mut build));
    let installed = apps::all().and_then(|()| consumers::all());
    building.join().expect("it does not panic").and(installed)?;
    dist::pack("debug", 1)?;
    let runner: Vec<_> =
        shell::root_prefix().iter().map(|word| word.to_string_lossy().into_owned()).collect();
    run(cargo()
        .args(["--config", &format!("target.'cfg(unix)'.runner = {runner:?}")])
        .args(["test", "--workspace", "--exclude", "xtask", "--all-targets", "--"])
        .args(filter)
        // Stock Nodes share one inspector port, and some tests check times.
        .arg("--test-threads=1"))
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
