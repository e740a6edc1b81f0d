//! The few instructions by which a held thread runs a command, and goes back to its poll.
//!
//! All that they need is in place before the one step that diverts the thread, and they find the
//! way back by themselves. So nothing depends on ajaxtrace living on.

use std::{arch::global_asm, mem::offset_of};

use anyhow::{Context, Result, ensure};

use super::{Entrance, hold::Held, stack::Environment};
use crate::process::{Memory, Process};

/// What the interrupted function may use beneath its stack pointer.
const RED_ZONE: u64 = 128;
/// For the inspector and the agent's start.
const STACK_NEEDED: u64 = 256 << 10;

const CODE_LENGTH: usize = 128;
/// A delegate has two destructors and a method that takes the reply. Later ones may have more.
const DELEGATE_METHODS: usize = 7;
/// The code's last byte, a `ret`.
const DO_NOTHING: u64 = CODE_LENGTH as u64 - 1;

/// What the stack pointer points at.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::NoUninit)]
struct Frame {
    session: u64,
    delegate: u64,
    inspector: u64,
    connect: u64,
    environment: u64,
    wake: u64,
    /// A `v8_inspector::StringView`: that it is of bytes, how many, and where.
    command: [u64; 3],
    /// What a syscall keeps and a call may not, then where to go back to. No vector register is
    /// live, as libuv has just called libc, and libc has yet to set `errno`.
    saved: [u64; 9],
}

global_asm!(
    ".pushsection .rodata.ajaxtrace_node_stub, \"a\"",
    ".globl ajaxtrace_node_stub",
    ".hidden ajaxtrace_node_stub",
    "ajaxtrace_node_stub:",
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
    saved = const offset_of!(Frame, saved),
    do_nothing = const DO_NOTHING,
);

// SAFETY: the assembly above defines it, with this length, in memory that is never written.
unsafe extern "C" {
    #[link_name = "ajaxtrace_node_stub"]
    safe static CODE: [u8; CODE_LENGTH];
}

/// The code, then an `InspectorSessionDelegate` whose methods do nothing, then their table.
pub fn image(address: u64) -> Vec<u8> {
    let table = address + CODE_LENGTH as u64 + 8;
    let words = [table].into_iter().chain([address + DO_NOTHING; DELEGATE_METHODS]);
    CODE.into_iter().chain(words.flat_map(u64::to_le_bytes)).collect()
}

pub fn divert(
    process: &Process,
    memory: &Memory,
    held: &Held,
    entrance: &Entrance,
    environment: &Environment,
    command: &[u8],
) -> Result<()> {
    let own = &held.registers;
    let length = (size_of::<Frame>() + command.len()) as u64;
    let start = own.rsp.saturating_sub(RED_ZONE + length) & !15;
    let deepest = start.saturating_sub(STACK_NEEDED);
    held.touch(deepest);
    let has_room = process.mapping_at(own.rsp).is_some_and(|stack| stack.contains(&deepest));
    ensure!(has_room, "its stack is too small for the agent");

    let frame = Frame {
        session: 0,
        delegate: entrance.stub + CODE_LENGTH as u64,
        inspector: environment.inspector,
        connect: entrance.connect,
        environment: environment.address,
        wake: entrance.wake,
        command: [1, command.len() as u64, start + size_of::<Frame>() as u64],
        saved: [own.rax, own.rdi, own.rsi, own.rdx, own.r8, own.r9, own.r10, own.rip, own.rsp],
    };
    let image = image(entrance.stub);
    // It stays, as another thread may be in it at any time.
    if memory.run(entrance.stub, image.len())? != image {
        held.patch(entrance.stub, &image).context("cannot write to its code")?;
    }
    process
        .write(start, &[bytemuck::bytes_of(&frame), command].concat())
        .context("cannot write to it")?;
    Ok(held.go_on_at(entrance.stub, start)?)
}
