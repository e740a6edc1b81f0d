//! How a request was linked to its server, or the facts of why it was not.
//!
//! A process may tell where it listens only as tracing ends, so the facts are kept until then.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

use super::event::ProcessId;

const MAX_KINDS: usize = 1000;
const MAX_SERVERS: usize = 4096;
const MAX_ADDRESSES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    Socket,
    Traceparent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unlinked {
    /// No traced server read it from this socket, or with this `traceparent`.
    NotSeen,
    Ambiguous,
    EventsLost,
}

/// What the linker knew of an attempt that it gave up on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Facts {
    /// Where its socket led, and whether that is an address of the client's own.
    pub server: Option<(SocketAddr, bool)>,
    pub has_ids: bool,
    pub is_answered: bool,
    /// It read a request with the same method and target meanwhile, which nobody claimed.
    pub lookalike_at: Option<ProcessId>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Miss {
    pub origin: String,
    pub client: ProcessId,
    pub why: Unlinked,
    pub facts: Facts,
}

#[derive(Default)]
pub(crate) struct Server {
    pub listens: Vec<SocketAddr>,
    /// Its name, if its requests are not followed.
    pub unfollowed: Option<String>,
    /// Where it has been seen to read requests. `None` stands for a hidden socket.
    pub serves: Vec<Option<SocketAddr>>,
}

#[derive(Default)]
pub struct Misses {
    pub(crate) counts: BTreeMap<Miss, u64>,
    pub(crate) servers: BTreeMap<ProcessId, Server>,
    /// The origins through which a request was linked by its ids.
    pub(crate) proxies: Vec<String>,
}

impl Misses {
    fn server(&mut self, process: ProcessId) -> &mut Server {
        if self.servers.len() >= MAX_SERVERS && !self.servers.contains_key(&process) {
            self.servers.pop_first();
        }
        self.servers.entry(process).or_default()
    }

    pub fn listens(
        &mut self,
        process: ProcessId,
        addresses: Vec<SocketAddr>,
        name: Option<String>,
    ) {
        let server = self.server(process);
        for address in addresses {
            if server.listens.len() < MAX_ADDRESSES && !server.listens.contains(&address) {
                server.listens.push(address);
            }
        }
        server.unfollowed = name.or(server.unfollowed.take());
    }

    pub fn served(&mut self, process: ProcessId, at: Option<SocketAddr>) {
        let serves = &mut self.server(process).serves;
        if !serves.contains(&at) && serves.len() < MAX_ADDRESSES {
            serves.push(at);
        }
    }

    pub fn linked_by_ids(&mut self, origin: &str) {
        if self.proxies.len() < MAX_ADDRESSES && !self.proxies.iter().any(|it| it == origin) {
            self.proxies.push(origin.to_owned());
        }
    }

    pub fn add(&mut self, origin: String, client: ProcessId, why: Unlinked, facts: Facts) {
        let miss = Miss { origin, client, why, facts };
        if self.counts.len() < MAX_KINDS || self.counts.contains_key(&miss) {
            *self.counts.entry(miss).or_default() += 1;
        }
    }

    /// Whether any traced process could have taken a request.
    pub fn has_server(&self) -> bool {
        self.servers.values().any(|server| server.listens.len() + server.serves.len() > 0)
    }
}
