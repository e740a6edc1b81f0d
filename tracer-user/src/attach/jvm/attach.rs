//! Checks that a JVM can take the agent, and loads it through HotSpot's attach socket.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use tracer_common::protocol::control::{Limits, Settings};
use tracer_decode::Agent;

use super::{
    Jvm,
    classes::Classes,
    limits,
    socket::{Signals, Socket, TIMEOUT},
};
use crate::{
    attach::{
        Candidate, Session, Setup,
        agent::{self, Profile},
        lease::{self, Lease, Rendezvous},
        servers::JavaServers,
    },
    binary::{elf::Elf, jvm::tables},
    clock,
    kernel::usdt,
    messages::refusal,
    process::{Process, wait_for},
    settings::Capture,
};

pub static AGENT: &[u8] = include_bytes!(env!("AJAXTRACE_JVM_AGENT"));
pub const AGENT_NAME: &str = concat!("libajaxtrace-", env!("AJAXTRACE_AGENT_VERSION"), ".so");

/// Calling the cycle counter loads the JDK's foreign function interface, which is megabytes.
const METASPACE_FOR_COUNTER: u64 = 32 << 20;

pub struct HotSpot {
    socket: Socket,
    signals: Signals,
    room: Room,
    lease: Option<Lease>,
}

#[derive(Clone, Copy)]
struct Room {
    limits: Limits,
    /// What is free under the cap, if there is one.
    metaspace: Option<u64>,
}

impl Room {
    fn new(limits: Limits) -> Self {
        Self { limits, metaspace: limits.metaspace }
    }
}

pub fn examine(process: &Process) -> Result<HotSpot> {
    if process.library("ld-musl")?.is_some() {
        return Err(refusal(
            "it runs on musl, and the agent needs glibc",
            "run it on a JDK that is built for glibc",
        ));
    }
    let (_, tables) = tables(process)?;
    let socket = Socket::of(process)?;
    let flags =
        tables.flags(&["DisableAttachMechanism", "EnableDynamicAgentLoading", "ReduceSignalUsage"]);
    let flags = flags.context("cannot read its flags")?;
    let forbidden = |flag: &str| {
        Err(refusal(format!("it was started with {flag}"), "restart it without that flag"))
    };
    if flags.get("DisableAttachMechanism") == Some(&true) {
        return forbidden("-XX:+DisableAttachMechanism");
    }
    if flags.get("EnableDynamicAgentLoading") == Some(&false) {
        let cause = "it forbids loading agents (-XX:-EnableDynamicAgentLoading)";
        return Err(refusal(cause, "restart it with -XX:+EnableDynamicAgentLoading"));
    }
    if let Some(problem) = process.as_its_user(|| Ok(lease::unfit("/tmp", false)))? {
        let cause = format!("a JVM needs /tmp for its attach socket, and {problem}");
        return Err(refusal(cause, "give it a writable /tmp"));
    }
    let signals = Signals {
        is_reduced: flags.get("ReduceSignalUsage") == Some(&true),
        // JDK 8 calls itself HotSpot 25.
        reopens: tables.version().is_ok_and(|it| !(it.starts_with("25.") && it.contains("-b"))),
    };
    socket.check(process, signals)?;
    let limits = limits::read(process, &tables)?;
    limits::check_memory(limits)?;
    Ok(HotSpot { socket, signals, room: Room::new(limits), lease: None })
}

impl HotSpot {
    fn load(&mut self, process: &Process) -> Result<()> {
        // A JVM never unloads an agent. Given the old name, the dynamic linker reuses the library
        // though its file is long gone, so attaching again adds nothing to the process.
        let loaded = process.library(AGENT_NAME)?;
        let mut rendezvous = Rendezvous::new(process, loaded.is_none())?;
        self.socket.open(process, self.signals, &mut rendezvous.folder.temp_files)?;
        self.room.metaspace = limits::check_metaspace(self.room.limits, &self.socket, process)?;
        let library: PathBuf = match loaded {
            Some(library) => library.name,
            None => process.as_its_user(|| {
                let library = fs::canonicalize(rendezvous.folder.path())?.join(AGENT_NAME);
                fs::write(&library, AGENT)
                    .with_context(|| format!("cannot write {}", library.display()))?;
                Ok(library)
            })?,
        };
        let options = rendezvous.socket();
        let arguments = [library.as_os_str().as_bytes(), b"true", options.as_os_str().as_bytes()];
        // Newer JVMs turn an agent away until they have started.
        let reply = wait_for(TIMEOUT, || {
            let reply = self.socket.ask(process, "load", arguments)?;
            Ok(Some(reply).filter(|reply| !reply.contains("live phase")))
        })?;
        check_reply(&reply.context("it has not finished starting")?)?;
        self.lease = rendezvous.accept(TIMEOUT)?;
        Ok(())
    }
}

/// The first line is the command's status, which can be 0 though the agent was refused.
fn check_reply(reply: &str) -> Result<()> {
    let (status, body) = reply.split_once('\n').unwrap_or((reply, ""));
    match body.trim().trim_start_matches("return code: ").parse::<i32>() {
        Ok(0) if status == "0" => Ok(()),
        Ok(errno @ 1..) => {
            bail!("its agent could not start: {}", std::io::Error::from_raw_os_error(errno))
        }
        _ => bail!(
            "it would not load the agent: {}",
            reply.split_whitespace().collect::<Vec<_>>().join(" ")
        ),
    }
}

impl Candidate for HotSpot {
    fn prepare(&mut self, process: &Process, _: &Capture) -> Result<()> {
        let loaded = self.load(process);
        self.socket.leave(process);
        loaded
    }

    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let lease = self.lease.context("its agent did not call back")?;
        session(lease, false, self.room, process, setup)
    }
}

/// A JVM that we launched, whose agent has called before any of its own code has run.
pub struct Starting(Lease);

impl Starting {
    /// `None` if the caller is some other process.
    pub fn new(socket: UnixStream, process: &Process) -> Option<Self> {
        lease::is_connected_to(&socket, process).then(|| Lease::new(socket).ok().map(Self))?
    }
}

impl Candidate for Starting {
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let limits = limits::read(process, &tables(process)?.1)?;
        session(self.0, true, Room::new(limits), process, setup)
    }
}

fn session(
    lease: Lease,
    from_start: bool,
    room: Room,
    process: &Process,
    setup: Setup,
) -> Result<Box<dyn Session>> {
    let options = setup.options;
    let library = process.library(AGENT_NAME)?.context("it did not map the agent")?.path;
    let _probes = setup.kernel.attach(
        &library,
        &usdt::batch_sites(&Elf::open(&library)?)?,
        process.pid,
        setup.slot,
    )?;
    let settings = Settings {
        include: options.java_include.globs.clone(),
        replaces_default: options.java_include.replace_default,
        exclude: options.java_exclude.clone(),
        roots: options.java_root.clone(),
        propagate: options.propagate.clone(),
        one_in: options.one_in,
        mute: options.mute,
        syscalls: options.watches_threads(),
        objects: options.objects,
        values: options.values.clone(),
        from_start,
        // A syscall is placed among calls by its time, which takes the kernel's very clock.
        cycle_counter: !options.watches_threads()
            && clock::trusts_cycle_counter()
            && room.metaspace.is_none_or(|free| free >= METASPACE_FOR_COUNTER),
        limits: room.limits,
        ..Settings::default()
    };
    let listening = JavaServers::of(process).followed;
    let selection =
        Box::new(Classes { settings: settings.clone(), listening, ..Classes::default() });
    let profile = Profile {
        agent: Agent::Jvm,
        probes: "jvm-agent",
        settings,
        selection,
        rewriter: None,
        then: None,
    };
    Ok(agent::session(Jvm { lease, _probes }, profile, process, &setup))
}

#[cfg(test)]
mod tests {
    use super::check_reply;

    #[test]
    fn a_reply_is_good_only_if_the_agent_itself_returned_zero() {
        assert!(check_reply("0\n0\n").is_ok());
        assert!(check_reply("0\nreturn code: 0\n").is_ok());
        assert!(
            check_reply("0\nreturn code: 13\n")
                .unwrap_err()
                .to_string()
                .contains("Permission denied")
        );
        assert!(check_reply("0\nDynamic agent loading is not enabled.\n").is_err());
        assert!(check_reply("-1\n").is_err());
        assert!(check_reply("").is_err());
    }
}
