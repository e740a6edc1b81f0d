//! The tarball and the Debian package, installed where the checkout cannot be seen.

use std::{fs, path::Path};

use testbed::{
    program::Program,
    server::{Container, Server},
    tracer::{Tracer, js, jvm},
};

use crate::*;

fn package(extension: &str) -> Result<String> {
    let files = fs::read_dir(paths::packed("debug")).context("`cargo xtask test` packs them")?;
    let mut paths = files.flatten().map(|file| file.path().display().to_string());
    paths.find(|path| path.ends_with(extension)).context("no such package")
}

/// The installed program, with an empty folder in the place of the sources and of the builds.
fn installed(prefix: &Path) -> Command {
    let script = "mount -t tmpfs none \"$BUILDS\"; mount -t tmpfs none \"$SOURCES\"; exec \"$@\"";
    let mut unshare = Command::new("unshare");
    unshare.envs([("BUILDS", paths::target()), ("SOURCES", paths::root())]);
    unshare.args(["--mount", "sh", "-ec", script, "sh"]).arg(prefix.join("bin/ajaxtrace"));
    unshare
}

fn assert_is_complete(prefix: &Path, zsh_folder: &str) -> Result<()> {
    for (file, part) in [
        ("share/man/man1/ajaxtrace.1.gz", r"\-\-jvm\-pid"),
        ("share/man/man1/ajaxtrace-export.1.gz", "speedscope"),
        ("share/bash-completion/completions/ajaxtrace", "complete -F _ajaxtrace"),
        (&format!("share/zsh/{zsh_folder}/_ajaxtrace"), "#compdef ajaxtrace"),
        ("share/fish/vendor_completions.d/ajaxtrace.fish", "complete -c ajaxtrace"),
        ("lib/systemd/system/ajaxtrace.service", "ExecStart=ajaxtrace --all"),
        ("share/doc/ajaxtrace/docs/usage.md", "# Usage"),
        ("share/doc/ajaxtrace/copyright", "aya v0."),
    ] {
        assert_has(&stdout_of(Command::new("zcat").arg("--force").arg(prefix.join(file)))?, part);
    }

    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    server.get("/sleep?n=1")?;
    let mut node = Program::node(24, &[], "client.js")?;
    let flags = [&js(&node), &jvm(&server.program), "--syscalls"];
    let tracer = Tracer::start_with(installed(prefix).args(flags))?;
    node.ask(&format!("run keptAlive {}/sleep?n=20 1 1", server.origin()))?;
    let finished = tracer.stop()?;
    assert_eq!(finished.trace.requests()[0].link.as_deref(), Some("socket"));
    for part in ["send", "TruthServlet.pause", "futex", "onReply"] {
        assert_has(&finished.stdout, part);
    }
    Ok(())
}

#[test]
fn the_tarball_unpacks_into_a_prefix_and_traces_a_request() -> Result<()> {
    let prefix = paths::scratch()?;
    let flags = ["--strip-components=1", "-xf", &package(".tar.gz")?];
    stdout_of(Command::new("tar").current_dir(&prefix).args(flags))?;
    assert_is_complete(prefix.path(), "site-functions")
}

#[test]
fn the_debian_package_installs_traces_a_request_and_leaves_nothing_when_purged() -> Result<()> {
    // A root of its own, which knows of this machine's packages, so that dependencies are checked.
    let root = paths::scratch()?;
    let database = root.path().join("var/lib/dpkg");
    fs::create_dir_all(&database)?;
    fs::copy("/var/lib/dpkg/status", database.join("status"))?;
    let dpkg = |verb, name: &str| {
        let flags = ["--force-script-chrootless", "--no-triggers", "--log=/dev/null", verb, name];
        stdout_of(Command::new("dpkg").arg("--root").arg(root.path()).args(flags))
    };
    dpkg("--install", &package(".deb")?)?;
    assert_has(&dpkg("--status", "ajaxtrace")?, "Depends: libc6 (>= ");
    assert_is_complete(&root.path().join("usr"), "vendor-completions")?;
    dpkg("--purge", "ajaxtrace")?;
    assert!(!root.path().join("usr").exists());
    Ok(())
}
