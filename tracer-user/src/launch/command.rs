//! Has a command load the agents: by the environment, which its children inherit, or by arguments.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    cli::{Capture, JvmProbes},
    messages::refusal,
    runtime::jvm,
    sample,
};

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
pub fn traced(options: &Capture, agents: &Path, lease: &str, jvm_lease: &str) -> Result<Command> {
    let (program, arguments) = options.command.split_first().context("there is no command")?;
    let mut arguments = arguments.to_vec();
    let mut variables: &[_] = &[("NODE_OPTIONS", "--require"), ("BUN_OPTIONS", "--preload")];
    match find(program.as_ref())?.file_name().and_then(|name| name.to_str()) {
        // It would load what Node is told to, after our hooks have made that fail.
        Some("deno") => (arguments, variables) = (deno_arguments(arguments, agents)?, &[]),
        Some("java") if options.jvm_probes == JvmProbes::Hotspot => {
            let help = "start it yourself with -XX:+DTraceMethodProbes, and give its pid";
            return Err(refusal("a JVM that ajaxtrace launches gets the agent", help));
        }
        // JAVA_TOOL_OPTIONS would reach its children too, but a JVM prints that on its stderr.
        Some("java") => {
            let library = agents.join(jvm::AGENT_NAME);
            arguments.insert(0, format!("-agentpath:{}={jvm_lease}", library.display()).into());
            let precise = options.sample.iter().flat_map(|_| sample::PRECISE_JAVA);
            arguments.splice(..0, precise.map(OsString::from));
        }
        _ => {}
    }
    let mut command = Command::new(program);
    command.args(arguments).env("AJAXTRACE_LEASE", lease);
    for (variable, flag) in variables {
        let mut options =
            OsString::from(format!("{flag} {}", agents.join("launch/preload.js").display()));
        options.extend(env::var_os(variable).into_iter().flat_map(|given| [" ".into(), given]));
        command.env(variable, options);
    }
    Ok(command)
}
