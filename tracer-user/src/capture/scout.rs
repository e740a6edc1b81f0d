//! `--all`: finds every runtime, now and as programs start, and gets the agents in.
//!
//! That can take seconds for one process, so it has a thread of its own.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use tracer_common::ring::Exec;
use tracer_core::event::Pid;

use crate::{
    kernel::{self, requirements},
    launch::Arrival,
    messages::help_for,
    process::{Process, wait_for},
    runtime::{Runtime, Wishes, node},
};

/// The pauses before each look at a new process. Most are gone by the first, and a launcher may
/// take a while to load its JVM.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(4),
];

/// Between tries at a Node that is blocked. They double, from the first to the second.
const RETRIES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(60)];

pub enum Finding {
    Traceable(Arrival, File),
    Untraceable {
        name: String,
        reason: String,
    },
    /// Every process that was running at the start has been looked at.
    Surveyed,
}

impl Finding {
    pub fn failure(process: &Process, error: &anyhow::Error) -> Self {
        let (name, reason) = why_skipped(process, error);
        Self::Untraceable { name, reason }
    }
}

/// A name and a reason, for a process that was not asked for by its pid.
pub fn why_skipped(process: &Process, error: &anyhow::Error) -> (String, String) {
    if process.has_exited() {
        return (
            "some short-lived processes".into(),
            "they exited before the attach was over".into(),
        );
    }
    let help = help_for(error).map(|help| without_arguments(help, process));
    let help = help.map_or(String::new(), |help| format!("; {help}"));
    (process.to_string(), format!("{error:#}{help}"))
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

pub struct Scout {
    execs: Sender<Exec>,
    findings: Receiver<Finding>,
}

impl Scout {
    /// The `named` processes are somebody else's to attach to.
    pub fn start(wishes: Wishes, named: impl Iterator<Item = Pid>) -> Self {
        let ((execs, heard), (found, findings)) = (mpsc::channel(), mpsc::channel());
        let taken = named.filter_map(|pid| Some((pid, (Process::open(pid).ok()?, kernel::now()))));
        let wishes = Arc::new(wishes);
        let search = Search { wishes, found, taken: taken.collect(), looks: BTreeSet::new() };
        thread::spawn(move || search.run(&heard));
        Self { execs, findings }
    }

    pub fn hear_of(&self, exec: Exec) {
        let _ = self.execs.send(exec);
    }

    pub fn next_finding(&self) -> Option<Finding> {
        self.findings.try_recv().ok()
    }
}

struct Search {
    wishes: Arc<Wishes>,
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
        jvms.chain(Process::all()).try_for_each(|process| self.look_at(process, 0))?;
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
                    .try_for_each(|process| self.look_at(process, look.2))?;
            }
        }
    }

    fn look_at(&mut self, process: Process, earlier_looks: usize) -> Option<()> {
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
        let since = kernel::now();
        let finding = self
            .prepare(&process, runtime)
            .unwrap_or_else(|error| Finding::failure(&process, &error));
        self.taken.insert(process.pid, (process, since));
        self.found.send(finding).ok()
    }

    fn prepare(&self, process: &Process, runtime: Runtime) -> Result<Finding> {
        requirements::access(process)?;
        let (runtime, candidate) = runtime.examine(process, self.wishes.jvm_probes)?;
        let claim = process.claim()?;
        let mut arrival = Arrival { process: process.try_clone()?, runtime, candidate };
        match arrival.candidate.prepare(process, &self.wishes) {
            Ok(()) => Ok(Finding::Traceable(arrival, claim)),
            Err(error) if node::is_blocked(&error) => {
                let (wishes, found) = (self.wishes.clone(), self.found.clone());
                thread::spawn(move || found.send(retry(arrival, claim, &wishes)).ok());
                let reason = format!("{error}; it is traced once that is over");
                Ok(Finding::Untraceable { name: process.to_string(), reason })
            }
            Err(error) => Err(error),
        }
    }
}

/// A service may begin with a long synchronous call, as for a migration.
fn retry(mut arrival: Arrival, claim: File, wishes: &Wishes) -> Finding {
    let mut pause = RETRIES[0];
    loop {
        let _ = wait_for(pause, || Ok(arrival.process.has_exited().then_some(())));
        match arrival.candidate.prepare(&arrival.process, wishes) {
            Ok(()) => return Finding::Traceable(arrival, claim),
            Err(error) if node::is_blocked(&error) => pause = (2 * pause).min(RETRIES[1]),
            Err(error) => return Finding::failure(&arrival.process, &error),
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
