//! Output that a thread of its own writes, so that whoever makes it need not wait for its reader.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

/// A pipe takes this much in one piece, so lines stay whole among a launched command's.
const PIECE: usize = libc::PIPE_BUF;
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

struct State {
    queue: VecDeque<u8>,
    accepted: u64,
    written: u64,
    /// When the reader last took something, or had nothing to take.
    moved: Instant,
    failure: Option<io::Error>,
    is_closed: bool,
}

struct Shared {
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
}

/// It takes whatever it is given. Its users bound it, as only they know what may be left out.
#[derive(Clone)]
pub struct Spool(Arc<Shared>);

impl Spool {
    pub fn start(out: impl Write + Send + 'static) -> io::Result<Self> {
        let (queue, accepted, written, failure, is_closed) = Default::default();
        let state = State { queue, accepted, written, moved: Instant::now(), failure, is_closed };
        let (filled, emptied) = Default::default();
        let spool = Self(Arc::new(Shared { state: Mutex::new(state), filled, emptied }));
        let writer = spool.clone();
        thread::Builder::new().name("spool".into()).spawn(move || writer.run(out))?;
        Ok(spool)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many bytes it has been given, and how many of those it has written.
    pub fn counts(&self) -> (u64, u64) {
        let state = self.state();
        (state.accepted, state.written)
    }

    pub fn backlog(&self) -> u64 {
        let (accepted, written) = self.counts();
        accepted - written
    }

    /// Returns whether the backlog came down to `bytes`. `gives_up` is told for how long the reader
    /// has taken nothing.
    pub fn wait(&self, bytes: u64, mut gives_up: impl FnMut(Duration) -> bool) -> bool {
        loop {
            let is_behind =
                |it: &mut State| it.accepted - it.written > bytes && it.failure.is_none();
            let waited = self.0.emptied.wait_timeout_while(self.state(), LOOK_INTERVAL, is_behind);
            let (state, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
            if !timeout.timed_out() {
                return state.failure.is_none();
            }
            let stalled = state.moved.elapsed();
            drop(state);
            if gives_up(stalled) {
                return false;
            }
        }
    }

    /// Drops what is left, and lets go of the file.
    pub fn close(&self) {
        self.state().is_closed = true;
        self.0.filled.notify_one();
    }

    pub fn check(&self) -> io::Result<()> {
        let copy = |error: &io::Error| io::Error::new(error.kind(), error.to_string());
        self.state().failure.as_ref().map(copy).map_or(Ok(()), Err)
    }

    fn next_piece(&self) -> Option<Vec<u8>> {
        let is_idle = |it: &mut State| it.queue.is_empty() && !it.is_closed;
        let waited = self.0.filled.wait_while(self.state(), is_idle);
        let mut state = Some(waited.unwrap_or_else(PoisonError::into_inner))
            .filter(|state| !state.is_closed)?;
        let (first, second) = state.queue.as_slices();
        let first = &first[..first.len().min(PIECE)];
        let mut piece = [first, &second[..second.len().min(PIECE - first.len())]].concat();
        if let Some(last) = piece.iter().rposition(|&byte| byte == b'\n') {
            piece.truncate(last + 1);
        }
        state.queue.drain(..piece.len());
        Some(piece)
    }

    fn run(&self, mut out: impl Write) {
        while let Some(piece) = self.next_piece() {
            let result = out.write_all(&piece).and_then(|()| out.flush());
            let mut state = self.state();
            match result {
                Ok(()) => state.written += piece.len() as u64,
                Err(error) => (state.failure, state.is_closed) = (Some(error), true),
            }
            state.moved = Instant::now();
            self.0.emptied.notify_all();
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check()?;
        let mut state = self.state();
        if state.accepted == state.written {
            state.moved = Instant::now();
        }
        state.accepted += bytes.len() as u64;
        state.queue.extend(bytes);
        self.0.filled.notify_one();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.check()
    }
}
