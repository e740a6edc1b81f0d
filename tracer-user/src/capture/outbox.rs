//! Records on their way from the capture loop to the pipeline.

use std::time::{Duration, Instant};

use tracer_core::{
    model::event::{Action, Record},
    recording::Packed,
};

/// Waking the pipeline costs as much as hundreds of events, so what is not shown at once waits.
const LONGEST_WAIT: Duration = Duration::from_millis(200);
const MOST_WAITING: usize = 256;

pub enum Item {
    Record(Record),
    /// A run that only the recording needs.
    Packed {
        run: Packed,
        events: usize,
        /// Whether it is more than a runtime's own upkeep.
        is_work: bool,
    },
}

pub struct Outbox {
    /// Events are cheapest to encode and free on the thread that made them, while in its cache.
    pub packs: bool,
    /// Whether `--values` was given, and none has come yet.
    pub lacks_values: bool,
    items: Vec<Item>,
    since: Instant,
}

impl Outbox {
    pub fn new(packs: bool) -> Self {
        Self { packs, lacks_values: false, items: Vec::new(), since: Instant::now() }
    }

    pub fn is_due(&self) -> bool {
        self.items.len() > if self.packs { MOST_WAITING } else { 0 }
            || self.since.elapsed() >= LONGEST_WAIT
    }

    pub fn take(&mut self) -> Vec<Item> {
        self.since = Instant::now();
        std::mem::take(&mut self.items)
    }

    pub fn push(&mut self, record: Record) {
        if let (Record::Run(run), true) = (&record, self.lacks_values) {
            self.lacks_values = !run.events.iter().any(|it| matches!(it.action, Action::Valued(_)));
        }
        let item = match (self.packs.then(|| Packed::of(&record)), record) {
            (Some(Ok(Some(packed))), Record::Run(run)) => {
                let is_upkeep = |it: &Action| matches!(it, Action::Span(_) | Action::Sample(_));
                let is_work = !run.events.iter().all(|event| is_upkeep(&event.action));
                Item::Packed { run: packed, events: run.events.len(), is_work }
            }
            (_, record) => Item::Record(record),
        };
        self.items.push(item);
    }
}

impl Extend<Record> for Outbox {
    fn extend<T: IntoIterator<Item = Record>>(&mut self, records: T) {
        records.into_iter().for_each(|record| self.push(record));
    }
}
