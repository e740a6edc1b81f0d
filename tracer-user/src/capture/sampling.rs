//! `ajaxtrace sample`: a capture with no agents and no probes, only the timer.

use std::{collections::BTreeMap, process::Command};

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
use tracer_decode::{Emitter, sample::Snapshot};

use super::{
    event_loop::{self, Source},
    outbox::Outbox,
};
use crate::{
    attach::Runtime,
    clock,
    kernel::{Kernel, Observations, Slot, requirements},
    launch::{self, Program},
    messages::say,
    process::{self, Process},
    sample::{self, Binaries, Sampler},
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
    kernel: Kernel,
    program: &'a mut Option<Program>,
    processes: Processes<'a>,
    /// Those that were given by their pids, until they exit.
    named: Vec<Process>,
    lost: u64,
    /// Whether the last round emptied the ring. Stopping asks for one more.
    is_drained: bool,
}

/// Names each sample, as that of the process that it was taken in.
struct Processes<'a> {
    options: &'a Sample,
    clock: Clock,
    subjects: BTreeMap<Pid, Subject>,
    binaries: Binaries,
    last_process: u32,
    /// Ours, which a launched command has until its `exec`.
    own_image: u64,
    outbox: Outbox,
}

/// Returns the exit status, which is a launched command's own.
pub fn run((options, outputs): (Sample, Outputs)) -> Result<u8> {
    let mut program = None;
    let sampled = event_loop::run(outputs, options.duration, |outbox| {
        Sampling::start(&options, &mut program, outbox)
    });
    event_loop::exit_status(sampled, program)
}

fn launched(options: &Sample) -> Result<Option<Program>> {
    let Some((program, arguments)) = options.command.split_first() else { return Ok(None) };
    let mut command = Command::new(program);
    if launch::find(program.as_ref())?.ends_with("java") {
        command.args(sample::PRECISE_JAVA);
    }
    command.args(arguments);
    User::behind_sudo().into_iter().for_each(|user| user.will_run(&mut command));
    Ok(Some(Program::new(command, drop)))
}

impl<'a> Sampling<'a> {
    fn start(
        options: &'a Sample,
        program: &'a mut Option<Program>,
        mut outbox: Outbox,
    ) -> Result<Self> {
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
        let clock = clock::start();
        outbox.push(Record::Clock(clock.clone()));
        let mut processes = Processes {
            options,
            outbox,
            clock,
            subjects: BTreeMap::new(),
            binaries: Binaries::default(),
            last_process: 0,
            own_image: procfs::process::Process::myself()?.stat()?.startstack,
        };
        let request = |scope| Sampled { target: SLOT.0, scope, function_shared: 0 };
        for pid in options.pid.iter().map(|&pid| Pid(pid)) {
            processes.add(pid);
            kernel.sample(pid, request(WHOLE_FAMILY))?;
        }
        if !options.command.is_empty() {
            kernel.sample(Pid(std::process::id()), request(scope::DESCENDANTS))?;
        }
        processes.update(&mut kernel);
        *program = launched(options)?;
        Ok(Self { kernel, program, processes, named, lost: 0, is_drained: false })
    }
}

impl Source for Sampling<'_> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.processes.outbox
    }

    fn program(&mut self) -> Option<&mut Program> {
        self.program.as_mut()
    }

    fn introduce(&self) -> (Vec<String>, Option<String>) {
        let manner = format!(" by samples, at {} Hz", self.processes.options.hz);
        (self.named.iter().map(Process::to_string).collect(), Some(manner))
    }

    fn has_quit(&mut self) -> bool {
        self.program.as_mut().map_or(self.named.is_empty(), Program::has_exited)
    }

    fn round(&mut self) -> Result<bool> {
        let Self { kernel, processes, named, .. } = self;
        // Their pids may be used again.
        for process in named.extract_if(.., |process| process.has_exited()) {
            kernel.stop_sampling(process.pid)?;
            say(printable(&format!("{process} has exited.")));
        }
        let exited: Vec<Pid> =
            processes.subjects.values().flat_map(|it| it.sampler.exited()).collect();
        self.is_drained =
            kernel.drain(ROUND_BYTES, |header, payload| processes.take(&header, payload));
        for pid in exited.into_iter().filter(|_| self.is_drained) {
            // One that could not be looked at in the middle of an `exec` seems to have gone.
            if !named.iter().any(|process| process.pid == pid) {
                kernel.stop_sampling(pid)?;
            }
            processes.subjects.remove(&pid).into_iter().for_each(|it| processes.end(it));
        }
        processes.update(kernel);

        let (lost, now) = (kernel.target(SLOT)?.lost, processes.now());
        let Processes { subjects, outbox, .. } = processes;
        subjects.values_mut().for_each(|it| outbox.extend(it.out.records.drain(..)));
        if lost > self.lost {
            let count = lost - std::mem::replace(&mut self.lost, lost);
            outbox.push(Record::Loss { process: ProcessId::default(), count, from: now, to: now });
        }
        Ok(self.is_drained)
    }

    fn stop(&mut self) -> Result<()> {
        self.kernel.detach_tracepoints();
        self.is_drained = false;
        Ok(())
    }

    fn is_over(&self, is_stopping: bool) -> bool {
        is_stopping && self.is_drained
    }

    fn finish(&mut self) -> Result<()> {
        let subjects = std::mem::take(&mut self.processes.subjects);
        subjects.into_values().for_each(|subject| self.processes.end(subject));
        Ok(())
    }
}

impl Processes<'_> {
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
            self.add(pid);
        }
        if let Some(Subject { sampler, out }) = self.subjects.get_mut(&pid) {
            sample::emit_loose(sampler.walk(&snapshot, &mut self.binaries, out), &snapshot, out);
        }
    }

    fn add(&mut self, pid: Pid) {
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
