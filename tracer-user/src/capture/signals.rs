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
const ECHO: Duration = Duration::from_secs(1);

pub struct StopSignals {
    signals: [Signal; 3],
    first: Option<Instant>,
    is_impatient: bool,
    /// For other threads.
    pub has_come: Arc<AtomicBool>,
}

impl StopSignals {
    pub fn new() -> Result<Self> {
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let signals = [interrupt?, terminate?, hangup?];
        Ok(Self { signals, first: None, is_impatient: false, has_come: Arc::default() })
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
                Some(first) => self.is_impatient = first.elapsed() > ECHO,
            }
            self.ensure_patient()?;
        }
        self.first = Some(Instant::now());
        self.has_come.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn ensure_patient(&self) -> Result<()> {
        ensure!(!self.is_impatient, "interrupted before all the output was written");
        Ok(())
    }
}
