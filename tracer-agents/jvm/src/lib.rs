//! The library that ajaxtrace loads into a JVM through its attach socket.
//!
//! It rewrites the selected classes to call the Java code in `probe/`, which buffers records and
//! hands them to the USDT probe here. All of that lasts as long as a lease: see [`session`].

mod arch;
mod classes;
mod error;
mod fitting;
mod functions;
mod heap;
mod helper;
mod hooks;
mod jni;
mod jvmti;
mod lease;
mod loaded;
mod monitors;
mod natives;
mod retransform;
mod rewriter;
mod room;
mod selection;
mod session;
mod startup;
mod statements;
mod survey;
#[cfg(test)]
mod tests;
#[path = "../../usdt.rs"]
mod usdt;

use std::{
    ffi::{CStr, OsStr, c_char, c_void},
    os::{
        linux::net::SocketAddrExt,
        unix::{ffi::OsStrExt, net::SocketAddr},
    },
    time::Duration,
};

use jni_sys::{JavaVM, jint};

/// Connects to the lease socket that `options` names, and leaves the rest to a thread of its own.
/// Returns 0, or an `errno` that ajaxtrace reports.
///
/// # Safety
///
/// Only a JVM may call this, as JVMTI specifies.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnAttach(
    vm: *mut JavaVM,
    options: *const c_char,
    _reserved: *mut c_void,
) -> jint {
    if options.is_null() {
        return libc::EINVAL;
    }
    // SAFETY: the JVM passes itself, and its options as a C string.
    let (vm, options) = unsafe { (jni::Vm::new(vm), CStr::from_ptr(options)) };
    let Some(group) = once_started(vm) else { return libc::EAGAIN };
    let started = SocketAddr::from_pathname(OsStr::from_bytes(options.to_bytes()))
        .and_then(|address| lease::Lease::connect(&address))
        .and_then(|lease| session::thread().spawn(move || session::run(vm, group, lease, || {})));
    started.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |_| 0)
}

/// Before JDK 21 a JVM loads agents while it is still starting, when Java code may crash it.
fn once_started(vm: jni::Vm) -> Option<jni::Global> {
    let pause = Duration::from_millis(5);
    (0..1000).find_map(|_| {
        jvmti::Jvmti::system_thread_group(vm).ok_or_else(|| std::thread::sleep(pause)).ok()
    })
}

/// The same for `-agentpath`, with the name of an abstract socket. The JVM starts whatever happens.
///
/// # Safety
///
/// Only a JVM may call this, as JVMTI specifies.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnLoad(
    vm: *mut JavaVM,
    options: *const c_char,
    _reserved: *mut c_void,
) -> jint {
    if !options.is_null() {
        // SAFETY: the JVM passes itself, and its options as a C string.
        let (vm, name) = unsafe { (jni::Vm::new(vm), CStr::from_ptr(options)) };
        let address = SocketAddr::from_abstract_name(name.to_bytes());
        if let Ok(lease) = address.and_then(|address| lease::Lease::connect(&address)) {
            startup::prepare(vm, lease);
        }
    }
    0
}
