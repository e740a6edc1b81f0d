//! What the threads that talk to Chromium tell the session. None of them ever waits for it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    mpsc::{self, Receiver, Sender, TryRecvError},
};

use tracer_common::protocol::{batch::Header, control::Message};
use tracer_core::model::{SkipCode, Skipped, event::Action};

/// Of reports that wait, beyond which batches are dropped. The rest are small, and have twice that.
const MAX_BYTES: usize = 32 << 20;

pub enum Report {
    /// `Restored` is the last, however the driver has ended.
    Message(Message),
    Batch(Vec<u8>),
    /// Of requests, by the monotonic clock. Track 0 is no thread's.
    Network {
        track: u32,
        time: u64,
        actions: Vec<Action>,
    },
    /// All that Chromium had said by `now` has been reported, and all that happened by `complete`.
    CaughtUp {
        now: u64,
        complete: u64,
    },
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    /// Events that were dropped, and of which no report has told yet.
    lost: AtomicU64,
}

#[derive(Clone)]
pub struct Reporter(Sender<Report>, Arc<Backlog>);
pub struct Reports(Receiver<Report>, Arc<Backlog>);

pub fn channel() -> (Reporter, Reports) {
    let ((sender, receiver), backlog) = (mpsc::channel(), Arc::<Backlog>::default());
    (Reporter(sender, backlog.clone()), Reports(receiver, backlog))
}

impl Report {
    /// Roughly.
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Batch(batch) => batch.len(),
                Self::Network { actions, .. } => 512 * actions.len(),
                Self::Message(Message::Objects { changes, .. }) => size_of_val(&changes[..]),
                Self::Message(Message::Scripts { selected, hidden }) => {
                    selected.iter().chain(hidden).map(String::len).sum()
                }
                Self::Message(Message::Skipped(it)) => it.name.len() + it.reason.len(),
                _ => 0,
            }
    }

    fn events(&self) -> u64 {
        match self {
            Self::Batch(batch) => batch
                .get(..size_of::<Header>())
                .map_or(0, |header| bytemuck::pod_read_unaligned::<Header>(header).records.into()),
            Self::Network { actions, .. } => actions.len() as u64,
            Self::Message(Message::Lost { count }) => *count,
            Self::CaughtUp { .. } => 0,
            _ => 1,
        }
    }
}

impl Reporter {
    pub fn send(&self, report: Report) {
        let limit = match report {
            Report::Message(Message::Ready { .. } | Message::Restored) => usize::MAX,
            Report::Batch(_) | Report::CaughtUp { .. } => MAX_BYTES,
            _ => 2 * MAX_BYTES,
        };
        if self.1.bytes.load(Relaxed) > limit {
            self.1.lost.fetch_add(report.events(), Relaxed);
            return;
        }
        let lost = Some(self.1.lost.swap(0, Relaxed)).filter(|&count| count > 0);
        for report in
            lost.map(|count| Report::Message(Message::Lost { count })).into_iter().chain([report])
        {
            self.1.bytes.fetch_add(report.bytes(), Relaxed);
            _ = self.0.send(report);
        }
    }

    pub fn tell(&self, message: Message) {
        self.send(Report::Message(message));
    }

    pub fn skip(&self, code: SkipCode, name: impl Into<String>, reason: impl ToString) {
        self.tell(Message::Skipped(Skipped::new(code, name, reason)));
    }

    pub fn script(&self, name: String, is_selected: bool) {
        let (selected, hidden) = [name].into_iter().partition(|_| is_selected);
        self.tell(Message::Scripts { selected, hidden });
    }
}

impl Reports {
    pub fn next(&self) -> Result<Report, TryRecvError> {
        self.0.try_recv().inspect(|report| _ = self.1.bytes.fetch_sub(report.bytes(), Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_that_nobody_takes_are_bounded_and_the_rest_counted() {
        let (reporter, reports) = channel();
        let header = Header { records: 3, ..bytemuck::Zeroable::zeroed() };
        let mut batch = bytemuck::bytes_of(&header).to_vec();
        batch.resize(1 << 20, 0);
        (0..100).for_each(|_| reporter.send(Report::Batch(batch.clone())));
        reporter.tell(Message::Restored);
        let (mut kept, mut lost) = (0, 0);
        while let Ok(report) = reports.next() {
            match report {
                Report::Batch(_) => kept += 1,
                Report::Message(Message::Lost { count }) => lost += count,
                _ => {}
            }
        }
        assert_eq!((kept, lost), (32, 3 * 68));
        reporter.send(Report::Batch(batch));
        assert!(matches!(reports.next(), Ok(Report::Batch(_))));
    }
}
