//! Keeps resident memory close to what is in use.

/// glibc raises its threshold for mapping a block each time that one is freed. A large call tree
/// then doubles its way up by copying, and the heap keeps the old copies. A fixed one ends that.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 6 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}
