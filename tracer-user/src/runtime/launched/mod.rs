//! A Node, Bun or Deno that runs rewritten code, through the agent in `tracer-agents/js/launch`.

mod connection;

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
pub use connection::{Hub, Settings};
use tracer_common::{
    batch::Position,
    ring::{Header, kind},
    syscall::Thread,
};
use tracer_core::{
    event::{End, Event, FunctionId, Pid, Record},
    time::Nanos,
};

use super::{
    Candidate, Decoded, Emitter, Greeting, News, Runtime, Session, Setup, batches::LAG_NS,
    rewritten::Decoder, scripts::Scripts,
};
use crate::{
    js::Rewriter,
    kernel::{self, Kernel, Probes, elf::Elf, syscalls, usdt},
    launch::ADDON_NAME,
    process::Process,
};

/// A thread that is idle has sent everything, and hears of a stop only when it next runs.
const PATIENCE_TO_STOP: Duration = Duration::from_millis(200);

enum Report {
    Joined { track: u32, socket: UnixStream },
    Left { track: u32, was_killed: bool },
    Script(String),
    ProbeCost(Nanos),
    Objects(Vec<(u32, u64, u64)>),
    Skipped { name: String, reason: String },
}

/// A process whose main thread has said hello.
pub struct Waiting {
    pub pid: Pid,
    pub runtime: Runtime,
    version: String,
    probe_cost: Nanos,
    rewriter: Arc<Rewriter>,
    reports: Receiver<Report>,
    attached: Sender<()>,
}

struct Launched {
    _probes: Probes,
    reports: Receiver<Report>,
    decoder: Decoder,
    /// By track.
    sockets: HashMap<u32, UnixStream>,
    /// Tracks whose last records may still be in the ring, with when they left.
    left: Vec<(u32, u64)>,
    has_had_threads: bool,
    scripts: Scripts,
    greeting: Option<Greeting>,
    counts_objects: bool,
    stopped: Option<Instant>,
}

impl Candidate for Waiting {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, kernel, slot, .. } = setup;
        let Self { version, probe_cost, rewriter, reports, attached, .. } = *self;
        let addon =
            process.mapped_files()?.into_iter().find(|file| file.name.ends_with(ADDON_NAME));
        let addon = addon.context("it has not loaded the agent")?.path;
        let probes =
            kernel.attach(&addon, &usdt::batch_sites(&Elf::open(&addon)?)?, process.pid, slot)?;
        let _ = attached.send(());
        let scripts = Scripts::new(&[]);
        Ok(Box::new(Launched {
            _probes: probes,
            reports,
            decoder: Decoder::new(rewriter, process.clock_offset()),
            sockets: HashMap::new(),
            left: Vec::new(),
            has_had_threads: false,
            greeting: Some(Greeting {
                version,
                probes: "rewritten",
                probe_cost,
                selected: scripts.describe(),
            }),
            scripts,
            counts_objects: options.objects,
            stopped: None,
        }))
    }
}

impl Launched {
    fn hear(&mut self, out: &mut Emitter) {
        for report in self.reports.try_iter() {
            match report {
                Report::Joined { track, socket } => {
                    self.has_had_threads = true;
                    self.sockets.insert(track, socket);
                }
                Report::Left { track, was_killed } => {
                    self.sockets.remove(&track);
                    self.left.push((track, kernel::now()));
                    if was_killed && self.stopped.is_none() {
                        out.skipped(
                            "the last calls of a launched program",
                            "it was killed, or ended without notice, so any that it had not sent are missing",
                        );
                    }
                }
                Report::Script(path) => self.scripts.add(path, true, &[]),
                Report::Objects(changes) => {
                    self.decoder.objects(&changes, out.time(kernel::now()), out)
                }
                Report::ProbeCost(cost) => {
                    out.records.push(Record::ProbeCost { process: out.process(), cost })
                }
                Report::Skipped { name, reason } => out.skipped(name, reason),
            }
        }
    }
}

impl Session for Launched {
    fn start(&mut self) {}

    fn listen(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<News> {
        if let Some(greeting) = self.greeting.take() {
            if self.counts_objects {
                out.objects(out.time(kernel::now()), Vec::new());
            }
            return Ok(News::Ready(greeting));
        }
        self.hear(out);
        let is_over = self.stopped.is_some_and(|since| since.elapsed() > PATIENCE_TO_STOP);
        Ok(if is_over || (self.has_had_threads && self.sockets.is_empty()) {
            News::Done
        } else {
            News::Nothing
        })
    }

    fn decode(&mut self, header: &Header, payload: &[u8], _: bool, out: &mut Emitter) -> Decoded {
        match header.kind {
            kind::SYSCALL => self.decoder.syscall(&syscalls::parse(payload), header.time, out),
            _ => self.decoder.batch(payload, header.time, out),
        }
        Decoded::Yes
    }

    fn muted_callers(
        &mut self,
        position: &Position,
        _: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        Some(self.decoder.muted_callers(position, out))
    }

    fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        self.decoder.tracks.place(track, event, out);
    }

    fn gap(&mut self, out: &mut Emitter) {
        self.decoder.abandon(0..u32::MAX, End::Lost, out);
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        let Some(complete) = complete else { return };
        for (track, when) in self.left.extract_if(.., |(_, when)| *when < complete) {
            self.decoder.tracks.end(&(track..track + 1), out.time(when), out);
            self.decoder.abandon(track..track + 1, End::Open, out);
        }
        out.progress(out.time(complete.saturating_sub(LAG_NS)));
    }

    fn stop(&mut self, _: Vec<Thread>, _: &mut Emitter) {
        self.stopped = Some(Instant::now());
        self.sockets.values().for_each(|socket| drop(socket.shutdown(Shutdown::Write)));
    }

    fn finish(&mut self, out: &mut Emitter) {
        // A process that has exited has closed its sockets, and their threads are about to say so.
        let patience = Instant::now() + PATIENCE_TO_STOP / 10;
        while !self.sockets.is_empty() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(1));
            self.hear(out);
        }
        self.decoder.tracks.finish(out);
        self.scripts.finish(out);
    }
}
