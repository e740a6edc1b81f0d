//! Finds a Node's worker threads, and gets the agent into each once it is in its event loop.
//!
//! That can take for ever, so it has a thread of its own. No worker is made to wait for it.

use std::{
    collections::HashMap,
    fs,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::entry::{Command, Entrance};
use crate::process::Process;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A thread that has not begun to run a worker by then is some other.
const TO_BEGIN: Duration = Duration::from_secs(2);

pub enum Finding {
    Worker,
    /// Of a worker that was found before.
    Failed(String),
}

enum Thread {
    /// Since then.
    Undecided(Instant),
    Worker,
    Done,
}

/// Dropping it ends the search.
pub struct Search {
    hints: Sender<()>,
    findings: Receiver<Finding>,
}

impl Search {
    pub fn start(process: Process, entrance: Entrance, command: Command) -> Self {
        let ((hints, hinted), (found, findings)) = (mpsc::channel(), mpsc::channel());
        let threads = HashMap::from([(process.pid.0, Thread::Done)]);
        let mut searcher = Searcher { process, entrance, command, threads, found };
        thread::spawn(move || searcher.run(&hinted));
        Self { hints, findings }
    }

    /// There may be a new worker.
    pub fn look(&self) {
        let _ = self.hints.send(());
    }

    pub fn next_finding(&self) -> Option<Finding> {
        self.findings.try_recv().ok()
    }
}

struct Searcher {
    process: Process,
    entrance: Entrance,
    command: Command,
    threads: HashMap<u32, Thread>,
    found: Sender<Finding>,
}

impl Searcher {
    fn run(&mut self, hints: &Receiver<()>) {
        let (mut pause, mut hinted) = (Duration::MAX, Instant::now());
        loop {
            match hints.recv_timeout(pause) {
                Ok(()) => {
                    hints.try_iter().for_each(drop);
                    hinted = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let is_unfinished = self.look().is_ok()
                && self.threads.values().any(|thread| !matches!(thread, Thread::Done));
            pause = match is_unfinished {
                true => (hinted.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                false => Duration::MAX,
            };
        }
    }

    fn look(&mut self) -> Result<()> {
        let tids = fs::read_dir(self.process.path("task"))?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut earlier = std::mem::take(&mut self.threads);
        let mut visit = self.entrance.visit(&self.process)?;
        for tid in tids {
            let mut thread = earlier.remove(&tid).unwrap_or(Thread::Undecided(Instant::now()));
            if let Thread::Undecided(since) = thread {
                match visit.is_worker(tid) {
                    Some(true) => {
                        let _ = self.found.send(Finding::Worker);
                        thread = Thread::Worker;
                    }
                    None if since.elapsed() < TO_BEGIN => {}
                    _ => thread = Thread::Done,
                }
            }
            if let Thread::Worker = thread {
                match visit.try_to_enter(tid, &self.command) {
                    Ok(false) => {}
                    Ok(true) => thread = Thread::Done,
                    Err(error) => {
                        let _ = self.found.send(Finding::Failed(format!("{error:#}")));
                        thread = Thread::Done;
                    }
                }
            }
            self.threads.insert(tid, thread);
        }
        Ok(())
    }
}
