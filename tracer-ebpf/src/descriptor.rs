//! What a file descriptor refers to, read from the kernel's own structures.
//!
//! Asking `/proc` afterwards would race with the descriptor's reuse.

use core::mem::offset_of;

use aya_ebpf::{Global, helpers::generated::bpf_get_current_task};
use tracer_common::syscall::{KernelLayout, MAX_COMPONENT, MAX_DETAIL, Socket, Syscall, detail};

use crate::memory::{kernel_bytes, kernel_string, kernel_word};

#[unsafe(no_mangle)]
// SAFETY: the layout is all integers, and ajaxtrace overrides it before loading.
pub static KERNEL: Global<KernelLayout> = Global::new(unsafe { core::mem::zeroed() });

const TYPE_MASK: u64 = 0o170000;
const TYPE_SOCKET: u64 = 0o140000;
const TYPE_PIPE: u64 = 0o010000;
const AF_INET6: u16 = 10;
/// Directories and mounts to climb before a path counts as cut.
const MAX_STEPS: usize = 32;

#[inline(always)]
pub fn member(structure: u64, offset: u32) -> u64 {
    kernel_word(structure + u64::from(offset))
}

#[inline(never)]
pub fn describe(descriptor: u32, call: &mut Syscall) {
    let kernel = KERNEL.load();
    // SAFETY: the helper takes no arguments and cannot fail.
    let task = unsafe { bpf_get_current_task() };
    let table = member(member(task, kernel.task_files), kernel.files_table);
    if descriptor >= member(table, kernel.table_size) as u32 {
        return;
    }
    let file = kernel_word(member(table, kernel.table_files) + u64::from(descriptor) * 8);
    if file == 0 {
        return;
    }
    match member(member(file, kernel.file_inode), kernel.inode_mode) & TYPE_MASK {
        TYPE_SOCKET => describe_socket(&kernel, member(file, kernel.file_private), call),
        TYPE_PIPE => call.detail_kind = detail::PIPE,
        _ => describe_path(&kernel, file, call),
    }
}

#[inline(always)]
fn describe_socket(kernel: &KernelLayout, socket: u64, call: &mut Syscall) {
    let sock = member(socket, kernel.socket_sock);
    let (local, remote) = match member(sock, kernel.sock_family) as u16 {
        AF_INET6 => (kernel.sock_local_v6, kernel.sock_remote_v6),
        _ => (kernel.sock_local_v4, kernel.sock_remote_v4),
    };
    let mut copy = |from: u32, to: usize, length: usize| {
        kernel_bytes(sock + u64::from(from), &mut call.detail[to..to + length]);
    };
    copy(kernel.sock_family, offset_of!(Socket, family), 2);
    copy(kernel.sock_local_port, offset_of!(Socket, local_port), 2);
    copy(kernel.sock_remote_port, offset_of!(Socket, remote_port), 2);
    copy(local, offset_of!(Socket, local_address), 16);
    copy(remote, offset_of!(Socket, remote_address), 16);
    call.detail_kind = detail::SOCKET;
    call.detail_length = size_of::<Socket>() as u16;
}

/// Climbs as `__prepend_path` in the kernel's `fs/d_path.c` does.
#[inline(always)]
fn describe_path(kernel: &KernelLayout, file: u64, call: &mut Syscall) {
    let mut dentry = member(file, kernel.file_dentry);
    let mut mount = member(file, kernel.file_mount) - u64::from(kernel.mount_public);
    let mut root = member(mount, kernel.mount_root);
    call.detail_kind = detail::CUT_COMPONENTS;
    for _ in 0..MAX_STEPS {
        if dentry == root {
            let outer = member(mount, kernel.mount_parent);
            if outer == mount {
                call.detail_kind = detail::COMPONENTS;
                return;
            }
            dentry = member(mount, kernel.mount_point);
            mount = outer;
            root = member(mount, kernel.mount_root);
            continue;
        }
        // Read back from the map each time: the verifier then sees every step as the same
        // state, and does not explore each sum of lengths.
        // SAFETY: the reference is valid and aligned.
        let used = usize::from(unsafe { core::ptr::read_volatile(&call.detail_length) });
        if used >= MAX_DETAIL {
            return;
        }
        let name = member(dentry, kernel.dentry_name);
        let length = kernel_string(name, &mut call.detail[used..used + MAX_COMPONENT]);
        call.detail_length = (used + length) as u16;
        let parent = member(dentry, kernel.dentry_parent);
        if parent == dentry {
            call.detail_kind = detail::ANONYMOUS;
            return;
        }
        dentry = parent;
    }
}
