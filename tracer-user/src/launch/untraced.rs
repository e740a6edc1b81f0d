//! Watches the processes beneath the command, to name each runtime that no agent got into.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use procfs::process::StatFlags;
use tracer_core::model::{Skipped, event::Pid};

use super::{causes, command::Agents};
use crate::{attach::launched::Heard, process::Process};

/// Less than the life of any Node.
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// A process that is older than this is unlikely to become another, and is looked at less often.
const YOUNG: Duration = Duration::from_secs(2);
const ROUNDS_WHEN_OLD: u32 = 20;
/// With more new pids than this since the last look, listing all processes is quicker.
const MAX_NEW_PIDS: u32 = 2000;
const MAX_NAMED: usize = 20;

struct Descendant {
    since: Instant,
    /// What it ran when it was last judged.
    executable: Option<PathBuf>,
    /// What to say unless its agent calls.
    doubt: Option<Skipped>,
}

pub struct Watch {
    agents: Agents,
    heard: Arc<Heard>,
    /// With `--all`, JVMs are attached to.
    takes_jvms: bool,
    descendants: HashMap<Pid, Descendant>,
    last_pid: u32,
    rounds: u32,
    named: usize,
    findings: Vec<Skipped>,
}

fn last_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

fn stat(pid: u32) -> Option<procfs::process::Stat> {
    procfs::process::Process::new(pid as i32).ok()?.stat().ok()
}

impl Watch {
    pub fn new(agents: Agents, heard: Arc<Heard>, takes_jvms: bool) -> Self {
        let (descendants, findings) = Default::default();
        let last_pid = last_pid().unwrap_or(0);
        Self { agents, heard, takes_jvms, descendants, last_pid, rounds: 0, named: 0, findings }
    }

    /// Looks on a thread of its own, which no attach can hold up, for as long as the watch lives.
    pub fn start(watch: &Arc<Mutex<Self>>, command: Pid) {
        watch.lock().unwrap_or_else(PoisonError::into_inner).add(command);
        let watch = Arc::downgrade(watch);
        let look = move || watch.upgrade()?.lock().ok().map(|mut watch| watch.look());
        thread::spawn(move || {
            while look().is_some() {
                thread::sleep(BETWEEN_LOOKS);
            }
        });
    }

    fn add(&mut self, pid: Pid) {
        let new = Descendant { since: Instant::now(), executable: None, doubt: None };
        self.descendants.entry(pid).or_insert(new);
    }

    fn name(&mut self, mut skipped: Skipped) {
        self.named += 1;
        if self.named > MAX_NAMED {
            skipped.name = "more processes".into();
        }
        if !self.findings.contains(&skipped) {
            self.findings.push(skipped);
        }
    }

    fn new_pids(&mut self) -> Vec<u32> {
        let last = last_pid().unwrap_or(self.last_pid);
        let before = std::mem::replace(&mut self.last_pid, last);
        match last.checked_sub(before) {
            Some(0) => Vec::new(),
            // The last one again, as a pid is given out a moment before its process shows.
            Some(..=MAX_NEW_PIDS) => (before..=last).collect(),
            _ => Process::all().map(|process| process.pid.0).collect(),
        }
    }

    fn look(&mut self) {
        for pid in self.new_pids() {
            let is_child = |stat: procfs::process::Stat| {
                let is_thread = stat.exit_signal == Some(-1);
                !is_thread && self.descendants.contains_key(&Pid(stat.ppid as u32))
            };
            if stat(pid).is_some_and(is_child) {
                self.add(Pid(pid));
            }
        }
        self.rounds = (self.rounds + 1) % ROUNDS_WHEN_OLD;
        let due = self
            .descendants
            .iter()
            .filter(|(_, it)| self.rounds == 0 || it.since.elapsed() < YOUNG);
        for pid in due.map(|(pid, _)| *pid).collect::<Vec<_>>() {
            match stat(pid.0).filter(|stat| stat.state != 'Z') {
                // Until it has made its `exec`, it only looks like its parent.
                Some(stat) if stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0 => {}
                // The kernel sets this last in an `exec`.
                Some(stat) if stat.endcode == 0 => {}
                Some(_) => drop(self.judge(pid)),
                None => self.forget(pid),
            }
        }
    }

    fn judge(&mut self, pid: Pid) -> Option<()> {
        let executable =
            fs::read_link(Path::new("/proc").join(pid.to_string()).join("exe")).ok()?;
        if self.descendants.get(&pid)?.executable.as_ref() == Some(&executable) {
            return None;
        }
        let process = Process::open(pid).ok()?;
        let cause = causes::of(&process, &executable, &self.agents, self.takes_jvms);
        // What was read may be of a process that is ending, or is in another `exec`.
        let is_same = fs::read_link(process.path("exe")).ok()? == executable;
        let descendant = self.descendants.get_mut(&pid).filter(|_| is_same)?;
        descendant.executable = Some(executable);
        let (skipped, is_certain) = cause?;
        if is_certain {
            self.name(skipped);
        } else {
            descendant.doubt = Some(skipped);
        }
        None
    }

    fn forget(&mut self, pid: Pid) {
        let doubt = self.descendants.remove(&pid).and_then(|it| it.doubt);
        let was_heard = self.heard.pids().remove(&pid);
        doubt.filter(|_| !was_heard).into_iter().for_each(|skipped| self.name(skipped));
    }

    /// What has been found since the last time. At the end, that is also what is still running.
    pub fn take(&mut self, is_last: bool) -> Vec<Skipped> {
        if is_last {
            let is_settled = |(pid, it): &(&Pid, &Descendant)| {
                it.since.elapsed() > YOUNG || stat(pid.0).is_none_or(|stat| stat.state == 'Z')
            };
            let pids: Vec<Pid> =
                self.descendants.iter().filter(is_settled).map(|it| *it.0).collect();
            pids.into_iter().for_each(|pid| self.forget(pid));
        }
        std::mem::take(&mut self.findings)
    }
}
