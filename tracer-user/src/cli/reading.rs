//! What to show of a trace, and how.

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use tracer_core::{analyse::filter::Criteria, model::time::Nanos, view::functions::Order};
use wildmatch::WildMatch;

use super::{
    Capture, EndpointParser,
    values::{duration, interval, status},
};
use crate::{otlp::Endpoint, settings};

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

impl From<Look> for settings::Look {
    fn from(Look { full, arrows }: Look) -> Self {
        Self { full, arrows }
    }
}

#[derive(Args, Clone, Copy)]
pub struct Paging {
    /// Print straight to the terminal, not through $PAGER or less
    #[arg(long, help_heading = None)]
    pub no_pager: bool,
}

#[derive(Args)]
pub struct Export {
    /// What to write
    #[arg(long)]
    pub format: Format,
    /// Where to write it, replacing any such file
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    /// Send OTLP to this OpenTelemetry collector instead, as in http://localhost:4318
    /// (with no URL, as OTEL_EXPORTER_OTLP_ENDPOINT says)
    #[arg(long, value_name = "URL", value_parser = EndpointParser, num_args = 0..=1, default_missing_value = "", conflicts_with = "output")]
    pub endpoint: Option<Endpoint>,
    #[command(flatten)]
    pub reading: Reading,
}

/// It takes files or the flags of a capture, whose `--json` is here a table's.
#[derive(Args)]
#[command(
    override_usage = "ajaxtrace stat [OPTIONS] <FILE>...\n       ajaxtrace stat [--js-pid PID] [--jvm-pid PID] [OPTIONS] [-- COMMAND]"
)]
#[command(mut_group("target", |group| group.arg("files")))]
#[command(mut_arg("json", |json| json.num_args(0).default_missing_value("-").value_name(None).help("Print JSON").help_heading(None)))]
pub struct Stat {
    /// The length of an interval
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    pub interval: Duration,
    /// Recordings or JSON exports; several are merged
    #[arg(value_name = "FILE", conflicts_with_all = flags_of_capturing())]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub capture: Capture,
}

fn flags_of_capturing() -> Vec<clap::Id> {
    let command = Capture::augment_args(clap::Command::new("capture"));
    let own = command.get_arguments().filter(|flag| flag.get_help_heading() == Some("Capturing"));
    own.map(|flag| flag.get_id().clone()).filter(|id| id != "json").collect()
}

#[derive(Args)]
pub struct Check {
    /// The trace from before the change (repeatable, to merge several)
    #[arg(long, value_name = "OLD", required = true)]
    pub baseline: Vec<PathBuf>,
    /// What to print
    #[arg(long, default_value = "text", conflicts_with = "json")]
    pub format: CheckFormat,
    #[command(flatten)]
    pub table: Table,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CheckFormat {
    /// For a terminal or a log
    Text,
    /// For a pull request
    Markdown,
}

#[derive(Args)]
pub struct Table {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub paging: Paging,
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

#[derive(Args, Default, PartialEq)]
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
    /// Only requests of this route, as in '/owners/{id}' or 'POST /owners*' (repeatable)
    #[arg(long, value_name = "GLOB")]
    route: Vec<String>,
    /// Only requests with this status, as in 404 or 5xx (repeatable)
    #[arg(long, value_name = "CODE", value_parser = status)]
    status: Vec<RangeInclusive<u16>>,
    /// Only this request, by its id in `requests` (repeatable)
    #[arg(long, value_name = "ID")]
    request: Vec<u64>,
    /// Only this flow, by its id in `actions` or `requests` (repeatable)
    #[arg(long, value_name = "ID")]
    flow: Vec<u64>,
    /// Only flows with this event, element or test, as in 'click button#save' (repeatable)
    #[arg(long, value_name = "GLOB")]
    trigger: Vec<String>,
    /// Only requests that took longer than this
    #[arg(long, value_name = "TIME", value_parser = duration)]
    slower_than: Option<Duration>,
    /// Subtract the probes' own calibrated cost from the times
    #[arg(long)]
    compensate: bool,
    /// Show the profile that the samples make, in place of the calls
    #[arg(long)]
    samples: bool,
}

impl Filters {
    pub fn are_given(&self) -> bool {
        *self != Self { samples: self.samples, ..Self::default() }
    }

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
            routes: globs(&self.route),
            statuses: self.status.clone(),
            requests: self.request.clone(),
            slower_than: self.slower_than.map(Nanos::from),
            flows: self.flow.clone(),
            triggers: globs(&self.trigger),
            compensate: self.compensate,
            samples: self.samples,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Every call, for scripts
    Json,
    /// A report in one file, which needs no network
    Html,
    /// For Perfetto and Chrome's DevTools
    Chrome,
    /// For the Firefox Profiler
    Firefox,
    /// For speedscope
    Speedscope,
    /// Folded stacks, for flame graph tools
    Folded,
    /// For `go tool pprof`
    Pprof,
    /// OpenTelemetry spans
    Otlp,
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
