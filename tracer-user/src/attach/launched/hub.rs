//! Answers the threads of launched programs, each on a thread of ours. `launch/session.js` asks.
//!
//! A message is its length, a line of JSON, and then any source, which is thus spared escaping.

use std::{
    collections::{HashMap, HashSet},
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering},
        mpsc::{Sender, channel},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use tracer_common::protocol::control::{Command, Message, Settings};
use tracer_core::model::{SkipCode, Skipped, event::Pid};

use super::{Caller, Report, Waiting};
use crate::{
    attach::{
        Runtime,
        agent::Selection,
        listeners::Listeners,
        scripts::{Scripts, left_out_of},
    },
    process::Process,
    rewrite::{Place, Rewriter, Script, bundled, map_file, parts::Whole, probes::Options},
};

/// A message may hold a script's whole source.
const MAX_MESSAGE: usize = 256 << 20;

/// The processes whose agents have called, until the watch has seen them end.
#[derive(Default)]
pub struct Heard(Mutex<HashSet<Pid>>);

impl Heard {
    pub fn pids(&self) -> MutexGuard<'_, HashSet<Pid>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, pid: Pid) {
        self.pids().insert(pid);
    }
}

pub struct Hub {
    rewriter: Arc<Rewriter>,
    settings: Settings,
    listeners: Arc<Listeners>,
    waiting: Sender<Caller>,
    /// The way to each process's session, for its workers.
    sessions: Mutex<HashMap<Pid, Sender<Report>>>,
    last_track: AtomicU32,
    /// Of the whole command, since a pattern need match in only one of its processes.
    scripts: Arc<Mutex<Scripts>>,
    heard: Arc<Heard>,
}

fn receive(socket: &mut UnixStream) -> Result<(Message, String)> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    ensure!(length <= MAX_MESSAGE, "the message is too long");
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes)?;
    let mut text = String::from_utf8(bytes)?;
    let line: String = text.drain(..=text.find('\n').context("there is no line")?).collect();
    Ok((serde_json::from_str(&line)?, text))
}

/// If nobody waits for it any more, there may still be a message that says so.
fn answer(socket: &mut UnixStream, answer: impl Serialize, source: &str) {
    let line = serde_json::to_string(&answer).unwrap_or_default() + "\n";
    let length = ((line.len() + source.len()) as u32).to_le_bytes();
    let _ = socket.write_all(&[&length, line.as_bytes(), source.as_bytes()].concat());
}

impl Hub {
    pub fn new(
        rewriter: Rewriter,
        settings: Settings,
        listeners: Arc<Listeners>,
        waiting: Sender<Caller>,
        scripts: Arc<Mutex<Scripts>>,
        heard: Arc<Heard>,
    ) -> Self {
        let (sessions, last_track) = Default::default();
        Self {
            rewriter: Arc::new(rewriter),
            settings,
            listeners,
            waiting,
            sessions,
            last_track,
            scripts,
            heard,
        }
    }

    /// Only the user that this thread acts as is answered.
    pub fn serve(self, listener: &UnixListener) {
        thread::scope(|scope| {
            scope.spawn(|| self.rewriter.tidy_cache());
            for socket in listener.incoming().map_while(Result::ok) {
                let peer = rustix::net::sockopt::socket_peercred(&socket);
                if let Some(peer) = peer.ok().filter(|peer| peer.uid == rustix::process::geteuid())
                {
                    let (hub, pid) = (&self, Pid(peer.pid.as_raw_pid() as u32));
                    scope.spawn(move || hub.converse(socket, pid));
                }
            }
        });
    }

    fn session_of(&self, pid: Pid) -> Result<Sender<Report>> {
        self.sessions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&pid)
            .cloned()
            .context("it is not traced")
    }

    /// Returns once the process's probe is attached.
    fn announce(&self, pid: Pid, runtime: &str, version: String) -> Result<()> {
        let runtime = [Runtime::Bun, Runtime::Deno]
            .into_iter()
            .find(|it| it.name() == runtime)
            .unwrap_or(Runtime::Node);
        let ((reporter, reports), (attached, wait)) = (channel(), channel());
        reporter.send(Report::Message(Message::Ready { version, survey: None }))?;
        let rewriter = self.rewriter.clone();
        self.waiting
            .send(Caller::Script(Waiting { pid, runtime, rewriter, reports, attached }))
            .ok()
            .context("tracing is over")?;
        wait.recv()?;
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner).insert(pid, reporter);
        Ok(())
    }

    /// Any error ends the conversation, and the program goes on untraced.
    fn converse(&self, mut socket: UnixStream, pid: Pid) -> Result<()> {
        let (first, _) = receive(&mut socket)?;
        if let Message::Browser { pid: browser } = first {
            let browser = Process::open(Pid(browser))?;
            ensure!(browser.parent() == Some(pid), "it is not that program's browser");
            self.heard.add(browser.pid);
            return self
                .waiting
                .send(Caller::Browser(browser.pid, socket))
                .ok()
                .context("tracing is over");
        }
        let is_main = matches!(first, Message::Hello { is_main: true, .. });
        let mut is_recording = true;
        self.heard.add(pid);
        if let Message::Hello { runtime, version, is_main: true } = first {
            self.announce(pid, &runtime, version)?;
        }
        let session = self.session_of(pid)?;
        let track = self.last_track.fetch_add(1, Ordering::Relaxed) + 1;
        session.send(Report::Joined { track, socket: socket.try_clone()? })?;
        let mut serve = || -> Result<()> {
            let settings = Settings { track, ..self.settings.clone() };
            answer(&mut socket, Command::Start { settings }, "");
            loop {
                let (message, source) = receive(&mut socket)?;
                is_recording &= !matches!(message, Message::Stopped { .. } | Message::GaveUp);
                self.obey(message, &source, &mut socket, &session)?;
            }
        };
        let _ = serve();
        if is_main {
            self.sessions.lock().unwrap_or_else(PoisonError::into_inner).remove(&pid);
        }
        if is_recording {
            session.send(Report::Message(Message::CutOff { track }))?;
        }
        Ok(session.send(Report::Left { track })?)
    }

    fn obey(
        &self,
        message: Message,
        source: &str,
        socket: &mut UnixStream,
        session: &Sender<Report>,
    ) -> Result<()> {
        match message {
            Message::Rewrite { file, options } => {
                let options = Options { counts_objects: self.settings.objects, ..options };
                let script = Script {
                    file: &file,
                    text: source,
                    options,
                    place: Place::default(),
                    whole: match options.goal.is_evaluated() {
                        true => Whole { is_wanted: true, with_libraries: true },
                        false => self.rewriter.choice.of_server(&file),
                    },
                    map_url: None,
                };
                let rewritten = self.rewriter.rewrite(&script, map_file::read);
                let is_rewritten = rewritten.code.is_some();
                answer(
                    socket,
                    json!({ "firstId": rewritten.first_id }),
                    &rewritten.code.unwrap_or_default(),
                );
                let libraries =
                    Some(rewritten.hidden).filter(|it| script.whole.is_wanted && !it.is_empty());
                let libraries = libraries.map(|it| left_out_of(&file, "the libraries", it));
                let skipped = rewritten.skipped.into_iter().chain(libraries);
                for skipped in skipped.chain(bundled::unfollowed(&file, source)) {
                    session.send(Report::Message(Message::Skipped(skipped)))?;
                }
                if is_rewritten && !options.goal.is_evaluated() {
                    let scripts = Message::Scripts { selected: vec![file], hidden: Vec::new() };
                    let mut all = self.scripts.lock().unwrap_or_else(PoisonError::into_inner);
                    all.hear(&scripts);
                    rewritten.included.iter().for_each(|source| all.add(source, true));
                    session.send(Report::Message(scripts))?;
                }
            }
            Message::Listens { origin } => answer(socket, self.listeners.has(&origin), ""),
            Message::Scripts { .. } => {
                self.scripts.lock().unwrap_or_else(PoisonError::into_inner).hear(&message)
            }
            Message::GaveUp => {
                let reason = "ajaxtrace was stopped or slow, and the program went on without it";
                let skipped =
                    Skipped::new(SkipCode::FellBehind, "the rest of a launched program", reason);
                session.send(Report::Message(Message::Skipped(skipped)))?
            }
            _ => session.send(Report::Message(message))?,
        }
        Ok(())
    }
}
