//! The capture loop: attaches, drains the ring, and detaches.
//!
//! Analysis runs on a thread of its own, and each output that has a reader on another. So no reader
//! can cost events, or delay the restoring of a target.

mod analysis;
pub mod death;
mod discovery;
mod exporter;
mod outbox;
mod outlet;
mod pipeline;
mod printer;
mod rates;
mod recorder;
pub mod sampling;
mod saved;
mod signals;
mod target;

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use analysis::Analysis;
use anyhow::{Context, Result, bail};
use death::ExitCheck;
use discovery::{Discovery, Finding};
use outbox::Outbox;
use pipeline::{Delivery, Pipeline};
use signals::StopSignals;
use target::{Phase, Provenance, Target};
use tracer_common::ring::MAX_TARGETS;
use tracer_core::model::{
    SkipCode, Skipped,
    event::{Clock, Pid, ProcessId, Record},
    text::printable,
    time::Nanos,
};

use crate::{
    attach::{Runtime, Setup, listeners::Listeners},
    clock,
    kernel::{Kernel, Slot, requirements},
    launch::{Arrival, Launcher, browser::Browser},
    messages::say,
    observe::{self, Observer},
    otlp::wall_clock::WallClock,
    output,
    process::{self, Process},
    settings::{Capture, Outputs},
};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How much of the ring is decoded at a time.
const ROUND_BYTES: usize = 512 << 10;

/// A launched command is given this long to end by itself after a signal, which it gets too.
const GRACE: Duration = Duration::from_secs(1);
const SERVER_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the exit status, which is a launched command's own.
pub fn run((options, outputs): (Capture, Outputs)) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut launcher = None;
    let traced = runtime.block_on(async {
        // First, so that no signal finds a target half attached.
        let mut signals = StopSignals::new()?;
        let pipeline = Pipeline::new(outputs)?;
        let mut capture = Loop::attach(&options, &mut launcher, pipeline.outbox())?;

        let analysis = Analysis::start(pipeline, &signals);
        let captured = capture.run(&mut signals, &analysis).await;
        let rest = capture.outbox.take();
        drop(capture);
        captured.and(analysis.finish(rest, &mut signals).await)
    });
    let Some(launcher) = launcher else { return traced.map(|()| 0) };
    if traced.is_ok() {
        launcher.warn_of_silence();
    }
    let status = launcher.wait()?;
    match traced {
        Err(error) if output::is_closed_pipe(&error) => Ok(status.unwrap_or(0)),
        traced => traced.map(|()| status.unwrap_or(0)),
    }
}

struct Loop<'a> {
    options: &'a Capture,
    /// By slot. Servers come first, so that none misses a request that a traced client sends.
    targets: Vec<Target>,
    last_process: u32,
    kernel: Kernel,
    clock: Clock,
    wall_clock: WallClock,
    outbox: Outbox,
    listeners: Arc<Listeners>,
    launcher: &'a mut Option<Launcher>,
    discovery: Option<Discovery>,
    /// Whether discovery is still looking at the processes that were there first.
    is_surveying: bool,
    /// With its slot. Last, so that it outlives its session.
    browser: Option<(Browser, usize)>,
}

impl<'a> Loop<'a> {
    /// Checks every target before it touches any.
    fn attach(
        options: &'a Capture,
        launcher: &'a mut Option<Launcher>,
        mut outbox: Outbox,
    ) -> Result<Self> {
        let jvms = options.jvm_pid.iter().map(|&pid| (Pid(pid), Runtime::Jvm));
        let mut wanted = Vec::new();
        for target in jvms.chain(options.js_pid.iter().map(|&pid| (Pid(pid), Runtime::Node))) {
            if !wanted.contains(&target) {
                wanted.push(target);
            }
        }
        let processes: Vec<Process> =
            wanted.iter().map(|&(pid, _)| Process::open(pid)).collect::<Result<_>>()?;
        requirements::privileges()?;
        requirements::kernel_version()?;
        requirements::uprobes()?;
        process::own_proc()?;
        let mut arrivals = Vec::new();
        for (process, (_, runtime)) in processes.into_iter().zip(wanted) {
            let failure = || format!("cannot attach to {process}");
            requirements::access(&process).with_context(failure)?;
            let (runtime, candidate) =
                runtime.examine(&process, options.jvm_probes).with_context(failure)?;
            let claim = process.claim().with_context(failure)?;
            arrivals.push((Arrival { process, runtime, candidate }, claim));
        }
        if arrivals.len() + usize::from(options.open.is_some()) > MAX_TARGETS as usize {
            bail!(too_many());
        }
        let kernel = Kernel::load(
            options.buffer_size,
            options.syscalls,
            options.all,
            options.observations(),
        )?;
        let expects_more = !options.command.is_empty() || options.open.is_some() || options.all;
        let processes: Vec<&Process> = arrivals.iter().map(|(it, _)| &it.process).collect();
        observe::check_all(&options.native, &processes, expects_more, kernel.has_multi_links())?;
        let listeners = Arc::<Listeners>::default();
        if !options.command.is_empty() {
            *launcher = Some(Launcher::prepare(options, listeners.clone())?);
        }
        let mut browser = None;
        if let Some(url) = &options.open {
            let (launched, arrival) = Browser::launch(url, options)?;
            let claim = arrival.process.claim()?;
            browser = Some((launched, arrivals.len()));
            arrivals.push((arrival, claim));
        }

        let clock = start_clock();
        outbox.push(Record::Clock(clock.clone()));
        let mut capture = Self {
            options,
            targets: Vec::new(),
            last_process: 0,
            kernel,
            wall_clock: WallClock::new(&clock),
            clock,
            outbox,
            listeners,
            launcher,
            discovery: None,
            is_surveying: options.all,
            browser,
        };
        for (mut arrival, claim) in arrivals {
            let failure = format!("cannot attach to {}", arrival.process);
            let process = arrival.process.try_clone().context(failure.clone())?;
            let prepared = arrival.candidate.prepare(&process, options);
            prepared
                .and_then(|()| capture.add(arrival, Provenance::Named(claim)))
                .map_err(|error| death::or_else(&process, error))
                .context(failure)?;
        }
        if options.one_in > 1 {
            let reason = "a JVM's agent picks them, and the totals cover those only; \
                          with no such agent, every request is traced";
            capture.skip(Skipped::new(
                SkipCode::NotPicked,
                format!("all but one request in {}", options.one_in),
                reason,
            ));
        }
        let named = capture.targets.iter().map(|target| target.process.pid);
        capture.discovery = options.all.then(|| Discovery::start(options.clone(), named));
        Ok(capture)
    }

    /// A slot is used again only once every other has been.
    fn add(
        &mut self,
        Arrival { process, runtime, candidate }: Arrival,
        provenance: Provenance,
    ) -> Result<&mut Target> {
        let unused = Some(self.targets.len()).filter(|&count| count < MAX_TARGETS as usize);
        let free = || self.targets.iter().rposition(Target::is_over);
        let index = unused.or_else(free).with_context(too_many)?;
        let slot = Slot(index as u16);
        self.kernel.set_target(slot, bytemuck::Zeroable::zeroed())?;
        match provenance {
            Provenance::Launched => self.listeners.add_launched(&process),
            _ => self.listeners.add_running(&process),
        }
        let observer = Observer::attach(&process, runtime, self.options, &mut self.kernel, slot)?;
        let setup = Setup {
            options: self.options,
            kernel: &mut self.kernel,
            slot,
            listeners: &self.listeners,
        };
        let session = candidate.attach(&process, setup)?;
        log::debug!(
            "attached to {process} after {} ms",
            (clock::now() - self.clock.monotonic_ns) / 1_000_000
        );
        self.last_process += 1;
        let target = Target::new(
            process,
            runtime,
            (session, observer),
            provenance,
            (slot, ProcessId(self.last_process)),
            &self.clock,
        );
        self.targets.splice(index..(index + 1).min(self.targets.len()), [target]);
        Ok(&mut self.targets[index])
    }

    /// Attaches to what the launched command has started, and to what discovery has found.
    fn welcome(&mut self) {
        while let Some(arrival) = self.launcher.as_mut().and_then(Launcher::next_arrival) {
            self.add_or_skip(arrival, Provenance::Launched);
        }
        self.name_untraced(false);
        while let Some((exec, discovery)) = self.kernel.next_exec().zip(self.discovery.as_ref()) {
            discovery.hear_of(exec);
        }
        while let Some(finding) = self.discovery.as_ref().and_then(Discovery::next_finding) {
            match finding {
                Finding::Traceable(arrival, claim) => {
                    self.add_or_skip(arrival, Provenance::Found(claim))
                }
                Finding::Untraceable(skipped) => self.skip(skipped),
                Finding::Surveyed => self.is_surveying = false,
            }
        }
    }

    fn name_untraced(&mut self, is_last: bool) {
        let untraced = self.launcher.as_mut().map(|launcher| launcher.untraced(is_last));
        untraced.into_iter().flatten().for_each(|it| self.skip(it));
    }

    fn add_or_skip(&mut self, arrival: Arrival, provenance: Provenance) {
        let (name, exit_check) =
            (arrival.process.to_string(), ExitCheck::of_attach(provenance.suspicion()));
        let death = exit_check.verdict(&arrival.process);
        let process = arrival.process.try_clone();
        let error = match self.add(arrival, provenance) {
            Ok(target) => return target.start(),
            Err(error) => format!("{error:#}"),
        };
        let death = death.or_else(|| exit_check.verdict(&process.ok()?));
        self.skip(death.unwrap_or(Skipped::new(SkipCode::NotAttached, name, error)));
    }

    fn skip(&mut self, skipped: Skipped) {
        self.outbox.push(Record::Skipped { process: ProcessId::default(), skipped });
    }

    /// With `--open` and a command, the command may be the page's server, and goes first.
    fn awaits_server(&mut self, slot: usize) -> Result<bool> {
        let is_browser = self.browser.as_ref().is_some_and(|(_, own)| *own == slot);
        let Some((launcher, url)) =
            self.launcher.as_mut().zip(self.options.open.as_ref()).filter(|_| is_browser)
        else {
            return Ok(false);
        };
        let waited = launcher.start()?;
        Ok(waited < SERVER_TIMEOUT && !launcher.has_exited() && !self.listeners.has(url))
    }

    /// Whether what we started has ended.
    fn has_quit(&mut self) -> bool {
        let is_closed = |(_, slot): &(Browser, usize)| self.targets[*slot].phase == Phase::Ended;
        let is_settled = self.targets.iter().all(|target| target.phase >= Phase::Live);
        self.browser.as_ref().is_some_and(is_closed)
            || (is_settled && self.launcher.as_mut().is_some_and(Launcher::has_exited))
    }

    async fn run(&mut self, signals: &mut StopSignals, analysis: &Analysis) -> Result<()> {
        let mut deadline: Option<Instant> = None;
        let (mut is_live, mut is_stopping, mut is_behind) = (false, false, false);
        while !self.targets.iter().all(Target::is_over)
            || ((self.launcher.is_some() || self.discovery.is_some()) && !is_stopping)
        {
            if let Some(next) = self.targets.iter().position(|target| target.phase < Phase::Live) {
                if !self.awaits_server(next)? {
                    self.targets[next].start();
                }
            } else if !is_stopping && !self.is_surveying && !std::mem::replace(&mut is_live, true) {
                deadline = self.options.duration.and_then(|it| Instant::now().checked_add(it));
                let _ = analysis.sender.send(Delivery::Live).await;
                self.announce();
                self.launcher.as_mut().map(Launcher::start).transpose()?;
            }
            if !is_stopping {
                self.welcome();
            }

            let turn = async {
                // Without this a loop that is behind would never hear of a signal.
                tokio::task::yield_now().await;
                if !is_behind {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                analysis.sender.reserve().await
            };
            let has_quit = !is_stopping && (analysis.has_failed() || self.has_quit());
            let turn = tokio::select! {
                biased;
                signal = signals.next() => {
                    signal?;
                    if is_live && self.launcher.is_some() {
                        deadline = Some(Instant::now() + GRACE);
                        continue;
                    }
                    None
                }
                () = async {}, if has_quit => None,
                () = sleep_until(deadline), if !is_stopping => None,
                permit = turn => Some(permit),
            };
            if !matches!(turn, Some(Ok(_))) && !std::mem::replace(&mut is_stopping, true) {
                self.stop()?;
            }
            let Some(permit) = turn else { continue };
            is_behind = !self.round()?;
            if self.outbox.is_due() {
                let items = self.outbox.take();
                if let Ok(permit) = permit {
                    permit.send(Delivery::Items(items));
                }
            }
        }
        self.outbox.extend(self.kernel.misses(true));
        self.targets.iter_mut().find_map(|target| target.failure.take()).map_or(Ok(()), Err)
    }

    fn announce(&self) {
        let all = self.options.all.then(|| "every JavaScript runtime and JVM".to_owned());
        let names = self.targets.iter().filter_map(Target::introduce_if_named).chain(all);
        let names: Vec<String> = names.chain(self.launcher.as_ref().map(Launcher::name)).collect();
        let until = self.options.duration.map_or(". Ctrl-C stops.".into(), |time| {
            format!(" for {}.", humantime::format_duration(time))
        });
        say(printable(&format!("Tracing {}{until}", names.join(" and "))));
    }

    /// Decodes what is in the ring. Returns whether that was all of it.
    fn round(&mut self) -> Result<bool> {
        self.outbox.extend(self.wall_clock.look().map(Record::ClockStep));
        let began = clock::now();
        self.outbox.extend(self.kernel.misses(false));
        for target in self.targets.iter_mut().filter(|target| target.phase != Phase::Ended) {
            target.before_round(&mut self.kernel)?;
        }
        let (targets, outbox) = (&mut self.targets, &mut self.outbox);
        let ran_empty = self.kernel.drain(ROUND_BYTES, |header, payload| {
            if let Some(target) = targets.get_mut(usize::from(header.target)) {
                target.take(&header, payload, outbox);
            }
        });
        for target in &mut self.targets {
            target.after_round(ran_empty.then_some(began), &mut self.kernel, &mut self.outbox)?;
        }
        Ok(ran_empty)
    }

    /// Clients first, for the same reason that they started last.
    fn stop(&mut self) -> Result<()> {
        self.name_untraced(true);
        self.kernel.detach_tracepoints();
        self.discovery = None;
        self.targets.iter_mut().rev().try_for_each(|target| target.stop(&mut self.kernel))
    }
}

fn start_clock() -> Clock {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Clock {
        monotonic_ns: clock::now(),
        unix_ns: Nanos::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).0,
        boot: boot.trim().into(),
    }
}

fn too_many() -> String {
    format!("ajaxtrace traces at most {MAX_TARGETS} processes at once")
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
