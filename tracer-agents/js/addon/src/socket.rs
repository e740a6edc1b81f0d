//! The connection to ajaxtrace, on which the program never waits for long.

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, IntoRawFd, RawFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
};

/// Time is counted in these, so that a stop of the program itself does not count.
const SLICE_MILLIS: i32 = 50;
/// An ajaxtrace that runs gets five seconds, and one more for each megabyte that it is sent.
const SLICES: usize = 100;
const BYTES_A_SLICE: usize = 50_000;
const GAVE_UP: &[u8] = b"{\"type\":\"gaveUp\"}\n";

fn peer(socket: RawFd) -> libc::ucred {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut size = size_of_val(&peer) as u32;
    // SAFETY: the option is a `ucred`, and `size` is that of one.
    unsafe {
        let option = (&raw mut peer).cast();
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, option, &mut size);
    }
    peer
}

pub fn connect(name: &[u8]) -> Option<RawFd> {
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
    // The name is free for anyone once ajaxtrace has gone, and what answers supplies code.
    // SAFETY: geteuid takes no arguments and cannot fail.
    let trusted = [0, unsafe { libc::geteuid() }];
    trusted.contains(&peer(socket.as_raw_fd()).uid).then(|| socket.into_raw_fd())
}

struct Exchange {
    socket: RawFd,
    slices_left: usize,
}

impl Exchange {
    fn new(socket: RawFd, message: &[u8]) -> Self {
        Self { socket, slices_left: SLICES + message.len() / BYTES_A_SLICE }
    }

    fn is_peer_stopped(&self) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", peer(self.socket).pid));
        stat.is_ok_and(|it| it.rsplit(") ").next().is_some_and(|it| it.starts_with(['T', 't'])))
    }

    fn wait(&mut self, events: i16) -> Option<()> {
        let mut watched = libc::pollfd { fd: self.socket, events, revents: 0 };
        let mut was_stopped = false;
        loop {
            // SAFETY: it is given one `pollfd`.
            match unsafe { libc::poll(&mut watched, 1, SLICE_MILLIS) } {
                0 => {}
                _ => return Some(()),
            }
            self.slices_left = self.slices_left.checked_sub(1)?;
            // After Ctrl-Z and `fg`, the program may be the first to go on, so it looks twice.
            let is_stopped = self.is_peer_stopped();
            if is_stopped && was_stopped {
                return None;
            }
            was_stopped = is_stopped;
        }
    }

    /// Moves `length` bytes by a call that never blocks, and is told how many have been moved.
    fn transfer(
        &mut self,
        length: usize,
        events: i16,
        mut call: impl FnMut(usize) -> isize,
    ) -> Option<()> {
        let mut done = 0;
        while done < length {
            match usize::try_from(call(done)).map_err(|_| io::Error::last_os_error().kind()) {
                Ok(moved @ 1..) => done += moved,
                Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => self.wait(events)?,
                _ => return None,
            }
        }
        Some(())
    }

    /// Each message comes after its length. A plain write to a closed socket would raise SIGPIPE.
    fn send(&mut self, message: &[u8]) -> Option<()> {
        let bytes = [&(message.len() as u32).to_le_bytes()[..], message].concat();
        let (socket, flags) = (self.socket, libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT);
        self.transfer(bytes.len(), libc::POLLOUT, |done| {
            let rest = &bytes[done..];
            // SAFETY: the pointer and length are those of a slice.
            unsafe { libc::send(socket, rest.as_ptr().cast(), rest.len(), flags) }
        })
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Option<()> {
        let socket = self.socket;
        self.transfer(bytes.len(), libc::POLLIN, |done| {
            let rest = &mut bytes[done..];
            // SAFETY: the pointer and length are those of a slice.
            unsafe { libc::recv(socket, rest.as_mut_ptr().cast(), rest.len(), libc::MSG_DONTWAIT) }
        })
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        let mut length = [0; 4];
        self.fill(&mut length)?;
        let mut answer = vec![0; u32::from_le_bytes(length) as usize];
        self.fill(&mut answer).map(|()| answer)
    }
}

/// After `None` from this or from `ask`, the socket is of no more use.
pub fn tell(socket: RawFd, message: &[u8]) -> Option<()> {
    Exchange::new(socket, message).send(message)
}

pub fn ask(socket: RawFd, message: &[u8]) -> Option<Vec<u8>> {
    let mut exchange = Exchange::new(socket, message);
    exchange.send(message)?;
    let answer = exchange.receive();
    if answer.is_none() {
        Exchange { socket, slices_left: 0 }.send(GAVE_UP);
    }
    answer
}
