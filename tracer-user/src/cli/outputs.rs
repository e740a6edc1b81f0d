//! Where a capture goes, besides stdout.

use std::{ffi::OsStr, path::PathBuf};

use clap::{Args, builder::TypedValueParser, error::ErrorKind};

use super::values::recording_size;
use crate::otlp::Endpoint;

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

/// Unlike clap's own, its error does not repeat the value, which may hold a password.
#[derive(Clone)]
pub struct EndpointParser;

impl TypedValueParser for EndpointParser {
    type Value = Endpoint;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Endpoint, clap::Error> {
        Endpoint::from_flag(&value.to_string_lossy()).map_err(|why| {
            let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
            let message = format!("invalid value for '--{flag}': {why}\n");
            clap::Error::raw(ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}
