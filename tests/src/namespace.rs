//! A PID namespace, in which `--all` finds only what a test has started, and namespaces for one
//! thread's programs.

use std::{io, panic, path::PathBuf, process::Command, thread};

use anyhow::{Result, ensure};

use crate::{install, paths, program::Program};

/// Everything in it ends when it is dropped. It has its own `/tmp`, where a JVM names files by its
/// pid, which another namespace gives out too.
pub struct Namespace {
    _owner: Program,
    first_process: u32,
}

impl Namespace {
    /// The options are those of `unshare`.
    pub fn new(more_options: &[&str]) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--mount-proc", "--fork", "--kill-child"]).args(more_options);
        unshare.args(["sh", "-ec", r#""$@"; echo ready; exec cat"#, "sh"]);
        let owner = Program::ready(unshare.args(mounting_own_tmp()))?;
        Ok(Self { first_process: owner.only_child()?, _owner: owner })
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

/// The words of a command that hides `/tmp` from its mount namespace.
fn mounting_own_tmp() -> [PathBuf; 4] {
    [paths::root().join("scripts/own-tmp.sh"), paths::root(), paths::target(), paths::tools()]
}

/// Runs `work` on a thread that has a new namespace of this kind. So have the programs that it starts.
fn apart<T: Send>(kind: libc::c_int, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let apart = || {
        // SAFETY: it takes no pointer, and changes only this thread's network or mounts.
        let result = unsafe { libc::unshare(kind) };
        ensure!(result == 0, "no namespace: {}", io::Error::last_os_error());
        work()
    };
    thread::scope(|scope| scope.spawn(apart).join().unwrap_or_else(|it| panic::resume_unwind(it)))
}

/// Runs `work` with only a loopback for a network. It cannot install a fixture.
pub fn offline<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    install::packages(&["iproute2"])?;
    apart(libc::CLONE_NEWNET, || {
        install::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        work()
    })
}

/// Runs `work` with a `/tmp` that holds only what its own programs put there.
pub fn with_own_tmp<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    apart(libc::CLONE_NEWNS, || {
        install::run(Command::new("mount").args(["--make-rprivate", "/"]))?;
        install::run(Command::new("env").args(mounting_own_tmp()))?;
        work()
    })
}

/// The names of the files and folders in `/tmp` that ajaxtrace makes for an attach.
pub fn attach_files() -> Vec<String> {
    let entries = std::fs::read_dir("/tmp").expect("there is a /tmp").flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    names.filter(|name| name.starts_with(".ajaxtrace") || name.starts_with(".attach_pid")).collect()
}
