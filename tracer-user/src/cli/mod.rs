//! The command line. Scripts rely on these names.

mod capture;
mod outputs;
mod reading;
mod sample;
mod values;

use std::{path::PathBuf, time::Duration};

use crate::settings::BrowserName;
pub use capture::*;
use clap::{Parser, Subcommand};
pub use outputs::*;
pub use reading::*;
pub use sample::*;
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
    /// Print every flow, as --full does; otherwise past 1,000 a second, only the slowest are
    #[arg(long, help_heading = "Flows")]
    pub every_flow: bool,
    /// Log what ajaxtrace and its kernel programs do
    #[arg(short, long, global = true, help_heading = None)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Trace into a recording, and print progress only
    #[command(mut_arg("recording", |output| output.required_unless_present("otlp")))]
    Record(Box<Capture>),
    /// Profile any process by stack samples, with nothing put into it
    Sample(Sample),
    /// Print the call trees
    Flow {
        #[command(flatten)]
        look: Look,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print the totals of each function
    Report {
        /// The column to sort by
        #[arg(long, value_name = "KEY", default_value = "exclusive")]
        sort: SortKey,
        /// Compare with this older trace, the largest change first (repeatable, to merge several)
        #[arg(long, value_name = "OLD")]
        diff: Vec<PathBuf>,
        #[command(flatten)]
        table: Table,
    },
    /// Print each function between its callers and its callees
    Graph {
        /// The figure to sort the functions by
        #[arg(long, value_name = "KEY", default_value = "inclusive")]
        sort: SortKey,
        #[command(flatten)]
        table: Table,
    },
    /// Print a histogram of each function's times
    Hist {
        /// The figure to sort the functions by
        #[arg(long, value_name = "KEY", default_value = "inclusive")]
        sort: SortKey,
        #[command(flatten)]
        table: Table,
    },
    /// Print rates for each interval, of a saved trace or, like top, of running programs
    Stat(Box<Stat>),
    /// Print a row for each request, and where the time went for each URL
    Requests(Table),
    /// Print a row for each click, key or page load, and where its time went
    Actions(Table),
    /// Print a row for each method and route, with its times, errors and queries
    Routes(Table),
    /// Name what makes requests slow, where it is, and what cures it
    Why(Table),
    /// Say what got worse for each request of a route, and then exit with 3
    Check(Check),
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
    /// Write a report in one HTML file, or the trace in a format for other programs
    Export(Export),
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
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Writes a man page for each command, for the packages
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Removes the files of an attach if ajaxtrace is killed during it
    #[command(hide = true)]
    Sweeper { pid: u32 },
    /// Runs the browser for --open, and removes it and its profile when ajaxtrace ends
    #[command(hide = true)]
    BrowserSupervisor {
        name: BrowserName,
        #[arg(long)]
        headless: bool,
    },
    /// Lets Chromium's requests go while ajaxtrace is stopped
    #[command(hide = true)]
    BrowserWatchdog {
        #[arg(long)]
        pipe: bool,
    },
}

impl Cli {
    /// Exits with the usage if the command line is wrong.
    pub fn read() -> Self {
        let cli = Self::parse();
        if let Some(Command::Export(export)) = &cli.command
            && export.endpoint.is_some()
            && export.format != Format::Otlp
        {
            let mistake = "--endpoint sends OTLP, and needs --format otlp\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, mistake).exit();
        }
        cli
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn samples_get_a_larger_ring_unless_one_is_asked_for() {
        let megabytes = |flags: &[&str]| {
            let words = [&["ajaxtrace", "--jvm-pid=1"], flags].concat();
            let matches = <Cli as clap::CommandFactory>::command().get_matches_from(words);
            matches.get_one::<u32>("buffer_size").map(|bytes| bytes >> 20)
        };
        assert_eq!(megabytes(&[]), Some(16));
        assert_eq!(megabytes(&["--sample=99"]), Some(64));
        assert_eq!(megabytes(&["--sample=99", "--buffer-size=1M"]), Some(1));
    }
}
