//! Starts a user-name check, a Node client and a servlet, and traces it as a user would.

use std::{
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use anyhow::Result;
use testbed::{paths, program::Program, server::Server};

use crate::{
    apps,
    shell::{self, cargo, run as run_command},
    tools,
};

pub fn prepare() -> Result<()> {
    tools::packages(apps::PACKAGES)?;
    apps::usercheck()?;
    let node = own_node().map_or_else(|| tools::node(24), Ok)?;
    run_command(cargo().args(["build", "--release"]))?;
    run_command(shell::xtask_as_root()?.arg("run-demo").arg(node))
}

/// The user's Node, if it is an official build of a version that can be attached to.
fn own_node() -> Option<PathBuf> {
    let node = shell::on_path("node")?;
    let test = "const major = parseInt(process.versions.node);
        major >= 20 && major <= 26 && !process.config.variables.node_shared";
    (shell::output(Command::new(&node).args(["--print", test])).ok()? == "true").then_some(node)
}

pub fn run(node: &Path) -> Result<()> {
    let server = Server::usercheck()?;
    let mut client = Program::start(
        Command::new(node).arg(paths::app("usercheck/validate.js")).arg(server.origin()),
    )?;
    client.expect("ready")?;
    sleep(Duration::from_millis(200));

    let (js, jvm) = (client.pid().to_string(), server.program.pid().to_string());
    let arguments = ["--js-pid", &js, "--jvm-pid", &jvm, "--syscalls", "--duration", "2s"];
    eprintln!("\n$ sudo ajaxtrace {}", arguments.join(" "));
    run_command(Command::new(paths::ajaxtrace("release")).args(arguments))
}
