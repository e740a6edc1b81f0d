//! Syscalls, as the kernel programs report them.

use bytemuck::{Pod, Zeroable};

use crate::protocol::batch::Position;

/// Above every x86-64 syscall number.
pub const SYSCALL_LIMIT: usize = 512;
/// How many threads can have their syscalls watched at once.
pub const MAX_THREADS: u32 = 16 * 1024;
/// A detail that reaches this length may have been cut.
pub const MAX_DETAIL: usize = 512;
/// The longest name of one file, with its NUL.
pub const MAX_COMPONENT: usize = 256;

/// Which argument says what a syscall works on.
pub mod subject {
    pub const NONE: u8 = 0;
    pub const DESCRIPTOR: u8 = 1;
    pub const FIRST_PATH: u8 = 2;
    pub const SECOND_PATH: u8 = 3;
    /// The first argument, which has no addresses until the call is over.
    pub const DESCRIPTOR_AT_EXIT: u8 = 4;
    pub const RETURNED_DESCRIPTOR: u8 = 5;
}

/// How to read [`Syscall::detail`].
pub mod detail {
    pub const NONE: u16 = 0;
    /// As the program passed it.
    pub const PATH: u16 = 1;
    /// The names from a file up to the root, each ended by a NUL.
    pub const COMPONENTS: u16 = 2;
    /// The same, but the root was not reached.
    pub const CUT_COMPONENTS: u16 = 3;
    /// A [`super::Socket`].
    pub const SOCKET: u16 = 4;
    pub const PIPE: u16 = 5;
    /// The name of a file that is in no directory, such as `[eventpoll]`.
    pub const ANONYMOUS: u16 = 6;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Syscall {
    /// 0 while no syscall is under way.
    pub start: u64,
    pub result: i64,
    pub number: u32,
    pub detail_kind: u16,
    pub detail_length: u16,
    pub position: Position,
    pub detail: [u8; MAX_DETAIL + MAX_COMPONENT],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Socket {
    pub family: u16,
    pub local_port: u16,
    pub remote_port: [u8; 2],
    pub local_address: [u8; 16],
    pub remote_address: [u8; 16],
}

/// A watched thread. Only that thread's own probe hits write to it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    /// The address of its [`Position`], or 0 if uprobes keep the track in `syscall`.
    pub position: u64,
    /// The first argument of the syscall under way.
    pub argument: u64,
    /// Has a track while the thread is off its CPU within a flow.
    pub switch: crate::observe::Switch,
    /// The kernel's total of its waits for a CPU, as it last left one.
    pub waited: u64,
    /// With `syscall`, which follows it directly, this is the record that goes to the ring.
    pub header: crate::ring::Header,
    pub syscall: Syscall,
}

/// Offsets in the running kernel's structures, from its BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelLayout {
    pub task_pid: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    pub task_files: u32,
    pub files_table: u32,
    pub table_size: u32,
    pub table_files: u32,
    pub file_inode: u32,
    pub file_mount: u32,
    pub file_dentry: u32,
    pub file_private: u32,
    pub inode_mode: u32,
    pub dentry_parent: u32,
    pub dentry_name: u32,
    pub mount_public: u32,
    pub mount_root: u32,
    pub mount_parent: u32,
    pub mount_point: u32,
    pub socket_sock: u32,
    pub sock_family: u32,
    pub sock_local_port: u32,
    pub sock_remote_port: u32,
    pub sock_local_v4: u32,
    pub sock_remote_v4: u32,
    pub sock_local_v6: u32,
    pub sock_remote_v6: u32,
}
