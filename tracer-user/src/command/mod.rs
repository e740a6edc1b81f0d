//! A file for each verb, and the reading that the views share.

mod doctor;
mod export;
pub mod flow;
mod info;
mod list;
mod objects;
mod report;
mod requests;

use anyhow::Result;
use tracer_core::{
    catalog::Catalog, event::Pid, filter::Filter, flow::Flow, input::Input, view::warnings,
};

use crate::{
    capture::{self, Show},
    cli::{Cli, Command, Reading},
    helper,
    launch::browser,
    messages::warn,
    process::Process,
    runtime::node::keeper,
};

/// Returns the exit status.
pub fn run(cli: Cli) -> Result<u8> {
    let done = match cli.command {
        None => return capture::run(&cli.capture, Show::Flows(cli.look)),
        Some(Command::Record(options)) => return capture::run(&options, Show::Nothing),
        Some(Command::Flow { look, reading }) => flow::run(&reading, look),
        Some(Command::Report { sort, table }) => report::run(&table, sort.into()),
        Some(Command::Requests(table)) => requests::run(&table),
        Some(Command::Objects { interval, table }) => objects::run(&table, interval),
        Some(Command::BrowserKeeper { name, headless }) => browser::keep(name, headless),
        Some(Command::Info(table)) => info::run(&table),
        Some(Command::Export { format, output, reading }) => export::run(&reading, format, &output),
        Some(Command::List { json }) => list::run(json),
        Some(Command::Doctor { pid, json }) => doctor::run(pid.map(Pid), json),
        Some(Command::Sweeper { pid }) => Process::open(Pid(pid)).map(|it| helper::sweep(&it)),
        Some(Command::InspectorKeeper { pid, port }) => {
            keeper::keep(&Process::open(Pid(pid))?, port)
        }
    };
    done.map(|()| 0)
}

/// Saved traces, with the filters that were given for them.
struct Saved {
    input: Input,
    filter: Filter,
}

impl Saved {
    fn open(reading: &Reading) -> Result<Self> {
        Ok(Self {
            input: Input::open(&reading.files)?,
            filter: Filter::new(reading.filters.criteria()),
        })
    }

    fn for_each(
        &mut self,
        mut take: impl FnMut(&Flow, &Catalog) -> std::io::Result<()>,
    ) -> Result<()> {
        while let Some(flow) = self.input.next_flow()? {
            if let Some(flow) = self.filter.apply(flow, self.input.catalog()) {
                take(&flow, self.input.catalog())?;
            }
        }
        Ok(())
    }

    fn catalog(&self) -> &Catalog {
        self.input.catalog()
    }

    fn warn_of_gaps(&self) {
        warn_of_gaps(self.catalog(), &self.filter, 0);
    }
}

/// Says why a trace is empty, or less than whole.
pub fn warn_of_gaps(catalog: &Catalog, filter: &Filter, skipped_shown: usize) {
    warnings::all(catalog, skipped_shown).iter().for_each(warn);
    if filter.flows_in == 0 {
        warn(
            "no calls were traced: nothing that was selected ran, or no request came\n  \
              help: `ajaxtrace info` shows the selection; --js-include, --java-include and --java-root change it",
        );
    } else if filter.flows_out == 0 {
        warn(
            "the filters match none of the calls that were traced\n  \
              help: `ajaxtrace report` lists the functions, and `ajaxtrace requests` the URLs and ids",
        );
    }
}
