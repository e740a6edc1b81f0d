//! Checks that a JVM can take the agent, and loads it through HotSpot's attach socket.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{Read, Write},
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use tracer_common::lease::Settings;

use super::{Jvm, LIBRARY, decode::Decoder, flags::Tables};
use crate::{
    cli::Mute,
    helper::Litter,
    kernel::{self, elf::Elf, usdt},
    lease::{self, Lease, Rendezvous},
    messages::refusal,
    process::{Mapped, Process, wait_for},
    runtime::{Candidate, Session, Setup, Wishes, comes_to_catch},
};

pub static AGENT: &[u8] = include_bytes!(env!("AJAXTRACE_JVM_AGENT"));
pub const AGENT_NAME: &str = concat!("libajaxtrace-", env!("AJAXTRACE_AGENT_VERSION"), ".so");

const PATIENCE: Duration = Duration::from_secs(10);

pub struct HotSpot {
    /// Its pid as it knows it, which names its attach socket.
    own_pid: i32,
    lease: Option<Lease>,
}

fn mapped(process: &Process, prefix: &str) -> Result<Option<Mapped>> {
    Ok(process.mapped_files()?.into_iter().find(|file| {
        file.name.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }))
}

/// With the JVM's library.
pub fn tables(process: &Process) -> Result<(Mapped, Tables)> {
    let library = mapped(process, LIBRARY)?.context("it has exited")?;
    let tables = Tables::find(&library, process.memory()?)?.ok_or_else(|| {
        refusal("it is not a HotSpot JVM", "run it on OpenJDK or another HotSpot build")
    })?;
    Ok((library, tables))
}

pub fn examine(process: &Process) -> Result<HotSpot> {
    if mapped(process, "ld-musl")?.is_some() {
        return Err(refusal(
            "it runs on musl, and the agent needs glibc",
            "run it on a JDK that is built for glibc",
        ));
    }
    let (_, tables) = tables(process)?;
    let status = process.status()?;
    let hotspot = HotSpot {
        own_pid: status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid),
        lease: None,
    };
    // A JVM sets its handler after it has read its flags.
    let can_be_asked =
        hotspot.connect(process)?.is_some() || comes_to_catch(process, Signal::QUIT)?;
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
    match (can_be_asked, flags.get("ReduceSignalUsage")) {
        (true, _) => Ok(hotspot),
        (false, Some(true)) => forbidden("-Xrs, and its attach socket is gone"),
        (false, _) => Err(refusal(
            "it does not catch SIGQUIT, which starts an attach",
            "try again once it has started",
        )),
    }
}

impl HotSpot {
    /// A JVM speaks only to its own user. A stale or planted socket counts as none.
    fn connect(&self, process: &Process) -> Result<Option<UnixStream>> {
        let socket = process.as_its_user(|| {
            Ok(UnixStream::connect(format!("/tmp/.java_pid{}", self.own_pid)).ok())
        })?;
        Ok(socket.filter(|socket| lease::is_connected_to(socket, process)))
    }

    /// SIGQUIT makes a JVM listen if it finds the trigger file, and dump its threads if not.
    fn summon(&self, process: &Process, litter: &mut Litter) -> Result<UnixStream> {
        if let Some(socket) = self.connect(process)? {
            return Ok(socket);
        }
        let trigger = format!("/tmp/.attach_pid{}", self.own_pid);
        litter.expect(trigger.as_ref())?;
        process.as_its_user(|| {
            let _ = fs::remove_file(&trigger);
            File::create_new(&trigger).with_context(|| format!("cannot create {trigger}"))
        })?;
        // A JVM that is still starting drops the signal.
        let ask = |_| {
            ensure!(process.catches(Signal::QUIT)?, "it no longer catches SIGQUIT");
            process.signal(Signal::QUIT)?;
            wait_for(PATIENCE / 4, || self.connect(process))
        };
        let socket = (0..3).map(ask).find_map(Result::transpose);
        socket.unwrap_or_else(|| {
            let help = "if something has deleted /tmp/.java_pid*, JDKs before 11 need a restart";
            Err(refusal("it did not open its attach socket", help))
        })
    }

    fn load(&self, process: &Process, library: &Path, rendezvous: &mut Rendezvous) -> Result<()> {
        let mut socket = self.summon(process, &mut rendezvous.litter)?;
        let options = rendezvous.socket();
        let request = [
            b"1",
            &b"load"[..],
            library.as_os_str().as_bytes(),
            b"true",
            options.as_os_str().as_bytes(),
            b"",
        ];
        let mut reply = Vec::new();
        socket.set_read_timeout(Some(PATIENCE))?;
        (socket
            .write_all(&request.join(&0))
            .and_then(|()| socket.take(4096).read_to_end(&mut reply)))
        .map_err(|error| anyhow::anyhow!("it did not answer on its attach socket: {error}"))?;
        check_reply(&String::from_utf8_lossy(&reply))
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
    fn prepare(&mut self, process: &Process, _: &Wishes) -> Result<()> {
        // A JVM never unloads an agent. Given the old name, the dynamic linker reuses the library
        // though its file is long gone, so attaching again adds nothing to the process.
        let loaded = mapped(process, AGENT_NAME)?;
        let mut rendezvous = Rendezvous::new(process, loaded.is_none())?;
        let library: PathBuf = match loaded {
            Some(library) => library.name,
            None => process.as_its_user(|| {
                let library = fs::canonicalize(rendezvous.folder())?.join(AGENT_NAME);
                fs::write(&library, AGENT)
                    .with_context(|| format!("cannot write {}", library.display()))?;
                Ok(library)
            })?,
        };
        self.load(process, &library, &mut rendezvous)?;
        self.lease = rendezvous.accept(PATIENCE)?;
        Ok(())
    }

    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        session(self.lease.context("its agent did not call back")?, false, process, setup)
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
        session(self.0, true, process, setup)
    }
}

fn session(
    lease: Lease,
    from_start: bool,
    process: &Process,
    setup: Setup,
) -> Result<Box<dyn Session>> {
    let Setup { options, kernel, slot, .. } = setup;
    let library = mapped(process, AGENT_NAME)?.context("it did not map the agent")?.path;
    let probes =
        kernel.attach(&library, &usdt::batch_sites(&Elf::open(&library)?)?, process.pid, slot)?;
    let settings = Settings {
        include: options.java_include.clone(),
        exclude: options.java_exclude.clone(),
        roots: options.java_root.clone(),
        propagate: options.propagate.clone(),
        one_in: options.one_in,
        mute: options.mute == Mute::Auto,
        syscalls: options.watches_threads(),
        objects: options.objects,
        from_start,
        // A syscall is placed among calls by its time, which takes the kernel's very clock.
        cycle_counter: !options.watches_threads() && kernel::trusts_cycle_counter(),
    };
    Ok(Box::new(Jvm {
        lease,
        _probes: probes,
        settings,
        decoder: Decoder::new(process.clock_offset()),
        classes: BTreeSet::new(),
        must_resynchronise: false,
        has_stopped: false,
        outside_flows: Vec::new(),
    }))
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
