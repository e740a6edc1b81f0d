//! Why a process beneath the command has no agent, and what would give it one.

use std::path::Path;

use tracer_core::model::{SkipCode, Skipped};

use super::command::{Agents, LEASE_VARIABLE, PERMISSION};
use crate::{attach::Runtime, process::Process};

const BROWSERS: [&str; 7] = [
    "chrome",
    "chromium",
    "chrome-headless-shell",
    "headless_shell",
    "firefox",
    "firefox-bin",
    "firefox-esr",
];
/// With these Node runs no JavaScript of the program's, or has a child run it.
const IDLE_FLAGS: [&str; 10] = [
    "-v",
    "--version",
    "-h",
    "--help",
    "-c",
    "--check",
    "--run",
    "--test",
    "--watch",
    "--watch-path",
];

/// `None` unless it is a runtime that may go untraced. With `false`, its agent may yet call.
pub fn of(
    process: &Process,
    executable: &Path,
    agents: &Agents,
    takes_jvms: bool,
) -> Option<(Skipped, bool)> {
    let (name, arguments) = (executable.file_name()?.to_str()?, process.arguments());
    let has_agent = arguments.iter().any(|it| it.contains(&*agents.folder.to_string_lossy()));
    let is_idle = |it: &String| IDLE_FLAGS.contains(&it.split('=').next().unwrap_or_default());
    let flags = || arguments.iter().skip(1).take_while(|it| it.starts_with('-'));
    let is_helper = |runtime: Runtime| runtime.is_part_of_browser(process);
    let (reason, is_certain) = match name {
        _ if flags().any(is_idle) || arguments.iter().any(|it| it == "-version") => return None,
        "java" | "deno" if has_agent => return None,
        "java" if !takes_jvms => (
            format!(
                "a JVM gets the agent only as the command itself; launch `java` directly, add --all, \
                 or attach with --jvm-pid {}",
                process.pid
            ),
            true,
        ),
        "deno" => (
            "Deno gets the agent only as the command itself; use: ajaxtrace -- deno run -A SCRIPT"
                .into(),
            true,
        ),
        _ if BROWSERS.contains(&name) && !is_helper(Runtime::Chromium) => (
            "of the browsers that a command starts, only a Chromium that Node drives through a pipe \
             is traced, as under Playwright; let ajaxtrace start it, with --open URL"
                .into(),
            !arguments.iter().any(|it| it.contains("--remote-debugging-pipe")),
        ),
        // Bun is a package manager too, and loads no agent for that.
        "bun" => (obstacle(process, "BUN_OPTIONS", agents)?, false),
        "node" | "nodejs" => {
            let unknown = "it did not load the agent, which needs Node 20 or later, with addons allowed";
            (obstacle(process, "NODE_OPTIONS", agents).unwrap_or(unknown.into()), false)
        }
        _ => return None,
    };
    Some((
        Skipped::new(SkipCode::NotAttached, format!("{name} (pid {})", process.pid), reason),
        is_certain,
    ))
}

/// What keeps the agent out of a Node or a Bun, which would get it by this variable.
fn obstacle(process: &Process, variable: &str, agents: &Agents) -> Option<String> {
    let options = process.variable(variable).unwrap_or_default();
    let is_told = options.contains(&*agents.entry.to_string_lossy());
    let own = Process::open(tracer_core::model::event::Pid(std::process::id())).ok()?;
    let is_apart =
        !process.shares_our_root() || process.network_namespace() != own.network_namespace();
    Some(if PERMISSION.is_match(&format!("{} {options}", process.arguments().join(" "))) {
        "Node's permission model forbids the agent; run it without --permission".into()
    } else if process.status().ok()?.euid != agents.user {
        "it runs as another user than the command; launch it traced as that user".into()
    } else if is_apart {
        "it runs in a sandbox, from which it cannot reach ajaxtrace; run ajaxtrace in there".into()
    } else if !is_told || process.variable(LEASE_VARIABLE).is_none() {
        format!(
            "its {variable} or {LEASE_VARIABLE} was replaced or dropped; pass both on, as in \
             {variable}=\"${variable} …\""
        )
    } else {
        return None;
    })
}
