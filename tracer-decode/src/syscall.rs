//! Decodes a syscall's record, and what the kernel programs found that it works on.

use std::net::{IpAddr, SocketAddr};

use rustc_hash::FxHashMap;
use syscalls::Sysno;
use tracer_common::syscall::{MAX_DETAIL, Socket, Syscall, detail};

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

const MAX_SOCKETS: usize = 4096;

/// The descriptions of recent sockets, as a server reads and writes the same ones again and again.
#[derive(Default)]
pub struct Sockets(FxHashMap<[u8; size_of::<Socket>()], String>);

impl Sockets {
    fn describe(&mut self, bytes: &[u8]) -> Option<String> {
        if self.0.len() >= MAX_SOCKETS {
            self.0.clear();
        }
        let describe = || describe_socket(&bytemuck::pod_read_unaligned(bytes));
        Some(self.0.entry(bytes.try_into().ok()?).or_insert_with(describe).clone())
    }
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
pub fn detail(call: &Syscall, sockets: &mut Sockets) -> Option<String> {
    let bytes = call.detail.get(..call.detail_length.into())?;
    let text = || String::from_utf8_lossy(bytes);
    let from_root = || text().split_terminator('\0').rev().collect::<Vec<_>>().join("/");
    Some(match call.detail_kind {
        detail::PATH if bytes.len() >= MAX_DETAIL => format!("{}…", text()),
        detail::PATH if !bytes.is_empty() => text().into_owned(),
        detail::COMPONENTS => format!("/{}", from_root()),
        detail::CUT_COMPONENTS => format!("…/{}", from_root()),
        detail::ANONYMOUS => from_root(),
        detail::PIPE => "pipe".into(),
        detail::SOCKET => sockets.describe(bytes)?,
        _ => return None,
    })
}

/// Whether its `detail` is the path of a file, and not of a device or the kernel's own.
pub fn is_on_disk(call: &Syscall, detail: &str) -> bool {
    matches!(call.detail_kind, detail::PATH | detail::COMPONENTS | detail::CUT_COMPONENTS)
        && !["/dev/", "/proc/", "/sys/"].iter().any(|start| detail.starts_with(start))
}

fn describe_socket(socket: &Socket) -> String {
    let address = |whole @ [a, b, c, d, ..]: [u8; 16]| match socket.family {
        AF_INET => IpAddr::from([a, b, c, d]),
        _ => IpAddr::from(whole).to_canonical(),
    };
    let local = SocketAddr::new(address(socket.local_address), socket.local_port);
    let remote = address(socket.remote_address);
    match (socket.family, u16::from_be_bytes(socket.remote_port)) {
        (AF_INET | AF_INET6, 0) => local.to_string(),
        (AF_INET | AF_INET6, port) => {
            format!("{local}->{}", SocketAddr::new(remote, port))
        }
        (AF_UNIX, _) => "unix socket".into(),
        _ => "socket".into(),
    }
}
