//! The kernel programs. Each source of events has a file, and all write to one ring.
//!
//! Only the sampler compares pids: a uprobe is scoped to its process and knows its target by its
//! cookie, and the tracepoints watch only the threads that such a uprobe has registered.
//!
//! Each function of a uprobe's program must keep to 48 bytes of stack. `scratch.rs` says why.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features)]

mod arch;
mod batch;
mod descriptor;
mod exec;
mod hotspot;
mod memory;
mod native;
mod ring;
mod sample;
mod sched;
mod scratch;
mod syscall;
mod task;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
