//! Chromium, through the DevTools protocol and the agent in `tracer-agents/js/chromium`.
//!
//! Its scripts are rewritten as they load. Their batches skip the ring, and join at the decoder.

mod address;
mod attach;
mod departures;
mod documents;
mod driver;
mod hashes;
mod html;
mod protocol;
mod reports;
mod requests;
mod responses;
mod rewriting;
mod targets;
mod transport;
mod watchdog;

use std::{
    sync::{
        Arc,
        mpsc::{self, Sender, TryRecvError},
    },
    thread,
};

use anyhow::Result;
pub use attach::{Blink, CLOCK_FLAG, examine, is_child};
use driver::Driver;
use reports::{Report, Reports};
use tracer_common::{ring::Header, syscall::Thread};
use tracer_core::{
    event::{Event, Record, ThreadId},
    time::Nanos,
};
pub use watchdog::watch;

use super::{
    Decoded, Emitter, Greeting, News, Session, batches::LAG_NS, rewritten::Decoder,
    scripts::Scripts,
};
use crate::{
    cli::Capture,
    js::Rewriter,
    kernel::{self, Kernel},
    process::Process,
};

enum Command {
    Show(String),
    Reload,
}

struct Chromium {
    /// Until it starts.
    driver: Option<Driver>,
    /// Dropping it tells the driver to stop.
    commands: Option<Sender<Command>>,
    reports: Reports,
    decoder: Decoder,
    scripts: Scripts,
    version: String,
    first_command: Option<Command>,
    caught_up: u64,
    complete: u64,
    wants_syscalls: bool,
    counts_objects: bool,
}

impl Chromium {
    fn new(
        driver: Driver,
        reports: Reports,
        rewriter: Arc<Rewriter>,
        (version, first_command): (String, Option<Command>),
        process: &Process,
        options: &Capture,
    ) -> Self {
        Self {
            driver: Some(driver),
            commands: None,
            reports,
            decoder: Decoder::new(rewriter, process.clock_offset()),
            scripts: Scripts::new(&options.js_include),
            version,
            first_command,
            caught_up: 0,
            complete: 0,
            wants_syscalls: options.syscalls,
            counts_objects: options.objects,
        }
    }

    fn greeting(&mut self, out: &mut Emitter) -> Greeting {
        if self.wants_syscalls {
            out.skipped("Chromium's syscalls", "a page cannot show the kernel where it is");
        }
        if self.counts_objects {
            out.objects(out.time(kernel::now()), Vec::new());
        }
        if let Some((commands, command)) = self.commands.as_ref().zip(self.first_command.take()) {
            let _ = commands.send(command);
        }
        let selected = format!(
            "{}; Chromium shows no built-in calls, layout or collections",
            self.scripts.describe()
        );
        Greeting {
            version: self.version.clone(),
            probes: "rewritten",
            probe_cost: Nanos::ZERO,
            selected,
        }
    }

    fn hear(&mut self, report: Report, out: &mut Emitter) {
        match report {
            Report::Ready | Report::Done => {}
            Report::Lost(count) => out.loss(count, kernel::now()),
            Report::Clock { is_coarse: true, .. } => {
                let reason = format!(
                    "a worker's clock moves in steps of 0.1 ms, and so does a page's without {CLOCK_FLAG}"
                );
                out.skipped("the exact times of short calls", reason);
            }
            Report::Clock { probe_cost, .. } => {
                out.records.push(Record::ProbeCost { process: out.process(), cost: probe_cost })
            }
            Report::Batch(batch) => self.decoder.batch(&batch, kernel::now(), out),
            Report::Network { track, time, actions } => {
                let time = out.time(time);
                out.run(
                    ThreadId(track),
                    0,
                    actions.into_iter().map(|action| Event { time, action }).collect(),
                );
            }
            Report::Objects(changes) => {
                self.decoder.objects(&changes, out.time(kernel::now()), out)
            }
            Report::Script { url, is_selected, matched } => {
                self.scripts.add(url, is_selected, &matched)
            }
            Report::Skipped { name, reason } => out.skipped(name, reason),
            Report::Gone(track) => self.decoder.tracks.end(
                &(track..track.saturating_add(1)),
                out.time(kernel::now()),
                out,
            ),
            Report::CaughtUp { now, complete } => (self.caught_up, self.complete) = (now, complete),
        }
    }
}

impl Session for Chromium {
    fn start(&mut self) {
        let (commands, heard) = mpsc::channel();
        self.commands = Some(commands);
        if let Some(driver) = self.driver.take() {
            thread::spawn(move || {
                driver.run(&heard).inspect_err(|error| log::debug!("Chromium: {error:#}"))
            });
        }
    }

    fn listen(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<News> {
        let began = kernel::now();
        // A page can send faster than this decodes, and the other targets must have their turn.
        while self.caught_up < began {
            match self.reports.next() {
                Ok(Report::Ready) => return Ok(News::Ready(self.greeting(out))),
                Ok(Report::Done) | Err(TryRecvError::Disconnected) => return Ok(News::Done),
                Ok(report) => self.hear(report, out),
                Err(TryRecvError::Empty) => break,
            }
        }
        Ok(News::Nothing)
    }

    fn decode(&mut self, _: &Header, _: &[u8], _: bool, _: &mut Emitter) -> Decoded {
        Decoded::Yes
    }

    fn gap(&mut self, _: &mut Emitter) {}

    fn flush(&mut self, _: Option<u64>, out: &mut Emitter) {
        out.progress(out.time(self.complete.saturating_sub(LAG_NS)));
    }

    fn stop(&mut self, _: Vec<Thread>, _: &mut Emitter) {
        self.commands = None;
    }

    fn finish(&mut self, out: &mut Emitter) {
        self.scripts.finish(out);
    }
}
