//! ajaxtrace against the real kernel and runtimes. Run them with `cargo xtask test`.

mod applications;
mod blocked_output;
mod chromium;
mod chromium_safety;
mod commands;
mod everything;
mod evidence;
mod exceptions;
mod features;
mod firefox;
mod firefox_attach;
mod firefox_requests;
mod floods;
mod hand_offs;
mod heap;
mod hotspot;
mod integrations;
mod jvm;
mod jvm_safety;
mod kernels;
mod launch;
mod launch_safety;
mod leases;
mod linking;
mod losses;
mod native_and_cpu;
mod node;
mod node_safety;
mod node_servers;
mod node_stubs;
mod observer;
mod onward;
mod refusals;
mod sampling;
mod secrets;
mod soak;
mod sql;
mod syscalls;
mod transports;

use std::{path::Path, process::Command};

use testbed::trace::{Call, Trace};

/// Opens a flow at each job of `tests/apps/workloads`.
const JOBS: &str = "--java-root=workloads.Jobs.*";
const MILLISECOND: u64 = 1_000_000;

fn assert_counts(trace: &Trace, expected: &[(&str, u64)], context: impl std::fmt::Debug) {
    let found: Vec<_> = expected.iter().map(|&(name, _)| (name, trace.count(name))).collect();
    assert_eq!(found, expected, "{context:?}");
    assert_eq!(trace.lost_events, 0, "{context:?}");
}

fn assert_times_add_up(trace: &Trace, root: &Call) {
    let summed: u64 = trace.subtree(root).iter().map(|call| call.exclusive_ns).sum();
    assert_eq!(summed, root.inclusive_ns, "{root:?}");
}

/// The program slept for 50 ms, in a job that the test saw end within `took` nanoseconds. On a busy
/// machine that is all that is known, and `cargo xtask bench sleep` has the accuracy.
fn assert_is_50_ms(nanos: u64, took: u64) {
    assert!((49 * MILLISECOND..took).contains(&nanos), "{nanos} ns, in a job of {took}");
}

/// In another process. Here, a child of another test could inherit the open file, and Linux runs no
/// file that is open for writing.
fn copy_program(program: &Path, folder: &Path) -> anyhow::Result<()> {
    testbed::install::run(Command::new("cp").args([program, folder]))
}

fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn names<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Vec<&'a str> {
    calls.into_iter().map(|call| call.name.rsplit('.').next().unwrap()).collect()
}
