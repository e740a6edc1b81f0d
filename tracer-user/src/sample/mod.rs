//! Walks and names the stacks that the kernel's timer copies. A target's memory is only read.

mod maps;
mod space;

use anyhow::Result;
use rustc_hash::FxHashMap;
use space::Space;
use tracer_common::observe::{IN_USER_CODE, Sampled, scope};
use tracer_core::model::{
    event::{Action, Event, FunctionId, Pid, Sample, ThreadId},
    function::{Function, Kind},
    samples::NOT_WALKED,
    time::Nanos,
};
use tracer_decode::{
    Emitter,
    sample::{Namer, Snapshot},
};

pub use self::maps::Binaries;
use crate::{
    kernel::{Kernel, Slot},
    process::Process,
};

/// Carries the samples that fell in no traced call.
const NO_CALLS: ThreadId = ThreadId(u32::MAX);
/// With these a JVM records where inlined methods lie, and not only at its safepoints.
pub const PRECISE_JAVA: [&str; 2] = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];

/// For the processes whose samples go to one [`Emitter`].
pub struct Sampler {
    period: Nanos,
    /// By pid. `None` for a process that had gone before it could be looked at.
    spaces: FxHashMap<u32, Option<Space>>,
    known: FxHashMap<Function, FunctionId>,
}

impl Sampler {
    pub fn new(hertz: u32) -> Self {
        Self {
            period: crate::settings::period(hertz),
            spaces: FxHashMap::default(),
            known: FxHashMap::default(),
        }
    }

    /// Reads a process's libraries now, so that its first samples hold nothing up.
    pub fn prepare(&mut self, pid: Pid, binaries: &mut Binaries) {
        self.spaces.insert(pid.0, Process::open(pid).and_then(|it| Space::new(it, binaries)).ok());
    }

    pub fn process(&self, pid: Pid) -> Option<&Process> {
        Some(&self.spaces.get(&pid.0)?.as_ref()?.process)
    }

    /// Whether the process runs another program than it did when this was taken.
    pub fn is_outdated(&self, snapshot: &Snapshot) -> bool {
        let space = self.spaces.get(&snapshot.head.pid).and_then(Option::as_ref);
        space.is_some_and(|space| space.image != snapshot.head.image)
    }

    pub fn walk(
        &mut self,
        snapshot: &Snapshot,
        binaries: &mut Binaries,
        out: &mut Emitter,
    ) -> Sample {
        let head = &snapshot.head;
        if !self.spaces.contains_key(&head.pid) || self.is_outdated(snapshot) {
            self.prepare(Pid(head.pid), binaries);
        }
        let mut namer = Namer { known: &mut self.known, out };
        let mut stack = Vec::new();
        match head.syscall {
            IN_USER_CODE => {}
            number @ 0..1024 => {
                stack.push(namer.plain(Kind::Syscall, &tracer_decode::syscall::name(number as u32)))
            }
            _ => stack.push(namer.plain(Kind::Syscall, "(kernel)")),
        }
        let space = self.spaces.get_mut(&head.pid).and_then(Option::as_mut);
        match space.filter(|space| space.image == head.image) {
            Some(space) => space.walk(snapshot, binaries, &mut namer, &mut stack),
            None => stack.push(namer.plain(Kind::Lib, NOT_WALKED)),
        }
        stack.reverse();
        Sample { stack, period: self.period, muted_callers: Vec::new() }
    }

    /// Tells the kernel of each V8 that has been found. `own` is the process that it knows already.
    pub fn update(&mut self, kernel: &mut Kernel, slot: Slot, own: (Pid, u16)) {
        for (&pid, space) in &mut self.spaces {
            if let Some(function_shared) = space.as_mut().and_then(Space::take_v8_news) {
                let scope = if pid == own.0.0 { own.1 } else { scope::ITSELF };
                // With a full table its functions are read later, and may have moved.
                let _ = kernel.sample(Pid(pid), Sampled { target: slot.0, scope, function_shared });
            }
        }
    }

    /// The processes that have exited. Their last samples may still be in the ring.
    pub fn exited(&self) -> Vec<Pid> {
        let is_gone =
            |space: &Option<Space>| space.as_ref().is_none_or(|it| it.process.has_exited());
        self.spaces.iter().filter(|(_, space)| is_gone(space)).map(|(&pid, _)| Pid(pid)).collect()
    }

    /// Its pid may be used again.
    pub fn forget(&mut self, pid: Pid, kernel: &mut Kernel) -> Result<()> {
        self.spaces.remove(&pid.0);
        kernel.stop_sampling(pid)
    }

    pub fn forget_all(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.spaces.drain().try_for_each(|(pid, _)| kernel.stop_sampling(Pid(pid)))
    }
}

/// For a sample that belongs to no call.
pub fn emit_loose(sample: Sample, snapshot: &Snapshot, out: &mut Emitter) {
    let event = Event { time: out.time(snapshot.time), action: Action::Sample(Box::new(sample)) };
    out.run(NO_CALLS, snapshot.head.tid, vec![event]);
}
