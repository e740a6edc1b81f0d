//! Gets into each runtime, a folder each, and keeps a session with it. Past that there are only records.

mod agent;
mod buffers;
pub mod bundle;
pub mod chromium;
mod copy;
pub mod firefox;
mod hotspot;
pub mod jvm;
pub mod launched;
pub mod lease;
pub mod listeners;
pub mod node;
pub mod scripts;
pub mod servers;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tracer_common::{protocol::batch::Position, ring::Header, syscall::Thread};
use tracer_core::model::{
    event::{Event, FunctionId, Pid, Role},
    time::Nanos,
};
use tracer_decode::{Decoded, Emitter};

use crate::{
    kernel::{Kernel, Slot},
    messages::{command_line, refusal},
    process::{Process, wait_for},
    settings::{Capture, JvmProbes},
};

/// How long a process that has just started is given to become what it will be.
const START_UP: Duration = Duration::from_secs(3);

/// A probe reads the clock a moment before its record is in the ring.
const IN_FLIGHT_NS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Jvm,
    Node,
    Firefox,
    Chromium,
    /// These two can only be launched.
    Bun,
    Deno,
}

/// What an attach has to work with.
pub struct Setup<'a> {
    pub options: &'a Capture,
    pub kernel: &'a mut Kernel,
    pub slot: Slot,
    pub listeners: &'a Arc<listeners::Listeners>,
}

/// A target that has passed every check, and has not been touched.
pub trait Candidate: Send {
    /// The first half of an attach: what needs no probes, and may have to wait for the target.
    fn prepare(&mut self, _: &Process, _: &Capture) -> Result<()> {
        Ok(())
    }

    /// Puts the probes on. No events flow until [`Session::start`].
    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>>;
}

/// What a runtime says about itself once its probes are live.
pub struct Greeting {
    pub version: String,
    pub probes: &'static str,
    pub probe_cost: Nanos,
    pub selected: String,
}

pub enum News {
    Nothing,
    Ready(Greeting),
    /// The agent has sent its last record, and restored its process.
    Done,
}

/// An attached runtime. Dropping it ends the lease, and so restores the target.
pub trait Session {
    fn start(&mut self);
    /// Reads what the agent has sent over the lease.
    fn listen(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<News>;
    /// Decodes one record. Returns `NotYet` if it names a function that we have not heard of,
    /// unless `force` is set.
    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        force: bool,
        out: &mut Emitter,
    ) -> Decoded;
    /// The muted calls at a thread's position, or `None` if their names are yet to come.
    fn muted_callers(
        &mut self,
        _: &Position,
        _force: bool,
        _: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        Some(Vec::new())
    }
    /// Puts what the kernel saw among the events of a position's track.
    fn place(&mut self, _track: u32, _: Event, _: &mut Emitter) {}
    /// Those in which its calls run, besides the target.
    fn other_processes(&self) -> Vec<Pid> {
        Vec::new()
    }
    /// Records were lost at this place in the ring.
    fn gap(&mut self, out: &mut Emitter);
    /// Ends a round of decoding. If the ring ran empty, `complete` is when the round began.
    fn flush(&mut self, complete: Option<u64>, out: &mut Emitter);
    /// Asks for the last records. These threads are in syscalls that have not returned.
    fn stop(&mut self, blocked: Vec<Thread>, out: &mut Emitter);
    /// There will be no more records.
    fn finish(&mut self, kernel: &mut Kernel, out: &mut Emitter);
}

impl Runtime {
    pub fn detect(process: &Process) -> Result<Option<Self>> {
        let files = process.mapped_files()?;
        let names: Vec<&str> =
            files.iter().filter_map(|file| file.name.file_name()?.to_str()).collect();
        let executable = names.first().copied().unwrap_or_default();
        let executable = if executable == "chrome" { "chromium" } else { executable };
        let other =
            [Self::Bun, Self::Deno, Self::Firefox, Self::Chromium].into_iter().find(|runtime| {
                executable
                    .strip_prefix(runtime.name())
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
            });
        Ok(if names.contains(&crate::binary::jvm::LIBRARY) {
            Some(Self::Jvm)
        } else if other.is_some() {
            other
        } else {
            node::binary(files).map(|_| Self::Node)
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Jvm => "jvm",
            Self::Node => "node",
            Self::Firefox => "firefox",
            Self::Bun => "bun",
            Self::Deno => "deno",
            Self::Chromium => "chromium",
        }
    }

    pub fn role(self) -> Role {
        match self {
            Self::Jvm => Role::Java,
            Self::Node | Self::Bun | Self::Deno => Role::JavaScript,
            Self::Firefox | Self::Chromium => Role::Browser,
        }
    }

    pub fn flag(self) -> &'static str {
        if self == Self::Jvm { "--jvm-pid" } else { "--js-pid" }
    }

    /// Whether it is traced through the process that started it.
    pub fn is_part_of_browser(self, process: &Process) -> bool {
        firefox::is_child(process) || (self == Self::Chromium && chromium::is_child(process))
    }

    /// Finds out whether the process can be traced with this runtime's flag, without disturbing it.
    pub fn examine(
        self,
        process: &Process,
        probes: JvmProbes,
    ) -> Result<(Self, Box<dyn Candidate>)> {
        let pid = process.pid;
        match process.status()?.state.chars().next() {
            Some('Z') => anyhow::bail!("it has exited"),
            Some('T' | 't') => {
                return Err(refusal("it is stopped", format!("let it go on: kill -CONT {pid}")));
            }
            _ => {}
        }
        let may_become_one =
            process.is_young() && ["java", "node"].contains(&process.name.as_str());
        let timeout = if may_become_one { START_UP } else { Duration::ZERO };
        let Some(found) = wait_for(timeout, || Self::detect(process))? else {
            let help = "`ajaxtrace list` shows what can be traced";
            return Err(refusal("it is neither Node nor a JVM, nor a browser", help));
        };
        let wrong_flag = |cause| Err(refusal(cause, format!("use {} {pid}", found.flag())));
        let candidate: Box<dyn Candidate> = match found {
            Self::Bun | Self::Deno => {
                let cause = format!("it is {}, which lets nothing in once it runs", found.name());
                let help = format!(
                    "launch it traced: ajaxtrace -- {}",
                    command_line(&process.arguments())
                );
                return Err(refusal(cause, help));
            }
            Self::Jvm if self != Self::Jvm => {
                return wrong_flag("it is a JVM, not Node or a browser");
            }
            Self::Node if self == Self::Jvm => return wrong_flag("it is Node, not a JVM"),
            Self::Firefox if self == Self::Jvm => return wrong_flag("it is Firefox, not a JVM"),
            Self::Chromium if self == Self::Jvm => return wrong_flag("it is Chromium, not a JVM"),
            Self::Chromium => Box::new(chromium::examine(process)?),
            Self::Jvm if probes == JvmProbes::Hotspot => Box::new(hotspot::examine(process)?),
            Self::Jvm => Box::new(jvm::examine(process)?),
            Self::Node => Box::new(node::examine(process)?),
            Self::Firefox => Box::new(firefox::examine(process)?),
        };
        Ok((found, candidate))
    }
}

/// Waits for a young process to set its handler. Until it has, the signal would kill it.
fn comes_to_catch(process: &Process, signal: rustix::process::Signal) -> Result<bool> {
    let timeout = if process.is_young() { START_UP } else { Duration::ZERO };
    Ok(wait_for(timeout, || Ok(process.catches(signal)?.then_some(())))?.is_some())
}
