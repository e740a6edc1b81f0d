//! HotSpot's attach socket, and the signal that makes a JVM open it.
//!
//! SIGQUIT kills a process that does not catch it, and may do anything in one that has a handler of
//! its own. A JVM that is not ready to listen, or already does, prints its threads on stdout.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;

use crate::{
    attach::{START_UP, lease},
    helper::TempFiles,
    messages::refusal,
    process::{NamespacePid, Process, wait_for},
};

pub const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a listener's thread may take to open its socket.
const LISTENER_TIMEOUT: Duration = Duration::from_secs(1);
/// Names of threads, as the kernel cuts them.
const LISTENER: &str = "Attach Listener";
const DISPATCHER: &str = "Signal Dispatch";
/// It starts after the JVM has removed any old socket, which would take a new one with it.
const SERVICE: &str = "Service Thread";
/// The `java` command is a few pages that call this function.
const LAUNCHER_ENTRY: &[u8] = b"JLI_Launch";
const MAX_LAUNCHER_BYTES: u64 = 1 << 20;

pub struct Socket {
    /// The JVM's pid as it knows it, which names the files.
    own_pid: NamespacePid,
    /// Whether the JVM may yet act on our signal.
    is_signalled: bool,
}

fn thread_names(process: &Process) -> Vec<String> {
    let threads = fs::read_dir(process.path("task")).into_iter().flatten().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.map(|name| name.trim_end().to_owned()).collect()
}

fn has_thread(process: &Process, name: &str) -> bool {
    thread_names(process).iter().any(|it| it == name)
}

/// Whether it has finished starting, and has not begun to exit.
fn takes_signals(process: &Process) -> Result<bool> {
    let names = thread_names(process);
    let has = |name| names.iter().any(|it| it == name);
    // Early builds of JDK 8 do not name their threads.
    let is_running =
        if has("VM Thread") { has(DISPATCHER) && has(SERVICE) } else { !process.is_young() };
    Ok(is_running && process.catches(Signal::QUIT)?)
}

/// Any other program may have set its own handler, and nothing outside it tells whose one is.
fn is_java_command(process: &Process) -> bool {
    let mut start = Vec::new();
    let read = File::open(process.path("exe"))
        .and_then(|file| file.take(MAX_LAUNCHER_BYTES).read_to_end(&mut start));
    read.is_ok_and(|length| (length as u64) < MAX_LAUNCHER_BYTES)
        && start.windows(LAUNCHER_ENTRY.len()).any(|bytes| bytes == LAUNCHER_ENTRY)
}

impl Socket {
    /// Waits for a JVM that is starting, whose flags are not yet to be trusted.
    pub fn of(process: &Process) -> Result<Self> {
        let own_pid = process.namespace_pids()?.pop().context("it has exited")?;
        let timeout = if process.is_young() { START_UP } else { Duration::ZERO };
        wait_for(timeout, || {
            ensure!(!process.has_exited(), "it has exited");
            Ok((has_thread(process, SERVICE) || !process.is_young()).then_some(()))
        })?;
        Ok(Self { own_pid, is_signalled: false })
    }

    fn path(&self) -> String {
        format!("/tmp/.java_pid{}", self.own_pid.0)
    }

    fn trigger(&self) -> String {
        format!("/tmp/.attach_pid{}", self.own_pid.0)
    }

    /// A JVM speaks only to its own user. A stale or planted socket counts as none.
    fn connect(&self, process: &Process) -> Result<Option<UnixStream>> {
        ensure!(!process.has_exited(), "it has exited");
        let socket = process.as_its_user(|| Ok(UnixStream::connect(self.path()).ok()))?;
        Ok(socket.filter(|socket| lease::is_connected_to(socket, process)))
    }

    /// Whether it is open. If not, this refuses unless a signal would open it and do nothing else.
    pub fn check(
        &self,
        process: &Process,
        Signals { is_reduced, reopens }: Signals,
    ) -> Result<bool> {
        let has_listener = has_thread(process, LISTENER);
        let timeout = if has_listener { LISTENER_TIMEOUT } else { Duration::ZERO };
        if wait_for(timeout, || self.connect(process))?.is_some() {
            return Ok(true);
        }
        let is_in_the_way = || process.as_its_user(|| Ok(Path::new(&self.path()).exists()));
        let (cause, help) = if is_reduced {
            ("it was started with -Xrs, and its attach socket is gone", "restart it without -Xrs")
        } else if !is_java_command(process) {
            (
                "it embeds a JVM, so SIGQUIT, which starts an attach, may go to a handler of its own",
                "start its JVM with -XX:+StartAttachListener",
            )
        } else if !takes_signals(process)? {
            (
                "it is starting or exiting, and does not take SIGQUIT",
                "try again once it has started",
            )
        } else if has_listener && (!reopens || is_in_the_way()?) {
            (
                "its attach socket was deleted or replaced, and it would not open another",
                "restart it, and keep whatever cleans /tmp away from /tmp/.java_pid*",
            )
        } else {
            return Ok(false);
        };
        Err(refusal(cause, help))
    }

    /// Signals at most once: a second signal could arrive after the first had worked.
    pub fn open(
        &mut self,
        process: &Process,
        signals: Signals,
        temp_files: &mut TempFiles,
    ) -> Result<()> {
        if self.check(process, signals)? {
            return Ok(());
        }
        temp_files.expect(self.trigger().as_ref())?;
        self.create_trigger(process)?;
        process.signal(Signal::QUIT)?;
        self.is_signalled = wait_for(TIMEOUT, || self.connect(process))?.is_none();
        let help = "try again when it is less busy";
        ensure!(!self.is_signalled, refusal("it did not open its attach socket", help));
        Ok(())
    }

    fn create_trigger(&self, process: &Process) -> Result<()> {
        let trigger = self.trigger();
        process.as_its_user(|| {
            let _ = fs::remove_file(&trigger);
            File::create_new(&trigger).map(drop).with_context(|| format!("cannot create {trigger}"))
        })
    }

    /// After the files have gone. A JVM that was too busy for the signal needs the file later.
    pub fn leave(&self, process: &Process) {
        if self.is_signalled {
            let _ = self.create_trigger(process);
        }
    }

    /// Returns the reply, whose first line is the command's status.
    pub fn ask(&self, process: &Process, command: &str, arguments: [&[u8]; 3]) -> Result<String> {
        let mut socket = self.connect(process)?.context("it has closed its attach socket")?;
        let request = [&[b"1", command.as_bytes()][..], &arguments, &[b""]].concat().join(&0);
        let mut reply = Vec::new();
        socket.set_read_timeout(Some(TIMEOUT))?;
        (socket.write_all(&request).and_then(|()| socket.take(1 << 16).read_to_end(&mut reply)))
            .map_err(|error| anyhow!("it did not answer on its attach socket: {error}"))?;
        Ok(String::from_utf8_lossy(&reply).into_owned())
    }
}

/// What SIGQUIT means to a JVM.
#[derive(Clone, Copy)]
pub struct Signals {
    /// With `-Xrs` it sets no handler.
    pub is_reduced: bool,
    /// Whether it opens its socket again if that was deleted.
    pub reopens: bool,
}
