//! A running Node, through uprobes on V8's interpreter and the agent in `tracer-agents/js/node`.

mod attach;
mod decode;
pub mod inspector;
pub mod keeper;
mod message;
mod sites;
mod ties;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
pub use attach::{binary, examine};
use tracer_common::{
    ring::{Header, kind},
    syscall::Thread,
};
use tracer_core::{time::Nanos, view::text::counted};

use super::{Decoded, Emitter, Greeting, News, Session};
use crate::{
    kernel::{self, Kernel, Probes, Slot, syscalls},
    lease::Lease,
    messages::{nothing_matches, refusal, some_of},
    process::Process,
};
use message::{Message, Ready, Script};

/// A probe reads the clock a moment before its record is in the ring.
const IN_FLIGHT_NS: u64 = 1_000_000;

struct Node {
    // Dropped first: unpinned scripts under live probes would give a wrong picture.
    probes: Option<Probes>,
    lease: Lease,
    process: Process,
    slot: Slot,
    decoder: decode::Decoder,
    /// The scripts that arrived during the attach.
    unread: Vec<Script>,
    /// The paths of those, until it is ready.
    paths: BTreeSet<String>,
    has_includes: bool,
    wants_objects: bool,
    has_mentioned_workers: bool,
    /// When the probes came off, and the syscall that it was then in.
    stopped: Option<(u64, Vec<Thread>)>,
}

impl Node {
    fn greeting(&mut self, ready: Ready, out: &mut Emitter) -> Greeting {
        let paths = std::mem::take(&mut self.paths);
        let existing: Vec<String> = paths.iter().chain(&ready.left_out).cloned().collect();
        for pattern in &ready.unmatched {
            out.skipped(format!("the pattern {pattern}"), nothing_matches(pattern, &existing));
        }
        if paths.is_empty() && !self.has_includes {
            let reason = format!(
                "none that is loaded is the application's; use --js-include on {}",
                some_of(existing)
            );
            out.skipped("scripts", reason);
        }
        if self.wants_objects {
            out.skipped("objects in Node", "an attached Node does not tell where it creates them; launch it: ajaxtrace --objects -- node …");
        }
        let mut selected = counted(paths.len() as u64, "script", "scripts");
        if !paths.is_empty() {
            selected +=
                &format!(" ({})", some_of(paths.iter().filter_map(|path| path.rsplit('/').next())));
        }
        selected += "; Node shows no built-in calls";
        Greeting {
            version: ready.version,
            probes: "v8-uprobes",
            probe_cost: Nanos(ready.probe_cost_ns),
            selected,
        }
    }
}

impl Session for Node {
    fn start(&mut self) {
        self.lease.send(&"start");
    }

    fn listen(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<News> {
        if !self.has_mentioned_workers && kernel.target(self.slot)?.v8.has_workers != 0 {
            self.has_mentioned_workers = true;
            out.skipped("worker threads", "only Node's main thread is traced");
        }
        for script in std::mem::take(&mut self.unread) {
            self.paths.insert(script.path.clone());
            self.decoder.learn(script, &self.process, out);
        }
        while let Some(message) = self.lease.receive()? {
            match message {
                Message::Failed { cause } => bail!("its agent failed: {cause}"),
                Message::Script(script) => self.decoder.learn(script, &self.process, out),
                Message::Skipped { name, reason } => out.skipped(name, reason),
                Message::Pinned { .. } | Message::Unfit { .. } => {}
                Message::Ready(_) if kernel.target(self.slot)?.v8.mailbox == 0 => {
                    let cause = "the probes on V8's interpreter do not fire, or this V8 is laid out in a new way";
                    return Err(refusal(cause, "use Node 20 to 26, without --use-largepages"));
                }
                Message::Ready(ready) => return Ok(News::Ready(self.greeting(ready, out))),
            }
        }
        Ok(if self.lease.is_closed() { News::Done } else { News::Nothing })
    }

    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        // Links come off one by one, so for a moment there may be entries without returns.
        if self.stopped.as_ref().is_some_and(|(when, _)| header.time > *when) {
            return Decoded::Yes;
        }
        match header.kind {
            kind::V8_EVENT => {
                if let Ok(event) = bytemuck::try_pod_read_unaligned(payload) {
                    return self.decoder.event(&event, out.time(header.time), insist, out);
                }
            }
            kind::V8_NOTE => self.decoder.note(payload, header.time, out),
            _ => self.decoder.syscall(out.syscall(
                &syscalls::parse(payload),
                header.time,
                true,
                Vec::new(),
            )),
        }
        Decoded::Yes
    }

    fn gap(&mut self, _: &mut Emitter) {
        self.decoder.gap();
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        let last_event = self.decoder.flush(out);
        let complete = complete.filter(|_| self.stopped.is_none());
        out.progress(
            complete.map_or(last_event, |time| out.time(time - IN_FLIGHT_NS).max(last_event)),
        );
    }

    fn stop(&mut self, blocked: Vec<Thread>, _: &mut Emitter) {
        self.stopped = Some((kernel::now(), blocked));
        self.probes = None;
        self.lease.end();
    }

    fn finish(&mut self, out: &mut Emitter) {
        if let Some((when, blocked)) = self.stopped.take() {
            for thread in blocked {
                self.decoder.syscall(out.syscall(&thread.syscall, when, false, Vec::new()));
            }
        }
        self.decoder.flush(out);
    }
}
