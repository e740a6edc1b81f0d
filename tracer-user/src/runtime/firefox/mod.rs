//! A running Firefox, through the agent in `tracer-agents/js/firefox`.
//!
//! The whole browser is one process of the trace. Each main thread of a content process, and each
//! worker, is a track in it.

mod agent;
mod attach;
mod decode;
mod marionette;
mod message;
mod names;
mod requests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
pub use attach::{FLAGS, examine, is_child};
use tracer_common::{
    batch::Position,
    ring::{Header, kind},
    syscall::Thread,
};
use tracer_core::event::{Event, FunctionId, Pid};
use tracer_core::time::Nanos;

use super::{Decoded, Emitter, Greeting, News, Session, batches::LAG_NS, scripts};
use crate::{
    cli::Capture,
    kernel::{self, Kernel, Probes, Slot, syscalls},
    lease::Lease,
    process::Process,
};
use message::{Command, Message};

/// `OWN_TRACK` and `TRACKS`, in `parent.js` and `workers.js`.
const PARENT_TRACK: u32 = 1;
const TRACKS_PER_PROCESS: u32 = 1 << 12;
/// For a content process that is in a long task.
const PATIENCE_FOR_TABS: Duration = Duration::from_secs(10);

struct Gone {
    track: u32,
    heard_at: u64,
    has_exited: bool,
}

struct Firefox {
    lease: Lease,
    parent: Process,
    library: agent::Library,
    slot: Slot,
    /// By the track of each process's main thread.
    probes: BTreeMap<u32, (Pid, Probes)>,
    coming: BTreeSet<u32>,
    /// Threads whose last records may still be in the ring.
    gone: Vec<Gone>,
    decoder: decode::Decoder,
    scripts: scripts::Scripts,
    /// The browser's version and when it gave it, until it is ready.
    starting: Option<(String, Instant)>,
    probe_cost: Nanos,
    url: Option<String>,
    counts_objects: bool,
    is_stopping: bool,
    is_restored: bool,
}

impl Firefox {
    fn new(
        parent: Process,
        lease: Lease,
        library: agent::Library,
        slot: Slot,
        options: &Capture,
        url: Option<String>,
    ) -> Self {
        Self {
            decoder: decode::Decoder::new(parent.clock_offset(), parent.pid.0, options.cpu),
            lease,
            parent,
            library,
            slot,
            probes: BTreeMap::new(),
            coming: BTreeSet::new(),
            gone: Vec::new(),
            scripts: scripts::Scripts::new(&options.js_include),
            starting: None,
            probe_cost: Nanos::ZERO,
            url,
            counts_objects: options.objects,
            is_stopping: false,
            is_restored: false,
        }
    }

    fn hear(&mut self, message: Message, kernel: &mut Kernel, out: &mut Emitter) -> Result<()> {
        match message {
            Message::Failed { cause } => bail!("its agent failed: {cause}"),
            Message::Coming { track } => _ = self.coming.insert(track),
            Message::Started { version } => self.starting = Some((version, Instant::now())),
            Message::Probe { track, pid, descriptor, probe_cost_ns } => {
                self.probe_cost = probe_cost_ns.unwrap_or(self.probe_cost);
                let Ok(process) = attach::member(&self.parent, pid) else { return Ok(()) };
                match self.library.attach(&process, descriptor, kernel, self.slot) {
                    Ok(probes) => {
                        self.probes.insert(track, (process.pid, probes));
                        self.lease.send(&Command::Open { track });
                    }
                    Err(error) if track == PARENT_TRACK => return Err(error),
                    // One that starts as we stop closes its probe, and says if that cost any calls.
                    Err(_) if self.is_stopping || process.has_exited() => {}
                    Err(error) => {
                        self.coming.remove(&track);
                        out.skipped(process.to_string(), format!("{error:#}"));
                    }
                }
            }
            Message::Live { track } => _ = self.coming.remove(&track),
            Message::Gone { track, has_exited } => {
                self.coming.remove(&track);
                self.gone.push(Gone { track, heard_at: kernel::now(), has_exited });
            }
            Message::Function(named) => self.decoder.names.learn(named),
            Message::Map(map) => self.decoder.names.learn_map(map, out),
            Message::Script { url, is_selected, matched } => {
                self.scripts.add(
                    tracer_core::url::within(&url).into_owned(),
                    is_selected,
                    &matched,
                );
            }
            Message::Objects { track, time, sites } => {
                self.decoder.objects(track, time, sites, out)
            }
            Message::Skipped { name, reason } => out.skipped(name, reason),
            Message::Dropped { count } => out.loss(count, kernel::now()),
            Message::Restored => self.is_restored = true,
        }
        Ok(())
    }

    fn greeting(&mut self, version: String, out: &mut Emitter) -> Greeting {
        if !self.coming.is_empty() {
            out.skipped("the first calls of a tab", "it is busy, and is traced once it is not");
        }
        if self.counts_objects {
            out.objects(out.time(kernel::now()), Vec::new());
        }
        if let Some(url) = &self.url {
            self.lease.send(&Command::Show { url });
        }
        let selected = self.scripts.describe();
        Greeting { version, probes: "firefox-debugger", probe_cost: self.probe_cost, selected }
    }
}

impl Session for Firefox {
    fn start(&mut self) {
        self.lease.send(&Command::Start);
    }

    fn listen(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<News> {
        while let Some(message) = self.lease.receive()? {
            self.hear(message, kernel, out)?;
        }
        let is_ready = |(_, since): &mut (String, Instant)| {
            self.coming.is_empty() || since.elapsed() > PATIENCE_FOR_TABS
        };
        Ok(match self.starting.take_if(is_ready) {
            _ if self.is_restored || self.lease.is_closed() => News::Done,
            Some((version, _)) => News::Ready(self.greeting(version, out)),
            None => News::Nothing,
        })
    }

    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        match header.kind {
            kind::SYSCALL => {
                self.decoder.syscall(&syscalls::parse(payload), header.time, insist, out)
            }
            _ => self.decoder.batch(payload, header.time, insist, out),
        }
    }

    fn muted_callers(
        &mut self,
        position: &Position,
        insist: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        self.decoder.muted_callers(position, insist, out)
    }

    fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        self.decoder.tracks.place(track, event, out);
    }

    fn other_processes(&self) -> Vec<Pid> {
        self.probes.values().map(|&(pid, _)| pid).collect()
    }

    fn gap(&mut self, out: &mut Emitter) {
        self.decoder.gap(out.time(kernel::now()), out);
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        let Some(complete) = complete else { return };
        for Gone { track, heard_at, has_exited } in
            self.gone.extract_if(.., |it| it.heard_at < complete)
        {
            // A process takes its workers with it.
            let is_process = self.probes.remove(&track).is_some();
            let tracks =
                track..track.saturating_add(if is_process { TRACKS_PER_PROCESS } else { 1 });
            self.decoder.end_tracks(tracks, out.time(heard_at), has_exited, out);
        }
        out.progress(out.time(complete.saturating_sub(LAG_NS)));
    }

    fn stop(&mut self, _: Vec<Thread>, _: &mut Emitter) {
        self.is_stopping = true;
        self.lease.send(&Command::Stop);
    }

    fn finish(&mut self, out: &mut Emitter) {
        self.decoder.tracks.finish(out);
        self.scripts.finish(out);
        if !self.is_restored && !self.lease.is_closed() {
            out.skipped("the last calls of a tab", "it was too busy to send them");
        }
    }
}
