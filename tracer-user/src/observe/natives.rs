//! Pairs the entries and exits of native functions, by their stack pointers.

use std::{collections::BTreeMap, fs::File, os::fd::AsRawFd, path::PathBuf};

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::observe::NativeHit;
use tracer_core::model::{
    SkipCode,
    event::{Action, End, Event, FunctionId, Native, Pid, ProbeCost},
    time::Time,
};
use tracer_decode::Emitter;

use super::{
    calibration::{self, Costs},
    patterns::{Meaning, Plan},
};
use crate::kernel::{Kernel, Probes, Site, Slot};

struct Running {
    site: usize,
    stack_pointer: u64,
    return_address: u64,
}

#[derive(Default)]
struct Track {
    calls: Vec<Running>,
    last_hit: Time,
}

pub struct Natives {
    /// By their numbers, which the probes' cookies carry. A function is defined at its first call.
    meanings: Vec<(Meaning, Option<FunctionId>)>,
    /// Each with its sites, and the number of the first.
    files: Vec<(File, Vec<Site>, usize)>,
    probes: BTreeMap<Pid, Vec<Probes>>,
    own: Pid,
    costs: Costs,
    tracks: FxHashMap<u32, Track>,
}

impl Natives {
    pub fn attach(plan: Plan, pid: Pid, kernel: &mut Kernel, slot: Slot) -> Result<Self> {
        let (mut meanings, mut files) = (Vec::new(), Vec::new());
        for (path, places) in plan {
            let site = |(&offset, meaning): (&u64, &Meaning)| Site {
                program: if meaning.is_longjmp { "native_longjmp" } else { "native_site" },
                offset,
            };
            files.push((File::open(path)?, places.iter().map(site).collect(), meanings.len()));
            meanings.extend(places.into_values().map(|meaning| (meaning, None)));
        }
        let (costs, tracks) = (calibration::measure(kernel, slot)?, FxHashMap::default());
        let mut natives =
            Self { meanings, files, probes: BTreeMap::new(), own: pid, costs, tracks };
        natives.probes.insert(pid, natives.probe(pid, kernel, slot)?);
        Ok(natives)
    }

    fn probe(&self, pid: Pid, kernel: &mut Kernel, slot: Slot) -> Result<Vec<Probes>> {
        let attach = |(file, sites, first): &(File, Vec<Site>, usize)| {
            let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
            kernel.attach_numbered(&path, sites, pid, slot, Some(*first))
        };
        self.files.iter().map(attach).collect()
    }

    /// A browser's pages run in other processes, which come and go, and have the same libraries.
    pub fn follow(&mut self, others: &[Pid], kernel: &mut Kernel, slot: Slot, out: &mut Emitter) {
        self.probes.retain(|pid, _| *pid == self.own || others.contains(pid));
        for &pid in others {
            if !self.probes.contains_key(&pid) {
                let probes = self.probe(pid, kernel, slot).unwrap_or_else(|error| {
                    out.skip(
                        SkipCode::NotAttached,
                        format!("the native calls of pid {pid}"),
                        format!("{error:#}"),
                    );
                    Vec::new()
                });
                self.probes.insert(pid, probes);
            }
        }
    }

    pub fn detach(&mut self) {
        self.probes.clear();
    }

    pub fn hit(
        &mut self,
        hit: &NativeHit,
        time: Time,
        muted_callers: Vec<FunctionId>,
        out: &mut Emitter,
    ) -> Vec<Action> {
        let (site, mut actions) = (hit.site as usize, Vec::new());
        let Some((meaning, id)) = self.meanings.get_mut(site) else { return actions };
        let NativeHit { stack_pointer, return_address, .. } = *hit;
        let Track { calls, last_hit } = self.tracks.entry(hit.position.track).or_default();
        *last_hit = time;

        // A call that ends by jumping to another shares its place on the stack with that one.
        let mut level = calls.iter().rev().filter(|call| call.stack_pointer == stack_pointer);
        let is_replaced = meaning.unwinds
            || level.any(|call| call.return_address != return_address || call.site == site);
        let is_gone = |call: &mut Running| {
            call.stack_pointer < stack_pointer
                || (call.stack_pointer == stack_pointer && is_replaced)
        };
        while calls.pop_if(is_gone).is_some() {
            actions.push(Action::NativeExit(if meaning.unwinds { End::Throw } else { End::Lost }));
        }
        if let Some((function, is_cheap)) = &meaning.enters {
            // A step comes after its hit's time: the entry's within the call, and the `ret`'s after it.
            let Costs { emulated, stepped } = self.costs;
            let cost = ProbeCost {
                within: if *is_cheap { emulated } else { stepped },
                in_caller: stepped,
            };
            let function = *id.get_or_insert_with(|| out.define(function.clone()));
            actions.push(Action::NativeEnter(Box::new(Native { function, cost, muted_callers })));
            calls.push(Running { site, stack_pointer, return_address });
        }
        let mut innermost = None;
        while let Some(call) =
            calls.pop_if(|call| meaning.exits && call.stack_pointer == stack_pointer)
        {
            innermost.get_or_insert(call.site);
            actions.push(Action::NativeExit(End::Return));
        }
        if calls.is_empty() {
            self.tracks.remove(&hit.position.track);
        }
        let jumper = innermost.filter(|_| std::mem::take(&mut self.meanings[site].0.jumps_away));
        if let Some((function, _)) = jumper.and_then(|site| self.meanings[site].0.enters.as_ref()) {
            let reason = "it ends by jumping through the PLT or a pointer, and what follows counts as its caller's";
            out.skip(
                SkipCode::Unsupported,
                format!("the end of the native function {}", function.name),
                reason,
            );
        }
        actions
    }

    /// Ends every running call where its track was last heard of.
    pub fn abandon(&mut self) -> Vec<(u32, Event)> {
        let exits = self.tracks.drain().flat_map(|(track, Track { calls, last_hit })| {
            vec![
                (track, Event { time: last_hit, action: Action::NativeExit(End::Lost) });
                calls.len()
            ]
        });
        exits.collect()
    }
}
