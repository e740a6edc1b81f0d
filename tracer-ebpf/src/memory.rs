//! Reads of the target's and the kernel's memory. A bad address gives zero, never a fault.

use aya_ebpf::helpers::{
    bpf_probe_read_kernel, bpf_probe_read_kernel_buf, bpf_probe_read_user, generated,
};

#[inline(always)]
pub fn user_word(address: u64) -> u64 {
    // SAFETY: the helper checks the address, and any bits are a valid u64.
    unsafe { bpf_probe_read_user(address as *const u64) }.unwrap_or(0)
}

#[inline(always)]
pub fn kernel_word(address: u64) -> u64 {
    // SAFETY: the helper checks the address, and any bits are a valid u64.
    unsafe { bpf_probe_read_kernel(address as *const u64) }.unwrap_or(0)
}

#[inline(always)]
pub fn kernel_bytes(address: u64, into: &mut [u8]) {
    // SAFETY: the helper checks the address, and zeroes the slice if it is bad.
    let _ = unsafe { bpf_probe_read_kernel_buf(address as *const u8, into) };
}

/// Fills a plain record from the target's memory, or with zeroes.
#[inline(always)]
pub fn user_record<T: Copy>(address: u64, into: &mut T) {
    // SAFETY: the helper checks the address and writes exactly the size of `T`. Callers pass
    // records of integers and doubles, for which any bits are valid.
    unsafe {
        generated::bpf_probe_read_user(
            (into as *mut T).cast(),
            size_of::<T>() as u32,
            address as *const _,
        );
    }
}

/// Copies a string and its NUL. Returns how many bytes that was, or 0 if it is unreadable.
#[inline(always)]
pub fn user_string(address: u64, into: &mut [u8]) -> usize {
    // SAFETY: the helper checks the address and writes no more than the slice holds.
    let length = unsafe {
        generated::bpf_probe_read_user_str(
            into.as_mut_ptr().cast(),
            into.len() as u32,
            address as _,
        )
    };
    length.max(0) as usize
}

/// As [`user_string`], from the kernel.
#[inline(always)]
pub fn kernel_string(address: u64, into: &mut [u8]) -> usize {
    // SAFETY: the helper checks the address and writes no more than the slice holds.
    let length = unsafe {
        let destination = into.as_mut_ptr().cast();
        generated::bpf_probe_read_kernel_str(destination, into.len() as u32, address as _)
    };
    length.max(0) as usize
}
