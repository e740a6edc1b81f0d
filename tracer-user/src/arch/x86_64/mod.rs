//! x86-64.

pub mod code;
pub mod node_stub;
pub mod ptrace;
pub mod syscalls;

use std::arch::naked_asm;

/// The batch's address and its length in bytes, as the probe's note must describe them.
pub const BATCH_ARGUMENTS: &str = "8@%rdi 8@%rsi";
/// The instruction at a USDT probe.
pub const NOP: &[u8] = &[0x90];
/// The kernel's name for the cycle counter as a source of time.
pub const CYCLE_COUNTER: &str = "tsc";
/// Where the kernel keeps the address of the C library's record of a thread.
pub const THREAD_POINTER: &str = "task_struct.thread.fsbase";

/// Does nothing, and starts with an instruction that the kernel emulates under a uprobe.
#[unsafe(naked)]
pub extern "C" fn emulated() {
    naked_asm!("push rbp", "pop rbp", "ret")
}

/// Does nothing, and starts with an instruction that the kernel single-steps under a uprobe.
#[unsafe(naked)]
pub extern "C" fn stepped() {
    naked_asm!("ret")
}
