//! Opens a Node's inspector port from a process of its own, which sees that it is closed again.
//!
//! The port lets any local user run code in the target. A Node that is blocked opens it only
//! later, when ajaxtrace may have given up or been killed, and then the keeper is still there.

use std::{
    collections::HashSet,
    io::{self, BufRead, BufReader, Write},
    process::Child,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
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

/// Dropping it tells the keeper to close the port, if the agent has not.
pub struct Keeper(Child);

impl Keeper {
    /// `port` is where the inspector is expected, or 0 if that could be anywhere.
    pub fn spawn(process: &Process, port: u16) -> Result<Self> {
        helper::spawn("inspector-keeper", process, &[port.to_string()]).map(Self)
    }

    /// Returns `None` if the port does not open in time.
    pub fn port(&mut self, patience: Duration) -> Result<Option<Listener>> {
        let pipe = self.0.stdout.take().context("no pipe")?;
        if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&patience.try_into()?))? == 0 {
            return Ok(None);
        }
        let mut line = String::new();
        BufReader::new(pipe).read_line(&mut line)?;
        let Some((address, inode)) = line.trim().split_once(' ') else {
            bail!("it has exited, or cannot be signalled")
        };
        Ok(Some(Listener { address: address.parse()?, inode: inode.parse()? }))
    }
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

/// The keeper's whole life. It prints the port, and ajaxtrace closes its stdin when done with it.
pub fn keep(process: &Process, expected_port: u16) -> Result<()> {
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

    let _ = writeln!(io::stdout(), "{} {}", listener.address, listener.inode);
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    // If ajaxtrace died just after it sent the agent, that closes the port.
    let is_closed = || Ok((!own_listeners(process)?.contains(&listener)).then_some(()));
    if wait_for(Duration::from_millis(100), is_closed)?.is_none() {
        inspector::evaluate(process, listener, CLOSE, LONGEST_BLOCK)?;
    }
    Ok(())
}
