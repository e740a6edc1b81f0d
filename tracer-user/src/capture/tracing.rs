//! A capture with agents and probes: attaches to each target, and hands it its records.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tracer_common::ring::MAX_TARGETS;
use tracer_core::model::{
    SkipCode, Skipped,
    event::{Clock, Pid, ProcessId, Record, Role},
};

use super::{
    POLL_INTERVAL,
    death::{self, ExitCheck},
    discovery::{Discovery, Finding},
    event_loop::{self, Source},
    outbox::Outbox,
    target::{Phase, Provenance, Target},
};
use crate::{
    attach::{Runtime, Setup, listeners::Listeners},
    clock,
    kernel::{Kernel, Slot, requirements},
    launch::{Arrival, Launcher, Program, browser::Browser},
    observe::{self, Observer},
    otlp::wall_clock::WallClock,
    process::{self, Process},
    settings::{Capture, JvmProbes, Outputs},
};

/// How much of the ring is decoded at a time.
const ROUND_BYTES: usize = 512 << 10;
/// Waking up costs as much as a hundred requests, so a ring that fills slowly is read less often.
const LONG_PAUSE: Duration = Duration::from_millis(50);
/// That needs a ring with room for a burst, of which a pause fills under this share.
const ROOMY_RING: u32 = 16 << 20;
const QUIET_SHARE: u32 = 16;
/// How long a browser waits for a launched command to listen at its URL.
const SERVER_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the exit status, which is a launched command's own.
pub fn run((options, outputs): (Capture, Outputs)) -> Result<u8> {
    let mut launcher = None;
    let traced = event_loop::run(outputs, options.duration, |outbox| {
        Tracing::attach(&options, &mut launcher, outbox)
    });
    launcher.iter().filter(|_| traced.is_ok()).for_each(Launcher::warn_of_silence);
    event_loop::exit_status(traced, launcher.map(Launcher::into_program))
}

struct Tracing<'a> {
    options: &'a Capture,
    /// By slot. Servers come first, so that none misses a request that a traced client sends.
    targets: Vec<Target>,
    last_process: u32,
    kernel: Kernel,
    /// How many bytes have come since the ring last ran empty, and when that was.
    drained: (usize, Instant),
    fills_slowly: bool,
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

impl<'a> Tracing<'a> {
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
        observe::check_all(&options.native, &processes, expects_more, &kernel)?;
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

        let clock = clock::start();
        outbox.push(Record::Clock(clock.clone()));
        outbox.lacks_values = !options.values.is_empty();
        let mut capture = Self {
            options,
            targets: Vec::new(),
            last_process: 0,
            kernel,
            drained: (0, Instant::now()),
            fills_slowly: false,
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
            _ if runtime.role() == Role::Browser => {}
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
        let waited = launcher.program.start()?;
        Ok(waited < SERVER_TIMEOUT && !launcher.program.has_exited() && !self.listeners.has(url))
    }
}

impl Source for Tracing<'_> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn program(&mut self) -> Option<&mut Program> {
        Some(&mut self.launcher.as_mut()?.program)
    }

    /// Starts the targets one at a time.
    fn prepare(&mut self) -> Result<bool> {
        let Some(next) = self.targets.iter().position(|target| target.phase < Phase::Live) else {
            return Ok(!self.is_surveying);
        };
        if !self.awaits_server(next)? {
            self.targets[next].start();
        }
        Ok(false)
    }

    fn introduce(&self) -> (Vec<String>, Option<String>) {
        let all = self.options.all.then(|| "every JavaScript runtime and JVM".to_owned());
        (self.targets.iter().filter_map(Target::introduce_if_named).chain(all).collect(), None)
    }

    /// Attaches to what the launched command has started, and to what discovery has found.
    fn add_new_processes(&mut self) {
        while let Some(arrival) = self.launcher.as_mut().and_then(Launcher::next_arrival) {
            self.add_or_skip(arrival, Provenance::Launched);
        }
        self.name_untraced(false);
        while let Some((exec, discovery)) = self.kernel.next_exec().zip(self.discovery.as_ref()) {
            discovery.report_exec(exec);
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

    fn has_quit(&mut self) -> bool {
        let is_closed = |(_, slot): &(Browser, usize)| self.targets[*slot].phase == Phase::Ended;
        let is_settled = self.targets.iter().all(|target| target.phase >= Phase::Live);
        self.browser.as_ref().is_some_and(is_closed)
            || (is_settled && self.program().is_some_and(Program::has_exited))
    }

    fn round(&mut self) -> Result<bool> {
        self.outbox.extend(self.wall_clock.look().map(Record::ClockStep));
        let began = clock::now();
        self.outbox.extend(self.kernel.misses(false));
        for target in self.targets.iter_mut().filter(|target| target.phase != Phase::Ended) {
            target.before_round(&mut self.kernel)?;
        }
        let (targets, outbox) = (&mut self.targets, &mut self.outbox);
        let ran_empty = self.kernel.drain(ROUND_BYTES, |header, payload| {
            self.drained.0 += size_of_val(&header) + payload.len();
            if let Some(target) = targets.get_mut(usize::from(header.target)) {
                target.take(&header, payload, outbox);
            }
        });
        for target in &mut self.targets {
            target.after_round(ran_empty.then_some(began), &mut self.kernel, &mut self.outbox)?;
        }
        if ran_empty {
            let (bytes, since) = std::mem::replace(&mut self.drained, (0, Instant::now()));
            let in_long_pause = bytes as f64 * LONG_PAUSE.div_duration_f64(since.elapsed());
            self.fills_slowly = in_long_pause < f64::from(self.options.buffer_size / QUIET_SHARE);
        }
        Ok(ran_empty)
    }

    /// Only JVMs' agents never wait for us, and only muting keeps one loop from filling the ring.
    fn pause(&self) -> Duration {
        let Capture { mute, jvm_probes, buffer_size, .. } = *self.options;
        let is_tame = mute && jvm_probes == JvmProbes::Agent && !self.options.watches_threads();
        let can_wait = self.launcher.is_none() && self.targets.iter().all(Target::can_wait);
        match is_tame && can_wait && self.fills_slowly && buffer_size >= ROOMY_RING {
            true => LONG_PAUSE,
            false => POLL_INTERVAL,
        }
    }

    /// Clients first, for the same reason that they started last.
    fn stop(&mut self) -> Result<()> {
        self.name_untraced(true);
        self.kernel.detach_tracepoints();
        self.discovery = None;
        self.targets.iter_mut().rev().try_for_each(|target| target.stop(&mut self.kernel))
    }

    fn is_over(&self, is_stopping: bool) -> bool {
        let expects_more = (self.launcher.is_some() || self.discovery.is_some()) && !is_stopping;
        !expects_more && self.targets.iter().all(Target::is_over)
    }

    fn finish(&mut self) -> Result<()> {
        self.outbox.extend(self.kernel.misses(true));
        if self.outbox.lacks_values {
            let reason = "no traced function of such a name was called with arguments; `ajaxtrace report` has the names";
            self.skip(Skipped::new(
                SkipCode::NoMatch,
                format!("--values {}", self.options.values.join(", ")),
                reason,
            ));
        }
        self.targets.iter_mut().find_map(|target| target.failure.take()).map_or(Ok(()), Err)
    }
}

fn too_many() -> String {
    format!("ajaxtrace traces at most {MAX_TARGETS} processes at once")
}
