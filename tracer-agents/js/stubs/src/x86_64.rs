//! The stubs, and the frames and registers of V8's interpreter on x86-64.
//!
//! The interpreter reaches each bytecode's handler through a table in r15. A function starts on the
//! isolate's table, where every entry leads to `enter`. That puts the second table in r15, which
//! has V8's own handlers but for a few. So a function's body runs at full speed, and a loop back to
//! its start is not taken for a call.
//!
//! At a handler only these are live: rax, the accumulator; r12 and r9, the bytecode and the offset
//! in it; r13 to r15; and rbp, the frame. A C function keeps all but rax and r9.

use core::{arch::naked_asm, ffi::CStr, mem::offset_of, slice};

use crate::{
    isolate::{self, Tables},
    v8,
};

pub const CODES: usize = 256;
/// There is a row for operands of one, two and four bytes.
pub const ENTRIES: usize = 3 * CODES;
/// No bytecode has this entry of the isolate's table, so it can hold the address of ours.
pub const SPARE: usize = ENTRIES - 1;

/// Where the interpreter is. The stubs build it on the stack.
#[repr(C)]
pub struct Place {
    pub frame: Frame,
    /// A tagged pointer to the function's `BytecodeArray`.
    pub bytecode: usize,
    pub offset: usize,
    pub accumulator: usize,
}

impl Place {
    pub fn byte(&self, after: usize) -> u8 {
        // SAFETY: callers read only within the running instruction.
        unsafe { *((self.bytecode + self.offset + after) as *const u8) }
    }

    /// The first operand of the instruction that starts `after` so many bytes.
    pub fn operand(&self, after: usize, width: usize) -> usize {
        (1..=width).rev().fold(0, |value, at| value << 8 | usize::from(self.byte(after + at)))
    }

    /// What the register that is that operand holds.
    pub fn register(&self, after: usize, width: usize) -> v8::Object {
        let unused = 64 - 8 * width;
        let index = (self.operand(after, width) << unused) as isize >> unused;
        // SAFETY: a register operand counts words from the running function's frame pointer.
        v8::Object(unsafe { self.frame.word(index) })
    }
}

/// A frame pointer. The stack grows down, so a caller's is greater.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Frame(usize);

pub enum Caller {
    At(Frame),
    Nobody,
    /// As on a stack of WebAssembly's own.
    Unknown,
}

/// In words from the frame pointer. ajaxtrace checks the first against V8's own constant.
const FUNCTION: isize = -2;
const MARKER: isize = -1;
/// The receiver counts as an argument, and is the first.
const ARGUMENT_COUNT: isize = -3;
const RECEIVER: isize = 2;
const OUTER_EXIT_FRAME: isize = -8;
/// The markers of the frames by which C++ calls and constructs.
const ENTRY_FRAMES: [usize; 2] = [2, 4];
const LARGEST_FRAME: usize = 8 << 20;

impl Frame {
    /// Above every frame.
    pub const NONE: Self = Self(usize::MAX);

    /// # Safety
    /// The word must lie in a part of this thread's stack that has been used.
    unsafe fn word(self, index: isize) -> usize {
        // SAFETY: the caller promises it.
        unsafe { (self.0 as *const usize).offset(index).read_volatile() }
    }

    /// What it is only if the frame is that of a JavaScript function, and has not ended.
    pub fn function(self) -> v8::Function {
        // SAFETY: a `Frame` is, or lies between, frames that this thread has had.
        v8::Function(unsafe { self.word(FUNCTION) })
    }

    /// Only of a JavaScript function that is running.
    pub fn arguments(self) -> impl Iterator<Item = v8::Object> {
        // SAFETY: its caller has pushed as many as it says.
        unsafe {
            (1..self.word(ARGUMENT_COUNT) as i32)
                .map(move |at| v8::Object(self.word(RECEIVER + at as isize)))
        }
    }

    /// The next of V8's frames. C++ in between may have no frame pointers, and is stepped over.
    pub fn caller(self) -> Caller {
        // SAFETY: as in `function`.
        let next = unsafe {
            self.word(if ENTRY_FRAMES.contains(&self.word(MARKER)) { OUTER_EXIT_FRAME } else { 0 })
        };
        match next.wrapping_sub(self.0) {
            _ if next == 0 => Caller::Nobody,
            1..LARGEST_FRAME if next % 8 == 0 => Caller::At(Self(next)),
            _ => Caller::Unknown,
        }
    }
}

macro_rules! call_with_place {
    () => {
        "push rax; push r9; push r12; push rbp; mov rbx, rsp; and rsp, -16
         mov rdi, r15; mov rsi, rbx; call {function}
         lea rsp, [rbx + 16]; pop r9; pop rax"
    };
}

/// The interpreter also comes here each time that a call returns to it.
#[unsafe(naked)]
pub extern "C" fn enter() {
    naked_asm!(
        "mov r15, [r15 + {spare}]",
        "cmp r9, [r15 + {first_offset}]",
        "jne 2f",
        call_with_place!(),
        "2: movzx ecx, byte ptr [r12 + r9]",
        "jmp [r15 + 8 * rcx]",
        spare = const 8 * SPARE,
        first_offset = const offset_of!(Tables, first_offset),
        function = sym isolate::on_enter,
    )
}

/// A frame below the innermost traced one is of no interest. The bytecode in memory may be a
/// debugger's breakpoint, so each hook knows its own handler.
#[unsafe(naked)]
extern "C" fn hook<const INDEX: usize>() {
    naked_asm!(
        "cmp rbp, [r15 + {innermost}]",
        "jb 2f",
        call_with_place!(),
        "2: jmp [r15 + {handler}]",
        innermost = const offset_of!(Tables, innermost),
        handler = const offset_of!(Tables, hooked) + 8 * INDEX,
        function = sym isolate::on_hook::<INDEX>,
    )
}

/// Takes the place of V8's unwinder, a C function that is called from an exit frame.
#[unsafe(naked)]
pub extern "C" fn unwind() {
    naked_asm!("mov rcx, rbp", "jmp {function}", function = sym isolate::on_unwind)
}

/// In the order of `isolate::HOOKS`.
pub const HOOKS: [extern "C" fn(); isolate::HOOKS.len()] =
    [hook::<0>, hook::<1>, hook::<2>, hook::<3>, hook::<4>, hook::<5>, hook::<6>, hook::<7>];

/// A bytecode whose handler does next to nothing but go on to the next.
pub const SIMPLEST: &CStr = c"LdaTrue";

/// Whether that handler finds the next bytecode by r12 and r9, and its handler by r15.
///
/// # Safety
/// The address must be that of a handler, which more of V8's code follows.
pub unsafe fn has_our_registers(handler: usize) -> bool {
    // SAFETY: the caller promises it.
    let code = unsafe { slice::from_raw_parts(handler as *const u8, 48) };
    // movzx r32, byte [r12 + r9], with either as the base
    let reads_bytecode = |it: &[u8]| {
        it[..3] == [0x43, 0x0f, 0xb6] && it[3] & 7 == 4 && [0x0c, 0x21].contains(&it[4])
    };
    // mov r64, [r15 + 8 * r64]
    let reads_table =
        |it: &[u8]| it[0] & 0xf9 == 0x49 && it[1] == 0x8b && it[2] & 7 == 4 && it[3] & 0xc7 == 0xc7;
    code.windows(5).any(reads_bytecode) && code.windows(4).any(reads_table)
}

// The `alloc` that comes with Rust names these, though nothing here unwinds.
#[cfg(panic = "abort")]
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality: _Unwind_Resume: ud2",
);

pub fn cycles() -> u64 {
    // SAFETY: every x86-64 has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}
