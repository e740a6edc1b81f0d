//! The `ajaxtrace` command. This is the one place that exits.

mod allocator;
mod arch;
mod attach;
mod binary;
mod capture;
mod cli;
mod clock;
mod command;
mod helper;
mod kernel;
mod launch;
mod messages;
mod observe;
mod otlp;
mod output;
mod present;
mod process;
mod rewrite;
mod sample;
mod settings;
mod terminal;
mod user;

use std::process::ExitCode;

fn main() -> ExitCode {
    allocator::tune();
    let cli = cli::Cli::read();
    if cli.verbose {
        env_logger::Builder::new()
            .filter_module("ajaxtrace", log::LevelFilter::Debug)
            .filter_module("tracer_ebpf", log::LevelFilter::Debug)
            .parse_default_env()
            .target(env_logger::Target::Pipe(Box::new(messages::Stderr)))
            .init();
    }
    let status = match command::run(cli) {
        Ok(status) => ExitCode::from(status),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            messages::error(&error);
            ExitCode::FAILURE
        }
    };
    messages::settle(|stalled| stalled > messages::TIMEOUT);
    status
}
