//! Chromium, through the DevTools protocol and the agent in `tracer-agents/js/chromium`.
//!
//! Its scripts are rewritten as they load. Their batches skip the ring, and join at the decoder.

mod address;
mod attach;
mod documents;
mod driver;
mod events;
mod hashes;
mod html;
mod loads;
mod propagation;
mod protocol;
mod reports;
mod requests;
mod responses;
mod rewriting;
mod targets;
mod transport;
mod watchdog;

use std::{
    sync::mpsc::{self, Sender, TryRecvError},
    thread,
};

use anyhow::Result;
pub use attach::{Blink, CLOCK_FLAG, examine, is_child};
use driver::Driver;
use reports::{Report, Reports};
use tracer_common::protocol::control::Command;
use tracer_core::model::event::{Event, ThreadId};
use tracer_decode::Emitter;
pub use watchdog::watch;

use super::agent::{Received, Transport};
use crate::{clock, kernel::Kernel};

/// The way to the driver's thread, and back.
struct Chromium {
    /// Until it starts.
    driver: Option<Driver>,
    /// Dropping it tells the driver to stop.
    commands: Option<Sender<Command>>,
    reports: Reports,
    /// When this round of receiving began.
    round: Option<u64>,
    complete: u64,
    is_closed: bool,
}

impl Transport for Chromium {
    fn send(&mut self, command: Command) {
        match (command, self.driver.take()) {
            (Command::Start { .. }, Some(driver)) => {
                let (commands, heard) = mpsc::channel();
                self.commands = Some(commands);
                thread::spawn(move || {
                    driver.run(&heard).inspect_err(|error| log::debug!("Chromium: {error:#}"))
                });
            }
            (Command::Stop, _) => self.commands = None,
            (command, _) => _ = self.commands.as_ref().map(|it| it.send(command).is_ok()),
        }
    }

    fn receive(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<Option<Received>> {
        let began = *self.round.get_or_insert_with(clock::now);
        loop {
            match self.reports.next() {
                Ok(Report::Message(message)) => return Ok(Some(Received::Message(message))),
                Ok(Report::Batch(batch)) => return Ok(Some(Received::Batch(batch))),
                Ok(Report::Network { track, time, actions }) => {
                    let time = out.time(time);
                    let events = actions.into_iter().map(|action| Event { time, action });
                    out.run(ThreadId(track), 0, events.collect());
                }
                Ok(Report::CaughtUp { now, complete }) => {
                    self.complete = complete;
                    // A page can send faster than this decodes, and other targets must have their turn.
                    if now >= began {
                        break;
                    }
                }
                Err(error) => {
                    self.is_closed = error == TryRecvError::Disconnected;
                    break;
                }
            }
        }
        self.round = None;
        Ok(None)
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn complete(&self, _: Option<u64>) -> Option<u64> {
        Some(self.complete)
    }
}
