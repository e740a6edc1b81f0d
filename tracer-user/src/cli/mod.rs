//! The command line. Scripts rely on these names.

mod capture;
mod outputs;
mod reading;
mod values;

use std::{path::PathBuf, time::Duration};

pub use capture::*;
use clap::{Parser, Subcommand};
pub use outputs::*;
pub use reading::*;
use values::{duration, pid};

/// Traces a request from JavaScript through a JVM to its syscalls, and back.
///
/// With pids and no command, it prints a flow as each completes, and the totals on Ctrl-C.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true, max_term_width = 100)]
#[command(
    override_usage = "ajaxtrace [--js-pid PID] [--jvm-pid PID] [OPTIONS] [-- PROGRAM [ARGUMENTS]]\n       ajaxtrace <COMMAND>"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub capture: Capture,
    #[command(flatten)]
    pub look: Look,
    /// Log what ajaxtrace and its kernel programs do
    #[arg(short, long, global = true, help_heading = "Options")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Trace into a recording, and print progress only
    #[command(mut_arg("recording", |output| output.required(true)))]
    Record(Box<Capture>),
    /// Print the call trees
    Flow {
        #[command(flatten)]
        look: Look,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print the totals of each function
    Report {
        /// The column to sort by
        #[arg(long, value_name = "KEY", default_value = "exclusive")]
        sort: SortKey,
        #[command(flatten)]
        table: Table,
    },
    /// Print a row for each request
    Requests(Table),
    /// Print how many objects each line created, and how many are still alive
    Objects {
        /// The length of an interval [default: a tenth of the trace, or 1s if that is more]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        interval: Option<Duration>,
        #[command(flatten)]
        table: Table,
    },
    /// Print what was traced, skipped and lost
    Info(Table),
    /// Write a trace in a format for other programs
    Export {
        #[arg(long)]
        format: Format,
        /// Where to write it, replacing any such file
        #[arg(short, long, value_name = "FILE", default_value = "-")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// List the processes that could be traced, and how
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say what this machine, or a process, lacks for tracing, and what mends it
    Doctor {
        #[arg(value_parser = pid())]
        pid: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Opens a Node's inspector for ajaxtrace, and sees that it is closed again
    #[command(hide = true)]
    InspectorKeeper { pid: u32, port: u16 },
    /// Removes the files of an attach if ajaxtrace is killed during it
    #[command(hide = true)]
    Sweeper { pid: u32 },
    /// Runs the browser for --open, and removes it and its profile when ajaxtrace ends
    #[command(hide = true)]
    BrowserKeeper {
        name: BrowserName,
        #[arg(long)]
        headless: bool,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }
}
