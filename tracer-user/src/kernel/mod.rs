//! Loads the eBPF programs, and gives access to their maps.

mod btf;
mod misses;
mod observe;
pub mod requirements;
#[cfg(test)]
mod stack_depth;
mod uprobe;
pub mod usdt;

use std::os::unix::fs::MetadataExt;

use crate::arch::syscalls;
use anyhow::{Context, Result};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, LpmTrie, MapData, RingBuf, lpm_trie::Key},
    programs::{RawTracePoint, perf_event::PerfEventLink, raw_trace_point::RawTracePointLink},
};
use aya_log::EbpfLogger;
pub use observe::Observations;
use tracer_common::{
    hotspot::{MAX_RULES, Name},
    observe::MAX_SAMPLED,
    ring::{Exec, Header, Target},
    syscall::{MAX_THREADS, Thread},
};
pub use uprobe::{Probes, Site};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../tracer-ebpf/prebuilt/tracer.bpf.o");

/// Lets a plain record be a map's value or a global.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Plain<T>(T);

// SAFETY: bytemuck's `Pod` promises all that aya's asks for.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// A target's index in the kernel's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot(pub u16);

pub struct Kernel {
    ebpf: Ebpf,
    multi: Option<uprobe::Multi>,
    ring: RingBuf<MapData>,
    execs: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    tracepoints: Vec<RawTracePointLink>,
    timers: Vec<PerfEventLink>,
    misses: misses::Misses,
}

impl Kernel {
    pub fn load(
        ring_size: u32,
        watch_syscalls: bool,
        watch_execs: bool,
        observations: Observations,
    ) -> Result<Self> {
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino() as u32);
        let (layout, task) = match watch_syscalls || watch_execs || observations.is_any() {
            true => btf::kernel_layout()?,
            false => (bytemuck::Zeroable::zeroed(), bytemuck::Zeroable::zeroed()),
        };
        let (layout, task) = (Plain(layout), Plain(task));
        let watch_threads = watch_syscalls || (observations.is_any() && !observations.only_samples);
        let (watch, is_verbose) = (u8::from(watch_threads), log::log_enabled!(log::Level::Debug));
        let log_level = if is_verbose { u8::MAX } else { 0 };
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global("KERNEL", &layout, true)
            .override_global("TASK", &task, true)
            .override_global("PID_NAMESPACE", &namespace, true)
            .override_global("WATCH_SYSCALLS", &watch, true)
            .override_global(aya_log::LEVEL, &log_level, true)
            .map_max_entries("EVENTS", ring_size)
            .map_max_entries("THREADS", if watch_threads { MAX_THREADS } else { 1 })
            .map_max_entries("SAMPLED", observations.sample_period.map_or(1, |_| MAX_SAMPLED))
            .load(OBJECT)
            .context("cannot load the eBPF programs")?;
        // Before any map is taken out, as the programs refer to them all.
        let multi = if observations.only_samples {
            None
        } else {
            uprobe::Multi::load(&ebpf, OBJECT, observations)?
        };
        if multi.is_none() && !observations.only_samples {
            uprobe::load_single(&mut ebpf, observations)?;
        }
        let mut tracepoints =
            if watch_syscalls { attach_to_syscalls(&mut ebpf)? } else { Vec::new() };
        if watch_execs {
            tracepoints.push(attach_tracepoint(&mut ebpf, "sched_process_exec")?);
        }
        for name in observations.tracepoints() {
            tracepoints.push(attach_tracepoint(&mut ebpf, name)?);
        }
        if observations.cpu {
            // Older kernels lack it. It only makes up for events that went unreported.
            tracepoints.extend(attach_tracepoint(&mut ebpf, "sched_exit_tp").ok());
        }
        let timers = observations.start_timers(&mut ebpf)?;
        let logger = is_verbose.then(|| EbpfLogger::init(&mut ebpf)).transpose()?;
        let ring = ebpf.take_map("EVENTS").context("no ring")?.try_into()?;
        let execs = ebpf.take_map("EXECS").context("no ring")?.try_into()?;
        Ok(Self {
            ebpf,
            multi,
            ring,
            execs,
            logger,
            tracepoints,
            timers,
            misses: Default::default(),
        })
    }

    pub fn has_multi_links(&self) -> bool {
        self.multi.is_some()
    }

    pub fn target(&self, slot: Slot) -> Result<Target> {
        let targets =
            Array::<_, Plain<Target>>::try_from(self.ebpf.map("TARGETS").context("no targets")?)?;
        Ok(targets.get(&slot.0.into(), 0)?.0)
    }

    /// Only before the target's probes are attached, as they write to it too.
    pub fn set_target(&mut self, slot: Slot, target: Target) -> Result<()> {
        let mut targets = Array::try_from(self.ebpf.map_mut("TARGETS").context("no targets")?)?;
        Ok(targets.set(slot.0.into(), Plain(target), 0)?)
    }

    /// Passes records to `take`, up to about `budget` bytes. Returns whether the ring ran empty.
    pub fn drain(&mut self, mut budget: usize, mut take: impl FnMut(Header, &[u8])) -> bool {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        while budget > 0 {
            let Some(record) = self.ring.next() else { return true };
            budget = budget.saturating_sub(record.len());
            let Some((header, rest)) = record.split_at_checked(size_of::<Header>()) else {
                continue;
            };
            let header: Header = bytemuck::pod_read_unaligned(header);
            take(header, rest.get(..header.length as usize).unwrap_or(rest));
        }
        false
    }

    pub fn next_exec(&mut self) -> Option<Exec> {
        bytemuck::try_pod_read_unaligned(&self.execs.next()?).ok()
    }

    /// Replaces a JVM's rules for HotSpot's probes. Each is for the names that start with some bytes.
    pub fn set_rules(&mut self, slot: Slot, rules: &[(Vec<u8>, u8)]) -> Result<()> {
        let mut trie = LpmTrie::<_, Plain<Name>, u8>::try_from(
            self.ebpf.map_mut("RULES").context("no rules")?,
        )?;
        let target = slot.0.to_le_bytes();
        let old: Vec<_> =
            trie.keys().flatten().filter(|key| key.data().0.target == target).collect();
        old.iter().try_for_each(|key| trie.remove(key))?;
        for (prefix, rule) in rules {
            let mut name = [&target[..], prefix].concat();
            let bits = 8 * name.len() as u32;
            name.resize(size_of::<Name>(), 0);
            trie.insert(&Key::new(bits, Plain(bytemuck::pod_read_unaligned(&name))), rule, 0)
                .with_context(|| format!("the kernel holds at most {MAX_RULES} patterns"))?;
        }
        Ok(())
    }

    pub fn detach_tracepoints(&mut self) {
        self.tracepoints.clear();
        self.timers.clear();
    }

    /// Stops watching a target's threads, whose ids may be reused. Returns those in a syscall.
    pub fn forget_threads(&mut self, slot: Slot) -> Result<Vec<Thread>> {
        let map = self.ebpf.map_mut("THREADS").context("no threads")?;
        let mut threads = HashMap::<_, u64, Plain<Thread>>::try_from(map)?;
        let own: Vec<_> =
            threads.iter().flatten().filter(|(_, it)| it.0.header.target == slot.0).collect();
        for (id, _) in &own {
            // It may have exited since.
            let _ = threads.remove(id);
        }
        Ok(own.into_iter().map(|(_, it)| it.0).filter(|it| it.syscall.start != 0).collect())
    }
}

fn attach_to_syscalls(ebpf: &mut Ebpf) -> Result<Vec<RawTracePointLink>> {
    let mut subjects = Array::try_from(ebpf.map_mut("SUBJECTS").context("no subjects")?)?;
    for (number, subject) in syscalls::subjects() {
        subjects.set(number, subject, 0)?;
    }
    ["sys_exit", "sys_enter"].into_iter().map(|name| attach_tracepoint(ebpf, name)).collect()
}

/// The program is named for its tracepoint.
fn attach_tracepoint(ebpf: &mut Ebpf, name: &str) -> Result<RawTracePointLink> {
    let program: &mut RawTracePoint =
        ebpf.program_mut(name).context("no such program")?.try_into()?;
    program.load().map_err(|error| {
        // The verifier's log can be megabytes long, and ends with its reason.
        let error = error.to_string();
        let end = &error[error.floor_char_boundary(error.len().saturating_sub(300))..];
        anyhow::anyhow!("the kernel refused the {name} program: {end}")
    })?;
    let link = program.attach(name).with_context(|| format!("cannot attach to {name}"))?;
    Ok(program.take_link(link)?)
}
