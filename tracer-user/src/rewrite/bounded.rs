//! Runs the parser within limits of size, depth, memory and time.
//!
//! The parser recurses as deeply as a source nests, and backtracks. No scan short of parsing can
//! tell how far, and a thread that overflows its stack takes its process with it. So all but small
//! sources are parsed in a copy of this process, which the kernel holds to the limits.

use std::{
    fs,
    io::{self, Read, Write},
    os::fd::AsRawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use rustix::process::{Pid, Resource, Rlimit, WaitOptions, setrlimit, waitpid};
use serde::{Serialize, de::DeserializeOwned};

const MAX_SOURCE: usize = 50_000_000;
/// Enough for 20,000 levels of any kind of nesting. Only the pages that are touched are used.
const STACK: usize = 128 << 20;
const MEMORY: u64 = 1536 << 20;
/// Seconds of CPU for any source, and the bytes for which it gets one more.
const SECONDS: usize = 2;
const BYTES_A_SECOND: usize = 4_000_000;
/// Up to this size no JavaScript can pass a limit, however it nests.
const SMALL: usize = 8 << 10;
const OVERFLOWED: i32 = 3;

const TOO_LARGE: &str = "it is larger than 50 MB";
const TOO_DEEP: &str = "it nests more than 20,000 levels deep";
const TOO_COSTLY: &str = "parsing it takes too much time or memory";
const FAILED: &str = "ajaxtrace could not run its parser";

/// The error says why there is no result. With types, even a short source can take for ever.
pub fn parse<T: Serialize + DeserializeOwned + Send>(
    source: &str,
    has_types: bool,
    work: impl FnOnce() -> T + Send,
) -> Result<T, &'static str> {
    if source.len() > MAX_SOURCE {
        return Err(TOO_LARGE);
    }
    let seconds = (SECONDS + source.len() / BYTES_A_SECOND) as u64;
    let is_small = source.len() <= SMALL && !has_types;
    let run = || if is_small { Ok(work()) } else { in_child(seconds, work) };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, run);
        thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(Err(FAILED))
    })
}

fn in_child<T: Serialize + DeserializeOwned>(
    seconds: u64,
    work: impl FnOnce() -> T,
) -> Result<T, &'static str> {
    super::libraries::prepare();
    super::callbacks::prepare();
    let (mut reader, mut writer) = io::pipe().map_err(|_| FAILED)?;
    // SAFETY: the child only computes and allocates, which the C library keeps safe across a fork,
    // and it leaves by `_exit`. If it ever met a lock that another thread held, its alarm ends it.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        confine(seconds, writer.as_raw_fd() as u32);
        let result = catch_unwind(AssertUnwindSafe(|| postcard::to_stdvec(&work()).ok()));
        let _ = writer.write_all(&result.ok().flatten().unwrap_or_default());
        // SAFETY: it ends the process at once, and runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    drop(writer);
    let pid = Pid::from_raw(pid.max(0)).ok_or(FAILED)?;
    let mut encoded = Vec::new();
    let _ = reader.read_to_end(&mut encoded);
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
    let status = ended.ok().flatten().map(|(_, status)| status);
    postcard::from_bytes(&encoded).map_err(|_| match status {
        Some(status) if status.exit_status() == Some(OVERFLOWED) => TOO_DEEP,
        Some(status) if status.signaled() => TOO_COSTLY,
        _ => FAILED,
    })
}

extern "C" fn overflowed(_: i32) {
    // SAFETY: `_exit` may be called from a signal's handler.
    unsafe { libc::_exit(OVERFLOWED) }
}

/// Sets the child's limits, and takes from it all descriptors but one, and the parent's handlers.
fn confine(seconds: u64, kept: u32) {
    let pages = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mapped = pages.split(' ').next().and_then(|it| it.parse::<u64>().ok());
    let memory = mapped.map(|pages| pages * 4096 + MEMORY);
    for (resource, limit) in [(Resource::Cpu, Some(seconds)), (Resource::As, memory)] {
        let _ = setrlimit(resource, Rlimit { current: limit, maximum: limit });
    }
    // SAFETY: zeroes are a valid action and set of signals. The handler runs on the spare stack
    // that Rust gives each thread. Nothing in the child uses a descriptor that is closed here.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::syscall(libc::SYS_close_range, 0, kept.saturating_sub(1), 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (overflowed as *const () as _, libc::SA_ONSTACK);
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
        let mut blocked = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGSEGV);
        libc::sigdelset(&mut blocked, libc::SIGALRM);
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(30 * seconds as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::{
        functions,
        probes::{Options, plan},
    };

    /// What stands before and after the middle, at each level.
    const NESTINGS: [(&str, &str); 14] = [
        ("(", ")"),
        ("[", "]"),
        ("{", "}"),
        ("`${", "}`"),
        ("!", ""),
        ("", "+x"),
        ("x**", ""),
        ("x=>", ""),
        ("x?x:", ""),
        ("", ".x()"),
        ("new ", ""),
        ("if(x);else ", ""),
        ("function f(){", "}"),
        ("(class{x=", "})"),
    ];

    fn nested((before, after): (&str, &str), levels: usize) -> String {
        format!("{}x{}", before.repeat(levels), after.repeat(levels))
    }

    #[test]
    fn every_nesting_is_parsed_to_the_stated_depth_and_refused_far_beyond() {
        for nesting in NESTINGS {
            let planned = |levels| plan(&nested(nesting, levels), Options::default()).map(drop);
            assert_eq!(planned(20_000), Ok(()), "{nesting:?}");
            assert_eq!(planned(SMALL / (nesting.0.len() + nesting.1.len()) - 1), Ok(()));
        }
        for nesting in NESTINGS.into_iter().filter(|it| !it.0.is_empty()).step_by(3) {
            let refusal = plan(&nested(nesting, 2_000_000), Options::default()).err();
            assert!(matches!(refusal, Some(TOO_DEEP | TOO_COSTLY)), "{nesting:?} {refusal:?}");
        }
        assert!(functions::find(&nested(("(", ")"), 1_000_000)).is_none());
        let pattern = format!("/{}/", nested(("(", ")"), 1_000_000));
        assert!(plan(&pattern, Options::default()).is_ok());
    }

    #[test]
    fn a_small_source_cannot_pass_a_limit() {
        for opening in ["(", "[", "(x=", "async(x=", "([x=", "({x=", "(x,", "x?(x):", "(x=x=>"] {
            let source = opening.repeat(SMALL / opening.len());
            assert!(plan(&source, Options::default()).is_err_and(|it| it.contains("syntax")));
        }
    }

    #[test]
    fn size_time_and_memory_are_limited() {
        assert_eq!(parse(&" ".repeat(MAX_SOURCE + 1), false, || ()), Err(TOO_LARGE));
        let endless = || (0..u64::MAX).map(std::hint::black_box).max();
        assert_eq!(in_child(1, endless), Err(TOO_COSTLY));
        let greedy = || std::hint::black_box(vec![0u8; 2 * MEMORY as usize]).len();
        assert_eq!(in_child(1, greedy), Err(TOO_COSTLY));
    }
}
