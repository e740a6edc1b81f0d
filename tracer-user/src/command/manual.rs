use std::path::Path;

use anyhow::{Context, Result};

use crate::cli::Cli;

pub fn run(folder: &Path) -> Result<()> {
    clap_mangen::generate_to(<Cli as clap::CommandFactory>::command(), folder)
        .with_context(|| format!("cannot write the man pages to {}", folder.display()))
}
