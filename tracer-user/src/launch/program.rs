//! The command that a capture launches, from its start to its exit status.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tracer_core::model::event::Pid;

/// A terminal sends its own to the command too.
const FORWARDED: [i32; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

pub struct Program {
    command: Command,
    on_start: Box<dyn Fn(Pid)>,
    /// With when it was started.
    child: Option<(Child, Instant)>,
}

impl Program {
    pub fn new(command: Command, on_start: impl Fn(Pid) + 'static) -> Self {
        Self { command, on_start: Box::new(on_start), child: None }
    }

    pub fn name(&self) -> String {
        self.command.get_program().to_string_lossy().into_owned()
    }

    pub fn pid(&self) -> Option<Pid> {
        self.child.as_ref().map(|(child, _)| Pid(child.id()))
    }

    /// Starts it, unless that has been done. Returns how long ago that was.
    pub fn start(&mut self) -> Result<Duration> {
        if let Some((_, since)) = &self.child {
            return Ok(since.elapsed());
        }
        let (child, _) = self.child.insert((spawn(&mut self.command)?, Instant::now()));
        (self.on_start)(Pid(child.id()));
        Ok(Duration::ZERO)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.as_mut().is_some_and(|(child, _)| !matches!(child.try_wait(), Ok(None)))
    }

    /// Returns its exit status as a shell gives it, or 0 if it was never started.
    pub fn wait(self) -> Result<u8> {
        let Some((mut child, _)) = self.child else { return Ok(0) };
        let status = child.wait()?;
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)
    }
}

/// Starts a command, and passes on the signals that are sent to us.
fn spawn(command: &mut Command) -> Result<Child> {
    let child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let pid = rustix::process::Pid::from_child(&child);
    let handle = Arc::new(rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())?);
    for number in FORWARDED {
        let (handle, signal) = (
            handle.clone(),
            rustix::process::Signal::from_named_raw(number).context("no such signal")?,
        );
        let forward = move |about: &libc::siginfo_t| {
            // SAFETY: a signal that a process sent has a pid.
            if about.si_code == libc::SI_USER && unsafe { about.si_pid() } != pid.as_raw_pid() {
                let _ = rustix::process::pidfd_send_signal(&*handle, signal);
            }
        };
        // SAFETY: the handler makes one syscall.
        unsafe { signal_hook_registry::register_sigaction(number, forward) }?;
    }
    Ok(child)
}
