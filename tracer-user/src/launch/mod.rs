//! `ajaxtrace -- COMMAND`: runs it as the calling user, and hears from each runtime that it starts.

pub mod browser;
mod causes;
mod command;
mod install;
mod untraced;

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::{
            net::{SocketAddr, UnixListener},
            process::ExitStatusExt,
        },
    },
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use command::Agents;
pub use command::find;
use tracer_core::{
    model::{Skipped, event::Pid, text::printable},
    view::warnings,
};
use untraced::Watch;

use crate::{
    attach::{
        Candidate, Runtime, jvm,
        launched::{self, Heard, Hub},
        lease::random_name,
        listeners::Listeners,
        scripts::{self, Scripts},
    },
    messages::warn,
    process::Process,
    rewrite::Rewriter,
    settings::Capture,
    user::User,
};

/// A terminal sends its own to the command too.
const FORWARDED: [i32; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

/// A process that waits, before any of its own code, to be attached to.
pub struct Arrival {
    pub process: Process,
    pub runtime: Runtime,
    pub candidate: Box<dyn Candidate>,
}

pub struct Launcher {
    command: Command,
    child: Option<Child>,
    started: Option<Instant>,
    arrivals: mpsc::Receiver<launched::Waiting>,
    jvms: UnixListener,
    scripts: Arc<Mutex<Scripts>>,
    watch: Arc<Mutex<Watch>>,
    has_heard_from_any: bool,
    has_named_any: bool,
}

/// The socket has no file to leave behind. Anyone can connect to it, so peers are checked.
fn listen(name: &str) -> Result<UnixListener> {
    Ok(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?)
}

/// Starts a command, and passes on the signals that are sent to us.
pub fn spawn(command: &mut Command) -> Result<Child> {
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

pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
}

impl Launcher {
    /// Does everything but start it.
    pub fn prepare(options: &Capture, listeners: Arc<Listeners>) -> Result<Self> {
        let (lease, jvm_lease, user) = (random_name()?, random_name()?, User::behind_sudo());
        let (socket, jvms) = (listen(&lease)?, listen(&jvm_lease)?);
        jvms.set_nonblocking(true)?;
        let (waiting, arrivals) = mpsc::channel();
        let (installed, folder) = mpsc::channel();
        let (settings, as_user) = (scripts::settings(options), user.clone());
        let scripts = Arc::new(Mutex::new(Scripts::new(&options.js_include, "")));
        let heard = Arc::<Heard>::default();
        let (shared, hearing) = (scripts.clone(), heard.clone());
        // This thread, and those that it starts, touch only what the user could.
        thread::spawn(move || {
            let install = || {
                as_user.iter().try_for_each(User::act_as)?;
                let cache = install::cache_folder(as_user.as_ref())?;
                Ok((install::agents_in(&cache)?, Rewriter::cached_in(&cache.join("rewritten"))))
            };
            match install() {
                Ok((agents, rewriter)) => {
                    let _ = installed.send(Ok(agents));
                    Hub::new(rewriter, settings, listeners, waiting, shared, hearing)
                        .serve(&socket);
                }
                Err(error) => drop(installed.send(Err::<_, anyhow::Error>(error))),
            }
        });
        let folder = folder.recv()??;
        let uid = user.as_ref().map_or_else(rustix::process::geteuid, |user| user.uid);
        let agents = Agents { entry: install::entry_for(&folder), folder, user: uid.as_raw() };
        let mut command = command::traced(options, &agents, &lease, &jvm_lease)?;
        user.into_iter().for_each(|user| user.will_run(&mut command));
        Ok(Self {
            command,
            child: None,
            started: None,
            arrivals,
            scripts,
            jvms,
            watch: Arc::new(Mutex::new(Watch::new(agents, heard, options.all))),
            has_heard_from_any: false,
            has_named_any: false,
        })
    }

    pub fn name(&self) -> String {
        self.command.get_program().to_string_lossy().into_owned()
    }

    /// Starts it, unless that has been done. Returns how long ago that was.
    pub fn start(&mut self) -> Result<Duration> {
        if let Some(since) = self.started {
            return Ok(since.elapsed());
        }
        self.started = Some(Instant::now());
        let child = self.child.insert(spawn(&mut self.command)?);
        Watch::start(&self.watch, Pid(child.id()));
        Ok(Duration::ZERO)
    }

    /// One that has exited already is passed over.
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        let arrival = match self.arrivals.try_recv() {
            Ok(waiting) => {
                let (process, runtime) = (Process::open(waiting.pid).ok()?, waiting.runtime);
                Arrival { process, runtime, candidate: Box::new(waiting) }
            }
            Err(_) => {
                let (socket, _) = self.jvms.accept().ok()?;
                let process = Process::open(Pid(self.child.as_ref()?.id())).ok()?;
                let candidate = Box::new(jvm::Starting::new(socket, &process)?);
                Arrival { process, runtime: Runtime::Jvm, candidate }
            }
        };
        self.has_heard_from_any = true;
        Some(arrival)
    }

    /// The runtimes beneath the command that have been found untraced since the last time.
    pub fn untraced(&mut self, is_last: bool) -> Vec<Skipped> {
        let found = self.watch.lock().map(|mut watch| watch.take(is_last)).unwrap_or_default();
        self.has_named_any |= !found.is_empty();
        found
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)))
    }

    pub fn warn_of_silence(&self) {
        let Ok(scripts) = self.scripts.lock() else { return };
        if self.has_heard_from_any {
            scripts.unmatched().iter().map(warnings::skipped).for_each(warn);
            if let Some(skipped) = scripts.all_hidden() {
                warn(warnings::skipped(&skipped));
            }
        } else if !self.has_named_any {
            warn(format_args!(
                "{} started no Node or Bun that loaded the agent\n  \
                 help: give deno and java as the command itself, and let NODE_OPTIONS reach Node",
                printable(&self.name())
            ));
        }
    }

    /// Its exit status, as a shell gives it. `None` if it was never started.
    pub fn wait(self) -> Result<Option<u8>> {
        // Whoever calls from now on is turned away at once.
        let Self { child, arrivals, jvms, .. } = self;
        drop((arrivals, jvms));
        let status = child.map(|mut child| child.wait()).transpose()?;
        Ok(status.map(shell_status))
    }
}
