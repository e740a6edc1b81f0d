//! What the uprobes on V8's interpreter report, and the mailbox that the Node agent keeps for them.

use bytemuck::{Pod, Zeroable};

pub mod action {
    pub const CALL: u8 = 0;
    pub const RESUME: u8 = 1;
    pub const RETURN: u8 = 2;
    pub const SUSPEND: u8 = 3;
    /// An exception reached a handler. Every frame below [`super::Event::frame`] has thrown.
    pub const CATCH: u8 = 4;
    /// The running async function is about to return by rejecting its promise.
    pub const REJECT: u8 = 5;
}

/// What kind of function suspends, in the order of V8's instance types.
pub mod flavour {
    pub const NONE: u8 = 0;
    pub const GENERATOR: u8 = 1;
    pub const ASYNC_FUNCTION: u8 = 2;
    pub const ASYNC_GENERATOR: u8 = 3;
}

/// Offsets in the agent's mailbox, an `ArrayBuffer`. `mailbox.js` has the same.
pub mod mailbox {
    pub const MAGIC: u64 = u64::from_le_bytes(*b"ajaxmail");
    /// A [`super::Context`], and directly after it the text of a note.
    pub const CONTEXT: u64 = 16;
    pub const NOTE_LENGTH: u64 = 8;
    /// A bit for each script id, set if the script is traced.
    pub const SCRIPTS: u64 = 16 * 1024;
    pub const MAX_SCRIPTS: u64 = 8 * 1024 * 1024;
    /// The marker's second argument, by which a worker makes itself known. The third is its number.
    pub const GREETING: u64 = 0x3a7a_3a7a;
}

/// How many worker threads can be traced at once.
pub const MAX_WORKERS: u32 = 4096;

/// What the thread is working for. The agent writes doubles, which the probes only copy.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Context {
    /// The id of the newest promise.
    pub made: f64,
    /// The promise whose reaction is running.
    pub running: f64,
    /// The request whose listeners are running.
    pub listening: f64,
    /// The request whose reply led to the running reaction.
    pub reply: f64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Event {
    pub action: u8,
    pub flavour: u8,
    /// How many collections there have been, wrapping.
    pub collections: u16,
    pub script: u32,
    /// The frame pointer; for a catch, the handler's stack pointer.
    pub frame: u64,
    /// The first bytes of the function's source position table, which tell where it starts.
    pub positions: [u8; 8],
    /// The generator object's address, which holds until the next collection.
    pub generator: u64,
    pub context: Context,
}

/// Offsets and instance types that differ between versions of V8.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    pub function_shared: u32,
    pub shared_script: u32,
    pub map_type: u32,
    /// 0 unless pinning puts a `DebugInfo` between a function and its script, as in Node 20.
    pub debug_info_type: u32,
    pub async_function_type: u32,
    pub bytecode_positions: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct State {
    pub layout: Layout,
    /// The script that holds only the agent's marker function.
    pub marker_script: u32,
    pub collections: u32,
    /// Found at the marker's first call.
    pub mailbox: u64,
    /// The outermost traced frame, or 0 if none is on the stack.
    pub outermost: u64,
    /// The last `new.target` since a collection that was no generator. Mostly it is `undefined`.
    pub plain_target: u64,
    /// Of a worker: the index of its target, and its own number.
    pub target: u32,
    pub thread: u32,
}
