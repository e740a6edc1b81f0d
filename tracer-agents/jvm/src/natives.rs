//! The native methods of the agent's Java classes.

use std::{
    ffi::c_void,
    mem::MaybeUninit,
    panic::catch_unwind,
    sync::{
        OnceLock,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tracer_common::{
    protocol::{
        batch::{Header, MAX_WORDS, Position},
        control::Named,
    },
    sql,
    vocabulary::Kind,
};

use crate::{
    arch,
    error::Result,
    functions::method_id,
    heap, helper,
    jni::{Env, Object},
    jvmti::Jvmti,
    rewriter::with_rewriter,
    usdt,
};

/// One for each platform thread whose syscalls are watched, and one that those share which have left
/// the JVM. Java reuses the positions of ended threads.
const MAX_POSITIONS: usize = (1 << 15) + 1;
const POSITION_WORDS: usize = size_of::<Position>() / 4;

/// It lies within one page, as eBPF cannot read from a page that nobody has touched yet.
#[repr(align(128))]
struct PositionSlot([AtomicU32; POSITION_WORDS]);
const _: () = assert!(size_of::<PositionSlot>() == align_of::<PositionSlot>());

static POSITIONS: [PositionSlot; MAX_POSITIONS] =
    [const { PositionSlot([const { AtomicU32::new(0) }; POSITION_WORDS]) }; MAX_POSITIONS];
static POSITIONS_USED: AtomicUsize = AtomicUsize::new(0);

/// A constructor is never so far beneath a method that its `super(…)` calls.
const MAX_FRAMES: usize = 1024;
static JVMTI: OnceLock<Jvmti> = OnceLock::new();

pub fn register(env: Env, jvmti: Jvmti) -> Result<()> {
    JVMTI.get_or_init(|| jvmti);
    let natives: [(_, _, _, *mut c_void); _] = [
        ("Records", c"send", c"(IIIIJLjava/nio/ByteBuffer;[JII)V", send as _),
        ("Records", c"currentTid", c"()I", current_tid as _),
        ("Probe", c"tag", c"(Ljava/lang/Object;I)V", heap::tag as _),
        ("Clock", c"counterFunction", c"()J", counter_function as _),
        ("Clock", c"counter", c"()J", counter as _),
        (
            "Getter",
            c"makeAccessible",
            c"(Ljava/lang/reflect/AccessibleObject;)V",
            make_accessible as _,
        ),
        ("Authors", c"isTraced", c"(Ljava/lang/String;)Z", is_traced as _),
        (
            "SqlNames",
            c"function",
            c"(Ljava/lang/String;[Ljava/lang/String;)I",
            statement_function as _,
        ),
        (
            "Names",
            c"function",
            c"(ILjava/lang/String;Ljava/lang/String;Ljava/lang/String;I)I",
            other_function as _,
        ),
        ("Throws", c"trace", c"(Ljava/lang/Throwable;)[Ljava/lang/StackTraceElement;", trace as _),
        ("Throws", c"message", c"(Ljava/lang/Throwable;)Ljava/lang/String;", message as _),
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

/// If this fails, the use of the member does, which is reported.
extern "system" fn make_accessible(env: Env, _class: Object, member: Object) {
    let _ = env.set_flag(member, c"override");
}

extern "system" fn is_traced(env: Env, _class: Object, name: Object) -> bool {
    env.text(name).is_ok_and(|name| with_rewriter(|it| it.traced.contains(&name)) == Some(true))
}

const HEADER_WORDS: usize = size_of::<Header>() / 8;

extern "system" fn send(
    env: Env,
    _class: Object,
    track: u32,
    tid: u32,
    first_record: u32,
    records: u32,
    complete_until: u64,
    position: Option<Object>,
    words: Object,
    from: i32,
    to: i32,
) {
    let position = position.map_or(0, |buffer| env.buffer_address(buffer));
    let header = Header { track, tid, first_record, records, complete_until, position };
    let length = HEADER_WORDS + (to.saturating_sub(from).max(0) as usize).min(MAX_WORDS);
    let mut memory = [MaybeUninit::<u64>::uninit(); HEADER_WORDS + MAX_WORDS];
    memory[..length].fill(MaybeUninit::new(0));
    // SAFETY: the line above initialised these words.
    let batch = unsafe { memory[..length].assume_init_mut() };
    batch[..HEADER_WORDS].copy_from_slice(bytemuck::cast_slice(&[header]));
    if env.read_longs(words, from, &mut batch[HEADER_WORDS..]).is_ok() {
        usdt::fire(batch.as_ptr().cast(), size_of_val(batch));
    }
}

extern "system" fn current_tid(_env: Env, _class: Object) -> i32 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

extern "system" fn counter(_env: Env, _class: Object) -> u64 {
    arch::read_cycle_counter()
}

extern "system" fn counter_function(_env: Env, _class: Object) -> extern "C" fn() -> u64 {
    arch::read_cycle_counter
}

extern "system" fn statement_function(
    env: Env,
    _class: Object,
    driver: Object,
    texts: Object,
) -> u32 {
    let (Ok(driver), Ok(texts)) = (env.text(driver), env.texts(texts)) else { return 0 };
    let id = catch_unwind(|| {
        // Before the lock, which every thread that loads a class needs.
        let masked: Vec<String> = texts.iter().map(|text| sql::masked(text, &driver)).collect();
        let text = match &masked[..] {
            [] => return with_rewriter(|it| it.statements.check())?,
            [one] => one.clone(),
            several => sql::bounded(format!("BATCH {}", several.join("; "))),
        };
        with_rewriter(|it| it.statements.function(text))?
    });
    id.ok().flatten().unwrap_or(0)
}

extern "system" fn other_function(
    env: Env,
    _class: Object,
    kind: i32,
    name: Object,
    detail: Option<Object>,
    file: Option<Object>,
    line: i32,
) -> u32 {
    let [name, signature, file] = [Some(name), detail, file].map(|it| env.text(it?).ok());
    let Some((&kind, name)) = Kind::ALL.get(kind as usize).zip(name) else { return 0 };
    let line = u32::try_from(line).ok().filter(|&line| line > 0);
    let named = Named { signature, line, ..Named::new(0, kind, name) };
    with_rewriter(|it| it.statements.other(named, file)).flatten().unwrap_or(0)
}

extern "system" fn trace(env: Env, _class: Object, thrown: Object) -> Option<Object> {
    env.get(thrown, c"getOurStackTrace", c"()[Ljava/lang/StackTraceElement;").ok()?
}

extern "system" fn message(env: Env, _class: Object, thrown: Object) -> Option<Object> {
    env.object_field(thrown, c"detailMessage", c"Ljava/lang/String;").ok()?
}
