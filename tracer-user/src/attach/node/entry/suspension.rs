//! Puts off Ctrl-Z while a thread is held, or that thread would stand still for as long as we do.

use std::{
    mem::zeroed,
    ptr::null_mut,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

/// How many are putting it off, and what the signal did before the first.
static HOLDERS: Mutex<(usize, Option<libc::sigaction>)> = Mutex::new((0, None));
static IS_DUE: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int) {
    IS_DUE.store(true, Ordering::SeqCst);
}

pub struct Postponed(());

impl Postponed {
    /// `None` if a stop is waiting for the others to finish.
    pub fn new() -> Option<Self> {
        let mut holders = HOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        if holders.0 == 0 {
            // SAFETY: zeroes are a valid `sigaction`, and the handler only stores to an atomic.
            unsafe {
                let (mut ours, mut earlier): (libc::sigaction, _) = (zeroed(), zeroed());
                (ours.sa_sigaction, ours.sa_flags) = (note as *const () as usize, libc::SA_RESTART);
                libc::sigaction(libc::SIGTSTP, &ours, &mut earlier);
                holders.1 = Some(earlier);
            }
        } else if IS_DUE.load(Ordering::SeqCst) {
            return None;
        }
        holders.0 += 1;
        Some(Self(()))
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        let mut holders = HOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        holders.0 -= 1;
        if let (0, Some(earlier)) = &*holders {
            // SAFETY: this puts back what the kernel gave us, and `raise` touches no memory.
            unsafe {
                libc::sigaction(libc::SIGTSTP, earlier, null_mut());
                if IS_DUE.swap(false, Ordering::SeqCst) {
                    libc::raise(libc::SIGTSTP);
                }
            }
        }
    }
}
