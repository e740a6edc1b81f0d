//! What is particular to x86-64. `v8.rs` names its registers itself.

use core::mem::offset_of;

use aya_ebpf::bindings::pt_regs;

use crate::memory::user_word;

// Offsets in `pt_regs`.
pub const STACK_POINTER: usize = offset_of!(pt_regs, rsp);
pub const FRAME_POINTER: usize = offset_of!(pt_regs, rbp);
pub const SYSCALL_NUMBER: usize = offset_of!(pt_regs, orig_rax);
pub const SYSCALL_ARGUMENTS: [usize; 2] = [offset_of!(pt_regs, rdi), offset_of!(pt_regs, rsi)];

/// glibc's `jmp_buf` holds the stack pointer here, mangled with a secret of the process.
const SAVED_STACK_POINTER: u64 = 48;
const POINTER_GUARD: u64 = 0x30;
const MANGLING_ROTATION: u32 = 17;

#[inline(always)]
pub fn stack_pointer(registers: &pt_regs) -> u64 {
    registers.rsp
}

#[inline(always)]
pub fn program_counter(registers: &pt_regs) -> u64 {
    registers.rip
}

/// At a function's first instruction, or at its `ret`.
#[inline(always)]
pub fn return_address(stack_pointer: u64) -> u64 {
    user_word(stack_pointer)
}

/// The stack pointer that a function called at the target of a `longjmp` would have.
#[inline(always)]
pub fn stack_pointer_after_longjmp(buffer: u64, thread_pointer: u64) -> u64 {
    let saved = user_word(buffer + SAVED_STACK_POINTER).rotate_right(MANGLING_ROTATION);
    (saved ^ user_word(thread_pointer + POINTER_GUARD)).wrapping_sub(8)
}
