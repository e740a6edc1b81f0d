//! The linters.

mod ebpf_code;

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use testbed::{fixtures, paths};

use crate::{
    build, fuzz, prebuilt,
    shell::{self, cargo, run},
    tools,
};

/// With a second, `cargo install --git` would ask for a package's name.
fn ensure_one_program() -> Result<()> {
    let programs: Vec<_> = shell::targets("bin")?.into_iter().map(|(_, name)| name).collect();
    ensure!(programs == ["ajaxtrace"], "make all but ajaxtrace examples: {programs:?}");
    Ok(())
}

pub fn lint() -> Result<()> {
    prebuilt::ensure_current(&paths::root())?;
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

    ebpf_code::ensure_same(&build::ebpf()?, &fs::read(prebuilt::EBPF)?)?;
    build::ensure_java_reproduces()?;

    tools::packages(&["shellcheck"])?;
    let scripts = [".ci/run", "packaging/deb/postinst", "packaging/deb/prerm"];
    run(Command::new("shellcheck").args(scripts).args(prebuilt::files_in("scripts".as_ref())?))?;

    fixtures::npm_consumers();
    for arguments in [&["ci", "--silent"][..], &["run", "--silent", "lint"]] {
        run(tools::npm()?.args(arguments))?;
    }
    eprintln!("The linters found nothing.");
    Ok(())
}
