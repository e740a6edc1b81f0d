//! `ajaxtrace sample`: a capture with no agents and no probes, only the timer.

use std::{
    collections::BTreeMap,
    process::{Child, Command},
    time::Instant,
};

use anyhow::{Context, Result};
use tracer_common::{
    observe::{Sampled, scope},
    ring::Header,
};
use tracer_core::model::{
    event::{self, Clock, Pid, ProcessId, Record, Role},
    samples::SAMPLER,
    text::printable,
    time::Time,
};
use tracer_decode::Emitter;

use super::{
    GRACE, POLL_INTERVAL,
    analysis::Analysis,
    outbox::Outbox,
    pipeline::{Delivery, Pipeline},
    signals::StopSignals,
};
use crate::{
    attach::Runtime,
    clock,
    kernel::{Kernel, Observations, Slot, requirements},
    launch,
    messages::say,
    output,
    process::{self, Process},
    sample::{self, Binaries, Sampler, Snapshot},
    settings::{Outputs, Sample},
    user::User,
};

/// Every process shares it, and with it one count of what was lost.
const SLOT: Slot = Slot(0);
const ROUND_BYTES: usize = 8 << 20;
const WHOLE_FAMILY: u16 = scope::ITSELF | scope::DESCENDANTS;

/// One program that one process runs.
struct Subject {
    sampler: Sampler,
    out: Emitter,
}

struct Sampling<'a> {
    options: &'a Sample,
    clock: Clock,
    /// Those that were given by their pids, until they exit.
    named: Vec<Process>,
    subjects: BTreeMap<Pid, Subject>,
    binaries: Binaries,
    last_process: u32,
    /// Ours, which a launched command has until its `exec`.
    own_image: u64,
    lost: u64,
    outbox: Outbox,
}

/// Returns the exit status, which is a launched command's own.
pub fn run((options, outputs): (Sample, Outputs)) -> Result<u8> {
    let options = &options;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut child = None;
    let sampled = runtime.block_on(async {
        let mut signals = StopSignals::new()?;
        let pipeline = Pipeline::new(outputs)?;
        let (mut sampling, mut kernel) = Sampling::start(options)?;
        let command = launched(options)?;

        let analysis = Analysis::start(pipeline, &signals);
        let captured =
            sampling.run(&mut kernel, (command, &mut child), &mut signals, &analysis).await;
        drop(kernel);
        captured.and(analysis.finish(sampling.outbox.take(), &mut signals).await)
    });
    let status = child.map(|mut child| child.wait()).transpose()?.map_or(0, launch::shell_status);
    match sampled {
        Err(error) if !output::is_closed_pipe(&error) => Err(error),
        _ => Ok(status),
    }
}

fn launched(options: &Sample) -> Result<Option<Command>> {
    let Some((program, arguments)) = options.command.split_first() else { return Ok(None) };
    let mut command = Command::new(program);
    if launch::find(program.as_ref())?.ends_with("java") {
        command.args(sample::PRECISE_JAVA);
    }
    command.args(arguments);
    User::behind_sudo().into_iter().for_each(|user| user.will_run(&mut command));
    Ok(Some(command))
}

impl<'a> Sampling<'a> {
    fn start(options: &'a Sample) -> Result<(Self, Kernel)> {
        let named: Vec<Process> =
            options.pid.iter().map(|&pid| Process::open(Pid(pid))).collect::<Result<_>>()?;
        requirements::privileges()?;
        requirements::kernel_version()?;
        process::own_proc()?;
        for process in &named {
            let has_code = |files: Vec<_>| {
                anyhow::ensure!(!files.is_empty(), "it has exited, or is a thread of the kernel");
                process.memory().map(drop)
            };
            process
                .mapped_files()
                .and_then(has_code)
                .with_context(|| format!("cannot sample {process}"))?;
        }
        let observations = Observations {
            sample_period: Some(crate::settings::period(options.hz)),
            only_samples: true,
            ..Observations::default()
        };
        let mut kernel = Kernel::load(options.buffer_size, false, false, observations)?;
        let (clock, mut outbox) = (super::start_clock(), Outbox::new(false));
        outbox.push(Record::Clock(clock.clone()));
        let mut sampling = Self {
            options,
            outbox,
            clock,
            named,
            subjects: BTreeMap::new(),
            binaries: Binaries::default(),
            last_process: 0,
            own_image: procfs::process::Process::myself()?.stat()?.startstack,
            lost: 0,
        };
        let request = |scope| Sampled { target: SLOT.0, scope, function_shared: 0 };
        for pid in options.pid.iter().map(|&pid| Pid(pid)) {
            sampling.meet(pid);
            kernel.sample(pid, request(WHOLE_FAMILY))?;
        }
        if !options.command.is_empty() {
            kernel.sample(Pid(std::process::id()), request(scope::DESCENDANTS))?;
        }
        sampling.update(&mut kernel);
        Ok((sampling, kernel))
    }

    async fn run(
        &mut self,
        kernel: &mut Kernel,
        (command, child): (Option<Command>, &mut Option<Child>),
        signals: &mut StopSignals,
        analysis: &Analysis,
    ) -> Result<()> {
        let _ = analysis.sender.send(Delivery::Live).await;
        let program = self.options.command.first().map(|name| name.to_string_lossy().into_owned());
        let names: Vec<String> = self.named.iter().map(Process::to_string).chain(program).collect();
        let until = self.options.duration.map_or(". Ctrl-C stops.".into(), |time| {
            format!(", for {}.", humantime::format_duration(time))
        });
        say(printable(&format!(
            "Tracing {} by samples, at {} Hz{until}",
            names.join(" and "),
            self.options.hz
        )));
        let mut deadline = self.options.duration.and_then(|it| Instant::now().checked_add(it));
        *child = command.map(|mut command| launch::spawn(&mut command)).transpose()?;

        let (mut is_stopping, mut is_behind) = (false, false);
        while !is_stopping || is_behind {
            tokio::select! {
                biased;
                signal = signals.next() => {
                    signal?;
                    deadline = Some(Instant::now() + if child.is_some() { GRACE } else { Default::default() });
                }
                () = tokio::task::yield_now(), if is_behind => {}
                () = tokio::time::sleep(POLL_INTERVAL) => {}
            }
            is_stopping |= deadline.is_some_and(|deadline| deadline <= Instant::now())
                || child
                    .as_mut()
                    .map_or(self.named.is_empty(), |child| !matches!(child.try_wait(), Ok(None)));
            if is_stopping {
                kernel.detach_tracepoints();
            }
            is_behind = !self.round(kernel)?;
            let _ = analysis.sender.send(Delivery::Items(self.outbox.take())).await;
            is_stopping |= analysis.has_failed();
        }
        std::mem::take(&mut self.subjects).into_values().for_each(|subject| self.end(subject));
        Ok(())
    }

    /// Decodes what is in the ring. Returns whether that was all of it.
    fn round(&mut self, kernel: &mut Kernel) -> Result<bool> {
        // Their pids may be used again.
        for process in self.named.extract_if(.., |process| process.has_exited()) {
            kernel.stop_sampling(process.pid)?;
            say(printable(&format!("{process} has exited.")));
        }
        let exited: Vec<Pid> = self.subjects.values().flat_map(|it| it.sampler.exited()).collect();
        let ran_empty = kernel.drain(ROUND_BYTES, |header, payload| self.take(&header, payload));
        for pid in exited.into_iter().filter(|_| ran_empty) {
            // One that could not be looked at in the middle of an `exec` seems to have gone.
            if !self.named.iter().any(|process| process.pid == pid) {
                kernel.stop_sampling(pid)?;
            }
            self.subjects.remove(&pid).into_iter().for_each(|subject| self.end(subject));
        }
        self.update(kernel);

        let (lost, now) = (kernel.target(SLOT)?.lost, self.now());
        self.subjects.values_mut().for_each(|it| self.outbox.extend(it.out.records.drain(..)));
        if lost > self.lost {
            let count = lost - std::mem::replace(&mut self.lost, lost);
            self.outbox.push(Record::Loss {
                process: ProcessId::default(),
                count,
                from: now,
                to: now,
            });
        }
        Ok(ran_empty)
    }

    fn update(&mut self, kernel: &mut Kernel) {
        for (&pid, subject) in &mut self.subjects {
            let is_named = self.options.pid.contains(&pid.0);
            subject.sampler.update(
                kernel,
                SLOT,
                (pid, if is_named { WHOLE_FAMILY } else { scope::ITSELF }),
            );
        }
    }

    fn now(&self) -> Time {
        Time(clock::now().saturating_sub(self.clock.monotonic_ns))
    }

    fn take(&mut self, header: &Header, payload: &[u8]) {
        let Some(snapshot) = Snapshot::parse(payload, header.time) else { return };
        let pid = Pid(snapshot.head.pid);
        // Without address randomisation, other programs can have the same image.
        let is_ours =
            || Process::open(pid).is_ok_and(|it| it.parent() == Some(Pid(std::process::id())));
        if pid.0 == std::process::id() || (snapshot.head.image == self.own_image && is_ours()) {
            return;
        }
        if self.subjects.get(&pid).is_none_or(|subject| subject.sampler.is_outdated(&snapshot)) {
            self.meet(pid);
        }
        if let Some(Subject { sampler, out }) = self.subjects.get_mut(&pid) {
            sample::emit_loose(sampler.walk(&snapshot, &mut self.binaries, out), &snapshot, out);
        }
    }

    fn meet(&mut self, pid: Pid) {
        let mut sampler = Sampler::new(self.options.hz);
        sampler.prepare(pid, &mut self.binaries);
        let process = sampler.process(pid);
        // One that has just started has not loaded its runtime yet.
        let runtime = process.and_then(|process| match process.name.as_str() {
            "java" => Some(Runtime::Jvm),
            "node" => Some(Runtime::Node),
            _ => Runtime::detect(process).ok()?,
        });
        self.last_process += 1;
        let id = ProcessId(self.last_process);
        self.outbox.push(Record::Process(event::Process {
            id,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid,
            name: process.map_or("(exited)".into(), |process| process.name.clone()),
            runtime: runtime.map_or("native", Runtime::name).into(),
            role: runtime.map_or(Role::Native, Runtime::role),
            probes: SAMPLER.into(),
            boot: self.clock.boot.clone(),
            since: self.now(),
            ..event::Process::default()
        }));
        let what = format!("every thread, at {} Hz", self.options.hz);
        self.outbox.push(Record::Selected { process: id, what });
        let subject = Subject { sampler, out: Emitter::new(id, self.clock.monotonic_ns) };
        self.subjects.insert(pid, subject).into_iter().for_each(|earlier| self.end(earlier));
    }

    fn end(&mut self, Subject { mut out, .. }: Subject) {
        self.outbox.extend(out.records.drain(..));
        self.outbox.push(Record::Ended { process: out.process(), time: self.now() });
    }
}
