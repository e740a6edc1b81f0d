//! What tracing needs of the machine. Both `doctor` and a capture check these.

use std::path::Path;

use anyhow::Result;
use rustix::thread::{CapabilitySet, capabilities};

use crate::{messages::refusal, process::Process};

/// For attach cookies.
const OLDEST_KERNEL: (u8, u8) = (5, 15);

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

const SWITCHING_USER: CapabilitySet = CapabilitySet::SETUID.union(CapabilitySet::SETGID);

pub fn can_switch_user() -> bool {
    lacking(SWITCHING_USER).is_none()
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

/// In a new PID namespace, `/proc` has other numbers until it is mounted anew.
pub fn own_proc() -> Result<String> {
    match std::fs::read_link("/proc/self").is_ok_and(|pid| *pid == std::process::id().to_string()) {
        true => Ok("of this PID namespace".into()),
        false => {
            Err(refusal("/proc is not that of this PID namespace", "mount -t proc proc /proc"))
        }
    }
}

pub fn kernel_version() -> Result<String> {
    let version = procfs::KernelVersion::current()?;
    let (major, minor) = (version.major, version.minor);
    if (major, minor) < OLDEST_KERNEL {
        let help = format!("use Linux {}.{} or later", OLDEST_KERNEL.0, OLDEST_KERNEL.1);
        return Err(refusal(format!("Linux {major}.{minor} is too old"), help));
    }
    Ok(format!("Linux {major}.{minor}"))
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
