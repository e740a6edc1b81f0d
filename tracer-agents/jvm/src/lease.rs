//! The agent's end of the lease socket. It never blocks a thread of the application.

use std::{
    io::{self, BufRead, BufReader, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::net::{SocketAddr, UnixStream},
    },
    sync::{Arc, Mutex},
    time::Duration,
};

use tracer_common::lease::{Command, Report};

pub enum Heard {
    Command(Command),
    Nothing,
    /// ajaxtrace has gone.
    Closed,
}

pub struct Lease {
    commands: BufReader<UnixStream>,
    line: Vec<u8>,
    pub outbox: Arc<Outbox>,
}

impl Lease {
    pub fn connect(address: &SocketAddr) -> io::Result<Self> {
        let socket = UnixStream::connect_addr(address)?;
        // An abstract socket's name is anyone's to take, once ajaxtrace has gone.
        if !is_of_root_or_own_user(&socket) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let outbox = Arc::new(Outbox { socket: socket.try_clone()?, unsent: Mutex::default() });
        Ok(Self { commands: BufReader::new(socket), line: Vec::new(), outbox })
    }

    pub fn listen(&mut self, patience: Duration) -> Heard {
        self.outbox.push(&[]);
        let read = self.commands.get_ref().set_read_timeout(Some(patience));
        match read.and_then(|()| self.commands.read_until(b'\n', &mut self.line)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Heard::Nothing,
            Err(_) => Heard::Closed,
            Ok(_) => serde_json::from_slice(&std::mem::take(&mut self.line))
                .map_or(Heard::Closed, Heard::Command),
        }
    }
}

fn is_of_root_or_own_user(socket: &UnixStream) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the socket is open, and the pointers are to locals of the sizes that the call takes.
    unsafe {
        let value = (&raw mut peer).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &raw mut length,
        );
        peer.uid == 0 || peer.uid == libc::geteuid()
    }
}

/// Reports on their way. What the socket cannot take now waits here.
pub struct Outbox {
    socket: UnixStream,
    unsent: Mutex<Vec<u8>>,
}

impl Outbox {
    pub fn send(&self, report: &Report) {
        if let Ok(mut line) = serde_json::to_vec(report) {
            line.push(b'\n');
            self.push(&line);
        }
    }

    pub fn skipped(&self, name: impl Into<String>, reason: impl ToString) {
        self.send(&Report::Skipped { name: name.into(), reason: reason.to_string() });
    }

    fn push(&self, bytes: &[u8]) {
        let Ok(mut unsent) = self.unsent.lock() else { return };
        unsent.extend(bytes);
        if unsent.is_empty() {
            return;
        }
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: the socket is open, and the pointer and length are those of a live vector.
        let sent = unsafe {
            libc::send(self.socket.as_raw_fd(), unsent.as_ptr().cast(), unsent.len(), flags)
        };
        unsent.drain(..usize::try_from(sent).unwrap_or(0));
    }
}
