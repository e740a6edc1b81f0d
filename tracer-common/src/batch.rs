//! What an agent hands to the USDT probe `ajaxtrace:batch`: a header, then 64-bit words.
//!
//! A record starts with one word: a 4-bit [`tag`], a 20-bit operand, and the low 40 bits of the
//! monotonic clock. Those cover 18 minutes, and the time of the probe hit supplies the rest.
//! `Records.java` and Firefox's `records.js` write this format.

use bytemuck::{Pod, Zeroable};

pub const PROVIDER: &str = "ajaxtrace";
pub const PROBE: &str = "batch";
/// The batch's address and its length in bytes, as the probe's note must describe them.
pub const ARGUMENTS: &str = "8@%rdi 8@%rsi";

pub const MAX_WORDS: usize = 2048;
pub const TIME_BITS: u32 = 40;
pub const OPERAND_BITS: u32 = 20;

/// A batch for this track holds no records. It says that every track is complete until then.
pub const HEARTBEAT_TRACK: u32 = 0;

pub mod tag {
    /// The operand is the function.
    pub const ENTER: u8 = 1;
    pub const RETURN: u8 = 2;
    pub const THROW: u8 = 3;
    /// The innermost call was still running when tracing ended.
    pub const LEFT_OPEN: u8 = 4;
    /// The operand is the function. The low 8 time bits are the level beneath the innermost timed
    /// call, and the others how many threw. Two words follow: the count, and the estimated nanoseconds.
    pub const COUNTED: u8 = 5;
    /// The request's id follows, then a word of the client's port above the server's, or 0 if they
    /// are unknown. Then come its method, target, protocol, `traceparent`, and the client's and the
    /// server's address: each a 16-bit length and that much UTF-8, padded to whole words.
    pub const SERVED: u8 = 6;
    /// The request's id follows.
    pub const BIND: u8 = 7;
    pub const UNBIND: u8 = 8;
    /// The operand is the status. The request's id follows.
    pub const FINISHED: u8 = 9;
    /// A token for the innermost function's call follows.
    pub const HAND_OFF: u8 = 10;
    /// The operand is the function. The tokens of its cause and of a reply follow, or 0 for none.
    pub const CALLBACK: u8 = 11;
    /// The call's token follows.
    pub const SUSPEND: u8 = 12;
    /// The operand is the function. The call's token follows.
    pub const RESUME: u8 = 13;
    /// The operand is a length in bytes. That much JSON follows, for the runtime's own decoder.
    pub const NOTE: u8 = 14;
    /// The token of the call that handed this work off follows, or 0. It lasts until an `UNBIND`.
    pub const TAKE_UP: u8 = 15;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    /// The thread that owns the records, which is not always the one that fires the probe.
    pub track: u32,
    pub tid: u32,
    /// How many records the track sent before these, wrapping. A jump shows a lost batch.
    pub first_record: u32,
    pub records: u32,
    /// The track has no more records from before this time.
    pub complete_until: u64,
    /// If not 0, the address of the firing thread's [`Position`]: watch that thread's syscalls.
    pub position: u64,
}

/// How deep muted calls nest. A deeper call is timed.
pub const MAX_MUTED_LEVELS: usize = 30;

/// Where a thread is, kept current by its agent and copied onto each of its syscalls.
///
/// Muted calls have no timestamps, so nothing else could place a syscall beneath one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Position {
    /// 0 while the thread is outside any flow, and its syscalls are of no interest.
    pub track: u32,
    pub muted_levels: u32,
    /// The muted calls beneath the innermost timed one, outermost first.
    pub muted: [u32; MAX_MUTED_LEVELS],
}
