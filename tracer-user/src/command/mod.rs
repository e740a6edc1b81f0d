//! A file for each verb, and the reading that the views share.

mod completions;
mod doctor;
mod export;
mod flow;
mod graph;
mod hist;
mod info;
mod list;
mod manual;
mod objects;
mod report;
mod requests;
mod stat;

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use tracer_core::{
    analyse::filter::Filter,
    input::Input,
    model::{catalog::Catalog, event::Pid, flow::Flow},
    view::warnings,
};

use crate::{
    capture,
    cli::{Cli, Command, Filters, Paging, Reading, Table},
    helper,
    launch::browser,
    messages::refusal,
    output::Sink,
    present::{PROFILE_VIEWS, warn_of_gaps},
    settings::Show,
    terminal::{self, Manner},
};

/// Returns the exit status.
pub fn run(cli: Cli) -> Result<u8> {
    let done = match cli.command {
        None => return capture::run(cli.capture.settings(Show::Flows(cli.look.into()))),
        Some(Command::Record(options)) => return capture::run(options.settings(Show::Nothing)),
        Some(Command::Sample(options)) => return capture::sampling::run(options.settings()),
        Some(Command::Flow { look, paging, reading }) => flow::run(&reading, look.into(), paging),
        Some(Command::Report { sort, diff, table }) => match diff.is_empty() {
            true => report::run(&table, sort.into()),
            false => report::compare(&table, &diff, sort.into()),
        },
        Some(Command::Graph { sort, table }) => graph::run(&table, sort.into()),
        Some(Command::Hist { sort, table }) => hist::run(&table, sort.into()),
        Some(Command::Stat(options)) => return stat::run(*options),
        Some(Command::Completions { shell }) => completions::run(shell),
        Some(Command::ManPages { folder }) => manual::run(&folder),
        Some(Command::Requests(table)) => requests::run(&table),
        Some(Command::Objects { interval, table }) => objects::run(&table, interval),
        Some(Command::BrowserSupervisor { name, headless }) => browser::keep(name, headless),
        Some(Command::BrowserWatchdog { pipe }) => return crate::attach::chromium::watch(pipe),
        Some(Command::Info(table)) => info::run(&table),
        Some(Command::Export(options)) => export::run(&options),
        Some(Command::List { json }) => list::run(json),
        Some(Command::Doctor { pid, json }) => doctor::run(pid.map(Pid), json),
        Some(Command::Sweeper { pid }) => {
            helper::sweep(Pid(pid));
            Ok(())
        }
    };
    done.map(|()| 0)
}

impl Paging {
    /// Returns once the output has been read, so that warnings follow it and are seen.
    fn show<T>(self, fits: bool, write: impl FnOnce(&mut Sink) -> Result<T>) -> Result<T> {
        let mut out = terminal::open(Manner { fits, pages: !self.no_pager });
        match write(&mut out).and_then(|result| Ok(out.flush().map(|()| result)?)) {
            Err(error) if error.is::<std::io::Error>() => {
                Err(error).context("cannot write to stdout")
            }
            other => other,
        }
    }
}

impl Table {
    fn show<T>(&self, write: impl FnOnce(&mut Sink) -> Result<T>) -> Result<T> {
        self.paging.show(!self.json, write)
    }
}

/// Saved traces, with the filters that were given for them.
struct Saved {
    input: Input,
    filter: Filter,
    /// Whether the view can show samples.
    takes_profile: bool,
}

impl Saved {
    fn open(reading: &Reading) -> Result<Self> {
        Self::open_files(&reading.files, &reading.filters)
    }

    fn open_files(files: &[PathBuf], filters: &Filters) -> Result<Self> {
        Ok(Self {
            input: Input::open_with_progress(files, &terminal::progress::begin())?,
            filter: Filter::new(filters.criteria()),
            takes_profile: false,
        })
    }

    fn or_profile(self) -> Self {
        Self { takes_profile: true, ..self }
    }

    fn for_each(
        &mut self,
        mut take: impl FnMut(&Flow, &Catalog) -> std::io::Result<()>,
    ) -> Result<()> {
        if self.filter.wants_samples() && !self.takes_profile {
            return Err(refusal("this view has no use for --samples", PROFILE_VIEWS));
        }
        while let Some(flow) = self.input.next_flow()? {
            if self.filter.wants_samples() {
                self.filter.gather_samples(&flow);
            } else if let Some(flow) = self.filter.apply(flow, self.input.catalog()) {
                take(&flow, self.input.catalog())?;
            }
        }
        if self.takes_profile {
            let profile = self.filter.profile(self.input.catalog_mut());
            profile.iter().try_for_each(|flow| take(flow, self.input.catalog()))?;
        }
        terminal::progress::end();
        Ok(())
    }

    fn gather(&mut self, mut take: impl FnMut(&Flow, &Catalog)) -> Result<()> {
        self.for_each(|flow, catalog| {
            take(flow, catalog);
            Ok(())
        })
    }

    fn has_gaps(&self) -> bool {
        self.filter.flows_out == 0 || !warnings::all(self.catalog(), 0).is_empty()
    }

    fn catalog(&self) -> &Catalog {
        self.input.catalog()
    }

    fn warn_of_gaps(&self) {
        warn_of_gaps(self.catalog(), &self.filter, 0);
    }
}
