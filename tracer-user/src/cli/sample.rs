//! What to sample.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args};
use tracer_core::analyse::filter::Criteria;

use super::values::{duration, hertz, pid, recording_size, ring_size};
use crate::settings::{self, Show};

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["pid", "words"]))]
#[command(override_usage = "ajaxtrace sample [OPTIONS] (--pid PID | -- COMMAND)")]
pub struct Sample {
    /// A running process to sample, with its threads and its descendants (repeatable)
    #[arg(long, value_parser = pid())]
    pub pid: Vec<u32>,
    /// Samples for each second on a CPU
    #[arg(long, default_value = "997", value_parser = hertz())]
    pub hz: u32,
    /// Stop after this long, as in 10s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// The size of the ring buffer, rounded up to a power of two
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = ring_size)]
    pub buffer_size: u32,
    /// Save a recording, replacing any such file, instead of printing the report
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub recording: Option<PathBuf>,
    /// Keep only the newest part of the recording, within this size, as in 500M
    #[arg(long, value_name = "SIZE", value_parser = recording_size, requires = "recording")]
    pub max_size: Option<u64>,
    /// Save the JSON export, replacing any such file; with -, print it instead of the report
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// A command to run and sample from its start
    #[arg(id = "words", last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Sample {
    pub fn settings(self) -> (settings::Sample, settings::Outputs) {
        let Self { pid, hz, duration, buffer_size, recording, max_size, json, command } = self;
        let flows = Show::Flows { look: Default::default(), shows_all: true };
        let show = if recording.is_some() { Show::Nothing } else { flows };
        let criteria = Criteria { samples: true, ..Criteria::default() };
        let outputs = settings::Outputs { recording, max_size, otlp: None, json, show, criteria };
        (settings::Sample { pid, hz, duration, buffer_size, command }, outputs)
    }
}
