//! Starts a sign-up page with a planted problem, and a Node client, and traces them as a user would.

use std::{
    fs,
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

const CLICKS: usize = 4;
const PAUSE: Duration = Duration::from_millis(500);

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

    let firefox = Firefox::showing(&format!("{}/suggest.html", server.origin()))?;
    let click = || {
        let mut session = firefox.session()?;
        (0..CLICKS).try_for_each(|_| session.click("suggest").map(|()| sleep(PAUSE)))
    };
    // Both programs are slow for a while after they have started.
    (0..3).try_for_each(|_| click())?;
    let folder = paths::built("demo");
    fs::create_dir_all(&folder)?;
    let targets = |js: u32| format!("--js-pid {js} --jvm-pid {}", server.program.pid());
    trace(&format!("record {} -o t.ajt", targets(firefox.program.pid())), &folder, click)?;
    drop(firefox);

    let why = shell::output(ajaxtrace("why t.ajt", &folder).stderr(Stdio::null()))?;
    println!("{why}");
    let next = why.lines().find_map(|line| line.split_once("See: ajaxtrace "));
    ensure!(
        ajaxtrace(next.context("nothing was found")?.1, &folder).status()?.success(),
        "ajaxtrace failed"
    );

    trace(&format!("{} --syscalls", targets(client.pid())), &folder, || client.send("tux"))
}

/// Prints the command too.
fn ajaxtrace(words: &str, folder: &Path) -> Command {
    eprintln!("\n$ {}ajaxtrace {words}", if words.contains("-pid") { "sudo " } else { "" });
    let mut command = Command::new(paths::ajaxtrace("release"));
    command.args(words.split(' ')).current_dir(folder);
    command
}

/// Traces while `act` runs, and then presses Ctrl-C.
fn trace(words: &str, folder: &Path, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut tracer = ajaxtrace(words, folder).stderr(Stdio::piped()).spawn()?;
    let stderr = BufReader::new(tracer.stderr.take().context("no stderr")?);
    let mut lines = stderr.lines().map_while(Result::ok).inspect(|line| eprintln!("{line}"));
    let acted = if lines.any(|line| line.starts_with("Tracing")) { act() } else { Ok(()) };
    let rest = thread::spawn(move || lines.count());
    sleep(PAUSE);
    kill_process(Pid::from_child(&tracer), Signal::INT)?;
    ensure!(tracer.wait()?.success() && rest.join().is_ok(), "ajaxtrace failed");
    acted
}
