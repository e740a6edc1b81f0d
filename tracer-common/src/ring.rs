//! The framing of the ring buffer, and the state that the kernel programs keep for each target.

use bytemuck::{Pod, Zeroable};

use crate::hotspot;

/// How many processes one ajaxtrace can trace.
pub const MAX_TARGETS: u32 = 256;

/// The most that a record carries after its header.
pub const MAX_PAYLOAD: usize = 16 * 1024 + 64;

/// What follows a [`Header`].
pub mod kind {
    /// A [`crate::protocol::batch::Header`] and its words.
    pub const BATCH: u16 = 1;
    /// A [`crate::syscall::Syscall`], cut after its detail.
    pub const SYSCALL: u16 = 2;
    /// A [`crate::hotspot::Hit`].
    pub const METHOD: u16 = 5;
    /// A [`crate::observe::Sample`] and its stack.
    pub const SAMPLE: u16 = 20;
    /// A [`crate::observe::NativeHit`].
    pub const NATIVE: u16 = 21;
    /// A [`crate::observe::Switch`].
    pub const SWITCH: u16 = 22;
}

/// Starts every record in the ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    pub kind: u16,
    /// The index of the [`Target`], which is also its uprobes' cookie.
    pub target: u16,
    /// Of the payload. The record may be longer, as reservations come in a few sizes.
    pub length: u16,
    pub padding: u16,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// [`Target::lost`] when this record was made, so that a gap is seen exactly where it is.
    pub lost: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Target {
    /// Events dropped because the ring was full or the target's memory was unreadable.
    pub lost: u64,
    /// Threads whose syscalls are not traced, because the table of threads was full.
    pub unwatched_threads: u64,
    /// Of the entry's probe, and of the return's.
    pub hotspot: [hotspot::Arguments; 2],
}

/// A process has begun to run a program.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exec {
    /// As ajaxtrace sees it.
    pub pid: u64,
    pub time: u64,
}
