//! Answers the threads of launched programs, each on a thread of ours. `launch/session.js` asks.

use std::{
    collections::HashMap,
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering},
        mpsc::{Sender, channel},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracer_core::{event::Pid, time::Nanos};

use super::{Report, Waiting};
use crate::{
    cli::{Capture, Mute},
    js::{Place, Rewriter, Script, rewrite::Options, source_map},
    launch::Heard,
    runtime::{
        Runtime,
        rewritten::Listeners,
        scripts::{Scripts, matching},
    },
};

/// A message may hold a script's whole source.
const MAX_MESSAGE: usize = 256 << 20;

#[derive(Clone, Serialize)]
pub struct Settings {
    track: u32,
    include: Vec<String>,
    exclude: Vec<String>,
    propagate: Vec<String>,
    mute: bool,
    syscalls: bool,
    objects: bool,
}

impl Settings {
    pub fn new(options: &Capture) -> Self {
        Self {
            track: 0,
            include: options.js_include.clone(),
            exclude: options.js_exclude.clone(),
            propagate: options.propagate.clone(),
            mute: options.mute == Mute::Auto,
            syscalls: options.watches_threads(),
            objects: options.objects,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    Hello {
        runtime: String,
        version: String,
        is_main: bool,
        probe_cost_ns: Nanos,
    },
    /// It has stopped waiting for an answer, and goes on untraced.
    GaveUp,
    Rewrite {
        file: String,
        #[serde(flatten)]
        options: Options,
    },
    Listens {
        origin: String,
    },
    Objects {
        changes: Vec<(u32, u64, u64)>,
    },
    ProbeCost {
        nanos: Nanos,
    },
    Skipped {
        name: String,
        reason: String,
    },
    /// It has sent its last calls, and names the scripts that were not selected.
    Leaving {
        left_out: Vec<String>,
    },
}

pub struct Hub {
    rewriter: Arc<Rewriter>,
    settings: Settings,
    listeners: Arc<Listeners>,
    waiting: Sender<Waiting>,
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
        waiting: Sender<Waiting>,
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

    fn note_script(&self, path: String, is_selected: bool) {
        let matched = matching(&self.settings.include, &path);
        self.scripts.lock().unwrap_or_else(PoisonError::into_inner).add(
            path,
            is_selected,
            &matched,
        );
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
    fn announce(&self, pid: Pid, runtime: &str, version: String, probe_cost: Nanos) -> Result<()> {
        let runtime = [Runtime::Bun, Runtime::Deno]
            .into_iter()
            .find(|it| it.name() == runtime)
            .unwrap_or(Runtime::Node);
        let ((reporter, reports), (attached, wait)) = (channel(), channel());
        let rewriter = self.rewriter.clone();
        self.waiting
            .send(Waiting { pid, runtime, version, probe_cost, rewriter, reports, attached })
            .ok()
            .context("tracing is over")?;
        wait.recv()?;
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner).insert(pid, reporter);
        Ok(())
    }

    /// Any error ends the conversation, and the program goes on untraced.
    fn converse(&self, mut socket: UnixStream, pid: Pid) -> Result<()> {
        let (first, _) = receive(&mut socket)?;
        let is_main = matches!(first, Message::Hello { is_main: true, .. });
        let mut is_recording = true;
        self.heard.add(pid);
        if let Message::Hello { runtime, version, is_main: true, probe_cost_ns } = first {
            self.announce(pid, &runtime, version, probe_cost_ns)?;
        }
        let session = self.session_of(pid)?;
        let track = self.last_track.fetch_add(1, Ordering::Relaxed) + 1;
        session.send(Report::Joined { track, socket: socket.try_clone()? })?;
        let mut serve = || -> Result<()> {
            answer(&mut socket, Settings { track, ..self.settings.clone() }, "");
            loop {
                let (message, source) = receive(&mut socket)?;
                is_recording &= !matches!(message, Message::Leaving { .. } | Message::GaveUp);
                self.obey(message, &source, &mut socket, &session)?;
            }
        };
        let _ = serve();
        if is_main {
            self.sessions.lock().unwrap_or_else(PoisonError::into_inner).remove(&pid);
        }
        Ok(session.send(Report::Left { track, was_killed: is_main && is_recording })?)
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
                    hides_libraries: false,
                };
                let rewritten = self.rewriter.rewrite(&script, source_map::read_file);
                let is_rewritten = rewritten.code.is_some();
                answer(
                    socket,
                    json!({ "firstId": rewritten.first_id }),
                    &rewritten.code.unwrap_or_default(),
                );
                for (name, reason) in rewritten.skipped {
                    session.send(Report::Skipped { name, reason })?;
                }
                if is_rewritten && !options.goal.is_evaluated() {
                    self.note_script(file.clone(), true);
                    session.send(Report::Script(file))?;
                }
            }
            Message::Listens { origin } => answer(socket, self.listeners.has(&origin), ""),
            Message::Objects { changes } => session.send(Report::Objects(changes))?,
            Message::ProbeCost { nanos } => session.send(Report::ProbeCost(nanos))?,
            Message::Skipped { name, reason } => session.send(Report::Skipped { name, reason })?,
            Message::Leaving { left_out } => {
                left_out.into_iter().for_each(|path| self.note_script(path, false))
            }
            Message::GaveUp => session.send(Report::Skipped {
                name: "the rest of a launched program".into(),
                reason: "ajaxtrace was stopped or slow, and the program went on without it".into(),
            })?,
            Message::Hello { .. } => {}
        }
        Ok(())
    }
}
