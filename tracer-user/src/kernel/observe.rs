//! The programs that see beneath calls: the sampler's timer, and the scheduler's tracepoints.

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    maps::HashMap,
    programs::{
        PerfEvent,
        perf_event::{PerfEventConfig, PerfEventLink, PerfEventScope, SamplePolicy, SoftwareEvent},
    },
};
use tracer_common::observe::Sampled;
use tracer_core::model::{event::Pid, time::Nanos};

use super::{Kernel, Plain};

/// Which of them to load.
#[derive(Clone, Copy, Default)]
pub struct Observations {
    pub sample_period: Option<Nanos>,
    pub natives: bool,
    pub cpu: bool,
    /// No call will be traced, so no uprobe's program is needed.
    pub only_samples: bool,
}

impl Observations {
    pub fn is_any(self) -> bool {
        self.sample_period.is_some() || self.natives || self.cpu
    }

    pub(super) fn needs_uprobe(self, program: &str) -> bool {
        self.natives || !program.starts_with("native_")
    }

    pub(super) fn tracepoints(self) -> impl Iterator<Item = &'static str> {
        let exits = (self.is_any() && !self.only_samples).then_some("sched_process_exit");
        exits
            .into_iter()
            .chain(["sched_wakeup", "sched_switch"].into_iter().filter(move |_| self.cpu))
    }

    /// A timer for each CPU sees later threads and processes too, and adds nothing to a switch.
    pub(super) fn start_timers(self, ebpf: &mut Ebpf) -> Result<Vec<PerfEventLink>> {
        let Some(period) = self.sample_period else { return Ok(Vec::new()) };
        let program: &mut PerfEvent =
            ebpf.program_mut("sample").context("no such program")?.try_into()?;
        program.load().context("the kernel refused the sample program")?;
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let start = |cpu| {
            let clock = PerfEventConfig::Software(SoftwareEvent::CpuClock);
            let scope = PerfEventScope::AllProcessesOneCpu { cpu };
            let link = program.attach(clock, scope, SamplePolicy::Period(period.0), false);
            Ok(program.take_link(link.context("cannot start the sampling timer")?)?)
        };
        cpus.into_iter().map(start).collect()
    }
}

impl Kernel {
    fn sampled(&mut self) -> Result<HashMap<&mut aya::maps::MapData, u32, Plain<Sampled>>> {
        Ok(self.ebpf.map_mut("SAMPLED").context("no such map")?.try_into()?)
    }

    pub fn sample(&mut self, pid: Pid, request: Sampled) -> Result<()> {
        Ok(self.sampled()?.insert(pid.0, Plain(request), 0)?)
    }

    pub fn stop_sampling(&mut self, pid: Pid) -> Result<()> {
        // One that was sampled as a descendant has no entry.
        let _ = self.sampled()?.remove(&pid.0);
        Ok(())
    }
}
