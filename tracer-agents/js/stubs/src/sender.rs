//! The one thread of ours in the process. It sends what the others have gathered, so that a call
//! shows even while it hangs, and it ends their recording when the lease does.
//!
//! It has a lease of its own, as the agent's JavaScript can write only when its event loop turns.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::{
    cell::UnsafeCell,
    fmt::{self, Write},
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
        compiler_fence,
    },
};

use bytemuck::Zeroable;
use tracer_common::protocol::batch::{Header, NO_TRACK};

use crate::{
    batch::{self, Batch},
    calls::Calls,
    posix::{self, Mutex, Socket},
};

const TICK_MILLIS: i32 = 20;
/// Every so many ticks a batch goes even if it is empty, which shows whether the last was lost.
const ALL_EVERY: u32 = 10;
/// A time by the cycle counter may be a little early.
const CLOCK_SLACK_NANOS: u64 = 100_000;
/// In milliseconds, for a thread to finish its record, and for ajaxtrace to read the last messages.
const LAST_WAIT: u32 = 1000;

/// What a thread shares with the sender.
pub struct Track {
    pub batch: Arc<Batch>,
    calls: UnsafeCell<Calls>,
    is_recording: AtomicBool,
    is_over: AtomicBool,
    /// Its own thread is using `calls`.
    is_busy: AtomicBool,
}

// SAFETY: `calls` is its own thread's while `is_recording`, and then passes to `finish`.
unsafe impl Sync for Track {}

impl Track {
    pub fn new(batch: Arc<Batch>, calls: Calls) -> Self {
        let (is_recording, is_over, is_busy) = Default::default();
        Self { batch, calls: UnsafeCell::new(calls), is_recording, is_over, is_busy }
    }

    /// For a calibration, of which the sender knows nothing.
    pub fn record_unsent(&self) {
        self.is_recording.store(true, Relaxed);
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// Only on its own thread, and never within itself. There are no calls unless it is recording.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(Option<&mut Calls>) -> R) -> R {
        self.is_busy.store(true, Relaxed);
        // A fence of the processor's would cost as much as the rest. `finish` sleeps in its place.
        compiler_fence(SeqCst);
        // SAFETY: `finish` takes them only after it has ended the recording and seen us idle.
        let result =
            work(self.is_recording.load(Relaxed).then(|| unsafe { &mut *self.calls.get() }));
        self.is_busy.store(false, Release);
        result
    }
}

struct Sender {
    /// `None` between traces.
    lease: Option<Socket>,
    is_thread_running: bool,
    tracks: Vec<Arc<Track>>,
    /// Messages of `control.rs`, a line each.
    unsent: String,
}

static SENDER: Mutex<Sender> = Mutex::new(Sender {
    lease: None,
    is_thread_running: false,
    tracks: Vec::new(),
    unsent: String::new(),
});

impl Sender {
    fn send_messages(&mut self) {
        if let Some(lease) = self.lease.as_ref().filter(|_| !self.unsent.is_empty()) {
            self.unsent.drain(..lease.send(self.unsent.as_bytes()));
        }
    }

    /// Returns until when all records have been sent, unless a thread was in the middle of one.
    fn send_batches(&mut self, even_empty: bool) -> Option<u64> {
        self.send_messages();
        let mut now = Some(posix::monotonic() - CLOCK_SLACK_NANOS);
        for track in &self.tracks {
            // One that is running is soon out of its stub. One that has lost its CPU is not.
            now = now.filter(|_| (0..1000).any(|_| !track.is_busy.load(Acquire)));
            if even_empty || track.batch.has_news() {
                track.batch.send();
            }
        }
        now
    }
}

fn heartbeat(complete_until: u64) {
    batch::send_header(Header { track: NO_TRACK, complete_until, ..Header::zeroed() });
}

/// Connects and starts the thread, unless another isolate has.
pub fn start(name: &[u8]) -> Result<(), &'static str> {
    SENDER.with(|sender| {
        if sender.is_thread_running {
            return sender.lease.as_ref().map(drop).ok_or("the last trace of it is still ending");
        }
        let lease = Socket::connect(name).ok_or("its agent cannot reach ajaxtrace")?;
        if !posix::spawn(run) {
            return Err("it may start no more threads");
        }
        (sender.lease, sender.is_thread_running) = (Some(lease), true);
        sender.unsent = String::from("{\"type\":\"sender\"}\n");
        Ok(())
    })
}

/// The arguments make the JSON of one message.
pub fn tell(message: fmt::Arguments) {
    SENDER.with(|sender| {
        if sender.lease.is_some() {
            let _ = writeln!(sender.unsent, "{message}");
            // The process may be killed before the next tick.
            sender.send_messages();
        }
    });
}

pub fn start_recording(track: &Arc<Track>) {
    SENDER.with(|sender| {
        if sender.lease.is_some() {
            track.is_recording.store(true, Relaxed);
            sender.tracks.push(track.clone());
        }
    });
}

/// On the batch's own thread. One that is no track's is of a calibration.
pub fn send_full(batch: &Batch) {
    SENDER.with(|sender| {
        if batch.track != NO_TRACK {
            sender.send_messages();
            batch.send();
        }
        batch.clear();
    });
}

/// Ends the recording of these tracks, from any thread. Returns false if none was left to end.
pub fn finish(is_meant: impl Fn(&Arc<Track>) -> bool) -> bool {
    let is_ours = |track: &&Arc<Track>| is_meant(track) && track.is_recording.swap(false, SeqCst);
    let ours: Vec<_> = SENDER.with(|it| it.tracks.iter().filter(is_ours).cloned().collect());
    for (at, track) in ours.iter().enumerate() {
        track.is_over.store(true, Relaxed);
        // After this, a thread that has not seen the end is seen to be busy.
        posix::sleep((at == 0).into());
        if (0..LAST_WAIT).any(|waited| {
            posix::sleep(waited.min(1));
            !track.is_busy.load(Acquire)
        }) {
            // SAFETY: its thread is out of `with`, and finds no calls there any more.
            unsafe { &mut *track.calls.get() }.leave_open();
        }
        SENDER.with(|sender| {
            sender.send_messages();
            track.batch.send();
            sender.tracks.retain(|other| !Arc::ptr_eq(other, track));
        });
    }
    !ours.is_empty()
}

/// Sends all that is left, and closes the lease.
extern "C" fn stop() {
    finish(|_| true);
    let is_done = |sender: &mut Sender| {
        sender.send_messages();
        sender.lease.is_none() || (sender.tracks.is_empty() && sender.unsent.is_empty())
    };
    // A thread may be finishing its own track.
    let has_ended = |it: &mut Sender| it.lease.as_ref().is_none_or(|it| it.is_closed());
    (0..LAST_WAIT).any(|waited| {
        posix::sleep(waited.min(1));
        SENDER.with(|sender| is_done(sender) || has_ended(sender))
    });
    SENDER.with(|sender| {
        if let Some(lease) = sender.lease.take() {
            heartbeat(posix::monotonic());
            lease.send(b"{\"type\":\"stopped\",\"outsideFlows\":[]}\n");
        }
        sender.unsent = String::new();
    });
}

/// The C library runs it when the process exits.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = stop;

extern "C" fn run(_: usize) -> usize {
    for tick in (0..ALL_EVERY).cycle() {
        let watch = SENDER.with(|sender| {
            if let Some(complete) = sender.send_batches(tick == 0)
                && !sender.tracks.is_empty()
            {
                heartbeat(complete);
            }
            sender.lease.as_ref().map(Socket::watch)
        });
        if watch.is_none_or(|it| it.ends_within(TICK_MILLIS)) {
            break;
        }
    }
    stop();
    SENDER.with(|sender| sender.is_thread_running = false);
    0
}
