//! The limits on a JVM's memory, and whether the agent itself fits under them.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use tracer_common::protocol::control::Limits;
use tracer_decode::sample::hotspot::Tables;

use super::socket::Socket;
use crate::{messages::refusal, process::Process};

const MB: u64 = 1 << 20;
/// For the agent's own classes, and as much again for the application.
const LEAST_METASPACE: u64 = 2 * MB;
const LEAST_CLASS_SPACE: u64 = MB / 2;
/// Besides the agent, the compilers need memory to compile the rewritten methods.
const LEAST_MEMORY: u64 = 32 * MB;
/// A flag that is not set has the largest value.
const NO_CAP: u64 = 1 << 40;
/// The default is 1 GB, which nothing fills.
const AMPLE_CLASS_SPACE: u64 = 512 * MB;

pub fn read(process: &Process, tables: &Tables) -> Result<Limits> {
    let sizes = tables.sizes(&["MaxMetaspaceSize", "CompressedClassSpaceSize"]);
    let sizes = sizes.context("cannot read its flags")?;
    let below = |flag: &str, limit| sizes.get(flag).copied().filter(|&size| size < limit);
    let groups = fs::read_to_string(process.path("cgroup")).unwrap_or_default();
    Ok(Limits {
        metaspace: below("MaxMetaspaceSize", NO_CAP),
        class_space: below("CompressedClassSpaceSize", AMPLE_CLASS_SPACE),
        memory: cgroup_room(Path::new("/sys/fs/cgroup"), &groups),
    })
}

/// The least that is left under the limit of its cgroup or of one above. Files that are cached
/// count as room, since the kernel drops them first.
fn cgroup_room(mount: &Path, groups: &str) -> Option<u64> {
    let in_v1 = groups.lines().find_map(|line| line.split_once(":memory:/"));
    let (mount, group, [limit, usage, cached]) = match in_v1 {
        Some((_, group)) => {
            let files = ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"];
            (mount.join("memory"), group, files)
        }
        None => {
            let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
            (mount.to_owned(), group, ["memory.max", "memory.current", ""])
        }
    };
    let room = |group: &Path| {
        let read = |file| fs::read_to_string(mount.join(group).join(file)).ok();
        let number = |file| read(file)?.trim().parse::<u64>().ok();
        let limit = number(limit).filter(|&limit| limit < NO_CAP)?;
        let file_bytes = |line: &str| match line.strip_prefix(cached)?.split_once(' ')? {
            ("active_file" | "inactive_file", bytes) => bytes.parse::<u64>().ok(),
            _ => None,
        };
        let cached: u64 = read("memory.stat")?.lines().filter_map(file_bytes).sum();
        Some((limit + cached).saturating_sub(number(usage)?))
    };
    Path::new(group).ancestors().filter_map(room).min()
}

pub fn check_memory(limits: Limits) -> Result<()> {
    match limits.memory {
        Some(room @ ..LEAST_MEMORY) => Err(refusal(
            format!("it is within {} MB of its cgroup's memory limit", room.div_ceil(MB)),
            format!("raise the limit, so that {} MB are free", LEAST_MEMORY / MB),
        )),
        _ => Ok(()),
    }
}

/// Asks the JVM before anything is loaded into it. Returns the room under the cap, if it has one.
pub fn check_metaspace(limits: Limits, socket: &Socket, process: &Process) -> Result<Option<u64>> {
    if limits.metaspace.or(limits.class_space).is_none() {
        return Ok(None);
    }
    // JDK 8 has only the first, and in JDK 25 only the second tells.
    let ask = |command| socket.ask(process, "jcmd", [command, b"", b""]);
    let report = ask(b"GC.heap_info")? + &ask(b"VM.metaspace basic")?;
    let room_in = |space, cap: Option<u64>, flag, least| {
        let Some((cap, committed)) = cap.zip(committed(&report, space)) else { return Ok(None) };
        match cap.saturating_sub(committed) {
            room if room < least => Err(refusal(
                format!(
                    "only {} KB are free under its -XX:{flag}, too few for the agent",
                    room >> 10
                ),
                format!("restart it with -XX:{flag}={}m or more", (committed * 2).div_ceil(MB) + 8),
            )),
            room => Ok(Some(room)),
        }
    };
    room_in("class space", limits.class_space, "CompressedClassSpaceSize", LEAST_CLASS_SPACE)?;
    room_in("Metaspace", limits.metaspace, "MaxMetaspaceSize", LEAST_METASPACE)
}

/// From a line such as `Metaspace  used 77K, committed 320K, reserved 98304K`.
fn committed(report: &str, space: &str) -> Option<u64> {
    report.lines().find_map(|line| {
        let (_, rest) = line.trim_start().strip_prefix(space)?.split_once("committed ")?;
        Some(rest.split_once('K')?.0.parse::<u64>().ok()? << 10)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_decides_and_cached_files_are_room() {
        let mount = std::env::temp_dir().join(format!("cgroups-{}", std::process::id()));
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/memory.stat", "anon 900\nfile 90\ninactive_file 50\nactive_file 20\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/app/memory.limit_in_bytes", "500\n"),
            ("memory/app/memory.usage_in_bytes", "400\n"),
            ("memory/app/memory.stat", "inactive_file 1\ntotal_inactive_file 7\n"),
        ] {
            fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            fs::write(mount.join(file), text).unwrap();
        }
        let rooms = ["0::/pod/app\n", "4:memory:/app\n0::/\n", "0::/other\n"];
        let rooms = rooms.map(|groups| cgroup_room(&mount, groups));
        fs::remove_dir_all(mount).unwrap();
        assert_eq!(rooms, [Some(80), Some(107), None]);
    }
}
