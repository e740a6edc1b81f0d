//! A target that dies under our hands. We cannot know that we killed it, but must say that we may have.

use std::{
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    time::{Duration, Instant},
};

use tracer_core::model::{SkipCode, Skipped};

use crate::{
    messages::refusal,
    process::{Process, wait_for},
};

/// A death later than this after the attach is taken for the program's own.
pub const JUST_AFTER: Duration = Duration::from_secs(5);
/// A process lets go of its lease some time before it has exited.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

const UNKNOWN: &str = "this kernel does not tell how";
const BLAME: &str = "ajaxtrace may be the cause";
const HELP: &str = "see its own output, the kernel's log, or a JVM's hs_err file, \
                    and try it untraced before you trace it again";

const CRASHES: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];
/// We send none of these, so somebody else has asked it to end.
const REQUESTS: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// Which of its ends are suspect.
#[derive(Clone, Copy, PartialEq)]
pub enum Suspicion {
    AnyFailure,
    /// As that, of one among many. Those whose status is unknown are told of together.
    AmongMany,
    /// It was started for the trace, and its exit status is its own affair.
    Crashes,
}

/// A process that may be about to exit.
pub struct ExitCheck {
    /// As in "while ajaxtrace was attaching".
    when: String,
    suspicion: Suspicion,
    since: Instant,
}

impl ExitCheck {
    pub fn new(when: impl Into<String>, suspicion: Suspicion) -> Self {
        Self { when: when.into(), suspicion, since: Instant::now() }
    }

    pub fn of_attach(suspicion: Suspicion) -> Self {
        Self::new("while ajaxtrace was attaching", suspicion)
    }

    pub fn is_over(&self, process: &Process) -> bool {
        process.has_exited() || self.since.elapsed() > EXIT_TIMEOUT
    }

    /// What is skipped, if the process has died suspectly.
    pub fn verdict(&self, process: &Process) -> Option<Skipped> {
        let status = process.has_exited().then(|| exit_status(process))?;
        let (name, cause) = (format!("the rest of {process}"), self.cause(status)?);
        let (name, reason) = match (status, self.suspicion) {
            (Some(_), _) => (name, format!("{cause}; {HELP}")),
            (None, Suspicion::AmongMany) => (
                "the rest of some processes".into(),
                format!("they ended around their attach; {UNKNOWN}, so {BLAME}"),
            ),
            (None, _) => (name, cause),
        };
        Some(Skipped::new(SkipCode::Died, name, reason))
    }

    /// Describes an end that is suspect. The status is `None` if the kernel does not tell it.
    fn cause(&self, status: Option<ExitStatus>) -> Option<String> {
        let Some(status) = status else {
            let is_suspect = self.suspicion != Suspicion::Crashes;
            return is_suspect.then(|| format!("it ended {}; {UNKNOWN}, so {BLAME}", self.when));
        };
        // A shell or a JVM that ends for a signal exits with 128 more than its number.
        let signal = status.signal().or(status.code().map(|code| code - 128))?;
        let is_suspect = match self.suspicion {
            Suspicion::Crashes => status.signal().is_some_and(|it| CRASHES.contains(&it)),
            _ => !status.success() && !REQUESTS.contains(&signal),
        };
        is_suspect.then(|| format!("it died {}, with {status}, so {BLAME}", self.when))
    }
}

/// `None` if it lives on.
fn await_exit(process: &Process) -> Option<()> {
    wait_for(EXIT_TIMEOUT, || Ok(process.has_exited().then_some(()))).ok()?
}

/// After a failed attach to a process that `--all` has found.
pub fn of_found(process: &Process) -> Option<Skipped> {
    await_exit(process).and_then(|()| ExitCheck::of_attach(Suspicion::AmongMany).verdict(process))
}

/// Why the attach to a process that was asked for has failed: by its death, or else by `error`.
pub fn or_else(process: &Process, error: anyhow::Error) -> anyhow::Error {
    let check = ExitCheck::of_attach(Suspicion::AnyFailure);
    let cause = await_exit(process).and_then(|()| check.cause(exit_status(process)));
    let Some(cause) = cause else { return error };
    log::debug!("the attach had failed with: {error:#}");
    refusal(cause, HELP)
}

/// Of a process that has exited. Once its parent has reaped it, only Linux 6.15 and later tell.
fn exit_status(process: &Process) -> Option<ExitStatus> {
    let of_reaped = || {
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: the record is all integers, and the request's number has its size in it.
        let info = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = wanted;
            let handle = process.as_fd().as_raw_fd();
            (libc::ioctl(handle, libc::PIDFD_GET_INFO, &raw mut info) == 0).then_some(info)?
        };
        (info.mask & wanted != 0).then_some(info.exit_code)
    };
    process
        .proc
        .stat()
        .ok()
        .and_then(|zombie| zombie.exit_code)
        .or_else(of_reaped)
        .map(ExitStatus::from_raw)
}
