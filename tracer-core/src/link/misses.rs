//! Why requests were not linked, by their origin.
//!
//! A process may tell where it listens only as tracing ends, so the facts are kept until then.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use serde::Serialize;

use super::Unlinked;
use crate::{catalog::Catalog, event::ProcessId};

const MAX_KINDS: usize = 1000;
const MAX_SERVERS: usize = 4096;
const MAX_ADDRESSES: usize = 64;
const PROPAGATE: &str = "add --propagate ORIGIN to link by traceparent";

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
struct Miss {
    origin: String,
    client: ProcessId,
    why: Unlinked,
    facts: Facts,
}

#[derive(Default)]
struct Server {
    listens: Vec<SocketAddr>,
    /// Its name, if its requests are not followed.
    unfollowed: Option<String>,
    /// Where it has been seen to read requests. `None` stands for a hidden socket.
    serves: Vec<Option<SocketAddr>>,
}

#[derive(Default)]
pub struct Misses {
    counts: BTreeMap<Miss, u64>,
    servers: BTreeMap<ProcessId, Server>,
}

#[derive(Debug, Serialize)]
pub struct Explained {
    pub origin: String,
    pub requests: u64,
    pub reason: String,
    pub help: Option<String>,
}

/// The address in an origin, if that needs no look-up.
fn address_in(origin: &str) -> Option<(SocketAddr, bool)> {
    let (scheme, authority) = origin.split_once("://")?;
    let with_port =
        authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((authority, if scheme == "https" { 443 } else { 80 }));
    let ip: IpAddr = match host.rsplit('.').next() {
        Some("localhost") => Ipv4Addr::LOCALHOST.into(),
        _ => host.trim_matches(['[', ']']).parse().ok()?,
    };
    Some((SocketAddr::new(ip, port), ip.is_loopback()))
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

    /// The most requests first. An export keeps only counts, so its requests are not among these.
    pub fn explain(&self, catalog: &Catalog) -> Vec<Explained> {
        let mut sums = BTreeMap::<_, u64>::new();
        for (miss, count) in &self.counts {
            *sums.entry((&miss.origin, self.reason(miss, catalog))).or_default() += count;
        }
        let explain = |((origin, (reason, help)), requests): ((&String, (_, Option<&str>)), _)| {
            let help = help.map(|help| help.replace("ORIGIN", origin));
            Explained { origin: origin.clone(), requests, reason, help }
        };
        let mut all: Vec<_> = sums.into_iter().map(explain).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.requests));
        all
    }

    fn listener(&self, miss: &Miss, catalog: &Catalog) -> Option<(ProcessId, &Server)> {
        let (asked, is_local) = miss.facts.server.or_else(|| address_in(&miss.origin))?;
        let network = |id: ProcessId| catalog.processes.get(&id).map(|it| (&it.boot, it.network));
        let has_it = |(id, server): &(&ProcessId, &Server)| {
            let is_near = network(**id) == network(miss.client);
            let accepts = |own: &SocketAddr| {
                // A name such as localhost stands for the loopback address of either family.
                let is_same = match own.ip().to_canonical() {
                    ip if ip.is_unspecified() => is_near && is_local,
                    ip if ip.is_loopback() => is_near && asked.ip().is_loopback(),
                    ip => ip == asked.ip(),
                };
                is_same && own.port() == asked.port()
            };
            server.listens.iter().chain(server.serves.iter().flatten()).any(accepts)
        };
        self.servers.iter().rfind(has_it).map(|(id, server)| (*id, server))
    }

    /// With what mends it.
    fn reason(&self, miss: &Miss, catalog: &Catalog) -> (String, Option<&'static str>) {
        let Facts { server: socket, has_ids, is_answered, lookalike_at } = miss.facts;
        let name = |id| match catalog.processes.get(&id) {
            Some(process) => format!("{} ({})", process.name, process.pid),
            None => "a traced process".to_owned(),
        };
        match miss.why {
            Unlinked::EventsLost => return ("events were lost meanwhile".into(), None),
            Unlinked::Ambiguous => {
                let reason = "more than one pairing was possible, as with HTTP/2, aborted requests \
                              or ids that were sent twice";
                return (reason.into(), (!has_ids).then_some(PROPAGATE));
            }
            Unlinked::NotSeen if !is_answered && socket.is_none() && lookalike_at.is_none() => {
                return (
                    "they failed or were given up, and no traced server read them".into(),
                    None,
                );
            }
            Unlinked::NotSeen => {}
        }
        let Some((id, server)) = self.listener(miss, catalog) else {
            return match lookalike_at.map(name) {
                Some(reader) if socket.is_some() => (
                    format!(
                        "a proxy or NAT seems to lie between, as {reader} read the like from other sockets"
                    ),
                    Some(if has_ids {
                        "have it pass the traceparent header on"
                    } else {
                        PROPAGATE
                    }),
                ),
                Some(reader) => (
                    format!(
                        "{reader} read the like, perhaps through a proxy, but shared no ids with them"
                    ),
                    (!has_ids).then_some(PROPAGATE),
                ),
                None if socket.is_none() && has_ids => {
                    ("no traced server read their ids".into(), None)
                }
                None => (
                    "no traced process listens there".into(),
                    Some(
                        "trace that server too; if it is a proxy for a traced one, add --propagate ORIGIN",
                    ),
                ),
            };
        };
        let port = socket.or_else(|| address_in(&miss.origin)).map(|(address, _)| address.port());
        let is_followed =
            server.serves.iter().any(|at| at.is_none_or(|at| Some(at.port()) == port));
        let shares_no_clue = !has_ids && (socket.is_none() || server.serves.contains(&None));
        let ends = catalog.processes.get(&id).zip(catalog.processes.get(&miss.client));
        let is_apart = ends.is_some_and(|(server, client)| {
            let is_set = |host: &String| catalog.clocks.iter().any(|clock| clock.host == *host);
            server.boot != client.boot && !is_set(&server.host) && !is_set(&client.host)
        });
        let (what, help) = match &server.unfollowed {
            _ if is_apart && is_followed => {
                ("its host's recording is not known to cover that time".into(), None)
            }
            _ if lookalike_at == Some(id) && shares_no_clue => {
                ("one end hides its sockets, and they carried no ids".into(), Some(PROPAGATE))
            }
            Some(unfollowed) if !is_followed => {
                (format!("ajaxtrace does not follow the requests of {unfollowed}"), None)
            }
            _ if catalog.pickers.contains(&id) => ("--one-in passed over them".into(), None),
            _ if lookalike_at == Some(id) => {
                ("what it read differs from them in its socket, ids or status".into(), None)
            }
            _ if !is_answered => ("they were given up before it read them".into(), None),
            _ if is_followed => (
                "it answered without reaching traced code, as a server may for a static file, \
                 a preflight or a bad request"
                    .into(),
                None,
            ),
            _ => ("no server that ajaxtrace follows has read a request there".into(), None),
        };
        (format!("{} listens there, but {what}", name(id)), help)
    }
}
