//! The capture loop: attaches, drains the ring, and detaches.
//!
//! Analysis and output run on a thread of their own, so that a slow terminal can cost events,
//! which are counted, but can never delay the restoring of a target.

mod pipeline;
mod signals;
mod target;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
pub use pipeline::Show;
use tokio::sync::mpsc;
use tracer_common::ring::MAX_TARGETS;
use tracer_core::{
    event::{Clock, Pid, Record},
    time::Nanos,
    view::text::printable,
};

use crate::{
    cli::Capture,
    kernel::{self, Kernel, Slot, requirements},
    messages::say,
    process::Process,
    runtime::{Runtime, firefox::launch::Browser},
};
use pipeline::{Delivery, Pipeline};
use signals::StopSignals;
use target::{Phase, Target};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How much of the ring is decoded at a time, and how many such rounds may wait for analysis.
/// Together they bound the memory between the two threads.
const ROUND_BYTES: usize = 512 << 10;
const ROUNDS_QUEUED: usize = 8;

pub fn run(options: &Capture, show: Show) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        // First, so that no signal finds a target half attached.
        let mut signals = StopSignals::new()?;
        let pipeline = Pipeline::new(options, show)?;
        let mut capture = Loop::attach(options)?;

        let (sender, receiver) = mpsc::channel(ROUNDS_QUEUED);
        let analysis = std::thread::spawn(move || pipeline.run(receiver));
        let captured = capture.run(options.duration, &mut signals, sender).await;
        drop(capture);
        signals.ensure_patient()?;
        while !analysis.is_finished() {
            tokio::select! {
                () = tokio::time::sleep(POLL_INTERVAL) => {}
                signal = signals.next() => signal?,
            }
        }
        let analysed = analysis.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        captured.and(analysed)
    })
}

struct Loop {
    /// By slot. Servers come first, so that none misses a request that a traced client sends.
    targets: Vec<Target>,
    kernel: Kernel,
    records: Vec<Record>,
    /// Last, so that it outlives its session.
    browser: Option<Browser>,
}

impl Loop {
    /// Checks every target before it touches any.
    fn attach(options: &Capture) -> Result<Self> {
        let jvms = options.jvm_pid.iter().map(|&pid| (Pid(pid), Runtime::Jvm));
        let mut wanted = Vec::new();
        for target in jvms.chain(options.js_pid.iter().map(|&pid| (Pid(pid), Runtime::Node))) {
            if !wanted.contains(&target) {
                wanted.push(target);
            }
        }
        if wanted.len() + usize::from(options.open.is_some()) > MAX_TARGETS as usize {
            bail!("ajaxtrace traces at most {MAX_TARGETS} processes at once");
        }
        let processes: Vec<Process> =
            wanted.iter().map(|&(pid, _)| Process::open(pid)).collect::<Result<_>>()?;
        requirements::privileges()?;
        requirements::kernel_version()?;
        requirements::uprobes()?;
        let failure = |process: &Process| format!("cannot attach to {process}");
        let mut candidates = Vec::new();
        for (process, (_, runtime)) in processes.into_iter().zip(wanted) {
            let (runtime, candidate) =
                runtime.examine(&process).with_context(|| failure(&process))?;
            let claim = process.claim().with_context(|| failure(&process))?;
            candidates.push((process, runtime, candidate, claim));
        }
        let mut browser = None;
        if let Some(url) = &options.open {
            let (launched, process, candidate) =
                Browser::launch(url, options.headless).context("cannot start Firefox")?;
            let claim = process.claim()?;
            candidates.push((process, Runtime::Firefox, Box::new(candidate), claim));
            browser = Some(launched);
        }

        let mut kernel = Kernel::load(options.buffer_size, options.syscalls)?;
        let clock = Clock {
            monotonic_ns: kernel::now(),
            unix_ns: Nanos::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).0,
            boot: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_default()
                .trim()
                .into(),
        };
        let mut targets = Vec::new();
        for (index, (process, runtime, candidate, claim)) in candidates.into_iter().enumerate() {
            let slot = Slot(index as u16);
            let session = candidate
                .attach(&process, options, &mut kernel, slot)
                .with_context(|| failure(&process))?;
            log::debug!(
                "attached to {process} after {} ms",
                (kernel::now() - clock.monotonic_ns) / 1_000_000
            );
            targets.push(Target::new(process, runtime, session, claim, slot, &clock));
        }
        Ok(Self { targets, kernel, records: vec![Record::Clock(clock)], browser })
    }

    async fn run(
        &mut self,
        duration: Option<Duration>,
        signals: &mut StopSignals,
        analysis: mpsc::Sender<Delivery>,
    ) -> Result<()> {
        let mut live_since: Option<Instant> = None;
        let mut is_stopping = false;
        let mut is_behind = false;
        while !self.targets.iter().all(|target| target.phase == Phase::Ended) {
            if let Some(next) = self.targets.iter_mut().find(|target| target.phase < Phase::Live) {
                next.start();
            } else if live_since.is_none() && !is_stopping {
                live_since = Some(Instant::now());
                let _ = analysis.send(Delivery::Live).await;
                self.announce(duration);
            }

            let deadline =
                live_since.zip(duration).and_then(|(since, duration)| since.checked_add(duration));
            let turn = async {
                // Without this a loop that is behind would never hear of a signal.
                tokio::task::yield_now().await;
                if !is_behind {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                analysis.reserve().await
            };
            let has_quit = self.browser.is_some()
                && self.targets.last().is_some_and(|browser| browser.phase == Phase::Ended);
            let turn = tokio::select! {
                biased;
                signal = signals.next() => signal.map(|()| None)?,
                () = async {}, if has_quit && !is_stopping => None,
                () = sleep_until(deadline), if !is_stopping => None,
                permit = turn => Some(permit),
            };
            // The channel closes when the analysis fails, and the records then have no use.
            if !matches!(turn, Some(Ok(_))) && !std::mem::replace(&mut is_stopping, true) {
                self.stop()?;
            }
            let Some(permit) = turn else { continue };
            is_behind = !self.round()?;
            let records = std::mem::take(&mut self.records);
            if let Ok(permit) = permit {
                permit.send(Delivery::Records(records));
            }
        }
        self.targets.iter_mut().find_map(|target| target.failure.take()).map_or(Ok(()), Err)
    }

    fn announce(&self, duration: Option<Duration>) {
        for target in &self.targets {
            say(printable(&format!("{}: {}", target.process, target.selected)));
        }
        let names: Vec<String> =
            self.targets.iter().map(|target| target.process.to_string()).collect();
        let until = duration.map_or(". Ctrl-C stops.".into(), |time| {
            format!(" for {}.", humantime::format_duration(time))
        });
        say(printable(&format!("Tracing {}{until}", names.join(" and "))));
    }

    /// Decodes what is in the ring. Returns whether that was all of it.
    fn round(&mut self) -> Result<bool> {
        let began = kernel::now();
        for target in &mut self.targets {
            target.before_round(&mut self.kernel)?;
        }
        let targets = &mut self.targets;
        let ran_empty = self.kernel.drain(ROUND_BYTES, |header, payload| {
            if let Some(target) = targets.get_mut(usize::from(header.target)) {
                target.take(&header, payload);
            }
        });
        for target in &mut self.targets {
            target.after_round(ran_empty.then_some(began), &mut self.kernel, &mut self.records)?;
        }
        Ok(ran_empty)
    }

    /// Clients first, for the same reason that they started last.
    fn stop(&mut self) -> Result<()> {
        self.kernel.detach_tracepoints();
        self.targets.iter_mut().rev().try_for_each(|target| target.stop(&mut self.kernel))
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
