//! The signals that stop a capture.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// `sudo` and `timeout` can deliver one request to stop twice.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);

pub struct StopSignals {
    signals: [Signal; 3],
    first: Option<Instant>,
    is_aborted: bool,
    /// For other threads.
    pub has_come: Arc<AtomicBool>,
}

impl StopSignals {
    pub fn new() -> Result<Self> {
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let signals = [interrupt?, terminate?, hangup?];
        Ok(Self { signals, first: None, is_aborted: false, has_come: Arc::default() })
    }

    /// Returns at the first signal. A later one is an error: the user will not wait for a slow
    /// reader.
    pub async fn next(&mut self) -> Result<()> {
        loop {
            let [interrupt, terminate, hangup] = &mut self.signals;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
            match self.first {
                None => break,
                Some(first) => self.is_aborted = first.elapsed() > REPEAT_WINDOW,
            }
            self.ensure_not_aborted()?;
        }
        self.first = Some(Instant::now());
        self.has_come.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn ensure_not_aborted(&self) -> Result<()> {
        ensure!(!self.is_aborted, "interrupted before all the output was written");
        Ok(())
    }
}
