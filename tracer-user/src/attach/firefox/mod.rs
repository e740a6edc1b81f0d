//! A running Firefox, through the agent in `tracer-agents/js/firefox`.
//!
//! The whole browser is one process of the trace. Each main thread of a content process, and each
//! worker, is a track in it.

mod attach;
mod marionette;
mod probe;

use std::collections::BTreeMap;

use anyhow::Result;
pub use attach::{FLAGS, examine, is_child};
use tracer_common::protocol::{
    batch::PARENT_TRACK,
    control::{Command, Message},
};
use tracer_core::model::{SkipCode, event::Pid};
use tracer_decode::Emitter;

use super::{
    agent::{Received, Transport},
    lease::Lease,
};
use crate::{
    kernel::{Kernel, Probes, Slot},
    process::{NamespacePid, Process},
};

/// The parent process's lease, over which each process asks for a probe of its own.
struct Firefox {
    lease: Lease,
    parent: Process,
    library: probe::Library,
    slot: Slot,
    /// By the track of each process's main thread.
    probes: BTreeMap<u32, (Pid, Probes)>,
    is_stopping: bool,
    is_restored: bool,
}

impl Transport for Firefox {
    fn send(&mut self, command: Command) {
        self.is_stopping |= matches!(command, Command::Stop);
        self.lease.send(&command);
    }

    fn receive(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<Option<Received>> {
        let Some(mut message) = self.lease.receive()? else { return Ok(None) };
        match message {
            Message::Probe { track, pid, descriptor } => {
                let Ok(process) = attach::member(&self.parent, NamespacePid(pid)) else {
                    return Ok(Some(Received::Message(message)));
                };
                match self.library.attach(&process, descriptor, kernel, self.slot) {
                    Ok(probes) => {
                        self.probes.insert(track, (process.pid, probes));
                        self.lease.send(&Command::Probed { track });
                    }
                    Err(error) if track == PARENT_TRACK => return Err(error),
                    // One that starts as we stop closes its probe, and says if that cost any calls.
                    Err(_) if self.is_stopping || process.has_exited() => {}
                    Err(error) => {
                        out.skip(SkipCode::NotAttached, process.to_string(), format!("{error:#}"));
                        message = Message::Gone { track, has_exited: false };
                    }
                }
            }
            Message::Gone { track, .. } => _ = self.probes.remove(&track),
            Message::Restored => self.is_restored = true,
            _ => {}
        }
        Ok(Some(Received::Message(message)))
    }

    fn is_closed(&self) -> bool {
        self.lease.is_closed()
    }

    fn other_processes(&self) -> Vec<Pid> {
        self.probes.values().map(|&(pid, _)| pid).collect()
    }

    fn close(&mut self, out: &mut Emitter) {
        if !self.is_restored && !self.lease.is_closed() {
            out.skip(SkipCode::Busy, "the last calls of a tab", "it was too busy to send them");
        }
    }
}
