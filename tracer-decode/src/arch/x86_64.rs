//! The registers of x86-64, and the shapes of its stack frames.

use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, Register};
use tracer_common::hotspot::Argument;

/// How many of DWARF's registers an unwinder needs.
pub const REGISTERS: usize = 17;
pub const FP: usize = 6;
pub const SP: usize = 7;
pub const PC: usize = 16;
/// Those that a function gives back as it found them, unless its rule says where it has them.
pub const PRESERVED: [usize; 6] = [3, FP, 12, 13, 14, 15];

/// Which word of the kernel's `pt_regs` holds each of DWARF's registers.
pub(crate) const PT_REGS: [usize; REGISTERS] =
    [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
/// In DWARF's order, each with the name of its lower half.
const NAMES: [&str; 16] = [
    "rax eax", "rdx edx", "rcx ecx", "rbx ebx", "rsi esi", "rdi edi", "rbp ebp", "rsp", "r8 r8d",
    "r9 r9d", "r10 r10d", "r11 r11d", "r12 r12d", "r13 r13d", "r14 r14d", "r15 r15d",
];

/// Reads where a USDT probe has an argument, as `%rdx` or `-36(%rbp)`.
pub(crate) fn usdt_argument(place: &str) -> Option<Argument> {
    let in_memory = place.strip_suffix(')').and_then(|place| place.split_once('('));
    let (displacement, register) = in_memory.unwrap_or(("", place));
    let register = register.strip_prefix('%')?;
    let number = NAMES.iter().position(|names| names.split(' ').any(|name| name == register))?;
    Some(Argument {
        register: 8 * PT_REGS[number] as u16,
        is_in_memory: in_memory.is_some().into(),
        displacement: if displacement.is_empty() { 0 } else { displacement.parse().ok()? },
    })
}

/// Where a frame has its return address.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// Above its frame pointer.
    Linked,
    /// This far above its stack pointer, with the caller's frame pointer just below.
    Saved(u64),
    /// The same, but the register still has the caller's frame pointer.
    Unsaved(u64),
}

impl Shape {
    /// What a frame that says nothing of itself may be, the likeliest first.
    pub const GUESSES: [Self; 3] = [Self::Unsaved(0), Self::Linked, Self::Saved(8)];

    /// Of a complete frame of HotSpot's, whose size includes its return address.
    pub fn of_size(words: u64) -> Self {
        Self::Saved(words.wrapping_mul(8).wrapping_sub(8))
    }

    /// Follows the stack pointer through what a compiled method has run since its entry.
    pub fn after_prologue(code: &[u8]) -> Self {
        let grown =
            Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|it| match it.code() {
                Code::Push_r64 => 8,
                Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32
                    if it.op0_register() == Register::RSP =>
                {
                    it.immediate(1)
                }
                _ => 0,
            });
        Self::Unsaved(grown.fold(0, u64::wrapping_add))
    }

    /// `None` unless the frame is gone, and only `pop rbp`, the safepoint poll and `ret` are left.
    pub fn before_epilogue(code: &[u8]) -> Option<Self> {
        use Mnemonic::*;
        let mut shape = Self::Unsaved(0);
        for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
            match instruction.mnemonic() {
                Ret => return Some(shape),
                Pop => shape = Self::Saved(8),
                Mov | Test | Cmp | Ja | Vzeroupper => {}
                _ => break,
            }
        }
        None
    }
}

pub(crate) const CALL_LENGTH: usize = 5;

/// Whether HotSpot's code ends with a call of a stub, which is direct or through r10.
pub(crate) fn ends_with_call(code: [u8; CALL_LENGTH]) -> bool {
    matches!(code, [0xe8, ..] | [_, _, 0x41, 0xff, 0xd2])
}
