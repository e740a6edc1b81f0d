//! Holds one thread of a process with ptrace, in such a way that ajaxtrace may die at any moment.
//!
//! Stops are looked at and never collected, so the kernel still has a signal that was on its way,
//! and delivers it if we go. We go by ending our own thread, which disturbs no syscall.

use std::{
    fs, io,
    mem::zeroed,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::suspension::Postponed;
use crate::{
    arch::ptrace::{GET_REGISTERS, POLLS, SET_REGISTERS, Thread},
    messages::refusal,
    process::{Process, on_own_thread, wait_for},
};

/// A busy thread is followed for so long, or through so many stops: two for each syscall.
const LONGEST_FOLLOWING: Duration = Duration::from_millis(100);
const MAX_STOPS: usize = 500;

pub enum Activity {
    Running,
    Polling {
        stack: u64,
    },
    /// In a syscall that a stop might cut short.
    Blocked {
        stack: u64,
    },
    Unknown,
}

/// Does not touch the thread.
pub fn activity(process: &Process, tid: u32) -> Activity {
    let line = fs::read_to_string(process.path(&format!("task/{tid}/syscall"))).unwrap_or_default();
    let words: Vec<&str> = line.split_whitespace().collect();
    let address = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16);
    match words[..] {
        // With -1 it waits for a page, or is stopped.
        ["running"] | ["-1", ..] => Activity::Running,
        [syscall, .., stack, _] => match address(stack) {
            Ok(stack) if syscall.parse().is_ok_and(|it| POLLS.contains(&it)) => {
                Activity::Polling { stack }
            }
            Ok(stack) => Activity::Blocked { stack },
            Err(_) => Activity::Unknown,
        },
        _ => Activity::Unknown,
    }
}

/// A thread that stands still.
pub struct Held {
    thread: Seized,
    pub registers: Thread,
}

impl Held {
    /// Unlike a plain read, this makes the first thread's stack grow, as its own use would.
    pub fn touch(&self, address: u64) {
        let _ = self.thread.request(libc::PTRACE_PEEKDATA, address, 0);
    }

    /// Writes even to code.
    pub fn patch(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        for (at, word) in (address..).step_by(8).zip(bytes.as_chunks().0) {
            self.thread.request(libc::PTRACE_POKEDATA, at, u64::from_le_bytes(*word))?;
        }
        Ok(())
    }

    pub fn go_on_at(&self, code: u64, stack: u64) -> io::Result<()> {
        let registers = self.registers.moved_to(code, stack);
        self.thread.request(SET_REGISTERS, 0, &raw const registers as u64)
    }
}

#[derive(Clone, Copy)]
struct Seized(u32);

enum Stop {
    /// At our request, or on the way into or out of a syscall.
    Ours,
    Signal(u64),
}

impl Seized {
    fn request(self, request: libc::c_uint, address: u64, data: u64) -> io::Result<()> {
        // SAFETY: of our own memory, the requests that this module makes touch only the
        // `Thread` that those for registers are given, which outlives the call.
        match unsafe { libc::ptrace(request, self.0, address, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// `None` if it has ended, has been stopped by someone else, or has not stopped in time.
    fn next_stop(self, deadline: Instant) -> Option<Stop> {
        let start = Instant::now();
        loop {
            let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
            // SAFETY: zeroes are a valid `siginfo_t`, which is all that `waitid` writes to, and it
            // fills in the fields of a child.
            let (has_stopped, code, status) = unsafe {
                let mut info: libc::siginfo_t = zeroed();
                if libc::waitid(libc::P_PID, self.0, &raw mut info, options) != 0 {
                    return None;
                }
                (info.si_pid() != 0, info.si_code, info.si_status())
            };
            if has_stopped {
                return match (status >> 8, status & 0xff) {
                    _ if code != libc::CLD_TRAPPED => None,
                    (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Some(Stop::Ours),
                    (0, signal) if signal == libc::SIGTRAP | 0x80 => Some(Stop::Ours),
                    (0, signal) => Some(Stop::Signal(signal as u64)),
                    _ => None,
                };
            }
            if Instant::now() > deadline {
                return None;
            }
            thread::sleep((start.elapsed() / 8).min(Duration::from_millis(1)));
        }
    }

    fn registers(self) -> Option<Thread> {
        // SAFETY: it holds only integers.
        let mut registers: Thread = unsafe { zeroed() };
        self.request(GET_REGISTERS, 0, &raw mut registers as u64).ok()?;
        Some(registers)
    }

    /// Lets it run from syscall to syscall, until it is where it is wanted.
    fn follow(self, is_wanted: impl Fn(&Thread) -> bool) -> Option<Held> {
        let deadline = Instant::now() + LONGEST_FOLLOWING;
        self.request(libc::PTRACE_INTERRUPT, 0, 0).ok()?;
        for _ in 0..MAX_STOPS {
            let signal = match self.next_stop(deadline)? {
                Stop::Signal(signal) => signal,
                Stop::Ours => {
                    let registers = self.registers()?;
                    if is_wanted(&registers) {
                        return Some(Held { thread: self, registers });
                    }
                    if POLLS.contains(&registers.syscall().0) {
                        // Or it would sleep there. libuv polls again after an EINTR.
                        self.request(libc::PTRACE_INTERRUPT, 0, 0).ok()?;
                    }
                    0
                }
            };
            self.request(libc::PTRACE_SYSCALL, 0, signal).ok()?;
        }
        None
    }
}

fn cannot_seize(process: &Process, error: io::Error) -> anyhow::Error {
    match process.status().map_or(0, |status| status.tracerpid) {
        0 => refusal(
            format!("cannot use ptrace on it: {error}"),
            "run ajaxtrace with sudo, or launch it traced: ajaxtrace -- node …",
        ),
        other => {
            refusal(format!("a debugger (pid {other}) is attached to it"), "detach that first")
        }
    }
}

fn hold<T: Send>(
    process: &Process,
    tid: u32,
    is_wanted: impl Fn(&Thread) -> bool + Send,
    work: impl FnOnce(&Held) -> Result<T> + Send,
) -> Result<Option<T>> {
    let Some(_until_it_is_free) = Postponed::new() else { return Ok(None) };
    // A thread that has ended stays listed until the others have.
    let is_there = || {
        let stat = fs::read(process.path(&format!("task/{tid}/stat"))).unwrap_or_default();
        let state = stat.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
        state.is_some_and(|state| !b"ZX".contains(state)) && !process.has_exited()
    };
    let (own_tid, result) = on_own_thread(|| {
        let thread = Seized(tid);
        let seized = thread.request(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACESYSGOOD as u64);
        let result = match seized {
            // The number may be another thread's by now.
            _ if !is_there() => Ok(None),
            Err(error) => Err(cannot_seize(process, error)),
            Ok(()) => thread.follow(is_wanted).map(|held| work(&held)).transpose(),
        };
        Ok((rustix::thread::gettid().as_raw_pid(), result))
    })?;
    // A thread can be joined a moment before the kernel has let go of what it held.
    let own_thread = format!("/proc/self/task/{own_tid}");
    wait_for(Duration::from_secs(10), || Ok((!Path::new(&own_thread).exists()).then_some(())))?
        .context("cannot let go of it")?;
    result
}

/// Runs `work` while the thread is on its way out of an `epoll_wait`, if it soon is.
pub fn after_poll<T: Send>(
    process: &Process,
    tid: u32,
    work: impl FnOnce(&Held) -> Result<T> + Send,
) -> Result<Option<T>> {
    let has_polled = |it: &Thread| POLLS.contains(&it.syscall().0) && it.is_leaving_syscall();
    hold(process, tid, has_polled, work)
}

pub fn stack_pointer(process: &Process, tid: u32) -> Option<u64> {
    hold(process, tid, |_| true, |held| Ok(held.registers.frame().sp())).ok()?
}
