//! Copies of ajaxtrace that finish tidying up if it is killed in the middle of an attach.

use std::{
    ffi::OsStr,
    fs,
    io::{self, BufRead, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use tracer_core::model::event::Pid;

use crate::process::Process;

/// Lets the target finish with the files: without its trigger, a JVM would dump its threads.
const SWEEP_DELAY: Duration = Duration::from_secs(1);

/// Starts a hidden command about a target.
pub fn spawn(command: &str, process: &Process, more: &[String]) -> Result<Child> {
    spawn_with(command, &[&[process.pid.to_string()], more].concat())
}

/// Starts a hidden command. Its stdin closes when ajaxtrace ends, however it does.
pub fn spawn_with(command: &str, arguments: &[String]) -> Result<Child> {
    let helper = Command::new("/proc/self/exe")
        .arg0("ajaxtrace")
        .arg(command)
        .args(arguments)
        // Out of reach of the terminal's Ctrl-C.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    helper.with_context(|| format!("cannot start ajaxtrace {command}"))
}

/// Files in a target's file system that must not outlive the attach.
pub struct TempFiles<'a> {
    process: &'a Process,
    paths: Vec<PathBuf>,
    sweeper: Child,
}

impl<'a> TempFiles<'a> {
    pub fn new(process: &'a Process) -> Result<Self> {
        Ok(Self { process, paths: Vec::new(), sweeper: spawn("sweeper", process, &[])? })
    }

    /// Before the file or folder is made.
    pub fn expect(&mut self, path: &Path) -> io::Result<()> {
        self.paths.push(path.to_owned());
        let mut pipe = self.sweeper.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        pipe.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())
    }
}

impl Drop for TempFiles<'_> {
    fn drop(&mut self) {
        remove(Some(self.process), &self.paths);
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}

/// The sweeper's whole life. It gets past its reading only if ajaxtrace was killed.
pub fn sweep(target: Pid) {
    // The target may have died with ajaxtrace, before this process got to run.
    let process = Process::open(target).ok();
    let paths = io::stdin().lock().split(0).map_while(Result::ok);
    let paths: Vec<PathBuf> = paths.map(|path| OsStr::from_bytes(&path).into()).collect();
    std::thread::sleep(SWEEP_DELAY);
    remove(process.as_ref(), &paths);
}

fn remove(process: Option<&Process>, paths: &[PathBuf]) {
    let remove_all = || {
        for path in paths {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
        Ok(())
    };
    // If it has exited, they are either in our own file system or gone with its own.
    if process.is_none_or(|it| it.as_its_user(remove_all).is_err() && it.has_exited()) {
        let _ = remove_all();
    }
}
