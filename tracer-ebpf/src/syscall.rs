//! Syscalls of watched threads, from raw tracepoints, which need no tracefs.
//!
//! Every process on the host runs these while they are attached, and pays one look-up in an array.

use core::mem::offset_of;

use aya_ebpf::{
    Global,
    helpers::bpf_get_current_pid_tgid,
    macros::{map, raw_tracepoint},
    maps::{Array, HashMap},
    programs::RawTracePointContext,
};
use tracer_common::{
    protocol::batch::Position,
    ring::{Header, kind},
    syscall::{MAX_COMPONENT, MAX_DETAIL, SYSCALL_LIMIT, Syscall, Thread, detail, subject},
};

use crate::{
    arch, descriptor,
    memory::{kernel_word, user_record, user_string, user_word},
    ring::{Source, add, now},
};

/// Whether anything is placed beneath calls, as by `--syscalls`. Otherwise no thread is watched.
#[unsafe(no_mangle)]
static WATCH_SYSCALLS: Global<u8> = Global::new(0);

/// Keyed by process and thread id together. ajaxtrace sets the size.
#[map]
pub static THREADS: HashMap<u64, Thread> = HashMap::with_max_entries(1, 0);

/// A `Thread` is too large for the stack, so new entries are copied from this one.
#[map]
static BLANK_THREAD: Array<Thread> = Array::with_max_entries(1, 0);

/// What spares most syscalls the look-up in `THREADS`. Threads whose ids end alike share one, and a
/// wrong hint costs only that look-up.
#[repr(C)]
struct Hint {
    is_watched: u64,
    /// How many of those threads are in a syscall that will be reported.
    under_way: u64,
    /// Neighbouring threads run on different CPUs, so each hint has a cache line.
    _padding: [u64; 6],
}

const HINT_COUNT: u32 = 4096;

#[map]
static HINTS: Array<Hint> = Array::with_max_entries(HINT_COUNT, 0);

/// The `subject` of each syscall number.
#[map]
static SUBJECTS: Array<u8> = Array::with_max_entries(SYSCALL_LIMIT as u32, 0);

const SYS_EXIT: u32 = 60;

#[inline(always)]
pub fn this_thread() -> Option<&'static mut Thread> {
    // SAFETY: the map is preallocated, so its values stay mapped, and only the thread that an
    // entry is keyed by writes to it.
    THREADS.get_ptr_mut(bpf_get_current_pid_tgid()).map(|thread| unsafe { &mut *thread })
}

#[inline(always)]
fn hint() -> Option<&'static mut Hint> {
    let hint = HINTS.get_ptr_mut(bpf_get_current_pid_tgid() as u32 % HINT_COUNT)?;
    // SAFETY: an array's values live as long as the program. Threads only ever set the flag, and
    // change the count atomically.
    Some(unsafe { &mut *hint })
}

#[inline(always)]
pub fn watch_this_thread(source: &mut Source, position: u64) {
    if WATCH_SYSCALLS.load() == 0 {
        return;
    }
    let Some(blank) = BLANK_THREAD.get(0) else { return };
    let Some(hint) = hint() else { return };
    hint.is_watched = 1;
    let _ = THREADS.insert(bpf_get_current_pid_tgid(), blank, 0);
    match this_thread() {
        Some(thread) => {
            thread.position = position;
            thread.header.target = source.index;
        }
        None => add(&mut source.state.unwatched_threads, 1),
    }
}

/// For a watched thread that has no position. With 0, its syscalls are of no interest.
#[inline(always)]
pub fn set_track(track: u32) {
    if WATCH_SYSCALLS.load() != 0
        && let Some(thread) = this_thread()
    {
        thread.syscall.position.track = track;
    }
}

/// 0 if the thread is not watched, or in no flow.
#[inline(always)]
pub fn track() -> u32 {
    this_thread().map_or(0, track_of)
}

#[inline(always)]
pub fn track_of(thread: &mut Thread) -> u32 {
    match thread.position {
        0 => thread.syscall.position.track,
        address => user_word(address) as u32,
    }
}

/// Gives a track of 0 if the thread is not watched, or in no flow.
#[inline(always)]
pub fn read_position(into: &mut Position) {
    match this_thread() {
        Some(thread) if thread.position != 0 => user_record(thread.position, into),
        thread => {
            into.track = thread.map_or(0, |thread| thread.syscall.position.track);
            into.muted_levels = 0;
        }
    }
}

#[raw_tracepoint(tracepoint = "sys_enter")]
pub fn sys_enter(context: RawTracePointContext) -> i32 {
    if let Some(hint) = hint().filter(|hint| hint.is_watched != 0)
        && let Some(thread) = this_thread()
    {
        enter(thread, hint, context.arg(0), context.arg::<u64>(1) as u32);
    }
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
pub fn sys_exit(context: RawTracePointContext) -> i32 {
    if let Some(hint) = hint().filter(|hint| hint.under_way != 0)
        && let Some(thread) = this_thread().filter(|thread| thread.syscall.start != 0)
    {
        add(&mut hint.under_way, 1u64.wrapping_neg());
        exit(thread, context.arg(1));
    }
    0
}

#[inline(always)]
fn enter(thread: &mut Thread, hint: &mut Hint, registers: u64, number: u32) {
    if number == SYS_EXIT {
        let _ = THREADS.remove(bpf_get_current_pid_tgid());
        return;
    }
    let call = &mut thread.syscall;
    if thread.position != 0 {
        user_record(thread.position, &mut call.position);
    }
    if call.position.track == 0 {
        return;
    }

    call.number = number;
    call.detail_kind = detail::NONE;
    call.detail_length = 0;
    thread.argument = kernel_word(registers + arch::SYSCALL_ARGUMENTS[0] as u64);
    match subject_of(number) {
        subject::DESCRIPTOR => descriptor::describe(thread.argument as u32, call),
        subject::FIRST_PATH => read_path(thread.argument, call),
        subject::SECOND_PATH => {
            thread.argument = kernel_word(registers + arch::SYSCALL_ARGUMENTS[1] as u64);
            read_path(thread.argument, call);
        }
        _ => {}
    }
    add(&mut hint.under_way, 1);
    // Last, so that the decoding above is not counted as the syscall's time.
    call.start = now();
}

#[inline(always)]
fn exit(thread: &mut Thread, result: i64) {
    let Some(mut source) = Source::at(thread.header.target) else {
        thread.syscall.start = 0;
        return;
    };
    thread.header = source.header(kind::SYSCALL, 0);
    let call = &mut thread.syscall;
    call.result = result;
    match subject_of(call.number) {
        // A path in a page that was not yet mapped is there now that the kernel has read it.
        subject::FIRST_PATH | subject::SECOND_PATH if call.detail_kind == detail::NONE => {
            read_path(thread.argument, call);
        }
        subject::DESCRIPTOR_AT_EXIT => descriptor::describe(thread.argument as u32, call),
        subject::RETURNED_DESCRIPTOR => descriptor::describe(result as u32, call),
        _ => {}
    }

    let detail_length = usize::from(call.detail_length).min(MAX_DETAIL + MAX_COMPONENT);
    let length = offset_of!(Syscall, detail) + detail_length;
    thread.header.length = length as u16;
    // SAFETY: `syscall` follows `header` with no padding, and `length` lies within it.
    let record = unsafe {
        let start = (&raw const *thread).cast::<u8>().add(offset_of!(Thread, header));
        core::slice::from_raw_parts(start, size_of::<Header>() + length)
    };
    source.send(record);
    thread.syscall.start = 0;
}

#[inline(always)]
fn subject_of(number: u32) -> u8 {
    SUBJECTS.get(number).copied().unwrap_or(subject::NONE)
}

#[inline(always)]
fn read_path(address: u64, call: &mut Syscall) {
    let length = user_string(address, &mut call.detail[..=MAX_DETAIL]);
    if length > 0 {
        call.detail_kind = detail::PATH;
        call.detail_length = length as u16 - 1;
    }
}
