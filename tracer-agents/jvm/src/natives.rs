//! What the agent's Java code needs to stay within its bounds, and to take no lock.

use std::{
    ffi::c_void,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tracer_common::{batch::Position, lease::Limits};

use crate::{
    helper,
    jni::{Argument, Env, Object, Result},
};

/// One for each platform thread whose syscalls are watched. Java reuses those of ended threads.
const MAX_POSITIONS: usize = 1 << 15;
const POSITION_WORDS: usize = size_of::<Position>() / 4;

static POSITIONS: [[AtomicU32; POSITION_WORDS]; MAX_POSITIONS] =
    [const { [const { AtomicU32::new(0) }; POSITION_WORDS] }; MAX_POSITIONS];
static POSITIONS_USED: AtomicUsize = AtomicUsize::new(0);

pub fn register(env: Env) -> Result<()> {
    let natives: [(_, _, _, *mut c_void); _] = [
        ("Records", c"pause", c"()V", pause as _),
        ("Position", c"allocate", c"()Ljava/nio/ByteBuffer;", allocate_position as _),
    ];
    natives.into_iter().try_for_each(|(class, name, descriptor, function)| {
        let class = env.find_class(&helper::class_name(class))?;
        // SAFETY: each function above has the parameters and result of its descriptor.
        unsafe { env.register(class, name, descriptor, function) }
    })
}

/// Unlike Java's ways to wait, this keeps a virtual thread on its carrier.
extern "system" fn pause(_env: Env, _class: Object) {
    std::thread::sleep(Duration::from_micros(10));
}

/// `ByteBuffer.allocateDirect` takes a lock, and counts against the application's limit.
extern "system" fn allocate_position(env: Env, _class: Object) -> Option<Object> {
    env.new_buffer(POSITIONS.get(POSITIONS_USED.fetch_add(1, Relaxed))?)
}

/// Refuses a JVM whose heap is nearly full.
pub fn set_heap_budget(env: Env, limits: Limits) -> Result<()> {
    let budget = env.find_class(&helper::class_name("Budget"))?;
    let most = limits.memory.map_or(i32::MAX, |room| (room / 4).try_into().unwrap_or(i32::MAX));
    match env.call_static(budget, c"reset", c"(I)J", &[Argument::Number(most)])?.number {
        0 => Err("it has under 4 MB of heap free\n  \
                  help: try again after its next collection, or restart it with a higher -Xmx"
            .into()),
        _ => Ok(()),
    }
}
