//! The verbs that show a saved trace.

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use tracer_core::{
    analyse::{routes::Routes, totals::Totals},
    model::{catalog::Catalog, flow::Flow, time::Nanos},
    view::{
        View,
        actions::Actions,
        diff,
        functions::{Listing, Order},
        graph::Graph,
        hist::Histograms,
        info::Info,
        json, objects,
        report::Report,
        requests,
        screen::Screen,
        stat, warnings,
        why::Why,
    },
};

use super::Saved;
use crate::{
    capture,
    cli::{Paging, Reading, Stat, Table},
    messages::{refusal, say, warn},
    present::{for_shell, print, warn_of_gaps},
    settings::{Look, Show},
    terminal,
};

const NO_REQUESTS: &str = "there are calls but no requests; `ajaxtrace flow` shows the calls";

pub fn flow(reading: &Reading, look: Look, paging: Paging) -> Result<()> {
    let mut saved = Saved::open(reading)?.or_profile();
    paging.show(!look.full, |screen| {
        saved.for_each(|flow, catalog| print(screen, flow, catalog, look))
    })?;
    saved.warn_of_gaps();
    Ok(())
}

pub fn info(table: &Table) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?;
    saved.show(&mut Info::default(), table.json, table.paging)?;
    // It has listed everything that was skipped.
    warn_of_gaps(saved.catalog(), &saved.filter, usize::MAX);
    Ok(())
}

pub fn report(table: &Table, order: Order) -> Result<()> {
    let saved = Saved::open(&table.reading)?.or_profile();
    let is_compensated = saved.filter.compensates();
    table.sum_up(saved, Report { order, is_compensated, ..Report::default() })
}

pub fn graph(table: &Table, order: Order) -> Result<()> {
    table.sum_up(Saved::open(&table.reading)?.or_profile(), Graph::new(order))
}

pub fn hist(table: &Table, order: Order) -> Result<()> {
    table.sum_up(Saved::open(&table.reading)?, Histograms::new(order))
}

fn totals(saved: &mut Saved) -> Result<Totals> {
    let mut totals = Totals::default();
    saved.gather(|flow, catalog| totals.add(flow, catalog))?;
    Ok(totals)
}

pub fn diff(table: &Table, old_files: &[PathBuf], order: Order) -> Result<()> {
    let mut old = Saved::open_files(old_files, &table.reading.filters)?.or_profile();
    let old_totals = totals(&mut old)?;
    let mut new = Saved::open(&table.reading)?.or_profile();
    let new_totals = totals(&mut new)?;
    let before = &Listing::new(&old_totals, old.catalog(), order);
    let after = &Listing::new(&new_totals, new.catalog(), order);
    table.show(|screen| match table.json {
        true => Ok(diff::write_json(&mut screen.out, before, after)?),
        false => Ok(diff::draw(screen, before, after)?),
    })?;
    warn_of_both(&old, &new);
    Ok(())
}

pub(super) fn warn_of_both(old: &Saved, new: &Saved) {
    for (name, saved) in [("old", old), ("new", new)].iter().filter(|it| it.1.has_gaps()) {
        say(format_args!("In the {name} trace:"));
        saved.warn_of_gaps();
    }
}

pub fn requests(table: &Table) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?;
    let rows = table.show(|screen| {
        let mut requests = requests::Table::begin(screen, table.json)?;
        saved.for_each(|flow, catalog| requests.add(screen, flow, catalog))?;
        requests.finish(screen, saved.catalog())?;
        Ok(requests.rows)
    })?;
    saved.warn_of_gaps();
    if rows == 0 && saved.filter.flows_out > 0 {
        warn(NO_REQUESTS);
    }
    Ok(())
}

pub fn actions(table: &Table) -> Result<()> {
    let (mut saved, mut actions) = (Saved::open(&table.reading)?, Actions::default());
    saved.show(&mut actions, table.json, table.paging)?;
    saved.warn_of_gaps();
    if actions.is_empty() && saved.filter.flows_out > 0 {
        warn("no user acted in a traced page; `ajaxtrace requests` shows the requests");
    }
    Ok(())
}

pub fn routes(table: &Table) -> Result<()> {
    let (mut saved, mut routes) = (Saved::open(&table.reading)?, Routes::default());
    saved.show(&mut routes, table.json, table.paging)?;
    saved.warn_of_gaps();
    if routes.all.is_empty() && saved.filter.flows_out > 0 {
        warn(NO_REQUESTS);
    }
    Ok(())
}

pub fn why(table: &Table) -> Result<()> {
    table.sum_up(Saved::open(&table.reading)?, Why::new(for_shell(&table.reading.files)))
}

pub fn objects(table: &Table, interval: Option<Duration>) -> Result<()> {
    let mut saved = Saved::open(&table.reading)?;
    saved.gather(|_, _| {})?;
    let catalog = saved.catalog();
    let Some(counted) = &catalog.objects else {
        return Err(refusal("the trace has no objects", "trace Firefox or a JVM with --objects"));
    };
    let (asked, resolution) = (interval.map(Nanos::from), counted.resolution());
    if asked.is_some_and(|asked| asked < resolution) {
        warn(format_args!("this trace has no intervals shorter than {resolution}"));
    }
    let tenth = Nanos::seconds((catalog.ended.0 / Nanos::seconds(10).0).max(1));
    let rows = counted.rows(asked.unwrap_or(tenth));
    table.show(|screen| match table.json {
        true => Ok(json::write_rows(&mut screen.out, "objects", &rows, catalog)?),
        false => Ok(objects::draw(screen, &rows)?),
    })?;
    warnings::all(catalog, 0).iter().for_each(warn);
    if rows.is_empty() {
        warn("the traced code created no objects");
    }
    Ok(())
}

/// Returns the exit status.
pub fn stat(Stat { interval, files, paging, mut capture }: Stat) -> Result<u8> {
    // Here the flag is a table's, and names no file.
    let as_json = capture.outputs.json.take().is_some();
    let interval = Nanos::from(interval);
    if files.is_empty() {
        return capture::run(capture.settings(Show::Rates { interval, as_json }));
    }
    let (mut saved, mut stat) =
        (Saved::open_files(&files, &capture.filters)?, stat::Stat::new(interval));
    saved.show(&mut stat, as_json, paging)?;
    if stat.interval != interval {
        warn(format_args!("the trace is too long for that interval, so it is {}", stat.interval));
    }
    saved.warn_of_gaps();
    Ok(0)
}

impl Paging {
    /// Returns once the output has been read, so that warnings follow it and are seen.
    fn show<T>(self, fits: bool, write: impl FnOnce(&mut Screen) -> Result<T>) -> Result<T> {
        let mut out = terminal::open(!self.no_pager);
        let written = write(&mut terminal::format(fits).screen(&mut out));
        match written.and_then(|result| Ok(out.flush().map(|()| result)?)) {
            Err(error) if error.is::<std::io::Error>() => {
                Err(error).context("cannot write to stdout")
            }
            other => other,
        }
    }
}

impl Table {
    pub(super) fn show<T>(&self, write: impl FnOnce(&mut Screen) -> Result<T>) -> Result<T> {
        self.paging.show(!self.json, write)
    }

    fn sum_up(&self, mut saved: Saved, mut view: impl View) -> Result<()> {
        saved.show(&mut view, self.json, self.paging)?;
        saved.warn_of_gaps();
        Ok(())
    }
}

impl Saved {
    pub(super) fn gather(&mut self, mut take: impl FnMut(&Flow, &Catalog)) -> Result<()> {
        self.for_each(|flow, catalog| {
            take(flow, catalog);
            Ok(())
        })
    }

    fn show(&mut self, view: &mut impl View, as_json: bool, paging: Paging) -> Result<()> {
        self.gather(|flow, catalog| view.add(flow, catalog))?;
        paging.show(!as_json, |screen| match as_json {
            true => Ok(view.write_json(&mut screen.out, self.catalog())?),
            false => Ok(view.draw(screen, self.catalog())?),
        })
    }

    fn has_gaps(&self) -> bool {
        self.filter.flows_out == 0 || !warnings::all(self.catalog(), 0).is_empty()
    }
}
