//! The thread on which the pipeline runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use anyhow::Result;
use tokio::sync::mpsc::{self, Sender};

use super::{
    POLL_INTERVAL,
    outbox::Item,
    pipeline::{Delivery, Pipeline},
    signals::StopSignals,
};

/// How many rounds may wait for it, which bounds the memory between the two threads.
const ROUNDS_QUEUED: usize = 8;

pub struct Analysis {
    pub sender: Sender<Delivery>,
    has_failed: Arc<AtomicBool>,
    thread: JoinHandle<Result<()>>,
}

impl Analysis {
    pub fn start(pipeline: Pipeline, signals: &StopSignals) -> Self {
        let (sender, receiver) = mpsc::channel(ROUNDS_QUEUED);
        let has_failed = Arc::<AtomicBool>::default();
        let flags = (has_failed.clone(), signals.has_come.clone());
        let thread = thread::spawn(move || pipeline.run(receiver, &flags.0, &flags.1));
        Self { sender, has_failed, thread }
    }

    /// Then the capture should stop. The outputs that still work take all that is left.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || self.sender.is_closed()
    }

    pub async fn finish(self, rest: Vec<Item>, signals: &mut StopSignals) -> Result<()> {
        // On a thread, since a pipeline that is stuck must not keep signals from being heard.
        thread::spawn(move || drop(self.sender.blocking_send(Delivery::Items(rest))));
        signals.ensure_not_aborted()?;
        while !self.thread.is_finished() {
            tokio::select! {
                () = tokio::time::sleep(POLL_INTERVAL) => {}
                signal = signals.next() => signal?,
            }
        }
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
