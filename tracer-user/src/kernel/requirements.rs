//! What tracing needs of the machine. Both `doctor` and a capture check these.

use std::path::Path;

use anyhow::Result;
use rustix::thread::{CapabilitySet, capabilities};

use crate::messages::refusal;

/// For attach cookies.
const OLDEST_KERNEL: (u8, u8) = (5, 15);

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn privileges() -> Result<String> {
    let needed = [
        ("CAP_SYS_ADMIN", CapabilitySet::SYS_ADMIN),
        ("CAP_SYS_PTRACE", CapabilitySet::SYS_PTRACE),
    ];
    let held = capabilities(None)?.effective;
    let missing: Vec<&str> =
        needed.iter().filter(|(_, it)| !held.contains(*it)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok("enough to trace".into());
    }
    let help = match rustix::process::geteuid().is_root() {
        true => "give this container those capabilities, or run ajaxtrace on its host",
        false => "run ajaxtrace with sudo",
    };
    Err(refusal(
        format!("tracing needs root privileges, and ajaxtrace lacks {}", missing.join(" and ")),
        help,
    ))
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
            format!("--syscalls needs {BTF_PATH}, which is missing"),
            "use a kernel with CONFIG_DEBUG_INFO_BTF",
        )),
    }
}
