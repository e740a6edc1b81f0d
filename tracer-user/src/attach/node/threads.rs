//! A Node's threads. Each has an agent with a lease of its own, and one more lease is the sender's.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    os::unix::net::UnixStream,
};

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::protocol::control::{Command, Message, Settings};
use tracer_core::model::{SkipCode, text::counted};
use tracer_decode::Emitter;

use super::{
    attach::Rendezvous,
    search::{Finding, Search},
    sources::{Place, Source},
};
use crate::{
    attach::{
        agent::{Received, Transport},
        lease::Lease,
    },
    kernel::{Kernel, Probes},
    messages::say,
    process::Process,
    rewrite::choice::Choice,
};

const MAIN: u32 = 1;
/// So many take about two seconds to pin.
const MANY_PIECES: usize = 500;

#[derive(Default)]
struct Thread {
    /// By script.
    sources: FxHashMap<u32, Source>,
    /// What has an id in each script whose source is still on its way.
    unnamed: FxHashMap<u32, Vec<(u32, Place)>>,
    is_recording: bool,
    /// Why its agent could not start. None can in a worker that is being terminated.
    failure: Option<String>,
}

/// How many workers have run untraced.
struct Unreached {
    /// Those whose threads were found, and whose agents have not begun to record.
    found: u64,
    /// The same of those whose start an agent saw, which may end before they are found.
    started: u64,
    /// Node numbers its workers in the order of their starts.
    first_started: u64,
    /// Those that started during the trace, and so ran for a while before their agents.
    late: u64,
}

pub struct Threads {
    process: Process,
    rendezvous: Rendezvous,
    settings: Settings,
    choice: Choice,
    /// The libraries that have been said to be left out of a bundle.
    left_out: BTreeSet<String>,
    /// By track.
    leases: BTreeMap<u32, Lease>,
    threads: FxHashMap<u32, Thread>,
    last_track: u32,
    sender: Option<u32>,
    has_sent_all: bool,
    /// Until the trace stops.
    search: Option<Search>,
    unreached: Unreached,
    heard: VecDeque<Message>,
    _probes: Probes,
}

impl Threads {
    pub fn new(
        process: Process,
        (rendezvous, main): (Rendezvous, Lease),
        search: Search,
        choice: Choice,
        probes: Probes,
    ) -> Self {
        Self {
            process,
            rendezvous,
            settings: Settings::default(),
            choice,
            left_out: BTreeSet::new(),
            leases: BTreeMap::from([(MAIN, main)]),
            threads: FxHashMap::from_iter([(MAIN, Thread::default())]),
            last_track: MAIN,
            sender: None,
            has_sent_all: false,
            search: Some(search),
            unreached: Unreached { found: 0, started: 0, first_started: u64::MAX, late: 0 },
            heard: VecDeque::new(),
            _probes: probes,
        }
    }

    fn start(&mut self, track: u32) {
        let settings = Settings { track, ..self.settings.clone() };
        self.leases.entry(track).and_modify(|lease| lease.send(&Command::Start { settings }));
    }

    fn welcome(&mut self, socket: UnixStream) -> Result<()> {
        self.last_track += 1;
        self.leases.insert(self.last_track, Lease::new(socket)?);
        self.threads.insert(self.last_track, Thread::default());
        match self.search {
            Some(_) => self.start(self.last_track),
            None => self.leases.values_mut().for_each(Lease::end),
        }
        Ok(())
    }

    fn listen(&mut self, out: &mut Emitter) -> Result<()> {
        while let Some(finding) = self.search.as_ref().and_then(Search::next_finding) {
            match finding {
                Finding::Worker => self.unreached.found += 1,
                Finding::Failed(cause) => out.skip(SkipCode::AgentFailed, "a worker thread", cause),
            }
        }
        while let Some(socket) = self.rendezvous.accept(&self.process) {
            self.welcome(socket)?;
        }
        // The sender comes last, so that a worker's sources are there before its functions and its end.
        let mut tracks: Vec<u32> = self.leases.keys().copied().collect();
        tracks.sort_by_key(|&track| Some(track) == self.sender);
        for track in tracks {
            while let Some(message) =
                self.leases.get_mut(&track).map_or(Ok(None), Lease::receive)?
            {
                self.hear(track, message, out);
            }
            if self.leases.get(&track).is_some_and(Lease::is_closed) {
                self.leases.remove(&track);
                if self.threads.get(&track).is_some_and(|thread| !thread.is_recording) {
                    self.threads.remove(&track);
                }
            }
        }
        Ok(())
    }

    fn name(&mut self, track: u32, id: u32, script: u32, place: Place) {
        let Some(thread) = self.threads.get_mut(&track) else { return };
        match thread.sources.get(&script) {
            Some(source) => self.heard.push_back(source.name(track, id, script, place)),
            None => thread.unnamed.entry(script).or_default().push((id, place)),
        }
    }

    fn hear(&mut self, track: u32, message: Message, out: &mut Emitter) {
        match message {
            Message::Sender => self.sender = Some(track),
            Message::Stopped { .. } => self.has_sent_all = true,
            Message::Pause { millis } => say(format!(
                "{} has a large heap, and will be paused once, for about {millis} ms.",
                self.process
            )),
            Message::Source { id, path, source, is_pinned } => {
                let (name, is_wanted) = (path.clone(), self.choice.of_server(&path).is_wanted);
                let (mut source, pieces) = Source::read(
                    path,
                    &source,
                    is_pinned,
                    (&self.process, &self.choice, &mut self.left_out),
                    out,
                );
                // They are no scripts, but a pattern that names one has matched.
                let hidden: Vec<_> = std::mem::take(&mut source.included).into_iter().collect();
                let selected = Vec::from_iter((is_wanted || !hidden.is_empty()).then_some(name));
                self.heard.push_back(Message::Scripts { selected, hidden });
                let starts = source.valued(&self.choice);
                if let Some(lease) = self.leases.get_mut(&track).filter(|_| !starts.is_empty()) {
                    lease.send(&Command::Values { script: id, starts });
                }
                if let Some(lease) = self.leases.get_mut(&track).filter(|_| !is_pinned) {
                    if pieces.len() > MANY_PIECES && track == MAIN {
                        say(format!(
                            "{} has a large script, which takes some seconds to pin.",
                            self.process
                        ));
                    }
                    lease.send(&Command::Pin { script: id, pieces });
                }
                let Some(thread) = self.threads.get_mut(&track) else { return };
                let unnamed = thread.unnamed.remove(&id).unwrap_or_default().into_iter();
                self.heard.extend(unnamed.map(|(own, place)| source.name(track, own, id, place)));
                thread.sources.insert(id, source);
            }
            Message::Defined { track, id, script, start } => {
                self.name(track, id, script, Place::Function { start })
            }
            Message::Thrown { track, id, script, line, column } => {
                self.name(track, id, script, Place::Throw { line, column })
            }
            Message::Recording { thread_id } => {
                self.threads.entry(track).and_modify(|thread| thread.is_recording = true);
                if track != MAIN {
                    let Unreached { found, started, first_started, late } = &mut self.unreached;
                    let is_new = u64::from(thread_id >= *first_started);
                    (*started, *late) = (started.saturating_sub(is_new), *late + is_new);
                    *found = found.saturating_sub(1);
                }
                // It may have started workers before it had an agent.
                self.search.iter().for_each(Search::look);
            }
            Message::Worker { thread_id } => {
                self.unreached.started += 1;
                self.unreached.first_started = self.unreached.first_started.min(thread_id);
                self.search.iter().for_each(Search::look);
            }
            Message::Gone { track, .. } => {
                self.threads.remove(&track);
                self.heard.push_back(message);
            }
            Message::Failed { cause, .. } if track != MAIN => match self.threads.get_mut(&track) {
                Some(thread) if !thread.is_recording => thread.failure = Some(cause),
                _ => out.skip(SkipCode::AgentFailed, "a worker thread", cause),
            },
            Message::Ready { .. } | Message::ProbeCost { .. } if track != MAIN => {}
            _ => self.heard.push_back(message),
        }
    }
}

impl Transport for Threads {
    fn send(&mut self, command: Command) {
        match command {
            Command::Start { settings } => {
                self.settings = settings;
                self.start(MAIN);
            }
            Command::Stop => {
                self.search = None;
                self.leases.values_mut().for_each(Lease::end);
            }
            _ => {}
        }
    }

    fn receive(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<Option<Received>> {
        if self.heard.is_empty() {
            self.listen(out)?;
        }
        Ok(self.heard.pop_front().map(Received::Message))
    }

    /// The sender's is the last word. A thread that is busy takes out its hooks when it next can.
    fn is_closed(&self) -> bool {
        !self.leases.contains_key(&self.sender.unwrap_or(MAIN))
    }

    fn close(&mut self, out: &mut Emitter) {
        if !self.has_sent_all && self.is_closed() {
            let recording = self.threads.iter().filter(|(_, thread)| thread.is_recording);
            self.heard.extend(recording.map(|(&track, _)| Message::CutOff { track }));
        }
        for cause in self.threads.values_mut().filter_map(|thread| thread.failure.take()) {
            out.skip(SkipCode::AgentFailed, "a worker thread", cause);
        }
        let Unreached { found, started, late, .. } = self.unreached;
        for (count, part, cause) in [
            (
                found.max(started),
                "",
                "they ended, or stayed busy, before the agent could start in them",
            ),
            (
                late,
                "the first calls of ",
                "an agent can start only once a worker's event loop turns",
            ),
        ] {
            if count > 0 {
                let name = format!("{part}{}", counted(count, "worker thread", "worker threads"));
                let help = "launch it to trace them from their start: ajaxtrace -- node …";
                out.skip(SkipCode::Busy, name, format!("{cause}; {help}"));
            }
        }
    }
}
