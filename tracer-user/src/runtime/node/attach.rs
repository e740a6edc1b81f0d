//! Checks that a Node can take the agent, and gets it in through the inspector.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde_json::json;
use tracer_common::ring::Target;

use super::{
    Node,
    decode::Decoder,
    inspector,
    keeper::{self, Keeper},
    message::{Message, Script},
    sites::{self, V8},
    workers::Workers,
};
use crate::{
    js::agents,
    kernel::elf::Elf,
    lease::{Lease, Rendezvous},
    messages::refusal,
    process::{Listener, Mapped, Memory, Process, wait_for},
    runtime::{Candidate, Session, Setup, Wishes, comes_to_catch},
};

const DEFAULT_PORT: u16 = 9229;
/// For the event loop to turn.
const PATIENCE: Duration = Duration::from_secs(5);
/// Pinning a program as large as the TypeScript compiler takes seconds.
const PATIENCE_FOR_PINS: Duration = Duration::from_secs(60);

/// In CPU time, of which it takes about 40 ms.
const LONGEST_BOOTSTRAP: Duration = Duration::from_millis(300);

enum Door {
    /// The program's own inspector port, which is left open.
    Open(Listener),
    /// SIGUSR1 will open this port, or any if it is 0.
    Closed(u16),
}

pub struct Attachable {
    binary: PathBuf,
    v8: V8,
    door: Door,
    agent: Option<Agent>,
}

/// One that has pinned the scripts, and waits for the probes.
struct Agent {
    lease: Lease,
    workers: Workers,
    marker_script: u32,
    scripts: Vec<Script>,
}

/// The file that holds V8, if these are a Node's files.
pub fn binary(files: Vec<Mapped>) -> Option<Mapped> {
    let is_named = |file: &Mapped, prefix: &str| {
        file.name.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    };
    if let Some(library) = files.iter().position(|file| is_named(file, "libnode.so")) {
        return files.into_iter().nth(library);
    }
    // By any name, Node is large and exports this for its addons.
    let is_node = |executable: &Mapped| {
        std::fs::metadata(&executable.path).is_ok_and(|file| file.len() > 20 << 20)
            && Elf::open(&executable.path)
                .and_then(|elf| elf.exports("node_module_register"))
                .unwrap_or(false)
    };
    files.into_iter().next().filter(is_node)
}

pub fn examine(process: &Process) -> Result<Attachable> {
    let binary = binary(process.mapped_files()?).context("it has exited")?;
    let elf = Elf::open(&binary.path)?;
    let v8 = sites::find(&elf)?;

    let variable = process.variable("NODE_OPTIONS").unwrap_or_default();
    let flags: Vec<String> =
        variable.split_whitespace().map(str::to_owned).chain(process.arguments()).collect();
    let (port, is_inspected) = inspector_options(&flags);
    if !keeper::wait_until_none_is_left(process, PATIENCE)? {
        return Err(blocked());
    }
    let listeners = process.listeners()?;
    let may_be_inspector =
        |listener: &Listener| listener.address.port() == port || (port == 0 && is_inspected);
    for &(listener, is_own) in listeners.iter().filter(|(listener, _)| may_be_inspector(listener)) {
        if is_own && inspector::session_id(process, listener).is_ok() {
            return Ok(Attachable {
                binary: binary.path,
                v8,
                door: Door::Open(listener),
                agent: None,
            });
        } else if port != 0 {
            let owner = if is_own { "a server of its own" } else { "another process" };
            let help = "free that port, or restart it with --inspect-port=0";
            return Err(refusal(
                format!("its inspector's port, {port}, is taken by {owner}"),
                help,
            ));
        }
    }

    let forbidding = ["--disable-sigusr1", "--permission", "--experimental-permission"];
    if let Some(flag) = flags.iter().find(|flag| forbidding.contains(&flag.as_str())) {
        return Err(refusal(format!("it was started with {flag}"), "restart it without that flag"));
    }
    let use_inspect = "restart it with --inspect, so that no signal is needed";
    if !comes_to_catch(process, Signal::USR1)? {
        return Err(refusal(
            "it does not catch SIGUSR1, which opens Node's inspector",
            use_inspect,
        ));
    }
    wait_for_bootstrap(process)?;
    if let Some(address) = v8.handled_signals
        && has_handler(
            &process.memory()?,
            elf.runtime_address(address, binary.address),
            libc::SIGUSR1,
        )?
    {
        return Err(refusal(
            "it has a SIGUSR1 handler of its own, in place of the one that opens the inspector",
            use_inspect,
        ));
    }
    Ok(Attachable { binary: binary.path, v8, door: Door::Closed(port), agent: None })
}

/// The inspector can interrupt Node's own start, when there is no `require` yet.
fn wait_for_bootstrap(process: &Process) -> Result<()> {
    let is_over = || {
        let is_polling =
            matches!(process.syscall(), Some(libc::SYS_epoll_wait | libc::SYS_epoll_pwait));
        !process.is_young() || is_polling || process.main_cpu_time() > LONGEST_BOOTSTRAP
    };
    wait_for(PATIENCE, || Ok((is_over() || process.has_exited()).then_some(()))).map(drop)
}

/// The inspector's port, and whether it was opened from the start.
fn inspector_options(flags: &[String]) -> (u16, bool) {
    let (mut port, mut is_inspected) = (DEFAULT_PORT, false);
    for (index, flag) in flags.iter().enumerate() {
        let (name, value) =
            flag.split_once('=').map_or((&**flag, None), |(name, value)| (name, Some(value)));
        let value = match name {
            "--inspect" | "--inspect-brk" | "--inspect-wait" => {
                is_inspected = true;
                value
            }
            "--inspect-port" | "--debug-port" => value.or(flags.get(index + 1).map(String::as_str)),
            _ => None,
        };
        port = value.and_then(|value| value.rsplit(':').next()?.parse().ok()).unwrap_or(port);
    }
    (port, is_inspected)
}

/// Looks a signal up in Node's `std::map<int, int64_t>`, as libstdc++ lays it out.
fn has_handler(memory: &Memory, map: u64, signal: i32) -> Result<bool> {
    const ROOT: u64 = 16;
    const LEFT: u64 = 16;
    const RIGHT: u64 = 24;
    const KEY: u64 = 32;
    let mut node = memory.word(map + ROOT)?;
    // There are 64 signals.
    for _ in 0..64 {
        if node == 0 {
            break;
        }
        let key = i32::from_le_bytes(memory.bytes(node.wrapping_add(KEY))?);
        if key == signal {
            return Ok(true);
        }
        node = memory.word(node.wrapping_add(if signal < key { LEFT } else { RIGHT }))?;
    }
    Ok(false)
}

fn blocked() -> anyhow::Error {
    let cause = format!("its event loop has been blocked for {} s", PATIENCE.as_secs());
    refusal(cause, "try again when it is not in a long synchronous call")
}

impl Attachable {
    fn inject(&self, process: &Process, wishes: &Wishes, workers: &Workers) -> Result<Lease> {
        let rendezvous = Rendezvous::new(process, false)?;
        let settings = json!({
            "lease": rendezvous.socket(),
            "workersLease": format!("\0{}", workers.socket_name),
            "closeInspector": matches!(self.door, Door::Closed(_)),
            "include": wishes.js_include,
            "exclude": wishes.js_exclude,
            "propagate": wishes.propagate,
        });
        let (loader, bundle) = (agents::expression("node/loader.js"), agents::bundle(&["node/"]));
        let expression = format!("{loader}(require, {}, {settings})", json!(bundle));
        let is_evaluated = match self.door {
            Door::Open(listener) => inspector::evaluate(process, listener, &expression, PATIENCE)
                .context("cannot reach its inspector")?,
            Door::Closed(port) => Keeper::spawn(process, port)?.evaluate(&expression, PATIENCE)?,
        };
        if !is_evaluated {
            return Err(blocked());
        }
        rendezvous.accept(PATIENCE)?.ok_or_else(blocked)
    }
}

/// Returns the marker's script id, and the scripts that were pinned.
fn wait_for_pins(lease: &mut Lease) -> Result<(u32, Vec<Script>)> {
    let mut scripts = Vec::new();
    let marker = wait_for(PATIENCE_FOR_PINS, || {
        while let Some(message) = lease.receive()? {
            match message {
                Message::Script(script) => scripts.push(script),
                Message::Pinned { marker_script, .. } => return Ok(Some(marker_script)),
                Message::Failed { cause } => bail!(cause),
                Message::Skipped { reason, .. } => bail!(reason),
                Message::Unfit { flag } => {
                    let cause =
                        format!("it was started with {flag}, which copies V8's interpreter");
                    return Err(refusal(cause, "restart it without that flag"));
                }
                Message::Ready(_) | Message::Worker => {}
            }
        }
        ensure!(!lease.is_closed(), "it has exited");
        Ok(None)
    })?;
    Ok((marker.context("its agent did not finish pinning scripts")?, scripts))
}

impl Candidate for Attachable {
    fn prepare(&mut self, process: &Process, wishes: &Wishes) -> Result<()> {
        let workers = Workers::new(process)?;
        let mut lease = self.inject(process, wishes, &workers)?;
        let (marker_script, scripts) = wait_for_pins(&mut lease)?;
        self.agent = Some(Agent { lease, workers, marker_script, scripts });
        Ok(())
    }

    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, kernel, slot, .. } = setup;
        let Agent { lease, workers, marker_script, scripts: unread } =
            self.agent.context("it has no agent")?;
        kernel.forget_workers(slot, None)?;
        let mut target: Target = bytemuck::Zeroable::zeroed();
        (target.v8.layout, target.v8.marker_script) = (self.v8.layout, marker_script);
        kernel.set_target(slot, target)?;
        let probes = kernel.attach(&self.binary, &self.v8.sites, process.pid, slot)?;
        Ok(Box::new(Node {
            probes: Some(probes),
            lease,
            slot,
            decoder: Decoder::new(0, process.pid.0),
            workers,
            last_record: 0,
            process: process.try_clone()?,
            unread,
            paths: BTreeSet::new(),
            has_includes: !options.js_include.is_empty(),
            wants_objects: options.objects,
            is_one_of_all: options.all,
            stopped: None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::inspector_options;

    #[test]
    fn the_last_flag_sets_the_inspectors_port() {
        let options =
            |line: &str| inspector_options(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(options("node app.js"), (9229, false));
        assert_eq!(options("node --inspect app.js"), (9229, true));
        assert_eq!(options("node --inspect=[::1]:1 --inspect-port 0 app.js"), (0, true));
        assert_eq!(options("node --inspect-port=127.0.0.1:7 app.js"), (7, false));
    }
}
