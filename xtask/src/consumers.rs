//! Installs the programs that read ajaxtrace's exports in the tests.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use testbed::paths;

use crate::{prebuilt, shell::run, tools};

/// `libdevel-nytprof-perl` is where Debian has flamegraph.pl.
const PACKAGES: &[&str] = &["jq", "libdevel-nytprof-perl", "libfaketime", "openssl", "systemd"];

fn sources() -> PathBuf {
    paths::root().join("tests/consumers")
}

pub fn from_npm() -> Result<()> {
    let stamp = sources().join("node_modules/.sources");
    let fingerprint = prebuilt::fingerprint(&sources(), &["package-lock.json"])?;
    if !fs::read_to_string(&stamp).is_ok_and(|old| old == fingerprint) {
        run(tools::npm()?.current_dir(sources()).args(["ci", "--silent", "--ignore-scripts"]))?;
        fs::write(stamp, fingerprint)?;
    }
    Ok(())
}

/// The OpenTelemetry Collector's receiver, and the program behind `go tool pprof`.
fn from_go() -> Result<()> {
    let (go, folder) = (paths::tools().join("go"), paths::tools().join("consumers"));
    let fingerprint = prebuilt::fingerprint(&sources(), &["collector"])?;
    if fs::read_to_string(folder.join(".sources")).is_ok_and(|old| old == fingerprint) {
        return Ok(());
    }
    tools::from_conda_forge(&go, "go-nocgo=1.26")?;
    eprintln!("Building {}", folder.display());
    fs::create_dir_all(&folder)?;
    for (package, name) in [(".", "collector"), ("cmd/pprof", "pprof")] {
        run(Command::new(go.join("bin/go"))
            .current_dir(sources().join("collector"))
            .envs([("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local")])
            .env_remove("GOROOT")
            // Unoptimised and without symbols, which builds much sooner.
            .args([
                "build",
                "-buildvcs=false",
                "-gcflags=all=-N -l -dwarf=false",
                "-ldflags=-s",
                "-o",
            ])
            .args([folder.join(name), package.into()]))?;
    }
    Ok(fs::write(folder.join(".sources"), fingerprint)?)
}

pub fn all() -> Result<()> {
    tools::packages(PACKAGES)?;
    from_npm()?;
    from_go()
}
