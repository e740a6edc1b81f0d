//! Where a capture goes, besides stdout.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Outputs {
    /// Save a recording, replacing any such file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub recording: Option<PathBuf>,
    /// Save the JSON export, replacing any such file; with -, print it instead of the text
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}
