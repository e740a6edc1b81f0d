//! How many objects each site has created, and how many of them are alive, over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    event::{ObjectChange, ObjectSite},
    time::{Nanos, Time},
};

/// Further sites are counted together.
const MAX_SITES: usize = 10_000;
/// When a trace outgrows this many steps, each becomes twice as long.
const MAX_STEPS: u64 = 400;
const FIRST_RESOLUTION: Nanos = Nanos::millis(250);

#[derive(Clone, Copy, Default)]
struct Change {
    created: u64,
    alive: i64,
}

/// The changes by the number of their step.
type History = BTreeMap<u64, Change>;

#[derive(Default)]
pub struct Objects {
    sites: BTreeMap<ObjectSite, History>,
    doublings: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub site: ObjectSite,
    pub created: u64,
    pub alive: u64,
    /// Those in which something changed.
    #[serde(default)]
    pub intervals: Vec<Interval>,
}

#[derive(Serialize, Deserialize)]
pub struct Interval {
    pub end_ns: Time,
    /// Within it.
    pub created: u64,
    /// At its end.
    pub alive: u64,
}

fn add_to(history: &mut History, step: u64, change: Change) {
    let sum = history.entry(step).or_default();
    sum.created = sum.created.saturating_add(change.created);
    sum.alive = sum.alive.saturating_add(change.alive);
}

fn regroup(history: &History, step_of: impl Fn(u64) -> u64) -> History {
    let mut regrouped = History::new();
    history.iter().for_each(|(&step, &change)| add_to(&mut regrouped, step_of(step), change));
    regrouped
}

impl Objects {
    /// The shortest interval that can be told apart.
    pub fn resolution(&self) -> Nanos {
        FIRST_RESOLUTION.times(1 << self.doublings)
    }

    pub fn add(&mut self, time: Time, ObjectChange { mut site, created, alive }: ObjectChange) {
        while time.0 / self.resolution().0 >= MAX_STEPS {
            self.doublings += 1;
            self.sites.values_mut().for_each(|history| *history = regroup(history, |at| at / 2));
        }
        if self.sites.len() >= MAX_SITES && !self.sites.contains_key(&site) {
            site = ObjectSite { class: "(other sites)".into(), file: None, line: None };
        }
        let step = time.0 / self.resolution().0;
        add_to(self.sites.entry(site).or_default(), step, Change { created, alive });
    }

    /// Reads back a row of a trace that began `shift` after this one.
    pub fn add_row(&mut self, mut row: Row, shift: Nanos) {
        if row.intervals.is_empty() {
            let Row { created, alive, .. } = row;
            row.intervals.push(Interval { end_ns: Time(0), created, alive });
        }
        let mut before = 0;
        for Interval { end_ns, created, alive } in row.intervals {
            let alive = alive.wrapping_sub(std::mem::replace(&mut before, alive)).cast_signed();
            let change = ObjectChange { site: row.site.clone(), created, alive };
            self.add(end_ns + shift - Nanos(1), change);
        }
    }

    /// How many were created in each step of [`Self::resolution`], by the step's number.
    pub fn created_by_step(&self) -> BTreeMap<u64, u64> {
        let mut sums = History::new();
        self.sites.values().flatten().for_each(|(&step, &change)| add_to(&mut sums, step, change));
        sums.into_iter().map(|(step, change)| (step, change.created)).collect()
    }

    /// The sites with most alive come first.
    pub fn rows(&self, interval: Nanos) -> Vec<Row> {
        let (resolution, interval) = (self.resolution(), interval.max(self.resolution()));
        let row = |(site, history): (&ObjectSite, &History)| {
            let mut total = Change::default();
            let mut intervals = Vec::new();
            for (step, change) in regroup(history, |step| resolution.times(step).0 / interval.0) {
                total.created = total.created.saturating_add(change.created);
                total.alive = total.alive.saturating_add(change.alive);
                let (end_ns, created) = (Time(0) + interval.times(step + 1), change.created);
                intervals.push(Interval { end_ns, created, alive: total.alive.max(0) as u64 });
            }
            let alive = total.alive.max(0) as u64;
            Row { site: site.clone(), created: total.created, alive, intervals }
        };
        let mut rows: Vec<Row> = self.sites.iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.alive, row.created)));
        rows
    }
}
