//! What each syscall works on, and the decoding of what the kernel programs found there.

use std::net::{IpAddr, SocketAddr};

use syscalls::Sysno;
use tracer_common::syscall::{MAX_DETAIL, Socket, Syscall, detail, subject};

#[rustfmt::skip]
const SUBJECTS: &[(u8, &[Sysno])] = {
    use Sysno::*;
    &[
        (subject::DESCRIPTOR, &[
            read, write, close, fstat, lseek, ioctl, pread64, pwrite64, readv, writev, preadv,
            pwritev, preadv2, pwritev2, dup, dup2, dup3, sendfile, sendto, recvfrom, sendmsg,
            recvmsg, sendmmsg, recvmmsg, shutdown, listen, getsockname, getpeername, setsockopt,
            getsockopt, fcntl, flock, fsync, fdatasync, ftruncate, fallocate, fadvise64, getdents64,
            fchdir, fchmod, fchown, fstatfs, fgetxattr, fsetxattr, copy_file_range, splice,
        ]),
        (subject::FIRST_PATH, &[
            open, creat, stat, lstat, access, execve, truncate, chdir, rename, mkdir, rmdir, link,
            unlink, symlink, readlink, chmod, chown, lchown, statfs, utimes, getxattr, lgetxattr,
        ]),
        (subject::SECOND_PATH, &[
            openat, openat2, newfstatat, statx, faccessat, faccessat2, mkdirat, unlinkat, renameat,
            renameat2, linkat, readlinkat, fchmodat, fchownat, utimensat, execveat,
            inotify_add_watch,
        ]),
        (subject::DESCRIPTOR_AT_EXIT, &[connect, bind]),
        (subject::RETURNED_DESCRIPTOR, &[accept, accept4]),
    ]
};

pub fn subjects() -> impl Iterator<Item = (u32, u8)> {
    SUBJECTS
        .iter()
        .flat_map(|(subject, calls)| calls.iter().map(|call| (call.id() as u32, *subject)))
}

pub fn name(number: u32) -> String {
    Sysno::new(number as usize)
        .map_or_else(|| format!("syscall_{number}"), |call| call.name().into())
}

/// From a record of the ring, which ends after the detail.
pub fn parse(payload: &[u8]) -> Syscall {
    let mut call: Syscall = bytemuck::Zeroable::zeroed();
    let length = payload.len().min(size_of::<Syscall>());
    bytemuck::bytes_of_mut(&mut call)[..length].copy_from_slice(&payload[..length]);
    call
}

/// The path or socket.
pub fn detail(call: &Syscall) -> Option<String> {
    let bytes = call.detail.get(..call.detail_length.into())?;
    let text = String::from_utf8_lossy(bytes);
    let from_root = || text.split_terminator('\0').rev().collect::<Vec<_>>().join("/");
    Some(match call.detail_kind {
        detail::PATH if bytes.len() >= MAX_DETAIL => format!("{text}…"),
        detail::PATH if !bytes.is_empty() => text.into_owned(),
        detail::COMPONENTS => format!("/{}", from_root()),
        detail::CUT_COMPONENTS => format!("…/{}", from_root()),
        detail::ANONYMOUS => from_root(),
        detail::PIPE => "pipe".into(),
        detail::SOCKET => describe_socket(&bytemuck::try_pod_read_unaligned(bytes).ok()?),
        _ => return None,
    })
}

fn describe_socket(socket: &Socket) -> String {
    let address = |whole @ [a, b, c, d, ..]: [u8; 16]| match i32::from(socket.family) {
        libc::AF_INET => IpAddr::from([a, b, c, d]),
        _ => IpAddr::from(whole).to_canonical(),
    };
    let local = SocketAddr::new(address(socket.local_address), socket.local_port);
    let remote = address(socket.remote_address);
    match (i32::from(socket.family), u16::from_be_bytes(socket.remote_port)) {
        (libc::AF_INET | libc::AF_INET6, 0) => local.to_string(),
        (libc::AF_INET | libc::AF_INET6, port) => {
            format!("{local}->{}", SocketAddr::new(remote, port))
        }
        (libc::AF_UNIX, _) => "unix socket".into(),
        _ => "socket".into(),
    }
}
