//! Running other programs.

use std::{
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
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

/// The workspace's targets of a kind, such as `bin`, each as its package's name and its own.
pub fn targets(kind: &str) -> Result<Vec<(String, String)>> {
    let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let name = |value: &Value| value["name"].as_str().unwrap_or_default().to_owned();
    let mut found = Vec::new();
    for package in list(&serde_json::from_str::<Value>(&metadata)?["packages"]) {
        let targets = list(&package["targets"]).into_iter().filter(|it| it["kind"][0] == kind);
        found.extend(targets.map(|target| (name(&package), name(&target))));
    }
    Ok(found)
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
