//! Lets V8 use more of its thread's stack. Its flag for that would change the key of its code caches.

use std::{ffi::c_void, mem, ptr::null_mut};

/// What native code may still need beneath V8's limit.
const RESERVE: usize = 1 << 20;

/// The lowest address of this thread's stack.
fn bottom() -> Option<usize> {
    let (mut address, mut size) = (null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        let mut attributes = mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&attributes, &mut address, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    (!address.is_null()).then_some(address as usize)
}

/// V8 may use `bytes` now, and is given as much of `factor` times that as the stack has.
pub fn enlarge(bytes: usize, factor: usize) -> Option<()> {
    let here = (&raw const bytes) as usize;
    let room = here.saturating_sub(bottom()? + RESERVE).min(bytes.saturating_mul(factor));
    // SAFETY: these are `v8::Isolate::GetCurrent()` and `SetStackLimit(uintptr_t)`, whose types are
    // in their names. JavaScript is calling us, so this thread has an isolate.
    unsafe {
        let current = libc::dlsym(libc::RTLD_DEFAULT, c"_ZN2v87Isolate10GetCurrentEv".as_ptr());
        let set = libc::dlsym(libc::RTLD_DEFAULT, c"_ZN2v87Isolate13SetStackLimitEm".as_ptr());
        let current: Option<extern "C" fn() -> *mut c_void> = mem::transmute(current);
        let set: Option<extern "C" fn(*mut c_void, usize)> = mem::transmute(set);
        let (current, set) = current.zip(set)?;
        (room > bytes).then(|| set(current(), here - room))
    }
}
