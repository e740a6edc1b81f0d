//! A capture's way to a reader that may be slow, or not read at all: a terminal, a pipe or a device.

use std::{
    io::{self, BufWriter},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use crate::{
    messages::{TIMEOUT, say},
    output::Sink,
    terminal::Spool,
};

/// How far a reader may fall behind before something is left out.
const CAPACITY: u64 = 8 << 20;
/// A reader that has taken nothing for this long is not merely slow.
const STALL: Duration = Duration::from_secs(1);

pub struct Outlet {
    pub spool: Spool,
    /// Whether a slow reader may hold the capture up, as nothing else would suffer.
    sets_the_pace: bool,
    is_full: bool,
}

impl Outlet {
    /// Returns what to write to in place of `sink`.
    pub fn before(sink: Sink, sets_the_pace: bool) -> io::Result<(Self, Sink)> {
        let spool = Spool::start(sink)?;
        let sink: Sink = BufWriter::new(Box::new(spool.clone()));
        Ok((Self { spool, sets_the_pace, is_full: false }, sink))
    }

    /// Once it has been full, it has room when it is half empty, so that gaps are few.
    pub fn has_room(&mut self) -> bool {
        let limit = if self.is_full { CAPACITY / 2 } else { CAPACITY };
        self.is_full = self.spool.backlog() > limit
            && !(self.sets_the_pace && !self.is_full && self.spool.wait(limit, |it| it > STALL));
        !self.is_full
    }

    /// Returns whether the reader took everything. It is waited for while it reads. Once it has
    /// stopped, it is waited for only until `is_hurried`.
    pub fn finish(&self, is_hurried: &AtomicBool) -> io::Result<bool> {
        let mut has_told = false;
        let is_whole = self.spool.wait(0, |stalled| {
            let is_hurried = is_hurried.load(Ordering::Relaxed);
            if stalled > TIMEOUT && !is_hurried && !std::mem::replace(&mut has_told, true) {
                say("The trace is over, and its output waits to be read. Ctrl-C gives up.");
            }
            stalled > TIMEOUT && is_hurried
        });
        self.spool.close();
        self.spool.check().map(|()| is_whole)
    }
}
