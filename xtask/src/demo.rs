//! Starts a user-name check, a page and a Node client for one servlet, and traces it as a user would.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::{self, sleep},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use testbed::{browser::Firefox, fixtures, paths, program::Program, server::Server};

use crate::shell::{self, cargo, run as run_command};

const BETWEEN_KEYS: Duration = Duration::from_millis(500);

pub fn prepare() -> Result<()> {
    // As the user, whose settings the installers may need.
    let _ = (fixtures::browser("firefox"), fixtures::usercheck(), fixtures::jars("databases"));
    let node = own_node().unwrap_or_else(|| fixtures::node(24));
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
    let script = paths::app("usercheck/client.js");
    let mut client = Program::ready(Command::new(node).arg(script).arg(server.origin()))?;

    let firefox = Firefox::showing(&server.origin())?;
    // A browser is busy for a while after it has started.
    firefox.session()?.type_into("name", "du")?;
    sleep(Duration::from_secs(5));
    trace(firefox.program.pid(), &server, || {
        let mut session = firefox.session()?;
        ["k", "e"].into_iter().try_for_each(|key| {
            sleep(BETWEEN_KEYS);
            session.type_into("name", key)
        })
    })?;
    drop(firefox);

    trace(client.pid(), &server, || client.send("tux"))
}

/// Traces while `act` runs, and then presses Ctrl-C.
fn trace(js: u32, server: &Server, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let (js, jvm) = (js.to_string(), server.program.pid().to_string());
    let arguments = ["--js-pid", &js, "--jvm-pid", &jvm, "--syscalls"];
    eprintln!("\n$ sudo ajaxtrace {}", arguments.join(" "));
    let mut command = Command::new(paths::ajaxtrace("release"));
    let mut tracer = command.args(arguments).stderr(Stdio::piped()).spawn()?;
    let stderr = BufReader::new(tracer.stderr.take().context("no stderr")?);
    let mut lines = stderr.lines().map_while(Result::ok).inspect(|line| eprintln!("{line}"));
    let acted = if lines.any(|line| line.starts_with("Tracing")) { act() } else { Ok(()) };
    let rest = thread::spawn(move || lines.count());
    sleep(BETWEEN_KEYS);
    kill_process(Pid::from_child(&tracer), Signal::INT)?;
    ensure!(tracer.wait()?.success() && rest.join().is_ok(), "ajaxtrace failed");
    acted
}
