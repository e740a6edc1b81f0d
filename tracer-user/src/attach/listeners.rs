//! Where traced processes listen. A runtime that hides its sockets marks its requests to there.

use std::{
    net::{SocketAddr, ToSocketAddrs, UdpSocket},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tracer_core::model::event::Pid;
use url::Url;

use crate::process::Process;

/// The kernel takes tens of milliseconds to list its sockets.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Known {
    /// Processes that may yet begin to listen, and that whoever asks may look into.
    launched: Vec<Pid>,
    /// Each with its process, after whose end anyone may listen there.
    addresses: Vec<(SocketAddr, Arc<Process>)>,
    looked: Option<Instant>,
}

#[derive(Default)]
pub struct Listeners(Mutex<Known>);

impl Known {
    fn look_into(&mut self, process: &Process) {
        let Ok(handle) = process.try_clone().map(Arc::new) else { return };
        self.addresses.retain(|(_, owner)| owner.pid != process.pid && !owner.has_exited());
        let listeners = process.listeners().unwrap_or_default().into_iter();
        let own = listeners.filter(|(_, is_own)| *is_own);
        self.addresses.extend(own.map(|(listener, _)| (listener.address, handle.clone())));
    }

    fn has(&self, host: &str, port: u16) -> bool {
        // The port comes first, so that few names are looked up.
        self.addresses.iter().any(|(listener, owner)| {
            let reaches = |asked: SocketAddr| match listener.ip().to_canonical() {
                any if any.is_unspecified() => UdpSocket::bind((asked.ip(), 0)).is_ok(),
                own => own == asked.ip().to_canonical(),
            };
            listener.port() == port
                && !owner.has_exited()
                && (host, port).to_socket_addrs().is_ok_and(|mut all| all.any(reaches))
        })
    }
}

impl Listeners {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_running(&self, process: &Process) {
        self.known().look_into(process);
    }

    pub fn add_launched(&self, process: &Process) {
        let mut known = self.known();
        known.launched.retain(|&pid| Process::open(pid).is_ok());
        known.launched.push(process.pid);
    }

    /// Whether a traced process may answer for an origin that is not its own, as behind a
    /// development server.
    pub fn may_be_behind(&self, origin: &str) -> bool {
        !self.has(origin) && self.known().addresses.iter().any(|(_, owner)| !owner.has_exited())
    }

    pub fn has(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = url.port_or_known_default().unwrap_or(80);
        let mut known = self.known();
        if !known.has(host, port) && known.looked.is_none_or(|when| when.elapsed() > BETWEEN_LOOKS)
        {
            for process in known.launched.clone().into_iter().flat_map(Process::open) {
                known.look_into(&process);
            }
            known.looked = Some(Instant::now());
        }
        known.has(host, port)
    }
}
