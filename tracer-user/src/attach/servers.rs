//! Where a process listens and with which server, as `/proc` shows it, to explain missing requests.

use std::{
    fs,
    net::SocketAddr,
    time::{Duration, Instant},
};

use tracer_classfile::agent::INTEGRATIONS;
use tracer_core::model::event::{ProcessId, Record, Role};

use super::Runtime;
use crate::process::Process;

/// A server that has no integration, and how the names of its threads and of its jars start.
type Marks = (&'static str, &'static [&'static str]);

const UNFOLLOWED: &[Marks] = &[
    ("Armeria", &["armeria-boss"]),
    ("Helidon", &["helidon-webserver"]),
    ("Grizzly", &["grizzly-http-se", "grizzly-nio-ker"]),
];

/// The kernel takes tens of milliseconds to list its sockets, so each pause is longer than the last.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub struct JavaServers {
    pub followed: Option<&'static str>,
    pub unfollowed: Option<&'static str>,
}

impl JavaServers {
    pub fn of(process: &Process) -> Self {
        let threads =
            entries(process, "task").flat_map(|it| fs::read_to_string(it.path().join("comm")));
        Self::among(&threads.collect::<Vec<_>>(), &open_files(process))
    }

    /// A jar may be open and never used, so it counts only where no thread shows a server.
    fn among(threads: &[String], files: &[String]) -> Self {
        let is_among = |sign: &str, names: &[String]| names.iter().any(|it| it.starts_with(sign));
        let of = |names: &[String]| {
            let shown =
                INTEGRATIONS.iter().filter(|it| it.signs.iter().any(|it| is_among(it, names)));
            let followed =
                shown.min_by_key(|it| it.is_fallback).and_then(|it| it.server.as_deref());
            let unfollowed = UNFOLLOWED.iter().find(|it| it.1.iter().any(|it| is_among(it, names)));
            Self { followed, unfollowed: unfollowed.map(|it| it.0) }
        };
        Some(of(threads))
            .filter(|it| it.followed.or(it.unfollowed).is_some())
            .unwrap_or_else(|| of(files))
    }
}

fn entries(process: &Process, folder: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(process.path(folder)).into_iter().flatten().flatten()
}

/// Their names, without their folders.
pub fn open_files(process: &Process) -> Vec<String> {
    let paths = entries(process, "fd").flat_map(|it| fs::read_link(it.path()));
    paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
}

pub fn addresses(process: &Process) -> Vec<SocketAddr> {
    let all = process.listeners().unwrap_or_default().into_iter();
    all.filter(|(_, is_own)| *is_own).map(|(listener, _)| listener.address).collect()
}

/// Tells a trace where one process listens, as that changes.
pub struct Watch {
    known: Vec<SocketAddr>,
    due: Instant,
    pause: Duration,
}

impl Watch {
    pub fn new() -> Self {
        Self { known: Vec::new(), due: Instant::now(), pause: FIRST_PAUSE }
    }

    /// `is_last` looks whether or not it is due.
    pub fn look(
        &mut self,
        (id, process, runtime): (ProcessId, &Process, Runtime),
        is_last: bool,
    ) -> Option<Record> {
        let is_browser = runtime.role() == Role::Browser;
        if is_browser || (!is_last && Instant::now() < self.due) {
            return None;
        }
        (self.due, self.pause) = (Instant::now() + self.pause, self.pause * 4);
        let addresses = addresses(process);
        if addresses.iter().all(|address| self.known.contains(address)) {
            return None;
        }
        self.known.clone_from(&addresses);
        let server = match runtime {
            Runtime::Jvm => JavaServers::of(process).unfollowed,
            Runtime::Bun => Some("Bun.serve"),
            Runtime::Deno => Some("Deno.serve"),
            _ => None,
        };
        Some(Record::Listens { process: id, addresses, server: server.map(String::from) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reactor_beside_tomcat_is_taken_for_a_client() {
        let among = |names: &str| {
            let names = names.split(' ').map(String::from);
            let (files, threads): (Vec<_>, Vec<_>) = names.partition(|it| it.ends_with(".jar"));
            let found = JavaServers::among(&threads, &files);
            (found.followed, found.unfollowed)
        };
        assert_eq!(among("main reactor-http-ep"), (Some("Netty"), None));
        assert_eq!(among("reactor-http-ep http-nio-8080-e"), (Some("Tomcat"), None));
        assert_eq!(among("grizzly-http-se catalina.jar"), (None, Some("Grizzly")));
    }
}
