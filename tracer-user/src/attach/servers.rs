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
    ("Vert.x, as in Quarkus", &["vert.x-acceptor"]),
    ("the JDK's HttpServer", &["HTTP-Dispatcher"]),
    ("gRPC", &["grpc-default-bo", "grpc-nio-boss"]),
    ("Armeria", &["armeria-boss"]),
    ("Helidon", &["helidon-webserver"]),
    ("Grizzly", &["grizzly-http-se"]),
];
/// These are clients too, so they count only where no other server is.
const PERHAPS_CLIENTS: &[Marks] = &[
    ("Reactor Netty, as in WebFlux", &["reactor-http-", "reactor-netty-http"]),
    ("Netty", &["nioEventLoop", "epollEventLoop", "multiThreadIoEv", "netty-codec-http"]),
];

/// The kernel takes tens of milliseconds to list its sockets, so each pause is longer than the last.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub struct JavaServers {
    pub followed: Option<&'static str>,
    pub unfollowed: Option<&'static str>,
}

impl JavaServers {
    pub fn of(process: &Process) -> Self {
        let entries = |folder| fs::read_dir(process.path(folder)).into_iter().flatten().flatten();
        let threads = entries("task").flat_map(|it| fs::read_to_string(it.path().join("comm")));
        let files = entries("fd").flat_map(|it| fs::read_link(it.path()));
        let files = files.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        Self::among(&threads.collect::<Vec<_>>(), &files.collect::<Vec<_>>())
    }

    /// A jar may be open and never used, so it counts only where no thread shows a server.
    fn among(threads: &[String], files: &[String]) -> Self {
        let first = |all: &[Marks], names: &[String]| {
            let has = |mark: &&str| names.iter().any(|name| name.starts_with(mark));
            all.iter().find(|it| it.1.iter().any(has)).map(|it| it.0)
        };
        let first_followed = |names: &[String]| {
            let has = |sign: &String| names.iter().any(|name| name.starts_with(sign));
            let found = INTEGRATIONS.iter().find(|it| it.signs.iter().any(has))?;
            found.part.as_deref().or(found.server.as_deref())
        };
        let (followed, unfollowed) = (first_followed(threads), first(UNFOLLOWED, threads));
        if followed.or(unfollowed).is_some() {
            return Self { followed, unfollowed };
        }
        let followed = first_followed(files);
        let unfollowed = first(PERHAPS_CLIENTS, threads).or(first(UNFOLLOWED, files)
            .or(first(PERHAPS_CLIENTS, files))
            .filter(|_| followed.is_none()));
        // In a fat jar, only its threads show Undertow, and not whether it runs servlets.
        let has_undertow = threads.iter().any(|name| name.starts_with("XNIO-"));
        match unfollowed.is_some() && (followed.is_some() || has_undertow) {
            true => Self { followed: None, unfollowed: None },
            false => Self { followed, unfollowed },
        }
    }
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
        assert_eq!(among("main reactor-http-ep"), (None, Some("Reactor Netty, as in WebFlux")));
        assert_eq!(among("reactor-http-ep http-nio-8080-e"), (Some("Tomcat"), None));
        assert_eq!(among("reactor-http-ep catalina.jar"), (None, None));
    }
}
