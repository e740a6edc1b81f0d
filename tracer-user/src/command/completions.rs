use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

pub fn run(shell: Shell) -> Result<()> {
    // The generator would offer the hidden commands, and would panic at a closed pipe.
    let all = Cli::command();
    let mut offered = (clap::Command::new("ajaxtrace").version(env!("CARGO_PKG_VERSION")))
        .args(all.get_arguments())
        .groups(all.get_groups())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "ajaxtrace", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
