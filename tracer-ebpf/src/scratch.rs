//! Room for what a uprobe's program cannot have on its stack.
//!
//! From Linux 6.13, a function whose frame rounds up to 64 bytes gets a stack of its own on each
//! CPU. A uprobe's program can be preempted, and the next thread to run it there overwrites that
//! frame, pointers included. A per-CPU map has the same race, so this room belongs to a thread.

use aya_ebpf::{
    helpers::bpf_get_current_pid_tgid,
    macros::map,
    maps::{Array, HashMap},
};

use crate::ring::{Source, add};

type Room = [u64; 26];

/// How many threads can be within a program at once, running or preempted.
const MAX_BORROWERS: u32 = 2048;

/// Keyed by process and thread id together.
#[map]
static SCRATCH: HashMap<u64, Room> = HashMap::with_max_entries(MAX_BORROWERS, 0);

#[map]
static BLANK_SCRATCH: Array<Room> = Array::with_max_entries(1, 0);

/// Lends a zeroed `T` to `work`. If there is no room, that counts as a lost event.
///
/// # Safety
///
/// Zeroes must be a valid `T`, and `work` must not borrow again.
#[inline(always)]
pub unsafe fn borrow<T>(source: &mut Source, work: impl FnOnce(&mut Source, &mut T)) {
    const { assert!(size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>()) };
    let id = bpf_get_current_pid_tgid();
    let Some(blank) = BLANK_SCRATCH.get(0) else { return };
    let room = SCRATCH.insert(id, blank, 0).ok().and_then(|()| SCRATCH.get_ptr_mut(id));
    let Some(room) = room else { return add(&mut source.state.lost, 1) };
    // SAFETY: the map is preallocated, a `T` fits, and only this thread has this key.
    work(source, unsafe { &mut *room.cast() });
    let _ = SCRATCH.remove(id);
}
