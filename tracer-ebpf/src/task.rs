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

/// Whether its state is `TASK_RUNNING`, which is 0.
#[inline(always)]
pub fn is_runnable(task: u64) -> bool {
    member(task, TASK.load().state) as u32 == 0
}

#[inline(always)]
pub fn has_waits() -> bool {
    TASK.load().run_delay != 0
}

/// For a CPU, in all its life.
#[inline(always)]
pub fn waited(task: u64) -> u64 {
    if has_waits() { member(task, TASK.load().run_delay) } else { 0 }
}

/// The address of the C library's record of the thread.
#[inline(always)]
pub fn thread_pointer(task: u64) -> u64 {
    member(task, TASK.load().thread_pointer)
}
