//! The agent's end of the lease socket. It never blocks a thread of the application.

use std::{
    io::{self, BufRead, BufReader, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::net::{SocketAddr, UnixStream},
    },
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tracer_common::{
    protocol::control::{Command, Message, STOP_TIMEOUT},
    vocabulary::{SkipCode, Skipped},
};

/// How much may wait for an ajaxtrace that is stopped or slow.
const MAX_UNSENT_BYTES: usize = 8 << 20;

#[allow(clippy::large_enum_variant, reason = "only one exists at a time")]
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

    pub fn listen(&mut self, timeout: Duration) -> Heard {
        self.outbox.catch_up();
        let read = self.commands.get_ref().set_read_timeout(Some(timeout));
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
    unsent: Mutex<Unsent>,
}

#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    /// How many reports found no room.
    dropped: u64,
}

impl Unsent {
    fn add(&mut self, line: &[u8]) {
        self.bytes.extend(line);
        self.bytes.push(b'\n');
    }

    fn admit_drops(&mut self) {
        let count @ 1.. = std::mem::take(&mut self.dropped) else { return };
        let name = format!("{count} of the agent's reports of names and objects");
        let reason = "ajaxtrace was stopped or slow, and a JVM holds at most 8 MB for it";
        if let Ok(line) =
            serde_json::to_vec(&Message::Skipped(Skipped::new(SkipCode::FellBehind, name, reason)))
        {
            self.add(&line);
        }
    }
}

impl Outbox {
    pub fn send(&self, report: &Message) {
        let comes_once = matches!(
            report,
            Message::Failed { .. }
                | Message::Ready { .. }
                | Message::Stopped { .. }
                | Message::Restored
        );
        let (Ok(line), Ok(mut unsent)) = (serde_json::to_vec(report), self.unsent.lock()) else {
            return;
        };
        if comes_once || unsent.bytes.len() < MAX_UNSENT_BYTES {
            if comes_once {
                unsent.admit_drops();
            }
            unsent.add(&line);
        } else {
            unsent.dropped += 1;
        }
        self.push(&mut unsent.bytes);
    }

    /// Waits until the socket has taken every report, unless ajaxtrace has gone or does not read.
    pub fn deliver(&self) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.catch_up() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Returns whether some are left that the socket may take later.
    fn catch_up(&self) -> bool {
        let Ok(mut unsent) = self.unsent.lock() else { return false };
        if unsent.bytes.is_empty() {
            unsent.bytes = Vec::new();
            unsent.admit_drops();
        }
        self.push(&mut unsent.bytes)
    }

    pub fn skip(&self, code: SkipCode, name: impl Into<String>, reason: impl ToString) {
        self.send(&Message::Skipped(Skipped::new(code, name, reason)));
    }

    fn push(&self, unsent: &mut Vec<u8>) -> bool {
        if unsent.is_empty() {
            return false;
        }
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: the socket is open, and the pointer and length are those of a live vector.
        let sent = unsafe {
            libc::send(self.socket.as_raw_fd(), unsent.as_ptr().cast(), unsent.len(), flags)
        };
        let Ok(sent) = usize::try_from(sent) else {
            return io::Error::last_os_error().kind() == ErrorKind::WouldBlock;
        };
        unsent.drain(..sent);
        !unsent.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_unread_outbox_holds_is_bounded_and_the_rest_is_counted() {
        let (socket, reader) = UnixStream::pair().unwrap();
        let outbox = Outbox { socket, unsent: Mutex::default() };
        let waiting = || outbox.unsent.lock().unwrap().bytes.len();
        (0..200).for_each(|_| outbox.skip(SkipCode::Limit, "x".repeat(1 << 16), ""));
        outbox.send(&Message::Restored);
        assert!(waiting() < MAX_UNSENT_BYTES + (1 << 17));

        let lines = std::thread::spawn(|| BufReader::new(reader).lines().collect());
        while waiting() > 0 {
            outbox.catch_up();
            std::thread::yield_now();
        }
        drop(outbox);
        let lines: io::Result<Vec<String>> = lines.join().unwrap();
        let [kept @ .., drops, last] = &lines.unwrap()[..] else { panic!("too few reports") };
        assert!(drops.contains(&format!("\"{} of the agent's", 200 - kept.len())), "{drops}");
        assert_eq!(last, r#"{"type":"restored"}"#);
    }

    #[test]
    fn nothing_waits_for_an_ajaxtrace_that_has_gone() {
        let (socket, reader) = UnixStream::pair().unwrap();
        let outbox = Outbox { socket, unsent: Mutex::default() };
        outbox.skip(SkipCode::Limit, "x".repeat(4 << 20), "");
        assert!(outbox.catch_up());
        drop(reader);
        assert!(!outbox.catch_up());
    }
}
