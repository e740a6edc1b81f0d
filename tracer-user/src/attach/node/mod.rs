//! A running Node, through uprobes on V8's interpreter and the agent in `tracer-agents/js/node`.

mod attach;
mod causes;
mod decode;
mod entry;
mod search;
mod sites;
mod suspended;
mod workers;

use std::collections::VecDeque;

use anyhow::Result;
pub use attach::{ExitedUntouched, binary, examine};
use tracer_common::{
    protocol::control::{Command, Message},
    ring::{Header, kind},
    syscall::{Syscall, Thread},
};
use tracer_core::model::{SkipCode, event::Event, text::counted, time::Nanos};
use tracer_decode::{Decoded, Emitter};

use super::{
    Greeting, IN_FLIGHT_NS, News, Session,
    agent::{self, Selection},
    lease::Lease,
    scripts::Scripts,
};
use crate::{
    clock,
    kernel::{Kernel, Probes, Slot},
    messages::{refusal, some_of},
    process::Process,
};

struct Node {
    // Dropped first: unpinned scripts under live probes would give a wrong picture.
    probes: Option<Probes>,
    lease: Lease,
    process: Process,
    slot: Slot,
    /// Of the main thread.
    decoder: decode::Decoder,
    workers: workers::Workers,
    last_record: u64,
    /// What arrived during the attach.
    unread: VecDeque<Message>,
    scripts: Scripts,
    probe_cost: Nanos,
    has_includes: bool,
    wants_objects: bool,
    /// Whether `--all` finds its children.
    is_one_of_all: bool,
    /// When the probes came off, and the syscall that it was then in.
    stopped: Option<(u64, Vec<Thread>)>,
}

impl Node {
    fn decoder(&mut self, thread: u16) -> Option<&mut decode::Decoder> {
        if thread == 0 { Some(&mut self.decoder) } else { self.workers.decoder(thread) }
    }

    fn syscall(&mut self, call: &Syscall, end: u64, has_returned: bool, out: &mut Emitter) {
        // A track of 0 would mean none.
        if let Some(decoder) = self.decoder(call.position.track.wrapping_sub(1) as u16) {
            decoder.syscall(out.syscall(call, end, has_returned, Vec::new()));
        }
    }

    /// A cluster's primary does next to nothing itself.
    fn mention_children(&self, out: &mut Emitter) {
        let is_child = |other: &Process| {
            other.parent() == Some(self.process.pid)
                && other.mapped_files().ok().and_then(binary).is_some()
        };
        let others = Process::all().take_while(|_| !self.is_one_of_all);
        let pids: Vec<String> = others.filter(is_child).map(|it| it.pid.to_string()).collect();
        if !pids.is_empty() {
            let reason = format!(
                "give each of {} with --js-pid, if you have not, or use --all",
                some_of(pids)
            );
            out.skip(SkipCode::NotAttached, format!("the children of {}", self.process), reason);
        }
    }

    fn greeting(&mut self, version: String, out: &mut Emitter) -> Greeting {
        self.scripts.unmatched().into_iter().for_each(|skipped| out.add_skipped(skipped));
        let Scripts { selected: paths, hidden, .. } = std::mem::take(&mut self.scripts);
        if paths.is_empty() && !self.has_includes {
            let reason = format!(
                "none that is loaded is the application's; use --js-include on {}",
                some_of(hidden)
            );
            out.skip(SkipCode::NoMatch, "scripts", reason);
        }
        if self.wants_objects {
            out.skip(SkipCode::Unsupported, "objects in Node", "an attached Node does not tell where it creates them; launch it: ajaxtrace --objects -- node …");
        }
        self.mention_children(out);
        let mut selected = counted(paths.len() as u64, "script", "scripts");
        if !paths.is_empty() {
            selected +=
                &format!(" ({})", some_of(paths.iter().filter_map(|path| path.rsplit('/').next())));
        }
        selected += "; Node shows no built-in calls";
        Greeting { version, probes: "v8-uprobes", probe_cost: self.probe_cost, selected }
    }
}

impl Session for Node {
    fn start(&mut self) {
        self.lease.send(&Command::Probed { track: 0 });
    }

    fn listen(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<News> {
        if self.stopped.is_none() {
            self.workers.listen(&self.process, kernel, self.slot, out)?;
        }
        while let Some(message) =
            self.unread.pop_front().map_or_else(|| self.lease.receive(), |it| Ok(Some(it)))?
        {
            self.scripts.hear(&message);
            match message {
                Message::Failed { cause, help } => return Err(agent::failure(cause, help)),
                Message::Source { id, path, source } => {
                    if !path.is_empty() {
                        self.scripts.add(&path, true);
                    }
                    self.decoder.learn(id, path, &source, &self.process, out);
                }
                Message::Skipped(skipped) => out.add_skipped(skipped),
                Message::Worker { thread_id } => self.workers.expect(thread_id),
                Message::ProbeCost { nanos } => self.probe_cost = Nanos(nanos),
                Message::Ready { .. } if kernel.target(self.slot)?.v8.mailbox == 0 => {
                    let cause = "the probes on V8's interpreter do not fire, or this V8 is laid out in a new way";
                    return Err(refusal(cause, "use Node 20 to 26, without --use-largepages"));
                }
                Message::Ready { version, .. } => {
                    self.workers.look();
                    return Ok(News::Ready(self.greeting(version, out)));
                }
                _ => {}
            }
        }
        Ok(if self.lease.is_closed() { News::Done } else { News::Nothing })
    }

    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        force: bool,
        out: &mut Emitter,
    ) -> Decoded {
        // Links come off one by one, so for a moment there may be entries without returns.
        if self.stopped.as_ref().is_some_and(|(when, _)| header.time > *when) {
            return Decoded::Yes;
        }
        self.last_record = header.time;
        match (header.kind, self.decoder(header.thread)) {
            (kind::V8_EVENT, Some(decoder)) => {
                if let Ok(event) = bytemuck::try_pod_read_unaligned(payload) {
                    return decoder.event(&event, out.time(header.time), force, out);
                }
            }
            (kind::V8_NOTE, Some(decoder)) => decoder.mailbox(payload, header.time, out),
            (kind::SYSCALL, _) => {
                self.syscall(&tracer_decode::syscall::parse(payload), header.time, true, out)
            }
            _ => {}
        }
        Decoded::Yes
    }

    fn place(&mut self, track: u32, event: Event, _: &mut Emitter) {
        if let Some(decoder) = self.decoder(track.wrapping_sub(1) as u16) {
            decoder.place(event);
        }
    }

    fn gap(&mut self, _: &mut Emitter) {
        self.workers.decoders().chain([&mut self.decoder]).for_each(decode::Decoder::gap);
    }

    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter) {
        self.decoder.flush(out);
        self.workers.flush(complete, out);
        let complete = complete.filter(|_| self.stopped.is_none()).unwrap_or(self.last_record);
        out.progress(out.time(complete.saturating_sub(IN_FLIGHT_NS)));
    }

    fn stop(&mut self, blocked: Vec<Thread>, out: &mut Emitter) {
        self.stopped = Some((clock::now(), blocked));
        self.probes = None;
        self.lease.end();
        self.workers.stop(out);
    }

    fn finish(&mut self, _: &mut Kernel, out: &mut Emitter) {
        let (when, blocked) = self.stopped.take().unwrap_or_default();
        blocked.iter().for_each(|thread| self.syscall(&thread.syscall, when, false, out));
        self.decoder.flush(out);
        self.workers.flush(None, out);
        let unreached = self.workers.unreached();
        if unreached > 0 {
            let reason = "they ended, or stayed busy, before the agent could start in them; \
                          launch it to trace them from their start: ajaxtrace -- node …";
            out.skip(SkipCode::Busy, counted(unreached, "worker thread", "worker threads"), reason);
        }
    }
}
