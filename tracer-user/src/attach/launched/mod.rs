//! A Node, Bun or Deno that runs rewritten code, through the agent in `tracer-agents/js/launch`.

mod hub;

use std::{
    collections::HashMap,
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        mpsc::{Receiver, Sender},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use hub::{Heard, Hub};
use tracer_common::protocol::control::{Command, Message};
use tracer_core::model::event::Pid;
use tracer_decode::{Agent, Emitter};

use super::{
    Candidate, Runtime, Session, Setup,
    agent::{self, Profile, Received, Transport},
    scripts::{self, Scripts},
};
use crate::{
    binary::elf::Elf,
    kernel::{Kernel, Probes, usdt},
    process::Process,
    rewrite::Rewriter,
};

pub const ADDON_NAME: &str = "ajaxtrace.node";

/// A thread that is idle has sent everything, and hears of a stop only when it next runs.
const STOP_TIMEOUT: Duration = Duration::from_millis(200);
/// A process that has exited has closed its sockets, and the hub is about to say so.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// For one that lives on.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(20);

/// What the hub passes on to a process's session.
enum Report {
    Joined { track: u32, socket: UnixStream },
    Left { track: u32 },
    Message(Message),
}

pub enum Caller {
    Script(Waiting),
    /// A Chromium that a launched program drives, with the way to it through that program.
    Browser(Pid, UnixStream),
}

/// A process whose main thread has said hello.
pub struct Waiting {
    pub pid: Pid,
    pub runtime: Runtime,
    rewriter: Arc<Rewriter>,
    reports: Receiver<Report>,
    attached: Sender<()>,
}

/// Each thread has a lease of its own, which the hub reads.
struct Launched {
    _probes: Probes,
    process: Process,
    reports: Receiver<Report>,
    /// By track. `None` until the first has joined.
    sockets: Option<HashMap<u32, UnixStream>>,
    stopped: Option<Instant>,
    wait_until: Option<Instant>,
}

impl Candidate for Waiting {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let addon =
            process.mapped_files()?.into_iter().find(|file| file.name.ends_with(ADDON_NAME));
        let addon = addon.context("it has not loaded the agent")?.path;
        let sites = usdt::batch_sites(&Elf::open(&addon)?)?;
        let _probes = setup.kernel.attach(&addon, &sites, process.pid, setup.slot)?;
        let _ = self.attached.send(());
        let profile = Profile {
            agent: Agent::Rewritten,
            probes: "rewritten",
            settings: scripts::settings(setup.options),
            // The hub checks the patterns, since each need match in only one process.
            selection: Box::<Scripts>::default(),
            rewriter: Some(self.rewriter),
            then: None,
        };
        let transport = Launched {
            _probes,
            process: process.try_clone()?,
            reports: self.reports,
            sockets: None,
            stopped: None,
            wait_until: None,
        };
        Ok(agent::session(transport, profile, process, &setup))
    }
}

impl Launched {
    fn has_left(&self) -> bool {
        self.sockets.as_ref().is_some_and(HashMap::is_empty)
    }
}

impl Transport for Launched {
    /// The hub starts each thread as it comes.
    fn send(&mut self, command: Command) {
        if let Command::Stop = command {
            self.stopped = Some(Instant::now());
            self.sockets.iter().flatten().for_each(|(_, it)| drop(it.shutdown(Shutdown::Write)));
        }
    }

    fn receive(&mut self, _: &mut Kernel, _: &mut Emitter) -> Result<Option<Received>> {
        let message = loop {
            let until = self.wait_until.filter(|_| !self.has_left());
            let timeout = until.map(|it| it.saturating_duration_since(Instant::now()));
            match self.reports.recv_timeout(timeout.unwrap_or_default()) {
                Ok(Report::Joined { track, socket }) => {
                    _ = self.sockets.get_or_insert_default().insert(track, socket)
                }
                Ok(Report::Left { track }) => {
                    self.sockets.get_or_insert_default().remove(&track);
                    break Message::Gone { track, has_exited: true };
                }
                // We have hung up on it, and it goes on.
                Ok(Report::Message(Message::CutOff { .. }))
                    if self.stopped.is_some() && !self.process.has_exited() => {}
                Ok(Report::Message(message)) => break message,
                Err(_) => return Ok(None),
            }
        };
        Ok(Some(Received::Message(message)))
    }

    fn is_closed(&self) -> bool {
        self.has_left() || self.stopped.is_some_and(|since| since.elapsed() > STOP_TIMEOUT)
    }

    fn close(&mut self, _: &mut Emitter) {
        let timeout = if self.process.has_exited() { EXIT_TIMEOUT } else { CLOSE_TIMEOUT };
        self.wait_until = Some(Instant::now() + timeout);
    }
}
