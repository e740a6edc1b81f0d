//! A process that lets Chromium go on while ajaxtrace is stopped, as by Ctrl-Z or SIGSTOP.

use std::{
    io::{self, BufRead, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::net::Shutdown;
use serde_json::json;

use super::{protocol::FIRST_ID, transport::Transport};

/// The driver reports twice as often.
const SILENCE: Duration = Duration::from_secs(1);
/// After so many, an ajaxtrace that is not stopped counts as hung.
const MAX_SILENCES: u32 = 20;

pub struct Watchdog(Child);

impl Watchdog {
    /// Its stdout is the connection to Chromium.
    pub fn start(connection: &Transport) -> Result<Self> {
        let watchdog = Command::new("/proc/self/exe")
            .arg0("ajaxtrace")
            .arg("browser-watchdog")
            .args(connection.is_pipe().then_some("--pipe"))
            // Out of reach of the terminal's Ctrl-Z.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(connection.descriptor()?)
            .stderr(Stdio::null())
            .spawn();
        watchdog.map(Self).context("cannot start ajaxtrace browser-watchdog")
    }

    /// Says that ajaxtrace is running, and by which session it holds requests.
    pub fn heartbeat(&mut self, session: &str) {
        _ = self.0.stdin.as_mut().map(|pipe| pipe.write_all(format!("{session}\n").as_bytes()));
    }

    /// Whether it is why the port's connection has closed.
    pub fn has_hung_up(&mut self) -> bool {
        // Waiting closes its stdin.
        self.0.wait().is_ok_and(|status| status.code() == Some(HUNG_UP.into()))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

/// An exit code that no error has.
const HUNG_UP: u8 = 75;

fn is_parent_stopped() -> bool {
    let parent = std::os::unix::process::parent_id().cast_signed();
    let stat = procfs::process::Process::new(parent).and_then(|parent| parent.stat());
    stat.is_ok_and(|stat| ['T', 't'].contains(&stat.state))
}

/// The watchdog's whole life. Returns its exit code.
pub fn watch(is_pipe: bool) -> Result<u8> {
    let (sender, heard) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let (mut session, mut silences) = (None, 0);
    loop {
        match heard.recv_timeout(SILENCE) {
            Ok(line) => (session, silences) = (Some(line), 0),
            Err(RecvTimeoutError::Timeout) => silences += 1,
            Err(RecvTimeoutError::Disconnected) => return Ok(0),
        }
        let is_due = silences >= MAX_SILENCES || (silences > 0 && is_parent_stopped());
        let Some(session) = session.take_if(|_| is_due) else { continue };
        if !is_pipe {
            rustix::net::shutdown(io::stdout(), Shutdown::Both)?;
            return Ok(HUNG_UP);
        }
        // Chromium exits if its pipe closes. The first NUL ends what ajaxtrace was writing.
        let params = json!({ "sessionId": session });
        let detach =
            json!({ "id": FIRST_ID, "method": "Target.detachFromTarget", "params": params });
        io::stdout().write_all(format!("\0{detach}\0").as_bytes())?;
        io::stdout().flush()?;
    }
}
