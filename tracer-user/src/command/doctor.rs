use std::io::Write;

use anyhow::{Result, ensure};
use serde::Serialize;
use tracer_core::{
    model::{
        event::Pid,
        text::{counted, printable},
    },
    view::json,
};

use crate::{
    attach::{
        Runtime, jvm, node,
        servers::{self, JavaServers},
    },
    kernel::{Kernel, requirements},
    messages::{help_for, refusal},
    output,
    process::{self, Process},
    settings::JvmProbes,
};

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    help: Option<String>,
}

impl Check {
    fn new(name: &'static str, outcome: Result<String>) -> Self {
        let help = outcome.as_ref().err().and_then(help_for).map(str::to_owned);
        Self {
            name,
            ok: outcome.is_ok(),
            detail: outcome.unwrap_or_else(|error| format!("{error:#}")),
            help,
        }
    }
}

fn programs() -> Result<String> {
    let has_types = requirements::type_information().is_ok();
    let kernel = Kernel::load(64 << 10, has_types, has_types, Default::default())?;
    let links = if kernel.has_multi_links() {
        "multi links"
    } else {
        "single links, which take longer to detach"
    };
    Ok(format!("they load, and attach by {links}"))
}

fn traceable(process: &Process, command: &str, unfollowed: &str) -> String {
    match unfollowed {
        "" => format!("{process} can be traced: {command}"),
        _ => format!(
            "{process} can be traced: {command}; if it uses {unfollowed}, that is not followed"
        ),
    }
}

/// A server that is not followed shows its handlers, and no requests.
fn java_requests(process: &Process, command: &str) -> Result<String> {
    let unfollowed = jvm::unfollowed::among_jars(&servers::open_files(process));
    let traced = traceable(process, command, &unfollowed.join(" or "));
    if servers::addresses(process).is_empty() {
        return Ok(format!(
            "{traced}; it listens on no port, so its threads' calls open the flows"
        ));
    }
    let instead =
        "trace it all the same: its handlers are flows of their own, which are not linked";
    match JavaServers::of(process) {
        JavaServers { followed: Some(server), unfollowed: None } => {
            Ok(format!("{traced}; requests to {server} are followed"))
        }
        JavaServers { followed: Some(server), unfollowed: Some(other) } => {
            Ok(format!("{traced}; requests to {server} are followed, but not those to {other}"))
        }
        JavaServers { unfollowed: Some(server), .. } => {
            Err(refusal(format!("ajaxtrace does not follow the requests of {server}"), instead))
        }
        _ => Ok(format!(
            "{process} can be attached to: {command}; its server was not recognised, and unless \
             it runs servlets or is built on Netty, no request will show"
        )),
    }
}

fn target(pid: Pid) -> Result<String> {
    let process = Process::open(pid)?;
    let examine = || {
        let runtime = Runtime::detect(&process)?.unwrap_or(Runtime::Node);
        requirements::access(&process)?;
        runtime.examine(&process, JvmProbes::Agent)?;
        process.claim()?;
        let command = format!("ajaxtrace {} {pid}", runtime.flag());
        match runtime {
            Runtime::Jvm => java_requests(&process, &command),
            Runtime::Node => Ok(traceable(
                &process,
                &command,
                &node::unfollowed::installed(&process).join(" or "),
            )),
            _ => Ok(traceable(&process, &command, "")),
        }
    };
    examine().map_err(|error: anyhow::Error| error.context(process.to_string()))
}

pub fn run(pid: Option<Pid>, as_json: bool) -> Result<()> {
    let mut checks = vec![
        Check::new("kernel", requirements::kernel_version()),
        Check::new("uprobes", requirements::uprobes()),
        Check::new("BTF", requirements::type_information()),
        Check::new("/proc", process::own_proc()),
        Check::new("privileges", requirements::privileges()),
    ];
    if requirements::privileges().is_ok() {
        checks.push(Check::new("eBPF programs", programs()));
    }
    checks.extend(pid.map(|pid| Check::new("target", target(pid))));

    let mut out = output::stdout();
    if as_json {
        json::write_line(&mut out, &serde_json::json!({ "checks": checks }))?;
    } else {
        for Check { name, ok, detail, help } in &checks {
            writeln!(
                out,
                "{:<8} {name:<14} {}",
                if *ok { "ok" } else { "MISSING" },
                printable(detail)
            )?;
            if let Some(help) = help {
                writeln!(out, "{:<23} help: {}", "", printable(help))?;
            }
        }
    }
    out.flush()?;
    let failed = checks.iter().filter(|check| !check.ok).count();
    ensure!(failed == 0, "{} failed", counted(failed as u64, "check", "checks"));
    Ok(())
}
