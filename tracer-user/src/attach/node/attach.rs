//! Checks that a Node can take the agent, and gets it in.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde_json::json;
use tracer_common::{
    protocol::control::{self, Message},
    ring::Target,
};

use super::{
    Node,
    decode::Decoder,
    entry::Command,
    sites::{self, V8},
    workers::Workers,
};
use crate::{
    attach::{
        Candidate, Session, Setup, agent, bundle, comes_to_catch,
        lease::{Lease, Rendezvous},
        scripts::{self, Scripts},
    },
    binary::elf::Elf,
    messages::{refusal, temporary_refusal},
    process::{Mapped, Process, wait_for},
    settings::Capture,
};

/// For the event loop to turn.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Pinning a program as large as the TypeScript compiler takes seconds.
const PINS_TIMEOUT: Duration = Duration::from_secs(60);

/// The process has ended with nothing of ours having run in it.
#[derive(Debug, thiserror::Error)]
#[error("it exited before it was seen in its event loop")]
pub struct ExitedUntouched;

pub struct Attachable {
    binary: PathBuf,
    v8: V8,
    agent: Option<Agent>,
}

/// One that has pinned the scripts, and waits for the probes.
struct Agent {
    lease: Lease,
    workers: Workers,
    marker_script: u32,
    unread: VecDeque<Message>,
}

/// The file that holds V8, if these are a Node's files.
pub fn binary(files: Vec<Mapped>) -> Option<Mapped> {
    if let Some(library) = files.iter().position(|file| file.is_named("libnode.so")) {
        return files.into_iter().nth(library);
    }
    // By any name, Node is large and exports this for its addons.
    let is_node = |executable: &Mapped| {
        std::fs::metadata(&executable.path).is_ok_and(|file| file.len() > 20 << 20)
            && Elf::open(&executable.path).is_ok_and(|elf| elf.exports("node_module_register"))
    };
    files.into_iter().next().filter(is_node)
}

pub fn examine(process: &Process) -> Result<Attachable> {
    let binary = binary(process.mapped_files()?).context("it has exited")?;
    let v8 = sites::find(&Elf::open(&binary.path)?, binary.address)?;

    let variable = process.variable("NODE_OPTIONS").unwrap_or_default();
    let flags: Vec<String> =
        variable.split_whitespace().map(str::to_owned).chain(process.arguments()).collect();
    let has = |name: &str| flags.iter().any(|flag| flag.split('=').next() == Some(name));
    let forbidden = |flag: &str| {
        Err(refusal(format!("it was started with {flag}"), "restart it without that flag"))
    };
    if let Some(flag) = ["--permission", "--experimental-permission"].into_iter().find(|it| has(it))
    {
        return forbidden(flag);
    }
    // We send no signal. But whoever has switched it off wants no debugger in there.
    if !["--inspect", "--inspect-brk", "--inspect-wait"].into_iter().any(has) {
        if has("--disable-sigusr1") {
            return forbidden("--disable-sigusr1");
        }
        if !comes_to_catch(process, Signal::USR1)? {
            if let Some(flag) = ["--test", "--watch"].into_iter().find(|it| has(it)) {
                let cause = format!("with {flag} it only starts children, and has no inspector");
                return Err(refusal(cause, "trace those, as --all does"));
            }
            return Err(refusal(
                "it takes no debugger, as under --disable-sigusr1 or --permission",
                "restart it with --inspect, or launch it traced: ajaxtrace -- node …",
            ));
        }
    }
    Ok(Attachable { binary: binary.path, v8, agent: None })
}

fn blocked() -> anyhow::Error {
    let cause = format!("its event loop has been blocked for {} s", TIMEOUT.as_secs());
    temporary_refusal(cause, "try again when it is not in a long synchronous call")
}

/// Loads the agent, which then calls the socket at `lease`.
fn loading(lease: &str) -> Command {
    let (loader, bundle) =
        (bundle::expression("node/loader.js"), bundle::bundle(&["integrations/", "node/"]));
    Command::evaluate(&format!("{loader}(globalThis.require, {}, {})", json!(bundle), json!(lease)))
}

impl Attachable {
    fn inject(&self, process: &Process) -> Result<Lease> {
        let rendezvous = Rendezvous::new(process, false)?;
        let command = loading(&rendezvous.socket().to_string_lossy());
        let mut visit = self.v8.entrance.visit(process)?;
        let entered = wait_for(TIMEOUT, || {
            ensure!(!process.has_exited(), ExitedUntouched);
            Ok(visit.try_to_enter(process.pid.0, &command)?.then_some(()))
        });
        entered?.ok_or_else(blocked)?;
        rendezvous.accept(3 * TIMEOUT)?.ok_or_else(|| {
            refusal("its agent did not start", "launch it traced: ajaxtrace -- node …")
        })
    }
}

/// Returns the marker's script id, and what the agent said before that.
fn wait_for_pins(lease: &mut Lease) -> Result<(u32, VecDeque<Message>)> {
    let mut unread = VecDeque::new();
    let marker = wait_for(PINS_TIMEOUT, || {
        while let Some(message) = lease.receive()? {
            match message {
                Message::Pinned { marker_script, .. } => return Ok(Some(marker_script)),
                Message::Failed { cause, help } => return Err(agent::failure(cause, help)),
                Message::Skipped(skipped) => bail!(skipped.reason),
                _ => unread.push_back(message),
            }
        }
        ensure!(!lease.is_closed(), "it has exited");
        Ok(None)
    })?;
    Ok((marker.context("its agent did not finish pinning scripts")?, unread))
}

impl Candidate for Attachable {
    fn prepare(&mut self, process: &Process, options: &Capture) -> Result<()> {
        let start = control::Command::Start { settings: scripts::settings(options) };
        let workers = Workers::new(process, &self.v8.entrance, loading, start.clone())?;
        let mut lease = self.inject(process)?;
        lease.send(&start);
        let (marker_script, unread) = wait_for_pins(&mut lease)?;
        self.agent = Some(Agent { lease, workers, marker_script, unread });
        Ok(())
    }

    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let Setup { options, kernel, slot, .. } = setup;
        let Agent { lease, workers, marker_script, unread } =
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
            scripts: Scripts::new(&options.js_include, ""),
            probe_cost: Default::default(),
            has_includes: !options.js_include.is_empty(),
            wants_objects: options.objects,
            is_one_of_all: options.all,
            stopped: None,
        }))
    }
}
