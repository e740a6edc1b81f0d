//! The verbs, and the reading of saved traces that the views and the exports share.

mod check;
mod completions;
mod doctor;
mod export;
mod list;
mod manual;
mod views;

use std::path::PathBuf;

use anyhow::Result;
use tracer_core::{
    analyse::filter::Filter,
    input::Input,
    model::{catalog::Catalog, event::Pid, flow::Flow},
};

use crate::{
    capture,
    cli::{Cli, Command, Filters, Reading},
    helper,
    launch::browser,
    messages::refusal,
    present::{PROFILE_VIEWS, warn_of_gaps},
    settings::Show,
    terminal,
};

/// Returns the exit status.
pub fn run(cli: Cli) -> Result<u8> {
    let done = match cli.command {
        None => {
            let (look, shows_all) = (cli.look.into(), cli.every_flow || cli.look.full);
            return capture::run(cli.capture.settings(Show::Flows { look, shows_all }));
        }
        Some(Command::Record(options)) => return capture::run(options.settings(Show::Nothing)),
        Some(Command::Sample(options)) => return capture::sampling::run(options.settings()),
        Some(Command::Flow { look, paging, reading }) => views::flow(&reading, look.into(), paging),
        Some(Command::Report { sort, diff, table }) => match diff.is_empty() {
            true => views::report(&table, sort.into()),
            false => views::diff(&table, &diff, sort.into()),
        },
        Some(Command::Graph { sort, table }) => views::graph(&table, sort.into()),
        Some(Command::Hist { sort, table }) => views::hist(&table, sort.into()),
        Some(Command::Stat(options)) => return views::stat(*options),
        Some(Command::Completions { shell }) => completions::run(shell),
        Some(Command::ManPages { folder }) => manual::run(&folder),
        Some(Command::Requests(table)) => views::requests(&table),
        Some(Command::Actions(table)) => views::actions(&table),
        Some(Command::Routes(table)) => views::routes(&table),
        Some(Command::Why(table)) => views::why(&table),
        Some(Command::Check(options)) => return check::run(&options),
        Some(Command::Objects { interval, table }) => views::objects(&table, interval),
        Some(Command::BrowserSupervisor { name, headless }) => browser::keep(name, headless),
        Some(Command::BrowserWatchdog { pipe }) => return crate::attach::chromium::watch(pipe),
        Some(Command::Info(table)) => views::info(&table),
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
        let mut input = Input::open_with_progress(files, &terminal::progress::begin())?;
        let filter = Filter::new(filters.criteria());
        input.build_only(filter.wanted());
        Ok(Self { input, filter, takes_profile: false })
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
        while let Some(mut flow) = self.input.next_flow()? {
            if self.filter.wants_samples() {
                self.filter.gather_samples(&flow);
            } else if self.filter.thin(&mut flow, self.input.catalog()) {
                take(&flow, self.input.catalog())?;
            }
            self.input.recycle(flow);
        }
        if self.takes_profile {
            let profile = self.filter.profile(self.input.catalog_mut());
            profile.iter().try_for_each(|flow| take(flow, self.input.catalog()))?;
        }
        terminal::progress::end();
        Ok(())
    }

    fn catalog(&self) -> &Catalog {
        self.input.catalog()
    }

    fn warn_of_gaps(&self) {
        warn_of_gaps(self.catalog(), &self.filter, 0);
    }
}
