//! What an agent hands to the USDT probe `ajaxtrace:batch`: a [`Header`], then 64-bit words.
//!
//! A record starts with one word: a 4-bit [`tag`], a 20-bit operand, and the low 40 bits of the
//! monotonic clock. Those cover 18 minutes, and the time of the probe hit supplies the rest.

use bytemuck::{Pod, Zeroable};

pub const PROVIDER: &str = "ajaxtrace";
pub const PROBE: &str = "batch";

/// Defines constants, and lists them in `CONSTANTS` for the other languages.
macro_rules! shared {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: $type = $value;)*
        pub const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}
pub(crate) use shared;

shared! {
    MAX_WORDS: usize = 2048;
    TIME_BITS: u32 = 40;
    OPERAND_BITS: u32 = 20;
    /// The low bits of a note's operand, which count its words. The rest are its kind.
    NOTE_LENGTH_BITS: u32 = 12;
    /// The low bits of a count's time, which hold its level.
    LEVEL_BITS: u32 = 8;
    /// No thread's. The `complete_until` of its batches is a heartbeat, and holds for every track.
    NO_TRACK: u32 = 0;
    /// In Firefox, a content process has so many tracks, of which the first is its main thread's.
    TRACKS_PER_PROCESS: u32 = 1 << 12;
    /// In Firefox, that of the parent process.
    PARENT_TRACK: u32 = 1;
    /// How deep muted calls nest. A deeper call is timed.
    MAX_MUTED_LEVELS: usize = 30;

    // Offsets in bytes.
    HEADER_TRACK: usize = core::mem::offset_of!(Header, track);
    HEADER_TID: usize = core::mem::offset_of!(Header, tid);
    HEADER_FIRST_RECORD: usize = core::mem::offset_of!(Header, first_record);
    HEADER_RECORDS: usize = core::mem::offset_of!(Header, records);
    HEADER_COMPLETE_UNTIL: usize = core::mem::offset_of!(Header, complete_until);
    HEADER_POSITION: usize = core::mem::offset_of!(Header, position);
    HEADER_BYTES: usize = size_of::<Header>();
    /// Of the memory in which a JavaScript thread gathers a batch, and which ajaxtrace reads if the
    /// thread is cut off. It has a header with no count, then the records, then zeroes.
    BUFFER_BYTES: usize = size_of::<Header>() + 8 * MAX_WORDS;
    POSITION_TRACK: usize = core::mem::offset_of!(Position, track);
    POSITION_LEVELS: usize = core::mem::offset_of!(Position, muted_levels);
    POSITION_MUTED: usize = core::mem::offset_of!(Position, muted);
}

/// Only what every call may need has a tag. Anything else is a note, of which there can be 256 kinds.
pub mod tag {
    shared! {
        /// The operand is the function.
        ENTER: u8 = 1;
        /// It also ends a `BIND` or a `TAKE_UP`.
        RETURN: u8 = 2;
        THROW: u8 = 3;
        /// The innermost call was still running when tracing ended.
        LEFT_OPEN: u8 = 4;
        /// The operand is the function. In place of a time it has how many threw, above the level
        /// beneath the innermost timed call. The count and the estimated nanoseconds follow.
        COUNTED: u8 = 5;
        /// The token of a served request follows.
        BIND: u8 = 6;
        /// A token for the innermost function's call follows.
        HAND_OFF: u8 = 7;
        /// The token of the call that handed this work off follows, or 0.
        TAKE_UP: u8 = 8;
        /// The operand is the function. The tokens of its cause and of a reply follow, or 0 for none.
        CALLBACK: u8 = 9;
        /// The call's token follows.
        SUSPEND: u8 = 10;
        /// The operand is the function. The call's token follows.
        RESUME: u8 = 11;
        /// The operand is its kind above its length. Its fields follow.
        NOTE: u8 = 12;
    }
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
