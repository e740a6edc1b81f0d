//! Running other programs.

use std::{
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
pub use testbed::install::{on_path, run};
use testbed::paths;

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Without what `cargo run` sets for xtask itself, which would make build scripts run again.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// What to put before a command to run it as root, with this user's tools.
pub fn root_prefix() -> Vec<OsString> {
    let mut tools = OsString::from(format!("{}=", paths::TOOLS_VARIABLE));
    tools.push(paths::tools());
    let sudo = (!rustix::process::geteuid().is_root()).then(|| "sudo".into());
    sudo.into_iter().chain(["env".into(), tools]).collect()
}

/// xtask again, as root.
pub fn xtask_as_root() -> Result<Command> {
    let prefix = root_prefix();
    let mut command = Command::new(&prefix[0]);
    command.args(&prefix[1..]).arg(env::current_exe()?);
    Ok(command)
}
