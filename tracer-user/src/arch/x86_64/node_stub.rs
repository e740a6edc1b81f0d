//! The machine code by which a held thread of Node runs a command, and goes back to its poll.

use std::{arch::global_asm, mem::offset_of};

pub const CODE_LENGTH: usize = 160;
/// The code's last byte, a `ret`.
pub const DO_NOTHING: u64 = CODE_LENGTH as u64 - 1;

/// What the stack pointer points at.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::NoUninit)]
pub struct Frame {
    pub session: u64,
    pub delegate: u64,
    pub inspector: u64,
    pub connect: u64,
    pub environment: u64,
    pub wake: u64,
    /// A `v8_inspector::StringView`: that it is of bytes, how many, and where.
    pub command: [u64; 3],
    /// If not 0, the name of an anonymous file to make first.
    pub file_name: u64,
    /// Where its content is, and how long.
    pub file_content: [u64; 2],
    /// From [`super::ptrace::Thread::to_restore`]. No vector register is live, as libuv has just
    /// called libc, and libc has yet to set `errno`.
    pub saved: [u64; 9],
}

global_asm!(
    ".pushsection .rodata.ajaxtrace_node_stub, \"a\"",
    ".globl ajaxtrace_node_stub",
    ".hidden ajaxtrace_node_stub",
    "ajaxtrace_node_stub:",
    // if (file_name) write(memfd_create(file_name, MFD_CLOEXEC), file_content…)
    "mov rdi, [rsp + {file_name}]",
    "test rdi, rdi",
    "jz 3f",
    "mov esi, {cloexec}",
    "mov eax, {memfd_create}",
    "syscall",
    "mov edi, eax",
    "mov rsi, [rsp + {file_content}]",
    "mov rdx, [rsp + {file_content} + 8]",
    "mov eax, {write}",
    "syscall",
    "3:",
    // session = inspector->Connect(delegate, /* prevent_shutdown */ false)
    "lea rdi, [rsp + {session}]",
    "mov rsi, [rsp + {inspector}]",
    "lea rdx, [rsp + {delegate}]",
    "xor ecx, ecx",
    "call [rsp + {connect}]",
    // session->Dispatch(command)
    "mov rdi, [rsp + {session}]",
    "lea rsi, [rsp + {command}]",
    "mov rax, [rdi]",
    "call [rax + 16]",
    // delete session
    "mov rdi, [rsp + {session}]",
    "mov rax, [rdi]",
    "call [rax + 8]",
    // RequestInterrupt(environment, nothing, 0) ends the poll, so that the loop sees the new work.
    "mov rdi, [rsp + {environment}]",
    "lea rsi, [rip + 2f]",
    "xor edx, edx",
    "call [rsp + {wake}]",
    "add rsp, {saved}",
    "pop rax",
    "pop rdi",
    "pop rsi",
    "pop rdx",
    "pop r8",
    "pop r9",
    "pop r10",
    "pop rcx",
    "pop rsp",
    // A `ret` would not match a shadow stack.
    "jmp rcx",
    ".org ajaxtrace_node_stub + {do_nothing}, 0xcc",
    "2: ret",
    ".popsection",
    session = const offset_of!(Frame, session),
    delegate = const offset_of!(Frame, delegate),
    inspector = const offset_of!(Frame, inspector),
    connect = const offset_of!(Frame, connect),
    environment = const offset_of!(Frame, environment),
    wake = const offset_of!(Frame, wake),
    command = const offset_of!(Frame, command),
    file_name = const offset_of!(Frame, file_name),
    file_content = const offset_of!(Frame, file_content),
    write = const libc::SYS_write,
    cloexec = const libc::MFD_CLOEXEC,
    memfd_create = const libc::SYS_memfd_create,
    saved = const offset_of!(Frame, saved),
    do_nothing = const DO_NOTHING,
);

// SAFETY: the assembly above defines it, with this length, in memory that is never written.
unsafe extern "C" {
    #[link_name = "ajaxtrace_node_stub"]
    pub safe static CODE: [u8; CODE_LENGTH];
}
