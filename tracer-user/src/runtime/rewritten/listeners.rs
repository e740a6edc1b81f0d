//! Where traced processes listen. A runtime that hides its sockets sends `traceparent` there.

use std::{
    net::{SocketAddr, ToSocketAddrs, UdpSocket},
    sync::{Mutex, PoisonError},
};

use tracer_core::event::Pid;
use tungstenite::http::Uri;

use crate::process::Process;

#[derive(Default)]
pub struct Listeners {
    /// With their addresses at the attach, since whoever asks may not be allowed to look again.
    processes: Mutex<Vec<(Pid, Vec<SocketAddr>)>>,
}

fn addresses_of(process: &Process) -> Vec<SocketAddr> {
    let all = process.listeners().unwrap_or_default().into_iter();
    all.filter(|(_, is_own)| *is_own).map(|(listener, _)| listener.address).collect()
}

impl Listeners {
    pub fn add(&self, process: &Process) {
        let mut processes = self.processes.lock().unwrap_or_else(PoisonError::into_inner);
        processes.retain(|&(pid, _)| Process::open(pid).is_ok());
        processes.push((process.pid, addresses_of(process)));
    }

    pub fn has(&self, origin: &str) -> bool {
        let Ok(origin) = origin.parse::<Uri>() else { return false };
        let port = origin.port_u16().unwrap_or(if origin.scheme_str() == Some("https") {
            443
        } else {
            80
        });
        let processes = self.processes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut listening = processes.into_iter().flat_map(|(pid, known)| {
            known
                .into_iter()
                .chain(Process::open(pid).map(|it| addresses_of(&it)).unwrap_or_default())
        });
        let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
        // The port comes first, so that few names are looked up.
        listening.any(|listener| {
            let reaches = |asked: SocketAddr| match listener.ip().to_canonical() {
                any if any.is_unspecified() => UdpSocket::bind((asked.ip(), 0)).is_ok(),
                own => own == asked.ip().to_canonical(),
            };
            listener.port() == port
                && (host, port).to_socket_addrs().is_ok_and(|mut all| all.any(reaches))
        })
    }
}
