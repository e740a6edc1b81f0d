//! What JavaScript cannot do for itself: fire the USDT probe, and wait for ajaxtrace's answer
//! without turning the event loop. `launch/session.js` has the other side of each function.

extern crate alloc;

#[allow(dead_code, reason = "the stubs use the rest")]
mod napi;
mod socket;
mod stack;
mod tcp;
#[path = "../../../usdt.rs"]
mod usdt;

use std::{ffi::c_void, os::fd::RawFd, ptr::null_mut};

use napi::{CallInfo, Env, UNDEFINED, Value};

extern "C" fn connect(env: Env, info: CallInfo) -> Value {
    let [name] = env.arguments(info);
    socket::connect(&env.bytes_of(name)).map_or(UNDEFINED, |socket| env.number(socket.into()))
}

extern "C" fn tell(env: Env, info: CallInfo) -> Value {
    let [socket, message] = env.arguments(info);
    let told = socket::tell(env.number_of(socket) as RawFd, &env.bytes_of(message));
    told.map_or(UNDEFINED, |()| env.number(1.0))
}

extern "C" fn ask(env: Env, info: CallInfo) -> Value {
    let [socket, message] = env.arguments(info);
    let answer = socket::ask(env.number_of(socket) as RawFd, &env.bytes_of(message));
    answer.map_or(UNDEFINED, |answer| env.text(&answer))
}

extern "C" fn enlarge_stack(env: Env, info: CallInfo) -> Value {
    let [bytes, factor] = env.arguments(info).map(|it| env.number_of(it) as usize);
    stack::enlarge(bytes, factor);
    UNDEFINED
}

/// ajaxtrace sends nothing unasked, so all that there can be to read is the end.
extern "C" fn has_ended(env: Env, info: CallInfo) -> Value {
    let [socket] = env.arguments(info);
    let mut watched =
        libc::pollfd { fd: env.number_of(socket) as RawFd, events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one `pollfd`.
    env.number(unsafe { libc::poll(&mut watched, 1, 0) }.max(0).into())
}

extern "C" fn hang_up(env: Env, info: CallInfo) -> Value {
    let [socket] = env.arguments(info);
    // SAFETY: the descriptor is the one that `connect` gave, and its owner forgets it now.
    unsafe { libc::close(env.number_of(socket) as RawFd) };
    UNDEFINED
}

extern "C" fn fire(env: Env, info: CallInfo) -> Value {
    let [batch, length] = env.arguments(info);
    usdt::fire(env.address_of(batch).cast(), env.number_of(length) as usize);
    UNDEFINED
}

extern "C" fn address_of(env: Env, info: CallInfo) -> Value {
    let [array] = env.arguments(info);
    env.number(env.address_of(array) as usize as f64)
}

/// Room for a thread's position.
extern "C" fn lasting_memory(env: Env, _: CallInfo) -> Value {
    /// It lies within one page, as eBPF cannot read from a page that nobody has touched yet.
    #[repr(align(256))]
    struct Room(#[allow(dead_code, reason = "JavaScript uses it")] [u32; 64]);
    // SAFETY: nothing else knows of the box, which is never freed.
    unsafe {
        env.array_buffer(Box::into_raw(Box::new(Room([0; 64]))).cast(), size_of::<Room>(), keep)
    }
}

extern "C" fn keep(_: Env, _: *mut c_void, _: usize) {}

/// A mapping that ajaxtrace can open and keep.
extern "C" fn shared_memory(env: Env, info: CallInfo) -> Value {
    extern "C" fn unmap(_: Env, data: *mut c_void, bytes: usize) {
        // SAFETY: the runtime is done with the mapping.
        unsafe { libc::munmap(data, bytes) };
    }
    let [bytes] = env.arguments(info).map(|it| env.number_of(it) as usize);
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // A main thread may run JavaScript after its finalisers, as the process exits.
    let free = if thread_id() == std::process::id() { keep } else { unmap };
    // SAFETY: the kernel chooses an address that is not in use, and only `free` unmaps it.
    unsafe {
        match libc::mmap(null_mut(), bytes, access, kind, -1, 0) {
            libc::MAP_FAILED => UNDEFINED,
            data => env.array_buffer(data, bytes, free),
        }
    }
}

extern "C" fn monotonic(env: Env, _: CallInfo) -> Value {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    env.number(time.tv_sec as f64 * 1e9 + time.tv_nsec as f64)
}

fn thread_id() -> u32 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

extern "C" fn tid(env: Env, _: CallInfo) -> Value {
    env.number(thread_id().into())
}

#[unsafe(no_mangle)]
pub extern "C" fn napi_register_module_v1(env: Env, exports: Value) -> Value {
    let functions: [(_, napi::Callback); 13] = [
        (c"receivedAgo", tcp::received_ago),
        (c"connect", connect),
        (c"tell", tell),
        (c"ask", ask),
        (c"hasEnded", has_ended),
        (c"hangUp", hang_up),
        (c"fire", fire),
        (c"addressOf", address_of),
        (c"monotonic", monotonic),
        (c"tid", tid),
        (c"lastingMemory", lasting_memory),
        (c"sharedMemory", shared_memory),
        (c"enlargeStack", enlarge_stack),
    ];
    functions.into_iter().for_each(|(name, callback)| env.export(exports, name, callback));
    exports
}
