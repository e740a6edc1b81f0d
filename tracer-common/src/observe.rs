//! What the kernel sees beneath a thread's calls, besides syscalls: samples, native calls, and
//! switches of the scheduler.

use bytemuck::{Pod, Zeroable};

use crate::protocol::batch::Position;

pub const PAGE: u64 = 4096;
/// How much of a stack a sample carries. A record's length must fit in 16 bits.
pub const MAX_STACK_PAGES: usize = 15;
/// Below its stack pointer, a function may keep this much.
pub const RED_ZONE: u64 = 128;
pub const MAX_JS_FRAMES: usize = 128;
/// How many processes can be named to the sampler.
pub const MAX_SAMPLED: u32 = 4096;

/// Whose samples a [`Sampled`] asks for.
pub mod scope {
    pub const ITSELF: u16 = 1;
    pub const DESCENDANTS: u16 = 2;
}

/// What to do with a process, by its pid as ajaxtrace sees it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sampled {
    pub target: u16,
    pub scope: u16,
    /// If it has a V8: where a function has its `SharedFunctionInfo`.
    pub function_shared: u32,
}

/// [`Sample::syscall`] of a thread that ran its own code.
pub const IN_USER_CODE: i64 = -2;

/// Pages of the stack follow it. They are walked in userspace, where unwind tables are at hand.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    /// Both as ajaxtrace sees them.
    pub pid: u32,
    pub tid: u32,
    /// Where the first thread's stack starts, which tells one `exec` from the next.
    pub image: u64,
    /// How much code is mapped, which changes as libraries come and go.
    pub code_pages: u64,
    /// Its number, -1 elsewhere in the kernel, or [`IN_USER_CODE`].
    pub syscall: i64,
    /// A `pt_regs`, of the user code.
    pub registers: [u64; 21],
    /// The address of the first page.
    pub stack_start: u64,
    pub position: Position,
    /// Along the frame pointers, until one is 0: each with its `SharedFunctionInfo`, or 0. A
    /// young function may have moved by the time that the stack is walked.
    pub js_frames: [[u64; 2]; MAX_JS_FRAMES],
}

/// A probe in a native library has fired.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NativeHit {
    /// The probe's cookie, without its target.
    pub site: u64,
    pub stack_pointer: u64,
    /// What that points at.
    pub return_address: u64,
    pub position: Position,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Switch {
    pub track: u64,
    /// 0 as the thread leaves its CPU. As it comes back: since when it was ready to.
    pub ready_since: u64,
}

/// Offsets in the running kernel's structures, from its BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TaskLayout {
    pub tid: u32,
    pub pid: u32,
    pub state: u32,
    /// 0 without `CONFIG_SCHED_INFO`, or without the tracepoint `sched_exit_tp` to read it in.
    pub run_delay: u32,
    pub leader: u32,
    pub parent: u32,
    pub thread_pointer: u32,
    pub memory: u32,
    pub memory_stack_start: u32,
    pub memory_code_pages: u32,
}
