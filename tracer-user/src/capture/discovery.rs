//! `--all`: finds every runtime, now and as programs start, and gets the agents in.
//!
//! That can take seconds for one process, so threads of its own do it, several at a time.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use tracer_common::ring::Exec;
use tracer_core::model::{SkipCode, Skipped, event::Pid};

use super::death;
use crate::{
    attach::{Runtime, node},
    clock,
    kernel::requirements,
    launch::Arrival,
    messages::{help_for, is_temporary},
    process::{Process, wait_for},
    settings::Capture,
};

/// The pauses before each look at a new process. Most are gone by the first, and a launcher may
/// take a while to load its JVM.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(4),
];

/// How many attaches may be waiting for their targets at once.
const AT_ONCE: usize = 8;

/// Between tries at a Node that is blocked. They double, from the first to the second.
const RETRIES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(60)];

pub enum Finding {
    Traceable(Arrival, File),
    Untraceable(Skipped),
    /// Every process that was running at the start has been looked at.
    Surveyed,
}

impl Finding {
    pub fn failure(process: &Process, error: &anyhow::Error) -> Self {
        Self::Untraceable(why_skipped(process, error))
    }

    /// As [`Self::failure`], but we may have done something to it.
    fn failed_attach(process: &Process, error: &anyhow::Error) -> Self {
        let death =
            (!error.is::<node::ExitedUntouched>()).then(|| death::of_found(process)).flatten();
        Self::Untraceable(death.unwrap_or_else(|| why_skipped(process, error)))
    }
}

/// For a process that was not asked for by its pid.
pub fn why_skipped(process: &Process, error: &anyhow::Error) -> Skipped {
    if process.has_exited() {
        return Skipped::new(
            SkipCode::Exited,
            "some short-lived processes",
            "they exited before the attach was over",
        );
    }
    let help = help_for(error).map(|help| without_arguments(help, process));
    let help = help.map_or(String::new(), |help| format!("; {help}"));
    Skipped::new(SkipCode::NotAttached, process.to_string(), format!("{error:#}{help}"))
}

/// The help for some runtimes is a command that starts the process again. Its arguments may be
/// secrets, and this goes into recordings and logs.
fn without_arguments(help: &str, process: &Process) -> String {
    let is_plain = matches!(Runtime::detect(process), Ok(Some(Runtime::Jvm | Runtime::Node)));
    let Some((advice, command)) = help.split_once(": ").filter(|_| !is_plain) else {
        return help.to_owned();
    };
    let program = process.words().into_iter().next().unwrap_or_default();
    let start = command.find(&program).map_or("", |at| &command[..at + program.len()]);
    let flags = if start.contains("ajaxtrace -- ") { "" } else { " (--js-pid shows the flags)" };
    format!("{advice}: {start} …{flags}")
}

pub struct Discovery {
    execs: Sender<Exec>,
    findings: Receiver<Finding>,
}

impl Discovery {
    /// The `named` processes are somebody else's to attach to.
    pub fn start(options: Capture, named: impl Iterator<Item = Pid>) -> Self {
        let ((execs, heard), (found, findings)) = (mpsc::channel(), mpsc::channel());
        let taken = named.filter_map(|pid| Some((pid, (Process::open(pid).ok()?, clock::now()))));
        let (jobs, waiting) = mpsc::channel();
        let (options, waiting) = (Arc::new(options), Arc::new(Mutex::new(waiting)));
        for _ in 0..AT_ONCE {
            let preparer = Preparer { options: options.clone(), found: found.clone() };
            let waiting = waiting.clone();
            thread::spawn(move || preparer.run(&waiting));
        }
        let search = Search { jobs, found, taken: taken.collect(), looks: BTreeSet::new() };
        thread::spawn(move || search.run(&heard));
        Self { execs, findings }
    }

    pub fn report_exec(&self, exec: Exec) {
        let _ = self.execs.send(exec);
    }

    pub fn next_finding(&self) -> Option<Finding> {
        self.findings.try_recv().ok()
    }
}

struct Job {
    process: Process,
    runtime: Runtime,
    /// Whoever waits for the job sees this go.
    _waiter: Option<Sender<()>>,
}

struct Search {
    jobs: Sender<Job>,
    found: Sender<Finding>,
    /// Each with when that was.
    taken: HashMap<Pid, (Process, u64)>,
    /// When to look at a process, and how often that has been done.
    looks: BTreeSet<(Instant, Pid, usize)>,
}

impl Search {
    /// Returns once nobody listens.
    fn run(mut self, execs: &Receiver<Exec>) -> Option<()> {
        // Servers first, so that none misses a request that a traced client sends.
        let jvms =
            Process::all().filter(|it| matches!(Runtime::detect(it), Ok(Some(Runtime::Jvm))));
        self.survey(jvms)?;
        self.survey(Process::all())?;
        self.found.send(Finding::Surveyed).ok()?;
        loop {
            let next =
                self.looks.first().map(|(when, ..)| when.saturating_duration_since(Instant::now()));
            match execs.recv_timeout(next.unwrap_or(Duration::MAX)) {
                Ok(Exec { pid, time }) => {
                    let pid = Pid(pid as u32);
                    self.taken.retain(|&other, (_, since)| other != pid || *since > time);
                    self.looks.insert((Instant::now() + PAUSES[0], pid, 0));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
            if let Some(look) =
                self.looks.first().copied().filter(|(when, ..)| *when <= Instant::now())
            {
                self.looks.remove(&look);
                Process::open(look.1)
                    .into_iter()
                    .try_for_each(|process| self.look_at(process, look.2, None))?;
            }
        }
    }

    /// Returns once each is ready for its probes, or has been refused.
    fn survey(&mut self, mut processes: impl Iterator<Item = Process>) -> Option<()> {
        let (waiter, all_done) = mpsc::channel();
        processes.try_for_each(|process| self.look_at(process, 0, Some(waiter.clone())))?;
        drop(waiter);
        all_done.recv().err().map(drop)
    }

    fn look_at(
        &mut self,
        process: Process,
        earlier_looks: usize,
        waiter: Option<Sender<()>>,
    ) -> Option<()> {
        self.taken.retain(|_, (taken, _)| !taken.has_exited());
        if self.taken.contains_key(&process.pid) {
            return Some(());
        }
        let Ok(Some(runtime)) = Runtime::detect(&process) else {
            if let Some(pause) = PAUSES.get(earlier_looks + 1).filter(|_| process.is_young()) {
                self.looks.insert((Instant::now() + *pause, process.pid, earlier_looks + 1));
            }
            return Some(());
        };
        if runtime.is_part_of_browser(&process) || is_launched(&process, runtime) {
            return Some(());
        }
        let Ok(taken) = process.try_clone() else { return Some(()) };
        self.taken.insert(process.pid, (taken, clock::now()));
        self.jobs.send(Job { process, runtime, _waiter: waiter }).ok()
    }
}

struct Preparer {
    options: Arc<Capture>,
    found: Sender<Finding>,
}

impl Preparer {
    /// Returns once nobody listens.
    fn run(&self, jobs: &Mutex<Receiver<Job>>) -> Option<()> {
        loop {
            let job = jobs.lock().ok()?.recv().ok()?;
            let finding = self
                .prepare(&job.process, job.runtime)
                .unwrap_or_else(|error| Finding::failure(&job.process, &error));
            self.found.send(finding).ok()?;
        }
    }

    fn prepare(&self, process: &Process, runtime: Runtime) -> Result<Finding> {
        requirements::access(process)?;
        let (runtime, candidate) = runtime.examine(process, self.options.jvm_probes)?;
        let claim = process.claim()?;
        let mut arrival = Arrival { process: process.try_clone()?, runtime, candidate };
        match arrival.candidate.prepare(process, &self.options) {
            Ok(()) => Ok(Finding::Traceable(arrival, claim)),
            Err(error) if is_temporary(&error) => {
                let (options, found) = (self.options.clone(), self.found.clone());
                thread::spawn(move || found.send(retry(arrival, claim, &options)).ok());
                let reason = format!("{error}; it is traced once that is over");
                Ok(Finding::Untraceable(Skipped::new(SkipCode::Busy, process.to_string(), reason)))
            }
            Err(error) => Ok(Finding::failed_attach(process, &error)),
        }
    }
}

/// A service may begin with a long synchronous call, as for a migration.
fn retry(mut arrival: Arrival, claim: File, options: &Capture) -> Finding {
    let mut pause = RETRIES[0];
    loop {
        let _ = wait_for(pause, || Ok(arrival.process.has_exited().then_some(())));
        match arrival.candidate.prepare(&arrival.process, options) {
            Ok(()) => return Finding::Traceable(arrival, claim),
            Err(error) if is_temporary(&error) => pause = (2 * pause).min(RETRIES[1]),
            Err(error) => return Finding::failed_attach(&arrival.process, &error),
        }
    }
}

/// Whether it is ours, and has its agent already. A JVM has only if it is the command itself.
fn is_launched(process: &Process, runtime: Runtime) -> bool {
    let ancestors =
        std::iter::successors(process.parent(), |&pid| Process::open(pid).ok()?.parent());
    ancestors
        .take(if runtime == Runtime::Jvm { 1 } else { 64 })
        .any(|pid| pid.0 == std::process::id())
}
