//! The USDT probe `ajaxtrace:batch`, which the JVM's agent and the JavaScript addon both have.

/// Fires the probe. While nothing is attached to it, this is one `nop`.
///
/// The one-byte `nop` is emulated by every kernel. A long one may be turned into a syscall,
/// which a sandbox can forbid. The note follows SystemTap's `sys/sdt.h`, with no semaphore.
#[inline(never)]
pub fn fire(batch: *const u8, bytes: usize) {
    // SAFETY: the only instruction is a `nop`; the rest is data in sections of its own.
    unsafe {
        core::arch::asm!(
            "990: nop",
            ".pushsection .note.stapsdt, \"\", \"note\"",
            ".balign 4",
            ".4byte 992f-991f, 994f-993f, 3",
            "991: .asciz \"stapsdt\"",
            "992: .balign 4",
            "993: .8byte 990b, 0, 0",
            ".asciz \"ajaxtrace\", \"batch\", \"8@%rdi 8@%rsi\"",
            "994: .balign 4",
            ".popsection",
            in("rdi") batch,
            in("rsi") bytes,
            options(att_syntax, nostack, preserves_flags, readonly),
        );
    }
}
