//! Has a command load the agents: by the environment, which its children inherit, or by arguments.

use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use anyhow::{Context, Result};
use regex_lite::Regex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    attach::{bundle, jvm},
    messages::refusal,
    sample,
    settings::{Capture, JvmProbes},
};

pub const LEASE_VARIABLE: &str = "AJAXTRACE_LEASE";
/// Probes make frames larger, so Bun gets four times its 5 MB of stack, and its thread room for that.
const BUN_STACK: u64 = 20 << 20;
const BUN_STACK_VARIABLE: &str = "BUN_JSC_maxPerThreadStackUsage";

/// These match a command under which a Node may be unable to read any file of ours.
pub static PERMISSION: LazyLock<Regex> = LazyLock::new(|| confinement("permission"));
static SANDBOX: LazyLock<Regex> = LazyLock::new(|| confinement("sandbox"));

fn confinement(name: &str) -> Regex {
    let patterns: serde_json::Value =
        serde_json::from_str(bundle::source("launch/confined.json")).expect("it is tested");
    Regex::new(patterns[name].as_str().expect("it is tested")).expect("it is tested")
}

#[derive(Clone)]
pub struct Agents {
    pub folder: PathBuf,
    /// What Node and Bun are told to load.
    pub entry: PathBuf,
    /// Whose they are.
    pub user: u32,
}

fn is_confined(options: &Capture) -> bool {
    let words = options.command.iter().cloned().chain(env::var_os("NODE_OPTIONS"));
    let line = words.collect::<Vec<_>>().join(" ".as_ref());
    [&PERMISSION, &SANDBOX].iter().any(|pattern| pattern.is_match(&line.to_string_lossy()))
}

fn enlarge_stack(bun: &mut Command) {
    let Rlimit { current, maximum } = getrlimit(Resource::Stack);
    let current = current.map(|it| it.max(BUN_STACK).min(maximum.unwrap_or(u64::MAX)));
    bun.env(BUN_STACK_VARIABLE, BUN_STACK.to_string());
    // SAFETY: the closure makes one syscall, and allocates nothing.
    unsafe { bun.pre_exec(move || Ok(setrlimit(Resource::Stack, Rlimit { current, maximum })?)) };
}

pub fn find(program: &Path) -> Result<PathBuf> {
    let is_bare = program.components().count() == 1;
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> =
        if is_bare { env::split_paths(&path).collect() } else { vec![".".into()] };
    folders.iter().map(|folder| folder.join(program)).find(|file| file.is_file()).ok_or_else(|| {
        let help = r#"sudo has a PATH of its own; keep yours: sudo env "PATH=$PATH" ajaxtrace …"#;
        refusal(format!("there is no program {}", program.display()), help)
    })
}

fn deno_arguments(mut arguments: Vec<OsString>, agents: &Path) -> Result<Vec<OsString>> {
    let help = "use: ajaxtrace -- deno run -A SCRIPT";
    if arguments.first().is_none_or(|command| command != "run") {
        return Err(refusal("of Deno's commands, only `run` can be traced", help));
    }
    if !arguments.iter().any(|word| word == "-A" || word == "--allow-all") {
        return Err(refusal("the agent is native code, so Deno must grant all permissions", help));
    }
    arguments.splice(1..1, ["--preload".into(), agents.join("launch/deno.mjs").into()]);
    Ok(arguments)
}

/// `lease` is the name of the socket for JavaScript, and `jvm_lease` of that for a JVM.
pub fn traced(options: &Capture, agents: &Agents, lease: &str, jvm_lease: &str) -> Result<Command> {
    let (program, arguments) = options.command.split_first().context("there is no command")?;
    let mut arguments = arguments.to_vec();
    let mut variables: &[_] = &[("NODE_OPTIONS", "--require"), ("BUN_OPTIONS", "--preload")];
    let mut command = Command::new(program);
    match find(program.as_ref())?.file_name().and_then(|name| name.to_str()) {
        // It would load what Node is told to, after our hooks have made that fail.
        Some("deno") => (arguments, variables) = (deno_arguments(arguments, &agents.folder)?, &[]),
        Some("java") if options.jvm_probes == JvmProbes::Hotspot => {
            let help = "start it yourself with -XX:+DTraceMethodProbes, and give its pid";
            return Err(refusal("a JVM that ajaxtrace launches gets the agent", help));
        }
        // JAVA_TOOL_OPTIONS would reach its children too, but a JVM prints that on its stderr.
        Some("java") => {
            let library = agents.folder.join(jvm::AGENT_NAME);
            arguments.insert(0, format!("-agentpath:{}={jvm_lease}", library.display()).into());
            let precise = options.sample.iter().flat_map(|_| sample::PRECISE_JAVA);
            arguments.splice(..0, precise.map(OsString::from));
        }
        Some("bun") if env::var_os(BUN_STACK_VARIABLE).is_none() => enlarge_stack(&mut command),
        _ => {}
    }
    command.args(arguments);
    if !variables.is_empty() && is_confined(options) {
        return Ok(command);
    }
    command.env(LEASE_VARIABLE, lease);
    // As a word of its own, Bun would take the file for its subcommand.
    for (variable, flag) in variables {
        let mut options = OsString::from(format!("{flag}={}", agents.entry.display()));
        options.extend(env::var_os(variable).into_iter().flat_map(|given| [" ".into(), given]));
        command.env(variable, options);
    }
    Ok(command)
}
