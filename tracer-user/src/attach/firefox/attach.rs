//! Checks that a Firefox can be traced, and puts the agent into its parent process.

use std::{
    fs::{self, File},
    io::Read,
    net::SocketAddr,
    os::unix::fs::OpenOptionsExt,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::json;
use tracer_common::protocol::control::Command;
use tracer_core::model::event::Pid;
use tracer_decode::Agent;

use super::{Firefox, marionette::Marionette, probe};
use crate::{
    attach::{
        Candidate, Session, Setup,
        agent::{self, Profile},
        lease::Rendezvous,
        scripts::{self, Scripts},
    },
    messages::{command_line, refusal},
    process::{NamespacePid, Process, wait_for},
};

/// Each with the variable that does as well.
pub const FLAGS: [(&str, &str); 2] = [
    ("--marionette", "MOZ_MARIONETTE"),
    ("--remote-allow-system-access", "MOZ_REMOTE_ALLOW_SYSTEM_ACCESS"),
];
const CHILD_FLAG: &str = "-contentproc";
/// For a browser that is starting to open its port, and for the agent to call back.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Gecko {
    parent: Pid,
    marionette: SocketAddr,
    /// The page to show, in a browser that we started.
    url: Option<String>,
}

impl Gecko {
    pub fn showing(self, url: Option<String>) -> Self {
        Self { url, ..self }
    }
}

pub fn is_child(process: &Process) -> bool {
    process.words().get(1).is_some_and(|word| word == CHILD_FLAG)
}

fn parent_of(process: &Process) -> Result<Process> {
    let mut parent = Process::open(process.pid)?;
    while is_child(&parent) {
        parent = Process::open(Pid(parent.status()?.ppid as u32))?;
    }
    Ok(parent)
}

fn check_flags(firefox: &Process) -> Result<()> {
    let mut arguments = firefox.arguments();
    let is_given = |(flag, variable): &(&str, &str)| {
        arguments.iter().any(|given| given == flag || *given == flag[1..])
            || firefox.variable(variable).is_some_and(|value| !value.is_empty())
    };
    let missing: Vec<&str> = FLAGS.iter().filter(|it| !is_given(it)).map(|it| it.0).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let after_program = arguments.len().min(1);
    arguments.splice(after_program..after_program, missing.iter().map(|&flag| flag.into()));
    Err(refusal(
        format!("Firefox was started without {}", missing.join(" and ")),
        format!(
            "let ajaxtrace start one with --open URL, or quit it and run: {}",
            command_line(&arguments)
        ),
    ))
}

/// Firefox writes the port into its profile, which is where the lock file that it has open is.
fn marionette_of(firefox: &Process) -> Result<Option<SocketAddr>> {
    anyhow::ensure!(!firefox.has_exited(), "it has exited");
    let open = fs::read_dir(firefox.path("fd"))?.flatten();
    let mut paths = open.filter_map(|entry| fs::read_link(entry.path()).ok());
    let Some(lock) = paths.find(|path| path.ends_with(".parentlock")) else { return Ok(None) };
    let read = || {
        let (path, mut port) = (lock.with_file_name("MarionetteActivePort"), String::new());
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        file.take(16).read_to_string(&mut port)?;
        Ok(port.trim().parse::<u16>()?)
    };
    let Ok(port) = firefox.as_its_user(read) else { return Ok(None) };
    let own = firefox.listeners()?.into_iter().filter(|(_, is_own)| *is_own);
    Ok(own.map(|(listener, _)| listener.address).find(|address| address.port() == port))
}

pub fn examine(process: &Process) -> Result<Gecko> {
    let firefox = parent_of(process)?;
    if is_child(process) && process.words().last().is_none_or(|kind| kind != "tab") {
        let help = format!("use --js-pid {}", firefox.pid);
        return Err(refusal("it is a helper of Firefox's, and shows no page", help));
    }
    check_flags(&firefox)?;
    let timeout = if firefox.is_young() { TIMEOUT } else { Duration::ZERO };
    let marionette = wait_for(timeout, || marionette_of(&firefox))?.ok_or_else(|| {
        refusal(
            "its Marionette is not listening",
            "if it is still starting, try again; if another program has port 2828, set marionette.port to 0 in about:config and restart it",
        )
    })?;
    Ok(Gecko { parent: firefox.pid, marionette, url: None })
}

/// The pid that a process has within Firefox's PID namespace.
fn inner_pid(firefox: &Process, process: &Process) -> Option<NamespacePid> {
    let depth = firefox.namespace_pids().ok()?.len();
    process.namespace_pids().ok()?.get(depth.checked_sub(1)?).copied()
}

/// One of Firefox's own processes, by the pid that Firefox knows it by.
pub fn member(firefox: &Process, pid: NamespacePid) -> Result<Process> {
    let is_it = |process: &Process| {
        inner_pid(firefox, process) == Some(pid)
            && parent_of(process).is_ok_and(|parent| parent.pid == firefox.pid)
    };
    // Firefox is usually in our own namespace, where the number is the same.
    let same_number = Process::open(Pid(pid.0)).ok().filter(is_it);
    same_number.or_else(|| Process::all().find(is_it)).context("it has exited")
}

impl Candidate for Gecko {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, slot, .. } = setup;
        let firefox = Process::open(self.parent)?;
        let library = probe::Library::new()?;
        let rendezvous = Rendezvous::new(&firefox, false)?;
        let only_pid = inner_pid(&firefox, process).filter(|_| is_child(process)).map(|pid| pid.0);
        let settings = json!({
            "session": rendezvous.folder.path().file_name().map(|name| name.to_string_lossy()),
            "lease": rendezvous.socket(),
            "code": library.code(),
            "onlyPid": only_pid,
        });
        let mut marionette = Marionette::connect(&firefox, self.marionette)?;
        marionette.run(&probe::bootstrap(), json!(["firefox/parent.js", settings]))?;
        // Any user of this machine could take a browser over through that port.
        if self.url.is_some() {
            marionette.shut()?;
        }
        marionette.leave()?;
        let lease = rendezvous.accept(TIMEOUT)?.context("its agent did not call back")?;
        drop(rendezvous);
        let profile = Profile {
            agent: Agent::Firefox,
            probes: "firefox-debugger",
            settings: scripts::settings(options),
            selection: Box::new(Scripts::new(&options.js_include.globs, "")),
            rewriter: None,
            then: self.url.map(|url| Command::Show { url }),
        };
        let (probes, is_stopping, is_restored) = Default::default();
        let parent = firefox.try_clone()?;
        let transport = Firefox { lease, parent, library, slot, probes, is_stopping, is_restored };
        Ok(agent::session(transport, profile, &firefox, &setup))
    }
}
