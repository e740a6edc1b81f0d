//! Checks that a Node can take the agent, and gets it in.

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::json;
use tracer_common::protocol::control::Settings;
use tracer_decode::Agent;

use super::{
    Chosen,
    entry::Command,
    library::{Delivery, Library, Whereabouts},
    search::Search,
    symbols::{self, V8},
    threads::Threads,
};
use crate::{
    attach::{
        Candidate, Session, Setup,
        agent::{self, Profile},
        bundle, comes_to_catch,
        lease::{self, Lease},
        scripts::{self, Scripts},
    },
    binary::elf::Elf,
    clock,
    messages::{refusal, temporary_refusal},
    process::{Mapped, Process, wait_for},
    rewrite::choice::Choice,
    settings::Capture,
};

/// For the event loop to turn.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Some Nodes pad an abstract socket's name with NULs, so it is as long as one can be.
const NAME_LENGTH: usize = 107;

/// The process has ended with nothing of ours having run in it.
#[derive(Debug, thiserror::Error)]
#[error("it exited before it was seen in its event loop")]
pub struct ExitedUntouched;

pub struct Attachable {
    v8: V8,
    /// Once its main thread has an agent, which waits to be started.
    entered: Option<(Rendezvous, Lease, Library)>,
}

/// Where each thread's agent calls. It has no file, as it must outlast the attach.
pub struct Rendezvous {
    listener: UnixListener,
    name: String,
}

impl Rendezvous {
    fn new(process: &Process) -> Result<Self> {
        let name = format!("{:-<NAME_LENGTH$}", lease::random_name()?);
        let address = SocketAddr::from_abstract_name(&name)?;
        let listener = process.in_its_network(|| Ok(UnixListener::bind_addr(&address)?))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, name })
    }

    /// Anyone can connect, and all but the process are turned away.
    pub fn accept(&self, process: &Process) -> Option<UnixStream> {
        let mut sockets = self.listener.incoming().map_while(Result::ok);
        sockets.find(|socket| lease::is_connected_to(socket, process))
    }

    /// Loads an agent that calls here.
    fn loading(&self, library: &Whereabouts) -> Command {
        let loader = bundle::expression("node/loader.js");
        let bundle = bundle::bundle(&["integrations/", "node/"]);
        let arguments = json!([bundle, format!("\0{}", self.name), library]);
        Command::evaluate(&format!("{loader}(globalThis.require, ...{arguments})"))
    }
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
    let v8 = symbols::find(&Elf::open(&binary.path)?, binary.address)?;

    let variable = process.variable("NODE_OPTIONS").unwrap_or_default();
    let flags: Vec<String> =
        variable.split_whitespace().map(str::to_owned).chain(process.arguments()).collect();
    let has = |name: &str| flags.iter().any(|flag| flag.split('=').next() == Some(name));
    let forbidden = |flag: &str| {
        Err(refusal(format!("it was started with {flag}"), "restart it without that flag"))
    };
    let obstacles = ["--permission", "--experimental-permission", "--no-addons"];
    if let Some(flag) = obstacles.into_iter().find(|it| has(it)) {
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
    Ok(Attachable { v8, entered: None })
}

fn blocked() -> anyhow::Error {
    let cause = format!("its event loop has been blocked for {} s", TIMEOUT.as_secs());
    temporary_refusal(cause, "try again when it is not in a long synchronous call")
}

impl Candidate for Attachable {
    fn prepare(&mut self, process: &Process, _: &Capture) -> Result<()> {
        let (rendezvous, delivery) = (Rendezvous::new(process)?, Delivery::choose(process));
        let command = rendezvous.loading(&delivery.whereabouts).making(delivery.anonymous_file());
        let mut visit = self.v8.entrance.visit(process)?;
        let entered = wait_for(TIMEOUT, || {
            ensure!(!process.has_exited(), ExitedUntouched);
            Ok(visit.try_to_enter(process.pid.0, &command)?.then_some(()))
        });
        entered?.ok_or_else(blocked)?;
        let socket = wait_for(3 * TIMEOUT, || {
            ensure!(!process.has_exited(), "it has exited");
            Ok(rendezvous.accept(process))
        });
        let socket = socket?.ok_or_else(|| {
            refusal("its agent did not start", "launch it traced: ajaxtrace -- node …")
        })?;
        self.entered = Some((rendezvous, Lease::new(socket)?, delivery.taken(process)?));
        Ok(())
    }

    fn attach(self: Box<Self>, process: &Process, setup: Setup) -> Result<Box<dyn Session>> {
        let (rendezvous, lease, library) = self.entered.context("it has no agent")?;
        let (options, V8 { symbols, entrance }) = (setup.options, self.v8);
        let probes = library.probe(process, setup.kernel, setup.slot)?;
        let settings = Settings {
            symbols,
            may_pause: !options.all,
            // A syscall is placed among calls by its time, which takes the kernel's very clock.
            cycle_counter: !options.watches_threads() && clock::trusts_cycle_counter(),
            objects: false,
            ..scripts::settings(options)
        };
        let selection = Box::new(Chosen {
            process: process.try_clone()?,
            scripts: Scripts::new(&options.js_include.globs, ""),
            has_includes: !options.js_include.globs.is_empty(),
            wants_objects: options.objects,
            is_one_of_all: options.all,
            has_handed_back: false,
        });
        let search =
            Search::start(process.try_clone()?, entrance, rendezvous.loading(&library.whereabouts));
        let choice = Choice::new(&settings);
        let threads =
            Threads::new(process.try_clone()?, (rendezvous, lease), search, choice, probes);
        let (agent, probes) = (Agent::Node, "v8-stubs");
        let profile = Profile { agent, probes, settings, selection, rewriter: None, then: None };
        Ok(agent::session(threads, profile, process, &setup))
    }
}
