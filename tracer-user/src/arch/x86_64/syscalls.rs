//! What each syscall works on.

use syscalls::Sysno;
use tracer_common::syscall::subject;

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
