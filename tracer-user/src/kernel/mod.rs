//! Loads the eBPF programs, and gives access to their maps.

mod btf;
pub mod elf;
pub mod requirements;
pub mod syscalls;
mod uprobe;
pub mod usdt;

use anyhow::{Context, Result};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, MapData, RingBuf},
    programs::{RawTracePoint, raw_trace_point::RawTracePointLink},
};
use aya_log::EbpfLogger;
use tracer_common::{
    ring::{Header, Target},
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
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    tracepoints: Vec<RawTracePointLink>,
}

/// `CLOCK_MONOTONIC`, which stamps the ring's records.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The kernel keeps time by the counter only if it is steady, and the same on every CPU.
pub fn trusts_cycle_counter() -> bool {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    std::fs::read_to_string(source).is_ok_and(|name| name.trim() == "tsc")
}

impl Kernel {
    pub fn load(ring_size: u32, watch_syscalls: bool) -> Result<Self> {
        let layout = Plain(if watch_syscalls {
            btf::kernel_layout()?
        } else {
            bytemuck::Zeroable::zeroed()
        });
        let (watch, is_verbose) = (u8::from(watch_syscalls), log::log_enabled!(log::Level::Debug));
        let log_level = if is_verbose { u8::MAX } else { 0 };
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global("KERNEL", &layout, true)
            .override_global("WATCH_SYSCALLS", &watch, true)
            .override_global(aya_log::LEVEL, &log_level, true)
            .map_max_entries("EVENTS", ring_size)
            .map_max_entries("THREADS", if watch_syscalls { MAX_THREADS } else { 1 })
            .load(OBJECT)
            .context("cannot load the eBPF programs")?;
        // Before any map is taken out, as the programs refer to them all.
        let multi = uprobe::Multi::load(&ebpf, OBJECT)?;
        if multi.is_none() {
            uprobe::load_single(&mut ebpf)?;
        }
        let tracepoints = if watch_syscalls { attach_tracepoints(&mut ebpf)? } else { Vec::new() };
        let logger = is_verbose.then(|| EbpfLogger::init(&mut ebpf)).transpose()?;
        let ring = ebpf.take_map("EVENTS").context("no ring")?.try_into()?;
        Ok(Self { ebpf, multi, ring, logger, tracepoints })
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

    pub fn detach_tracepoints(&mut self) {
        self.tracepoints.clear();
    }

    /// Stops watching a target's threads, whose ids may be reused. Returns those in a syscall.
    pub fn forget_threads(&mut self, slot: Slot) -> Result<Vec<Thread>> {
        let threads = self.ebpf.map_mut("THREADS").context("no threads")?;
        let mut threads = HashMap::<_, u64, Plain<Thread>>::try_from(threads)?;
        let own: Vec<_> = threads
            .iter()
            .flatten()
            .filter(|(_, thread)| thread.0.header.target == slot.0)
            .collect();
        for (id, _) in &own {
            // It may have exited since.
            let _ = threads.remove(id);
        }
        Ok(own
            .into_iter()
            .map(|(_, thread)| thread.0)
            .filter(|thread| thread.syscall.start != 0)
            .collect())
    }
}

fn attach_tracepoints(ebpf: &mut Ebpf) -> Result<Vec<RawTracePointLink>> {
    let mut subjects = Array::try_from(ebpf.map_mut("SUBJECTS").context("no subjects")?)?;
    for (number, subject) in syscalls::subjects() {
        subjects.set(number, subject, 0)?;
    }
    let attach = |name: &str| {
        let program: &mut RawTracePoint =
            ebpf.program_mut(name).context("no such program")?.try_into()?;
        program.load().with_context(|| format!("the kernel refused the {name} program"))?;
        let link = program.attach(name).with_context(|| format!("cannot attach to {name}"))?;
        Ok(program.take_link(link)?)
    };
    ["sys_exit", "sys_enter"].into_iter().map(attach).collect()
}
