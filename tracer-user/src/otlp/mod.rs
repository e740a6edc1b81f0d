//! Sends flows to an OpenTelemetry collector, from a thread of its own.
//!
//! A capture never waits for the collector: its queue is bounded, and what does not fit is counted.

mod client;
mod endpoint;
mod queue;
pub mod service;
mod settings;
pub mod wall_clock;

use std::{
    hash::{BuildHasher, RandomState},
    io,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use client::{Client, Outcome};
pub use endpoint::Endpoint;
pub use queue::Tally;
use queue::{Queue, Request};
use settings::Settings;
use tracer_core::{
    export::otlp::{Batch, Encoding, Spans},
    model::{
        catalog::Catalog,
        flow::Flow,
        text::{counted, printable},
        url,
    },
    view::warnings,
};

use crate::messages::{say, warn};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// However long a collector asks to be left alone.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Whoever waits for the collector gives up once it has taken nothing for this long, or for
/// as long as one request may take if that was set higher.
const TIMEOUT: Duration = Duration::from_secs(5);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub const HELP: &str =
    "the URL must be a collector's OTLP/HTTP receiver, usually on port 4318; 4317 is gRPC";
pub const HELP_FOR_DROPS: &str = "see the collector's log, or send less with --slower-than or -t";

#[derive(Default)]
struct State {
    queue: Queue,
    /// How many spans the thread is trying to send.
    in_flight: u64,
    /// How many batches the collector has answered for good.
    answers: u64,
    /// Until when it has asked to be left alone.
    throttled_until: Option<Instant>,
    is_ending: bool,
    has_ended: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    timeout: Duration,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// Returns whether it came true in time.
    fn wait(&self, time: Duration, until: impl Fn(&State) -> bool) -> bool {
        let waited = self.changed.wait_timeout_while(self.lock(), time, |state| !until(state));
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Waits for as long as the collector keeps answering.
    fn wait_while_answered(&self, heeds_throttling: bool, until: impl Fn(&State) -> bool) -> bool {
        loop {
            let answers = self.lock().answers;
            if self.wait(self.timeout, &until) {
                return true;
            }
            let state = self.lock();
            let is_throttled = state.throttled_until.is_some_and(|it| it.elapsed() < TIMEOUT);
            if state.answers == answers && !(heeds_throttling && is_throttled) {
                return false;
            }
        }
    }
}

/// Whether the source of the flows can wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Live,
    Saved,
}

pub struct Sender {
    endpoint: Endpoint,
    source: Source,
    spans: Spans,
    encoding: Encoding,
    shared: Arc<Shared>,
    warned: Option<(Instant, u64)>,
    has_told_of_folding: bool,
}

fn enqueue(batch: &Batch, encoding: Encoding, shared: &Shared, source: Source) -> io::Result<()> {
    let request = Request { body: batch.encode(encoding)?, spans: batch.spans };
    shared.change(|state| state.queue.push(request));
    match source == Source::Live || shared.wait_while_answered(true, |it| !it.queue.is_half_full())
    {
        true => Ok(()),
        false => Err(io::Error::other("the collector takes nothing")),
    }
}

impl Sender {
    pub fn start(endpoint: &Endpoint, source: Source) -> Result<Self> {
        let settings = Settings::read(endpoint, &settings::from_environment)?;
        let (encoding, timeout) =
            (settings.encoding, settings.timeout.unwrap_or_default().max(TIMEOUT));
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), timeout });
        let worker = Worker {
            client: Client::new(endpoint, settings),
            endpoint: endpoint.clone(),
            shared: shared.clone(),
            last_warning: String::new(),
        };
        thread::Builder::new().name("otlp".into()).spawn(move || worker.run())?;
        Ok(Self {
            endpoint: endpoint.clone(),
            source,
            spans: Spans::default(),
            shared,
            encoding,
            warned: None,
            has_told_of_folding: false,
        })
    }

    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        self.spans
            .add(flow, catalog, |batch| enqueue(&batch, self.encoding, &self.shared, self.source))
    }

    fn enqueue_rest(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.spans
            .take(catalog)
            .map_or(Ok(()), |batch| enqueue(&batch, self.encoding, &self.shared, self.source))
    }

    /// Sends a batch that is not full yet, and now and then says what has been dropped.
    pub fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        let tally = self.shared.lock().queue.tally;
        let is_news = self.warned.map_or(tally.dropped() > 0, |(when, dropped)| {
            tally.dropped() > dropped && when.elapsed() > BETWEEN_WARNINGS
        });
        if is_news {
            warn(format_args!("so far, dropped {}", tally.describe_drops()));
            self.warned = Some((Instant::now(), tally.dropped()));
        }
        if let Some(folded) = self.spans.folded().filter(|_| !self.has_told_of_folding) {
            warn(format_args!("so far, {}", warnings::skipped(&folded)));
            self.has_told_of_folding = true;
        }
        self.enqueue_rest(catalog)
    }

    /// Waits for what is queued, and says how many spans were sent.
    pub fn finish(mut self, catalog: &Catalog) -> io::Result<Tally> {
        self.enqueue_rest(catalog)?;
        self.shared.change(|state| state.is_ending = true);
        let is_idle = |state: &State| state.queue.is_empty() && state.in_flight == 0;
        self.shared.wait_while_answered(self.source == Source::Saved, is_idle);
        let tally = self.shared.change(|state| {
            state.has_ended = true;
            state.queue.abandon();
            Tally { unsent: state.queue.tally.unsent + state.in_flight, ..state.queue.tally }
        });
        say(format_args!("Sent {} to {}.", counted(tally.sent, "span", "spans"), self.endpoint));
        self.spans.folded().iter().for_each(|folded| warn(warnings::skipped(folded)));
        Ok(tally)
    }
}

struct Worker {
    client: Client,
    endpoint: Endpoint,
    shared: Arc<Shared>,
    /// The same is not said twice in a row.
    last_warning: String,
}

impl Worker {
    fn run(mut self) {
        while !self.shared.lock().has_ended {
            self.shared.wait(LONGEST_BACKOFF, |state| state.has_ended || !state.queue.is_empty());
            let request = self.shared.change(|state| {
                state.queue.pop().inspect(|request| state.in_flight = request.spans)
            });
            let Some(request) = request else { continue };
            let Some(rejected) = self.deliver(&request) else { return };
            self.shared.change(|state| {
                (state.in_flight, state.answers) = (0, state.answers + 1);
                state.queue.tally.rejected += rejected;
                state.queue.tally.sent += request.spans - rejected;
            });
        }
    }

    fn warn_once(&mut self, warning: String) {
        if warning != self.last_warning {
            // A collector may quote the URL that it was sent.
            warn(printable(&url::within(&warning)));
            self.last_warning = warning;
        }
    }

    /// Returns how many of its spans were rejected, or `None` if nobody waits for that any more.
    fn deliver(&mut self, request: &Request) -> Option<u64> {
        let (endpoint, mut backoff) = (self.endpoint.to_string(), FIRST_BACKOFF);
        let mut was_ending = false;
        loop {
            let (why, retry_after) = match self.client.post(&request.body) {
                Outcome::Taken { rejected: 0, message } if message.is_empty() => {
                    if !std::mem::take(&mut self.last_warning).is_empty() {
                        say(format_args!("{endpoint} takes spans again."));
                    }
                    return Some(0);
                }
                Outcome::Taken { rejected, message } => {
                    let what = if rejected == 0 { "warns" } else { "rejected some spans" };
                    self.warn_once(format!("{endpoint} {what}: {message}"));
                    return Some(rejected.min(request.spans));
                }
                Outcome::Refused(why) => {
                    self.warn_once(format!("{endpoint} refused a batch of spans: {why}"));
                    return Some(request.spans);
                }
                Outcome::Unavailable { why, retry_after } => (why, retry_after),
            };
            self.warn_once(format!("cannot send to {endpoint}, and will try again: {why}"));
            if let Some(asked) = retry_after.map(|it| it.clamp(FIRST_BACKOFF, LONGEST_RETRY_AFTER))
            {
                self.shared.change(|state| state.throttled_until = Some(Instant::now() + asked));
                self.shared.wait(asked, |state| state.has_ended);
            } else {
                // The end comes soon, so the tries begin anew.
                self.shared
                    .wait(jittered(backoff), |it| it.has_ended || it.is_ending != was_ending);
                let is_ending = self.shared.lock().is_ending;
                backoff = match is_ending != std::mem::replace(&mut was_ending, is_ending) {
                    true => FIRST_BACKOFF,
                    false => LONGEST_BACKOFF.min(2 * backoff),
                };
            }
            if self.shared.lock().has_ended {
                return None;
            }
        }
    }
}

/// From half of it to all of it, so that hosts do not all come back at once.
fn jittered(time: Duration) -> Duration {
    let chance = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
    time.mul_f64(0.5 + chance / 2.0)
}
