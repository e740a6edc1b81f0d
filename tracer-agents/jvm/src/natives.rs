//! What the agent's Java code needs to stay within its bounds, take no lock, and see its stack.

use std::{
    ffi::c_void,
    sync::{
        OnceLock,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tracer_common::protocol::{batch::Position, control::Limits};

use crate::{
    helper,
    jni::{Argument, Env, Object, Result},
    jvmti::Jvmti,
    rewriter::method_id,
};

/// One for each platform thread whose syscalls are watched. Java reuses those of ended threads.
const MAX_POSITIONS: usize = 1 << 15;
const POSITION_WORDS: usize = size_of::<Position>() / 4;

/// It lies within one page, as eBPF cannot read from a page that nobody has touched yet.
#[repr(align(128))]
struct Room([AtomicU32; POSITION_WORDS]);
const _: () = assert!(size_of::<Room>() == align_of::<Room>());

static POSITIONS: [Room; MAX_POSITIONS] =
    [const { Room([const { AtomicU32::new(0) }; POSITION_WORDS]) }; MAX_POSITIONS];
static POSITIONS_USED: AtomicUsize = AtomicUsize::new(0);

/// A constructor is never so far beneath a method that its `super(…)` calls.
const MAX_FRAMES: usize = 1024;
static JVMTI: OnceLock<Jvmti> = OnceLock::new();

pub fn register(env: Env, jvmti: Jvmti) -> Result<()> {
    JVMTI.get_or_init(|| jvmti);
    let natives: [(_, _, _, *mut c_void); _] = [
        ("Records", c"pause", c"()V", pause as _),
        ("Track", c"isConstructing", c"(I)Z", is_constructing as _),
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
    env.new_buffer(&POSITIONS.get(POSITIONS_USED.fetch_add(1, Relaxed))?.0)
}

/// Whether that constructor is on the calling thread's stack, as far as can be told.
extern "system" fn is_constructing(env: Env, _class: Object, function: u32) -> bool {
    let Some(jvmti) = JVMTI.get() else { return true };
    let is_it = |id| {
        let method = Some(jvmti.method(id)).filter(|method| method.name == "<init>")?;
        let class =
            env.scoped(|| Ok(jvmti.owner(id).and_then(|it| jvmti.class_name(it)))).ok()??;
        Some(method_id(&class.replace('/', "."), &method.name, &method.descriptor)? == function)
    };
    jvmti
        .running(MAX_FRAMES)
        .ok()
        .is_none_or(|all| all.into_iter().any(|id| is_it(id) == Some(true)))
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
