//! What to show of a trace, and how.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use tracer_core::{filter::Criteria, time::Nanos, view::report::Order};
use wildmatch::WildMatch;

use super::values::duration;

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
