//! `ajaxtrace -- COMMAND`: runs it as the calling user, and hears from each runtime that it starts.

pub mod browser;
mod causes;
mod command;
mod install;
mod program;
mod untraced;

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    sync::{Arc, Mutex, mpsc},
    thread,
};

use anyhow::Result;
use command::Agents;
pub use command::find;
pub use program::Program;
use tracer_core::{
    model::{Skipped, text::printable},
    view::warnings,
};
use untraced::Watch;

use crate::{
    attach::{
        Candidate, Runtime,
        chromium::Blink,
        jvm,
        launched::{Caller, Heard, Hub},
        lease::random_name,
        listeners::Listeners,
        scripts::{self, Scripts},
    },
    messages::warn,
    process::Process,
    rewrite::{Rewriter, choice::Choice},
    settings::Capture,
    user::User,
};

/// A process that waits, before any of its own code, to be attached to.
pub struct Arrival {
    pub process: Process,
    pub runtime: Runtime,
    pub candidate: Box<dyn Candidate>,
}

pub struct Launcher {
    pub program: Program,
    arrivals: mpsc::Receiver<Caller>,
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

impl Launcher {
    /// Does everything but start it.
    pub fn prepare(options: &Capture, listeners: Arc<Listeners>) -> Result<Self> {
        let (lease, jvm_lease, user) = (random_name()?, random_name()?, User::behind_sudo());
        let (socket, jvms) = (listen(&lease)?, listen(&jvm_lease)?);
        jvms.set_nonblocking(true)?;
        let (waiting, arrivals) = mpsc::channel();
        let (installed, folder) = mpsc::channel();
        let (settings, as_user) = (scripts::settings(options), user.clone());
        let scripts = Arc::new(Mutex::new(Scripts::new(&options.js_include.globs, "")));
        let heard = Arc::<Heard>::default();
        let (shared, hearing) = (scripts.clone(), heard.clone());
        // This thread, and those that it starts, touch only what the user could.
        thread::spawn(move || {
            let install = || {
                as_user.iter().try_for_each(User::act_as)?;
                let cache = install::cache_folder(as_user.as_ref())?;
                let agents = install::agents_in(&cache)?;
                Ok((agents, Rewriter::new(Choice::new(&settings), Some(&cache.join("rewritten")))))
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
        let watch = Arc::new(Mutex::new(Watch::new(agents, heard, options.all)));
        let watching = watch.clone();
        Ok(Self {
            program: Program::new(command, move |pid| Watch::start(&watching, pid)),
            arrivals,
            scripts,
            jvms,
            watch,
            has_heard_from_any: false,
            has_named_any: false,
        })
    }

    /// One that has exited already is passed over.
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        let arrival = match self.arrivals.try_recv() {
            Ok(Caller::Browser(pid, pipe)) => {
                let candidate = Box::new(Blink::Relayed(pipe));
                Arrival { process: Process::open(pid).ok()?, runtime: Runtime::Chromium, candidate }
            }
            Ok(Caller::Script(waiting)) => {
                let (process, runtime) = (Process::open(waiting.pid).ok()?, waiting.runtime);
                Arrival { process, runtime, candidate: Box::new(waiting) }
            }
            Err(_) => {
                let (socket, _) = self.jvms.accept().ok()?;
                let process = Process::open(self.program.pid()?).ok()?;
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
                printable(&self.program.name())
            ));
        }
    }

    /// Closes the sockets, so that an agent that calls from now on is turned away at once.
    pub fn into_program(self) -> Program {
        self.program
    }
}
