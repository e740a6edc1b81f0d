//! Puts samples, native calls and the scheduler's switches beneath one target's traced calls.
//!
//! Each comes with its thread's position, as a syscall does, and joins that thread's events.

mod calibration;
mod natives;
mod patterns;
mod sites;

use anyhow::Result;
use natives::Natives;
pub use patterns::check_all;
use tracer_common::{
    observe::{NativeHit, Sampled, Switch, scope},
    ring::{Header, kind},
};
use tracer_core::model::{
    SkipCode, Skipped,
    event::{Action, Event, Pid, Record, Role},
    time::Nanos,
};
use tracer_decode::{Decoded, Emitter, sample::Snapshot};

use crate::{
    attach::{Runtime, Session},
    kernel::{Kernel, Slot},
    process::Process,
    sample::{self, Binaries, Sampler},
    settings::Capture,
};

pub struct Observer {
    slot: Slot,
    /// The target, and whose samples are wanted.
    own: (Pid, u16),
    sampler: Option<Sampler>,
    binaries: Binaries,
    natives: Option<Natives>,
    watches_cpu: bool,
    /// Said once the target is live.
    skipped: Vec<Skipped>,
    /// Of the sampled processes, as of the start of this round.
    exited: Vec<Pid>,
}

impl Observer {
    pub fn attach(
        process: &Process,
        runtime: Runtime,
        options: &Capture,
        kernel: &mut Kernel,
        slot: Slot,
    ) -> Result<Self> {
        let is_browser = runtime.role() == Role::Browser;
        let mut observer = Self {
            slot,
            own: (process.pid, scope::ITSELF | if is_browser { scope::DESCENDANTS } else { 0 }),
            sampler: options.sample.map(Sampler::new),
            binaries: Binaries::default(),
            natives: None,
            watches_cpu: options.cpu && runtime != Runtime::Chromium,
            skipped: Vec::new(),
            exited: Vec::new(),
        };
        observer.sampler.iter_mut().for_each(|it| it.prepare(process.pid, &mut observer.binaries));
        if runtime == Runtime::Chromium && options.observations().is_any() {
            let name = "Chromium's native calls and time on a CPU, and the calls of its samples";
            observer.skipped.push(Skipped::new(
                SkipCode::Unsupported,
                name,
                "a page cannot show the kernel where it is",
            ));
        } else if !options.native.is_empty() {
            let plan = patterns::plan(&options.native, process, kernel, &mut observer.skipped);
            observer.natives = Some(Natives::attach(plan, process.pid, kernel, slot)?);
        }
        Ok(observer)
    }

    /// The target has gone live.
    pub fn begin(&mut self, kernel: &mut Kernel, out: &mut Emitter) -> Result<()> {
        self.skipped.drain(..).for_each(|skipped| out.add_skipped(skipped));
        out.records.extend(self.watches_cpu.then(|| Record::WatchesCpu { process: out.process() }));
        let request = Sampled { target: self.slot.0, scope: self.own.1, function_shared: 0 };
        self.sampler.as_mut().map_or(Ok(()), |sampler| {
            kernel.sample(self.own.0, request).map(|()| sampler.update(kernel, self.slot, self.own))
        })
    }

    /// Before the ring is read, while the target is live.
    pub fn before_round(&mut self, session: &dyn Session, kernel: &mut Kernel, out: &mut Emitter) {
        if let Some(natives) = &mut self.natives {
            natives.follow(&session.other_processes(), kernel, self.slot, out);
        }
        if let Some(sampler) = &mut self.sampler {
            sampler.update(kernel, self.slot, self.own);
            self.exited = sampler.exited();
        }
    }

    /// The ring has run empty.
    pub fn forget_exited(&mut self, kernel: &mut Kernel) -> Result<()> {
        let Some(sampler) = &mut self.sampler else { return Ok(()) };
        self.exited
            .drain(..)
            .filter(|&pid| pid != self.own.0)
            .try_for_each(|pid| sampler.forget(pid, kernel))
    }

    pub fn stop(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.natives.iter_mut().for_each(Natives::detach);
        self.sampler.as_ref().map_or(Ok(()), |_| kernel.stop_sampling(self.own.0))
    }

    /// There will be no more records.
    pub fn end(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.binaries = Binaries::default();
        self.sampler.take().map_or(Ok(()), |mut sampler| sampler.forget_all(kernel))
    }

    pub fn takes(header: &Header) -> bool {
        matches!(header.kind, kind::SAMPLE | kind::NATIVE | kind::SWITCH)
    }

    pub fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        force: bool,
        session: &mut dyn Session,
        out: &mut Emitter,
    ) -> Decoded {
        let time = out.time(header.time);
        match (header.kind, &mut self.sampler, &mut self.natives) {
            (kind::SAMPLE, Some(sampler), _) => {
                let Some(snapshot) = Snapshot::parse(payload, header.time) else {
                    return Decoded::Yes;
                };
                let position = &snapshot.head.position;
                if position.track == 0 {
                    sample::emit_loose(
                        sampler.walk(&snapshot, &mut self.binaries, out),
                        &snapshot,
                        out,
                    );
                    return Decoded::Yes;
                }
                let Some(muted_callers) = session.muted_callers(position, force, out) else {
                    return Decoded::NotYet;
                };
                let mut sample = Box::new(sampler.walk(&snapshot, &mut self.binaries, out));
                sample.muted_callers = muted_callers;
                session.place(position.track, Event { time, action: Action::Sample(sample) }, out);
            }
            (kind::NATIVE, _, Some(natives)) => {
                let Ok(hit) = bytemuck::try_pod_read_unaligned::<NativeHit>(payload) else {
                    return Decoded::Yes;
                };
                let Some(muted_callers) = session.muted_callers(&hit.position, force, out) else {
                    return Decoded::NotYet;
                };
                for action in natives.hit(&hit, time, muted_callers, out) {
                    session.place(hit.position.track, Event { time, action }, out);
                }
            }
            (kind::SWITCH, ..) => {
                let Ok(Switch { track, ready_since }) = bytemuck::try_pod_read_unaligned(payload)
                else {
                    return Decoded::Yes;
                };
                let action = match ready_since {
                    0 => Action::SwitchedOut,
                    _ => Action::SwitchedIn(Nanos(header.time) - Nanos(ready_since)),
                };
                session.place(track as u32, Event { time, action }, out);
            }
            _ => {}
        }
        Decoded::Yes
    }

    /// Records were lost, and any native call may have ended among them.
    pub fn gap(&mut self, session: &mut dyn Session, out: &mut Emitter) {
        for (track, event) in self.natives.iter_mut().flat_map(Natives::abandon) {
            session.place(track, event, out);
        }
    }
}
