//! A PID namespace, in which `--all` finds only what a test has started, and a network namespace.

use std::{io, panic, process::Command, thread};

use anyhow::{Result, ensure};

use crate::{install, program::Program};

/// Everything in it ends when it is dropped.
pub struct Namespace {
    _keeper: Program,
    first_process: u32,
}

impl Namespace {
    /// The options are those of `unshare`.
    pub fn new(more_options: &[&str]) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--mount-proc", "--fork", "--kill-child"]).args(more_options);
        let keeper = Program::ready(unshare.args(["sh", "-c", "echo ready; exec cat"]))?;
        Ok(Self { first_process: keeper.only_child()?, _keeper: keeper })
    }

    /// The program itself is the only child of this command.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let script = r#"exec nsenter --all --target "$0" env --chdir="$PWD" "$@""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, &self.first_process.to_string()]).arg(program);
        shell
    }
}

/// The pid that a program of [`Namespace::command`] has in there.
pub fn inner_pid(program: &Program) -> Result<u32> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", program.only_child()?))?;
    let pids = status.lines().find(|line| line.starts_with("NSpid")).unwrap_or_default();
    Ok(pids.rsplit('\t').next().unwrap_or_default().parse()?)
}

/// Runs `work` on a thread that has a network of its own, with only a loopback. So have the
/// programs that it starts.
pub fn offline<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let apart = || {
        // SAFETY: it takes no pointer, and changes only this thread's network.
        let result = unsafe { libc::unshare(libc::CLONE_NEWNET) };
        ensure!(result == 0, "no network namespace: {}", io::Error::last_os_error());
        install::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        work()
    };
    thread::scope(|scope| scope.spawn(apart).join().unwrap_or_else(|it| panic::resume_unwind(it)))
}
