//! What tracing needs of the machine. Both `doctor` and a capture check these.

use std::path::Path;

use anyhow::Result;
use aya::{
    programs::ProgramType,
    sys::{BpfHelper, is_helper_supported},
};
use rustix::thread::{CapabilitySet, capabilities};

use crate::{
    messages::refusal,
    process::{Process, SWITCHING_USER},
};

/// The newest helpers that the programs call. Linux 5.15 has them, and so does RHEL 9's 5.14.
const HELPERS: [(ProgramType, BpfHelper, &str); 3] = [
    (ProgramType::KProbe, BpfHelper::BPF_FUNC_ringbuf_reserve, "ring buffers"),
    (ProgramType::KProbe, BpfHelper::BPF_FUNC_get_attach_cookie, "attach cookies"),
    (ProgramType::PerfEvent, BpfHelper::BPF_FUNC_task_pt_regs, "access to a task's registers"),
];

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// Those of the `needed` that we lack. Each of the first three was split off from `CAP_SYS_ADMIN`.
fn lacking(needed: CapabilitySet) -> Option<String> {
    let mut held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    if held.contains(CapabilitySet::SYS_ADMIN) {
        held |= CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE;
    }
    if held.contains(CapabilitySet::DAC_OVERRIDE) {
        held |= CapabilitySet::DAC_READ_SEARCH;
    }
    let names: Vec<String> =
        (needed - held).iter_names().map(|(name, _)| format!("CAP_{name}")).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn demand(needed: CapabilitySet, purpose: &str) -> Result<()> {
    let Some(missing) = lacking(needed) else { return Ok(()) };
    let help = match rustix::process::geteuid().is_root() {
        true => "give this container those capabilities, or run ajaxtrace on its host",
        false => "run ajaxtrace with sudo, or give it those capabilities",
    };
    Err(refusal(format!("{purpose}, and ajaxtrace lacks {missing}"), help))
}

/// Probes take the first two, and finding the files that a target has mapped the others.
pub fn privileges() -> Result<String> {
    let needed = CapabilitySet::BPF
        | CapabilitySet::PERFMON
        | CapabilitySet::SYS_PTRACE
        | CapabilitySet::CHECKPOINT_RESTORE;
    demand(needed, "tracing needs root privileges").map(|()| "enough to trace".into())
}

pub fn single_links() -> Result<()> {
    demand(CapabilitySet::SYS_ADMIN, "uprobes need more privileges before Linux 6.10")
}

/// What this target takes beyond [`privileges`].
pub fn access(process: &Process) -> Result<()> {
    if !process.is_ours() && !process.has_exited() {
        demand(
            SWITCHING_USER | CapabilitySet::KILL | CapabilitySet::DAC_READ_SEARCH,
            "it belongs to another user",
        )?;
    }
    if !process.shares_our_root() && !process.has_exited() {
        demand(CapabilitySet::SYS_CHROOT, "it has a file system of its own")?;
    }
    Ok(())
}

/// Distributions backport, so the number says little. A kernel that will not answer is given the
/// benefit of the doubt: whatever is wrong then shows as the programs are loaded.
pub fn kernel_version() -> Result<String> {
    let version = procfs::KernelVersion::current()?;
    let name = format!("Linux {}.{}", version.major, version.minor);
    let is_lacking = |kind, helper| matches!(is_helper_supported(kind, helper), Ok(false));
    match HELPERS.into_iter().find(|&(kind, helper, _)| is_lacking(kind, helper)) {
        None => Ok(name),
        Some((.., feature)) => Err(refusal(
            format!("this {name} is too old: its eBPF has no {feature}"),
            "use Linux 5.15 or later, or a kernel with its eBPF backported, such as RHEL 9's",
        )),
    }
}

pub fn uprobes() -> Result<String> {
    match Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        true => Ok("present".into()),
        false => Err(refusal(
            "this kernel has no uprobes",
            "mount /sys, or use a kernel with CONFIG_UPROBE_EVENTS",
        )),
    }
}

pub fn type_information() -> Result<String> {
    match Path::new(BTF_PATH).exists() {
        true => Ok("present".into()),
        false => Err(refusal(
            format!(
                "sampling, --syscalls, --native, --cpu and --all need {BTF_PATH}, which is missing"
            ),
            "use a kernel with CONFIG_DEBUG_INFO_BTF",
        )),
    }
}
