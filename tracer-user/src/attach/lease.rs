//! Our end of an agent's lease: a Unix socket with a JSON message on each line.
//!
//! The kernel closes it however ajaxtrace ends, and the agent then restores its process.

use std::{
    fs::DirBuilder,
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::Shutdown,
    os::unix::{
        fs::DirBuilderExt,
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    rand::{GetRandomFlags, getrandom},
};
use tracer_common::protocol::control::{Command, Message};

use crate::{
    helper::TempFiles,
    messages::refusal,
    process::{Process, wait_for},
};

/// A message may hold a script's whole source.
const MAX_MESSAGE: u64 = 128 << 20;
const SOCKET: &str = "lease";
const FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// A private folder in the target's file system. It lasts for the attach only.
pub struct Folder<'a> {
    path: PathBuf,
    /// Removes the folder, and any other file that the attach needs.
    pub temp_files: TempFiles<'a>,
}

/// Such a folder, with a socket in it.
pub struct Rendezvous<'a> {
    process: &'a Process,
    pub folder: Folder<'a>,
    listener: UnixListener,
}

pub fn random() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u128::from_le_bytes(bytes))
}

pub fn random_name() -> Result<String> {
    Ok(format!(".ajaxtrace{:x}", random()? as u64))
}

/// Why a folder will not do, if it will not.
pub fn unfit(folder: &str, for_code: bool) -> Option<String> {
    match statvfs(folder).map(|mount| mount.f_flag) {
        Err(error) => Some(format!("{folder}: {error}")),
        Ok(flags) if flags.contains(StatVfsMountFlags::RDONLY) => {
            Some(format!("{folder} is mounted read-only"))
        }
        Ok(flags) if for_code && flags.contains(StatVfsMountFlags::NOEXEC) => {
            Some(format!("{folder} is mounted noexec"))
        }
        Ok(_) => None,
    }
}

impl<'a> Folder<'a> {
    /// With `for_code`, the process must be able to load a library from the folder.
    pub fn new(process: &'a Process, for_code: bool) -> Result<Self> {
        let mut temp_files = TempFiles::new(process)?;
        let path = process.as_its_user(|| {
            let mut problems = Vec::new();
            for parent in FOLDERS {
                if let Some(problem) = unfit(parent, for_code) {
                    problems.push(problem);
                    continue;
                }
                let folder = Path::new(parent).join(random_name()?);
                temp_files.expect(&folder)?;
                match DirBuilder::new().mode(0o700).create(&folder) {
                    Ok(()) => return Ok(folder),
                    Err(error) => problems.push(format!("{parent}: {}", error.kind())),
                }
            }
            let cause = format!("it has no folder for the agent: {}", problems.join(", "));
            Err(refusal(cause, "mount one of those read-write, and without noexec"))
        })?;
        Ok(Self { path, temp_files })
    }

    /// As the target sees it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl<'a> Rendezvous<'a> {
    pub fn new(process: &'a Process, for_code: bool) -> Result<Self> {
        let folder = Folder::new(process, for_code)?;
        let socket = folder.path.join(SOCKET);
        let listener = process.as_its_user(|| Ok(UnixListener::bind(socket)?))?;
        listener.set_nonblocking(true)?;
        Ok(Self { process, folder, listener })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path.join(SOCKET)
    }

    /// Waits for the target to connect. Anyone else who does is turned away.
    pub fn accept(&self, timeout: Duration) -> Result<Option<Lease>> {
        wait_for(timeout, || {
            ensure!(!self.process.has_exited(), "it has exited");
            match self.listener.accept() {
                Ok((socket, _)) if is_connected_to(&socket, self.process) => {
                    Lease::new(socket).map(Some)
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
                _ => Ok(None),
            }
        })
    }
}

pub fn is_connected_to(socket: &UnixStream, process: &Process) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|peer| peer.pid.as_raw_pid() as u32 == process.pid.0)
}

pub struct Lease {
    socket: BufReader<UnixStream>,
    line: Vec<u8>,
    /// What the socket has had no room for.
    unsent: Vec<u8>,
    is_closed: bool,
}

impl Lease {
    pub fn new(socket: UnixStream) -> Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: BufReader::with_capacity(64 << 10, socket),
            line: Vec::new(),
            unsent: Vec::new(),
            is_closed: false,
        })
    }

    /// An agent that has gone, or stopped reading, shows in what is received.
    pub fn send(&mut self, command: &Command) {
        if let Ok(line) = serde_json::to_string(command) {
            self.unsent.extend((line + "\n").bytes());
            self.send_more();
        }
    }

    fn send_more(&mut self) {
        if !self.unsent.is_empty() {
            self.unsent.drain(..self.socket.get_mut().write(&self.unsent).unwrap_or(0));
        }
    }

    /// The next message, if a whole one has arrived.
    pub fn receive(&mut self) -> Result<Option<Message>> {
        self.send_more();
        let room = MAX_MESSAGE - self.line.len() as u64;
        match self.socket.by_ref().take(room).read_until(b'\n', &mut self.line) {
            Ok(_) if self.line.ends_with(b"\n") => {
                let line = std::mem::take(&mut self.line);
                return serde_json::from_slice(&line).context("its agent sent nonsense").map(Some);
            }
            Ok(_) if self.line.len() as u64 == MAX_MESSAGE => {
                bail!("it has a script of over 128 MB")
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.is_closed = true,
        }
        Ok(None)
    }

    /// Ends the lease. The agent closes its own end once it has noticed.
    pub fn end(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }
}
