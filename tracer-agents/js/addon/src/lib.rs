//! What JavaScript cannot do for itself: fire the USDT probe, and wait for ajaxtrace's answer
//! without turning the event loop. `launch/session.js` has the other side of each function.

mod napi;
#[path = "../../../usdt.rs"]
mod usdt;

use std::{
    io::{self, Read},
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    time::Duration,
};

use napi::{CallInfo, Env, UNDEFINED, Value};

/// An ajaxtrace that takes longer has been stopped, and the program goes on without it.
const PATIENCE: Duration = Duration::from_secs(10);

/// The socket's name is free for anyone once ajaxtrace has gone, and what answers supplies code.
fn is_trusted(socket: &UnixStream) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
    let mut size = size_of_val(&peer) as u32;
    // SAFETY: the option is a `ucred`, and `size` is that of one.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        );
        peer.uid == 0 || peer.uid == libc::geteuid()
    }
}

extern "C" fn connect(env: Env, info: CallInfo) -> Value {
    let [name] = env.arguments(info);
    let open = || {
        let socket =
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(env.bytes_of(name))?)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        io::Result::Ok(socket)
    };
    open()
        .ok()
        .filter(is_trusted)
        .map_or(UNDEFINED, |socket| env.number(socket.into_raw_fd().into()))
}

/// A plain write to a socket that is closed would raise SIGPIPE.
fn send(socket: RawFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the pointer and length are those of a slice.
        let sent =
            unsafe { libc::send(socket, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
        match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
            Ok(sent) => bytes = &bytes[sent..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Each message comes after its length.
fn tell_by(env: Env, info: CallInfo) -> io::Result<RawFd> {
    let [socket, message] = env.arguments(info);
    let (socket, message) = (env.number_of(socket) as RawFd, env.bytes_of(message));
    send(socket, &[&(message.len() as u32).to_le_bytes()[..], &message].concat()).map(|()| socket)
}

extern "C" fn tell(env: Env, info: CallInfo) -> Value {
    let _ = tell_by(env, info);
    UNDEFINED
}

extern "C" fn ask(env: Env, info: CallInfo) -> Value {
    let answer = tell_by(env, info).and_then(|socket| {
        // SAFETY: it has just been written to, so it is open, and it is not closed here.
        let mut socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(socket) });
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut answer = vec![0; u32::from_le_bytes(length) as usize];
        socket.read_exact(&mut answer).map(|()| answer)
    });
    answer.map_or(UNDEFINED, |answer| env.text(&answer))
}

/// ajaxtrace sends nothing unasked, so all that there can be to read is the end.
extern "C" fn has_ended(env: Env, info: CallInfo) -> Value {
    let [socket] = env.arguments(info);
    let mut watched =
        libc::pollfd { fd: env.number_of(socket) as RawFd, events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one `pollfd`.
    env.number(unsafe { libc::poll(&mut watched, 1, 0) }.max(0).into())
}

extern "C" fn hang_up(env: Env, info: CallInfo) -> Value {
    let [socket] = env.arguments(info);
    // SAFETY: the descriptor is the one that `connect` gave, and its owner forgets it now.
    unsafe { libc::close(env.number_of(socket) as RawFd) };
    UNDEFINED
}

extern "C" fn fire(env: Env, info: CallInfo) -> Value {
    let [batch, length] = env.arguments(info);
    usdt::fire(env.address_of(batch).cast(), env.number_of(length) as usize);
    UNDEFINED
}

extern "C" fn address_of(env: Env, info: CallInfo) -> Value {
    let [array] = env.arguments(info);
    env.number(env.address_of(array) as usize as f64)
}

extern "C" fn monotonic(env: Env, _: CallInfo) -> Value {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    env.number(time.tv_sec as f64 * 1e9 + time.tv_nsec as f64)
}

extern "C" fn tid(env: Env, _: CallInfo) -> Value {
    // SAFETY: gettid takes no arguments and cannot fail.
    env.number(unsafe { libc::syscall(libc::SYS_gettid) } as f64)
}

#[unsafe(no_mangle)]
pub extern "C" fn napi_register_module_v1(env: Env, exports: Value) -> Value {
    let functions: [(_, napi::Callback); 9] = [
        (c"connect", connect),
        (c"tell", tell),
        (c"ask", ask),
        (c"hasEnded", has_ended),
        (c"hangUp", hang_up),
        (c"fire", fire),
        (c"addressOf", address_of),
        (c"monotonic", monotonic),
        (c"tid", tid),
    ];
    functions.into_iter().for_each(|(name, callback)| env.export(exports, name, callback));
    exports
}
