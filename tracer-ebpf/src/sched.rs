//! When watched threads leave a CPU within a flow, and when they are back.
//!
//! Every switch on the host runs these while they are attached, and pays four failed look-ups.

use aya_ebpf::{
    helpers::bpf_get_current_pid_tgid, macros::raw_tracepoint, programs::RawTracePointContext,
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
    send(thread, thread.switch.ready_since);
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
        let track = track_of(thread);
        // If no wake-up follows, it was preempted, and is ready all the while.
        thread.switch = Switch { track: track.into(), ready_since: now() };
        if track != 0 {
            send(thread, 0);
        }
    }
    if let Some(thread) = away(context.arg(2)) {
        arrive(thread);
    }
    0
}

/// Some kernels leave out a `sched_switch` now and then. This runs after it, on the new thread.
#[raw_tracepoint(tracepoint = "sched_exit_tp")]
pub fn sched_exit_tp(_: RawTracePointContext) -> i32 {
    if let Some(thread) = this_thread().filter(|thread| thread.switch.track != 0) {
        arrive(thread);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn sched_waking(context: RawTracePointContext) -> i32 {
    if let Some(thread) = away(context.arg(0)) {
        thread.switch.ready_since = now();
    }
    0
}

/// A thread's id may be used again.
#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn sched_process_exit(_: RawTracePointContext) -> i32 {
    let _ = THREADS.remove(bpf_get_current_pid_tgid());
    0
}
