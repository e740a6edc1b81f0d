//! What the library needs of the system. These are the same in glibc and musl on x86-64.

use core::{
    cell::UnsafeCell,
    ffi::{c_int, c_void},
    ptr::{null, null_mut},
    sync::atomic::AtomicU64,
};

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn pthread_create(
        thread: *mut usize,
        attributes: *const c_void,
        run: extern "C" fn(usize) -> usize,
        argument: usize,
    ) -> c_int;
    fn pthread_detach(thread: usize) -> c_int;
    fn pthread_setname_np(thread: usize, name: *const u8) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> c_int;
    fn poll(watched: *mut Watched, count: usize, millis: c_int) -> c_int;
    safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn connect(socket: c_int, address: *const u8, length: u32) -> c_int;
    fn send(socket: c_int, bytes: *const u8, length: usize, flags: c_int) -> isize;
    fn close(descriptor: c_int) -> c_int;
    fn mmap(
        at: usize,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> isize;
    fn munmap(at: usize, bytes: usize) -> c_int;
    fn syscall(number: i64, ...) -> i64;
}

type SignalSet = [u64; 16];

#[repr(C)]
struct Watched {
    descriptor: c_int,
    events: i16,
    seen: i16,
}

const CLOCK_MONOTONIC: c_int = 1;
const SIG_SETMASK: c_int = 2;
const AF_UNIX: u8 = 1;
const SOCK_STREAM_NONBLOCK_CLOEXEC: c_int = 1 | 0x800 | 0x80000;
const MSG_NOSIGNAL: c_int = 0x4000;
const POLLRDHUP: i16 = 0x2000;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED_ANONYMOUS: c_int = 0x21;
const SYS_GETTID: i64 = 186;

/// In nanoseconds.
pub fn monotonic() -> u64 {
    let mut time = [0; 2];
    // SAFETY: it writes one `timespec`.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

pub fn tid() -> u32 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as u32 }
}

/// At least so long, though a signal may come.
pub fn sleep(millis: u32) {
    let end = monotonic() + u64::from(millis) * 1_000_000;
    while monotonic() < end {
        // SAFETY: it is given no descriptors.
        unsafe { poll(null_mut(), 0, millis as c_int) };
    }
}

/// Starts a thread to which none of the program's signals go. Returns whether it could.
pub fn spawn(run: extern "C" fn(usize) -> usize) -> bool {
    let (mut thread, mut before) = (0, [0; 16]);
    // SAFETY: each pointer is to a value of the size that the function writes or reads, and the
    // thread's handle is used only if it was made, and before it is detached.
    unsafe {
        pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut before);
        let is_made = pthread_create(&mut thread, null(), run, 0) == 0;
        pthread_sigmask(SIG_SETMASK, &before, null_mut());
        if is_made {
            pthread_setname_np(thread, c"ajaxtrace".as_ptr().cast());
            pthread_detach(thread);
        }
        is_made
    }
}

/// Words, zero at first, that another process can open and keep.
pub struct SharedWords<const COUNT: usize>(usize);

impl<const COUNT: usize> SharedWords<COUNT> {
    pub fn new() -> Option<Self> {
        // SAFETY: the kernel chooses an address that is not in use.
        let address = unsafe { mmap(0, 8 * COUNT, PROT_READ_WRITE, MAP_SHARED_ANONYMOUS, -1, 0) };
        usize::try_from(address).ok().map(Self)
    }

    pub fn get(&self) -> &[AtomicU64; COUNT] {
        // SAFETY: so many are mapped until the drop, and any bits are a word.
        unsafe { &*(self.0 as *const _) }
    }
}

impl<const COUNT: usize> Drop for SharedWords<COUNT> {
    fn drop(&mut self) {
        // SAFETY: the mapping is its own, and nothing borrows it.
        unsafe { munmap(self.0, 8 * COUNT) };
    }
}

pub struct Mutex<T> {
    raw: UnsafeCell<[u64; 5]>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only under the lock.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { raw: UnsafeCell::new([0; 5]), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: zeroes are a mutex, which never moves, and holding it gives sole use of the value.
        unsafe {
            pthread_mutex_lock(self.raw.get());
            let result = work(&mut *self.value.get());
            pthread_mutex_unlock(self.raw.get());
            result
        }
    }
}

/// A Unix socket that never blocks.
pub struct Socket(c_int);

impl Socket {
    /// The name is abstract, and so starts with a 0.
    pub fn connect(name: &[u8]) -> Option<Self> {
        let descriptor = socket(AF_UNIX.into(), SOCK_STREAM_NONBLOCK_CLOEXEC, 0);
        let socket = (descriptor >= 0).then(|| Self(descriptor))?;
        let address = [&[AF_UNIX, 0], name].concat();
        // SAFETY: the pointer and length are those of a slice.
        let result = unsafe { connect(descriptor, address.as_ptr(), address.len() as u32) };
        (result == 0).then_some(socket)
    }

    /// Returns how many bytes it took.
    pub fn send(&self, bytes: &[u8]) -> usize {
        // SAFETY: the pointer and length are those of a slice.
        unsafe { send(self.0, bytes.as_ptr(), bytes.len(), MSG_NOSIGNAL) }.max(0) as usize
    }

    /// Whether the other end has stopped reading too.
    pub fn is_closed(&self) -> bool {
        self.watch().sees(0, 0)
    }

    pub fn into_descriptor(self) -> c_int {
        core::mem::ManuallyDrop::new(self).0
    }

    pub fn watch(&self) -> Watch {
        Watch(self.0)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this socket's own.
        unsafe { close(self.0) };
    }
}

/// Waits on a socket without borrowing it.
pub struct Watch(c_int);

impl Watch {
    /// Whether the other end has stopped writing, or does within this time.
    pub fn ends_within(&self, millis: c_int) -> bool {
        self.sees(POLLRDHUP, millis)
    }

    /// A hang-up is seen without being asked for.
    fn sees(&self, events: i16, millis: c_int) -> bool {
        let mut watched = Watched { descriptor: self.0, events, seen: 0 };
        // SAFETY: it is given one `pollfd`.
        unsafe { poll(&mut watched, 1, millis) > 0 }
    }
}
