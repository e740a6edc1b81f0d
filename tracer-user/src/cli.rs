//! The command line. Scripts rely on these names.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, value_parser};
use tracer_core::{filter::Criteria, time::Nanos, view::report::Order};
use wildmatch::WildMatch;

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

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["js_pid", "jvm_pid", "open", "words"]))]
#[command(next_help_heading = "Capturing")]
pub struct Capture {
    /// A running Node, Firefox, tab of Firefox or Chromium to trace (repeatable)
    #[arg(long, value_name = "PID", value_parser = pid())]
    pub js_pid: Vec<u32>,
    /// A running JVM to trace (repeatable)
    #[arg(long, value_name = "PID", value_parser = pid())]
    pub jvm_pid: Vec<u32>,
    /// Start a browser in a throwaway profile, and trace it from this page on
    #[arg(long, value_name = "URL", value_parser = page_url)]
    pub open: Option<String>,
    /// The browser for --open [default: firefox]
    #[arg(long, requires = "open")]
    pub browser: Option<BrowserName>,
    /// Give that browser no window
    #[arg(long, requires = "open")]
    pub headless: bool,
    /// Reload a running Chromium's pages without asking
    #[arg(long)]
    pub reload: bool,
    /// Show syscalls beneath the calls that made them
    #[arg(long)]
    pub syscalls: bool,
    /// Count the objects that each line creates, and how many are still alive
    #[arg(long)]
    pub objects: bool,
    /// Trace these scripts, by path or URL, instead of the application's (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub js_include: Vec<String>,
    /// Leave these scripts out (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub js_exclude: Vec<String>,
    /// Trace these classes, as in 'com.acme.*', instead of the application's (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_include: Vec<String>,
    /// Leave these classes out (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_exclude: Vec<String>,
    /// Methods that open a flow, as in 'com.acme.Job.run', besides requests (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_root: Vec<String>,
    /// Whether hot, tiny calls are counted without timing each
    #[arg(long, default_value = "auto")]
    pub mute: Mute,
    /// Add a W3C traceparent to requests to this origin, to link through a proxy (repeatable)
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    pub propagate: Vec<String>,
    /// Stop after this long, as in 10s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// The size of the ring buffer, rounded up to a power of two
    #[arg(long, value_name = "SIZE", default_value = "16M", value_parser = ring_size)]
    pub buffer_size: u32,
    /// Save a recording, replacing any such file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub recording: Option<PathBuf>,
    /// Save the JSON export, replacing any such file; with -, print it instead of the text
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// A command to run and trace from its start: node, bun, deno, java, or one that starts Node or Bun
    #[arg(id = "words", last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Flows")]
pub struct Look {
    /// Show every call, with nothing folded or summed up
    #[arg(long)]
    pub full: bool,
    /// Show each entry and return, with the time since the line before
    #[arg(long)]
    pub arrows: bool,
}

#[derive(Args)]
pub struct Table {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Reading {
    /// Recordings or JSON exports; several are merged
    #[arg(required = true, value_name = "FILE", help_heading = "Arguments")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this function and what is beneath it (repeatable)
    #[arg(short = 'F', long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Neither this function nor what is beneath it (repeatable)
    #[arg(short = 'N', long, value_name = "GLOB")]
    notrace: Vec<String>,
    /// Hide this function, but keep its children (repeatable)
    #[arg(short = 'H', long, value_name = "GLOB")]
    hide: Vec<String>,
    /// No more than this many levels
    #[arg(short = 'D', long, value_parser = value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Only calls at least this long, and their callers
    #[arg(short = 't', long, value_name = "TIME", value_parser = duration)]
    time_filter: Option<Duration>,
    /// Only requests to this path or URL, with their callers and descendants (repeatable)
    #[arg(long, value_name = "GLOB")]
    url: Vec<String>,
    /// Only this request, by its id in `requests` (repeatable)
    #[arg(long, value_name = "ID")]
    request: Vec<u64>,
    /// Only requests that took longer than this
    #[arg(long, value_name = "TIME", value_parser = duration)]
    slower_than: Option<Duration>,
    /// Subtract the probes' own calibrated cost from the times
    #[arg(long)]
    compensate: bool,
}

impl Filters {
    pub fn criteria(&self) -> Criteria {
        let globs =
            |patterns: &[String]| patterns.iter().map(|glob| WildMatch::new(glob)).collect();
        Criteria {
            focus: globs(&self.filter),
            prune: globs(&self.notrace),
            hide: globs(&self.hide),
            depth: self.depth.map(|depth| depth as usize),
            shortest: self.time_filter.map(Nanos::from),
            urls: globs(&self.url),
            requests: self.request.clone(),
            slower_than: self.slower_than.map(Nanos::from),
            compensate: self.compensate,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mute {
    Auto,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum BrowserName {
    Firefox,
    Chromium,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SortKey {
    Exclusive,
    Inclusive,
    Calls,
    Mean,
    P99,
    Name,
}

impl From<SortKey> for Order {
    fn from(key: SortKey) -> Self {
        match key {
            SortKey::Exclusive => Self::Exclusive,
            SortKey::Inclusive => Self::Inclusive,
            SortKey::Calls => Self::Calls,
            SortKey::Mean => Self::Mean,
            SortKey::P99 => Self::P99,
            SortKey::Name => Self::Name,
        }
    }
}

fn pid() -> impl clap::builder::TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(i32::MAX))
}

fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.replace('µ', "u"))
        .map_err(|error| format!("{error}; write it as in 500us, 200ms or 10s"))
}

fn ring_size(text: &str) -> Result<u32, String> {
    const SMALLEST: u64 = 64 << 10;
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let shift = match text[digits..].to_uppercase().trim_end_matches('B').trim_end_matches('I') {
        "" => Some(0),
        "K" => Some(10),
        "M" => Some(20),
        "G" => Some(30),
        _ => None,
    };
    let (number, shift) =
        text[..digits].parse::<u32>().ok().zip(shift).ok_or("write it as in 512K or 16M")?;
    match u64::from(number) << shift {
        bytes @ 4096..=0x4000_0000 => Ok(bytes.max(SMALLEST).next_power_of_two() as u32),
        _ => Err("it must be from 4K to 1G".into()),
    }
}

fn page_url(text: &str) -> Result<String, String> {
    let rest = ["http://", "https://", "file://"].iter().find_map(|it| text.strip_prefix(it));
    let expected = "write it with its scheme, as in http://localhost:8080/";
    rest.filter(|rest| !rest.is_empty()).map(|_| text.to_owned()).ok_or_else(|| expected.into())
}

fn origin(text: &str) -> Result<String, String> {
    let uri: Option<tungstenite::http::Uri> = text.parse().ok();
    let is_origin = |uri: &tungstenite::http::Uri| {
        let (host, authority) =
            (uri.host().unwrap_or_default(), uri.authority().map_or("", |it| it.as_str()));
        matches!(uri.scheme_str(), Some("http" | "https"))
            && !host.is_empty()
            && (authority == host || uri.port().is_some())
            && uri.path_and_query().is_none_or(|rest| rest == "/")
    };
    let expected = "an origin is a scheme, a host and perhaps a port, as in http://localhost:8080";
    uri.filter(is_origin).map(|_| text.to_owned()).ok_or_else(|| expected.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn sizes_round_up_to_what_a_ring_can_be() {
        assert_eq!(
            ["16M", "3m", "100KiB", "4096"].map(ring_size),
            [16 << 20, 4 << 20, 128 << 10, 64 << 10].map(Ok)
        );
        assert!(["", "M", "1", "2G", "1.5M", "-1"].map(ring_size).iter().all(Result::is_err));
    }

    #[test]
    fn an_origin_has_a_scheme_and_no_path() {
        assert!(
            ["http://localhost:8080", "https://a.example/", "http://[::1]:80"]
                .map(origin)
                .iter()
                .all(Result::is_ok)
        );
        assert!(
            ["localhost:8080", "http://a/b", "ftp://a", "http://a:port", "*"]
                .map(origin)
                .iter()
                .all(Result::is_err)
        );
    }
}
