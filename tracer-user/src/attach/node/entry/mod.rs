//! Has a thread of a Node evaluate an expression, between two events of its own event loop.
//!
//! SIGUSR1 would do that through the inspector's port, but it interrupts any code, aborts a Node
//! that is exiting, prints on stderr, and opens the port in a cluster's workers too. So the thread
//! is held with ptrace, looked at, and only then sent through a session that needs no port.

mod hold;
mod stack;
mod stub;
mod suspension;

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tracer_decode::memory::Memory;

use crate::{binary::elf::Symbol, process::Process};
use hold::Activity;
use stack::Unwinder;

const EVENT_LOOP: &str = "_ZN4node21SpinEventLoopInternalEPNS_11EnvironmentE";
/// Node 18 has only this, which later calls the other.
const OLD_EVENT_LOOP: &str = "_ZN4node13SpinEventLoopEPNS_11EnvironmentE";
const WORKER: &str = "_ZN4node6worker6Worker3RunEv";
const ENVIRONMENT: &str = "_ZTVN4node11EnvironmentE";
const CLIENT: &str = "_ZTVN4node9inspector19NodeInspectorClientE";
const CONNECT: &str = "_ZN4node9inspector5Agent7ConnectESt10unique_ptrINS0_24InspectorSessionDelegateESt14default_deleteIS3_EEb";
const WAKE: &str = "_ZN4node16RequestInterruptEPNS_11EnvironmentEPFvPvES2_";
/// It runs once, before any JavaScript, so its bytes are free to hold the stub.
const SPENT: &str = "_ZN4node7binding23RegisterBuiltinBindingsEv";

pub const SYMBOLS: [&str; 8] =
    [EVENT_LOOP, OLD_EVENT_LOOP, WORKER, ENVIRONMENT, CLIENT, CONNECT, WAKE, SPENT];

/// An object points this far into its class's table of virtual functions.
const TABLE_HEADER: u64 = 16;
/// More than a worker's whole stack, unless the program has asked for a larger one.
const MAX_STACK: u64 = 16 << 20;

/// Addresses in a process.
#[derive(Clone)]
pub struct Entrance {
    event_loop: Range<u64>,
    worker: Range<u64>,
    environment_class: u64,
    client_class: u64,
    connect: u64,
    wake: u64,
    stub: u64,
}

/// Its name, and its content.
pub type AnonymousFile = (&'static str, &'static [u8]);

/// A command of the inspector's protocol.
pub struct Command {
    text: String,
    anonymous_file: Option<AnonymousFile>,
}

impl Command {
    /// The expression can use `require`.
    pub fn evaluate(expression: &str) -> Self {
        let params =
            json!({ "expression": expression, "includeCommandLineAPI": true, "silent": true });
        let text = json!({ "id": 1, "method": "Runtime.evaluate", "params": params }).to_string();
        // Node and V8 disagree on the encoding of a command's bytes, but for ASCII.
        let mut ascii = String::with_capacity(text.len());
        for unit in text.encode_utf16() {
            match u8::try_from(unit).ok().filter(u8::is_ascii) {
                Some(byte) => ascii.push(byte.into()),
                None => ascii += &format!("\\u{unit:04x}"),
            }
        }
        Self { text: ascii, anonymous_file: None }
    }

    /// The thread first makes this file in memory, and leaves it open.
    pub fn making(self, anonymous_file: Option<AnonymousFile>) -> Self {
        Self { anonymous_file, ..self }
    }
}

impl Entrance {
    /// `bias` is what the process has added to the file's addresses.
    pub fn find(symbols: &[Symbol], bias: u64) -> Result<Self> {
        let extent = |name: &str| {
            let symbol = symbols.iter().find(|symbol| symbol.name == name);
            symbol
                .map(|it| it.address.wrapping_add(bias)..it.end.wrapping_add(bias))
                .with_context(|| format!("it has no {}", crate::binary::demangle(name)))
        };
        let spent = extent(SPENT)?;
        let room = spent.end.saturating_sub(spent.start);
        ensure!(room >= stub::image(0).len() as u64, "it has no room for the way in");
        Ok(Self {
            event_loop: extent(EVENT_LOOP).or_else(|_| extent(OLD_EVENT_LOOP))?,
            worker: extent(WORKER)?,
            environment_class: extent(ENVIRONMENT)?.start.wrapping_add(TABLE_HEADER),
            client_class: extent(CLIENT)?.start.wrapping_add(TABLE_HEADER),
            connect: extent(CONNECT)?.start,
            wake: extent(WAKE)?.start,
            stub: spent.start,
        })
    }

    /// For one or more tries at the threads of a process.
    pub fn visit<'a>(&'a self, process: &'a Process) -> Result<Visit<'a>> {
        let (memory, unwinder) = (process.memory()?, Unwinder::default());
        Ok(Visit { entrance: self, process, memory, unwinder })
    }
}

pub struct Visit<'a> {
    entrance: &'a Entrance,
    process: &'a Process,
    memory: Box<dyn Memory>,
    unwinder: Unwinder,
}

impl Visit<'_> {
    /// Returns whether the thread came to its event loop's poll, and so is running the command.
    /// If not, nothing in the process was changed.
    pub fn try_to_enter(&mut self, tid: u32, command: &Command) -> Result<bool> {
        let Self { entrance, process, memory, unwinder } = self;
        let memory = &**memory;
        if !matches!(hold::activity(process, tid), Activity::Running | Activity::Polling { .. }) {
            return Ok(false);
        }
        let entered = hold::after_poll(process, tid, |held| {
            let Some(frame) = unwinder.event_loop(process, memory, held, &entrance.event_loop)
            else {
                return Ok(false);
            };
            let environment = stack::environment(memory, held, &frame, entrance)?;
            stub::divert(process, memory, held, entrance, &environment, command)?;
            Ok(true)
        })?;
        Ok(entered == Some(true))
    }

    /// Whether a thread's stack shows that it runs a `Worker`. `None` if it may be about to.
    pub fn is_worker(&self, tid: u32) -> Option<bool> {
        let (top, is_running) = match hold::activity(self.process, tid) {
            Activity::Polling { stack } | Activity::Blocked { stack } => (stack, false),
            Activity::Running => (hold::stack_pointer(self.process, tid)?, true),
            Activity::Unknown => return None,
        };
        let end = self.process.mapping_at(top)?.end;
        let words = self.memory.words(top, ((end - top).min(MAX_STACK) / 8) as usize);
        let is_worker = words.iter().any(|word| self.entrance.worker.contains(word));
        (is_worker || !is_running).then_some(is_worker)
    }
}
