//! Reads the kernel's `task_struct`.

use aya_ebpf::Global;
use tracer_common::observe::TaskLayout;

use crate::descriptor::member;

#[unsafe(no_mangle)]
// SAFETY: the layout is all integers, and ajaxtrace overrides it before loading.
pub static TASK: Global<TaskLayout> = Global::new(unsafe { core::mem::zeroed() });

/// As `bpf_get_current_pid_tgid` would give it.
#[inline(always)]
pub fn key_of(task: u64) -> u64 {
    let layout = TASK.load();
    member(task, layout.pid) << 32 | member(task, layout.tid) & 0xffff_ffff
}

/// The address of the C library's record of the thread.
#[inline(always)]
pub fn thread_pointer(task: u64) -> u64 {
    member(task, TASK.load().thread_pointer)
}
