//! Uprobes on the entries and the `ret` instructions of native functions.
//!
//! A uretprobe would replace the return address, and a C++ exception could then not pass it.

use aya_ebpf::{
    EbpfContext,
    helpers::generated::{bpf_get_attach_cookie, bpf_get_current_task},
    macros::uprobe,
    programs::ProbeContext,
};
use tracer_common::{
    observe::NativeHit,
    ring::{Header, kind},
};

use crate::{
    arch,
    ring::{EVENTS, NO_WAKEUP, Source, add},
    syscall, task,
};

#[repr(C)]
struct Record {
    header: Header,
    hit: NativeHit,
}

#[inline(always)]
fn report(context: &ProbeContext, stack_pointer: u64) {
    let Some(source) = Source::of_uprobe(context) else { return };
    if syscall::track() == 0 {
        return;
    }
    let Some(mut entry) = EVENTS.reserve::<Record>(0) else {
        return add(&mut source.state.lost, 1);
    };
    // SAFETY: the record is all integers, so whatever the ring held there is a valid one.
    let record = unsafe { &mut *entry.as_mut_ptr() };
    syscall::read_position(&mut record.hit.position);
    // SAFETY: this is the context that the kernel passed to the program.
    record.hit.site = unsafe { bpf_get_attach_cookie(context.as_ptr()) } >> 16;
    record.hit.stack_pointer = stack_pointer;
    record.hit.return_address = arch::return_address(stack_pointer);
    record.header = source.header(kind::NATIVE, size_of::<NativeHit>());
    entry.submit(NO_WAKEUP);
}

#[uprobe]
pub fn native_site(context: ProbeContext) -> u32 {
    // SAFETY: a uprobe's context is the thread's saved registers.
    report(&context, arch::stack_pointer(unsafe { &*context.regs }));
    0
}

#[uprobe]
pub fn native_longjmp(context: ProbeContext) -> u32 {
    // SAFETY: the helper takes no arguments and cannot fail.
    let thread = task::thread_pointer(unsafe { bpf_get_current_task() });
    report(&context, arch::stack_pointer_after_longjmp(context.arg(0).unwrap_or(0), thread));
    0
}
