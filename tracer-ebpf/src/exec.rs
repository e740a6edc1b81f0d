//! Tells of each program that starts in ajaxtrace's PID namespace, or in one within that.

use aya_ebpf::{
    Global,
    bindings::BPF_RB_NO_WAKEUP,
    helpers::generated::bpf_get_current_task,
    macros::{map, raw_tracepoint},
    maps::RingBuf,
    programs::RawTracePointContext,
};
use tracer_common::ring::Exec;

use crate::{
    descriptor::{KERNEL, member},
    ring::now,
};

/// How deep the kernel lets PID namespaces nest.
pub const MAX_LEVEL: u32 = 32;
/// A `struct upid` is a number and a pointer to its namespace.
pub const UPID_SIZE: u32 = 16;
pub const UPID_NAMESPACE: u32 = 8;

/// The inode of ajaxtrace's own.
#[unsafe(no_mangle)]
pub static PID_NAMESPACE: Global<u32> = Global::new(0);

/// Apart from the events, so that a flood of those hides no process. It holds 40,000.
#[map]
static EXECS: RingBuf = RingBuf::with_byte_size(1 << 20, 0);

#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn sched_process_exec(_: RawTracePointContext) -> i32 {
    let kernel = KERNEL.load();
    // SAFETY: the helper takes no arguments and cannot fail.
    let ids = member(unsafe { bpf_get_current_task() }, kernel.task_pid);
    let deepest = member(ids, kernel.pid_level) as u32;
    // The verifier of Linux 6.1 needs a constant bound, which the compiler must not fold away.
    for level in (0..MAX_LEVEL + 1).take_while(|&level| level <= core::hint::black_box(deepest)) {
        let id = ids + u64::from(kernel.pid_numbers + level * UPID_SIZE);
        if member(member(id, UPID_NAMESPACE), kernel.namespace_inode) as u32 == PID_NAMESPACE.load()
        {
            let exec = Exec { pid: member(id, 0) & 0xffff_ffff, time: now() };
            let _ = EXECS.output::<Exec>(&exec, BPF_RB_NO_WAKEUP.into());
            break;
        }
    }
    0
}
