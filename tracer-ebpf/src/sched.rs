//! When watched threads leave a CPU within a flow, and when they are back.
//!
//! Every switch on the host runs these while they are attached, and pays four failed look-ups.

use aya_ebpf::{
    helpers::{bpf_get_current_pid_tgid, bpf_get_current_task},
    macros::raw_tracepoint,
    programs::RawTracePointContext,
};
use tracer_common::{
    observe::Switch,
    ring::{Header, kind},
    syscall::Thread,
};

use crate::{
    ring::{Source, now},
    syscall::{THREADS, this_thread, track_of},
    task,
};

/// In place of the time since when a thread is ready, until it is woken.
const BLOCKED: u64 = u64::MAX;

#[repr(C)]
struct Record {
    header: Header,
    switch: Switch,
}

#[inline(always)]
fn send(thread: &Thread, ready_since: u64) {
    if let Some(mut source) = Source::at(thread.header.target) {
        let header = source.header(kind::SWITCH, size_of::<Switch>());
        source.send(&Record { header, switch: Switch { track: thread.switch.track, ready_since } });
    }
}

#[inline(always)]
fn arrive(thread: &mut Thread) {
    send(thread, thread.switch.ready_since.min(now()));
    thread.switch.track = 0;
}

#[inline(always)]
fn away(task: u64) -> Option<&'static mut Thread> {
    // SAFETY: the map is preallocated, and the scheduler handles one event of a thread at a time.
    let thread = unsafe { &mut *THREADS.get_ptr_mut(task::key_of(task))? };
    (thread.switch.track != 0).then_some(thread)
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn sched_switch(context: RawTracePointContext) -> i32 {
    // The thread that leaves is still the current one, and its memory is still mapped.
    if let Some(thread) = this_thread() {
        thread.switch.track = track_of(thread).into();
        if thread.switch.track != 0 {
            // One that is preempted on its way to sleep is still ready.
            let is_preempted = context.arg::<u64>(0) != 0;
            let is_ready = is_preempted || task::is_runnable(context.arg(1));
            thread.switch.ready_since = if is_ready { now() } else { BLOCKED };
            thread.waited = task::waited(context.arg(1));
            send(thread, 0);
        }
    }
    // If its wake-up was left out, only `sched_exit_tp` can tell how long it has waited.
    if let Some(thread) = away(context.arg(2))
        && (thread.switch.ready_since != BLOCKED || !task::has_waits())
    {
        arrive(thread);
    }
    0
}

/// Some kernels leave out a switch or a wake-up now and then. This runs after the switch, on the
/// new thread, when the kernel has counted its wait.
#[raw_tracepoint(tracepoint = "sched_exit_tp")]
pub fn sched_exit_tp(_: RawTracePointContext) -> i32 {
    if let Some(thread) = this_thread().filter(|thread| thread.switch.track != 0) {
        if thread.switch.ready_since == BLOCKED {
            // SAFETY: the helper takes no arguments and cannot fail.
            let waited = task::waited(unsafe { bpf_get_current_task() });
            thread.switch.ready_since = now() - waited.saturating_sub(thread.waited);
        }
        arrive(thread);
    }
    0
}

/// Unlike `sched_waking`, this never comes before the switch with which the thread blocked.
#[raw_tracepoint(tracepoint = "sched_wakeup")]
pub fn sched_wakeup(context: RawTracePointContext) -> i32 {
    if let Some(thread) = away(context.arg(0)) {
        thread.switch.ready_since = thread.switch.ready_since.min(now());
    }
    0
}

/// A thread's id may be used again.
#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn sched_process_exit(_: RawTracePointContext) -> i32 {
    let _ = THREADS.remove(bpf_get_current_pid_tgid());
    0
}
