//! What differs between processors.

/// The processor's cycle counter. `Clock.java` calls it directly.
pub extern "C" fn read_cycle_counter() -> u64 {
    // SAFETY: the instruction touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}
