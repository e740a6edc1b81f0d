//! A thread's time off its CPU.
//!
//! The scheduler's events do not move a stack's time on, since those within a syscall come before it.

use crate::model::{
    flow::Idle,
    time::{Nanos, Time},
};

/// Beyond this many, the oldest spells are taken as one.
const MAX_RECENT: usize = 4096;

#[derive(Default)]
pub struct Scheduling {
    pub is_known: bool,
    /// Though its process's other threads are.
    pub is_unwatched: bool,
    /// So far. What a call had of it is the difference between its entry and its exit.
    pub idle: Idle,
    off_since: Option<Time>,
    /// The spells since the thread's last other event, each with its start.
    recent: Vec<(Time, Idle)>,
}

impl Scheduling {
    pub fn is_off(&self) -> bool {
        self.off_since.is_some()
    }

    pub fn switch_out(&mut self, time: Time) {
        self.off_since.get_or_insert(time);
    }

    pub fn switch_in(&mut self, time: Time, waited: Nanos) {
        let Some(since) = self.off_since.take() else { return };
        let spell = Idle { off_cpu: time - since, waiting: waited.min(time - since) };
        self.idle = self.idle + spell;
        if self.recent.len() >= MAX_RECENT {
            let oldest = self.recent.drain(..MAX_RECENT / 2);
            let merged = oldest.reduce(|sum, (start, idle)| (start, sum.1 + idle));
            self.recent.splice(..0, merged);
        }
        self.recent.push((since, spell));
    }

    /// Another event of the thread. If it is still off then, tracing has ended while it slept.
    #[inline]
    pub fn pass(&mut self, time: Time) {
        if self.off_since.is_some_and(|since| since < time) {
            self.switch_in(time, Nanos::ZERO);
        }
        if !self.recent.is_empty() {
            self.recent.retain(|&(start, _)| start >= time);
        }
    }

    /// Of the syscall that was last passed, which lasted until then.
    pub fn within_syscall(&self, end: Time) -> Idle {
        let spells = self.recent.iter().filter(|(start, _)| *start < end);
        spells.fold(Idle::default(), |sum, &(_, idle)| sum + idle)
    }
}
