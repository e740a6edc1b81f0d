//! Where a capture goes, besides stdout.

use std::path::PathBuf;

use clap::Args;

use super::values::recording_size;
use crate::otlp::{Endpoint, EndpointParser};

#[derive(Args)]
pub struct Outputs {
    /// Save a recording, replacing any such file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub recording: Option<PathBuf>,
    /// Keep only the newest part of the recording, within this size, as in 500M
    #[arg(long, value_name = "SIZE", value_parser = recording_size, requires = "recording")]
    pub max_size: Option<u64>,
    /// Send flows, as they complete, to this OpenTelemetry collector, as in http://localhost:4318
    /// (with no URL, as OTEL_EXPORTER_OTLP_ENDPOINT says)
    #[arg(long, value_name = "URL", value_parser = EndpointParser, num_args = 0..=1, default_missing_value = "")]
    pub otlp: Option<Endpoint>,
    /// Save the JSON export, replacing any such file; with -, print it instead of the text
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}
