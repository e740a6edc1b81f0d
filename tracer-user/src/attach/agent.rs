//! The one session with an agent that sends batches, whatever runtime it is in.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tracer_common::{
    protocol::{
        batch::Position,
        control::{Command, Message, Settings, Survey},
    },
    ring::{Header, kind},
    syscall::Thread,
};
use tracer_core::model::{
    SkipCode,
    event::{Event, FunctionId, Pid, Record},
    time::Nanos,
    url,
};
use tracer_decode::{Agent, Decoded, Decoder, Emitter, Options, replay::Input};

use super::{
    Greeting, News, Session, Setup, buffers::Buffers, listeners::Listeners, scripts::in_bundle,
};
use crate::{
    clock,
    kernel::Kernel,
    messages::refusal,
    process::Process,
    rewrite::{Rewriter, choice::Choice, parts::Parts},
};

/// For a thread that is in a long task when its agent comes.
const LIVE_TIMEOUT: Duration = Duration::from_secs(10);

/// How commands reach an agent, and messages come back.
pub trait Transport {
    fn send(&mut self, command: Command);
    /// The next message, if one has come.
    fn receive(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<Option<Received>>;
    fn is_closed(&self) -> bool;
    /// Until when all batches have come. If the ring ran empty, `ring` is when its round began.
    fn complete(&self, ring: Option<u64>) -> Option<u64> {
        ring
    }
    /// Those in which its calls run, besides the target.
    fn other_processes(&self) -> Vec<Pid> {
        Vec::new()
    }
    /// Before the last messages are received. It may say what the agent never sent.
    fn close(&mut self, _: &mut Emitter) {}
}

pub enum Received {
    Message(Message),
    /// From an agent that cannot reach the ring.
    Batch(Vec<u8>),
}

/// Says what is traced in a process, and what was asked for and is not.
pub trait Selection {
    fn hear(&mut self, message: &Message);
    fn describe(&mut self, survey: Survey, out: &mut Emitter) -> String;
    fn finish(&mut self, decoder: &Decoder, out: &mut Emitter);
}

/// What differs between agents, besides their transports.
pub struct Profile {
    pub agent: Agent,
    /// The `probes` of the process, in the trace.
    pub probes: &'static str,
    pub settings: Settings,
    pub selection: Box<dyn Selection>,
    /// It has the names of functions that we numbered ourselves.
    pub rewriter: Option<Arc<Rewriter>>,
    /// To send once the agent is ready.
    pub then: Option<Command>,
}

struct AgentSession<T> {
    transport: T,
    profile: Profile,
    options: Options,
    /// Of the process.
    name: String,
    choice: Choice,
    listeners: Arc<Listeners>,
    decoder: Decoder,
    buffers: Buffers,
    /// Tracks whose agents are on their way.
    coming: BTreeSet<u32>,
    /// What it said when it was ready and when, until the last of those tracks has come.
    ready: Option<(String, Survey, Instant)>,
    /// `None` once the greeting has it.
    probe_cost: Option<Nanos>,
    must_resynchronise: bool,
    is_restored: bool,
}

/// With `RUST_LOG=replay=trace`, `--verbose` prints the decoder's input, from which its tests are made.
fn log_input(input: impl FnOnce() -> Input) {
    log::trace!(target: "replay", "{}", serde_json::json!([clock::read(), input()]));
}

pub fn session(
    transport: impl Transport + 'static,
    profile: Profile,
    process: &Process,
    setup: &Setup,
) -> Box<dyn Session> {
    let options = Options {
        agent: profile.agent,
        clock_offset: process.clock_offset(),
        pid: process.pid.0,
        watches_cpu: setup.options.cpu,
    };
    let look_up = profile.rewriter.clone().map(|rewriter| {
        Box::new(move |id| rewriter.function(id).inspect(|it| log_input(|| Input::named(id, it))))
            as _
    });
    Box::new(AgentSession {
        transport,
        choice: Choice::new(&profile.settings),
        listeners: setup.listeners.clone(),
        profile,
        options,
        name: process.to_string(),
        decoder: Decoder::new(options, look_up),
        buffers: Buffers::of(process),
        coming: Default::default(),
        ready: None,
        probe_cost: Some(Nanos::ZERO),
        must_resynchronise: false,
        is_restored: false,
    })
}

pub fn failure(cause: String, help: Option<String>) -> anyhow::Error {
    match help {
        Some(help) => refusal(cause, help),
        None => anyhow!(cause),
    }
}

impl<T: Transport> AgentSession<T> {
    fn receive_all(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<()> {
        while let Some(received) = self.transport.receive(kernel, out)? {
            out.now = clock::read();
            match received {
                Received::Message(message) => self.hear(message, out)?,
                Received::Batch(batch) => {
                    self.record(kind::BATCH, &batch, out.now.monotonic, true, out);
                }
            }
        }
        Ok(())
    }

    fn hear(&mut self, message: Message, out: &mut Emitter) -> Result<()> {
        self.profile.selection.hear(&message);
        self.buffers.hear(&message);
        if let Message::Live { track } | Message::Gone { track, .. } = message {
            self.coming.remove(&track);
        }
        match message {
            Message::Failed { cause, help } => return Err(failure(cause, help)),
            Message::Coming { track } => _ = self.coming.insert(track),
            Message::Ready { version, survey } => {
                self.ready = Some((version, survey.unwrap_or_default(), Instant::now()));
            }
            Message::ProbeCost { nanos } => match &mut self.probe_cost {
                Some(cost) => *cost = Nanos(nanos),
                None => out
                    .records
                    .push(Record::ProbeCost { process: out.process(), cost: Nanos(nanos) }),
            },
            Message::Restored => self.is_restored = true,
            Message::Listens { origin } => {
                let may_be = self.listeners.may_be_behind(&origin);
                self.transport.send(Command::Proxies { origin, may_be });
            }
            Message::SourceMap { track, id, ref script, .. } => {
                let whole = self.choice.of_page(url::path_of(script));
                log_input(|| Input::Message(message.clone()));
                self.decoder.message(message, out);
                let parts = Parts::of("", self.decoder.source_map(track, id), &self.choice, whole);
                let hidden = parts.libraries().into_iter().map(in_bundle).collect();
                let selected = parts.included.into_iter().collect();
                self.profile.selection.hear(&Message::Scripts { selected, hidden });
                self.transport.send(Command::Parts { track, id, parts: parts.all });
            }
            _ => {
                log_input(|| Input::Message(message.clone()));
                self.decoder.message(message, out);
            }
        }
        Ok(())
    }

    fn record(
        &mut self,
        kind: u16,
        payload: &[u8],
        time: u64,
        force: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let decoded = self.decoder.record(kind, payload, time, force, out);
        if decoded == Decoded::Yes {
            log_input(|| Input::record(kind, time, payload));
        }
        decoded
    }

    /// Decodes what threads had gathered when they were cut off. All that they sent has come.
    fn recover(&mut self, out: &mut Emitter) {
        while let Some((track, buffer)) = self.buffers.next_cut_off() {
            out.now = clock::read();
            if let Some(batch) = buffer.as_ref().and_then(|it| self.decoder.unsent(it)) {
                self.record(kind::BATCH, &batch, out.now.monotonic, true, out);
            }
            let (part, reason) = match buffer {
                None => ("last calls", "it ended without notice, before it had sent them"),
                Some(_) if self.profile.settings.mute && self.decoder.is_in_call(track) => (
                    "last muted calls, if any,",
                    "it ended within a call, before it had sent their counts; --mute off keeps every call",
                ),
                Some(_) => continue,
            };
            out.skip(SkipCode::Exited, format!("the {part} of a thread of {}", self.name), reason);
        }
    }

    fn greeting(&mut self, version: String, survey: Survey, out: &mut Emitter) -> Greeting {
        let Profile { settings, selection, probes, then, .. } = &mut self.profile;
        if !self.coming.is_empty() {
            let reason = "it is busy, and is traced once it is not";
            out.skip(SkipCode::Busy, "the first calls of a tab", reason);
        }
        if settings.objects {
            out.objects(out.present(), Vec::new());
        }
        if settings.one_in > 1 {
            out.records.push(Record::OneIn { process: out.process(), requests: settings.one_in });
        }
        then.take().into_iter().for_each(|command| self.transport.send(command));
        let probe_cost = self.probe_cost.take().unwrap_or_default();
        Greeting { version, probes, probe_cost, selected: selection.describe(survey, out) }
    }
}

impl<T: Transport> Session for AgentSession<T> {
    fn start(&mut self) {
        log_input(|| Input::Begin(self.options));
        self.transport.send(Command::Start { settings: self.profile.settings.clone() });
    }

    fn listen(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<News> {
        self.receive_all(kernel, out)?;
        let ready =
            self.ready.take_if(|it| self.coming.is_empty() || it.2.elapsed() > LIVE_TIMEOUT);
        Ok(match ready {
            Some((version, survey, _)) => News::Ready(self.greeting(version, survey, out)),
            None if self.is_restored || self.transport.is_closed() => News::Done,
            None => News::Nothing,
        })
    }

    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        force: bool,
        out: &mut Emitter,
    ) -> Decoded {
        self.record(header.kind, payload, header.time, force, out)
    }

    fn muted_callers(
        &mut self,
        position: &Position,
        force: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        self.decoder.muted_callers(position, force, out)
    }

    fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        self.decoder.place(track, event, out);
    }

    fn other_processes(&self) -> Vec<Pid> {
        self.transport.other_processes()
    }

    fn gap(&mut self, out: &mut Emitter) {
        log_input(|| Input::Gap);
        self.decoder.gap(out);
        self.must_resynchronise = true;
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        let Some(complete) = self.transport.complete(complete) else { return };
        self.recover(out);
        log_input(|| Input::CaughtUp(complete));
        self.decoder.caught_up(complete, out);
        // Only now has the ring room for the answers.
        if std::mem::take(&mut self.must_resynchronise) {
            self.transport.send(Command::Resynchronise);
        }
    }

    fn stop(&mut self, blocked: Vec<Thread>, out: &mut Emitter) {
        out.now = clock::read();
        blocked.iter().for_each(|thread| self.decoder.leave_open(&thread.syscall, out));
        self.transport.send(Command::Stop);
    }

    fn finish(&mut self, kernel: &mut Kernel, out: &mut Emitter) {
        self.transport.close(out);
        // Whatever has failed by now has been told of.
        let _ = self.receive_all(kernel, out);
        self.recover(out);
        self.decoder.finish(out);
        self.profile.selection.finish(&self.decoder, out);
    }
}
