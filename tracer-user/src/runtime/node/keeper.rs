//! Opens a Node's inspector port from a process of its own, which sees that it is closed again.
//!
//! The port lets any local user run code in the target. A Node that is blocked opens it only
//! later, when ajaxtrace may have given up or been killed, and then the keeper is still there.

use std::{
    collections::HashSet,
    fs::{File, TryLockError},
    io::{self, BufRead, Read, Write},
    process::Child,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::Signal,
};

use super::inspector;
use crate::{
    helper,
    process::{Listener, Process, wait_for},
};

const CLOSE: &str = include_str!("../../../../tracer-agents/js/node/close-inspector.js");

/// How long the keeper waits for a blocked Node.
const LONGEST_BLOCK: Duration = Duration::from_secs(24 * 3600);
/// After this long, the program may have set `process.debugPort`, so any new port is tried.
const EXPECTED_WITHIN: Duration = Duration::from_millis(500);
const CLOSES_WITHIN: Duration = Duration::from_millis(200);
const CLOSING_TRIES: u32 = 10;

/// Dropping it tells the keeper to close the port, if the agent has not.
pub struct Keeper(Child);

impl Keeper {
    /// `port` is where the inspector is expected, or 0 if that could be anywhere.
    pub fn spawn(process: &Process, port: u16) -> Result<Self> {
        helper::spawn("inspector-keeper", process, &[port.to_string()]).map(Self)
    }

    /// Returns whether the keeper took its next step in time.
    fn hear(&mut self, patience: Duration) -> Result<bool> {
        let pipe = self.0.stdout.as_mut().context("no pipe")?;
        if poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&patience.try_into()?))? == 0 {
            return Ok(false);
        }
        ensure!(pipe.read(&mut [0])? == 1, "it has exited, or its inspector cannot be reached");
        Ok(true)
    }

    /// Returns whether the port opened, and Node got to the expression, in time.
    ///
    /// The connection is the keeper's, since a hang-up while Node closes the port can crash it.
    pub fn evaluate(&mut self, expression: &str, patience: Duration) -> Result<bool> {
        if !self.hear(patience)? {
            return Ok(false);
        }
        let pipe = self.0.stdin.as_mut().context("no pipe")?;
        pipe.write_all(&[expression.as_bytes(), b"\0"].concat())?;
        self.hear(patience)
    }
}

/// A keeper holds this for its whole life.
fn lock(process: &Process) -> io::Result<File> {
    File::open(process.path("task"))
}

/// The port of a killed ajaxtrace must not be taken for the program's own, and left open.
pub fn wait_until_none_is_left(process: &Process, patience: Duration) -> Result<bool> {
    let lock = lock(process)?;
    let is_free = || !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    Ok(wait_for(patience, || Ok(is_free().then_some(())))?.is_some())
}

impl Drop for Keeper {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        // It ends at once, unless it is waiting for a blocked Node.
        let _ = wait_for(Duration::from_millis(200), || Ok(self.0.try_wait()?));
    }
}

fn own_listeners(process: &Process) -> Result<HashSet<Listener>> {
    Ok(process
        .listeners()?
        .into_iter()
        .filter_map(|(listener, is_own)| is_own.then_some(listener))
        .collect())
}

/// The keeper's whole life. It prints a line once the port is open, and another once Node has got
/// the expression that follows on its stdin.
pub fn keep(process: &Process, expected_port: u16) -> Result<()> {
    let lock = lock(process)?;
    lock.lock()?;
    let has_hung_up =
        poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Default::default()))?;
    ensure!(has_hung_up == 0, "ajaxtrace has gone");
    let mut passed_over = own_listeners(process)?;
    ensure!(process.catches(Signal::USR1)?, "it does not catch SIGUSR1");
    process.signal(Signal::USR1)?;
    let start = Instant::now();
    let opened = wait_for(LONGEST_BLOCK, || {
        let is_likely = |listener: &Listener| {
            expected_port == 0
                || listener.address.port() == expected_port
                || start.elapsed() > EXPECTED_WITHIN
        };
        let mut new = own_listeners(process)?
            .into_iter()
            .filter(|it| is_likely(it) && passed_over.insert(*it));
        Ok(new.find(|&it| {
            it.address.port() == expected_port || inspector::session_id(process, it).is_ok()
        }))
    })?;
    let Some(listener) = opened else { return Ok(()) };

    let _ = writeln!(io::stdout());
    let mut expression = Vec::new();
    let _ = io::stdin().lock().read_until(0, &mut expression);
    if let Some(whole) = expression.strip_suffix(&[0])
        && inspector::evaluate(process, listener, &String::from_utf8_lossy(whole), LONGEST_BLOCK)
            .is_ok()
    {
        let _ = writeln!(io::stdout());
    }
    let is_closed = || Ok((!own_listeners(process)?.contains(&listener)).then_some(()));
    for _ in 0..CLOSING_TRIES {
        if wait_for(CLOSES_WITHIN, is_closed)?.is_some() {
            break;
        }
        let _ = inspector::evaluate(process, listener, CLOSE, LONGEST_BLOCK);
    }
    Ok(())
}
