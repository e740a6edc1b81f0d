//! `stat` on running programs: a line for each interval, or in a terminal a screen like top's.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

use tracer_core::{
    analyse::totals::Totals,
    model::{
        catalog::Catalog,
        flow::Flow,
        time::{Nanos, Time},
    },
    view::{
        functions::{Listing, Order},
        json::write_line,
        report,
        row::Style,
        screen::Screen,
        stat::{self, Counts, Interval},
    },
};

use crate::terminal;

/// How many intervals the screen shows above the functions.
const HISTORY: usize = 5;
const CLEAR: &str = "\x1b[H\x1b[J";

/// A call counts in the interval in which its flow is complete.
pub struct Rates {
    interval: Nanos,
    pub as_json: bool,
    /// `None` until tracing is live.
    since: Option<Time>,
    counts: Counts,
    pub totals: Totals,
    objects_before: u64,
    history: VecDeque<Interval>,
}

impl Rates {
    pub fn new(interval: Nanos, as_json: bool) -> Self {
        let (counts, totals, history) = Default::default();
        Self { interval, as_json, since: None, counts, totals, objects_before: 0, history }
    }

    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        flow.calls.iter().for_each(|call| self.counts.add(call, catalog));
        self.totals.add(flow, catalog);
    }

    pub fn show_if_due(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let first_process = catalog.processes.values().next();
        self.since = self.since.or(first_process.map(|process| process.since));
        match self.since.is_some_and(|since| catalog.ended - since >= self.interval) {
            true => self.show(out, catalog),
            false => Ok(()),
        }
    }

    /// Ends the interval.
    pub fn show(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
        let (mut counts, totals) =
            (std::mem::take(&mut self.counts), std::mem::take(&mut self.totals));
        let created = catalog.objects.as_ref().map(|it| it.created_by_step().values().sum::<u64>());
        counts.objects = created.map(|now| now - std::mem::replace(&mut self.objects_before, now));
        let start_ns = self.since.replace(catalog.ended).unwrap_or_default();
        let interval = Interval { start_ns, end_ns: catalog.ended, counts };
        if self.as_json {
            return write_line(out, &interval);
        }

        let is_first = self.history.is_empty();
        self.history.push_back(interval);
        self.history.drain(..self.history.len().saturating_sub(HISTORY));
        let Some((_, rows)) = terminal::size() else {
            let mut rows = is_first.then(stat::header).into_iter().chain([interval.row()]);
            return rows.try_for_each(|row| Screen::plain(out).row(row));
        };
        let mut text = Vec::from(CLEAR);
        let screen = &mut terminal::format(true).screen(&mut text);
        screen.styled(Style::Strong, stat::header())?;
        // The row after the history is blank.
        for row in 0..=HISTORY {
            screen.row(self.history.get(row).map(Interval::row).unwrap_or_default())?;
        }
        screen.prose(format!("In the last {}:", catalog.ended - start_ns))?;
        report::table(screen, &Listing::new(&totals, catalog, Order::Exclusive))?;
        let mut lines = text.split_inclusive(|&byte| byte == b'\n').take(rows.saturating_sub(1));
        lines.try_for_each(|line| out.write_all(line))
    }
}
